import { Attrs } from "../graph/attrs.js";
import { attrValue, Names } from "../graph/build.js";
import type { AttrValue, NodeDef } from "../graph/messages.js";
import { type AttrSignature, opSignature, type OpSignature } from "../graph/ops/op-registry.js";
import { portsOf } from "../graph/ports.js";
import { tensorToProto } from "../graph/tensor-proto.js";
import { type DType, DTYPES } from "../tensor/dtype.js";
import { isFullShape, type PartialShape, sameShape } from "../tensor/shape.js";
import { Tensor } from "../tensor/tensor.js";

/** A tensor of a graph. Each tensor has one such object. */
export interface Term {
  /** As a node's input names it. */
  readonly name: string;
  readonly dtype: DType;
  readonly shape?: PartialShape;
}

/** A node, with its tensors. */
export interface Operation {
  readonly name: string;
  readonly op: string;
  readonly attrs: Attrs;
  readonly inputs: readonly Term[];
  readonly outputs: readonly Term[];
}

/** A number becomes a constant of the type that the op takes there. */
export type Operand = Term | number | readonly number[];

/** Those that the op does not declare are dropped, so a forward op's attributes can be handed on whole. */
export type AttrSettings = Readonly<Record<string, AttrValue | boolean | number | string>>;

/** Makes nodes, and fills in their type and count attributes from their inputs. */
export class Builder {
  readonly nodes: NodeDef[] = [];
  readonly operations: Operation[] = [];

  constructor(
    /** The name scope of the next nodes. */
    public scope: string,
    private readonly names = new Names(),
  ) {}

  op(op: string, operands: readonly Operand[], settings?: AttrSettings): Term {
    return this.outputsOf(op, operands, settings)[0];
  }

  outputsOf(op: string, operands: readonly Operand[], settings: AttrSettings = {}): Term[] {
    const signature = opSignature(op) as OpSignature;
    const attr: Record<string, AttrValue> = {};
    for (const declared of signature.attrs) {
      if (Object.hasOwn(settings, declared.name)) attr[declared.name] = encode(settings[declared.name], declared);
    }
    const lists = signature.inputs.flatMap(({ numberAttr }) => numberAttr ?? []);
    const listed = operands.length - signature.inputs.length + lists.length;
    for (const numberAttr of lists) attr[numberAttr] = attrValue({ i: listed / lists.length });
    const attrs = new Attrs(op, attr);
    const ports = portsOf(signature.inputs, attrs);
    const inputs = operands.map((operand, index) => {
      if (isTerm(operand)) return operand;
      const { typeAttr } = ports[index].arg;
      const twin = operands.find((other, at) => typeAttr && isTerm(other) && ports[at].arg.typeAttr === typeAttr);
      return this.constant(operand, (twin as Term | undefined)?.dtype ?? ports[index].dtype ?? "int32");
    });
    ports.forEach(({ arg: { typeAttr } }, index) => {
      if (typeAttr) attr[typeAttr] = attrValue({ type: DTYPES[inputs[index].dtype].code });
    });

    const name = this.names.fresh(`${this.scope}/${op}`);
    const outputs = portsOf(signature.outputs, attrs).map(({ dtype }, slot) => ({
      name: slot === 0 ? name : `${name}:${slot}`,
      dtype: dtype as DType,
    }));
    this.nodes.push({ name, op, input: inputs.map((input) => input.name), device: "", attr });
    this.operations.push({ name, op, attrs, inputs, outputs });
    return outputs;
  }

  constant(value: number | readonly number[], dtype: DType): Term {
    const tensor = typeof value === "number" ? Tensor.scalar(dtype, value) : Tensor.of(dtype, value);
    return this.op("Const", [], { dtype, value: attrValue({ tensor: tensorToProto(tensor) }) });
  }

  add(a: Operand, b: Operand): Term {
    return this.op("AddV2", [a, b]);
  }

  sub(a: Operand, b: Operand): Term {
    return this.op("Sub", [a, b]);
  }

  /** Multiplies from left to right. */
  mul(first: Operand, second: Operand, ...more: Operand[]): Term {
    return more.reduce<Term>((product, factor) => this.op("Mul", [product, factor]), this.op("Mul", [first, second]));
  }

  div(a: Operand, b: Operand): Term {
    return this.op("RealDiv", [a, b]);
  }

  neg(x: Term): Term {
    return this.op("Neg", [x]);
  }

  square(x: Term): Term {
    return this.op("Square", [x]);
  }

  zerosLike(x: Term): Term {
    return this.op("ZerosLike", [x]);
  }

  cast(x: Term, dtype: DType): Term {
    return x.dtype === dtype ? x : this.op("Cast", [x], { DstT: dtype });
  }

  /** Of a variable's handle, the variable's shape. */
  shape(x: Term): Term {
    return this.op(x.dtype === "resource" ? "VariableShape" : "Shape", [x]);
  }

  reshapeLike(x: Term, model: Term): Term {
    return this.op("Reshape", [x, this.shape(model)]);
  }

  /** Sums a gradient over the axes along which `input` was broadcast to make `output`. */
  unbroadcast(gradient: Term, input: Term, output?: Term): Term {
    if (isFullShape(input.shape) && isFullShape(output?.shape) && sameShape(input.shape, output.shape)) return gradient;
    const shape = this.shape(input);
    const axes = this.op("BroadcastGradientArgs", [shape, this.shape(gradient)]);
    return this.op("Reshape", [this.op("Sum", [gradient, axes]), shape]);
  }
}

function isTerm(operand: Operand): operand is Term {
  return typeof operand === "object" && "name" in operand;
}

function encode(setting: AttrSettings[string], { type }: AttrSignature): AttrValue {
  if (typeof setting === "object") return setting;
  if (type === "type") return attrValue({ type: DTYPES[setting as DType].code });
  if (typeof setting === "string") return attrValue({ s: Buffer.from(setting) });
  return attrValue({ [typeof setting === "boolean" ? "b" : type === "float" ? "f" : "i"]: setting });
}
