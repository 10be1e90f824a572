import { expect, it } from "vitest";
import { describeValue } from "../../../src/engine/tensor/format.js";
import { Tensor } from "../../../src/engine/tensor/tensor.js";

it("shows the values of up to 8 elements, and a summary of more", () => {
  const values = [1, 2, 3, NaN, 5, 6, 7, 8];
  expect(describeValue(Tensor.of("float32", values, [2, 4]))).toBe("float32[2,4] [[1, 2, 3, NaN], [5, 6, 7, 8]]");
  expect(describeValue(Tensor.of("float32", [...values, 9], [3, 3]))).toBe("float32[3,3] 1 NaN, min 1, max 9");
});
