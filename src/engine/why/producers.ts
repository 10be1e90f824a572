import { isVariable } from "../graph/control-flow.js";
import type { OpEvent } from "../graph/events.js";
import { dtypeOf, isAbsent, type Value } from "../tensor/value.js";
import { Containers, type Piece } from "./containers.js";
import type { Producer } from "./producer.js";

export interface Held {
  readonly value: Value;
  /** Absent if no op was seen to give the value. */
  readonly producer?: Producer;
}

/** An event, linked to the ops that made what it used. */
export interface Op {
  readonly event: OpEvent;
  /** The inputs, with each variable's value in the place of its handle. */
  readonly operands: readonly Held[];
  /** For each output and then each write: the op that produced it, this one or an earlier one. */
  readonly results: readonly Held[];
  /** Bad values that may have reached it by ways that were not recorded. */
  readonly upstream?: readonly Held[];
  /** What its output was put together from, if it read a container. */
  readonly pieces?: readonly Piece[];
  /** The size of the values that this op produced. */
  readonly bytes: number;
}

/** Links the events of one pass through a run, by the identity of their values. */
export class ProducerIndex {
  private readonly known = new WeakMap<Value, Producer>();
  private readonly containers = new Containers((value) => this.of(value));
  private bytes = 0;

  of(value: Value): Producer | undefined {
    return this.known.get(value);
  }

  link(event: OpEvent): Op {
    const { inputs, outputs, reads, writes } = event;
    this.bytes = 0;
    const read = reads?.map(({ name, value }, slot) => this.hold(value, event, "reads", slot, name, true));
    const operands = inputs.map(
      (value) => (dtypeOf(value) === "resource" && read?.shift()) || { value, producer: this.known.get(value) },
    );
    const variable = event.isFed ? undefined : variableShownBy(event);
    const results = outputs.map((value, slot) =>
      this.hold(value, event, "outputs", slot, variable, variable !== undefined),
    );
    writes?.forEach(({ name, value }, slot) => results.push(this.hold(value, event, "writes", slot, name, false)));
    const upstream = event.upstream?.map((value) => ({ value, producer: this.known.get(value) }));
    return { event, operands, results, upstream, pieces: this.containers.observe(event), bytes: this.bytes };
  }

  private hold(
    value: Value,
    { run, index, node }: OpEvent,
    list: Producer["list"],
    slot: number,
    variable: string | undefined,
    isStored: boolean,
  ): Held {
    if (isAbsent(value)) return { value };
    let producer = this.known.get(value);
    if (!producer) {
      this.known.set(value, (producer = { run, index, node, list, slot, variable, isStored }));
      if ("byteLength" in value) this.bytes += value.byteLength;
    }
    return { value, producer };
  }
}

/** A recording may show a variable's value with no word of the read. */
function variableShownBy({ node, inputs: [handle], reads }: OpEvent): string | undefined {
  if (node.op !== "ReadVariableOp") return isVariable(node.op) ? node.name : undefined;
  return (
    reads?.[0]?.name ?? (handle as { variable?: string } | undefined)?.variable ?? node.inputs[0]?.node ?? node.name
  );
}

export function valueAt(event: OpEvent, { list, slot }: Pick<Producer, "list" | "slot">): Value | undefined {
  return list === "outputs" ? event.outputs[slot] : event[list]?.[slot]?.value;
}

export function sameProducer(a: Producer | undefined, b: Producer | undefined): boolean {
  return !!a && !!b && a.run === b.run && a.index === b.index && a.list === b.list && a.slot === b.slot;
}

/** An op's outputs and writes, as its own, even where it only hands them on. */
export function resultsOf({ event }: Op): Held[] {
  const { run, index, node, outputs, writes = [] } = event;
  const producer = (list: Producer["list"], slot: number, variable?: string): Producer => ({
    run,
    index,
    node,
    list,
    slot,
    variable,
  });
  return [
    ...outputs.map((value, slot) => ({ value, producer: producer("outputs", slot) })),
    ...writes.map(({ name, value }, slot) => ({ value, producer: producer("writes", slot, name) })),
  ];
}
