import type { Builder, Term } from "../builder.js";
import { type Backward, each, type Rule, type Rules } from "./rule.js";

// TensorFlow has no gradients for the ops that Grappler and the TF.js converter fuse. Each is spelled out again here.

const PLAIN_ACTIVATIONS = new Set(["Relu", "Relu6", "Elu", "Sigmoid", "Tanh", "Softplus"]);

function prelu(b: Builder, x: Term, slope: Term): Term {
  return b.sub(b.op("Relu", [x]), b.mul(slope, b.op("Relu", [b.neg(x)])));
}

/** Applies one of the `fused_ops`, and takes what it needs from `args`. */
function stage({ b, attrs, refuse }: Backward, name: string, x: Term, args: Term[]): Term {
  if (name === "NoOp") return x;
  if (PLAIN_ACTIVATIONS.has(name)) return b.op(name, [x]);
  if (name === "LeakyRelu") return b.op(name, [x], { alpha: attrs.float("leakyrelu_alpha") });
  if (name === "Prelu") return prelu(b, x, args.splice(0, 1)[0]);
  if (name === "BiasAdd" || name === "Add" || name === "Mul") return b.op(name, [x, ...args.splice(0, 1)], attrs.given);
  return refuse(`it fuses ${name}. Export the model without fusing its ops`);
}

function fused(op: string): Rule {
  return (backward) => {
    const { b, inputs, attrs } = backward;
    const args = inputs.slice(2);
    return backward.through(() =>
      attrs
        .strings("fused_ops")
        .reduce((x, name) => stage(backward, name, x, args), b.op(op, inputs.slice(0, 2), attrs.given)),
    );
  };
}

export const FUSED_RULES: Rules = {
  _FusedMatMul: fused("MatMul"),
  _FusedConv2D: fused("Conv2D"),
  ...each("FusedDepthwiseConv2dNative _FusedDepthwiseConv2dNative", fused("DepthwiseConv2dNative")),
  Prelu: ({ b, inputs: [x, slope], through }) => through(() => prelu(b, x, slope)),
};
