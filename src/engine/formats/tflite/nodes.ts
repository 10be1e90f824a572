/** Turns a subgraph's operators and tensors into nodes. A node is named after the first tensor that it makes. */
import { nodeDef } from "../../graph/build.js";
import { type Endpoint, formatEndpoint } from "../../graph/graph.js";
import type { NodeDef } from "../../graph/messages.js";
import { UserError } from "../../support/errors.js";
import { DTYPES, isInteger } from "../../tensor/dtype.js";
import { rawRange } from "../../tensor/quantized.js";
import { type Shape, sizeOf } from "../../tensor/shape.js";
import { contentOf } from "./constants.js";
import { isFlexOp, readCustomOp } from "./custom-ops.js";
import { nameTensors, type UniqueNames } from "./names.js";
import { type AttrFields, readOptions, textAttr } from "./options.js";
import type { LiteOperator, LiteTensor, Subgraph } from "./schema.js";
import { Damage } from "./table.js";

/** Ops that call a subgraph, which may keep state. */
const CALLS = new Set(["IF", "WHILE", "STABLEHLO_COMPOSITE"]);
const MAX_ZERO_POINT = 2 ** 31;

export interface SubgraphContext {
  readonly names: UniqueNames;
  /** Set for a subgraph that is called, whose inputs are then arguments. */
  readonly functionName?: string;
  functionOf(index: number): string;
  /** Whether any subgraph of the model has variables or tables. */
  readonly hasState: boolean;
}

export class SubgraphNodes {
  readonly nodes: NodeDef[] = [];
  readonly tensorNames: ReadonlyMap<LiteTensor, string>;
  /** The CALL_ONCE nodes, which give variables and tables their first values. */
  readonly initializers: string[] = [];
  /** The last node that reads or changes state. Each waits for the one before it, as they run in the file's order. */
  lastEffect: string | undefined;
  private readonly endpoints = new Map<LiteTensor, Endpoint>();

  constructor(
    readonly subgraph: Subgraph,
    private readonly context: SubgraphContext,
  ) {
    this.tensorNames = nameTensors(subgraph, context.names);
    if (new Set(subgraph.inputs).size < subgraph.inputs.length) throw new Damage("a subgraph lists an input twice");
    for (const input of subgraph.inputs) this.addInput(input);
    for (const operator of subgraph.operators) this.addOperator(operator);
    for (const output of subgraph.outputs) this.referenceTo(output);
  }

  nameOf(tensor: LiteTensor): string {
    return this.tensorNames.get(tensor) as string;
  }

  /** As `node:slot`. A constant or a variable gets its node when it is first read. */
  referenceTo(tensor: LiteTensor): string {
    return formatEndpoint(this.endpoints.get(tensor) ?? this.addSource(tensor));
  }

  private addInput(tensor: LiteTensor): void {
    if (this.context.functionName !== undefined) this.endpoints.set(tensor, { node: this.nameOf(tensor), slot: 0 });
    else
      this.add("Placeholder", [], [tensor], { ...typeOf(tensor), shape: { shape: shapeFields(tensor.declaredShape) } });
  }

  private addSource(tensor: LiteTensor): Endpoint {
    const shape = shapeFields(tensor.shape);
    const name = this.nameOf(tensor);
    if (tensor.isVariable) {
      const shared = [this.context.functionName ?? [], name].flat().join("/");
      this.add("VarHandleOp", [], [tensor], { ...typeOf(tensor), shape: { shape }, shared_name: textAttr(shared) });
    } else if (tensor.data.length > 0 || sizeOf(tensor.shape) === 0) {
      const value = { tensor: { dtype: DTYPES[tensor.dtype].code, tensor_shape: shape, ...contentOf(tensor) } };
      this.add("Const", [], [tensor], { ...typeOf(tensor), value });
    } else {
      throw new Damage(`"${name}" is read, but it has no data and no earlier op computes it`);
    }
    return { node: name, slot: 0 };
  }

