import { UserError } from "../support/errors.js";
import { encodeNpy } from "../formats/npy.js";
import { formatEndpoint, parseEndpoint } from "../graph/graph.js";
import { formatElement, formatElements, showsAllElements } from "../tensor/format.js";
import { Tensor } from "../tensor/tensor.js";
import { isAbsent, isBad, loaded } from "../tensor/value.js";
import { listOf, plural, withCommas } from "../support/wording.js";
import { realsOf } from "../inspect/expression/arithmetic.js";
import { assign } from "../inspect/expression/assign.js";
import { elementsOf, evaluateText } from "../inspect/expression/evaluate.js";
import type { Reading } from "../inspect/scope.js";
import { type Call, splitWords } from "./call.js";
import type { Command, Context, Line } from "./command.js";
import { describeReading, limited, styled } from "./layout.js";
import { numericSummary, parseRanges } from "./numbers.js";
import { asExpression, readExecution, readLongName, scopeReading, withBackticks } from "./operands.js";
import { requestOf } from "./run.js";
import { checkDestination, resolvePath, save } from "./saving.js";
import type { Option } from "./syntax.js";

/** Text for more elements than this would take gigabytes. */
const MAX_PRINTED = 5_000_000;

const SHOWING: readonly Option[] = [
  { flags: "-a --all", help: "print every element" },
  { flags: "-s --numeric_summary", help: "count the elements by kind, and give their min, max, mean and std" },
  { flags: "-r --ranges", value: "RANGES", help: "mark and count the elements in [LOW, HIGH] or [[LOW, HIGH], ...]" },
  { flags: "-w --write_path", value: "FILE", help: "save it as a new .npy file" },
];

export async function showReading(label: string, reading: Reading, context: Context, call?: Call): Promise<Line[]> {
  if (reading.object?.opens && reading.path) return showObject(label, reading, context);
  if (reading.text !== undefined) return [styled("bold", `${label && `${label} = `}${describeReading(reading)}`)];
  const full = await loaded(reading.value);
  const value = isAbsent(full) && !isAbsent(reading.value) ? reading.value : full;
  const heading = `${label && `${label} = `}${describeReading({ ...reading, value })}`;
  const lines = [styled(isBad(value) ? "red" : "bold", heading)];
  const needsElements = ["numeric_summary", "ranges", "write_path"].some((option) => call?.has(option));
  if (!(value instanceof Tensor) && !needsElements) return lines;

  const tensor = await elementsOf({ name: label, value: full });
  const limit = call?.has("all") ? tensor.size : context.settings.limits.max_elements;
  if (Math.min(limit, tensor.size) > MAX_PRINTED)
    throw new UserError(`At most ${withCommas(MAX_PRINTED)} elements can be printed. Slice it, or save it with -w.`);
  const ranges = call?.text("ranges");
  let formatOne = formatElement;
  if (ranges !== undefined) {
    const [isInside, elements] = [parseRanges(ranges), realsOf(tensor, "-r")];
    let count = 0;
    for (let i = 0; i < elements.length; i++) if (isInside(elements[i])) count++;
    const share = tensor.size === 0 ? "" : ` (${((100 * count) / tensor.size).toFixed(2)}%)`;
    lines.push(`In ${ranges}, marked with *: ${withCommas(count)} of ${plural(tensor.size, "element")}${share}`);
    formatOne = (_, position) => `${isInside(elements[position]) ? "*" : ""}${formatElement(tensor, position)}`;
  }
  if (call?.has("numeric_summary")) lines.push(...numericSummary(tensor));
  const path = call?.text("write_path");
  if (path !== undefined) return [...lines, await saveTensor(tensor, path, context)];
  if (showsAllElements(tensor) && ranges === undefined) return lines;
  return [
    ...lines,
    ...formatElements(tensor, { limit, isMultiline: true, formatOne }).split("\n"),
    ...(tensor.size > limit ? [styled("dim", "Abbreviated. Slice it, or print it with -a.")] : []),
  ];
}

