import { isGradientNode } from "../gradients/forward.js";
import { FLOW_ROLES } from "../graph/control-flow.js";
import type { OpEvent } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import { hasFlag, traitsOf } from "../graph/ops/op-traits.js";
import { isBad, type Value } from "../tensor/value.js";
import { kindsIn } from "./flow.js";
import type { Origin } from "./origin.js";
import { type Taint, union } from "./taint.js";

/** An op whose result depends on a bad value without holding one, as that of an ArgMax of NaN does. */
export interface Decision {
  readonly node: GraphNode;
  /** An op that `tests` for bad values does no harm. One that `formats` them makes text of them. */
  readonly kind: "hides" | "formats" | "tests";
  origins: readonly Origin[];
  /** Its result served to throw the bad values away. */
  isGuard: boolean;
}

const NONE: readonly Decision[] = [];

const hasNan = (value: Value): boolean => isBad(value) && kindsIn(value).hasNan;

/** Follows what bad values decide, through the finite values that are computed from that. */
export class Decisions {
  private readonly byNode = new Map<GraphNode, Decision>();
  private readonly behind = new WeakMap<Value, readonly Decision[]>();
  /** By While node, what decided its condition. */
  private readonly loops = new Map<GraphNode, readonly Decision[]>();

  constructor(private readonly taintOf: (value: Value) => Taint | undefined) {}

  of(value: Value): readonly Decision[] {
    return this.behind.get(value) ?? NONE;
  }

  /** Those behind the op's inputs, and behind the choice of the branches that it is in. */
  around({ inputs, frame }: OpEvent): readonly Decision[] {
    if (this.byNode.size === 0) return NONE;
    const values = [...inputs];
    for (let at = frame; at; at = at.parent)
      if (isBranch(at.caller?.node)) values.push(...(at.callerInputs?.slice(0, 1) ?? []));
    return this.ofAll(values);
  }

  wasTested({ node }: Origin): boolean {
    return [...this.byNode.values()].some(
      ({ kind, origins }) => kind === "tests" && origins.some((it) => it.node === node),
    );
  }

  decideLoop(loop: GraphNode, condition: Value): void {
    if (this.of(condition).length > 0) this.loops.set(loop, this.of(condition));
  }

  observe(event: OpEvent): void {
    const { node, inputs, outputs } = event;
    const carried = this.byNode.size === 0 ? NONE : this.carriedBy(event);
    const taints = inputs.flatMap((value) => (isBad(value) && this.taintOf(value)) || []);
    if (carried.length + taints.length === 0) return;
    const kind = taints.length > 0 ? kindOf(event) : undefined;
    const origins = taints
      .flatMap(({ nan, inf, hasNan }) => (kind === "hides" || !kind ? (hasNan ? [nan] : []) : [nan, inf]))
      .reduce(union, []);

    const dropped = kind || outputs.some(hasNan) ? [] : origins;
    const guarded = new Set(
      [...dropped, ...carried.flatMap((it) => (it.kind === "tests" ? it.origins : []))].map((it) => it.node),
    );
    for (const decision of carried) decision.isGuard ||= decision.origins.every((it) => guarded.has(it.node));

    for (const output of outputs) {
      const own = kind && origins.length > 0 && !hasNan(output) ? [this.decisionAt(node, kind, origins)] : [];
      if (own.length + carried.length > 0)
        this.behind.set(output, [...new Set([...this.of(output), ...carried, ...own])]);
    }
  }

  /** A call or an Identity hands on the very values, which have their decisions already. */
  private carriedBy({ node, inputs, isRepeat }: OpEvent): readonly Decision[] {
    const role = FLOW_ROLES.get(node.op);
    if (isBranch(node)) return this.ofAll(inputs.slice(0, 1));
    // A stretch of iterations that a replay left out is a repeat.
    if (role === "while") return isRepeat ? this.ofAll(inputs) : (this.loops.get(node) ?? NONE);
    const onlyHandsOn = role === "call" || (traitsOf(node.op).elements === "same" && role !== "switch");
    return onlyHandsOn || hasFlag(node.op, "readsOnlyShape") ? NONE : this.ofAll(inputs);
  }

  private ofAll(values: readonly Value[]): readonly Decision[] {
    return [...new Set(values.flatMap((value) => this.of(value)))];
  }

  private decisionAt(node: GraphNode, kind: Decision["kind"], origins: readonly Origin[]): Decision {
    const decision = this.byNode.get(node) ?? { node, kind, origins, isGuard: false };
    decision.origins = union(decision.origins, origins);
    this.byNode.set(node, decision);
    return decision;
  }
}

function isBranch(node: GraphNode | undefined): boolean {
  const role = node && FLOW_ROLES.get(node.op);
  return role === "if" || role === "case";
}

function kindOf({ node, inputs }: OpEvent): Decision["kind"] | undefined {
  if (hasFlag(node.op, "testsForBad") || (hasFlag(node.op, "compares") && inputs[0] === inputs[1])) return "tests";
  if (hasFlag(node.op, "formats")) return "formats";
  // A gradient repeats its forward op's comparison, also for elements that nothing used.
  return hasFlag(node.op, "hidesNan") && !isGradientNode(node) ? "hides" : undefined;
}
