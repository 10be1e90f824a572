import type { LaunchConfiguration, Output } from "../../launch.js";
import { EmbeddedBackend } from "./backend.js";
import { loadJob } from "./job.js";

export async function openEmbedded(
  config: LaunchConfiguration,
  output: Output,
  signal?: AbortSignal,
): Promise<EmbeddedBackend> {
  const historyBudget = config.historyBudgetMB === undefined ? undefined : config.historyBudgetMB * 2 ** 20;
  return EmbeddedBackend.open(await loadJob(config), output, { historyBudget, signal });
}
