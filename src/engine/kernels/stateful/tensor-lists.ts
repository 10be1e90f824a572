import { List } from "immutable";
import { OpError } from "../../support/errors.js";
import type { Attrs } from "../../graph/attrs.js";
import { formatShape, isFullShape, type PartialShape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { withCommas } from "../../support/wording.js";
import { requireAtLeast, requireRank, requireShape, scalarOf, vectorOf } from "../checks.js";
import type { Kernels } from "../kernel.js";
import {
  concatElements,
  fullShape,
  mergeShapes,
  requireElementShape,
  requireIndex,
  rowsToScatter,
  splitElements,
  stackElements,
} from "./elements.js";
import { handleOf, variantTensor } from "./resources.js";
import { TensorList } from "./variants.js";

const KIND = "TensorList";
const MAX_LENGTH = 2 ** 25;

type Elements = List<Tensor | undefined>;

/** A shape as an op takes it: a vector with -1 for unknown sizes, or the scalar -1 for an unknown rank. */
function shapeIn(tensor: Tensor): PartialShape {
  return tensor.rank === 0 && tensor.item() === -1 ? undefined : vectorOf("element_shape", tensor);
}

function listIn(tensor: Tensor, attrs: Attrs): TensorList {
  const list = handleOf<TensorList>(tensor, KIND);
  if (attrs.has("element_dtype") && attrs.type("element_dtype") !== list.dtype) {
    throw new OpError(`The TensorList holds ${list.dtype}, but is used as ${attrs.type("element_dtype")}`);
  }
  return list;
}

function resized(elements: Elements, length: number): Elements {
  requireAtLeast("The length of a TensorList", length, 0);
  if (length > MAX_LENGTH) {
    throw new OpError(`A TensorList of ${withCommas(length)} elements is too long: the limit is ${MAX_LENGTH}`);
  }
  return elements.setSize(length);
}

function listOf(elements: readonly Tensor[], shape: PartialShape, attrs: Attrs): Tensor {
  for (const element of elements) requireElementShape(element.shape, shape);
  return variantTensor(new TensorList(attrs.type("element_dtype"), shape, List(elements)));
}

/** All that is known of the elements' shape: from the op, from the list and, if need be, from those in `among`. */
function knownShape(list: TensorList, given: Tensor, among: Iterable<Tensor | undefined>): PartialShape {
  let shape = mergeShapes(list.elementShape, shapeIn(given));
  if (!isFullShape(shape)) for (const element of among) shape = mergeShapes(shape, element?.shape);
  return shape;
}

function stacked(list: TensorList, elements: readonly (Tensor | undefined)[], given: Tensor): Tensor {
  const shape = knownShape(list, given, elements);
  let zeros: Tensor | undefined;
  const filled = elements.map((element) => element ?? (zeros ??= Tensor.zeros(list.dtype, fullShape(shape))));
  for (const element of filled) requireElementShape(element.shape, shape);
  return stackElements(filled, list.dtype, shape);
}

function scattered(list: TensorList, value: Tensor, indices: Tensor): Tensor {
  const rows = rowsToScatter(value, indices.size);
  let { elements } = list;
  vectorOf("indices", indices).forEach((index, row) => {
    requireAtLeast("An index", index, 0);
    elements = (index < elements.size ? elements : resized(elements, index + 1)).set(index, rows[row]);
  });
  return variantTensor(list.with(elements));
}

function reserved(shape: Tensor, length: number, attrs: Attrs): TensorList {
  return new TensorList(attrs.type("element_dtype"), shapeIn(shape), resized(List(), length));
}

function concatenated(list: TensorList, given: PartialShape, leadingSizes: readonly number[]): Tensor[] {
  const declared = mergeShapes(given, list.elementShape);
  let rowShape = declared?.slice(1) as PartialShape;
  for (const element of list.elements) rowShape = mergeShapes(rowShape, element?.shape.slice(1));
  const commonLength = declared?.[0] ?? -1;
  const elements = list.elements.toArray().map((element, index) => {
    const length = commonLength >= 0 ? commonLength : (leadingSizes[index] ?? -1);
    return element ?? Tensor.zeros(list.dtype, fullShape(rowShape && [length, ...rowShape]));
  });
  return concatElements(elements, list.dtype, rowShape);
}

function pushed(list: TensorList, element: Tensor): TensorList {
  requireElementShape(element.shape, list.elementShape);
  if (list.elements.size === list.limit) throw new OpError(`The TensorList is full: its limit is ${list.limit}`);
  return list.with(list.elements.push(element));
}

/** The lists of a variant tensor of any shape. */
function listsIn(tensor: Tensor, attrs: Attrs): TensorList[] {
  return tensor.handles.map((handle) => listIn(variantTensor(handle), attrs));
}

export const tensorListKernels: Kernels = {
  EmptyTensorList: ([shape, limit], attrs) =>
    variantTensor(
      new TensorList(attrs.type("element_dtype"), shapeIn(shape), List(), scalarOf("max_num_elements", limit)),
    ),
  TensorListReserve: ([shape, length], attrs) =>
    variantTensor(reserved(shape, scalarOf("num_elements", length), attrs)),
  TensorListFromTensor: ([value, shape], attrs) => listOf(rowsToScatter(value), shapeIn(shape), attrs),
  TensorListSplit: ([value, shape, lengths], attrs) => listOf(splitElements(value, lengths), shapeIn(shape), attrs),
  TensorListLength: ([handle], attrs) => Tensor.scalar("int32", listIn(handle, attrs).elements.size),
  TensorListPushBack: ([handle, element], attrs) => variantTensor(pushed(listIn(handle, attrs), element)),

  TensorListElementShape([handle], attrs) {
    const [{ elementShape }, dtype] = [listIn(handle, attrs), attrs.type("shape_type")];
    return elementShape ? Tensor.of(dtype, elementShape) : Tensor.scalar(dtype, -1);
  },

  TensorListResize([handle, length], attrs) {
    const list = listIn(handle, attrs);
    return variantTensor(list.with(resized(list.elements, scalarOf("size", length))));
  },

  TensorListPopBack([handle, shape], attrs) {
    const list = listIn(handle, attrs);
    if (list.elements.isEmpty()) throw new OpError("The TensorList is empty");
    const last = list.elements.last() ?? Tensor.zeros(list.dtype, fullShape(knownShape(list, shape, [])));
    return [variantTensor(list.with(list.elements.pop())), last];
  },

  TensorListGetItem([handle, position, shape], attrs) {
    const [list, index] = [listIn(handle, attrs), position.item()];
    requireIndex(index, list.elements.size, KIND);
    return list.elements.get(index) ?? Tensor.zeros(list.dtype, fullShape(knownShape(list, shape, list.elements)));
  },

  TensorListSetItem([handle, position, element], attrs) {
    const [list, index] = [listIn(handle, attrs), position.item()];
    const grows = attrs.bool("resize_if_index_out_of_bounds") && index >= list.elements.size;
    const elements = grows ? resized(list.elements, index + 1) : list.elements;
    requireIndex(index, elements.size, KIND);
    requireElementShape(element.shape, list.elementShape);
    return variantTensor(list.with(elements.set(index, element)));
  },

  TensorListStack([handle, shape], attrs) {
    const [list, expected] = [listIn(handle, attrs), attrs.int("num_elements")];
    if (expected >= 0 && expected !== list.elements.size) {
      throw new OpError(`The TensorList has ${list.elements.size} elements, but num_elements is ${expected}`);
    }
    return stacked(list, list.elements.toArray(), shape);
  },

  TensorListGather([handle, indices, shape], attrs) {
    const list = listIn(handle, attrs);
    const elements = indices.toNumbers().map((index) => {
      requireIndex(index, list.elements.size, KIND);
      return list.elements.get(index);
    });
    return stacked(list, elements, shape);
  },

  TensorListScatter: ([value, indices, shape], attrs) => scattered(reserved(shape, 0, attrs), value, indices),
  TensorListScatterV2([value, indices, shape, length], attrs) {
    requireAtLeast("num_elements", scalarOf("num_elements", length), -1);
    return scattered(reserved(shape, Math.max(0, length.item()), attrs), value, indices);
  },
  TensorListScatterIntoExistingList: ([handle, value, indices], attrs) =>
    scattered(listIn(handle, attrs), value, indices),

  TensorListConcat: ([handle], attrs) => concatenated(listIn(handle, attrs), attrs.shape("element_shape"), []),
  TensorListConcatV2: ([handle, shape, leadingSizes], attrs) =>
    concatenated(listIn(handle, attrs), shapeIn(shape), leadingSizes.toNumbers()),

  TensorListConcatLists([fronts, backs], attrs) {
    requireShape("input_b", backs, fronts.shape);
    const others = listsIn(backs, attrs);
    const joined = listsIn(fronts, attrs).map((front, index) => {
      const [a, b] = [formatShape(front.elementShape), formatShape(others[index].elementShape)];
      if (a !== b) throw new OpError(`Cannot join lists whose element shapes are ${a} and ${b}`);
      return front.with(front.elements.concat(others[index].elements));
    });
    return new Tensor("variant", fronts.shape, joined);
  },

  TensorListPushBackBatch([handles, value], attrs) {
    requireRank("input_handles", handles, 1);
    const rows = rowsToScatter(value, handles.size);
    const lists = listsIn(handles, attrs).map((list, index) => pushed(list, rows[index]));
    return new Tensor("variant", handles.shape, lists);
  },
};
