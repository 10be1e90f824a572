import { UserError } from "../support/errors.js";
import { Tensor } from "../tensor/tensor.js";
import { dtypeOf, isAbsent, isBad, loaded } from "../tensor/value.js";
import { evaluatePart, evaluateText } from "../inspect/expression/evaluate.js";
import { positionsIn } from "../inspect/expression/indexing.js";
import { parseExpression } from "../inspect/expression/parse.js";
import type { Reading, Scope } from "../inspect/scope.js";
import { type Held, resultsOf } from "./producers.js";
import { badElementOf, type Element, elementOf, heldAt, isNumeric, numberAt, withElements } from "./element.js";
import { explainElement } from "./explain.js";
import type { Explanation } from "./explanation.js";
import { lastWrite } from "./history.js";
import { DeadEnd, type ReplayCache, type WhyOptions } from "./replay-cache.js";

/** How far past the stop the run is replayed, since a cause such as the `where` trap shows only in later ops. */
const OPS_AHEAD = 10_000;

/** Answers `why TENSOR[SUBSCRIPTS]`. Of several elements, it takes the first bad one. */
export async function explainText(text: string, scope: Scope, options?: WhyOptions): Promise<Explanation> {
  const { whole: reading, series } = /^[\w./>:-]+$/.test(text)
    ? { whole: await evaluateText(text, scope), series: [] }
    : await evaluatePart(parseExpression(text), scope);
  const { name } = reading;
  if (reading.label && !name)
    throw new UserError(
      `No op of a replayed step made ${reading.label}, so there is nothing to follow. Go on to the culprit.`,
    );
  if (!scope.knows(name))
    throw new UserError("`why` takes a tensor, a variable or an element of one, such as `loss:0`[0].");
  const whole = await loaded(reading.value);
  if (isAbsent(whole)) throw new UserError(`${name} has no value here: ${whole.reason}.`);
  if (!isNumeric(whole)) throw new UserError(`${name} is a ${dtypeOf(whole)} tensor, and \`why\` follows numbers.`);
  if (!(whole instanceof Tensor)) {
    if (!isBad(whole)) throw new UserError(`No Inf or NaN was seen in ${name}, and its elements were not recorded.`);
    return explainReading(reading, undefined, scope, options);
  }

  const positions = series.length > 0 ? positionsIn(whole.shape, series) : undefined;
  const chosen = positions?.numbers ?? (isBad(whole) ? [badElementOf({ value: whole }).position ?? 0] : undefined);
  const position =
    (chosen?.length ?? whole.size) === 1
      ? (chosen?.[0] ?? 0)
      : chosen?.find((at) => !Number.isFinite(numberAt(whole, at)));
  if (position === undefined)
    throw new UserError(`There is no Inf or NaN in ${text}. Name one element to see how it was computed.`);
  return explainReading(reading, position, scope, options);
}

/** Explains one element, by its row-major position, of a tensor or variable that was read in `scope`. */
export async function explainReading(
  reading: Reading,
  position: number | undefined,
  scope: Scope,
  options?: WhyOptions,
): Promise<Explanation> {
  if (reading.note === "changed") return { steps: [], limit: `${reading.name} was set by hand.` };
  const pick = async (cache: ReplayCache): Promise<Element> => {
    const { name } = reading;
    const isFetch = scope.event.kind === "runEnd" && scope.event.fetches.some((fetch) => fetch.name === name);
    const variable = isFetch ? undefined : await scope.variableNamed(name);
    const found = await (variable === undefined
      ? findTensor(name, scope, cache)
      : findVariable(variable, scope, cache));
    if (!found) throw new DeadEnd(`No op was seen to give ${name} its value.`);
    const held = await withElements(found);
    return position === undefined || !(held.value instanceof Tensor) ? badElementOf(held) : elementOf(held, position);
  };
  return explainElement(scope.backend, scope.event, pick, options);
}

/** A replay makes its own tensors, so the one that was read is found again by its name: its last, up to the stop. */
async function findTensor(name: string, scope: Scope, cache: ReplayCache): Promise<Held | undefined> {
  const { event } = scope;
  const { node: typed, slot } = scope.resolve(name);
  const node = scope.findNode(typed);
  const nodeName = node?.name ?? typed;
  let found: Held | undefined;
  let opsLeft = OPS_AHEAD;
  const recorded = await cache.record(event.run, (op) => {
    const { index, node: ran, status } = op.event;
    const isPast = index < event.index || (index === event.index && event.kind === "op" && event.status === "done");
    if (ran.functionName === node?.functionName) {
      if (isPast && ran.name === nodeName && status === "done") found = resultsOf(op)[slot];
      // A function's argument has no event of its own.
      if ((node?.op === "_Arg" || node?.op === "Placeholder") && (isPast || !found))
        found = op.operands[ran.inputs.findIndex((input) => input.node === nodeName)] ?? found;
    }
    return !isPast && --opsLeft === 0;
  });
  const fetched = recorded?.end.fetches.find((fetch) => fetch.name === name)?.value;
  const isFetch = fetched && event.kind === "runEnd";
  return found ?? (isFetch ? { value: fetched, producer: recorded?.producers.of(fetched) } : undefined);
}

/** A variable's present value: its last write up to the stop, or else its first read in this run. */
async function findVariable(variable: string, { event }: Scope, cache: ReplayCache): Promise<Held | undefined> {
  let found: Held | undefined;
  let opsLeft = OPS_AHEAD;
  await cache.record(event.run, (op) => {
    const isPast = op.event.index <= event.index;
    const isIt = ({ producer, value }: Held): boolean => producer?.variable === variable && isNumeric(value);
    found ??= [...op.operands, ...op.results].find((held) => isIt(held) && held.producer?.isStored);
    if (isPast && op.event.writes) found = resultsOf(op).find(isIt) ?? found;
    return !isPast && (found !== undefined || --opsLeft === 0);
  });
  const write = found || !cache.hasEarlierRuns ? undefined : await lastWrite(variable, event, cache);
  return write ? heldAt(write, cache) : found;
}
