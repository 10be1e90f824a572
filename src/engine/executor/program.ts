import { OpError, UnsupportedError, UserError } from "../support/errors.js";
import { type Endpoint, formatEndpoint, type FunctionBody, type Graph } from "../graph/graph.js";
import { opSignature, registeredOps } from "../graph/ops/op-registry.js";
import { postOrder } from "../graph/walk.js";
import { didYouMean, listOf } from "../support/wording.js";
import type { Work } from "../support/work.js";
import { type FunctionPlan, type Plan, producersOf, type Step } from "./plan.js";
import { planFunction, planRun } from "./planner.js";

export interface Fetch extends Endpoint {
  /** As the user typed it. */
  readonly label: string;
}

/** What one kind of run does, planned once and run many times. Anything that cannot run is refused here. */
export class Program {
  private readonly functionPlans = new Map<FunctionBody, FunctionPlan>();

  private constructor(
    readonly graph: Graph,
    readonly plan: Plan,
    readonly fetches: readonly Fetch[],
    readonly targets: readonly string[],
  ) {}

  /** `fed` holds tensor names with their slots. */
  static *plan(
    graph: Graph,
    fed: Iterable<string>,
    fetches: readonly Fetch[],
    targets: readonly string[],
    isInFileOrder = false,
  ): Work<Program> {
    try {
      const program = new Program(
        graph,
        yield* planRun(graph, new Set(fed), fetches, targets, isInFileOrder),
        fetches,
        targets,
      );
      yield* program.planFunctions();
      program.refuseUnsupported();
      return program;
    } catch (error) {
      throw error instanceof OpError ? new UserError(`The graph is malformed. ${error.message}.`) : error;
    }
  }

  planOf(body: FunctionBody): FunctionPlan {
    return this.functionPlans.get(body) as FunctionPlan;
  }

  functions(): Iterable<FunctionBody> {
    return this.functionPlans.keys();
  }

  /** The run's plan, and those of the functions that it may call. */
  *plans(): Generator<Plan> {
    yield this.plan;
    yield* this.functionPlans.values();
  }

  private *planFunctions(): Work<void> {
    for (const plan of this.plans()) {
      for (const body of plan.steps.flatMap(({ callees }) => callees)) {
        if (!this.functionPlans.has(body)) this.functionPlans.set(body, yield* planFunction(this.graph, body));
        yield;
      }
    }
  }

  private refuseUnsupported(): void {
    const isUnsupported = (step: Step): boolean => step.role === "unsupported";
    const examples = new Map<string, string>();
    for (const plan of this.plans()) {
      for (const { node } of plan.steps.filter(isUnsupported))
        if (!examples.has(node.op)) examples.set(node.op, node.name);
    }
    if (examples.size === 0) return;

    const calledBy = (steps: readonly Step[]): Plan[] =>
      steps.flatMap(({ callees }) => callees.map((body) => this.planOf(body)));
    const isBlocked = (step: Step): boolean =>
      isUnsupported(step) ||
      postOrder(calledBy([step]), (plan) => calledBy(plan.steps)).some((plan) => plan.steps.some(isUnsupported));
    const reachable = postOrder(this.plan.roots, (step) => (isBlocked(step) ? [] : producersOf(step)));
    const toFeed = reachable
      .filter((step) => isBlocked(step) && !this.plan.roots.includes(step))
      .flatMap(({ node, outputs }) => outputs.flatMap((_, slot) => [formatEndpoint({ node: node.name, slot })]));

    const ops = [...examples].map(([op, node]) => `${op} (node "${node}")`);
    const typos = [...examples.keys()]
      .filter((op) => !opSignature(op))
      .map((op) => ` TensorFlow itself has no op "${op}".${didYouMean(op, registeredOps())}`);
    const advice =
      toFeed.length > 0
        ? `To get past them, feed ${listOf(toFeed)}.`
        : "Ask for other fetches or targets, which do not need them.";
    throw new UnsupportedError(
      `This run needs ops that TensorStep cannot run: ${listOf(ops, 30)}.${typos.slice(0, 3).join("")} ${advice}`,
    );
  }
}
