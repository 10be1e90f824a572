// Runs one graph model in TF.js's WebAssembly back end. In Node it uses SIMD and one thread, as TensorStep does.
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parentPort, workerData } from "node:worker_threads";
import "@tensorflow/tfjs-backend-wasm";
import { loadGraphModelSync } from "@tensorflow/tfjs-converter";
import * as tf from "@tensorflow/tfjs-core";

if (!(await tf.setBackend("wasm")) || !tf.env().getBool("WASM_HAS_SIMD_SUPPORT")) {
  throw new Error("TF.js's WebAssembly back end did not start with SIMD");
}

const { path, feeds, fetches } = workerData;
const json = JSON.parse(readFileSync(path, "utf8"));
const shards = json.weightsManifest.flatMap((group) =>
  group.paths.map((name) => readFileSync(join(dirname(path), name))),
);
const model = loadGraphModelSync([json, new Uint8Array(Buffer.concat(shards)).buffer]);
const inputs = Object.fromEntries(feeds.map(({ name, data, shape, dtype }) => [name, tf.tensor(data, shape, dtype)]));

/** Like TensorStep's, its results end as JavaScript arrays. */
function run() {
  const outputs = [model.execute(inputs, fetches)].flat();
  const values = outputs.map((output) => output.dataSync());
  tf.dispose(outputs);
  return values;
}

parentPort.on("message", ({ times, wantsValues }) => {
  let values;
  for (let i = 0; i < times; i++) values = run();
  parentPort.postMessage(wantsValues ? values : undefined);
});
