import { setUp, surroundingsOf } from "../engine/backends/embedded/setup.js";
import { describeFailure } from "../engine/debuggee/event-wording.js";
import { messageOf, UserError } from "../engine/support/errors.js";
import type { State } from "../engine/executor/state.js";
import { bareModel } from "../engine/formats/bare-model.js";
import { loadModel } from "../engine/formats/load-model.js";
import type { Model } from "../engine/formats/model.js";
import type { GraphDef } from "../engine/graph/messages.js";
import { decodeMessage, graphSchema } from "../engine/graph/schema.js";
import type { Tensor as EngineTensor } from "../engine/tensor/tensor.js";
import { Publisher } from "../engine/tfdbg/watches/publisher.js";
import { runAsync } from "../engine/support/work.js";
import { driverOf } from "./driver.js";
import { fetchNames, isPlainObject, mapFetches } from "./fetches.js";
import { type Graph, modelOf, publicGraph } from "./graph.js";
import { Plans } from "./plans.js";
import { type Feeds, type Fetched, type Fetches, OpError, type RunOptions, type SessionLike } from "./run-types.js";
import { publicTensor } from "./tensor.js";

export interface SessionOptions {
  /** A checkpoint to restore: its prefix, its folder, or one of its files. */
  readonly checkpoint?: string;
  /** The signature whose keys name feeds and fetches. `serving_default`, or else the first, by default. */
  readonly signature?: string;
  /** Takes what Print ops write. It goes to standard error by default. */
  readonly print?: (text: string) => void;
  /** The most that all of the session's dumps may take. 10,240 by default. */
  readonly dumpBudgetMB?: number;
}

const IN_MEMORY = "GraphDef";

const printToStderr = (text: string): void => void process.stderr.write(text);

/** Runs a graph in TensorStep's own executor. Variables last from run to run. */
export class Session implements SessionLike {
  readonly graph: Graph;
  private plans: Plans;
  private readonly publisher: Publisher;
  private readonly print: (text: string) => void;
  /** Absent once it is closed. */
  private state: State | undefined;
  private runCount = 0;

  private constructor(model: Model, state: State, options: SessionOptions) {
    this.graph = publicGraph(model);
    this.plans = new Plans(model, options.signature);
    this.publisher = new Publisher({ dumpBudgetMB: options.dumpBudgetMB, warn: (text) => process.emitWarning(text) });
    this.print = options.print ?? printToStderr;
    this.state = state;
  }

  /** Opens a `.pbtxt`, `.pb`, `.meta` or `.tflite` file, a SavedModel or a TF.js graph model. */
  static async open(path: string, options: SessionOptions = {}): Promise<Session> {
    if (typeof path !== "string" || path === "")
      throw new UserError("Session.open takes a model's path. For a graph in memory, use Session.fromGraphDef.");
    return Session.start(await loadModel(path, { checkpoint: options.checkpoint }), options);
  }

  /** Takes a serialized GraphDef, or one in text format. Its ops can read no file but the checkpoint. */
  static async fromGraphDef(graphDef: Uint8Array | string, options: SessionOptions = {}): Promise<Session> {
    const model = { ...bareModel("GraphDef", IN_MEMORY, await readGraphDef(graphDef)), readableFolders: [] };
    if (options.checkpoint === undefined) return Session.start(model, options);
    const { withNamedCheckpoint } = await import("../engine/formats/checkpoint/restore-plan.js");
    return Session.start(await withNamedCheckpoint(model, options.checkpoint), options);
  }

  private static async start(model: Model, options: SessionOptions): Promise<Session> {
    if (model.cannotRun) throw new UserError(model.cannotRun);
    const state = await runAsync(setUp(model, surroundingsOf(model, options.print ?? printToStderr)));
    return new Session(model, state, options);
  }

  /** Rejects with an `OpError` if an op fails, and with a `UserError` if the run cannot be done as asked. */
  async run<const F extends Fetches>(fetches: F, feeds: Feeds = {}, options: RunOptions = {}): Promise<Fetched<F>> {
    const { state, print } = this;
    if (!state) throw new UserError("This session is closed. Open another.");
    if (!isPlainObject(feeds)) throw new UserError("Feeds must be an object of values by name, such as { x: [1, 2] }.");
    options.signal?.throwIfAborted();
    const model = modelOf(this.graph);
    if (model !== this.plans.model) this.plans = new Plans(model, this.plans.signatureName);
    const job = this.plans.jobFor(fetchNames(fetches), feeds);
    const runIndex = this.runCount++;

    const { watches, globalStep, signal } = options;
    const publication = watches?.length
      ? await this.publisher.begin({
          program: job.main,
          fed: [...job.feeds.keys()],
          watches,
          runIndex,
          globalStep,
          signal,
        })
      : undefined;
    const onNewEvent = publication?.observe.bind(publication);
    const result = await driverOf(options)({ job, state, runIndex, print, onNewEvent, signal }).finally(() =>
      publication?.abandon(false),
    );
    if (this.state && result.state !== state) this.state = result.state;
    const { failure } = result;
    if (failure) throw new OpError(describeFailure(failure), failure.node.name, failure.node.op);
    const tensors = new Map(result.fetches.map(({ name, value }) => [name, publicTensor(value as EngineTensor)]));
    return mapFetches(fetches, (name) => tensors.get(name)) as Fetched<F>;
  }

  /** Frees the variables. */
  async close(): Promise<void> {
    this.state = undefined;
  }
}

async function readGraphDef(source: Uint8Array | string): Promise<GraphDef> {
  if (typeof source === "string") {
    const { readTextMessage } = await import("../engine/formats/text/read.js");
    return readTextMessage<GraphDef>(source.replace(/^\uFEFF/, ""), graphSchema("GraphDef"), IN_MEMORY).message;
  }
  try {
    // The decoded graph keeps views of these bytes, which the caller may change.
    return decodeMessage(graphSchema("GraphDef"), Buffer.from(source));
  } catch (error) {
    throw new UserError(`These bytes are not a whole GraphDef (${messageOf(error)}). For a file, use Session.open.`);
  }
}
