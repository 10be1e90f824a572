import { resolve } from "node:path";
import type { Backend } from "../debug/backend.js";
import { locateDump } from "../formats/dump/locate.js";
import { describeDefaults, hasWatches, type LaunchConfiguration, type Output } from "../launch.js";
import { openScriptOrCapsule } from "./live/choose.js";

/**
 * Loads the program with the back end that suits it. Each back end's code is loaded only when it is needed. A front end
 * that passes a `signal` can be stopped by its user, so it may wait for a dump that is still being written.
 */
export async function openBackend(config: LaunchConfiguration, output: Output, signal?: AbortSignal): Promise<Backend> {
  if (config.compareWith)
    return (await import("../compare/session.js")).openCompared(config, config.compareWith, output, signal);
  const dump = locateDump(resolve(config.cwd ?? ".", config.program));
  const sayWatchesAreUnused = (): void => {
    if (hasWatches(config))
      output.notice("Nothing is dumped or published: watches apply only to a model that TensorStep runs itself.");
  };
  if (dump) {
    sayWatchesAreUnused();
    return (await import("./replay/open.js")).openReplay(dump, config, output, signal !== undefined);
  }
  const ofScript = await openScriptOrCapsule(config, output, signal);
  if (ofScript) {
    sayWatchesAreUnused();
    return ofScript;
  }
  const { openEmbedded } = await import("./embedded/open.js");
  const backend = await openEmbedded(config, output, signal);
  for (const sentence of describeDefaults(backend.defaults ?? {})) output.notice(sentence);
  return backend;
}
