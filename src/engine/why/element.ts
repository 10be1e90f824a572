import { hasFlag } from "../graph/ops/op-traits.js";
import { isPlaceholder } from "../graph/control-flow.js";
import { iterationOf, type OpEvent } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import { isComplex, kindOf, MIN_NORMAL_FLOAT32 } from "../tensor/dtype.js";
import { formatElement, formatNumber, formatRoughly } from "../tensor/format.js";
import { findBad } from "../tensor/health.js";
import { unravel } from "../tensor/shape.js";
import { Tensor } from "../tensor/tensor.js";
import { badCountsOf, dtypeOf, isAbsent, isBad, loaded, NOT_RECORDED, type Value } from "../tensor/value.js";
import type { Producer } from "./producer.js";
import { type Held, type Op, valueAt } from "./producers.js";
import type { Draft } from "./explanation.js";
import type { ReplayCache } from "./replay-cache.js";

/** One element of a tensor or, where the elements were not recorded, the tensor as a whole. */
export interface Element {
  readonly tensor: Value;
  readonly producer?: Producer;
  /** Row-major. */
  readonly position?: number;
  /** With no position, it is a value that some element is known to have. */
  readonly value?: number;
}

/** An element, with the op that gave it. */
export interface Made extends Element {
  readonly producer: Producer;
  readonly op: Op;
}

export function numberAt({ dtype, data }: Tensor, position: number): number {
  if (!isComplex(dtype)) return Number(data[position]);
  const [real, imaginary] = [data[2 * position], data[2 * position + 1]] as number[];
  return Number.isNaN(real) || Number.isNaN(imaginary) ? NaN : Math.hypot(real, imaginary);
}

export function isNumeric(value: Value): boolean {
  const dtype = dtypeOf(value);
  return dtype === undefined || (dtype !== "string" && kindOf(dtype) !== "handle");
}

export function elementOf({ value: tensor, producer }: Held, position: number | undefined): Element {
  if (tensor instanceof Tensor && position !== undefined)
    return { tensor, producer, position, value: isNumeric(tensor) ? numberAt(tensor, position) : undefined };
  if (tensor instanceof Tensor)
    return tensor.size === 1 ? elementOf({ value: tensor, producer }, 0) : { tensor, producer };
  const isUniform = !isAbsent(tensor) && tensor.min === tensor.max && !isBad(tensor);
  return { tensor, producer, value: isUniform ? tensor.min : undefined };
}

/** The first bad element. It is of the same kind as `like`, if there is such a one. */
export function badElementOf({ value: tensor, producer }: Held, like = NaN): Element {
  const { nan = 0, posInf = 0, negInf = 0 } = badCountsOf(tensor) ?? {};
  const kinds = [nan && NaN, posInf && Infinity, negInf && -Infinity].filter((kind) => kind !== 0);
  if (tensor instanceof Tensor) {
    const first = findBad(tensor);
    let position = kinds.includes(like) ? first : tensor.size;
    while (position < tensor.size && !Object.is(numberAt(tensor, position), like)) position++;
    return elementOf({ value: tensor, producer }, position < tensor.size ? position : first);
  }
  return { tensor, producer, value: kinds.includes(like) ? like : kinds[0] };
}

export async function withElements({ value, producer }: Held): Promise<Held> {
  const tensor = await loaded(value);
  return { value: tensor instanceof Tensor ? tensor : value, producer };
}

export async function madeOf(element: Element, cache: ReplayCache): Promise<Made | undefined> {
  if (!element.producer) return undefined;
  const op = await cache.opAt(element.producer);
  cache.willLoad(op.operands.map(({ value }) => value));
  return { ...element, producer: element.producer, op };
}

/** The value that `producer` made. */
export async function heldAt(producer: Producer, cache: ReplayCache): Promise<Held> {
  const value = valueAt((await cache.opAt(producer)).event, producer) ?? NOT_RECORDED;
  return withElements({ value, producer });
}

