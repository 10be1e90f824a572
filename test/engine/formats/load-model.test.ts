import {
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { zipSync } from "fflate";
import { describe, expect, test } from "vitest";
import { loadModel } from "../../../src/engine/formats/load-model.js";
import { scratchFolder } from "../../support/graphs.js";
import { copyOf, MODELS, refusal, rewrite } from "./support.js";

const fixture = (path) => readFileSync(join(MODELS, path));
const latin1 = (text) => Buffer.from(text, "latin1");

function loadBytes(bytes, name = "model.bin") {
  const file = join(scratchFolder(), name);
  writeFileSync(file, bytes);
  return loadModel(file);
}

const FILES = [
  ["graph-with-saver/graph.pb", "GraphDef"],
  ["graph-without-saver/graph.pbtxt", "GraphDef"],
  ["meta-graph/model.ckpt-7.meta", "MetaGraph"],
  ["meta-graph-text/exported.pbtxt", "MetaGraph"],
  ["saved-model-1/model/saved_model.pb", "SavedModel"],
  ["saved-model-1-text/model/saved_model.pbtxt", "SavedModel"],
  ["saved-model-2/model/saved_model.pb", "SavedModel"],
  ["tfjs-fused/model.json", "TF.js graph model"],
];

test.each(FILES)("%s is a %s under any name", async (path, format) => {
  const model = await loadBytes(fixture(path));
  expect(model.format).toBe(format);
  expect(model.graph.nodes.every(({ def }) => model.lines?.has(def))).toBe(path.endsWith(".pbtxt"));
});

test.each(FILES)("%s cut short is refused", async (path) => {
  const bytes = fixture(path);
  const message = await refusal(() => loadBytes(bytes.subarray(0, Math.floor(bytes.length * 0.6))));
  expect(message).toMatch(/cut short|model\.bin:\d+:\d+/);
});

test.each(["graph-without-saver/graph.pbtxt", "tfjs-fused/model.json"])("%s as Windows saves it", async (path) => {
  const names = ({ graph }) => graph.nodes.map(({ name }) => name);
  const saved = `\ufeff\r\n${fixture(path).toString().replaceAll("\n", "\r\n")}`;
  expect(names(await loadBytes(saved))).toEqual(names(await loadBytes(fixture(path))));
});

describe("a SavedModel", () => {
  test("shows the signatures for serving, with sparse and composite tensors in parts", async () => {
    const first = await loadModel(join(MODELS, "saved-model-1", "model"));
    const { inputs } = first.signatures.get("serving_default");
    expect([...inputs.keys()]).toEqual(["sparse.indices", "sparse.values", "sparse.dense_shape", "words", "x"]);
    expect(inputs.get("x")).toEqual({ tensor: "x:0", dtype: "float32", shape: [-1, 3] });

    const second = await loadModel(join(MODELS, "saved-model-2", "model", "saved_model.pb"));
    expect([...second.signatures.keys()]).toEqual(["ragged", "serving_default"]);
    expect([...second.signatures.get("ragged").outputs.keys()]).toEqual(["rows.0", "rows.1"]);
  });

  test("in a serving folder is the highest version", async () => {
    const folder = scratchFolder();
    for (const version of ["9", "10"])
      cpSync(join(MODELS, "saved-model-2", "model"), join(folder, version), { recursive: true });
    mkdirSync(join(folder, "11"));
    expect((await loadModel(folder)).file).toBe(join(folder, "10", "saved_model.pb"));
  });

  test("whose files all link into one store can run", async () => {
    const folder = copyOf("saved-model-2");
    mkdirSync(join(folder, "store"));
    for (const [index, name] of readdirSync(join(folder, "model"), { recursive: true }).entries()) {
      const [link, blob] = [join(folder, "model", name), join(folder, "store", `${index}`)];
      if (statSync(link).isDirectory()) continue;
      renameSync(link, blob);
      symlinkSync(blob, link);
    }
    expect((await loadModel(join(folder, "model"))).cannotRun).toBeUndefined();
  });

  test("without its variables opens, and says why it cannot run", async () => {
    const folder = join(copyOf("saved-model-2"), "model");
    rmSync(join(folder, "variables"), { recursive: true });
    const model = await loadModel(folder);
    expect(model.signatures.size).toBe(2);
    expect(model.cannotRun).toContain("variables.index is missing");
  });

  test("with an asset outside its folder cannot run", async () => {
    const folder = join(copyOf("saved-model-2"), "model");
    rewrite(join(folder, "saved_model.pb"), (bytes) =>
      latin1(bytes.toString("latin1").replaceAll("words.txt", "../../w.t")),
    );
    expect((await loadModel(folder)).cannotRun).toMatch(/w\.t, which is outside its folder/);
  });
});

describe("a TF.js model", () => {
  async function loadChanged(change) {
    const folder = copyOf("tfjs-fused");
    const json = JSON.parse(readFileSync(join(folder, "model.json"), "utf8"));
    change(json, json.weightsManifest[0]);
    writeFileSync(join(folder, "model.json"), JSON.stringify(json));
    return loadModel(folder);
  }

  test.each([
    ["a missing shard", (_, group) => group.paths.push("more.bin"), "Copy more.bin into its folder"],
    ["too few bytes", (_, group) => group.paths.pop(), "are shorter than"],
    ["too many bytes", (_, group) => group.paths.push(group.paths[0]), "are longer than"],
    ["a path that leaves", (_, group) => group.paths.push("../other.bin"), "outside its folder"],
    ["an unlisted weight", (_, group) => (group.weights[0].name = "other"), 'has no weight for "bias"'],
    [
      "a weight of another shape",
      (_, group) => (group.weights[0].shape = [3]),
      "float32[2], and its weight is float32[3]",
    ],
    ["an unknown packing", (_, group) => (group.weights[0].quantization = { dtype: "int4" }), 'an entry for "bias"'],
  ])("with %s cannot run", async (_, change, message) => {
    expect((await loadChanged(change)).cannotRun).toContain(message);
  });

  test("from an early converter, with bytes as lists and types as numbers", async () => {
    const { graph } = await loadChanged(({ modelTopology }) => {
      const { attr } = modelTopology.node.find(({ name }) => name === "conv");
      Object.assign(attr, { padding: { s: [83, 65, 77, 69] }, T: { type: 1 } });
    });
    expect(graph.node("conv").attrs.string("padding")).toBe("SAME");
    expect(graph.node("conv").attrs.types("TArgs")).toEqual(["float32", "float32"]);
  });

  test("does not ask for the tables that its initializer makes", async () => {
    const { signatures } = await loadModel(join(MODELS, "tfjs-tables"));
    expect([...signatures.get("serving_default").inputs.keys()]).toEqual(["words:0"]);
  });
});

describe("a file that is no graph is named", () => {
  const nothing = new Uint8Array(1);
  test.each([
    ["is empty", ""],
    ["an ONNX model", latin1("\x08\x07\x12\x01t\x3a\x0b\x0a\x09\x0a\x01x\x22\x04Relu")],
    ["a PyTorch file", zipSync({ "archive/data.pkl": nothing })],
    ["a PyTorch file", latin1("\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.")],
    ["a safetensors file", latin1('\x10\0\0\0\0\0\0\0{"a":{}}')],
    ["an archive", zipSync({ "model/saved_model.pb": nothing })],
    ["an archive", latin1("\x1f\x8b\x08\0")],
    ["JSON, but not a TF.js graph model", '{"name": "package"}'],
    [":2:10: this is not valid JSON", '{\n  "node" []}'],
    ["not valid JSON", '// converted\n{"modelTopology": {}}'],
    ["NumPy data", fixture("numpy/version1.npy")],
    ["NumPy data", fixture("numpy/stored.npz")],
    ["only lists checkpoints", fixture("meta-graph/checkpoint")],
    ["a Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"],
    ["UTF-16 text", Buffer.from('\ufeffnode { name: "a" }', "utf16le")],
    ["a web page", "\n<!DOCTYPE html><html>"],
    ['it has "item" where a graph has "node', 'item { id: 1 name: "cat" }'],
    ["has no nodes", "versions { producer: 27 }"],
    ["not a TensorFlow model", latin1("\x89PNG\r\n\x1a\n")],
  ])("%s", async (message, bytes) => {
    expect(await refusal(() => loadBytes(bytes))).toContain(message);
  });

  test.each(["model.ckpt-7", "model.ckpt-7.data-00000-of-00001"])("%s points to its graph", async (name) => {
    expect(await refusal(() => loadModel(join(MODELS, "meta-graph", name)))).toContain(
      "model.ckpt-7.meta, which restores",
    );
  });

  test("a folder lists the models in it", async () => {
    expect(await refusal(() => loadModel(join(MODELS, "early-restore-ops")))).toContain("those in it: graph.pb.");
    expect(await refusal(() => loadModel(scratchFolder()))).toContain("holds no model");
  });
});

test("names a chunked SavedModel as unsupported", async () => {
  const folder = scratchFolder();
  for (const name of ["saved_model.cpb", "fingerprint.pb"]) writeFileSync(join(folder, name), "");
  expect(await refusal(() => loadModel(folder))).toContain("a chunked SavedModel");
});
