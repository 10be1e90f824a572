import { openBackend } from "../engine/backends/open.js";
import { drain } from "../engine/debug/drain.js";
import { describeFailure } from "../engine/debug/sentences.js";
import { writeWholeFile } from "../engine/formats/drafts.js";
import { describeValue, formatElements, showsAllElements } from "../engine/tensor/format.js";
import { Tensor } from "../engine/tensor/tensor.js";
import { isBad } from "../engine/tensor/value.js";
import { plural } from "../engine/wording.js";
import { configurationOf, type LaunchFlags } from "./flags.js";
import { failureJson, tensorJson } from "./json.js";
import { EXIT, paint, printError, printJson, printLines, terminalOutput } from "./terminal.js";

const SHOWN_ELEMENTS = 200;

export async function run(program: string, flags: LaunchFlags & { readonly out?: string }): Promise<number> {
  const config = { ...configurationOf(program, flags), historyBudgetMB: 0 };
  const backend = await openBackend(config, { ...terminalOutput(flags.json === true), sharesInput: true });
  const { lastRun, failure } = await drain(backend).finally(() => backend.close?.());
  const fetches = new Map<string, Tensor>();
  for (const { name, value } of failure ? [] : (lastRun?.fetches ?? []))
    if (value instanceof Tensor) fetches.set(name, value);

  if (failure) printError(describeFailure(failure));
  if (flags.out && !failure) {
    const { encodeNpz } = await import("../engine/formats/npz.js");
    await writeWholeFile(flags.out, encodeNpz(fetches));
  }
  if (flags.json) {
    const tensors = Object.fromEntries([...fetches].map(([name, tensor]) => [name, tensorJson(tensor)]));
    printJson({ fetches: tensors, failure: failureJson(failure), generatedFeeds: backend.defaults?.generatedFeeds });
  } else if (!failure) {
    printLines(
      flags.out
        ? [paint.plain(`Saved ${plural(fetches.size, "tensor")} in ${flags.out}.`)]
        : [...fetches].flatMap(showFetch),
    );
  }
  return failure ? EXIT.programAtFault : (backend.exitCode ?? EXIT.fine);
}

function showFetch([name, tensor]: [string, Tensor]): string[] {
  const heading = `${paint.bold(name)} = ${(isBad(tensor) ? paint.red : paint.cyan)(describeValue(tensor))}`;
  if (showsAllElements(tensor)) return [heading];
  return [heading, paint.plain(formatElements(tensor, { limit: SHOWN_ELEMENTS, isMultiline: true }))];
}