export function isBadElement({ tensor, position, value }: Element): boolean {
  return position === undefined ? isBad(tensor) : value !== undefined && !Number.isFinite(value);
}

/** TensorFlow's CPU kernels take a float32 denormal for 0. */
export function isZero({ tensor, value }: Element): boolean {
  return value === 0 || (value !== undefined && Math.abs(value) < MIN_NORMAL_FLOAT32 && dtypeOf(tensor) === "float32");
}

export function isConstant(node: GraphNode | undefined): boolean {
  return node !== undefined && hasFlag(node.op, "constant");
}

/** Whether the op's output is data that came from outside the graph, and whose making was not seen. */
export function isInput(event: OpEvent): boolean {
  const { isFed, node, upstream } = event;
  if (upstream?.length) return false;
  return isFed === true || hasFlag(node.op, "givesData") || (isPlaceholder(node.op) && !isParameter(event));
}

/** A recording may show a function's parameter as an op, with no link to what the caller passed. */
export function isParameter({ isFed, node, frame }: OpEvent): boolean {
  return isPlaceholder(node.op) && !isFed && (frame !== undefined || node.functionName !== undefined);
}

function coordinatesOf({ tensor, position }: Element): number[] | undefined {
  return tensor instanceof Tensor && position !== undefined ? unravel(position, tensor.shape) : undefined;
}

/** `[3,7]`, or nothing for a scalar. */
export function subscriptOf(element: Element): string {
  const coordinates = coordinatesOf(element);
  return coordinates?.length ? `[${coordinates}]` : "";
}

export function tensorName({ node, slot, variable }: Producer): string {
  return (
    variable ?? node.words?.outputs[slot] ?? node.tensorNames?.[slot] ?? (slot > 0 ? `${node.name}:${slot}` : node.name)
  );
}

/** What a script calls the operand that holds the element, on the op's own line. */
export function operandName({ operands, event }: Op, { producer, tensor }: Element): string | undefined {
  const isIt = (held: Held): boolean => (producer ? held.producer === producer : held.value === tensor);
  return event.node.words?.inputs[operands.findIndex(isIt)];
}

/** `dense/MatMul[3,7]`. */
export function nameOf(element: Element): string {
  return `${element.producer ? tensorName(element.producer) : "its input"}${subscriptOf(element)}`;
}

export function valueText(element: Element): string {
  const { tensor, position, value } = element;
  const isSpelledOut = tensor instanceof Tensor && !["float", "int", "uint"].includes(kindOf(tensor.dtype));
  if (isSpelledOut && position !== undefined) return formatElement(tensor, position);
  if (value === undefined) return isBad(tensor) ? "Inf or NaN" : "values that were not recorded";
  // A number that only looks round, such as 1.0000001 under Acos, would hide what is wrong with it.
  const rough = formatRoughly(value + 0);
  const looksRound = /^-?\d0*$/.test(rough) && Number(rough) !== value;
  return looksRound ? exactText(element) : rough;
}

export function exactText({ tensor, value = NaN }: Element): string {
  return formatNumber(value, dtypeOf(tensor) ?? "float64");
}

/** `log[0] is -Inf`, or `log holds -Inf` where the element is not known. */
export function claimOf(element: Element): string {
  return `${nameOf(element)} ${element.position === undefined ? "holds" : "is"} ${valueText(element)}`;
}

export function stepOf(made: Made, sentence: string, isMinor = false): Draft {
  const [{ list, slot, variable }, { node, run, frame }] = [made.producer, made.op.event];
  const when = { function: node.functionName, run, iteration: iterationOf(frame) };
  const place = { slot: list === "outputs" ? slot : undefined, variable, element: coordinatesOf(made) };
  const label = list === "outputs" ? node.words?.outputs[slot] : undefined;
  const within = label === undefined && variable === undefined ? node.words?.actor : undefined;
  return { node: node.name, op: node.op, ...when, sentence, ...place, isMinor, label, within };
}
