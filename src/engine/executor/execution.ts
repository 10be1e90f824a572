import { messageOf, OpError, UnsupportedError, UserError } from "../support/errors.js";
import type { DebugEvent, Frame, NamedValue, OpEvent } from "../graph/events.js";
import { formatEndpoint, type FunctionBody, type GraphNode, nodeLabel } from "../graph/graph.js";
import type { Outputs } from "../kernels/kernel.js";
import { offerPlace } from "../simd/resident.js";
import { Tensor } from "../tensor/tensor.js";
import { NOT_FED, NOT_TAKEN, UNINITIALIZED, type Value } from "../tensor/value.js";
import type { Work } from "../support/work.js";
import { DONE, liveInputs, publish, release, spareInput } from "./cells.js";
import { RunContext, type Surroundings } from "./context.js";
import { Flattened, Nested, type Nesting } from "./nesting.js";
import type { Block, Edge, Loop, Plan, Step } from "./plan.js";
import type { Program } from "./program.js";
import { scalarOf } from "../kernels/checks.js";
import { asOutput } from "../graph/quantization.js";
import { checkInputTypes, isTruthy, route, type Tokens } from "./routing.js";
import { type State, variableIn } from "./state.js";

const MAX_CALL_DEPTH = 200;

/** A plan in progress. */
interface Activation {
  readonly plan: Plan;
  readonly cells: (Tensor | undefined)[];
  readonly call?: Frame;
}

type Events<Result> = Nesting<DebugEvent, Result>;

/** Unwinds the calls around an op whose failure has been reported. */
class RunFailed extends Error {}

/** One run of a program. It changes `state` as it goes, and gives an event after every op. */
export class Execution {
  readonly events: IterableIterator<DebugEvent, undefined>;
  private readonly context: RunContext;
  private readonly activations: Activation[] = [];
  private eventCount = 0;
  private frameCount = 0;

  /** `feeds` is keyed by tensor names with their slots. */
  constructor(
    private readonly program: Program,
    private readonly feeds: ReadonlyMap<string, Tensor>,
    readonly state: State,
    readonly run: number,
    surroundings: Surroundings,
  ) {
    this.context = new RunContext(program.graph.producer, state, surroundings);
    this.events = new Flattened(this.runProgram());
  }

  /** Gives the consumers that have not run yet another value. Says in which call, or is `undefined` if there are none. */
  replace(node: GraphNode, slot: number, value: Tensor): { readonly call?: Frame } | undefined {
    for (const { plan, cells, call } of this.activations.toReversed()) {
      const cell = plan.cellOf(node, slot);
      if (cell === undefined) continue;
      if (cells[cell] === undefined) break;
      if (isBypassed(node, plan))
        throw new UserError(
          `${node.name} shares the memory of the variable ${node.inputs[0].node}. Change that instead.`,
        );
      cells[cell] = value;
      return { call };
    }
    return undefined;
  }

  private *runProgram(): Events<void> {
    const { plan } = this.program;
    const activation = this.activate(plan);
    const fetches: NamedValue[] = [];
    let hasFailed = false;
    try {
      yield new Nested(this.runBlock(plan.block, activation, undefined));
      for (const [index, { label }] of this.program.fetches.entries()) {
        const [step, token] = [plan.roots[index], activation.cells[plan.results[index]]];
        const value = this.shown(token, step.outputPorts[this.program.fetches[index].slot]?.arg.isRef);
        if (value instanceof Tensor) {
          fetches.push({ name: label, value });
        } else {
          this.context.begin(step.node, undefined);
          yield* this.fail(
            step,
            undefined,
            [],
            new OpError(`It is fetched, but has no value (${token ? "uninitialized" : "its branch was not taken"})`),
          );
        }
      }
    } catch (error) {
      if (!(error instanceof RunFailed)) throw error;
      hasFailed = true;
    }
    this.activations.length = 0;
    yield { kind: "runEnd", run: this.run, index: this.eventCount, fetches, hasFailed };
  }

  private activate(plan: Plan, call?: Frame): Activation {
    const activation = { plan, call, cells: new Array<Tensor | undefined>(plan.cellCount) };
    this.activations.push(activation);
    return activation;
  }

