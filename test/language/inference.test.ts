import { expect, test } from "vitest";
import { readTextMessage } from "../../src/engine/formats/text/read.js";
import { Graph } from "../../src/engine/graph/graph.js";
import { inferTypes } from "../../src/engine/graph/inference/index.js";
import { graphSchema } from "../../src/engine/graph/schema.js";
import { formatType } from "../../src/engine/tensor/format.js";
import { FLOAT, INT, integers, node, placeholder } from "./graphs.js";

const infer = (text) => inferTypes(new Graph(readTextMessage(text, graphSchema("GraphDef"), "g").message));
const ints = (...values) => ({ values });
const int = (values) => ({ values });

/** An operand is a float placeholder's shape, or an integer constant. */
function apply(op, operands, attrs = {}) {
  const names = operands.map((_, index) => `in${index}`);
  const sources = operands.map((operand, index) =>
    Array.isArray(operand) ? placeholder(names[index], operand) : integers(names[index], operand.values, operand.shape),
  );
  const types = infer(sources.join("") + node("y", op, names, attrs));
  return types.mismatches[0]?.message ?? types.outputsOf("y").map(formatType).join(" ");
}

const window = (padding, stride) => ({
  padding: `s: "${padding}"`,
  strides: `list { i: [1, ${stride}, ${stride}, 1] }`,
});

// prettier-ignore
test.each([
  ["Mul", [[-1, 1, 3], [4, -1]], {}, "float32[?,4,3]"],
  ["Less", [[2], []], {}, "bool[2]"],
  ["Mul", [[3], [2]], {}, "The shapes [3] and [2] do not broadcast."],
  ["MatMul", [[-1, 3], [5, 3]], { transpose_b: "b: true" }, "float32[?,5]"],
  ["MatMul", [[2, 3], [5, 3]], {}, "The shapes [2,3] and [5,3] cannot be multiplied: the inner sizes are 3 and 5."],
  ["BatchMatMulV2", [[7, 1, 2, 3], [4, 3, 5]], {}, "float32[7,4,2,5]"],
  ["Sum", [[2, 3, 4], ints(-1, 0)], {}, "float32[3]"],
  ["Mean", [[2, 3], int(1)], { keep_dims: "b: true" }, "float32[2,1]"],
  ["Sum", [[2, 3], int(2)], {}, "Axis 2 is out of range for the shape [2,3]."],
  ["ArgMax", [[2, 3], int(0)], {}, "int64[3]"],
  ["Reshape", [[4, 6], ints(-1, 8)], {}, "float32[3,8]"],
  ["Reshape", [[4, 6], ints(5, -1)], {}, "The shape [4,6] cannot be reshaped to [5,-1]."],
  ["Squeeze", [[1, -1]], {}, "float32"],
  ["Transpose", [[2, 3, 4], ints(2, 0, 1)], {}, "float32[4,2,3]"],
  ["ConcatV2", [[2, -1], [3, 5], int(0)], {}, "float32[5,5]"],
  ["ConcatV2", [[2, 4], [3, 5], int(0)], {}, "The shapes [2,4] and [3,5] cannot be joined along axis 0."],
  ["SplitV", [[9], ints(2, -1), int(0)], { num_split: "i: 2", Tlen: INT }, "float32[2] float32[7]"],
  ["Pad", [[2, -1], { values: [1, 2, 0, 1], shape: [2, 2] }], {}, "float32[5,?]"],
  ["StridedSlice", [[4, 5, 6], ints(1, 0, 0), ints(2, 0, 0), ints(1, 1, -2)],
    { shrink_axis_mask: "i: 1", ellipsis_mask: "i: 2", begin_mask: "i: 4", end_mask: "i: 4" }, "float32[5,3]"],
  ["GatherV2", [[4, 5], ints(0, 1, 0), int(1)], {}, "float32[4,3]"],
  ["Conv2D", [[-1, 9, 9, 3], [3, 3, 3, 8]], window("VALID", 2), "float32[?,4,4,8]"],
  ["DepthwiseConv2dNative", [[1, 9, 9, 3], [3, 3, 3, 2]], window("SAME", 2), "float32[1,5,5,6]"],
  ["BiasAdd", [[2, 3], [4]], {}, "The shapes [2,3] and [4] do not have the same number of channels."],
  ["Cholesky", [[3, 3]], {}, "float32"],
  ["Neg", [[2], [2]], {}, "Neg takes 1 input, but this node has 2."],
  ["Neg", [int(1)], { T: FLOAT }, 'This input is int32, but Neg needs float32 for "x", as its attribute "T" says.'],
])("%s of %j", (op, operands, attrs, expected) => {
  expect(apply(op, operands, attrs)).toBe(expected);
});

test("sizes flow from a Shape to a Reshape, even where the batch is unknown", () => {
  const types = infer(
    placeholder("x", [-1, 4, 5]) +
      node("shape", "Shape", ["x"], { T: FLOAT }) +
      node("sizes", "Unpack", ["shape"], { T: INT, num: "i: 3" }) +
      node("area", "Mul", ["sizes:1", "sizes:2"], { T: INT }) +
      node("flat", "Pack", ["sizes", "area"], { T: INT, N: "i: 2" }) +
      node("y", "Reshape", ["x", "flat"], { T: FLOAT }),
  );
  expect(formatType(types.outputsOf("y")[0])).toBe("float32[?,20]");
});

test("a loop is no cycle, and its variable's shape is left open", () => {
  const types = infer(
    placeholder("x", [2]) +
      node("merge", "Merge", ["x", "next"], { T: FLOAT }) +
      node("next", "NextIteration", ["merge"]),
  );
  expect(types.cycles).toEqual([]);
  expect(types.outputsOf("merge").map(formatType)).toEqual(["float32", "int32[]"]);
});

test("an early graph's placeholder with an empty shape takes any shape", () => {
  const text = node("x", "Placeholder", [], { dtype: FLOAT, shape: "shape {}" });
  expect(infer(text).outputsOf("x")[0].shape).toBeUndefined();
  expect(infer(`${text} versions { producer: 22 }`).outputsOf("x")[0].shape).toEqual([]);
});

test("a long chain, written last node first, overflows no stack", () => {
  const links = Array.from({ length: 20_000 }, (_, index) => node(`n${index}`, "Neg", [`n${index + 1}`]));
  expect(formatType(infer(links.join("") + placeholder("n20000", [3])).outputsOf("n0")[0])).toBe("float32[3]");
});
