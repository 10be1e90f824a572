import { UserError } from "../errors.js";
import { FLOW_ROLES, isPlaceholder, isVariable } from "../graph/control-flow.js";
import {
  type Body,
  type Endpoint,
  formatEndpoint,
  type FunctionBody,
  type Graph,
  type GraphNode,
  nodeLabel,
} from "../graph/graph.js";
import { portsOf } from "../graph/ports.js";
import { postOrder } from "../graph/walk.js";
import { KERNELS } from "../kernels/index.js";
import { didYouMean, plural } from "../wording.js";
import { arrange, type Edge } from "./loops.js";
import type { Block, Cell, Plan, Step } from "./plan.js";

const CONTROL_SLOT = -1;

export function canRun(graph: Graph, op: string): boolean {
  return KERNELS.has(op) || FLOW_ROLES.has(op) || graph.functions.has(op);
}

/** Plans a run of the graph. `fed` holds tensor names with their slots. */
export function planRun(
  graph: Graph,
  fed: ReadonlySet<string>,
  fetches: readonly Endpoint[],
  targets: readonly string[],
): Plan {
  return new Planner(graph, graph, fed).plan(fetches, targets);
}

export function planFunction(graph: Graph, body: FunctionBody): Plan {
  // TensorFlow runs a function's stateful ops whether or not a result depends on them.
  const stateful = body.nodes.filter((node) => !isPlaceholder(node.op) && graph.signatureOf(node.op)?.isStateful);
  return new Planner(graph, body, new Set()).plan(body.results, [
    ...body.controlResults,
    ...stateful.map(({ name }) => name),
  ]);
}

class Planner {
  private readonly steps = new Map<GraphNode | string, Step>();
  private readonly edges = new Map<Step, Edge[]>();
  private cellCount = 0;

  constructor(
    private readonly graph: Graph,
    private readonly body: Body,
    private readonly fed: ReadonlySet<string>,
  ) {}

  plan(results: readonly Endpoint[], targets: readonly string[]): Plan {
    const resultEdges = results.map((result) => this.edgeFrom(result));
    const roots = [...resultEdges, ...targets.map((node) => this.edgeFrom({ node, slot: CONTROL_SLOT }))].map(
      ({ from }) => from,
    );
    const steps = postOrder(roots, (step, consumer) => {
      step.neededBy = consumer;
      return this.connect(step).map(({ from }) => from);
    });
    const edgesOf = (step: Step): Edge[] => this.edges.get(step) ?? [];
    for (const step of steps) this.rereadAfterWrites(step);

    const block = arrange(roots, steps, edgesOf, () => this.cellCount++);
    for (const step of steps) {
      const cells = edgesOf(step).map(({ cell }) => cell);
      step.inputs = cells.slice(0, step.inputPorts.length);
      step.controls = cells.slice(step.inputPorts.length);
      step.references = edgesOf(step).flatMap(({ isReference }, index) => (isReference ? [index] : []));
    }
    const resultCells = resultEdges.map(({ cell }) => cell);
    markSpent(block, new Set(resultCells));
    return {
      block,
      steps,
      roots,
      results: resultCells,
      cellCount: this.cellCount,
      producersOf: (step) => edgesOf(step).map(({ from }) => from),
      cellOf: (node, slot) => {
        if (this.body.node(node.name) !== node) return undefined;
        return (this.steps.get(formatEndpoint({ node: node.name, slot })) ?? this.steps.get(node))?.outputs[slot];
      },
    };
  }

  /** Finds the step's inputs: the data inputs in order, then the control inputs. */
  private connect(step: Step): Edge[] {
    if (step.role === "feed") return [];
    const { node } = step;
    const edges = [
      ...node.inputs.map((input) => this.edgeFrom(input, node)),
      ...node.controlInputs.map((name) => this.edgeFrom({ node: name, slot: CONTROL_SLOT }, node)),
    ];
    this.edges.set(step, edges);
    const signature = step.role === "unsupported" ? undefined : this.graph.signatureOf(node.op);
    step.inputPorts = signature
      ? portsOf(signature.inputs, node.attrs, node.inputs.length)
      : node.inputs.map(() => ({ arg: { name: "" } }));
    if (step.inputPorts.length !== node.inputs.length) {
      const takes = plural(step.inputPorts.length, "input");
      throw new UserError(
        `${nodeLabel(node)}${this.place} has ${plural(node.inputs.length, "input")}, but takes ${takes}.`,
      );
    }
    if (step.role !== "kernel" && step.role !== "unsupported") step.callees = this.calleesOf(step);
    return edges;
  }

  private calleesOf({ node, role }: Step): FunctionBody[] {
    const { attrs } = node;
    let callees = this.graph.functions.has(node.op) ? this.graph.calleesOf(node) : [];
    if (role === "call" && callees.length === 0) callees = [attrs.func("f")];
    if (role === "if") callees = [attrs.func("then_branch"), attrs.func("else_branch")];
    if (role === "case") callees = attrs.funcs("branches");
    if (role === "while") callees = [attrs.func("cond"), attrs.func("body")];
    return callees.map((callee) => this.graph.instantiate(callee));
  }

