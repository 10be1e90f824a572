import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { offerPlace } from "../../../src/engine/simd/resident.js";
import { countBad, hasInfOrNan } from "../../../src/engine/tensor/health.js";
import { Tensor } from "../../../src/engine/tensor/tensor.js";
import { runSync } from "../../../src/engine/support/work.js";
import { levels, runKernel, startKernel } from "../../support/kernels.js";

// Large results stay in the WebAssembly memory, where later ones overwrite them. Nobody may be able to tell.

const SAME = { strides: [1, 1, 1, 1], padding: "SAME" };
const ints = (...values: number[]) => Tensor.of("int32", values);
const detached = (x: Tensor) => new Tensor(x.dtype, x.shape, x.data.slice());
const bytesOf = ({ numbers }: Tensor) => Buffer.from(numbers.buffer, numbers.byteOffset, numbers.byteLength);

const FILLER = Tensor.of("float32", new Array(2 ** 18).fill(NaN));
const LASTING = new Tensor("float32", [2 ** 18 - 1], FILLER.numbers.subarray(1));

// A result that is read after it has been overwritten sends all later ones of its kind to the second ring.
const late = runKernel("Neg", [LASTING]);
while (late.resident?.address !== undefined) runKernel("Neg", [FILLER]);
void late.data;

/** Makes other results until all of these have been overwritten. */
function overwrite(...tensors: Tensor[]) {
  while (tensors.some(({ resident }) => resident?.address !== undefined)) {
    runKernel("Neg", [FILLER]);
    runKernel("Neg", [LASTING]);
  }
}

/** Each makes an image of the shape of `x`, from that and an earlier one. */
const LAYERS: ((x: Tensor, skip: Tensor, seed: number) => Tensor)[] = [
  (x, skip) => runKernel("Add", [x, skip]),
  (x, skip) => runKernel("AddN", [skip, x, skip]),
  (x) => runKernel("Relu6", [x]),
  (x) => runKernel("Tanh", [x]),
  (x) => runKernel("Softmax", [x]),
  (x, _, seed) => runKernel("BiasAdd", [x, levels([x.shape[3]], seed)]),
  (x, skip) => runKernel("Sub", [x, runKernel("Max", [skip, ints(3)], { keep_dims: true })]),
  (x, _, seed) => runKernel("Conv2D", [x, levels([1, 1, x.shape[3], x.shape[3]], seed)], SAME),
  (x, _, seed) => runKernel("Conv2D", [x, levels([3, 2, x.shape[3], x.shape[3]], seed)], SAME),
  (x, _, seed) => runKernel("DepthwiseConv2dNative", [x, levels([3, 3, x.shape[3], 1], seed)], SAME),
  (x) => {
    const padded = runKernel("Pad", [x, ints(0, 0, 2, 0, 1, 1, 0, 0).reshape([4, 2])]);
    return runKernel("AvgPool", [padded], { ...SAME, padding: "VALID", ksize: [1, 3, 3, 1] });
  },
  (x) => runKernel("MaxPool", [x], { ...SAME, ksize: [1, 2, 2, 1] }),
  (x) => runKernel("Transpose", [x, ints(0, 3, 1, 2)]).reshape(x.shape),
  (x) => runKernel("Transpose", [x, ints(0, 2, 1, 3)]).reshape(x.shape),
  (x) => runKernel("ResizeBilinear", [x, ints(x.shape[2], x.shape[1])]).reshape(x.shape),
  (x) => runKernel("Cast", [runKernel("Cast", [x], { DstT: { dtype: "float16" } })], { DstT: { dtype: "float32" } }),
  (x, skip, seed) => {
    const joined = runKernel("ConcatV2", [x, skip, Tensor.scalar("int32", 3)]);
    const padded = runKernel("Pad", [joined, ints(0, 0, 0, 0, 0, 0, 1, 2).reshape([4, 2])]);
    return runKernel("BatchMatMulV2", [padded, levels([padded.shape[3], x.shape[3]], seed)]);
  },
];

