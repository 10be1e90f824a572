import { Names } from "../../graph/build.js";
import { type Frame, type OpEvent } from "../../graph/events.js";
import type { GraphNode } from "../../graph/graph.js";
import type { NodeDef } from "../../graph/messages.js";
import { shapeToProto, tensorToProto } from "../../graph/tensor-proto.js";
import { KERNELS } from "../../kernels/index.js";
import { DTYPES } from "../../tensor/dtype.js";
import { Tensor } from "../../tensor/tensor.js";
import { isBad, loaded, type Value } from "../../tensor/value.js";
import type { Trace } from "../script/trace.js";

const CALLS = /^(Stateful|Stateless)?(PartitionedCall|If|Case|While)$|^(Reduce|Scan)Dataset$/;

type Definition = Pick<NodeDef, "name" | "op" | "input"> & { attr: object };

function variableBehind(value: Value): string | undefined {
  return value instanceof Tensor && value.dtype === "resource" ? value.handles[0].label : undefined;
}

function iterationPrefix(frame: Frame | undefined): string {
  if (!frame) return "";
  return iterationPrefix(frame.parent) + (frame.iteration === undefined ? "" : `iteration_${frame.iteration}/`);
}

/** Lays a traced run out as one flat graph. What it cannot compute again, such as the batch, becomes a feed. */
export class CapsuleGraph {
  readonly nodes: Definition[] = [];
  readonly feeds: Definition[] = [];
  readonly init: string[] = [];
  readonly fetches: string[] = [];
  readonly losses: string[] = [];
  /** The script's node behind each of ours. */
  readonly originals = new Map<string, GraphNode>();
  /** The other way round, for each execution. */
  readonly madeFor = new Map<OpEvent, string[]>();
  /** Op types that the embedded executor lacks. Their outputs are fed. */
  readonly unsupported = new Set<string>();
  private readonly names = new Names();
  private readonly producers = new Map<Value, string>();
  private readonly makers = new Map<Value, string>();
  private readonly handles = new Map<string, string>();
  private readonly references = new Set<string>();
  private readonly lastUsers = new Map<string, string>();
  private stored = new Map<string, Value>();

  static async of(trace: Trace): Promise<CapsuleGraph> {
    const graph = new CapsuleGraph();
    for (const { record, event } of trace.ops) {
      if (record.variables) graph.stored = new Map(trace.named(record.variables).map((it) => [it.name, it.value]));
      if (/^Variable(V2)?$/.test(event.node.op)) graph.references.add(event.node.name);
      if (!record.isArgument) await graph.addOp(event, record.isRecorded === true);
    }
    for (const { value } of trace.fetches) graph.fetch(value);
    for (const { kind, value } of trace.ending?.sinks ?? [])
      if (kind === "loss" && isBad(value)) graph.losses.push(...graph.fetch(value));
    return graph;
  }

  /** The ops that no other needs. */
  get targets(): string[] {
    const needed = new Set(this.nodes.flatMap(({ input }) => input.map((name) => name.replace(/^\^|:\d+$/g, ""))));
    return [...this.originals.keys()].filter((name) => !needed.has(name));
  }

  /** The first tensor to hold a value. Others may hand it on later. */
  makerOf(value: Value): string | undefined {
    return this.makers.get(value);
  }

  private note(name: string, event: OpEvent): void {
    this.originals.set(name, event.node);
    this.madeFor.set(event, [...(this.madeFor.get(event) ?? []), name]);
  }

  private give(value: Value, tensor: string): void {
    this.producers.set(value, tensor);
    if (!this.makers.has(value)) this.makers.set(value, tensor);
  }

  private fetch(value: Value): string[] {
    const producer = this.producers.get(value);
    if (producer && !this.fetches.includes(producer)) this.fetches.push(producer);
    return producer ? [producer] : [];
  }

