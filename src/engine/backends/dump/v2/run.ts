/** Plays one run of a Debugger V2 dump: its eager ops, and the call with everything that ran inside it. */
import type { TracedGraph } from "../../../formats/dump/v2-dump.js";
import { type Execution, isCall } from "../../../formats/dump/v2-streams.js";
import { badCountsOf, isAbsent, isBad, NOT_RECORDED, type Value } from "../../../tensor/value.js";
import type { DebugEvent, Frame, NamedValue, OpEvent, RunEnd } from "../../../graph/events.js";
import { type FlatRecord, orderFirings } from "../../recorded/flat-order.js";
import { FlatPlayer } from "../../recorded/flat-run.js";
import { NO_VALUES, suspectsIn } from "../../recorded/unseen.js";
import { type Activation, outermost } from "./activations.js";
import { type Cut, isDatasetFunction } from "./cutter.js";
import { FunctionPlayer, handleOf, type Outcome } from "./function.js";
import type { Stage } from "./stage.js";

/** Python's constants are not recorded. An Inf that one of these ops took from one was written on purpose. */
const MASK_MAKERS = /^(Fill|Select|SelectV2|PadV2|MatrixDiagV\d|BroadcastTo)$/;

/** The same whether the run is played or skimmed. */
const END_INDEX = Number.MAX_SAFE_INTEGER - 1;

const IDS_PER_WORKER = 2 ** 41;

export interface EagerContext {
  valuesOf(execution: Execution): readonly Value[];
  /** Dumps record no variable's name, so it goes by the id of its handle. */
  variableName(id: number): string;
}

export class RunPlayer {
  private readonly fetches: NamedValue[] = [];

  constructor(
    private readonly stage: Stage,
    private readonly cut: Cut,
    private readonly eager: EagerContext,
  ) {}

  *play(): Generator<DebugEvent, void> {
    const { cut } = this;
    const hasCall = cut.executions.some(isCall);
    for (const execution of cut.executions) {
      if (isCall(execution)) {
        yield* this.playStrays(isDatasetFunction);
        yield* this.call(execution);
        continue;
      }
      if (cut.traces.length > 0)
        yield* this.playStrays((graph) => !hasCall || isDatasetFunction(graph), execution.time);
      yield this.compute(execution);
    }
    yield* this.playStrays(isDatasetFunction);
    yield* this.playStrays(() => true);
    yield this.end();
  }

  /** Goes straight to the end. The eager ops and calls are still gone through, since later runs use their outputs. */
  skim(): RunEnd {
    for (const execution of this.cut.executions) {
      if (isCall(execution)) this.endCall(execution, this.argumentsOf(execution), undefined);
      else this.compute(execution);
    }
    return this.end();
  }

  private end(): RunEnd {
    const { run, loose } = this.stage;
    return { kind: "runEnd", run, index: END_INDEX, fetches: this.fetches, unfollowed: [...loose] };
  }

  private inputsOf({ inputIds }: Execution, isHandle: (input: number) => boolean): Value[] {
    const inputs = inputIds.map((id, input) =>
      isHandle(input) ? handleOf(this.eager.variableName(id)) : this.stage.memory.eagerTensor(this.keyOf(id)),
    );
    if (this.stage.loose.size > 0) this.stage.find(inputs.flatMap(suspectsIn));
    return inputs;
  }

  /** Each worker counts its tensors from 0. A map is fastest with keys that differ in their low bits. */
  private keyOf(id: number): number {
    return id + this.stage.thread * IDS_PER_WORKER;
  }

  private keep({ outputIds }: Execution, outputs: readonly Value[]): void {
    outputIds.forEach((id, slot) => this.stage.memory.keepEagerTensor(this.keyOf(id), outputs[slot]));
  }

  /** Where some outputs have no entry, nothing says which. */
  private recordedOutputs(execution: Execution): readonly Value[] {
    const values = this.eager.valuesOf(execution);
    return values.length === execution.outputIds.length ? values : NO_VALUES;
  }

  private compute(execution: Execution): OpEvent {
    const { stage } = this;
    const facts = stage.plans.ofExecution(execution);
    const inputs = this.inputsOf(execution, (input) => input === 0 && facts.access !== undefined);
    const recorded = this.recordedOutputs(execution);
    const outputs = execution.outputIds.map((id, slot) => {
      if (execution.type === "VarHandleOp") {
        const variable = this.eager.variableName(id);
        stage.factsOn(variable).maker = facts.node;
        return handleOf(variable);
      }
      return (recorded[slot] ?? NOT_RECORDED) === NOT_RECORDED ? stage.unseenOutput(facts, inputs) : recorded[slot];
    });
    const event = stage.complete(stage.event(facts, undefined, inputs, outputs), facts);
    this.keep(execution, outputs);
    const suspects = outputs.flatMap(suspectsIn);
    const isMask = (value: Value): boolean =>
      MASK_MAKERS.test(execution.type) && !badCountsOf(value)?.nan && stage.suspectsOf(facts, inputs).length === 0;
    // Python may look at any tensor, so one that no op takes is not known to be harmless.
    stage.lose(suspects.filter((value) => !isMask(value)));
    return event;
  }