async function showObject(label: string, { text, path = [] }: Reading, { scope, settings }: Context): Promise<Line[]> {
  const members = await scope.python.members(path);
  const rows = limited(members, settings.limits.max_rows, (shown) =>
    shown.map((member) => `  ${member.label} = ${describeReading(member)}`),
  );
  return [styled("bold", `${label && `${label} = `}${text}`), ...rows];
}

async function saveTensor(tensor: Tensor, given: string, { cwd }: Context): Promise<Line> {
  // NumPy's own `save` adds the extension too.
  const destination = {
    path: resolvePath(given.endsWith(".npy") ? given : `${given}.npy`, cwd),
    mode: "create",
  } as const;
  await checkDestination(destination, "Choose another name.");
  await save(destination, encodeNpy(tensor));
  return styled("green", `Saved it in ${destination.path}.`);
}

export const printTensor: Command = {
  names: ["print_tensor", "pt"],
  summary: "Print a tensor or variable, or a slice of one",
  operand: { usage: "TENSOR[SLICE]", kind: "tensor" },
  options: [...SHOWING, { flags: "-n --number", value: "K", help: "its Kth execution in this run, from 0" }],
  async run(call, context) {
    const { scope } = context;
    const execution = call.count("number");
    const expression = asExpression(call.operand, scope);
    if (execution !== undefined && !expression.startsWith("`"))
      throw new UserError("-n needs a tensor's name, as in: pt while/add:0 -n 2");
    const seen =
      execution === undefined ? scope : scopeReading(scope, (name) => readExecution(name, execution, context));
    return showReading(call.operand, await evaluateText(expression, seen), context, call);
  },
};

export const printFeed: Command = {
  names: ["print_feed", "pf"],
  summary: "Print a value that this run is fed",
  operand: { usage: "TENSOR[SLICE]", kind: "tensor" },
  options: SHOWING,
  async run(call, context) {
    const { feeds } = await requestOf(context);
    const fed = scopeReading(context.scope, async (name) => {
      const feed = feeds.find((candidate) => [name, formatEndpoint(parseEndpoint(name))].includes(candidate.name));
      if (feed) return { ...feed, note: context.backend.about.defaults?.generatedFeeds && "generated" };
      const known =
        feeds.length > 0 ? `The feeds are ${listOf(feeds.map((other) => other.name))}.` : "No feed is known.";
      throw new UserError(`${name} is not a feed of this run. ${known}`);
    });
    const expression = withBackticks(call.operand, () => true);
    return showReading(call.operand, await evaluateText(expression, fed), context, call);
  },
};

export function evaluateLine(text: string, context: Context): Promise<Reading> {
  return evaluateText(
    text,
    scopeReading(context.scope, (name) => readLongName(name, context)),
  );
}

export const evalCommand: Command = {
  names: ["eval", "ev", "p"],
  summary: "Print the value of an expression",
  operand: { usage: "EXPRESSION", kind: "expression" },
  options: SHOWING,
  async run(call, context) {
    // tfdbg needs an expression with spaces to be in quotes.
    const expression = call.operand.replace(/^(["'])((?:(?!\1).)*`(?:(?!\1).)*)\1$/s, "$2");
    return showReading("", await evaluateLine(expression, context), context, call);
  },
};

export const injectValue: Command = {
  names: ["inject_value", "inject", "override_value", "override"],
  summary: "Replace a tensor, a variable or a part of one, and go on with the new value",
  operand: { usage: "TENSOR[SLICE] EXPRESSION", kind: "expression" },
  changesValues: true,
  async run(call, context) {
    const { scope, controller } = context;
    if (!context.backend.changes) throw new UserError("Values cannot be changed in this session.");
    const [target] = splitWords(call.operand);
    const value = call.operand.slice(target.end).replace(/^\s*=?\s*/, "");
    if (value === "") throw call.misuse();
    const changed = await assign(asExpression(target.text, scope), value, scope, controller);
    return showReading(target.text, changed, context);
  },
};
