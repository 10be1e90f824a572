import { OpError } from "../support/errors.js";
import { Resident } from "../simd/resident.js";
import type { ScanFlags } from "../simd/routines.js";
import { MIN_SCANNED_LENGTH, scanFlagsOf } from "../simd/scan-flags.js";
import { formatBytes } from "../support/wording.js";
import { type DType, isBigInt, isComplex, isFloat, kindOf, lanesOf, rounderOf } from "./dtype.js";
import { formatShape, type Shape, sizeOf } from "./shape.js";

export type FloatArray = Float32Array | Float64Array;
export type NumberArray = FloatArray | Int8Array | Int16Array | Int32Array | Uint8Array | Uint16Array | Uint32Array;
export type BigIntegerArray = BigInt64Array | BigUint64Array;

/** An element of a resource or variant tensor. It is immutable, like the tensor around it. */
export interface Handle {
  /** What it is, such as `variable` or `TensorList`. */
  readonly kind: string;
  /** What the debugger shows after the kind, such as a variable's name. */
  readonly label: string;
}

export type TensorData = NumberArray | BigIntegerArray | string[] | Handle[];
export type Element = number | bigint | string | Handle;

/** The largest tensor that is allocated. Larger ones are refused at once. */
const MAX_TENSOR_BYTES = 2 ** 32 - 1;
const MAX_ELEMENTS = 2 ** 31 - 1;
const MAX_OBJECT_ELEMENTS = 2 ** 25;

// float16 and bfloat16 values are held exactly in float32, so one kernel serves all three.
const ARRAY_TYPES = {
  float16: Float32Array,
  bfloat16: Float32Array,
  float32: Float32Array,
  float64: Float64Array,
  complex64: Float32Array,
  complex128: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  qint8: Int8Array,
  qint16: Int16Array,
  qint32: Int32Array,
  quint8: Uint8Array,
  quint16: Uint16Array,
} as const;

function tooLarge(dtype: DType, shape: Shape, reason: string): OpError {
  return new OpError(`A ${dtype}${formatShape(shape)} tensor is too large to allocate: ${reason}`);
}

/** Zeroed storage for a tensor (empty strings, or holes for handles). */
export function allocate(dtype: DType, shape: Shape): TensorData {
  let length: number = lanesOf(dtype);
  for (let axis = 0; axis < shape.length; axis++) {
    const size = shape[axis];
    if (!Number.isInteger(size) || size < 0) throw new OpError(`Dimension ${size} must be a whole number, at least 0`);
    length *= size;
  }
  if (dtype === "string" || dtype === "resource" || dtype === "variant") {
    if (length > MAX_OBJECT_ELEMENTS) throw tooLarge(dtype, shape, `the limit is ${MAX_OBJECT_ELEMENTS} elements`);
    return dtype === "string" ? new Array<string>(length).fill("") : new Array<Handle>(length);
  }
  const ArrayType = ARRAY_TYPES[dtype];
  const bytes = length * ArrayType.BYTES_PER_ELEMENT;
  if (bytes > MAX_TENSOR_BYTES || length > MAX_ELEMENTS) {
    throw tooLarge(dtype, shape, `it needs ${formatBytes(bytes)}, and the limit is 4 GiB and 2^31 elements`);
  }
  try {
    return new ArrayType(length);
  } catch {
    throw tooLarge(dtype, shape, `${formatBytes(bytes)} of memory are not free`);
  }
}

/**
 * An n-dimensional array in row-major order. Whoever allocates one fills it before handing it on. After that it never
 * changes, so tensors share storage freely and a snapshot is a set of references.
 *
 * A string element holds bytes, one per character (Latin-1), as TensorFlow's strings need not be text.
 */
export class Tensor {
  readonly size: number;
  /** Is there if the elements were left in the WebAssembly memory, where SIMD kernels read them without a copy. */
  readonly resident: Resident | undefined;
  private readonly array: TensorData | undefined;
  // These two are no part of its value, so they are hidden from comparisons and copies.
  #scanFlags: ScanFlags | undefined;
  #claimant = 0;

  constructor(
    readonly dtype: DType,
    readonly shape: Shape,
    data: TensorData | Resident,
  ) {
    this.size = sizeOf(shape);
    this.resident = data instanceof Resident ? data : undefined;
    this.array = data instanceof Resident ? undefined : data;
    if (data.length !== this.size * lanesOf(dtype)) {
      throw new OpError(`${data.length / lanesOf(dtype)} elements do not fill the shape ${formatShape(shape)}`);
    }
  }