  private async addOp(event: OpEvent, isRecorded: boolean): Promise<void> {
    const { node, outputs } = event;
    if (CALLS.test(node.op) && event.status === "done" && !isRecorded) return;
    if (node.op === "NoOp" || (node.op === "Identity" && variableBehind(outputs[0]) !== undefined)) return;
    const wanted = iterationPrefix(event.frame) + node.name;
    const isSource = node.op === "Const" || isRecorded || event.isFed;
    if (!isSource && !KERNELS.has(node.op)) this.unsupported.add(node.op);

    const input: (string | undefined)[] = [];
    if (!isSource && KERNELS.has(node.op))
      for (const [index, value] of event.inputs.entries())
        input.push(await this.inputFor(value, node.inputs[index].node));
    if (isSource || !KERNELS.has(node.op) || input.includes(undefined)) {
      for (const value of outputs) {
        const name = this.producers.has(value) ? undefined : await this.addValue(wanted, value, node.op === "Const");
        if (name) this.note(name, event);
      }
      // A write that cannot be repeated must not make its bad inputs look harmless.
      if (event.writes) event.inputs.filter(isBad).forEach((value) => this.fetch(value));
      return;
    }

    // Each variable is read and written in the order in which the script did it.
    const variables = event.inputs.map(variableBehind).filter((name) => name !== undefined);
    const after = new Set(variables.flatMap((variable) => this.lastUsers.get(variable) ?? []));
    const name = this.add(
      wanted,
      node.op,
      [...(input as string[]), ...[...after].map((it) => `^${it}`)],
      node.def.attr,
    );
    for (const variable of variables) this.lastUsers.set(variable, name);
    outputs.forEach((value, slot) => this.give(value, `${name}:${slot}`));
    this.note(name, event);
  }

  private async inputFor(value: Value, name: string): Promise<string | undefined> {
    const variable = variableBehind(value);
    if (variable !== undefined) return this.handles.get(variable) ?? this.addVariable(variable);
    if (!this.producers.has(value)) await this.addValue(name, value, false);
    return this.producers.get(value);
  }

  private async addValue(wanted: string, value: Value, isConstant: boolean): Promise<string | undefined> {
    const tensor = await loaded(value);
    if (!(tensor instanceof Tensor) || tensor.dtype === "resource") return undefined;
    const dtype = { type: DTYPES[tensor.dtype].code };
    const constant = { dtype, value: { tensor: tensorToProto(tensor) } };
    const name = isConstant
      ? this.add(wanted, "Const", [], constant)
      : this.add(wanted, "Placeholder", [], { dtype, shape: { shape: shapeToProto(tensor.shape) } });
    if (!isConstant) this.feeds.push({ name, op: "Const", input: [], attr: constant });
    this.give(value, `${name}:0`);
    return name;
  }

  private async addVariable(variable: string): Promise<string | undefined> {
    const value = this.stored.get(variable);
    const tensor = value && (await loaded(value));
    if (!(tensor instanceof Tensor)) return undefined;
    const dtype = { type: DTYPES[tensor.dtype].code };
    const isReference = this.references.has(variable);
    const handle = this.add(variable, isReference ? "VariableV2" : "VarHandleOp", [], {
      dtype,
      shape: { shape: shapeToProto(tensor.shape) },
      shared_name: { s: Buffer.from(variable) },
    });
    const saved = this.add(`${variable}/saved`, "Const", [], { dtype, value: { tensor: tensorToProto(tensor) } });
    const [op, attr] = isReference ? ["Assign", { T: dtype }] : ["AssignVariableOp", { dtype }];
    this.init.push(this.add(`${variable}/restore`, op, [handle, saved], attr));
    this.handles.set(variable, handle);
    return handle;
  }

  private add(wanted: string, op: string, input: string[], attr: object): string {
    const name = this.names.fresh(wanted.replace(/[^\w./>-]/g, "_"));
    this.nodes.push({ name, op, input, attr });
    return name;
  }
}
