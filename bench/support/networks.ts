import type { ModelWriter } from "./tfjs-writer.js";

// Networks of the usual kinds. Biases and activations are fused, as TF.js's converter fuses them.

/** A tensor, and the size of its last axis. */
type Layer = readonly [name: string, channels: number];

function fusing(activation?: string): { fused_ops: string[]; num_args: number } {
  return { fused_ops: activation ? ["BiasAdd", activation] : ["BiasAdd"], num_args: 1 };
}

function windowAttrs(stride: number): { strides: number[]; dilations: number[]; padding: string; data_format: string } {
  return { strides: [1, stride, stride, 1], dilations: [1, 1, 1, 1], padding: "SAME", data_format: "NHWC" };
}

function dense(model: ModelWriter, [x, channels]: Layer, units: number, activation?: string): Layer {
  const inputs = [x, model.random([channels, units], channels), model.random([units], 100)];
  return [model.op("_FusedMatMul", inputs, { ...fusing(activation), transpose_a: false, transpose_b: false }), units];
}

function conv(
  model: ModelWriter,
  [x, channels]: Layer,
  filters: number,
  side: number,
  stride: number,
  activation?: string,
): Layer {
  const inputs = [
    x,
    model.random([side, side, channels, filters], side * side * channels),
    model.random([filters], 100),
  ];
  return [model.op("_FusedConv2D", inputs, { ...fusing(activation), ...windowAttrs(stride) }), filters];
}

function depthwise(model: ModelWriter, [x, channels]: Layer, stride: number): Layer {
  const inputs = [x, model.random([3, 3, channels, 1], 9), model.random([channels], 100)];
  return [model.op("FusedDepthwiseConv2dNative", inputs, { ...fusing("Relu6"), ...windowAttrs(stride) }), channels];
}

function classify(model: ModelWriter, features: Layer, classes: number): void {
  model.op("Softmax", [dense(model, features, classes)[0]]);
}

/** The stages of MobileNetV2. */
const INVERTED_RESIDUALS = [
  { expansion: 1, filters: 16, repeats: 1, stride: 1 },
  { expansion: 6, filters: 24, repeats: 2, stride: 2 },
  { expansion: 6, filters: 32, repeats: 3, stride: 2 },
  { expansion: 6, filters: 64, repeats: 4, stride: 2 },
  { expansion: 6, filters: 96, repeats: 3, stride: 1 },
  { expansion: 6, filters: 160, repeats: 3, stride: 2 },
  { expansion: 6, filters: 320, repeats: 1, stride: 1 },
];

function mobileNet(model: ModelWriter): void {
  let x = conv(model, [model.input([1, 160, 160, 3]), 3], 32, 3, 2, "Relu6");
  for (const { expansion, filters, repeats, stride } of INVERTED_RESIDUALS) {
    for (let repeat = 0; repeat < repeats; repeat++) {
      const expanded = expansion === 1 ? x : conv(model, x, x[1] * expansion, 1, 1, "Relu6");
      const projected = conv(model, depthwise(model, expanded, repeat === 0 ? stride : 1), filters, 1, 1);
      x = repeat === 0 ? projected : [model.op("AddV2", [x[0], projected[0]]), filters];
    }
  }
  const [features, channels] = conv(model, x, 1280, 1, 1, "Relu6");
  classify(model, [model.op("Mean", [features, model.ints([1, 2])], { keep_dims: false }), channels], 1000);
}

function perceptron(model: ModelWriter): void {
  const input: Layer = [model.input([32, 784]), 784];
  classify(model, dense(model, dense(model, input, 512, "Relu"), 256, "Relu"), 10);
}

function smallCnn(model: ModelWriter): void {
  let x: Layer = [model.input([8, 32, 32, 3]), 3];
  for (const filters of [32, 64, 64]) {
    const pooling = { ksize: [1, 2, 2, 1], strides: [1, 2, 2, 1], padding: "VALID" };
    x = [model.op("MaxPool", [conv(model, x, filters, 3, 1, "Relu")[0]], pooling), filters];
  }
  const flat: Layer = [model.op("Reshape", [x[0], model.ints([8, 1024])]), 1024];
  classify(model, dense(model, flat, 64, "Relu"), 10);
}

function layerNorm(model: ModelWriter, x: string, width: number): Layer {
  const mean = (values: string): string => model.op("Mean", [values, model.ints([1])], { keep_dims: true });
  const centered = model.op("Sub", [x, mean(x)]);
  const variance = mean(model.op("Square", [centered]));
  const normalized = model.op("Mul", [
    centered,
    model.op("Rsqrt", [model.op("AddV2", [variance, model.scalar(1e-5)])]),
  ]);
  return [
    model.op("AddV2", [model.op("Mul", [normalized, model.random([width], 2)]), model.random([width], 100)]),
    width,
  ];
}

function attentionBlock(model: ModelWriter): void {
  const [tokens, heads, width] = [128, 4, 256];
  const input: Layer = [model.input([tokens, width]), width];
  const swapAxes = (x: string): string => model.op("Transpose", [x, model.ints([1, 0, 2])]);
  const [queries, keys, values] = [0, 1, 2].map(() =>
    swapAxes(model.op("Reshape", [dense(model, input, width)[0], model.ints([tokens, heads, width / heads])])),
  );
  const scores = model.op("BatchMatMulV2", [queries, keys], { adj_x: false, adj_y: true });
  const weights = model.op("Softmax", [model.op("Mul", [scores, model.scalar(Math.sqrt(heads / width))])]);
  const mixed = swapAxes(model.op("BatchMatMulV2", [weights, values], { adj_x: false, adj_y: false }));
  const [attended] = dense(model, [model.op("Reshape", [mixed, model.ints([tokens, width])]), width], width);
  const x = layerNorm(model, model.op("AddV2", [input[0], attended]), width);
  layerNorm(model, model.op("AddV2", [x[0], dense(model, dense(model, x, 4 * width, "Relu"), width)[0]]), width);
}

export const NETWORKS: Readonly<Record<string, (model: ModelWriter) => void>> = {
  "MobileNetV2, 160×160": mobileNet,
  "MLP, batch of 32": perceptron,
  "Small CNN, batch of 8": smallCnn,
  "Attention block, 128×256": attentionBlock,
};
