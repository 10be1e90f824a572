/** A dump's graphs hold the nodes that tfdbg put in: a copy of each watched tensor, and its debug ops. */
import type { GraphDef, NodeDef } from "../../graph/messages.js";

export function isDebugNode(name: string): boolean {
  return name.startsWith("__dbg_");
}

function isCopyNode(name: string): boolean {
  return name.startsWith("__copy_");
}

function withFields<Message extends object>(message: Message, fields: Partial<Message>): Message {
  return Object.assign(Object.create(Object.getPrototypeOf(message) as object) as Message, message, fields);
}

/** The graph as it was before tfdbg put its nodes in. The given one is not changed. */
export function reconstructNonDebugGraphDef(debugGraph: GraphDef): GraphDef {
  const copied = new Map(
    debugGraph.node.filter(({ name }) => isCopyNode(name)).map(({ name, input }) => [name, input[0]]),
  );
  const restore = (node: NodeDef): NodeDef => {
    const kept = node.input.filter((input) => !(input.startsWith("^") && isDebugNode(input.slice(1))));
    return withFields(node, { input: kept.map((input) => copied.get(input.replace(/:0$/, "")) ?? input) });
  };
  const own = debugGraph.node.filter(({ name }) => !isCopyNode(name) && !isDebugNode(name));
  return withFields(debugGraph, { node: own.map(restore) });
}
