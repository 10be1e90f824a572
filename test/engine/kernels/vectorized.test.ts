import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { settle } from "../../../src/engine/kernels/arithmetic.js";
import { arrayKernels } from "../../../src/engine/kernels/array/index.js";
import { imageKernels } from "../../../src/engine/kernels/image/index.js";
import { mathKernels } from "../../../src/engine/kernels/math/index.js";
import { neuralKernels } from "../../../src/engine/kernels/neural/index.js";
import { FAST_PATHS } from "../../../src/engine/kernels/vectorized/index.js";
import { opSignature } from "../../../src/engine/graph/ops/op-registry.js";
import { ELEMENTWISE_OPS } from "../../../src/engine/simd/routines.js";
import { countBad, hasInfOrNan } from "../../../src/engine/tensor/health.js";
import { Tensor } from "../../../src/engine/tensor/tensor.js";
import { runSync } from "../../../src/engine/support/work.js";
import { attrsOf, levels, type PlainAttrs, runKernel } from "../../support/kernels.js";

const PLAIN = { ...arrayKernels, ...imageKernels, ...mathKernels, ...neuralKernels };
const SEEDED = { seed: 7, numRuns: 12 };

const around = (x: number) => [-2, -1, 0, 1, 2].map((steps) => Math.fround(x * (1 + steps * 2 ** -23)));
/** Where a result overflows, underflows or saturates. */
const EDGES = [
  0, 1, 6, 0.25, 3.9192059, 9.1945, 1e-4, 2e-38, 1e-19, 7.9988117, 16.635532, 87.33654, 88.72284, 1.8446743e19, 3.4e38,
]
  .flatMap(around)
  .flatMap((x) => [x, -x]);
const NOT_FINITE = [NaN, Infinity, -Infinity];

/** Ordinary values, with each of `special` somewhere. */
function mixed(shape: number[], seed: number, special: number[]) {
  const tensor = levels(shape, seed);
  const data = tensor.numbers;
  for (let i = 0; i < data.length; i++) data[i] *= 1 + ((i * 37) % 101) / 7;
  special.forEach((value, i) => (data[(Math.abs(seed) + i * 7919) % data.length] = value));
  return tensor;
}

/** Zeros with their signs, ones and all that is not finite must be the same. The rest may differ in the last bit. */
function expectAgreement(op: string, inputs: Tensor[], attrs?: PlainAttrs, mustBeFast = true) {
  if (mustBeFast) expect(FAST_PATHS[op](inputs, attrsOf(op, attrs)), "the fast path is taken").toBeDefined();
  const [fast, plain] = [runKernel(op, inputs, attrs), runKernel(op, inputs, attrs, PLAIN[op])];
  expect([fast.dtype, fast.shape]).toEqual([plain.dtype, plain.shape]);
  const wrong = plain.toNumbers().flatMap((right, i) => {
    const ours = fast.numbers[i];
    const isExact = !Number.isFinite(right) || right === 0 || Math.abs(right) === 1;
    const agrees = isExact ? Object.is(ours, right) : Math.abs(ours - right) <= 2.5e-7 * Math.abs(right);
    return agrees ? [] : [{ i, ours, right }];
  });
  expect(wrong.slice(0, 3)).toEqual([]);
  expect(countBad(fast)).toEqual(countBad(plain));
}

const seeds = fc.nat(1e6);
const shapes = fc.tuple(
  fc.integer({ min: 2, max: 3 }),
  fc.integer({ min: 17, max: 70 }),
  fc.integer({ min: 17, max: 90 }),
);
const masks = fc.tuple(fc.boolean(), fc.boolean(), fc.boolean());
const ints = (...values: number[]) => Tensor.of("int32", values);

