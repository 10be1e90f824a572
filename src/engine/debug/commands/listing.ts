import { formatEndpoint, type GraphNode } from "../../graph/graph.js";
import { DTYPES, isInexact } from "../../tensor/dtype.js";
import { describeValue } from "../../tensor/format.js";
import { sizeOf } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { isAbsent, isBad, type Value } from "../../tensor/value.js";
import { visitOps } from "../past.js";
import type { Scope } from "../scope.js";
import type { Sighting, TensorFilter } from "./settings.js";

/** A larger tensor is described at once, so that a listing does not hold a whole run's tensors. */
const HELD_BYTES = 1024;

/** One tensor of a run. In a loop it stands for all of its executions. */
export interface ListedTensor {
  /** With its slot. */
  readonly name: string;
  readonly op: string;
  readonly functionName?: string;
  /** How many times it got a value. */
  readonly executions: number;
  /** How many of those held Inf or NaN. */
  readonly badExecutions: number;
  /** The execution that the other fields describe, from 0: the first that passed the filter, or else the latest. */
  readonly execution: number;
  /** Where that execution stands among the run's ops. */
  readonly index: number;
  /** `unknown` where a recording does not say. */
  readonly health: "bad" | "clean" | "unknown";
  /** Such as `float32[64,10] 3 NaN, min -1.2, max 4.5`. */
  readonly preview: string;
  readonly bytes?: number;
}

export interface Listing {
  readonly run: number;
  /** In the order of `index`. */
  readonly tensors: readonly ListedTensor[];
  /** How many tensors a filter could not judge, since too little of them was recorded. */
  readonly untested: number;
}

export interface ListingOptions {
  readonly includes?: (sighting: Sighting) => boolean;
  readonly filter?: TensorFilter;
  readonly signal?: AbortSignal;
  /** Is told each row's node, since a name may stand for several. */
  readonly onRow?: (tensor: ListedTensor, node: GraphNode) => void;
}

interface Tally {
  readonly node: GraphNode;
  readonly slot: number;
  executions: number;
  badExecutions: number;
  isUntested?: boolean;
  shown?: { readonly execution: number; readonly index: number; readonly facts: () => Facts };
}

type Facts = Pick<ListedTensor, "health" | "preview" | "bytes">;

/** The tensors that the current run has made up to the stop, with their health. */
export async function listTensors(scope: Scope, options: ListingOptions = {}): Promise<Listing> {
  const [{ backend, event: stop }, { includes, filter, signal, onRow }] = [scope, options];
  const tallies = new Map<object, Tally[]>();
  await visitOps(backend.replayRun(), stop, signal, async (event) => {
    const { node, outputs, index } = event;
    for (const [slot, value] of outputs.entries()) {
      const sighting = { event, slot, value };
      if (isMissing(value) || includes?.(sighting) === false) continue;
      if (!tallies.has(node.def)) tallies.set(node.def, []);
      const tally = ((tallies.get(node.def) as Tally[])[slot] ??= { node, slot, executions: 0, badExecutions: 0 });
      const execution = tally.executions++;
      if (isBad(value)) tally.badExecutions++;
      if (filter && (tally.shown || !(await filter(sighting)))) tally.isUntested ||= healthOf(value) === "unknown";
      else tally.shown = { execution, index, facts: factsOf(value) };
    }
  });

  const tensors: ListedTensor[] = [];
  const all = [...tallies.values()].flat();
  for (const { node, slot, executions, badExecutions, shown } of all) {
    if (!shown) continue;
    const latest = backend.hasChanges && shown.execution === executions - 1 ? await backend.produced(node) : undefined;
    const changed = latest?.changedSlots?.includes(slot) ? factsOf(latest.outputs[slot])() : undefined;
    tensors.push({
      name: formatEndpoint({ node: node.name, slot }),
      op: node.op,
      functionName: node.functionName,
      executions,
      badExecutions,
      execution: shown.execution,
      index: shown.index,
      ...(changed ? { ...changed, preview: `${changed.preview} (changed)` } : shown.facts()),
    });
    onRow?.(tensors[tensors.length - 1], node);
  }
  return {
    run: stop.run,
    tensors: tensors.sort((a, b) => a.index - b.index),
    untested: all.filter(({ isUntested, shown }) => isUntested && !shown).length,
  };
}

/** There was no tensor at all, as on a branch that was not taken. One that was not recorded did exist. */
export function isMissing(value: Value): boolean {
  return isAbsent(value) && /^((branch )?not taken|not fed)$/.test(value.reason);
}

export function healthOf(value: Value): ListedTensor["health"] {
  if (isBad(value)) return "bad";
  if (value instanceof Tensor) return "clean";
  if (isAbsent(value)) return /^(uninitialized|the handle of )/.test(value.reason) ? "clean" : "unknown";
  const isKnown = value.counts || value.isBad === false || (value.dtype && !isInexact(value.dtype));
  return isKnown ? "clean" : "unknown";
}

function bytesOf(value: Value): number | undefined {
  if (isAbsent(value) || !value.dtype) return undefined;
  if (value instanceof Tensor && value.dtype === "string")
    return value.strings.reduce((sum, { length }) => sum + length, 0);
  const size = value.size ?? (value.shape?.every((length) => length >= 0) ? sizeOf(value.shape) : undefined);
  const { width } = DTYPES[value.dtype];
  return size === undefined || !width ? undefined : size * width;
}

function factsOf(value: Value): () => Facts {
  const describe = (): Facts => ({ health: healthOf(value), preview: describeValue(value), bytes: bytesOf(value) });
  return value instanceof Tensor && value.byteLength > HELD_BYTES ? constantly(describe()) : describe;
}

/** A closure of its own, which cannot keep the tensor alive. */
function constantly(facts: Facts): () => Facts {
  return () => facts;
}
