/** Gives a script's nodes and tensors the user's own words for them, for reports. */
import type { CreationFrame } from "../../debuggee/sources.js";
import type { OpEvent } from "../../graph/events.js";
import type { Endpoint, GraphNode } from "../../graph/graph.js";
import { hasFlag, isNumPy } from "../../graph/ops/op-traits.js";
import { shortened } from "../../support/wording.js";
import type { Value } from "../../tensor/value.js";
import type { GraphLines, Place } from "./graph-lines.js";
import type { EventRecord } from "./protocol.js";

const LONGEST_EXPRESSION = 60;
const ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth"];

interface Words {
  expression?: string;
  actor?: string;
  inputs: (string | undefined)[];
  outputs: (string | undefined)[];
}

function wordsOf(node: GraphNode): Words {
  return (node.words ??= { inputs: [], outputs: [] }) as Words;
}

/** The first name stays. */
function nameOutput(node: GraphNode | undefined, slot: number, name: string | undefined): void {
  if (node && name !== undefined) wordsOf(node).outputs[slot] ??= name;
}

/** In a built-in layer's frame, `outputs` is known by the layer's own name. */
function labelIn({ layer }: Place, path: string): string | undefined {
  if (layer === undefined) return path;
  return path.startsWith("outputs") ? layer + path.slice("outputs".length) : undefined;
}

/** Whether it has one outside all brackets, unlike a name, a call or a subscript. */
function hasOperator(expression: string): boolean {
  return !/^[\w.]+$/.test(expression.replace(/\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[[^[\]]*\]/g, ""));
}

/** So that a subscript can follow it. */
function asOperand(expression: string): string {
  const text = shortened(expression, LONGEST_EXPRESSION);
  return hasOperator(text) ? `(${text})` : text;
}

export function nameActor(
  node: GraphNode,
  { expression, layer }: Pick<Place, "expression" | "layer">,
  isGradient: boolean,
): void {
  const own = layer === undefined ? expression && shortened(expression, LONGEST_EXPRESSION) : `the layer ${layer}`;
  const words = wordsOf(node);
  words.expression = expression;
  words.actor = own && isGradient ? `the gradient of ${own}` : own;
}

const IN_KERAS = /[\\/](?:tf_)?keras[\\/](?:src[\\/])?(losses|metrics|optimizers|regularizers)[\\/.]/;
/** The frames through which Keras calls and averages any loss. */
const LOSS_PLUMBING = /^(_|call$|squeeze_)|reduce_|weighted/;

/** For an op that Keras made with no line of the user's in the step. The outermost part counts, as a metric may use a loss. */
export function nameKerasPart(node: GraphNode, stack: readonly CreationFrame[], isGradient: boolean): void {
  const parts = stack.map(({ source }) => IN_KERAS.exec(source.path ?? "")?.[1]);
  const part = parts.findLast((it) => it !== undefined);
  if (node.words?.actor || part === undefined) return;
  const loss = stack.findLast(
    ({ functionName = "_" }, depth) => parts[depth] === part && !LOSS_PLUMBING.test(functionName),
  );
  const own = part === "losses" ? loss && `the loss ${loss.functionName}` : `the ${part.slice(0, -1)}`;
  if (own) wordsOf(node).actor = isGradient ? `the gradient of ${own}` : own;
}

export function nameGraph(lines: GraphLines, isGradient: (node: GraphNode) => boolean): void {
  const byName = new Map([...lines.arguments, ...lines.nodes].map((node) => [node.name, node]));
  for (const place of lines.places) {
    for (const [path, tensor] of place.tensors)
      if (typeof tensor !== "number") nameOutput(lines.nodeOf(tensor), tensor[2], labelIn(place, path));
  }
  lines.nodes.forEach((node, position) => {
    const place = lines.placeOf(node);
    if (!place) return;
    nameActor(node, place, isGradient(node));
    const nameOf = (input: Endpoint): string | undefined => {
      const producer = byName.get(input.node);
      const isIt = ([, tensor]: Place["tensors"][number]): boolean =>
        typeof tensor !== "number" && tensor[2] === input.slot && lines.nodeOf(tensor) === producer;
      const own = producer && place.layer === undefined ? place.tensors.find(isIt)?.[0] : undefined;
      return own ?? producer?.words?.outputs[input.slot];
    };
    wordsOf(node).inputs = node.inputs.map(nameOf);
    if (isGradient(node) || /^(Const|ReadVariableOp)$/.test(node.op)) return;
    const isLastOfExpression = lines.placeOf(lines.nodes[position + 1]) !== place;
    const isSingle = !lines.nodes.slice(position + 1, position + 8).some((it) => readsLaterSlot(it, node));
    if (place.layer !== undefined) nameOutput(node, 0, `${place.layer}/${node.name.split("/").at(-1)}`);
    else if (isLastOfExpression && isSingle && place.expression) nameOutput(node, 0, asOperand(place.expression));
  });
  // What only built-in layers see, such as the batch, goes by the first of them.
  for (const { layer, tensors } of lines.places) {
    for (const [path, tensor] of layer === undefined ? [] : tensors)
      if (typeof tensor !== "number" && path === "inputs")
        nameOutput(lines.nodeOf(tensor), tensor[2], `${layer}.input`);
  }
}

