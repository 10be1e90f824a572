import {
  hasWatches,
  historyBudgetOf,
  type LaunchConfiguration,
  nameUnusedKeys,
  type Output,
} from "../../debuggee/launch.js";
import type { Model } from "../../formats/model.js";
import { listOf, printable } from "../../support/wording.js";
import { isBad } from "../../tensor/value.js";
import { EmbeddedBackend } from "./backend.js";
import { loadJob } from "./job.js";
import type { RunnableOptions } from "./runnable.js";

export async function openEmbedded(
  config: LaunchConfiguration,
  output: Output,
  options: RunnableOptions = {},
): Promise<EmbeddedBackend> {
  const historyBudget = historyBudgetOf(config);
  const { signal } = options;
  const job = await loadJob(config, options);
  nameUnusedKeys(config, job.model.contents ? "Keras file" : "model", output);
  const remark = job.model.onlyWeights ?? (await nameBadWeights(job.model));
  if (remark) output.notice(remark);
  if (!hasWatches(config)) return EmbeddedBackend.open(job, output, { historyBudget, signal });
  const { LaunchWatches } = await import("../../tfdbg/watches/launch-watches.js");
  const watches = new LaunchWatches(config, job.main, [...job.feeds.keys()], (sentence) => output.notice(sentence));
  return EmbeddedBackend.open(job, output, {
    historyBudget,
    signal,
    onNewEvent: (event) => watches.observe(event),
    onClose: () => watches.close(),
  });
}

/** These feeds may never read the bad part, as of an embedding. */
async function nameBadWeights({ contents }: Model): Promise<string | undefined> {
  const bad = [...((await contents?.readWeights()) ?? [])].filter(([, weight]) => isBad(weight));
  return bad.length > 0 ? `Weights that hold Inf or NaN: ${listOf(bad.map(([name]) => printable(name)))}.` : undefined;
}
