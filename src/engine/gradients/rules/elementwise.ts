import type { Term } from "../builder.js";
import { type Backward, each, type Rule, type Rules } from "./rule.js";

const TWO_OVER_ROOT_PI = 2 / Math.sqrt(Math.PI);

/** For an op whose derivative is a factor on the incoming gradient. */
function slope(derivative: (backward: Backward) => Term): Rule {
  return (backward) => backward.b.mul(backward.dy, derivative(backward));
}

function inverseSlope(denominator: (backward: Backward) => Term): Rule {
  return slope((backward) => backward.b.op("Reciprocal", [denominator(backward)]));
}

/** For an op of two broadcast operands. `partials` gives both gradients in the output's shape. */
function binary(partials: (backward: Backward, y: Term) => readonly [Term, Term]): Rule {
  return (backward) => {
    const { b, inputs, out } = backward;
    return partials(backward, inputs[1]).map((partial, index) => b.unbroadcast(partial, inputs[index], out));
  };
}

function quotient(divide: string): Rule {
  return binary(({ b, dy, x }, y) => [
    b.op(divide, [dy, y]),
    b.mul(dy, b.op(divide, [b.op(divide, [b.neg(x), y]), y])),
  ]);
}

/** The gradient goes to one operand or the other, and the one that is passed over gets exact zeros. */
function route({ b, dy }: Backward, toFirst: Term, select = "SelectV2"): [Term, Term] {
  const zeros = b.zerosLike(dy);
  return [b.op(select, [toFirst, dy, zeros]), b.op(select, [toFirst, zeros, dy])];
}

function isNonzero({ b, x }: Backward): Term {
  return b.cast(b.op("NotEqual", [x, 0]), x.dtype);
}

function bell({ b, dy, x }: Backward, height: number): Term {
  return b.mul(dy, height, b.op("Exp", [b.neg(b.square(x))]));
}

const UNARY: Rules = {
  Neg: ({ b, dy }) => b.neg(dy),
  Abs: slope(({ b, x }) => b.op("Sign", [x])),
  Sign: ({ b, x }) => b.zerosLike(x),
  Square: slope(({ b, x }) => b.mul(x, 2)),
  Exp: slope(({ out }) => out),
  Expm1: slope(({ b, x }) => b.op("Exp", [x])),
  Log: inverseSlope(({ x }) => x),
  Log1p: inverseSlope(({ b, x }) => b.add(1, x)),
  Sin: slope(({ b, x }) => b.op("Cos", [x])),
  Cos: slope(({ b, x }) => b.neg(b.op("Sin", [x]))),
  Tan: slope(({ b, x }) => b.square(b.op("Reciprocal", [b.op("Cos", [x])]))),
  Sinh: slope(({ b, x }) => b.op("Cosh", [x])),
  Cosh: slope(({ b, x }) => b.op("Sinh", [x])),
  Asin: inverseSlope(({ b, x }) => b.op("Sqrt", [b.sub(1, b.square(x))])),
  Acos: inverseSlope(({ b, x }) => b.neg(b.op("Sqrt", [b.sub(1, b.square(x))]))),
  Atan: inverseSlope(({ b, x }) => b.add(1, b.square(x))),
  Atanh: inverseSlope(({ b, x }) => b.sub(1, b.square(x))),
  Asinh: ({ b, dy, out }) => b.div(dy, b.op("Cosh", [out])),
  Acosh: ({ b, dy, out }) => b.div(dy, b.op("Sinh", [out])),
  Erf: (backward) => bell(backward, TWO_OVER_ROOT_PI),
  Erfc: (backward) => bell(backward, -TWO_OVER_ROOT_PI),
  Lgamma: slope(({ b, x }) => b.op("Digamma", [x])),
  Digamma: slope(({ b, x }) => b.op("Polygamma", [1, x])),
  Softplus: slope(({ b, x }) => b.op("Sigmoid", [x])),
  ...each("Sqrt Rsqrt Reciprocal Inv Tanh Sigmoid", ({ b, op, dy, out }) => b.op(`${op}Grad`, [out, dy])),
  ...each("Relu Relu6 Elu Selu", ({ b, op, dy, out }) => b.op(`${op}Grad`, [dy, out])),
  ...each("LeakyRelu Softsign", ({ b, op, dy, x, attrs }) => b.op(`${op}Grad`, [dy, x], attrs.given)),
  Cast: ({ b, dy, x }) => b.cast(dy, x.dtype),
  ...each("CheckNumerics CheckNumericsV2", ({ b, op, dy, attrs }) =>
    b.op(op, [dy], { message: `Inf or NaN in the gradient. ${attrs.string("message")}` }),
  ),
};