describe("results that stay in the WebAssembly memory", () => {
  it("are, bit for bit and whenever they are read, what they would be if each were copied out at once", () => {
    const shapes = fc.tuple(...[40, 40, 3].map((min) => fc.integer({ min, max: min + 17 })));
    const step = fc.record({ layer: fc.nat(LAYERS.length - 1), skip: fc.nat(), isLate: fc.nat(3).map((n) => n === 0) });
    let recomputed = 0;
    const property = fc.property(shapes, fc.array(step, { minLength: 8 }), fc.boolean(), (shape, steps, hasNan) => {
      const input = levels([1, ...shape]);
      if (hasNan) input.numbers[777] = NaN;
      const [lazy, eager] = [[input], [input]];
      steps.forEach(({ layer, skip }, i) => eager.push(detached(LAYERS[layer](eager[i], eager[skip % (i + 1)], i))));
      steps.forEach(({ layer, skip, isLate }, i) => {
        if (isLate) overwrite(...lazy);
        offerPlace(lazy[skip % 2 ? i : skip % (i + 1)].resident);
        lazy.push(LAYERS[layer](lazy[i], lazy[skip % (i + 1)], i));
      });
      overwrite(...lazy);
      recomputed += lazy.filter(({ resident }) => resident).length;
      for (let i = steps.length; i > 0; i--) {
        expect(hasInfOrNan(lazy[i])).toBe(hasInfOrNan(eager[i]));
        expect(bytesOf(lazy[i]).equals(bytesOf(eager[i])), `step ${i}`).toBe(true);
        expect(countBad(lazy[i])).toEqual(countBad(eager[i]));
      }
    });
    fc.assert(property, { seed: 7, numRuns: 20 });
    expect(recomputed).toBeGreaterThan(150);
  });

  it("are not harmed by a routine that writes past the end of the result before them", () => {
    // Seven pixels, where the routine takes three at a time, and as little room after them as a result ever has.
    const [x, filter] = [levels([1, 7, 1, 1019], 1), levels([3, 1, 1019, 1], 2)];
    const source = levels([x.size], 3);
    const held: Tensor[] = [];
    for (let turn = 0; turn < 300; turn++) {
      runKernel("DepthwiseConv2dNative", [x, filter], SAME);
      const oldest = held.findIndex(({ resident }) => resident?.address !== undefined);
      if (oldest > 0) expect(runKernel("Max", [held[oldest], ints(0)]).item()).toBe(-1);
      for (let i = 0; i < turn % 4; i++) held.push(runKernel("Minimum", [source, Tensor.scalar("float32", -1)]));
    }
  });

  it("may be overwritten while a kernel that reads them is suspended", () => {
    const weights = levels([600, 500], 2);
    const make = () => runKernel("Relu", [runKernel("Neg", [levels([700, 600], 1)])]);
    const right = runKernel("MatMul", [detached(make()), weights]);
    const x = make();
    const work = startKernel("MatMul", [x, weights]);
    expect(work.next().done).toBe(false);
    overwrite(x);
    expect(bytesOf(runSync(work)).equals(bytesOf(right))).toBe(true);
  });

  it.each([1, 3, 24, 331])(
    "give their place to an element-wise result, with rows of %i, and can still be read",
    (width) => {
      const [input, bias] = [levels([Math.ceil(20_011 / width), width], 1), levels([width], 2)];
      for (const op of ["Sub", "Div"]) {
        const x = runKernel("Exp", [input]);
        const address = x.resident?.address;
        offerPlace(x.resident);
        const y = runKernel(op, [bias, x]);
        expect([y.resident?.address, x.resident?.address]).toEqual([address, undefined]);
        const right = detached(runKernel("Exp", [input]));
        expect(bytesOf(y).equals(bytesOf(runKernel(op, [bias, right])))).toBe(true);
        if (op === "Div") expect(bytesOf(x).equals(bytesOf(right))).toBe(true);
      }
    },
  );

  it("keep one array for good, which a reshaped tensor shares", () => {
    const x = runKernel("Neg", [levels([100, 100])]);
    const { data } = x.reshape([10_000]);
    overwrite(x);
    expect(x.data).toBe(data);
  });

  it("can be read at the end of a very long chain", () => {
    const one = Tensor.scalar("float32", 1);
    let x = Tensor.zeros("float32", [4096]);
    for (let i = 0; i < 20_000; i++) x = runKernel("Add", [x, one]);
    overwrite(x);
    expect(new Set(x.numbers)).toEqual(new Set([20_000]));
  });
});
