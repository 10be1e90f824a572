import { type sendUnaryData, Server, ServerCredentials, type ServerDuplexStream, status } from "@grpc/grpc-js";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, UserError } from "../../errors.js";
import type { CoreMetadataJson, Event } from "../../formats/dump/event.js";
import { type GraphDef, numberOf } from "../../graph/messages.js";
import { decodeMessage, graphSchema } from "../../graph/schema.js";
import { ChunkJoiner, type ReceivedGraph, type ReceivedTensor } from "../../grpc/chunks.js";
import { type CallTraceback, type DebuggedSourceFiles, EVENT_LISTENER, type EventReply } from "../../grpc/service.js";
import { Gates } from "./gates.js";
import { kindOfRun, type Knowledge } from "./knowledge.js";

/** Graphs and tensors come in chunks of 4 MB. Only stacks and source files come whole. */
const MAX_MESSAGE_BYTES = 64 * 2 ** 20;
/** How long a run in progress may take to end by itself, once the listener is closing. */
const CLOSING_MS = 1000;
const NO_CHANGES: EventReply = { debug_op_state_changes: [] };

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** One `SendEvents` call. A client opens one for each run, and a remote worker keeps one open for all its runs. */
export interface Stream {
  readonly call: ServerDuplexStream<Event, EventReply>;
  readonly joiner: ChunkJoiner;
  /** Those that came before the run's metadata. */
  readonly earlyGraphs: ReceivedGraph[];
  /** The kind of run that it began, if it did. */
  kind?: string;
  /** It sends tensors for runs that another stream began. */
  isWorker?: boolean;
  heardAt: number;
}

export interface Receiver {
  /** Whether gated watches are to send. It is asked at the start of each run. */
  wantsTensors(): boolean;
  beginRun(metadata: CoreMetadataJson, stream: Stream): void;
  tensor(tensor: ReceivedTensor, stream: Stream): void;
  /** `isClean` unless the connection was lost. */
  end(stream: Stream, isClean: boolean): void;
  /** The knowledge has grown. */
  learnt(): void;
  /** The program is waiting for `release`. */
  held(): void;
  problem(sentence: string): void;
}

/** tfdbg's gRPC EventListener. It holds the program at the start of each run, and at each gated watch. */
export class Listener {
  /** When a program was last heard from, on the clock of `performance.now`. */
  lastHeard = -Infinity;
  private readonly server = new Server({
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.enable_channelz": 0,
  });
  private readonly gates: Gates;
  private readonly streams = new Set<Stream>();
  private holds: { readonly stream: Stream; readonly isRunStart: boolean }[] = [];
  private newestKind: string | undefined;
  private isClosing = false;

  constructor(
    readonly knowledge: Knowledge,
    private readonly receiver: Receiver,
  ) {
    this.gates = new Gates(knowledge.gates);
    const unary =
      <Request>(take: (request: Request) => void) =>
      ({ request }: { request: Request }, reply: sendUnaryData<EventReply>): void => {
        this.lastHeard = performance.now();
        take(request);
        receiver.learnt();
        reply(null, NO_CHANGES);
      };
    this.server.addService(EVENT_LISTENER, {
      SendEvents: (call: Stream["call"]) => this.serve(call),
      SendTracebacks: unary((request: CallTraceback) => this.learnStacks(request)),
      SendSourceFiles: unary(({ source_files }: DebuggedSourceFiles) => {
        for (const { file_path, lines } of source_files) knowledge.sourceFiles.set(file_path, `${lines.join("\n")}\n`);
      }),
    });
  }

  get isConnected(): boolean {
    return this.streams.size > 0;
  }

  /** For how many milliseconds the remote workers have sent nothing. `undefined` if there are none. */
  get workersQuietMs(): number | undefined {
    const workers = [...this.streams].filter(({ isWorker }) => isWorker);
    const quiet = workers.map(({ joiner, heardAt }) => (joiner.isWaiting ? 0 : performance.now() - heardAt));
    return workers.length > 0 ? Math.min(...quiet) : undefined;
  }

  /** Returns the port. With `patienceMs`, it waits so long for another listener to leave. */
  async listen({ host, port }: Address, patienceMs = 0): Promise<number> {
    const address = formatAddress({ host, port });
    for (const deadline = performance.now() + patienceMs; ; await sleep(50)) {
      const bound = await new Promise<number | Error>((resolve) =>
        this.server.bindAsync(address, ServerCredentials.createInsecure(), (error, given) => resolve(error ?? given)),
      );
      if (typeof bound === "number") return bound;
      this.server.unbind(address);
      if (performance.now() < deadline) continue;
      throw new UserError(
        bound.message.includes("EADDRINUSE")
          ? `Something else listens at ${address}. Stop it, or set "port" to another, here and in the program.`
          : `Cannot listen at ${address}. "host" must be an address of this machine. (${bound.message})`,
      );
    }
  }

