import type { FlowRole } from "../graph/control-flow.js";
import type { Site } from "../graph/events.js";
import type { FunctionBody, GraphNode } from "../graph/graph.js";
import type { Port } from "../graph/ports.js";
import type { Kernel } from "../kernels/kernel.js";

/** An index into the array that holds a body's tensors while it runs. An empty cell means a branch not taken. */
export type Cell = number;

/** An input of a step. */
export interface Edge {
  readonly from: Step;
  cell: Cell;
  isReference: boolean;
  /** Whether nothing reads the cell after this step. */
  isLastReader: boolean;
}

/** One node, ready to run. */
export interface Step extends Site {
  readonly kind: "step";
  readonly role: FlowRole | "kernel" | "feed" | "argument" | "unsupported";
  readonly kernel?: Kernel;
  neededBy?: Step;
  /** For a feed, the output that is fed. */
  readonly fedSlot?: number;
  inputPorts: readonly Port[];
  outputPorts: readonly Port[];
  /** One for each of `inputPorts`, and then the control inputs. */
  edges: readonly Edge[];
  /** Whether an input comes from an output of a reference type. */
  hasReferences: boolean;
  /** By output slot. An output that nothing reads has none. */
  outputs: (Cell | undefined)[];
  /** Is filled when the node has run, for nodes that wait for it. */
  done?: Cell;
  callees: readonly FunctionBody[];
}

/** A Switch/Merge loop. Its Enter and Exit nodes are steps of the block around it. */
export interface Loop {
  readonly kind: "loop";
  readonly name: string;
  block: Block;
  /** Outputs of Enter nodes that only the first iteration sees. */
  readonly firstIterationOnly: Cell[];
  /** From NextIteration nodes to the next iteration's Merge nodes. */
  readonly carried: Transfer[];
  /** From the iteration that produces a result to its Exit node. */
  readonly exits: Transfer[];
}

export interface Transfer {
  readonly from: Cell;
  readonly to: Cell;
}

export type Block = readonly (Step | Loop)[];

/** What a run or a function call does, in order. */
export interface Plan {
  readonly block: Block;
  readonly cellCount: number;
  readonly results: readonly Cell[];
  /** Every step, those in loops too. */
  readonly steps: readonly Step[];
  /** The steps of the results and targets. */
  readonly roots: readonly Step[];
  /** The cell that consumers read a node's output from. */
  readonly cellOf: (node: GraphNode, slot: number) => Cell | undefined;
}

export interface FunctionPlan extends Plan {
  /** An argument that nothing reads has none. */
  readonly argumentCells: readonly (Cell | undefined)[];
}

export function producersOf({ edges }: Step): Step[] {
  return edges.map(({ from }) => from);
}
