import { attrValue, Names } from "../graph/build.js";
import { UnsupportedError } from "../support/errors.js";
import { FLOW_ROLES, type FlowRole, isPlaceholder, isPlumbing } from "../graph/control-flow.js";
import { outputPortsOf } from "../graph/defaults.js";
import { type Endpoint, formatEndpoint, type FunctionBody, Graph, type GraphNode } from "../graph/graph.js";
import type { AttrValue, NodeDef } from "../graph/messages.js";
import { postOrder } from "../graph/walk.js";
import { DTYPES } from "../tensor/dtype.js";

const MAX_NESTING = 50;
const MAX_NODES = 1_000_000;

/** A node whose op is a function's name is a call too. */
export function roleIn(graph: Graph, { op }: GraphNode): FlowRole | undefined {
  return graph.functions.has(op) ? "call" : FLOW_ROLES.get(op);
}

/** The named nodes and all that give them data, each after its inputs. */
export function dataAncestors(graph: Graph, names: readonly string[]): GraphNode[] {
  return postOrder(
    names.flatMap((name) => graph.node(name) ?? []),
    ({ inputs }) => inputs.flatMap((input) => graph.node(input.node) ?? []),
  );
}

/**
 * Replaces the calls and Ifs that the named nodes depend on by their functions' nodes, so that gradient nodes can read
 * the tensors inside. A node `x` of a call `f` becomes `f/x`. The call's own name still gives its results.
 */
export function inlineCalls(original: Graph, roots: readonly string[]): Graph {
  for (let graph = original, depth = 0; ; depth++) {
    const calls = new Set(
      dataAncestors(graph, roots).filter((node) => ["call", "if"].includes(roleIn(graph, node) ?? "")),
    );
    if (calls.size === 0) return graph;
    if (depth === MAX_NESTING || graph.nodes.length > MAX_NODES) {
      const [{ name }] = graph.calleesOf([...calls][0]);
      throw new UnsupportedError(
        `Gradient nodes cannot be added for "${name}", which is recursive or nested too deeply. grad() at a stop follows it.`,
      );
    }
    const inliner = new Inliner(graph);
    for (const node of graph.nodes) {
      if (!calls.has(node)) inliner.nodes.push(node.def);
      else if (roleIn(graph, node) === "if") inliner.inlineIf(node);
      else inliner.inlineCall(node);
    }
    graph = new Graph({ node: inliner.nodes, library: graph.def.library, versions: graph.def.versions });
  }
}

interface Inlined {
  readonly results: string[];
  /** Control inputs on the nodes that run for their effects. */
  readonly effects: string[];
}

class Inliner {
  readonly nodes: NodeDef[] = [];
  private readonly names: Names;
  private readonly hasBranches: boolean;

  constructor(private readonly graph: Graph) {
    this.names = new Names(graph.nodes.map(({ name }) => name));
    this.hasBranches = graph.nodes.some(({ op }) => isPlumbing(op));
  }

  inlineCall(call: GraphNode): void {
    const body = this.graph.instantiate(this.graph.calleesOf(call)[0]);
    const { results, effects } = this.copy(body, call.name, call.inputs.map(formatEndpoint), controlsOf(call));
    this.finish(call, [...results, ...effects]);
  }

  inlineIf(call: GraphNode): void {
    const [condition, ...args] = call.inputs.map(formatEndpoint);
    const toBool = { DstT: attrValue({ type: DTYPES.bool.code }) };
    const isBool = call.attrs.type("Tcond") === "bool";
    const predicate = isBool ? condition : this.add(`${call.name}/predicate`, "Cast", [condition], toBool);
    const switches = [predicate, ...args].map((arg) =>
      this.add(`${call.name}/Switch`, "Switch", [arg, predicate, ...controlsOf(call)]),
    );
    const branches = ["else", "then"].map((branch, slot) => {
      const scope = `${call.name}/${branch}`;
      const [pivot, ...switched] = switches.map((name) => `${name}:${slot}`);
      const body = this.graph.instantiate(call.attrs.func(`${branch}_branch`));
      const isTaken = `^${this.add(`${scope}/pivot`, "Identity", [pivot])}`;
      const { results, effects } = this.copy(body, scope, switched, [isTaken]);
      return results.map((result) => this.add(`${scope}/result`, "Identity", [result, ...effects]));
    });
    const two = { N: attrValue({ i: 2 }) };
    const merged = branches[0].map((result, at) =>
      this.add(`${call.name}/Merge`, "Merge", [result, branches[1][at]], two),
    );
    this.finish(call, merged);
  }

  private copy(body: FunctionBody, scope: string, args: readonly string[], controls: readonly string[]): Inlined {
    const given = new Map(
      body.arguments.map((argument, index) => [
        formatEndpoint(argument),
        this.add(`${scope}/${argument.node}`, "Identity", [args[index], ...controls]),
      ]),
    );
    // Nothing in a function runs before the call's control inputs, or in a branch that is not taken.
    const gates = [...(this.hasBranches ? given.values() : [])].map((name) => `^${name}`);
    const start = this.add(`${scope}/start`, "NoOp", [...gates, ...controls]);
    const members = body.nodes.filter(({ op }) => op !== "_Arg");
    const renamed = new Map(members.map(({ name }) => [name, this.names.fresh(`${scope}/${name}`)]));
    const tensor = (input: Endpoint): string =>
      given.get(formatEndpoint(input)) ?? `${renamed.get(input.node) ?? input.node}:${input.slot}`;
    const after = (name: string): string => `^${renamed.get(name) ?? start}`;

    for (const { name, op, inputs, controlInputs, attrs, def } of members) {
      const input = [...inputs.map(tensor), ...controlInputs.map(after), ...(inputs.length > 0 ? [] : [`^${start}`])];
      this.nodes.push({ name: renamed.get(name) as string, op, input, device: def.device, attr: attrs.given });
    }
    const stateful = members.filter(({ op }) => !isPlaceholder(op) && this.graph.signatureOf(op)?.isStateful);
    const effects = new Set([...body.controlResults, ...stateful.map(({ name }) => name)]);
    return { results: body.results.map(tensor), effects: [...effects].map(after) };
  }

  private finish(call: GraphNode, input: string[]): void {
    const type = outputPortsOf(this.graph, call).map(({ dtype }) => DTYPES[dtype ?? "float32"].code);
    this.nodes.push({
      name: call.name,
      op: "IdentityN",
      input,
      device: "",
      attr: { T: attrValue({ list: { type } }) },
    });
  }

  private add(wanted: string, op: string, input: string[], attr: Record<string, AttrValue> = {}): string {
    const name = this.names.fresh(wanted);
    this.nodes.push({ name, op, input, device: "", attr });
    return name;
  }
}

function controlsOf({ controlInputs }: GraphNode): string[] {
  return controlInputs.map((name) => `^${name}`);
}
