import { explain } from "../support/errors.js";
import { type DebugEvent, isLineEnd, type OpEvent, type Position } from "../graph/events.js";
import { isCheck } from "../graph/ops/op-traits.js";
import { Tensor } from "../tensor/tensor.js";
import { isBad } from "../tensor/value.js";
import type { Sample } from "../debuggee/data.js";
import type { Backend } from "../debuggee/backend.js";
import { resultsOf } from "./producers.js";
import type { Finding } from "./causes/case.js";
import { causeOf } from "./causes/index.js";
import { operandCause } from "./causes/operands.js";
import { type Chain, followBad, type Hop } from "./chain.js";
import {
  badElementOf,
  type Element,
  isBadElement,
  isInput,
  isZero,
  operandName,
  stepOf,
  withElements,
} from "./element.js";
import { asSentence, type Cause, type Draft, type Explanation, finished } from "./explanation.js";
import { describeOrigin, faultOf } from "./fault.js";
import { sampleBehind, sampleElement } from "./sample.js";
import { traceShapes } from "./shapes.js";
import { chainFromSymptom, isAt, symptomsFrom } from "./symptoms.js";
import { DeadEnd, ReplayCache, type WhyOptions } from "./replay-cache.js";
import { followFinite, stepsOf, type Trait } from "./trail.js";

/** An answer in the making. Whatever cuts the work short, what was found is kept. */
class Inquiry {
  readonly steps: Draft[] = [];
  cause: Cause | undefined;
  sample: Sample | undefined;

  constructor(readonly cache: ReplayCache) {}

  async answer(work: () => Promise<void>): Promise<Explanation> {
    let limit: string | undefined;
    try {
      await work();
    } catch (error) {
      // The answer goes with a report of the culprit, which no fault here may cost the user.
      if (error instanceof DeadEnd) limit = error.message;
      else if (this.cache.options.signal?.aborted) limit = "The search was stopped here, before it was done.";
      else limit = explain(error);
    }
    return {
      steps: finished(this.steps, this.cache.run, this.cache.backend.python !== undefined),
      limit,
      sample: this.sample,
      ...this.cause,
    };
  }

  async explain(element: Element): Promise<void> {
    if (isBadElement(element)) {
      const chain: Chain = { steps: this.steps };
      await followBad(element, this.cache, chain);
      return this.conclude(chain);
    }
    const { value = 1, tensor } = element;
    const isFalse = tensor instanceof Tensor && tensor.dtype === "bool" && value === 0;
    await this.trace(element, isFalse ? "false" : isZero(element) ? "zero" : value < 0 ? "negative" : "large");
  }

  /** Says what the origin did, goes on past it, and looks for a usual cause. */
  async conclude({ origin, meeting, zeros }: Chain): Promise<void> {
    if (!origin) return;
    const { cache } = this;
    const fault = faultOf(origin);
    this.steps.push(stepOf(origin.made, describeOrigin(origin, fault)));
    const trail = fault?.suspect ? await this.trace(fault.suspect, fault.trait) : [];
    const finding = await causeOf({ cache, origin, meeting, zeros, fault, trail });
    // Weights that have grown overflow on whichever sample comes next.
    const isOfWeights = fault?.kind === "overflow" && !isInput((trail.at(-1) ?? origin).made.op.event);
    await this.settle(finding, isOfWeights ? undefined : sampleElement(origin, fault?.suspect));
    if (origin.made.position === undefined)
      throw new DeadEnd("The elements were not recorded, so this follows whole tensors and names no element.");
    if (fault?.suspect && trail.length === 0) {
      if (cache.backend.changes?.hasChanges) throw new DeadEnd("Its operand was set by hand.");
      const operand = operandName(origin.made.op, fault.suspect);
      throw new DeadEnd(`The ops ${operand ? `that made ${operand}` : "before it"} were not recorded.`);
    }
    if (origin.made.producer.isStored && !this.cause)
      throw new DeadEnd("Earlier runs cannot be replayed in this session, so the op that wrote it is not known.");
  }

