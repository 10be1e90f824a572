import { ARRAY_RULES } from "./array.js";
import { ELEMENTWISE_RULES } from "./elementwise.js";
import { FUSED_RULES } from "./fused.js";
import { NEURAL_RULES } from "./neural.js";
import { PRODUCT_RULES } from "./products.js";
import { REDUCTION_RULES } from "./reductions.js";
import type { Rule } from "./rule.js";

export const RULES: ReadonlyMap<string, Rule> = new Map(
  [ELEMENTWISE_RULES, REDUCTION_RULES, ARRAY_RULES, PRODUCT_RULES, NEURAL_RULES, FUSED_RULES].flatMap((rules) =>
    Object.entries(rules),
  ),
);

/** Ops through which no gradient flows, by TensorFlow's definition. That is not an error. */
export const BARRIERS: ReadonlySet<string> = new Set(
  `StopGradient ZerosLike OnesLike Floor Ceil Round Rint FloorDiv TruncateDiv OneHot Range LinSpace Assign AssignAdd
  AssignSub ScatterAdd ScatterSub`.split(/\s+/),
);