  private addOperator(operator: LiteOperator): void {
    const { inputs, outputs, intermediates } = operator;
    const { op, attrs } =
      operator.op === "CUSTOM"
        ? readCustomOp(operator)
        : { op: operator.op, attrs: readOptions(operator, this.context.functionOf) };
    const absent = inputs.flatMap((input, index) => (input ? [] : [index]));
    if (absent.length > 0) attrs.absent_inputs = { list: { i: absent } };
    if (!isFlexOp(operator)) attrs.Tout = { list: { type: outputs.map(({ dtype }) => DTYPES[dtype].code) } };
    attrs._output_shapes = { list: { shape: outputs.map(({ declaredShape }) => shapeFields(declaredShape)) } };
    if (intermediates.some(({ scales }) => scales.length > 0)) {
      attrs.intermediate_scales = { list: { f: intermediates.map(({ scales }) => scales[0] ?? 0) } };
      attrs.intermediate_zero_points = { list: { i: intermediates.map(({ zeroPoints }) => zeroPoints[0] ?? 0) } };
    }

    const references = inputs.flatMap((input) => (input ? [this.referenceTo(input)] : []));
    const hasEffect = inputs.some((input) => input && holdsState(input)) || (CALLS.has(op) && this.context.hasState);
    if (hasEffect && this.lastEffect !== undefined) references.push(`^${this.lastEffect}`);
    const name = this.add(op, references, outputs, attrs, isFlexOp(operator));
    if (hasEffect) this.lastEffect = name;
    if (op === "CALL_ONCE") this.initializers.push(name);
  }

  private add(op: string, input: string[], outputs: readonly LiteTensor[], attrs: AttrFields, isPlain = false): string {
    const names = outputs.map((tensor) => this.nameOf(tensor));
    const name = names[0] ?? this.context.names.take(op);
    for (const [slot, tensor] of outputs.entries()) {
      if (this.endpoints.has(tensor)) throw new Damage(`"${names[slot]}" gets its value in two places`);
      this.endpoints.set(tensor, { node: name, slot });
    }
    const attr = {
      ...attrs,
      ...(isPlain ? {} : quantizationOf(outputs)),
      _other_outputs: { list: { s: names.slice(1).map((text) => Buffer.from(text)) } },
    };
    this.nodes.push(nodeDef(name, op, input, attr));
    return name;
  }
}

export function holdsState({ dtype, isVariable }: LiteTensor): boolean {
  return isVariable || dtype === "resource";
}

function typeOf({ dtype }: LiteTensor): AttrFields {
  return { dtype: { type: DTYPES[dtype].code } };
}

function shapeFields(shape: Shape): object {
  return { dim: shape.map((size) => ({ size })) };
}

/** Old converters gave scales to float tensors too, and a scale of 0 to plain integers. */
function isQuantized({ dtype, scales }: LiteTensor): boolean {
  return isInteger(dtype) && scales.some((scale) => scale !== 0);
}

/** The attributes that `declaredQuantization` reads. */
function quantizationOf(outputs: readonly LiteTensor[]): AttrFields {
  outputs.forEach(checkQuantization);
  if (!outputs.some(isQuantized)) return {};
  const [{ scales, zeroPoints, shape, quantizedDimension }] = outputs;
  if (outputs.length > 1 || scales.length === 1) {
    return {
      scale: { list: { f: outputs.map((output) => (isQuantized(output) ? output.scales[0] : 0)) } },
      zero_point: { list: { i: outputs.map((output) => output.zeroPoints[0] ?? 0) } },
    };
  }
  // Some converters gave a bias the dimension of its filter.
  const axis = shape.length === 1 ? 0 : quantizedDimension;
  if (shape[axis] !== scales.length) throw new Damage(`the scales of "${outputs[0].name}" do not fit its shape`);
  return {
    scale: { list: { f: scales } },
    zero_point: { list: { i: new Set(zeroPoints).size > 1 ? zeroPoints : [zeroPoints[0] ?? 0] } },
    quantized_dimension: { i: axis },
  };
}

function checkQuantization(tensor: LiteTensor): void {
  const { name, dtype, scales, zeroPoints } = tensor;
  if (tensor.hasOtherQuantization)
    throw new UserError(`"${name}" is quantized in blocks or in a custom way, which TensorStep cannot read.`);
  if (!isQuantized(tensor)) return;
  const span = Math.min(MAX_ZERO_POINT, 2 * rawRange(dtype)[1] + 2);
  if (!scales.every((scale) => scale >= 0 && scale < Infinity) || zeroPoints.some((zero) => Math.abs(zero) > span))
    throw new Damage(`"${name}" has an impossible scale or zero point`);
}
