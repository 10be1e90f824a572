import type { GraphDef } from "../../graph/messages.js";
import { GATE, type GateChange } from "../../grpc/service.js";
import { type WatchKey, watchKeyName } from "../../watches/sink.js";

const DEBUG_NODE = /^__dbg_(.+):(-?\d+)_\d+_([^_]+)$/s;

export interface GraphWatch extends WatchKey {
  readonly isGated: boolean;
  /** It sends nothing while the tensor is healthy. */
  readonly isMuted: boolean;
}

/** The watches that tfdbg put into a graph. */
export function watchesIn({ node: nodes }: GraphDef): GraphWatch[] {
  return nodes.flatMap(({ name, attr }) => {
    const [, node, slot, debugOp] = DEBUG_NODE.exec(name) ?? [];
    const [isGated, isMuted] = [attr.gated_grpc?.b === true, attr.mute_if_healthy?.b === true];
    return node === undefined ? [] : [{ node, slot: Number(slot), debugOp, isGated, isMuted }];
  });
}

/**
 * A program's gated watches. Each is shut, or holds its op until we reply: never merely open. TensorFlow looks at
 * a gate again after sending its tensor, so a change in mid-run could leave an op waiting for a reply that is not owed.
 */
export class Gates {
  /** `isHolding` is by watch key. */
  constructor(private readonly isHolding: Map<string, boolean>) {}

  /** Whether the op that sent this tensor is waiting. A gate that sends at all is holding. */
  awaitsReply(key: WatchKey): boolean {
    return this.isHolding.has(watchKeyName(key));
  }

  /** A process that has just made this graph may be a new one, so its gates count as shut. */
  learn(graph: GraphDef): void {
    for (const watch of watchesIn(graph)) {
      if (watch.isGated) this.isHolding.set(watchKeyName(watch), false);
      else this.isHolding.delete(watchKeyName(watch));
    }
  }

  /** The changes that make every gate hold, or shut it. TensorFlow logs an error for a gate that is shut twice. */
  setAll(holds: boolean): GateChange[] {
    const changes: GateChange[] = [];
    for (const [key, isHolding] of this.isHolding) {
      if (isHolding === holds) continue;
      const [, node_name, slot, debug_op] = /^(.+):(-?\d+):(\w+)$/s.exec(key) ?? [];
      changes.push({ state: holds ? GATE.holding : GATE.shut, node_name, output_slot: Number(slot), debug_op });
      this.isHolding.set(key, holds);
    }
    return changes;
  }
}
