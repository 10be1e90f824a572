import { UserError } from "../support/errors.js";
import { runLabel } from "../graph/events.js";
import { formatRoughly } from "../tensor/format.js";
import { didYouMean, formatBytes, listOf, plural } from "../support/wording.js";
import { evaluateText, nameInRun } from "../inspect/expression/evaluate.js";
import { type HistoryRow, thinned } from "../debuggee/history-rows.js";
import { historyOf, historyOfLoss } from "../inspect/history.js";
import type { Sighting, TensorFilter } from "../inspect/run-log.js";
import { type Call, unquoted } from "./call.js";
import { type Command, type Context, type Line, NODE_NAME_FILTER, OP_TYPE_FILTER } from "./command.js";
import { limited, type Row, rowLimit, sortedBy, styled, table } from "./layout.js";
import { type ListedTensor, type Listing, listTensors } from "./listing.js";
import type { Settings } from "./settings.js";
import type { Option } from "./syntax.js";

const HISTORY_STRETCHES = 12;
const HISTORY_RECENT = 10;

const SORT_KEYS: Readonly<Record<string, (tensor: ListedTensor) => number | string>> = {
  timestamp: ({ index }) => index,
  dump_size: ({ preview }) => preview.bytes ?? 0,
  op_type: ({ node }) => node.op,
  tensor_name: ({ name }) => name,
};

export const EXCLUDE_NODES: Option = {
  flags: "-fenn --filter_exclude_node_names",
  value: "REGEX",
  help: "nodes that the filter passes over",
};

export const filterNames = ({ tensorFilters }: Settings): string[] => [...tensorFilters.keys()];

/** The tensor filter that an option names, less the nodes that `-fenn` excludes. */
export function filterOf(call: Call, option: string, settings: Settings): TensorFilter | undefined {
  const [name, isExcluded] = [call.text(option), call.matcher("filter_exclude_node_names")];
  if (name === undefined && isExcluded) throw new UserError("-fenn needs a filter. Add -f has_inf_or_nan.");
  if (name === undefined) return undefined;
  const [filter, names] = [settings.tensorFilters.get(name), filterNames(settings)];
  if (filter) return (sighting) => !isExcluded?.(sighting.event.node.name) && filter(sighting);
  throw new UserError(`There is no tensor filter "${name}".${didYouMean(name, names) || ` Use ${listOf(names)}.`}`);
}

/** Tests a tensor against those of the options `node_name_filter`, `op_type_filter` and `tensor_dtype_filter` that were given. */
export function selectionOf(call: Call): ((sighting: Sighting) => boolean) | undefined {
  const [name, op, dtype] = ["node_name", "op_type", "tensor_dtype"].map((what) => call.matcher(`${what}_filter`));
  if (!name && !op && !dtype) return undefined;
  return ({ event: { node }, value }) =>
    (name?.(node.name) ?? true) &&
    (op?.(node.op) ?? true) &&
    (dtype?.(("dtype" in value && value.dtype) || "") ?? true);
}

export function requireStarted({ controller }: Context): void {
  if (!controller.current) throw new UserError('Nothing has run yet. Type "run" or "step" first.');
}

export function showListing(
  { run, tensors, untested }: Listing,
  filterName: string | undefined,
  call: Call,
  context: Context,
): Line[] {
  const rowOf = (tensor: ListedTensor): Row => {
    const { index, name, previewText, executions, execution, badExecutions } = tensor;
    const [{ op, functionName }, { bytes, health }] = [tensor.node, tensor.preview];
    const notes = [
      functionName && `in ${functionName}`,
      executions > 1 && `-n ${execution} of ${plural(executions, "execution")}`,
      executions > 1 && badExecutions > 0 && `${badExecutions} bad`,
    ].filter(Boolean);
    const value = notes.length > 0 ? `${previewText}  (${notes.join(", ")})` : previewText;
    return {
      cells: [`${index}`, bytes === undefined ? "" : formatBytes(bytes).replace("bytes", "B"), op, name, value],
      style: health === "bad" || badExecutions > 0 ? "red" : undefined,
    };
  };
  const passing = filterName ? ` ${tensors.length === 1 ? "passes" : "pass"} ${filterName}` : "";
  const soFar = context.controller.current?.kind === "op" ? " so far" : "";
  return [
    styled(
      "bold",
      `${plural(tensors.length, "tensor")}${passing} in ${runLabel(run)}${soFar}${tensors.length ? ":" : "."}`,
    ),
    ...(tensors.length === 0
      ? []
      : limited(tensors, rowLimit(call, context), (shown) =>
          table([">Order", ">Size", "Op", "Tensor", "Value"], shown.map(rowOf)),
        )),
    ...(untested > 0 ? [styled("yellow", `Too little was recorded to test ${plural(untested, "tensor")}.`)] : []),
  ];
}

