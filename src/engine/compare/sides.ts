import { basename, resolve } from "node:path";
import { EmbeddedBackend } from "../backends/embedded/backend.js";
import { type Job, prepareJob } from "../backends/embedded/job.js";
import { TensorNames } from "../backends/embedded/tensor-names.js";
import { openReplay } from "../backends/dump/open.js";
import { isScript } from "../backends/script/choose.js";
import type { Backend } from "../debuggee/backend.js";
import { loadModel } from "../formats/load-model.js";
import { UserError } from "../support/errors.js";
import { type DumpLocation, locateDump } from "../formats/dump/locate.js";
import { loadRunnable } from "../backends/embedded/runnable.js";
import type { Model } from "../formats/model.js";
import { inlineCalls } from "../gradients/inline.js";
import { isVariable } from "../graph/control-flow.js";
import { INIT_RUN } from "../graph/events.js";
import { formatEndpoint } from "../graph/graph.js";
import {
  hasWatches,
  historyBudgetOf,
  type LaunchConfiguration,
  nameUnusedKeys,
  type Output,
} from "../debuggee/launch.js";
import { looksLikeKeras } from "../formats/keras/looks-like.js";
import { scriptFromDump } from "./dump-script.js";
import { matchingJob, pairOutputs } from "./matching-job.js";

/** Two programs, set up to do the same runs on the same feeds. */
export interface Sides {
  readonly a: Backend;
  readonly b: Backend;
  readonly names: readonly [string, string];
  /** Where both are models. */
  readonly jobs?: readonly [Job, Job];
  /** The run of B that goes with a run of A. */
  runOfB(run: number): number | undefined;
  /** From A's fetched tensors to B's. */
  readonly outputPairs: ReadonlyMap<string, string>;
  /** By tensor name, what A's fetches are called. */
  readonly outputLabels: ReadonlyMap<string, string>;
}

const SILENCE: Output = { program: () => {}, notice: () => {} };

/** A is the configuration's program. B prints nothing. */
export async function openSides(
  config: LaunchConfiguration,
  pathOfB: string,
  output: Output,
  signal?: AbortSignal,
): Promise<Sides> {
  if (hasWatches(config))
    throw new UserError("A comparison cannot publish watches or write a dump. Do that in a run of its own.");
  const cwd = resolve(config.cwd ?? ".");
  const given = [config.program, pathOfB];
  const paths = given.map((path) => resolve(cwd, path));
  const names = (basename(paths[0]) === basename(paths[1]) ? given : paths.map((path) => basename(path))) as [
    string,
    string,
  ];
  for (const path of paths) {
    if (await isScript(path))
      throw new UserError(`${basename(path)} is a script. Compare a dump of it, or a model that it saved.`);
  }
  const dumps = paths.map((path) => locateDump(path));
  const [isDumpA, isDumpB] = dumps.map(Boolean);
  const kind = isDumpA && isDumpB ? "dump" : paths.some(looksLikeKeras) ? "Keras file" : "model";
  nameUnusedKeys({ ...config, compareWith: pathOfB }, kind, output);
  const start = (job: Job, side: number): Promise<EmbeddedBackend> =>
    EmbeddedBackend.open(job, side === 0 ? output : SILENCE, { historyBudget: historyBudgetOf(config), signal });
  const openDump = (side: number, to = output): Promise<Backend> =>
    openReplay(dumps[side] as DumpLocation, { program: paths[side] }, to, false, signal);
  const unlabelled = { names, outputPairs: new Map(), outputLabels: new Map() };

  if (isDumpA && isDumpB) return { ...unlabelled, a: await openDump(0), b: await openDump(1), runOfB: (run) => run };
  if (isDumpA || isDumpB) {
    const [dumpSide, modelSide] = isDumpA ? [0, 1] : [1, 0];
    const { job, dumpRuns } = await repeatDump(
      await openDump(dumpSide, SILENCE),
      locateDump(paths[dumpSide])?.format === "Debugger V2 dump",
      await load(paths[modelSide], config, signal),
      config,
      output,
    );
    const [dump, model] = [await openDump(dumpSide), await start(job, modelSide)];
    const modelRuns = new Map(dumpRuns.map((run, index) => [run, index]));
    return isDumpA
      ? { ...unlabelled, a: dump, b: model, runOfB: (run) => modelRuns.get(run) }
      : { ...unlabelled, a: model, b: dump, runOfB: (run) => dumpRuns[run] };
  }

  const [modelA, modelB] = [await load(paths[0], config, signal), await load(paths[1], config, signal)];
  // The flags may suit only one of the two, as when a frozen graph is compared with its SavedModel.
  const hasSignature = (model: Model): boolean => model.signatures.has(config.signature ?? "");
  const configFor = (model: Model): LaunchConfiguration =>
    hasSignature(model) || ![modelA, modelB].some(hasSignature) ? config : { ...config, signature: undefined };
  const a = await start(await prepareJob(modelA, configFor(modelA)), 0);
  const namesInA = new TensorNames(modelA, configFor(modelA).signature);
  const b = await start(await matchingJob(a.job, namesInA, modelB, configFor(modelB), names), 1);
  return {
    a,
    b,
    names,
    jobs: [a.job, b.job],
    runOfB: (run) => (run === INIT_RUN && !b.job.init ? undefined : run),
    outputPairs: pairOutputs(a.job, b.job),
    outputLabels: new Map(a.job.main.fetches.map((fetch) => [formatEndpoint(fetch), fetch.label])),
  };
}

async function repeatDump(
  dump: Backend,
  isOfFunctions: boolean,
  model: Model,
  config: LaunchConfiguration,
  output: Output,
): Promise<{ job: Job; dumpRuns: number[] }> {
  let job = await prepareJob(model, config);
  if (isOfFunctions) {
    // Only the top level can be fed, and such a dump lacks the inputs, so its values must go in further on.
    const graph = inlineCalls(
      job.model.graph,
      job.main.plan.roots.map(({ node }) => node.name),
    );
    job = await prepareJob({ ...job.model, graph }, config);
  }
  const { runs, dumpRuns, notices } = await scriptFromDump(dump, job, {
    followsDump: !config.fetches?.length && !config.targets?.length,
    feeds: job.defaults.generatedFeeds ? new Map() : job.feeds,
    maxRuns: config.runs ?? Infinity,
  }).finally(() => dump.close());
  notices.forEach(output.notice);
  const defaults = { init: job.defaults.init };
  return { job: { ...job, script: runs, runs: runs.length, generatedInputs: [], defaults }, dumpRuns };
}

/** A checkpoint goes to each model that has variables. */
async function load(path: string, config: LaunchConfiguration, signal?: AbortSignal): Promise<Model> {
  const bare = config.checkpoint === undefined ? undefined : await loadModel(path, { signal });
  const takesCheckpoint = bare?.kerasKind !== undefined || bare?.graph.nodes.some(({ op }) => isVariable(op));
  return loadRunnable(path, takesCheckpoint ? config : { ...config, checkpoint: undefined }, { signal });
}