describe("fast paths agree with the plain kernels", () => {
  it.each([...ELEMENTWISE_OPS, "AddV2", "RealDiv"])("%s", (op) => {
    const property = fc.property(shapes, masks, fc.boolean(), seeds, (shape, mask, isSwapped, seed) => {
      const special = [...EDGES, ...NOT_FINITE];
      const inputs = [mixed(shape, seed, special)];
      if (opSignature(op)?.inputs.length === 2) {
        const broadcast = shape.map((size, axis) => (mask[axis] && !op.endsWith("Grad") ? 1 : size));
        // Every other run puts the special values of both operands in the same places.
        inputs.push(mixed(broadcast, seed + (seed % 2), special.toSpliced(0, seed % 7)));
      }
      expectAgreement(op, isSwapped ? inputs.toReversed() : inputs);
    });
    fc.assert(property, SEEDED);
  });

  it("on every pair of special values", () => {
    const special = [...EDGES, ...NOT_FINITE];
    const count = special.length;
    const xs = Tensor.of(
      "float32",
      special.flatMap((x) => special.map(() => x)),
      [count, count],
    );
    const ys = Tensor.of(
      "float32",
      special.flatMap(() => special),
      [count, count],
    );
    for (const op of ELEMENTWISE_OPS) if (opSignature(op)?.inputs.length === 2) expectAgreement(op, [xs, ys]);
  });

  it.each(["Sum", "Mean", "Max", "Min"])("%s", (op) => {
    const specials = fc.subarray([...NOT_FINITE, 3e38, 3e38, -3e38, 1e-40]);
    const property = fc.property(shapes, masks, fc.boolean(), seeds, specials, (shape, mask, keeps, seed, special) => {
      const axes = ints(...[0, -2, 2].filter((_, axis) => mask[axis]));
      expectAgreement(op, [levels(shape, seed), axes], { keep_dims: keeps }, axes.size > 0);
      expectAgreement(op, [mixed(shape, seed, special), axes], { keep_dims: keeps }, false);
    });
    fc.assert(property, SEEDED);
  });

  it("on transposes, sums, softmax, padding, joining and resizing", () => {
    const property = fc.property(shapes, seeds, fc.boolean(), (shape, seed, flag) => {
      const x = mixed(shape, seed, NOT_FINITE);
      for (const order of [ints(0, 2, 1), ints(2, 0, 1), ints(1, 2, 0)]) expectAgreement("Transpose", [x, order]);
      expectAgreement("AddN", [x, mixed(shape, seed + 1, EDGES), mixed(shape, seed + 2, EDGES)]);
      expectAgreement("Softmax", [x]);
      expectAgreement("Pad", [x, ints(0, 0, 0, 0, seed % 3, 5).reshape([3, 2])]);
      expectAgreement("ConcatV2", [x, levels(shape.with(2, 3)), x, Tensor.scalar("int32", -1)]);
      const sampling = { align_corners: flag, half_pixel_centers: !flag && seed % 2 === 0 };
      // All positive: the plain kernel fuses its multiply-adds, and cancellation would magnify that last bit.
      const images = runKernel("Add", [
        mixed([...shape, 1 + (seed % 6)], seed, NOT_FINITE),
        Tensor.scalar("float32", 200),
      ]);
      expectAgreement("ResizeBilinear", [images, ints(29, 37)], sampling);
    });
    fc.assert(property, SEEDED);
  });

  it("on rows that are taken from an earlier result", () => {
    const property = fc.property(shapes, fc.integer({ min: 6, max: 9 }), seeds, ([batch, ...sides], width, seed) => {
      const x = runKernel("Neg", [mixed([batch, sides[0], 6, 2 * width], seed, NOT_FINITE)]);
      const wide = x.reshape([batch, 1, 6 * sides[0], 2 * width]);
      expectAgreement("Pad", [wide, ints(0, 0, seed % 3, 1, seed % 2, 3, 0, 0).reshape([4, 2])]);
      expectAgreement("Pad", [x, ints(0, 0, 1, seed % 3, 9, 7, 0, 0).reshape([4, 2])]);
      for (const order of [ints(0, 2, 1, 3), ints(2, 0, 1, 3), ints(1, 0, 2, 3)])
        expectAgreement("Transpose", [x, order]);
      for (const [axis, count] of [
        [-1, 2],
        [2, 3],
        [0, batch],
      ]) {
        const [inputs, attrs] = [[Tensor.scalar("int32", axis), x], attrsOf("Split", { num_split: BigInt(count) })];
        const shown = (pieces: unknown) => (pieces as Tensor[]).map((piece) => [piece.shape, piece.numbers.join()]);
        expect(shown(runSync(FAST_PATHS.Split(inputs, attrs)!))).toEqual(
          shown(PLAIN.Split(inputs, attrs, {} as never)),
        );
      }
    });
    fc.assert(property, { ...SEEDED, numRuns: 4 });
  });

  it("on tensors of many blocks and slices", () => {
    for (const shape of [
      [3, 100_003],
      [100_003, 3],
      [401, 1501],
    ]) {
      const x = levels(shape);
      expectAgreement("Sub", [x, levels([shape[1]], 2)]);
      expectAgreement("Sum", [x, ints(0)]);
      expectAgreement("Max", [x, ints(1)]);
      expectAgreement("Transpose", [x, ints(1, 0)]);
    }
  });

  it.each(["float16", "bfloat16"] as const)("in %s", (dtype) => {
    const ties = [65504, 65519.996, 65520, 2049, 2051, 257, 259, 2 ** -24, 2 ** -25, 3 * 2 ** -25, 6.1e-5, 3.39e38];
    const wide = mixed([31, 67], 1, [...EDGES, ...NOT_FINITE, ...ties, ...ties.map((x) => -x)]);
    const x = Tensor.of(dtype, wide.numbers, wide.shape);
    expect(settle(new Tensor(dtype, wide.shape, wide.numbers.slice())).toNumbers()).toEqual(x.toNumbers());
    expectAgreement("Cast", [wide], { DstT: { dtype } });
    expectAgreement("Cast", [x], { DstT: { dtype: "float32" } });
    const y = Tensor.of(dtype, wide.toNumbers().toReversed(), wide.shape);
    for (const op of ELEMENTWISE_OPS) {
      expectAgreement(op, opSignature(op)?.inputs.length === 2 ? [x, y] : [x], {}, op === "Mul");
    }
  });

  it("on denormals, which count as zero", () => {
    const x = mixed([40, 40], 1, [1e-40, -1e-40]);
    for (const op of ["Reciprocal", "Abs"]) expectAgreement(op, [x], {}, false);
    expect(countBad(runKernel("Reciprocal", [Tensor.of("float32", new Array(600).fill(1e-40))])).posInf).toBe(600);
  });
});

describe("the scan for Inf and NaN", () => {
  it("finds one bad element anywhere, and none beside the tensor", () => {
    const lengths = fc.integer({ min: 1, max: 9000 });
    const property = fc.property(lengths, seeds, fc.constantFrom(...NOT_FINITE), (length, seed, bad) => {
      const storage = new Float32Array(length + 2).fill(bad).fill(3.4e38, 1, -1);
      const inner = () => new Tensor("float32", [length], storage.subarray(1, -1));
      expect(hasInfOrNan(inner())).toBe(false);
      storage[1 + ([0, length - 1][seed % 4] ?? seed % length)] = bad;
      expect(hasInfOrNan(inner())).toBe(true);
    });
    fc.assert(property, { ...SEEDED, numRuns: 200 });
  });
});
