/** For the graphs and nodes that TensorStep makes itself. */
import type { AttrValue, GraphDef, NodeDef } from "./messages.js";
import { buildMessage, graphSchema } from "./schema.js";

/** A GraphDef version from after the last change in what an attribute means. */
export const PRODUCER = 1000;
/** The name scope of the nodes that are added to give a graph's variables their values. */
export const RESTORE_SCOPE = "tensorstep_restore";

export function attrValue(fields: object): AttrValue {
  return buildMessage(graphSchema("AttrValue"), fields);
}

export function nodeDef(name: string, op: string, input: readonly string[] = [], attr: object = {}): NodeDef {
  return buildMessage(graphSchema("NodeDef"), { name, op, input, attr });
}

export function graphDef(node: readonly NodeDef[]): GraphDef {
  return { ...buildMessage<GraphDef>(graphSchema("GraphDef"), { versions: { producer: PRODUCER } }), node: [...node] };
}

/** Gives out names as TensorFlow does: `Mul`, `Mul_1`, `Mul_2`. */
export class Names {
  private readonly counts = new Map<string, number>();

  constructor(taken: Iterable<string> = []) {
    for (const name of taken) this.counts.set(name, 1);
  }

  fresh(wanted: string): string {
    let count = this.counts.get(wanted) ?? 0;
    let name = wanted;
    while (this.counts.has(name)) name = `${wanted}_${count++}`;
    this.counts.set(wanted, count).set(name, 1);
    return name;
  }
}
