/** Turns a user's file into feeds. Each decoder is loaded when a file needs it. */
import { basename, resolve } from "node:path";
import { type DataKind, dataKindOf } from "../../../formats/data/kinds.js";
import type { Table } from "../../../formats/data/table.js";
import { decodeText, readWholeFile, refuseGitLfsPointer, statIfThere } from "../../../formats/files.js";
import { decodeNpy } from "../../../formats/npy.js";
import type { TensorSpec } from "../../../graph/tensor-spec.js";
import { OpError, UserError } from "../../../support/errors.js";
import { formatBytes, listOf, printable } from "../../../support/wording.js";
import { formatType } from "../../../tensor/format.js";
import { Tensor } from "../../../tensor/tensor.js";
import { byteStringOf } from "../../../tensor/text.js";
import { type Fitted, withMissingAxes } from "./fitted.js";

const MAX_STRING_BYTES = 2 ** 28;

/** A path, and what follows "#" in it, which says how to read the file. */
export interface DataPath {
  readonly path: string;
  readonly option?: string;
}

/** A file's own name may hold "#" too. */
export async function parseDataPath(text: string, cwd: string): Promise<DataPath> {
  for (let end = text.length; end > 0; end = text.lastIndexOf("#", end - 1)) {
    const path = resolve(cwd, text.slice(0, end));
    if (await statIfThere(path)) return { path, option: end < text.length ? text.slice(end + 1) : undefined };
  }
  return { path: resolve(cwd, text) };
}

export class DataFile {
  private parsed: Table | undefined;

  private constructor(
    readonly path: string,
    private readonly bytes: Uint8Array,
    readonly kind: ReturnType<typeof dataKindOf>,
  ) {}

  /** `what` names the file's role in messages. */
  static async open(path: string, what: string): Promise<DataFile> {
    const bytes = await readWholeFile(path, what);
    refuseGitLfsPointer(bytes, path, "the data");
    // NumPy's readers have the better words for a damaged file of theirs.
    const claimed = ({ ".npy": "array", ".npz": "arrays" } as Record<string, DataKind>)[path.slice(-4).toLowerCase()];
    const kind = dataKindOf(bytes);
    return new DataFile(path, bytes, claimed && kind !== "array" && kind !== "arrays" ? claimed : kind);
  }

  async arrays(): Promise<Map<string, Tensor>> {
    return (await import("../../../formats/npz.js")).decodeNpz(this.bytes, this.path);
  }

  async table(): Promise<Table> {
    const { MAX_TABLE_BYTES, parseTable } = await import("../../../formats/data/table.js");
    this.requireAtMost(MAX_TABLE_BYTES);
    const text = decodeText(this.bytes, basename(this.path));
    if (/^\s*[[{]/.test(text)) throw new UserError("It is JSON. Save it as CSV, or give the list itself as the feed.");
    return (this.parsed ??= parseTable(text));
  }

  async fit(name: string, spec: TensorSpec, option?: string): Promise<Fitted> {
    try {
      return await this.decode(spec, option);
    } catch (error) {
      if (!(error instanceof UserError || error instanceof OpError)) throw error;
      const cause = error.message.replace(/^it /, "It ");
      throw new UserError(`Cannot feed ${this.path} to "${name}", which takes ${formatType(spec)}. ${cause}`);
    }
  }

  private async decode(spec: TensorSpec, option: string | undefined): Promise<Fitted> {
    const { kind, bytes } = this;
    if (kind === "array" || kind === "arrays")
      return withMissingAxes({ tensor: await this.array(option), steps: [] }, spec.shape);
    if (spec.dtype === "string" && (kind !== "table" || option === undefined)) return this.asString(spec, option);
    // A quantized input gets real values, which the executor rounds. Only an image's own levels serve as raw ones.
    const real = spec.quantization ? { dtype: "float32" as const, shape: spec.shape } : spec;
    if (kind === "image")
      return (await import("./image.js")).fitImage(bytes, option === undefined ? spec : real, option);
    if (kind === "table") return (await import("./table.js")).fitTable(await this.table(), real, option);
    if (kind !== "sound") throw new UserError(`It is ${kind.unread}`);
    this.requireAtMost((await import("../../../formats/data/sound.js")).MAX_SOUND_BYTES);
    return (await import("./sound.js")).fitSound(bytes, real, option);
  }

  private async array(key: string | undefined): Promise<Tensor> {
    if (this.kind === "array") {
      if (key !== undefined) throw new UserError(`It holds one array, so remove "#${key}".`);
      return decodeNpy(this.bytes, basename(this.path));
    }
    const arrays = await this.arrays();
    const array = key === undefined && arrays.size === 1 ? [...arrays.values()][0] : arrays.get(key ?? "");
    if (array) return array;
    const keys = [...arrays.keys()].map(printable);
    throw new UserError(`It holds ${listOf(keys) || "no array"}. Name one after the path, as in #${keys[0] ?? "x"}.`);
  }

  private asString({ shape = [] }: TensorSpec, option: string | undefined): Fitted {
    if (option !== undefined) throw new UserError(`A string input takes the file as it is, so remove "#${option}".`);
    this.requireAtMost(MAX_STRING_BYTES);
    const tensor = Tensor.of(
      "string",
      [byteStringOf(this.bytes)],
      shape.map(() => 1),
    );
    return { tensor, steps: [`the file's ${formatBytes(this.bytes.length)} as one string`] };
  }

  private requireAtMost(limit: number): void {
    if (this.bytes.length <= limit) return;
    throw new UserError(
      `It takes ${formatBytes(this.bytes.length)}, and the limit is ${formatBytes(limit)}. Feed a part of it.`,
    );
  }
}
