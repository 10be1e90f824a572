import { traitsOf } from "../graph/ops/op-traits.js";
import type { OpEvent } from "../graph/events.js";
import type { Resource } from "../kernels/kernel.js";
import type { TensorList } from "../kernels/stateful/variants.js";
import { Tensor } from "../tensor/tensor.js";
import type { Value } from "../tensor/value.js";
import type { Producer } from "./producer.js";

/** A stretch of a tensor's elements, in row-major order. */
export interface Piece {
  /** Absent for an entry that was never written. */
  readonly producer?: Producer;
  readonly offset: number;
  readonly size?: number;
}

const UNWRITTEN: Piece = { offset: 0 };

/**
 * Knows what each entry of a TensorArray or TensorList was cut from. An entry that goes in and comes out whole keeps its
 * identity, as with stacks and Optionals, so this matters only where tensors are unstacked or stacked.
 */
export class Containers {
  private readonly arrays = new Map<string, Piece[]>();
  private readonly listEntries = new WeakMap<Tensor, Piece>();

  constructor(private readonly producerOf: (value: Value) => Producer | undefined) {}

  /** For an op that reads a container, the pieces of its first output. */
  observe({ node: { op }, inputs, outputs }: OpEvent): Piece[] | undefined {
    const { container } = traitsOf(op);
    if (container !== "array" && container !== "list") return undefined;
    if (outputs.length === 0 || ![...inputs, ...outputs].every((value) => value instanceof Tensor)) return undefined;
    const action = op.replace(/^Tensor(Array|List)|V\d$/g, "");
    return container === "array"
      ? this.onArray(action, inputs as Tensor[])
      : this.onList(action, inputs as Tensor[], outputs as Tensor[]);
  }

  private onArray(action: string, [handle, first, second]: readonly Tensor[]): Piece[] | undefined {
    const key = handle.dtype === "string" ? handle.strings[1] : (handle.data[0] as Resource | undefined)?.key;
    if (key === undefined) return undefined;
    const entries = this.arrays.get(key) ?? [];
    this.arrays.set(key, entries);
    if (action === "Read" || action === "Gather") return first.toNumbers().map((index) => entries[index] ?? UNWRITTEN);
    if (action === "Pack" || action === "Concat") return Array.from(entries, (entry) => entry ?? UNWRITTEN);
    if (action === "Write") entries[first.item()] = this.whole(second);
    if (action === "Scatter") first.toNumbers().forEach((index, row) => (entries[index] = this.row(second, row)));
    if (action === "Unpack") for (let row = 0; row < first.shape[0]; row++) entries[row] = this.row(first, row);
    if (action === "Split") {
      let row = 0;
      for (const [index, length] of second.toNumbers().entries()) {
        entries[index] = this.row(first, row, length);
        row += length;
      }
    }
    return undefined;
  }

  private onList(action: string, inputs: readonly Tensor[], outputs: readonly Tensor[]): Piece[] | undefined {
    const pieceOf = (entry: Tensor | undefined): Piece =>
      entry ? (this.listEntries.get(entry) ?? this.whole(entry)) : UNWRITTEN;
    const [given, made] = [entriesOf(inputs[0]), entriesOf(outputs[0])];
    if (given && (action === "Stack" || action === "Concat")) return given.toArray().map(pieceOf);
    if (given && (action === "Gather" || action === "GetItem"))
      return inputs[1].toNumbers().map((index) => pieceOf(given.get(index)));
    if (given && action === "PopBack") return [pieceOf(given.last())];
    if (made && (action === "FromTensor" || action === "Split" || action.startsWith("Scatter"))) {
      const [source, indices] = action === "ScatterIntoExistingList" ? inputs.slice(1) : inputs;
      const entries = action.startsWith("Scatter") ? indices.toNumbers().map((index) => made.get(index)) : made;
      let offset = 0;
      for (const entry of entries) {
        if (entry) this.listEntries.set(entry, { producer: this.producerOf(source), offset, size: entry.size });
        offset += entry?.size ?? 0;
      }
    }
    return undefined;
  }

  private whole(tensor: Tensor): Piece {
    return { producer: this.producerOf(tensor), offset: 0, size: tensor.size };
  }

  private row(tensor: Tensor, row: number, count = 1): Piece {
    const size = tensor.size / tensor.shape[0];
    return { producer: this.producerOf(tensor), offset: row * size, size: count * size };
  }
}

function entriesOf(tensor: Tensor): TensorList["elements"] | undefined {
  const handle = tensor.dtype === "variant" ? tensor.handles[0] : undefined;
  return handle?.kind === "TensorList" ? (handle as TensorList).elements : undefined;
}

/** Where the element at `position` of the joined pieces was before. `total` is the size of them all. */
export function locate(
  pieces: readonly Piece[],
  position: number,
  total: number,
): { producer: Producer; position: number } | undefined {
  for (const { producer, offset, size = total / pieces.length } of pieces) {
    if (position < size) return producer && { producer, position: offset + position };
    position -= size;
  }
  return undefined;
}
