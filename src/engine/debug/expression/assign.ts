import { OpError, UserError } from "../../errors.js";
import { convert } from "../../tensor/convert.js";
import { lanesOf } from "../../tensor/dtype.js";
import { formatType } from "../../tensor/format.js";
import { broadcastShapes, formatShape, sameShape, type Shape } from "../../tensor/shape.js";
import { copyEntries, copyOf } from "../../tensor/copy.js";
import { broadcastTo } from "../../tensor/strided.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Controller } from "../controller.js";
import type { Reading, Scope } from "../scope.js";
import { elementsOf, evaluate, evaluateSubscripts, isListItem } from "./evaluate.js";
import { select } from "./indexing.js";
import { type Expression, parseExpression } from "./parse.js";

/** `target = value`, as in NumPy: the target is a tensor, a variable or a part of one, and the value is broadcast to it. */
export async function assign(
  targetText: string,
  valueText: string,
  scope: Scope,
  controller: Controller,
): Promise<Reading> {
  const subscripted: Extract<Expression, { kind: "index" }>[] = [];
  let base = parseExpression(targetText);
  for (; base.kind === "index" && !isListItem(base); base = base.target) subscripted.unshift(base);
  const whole = await evaluate(base, scope);
  if (!scope.knows(whole.name)) throw new UserError("Only a tensor, a variable or a part of one can be changed.");
  const old = await elementsOf(whole);
  if (old.dtype === "resource" || old.dtype === "variant")
    throw new UserError(`A ${old.dtype} tensor cannot be changed.`);

  // Subscripting a tensor of positions shows which elements are meant.
  let positions = Tensor.generate("int32", old.shape, (position) => position);
  for (const { subscripts } of subscripted) positions = select(positions, await evaluateSubscripts(subscripts, scope));

  const given = await elementsOf(await evaluate(parseExpression(valueText), scope));
  let part: Tensor;
  try {
    part = broadcastTo(convert(given, old.dtype), fitting(given.shape, positions.shape));
  } catch (error) {
    if (!(error instanceof UserError || error instanceof OpError)) throw error;
    throw new UserError(`The new value does not fit ${formatType(old)}: ${error.message}`);
  }
  const changed = copyOf(old);
  const lanes = lanesOf(old.dtype);
  positions.numbers.forEach((position, index) =>
    copyEntries(part.data, index * lanes, changed.data, position * lanes, lanes),
  );
  await controller.change(await scope.changeTarget(whole.name), changed);
  return { name: whole.name, value: part, note: "changed" };
}

function fitting(given: Shape, wanted: Shape): Shape {
  if (sameShape(broadcastShapes(given, wanted), wanted)) return wanted;
  throw new UserError(`the shape ${formatShape(given)} does not broadcast to ${formatShape(wanted)}.`);
}
