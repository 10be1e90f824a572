import { lanesOf } from "../../tensor/dtype.js";
import { normalizeAxis, sizeOf } from "../../tensor/shape.js";
import { copyEntries } from "../../tensor/copy.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Kernel, Kernels } from "../kernel.js";
import { BINARY } from "./binary.js";
import { scalarOf } from "../checks.js";
import { type Formulas, loopOf } from "./loops.js";
import { Meter } from "../pacing.js";
import { batchOf } from "./sweep.js";

const LOG_ADD_EXP: Formulas = {
  // The comparisons are TensorFlow's: a NaN element is dropped by both, and so counts as the total a second time.
  float(total, x) {
    const [low, high] = [x < total ? x : total, total < x ? x : total];
    return high === -Infinity ? high : high + Math.log1p(Math.exp(low - high));
  },
};

/** Running totals are kept in the tensor's own dtype, as TensorFlow keeps them. */
function scanKernel(formulas: Formulas, identity: number): Kernel {
  return function* ([x, givenAxis], attrs) {
    const axis = normalizeAxis(scalarOf("The axis", givenAxis), x.rank);
    const [length, width] = [x.shape[axis], sizeOf(x.shape.slice(axis + 1))];
    const [isExclusive, isReversed] = [attrs.bool("exclusive"), attrs.bool("reverse")];
    const result = Tensor.zeros(x.dtype, x.shape);
    const [loop, start, lanes] = [loopOf(formulas, x.dtype), Tensor.scalar(x.dtype, identity), lanesOf(x.dtype)];
    const meter = new Meter(batchOf(formulas, x) / 4);
    const [out, total, term] = [result, result, x].map(({ data }) => ({ data, at: 0, step: 1 }));
    const nothing = { data: start.data, at: 0, step: 0 };
    const stride = isReversed ? -width : width;

    for (let block = 0; block < x.size; block += length * width) {
      out.at = term.at = block + (isReversed ? (length - 1) * width : 0);
      if (!isExclusive) loop(out, nothing, term, width, 0);
      else for (let i = 0; i < width; i++) copyEntries(start.data, 0, result.data, (out.at + i) * lanes, lanes);
      for (let row = 1; row < length; row++) {
        total.at = out.at;
        out.at += stride;
        term.at = isExclusive ? total.at : out.at;
        loop(out, total, term, width, 0);
        if (meter.isDueAfter(width)) yield;
      }
    }
    return result;
  };
}

export const scanKernels: Kernels = {
  Cumsum: scanKernel(BINARY.Add, 0),
  Cumprod: scanKernel(BINARY.Mul, 1),
  CumulativeLogsumexp: scanKernel(LOG_ADD_EXP, -Infinity),
};
