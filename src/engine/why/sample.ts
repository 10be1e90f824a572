import type { Sample } from "../debuggee/data.js";
import { isPlaceholder } from "../graph/control-flow.js";
import { hasFlag, isNumPy } from "../graph/ops/op-traits.js";
import { sameShape, type Shape } from "../tensor/shape.js";
import { Tensor } from "../tensor/tensor.js";
import type { Value } from "../tensor/value.js";
import type { Hop } from "./chain.js";
import { type Element, isBadElement, isConstant, isInput, madeOf } from "./element.js";
import type { Producer } from "./producer.js";
import type { ReplayCache } from "./replay-cache.js";
import { memberOf, membersOf, sourcesOf } from "./sources.js";

/** An element that rests on more than this is not put down to a sample. */
const MOST_VISITS = 600;

/**
 * The elements of the data that an element was computed from: the first and the last that each op took of each operand.
 * `undefined` if an op on the way does not say which it took.
 */
async function dataBehind(start: Element, cache: ReplayCache): Promise<Element[] | undefined> {
  const data: Element[] = [];
  const seen = new Set<string>();
  const pending = [start];
  for (let element; (element = pending.pop());) {
    const { producer, position, tensor } = element;
    const key = `${producer?.index} ${producer?.slot} ${position}`;
    if (producer && (seen.has(key) || producer.isStored || isConstant(producer.node))) continue;
    if (seen.add(key).size > MOST_VISITS || !(tensor instanceof Tensor)) return undefined;
    await cache.yieldIfDue();
    const made = await madeOf(element, cache);
    if (!made || isInput(made.op.event)) {
      data.push(element);
      continue;
    }
    const sources = await sourcesOf(made, cache);
    // A scalar that is broadcast, such as a count or a rate, tells no sample from another.
    const isShared = tensor.size === 1 && start.tensor instanceof Tensor && start.tensor.size > 1;
    if (!sources && !isShared && !isDrawn(made.producer.node.op)) return undefined;
    for (const group of sources?.groups.filter(({ positions }) => positions.length > 0) ?? [])
      pending.push(memberOf(group, group.positions.length - 1), memberOf(group));
  }
  return data;
}

/** What the map function in which an op ran was given, if it ran in one. */
function mapArguments({ run, index, node }: Producer, cache: ReplayCache): Value[] {
  const own = cache
    .heldOps(run)
    .filter(({ event }) => event.index < index && event.node.functionName === node.functionName);
  const last = own.findLast(({ event }) => event.isFed && isPlaceholder(event.node.op));
  return last && node.functionName !== undefined ? [...last.event.outputs] : [];
}

/**
 * The element whose sample is at fault at an origin. NumPy works on all samples at once, so there an operand may be each
 * column's deviation, which is of no one sample, or each row's maximum, whose sample is that of the other operand.
 */
export function sampleElement({ made, sources }: Hop, suspect: Element | undefined): Element | undefined {
  if (!suspect || !isNumPy(made.producer.node.op)) return suspect ?? made;
  const shapeOf = ({ tensor }: Element): Shape => (tensor instanceof Tensor ? tensor.shape : []);
  const [whole, own] = [shapeOf(made), shapeOf(suspect)];
  if (own.length !== whole.length || own[0] !== whole[0]) return undefined;
  return [suspect, ...(sources ? membersOf(sources) : [])].find((operand) => sameShape(shapeOf(operand), whole));
}

function isFound({ index, file }: Sample): boolean {
  return index !== undefined || file !== undefined;
}

/** The one sample of the user's data that an element belongs to, if there is one. It is empty if the search gave up. */
export async function sampleBehind(element: Element, cache: ReplayCache): Promise<Sample | undefined> {
  const { scriptData } = cache.backend;
  if (!scriptData) return undefined;
  const data = await cache.aside(() => dataBehind(element, cache));
  const samples: Sample[] = [];
  const ask = async (tensor: Value, position?: number): Promise<void> => {
    const sample = await scriptData.sampleAt(tensor, position);
    if (sample) samples.push(sample);
  };
  for (const { tensor, position } of data ?? []) if (position !== undefined) await ask(tensor, position);
  // What a map function parses or reads is in no array, but its record or its file's name may be found.
  if (element.producer && !samples.some(isFound))
    for (const tensor of mapArguments(element.producer, cache)) await ask(tensor);
  const [first, ...others] = samples.filter(isFound);
  if (!first && !data) return {};
  // With no row, a sample is worth showing only for the data's own Inf or NaN.
  if (!first) return data?.[0] === element && isBadElement(element) ? samples[0] : undefined;
  if (others.some(({ index }) => index !== first.index)) return undefined;
  const isOneColumn = others.every(({ array, column }) => array === first.array && column === first.column);
  return isOneColumn ? first : { ...first, column: undefined };
}

function isDrawn(op: string): boolean {
  return hasFlag(op, "random") || hasFlag(op, "randomFromSeed");
}
