import { OpError } from "../../errors.js";
import type { Attrs } from "../../graph/attrs.js";
import { bigintOf, type Int64 } from "../../graph/messages.js";
import { decodeMessage, defineMessages } from "../../graph/schema.js";
import type { DType } from "../../tensor/dtype.js";
import { formatShape, type PartialShape, sizeOf } from "../../tensor/shape.js";
import { type Element, Tensor } from "../../tensor/tensor.js";
import { byteStringOf, bytesOf } from "../../tensor/text.js";
import { requireRank, requireShape, scalarAsVector } from "../checks.js";
import { filled } from "../../tensor/copy.js";
import type { Kernel, Kernels } from "../kernel.js";
import { raggedOfRows, sparseOfRows } from "../sparse/rows.js";
import { quoted, scalarString } from "./elements.js";

// The map of features is read as a list of entries, since its keys are bytes.
const exampleSchema = defineMessages(`
  message Example {
    message BytesList { repeated bytes value = 1; }
    message FloatList { repeated float value = 1; }
    message Int64List { repeated int64 value = 1; }
    message Feature { oneof kind { BytesList bytes_list = 1; FloatList float_list = 2; Int64List int64_list = 3; } }
    message Entry { bytes key = 1; Feature value = 2; }
    message Features { repeated Entry feature = 1; }
    repeated Features features = 1;
  }
`);

interface FeatureMessage {
  bytes_list?: { value: Uint8Array[] } | null;
  float_list?: { value: number[] } | null;
  int64_list?: { value: Int64[] } | null;
}

interface ExampleMessage {
  features: { feature: { key: Uint8Array; value?: FeatureMessage | null }[] }[];
}

interface Example {
  /** For messages. */
  readonly name: string;
  readonly features: ReadonlyMap<string, FeatureMessage | null | undefined>;
}

function decodeExample(serialized: string, name: string): Example {
  try {
    const { features } = decodeMessage<ExampleMessage>(exampleSchema("Example"), bytesOf(serialized));
    const entries = features.flatMap(({ feature }) => feature);
    return { name, features: new Map(entries.map(({ key, value }) => [byteStringOf(Buffer.from(key)), value])) };
  } catch {
    throw new OpError(`Example ${name} is not a serialized tf.train.Example: ${quoted(serialized)}`);
  }
}

function featureError(example: Example, key: string, fault: string): OpError {
  return new OpError(`The feature ${quoted(key)} of example ${example.name} ${fault}`);
}

/** `undefined` if the example does not have the feature. */
function valuesOf(example: Example, key: string, dtype: DType): Element[] | undefined {
  const { bytes_list, float_list, int64_list } = example.features.get(key) ?? {};
  const found = bytes_list ? "string" : float_list ? "float32" : int64_list ? "int64" : dtype;
  if (found !== dtype) throw featureError(example, key, `holds ${found} values, not ${dtype}`);
  return bytes_list?.value.map(byteStringOf) ?? float_list?.value ?? int64_list?.value.map(bigintOf);
}

function rowsOf(examples: readonly Example[], key: string, dtype: DType): Element[][] {
  return examples.map((example) => valuesOf(example, key, dtype) ?? []);
}

function fillRows(result: Tensor, rows: readonly ArrayLike<Element>[]): Tensor {
  const [data, length] = [result.data as Element[], result.size / rows.length];
  rows.forEach((row, i) => {
    for (let j = 0; j < row.length; j++) data[i * length + j] = row[j];
  });
  return result;
}

/** A first dimension of -1 takes any number of elements, and pads with the default to the longest in the batch. */
function denseFeature(examples: readonly Example[], key: string, shape: PartialShape, fallback: Tensor): Tensor {
  if (!shape || shape.slice(1).some((size) => size < 0)) {
    throw new OpError(`The shape ${formatShape(shape)} of ${quoted(key)} may leave only its first dimension open`);
  }
  const [isOpen, defaultName] = [shape[0] < 0, `The default of ${quoted(key)}`];
  const unit = sizeOf(isOpen ? shape.slice(1) : shape);
  if (isOpen) requireShape(defaultName, fallback.reshape([fallback.size]), [1]);
  else if (fallback.size > 0) requireShape(defaultName, fallback, shape);

  const rows = examples.map((example): ArrayLike<Element> => {
    const values = valuesOf(example, key, fallback.dtype) ?? (isOpen ? [] : undefined);
    if (!values && fallback.size === 0) throw featureError(example, key, "is required, but missing");
    if (values && (isOpen ? values.length % unit > 0 : values.length !== unit)) {
      throw featureError(example, key, `has ${values.length} values, which do not fill ${formatShape(shape)}`);
    }
    return values ?? fallback.data;
  });
  if (!isOpen) return fillRows(Tensor.zeros(fallback.dtype, [rows.length, ...shape]), rows);
  const longest = rows.reduce((most, row) => Math.max(most, row.length / (unit || 1)), 0);
  return fillRows(filled([rows.length, ...shape.with(0, longest)], fallback), rows);
}

