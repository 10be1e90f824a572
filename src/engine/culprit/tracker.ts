import { FLOW_ROLES, isVariable } from "../graph/control-flow.js";
import type { DebugEvent, OpEvent, RunEnd } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import { hasFlag, isCheck } from "../graph/ops/op-traits.js";
import type { Resource } from "../kernels/kernel.js";
import { Tensor } from "../tensor/tensor.js";
import { badCountsOf, dtypeOf, isBad, type Value } from "../tensor/value.js";
import { type BadInput, kindsIn, traceFlow } from "./flow.js";
import { type Decision, Decisions } from "./decisions.js";
import { Harms, Severity, severityOf } from "./harm.js";
import { Masks } from "./masks.js";
import { type Origin, originAt, type Sink } from "./origin.js";
import { join, mix, type SeenWrites, type Taint, union } from "./taint.js";

/** What became of a run's origins. Each list holds a node once, in order of execution. */
export interface Verdict {
  readonly culprit?: Origin;
  readonly secondary: readonly Origin[];
  /** Their values reached no sink. If the run failed, that holds only up to the failure. */
  readonly absorbed: readonly Origin[];
  /** Their values reached only a metric other than the loss. */
  readonly inMetrics: readonly Origin[];
  /** Absorbed origins are everyday in a script, and are worth a word only beside a culprit. */
  readonly isQuiet: boolean;
  /** Deliberate Inf that reached a fetch or a variable. */
  readonly warnings: readonly { readonly constant: GraphNode; readonly sink: Sink }[];
  readonly failure?: OpEvent;
  /** Whether the run was followed to its end. */
  readonly isComplete: boolean;
}

interface BadSource {
  readonly input: BadInput;
  /** Absent for a stored value whose writer was not seen. */
  readonly taint?: Taint;
}

/** A loop whose condition has been decided by bad values this often is taken to be endless. */
const ENDLESS_CONDITIONS = 50_000;

/**
 * The culprit rule. It follows bad values through one run's events. A value is known by its identity, so an op that
 * only hands one on, such as a call, a loop or a variable's read, carries its badness with no rule of its own.
 */
export class RunTracker {
  hasEnded = false;
  /** Is called each time that an origin's values do harm. */
  onHarm?: (origin: Origin, sink: Sink) => void;
  private readonly taints = new WeakMap<Value, Taint>();
  private readonly containers = new Map<string, Taint>();
  private readonly firstOrigins = new Map<GraphNode, Origin>();
  private readonly harms = new Harms();
  private readonly decisions = new Decisions((value) => this.taintOf(value));
  private readonly masks = new Masks();
  /** They are origins after all if they make a script's loss infinite, as the log of a label does. */
  private readonly logsOfMasks = new Map<GraphNode, Origin>();
  private readonly warnings = new Map<string, Verdict["warnings"][number]>();
  /** By slot, for the nodes whose latest outputs are bad. */
  private readonly latestTaints = new Map<GraphNode, (Taint | undefined)[]>();
  private hasSeenBad = false;
  private taintedConditions = 0;
  private failure: OpEvent | undefined;
  private script: RunEnd["script"];

  constructor(
    private readonly seenWrites: SeenWrites,
    private readonly isIgnored: (node: GraphNode) => boolean,
  ) {}

