import { setImmediate, setTimeout } from "node:timers/promises";
import type {
  About,
  Backend,
  EarlierRuns,
  EventSource,
  Interest,
  Produced,
  RunRequest,
  Skipping,
  TimeTravel,
} from "../../debuggee/backend.js";
import type { Sources } from "../../debuggee/sources.js";
import type { DebugEvent, NamedValue, OpEvent } from "../../graph/events.js";
import { type GraphNode, makeNode } from "../../graph/graph.js";
import { isBad, NOT_RECORDED } from "../../tensor/value.js";
import { runSync, runAsync, Pacer, type Work } from "../../support/work.js";
import { Memory } from "./memory.js";
import type { Notices, RecordedRun, Recording } from "./recording.js";

const POLL_MS = 200;
/** A dump that has not grown for so long is taken to be complete. */
const QUIET_MS = 30_000;
const MAX_BOOKMARKS = 64;

const WAITING = makeNode({ name: "end of the dump", op: "waiting for more", input: [], device: "", attr: {} });
const READING = makeNode({ name: "next run", op: "being read", input: [], device: "", attr: {} });

type Next = ReturnType<EventSource["next"]>;

/** A place from which the replay can start again. */
interface Bookmark {
  readonly position: number;
  readonly number: number;
  readonly memory: Memory;
}

/** Plays a recording. It only reads, so going back is playing again from a bookmark. */
export class RecordedBackend implements Backend {
  readonly about: About = this;
  readonly timeTravel: TimeTravel = this;
  readonly earlierRuns: EarlierRuns = this;
  readonly skipping: Skipping = this;
  readonly earliestRun = 0;
  onNewNodes?: () => void;
  private memory = new Memory();
  private nextPosition = 0;
  private current: (Bookmark & { readonly run: RecordedRun }) | undefined;
  private events: Iterator<DebugEvent, void> | undefined;
  /** Reads the next run, and tells whether there is one. */
  private beginning: Work<boolean> | undefined;
  private hasNewInterest = false;
  private readonly latest = new Map<GraphNode, OpEvent>();
  private bookmarks: Bookmark[] = [];
  private stride = 1;
  private nodeRevision: number;
  private isFinal: boolean;
  private isClosed = false;
  private maySkim = false;
  private isSkimmed = false;
  /** Until a whole run has been seen healthy: the first bad op, unless it is a constant. */
  private opening: { firstBad?: OpEvent } | undefined = {};

  /** With `lastWrite`, it waits for more of a dump that is still being written. */
  constructor(
    private readonly recording: Recording,
    private readonly notices: Notices,
    lastWrite?: number,
  ) {
    this.isFinal = lastWrite === undefined || isLongAgo(lastWrite);
    this.nodeRevision = recording.revision;
  }

  get threads(): readonly string[] | undefined {
    return this.recording.threads;
  }

  get sources(): Sources {
    return this.recording.sources;
  }

  get runCount(): number | undefined {
    return this.isFinal ? this.recording.runCount : undefined;
  }

  get blindSpots(): readonly string[] {
    return [...this.recording.blindSpots(), ...this.notices.blindSpots];
  }

  nodes(): Iterable<GraphNode> {
    return this.recording.nodes();
  }

  node(name: string, functionName?: string): GraphNode | undefined {
    const node = this.recording.node(name, functionName);
    return node ?? (functionName === undefined ? this.latestNamed(name) : undefined);
  }

  next(): Next {
    if (!this.events) return this.begin();
    const event = this.events.next().value as DebugEvent;
    if (event.kind === "op") this.latest.set(event.node, event);
    else this.events = undefined;
    if (this.opening) this.watchOpening(event, this.opening);
    return event;
  }

  async produced(node: GraphNode): Promise<Produced | undefined> {
    this.catchUp();
    const event = this.latest.get(node);
    if (event) return event;
    // A node with no event may well have run, so it is not "not computed yet" once the run is over.
    return this.events ? undefined : { outputs: [NOT_RECORDED] };
  }

  variables(): readonly (NamedValue & { readonly note?: string })[] {
    return [...this.memory.variables].map(([name, value]) => ({ name, value, note: this.recording.noteOn?.(name) }));
  }

  get request(): RunRequest | undefined {
    return this.current?.run.request?.();
  }

  setInterest({ isStepping, conditionsAt }: Interest): void {
    this.maySkim = !isStepping && !conditionsAt;
    this.hasNewInterest = true;
  }

  replayRun(): EventSource {
    const events = this.current?.run.play(this.current.memory.copy());
    return { next: () => events?.next().value ?? undefined };
  }

  replayFrom(run: number): EventSource {
    const [place, current, { recording }] = [this.placeBefore(run), this.current, this];
    function* play(): Generator<DebugEvent, void> {
      if (!place || !current) return;
      const memory = place.memory.copy();
      for (let position = place.position; position < current.position; position++)
        yield* runSync(recording.run(position, true))?.play(memory) ?? [];
      yield* current.run.play(current.memory.copy());
    }
    const events = play();
    return { next: () => events.next().value ?? undefined };
  }

