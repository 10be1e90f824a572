import { comparePositions, type DebugEvent, type Position } from "../graph/events.js";
import { isCheck } from "../graph/ops/op-traits.js";
import { isBad, type Value } from "../tensor/value.js";
import { type Chain, followBad } from "./chain.js";
import { badElementOf, type Made, madeOf, nameOf, stepOf, valueText, withElements } from "./element.js";
import { type Held, resultsOf } from "./producers.js";
import type { ReplayCache } from "./replay-cache.js";

/** How far past the culprit a symptom is looked for, so that an endless loop cannot hold the answer up. */
const OPS_AHEAD = 200_000;
const SYMPTOMS_TRIED = 4;

/** A bad value that does harm. */
export interface Symptom extends Held {
  readonly isLoss?: boolean;
}

function hasPythonName({ producer }: Pick<Held, "producer">): boolean {
  return producer?.list === "outputs" && producer.node.words?.outputs[producer.slot] !== undefined;
}

/**
 * Those of the run from the event on: the loss, fetches, a failed check, then variables. Results that a script has no
 * name for come last, since they are the likes of Keras's running means.
 */
export async function symptomsFrom(event: DebugEvent, cache: ReplayCache): Promise<Symptom[]> {
  const [checked, written]: Held[][] = [[], []];
  let opsLeft = OPS_AHEAD;
  const recorded = await cache.record(event.run, (op) => {
    const { index, status, node, writes, outputs } = op.event;
    if (index < event.index) return false;
    if (status === "failed" && isCheck(node.op)) checked.push(...op.operands);
    if (writes && written.length < SYMPTOMS_TRIED)
      written.push(
        ...resultsOf(op)
          .slice(outputs.length)
          .filter(({ value }) => isBad(value)),
      );
    return --opsLeft === 0;
  });
  const held = ({ value }: { value: Value }): Held => ({ value, producer: recorded?.producers.of(value) });
  const { fetches = [], script } = recorded?.end ?? {};
  const losses = script?.sinks.filter(({ kind }) => kind === "loss").map((it) => ({ ...held(it), isLoss: true })) ?? [];
  const fetched = fetches.map(held);
  const named = script ? fetched.filter(hasPythonName) : fetched;
  const all = new Set([...losses, ...named, ...checked, ...written, ...fetched]);
  return [...all].filter(({ value, producer }) => producer && isBad(value));
}

/** Whether the event is the chain's origin, or the op that made its NaN. */
export function isAt(event: Position, { origin, meeting }: Chain): boolean {
  return [origin, meeting].some((hop) => hop && comparePositions(hop.made.producer, event) === 0);
}

/** What a script's author sees of a symptom whose op means nothing to them. */
function describeHarm({ isLoss }: Symptom, made: Made): string | undefined {
  if (hasPythonName(made)) return undefined;
  if (isLoss) return `The loss ${"size" in made.tensor && made.tensor.size === 1 ? "is" : "holds"} ${valueText(made)}.`;
  return made.producer.list === "writes" ? `This step writes ${valueText(made)} to ${nameOf(made)}.` : undefined;
}

/** The way back from the first symptom that the event is to blame for. */
export function chainFromSymptom(
  symptoms: readonly Symptom[],
  event: Position,
  cache: ReplayCache,
): Promise<Chain | undefined> {
  const wayFrom = (symptom: Symptom) => async (): Promise<Chain | undefined> => {
    const chain: Chain = { steps: [] };
    cache.willLoad([symptom.value]);
    const element = badElementOf(await withElements(symptom));
    const made = cache.backend.python && (await madeOf(element, cache));
    const harm = made && describeHarm(symptom, made);
    if (harm) chain.steps.push({ ...stepOf(made, harm), within: undefined });
    await followBad(element, cache, chain);
    return isAt(event, chain) ? chain : undefined;
  };
  return cache.aside(...symptoms.slice(0, SYMPTOMS_TRIED).map(wayFrom));
}
