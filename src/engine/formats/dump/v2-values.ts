/** What each `tensor_debug_mode` says of a tensor. */
import type { TensorProto } from "../../graph/messages.js";
import { dtypeOfCode } from "../../tensor/dtype.js";
import { Tensor } from "../../tensor/tensor.js";
import { type Absent, NOT_RECORDED, type Summary, type Value } from "../../tensor/value.js";
import { countsOf, DAMAGED, tensorIn } from "./values.js";

export const MODES = {
  NO_TENSOR: 1,
  CURT_HEALTH: 2,
  CONCISE_HEALTH: 3,
  FULL_HEALTH: 4,
  SHAPE: 5,
  FULL_TENSOR: 7,
} as const;

const MAX_SHAPE_RANK = 6;
export const FLOAT64 = 2;
/** No summary is longer. */
const entries = new Float64Array(16);

export function modeName(mode: number): string {
  return Object.entries(MODES).find(([, code]) => code === mode)?.[0] ?? `mode ${mode}`;
}

/** Reads the float64 vector of a mode that keeps no elements. Its first entry is the tensor's id. */
function summaryIn(mode: number, vector: ArrayLike<number>, length = vector.length): Summary | Absent {
  switch (mode) {
    case MODES.CURT_HEALTH:
      if (length !== 2) return DAMAGED;
      return { kind: "summary", isBad: vector[1] !== 0 };
    case MODES.CONCISE_HEALTH:
      if (length !== 5) return DAMAGED;
      return { kind: "summary", size: vector[1], counts: countsOf(vector[4], vector[3], vector[2]) };
    case MODES.FULL_HEALTH: {
      if (length !== 11) return DAMAGED;
      const size = vector[4];
      const shape = vector[3] === 0 ? [] : vector[3] === 1 ? [size] : undefined;
      const counts = countsOf(vector[7], vector[6], vector[5]);
      return { kind: "summary", dtype: dtypeOfCode(vector[2]), shape, size, counts };
    }
    case MODES.SHAPE: {
      if (length !== 4 + MAX_SHAPE_RANK) return DAMAGED;
      const rank = vector[2];
      const shape = rank <= MAX_SHAPE_RANK ? Array.from({ length: rank }, (_, axis) => vector[4 + axis]) : undefined;
      return { kind: "summary", dtype: dtypeOfCode(vector[1]), shape, size: vector[3] };
    }
    default:
      return NOT_RECORDED;
  }
}

/** The same for a vector of `bytes` bytes in a record. */
export function summaryAt(mode: number, view: DataView, start: number, bytes: number): Summary | Absent {
  const length = bytes / 8;
  for (let i = 0; i + 1 <= length && i < entries.length; i++) entries[i] = view.getFloat64(start + 8 * i, true);
  return summaryIn(mode, entries, length);
}

/** How many of a vector's first entries decide its summary. FULL_HEALTH goes on to count the finite elements by sign. */
export function tellingEntriesOf(mode: number, length: number): number {
  return mode === MODES.FULL_HEALTH ? 8 : length;
}

export function valueIn(mode: number, proto: TensorProto | null | undefined): Value {
  if (!proto || proto.dtype === 0 || mode === MODES.NO_TENSOR) return NOT_RECORDED;
  const content = proto.tensor_content;
  if (mode !== MODES.FULL_TENSOR && proto.dtype === FLOAT64 && content.length > 0)
    return summaryAt(mode, new DataView(content.buffer), content.byteOffset, content.length);
  const tensor = tensorIn(proto);
  if (mode === MODES.FULL_TENSOR || !(tensor instanceof Tensor)) return tensor;
  return tensor.dtype === "float64" || tensor.dtype === "float32" ? summaryIn(mode, tensor.numbers) : DAMAGED;
}
