import {
  formatPath,
  type Member,
  MODULE_FRAME,
  type PythonFrame,
  type PythonNames,
  type PythonPath,
  type PythonValue,
} from "../debuggee/python.js";
import type { GraphNode } from "../graph/graph.js";
import { Tensor } from "../tensor/tensor.js";
import { absent } from "../tensor/value.js";
import { asLiteral } from "./expression/arithmetic.js";
import type { Reading } from "./reading.js";

const NOT_ASSIGNED = absent("not assigned yet");

/** How the run's own tensors and variables are read. */
export interface RunReader {
  tensor(node: GraphNode, slot: number): Promise<Reading>;
  variable(name: string): Reading | undefined;
}

/** The Python names that one frame sees. */
export class PythonScope {
  readonly frame: PythonFrame | undefined;
  /** The frame's own, then those of its module. */
  private readonly visible: readonly PythonNames[];

  /** `frames` are the frame and its callers. */
  constructor(
    frames: readonly PythonFrame[],
    private readonly run: RunReader,
  ) {
    const [own, ...callers] = frames;
    const isItsModule = ({ functionName, source }: PythonFrame): boolean =>
      functionName === MODULE_FRAME && source.path === own.source.path;
    // A frame whose names were not kept may have had any, so a global could be the wrong one.
    const modules = own?.names ? callers.filter(isItsModule) : [];
    this.frame = own;
    this.visible = [own, ...modules].flatMap((frame) => frame?.names ?? []);
  }

  /** Those that have a value. */
  get names(): string[] {
    return [...new Set(this.visible.flatMap(({ locals, globals }) => [...locals, ...globals]))];
  }

  has(name: string): boolean {
    return this.visible.some((names) => hasValue(names, name) || names.unassigned.includes(name));
  }

  async read(path: PythonPath): Promise<Reading> {
    const names = this.ownerOf(path);
    return this.readingOf(path, names ? await names.read(path) : { kind: "array", value: NOT_ASSIGNED });
  }

  /** Those of the empty path are the locals. */
  async members(path: PythonPath): Promise<Reading[]> {
    const names = path.length > 0 ? this.ownerOf(path) : this.frame?.names;
    const readings: Reading[] = [];
    for (const [member, value] of (await names?.members(path)) ?? [])
      readings.push(await this.readingOf([...path, member], value));
    return readings;
  }

  /** Those of the module's names that the frame's function uses. */
  async globals(): Promise<Reading[]> {
    const readings: Reading[] = [];
    for (const attribute of [...(this.frame?.names?.globals ?? [])].sort())
      readings.push(await this.read([{ attribute }]));
    return readings;
  }

  private ownerOf([first]: PythonPath): PythonNames | undefined {
    const { attribute: name } = first as Extract<Member, { attribute: string }>;
    const [own] = this.visible;
    // Under TensorFlow 1 the module has gone on from building the graph to running it, and has more names by now.
    const isHidden = own.unassigned.includes(name) && this.frame?.functionName !== MODULE_FRAME;
    return isHidden ? undefined : this.visible.find((names) => hasValue(names, name));
  }

  private async readingOf(path: PythonPath, found: PythonValue): Promise<Reading> {
    const label = formatPath(path);
    switch (found.kind) {
      case "tensor":
        return { ...(await this.run.tensor(found.node, found.slot)), label, path };
      case "variable": {
        const inRun = found.name === undefined ? undefined : this.run.variable(found.name);
        return { ...(inRun ?? { name: "", value: found.value }), label, path };
      }
      case "array":
        return { name: "", value: found.value, note: found.note, label, path };
      case "plain": {
        const value = found.value instanceof Tensor ? asLiteral(found.value) : found.value;
        return { name: "", value, note: found.note, label, path, text: found.text, type: found.type };
      }
      case "object": {
        const { type, text, value = absent(whyNoTensor(type)) } = found;
        return { name: "", value, label, path, text, type, object: found };
      }
    }
  }
}

/** pandas aligns by label and skips NaN, so computing with its values alone would give other answers than Python. */
function whyNoTensor(type: string): string {
  const hint = type === "Series" || type === "DataFrame" ? ". Add .values to compute with it as an array" : "";
  return `it is ${type === "NoneType" ? "None" : `a ${type}`}, and no tensor${hint}`;
}

function hasValue({ locals, globals }: PythonNames, name: string): boolean {
  return locals.includes(name) || globals.includes(name);
}
