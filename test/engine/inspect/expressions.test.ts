import { beforeAll, expect, it } from "vitest";
import { join } from "node:path";
import { openBackend } from "../../../src/engine/open.js";
import { Controller } from "../../../src/engine/control/controller.js";
import { evaluateText } from "../../../src/engine/inspect/expression/evaluate.js";
import { Scope } from "../../../src/engine/inspect/scope.js";
import { UserError } from "../../../src/engine/support/errors.js";
import { formatElements } from "../../../src/engine/tensor/format.js";
import type { Tensor } from "../../../src/engine/tensor/tensor.js";
import { fuzzTest } from "../../support/fuzz.js";

let scope: Scope;

beforeAll(async () => {
  const feeds = {
    m: [
      [1, 2, 3],
      [4, 5, 6],
    ],
    "deep/odd": [0.1, "NaN", "-Inf"],
    big: ["9007199254740993", 1],
    half: [60000, 60000],
    run: 5,
  };
  const config = { program: join(import.meta.dirname, "operands.pbtxt"), feeds, targets: ["all"] };
  const backend = await openBackend(config, { program() {}, notice() {} });
  scope = new Scope(backend, (await new Controller(backend).resume("endOfRun"))!.event);
});

const shown = async (expression: string) => formatElements((await evaluateText(expression, scope)).value as Tensor);

// The answers are NumPy's, but for the float16 sum, which is widened so that looking at a tensor cannot overflow.
const ANSWERS = [
  ["m[1]", "[4, 5, 6]"],
  ["m:0[-1, ::-1]", "[6, 5, 4]"],
  ["`m:0`[..., 1:][:, None].shape", "[2, 1, 2]"],
  ["m[:, 5:]", "[]"],
  ["m[m > 4]", "[5, 6]"],
  ["m[[1, 0]][0]", "[4, 5, 6]"],
  ["m @ m.T", "[[14, 32], [32, 77]]"],
  ["1 + m[0] @ m[1] * 2", "65"],
  ["[1, -1] @ m", "[-3, -3, -3]"],
  ["tf.matmul(m[:, None], m[:, :, None])", "[[[14]], [[77]]]"],
  ["m[:, None] @ m.T", "[[[14, 32]], [[32, 77]]]"],
  ["big @ [1, 2]", "9007199254740995"],
  ["[0, 0] @ `deep/odd`[::2]", "NaN"],
  ["(m > 4) @ [True, True, False]", "[false, true]"],
  ["m.T[0]", "[1, 4]"],
  ["deep/odd", "[0.1, NaN, -Inf]"],
  ["`deep/odd`[0] == 0.1", "true"],
  ["argwhere(~isfinite(`deep/odd`))", "[[1], [2]]"],
  ["[max(`deep/odd`), nanmax(`deep/odd`)]", "[NaN, 0.1]"],
  ["np.isnan(`deep/odd`).any() and not isinf(m).any()", "true"],
  ["m - mean(m, axis=0)", "[[-1.5, -1.5, -1.5], [1.5, 1.5, 1.5]]"],
  ["m.sum(1, keepdims=True)", "[[6], [15]]"],
  ["std(m)", "1.7078252"],
  ["np.linalg.norm(m[0, :2] + 2)", "5"],
  ["tf.norm(m[0, :2].numpy() + 2)", "5"],
  ["tf.reduce_any(tf.math.is_nan(`deep/odd`)) and keras.ops.max([1, 3]) == 3", "true"],
  ["tf.argmax([[1, 5], [2, 0]])[0] + np.argmax([[1, 5], [2, 0]])", "2"],
  ["$run == run", "true"],
  ["argmax(m)", "5"],
  ["m[0].clip(None, 2)", "[1, 2, 2]"],
  ["print(tf.clip_by_value(m[0], 1.5, 2.5))", "[1.5, 2, 2.5]"],
  ["np.clip(`deep/odd`, 0, 1)", "[0.1, NaN, 0]"],
  ["[int(-2.7), int(big[:1]), m[1:, 2:].item() == 6]", "[-2, 9007199254740993, 1]"],
  ["float(`deep/odd`[0])", "0.10000000149011612"],
  ["where(m[0] > 1, m[0], -1)", "[-1, 2, 3]"],
  ["big[0] + big[1]", "9007199254740994"],
  ["big[0] > 9007199254740992", "true"],
  ["sum(half)", "120000"],
  ["half * 2", "[Inf, Inf]"],
  ["3 ** 39", "4052555153018976267"],
  ["[2 ** -1, 2 ** 64 > 1e19]", "[0.5, 1]"],
  ["-2 ** 2 + 7 // 2 - -7 % 3", "-3"],
  ["1 / 0", "Inf"],
  ["[1 // 0.1, -1 // 0.1, inf // 1, -1 // inf, 1.0 // 0, 1 // 3.0, -1 // -3.0]", "[9, -10, NaN, -1, Inf, 0, 0]"],
  ["[-4.0 % 2, 4.0 % -2, -1 % 3.0, 1 % -inf, 1.0 % 0]", "[0, -0, 2, -Inf, NaN]"],
  ["[(-1.0) ** inf, 1.0 ** nan, (-1.0) ** nan]", "[1, 1, NaN]"],
  ["m[0][where(m[0] > 1, True, False)]", "[2, 3]"],
  ["1 < 2 < 2", "false"],
  ["(m[0] > 1) & (m[0] < 3)", "[false, true, false]"],
  ["[run, `run`]", "[0, 5]"],
  ["false and nothing", "false"],
  ["'loat' in m.dtype", "true"],
];

it.each(ANSWERS)("%s is %s", async (expression, right) => expect(await shown(expression)).toBe(right));

it.each(
  [
    ["m[2]", "Index 2 is out of range for axis 0"],
    ["m[0, 0, 0]", "3 subscripts"],
    ["m + m.T", "[2,3] vs. [3,2]"],
    ["m @ m", "rows of 3 do not fit columns of 2"],
    ["m @ 2", "no scalar"],
    [`[${Array(17_000).fill(0)}][:, None] @ [[${Array(17_000).fill(0)}]]`, "is limited to"],
    ["maen(m)", 'Did you mean "mean"?'],
    ["`deep/od`", 'Did you mean "deep/odd"?'],
    ["max(m, 1, 2, 3)", "Call it as max("],
    ["max(m, 0.5)", "To compare two values, use maximum"],
    ["sum(m, axis=0, axis=1)", "axis is given twice"],
    ["m = 1", "To compare, write =="],
    ["float(m)", "takes one element"],
    ["int(nan)", "no 64-bit integer"],
    ["m.summary()", "run no Python"],
    ["where(m, None, 1)", "not None"],
    ["not m", "any() or all()"],
    ["process.exit(1)", 'no function "exit"'],
    ["m.constructor", 'no function "constructor"'],
    ["(".repeat(5000), "nested more than"],
    ["1" + "+1".repeat(5000), "nested more than"],
  ].map(([expression, message]) => [expression.slice(0, 20), expression, message]),
)("%s is refused", async (_, expression, message) => {
  const error = await shown(expression).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message).toContain(message);
});

fuzzTest("mutated expressions", 2000, () => {
  const words = [...new Set(ANSWERS.flatMap(([expression]) => expression.match(/\w+|[^\w\s]+/g)))];
  return (mutator) => evaluateText(mutator.text(mutator.pick(ANSWERS)[0], words), scope);
});
