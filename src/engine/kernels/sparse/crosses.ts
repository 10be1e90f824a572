import { OpError } from "../../errors.js";
import type { DType } from "../../tensor/dtype.js";
import type { Element, Tensor } from "../../tensor/tensor.js";
import { requireRank, requireShape } from "../checks.js";
import type { Kernel, Kernels } from "../kernel.js";
import { scalarString } from "../strings/elements.js";
import { fingerprint, joinFingerprints } from "../strings/hashes.js";
import { requireFewEntries, sparseOfRows } from "./rows.js";
import { readSparse, requireInBounds } from "./sparse-tensor.js";

/** A feature's values in each example of the batch. */
type Column = Element[][];

function emptyColumn(batch: number): Column {
  requireFewEntries(batch);
  return Array.from({ length: batch }, () => []);
}

/** From the indices, values and shapes of the sparse features, followed by the dense ones. */
function columnsOf(inputs: readonly Tensor[], sparseCount: number): Column[] {
  const sparse = inputs.slice(0, sparseCount).map((indices, i) => {
    requireShape(`shapes[${i}]`, inputs[2 * sparseCount + i], [2]);
    const { coordinates, values, shape } = readSparse(indices, inputs[sparseCount + i], inputs[2 * sparseCount + i]);
    requireInBounds(coordinates, [shape[0], Infinity]);
    const column = emptyColumn(shape[0]);
    coordinates.forEach(([row], entry) => column[row].push(values.data[entry]));
    return column;
  });
  const dense = inputs.slice(3 * sparseCount).map((input, i) => {
    requireRank(`dense_inputs[${i}]`, input, 2);
    const [batch, width] = input.shape;
    return emptyColumn(batch).map((_, row) => Array.from<Element>(input.data.slice(row * width, (row + 1) * width)));
  });
  const columns = [...sparse, ...dense];
  const odd = columns.find((column) => column.length !== columns[0].length);
  if (odd) throw new OpError(`The features have different batch sizes: ${columns[0].length} and ${odd.length}`);
  return columns;
}

/** Every way to take one value of each feature, per example. The last feature varies fastest. */
function cross(columns: readonly Column[], dtype: DType, join: (values: Element[]) => Element): Tensor[] {
  const examples = (columns[0] ?? []).map((_, row) => columns.map((column) => column[row]));
  const counts = examples.map((features) => features.reduce((count, values) => count * values.length, 1));
  requireFewEntries(counts.reduce((total, count) => total + count, 0));
  const rows = examples.map((features, row) =>
    Array.from({ length: counts[row] }, (_, combination) => {
      let stride = counts[row];
      return join(
        features.map((values) => values[Math.floor(combination / (stride /= values.length)) % values.length]),
      );
    }),
  );
  return sparseOfRows(dtype, rows);
}

const LARGEST_INT64 = 2n ** 63n - 1n;

const sparseCross: Kernel = (inputs, attrs) => {
  const columns = columnsOf(inputs, attrs.int("N"));
  if (!attrs.bool("hashed_output")) return cross(columns, "string", (values) => values.join("_X_"));
  const [key, buckets] = [BigInt.asUintN(64, attrs.bigint("hash_key")), attrs.bigint("num_buckets") || LARGEST_INT64];
  const hashOf = (value: Element): bigint =>
    typeof value === "bigint" ? BigInt.asUintN(64, value) : fingerprint(String(value));
  return cross(columns, "int64", (values) => values.map(hashOf).reduce(joinFingerprints, key) % buckets);
};

export const crossKernels: Kernels = {
  SparseCross: sparseCross,
  SparseCrossV2: (inputs, attrs) => {
    const separator = scalarString("sep", inputs[inputs.length - 1]);
    return cross(columnsOf(inputs.slice(0, -1), attrs.int("N")), "string", (values) => values.join(separator));
  },
};
