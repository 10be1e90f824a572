import { traitsOf, type VariableUse } from "../../graph/ops/op-traits.js";
import { Map as PersistentMap } from "immutable";
import { isAbsent, isBad, NOT_RECORDED, type Value } from "../../tensor/value.js";
import type { OpEvent } from "../../graph/events.js";
import { Tensor } from "../../tensor/tensor.js";
import { suspectsIn } from "./unseen.js";

export type Draft = { -readonly [Key in keyof OpEvent]: OpEvent[Key] };

/** What an op does with the variable that is its first input. */
export type Access = Exclude<VariableUse, "declares" | "inspects" | "advances">;

export function accessOf(op: string): Access | undefined {
  const { variable } = traitsOf(op);
  return variable === "declares" || variable === "inspects" || variable === "advances" ? undefined : variable;
}

/** Nothing says when Python lets go of a tensor, so the oldest are forgotten past this weight in bytes. */
const EAGER_GENERATION = 2 ** 22;
const ENTRY_WEIGHT = 512;
const ALIASES_TRIED = 8;

/** What lasts from run to run. A copy costs nothing, which is how a replay goes back. */
export class Memory {
  /** As they were last recorded. */
  variables = PersistentMap<string, Value>();
  /** The bad values that ops were seen to write, and that have not been seen replaced. */
  private spoiled = PersistentMap<string, Value>();
  private eager = PersistentMap<number, Value>();
  private olderEager = PersistentMap<number, Value>();
  private eagerWeight = 0;

  copy(): Memory {
    return Object.assign(new Memory(), this);
  }

  get hasBadVariable(): boolean {
    return this.variables.size > 0 && this.variables.some(isBad);
  }

  eagerTensor(id: number): Value {
    return this.eager.get(id) ?? this.olderEager.get(id) ?? NOT_RECORDED;
  }

  keepEagerTensor(id: number, value: Value): void {
    if (value === NOT_RECORDED) return;
    this.eager = this.eager.set(id, value);
    this.eagerWeight += ENTRY_WEIGHT + (value instanceof Tensor ? value.byteLength : 0);
    if (this.eagerWeight > EAGER_GENERATION)
      [this.olderEager, this.eager, this.eagerWeight] = [this.eager, PersistentMap(), 0];
  }

  /** What a bad write left in the variable. */
  spoiledValue(variable: string): Value | undefined {
    return this.spoiled.get(variable);
  }

  /**
   * Notes an op's use of a variable, here and in its event. `mayBeAlias` is for recordings in which one variable can go
   * by several names. Returns the bad values that may have gone into the variable, where that is not certain.
   */
  access(event: Draft, access: Access, variable: string, mayBeAlias: boolean): readonly Value[] {
    if (access === "reads" || access === "readsPart") {
      this.read(event, variable, access === "reads", mayBeAlias);
      return [];
    }
    const operands = event.inputs.slice(1);
    // An op on a reference variable shows the new value as its output.
    const shown = event.outputs.find((output) => !isAbsent(output));
    // No sum or optimizer step gets rid of an Inf or NaN.
    const isSpoiled = access === "accumulates" && operands.some(isBad);
    const inferred: Value = isSpoiled ? { kind: "summary", isBad: true } : NOT_RECORDED;
    const value = shown ?? (access === "assigns" ? (operands[0] ?? NOT_RECORDED) : inferred);
    event.writes = [{ name: variable, value }];
    this.variables = this.variables.set(variable, value);
    if (isBad(value)) this.spoiled = this.spoiled.set(variable, value);
    else if (!isAbsent(value)) this.spoiled = this.spoiled.delete(variable);
    return isAbsent(value) ? operands.flatMap(suspectsIn) : [];
  }

  private read(event: Draft, variable: string, isWhole: boolean, mayBeAlias: boolean): void {
    const value = event.outputs[0] ?? NOT_RECORDED;
    if (isAbsent(value)) return;
    if (isWhole) this.variables = this.variables.set(variable, value);
    if (!isBad(value)) {
      if (isWhole && this.spoiled.size > 0) this.spoiled = this.spoiled.delete(variable);
      return;
    }
    const own = this.spoiled.get(variable);
    const written = own ? [own] : mayBeAlias ? this.spoiled.valueSeq().take(ALIASES_TRIED).toArray() : [];
    if (written.includes(value)) return;
    if (written.length > 0) event.upstream = written;
    else event.reads = [{ name: variable, value }];
  }
}