  private *runBlock(block: Block, activation: Activation, frame: Frame | undefined): Events<void> {
    const { cells } = activation;
    for (let position = 0; position < block.length; position++) {
      const step = block[position];
      if (step.kind === "loop") {
        yield new Nested(this.runLoop(step, activation, frame));
        continue;
      }
      if (step.role === "argument") {
        if (step.done !== undefined) cells[step.done] = DONE;
        continue;
      }
      const inputs = liveInputs(step, cells);
      if (!inputs) {
        publish(step, undefined, cells);
        continue;
      }

      let shownInputs = inputs as readonly Value[];
      let outputs: Tokens;
      this.context.begin(step.node, frame);
      try {
        if (step.hasReferences || step.role === "merge") {
          shownInputs = this.shownInputs(step, inputs);
          dereference(step, inputs, shownInputs);
        }
        checkInputTypes(step, inputs);
        if (step.kernel) {
          offerPlace(spareInput(step, inputs));
          let result = step.kernel(inputs as Tensor[], step.node.attrs, this.context);
          while (isWork(result)) {
            const progress = result.next();
            if (progress.done) result = progress.value;
            else yield this.event(step, "running", frame, shownInputs, []);
          }
          outputs = result instanceof Tensor ? [result] : result;
        } else if (step.callees.length > 0) {
          // The call has its arguments now, so a change to them out here would come too late.
          release(step, cells);
          outputs = yield* this.runCallees(step, inputs as Tensor[], frame);
          this.context.begin(step.node, frame);
        } else {
          outputs = step.role === "feed" ? this.fedOutputs(step) : route(step, inputs);
        }
        publish(step, outputs, cells);
      } catch (error) {
        return yield* this.fail(step, frame, shownInputs, error);
      }
      yield this.event(step, "done", frame, shownInputs, this.shownOutputs(step, outputs));
    }
  }

  private *runLoop(loop: Loop, activation: Activation, parent: Frame | undefined): Events<void> {
    const { cells } = activation;
    for (const { to } of [...loop.carried, ...loop.exits]) cells[to] = undefined;
    for (let iteration = 0, goesOn = true; goesOn; iteration++) {
      const frame = { id: this.frameCount++, parent, depth: (parent?.depth ?? 0) + 1, name: loop.name, iteration };
      yield new Nested(this.runBlock(loop.block, activation, frame));
      for (const { from, to } of loop.exits) cells[to] ??= cells[from];
      for (const { from, to } of loop.carried) cells[to] = cells[from];
      for (const cell of loop.firstIterationOnly) cells[cell] = undefined;
      goesOn = loop.carried.some(({ to }) => cells[to] !== undefined);
    }
  }

  private *runCallees(step: Step, inputs: readonly Tensor[], parent: Frame | undefined): Events<readonly Tensor[]> {
    const { role, callees } = step;
    const call = (body: FunctionBody, args: readonly Tensor[], iteration?: number): Events<readonly Tensor[]> =>
      this.runFunction(body, args, {
        id: this.frameCount++,
        parent,
        depth: (parent?.depth ?? 0) + 1,
        name: body.name,
        caller: step,
        callerInputs: inputs,
        arguments: (name) => args[body.arguments.findIndex((argument) => formatEndpoint(argument) === name)],
        iteration,
      });
    if (role === "call") return yield* call(callees[0], inputs);
    if (role === "if") return yield* call(callees[isTruthy(inputs[0], step.node.op) ? 0 : 1], inputs.slice(1));
    if (role === "case")
      return yield* call(
        callees[scalarOf("The branch index", inputs[0])] ?? callees[callees.length - 1],
        inputs.slice(1),
      );

    let carried = inputs;
    for (let iteration = 0; ; iteration++) {
      const eventsBefore = this.eventCount;
      const [condition] = yield* call(callees[0], carried, iteration);
      if (!condition) throw new OpError(`The condition "${callees[0].name}" returns nothing`);
      if (!isTruthy(condition, step.node.op)) return carried;
      carried = yield* call(callees[1], carried, iteration);
      // A loop with no ops in it must still give way to a pause.
      if (this.eventCount === eventsBefore) yield this.event(step, "running", parent, inputs, []);
    }
  }

