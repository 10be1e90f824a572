import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

type AttrValue = string | number | boolean | readonly number[] | readonly string[];

const FLOAT = { type: "DT_FLOAT" };

function encode(value: AttrValue): object {
  const base64 = (text: string): string => Buffer.from(text).toString("base64");
  if (typeof value === "string") return { s: base64(value) };
  if (typeof value === "number") return { i: String(value) };
  if (typeof value === "boolean") return { b: value };
  return { list: typeof value[0] === "string" ? { s: (value as string[]).map(base64) } : { i: value.map(String) } };
}

/** Builds a float32 graph model with seeded weights, in the files that TF.js's converter would write. */
export class ModelWriter {
  private readonly nodes: object[] = [];
  private readonly weights: { name: string; shape: number[]; dtype: string; bytes: Uint8Array }[] = [];
  private seed = 1;

  input(shape: number[]): string {
    return this.add("Placeholder", [], { dtype: FLOAT, shape: { shape: { dim: shape.map((size) => ({ size })) } } });
  }

  op(op: string, inputs: string[], attrs: Record<string, AttrValue> = {}): string {
    const encoded = Object.entries(attrs).map(([name, value]) => [name, encode(value)]);
    return this.add(op, inputs, { T: FLOAT, ...Object.fromEntries(encoded) });
  }

  /** Uniform weights, scaled so that activations neither fade nor grow from layer to layer. */
  random(shape: number[], fanIn: number): string {
    const values = new Float32Array(shape.reduce((product, size) => product * size, 1));
    for (let i = 0; i < values.length; i++) {
      this.seed = (Math.imul(this.seed, 1664525) + 1013904223) >>> 0;
      values[i] = (this.seed / 2 ** 31 - 1) * Math.sqrt(4.5 / fanIn);
    }
    return this.constant(shape, values);
  }

  scalar(value: number): string {
    return this.constant([], Float32Array.of(value));
  }

  ints(values: number[]): string {
    return this.constant([values.length], Int32Array.from(values));
  }

  /** Returns the path of `model.json`. */
  write(folder: string): string {
    const weights = this.weights.map(({ name, shape, dtype }) => ({ name, shape, dtype }));
    const model = {
      format: "graph-model",
      modelTopology: { node: this.nodes, versions: { producer: 1882 } },
      weightsManifest: [{ paths: ["weights.bin"], weights }],
    };
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, "weights.bin"), Buffer.concat(this.weights.map(({ bytes }) => bytes)));
    writeFileSync(join(folder, "model.json"), JSON.stringify(model));
    return join(folder, "model.json");
  }

  private constant(shape: number[], values: Float32Array | Int32Array): string {
    const [dtype, type] = values instanceof Int32Array ? ["int32", "DT_INT32"] : ["float32", "DT_FLOAT"];
    const tensor = { dtype: type, tensorShape: { dim: shape.map((size) => ({ size })) } };
    const name = this.add("Const", [], { dtype: { type }, value: { tensor } });
    this.weights.push({ name, shape, dtype, bytes: new Uint8Array(values.buffer) });
    return name;
  }

  private add(op: string, input: string[], attr: object): string {
    const name = `${op.replace(/^_/, "")}_${this.nodes.length}`;
    this.nodes.push({ name, op, input, attr });
    return name;
  }
}