export const listTensorsCommand: Command = {
  names: ["list_tensors", "lt"],
  summary: "List the tensors of this run, with their health",
  options: [
    { flags: "-f --tensor_filter", value: "FILTER", help: "only tensors that pass it", choices: filterNames },
    EXCLUDE_NODES,
    NODE_NAME_FILTER,
    OP_TYPE_FILTER,
    { flags: "-s --sort_by", value: "KEY", help: "sort by", choices: Object.keys(SORT_KEYS) },
    { flags: "-r --reverse", help: "sort the other way" },
  ],
  async run(call, context) {
    requireStarted(context);
    const { scope, settings } = context;
    const watched = settings.watched?.run === scope.event.run ? settings.watched.includes : undefined;
    const selected = selectionOf(call);
    const listing = await listTensors(context, {
      includes: (sighting) => (watched?.(sighting) ?? true) && (selected?.(sighting) ?? true),
      filter: filterOf(call, "tensor_filter", settings),
    });
    const tensors = sortedBy(listing.tensors, SORT_KEYS[call.text("sort_by") ?? "timestamp"], call.has("reverse"));
    return [
      ...showListing({ ...listing, tensors }, call.text("tensor_filter"), call, context),
      ...(watched ? [styled("dim", "Only the tensors that the run command's own filters match are listed.")] : []),
    ];
  },
};

export const history: Command = {
  names: ["history"],
  summary: "Show a tensor's or variable's min, max, norm and bad count over the runs so far",
  operand: { usage: "[NAME]", kind: "node" },
  options: [{ flags: "-a --all", help: "show every row that is kept, about 500 at most" }],
  async run(call, context) {
    requireStarted(context);
    const { scope, signal } = context;
    const typed = unquoted(call.operand) || (scope.python.frame ? "$out" : "out");
    const isOfStop = !scope.knows(typed) && /^\$?(out|(inputs|outputs)\[\d+\])$/.test(typed);
    const { name, kind, rows, lacksRuns, isSampled, related } =
      historyOfLoss(typed, context.backend) ??
      (await historyOf(
        isOfStop ? (await evaluateText(typed, scope)).name : await nameInRun(typed, scope),
        scope,
        signal,
      ));
    const toShow = (all: readonly HistoryRow[]): readonly HistoryRow[] =>
      call.has("all") ? all : thinned(all, HISTORY_STRETCHES, HISTORY_RECENT);
    const tableOf = (all: readonly HistoryRow[]): Line[] =>
      all.length === 0 ? [] : table([">Run", ">Min", ">Max", ">Norm", ">Bad"], toShow(all).map(historyRow));
    const firstBadRun = rows.find((row) => row.firstBadRun !== undefined)?.firstBadRun;
    const notes = [
      toShow(rows).some((row) => row.firstRun < row.lastRun) && "A row for several runs shows their extremes.",
      firstBadRun !== undefined && "Min, max and norm are those of the finite elements.",
      rows.some(({ norm }) => norm === undefined) &&
        "A dash means that none was finite, or that they were not recorded.",
      kind === "tensor" &&
        context.backend.changes?.hasChanges &&
        "Each row shows what the op computed, before any change.",
      isSampled && "To keep the script fast, not every run is measured.",
      lacksRuns && "Some earlier runs were not kept, so they are not shown.",
    ];
    return [
      styled("bold", rows.length === 0 ? `No value of ${name} has been seen so far.` : `The ${kind} ${name}, by run:`),
      ...tableOf(rows),
      ...(firstBadRun === undefined
        ? []
        : [styled("red", `It first held Inf or NaN${lacksRuns ? ", among these," : ""} in ${runLabel(firstBadRun)}.`)]),
      ...related.flatMap((other) => [styled("bold", `${other.title}, by run:`), ...tableOf(other.rows)]),
      ...notes.flatMap((note) => (note ? [styled("dim", note)] : [])),
    ];
  },
};

function historyRow({ firstRun, lastRun, min, max, norm, bad, firstBadRun }: HistoryRow): Row {
  const label = (run: number): string => (run < 0 ? "init" : `${run}`);
  const figures = [min, max, norm].map((figure) => (figure === undefined ? "-" : formatRoughly(figure)));
  const isBad = firstBadRun !== undefined;
  return {
    cells: [
      firstRun === lastRun ? label(firstRun) : `${label(firstRun)}-${label(lastRun)}`,
      ...figures,
      isBad && !bad ? "some" : `${bad ?? "?"}`,
    ],
    style: isBad ? "red" : undefined,
  };
}
