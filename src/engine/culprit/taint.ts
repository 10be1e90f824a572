import { INIT_RUN } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import type { Value } from "../tensor/value.js";
import type { Passage } from "./flow.js";
import type { Origin } from "./origin.js";

/** The origins behind a value's NaNs and behind its Infs. A node stands in each list once, by its earliest execution. */
export interface Taint {
  readonly nan: readonly Origin[];
  readonly inf: readonly Origin[];
  readonly hasNan: boolean;
  readonly hasInf: boolean;
  /** Set if all its bad elements are Inf that was written in this Const. */
  readonly deliberate?: GraphNode;
}

/** The bad values that ops were seen to write to variables, or that the user wrote. It lasts from run to run. */
export class SeenWrites {
  /** The run that is being followed. */
  run = INIT_RUN;
  private readonly writes = new WeakMap<Value, { readonly run: number; readonly taint: Taint }>();
  private readonly tables = new Map<string, { readonly run: number; readonly taint: Taint }>();
  private readonly changes = new WeakMap<Value, { readonly run: number; readonly taint: Taint }>();

  /** A recording gives the same values again when it is replayed, so what this run or a later one wrote does not count. */
  get(value: Value): Taint | undefined {
    const change = this.changes.get(value);
    if (change) return change.run === this.run ? change.taint : { ...change.taint, nan: [], inf: [] };
    const write = this.writes.get(value);
    return write && write.run < this.run ? write.taint : undefined;
  }

  set(value: Value, taint: Taint): void {
    if (!this.get(value)) this.writes.set(value, { run: this.run, taint });
  }

  /** What earlier runs put in the table. */
  inTable(key: string): Taint | undefined {
    const write = this.tables.get(key);
    return write && write.run < this.run ? write.taint : undefined;
  }

  addToTable(key: string, taint: Taint): void {
    const earlier = this.tables.get(key) ?? { run: this.run, taint };
    const joined = { ...join([earlier.taint, taint]), nan: [], inf: [] };
    this.tables.set(key, { run: Math.min(earlier.run, this.run), taint: joined });
  }

  setChanged(value: Value, taint: Taint): void {
    this.changes.set(value, { run: this.run, taint });
  }
}

const ALL_PASS: Passage = { nanAsNan: true, infAsNan: false, infAsInf: true, nanAsInf: false };

export function mix(taints: readonly (Taint | undefined)[], passages: readonly Passage[]): Pick<Taint, "nan" | "inf"> {
  let [nan, inf]: (readonly Origin[])[] = [[], []];
  taints.forEach((taint, index) => {
    if (!taint) return;
    const passage = passages[index];
    if (passage.nanAsNan) nan = union(nan, taint.nan);
    if (passage.infAsNan) nan = union(nan, taint.inf);
    if (passage.infAsInf) inf = union(inf, taint.inf);
    if (passage.nanAsInf) inf = union(inf, taint.nan);
  });
  return { nan, inf };
}

export function join(taints: readonly Taint[]): Taint {
  if (taints.length === 1) return taints[0];
  return {
    ...mix(
      taints,
      taints.map(() => ALL_PASS),
    ),
    hasNan: taints.some((taint) => taint.hasNan),
    hasInf: taints.some((taint) => taint.hasInf),
    deliberate: taints.every((taint) => taint.deliberate) ? taints[0].deliberate : undefined,
  };
}

export function union(a: readonly Origin[], b: readonly Origin[]): readonly Origin[] {
  if (a === b || b.length === 0) return a;
  if (a.length === 0) return b;
  const earliest = new Map(a.map((origin) => [origin.node, origin]));
  for (const origin of b)
    if (origin.index < (earliest.get(origin.node)?.index ?? Infinity)) earliest.set(origin.node, origin);
  return [...earliest.values()];
}
