/** The search for a culprit in a script's child processes. Each has a back end and a controller of its own. */
import type { Backend, Child } from "../debuggee/backend.js";
import { explain } from "../support/errors.js";
import { groupBy } from "../support/group-by.js";
import { describeSuspect, identityOf, type Suspect } from "../suspects/suspect.js";
import { findCulprit, type Finding } from "./find.js";
import { describeFault, describeLine } from "./sentences.js";

interface Searched<Details> {
  readonly finding: Finding<Details>;
  readonly backend: Backend;
  /** Absent for the program's own process. */
  readonly child?: Child;
}

/** The most telling process, with the remarks of all. */
export interface Outcome<Details> extends Searched<Details> {
  readonly unobserved: readonly string[] | undefined;
  /** `undefined` if a process vanished before it could say. */
  readonly runs: number | undefined;
}

/**
 * Searches the program and its children at once, and closes it. A culprit in any ends them all. A child's failure does
 * not, since a sweep may well go on to its next trial.
 */
export async function searchProcesses<Details>(
  program: Backend,
  search: (backend: Backend) => Promise<Finding<Details>>,
): Promise<Outcome<Details>> {
  const finished: Searched<Details>[] = [];
  const faults: string[] = [];
  const searches: Promise<void>[] = [];
  const decided = new Promise<Searched<Details>>((decide) => {
    const searchChild = async (child: Child, backend: Backend): Promise<void> => {
      try {
        const searched = { finding: await search(backend), backend, child };
        finished.push(searched);
        if (searched.finding.verdict && child.isRunning) decide(searched);
        else await backend.close();
      } catch (error) {
        faults.push(`${child.label} was not observed to its end. ${explain(error)}`);
        await backend.close(true);
      }
    };
    if (program.children) program.children.onChild = (child) => void searches.push(searchChild(child, child.open()));
  });
  const own = search(program).then((finding): Searched<Details> => ({ finding, backend: program }));
  const first = await Promise.race([own, decided]).catch(async (error) => {
    // The debugger's own fault must not end a script's training.
    await program.close(program.process !== undefined);
    throw error;
  });
  await program.close();
  if (!first.child) {
    if (!first.finding.verdict) await Promise.all(searches);
    finished.push(first);
  }
  const telling = first.finding.verdict
    ? first
    : (finished.find(({ finding }) => finding.verdict) ?? finished.find(({ finding }) => finding.failure) ?? first);
  return merge(telling, finished, faults);
}

function merge<Details>(telling: Searched<Details>, all: Searched<Details>[], faults: string[]): Outcome<Details> {
  const gather = (sentencesOf: (searched: Searched<Details>) => readonly string[] | undefined): string[] =>
    all.flatMap((searched) =>
      (sentencesOf(searched) ?? []).map((text) => (searched.child ? `In ${searched.child.label}: ${text}` : text)),
    );
  const { finding, backend } = telling;
  const warnings = gather((each) => each.finding.remarks.warnings);
  finding.remarks.warnings.splice(0, Infinity, ...warnings);
  // The trials of a sweep all have the same fault.
  const suspects = groupBy(
    all.flatMap((each) => each.finding.suspects),
    identityOf,
  );
  const counts = all.map((each) => (each.backend.process ? each.backend.process.runsBegun : each.finding.runs));
  return {
    ...telling,
    finding: {
      ...finding,
      metricWarnings: gather((each) => each.finding.metricWarnings),
      notes: gather((each) => each.finding.notes),
      suspects: [...suspects.values()].map(([first]) => first),
    },
    unobserved: backend.about.blindSpots && [...gather((each) => each.backend.about.blindSpots), ...faults],
    runs: counts.every((count) => count !== undefined) ? counts.reduce((sum, count) => sum + count, 0) : undefined,
  };
}

/** For a front end that cannot stop in a child: it says what it finds there, and lets the child go on. */
export async function reportOn(child: Child, ignore: readonly string[], notice: (text: string) => void): Promise<void> {
  const backend = child.open();
  try {
    const suspect = (found: Suspect): void => notice(`In ${child.label}: ${describeSuspect(found)}`);
    const { verdict, failure } = await findCulprit(backend, ignore, async () => undefined, { suspect });
    const node = (verdict?.culprit ?? failure)?.node;
    const place = node ? describeLine(node, backend.sources) : "";
    const found = describeFault({ culprit: verdict?.culprit, failure });
    if (found) notice(`In ${child.label}: ${found}${place} For the cause, use tensorstep find, or VS Code.`);
  } catch (error) {
    notice(`${child.label} was not observed to its end. ${explain(error)}`);
  }
  await backend.close(true);
}