  /** `element` is the one whose sample is looked for, unless the finding names its own. */
  async settle(finding: (Finding & Cause) | undefined, element?: Element): Promise<void> {
    this.cause = finding && { id: finding.id, cause: asSentence(finding.cause), fix: finding.fix };
    const atFault = finding?.id === "bad-stored-value" ? undefined : (finding?.element ?? element);
    const sample = atFault && (await sampleBehind(atFault, this.cache));
    // A finding's element stands for its whole row, as the first symbol of a label does.
    this.sample = finding?.element && typeof sample?.column === "number" ? { ...sample, column: undefined } : sample;
  }

  private async trace(element: Element, trait: Trait): Promise<Hop[]> {
    const trail: Hop[] = [];
    try {
      return await followFinite(element, trait, this.cache, trail);
    } finally {
      this.steps.push(...stepsOf(trail));
    }
  }
}

/** Explains the element that `pick` chooses, with the help of a cache of the run that the back end is in. */
export function explainElement(
  backend: Backend,
  now: Position,
  pick: (cache: ReplayCache) => Promise<Element>,
  options?: WhyOptions,
): Promise<Explanation> {
  const inquiry = new Inquiry(new ReplayCache(backend, now.run, options));
  return inquiry.answer(async () => inquiry.explain(await pick(inquiry.cache)));
}

/**
 * Explains a stop. For an op that failed, that is its shapes or the value that it checked. For an op with a bad result,
 * it is the first bad element or, if the op made it, the way from the harm that it does later in the run.
 * The answer has no steps if nothing is wrong there.
 */
export function explainEvent(backend: Backend, stop: DebugEvent, options?: WhyOptions): Promise<Explanation> {
  // The end of a Python line stands for its last op.
  const event = isLineEnd(stop) ? { ...stop, index: Math.floor(stop.index) } : stop;
  const inquiry = new Inquiry(new ReplayCache(backend, event.run, options));
  return inquiry.answer(async () => {
    if (event.kind === "op" && event.status === "failed") return explainFailure(event, inquiry);
    const named = event.kind === "op" ? (event.writes ?? []) : event.fetches;
    if (!named.some(({ value }) => isBad(value)) && !(event.kind === "op" && event.outputs.some(isBad))) return;
    const { cache } = inquiry;
    const symptoms = await symptomsFrom(event, cache);
    const own = event.kind === "op" ? resultsOf(await cache.opAt(event)) : symptoms;
    const bad = own.find(({ value }) => isBad(value));
    if (!bad) return;
    let chain: Chain = { steps: inquiry.steps };
    await followBad(badElementOf(await withElements(bad)), cache, chain);
    const longer = isAt(event, chain) ? await chainFromSymptom(symptoms, event, cache) : undefined;
    if (longer) inquiry.steps.splice(0, Infinity, ...(chain = longer).steps);
    await inquiry.conclude(chain);
  });
}

async function explainFailure(event: OpEvent, inquiry: Inquiry): Promise<void> {
  const { op } = event.node;
  const { cache, steps } = inquiry;
  const failed = await cache.opAt(event);
  if (!isCheck(op)) {
    const finding = await operandCause(failed, cache);
    if (finding?.element) await inquiry.explain(finding.element);
    return finding ? inquiry.settle(finding) : traceShapes(failed, cache, steps);
  }
  const checked = op === "Assert" ? failed.operands[0] : failed.operands.find(({ value }) => isBad(value));
  const held = checked && (await withElements(checked));
  if (held && isBad(held.value)) await inquiry.explain(badElementOf(held));
  else if (held?.value instanceof Tensor)
    await inquiry.explain({ tensor: held.value, producer: held.producer, position: 0, value: 0 });
}

/** For an answer that nobody asked for: the search ends after so many seconds, or when `signal` is aborted. */
export function within(seconds: number, signal?: AbortSignal): WhyOptions {
  const timeout = new AbortController();
  const ranOut = `The search for the cause was stopped after ${seconds} seconds. The \`why\` command has no such limit.`;
  setTimeout(() => timeout.abort(new DeadEnd(ranOut)), 1000 * seconds).unref();
  return { signal: signal ? AbortSignal.any([signal, timeout.signal]) : timeout.signal };
}
