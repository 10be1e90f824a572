import { Attrs } from "../../graph/attrs.js";
import type { AttrValue } from "../../graph/messages.js";
import { asOutput, declaredQuantization } from "../../graph/quantization.js";
import { buildMessage, graphSchema } from "../../graph/schema.js";
import { OpError, UnsupportedError } from "../../support/errors.js";
import { plural } from "../../support/wording.js";
import type { Work } from "../../support/work.js";
import type { DType } from "../../tensor/dtype.js";
import { type Quantization, QuantizedTensor, rawOf } from "../../tensor/quantized.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Kernel, OpContext, Outputs } from "../kernel.js";

/** A result for a quantized output is its raw integers, or floats that are then rounded to it. */
export type LiteKernel = (op: Operation) => Outputs | Work<Outputs>;
export type LiteKernels = Readonly<Record<string, LiteKernel>>;

/** Attribute values in protobufjs's JSON form. */
export type AttrFields = Readonly<Record<string, object>>;

/** What is worked out once for a node. None of it changes what a kernel gives. */
interface NodeCache {
  readonly dtypes: readonly DType[];
  readonly absent: readonly number[];
  readonly prepared: Map<string, { readonly basis: readonly unknown[]; readonly value: unknown }>;
}

function newCache(attrs: Attrs): NodeCache {
  const absent = attrs.has("absent_inputs") ? attrs.ints("absent_inputs") : [];
  return { dtypes: attrs.types("Tout"), absent, prepared: new Map() };
}

/** A node's attributes for a TensorFlow op: those of the same names, and `fields`. */
export function attrsFor(op: string, attrs: Attrs, fields: AttrFields = {}): Attrs {
  const added = Object.entries(fields).map(([name, value]) => [name, buildMessage(graphSchema("AttrValue"), value)]);
  return new Attrs(op, { ...attrs.given, ...(Object.fromEntries(added) as Record<string, AttrValue>) });
}

export function* finished(result: Outputs | Work<Outputs>): Work<readonly Tensor[]> {
  const outputs = result instanceof Tensor || Array.isArray(result) ? result : yield* result as Work<Outputs>;
  return outputs instanceof Tensor ? [outputs] : (outputs as readonly Tensor[]);
}

/** One execution of a TensorFlow Lite op. Inputs go by their places in the file, where some may be absent. */
export class Operation {
  private readonly cache: NodeCache;
  private readonly placed: readonly (Tensor | undefined)[];

  constructor(
    /** Those that are there. */
    readonly inputs: readonly Tensor[],
    readonly attrs: Attrs,
    readonly context: OpContext,
    private readonly tensorflow: ReadonlyMap<string, Kernel>,
  ) {
    this.cache = attrs.derived(newCache);
    this.placed = this.cache.absent.reduce<readonly (Tensor | undefined)[]>(
      (placed, index) => placed.toSpliced(index, 0, undefined),
      inputs,
    );
  }

  optional(index: number): Tensor | undefined {
    return this.placed[index];
  }

  input(index: number): Tensor {
    const input = this.placed[index];
    if (!input) throw new OpError(`Input ${index} is missing`);
    return input;
  }

  /** An input that must be quantized, with one scale. */
  quantized(index: number): QuantizedTensor {
    const input = this.input(index);
    if (input instanceof QuantizedTensor && input.quantization.scales.length === 1) return input;
    throw new OpError(`Input ${index} must be quantized with one scale, but is ${rawOf(input).dtype} without`);
  }

  /** Whether it computes with integers that stand for real values. */
  get isQuantized(): boolean {
    return this.inputs[0] instanceof QuantizedTensor && declaredQuantization(this.attrs, 0) !== undefined;
  }

  /** Of the first output, as the file has it. */
  get dtype(): DType {
    return this.cache.dtypes[0];
  }

  get output(): Quantization {
    const quantization = declaredQuantization(this.attrs, 0);
    if (!quantization) throw new OpError("The output must be quantized, but has no scale");
    return quantization;
  }

  /** What `make` gives. It is kept for the node while the inputs' quantization and all of `basis` stay the same. */
  prepared<Value>(purpose: string, make: () => Value, ...basis: unknown[]): Value {
    for (const input of this.inputs) if (input instanceof QuantizedTensor) basis.push(input.quantization);
    const kept = this.cache.prepared.get(purpose);
    if (kept?.basis.length === basis.length && kept.basis.every((item, index) => item === basis[index]))
      return kept.value as Value;
    const value = make();
    this.cache.prepared.set(purpose, { basis, value });
    return value;
  }

  /** Runs TensorFlow's kernel for an op. `fields` must depend on the node alone. */
  call(op: string, inputs: readonly Tensor[], fields?: () => AttrFields): Work<readonly Tensor[]> {
    const attrs = this.prepared(op, () => attrsFor(op, this.attrs, fields?.()));
    return finished((this.tensorflow.get(op) as Kernel)(inputs, attrs, this.context));
  }

  *callForOne(op: string, inputs: readonly Tensor[], fields?: () => AttrFields): Work<Tensor> {
    return (yield* this.call(op, inputs, fields))[0];
  }

  *run(kernel: LiteKernel): Work<Outputs> {
    const { dtypes } = this.cache;
    const results = yield* finished(kernel(this));
    if (results.length !== dtypes.length)
      throw new OpError(`It gives ${plural(results.length, "output")}, but the file lists ${dtypes.length}`);
    return results.map((result, slot) => {
      const output = asOutput(this.attrs, slot, result);
      const { dtype } = rawOf(output);
      if (dtype === dtypes[slot]) return output;
      throw new UnsupportedError(`it has no kernel that gives ${dtypes[slot]} for these inputs, only ${dtype}.`);
    });
  }
}
