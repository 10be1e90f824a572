import { statSync } from "node:fs";
import { tensorFromEvent } from "../engine/formats/dump/event.js";
import { readEventFile, type TensorFile } from "../engine/formats/dump/v1-folder.js";
import { hasInfOrNan as holdsInfOrNan } from "../engine/tensor/health.js";
import type { DType } from "../engine/tensor/dtype.js";
import { Tensor as EngineTensor } from "../engine/tensor/tensor.js";
import { engineTensor, publicTensor, Tensor } from "./tensor.js";

/** The mark of a variable that had no value yet. */
export interface UninitializedTensor {
  readonly kind: "uninitialized";
  readonly dtype?: DType;
  readonly shape?: readonly number[];
}

export type DumpedTensor = Tensor | UninitializedTensor;

export function loadTensorFromEventFile(path: string): DumpedTensor {
  const tensor = readEventFile(path, tensorFromEvent);
  return tensor instanceof EngineTensor ? publicTensor(tensor) : tensor;
}

/** tfdbg's tensor filter. It looks at the elements alone, whichever debug op wrote them, and includes bfloat16. */
export function hasInfOrNan(_datum: unknown, tensor: DumpedTensor): boolean {
  return tensor instanceof Tensor && holdsInfOrNan(engineTensor(tensor));
}

/** One file of a dump: what one debug op made of one execution of a tensor. */
export class DebugTensorDatum {
  readonly nodeName: string;
  readonly outputSlot: number;
  readonly debugOp: string;
  readonly deviceName: string;
  /** In microseconds since 1970. */
  readonly timestamp: number;
  /** With the `-1`, `-2`… that tells files of the same microsecond apart. */
  readonly extendedTimestamp: string;
  readonly filePath: string;

  constructor({ node, slot, debugOp, device, timestamp, clash, path }: TensorFile) {
    this.nodeName = node;
    this.outputSlot = slot;
    this.debugOp = debugOp;
    this.deviceName = device;
    this.timestamp = timestamp;
    this.extendedTimestamp = clash ? `${timestamp}-${clash}` : String(timestamp);
    this.filePath = path;
  }

  get tensorName(): string {
    return `${this.nodeName}:${this.outputSlot}`;
  }

  get watchKey(): string {
    return `${this.tensorName}:${this.debugOp}`;
  }

  /** `undefined` if the file is gone. */
  get dumpSizeBytes(): number | undefined {
    return statSync(this.filePath, { throwIfNoEntry: false })?.size;
  }

  getTensor(): DumpedTensor {
    return loadTensorFromEventFile(this.filePath);
  }
}
