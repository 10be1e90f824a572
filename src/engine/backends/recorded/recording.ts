import type { RunRequest } from "../../debuggee/backend.js";
import type { Sources } from "../../debuggee/sources.js";
import type { Damage } from "../../formats/dump/records.js";
import type { DebugEvent, RunEnd } from "../../graph/events.js";
import type { GraphNode } from "../../graph/graph.js";
import type { Output } from "../../debuggee/launch.js";
import { plural, withCommas } from "../../support/wording.js";
import type { Work } from "../../support/work.js";
import type { Memory } from "./memory.js";

export interface RecordedRun {
  readonly number: number;
  /** Whether any op inside a graph was recorded. A ring buffer may have kept only the call. */
  readonly hasTraces: boolean;
  /** What it was asked for, where that was recorded. */
  request?(): RunRequest | undefined;
  /** Its events in data-flow order, the last a `runEnd`. It can be played any number of times. */
  play(memory: Memory): Generator<DebugEvent, void>;
  /** Only its `runEnd`, at a fraction of the cost. It is offered where nothing in the run can be a reason to stop. */
  skim?(memory: Memory): RunEnd;
}

/** A dump as a series of runs. */
export interface Recording {
  readonly threads: readonly string[] | undefined;
  readonly sources: Sources;
  readonly runCount?: number;
  /** Why the start of the program may be missing. */
  readonly howStartIsLost: string;
  /** Rises when nodes become known. */
  readonly revision: number;
  nodes(): Iterable<GraphNode>;
  node(name: string, functionName?: string): GraphNode | undefined;
  /** What tells a variable from the others, where its name does not. */
  noteOn?(variable: string): string | undefined;
  /** What the runs so far could not have shown of Inf and NaN. */
  blindSpots(): string[];
  /**
   * The run at a position, which is at most one past the last that was asked for. Unless `isFinal`, a run that may
   * still be being written is held back. The work may be dropped, or wait while an earlier run is read.
   */
  run(position: number, isFinal: boolean): Work<RecordedRun | undefined>;
  /** Looks for what has been written since. Returns when the dump was last written to, in milliseconds since 1970. */
  refresh(): Work<number>;
}

const DAMAGES_TOLD = 10;

/** Tells the user each thing once, however often the ground is gone over. */
export class Notices {
  private readonly told = new Set<string>();
  private readonly damages = new Set<string>();

  constructor(private readonly output: Pick<Output, "notice">) {}

  tell(text: string): void {
    if (!this.told.has(text)) this.output.notice(text);
    this.told.add(text);
  }

  tellDamage(text: string): void {
    if (this.damages.add(text).size <= DAMAGES_TOLD) this.tell(text);
    else this.tell("More of the dump is damaged, and is skipped without further notice.");
  }

  readonly onDamage = (damage: Damage): void => this.tellDamage(describeDamage(damage));

  get blindSpots(): string[] {
    return this.damages.size > 0 ? [`The dump is damaged in ${plural(this.damages.size, "place")}.`] : [];
  }
}

function describeDamage({ path, offset, length, isTorn }: Damage): string {
  return isTorn
    ? `${path} ends in mid-record, as when a program is killed. Its last ${plural(length, "byte")} were skipped.`
    : `${path} is damaged at byte ${withCommas(offset)}. ${plural(length, "byte")} were skipped, and the rest is read.`;
}
