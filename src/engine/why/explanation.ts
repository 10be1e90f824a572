import type { Sample } from "../debuggee/data.js";
import { runLabel } from "../graph/events.js";
import { listOf, plural } from "../support/wording.js";

/** One link of a chain: an op, and what it did to one element. */
export interface WhyStep {
  readonly node: string;
  readonly op: string;
  readonly function?: string;
  readonly run: number;
  readonly iteration?: number;
  /** The op's output that the sentence is about. Absent if it is about a variable, or about an op that failed. */
  readonly slot?: number;
  readonly variable?: string;
  /** The element's coordinates. Absent where the elements were not recorded. */
  readonly element?: readonly number[];
  readonly sentence: string;
}

export interface Cause {
  /** Names the kind of cause for programs, such as `log-of-softmax`. */
  readonly id: string;
  readonly cause: string;
  readonly fix: string;
}

/** The answer to `why`, as plain data. It has a cause only where one of the usual ones was seen to fit. */
export interface Explanation extends Partial<Cause> {
  /** From the symptom back to where it began. */
  readonly steps: readonly WhyStep[];
  /** What kept the chain from going further back. */
  readonly limit?: string;
  /** The one sample of a script's data that is at fault. */
  readonly sample?: Sample;
}

/** A step before the chain is shortened. */
export interface Draft extends WhyStep {
  /** It may be left out of a long chain. */
  readonly isMinor?: boolean;
  /** In a script, what the user calls its tensor. */
  readonly label?: string;
  /** Where the user has no name for the tensor, the Python that its op is part of. */
  readonly within?: string;
}

const LONGEST_UNFOLDED = 2;
const NAMES_IN_A_FOLD = 3;

/**
 * Puts one step in the place of each long stretch of minor ones, and has a step say so where it goes to another run,
 * iteration or piece of Python. `run` is the one that the user is in. A script's author knows no op by its name, so
 * there a stretch stays open only if each of its tensors has a name of its own in the script, and is left out if it
 * names no other Python than its neighbours do.
 */
export function finished(drafts: readonly Draft[], run: number, isScript: boolean): WhyStep[] {
  const steps: WhyStep[] = [];
  const isForeign = ({ isMinor, label }: Draft, index: number): boolean =>
    isScript && isMinor === true && (label === undefined || label === drafts[index + 1]?.label);
  let said: Pick<Draft, "run" | "iteration" | "within"> = { run };
  for (let start = 0, end = 1; start < drafts.length; start = end++) {
    while (drafts[start].isMinor && drafts[end]?.isMinor) end++;
    const stretch = drafts.slice(start, end);
    if (stretch.length > LONGEST_UNFOLDED || stretch.some((draft, offset) => isForeign(draft, start + offset))) {
      const known = [undefined, pythonOf(drafts[start - 1]), pythonOf(drafts[end])];
      const isNews = !isScript || stretch.some((draft) => !known.includes(pythonOf(draft)));
      if (isNews) steps.push(asStep(stretch[0], `It came through ${namesIn(stretch, isScript)}.`));
      continue;
    }
    for (const draft of stretch) {
      const changes = [
        draft.run !== said.run && runLabel(draft.run),
        draft.iteration !== undefined &&
          (draft.iteration !== said.iteration || draft.run !== said.run) &&
          `iteration ${draft.iteration}`,
        draft.within !== said.within && draft.within,
      ].filter(Boolean);
      steps.push(
        asStep(draft, changes.length > 0 ? after(`In ${changes.join(", ")},`, draft.sentence) : draft.sentence),
      );
      said = draft;
    }
  }
  return steps;
}

/** Most sentences begin with a tensor's name, whose case stays. */
function after(opening: string, sentence: string): string {
  return `${opening} ${sentence.replace(/^Th(?=(e|is|at) )/, "th")}`;
}

function pythonOf(draft: Draft | undefined): string | undefined {
  return draft?.label ?? draft?.within;
}

/** Only our own article gets a capital, since a name must keep its case. */
export function asSentence(text: string): string {
  return text.replace(/^the /, "The ");
}

function asStep({ isMinor: _isMinor, label: _label, within: _within, ...step }: Draft, sentence: string): WhyStep {
  return { ...step, sentence: asSentence(sentence) };
}

function namesIn(drafts: readonly Draft[], isScript: boolean): string {
  const nameOf = (draft: Draft): string | undefined => (isScript ? pythonOf(draft) : draft.node);
  const names = [...new Set(drafts.flatMap((draft) => nameOf(draft) ?? []))];
  const shown = names.length > NAMES_IN_A_FOLD ? names.slice(0, NAMES_IN_A_FOLD - 1) : names;
  const others = new Set(drafts.filter((draft) => !shown.includes(nameOf(draft) ?? "")).map(({ node }) => node));
  return listOf([...shown, ...(others.size > 0 ? [plural(others.size, "more op")] : [])]);
}

function describeSample({ index, label, isOfOthers, array, column, file, values }: Sample): string {
  const feature =
    column === undefined ? "" : `, column ${typeof column === "string" ? JSON.stringify(column) : column}`;
  if (index !== undefined) {
    const source = array && file ? `${array}, which was read from ${file}` : (array ?? file);
    const subject = isOfOthers ? "The rest of the sample is in" : "The sample is";
    const labelled = label === undefined ? "" : `; in its index, that is ${label}`;
    return `${subject} row ${index}${feature}${feature && ","} of ${source} (counting from 0${labelled}).`;
  }
  if (file) return `The sample comes from ${file}.`;
  if (!values) return "Which row of the data is at fault, if any, could not be proved.";
  return `Which row of the data this is could not be proved. The sample is ${values}.`;
}

export function chainLines({ steps, sample, limit }: Explanation): string[] {
  return [
    ...steps.map(({ sentence }) => sentence),
    ...(sample ? [describeSample(sample)] : []),
    ...(limit ? [limit] : []),
  ];
}

/** Weights that were stored with Inf or NaN are bad on any data. */
export function mayRestOnFeeds(why: Explanation | undefined): boolean {
  return why?.id !== "bad-stored-value";
}

export function causeLines({ cause, fix }: Explanation): string[] {
  return cause ? [`Cause: ${cause}`, `Fix: ${fix}`] : [];
}
