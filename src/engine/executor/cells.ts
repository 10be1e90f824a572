// How a step takes its inputs from a plan's cells, and leaves its outputs there. It runs for every op, so loops are plain.
import type { Resident } from "../simd/resident.js";
import { OpError } from "../support/errors.js";
import { Tensor } from "../tensor/tensor.js";
import type { Step } from "./plan.js";
import type { Tokens } from "./routing.js";

/** Fills the cell that says a node has run. */
export const DONE = Tensor.scalar("bool", true);

/** `undefined` for a step in a branch that was not taken. */
export function liveInputs({ role, inputPorts, edges }: Step, cells: Tokens): (Tensor | undefined)[] | undefined {
  const tokens = new Array<Tensor | undefined>(inputPorts.length);
  let live = 0;
  for (let index = 0; index < tokens.length; index++) if ((tokens[index] = cells[edges[index].cell])) live++;
  if (role === "merge") return live > 0 ? tokens : undefined;
  for (let index = tokens.length; index < edges.length; index++) if (cells[edges[index].cell]) live++;
  return live === edges.length || role === "trigger" ? tokens : undefined;
}

/** The largest input in the WebAssembly memory that no later step reads. */
export function spareInput({ edges }: Step, inputs: Tokens): Resident | undefined {
  let spare: Resident | undefined;
  for (let index = 0; index < inputs.length; index++) {
    const resident = inputs[index]?.resident;
    if (resident && edges[index].isLastReader && resident.length > (spare?.length ?? 0)) spare = resident;
  }
  return spare;
}

export function release({ edges }: Step, cells: (Tensor | undefined)[]): void {
  for (let index = 0; index < edges.length; index++)
    if (edges[index].isLastReader) cells[edges[index].cell] = undefined;
}

/** `tokens` is absent for a step in a branch that was not taken. */
export function publish(step: Step, tokens: Tokens | undefined, cells: (Tensor | undefined)[]): void {
  const { outputs, done } = step;
  if (tokens && tokens.length < outputs.length)
    throw new OpError(`It has no output ${outputs.length - 1}, which another node reads`);
  release(step, cells);
  for (let slot = 0; slot < outputs.length; slot++) {
    const cell = outputs[slot];
    if (cell !== undefined) cells[cell] = tokens?.[slot];
  }
  if (done !== undefined) cells[done] = tokens && DONE;
}
