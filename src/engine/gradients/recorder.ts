import { isTruthy } from "../executor/routing.js";
import { FLOW_ROLES, isPlumbing } from "../graph/control-flow.js";
import type { Frame, OpEvent } from "../graph/events.js";
import { type Endpoint, formatEndpoint, type FunctionBody, type Graph, type GraphNode } from "../graph/graph.js";
import { Tensor } from "../tensor/tensor.js";
import { carriesGradient } from "./backpropagate.js";
import type { Term } from "./builder.js";
import { roleIn } from "./inline.js";
import { TapeLists } from "./tape-lists.js";
import type { Tape } from "./tape.js";

/** `undefined` is a tensor that does not depend on what is followed. */
type Followed = Term | undefined;

/** One execution of one tensor. */
export interface Occurrence extends Endpoint {
  readonly functionName?: string;
  readonly value: Tensor;
  readonly frame?: Frame;
  readonly term: Followed;
}

/** The top level, or one call of a function. */
class Activation {
  readonly terms = new Map<string, Followed>();
  /** What NextIteration nodes have made in the current iteration of their loops, which only the next one may read. */
  readonly nextIteration = new Map<string, { readonly frame?: Frame; readonly term: Followed }>();
  /** The latest function that the running op has called. */
  call?: Call;

  read(input: Endpoint, frame?: Frame): Followed {
    const name = formatEndpoint(input);
    const carried = this.nextIteration.get(name);
    return carried && carried.frame !== frame ? carried.term : this.terms.get(name);
  }
}

interface Call {
  readonly frameId?: number;
  readonly body: FunctionBody;
  readonly args: readonly Followed[];
  readonly activation: Activation;
}

/** Puts a run on a tape. `visit` sees every tensor, and returns the term that its readers get. */
export class Recorder {
  private readonly top = new Activation();
  private readonly lists: TapeLists;

  constructor(
    private readonly graph: Graph,
    private readonly tape: Tape,
    private readonly visit: (occurrence: Occurrence) => Followed,
  ) {
    this.lists = new TapeLists(tape);
  }

  /** Notes the arguments of the functions that an op is in. `record` does so too. */
  enter(innermost: Frame | undefined): Activation {
    let frame = innermost;
    while (frame && !frame.caller) frame = frame.parent;
    if (!frame?.caller) return this.top;
    const [outer, caller, { name, id }] = [this.enter(frame.parent), frame.caller.node, frame];
    if (outer.call?.frameId === id) return outer.call.activation;

    const callee = this.graph.calleesOf(caller).find((candidate) => candidate.name === name);
    const call = this.begin(caller, this.graph.instantiate(callee ?? { name, attr: {} }), outer);
    outer.call = { ...call, frameId: id };
    for (const argument of call.body.arguments) {
      const value = frame.arguments?.(formatEndpoint(argument));
      if (!(value instanceof Tensor)) continue;
      const term = this.visit({ ...argument, functionName: name, value, frame, term: call.activation.read(argument) });
      call.activation.terms.set(formatEndpoint(argument), term);
    }
    return call.activation;
  }

  record(event: OpEvent): void {
    const { node, frame, outputs } = event;
    const activation = this.enter(frame);
    const results = event.isFed ? [] : this.resultsOf(event, activation);
    outputs.forEach((value, slot) => {
      if (!(value instanceof Tensor)) return;
      const endpoint = { node: node.name, slot };
      const name = formatEndpoint(endpoint);
      const term = this.visit({ ...endpoint, functionName: node.functionName, value, frame, term: results[slot] });
      const isCarried = FLOW_ROLES.get(node.op) === "nextIteration";
      activation.terms.set(name, isCarried ? activation.nextIteration.get(name)?.term : term);
      if (isCarried) activation.nextIteration.set(name, { frame, term });
    });
  }

  private resultsOf(event: OpEvent, activation: Activation): readonly Followed[] {
    const { node, frame, inputs, outputs } = event;
    const role = roleIn(this.graph, node);
    if (role === "call" || role === "if" || role === "case" || role === "while") return this.end(event, activation);
    const terms = node.inputs.map((input) => activation.read(input, frame));
    if (role === "merge") return [terms[(outputs[1] as Tensor).item()]];
    if (isPlumbing(node.op) || node.op === "Identity") return outputs.map(() => terms[0]);
    if (node.op === "IdentityN" && !node.attrs.given._gradient_op_type) return terms;

    const values = [...inputs, ...outputs];
    if (!terms.some(Boolean) || !values.every((value) => value instanceof Tensor)) return [];
    const [given, made] = [values.slice(0, inputs.length), values.slice(inputs.length)];
    if (!made.some(carriesGradient)) return [];
    const listed = this.lists.follow(node, terms, given, made[0]);
    if (listed) return [listed];
    const operands = given.map((value, index) => {
      const read = value.dtype === "resource" ? event.reads?.[0]?.value : undefined;
      return this.tape.withValue(terms[index], read instanceof Tensor ? read : value, node.name);
    });
    const results = this.tape.record(node.name, node.op, operands, made, node.attrs);
    return results.map((term) => (carriesGradient(term) ? term : undefined));
  }

  private begin(caller: GraphNode, body: FunctionBody, outer: Activation): Call {
    const args = this.nextArguments(caller, outer);
    const activation = new Activation();
    body.arguments.forEach((argument, index) => activation.terms.set(formatEndpoint(argument), args[index]));
    return { body, args, activation };
  }

  /** A loop's body hands its results on, and its condition hands on what it was given. */
  private nextArguments(caller: GraphNode, outer: Activation): readonly Followed[] {
    const [role, last] = [roleIn(this.graph, caller), outer.call];
    if (role === "while" && last)
      return last.body.name === caller.attrs.func("body").name ? resultsOf(last) : last.args;
    return caller.inputs.slice(role === "if" || role === "case" ? 1 : 0).map((input) => outer.read(input));
  }

  private end({ node, inputs }: OpEvent, outer: Activation): readonly Followed[] {
    // A function with no ops gives no events, and may still return its arguments.
    const unseen = (): Call => this.begin(node, this.chosenCallee(node, inputs[0] as Tensor), outer);
    const results =
      roleIn(this.graph, node) === "while" ? this.nextArguments(node, outer) : resultsOf(outer.call ?? unseen());
    outer.call = undefined;
    return results;
  }

  private chosenCallee(node: GraphNode, selector: Tensor): FunctionBody {
    const [role, callees] = [roleIn(this.graph, node), this.graph.calleesOf(node)];
    if (role === "if")
      return this.graph.instantiate(node.attrs.func(isTruthy(selector) ? "then_branch" : "else_branch"));
    return this.graph.instantiate(callees[role === "case" ? selector.item() : 0] ?? callees[callees.length - 1]);
  }
}

function resultsOf({ body, activation }: Call): Followed[] {
  return body.results.map((result) => activation.read(result));
}