function readsLaterSlot({ inputs }: GraphNode, { name }: GraphNode): boolean {
  return inputs.some(({ node, slot }) => node === name && slot > 0);
}

/** An eager op's place has its expression, and the names of its inputs. */
export function nameEagerOp(node: GraphNode, place: Place): void {
  nameActor(node, place, false);
  const inputs = wordsOf(node).inputs.fill(undefined);
  for (const [path, position] of place.tensors)
    if (typeof position === "number" && place.layer === undefined) inputs[position] ??= path;
  const { expression } = place;
  if (expression && (!isCall(expression) || callsOp(expression, node))) nameOutput(node, 0, asOperand(expression));
}

function isCall(expression: string): boolean {
  return expression.endsWith(")") && !hasOperator(expression);
}

/** A function such as `tf.nn.l2_normalize` runs several ops, and only the last gives its result. */
function callsOp(expression: string, { op }: GraphNode): boolean {
  return isCall(expression) && /^[\w.]*?(\w+)\(/.exec(expression)?.[1].toLowerCase() === op.toLowerCase();
}

/** These names come before those that the tensors were given further on. */
export function nameFed(node: GraphNode, { names }: EventRecord): void {
  names?.forEach((name, slot) => (wordsOf(node).outputs[slot] = name ?? node.words?.outputs[slot]));
}

/** For the op that takes it from a dataset, and those of its tensors that nothing else has named. */
export function nameBatch({ node, outputs }: OpEvent): void {
  wordsOf(node).actor = "the batch";
  if (outputs.length === 1) nameOutput(node, 0, "the batch");
  else ORDINALS.slice(0, outputs.length).forEach((nth, slot) => nameOutput(node, slot, `the batch's ${nth} tensor`));
}

/** A tensor with no name where it was made, such as the batch, takes the one under which the user's code first meets it. */
export function nameHandedOn(events: Iterable<OpEvent>): void {
  const makers = new Map<Value, { readonly node: GraphNode; readonly slot: number }[]>();
  const weights = new Map<Value, string>();
  const name = (value: Value, label: string | undefined): void => {
    if (label === undefined) return;
    for (const { node, slot } of makers.get(value) ?? []) nameOutput(node, slot, label);
    makers.delete(value);
  };
  for (const { node, inputs, outputs, reads } of events) {
    inputs.forEach((value, position) => name(value, node.words?.inputs[position]));
    inputs.forEach((value, position) => {
      if (node.words && weights.has(value)) wordsOf(node).inputs[position] ??= weights.get(value);
    });
    // A weight goes by its own name.
    for (const read of reads ?? []) weights.set(read.value, read.name);
    if (reads?.length) continue;
    outputs.forEach((value, slot) => {
      const waiting = [...(makers.get(value) ?? []), { node, slot }];
      // Keras casts the batch before it hands it over.
      makers.set(value, node.op === "Cast" ? [...(makers.get(inputs[0]) ?? []), ...waiting] : waiting.slice(-8));
      name(value, node.words?.outputs[slot]);
    });
  }
}

interface EagerNames {
  targetOf(node: GraphNode): string | undefined;
  functionOf(node: GraphNode): string;
}

/**
 * An eager op with no name goes by its expression, once its tensor is handed to another expression. A call can also hand
 * one to a function of the user's on the way to its result. Each op then knows its inputs by their makers' names.
 */
export function nameByExpressions(events: Iterable<OpEvent>, known: EagerNames): void {
  const makers = new Map<Value, GraphNode>();
  const name = (node: GraphNode, expression: string): void =>
    nameOutput(node, 0, known.targetOf(node) ?? asOperand(expression));
  for (const { node, inputs, outputs, isFed } of events) {
    inputs.forEach((value, position) => {
      const maker = makers.get(value);
      const expression = maker?.words?.expression;
      if (!maker || !expression) return;
      const isResult = !isCall(expression) || known.functionOf(maker) === known.functionOf(node);
      if (isResult && expression !== node.words?.expression && !node.isGradient) name(maker, expression);
      wordsOf(node).inputs[position] ??= maker.words?.outputs[0];
    });
    const expression = node.words?.expression;
    // Of a value that came from Python, only the line that took it is known.
    const isComputed = isNumPy(node.op) || !(isFed || hasFlag(node.op, "constant") || node.isGradient);
    if (!expression || !isComputed || outputs.length !== 1 || makers.has(outputs[0])) continue;
    if (isNumPy(node.op) || callsOp(expression, node)) name(node, expression);
    makers.set(outputs[0], node);
  }
}