  private *runFunction(body: FunctionBody, args: readonly Tensor[], frame: Frame): Events<readonly Tensor[]> {
    if (frame.depth > MAX_CALL_DEPTH) {
      throw new OpError(
        `Calls are nested more than ${MAX_CALL_DEPTH} deep, so the recursion of "${body.name}" seems endless. Check its stopping condition`,
      );
    }
    if (args.length !== body.arguments.length) {
      throw new OpError(
        `The function "${body.name}" takes ${body.arguments.length} arguments, but is given ${args.length}`,
      );
    }
    const plan = this.program.planOf(body);
    const activation = this.activate(plan, frame);
    for (let index = 0; index < args.length; index++) {
      const cell = plan.argumentCells[index];
      if (cell !== undefined) activation.cells[cell] = args[index];
    }
    yield new Nested(this.runBlock(plan.block, activation, frame));
    this.activations.pop();
    return plan.results.map((cell, index) => {
      const result = activation.cells[cell];
      if (!result)
        throw new OpError(`Result ${index} of the function "${body.name}" comes from a branch that was not taken`);
      return result;
    });
  }

  private *fail(step: Step, frame: Frame | undefined, inputs: readonly Value[], error: unknown): Events<never> {
    if (error instanceof UnsupportedError)
      throw new UserError(`TensorStep cannot run ${nodeLabel(step.node)}: ${error.message}`);
    if (error instanceof RunFailed || error instanceof UserError) throw error;
    const failure =
      error instanceof OpError
        ? error.message
        : `TensorStep's ${step.node.op} cannot handle these inputs: ${messageOf(error)}`;
    yield { ...this.event(step, "failed", frame, inputs, []), failure };
    throw new RunFailed();
  }

  private event(
    step: Step,
    status: OpEvent["status"],
    frame: Frame | undefined,
    inputs: readonly Value[],
    outputs: readonly Value[],
  ): OpEvent {
    return {
      kind: "op",
      status,
      run: this.run,
      index: status === "running" ? this.eventCount : this.eventCount++,
      node: step.node,
      neededBy: step.neededBy,
      frame,
      inputs,
      outputs,
      reads: this.context.reads,
      writes: this.context.writes,
      isFed: step.role === "feed",
    };
  }

  private fedOutputs({ node, fedSlot = 0 }: Step): Tokens {
    const outputs = new Array<Tensor | undefined>(fedSlot).fill(undefined);
    outputs.push(
      asOutput(node.attrs, fedSlot, this.feeds.get(formatEndpoint({ node: node.name, slot: fedSlot })) as Tensor),
    );
    return outputs;
  }

  private shownInputs(step: Step, inputs: Tokens): Value[] {
    return inputs.map((input, index) => this.shown(input, step.edges[index].isReference));
  }

  private shownOutputs(step: Step, outputs: Tokens): readonly Value[] {
    return outputs.some(needsShowing)
      ? outputs.map((output, slot) =>
          !output && step.role === "feed" ? NOT_FED : this.shown(output, step.outputPorts[slot]?.arg.isRef),
        )
      : (outputs as readonly Value[]);
  }

  private shown(token: Tensor | undefined, isReference: boolean | undefined): Value {
    const variable = token && isReference ? variableIn(token) : undefined;
    return variable ? (this.state.variables.get(variable.key)?.value ?? UNINITIALIZED) : (token ?? NOT_TAKEN);
  }
}

/** Whether it reads a reference variable, which the plan has some consumer read for itself. */
function isBypassed(node: GraphNode, { steps }: Plan): boolean {
  const bypasses = ({ from, isReference }: Edge): boolean => from.node === node && isReference;
  return node.op === "Identity" && steps.some(({ edges }) => edges.some(bypasses));
}

function needsShowing(token: Tensor | undefined): boolean {
  return token === undefined || token.dtype === "resource";
}

/** Swaps a reference for its variable's value wherever the op takes a value. */
function dereference(step: Step, inputs: (Tensor | undefined)[], values: readonly Value[]): void {
  for (let index = 0; index < inputs.length; index++) {
    const [input, value] = [inputs[index], values[index]];
    if (!input || !step.edges[index].isReference || step.inputPorts[index].arg.isRef) continue;
    if (!(value instanceof Tensor)) {
      throw new OpError(
        `The variable "${variableIn(input)?.label}" is uninitialized. List its initializer under \`init\` (--init)`,
      );
    }
    inputs[index] = value;
  }
}

function isWork(result: Outputs | Work<Outputs>): result is Work<Outputs> {
  return !(result instanceof Tensor) && !Array.isArray(result);
}
