import { resolve } from "node:path";
import {
  type ContentsInfo,
  describeContents,
  describeModel,
  type ModelInfo,
  type TensorInfo,
} from "../engine/backends/embedded/info.js";
import { locateCapsule } from "../engine/backends/capsule/locate.js";
import { isScript } from "../engine/backends/script/choose.js";
import { nameUnusedKeys } from "../engine/debuggee/launch.js";
import { UserError } from "../engine/support/errors.js";
import { locateDump } from "../engine/formats/dump/locate.js";
import { loadModel } from "../engine/formats/load-model.js";
import { badCountParts, formatType } from "../engine/tensor/format.js";
import { plural } from "../engine/support/wording.js";
import { EXIT, paint, printJson, printLines, section, terminalOutput } from "./terminal.js";

const ROWS_SHOWN = 30;

export async function info(
  program: string,
  flags: { readonly json?: boolean; readonly checkpoint?: string },
): Promise<number> {
  const dump = locateDump(resolve(program));
  if (dump) nameUnusedKeys({ program, checkpoint: flags.checkpoint }, "dump", terminalOutput(true));
  if (dump) return (await import("./dump-info.js")).dumpInfo(dump, flags.json === true);
  const capsule = await locateCapsule(resolve(program));
  if (capsule) nameUnusedKeys({ program, checkpoint: flags.checkpoint }, "capsule", terminalOutput(true));
  if (capsule) return (await import("./capsule-info.js")).capsuleInfo(capsule, program, flags.json === true);
  if (await isScript(resolve(program)))
    throw new UserError(`${program} is a script, which has no graph until it runs. Try: tensorstep find ${program}`);
  const checkpoint = flags.checkpoint && resolve(flags.checkpoint);
  const model = await loadModel(resolve(program), { checkpoint });
  const [facts, contents] = [describeModel(model), model.contents && (await describeContents(model.contents))];
  if (flags.json) printJson({ ...facts, ...contents });
  else printLines(contents ? showContents(facts, contents) : showModel(facts));
  return EXIT.fine;
}

function showModel(facts: ModelInfo): string[] {
  const list = (title: string, rows: string[]): string[] => section(title, rows, ROWS_SHOWN);
  const functions = facts.functions > 0 ? ` and ${plural(facts.functions, "function")}` : "";
  const signatures = Object.entries(facts.signatures).flatMap(([name, { inputs, outputs }]) =>
    list(`Signature ${name}`, [
      ...Object.entries(inputs).map(([key, tensor]) => `input   ${tensorRow(key, tensor)}`),
      ...Object.entries(outputs).map(([key, tensor]) => `output  ${tensorRow(key, tensor)}`),
    ]),
  );
  const rows = (tensors: readonly TensorInfo[]): string[] => tensors.map((tensor) => tensorRow(tensor.name, tensor));
  return [
    `${paint.bold(facts.format)} with ${plural(facts.nodes, "node")}${functions}`,
    ...(signatures.length > 0
      ? signatures
      : [...list("Inputs", rows(facts.inputs)), ...list("Outputs", rows(facts.outputs))]),
    ...list("Initializer", facts.init.map(paint.plain)),
    ...list(
      "Ops that TensorStep cannot run (feed their outputs to get past them)",
      facts.unsupportedOps.map(paint.yellow),
    ),
    ...(facts.cannotRun ? ["", paint.yellow(facts.cannotRun)] : []),
  ];
}

function showContents({ format, signatures }: ModelInfo, { layers, weights }: ContentsInfo): string[] {
  const { inputs = {}, outputs = {} } = signatures.serving_default ?? {};
  const counts = [...(layers.length > 0 ? [plural(layers.length, "layer")] : []), plural(weights.length, "weight")];
  const bad = weights.filter((weight) => badCountParts(weight).length > 0);
  return [
    `${paint.bold(format)} with ${counts.join(" and ")}`,
    ...section(
      "Inputs",
      Object.entries(inputs).map(([name, input]) => tensorRow(name, { ...input, name })),
      ROWS_SHOWN,
    ),
    ...section("Outputs", Object.keys(outputs).map(paint.plain), ROWS_SHOWN),
    ...section(
      "Layers",
      layers.map(({ name, type }) => paint.plain(`${name}  ${type}`)),
      ROWS_SHOWN,
    ),
    ...section(
      "Weights",
      weights.map((weight) => tensorRow(weight.name, weight)),
      ROWS_SHOWN,
    ),
    ...section(
      "Weights with Inf or NaN",
      bad.map((weight) => `${tensorRow(weight.name, weight)}  ${paint.red(badCountParts(weight).join(", "))}`),
      ROWS_SHOWN,
    ),
    ...(bad.length === 0 && weights.length > 0 ? ["", "No weight holds Inf or NaN."] : []),
  ];
}

function tensorRow(label: string, tensor: TensorInfo): string {
  const { name } = tensor;
  return `${paint.plain(label)}  ${paint.cyan(formatType(tensor))}${label === name ? "" : `  ${paint.dim(name)}`}`;
}
