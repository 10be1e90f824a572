import { UserError } from "../support/errors.js";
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
import { MAX_LIST_LENGTH, portsOf } from "../graph/ports.js";
import { walkPostOrder } from "../graph/walk.js";
import { KERNELS } from "../kernels/index.js";
import { didYouMean, plural } from "../support/wording.js";
import type { Work } from "../support/work.js";
import { arrange, isOfLoop } from "./loops.js";
import { type Block, type Cell, type Edge, type FunctionPlan, type Plan, producersOf, type Step } from "./plan.js";

const CONTROL_SLOT = -1;
const NONE = [] as const;

export function canRun(graph: Graph, op: string): boolean {
  return KERNELS.has(op) || FLOW_ROLES.has(op) || graph.functions.has(op);
}

/** Plans a run of the graph. `fed` holds tensor names with their slots. */
export function planRun(
  graph: Graph,
  fed: ReadonlySet<string>,
  fetches: readonly Endpoint[],
  targets: readonly string[],
  isInFileOrder = false,
): Work<Plan> {
  return new Planner(graph, graph, fed).plan(fetches, targets, isInFileOrder);
}

export function* planFunction(graph: Graph, body: FunctionBody): Work<FunctionPlan> {
  // TensorFlow runs a function's stateful ops whether or not a result depends on them.
  const stateful = body.nodes.filter((node) => !isPlaceholder(node.op) && graph.signatureOf(node.op)?.isStateful);
  const plan = yield* new Planner(graph, body, new Set()).plan(body.results, [
    ...body.controlResults,
    ...stateful.map(({ name }) => name),
  ]);
  const argumentCells = body.arguments.map(({ node, slot }) => plan.cellOf(body.node(node) as GraphNode, slot));
  return { ...plan, argumentCells };
}

class Planner {
  private readonly steps = new Map<GraphNode | string, Step>();
  private cellCount = 0;

  constructor(
    private readonly graph: Graph,
    private readonly body: Body,
    private readonly fed: ReadonlySet<string>,
  ) {}

  *plan(results: readonly Endpoint[], targets: readonly string[], isInFileOrder = false): Work<Plan> {
    const resultEdges = results.map((result) => this.edgeFrom(result));
    const roots = [...resultEdges, ...targets.map((node) => this.edgeFrom({ node, slot: CONTROL_SLOT }))].map(
      ({ from }) => from,
    );
    let hasCycle = false;
    const needed = yield* walkPostOrder(
      roots,
      (step, consumer) => {
        step.neededBy = consumer;
        if (step.role !== "feed") this.connect(step);
        return producersOf(step);
      },
      () => (hasCycle = true),
    );
    const steps = isInFileOrder ? yield* this.inFileOrder(needed) : needed;
    for (const step of steps) {
      rereadAfterWrites(step);
      step.hasReferences = step.edges.some(({ isReference }) => isReference);
    }
    const block = hasCycle || steps.some(isOfLoop) ? yield* arrange(roots, steps, () => this.cellCount++) : steps;
    const resultCells = resultEdges.map(({ cell }) => cell);
    markLastReaders(block, new Set(resultCells), this.cellCount);
    return {
      block,
      steps,
      roots,
      results: resultCells,
      cellCount: this.cellCount,
      cellOf: (node, slot) => {
        if (this.body.node(node.name) !== node) return undefined;
        const feed = this.fed.size > 0 ? this.steps.get(formatEndpoint({ node: node.name, slot })) : undefined;
        return (feed ?? this.steps.get(node))?.outputs[slot];
      },
    };
  }

  /** As far as the edges allow. */
  private inFileOrder(steps: readonly Step[]): Work<Step[]> {
    const positions = new Map(this.body.nodes.map((node, position) => [node, position]));
    const positionOf = ({ node }: Step): number => positions.get(node) ?? 0;
    return walkPostOrder(
      steps.toSorted((a, b) => positionOf(a) - positionOf(b)),
      producersOf,
    );
  }

  private connect(step: Step): void {
    const { node } = step;
    const controls = node.controlInputs.map((name) => ({ node: name, slot: CONTROL_SLOT }));
    step.edges = node.inputs.concat(controls).map((input) => this.edgeFrom(input, node));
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
    if (slot === CONTROL_SLOT)
      return { from, cell: (from.done ??= this.cellCount++), isReference: false, isLastReader: false };
    if (slot >= from.outputPorts.length && (this.hasKnownOutputs(node) || slot > MAX_LIST_LENGTH)) {
      const reader = consumer ? `${nodeLabel(consumer)} reads` : "The run asks for";
      const has = plural(from.outputPorts.length, "output");
      const advice = consumer || from.outputPorts.length > 0 ? "" : " To run it, list it as a target.";
      throw new UserError(`${reader} "${name}:${slot}"${this.place}, but ${nodeLabel(node)} has ${has}.${advice}`);
    }
    // An array that grows by assignment reserves room for seventeen.
    if (from.outputs.length === 0) from.outputs = new Array<Cell | undefined>(slot + 1);
    const cell = (from.outputs[slot] ??= this.cellCount++);
    return { from, cell, isReference: from.outputPorts[slot]?.arg.isRef === true, isLastReader: false };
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
        inputPorts: NONE,
        outputPorts: portsOf(this.graph.signatureOf(node.op)?.outputs ?? [], node.attrs),
        edges: NONE,
        hasReferences: false,
        outputs: [],
        done: undefined,
        callees: NONE,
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

  private get place(): string {
    return "name" in this.body ? ` in the function "${String(this.body.name)}"` : "";
  }
}

/**
 * In TensorFlow, a reference variable's `read` node shares the variable's memory. So a node that waits for an
 * assignment sees the new value, even if `read` ran before it.
 */
function rereadAfterWrites({ node, role, edges }: Step): void {
  if (node.controlInputs.length === 0 || role !== "kernel") return;
  for (const edge of edges.slice(0, node.inputs.length)) {
    const source = edge.from.node.op === "Identity" ? edge.from.edges[0] : undefined;
    if (source?.isReference && isVariable(source.from.node.op)) [edge.cell, edge.isReference] = [source.cell, true];
  }
}

/** Lets each tensor go after its last reader, so that a run holds no more memory than it needs. */
function markLastReaders(block: Block, kept: Set<Cell>, cellCount: number): void {
  const blocks = [block];
  /** By cell, the block that makes it, until its last reader is found. */
  const homes = new Array<Block | undefined>(cellCount).fill(undefined);
  for (const current of blocks) {
    for (const item of current) {
      if (item.kind === "loop") {
        blocks.push(item.block);
        for (const { from } of [...item.carried, ...item.exits]) kept.add(from);
      } else if (item.role !== "enter") {
        // An Enter's output is read in every iteration of its loop.
        for (const cell of item.outputs) if (cell !== undefined) homes[cell] = current;
      }
    }
    for (const item of current.toReversed()) {
      for (const edge of item.kind === "loop" ? NONE : item.edges) {
        if (homes[edge.cell] !== current) continue;
        homes[edge.cell] = undefined;
        edge.isLastReader = !kept.has(edge.cell);
      }
    }
  }
}
