import { resolve } from "node:path";
import { locateCapsule } from "./backends/capsule/locate.js";
import { isScript } from "./backends/script/choose.js";
import type { Backend } from "./debuggee/backend.js";
import { describeDefaults, type LaunchConfiguration, nameUnusedKeys, type Output } from "./debuggee/launch.js";
import { locateDump } from "./formats/dump/locate.js";

export interface OpenOptions {
  /** Cuts the loading short. */
  readonly signal?: AbortSignal;
  /** Whether to wait for more of a dump that is still being written. Only a front end with a Stop should. */
  readonly followsDump?: boolean;
  /** Whether to check just the weights of a Keras file, if there is no Python to run it. */
  readonly settlesForWeights?: boolean;
}

/** Loads the program with the back end that suits it. Each back end's code is loaded only when it is needed. */
export async function openBackend(
  config: LaunchConfiguration,
  output: Output,
  { signal, followsDump = false, settlesForWeights }: OpenOptions = {},
): Promise<Backend> {
  if (config.compareWith)
    return (await import("./compare/session.js")).openCompared(config, config.compareWith, output, signal);
  const path = resolve(config.cwd ?? ".", config.program);
  if (config.module || (await isScript(path))) {
    nameUnusedKeys(config, "script", output);
    return (await import("./backends/script/open.js")).openLive(config, output, signal);
  }
  const dump = locateDump(path);
  if (dump) {
    nameUnusedKeys(config, "dump", output);
    return (await import("./backends/dump/open.js")).openReplay(dump, config, output, followsDump, signal);
  }
  const folder = await locateCapsule(path);
  if (folder) {
    nameUnusedKeys(config, "capsule", output);
    return (await import("./backends/capsule/reader.js")).openCapsule(folder, config, output, signal);
  }
  const backend = await (
    await import("./backends/embedded/open.js")
  ).openEmbedded(config, output, { signal, settlesForWeights });
  for (const sentence of describeDefaults(backend.about.defaults ?? {})) output.notice(sentence);
  return backend;
}
