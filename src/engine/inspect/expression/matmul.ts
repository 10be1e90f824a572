import { refuse } from "../../support/errors.js";
import { withCommas } from "../../support/wording.js";
import { isFloat } from "../../tensor/dtype.js";
import { formatType } from "../../tensor/format.js";
import { broadcastShapes, sizeOf } from "../../tensor/shape.js";
import { broadcastTo } from "../../tensor/strided.js";
import { Tensor } from "../../tensor/tensor.js";
import { promote, realsOf } from "./arithmetic.js";

/** An expression cannot be paused, so it must be done in a few seconds. */
const MOST_PRODUCTS = 2 ** 28;

/** `a @ b`, as in NumPy: a vector stands for one row or column, and the axes before the last two broadcast. */
export function matmul(a: Tensor, b: Tensor): Tensor {
  for (const operand of [a, b]) realsOf(operand, '"@"');
  if (a.rank === 0 || b.rank === 0) refuse('"@" takes no scalar. To scale, write "*".');
  const [left, right] = [a.rank > 1 ? a : a.reshape([1, a.size]), b.rank > 1 ? b : b.reshape([b.size, 1])];
  const [[rows, inner], [otherInner, columns]] = [left.shape.slice(-2), right.shape.slice(-2)];
  if (inner !== otherInner)
    refuse(`In ${formatType(a)} @ ${formatType(b)}, rows of ${inner} do not fit columns of ${otherInner}.`);
  const batch = broadcastShapes(left.shape.slice(0, -2), right.shape.slice(0, -2));
  if (sizeOf([...batch, rows, Math.max(inner, 1), columns]) > MOST_PRODUCTS)
    refuse(`"@" is limited to ${withCommas(MOST_PRODUCTS)} products. Take some rows first, as in a[:8] @ b.`);

  const dtype = a.dtype === "bool" && b.dtype === "bool" ? "bool" : promote(a, b);
  const [x, y] = [left, right].map((it) => realsOf(broadcastTo(it, [...batch, ...it.shape.slice(-2)]), '"@"'));
  const shape = [...batch, ...(a.rank > 1 ? [rows] : []), ...(b.rank > 1 ? [columns] : [])];
  return Tensor.generate(dtype, shape, (position) => {
    const row = Math.floor(position / columns);
    const [i, j] = [row * inner, Math.floor(row / rows) * inner * columns + (position % columns)];
    let [float, whole] = [0, 0n];
    if (isFloat(dtype)) for (let k = 0; k < inner; k++) float += Number(x[i + k]) * Number(y[j + k * columns]);
    else for (let k = 0; k < inner; k++) whole += BigInt(x[i + k]) * BigInt(y[j + k * columns]);
    return isFloat(dtype) ? float : dtype === "bool" ? whole > 0n : whole;
  });
}