  /** Returns the event as an origin, if it is one. */
  observe(event: DebugEvent): Origin | undefined {
    if (event.kind === "runEnd") return void this.endRun(event);
    if (event.status === "failed") return void this.fail(event);
    const { outputs, writes } = event;
    let origin: Origin | undefined;
    this.masks.observe(event);
    for (let slot = 0; slot < outputs.length; slot++) {
      // A Ref op shows its variable's new value as an output too, so outputs come first.
      if (isBad(outputs[slot])) origin = this.recordTaint(event, outputs[slot], slot, undefined, origin);
    }
    if (!writes && !this.hasSeenBad) return undefined;
    for (const { name, value, isMetric } of writes ?? []) {
      const sink: Sink = { kind: isMetric ? "metric" : "variable", name };
      this.reachByDecisions(this.decisions.around(event), sink);
      if (!isBad(value)) continue;
      origin = this.recordTaint(event, value, 0, name, origin);
      const taint = this.taints.get(value) as Taint;
      this.reach(taint, sink);
      // What is read from a metric is that metric, and no other result.
      if (isMetric) this.taints.set(value, { ...taint, nan: [], inf: [] });
      this.seenWrites.set(value, { ...taint, nan: [], inf: [] });
    }
    if (!this.hasSeenBad) return origin;
    this.carry(event);
    if (hasFlag(event.node.op, "prints") || hasFlag(event.node.op, "logs")) {
      // `Print` hands its first input on, and prints the others.
      for (const value of event.inputs.slice(outputs.length))
        this.reachWith(value, { kind: "print", name: event.node.name });
    }
    this.decisions.observe(event);
    this.watchLoop(event);
    if (!outputs.some(isBad)) this.latestTaints.delete(event.node);
    else
      this.latestTaints.set(
        event.node,
        outputs.map((output) => this.taints.get(output)),
      );
    return origin;
  }

  /** The user's value keeps the origins of the one that it replaces. No op is to blame for what the user added. */
  observeChange(
    replaced: Value | { readonly node: GraphNode; readonly slot: number } | undefined,
    value: Tensor,
  ): void {
    const isOutput = replaced !== undefined && "node" in replaced;
    const old = isOutput ? this.latestTaints.get(replaced.node)?.[replaced.slot] : replaced && this.taintOf(replaced);
    const kinds = kindsIn(value);
    const taint = {
      ...kinds,
      nan: kinds.hasNan && old ? old.nan : [],
      inf: kinds.hasInf && old ? old.inf : [],
      deliberate: kinds.hasNan ? undefined : old?.deliberate,
    };
    if (isBad(value)) this.seenWrites.setChanged(value, taint);
    if (isOutput) this.latestTaints.get(replaced.node)?.splice(replaced.slot, 1, taint);
  }

  /** Whether the run's first origin has done harm, so that nothing later can change the culprit. */
  get isSettled(): boolean {
    const first = this.firstOrigins.values().next().value;
    return first !== undefined && this.harms.isFatal(first);
  }

  /** Whether a value, or the container that it is the handle of, holds what an origin at that node made. */
  carries(value: Value, node: GraphNode): boolean {
    const taint = this.taintOf(value) ?? this.contentsOf(value);
    const decided = this.decisions.of(value).flatMap(({ kind, origins }) => (kind === "tests" ? [] : origins));
    return [...(taint?.nan ?? []), ...(taint?.inf ?? []), ...decided].some((origin) => origin.node === node);
  }

  /** Harm that is less severe than `least` makes no culprit. */
  verdict(least: Severity = Severity.shown): Verdict {
    const reaching = this.harms.origins();
    const ofSeverity = (severity: Severity): Origin[] => reaching.filter((it) => severityOf(it.reaches) === severity);
    const [fatal, shown] = [ofSeverity(Severity.fatal), least <= Severity.shown ? ofSeverity(Severity.shown) : []];
    const [culprit, ...secondary] = [...fatal, ...shown];
    const unreaching = [...this.firstOrigins.values()].filter(({ node }) => !reaching.some((it) => it.node === node));
    return {
      culprit,
      secondary,
      absorbed: this.script?.isPartial ? [] : unreaching,
      inMetrics: ofSeverity(Severity.metric),
      isQuiet: this.script !== undefined && !culprit,
      warnings: [...this.warnings.values()],
      failure: this.failure,
      isComplete: this.hasEnded,
    };
  }