  private argumentsOf(call: Execution): Value[] {
    const parameters = call.graph && this.stage.plans.ofFunction(call.graph).parameters;
    const fits = parameters?.length === call.inputIds.length;
    return this.inputsOf(call, (input) => fits && parameters[input].isHandle);
  }

  private *call(execution: Execution): Generator<OpEvent, void> {
    const { stage } = this;
    const { graph, inputIds } = execution;
    const facts = stage.plans.ofExecution(execution);
    const plan = graph && stage.plans.ofFunction(graph);
    const fits = plan?.parameters.length === inputIds.length;
    const inputs = this.argumentsOf(execution);
    const hasTraces = this.cut.traces.some(({ probe }) => !isDatasetFunction(probe.op.graph));
    const frame = stage.frame(plan?.name ?? execution.type, undefined, facts, inputs);
    let outcome: Outcome | undefined;
    if (graph && hasTraces) {
      const activation = stage.pool.peek(graph) ?? { graph, traces: [], start: 0, nextStart: Infinity };
      const given = { exact: fits ? inputs : undefined, likely: inputs.flatMap(suspectsIn), areFed: true };
      outcome = yield* new FunctionPlayer(stage, activation, frame, given).play();
    }
    yield* this.playStrays(() => true, Infinity, frame);
    yield this.endCall(execution, inputs, outcome);
  }

  private endCall(execution: Execution, inputs: readonly Value[], outcome: Outcome | undefined): OpEvent {
    const { stage } = this;
    const { outputIds } = execution;
    const facts = stage.plans.ofExecution(execution);
    const recorded = this.recordedOutputs(execution);
    const results = outcome?.results.length === outputIds.length ? outcome.results : NO_VALUES;
    const outputs = outputIds.map((_, slot) => {
      const [result, own] = [results[slot], recorded[slot] ?? NOT_RECORDED];
      return result && (isAbsent(own) || (isBad(own) && isBad(result))) ? result : own;
    });
    const event = stage.event(facts, undefined, inputs, outputs);
    if (outputs.some(isBad)) {
      event.upstream = [...(outcome?.suspects ?? []), ...(results.length > 0 ? [] : stage.loose)];
      event.hasUnseenInput = true;
      stage.noteBad(outputs);
    }
    if (results.length === 0) stage.lose(outcome?.suspects ?? inputs.flatMap(suspectsIn));
    stage.lose(outputs.filter(isAbsent).flatMap(suspectsIn));
    this.keep(execution, outputs);
    outputs.forEach((value, slot) => this.fetches.push({ name: `${facts.node.name}:${slot}`, value }));
    return event;
  }

  /** Plays the activations whose callers are not known. */
  private *playStrays(
    isWanted: (graph: TracedGraph) => boolean,
    limit = Infinity,
    frame?: Frame,
  ): Generator<OpEvent, void> {
    const { stage } = this;
    for (let activation; (activation = outermost(stage.pool.waiting(isWanted, limit))[0]);) {
      const { graph } = activation;
      if (graph.depth === 0 && !graph.name && graph.ops.some(({ type }) => type)) {
        yield* this.playSession(activation);
        continue;
      }
      const isInput = isDatasetFunction(graph);
      const likely = isInput ? [...stage.datasetResults] : frame ? [...stage.loose].slice(0, 32) : NO_VALUES;
      const areFed = !frame && !this.cut.isHeadless && likely.length === 0;
      const { suspects } = yield* new FunctionPlayer(stage, activation, frame, { likely, areFed }).play();
      stage.lose(suspects);
      if (isInput && stage.datasetResults.length < 32) stage.datasetResults.push(...suspects);
    }
  }

  private *playSession({ graph }: Activation): Generator<OpEvent, void> {
    const { stage } = this;
    for (let activation; (activation = stage.pool.peek(graph));) stage.pool.take(activation);
    const plan = stage.plans.ofSession(graph);
    const records = this.cut.traces.flatMap((trace): FlatRecord[] => {
      const { op, slot } = trace.probe;
      const vertex = op.graph === graph ? plan.vertex(op.name) : undefined;
      return vertex ? [{ vertex, slot, time: trace.time, read: () => stage.valueOf(trace) }] : [];
    });
    const run = { ...orderFirings(plan, records, false), plan, number: stage.run, thread: stage.thread };
    const end = yield* new FlatPlayer(run, stage.memory).play(stage.index);
    stage.index = end.index;
    stage.lose(end.unfollowed ?? []);
  }
}