interface Wanted {
  readonly sparseKeys: readonly string[];
  readonly denseKeys: readonly string[];
  readonly defaults: readonly Tensor[];
  readonly raggedKeys?: readonly string[];
}

function requireOnePerKey(kind: string, keys: readonly string[], ...lists: (readonly unknown[])[]): void {
  const odd = lists.find((list) => list.length !== keys.length);
  if (odd) throw new OpError(`There are ${keys.length} ${kind} keys, but ${odd.length} ${kind} features are declared`);
}

/** Lists the first tensor of every feature, then the second of every feature, and so on. */
function byComponent(features: readonly Tensor[][]): Tensor[] {
  return (features[0] ?? []).flatMap((_, component) => features.map((tensors) => tensors[component]));
}

/** A scalar `serialized` gives outputs with no batch axis. */
function parseExamples(serialized: Tensor, names: Tensor | undefined, wanted: Wanted, attrs: Attrs): Tensor[] {
  requireRank("serialized", scalarAsVector(serialized), 1);
  if (names?.size) requireShape("names", names, serialized.shape);
  const { sparseKeys, denseKeys, defaults, raggedKeys } = wanted;
  const [sparseTypes, denseShapes] = [attrs.types("sparse_types"), attrs.shapes("dense_shapes")];
  const [raggedTypes, splitTypes] = ["value", "split"].map((of) =>
    raggedKeys ? attrs.types(`ragged_${of}_types`) : [],
  );
  requireOnePerKey("sparse", sparseKeys, sparseTypes);
  requireOnePerKey("dense", denseKeys, denseShapes, defaults);
  requireOnePerKey("ragged", raggedKeys ?? [], raggedTypes, splitTypes);

  const isBatch = serialized.rank === 1;
  const examples = serialized.strings.map((bytes, i) =>
    decodeExample(bytes, names?.size ? quoted(names.strings[i]) : `${i}`),
  );
  const sparse = sparseKeys.map((key, i) => {
    const rows = rowsOf(examples, key, sparseTypes[i]);
    if (isBatch) return sparseOfRows(sparseTypes[i], rows);
    const [values] = rows;
    const indices = Tensor.of("int64", [...values.keys()], [values.length, 1]);
    return [indices, Tensor.of(sparseTypes[i], values), Tensor.of("int64", [values.length])];
  });
  const dense = denseKeys.map((key, i) => {
    const batch = denseFeature(examples, key, denseShapes[i], defaults[i]);
    return isBatch ? batch : batch.reshape(batch.shape.slice(1));
  });
  const ragged = (raggedKeys ?? []).map((key, i) => {
    const [values, splits] = raggedOfRows(raggedTypes[i], rowsOf(examples, key, raggedTypes[i]), splitTypes[i]);
    return [values, isBatch ? splits : Tensor.zeros(splits.dtype, [0])];
  });
  return [...byComponent(sparse), ...dense, ...byComponent(ragged)];
}

const parseExample: Kernel = ([serialized, names, ...rest], attrs) => {
  requireRank("serialized", serialized, 1);
  const keysOf = (count: number): string[] => rest.splice(0, count).map((key) => scalarString("A key", key));
  const [sparseKeys, denseKeys] = [keysOf(attrs.int("Nsparse")), keysOf(attrs.int("Ndense"))];
  return parseExamples(serialized, names, { sparseKeys, denseKeys, defaults: rest }, attrs);
};

export const exampleKernels: Kernels = {
  ParseExample: parseExample,
  ParseExampleV2: ([serialized, names, sparse, dense, ragged, ...defaults], attrs) => {
    const wanted = { sparseKeys: sparse.strings, denseKeys: dense.strings, raggedKeys: ragged.strings, defaults };
    return parseExamples(serialized, names, wanted, attrs);
  },
  ParseSingleExample: ([serialized, ...defaults], attrs) => {
    requireRank("serialized", serialized, 0);
    const wanted = {
      sparseKeys: attrs.byteStrings("sparse_keys"),
      denseKeys: attrs.byteStrings("dense_keys"),
      defaults,
    };
    return parseExamples(serialized, undefined, wanted, attrs);
  },
};