  /** Notes where a bad value came from. `found` is the origin that the event already is, by another output. */
  private recordTaint(
    event: OpEvent,
    value: Value,
    slot: number,
    variable: string | undefined,
    found: Origin | undefined,
  ): Origin | undefined {
    this.hasSeenBad = true;
    const { node } = event;
    const isSource = event.isFed || hasFlag(node.op, "constant");
    const known = isSource ? this.taints.get(value) : this.taintOf(value);
    if (known) {
      this.taints.set(value, known);
      return found;
    }

    const counts = badCountsOf(value);
    const kinds = kindsIn(value);
    // A recording with no counts cannot tell a constant's Inf from NaN, and nearly all such constants are masks.
    const isLogOfMask = this.masks.isLogOfMask(event);
    if (!event.isFed && ((hasFlag(node.op, "constant") && !counts?.nan) || isLogOfMask)) {
      this.taints.set(value, { nan: [], inf: [], hasNan: false, hasInf: true, deliberate: node });
      if (!isLogOfMask || this.isIgnored(node) || this.logsOfMasks.has(node)) return found;
      this.logsOfMasks.set(node, originAt(event, "computed", value, slot));
      return this.logsOfMasks.get(node);
    }

    const sources = this.badSources(event);
    const flow = traceFlow(
      event,
      value,
      sources.map(({ input }) => input),
    );
    const flowing = sources.filter((_, index) => Object.values(flow.passages[index]).includes(true));
    const readsUnseen = flowing.some(({ taint }) => !taint) || (isVariable(node.op) && !event.isFed);
    const [makesNan, makesInf] = readsUnseen ? [kinds.hasNan, kinds.hasInf] : [flow.makesNan, flow.makesInf];
    let taint = {
      ...kinds,
      ...mix(
        sources.map((source) => source.taint),
        flow.passages,
      ),
    };
    if (!makesNan && !makesInf) {
      const isDeliberate = flowing.every((source) => source.taint?.deliberate);
      this.taints.set(value, { ...taint, deliberate: isDeliberate ? flowing[0]?.taint?.deliberate : undefined });
      return found;
    }

    if (!this.isIgnored(node)) {
      const made = hasFlag(node.op, "restores") ? "loaded" : event.hasUnseenInput ? "seen" : "computed";
      const given = event.isLoaded ? "loaded" : "fed";
      const how = event.isFed ? given : isSource ? "constant" : readsUnseen ? "read" : made;
      found ??= originAt(event, how, value, slot, variable);
      if (!this.firstOrigins.has(node)) this.firstOrigins.set(node, found);
      taint = {
        ...taint,
        nan: union(taint.nan, makesNan ? [found] : []),
        inf: union(taint.inf, makesInf ? [found] : []),
      };
    }
    this.taints.set(value, taint);
    return found;
  }

  private taintOf(value: Value): Taint | undefined {
    const known = this.taints.get(value) ?? this.seenWrites.get(value);
    return known ?? ("isJudged" in value && value.isJudged ? { nan: [], inf: [], ...kindsIn(value) } : undefined);
  }

  /** The op's bad inputs, the bad variables that it read, and the containers with bad values that it was handed. */
  private badSources({ inputs, reads = [], upstream = [] }: OpEvent): BadSource[] {
    const hidden = upstream.map((value) => ({ input: kindsIn(value), taint: this.taintOf(value) }));
    const shown = [...new Set([...inputs, ...reads.map(({ value }) => value)])].flatMap((value): BadSource[] => {
      if (!isBad(value)) {
        const taint = this.contentsOf(value);
        return taint ? [{ input: { hasNan: taint.hasNan, hasInf: taint.hasInf }, taint }] : [];
      }
      return [{ input: { value, ...kindsIn(value) }, taint: this.taintOf(value) }];
    });
    return [...shown, ...hidden];
  }

  private contentsOf(value: Value): Taint | undefined {
    const key = containerKey(value);
    return key !== undefined
      ? (this.containers.get(key) ?? this.seenWrites.inTable(key))
      : dtypeOf(value) === "variant"
        ? this.taints.get(value)
        : undefined;
  }

  /** Lets badness into containers, and into the truth values by which an Assert may fail. */
  private carry({ inputs, outputs }: OpEvent): void {
    const keys = inputs.map(containerKey).filter((key) => key !== undefined);
    const carriers = outputs.filter(
      (output) => (dtypeOf(output) === "variant" || dtypeOf(output) === "bool") && !this.taints.has(output),
    );
    if (keys.length === 0 && carriers.length === 0) return;
    const taintsOf = (values: readonly Value[]): Taint[] => values.flatMap((value) => this.taintOf(value) ?? []);
    const stored = taintsOf(inputs.filter((input) => dtypeOf(input) !== "bool"));
    if (stored.length > 0) {
      for (const key of keys) {
        const earlier = this.containers.get(key) ?? this.seenWrites.inTable(key);
        this.containers.set(key, join(earlier ? [...stored, earlier] : stored));
      }
      // A table outlasts the run, so writing to it is like writing to a variable.
      const table = outputs.length === 0 ? containerIn(inputs[0]) : undefined;
      if (table?.kind === "table") {
        this.reach(join(stored), { kind: "variable", name: table.label });
        this.seenWrites.addToTable(table.key, join(stored));
      }
    }
    for (const carrier of carriers) {
      const carried =
        dtypeOf(carrier) === "bool" ? taintsOf(inputs.filter((input) => dtypeOf(input) !== "variant")) : stored;
      if (carried.length > 0) this.taints.set(carrier, join(carried));
    }
  }

