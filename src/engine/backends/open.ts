import type { Backend } from "../debug/backend.js";
import { describeDefaults, type LaunchConfiguration, type Output } from "../launch.js";

/** Loads the program with the back end that suits it. Each back end's code is loaded only when it is needed. */
export async function openBackend(config: LaunchConfiguration, output: Output, signal?: AbortSignal): Promise<Backend> {
  const { openEmbedded } = await import("./embedded/open.js");
  const backend = await openEmbedded(config, output, signal);
  for (const sentence of describeDefaults(backend.defaults ?? {})) output.notice(sentence);
  return backend;
}
