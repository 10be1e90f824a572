import type { Produced } from "../../debug/backend.js";
import type { OpEvent } from "../../graph/events.js";
import type { NodeDef } from "../../graph/messages.js";
import { Tensor } from "../../tensor/tensor.js";

/** The latest outputs of each node in one run, within a byte budget. What does not fit is computed again on demand. */
export class RunValues {
  private readonly entries = new Map<NodeDef, Produced | "evicted">();
  private bytes = 0;

  /** `favourite` is kept whatever its size. */
  constructor(
    private readonly budget: number,
    private readonly favourite?: NodeDef,
  ) {}

  get(node: NodeDef): Produced | "evicted" | undefined {
    return this.entries.get(node);
  }

  record({ node, outputs, frame }: Pick<OpEvent, "node" | "outputs" | "frame">): void {
    this.bytes -= bytesOf(this.entries.get(node.def));
    const entry = { outputs, frame };
    const fits = this.bytes + bytesOf(entry) <= this.budget || node.def === this.favourite;
    if (fits) this.bytes += bytesOf(entry);
    this.entries.set(node.def, fits ? entry : "evicted");
  }

  replace(node: NodeDef, slot: number, value: Tensor): void {
    const entry = this.entries.get(node);
    if (entry === undefined || entry === "evicted") return;
    const changed = {
      ...entry,
      outputs: entry.outputs.with(slot, value),
      changedSlots: [...(entry.changedSlots ?? []), slot],
    };
    this.bytes += bytesOf(changed) - bytesOf(entry);
    this.entries.set(node, changed);
  }
}

function bytesOf(entry: Produced | "evicted" | undefined): number {
  if (entry === undefined || entry === "evicted") return 0;
  return entry.outputs.reduce((sum, output) => sum + (output instanceof Tensor ? output.byteLength : 0), 0);
}