  private edgeFrom({ node: name, slot }: Endpoint, consumer?: GraphNode): Edge {
    const node = this.body.node(name);
    if (!node) {
      const hint = didYouMean(
        name,
        this.body.nodes.map((candidate) => candidate.name),
      );
      const reader = consumer ? `${nodeLabel(consumer)} has the input` : "A result is";
      throw new UserError(`${reader} "${name}"${this.place}, but no node has that name.${hint}`);
    }
    const from = this.stepFor(node, slot);
    if (slot === CONTROL_SLOT) return { from, cell: (from.done ??= this.cellCount++) };
    if (slot >= from.outputPorts.length && this.hasKnownOutputs(node)) {
      const reader = consumer ? `${nodeLabel(consumer)} reads` : "The run asks for";
      const has = plural(from.outputPorts.length, "output");
      const advice = consumer || from.outputPorts.length > 0 ? "" : " To run it, list it as a target.";
      throw new UserError(`${reader} "${name}:${slot}"${this.place}, but ${nodeLabel(node)} has ${has}.${advice}`);
    }
    return { from, cell: (from.outputs[slot] ??= this.cellCount++), isReference: from.outputPorts[slot]?.arg.isRef };
  }

  private hasKnownOutputs(node: GraphNode): boolean {
    const isCounted = (attr: string | undefined): boolean => attr === undefined || node.attrs.has(attr);
    const outputs = this.graph.signatureOf(node.op)?.outputs;
    return !!outputs?.every((arg) => isCounted(arg.numberAttr ?? arg.typeListAttr)) && !this.isArgument(node);
  }

  private isArgument(node: GraphNode): boolean {
    return node.functionName !== undefined && node.op === "_Arg";
  }

  private stepFor(node: GraphNode, slot: number): Step {
    // Waiting for a fed placeholder means waiting for its feed. Any other fed node still runs for its effects.
    const fedSlot = slot === CONTROL_SLOT && node.inputs.length === 0 && isPlaceholder(node.op) ? 0 : slot;
    const tensorName = this.fed.size > 0 ? formatEndpoint({ node: node.name, slot: fedSlot }) : "";
    const isFed = this.fed.has(tensorName);
    const key = isFed ? tensorName : node;
    let step = this.steps.get(key);
    if (!step) {
      const role = isFed ? "feed" : this.roleOf(node);
      step = {
        kind: "step",
        node,
        role,
        kernel: role === "kernel" ? KERNELS.get(node.op) : undefined,
        neededBy: undefined,
        fedSlot: isFed ? fedSlot : undefined,
        inputPorts: [],
        outputPorts: portsOf(this.graph.signatureOf(node.op)?.outputs ?? [], node.attrs),
        inputs: [],
        controls: [],
        references: [],
        outputs: [],
        done: undefined,
        spent: [],
        callees: [],
      };
      this.steps.set(key, step);
    }
    return step;
  }

  private roleOf(node: GraphNode): Step["role"] {
    if (this.isArgument(node)) return "argument";
    if (this.graph.functions.has(node.op)) return "call";
    return FLOW_ROLES.get(node.op) ?? (KERNELS.has(node.op) ? "kernel" : "unsupported");
  }

  /**
   * In TensorFlow, a reference variable's `read` node shares the variable's memory. So a node that waits for an
   * assignment sees the new value, even if `read` ran before it.
   */
  private rereadAfterWrites(step: Step): void {
    if (step.node.controlInputs.length === 0 || step.role !== "kernel") return;
    for (const edge of this.edges.get(step)?.slice(0, step.node.inputs.length) ?? []) {
      const source = edge.from.node.op === "Identity" ? this.edges.get(edge.from)?.[0] : undefined;
      if (source?.isReference && isVariable(source.from.node.op)) [edge.cell, edge.isReference] = [source.cell, true];
    }
  }

  private get place(): string {
    return "name" in this.body ? ` in the function "${String(this.body.name)}"` : "";
  }
}

/** Lets each tensor go after its last reader, so that a run holds no more memory than it needs. */
function markSpent(block: Block, kept: Set<Cell>): void {
  const blocks = [block];
  for (const current of blocks) {
    const madeHere = new Set<Cell | undefined>();
    for (const item of current) {
      if (item.kind === "step") {
        // An Enter's output is read in every iteration of its loop.
        if (item.role !== "enter") for (const cell of item.outputs) madeHere.add(cell);
      } else {
        blocks.push(item.block);
        for (const { from } of [...item.carried, ...item.exits]) kept.add(from);
      }
    }
    for (const item of current.toReversed()) {
      if (item.kind === "loop") continue;
      for (const cell of item.inputs) if (madeHere.delete(cell) && !kept.has(cell)) item.spent.push(cell);
    }
  }
}
