import { refuse, UserError } from "../../support/errors.js";
import { type DType, isComplex, isFloat, isInteger } from "../../tensor/dtype.js";
import { hasInfOrNan } from "../../tensor/health.js";
import { broadcastShapes, normalizeAxis, sizeOf, unravel } from "../../tensor/shape.js";
import { broadcastTo, transpose } from "../../tensor/strided.js";
import { type BigIntegerArray, type NumberArray, Tensor } from "../../tensor/tensor.js";
import { QuantizedTensor } from "../../tensor/quantized.js";
import { applyBinary, mapElements, promote, realsOf, type Scalar } from "./arithmetic.js";
import { matmul } from "./matmul.js";

export interface Builtin {
  /** A name that ends in `?` is optional. */
  readonly parameters: readonly string[];
  apply(args: readonly Tensor[], name: string): Tensor;
}

type Row = NumberArray | BigIntegerArray;

/** Sums are taken in float64 and shown in at least float32, so that looking at a float16 tensor cannot overflow. */
const floatResult = (dtype: DType): DType => (isFloat(dtype) && dtype !== "float64" ? "float32" : "float64");
const sameType = (dtype: DType): DType => dtype;
const always = (dtype: DType) => (): DType => dtype;

function fold<Total>(row: Row, start: Total, add: (total: Total, element: Scalar) => Total): Total {
  let total = start;
  for (let i = 0; i < row.length; i++) total = add(total, row[i]);
  return total;
}

const sum = (row: Row): number => fold(row, 0, (total, x) => total + Number(x));
const mean = (row: Row): number => sum(row) / row.length;
const sumOfSquares = (row: Row, centre: number): number =>
  fold(row, 0, (total, x) => total + (Number(x) - centre) ** 2);
const variance = (row: Row): number => sumOfSquares(row, mean(row)) / row.length;
const countTrue = (row: Row): number => fold(row, 0, (count, x) => count + (Number(x) === 0 ? 0 : 1));

/** As in NumPy, the first NaN wins, unless NaN is skipped. */
function extremeAt(row: Row, sign: 1 | -1, skipsNan = false): number {
  if (row.length === 0) throw new UserError("An empty tensor has no least or greatest element.");
  let best = 0;
  for (let i = 0; i < row.length; i++) {
    if (Number.isNaN(row[i]) && !skipsNan) return i;
    if (Number.isNaN(row[best]) || (sign > 0 ? row[i] > row[best] : row[i] < row[best])) best = i;
  }
  return best;
}

function reduction(resultType: (dtype: DType) => DType, reduce: (row: Row, dtype: DType) => Scalar | boolean): Builtin {
  return {
    parameters: ["a", "axis?", "keepdims?"],
    apply([tensor, axis, keepdims], name) {
      realsOf(tensor, name);
      if (axis && (!isInteger(axis.dtype) || axis.rank > 1)) {
        const hint = /^(min|max)$/.test(name) ? ` To compare two values, use ${name}imum.` : "";
        refuse(`The axis of ${name} must be an integer, or a list of them.${hint}`);
      }
      const every = tensor.shape.map((_, index) => index);
      const reduced = axis ? axis.toNumbers().map((index) => normalizeAxis(index, tensor.rank)) : every;
      if (new Set(reduced).size < reduced.length) throw new UserError("An axis is named twice.");
      const kept = every.filter((index) => !reduced.includes(index));
      const rows = (kept.length === 0 ? tensor : transpose(tensor, [...kept, ...reduced])).data as Row;
      const length = sizeOf(reduced.map((index) => tensor.shape[index]));
      const shape = keepdims?.item()
        ? tensor.shape.map((size, index) => (kept.includes(index) ? size : 1))
        : kept.map((index) => tensor.shape[index]);
      return Tensor.generate(resultType(tensor.dtype), shape, (row) =>
        reduce(rows.subarray(row * length, (row + 1) * length), tensor.dtype),
      );
    },
  };
}

function unary(apply: (tensor: Tensor, name: string) => Tensor): Builtin {
  return { parameters: ["x"], apply: ([tensor], name) => apply(tensor, name) };
}

function onFloats(map: (x: number) => number): Builtin {
  return unary((x, name) =>
    mapElements(x, isFloat(x.dtype) ? x.dtype : "float64", (element) => map(Number(element)), name),
  );
}

/** Works on real and complex tensors alike. */
function onParts(
  resultType: (dtype: DType) => DType,
  map: (real: Scalar, imaginary: number) => Scalar | boolean,
): Builtin {
  return unary((x, name) => {
    if (!isComplex(x.dtype)) return mapElements(x, resultType(x.dtype), (element) => map(element, 0), name);
    const parts = x.numbers;
    return Tensor.generate(resultType(x.dtype === "complex64" ? "float32" : "float64"), x.shape, (i) =>
      map(parts[2 * i], parts[2 * i + 1]),
    );
  });
}

function soleElement(x: Tensor, name: string): Tensor {
  return x.size === 1 ? x.reshape([]) : refuse(`${name} takes one element, and this has ${x.size}.`);
}

function wholePart(x: Scalar): bigint {
  if (typeof x === "bigint") return x;
  return Math.abs(x) < 2 ** 63 ? BigInt(Math.trunc(x)) : refuse(`${x} is no 64-bit integer.`);
}

