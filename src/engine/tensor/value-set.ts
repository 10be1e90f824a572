import { Tensor } from "./tensor.js";
import type { Value } from "./value.js";

let sets = 0;

/**
 * A weak set for values by the thousand, of which a `WeakSet` would slow every collection. The first set that takes a
 * tensor writes its number into it.
 */
export class ValueSet {
  private readonly number = ++sets;
  private readonly others = new WeakSet<Value>();

  add(value: Value): void {
    if (!(value instanceof Tensor && value.claim(this.number))) this.others.add(value);
  }

  has(value: Value): boolean {
    return (value instanceof Tensor && value.claimant === this.number) || this.others.has(value);
  }
}
