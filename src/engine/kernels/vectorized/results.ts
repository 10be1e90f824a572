import { Collector } from "../../simd/collector.js";
import { rememberScanFlags } from "../../simd/scan-flags.js";
import { MAX_RESIDENT_FLOATS, Resident, type Source } from "../../simd/resident.js";
import type { Address } from "../../simd/routines.js";
import { Scratch } from "../../simd/scratch.js";
import { unfilledFloats } from "../../simd/unfilled.js";
import type { DType } from "../../tensor/dtype.js";
import { type Shape, sizeOf } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { runSync, type Work } from "../../support/work.js";

/** A smaller result takes less memory than its recipe. */
const MIN_RESIDENT_SIZE = 2 ** 9;
/** Larger tensors get fresh pages, which are zero anyway. */
const MAX_UNFILLED_SIZE = 2 ** 23;

/** A resident is made with no yield, since another run could overwrite it meanwhile. This takes about 10 ms. */
const MAX_RESIDENT_COST = 2 ** 27;

/** What reading and writing an element costs, in the multiply-adds of a matrix product. */
export const PASS_COST = 4;
/** The same with an exponential or the like between. */
export const FUNCTION_COST = 80;

export type Fill = (result: Collector) => Work<void>;

/** The elements of a tensor that is held as float32, wherever they are. */
export function sourceOf(tensor: Tensor): Source {
  return tensor.resident ?? (tensor.data as Float32Array);
}

/**
 * A result that is held as float32, and takes `unitCost` multiply-adds for each element. `fill` hands all of them to
 * the collector. It may be called again at any later time, so it reads only `operands`, and changes nothing else.
 * `isElementwise` is as in a `Recipe`.
 */
export function* collect(
  shape: Shape,
  dtype: DType,
  operands: readonly Source[],
  unitCost: number,
  fill: Fill,
  isElementwise = false,
): Work<Tensor> {
  const size = sizeOf(shape);
  const cost = size * unitCost;
  if (size >= MIN_RESIDENT_SIZE && size <= MAX_RESIDENT_FLOATS && cost <= MAX_RESIDENT_COST)
    return new Tensor(dtype, shape, makeResident(size, operands, cost, fill, isElementwise));

  const result = size > MAX_UNFILLED_SIZE ? Tensor.zeros(dtype, shape) : new Tensor(dtype, shape, unfilledFloats(size));
  const collector = new Collector(result.data as Float32Array);
  yield* fill(collector);
  rememberScanFlags(result.data as Float32Array, collector.scanFlags);
  return result;
}

function makeResident(
  size: number,
  operands: readonly Source[],
  cost: number,
  fill: Fill,
  isElementwise: boolean,
): Resident {
  const remake = (copy: Float32Array): void => Scratch.nest(() => runSync(fill(new Collector(copy))));
  const resident = new Resident(size, { cost, operands, isElementwise, remake });
  const collector = new Collector(resident.address as Address);
  runSync(fill(collector));
  resident.finish(collector.scanFlags);
  return resident;
}
