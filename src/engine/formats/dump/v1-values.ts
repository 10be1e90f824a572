/** What each debug op's file says of the tensor that it watched. */
import type { TensorProto } from "../../graph/messages.js";
import { dtypeOfCode } from "../../tensor/dtype.js";
import { Tensor } from "../../tensor/tensor.js";
import { NOT_RECORDED, UNINITIALIZED, type Value } from "../../tensor/value.js";
import { readEventFile, type TensorFile } from "./v1-folder.js";
import { countsOf, tensorIn } from "./values.js";

/** The most telling first. */
export const DEBUG_OPS = ["DebugIdentity", "DebugNumericSummary", "DebugNanCount"];

const SUMMARY_LENGTH = 14;

/** Throws a `UserError` if the file is damaged. */
export function watchedValueIn({ path, debugOp }: TensorFile): Value {
  return readEventFile(path, (event): Value => {
    const proto = event.summary?.value[0]?.tensor;
    if (!proto) throw new Error("it holds no tensor");
    return watchedValue(proto, debugOp);
  });
}

/** `proto` is what the debug op published. */
export function watchedValue(proto: TensorProto, debugOp: string): Value {
  const tensor = tensorIn(proto);
  if (debugOp === "DebugIdentity" || !(tensor instanceof Tensor)) return tensor;
  // A count of no NaNs leaves open whether there is an Inf.
  if (debugOp === "DebugNanCount") return { kind: "summary", isBad: tensor.item() > 0 || undefined };
  if (debugOp !== "DebugNumericSummary") return NOT_RECORDED;
  const vector = tensor.toNumbers();
  if (vector.length < SUMMARY_LENGTH - 2) throw new Error("its summary is too short");
  const [isInitialized, size, nan, negInf, , , , posInf, min, max, , , dtype, rank] = vector;
  if (!isInitialized) return UNINITIALIZED;
  const shape = rank === undefined ? undefined : vector.slice(SUMMARY_LENGTH);
  return { kind: "summary", dtype: dtypeOfCode(dtype), shape, size, counts: countsOf(nan, posInf, negInf), min, max };
}
