import type { Attrs } from "../../graph/attrs.js";
import { type DType, DTYPES, kindOf } from "../../tensor/dtype.js";
import { roundHalfAway } from "../../tensor/quantized.js";
import { Tensor } from "../../tensor/tensor.js";
import { choiceOf } from "../checks.js";
import type { Kernel, Kernels } from "../kernel.js";
import {
  clamp,
  mapChannels,
  type Range,
  rangesOf,
  requireOrdered,
  roundHalfEven,
  scaleToFit,
  WHOLE_TENSOR,
} from "./channels.js";

const { fround } = Math;

type Rule = (value: number) => number;

/** How real numbers in a range map to the levels of an integer type, and back. */
interface Mode {
  /** Also gives the range that the levels then stand for. */
  quantizer(range: Range, levels: Range, attrs: Attrs): [Rule, Range];
  dequantizer(range: Range, levels: Range, attrs: Attrs): Rule;
}

function levelsOf(dtype: DType): Range {
  const count = 2 ** (8 * DTYPES[dtype].width);
  return kindOf(dtype) === "uint" ? [0, count - 1] : [-count / 2, count / 2 - 1];
}

function narrowed([lowest, highest]: Range, attrs: Attrs): Range {
  return [lowest + Number(attrs.bool("narrow_range")), highest];
}

/** The highest int32 that float32 holds exactly. */
const HIGHEST_EXACT_LEVEL = 2 ** 31 - 128;

const MODES: Record<string, Mode> = {
  MIN_COMBINED: {
    quantizer([min, max], [lowest, highest]) {
      const scale = fround((highest - lowest) / fround(max - min));
      const round: Rule =
        lowest < 0 ? (level) => roundHalfAway(fround(level + lowest)) : (level) => fround(level + 0.5);
      return [(value) => round(fround(clamp(value, min, max) - min) * scale), [min, max]];
    },
    dequantizer([min, max], [lowest, highest]) {
      const step = fround(fround(max - min) / fround(highest - lowest));
      return (level) => fround(fround(fround(level) - lowest) * step) + min;
    },
  },
  MIN_FIRST: {
    quantizer([min, max], [lowest, highest]) {
      const scale = max === min ? 0 : fround((highest - lowest) / fround(max - min));
      const shift = fround(roundHalfAway(fround(min * scale)) - lowest);
      const top = Math.min(highest, HIGHEST_EXACT_LEVEL);
      return [(value) => clamp(fround(roundHalfAway(fround(value * scale)) - shift), lowest, top), [min, max]];
    },
    dequantizer([min, max], [lowest, highest]) {
      const step = fround(fround(max - min) / (highest - lowest));
      const start = max === min ? min : fround(roundHalfAway(fround(min / step)) * step);
      const zero = fround(start - fround(lowest * step));
      return (level) => zero + fround(fround(level) * step);
    },
  },
  SCALED: {
    quantizer(range, levels, attrs) {
      const [lowest, highest] = narrowed(levels, attrs).map(fround);
      const scale = fround(Math.min(scaleToFit(lowest, range[0]), scaleToFit(highest, range[1])));
      const [min, max] = [fround(lowest / scale), fround(highest / scale)];
      const rounders = { HALF_AWAY_FROM_ZERO: roundHalfAway, HALF_TO_EVEN: roundHalfEven };
      const round = choiceOf("round_mode", attrs.string("round_mode"), rounders);
      return [(value) => round(fround(clamp(value, min, max) * scale)), [min, max]];
    },
    dequantizer([min, max], levels, attrs) {
      const [lowest, highest] = narrowed(levels, attrs);
      const step = fround(levels[0] === 0 ? max / highest : Math.max(min / lowest, max / highest));
      return (level) => fround(level) * step;
    },
  },
};

/** The range widened to hold zero, and to be at least a fraction of its own magnitude wide. */
function widened([min, max]: Range, fraction: number): Range {
  const low = Math.min(0, min);
  return [low, Math.max(0, max, fround(low + fround(Math.max(1, Math.abs(min), Math.abs(max)) * fraction)))];
}

const quantize: Kernel = ([input, min, max], attrs) => {
  const [mode, dtype, axis] = [choiceOf("mode", attrs.string("mode"), MODES), attrs.type("T"), attrs.int("axis")];
  const channels = rangesOf(input, axis, min, max).map((range) => {
    requireOrdered(range);
    return mode.quantizer(widened(range, attrs.float("ensure_minimum_range")), levelsOf(dtype), attrs);
  });
  const ends = [0, 1].map((end) => channels.map(([, range]) => range[end]));
  const rules = channels.map(([rule]) => rule);
  const shape = axis === WHOLE_TENSOR ? [] : [channels.length];
  return [mapChannels(input, axis, dtype, rules), ...ends.map((values) => Tensor.of("float32", values, shape))];
};

const dequantize: Kernel = ([input, min, max], attrs) => {
  const [mode, axis] = [choiceOf("mode", attrs.string("mode"), MODES), attrs.int("axis")];
  const rules = rangesOf(input, axis, min, max).map((range) => mode.dequantizer(range, levelsOf(input.dtype), attrs));
  return mapChannels(input, axis, attrs.type("dtype"), rules);
};

export const quantizeKernels: Kernels = { QuantizeV2: quantize, Dequantize: dequantize };
