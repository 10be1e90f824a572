import { Map as FrozenMap } from "immutable";
import { rowOf } from "../tensor/strided.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Term } from "./builder.js";
import type { Tape } from "./tape.js";

/** Which input of an op is what. For a TensorArray, the flow stands for the list. */
interface Access {
  readonly list?: number;
  /** One index, or a vector of them. Without it, the op means all items in order. */
  readonly index?: number;
  /** What a writer stores. */
  readonly item?: number;
  /** Whether the items are the rows of one tensor. */
  readonly isStacked?: boolean;
}

const ACCESSES: ReadonlyMap<string, Access> = new Map(
  Object.entries({
    TensorListFromTensor: { item: 0, isStacked: true },
    TensorListSetItem: { list: 0, index: 1, item: 2 },
    TensorListScatterV2: { item: 0, index: 1, isStacked: true },
    TensorListScatterIntoExistingList: { list: 0, item: 1, index: 2, isStacked: true },
    TensorListGetItem: { list: 0, index: 1 },
    TensorListStack: { list: 0, isStacked: true },
    TensorListGather: { list: 0, index: 1, isStacked: true },
    TensorArrayWriteV3: { index: 1, item: 2, list: 3 },
    TensorArrayScatterV3: { index: 1, item: 2, list: 3, isStacked: true },
    TensorArrayReadV3: { index: 1, list: 2 },
    TensorArrayGatherV3: { index: 1, list: 2, isStacked: true },
  }),
);

type Items = FrozenMap<number, Term | undefined>;

/** Ties what is read from a TensorList or TensorArray straight to what was written, so that lists need no gradients. */
export class TapeLists {
  private readonly contents = new Map<Term, Items>();

  constructor(private readonly tape: Tape) {}

  /** The op's output, or `undefined` if it is no list op or its list came from an op that is not followed. */
  follow(
    { name, op }: { readonly name: string; readonly op: string },
    terms: readonly (Term | undefined)[],
    inputs: readonly Tensor[],
    output: Tensor,
  ): Term | undefined {
    const access = ACCESSES.get(op);
    const list = terms[access?.list ?? -1];
    const items = list ? this.contents.get(list) : FrozenMap<number, Term | undefined>();
    if (!access || !items) return undefined;

    const { tape } = this;
    const { item, index, isStacked } = access;
    const value = item === undefined ? output : inputs[item];
    const parts = isStacked ? Array.from({ length: value.shape[0] }, (_, row) => rowOf(value, row)) : [value];
    const indices = index === undefined ? parts.map((_, row) => row) : inputs[index].toNumbers();
    if (item === undefined) {
      const read = parts.map((part, row) => items.get(indices[row]) ?? tape.term(part));
      return tape.record(name, isStacked ? "Pack" : "Identity", read, [output])[0];
    }

    const source = terms[item];
    const written = source ? (isStacked ? tape.record(name, "Unpack", [source], parts) : [source]) : [];
    // An op that is not followed must still be seen to depend on the items, so that it is named.
    const [result] = tape.record(name, op, [list ?? [], source ?? []].flat(), [output]);
    this.contents.set(result, items.merge(indices.map((at, row): [number, Term | undefined] => [at, written[row]])));
    return result;
  }
}