  /** A NaN makes `while not converged` endless. It then never reaches a fetch, but it has done harm all the same. */
  private watchLoop({ node, frame, outputs: [output] }: OpEvent): void {
    const caller = frame?.caller?.node;
    const isCondition =
      caller && FLOW_ROLES.get(caller.op) === "while"
        ? caller.attrs.given.cond?.func?.name === frame.name
        : node.op === "LoopCond";
    if (isCondition && caller && output) this.decisions.decideLoop(caller, output);
    const taint = isCondition && output && dtypeOf(output) === "bool" ? this.taints.get(output) : undefined;
    if (taint && ++this.taintedConditions >= ENDLESS_CONDITIONS)
      this.reach(taint, { kind: "loop", name: node.op === "LoopCond" ? node.name : (caller ?? node).name });
  }

  private fail(event: OpEvent): void {
    this.failure = event;
    const { name } = event.node;
    if (!isCheck(event.node.op)) return this.reachByDecisions(this.decisions.around(event), { kind: "failure", name });
    // An Assert's other inputs are only printed.
    for (const input of event.node.op === "Assert" ? event.inputs.slice(0, 1) : event.inputs) {
      this.reach(this.taintOf(input), { kind: "check", name });
    }
  }

  private endRun({ fetches, unfollowed = [], script }: RunEnd): void {
    this.hasEnded = true;
    this.script = script;
    if (!this.hasSeenBad) return;
    this.harms.isSkippedStep = script?.isSkippedStep === true;
    if (script?.isUpdate) this.harms.trainsOnWith = (origin) => !this.decisions.wasTested(origin);
    const sinks = script?.sinks ?? fetches.map((fetch) => ({ ...fetch, kind: "fetch" as const }));
    for (const { kind, name, value } of sinks) this.reachWith(value, { kind, name });
    for (const value of unfollowed) if (isBad(value)) this.reach(this.taintOf(value), { kind: "unrecorded", name: "" });
  }

  private reachWith(value: Value, sink: Sink): void {
    // A truth value has the taint of what it was computed from, which matters only to a check.
    if (isBad(value) || sink.kind === "check") this.reach(this.taintOf(value), sink);
    this.reachByDecisions(this.decisions.of(value), sink);
  }

  private reach(taint: Taint | undefined, sink: Sink): void {
    const log = sink.kind === "loss" && taint?.deliberate && this.logsOfMasks.get(taint.deliberate);
    if (log) this.harms.addCertain(log, sink);
    if (taint?.deliberate && ["fetch", "result", "variable"].includes(sink.kind)) {
      this.warnings.set(`${sink.kind} ${sink.name}`, { constant: taint.deliberate, sink });
    }
    for (const origin of taint ? [...taint.nan, ...taint.inf] : []) {
      this.harms.add(origin, sink);
      this.onHarm?.(origin, sink);
    }
  }

  private reachByDecisions(decisions: readonly Decision[], sink: Sink): void {
    for (const decision of decisions) {
      this.harms.addDecided(decision, sink);
      if (!decision.isGuard && decision.kind !== "tests")
        for (const origin of decision.origins) this.onHarm?.(origin, sink);
    }
  }
}

function containerIn(value: Value): Resource | undefined {
  const handle = value instanceof Tensor && value.dtype === "resource" ? value.handles[0] : undefined;
  return handle && handle.kind !== "variable" ? (handle as Resource) : undefined;
}

function containerKey(value: Value): string | undefined {
  return containerIn(value)?.key;
}
