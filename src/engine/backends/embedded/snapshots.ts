import type { State } from "../../executor/state.js";
import type { Tensor } from "../../tensor/tensor.js";

const MAX_SNAPSHOTS = 64;

export interface Snapshot {
  readonly run: number;
  /** As it was at the start of the run. */
  readonly state: State;
}

/**
 * States to replay from. They are dense near the present and sparse far from it, so that going back costs in proportion
 * to the distance gone. The first is always kept, and is outside the budget.
 */
export class Snapshots {
  private readonly kept: Snapshot[] = [];
  private readonly holders = new Map<Tensor, number>();
  private bytes = 0;

  constructor(private readonly budget: number) {}

  add(snapshot: Snapshot): void {
    const before = this.kept.findLastIndex(({ run }) => run <= snapshot.run);
    if (this.kept[before]?.run === snapshot.run || (this.budget === 0 && this.kept.length > 0)) return;
    this.kept.splice(before + 1, 0, snapshot);
    this.hold(snapshot, 1);
    if (this.kept.length === 1) this.bytes = 0;
    while (this.kept.length > MAX_SNAPSHOTS || (this.bytes > this.budget && this.kept.length > 1)) {
      this.remove(this.leastMissed(snapshot.run));
    }
  }

  /** The latest one that is not after `run`, or else the first. */
  before(run: number): Snapshot {
    return this.kept.findLast((snapshot) => snapshot.run <= run) ?? this.kept[0];
  }

  dropAfter(run: number): void {
    while (this.kept.length > 1 && this.kept[this.kept.length - 1].run > run) this.remove(this.kept.length - 1);
  }

  /** The one whose loss leaves the smallest gap for its distance from the present. */
  private leastMissed(now: number): number {
    let [best, bestCost] = [1, Infinity];
    for (let index = 1; index < this.kept.length; index++) {
      const { run } = this.kept[index];
      const gap = (this.kept[index + 1]?.run ?? run + 1) - this.kept[index - 1].run;
      const cost = gap / (Math.abs(now - run) + 1);
      if (cost < bestCost) [best, bestCost] = [index, cost];
    }
    return best;
  }

  private remove(index: number): void {
    this.hold(this.kept.splice(index, 1)[0], -1);
  }

  /** A tensor that several snapshots share is counted once. */
  private hold({ state }: Snapshot, change: 1 | -1): void {
    for (const { value } of state.variables.values()) {
      const count = (this.holders.get(value) ?? 0) + change;
      if (count === 0) this.holders.delete(value);
      else this.holders.set(value, count);
      if (count === (change === 1 ? 1 : 0)) this.bytes += change * value.byteLength;
    }
  }
}
