import {
  comparePositions,
  type DebugEvent,
  type OpEvent,
  type Position,
  runLabel,
  type RunEnd,
} from "../graph/events.js";
import { Pacer } from "../support/work.js";
import { Tensor } from "../tensor/tensor.js";
import type { Value } from "../tensor/value.js";
import { readEvents } from "../debuggee/read-events.js";
import type { Backend, EventSource } from "../debuggee/backend.js";
import { ProducerIndex, type Op } from "./producers.js";

/** The chain cannot be followed further. The message says why, and ends the answer. */
export class DeadEnd extends Error {}

export interface WhyOptions {
  /** Ends the search with what it has found so far. The message of a `DeadEnd`, as its reason, ends the answer. */
  readonly signal?: AbortSignal;
  /** Bytes of tensors to hold at a time. What does not fit is replayed again. */
  readonly budget?: number;
}

interface Stretch {
  readonly run: number;
  readonly ops: Map<number, Op>;
  bytes: number;
}

const DEFAULT_BUDGET = 384 * 2 ** 20;
const STRETCHES = 4;
/** What holding an op costs, besides its tensors' elements. */
const BYTES_PER_OP = 4096;
/** What an aside may take. A script computes each large tensor again from the start of its step, and it is then held here. */
const ASIDE = { replays: 4, elements: 20_000_000, milliseconds: 3000 };

/** Reads a program's past, op by op and in any order, from silent replays. It holds a few stretches at a time. */
export class ReplayCache {
  /** How many replays may still be started to get at ops that are no longer held. */
  private replaysLeft = 64;
  private allowance: { elements: number; readonly until: number; readonly paid: Set<Value> } | undefined;
  /** The most recently used is last. */
  private stretches: Stretch[] = [];
  private readonly pacer = new Pacer();

  constructor(
    readonly backend: Backend,
    /** The run that the back end is in. */
    readonly run: number,
    readonly options: WhyOptions = {},
  ) {}

  get hasEarlierRuns(): boolean {
    return this.backend.earlierRuns !== undefined;
  }

  /**
   * Does work that only adds to an answer, in each of the given ways until one has a result. A way that comes to a dead
   * end has none, and all share one allowance.
   */
  async aside<T>(...ways: (() => Promise<T | undefined>)[]): Promise<T | undefined> {
    const { replaysLeft } = this;
    this.replaysLeft = ASIDE.replays;
    this.allowance = { elements: ASIDE.elements, until: performance.now() + ASIDE.milliseconds, paid: new Set() };
    try {
      for (const way of ways) {
        const result = await way().catch((error) => {
          if (!(error instanceof DeadEnd) || this.options.signal?.aborted) throw error;
        });
        if (result) return result;
      }
      return undefined;
    } finally {
      [this.replaysLeft, this.allowance] = [replaysLeft, undefined];
    }
  }

  /** Comes before the elements of values are asked for, and ends an aside that cannot afford them. */
  willLoad(values: readonly Value[]): void {
    const { allowance } = this;
    for (const value of values) {
      if (!allowance || value instanceof Tensor || value.kind === "absent" || !value.load) continue;
      if (!allowance.paid.has(value)) allowance.elements -= value.size ?? 0;
      allowance.paid.add(value);
      if (allowance.elements < 0 || performance.now() > allowance.until) throw new DeadEnd("It costs too much.");
    }
  }

  async opAt(position: Position): Promise<Op> {
    const [run, { index }] = [this.replayOf(position.run), position];
    if (!this.held(run, index)) {
      if (this.replaysLeft-- <= 0) throw new DeadEnd("The chain goes further back than `why` follows it.");
      await this.record(run, (op) => op.event.index >= index);
    }
    const op = this.held(run, index);
    if (!op) throw new DeadEnd(`A replay of ${runLabel(run)} did not come to the next op of the chain.`);
    return op;
  }

  /** Goes through a run until `isLast` says so, and holds the ops just before. Returns the run's end, if it gets there. */
  async record(
    run: number,
    isLast: (op: Op) => boolean,
  ): Promise<{ end: RunEnd; producers: ProducerIndex } | undefined> {
    const producers = new ProducerIndex();
    const stretchBytes = (this.options.budget ?? DEFAULT_BUDGET) / STRETCHES;
    let [previous, stretch]: [Stretch | undefined, Stretch] = [undefined, { run, ops: new Map(), bytes: 0 }];
    this.stretches = this.stretches.slice(2 - STRETCHES);
    let end: RunEnd | undefined;
    await this.scan(run, (event) => {
      if (this.replayOf(event.run) < run) return false;
      if (event.kind === "runEnd") return Boolean((end = event));
      if (stretch.bytes > stretchBytes) [previous, stretch] = [stretch, { run, ops: new Map(), bytes: 0 }];
      const op = producers.link(event);
      stretch.ops.set(event.index, op);
      stretch.bytes += op.bytes + BYTES_PER_OP;
      return isLast(op);
    });
    this.stretches.push(...(previous ? [previous] : []), stretch);
    return end && { end, producers };
  }

  /** Visits the finished ops from the start of `run`, or of an earlier run, to just before `end`. */
  async visit(run: number, end: Position, visit: (event: OpEvent) => void | Promise<void>): Promise<void> {
    await this.scan(run, (event) => {
      if (comparePositions(event, end) >= 0) return true;
      const visiting = event.kind === "op" && event.status === "done" ? visit(event) : undefined;
      return visiting ? visiting.then(() => false) : false;
    });
  }

  /** The ops of a run that are at hand with no replay, in order. */
  heldOps(run: number): Op[] {
    const ops = new Map(
      this.stretches.flatMap((stretch) => (stretch.run === this.replayOf(run) ? [...stretch.ops] : [])),
    );
    return [...ops.values()].sort((a, b) => a.event.index - b.event.index);
  }

  /** The ops just before one, the nearest first, as far as they are at hand. */
  *heldBefore({ run, index }: Position, count: number): Generator<Op> {
    for (let at = index - 1; at >= index - count; at--) {
      const op = this.stretches
        .find((stretch) => stretch.run === this.replayOf(run) && stretch.ops.has(at))
        ?.ops.get(at);
      if (op) yield op;
    }
  }

  /** Gives the event loop a turn if one is due. */
  async yieldIfDue(): Promise<void> {
    if (!this.pacer.isDue) return;
    await this.pacer.yieldToEventLoop();
    this.options.signal?.throwIfAborted();
  }

  /** The run whose replay has the ops of `run`. A script sends the history of a value as one, from whichever runs. */
  private replayOf(run: number): number {
    return this.hasEarlierRuns ? run : this.run;
  }

  private held(run: number, index: number): Op | undefined {
    const at = this.stretches.findLastIndex((stretch) => stretch.run === run && stretch.ops.has(index));
    if (at < 0) return undefined;
    const [stretch] = this.stretches.splice(at, 1);
    this.stretches.push(stretch);
    return stretch.ops.get(index);
  }

  private async scan(run: number, isLast: (event: DebugEvent) => boolean | Promise<boolean>): Promise<void> {
    const isDone = (event: DebugEvent): boolean | Promise<boolean> =>
      (event.kind === "runEnd" || event.status !== "running") && isLast(event);
    await readEvents(this.replay(run), isDone, this.options.signal);
  }

  private replay(run: number): EventSource {
    const source = run === this.run ? this.backend.replayRun() : this.backend.earlierRuns?.replayFrom(run);
    if (!source) throw new DeadEnd("Earlier runs cannot be replayed in this session.");
    return source;
  }
}