const BINARY: Rules = {
  ...each(
    "Add AddV2",
    binary(({ dy }) => [dy, dy]),
  ),
  Sub: binary(({ b, dy }) => [dy, b.neg(dy)]),
  Mul: binary(({ b, dy, x }, y) => [b.mul(dy, y), b.mul(dy, x)]),
  MulNoNan: binary(({ b, op, dy, x }, y) => [b.op(op, [dy, y]), b.op(op, [x, dy])]),
  ...each("Div RealDiv", quotient("RealDiv")),
  DivNoNan: quotient("DivNoNan"),
  FloorMod: binary(({ b, dy, x }, y) => [dy, b.mul(dy, b.neg(b.op("FloorDiv", [x, y])))]),
  Pow: binary(({ b, dy, x, out }, y) => {
    // A base that is not positive has no logarithm, and counts as having 0.
    const logarithm = b.op("Log", [b.op("SelectV2", [b.op("Greater", [x, 0]), x, 1])]);
    return [b.mul(dy, y, b.op("Pow", [x, b.sub(y, 1)])), b.mul(dy, out, logarithm)];
  }),
  Maximum: binary((backward, y) => route(backward, backward.b.op("GreaterEqual", [backward.x, y]))),
  Minimum: binary((backward, y) => route(backward, backward.b.op("LessEqual", [backward.x, y]))),
  SquaredDifference: binary(({ b, dy, x }, y) => {
    const gradient = b.mul(2, dy, b.sub(x, y));
    return [gradient, b.neg(gradient)];
  }),
  Atan2: binary(({ b, dy, x: rise }, run) => {
    const scaled = b.div(dy, b.add(b.square(rise), b.square(run)));
    return [b.mul(run, scaled), b.mul(b.neg(rise), scaled)];
  }),
  ...each(
    "Xlogy Xlog1py",
    binary((backward, y) => {
      const { b, op, dy, x } = backward;
      const argument = op === "Xlogy" ? y : b.add(y, 1);
      return [b.mul(dy, b.op(op, [isNonzero(backward), y])), b.mul(dy, b.op("Xdivy", [x, argument]))];
    }),
  ),
  Xdivy: binary((backward, y) => {
    const { b, op, dy, x } = backward;
    return [b.mul(dy, b.op(op, [isNonzero(backward), y])), b.mul(dy, b.op(op, [b.neg(x), b.square(y)]))];
  }),
};

const MIXING: Rules = {
  AddN: ({ dy, inputs }) => inputs.map(() => dy),
  Select: (backward) => [undefined, ...route(backward, backward.x, "Select")],
  SelectV2(backward) {
    const { b, x: condition, inputs, out } = backward;
    return [undefined, ...route(backward, condition).map((part, index) => b.unbroadcast(part, inputs[index + 1], out))];
  },
  ClipByValue(backward) {
    const { b, x, inputs, out } = backward;
    const [isBelow, isAbove] = [b.op("Less", [x, inputs[1]]), b.op("Greater", [x, inputs[2]])];
    return [
      route(backward, b.op("LogicalOr", [isBelow, isAbove]))[1],
      b.unbroadcast(route(backward, isBelow)[0], inputs[1], out),
      b.unbroadcast(route(backward, isAbove)[0], inputs[2], out),
    ];
  },
};

/** The gradients of gradient ops, which a gradient penalty or a second derivative needs. */
const SECOND_ORDER: Rules = {
  ...each("ReluGrad Relu6Grad LeakyReluGrad", ({ b, op, dy, inputs: [, features], attrs }) => [
    b.op(op, [dy, features], attrs.given),
    b.zerosLike(features),
  ]),
  TanhGrad: ({ b, op, dy, inputs: [y, g] }) => [b.mul(dy, -2, g, y), b.op(op, [y, dy])],
  ReciprocalGrad: ({ b, op, dy, inputs: [y, g] }) => [b.mul(dy, -2, g, y), b.op(op, [y, dy])],
  RsqrtGrad: ({ b, op, dy, inputs: [y, g] }) => [b.mul(-1.5, dy, g, b.square(y)), b.op(op, [y, dy])],
  SigmoidGrad({ b, op, dy, inputs: [y, g] }) {
    const product = b.mul(dy, g);
    return [b.sub(product, b.mul(2, product, y)), b.op(op, [y, dy])];
  },
  SqrtGrad({ b, dy, x: root, out }) {
    const scaled = b.div(dy, root);
    return [b.mul(b.neg(scaled), out), b.mul(0.5, scaled)];
  },
};

export const ELEMENTWISE_RULES: Rules = { ...UNARY, ...BINARY, ...MIXING, ...SECOND_ORDER };