  static zeros(dtype: DType, shape: Shape): Tensor {
    return new Tensor(dtype, shape, allocate(dtype, shape));
  }

  /** Converts values to the dtype. Complex values come as pairs. The shape is a vector's unless given. */
  static of(dtype: DType, values: ArrayLike<Element | boolean>, shape?: Shape): Tensor {
    const count = values.length / lanesOf(dtype);
    const data = allocate(dtype, [count]);
    const convert = converterTo(dtype);
    for (let i = 0; i < values.length; i++) (data as Element[])[i] = convert(values[i]);
    return new Tensor(dtype, shape ?? [count], data);
  }

  /** Makes each element of a real tensor from its row-major position, and converts it to the dtype. */
  static generate(dtype: DType, shape: Shape, elementAt: (position: number) => Element | boolean): Tensor {
    const data = allocate(dtype, shape) as Element[];
    const convert = converterTo(dtype);
    for (let i = 0; i < data.length; i++) data[i] = convert(elementAt(i));
    return new Tensor(dtype, shape, data as TensorData);
  }

  static scalar(dtype: DType, value: Element | boolean): Tensor {
    return Tensor.of(dtype, isComplex(dtype) ? [value, 0] : [value], []);
  }

  get data(): TensorData {
    return this.array ?? (this.resident as Resident).toArray();
  }

  /** What a scan finds, if its elements are floats or complex. */
  get scanFlags(): ScanFlags {
    if (this.resident) return this.resident.scanFlags;
    const data = this.data as FloatArray;
    return data.length < MIN_SCANNED_LENGTH ? scanFlagsOf(data) : (this.#scanFlags ??= scanFlagsOf(data));
  }

  /** The number of the first `ValueSet` that took it, or 0. */
  get claimant(): number {
    return this.#claimant;
  }

  /** Says whether that set is its claimant now. */
  claim(set: number): boolean {
    return (this.#claimant ||= set) === set;
  }

  get rank(): number {
    return this.shape.length;
  }

  /** The storage of a float, complex, bool or integer tensor of up to 32 bits. */
  get numbers(): NumberArray {
    if (Array.isArray(this.data) || isBigInt(this.dtype)) throw this.wrongType("floats or integers of up to 32 bits");
    return this.data as NumberArray;
  }

  get bigints(): BigIntegerArray {
    if (!isBigInt(this.dtype)) throw this.wrongType("64-bit integers");
    return this.data as BigIntegerArray;
  }

  get strings(): string[] {
    if (this.dtype !== "string") throw this.wrongType("strings");
    return this.data as string[];
  }

  get handles(): Handle[] {
    if (kindOf(this.dtype) !== "handle") throw this.wrongType("a resource or variant");
    return this.data as Handle[];
  }

  /** Memory held, roughly for strings and handles. Asking copies a resident out, which then holds on to nothing else. */
  get byteLength(): number {
    return Array.isArray(this.data) ? this.size * 32 : this.data.byteLength;
  }

  /** The elements as plain numbers, for shapes, axes and indices of either integer width. */
  toNumbers(): number[] {
    const data = isBigInt(this.dtype) ? this.bigints : this.numbers;
    const values = new Array<number>(data.length);
    for (let i = 0; i < data.length; i++) values[i] = Number(data[i]);
    return values;
  }

  /** The only element, as a number. */
  item(): number {
    if (this.size !== 1) throw new OpError(`Expected a scalar, but got the shape ${formatShape(this.shape)}`);
    return Number((isBigInt(this.dtype) ? this.bigints : this.numbers)[0]);
  }

  reshape(shape: Shape): Tensor {
    return new Tensor(this.dtype, shape, this.resident ?? this.data);
  }

  private wrongType(expected: string): OpError {
    return new OpError(`Expected ${expected}, but got a ${this.dtype} tensor`);
  }
}

function converterTo(dtype: DType): (value: Element | boolean) => Element {
  if (isFloat(dtype)) {
    const round = rounderOf(dtype);
    return (value) => round(Number(value));
  }
  if (isBigInt(dtype)) return (value) => (typeof value === "bigint" ? value : BigInt(Math.trunc(Number(value))));
  if (dtype === "bool") return (value) => (Number(value) !== 0 ? 1 : 0);
  if (dtype === "string" || kindOf(dtype) === "handle") return (value) => value as Element;
  return Number;
}