  rewind(run: number): void {
    const place = this.placeBefore(run);
    if (!place) return;
    [this.nextPosition, this.memory, this.events] = [place.position, place.memory.copy(), undefined];
    this.beginning = undefined;
  }

  close(): void {
    this.isClosed = true;
  }

  private placeBefore(run: number): Bookmark | undefined {
    const places = this.current ? [...this.bookmarks, this.current] : this.bookmarks;
    const earlier = places.filter(({ number }) => number <= run).sort((a, b) => a.position - b.position);
    return earlier.at(-1) ?? places[0];
  }

  /** A stop has landed at the end of a run that was only skimmed. */
  private catchUp(): void {
    if (!this.isSkimmed || !this.current) return;
    this.isSkimmed = false;
    for (const event of this.current.run.play(this.current.memory.copy())) {
      if (event.kind === "op") this.latest.set(event.node, event);
    }
  }

  /** Eager ops have no names, so one goes by its type, which means the last of that type. */
  private latestNamed(name: string): GraphNode | undefined {
    this.catchUp();
    const events = [...this.latest.values()].filter(
      ({ node }) => node.name === name && node.functionName === undefined,
    );
    return events.sort((a, b) => a.index - b.index).at(-1)?.node;
  }

  /** One run can take gigabytes, so it is read in slices. */
  private begin(isAfterWait = false): Next {
    const work = (this.beginning ??= this.beginRun());
    const pacer = new Pacer();
    let step = work.next();
    while (!step.done && !pacer.isDue) step = work.next();
    if (!step.done) return this.readOn();
    this.beginning = undefined;
    if (step.value) return this.next();
    return this.isFinal || this.isClosed ? undefined : isAfterWait ? this.busyWith(WAITING) : this.wait();
  }

  private async readOn(): Promise<DebugEvent | undefined> {
    this.hasNewInterest = false;
    await setImmediate();
    if (this.isClosed) return undefined;
    // A pause changes the interest. Just after a rewind, the last event's run is no place to pause in.
    const isGoingOn = this.nextPosition > (this.current?.position ?? -1);
    return this.hasNewInterest && isGoingOn ? this.busyWith(READING) : this.begin();
  }

  /** An op that is still running, which lets a pause land. */
  private busyWith(node: GraphNode): OpEvent {
    const [run, index] = [this.current?.number ?? 0, Number.MAX_SAFE_INTEGER];
    return { kind: "op", status: "running", run, index, node, inputs: [], outputs: [] };
  }

  private *beginRun(): Work<boolean> {
    const position = this.nextPosition;
    const run = yield* this.recording.run(position, this.isFinal);
    if (this.nodeRevision !== this.recording.revision) {
      this.nodeRevision = this.recording.revision;
      this.onNewNodes?.();
    }
    if (!run) return false;
    const bookmark = { position, number: run.number, memory: this.memory.copy() };
    this.current = { position, number: run.number, memory: bookmark.memory, run };
    this.keep(bookmark);
    this.nextPosition++;
    this.latest.clear();
    const skimmed = this.maySkim && !this.memory.hasBadVariable ? run.skim?.(this.memory) : undefined;
    this.isSkimmed = skimmed !== undefined;
    this.events = skimmed ? [skimmed].values() : run.play(this.memory);
    return true;
  }

  private keep(bookmark: Bookmark): void {
    if (bookmark.position !== this.bookmarks.length * this.stride) return;
    if (this.bookmarks.push(bookmark) <= MAX_BOOKMARKS) return;
    this.bookmarks = this.bookmarks.filter((_, index) => index % 2 === 0);
    this.stride *= 2;
  }

  private async wait(): Promise<DebugEvent | undefined> {
    this.notices.tell(
      `The dump may still be being written, so it is followed until nothing has been added for ${QUIET_MS / 1000} seconds.`,
    );
    await setTimeout(POLL_MS);
    if (this.isClosed) return undefined;
    this.isFinal = isLongAgo(await runAsync(this.recording.refresh()));
    return this.begin(true);
  }

  private watchOpening(event: DebugEvent, opening: { firstBad?: OpEvent }): void {
    if (event.kind === "op") {
      const isNew = event.node.op !== "Const" && !event.upstream?.length && !event.inputs.some(isBad);
      if (isNew && event.outputs.some(isBad)) opening.firstBad ??= event;
      return;
    }
    const { firstBad } = opening;
    const isHarmful =
      this.memory.variables.some(isBad) || event.unfollowed?.length || event.fetches.some(({ value }) => isBad(value));
    opening.firstBad = undefined;
    if (isHarmful || this.current?.run.hasTraces) this.opening = undefined;
    if (!isHarmful || !firstBad || !(firstBad.isFed ?? firstBad.reads ?? firstBad.hasUnseenInput)) return;
    this.notices.tell(
      `The dump starts already bad: ${firstBad.node.name} holds Inf or NaN in run ${event.run}, and nothing recorded ` +
        `before it shows why. ${this.recording.howStartIsLost}`,
    );
  }
}

function isLongAgo(time: number): boolean {
  return Math.abs(Date.now() - time) > QUIET_MS;
}