const isInfinite = (x: Scalar): boolean => x === Infinity || x === -Infinity;
const integer = (value: number): Tensor => Tensor.scalar("int64", value);
const norm = reduction(floatResult, (row) => Math.sqrt(sumOfSquares(row, 0)));
const abs = onParts(sameType, (real, imaginary) =>
  imaginary !== 0 ? Math.hypot(Number(real), imaginary) : real < 0 || Object.is(real, -0) ? -real : real,
);

export const BUILTINS: ReadonlyMap<string, Builtin> = new Map(
  Object.entries({
    min: reduction(sameType, (row) => row[extremeAt(row, -1)]),
    max: reduction(sameType, (row) => row[extremeAt(row, 1)]),
    nanmin: reduction(sameType, (row) => row[extremeAt(row, -1, true)]),
    nanmax: reduction(sameType, (row) => row[extremeAt(row, 1, true)]),
    argmin: reduction(always("int64"), (row) => extremeAt(row, -1)),
    argmax: reduction(always("int64"), (row) => extremeAt(row, 1)),
    sum: reduction(
      (dtype) => (isFloat(dtype) ? floatResult(dtype) : dtype === "uint64" ? dtype : "int64"),
      (row, dtype) => (isFloat(dtype) ? sum(row) : fold(row, 0n, (total, x) => total + BigInt(x))),
    ),
    mean: reduction(floatResult, mean),
    var: reduction(floatResult, variance),
    std: reduction(floatResult, (row) => Math.sqrt(variance(row))),
    // NumPy's second parameter is the order of the norm, so a bare number there must not be read as an axis.
    norm: {
      parameters: ["x", "ord?", "axis?", "keepdims?"],
      apply([x, order, ...rest], name) {
        if (order) throw new UserError("norm is always the root of the sum of squares. To name an axis, write axis=.");
        return norm.apply([isComplex(x.dtype) ? abs.apply([x], name) : x, ...rest], name);
      },
    },
    any: reduction(always("bool"), (row) => countTrue(row) > 0),
    all: reduction(always("bool"), (row) => countTrue(row) === row.length),
    count_nonzero: reduction(always("int64"), countTrue),
    abs,
    real: onParts(sameType, (real) => real),
    imag: onParts(sameType, (_, imaginary) => imaginary),
    isnan: onParts(always("bool"), (real, imaginary) => Number.isNaN(real) || Number.isNaN(imaginary)),
    isinf: onParts(always("bool"), (real, imaginary) => isInfinite(real) || isInfinite(imaginary)),
    isfinite: onParts(always("bool"), (real, imaginary) => Number.isFinite(Number(real)) && Number.isFinite(imaginary)),
    has_inf_or_nan: unary((x) => Tensor.scalar("bool", hasInfOrNan(x))),
    exp: onFloats(Math.exp),
    log: onFloats(Math.log),
    sqrt: onFloats(Math.sqrt),
    tanh: onFloats(Math.tanh),
    square: unary((x) => applyBinary("*", x, x)),
    maximum: { parameters: ["x1", "x2"], apply: ([a, b], name) => applyBinary(name, a, b) },
    minimum: { parameters: ["x1", "x2"], apply: ([a, b], name) => applyBinary(name, a, b) },
    matmul: { parameters: ["a", "b"], apply: ([a, b]) => matmul(a, b) },
    clip: {
      parameters: ["a", "min?", "max?"],
      apply([a, least, most]) {
        const raised = least ? applyBinary("maximum", a, least) : a;
        return most ? applyBinary("minimum", raised, most) : raised;
      },
    },
    where: {
      parameters: ["condition", "x", "y"],
      apply(args, name) {
        const shape = args.map((arg) => arg.shape).reduce(broadcastShapes);
        const [condition, a, b] = args.map((arg) => realsOf(broadcastTo(arg, shape), name));
        const dtype = args[1].dtype === "bool" && args[2].dtype === "bool" ? "bool" : promote(args[1], args[2]);
        return Tensor.generate(dtype, shape, (i) => (Number(condition[i]) !== 0 ? a[i] : b[i]));
      },
    },
    argwhere: unary((x, name) => {
      const [elements, found] = [realsOf(x, name), [] as number[]];
      for (let i = 0; i < x.size; i++) if (Number(elements[i]) !== 0) found.push(i);
      return Tensor.of(
        "int64",
        found.flatMap((position) => unravel(position, x.shape)),
        [found.length, x.rank],
      );
    }),
    shape: unary((x) => Tensor.of("int64", x.shape)),
    size: unary((x) => integer(x.size)),
    ndim: unary((x) => integer(x.rank)),
    len: unary((x) => integer(x.shape[0] ?? refuse("A scalar has no length."))),
    dtype: unary((x) => Tensor.scalar("string", x.dtype)),
    T: unary((x) =>
      transpose(
        x,
        x.shape.map((_, axis) => x.rank - 1 - axis),
      ),
    ),
    raw: unary((x) =>
      x instanceof QuantizedTensor ? x.raw : refuse("raw takes a whole quantized tensor, as in raw(out)[0]."),
    ),
    flatten: unary((x) => x.reshape([x.size])),
    item: unary(soleElement),
    float: unary((x, name) => mapElements(soleElement(x, name), "float64", Number, name)),
    int: unary((x, name) => mapElements(soleElement(x, name), "int64", wholePart, name)),
  } satisfies Record<string, Builtin>),
);
