import { writesVariable } from "../graph/ops/op-traits.js";
import { INIT_RUN, iterationOf, type OpEvent, type Position } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import { Tensor } from "../tensor/tensor.js";
import { isAbsent, isBad, loaded, type Value } from "../tensor/value.js";
import type { Producer } from "./producer.js";
import { valueAt } from "./producers.js";
import { elementOf, isNumeric, type Made, numberAt } from "./element.js";
import type { ReplayCache } from "./replay-cache.js";

/** A series reaches this far back. */
const MAX_SAMPLES = 2000;

/** A tensor as it was at one execution of its op. */
export interface Snapshot {
  readonly run: number;
  readonly iteration?: number;
  /** The element that is being followed. */
  readonly value: number;
  /** The largest absolute value in the tensor. */
  readonly magnitude: number;
  /** Whether the tensor points against its previous value. */
  readonly hasFlipped: boolean;
}

export interface Series {
  /** Oldest first. The last is the element itself. */
  readonly samples: readonly Snapshot[];
  readonly unit: "run" | "iteration";
  /** The last op that wrote the variable, if the element is a variable's. */
  readonly writer?: OpEvent;
}

function sameNode(a: GraphNode, b: GraphNode): boolean {
  return a === b || (a.name === b.name && a.functionName === b.functionName && a.op === b.op);
}

/** The place in an event's writes of a variable's new value. A recording may show it only as a Ref op's output. */
function writeOf(event: OpEvent, variable: string | undefined): Pick<Producer, "list" | "slot"> | undefined {
  const slot = event.writes?.findIndex(({ name }) => name === variable) ?? -1;
  if (slot >= 0) return { list: "writes", slot };
  const isRefUpdate = writesVariable(event.node.op) && event.outputs.length > 0;
  return isRefUpdate && event.node.inputs[0]?.node === variable ? { list: "outputs", slot: 0 } : undefined;
}

function isBadAt(value: Value | undefined, position: number | undefined): boolean {
  if (!(value instanceof Tensor) || position === undefined) return value !== undefined && isBad(value);
  return position < value.size && !Number.isFinite(numberAt(value, position));
}

/** Where an unbroken stretch of executions with the element bad began, among those that `placeOf` picks. */
async function startOfStreak(
  { producer, position }: Made,
  run: number,
  cache: ReplayCache,
  placeOf: (event: OpEvent) => Pick<Producer, "list" | "slot"> | undefined,
): Promise<Producer | undefined> {
  let start: Producer | undefined;
  await cache.visit(run, producer, (event) => {
    const place = placeOf(event);
    if (!place) return;
    if (!isBadAt(valueAt(event, place), position)) start = undefined;
    else start ??= { ...place, run: event.run, index: event.index, node: event.node, variable: producer.variable };
  });
  return start;
}

/** The write, in an earlier run, since which a variable's element has been bad. */
export function spoilingWrite(stored: Made, cache: ReplayCache): Promise<Producer | undefined> {
  return startOfStreak(stored, INIT_RUN, cache, (event) => writeOf(event, stored.producer.variable));
}

export async function lastWrite(variable: string, before: Position, cache: ReplayCache): Promise<Producer | undefined> {
  let last: Producer | undefined;
  await cache.visit(INIT_RUN, before, (event) => {
    const place = writeOf(event, variable);
    if (place) last = { ...place, run: event.run, index: event.index, node: event.node, variable };
  });
  return last;
}

/** The execution of the same op, earlier in the run, since which the element has been bad each time. */
export function firstBadExecution(made: Made, cache: ReplayCache): Promise<Producer | undefined> {
  const { producer } = made;
  return startOfStreak(made, producer.run, cache, (event) =>
    event.run === producer.run && sameNode(event.node, producer.node)
      ? { list: producer.list, slot: producer.slot }
      : undefined,
  );
}

/** What the element was in the iterations of its loop or, outside loops and for variables, in the runs before. */
export async function seriesOf(made: Made, cache: ReplayCache): Promise<Series | undefined> {
  const { producer, op, position } = made;
  const unit = !producer.isStored && iterationOf(op.event.frame) !== undefined ? "iteration" : "run";
  if (unit === "run" && (!cache.hasEarlierRuns || producer.run <= 0)) return undefined;
  const firstRun = unit === "run" ? Math.max(0, producer.run - MAX_SAMPLES) : producer.run;
  const samples: Snapshot[] = [];
  let [previous, writer]: [Value?, OpEvent?] = [];
  const add = ({ run, frame }: OpEvent, value: Value | undefined): void => {
    if (!value || (unit === "run" && samples.at(-1)?.run === run)) return;
    const sample = sampleOf(value, previous, position);
    if (sample) samples.push({ run, iteration: iterationOf(frame), ...sample });
    if (samples.length > 2 * MAX_SAMPLES) samples.splice(0, MAX_SAMPLES);
    previous = value;
  };
  await cache.visit(firstRun, producer, (event) => {
    if (event.run < firstRun) return;
    if (producer.variable !== undefined && writeOf(event, producer.variable)) writer = event;
    const value = sameNode(event.node, producer.node) ? valueAt(event, producer) : undefined;
    return value && "load" in value ? loaded(value).then((tensor) => add(event, tensor)) : add(event, value);
  });
  add(op.event, made.tensor);
  return { samples, unit, writer };
}

/** Where earlier runs cannot be replayed, one step of a variable's history is still seen: this run's update of it. */
export async function nextUpdateOf(stored: Made, cache: ReplayCache): Promise<Series | undefined> {
  const { run, index, variable } = stored.producer;
  const writer = cache.heldOps(run).find(({ event }) => event.index >= index && writeOf(event, variable))?.event;
  const place = writer && writeOf(writer, variable);
  const value = place && valueAt(writer, place);
  const old = await loaded(stored.tensor);
  const before = sampleOf(old, undefined, stored.position);
  const after = value && sampleOf(await loaded(value), old, stored.position);
  if (!before || !after) return undefined;
  return {
    samples: [
      { run, ...before },
      { run: run + 1, ...after },
    ],
    unit: "run",
    writer,
  };
}

/** The largest absolute value that is not NaN. Of a summary, the largest that is finite. */
export function magnitudeOf(value: Value): number | undefined {
  return sampleOf(value, undefined, undefined)?.magnitude;
}

function sampleOf(
  value: Value,
  previous: Value | undefined,
  position: number | undefined,
): Omit<Snapshot, "run" | "iteration"> | undefined {
  if (isAbsent(value) || !isNumeric(value)) return undefined;
  if (!(value instanceof Tensor)) {
    const { min, max } = value;
    if (min === undefined || max === undefined) return undefined;
    const magnitude = Math.max(Math.abs(min), Math.abs(max));
    return { value: elementOf({ value }, undefined).value ?? NaN, magnitude, hasFlipped: false };
  }
  const before = previous instanceof Tensor && previous.size === value.size ? previous : undefined;
  let [magnitude, agreement] = [0, 0];
  for (let at = 0; at < value.size; at++) {
    const element = numberAt(value, at);
    if (Number.isNaN(element)) continue;
    magnitude = Math.max(magnitude, Math.abs(element));
    if (before) agreement += element * numberAt(before, at);
  }
  const isInside = position !== undefined && position < value.size;
  return { value: isInside ? numberAt(value, position) : NaN, magnitude, hasFlipped: agreement < 0 };
}