  /** Lets the program go on from wherever it is held, or with `inMidRun` only from its gated watches. */
  release({ inMidRun = false } = {}): void {
    const released = this.holds.filter(({ isRunStart }) => !(inMidRun && isRunStart));
    this.holds = this.holds.filter(({ isRunStart }) => inMidRun && isRunStart);
    for (const { stream, isRunStart } of released) {
      const changes = isRunStart ? this.gates.setAll(!this.isClosing && this.receiver.wantsTensors()) : [];
      if (this.streams.has(stream)) stream.call.write({ debug_op_state_changes: changes });
    }
  }

  /** Frees the port and the program at once. Resolves when no stream is left. */
  async close(): Promise<void> {
    this.isClosing = true;
    const closed = new Promise<unknown>((resolve) => this.server.tryShutdown(resolve));
    this.release();
    await Promise.race([closed, sleep(CLOSING_MS, undefined, { ref: false })]);
    this.server.forceShutdown();
  }

  private serve(call: Stream["call"]): void {
    const stream: Stream = { call, joiner: new ChunkJoiner(), earlyGraphs: [], heardAt: 0 };
    this.streams.add(stream);
    const end = (isClean: boolean): void => {
      if (!this.streams.delete(stream)) return;
      this.lastHeard = performance.now();
      this.receiver.end(stream, isClean);
    };
    call.on("data", (event: Event) => {
      this.lastHeard = stream.heardAt = performance.now();
      try {
        if (this.streams.has(stream)) this.take(event, stream);
      } catch (error) {
        const details = `The stream is not tfdbg's: ${messageOf(error)}`;
        this.receiver.problem(`${details}. It was closed.`);
        call.emit("error", { code: status.INVALID_ARGUMENT, details });
      }
    });
    // A connection that is lost also ends its stream, just before it is reported as cancelled.
    call.on("end", () =>
      setImmediate(() => {
        end(!call.cancelled);
        call.end();
      }),
    );
    call.on("cancelled", () => end(false));
    call.on("error", () => end(false));
  }

  private take(event: Event, stream: Stream): void {
    if (event.what === "summary") {
      const tensor = stream.joiner.addTensor(event);
      if (tensor) this.receiver.tensor(tensor, stream);
      if (tensor && this.gates.awaitsReply(tensor)) this.hold(stream, false);
    } else if (event.what === "graph_def") {
      const graph = stream.joiner.addGraph(event.graph_def as Uint8Array);
      if (graph) this.takeGraph(graph, stream);
    } else if (event.what === "log_message") {
      const metadata = JSON.parse(event.log_message?.message ?? "") as CoreMetadataJson;
      stream.kind = this.newestKind = kindOfRun(metadata);
      for (const graph of stream.earlyGraphs.splice(0)) this.learnGraph(stream.kind, graph);
      this.receiver.beginRun(metadata, stream);
      this.hold(stream, true);
    }
  }

  /** Alone, a session sends its graphs before the metadata. In a cluster they follow it, each from its own worker. */
  private takeGraph(graph: ReceivedGraph, stream: Stream): void {
    this.gates.learn(decodeMessage<GraphDef>(graphSchema("GraphDef"), graph.graphDef));
    const isRunning = [...this.streams].some(({ kind }) => kind !== undefined);
    stream.isWorker = stream.kind === undefined && isRunning && !graph.device.startsWith("/job:localhost/");
    if (stream.kind !== undefined || stream.isWorker)
      this.learnGraph(stream.kind ?? (this.newestKind as string), graph);
    else stream.earlyGraphs.push(graph);
    // This is the only reply that a remote worker is sure to get.
    stream.call.write({ debug_op_state_changes: this.gates.setAll(true) });
  }

  private learnGraph(kind: string, { device, graphDef }: ReceivedGraph): void {
    const { graphs } = this.knowledge;
    graphs.set(kind, new Map(graphs.get(kind)).set(device, graphDef));
    this.receiver.learnt();
  }

  private learnStacks({ graph_traceback }: CallTraceback): void {
    const strings = new Map(graph_traceback?.id_to_string.map(({ key, value }) => [numberOf(key), value]));
    for (const { name, code_def } of graph_traceback?.log_entries ?? []) {
      const frames = (code_def?.traces ?? []).map(({ file_id, lineno, function_id }) => ({
        path: strings.get(numberOf(file_id)) ?? "",
        line: lineno,
        functionName: strings.get(numberOf(function_id)) ?? "",
      }));
      this.knowledge.stacks.set(name, frames);
    }
  }

  private hold(stream: Stream, isRunStart: boolean): void {
    this.holds.push({ stream, isRunStart });
    if (this.isClosing) this.release();
    else this.receiver.held();
  }
}

export function formatAddress({ host, port }: Address): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}
