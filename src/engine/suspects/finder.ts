import type { SourceLocation, Sources } from "../debuggee/sources.js";
import type { GradientCall, TrainingStep } from "../debuggee/training.js";
import type { OpEvent } from "../graph/events.js";
import { Tensor } from "../tensor/tensor.js";
import type { GraphNode } from "../graph/graph.js";
import { isBad } from "../tensor/value.js";
import { isStarved } from "./cuts.js";
import { Dataflow } from "./dataflow.js";
import type { Memory, Proof, Rule } from "./rule.js";
import { RULES } from "./rules/index.js";
import { isSilenced } from "./silencing.js";
import { identityOf, type Suspect } from "./suspect.js";
import { Training } from "./training.js";

type Notes = Map<Rule, Map<unknown, number>>;

/** A root cause. One that a comment silences is kept too, so that its symptoms stay silent. */
interface Root {
  readonly suspect: Suspect & { readonly symptoms: string[] };
  readonly nodes: readonly GraphNode[];
  readonly isSilenced: boolean;
  /** The rules whose proofs are folded under it, with their places. */
  readonly folded: Set<string>;
}

/** Tries the rules on steps of training. Each suspect is found once, and what follows from it is folded under it. */
export class SuspectFinder {
  private readonly roots: Root[] = [];
  /** By training, which is one line's gradient call for one set of weights. */
  private readonly notes = new Map<string, Notes>();
  /** For each weight, the trainings that gave it a gradient. */
  private readonly teachers = new Map<string, Set<string>>();

  constructor(private readonly sources: Sources) {}

  /** In the order in which they were proved. */
  get suspects(): Suspect[] {
    return this.roots.filter((root) => !root.isSilenced).map(({ suspect }) => suspect);
  }

  /** Resolves to the suspects that are new. */
  async examine(step: TrainingStep): Promise<Suspect[]> {
    const known = this.suspects.length;
    const flow = new Dataflow(step.events);
    const trainings = new Map<string, Training>();
    for (const call of step.calls) {
      const key = this.keyOf(call);
      if (trainings.has(key) || call.losses.some(isBad)) continue;
      const training = new Training(step, call, flow, this.sources);
      trainings.set(key, training);
      for (const { name } of training.weights.filter((weight) => !isStarved(weight)))
        this.teachers.set(name, (this.teachers.get(name) ?? new Set<string>()).add(key));
    }
    for (const [key, training] of trainings) {
      const [earlier, notes] = [this.notes.get(key), new Map() as Notes];
      this.notes.set(key, notes);
      for (const rule of RULES) {
        const noted = new Map<unknown, number>();
        notes.set(rule, noted);
        const memory: Memory = {
          isFirstStep: earlier === undefined,
          recall: (subject) => earlier?.get(rule)?.get(subject),
          note: (subject, value) => void noted.set(subject, value),
          learnsElsewhere: (weight) => [...(this.teachers.get(weight) ?? [])].some((other) => other !== key),
        };
        for await (const proof of rule(training, memory)) await this.add(proof, training);
      }
    }
    return this.suspects.slice(known);
  }

  private keyOf({ node, weights }: GradientCall): string {
    const location = node && this.sources.locateInFile(node);
    return JSON.stringify([location?.source.name, location?.line, weights.map(({ name }) => name)]);
  }

  private async add({ id, nodes, message, fix, weights = [] }: Proof, { step, call }: Training): Promise<void> {
    const locate = (node: GraphNode | undefined): SourceLocation | undefined => node && this.sources.locateInFile(node);
    // Under `fit`, all that is in no layer has the line of the gradient call.
    const first = nodes.find((each) => !isSameLine(locate(each), locate(call.node))) ?? nodes[0];
    // The program can stop only at an op that runs.
    const runs = (node: GraphNode): boolean => step.events.some((event) => event.node === node && hasRun(event));
    const node = [first, ...nodes.filter((each) => isSameLine(locate(each), locate(first)))].find(runs) ?? first;
    const suspect = { id, message, fix, run: step.run, node, location: locate(node), weights, symptoms: [] };
    const identity = identityOf(suspect);
    if (this.roots.some(({ folded }) => folded.has(identity))) return;
    const cause = this.roots.find((root) => root.nodes.some((each) => nodes.includes(each)));
    if (cause) {
      cause.folded.add(identity);
      cause.suspect.symptoms.push(message);
    } else {
      const isOff = suspect.location !== undefined && (await isSilenced(id, suspect.location));
      this.roots.push({ suspect, nodes, isSilenced: isOff, folded: new Set([identity]) });
    }
  }
}

function hasRun({ outputs }: OpEvent): boolean {
  return outputs.every((value) => value instanceof Tensor || (value.kind === "summary" && value.load !== undefined));
}

function isSameLine(a: SourceLocation | undefined, b: SourceLocation | undefined): boolean {
  return a !== undefined && a.line === b?.line && a.source.path === b.source.path;
}
