import type { DebugProtocol } from "@vscode/debugprotocol";
import { attributesOf } from "../engine/inspect/attributes.js";
import { elementsOf, evaluateText } from "../engine/inspect/expression/evaluate.js";
import { describeForwardOp } from "../engine/inspect/forward-op.js";
import { formatPath, type PythonPath } from "../engine/debuggee/python.js";
import type { Reading, Scope } from "../engine/inspect/scope.js";
import { UserError } from "../engine/support/errors.js";
import { INIT_RUN, type NamedValue } from "../engine/graph/events.js";
import { describeValue, formatType } from "../engine/tensor/format.js";
import { rowOf } from "../engine/tensor/strided.js";
import { Tensor } from "../engine/tensor/tensor.js";
import { isAbsent, loaded, type Value } from "../engine/tensor/value.js";
import { printable, shortened, withCommas } from "../engine/support/wording.js";
import { QuantizedTensor } from "../engine/tensor/quantized.js";
import { StopHandles } from "./handles.js";

/** The most rows in one reply. A client that does not page gets the rest as one more expandable row. */
const MAX_ROWS = 1000;
/** Summing up more bytes of variables than this takes long enough to be felt at every step. */
const CHEAP_BYTES = 64 * 2 ** 20;
/** Tensors that a back end holds elsewhere are fetched unasked up to this many elements. */
const EAGER_ELEMENTS = 4096;
/** The Variables panel would cut a longer name at its end. */
const LONGEST_IN_SCRIPT = 40;

type Container =
  | { readonly kind: "scope"; readonly scope: Scope; list(scope: Scope): Promise<DebugProtocol.Variable[]> }
  | {
      readonly kind: "tensor";
      readonly scope: Scope;
      reading: Reading;
      readonly expression: string;
      readonly firstRow: number;
    };

export type Presented = Pick<
  DebugProtocol.Variable,
  "value" | "type" | "variablesReference" | "indexedVariables" | "namedVariables"
>;

/** The Variables panel of the current stop. */
export class Variables {
  private readonly containers = new StopHandles<Container>();

  constructor(private readonly showsTypes = () => true) {}

  clear(): void {
    this.containers.clear();
  }

  scopes(scope: Scope): DebugProtocol.Scope[] {
    const section = (
      name: string,
      list: (scope: Scope) => Promise<DebugProtocol.Variable[]>,
      expensive = false,
    ): DebugProtocol.Scope => ({
      name,
      variablesReference: this.containers.add({ kind: "scope", scope, list }),
      expensive,
    });
    const variables = scope.backend.variables();
    const bytes = variables.reduce((sum, { value }) => sum + (value instanceof Tensor ? value.byteLength : 0), 0);
    const hasLocals = scope.python.frame !== undefined;
    return [
      ...(hasLocals ? [{ ...section("Locals", (seen) => this.locals(seen)), presentationHint: "locals" }] : []),
      ...(scope.python.frame?.names?.globals.length ? [section("Globals", (seen) => this.globals(seen))] : []),
      { ...section("Outputs", (seen) => this.outputs(seen)), presentationHint: hasLocals ? undefined : "locals" },
      { ...section("Inputs", async (seen) => this.tensors(await seen.inputs(), seen)), presentationHint: "arguments" },
      section("Attributes", async () => attributeRows(scope)),
      section("Variables", () => this.tensors(scope.variables(), scope), bytes > CHEAP_BYTES),
      section("Run", async () => runRows(scope)),
    ];
  }

  async children(
    { variablesReference, filter, start = 0, count = 0 }: DebugProtocol.VariablesArguments,
    signal?: AbortSignal,
  ): Promise<DebugProtocol.Variable[]> {
    const container = this.containers.get(variablesReference);
    if (container.kind === "scope") {
      const rows = filter === "indexed" ? [] : await container.list(container.scope.until(signal));
      return rows.slice(start, count ? start + count : undefined);
    }
    const { scope, expression, firstRow, reading } = container;
    const named: DebugProtocol.Variable[] = [];
    if (reading.value instanceof QuantizedTensor && firstRow === 0 && filter !== "indexed") {
      const evaluateName = `raw(${expression})`;
      const raw = await this.present({ name: "raw", value: reading.value.raw }, evaluateName, scope);
      named.push({ name: "raw", evaluateName, ...raw });
    }
    if (filter === "named") return named;

    const tensor = await elementsOf(container.reading);
    const first = firstRow + start;
    const wantedEnd = Math.min(tensor.shape[0], count > 0 ? first + count : Infinity);
    const end = Math.min(wantedEnd, first + MAX_ROWS);
    const rows = named;
    for (let row = first; row < end; row++) {
      const name = `[${row}]`;
      rows.push({
        name,
        evaluateName: expression + name,
        ...(await this.present({ name, value: rowOf(tensor, row) }, expression + name, scope)),
      });
    }
    if (end >= wantedEnd) return rows;
    const rest = this.containers.add({ ...container, firstRow: end });
    return [
      ...rows,
      { name: `[${end}:]`, value: `${withCommas(tensor.shape[0] - end)} more`, variablesReference: rest },
    ];
  }

  async present(reading: Reading, expression: string, scope: Scope): Promise<Presented> {
    const note = reading.note ? ` (${reading.note})` : "";
    if (reading.text !== undefined) {
      const { path = [], object } = reading;
      const list = (seen: Scope): Promise<DebugProtocol.Variable[]> => this.members(path, object?.length, seen);
      return {
        value: printable(reading.text) + note,
        type: this.showsTypes() ? reading.type : undefined,
        variablesReference: object?.opens
          ? this.containers.add({ kind: "scope", scope: scope.until(undefined), list })
          : 0,
      };
    }
    const isSmall = !isAbsent(reading.value) && (reading.value.size ?? Infinity) <= EAGER_ELEMENTS;
    const value = isSmall ? await loaded(reading.value) : reading.value;
    const rows = rowCountOf(value);
    return {
      value: describeValue(value) + note,
      type: isAbsent(value) || !this.showsTypes() ? undefined : formatType(value),
      variablesReference:
        rows > 0
          ? this.containers.add({
              kind: "tensor",
              scope: scope.until(undefined),
              reading: { ...reading, value },
              expression,
              firstRow: 0,
            })
          : 0,
      indexedVariables: rows > 0 ? rows : undefined,
      ...(rows > 0 && value instanceof QuantizedTensor && { namedVariables: 1 }),
    };
  }

  /** The expression for a row of a container, and the scope in which it means that. */
  async locate(
    variablesReference: number,
    name: string,
    signal: AbortSignal,
  ): Promise<{ expression: string; scope: Scope }> {
    const container = this.containers.get(variablesReference);
    const scope = container.scope.until(signal);
    if (container.kind === "tensor") return { expression: container.expression + name, scope };
    const expression = (await container.list(scope)).find((row) => row.name === name)?.evaluateName;
    if (!expression) throw new UserError(`${name} is not a tensor or a variable.`);
    return { expression, scope };
  }

  /** After one of its rows was changed. A client may ask for them again by the same reference. */
  async refresh(variablesReference: number): Promise<void> {
    const container = this.containers.get(variablesReference);
    if (container.kind === "tensor") container.reading = await evaluateText(container.expression, container.scope);
  }

  private async locals(scope: Scope): Promise<DebugProtocol.Variable[]> {
    if (scope.python.frame?.names) return this.members([], undefined, scope);
    return fact("not kept", "To see this frame's names, set a breakpoint on its line.");
  }

  private async globals(scope: Scope): Promise<DebugProtocol.Variable[]> {
    return this.pythonRows(await scope.python.globals(), scope);
  }

  /** `length` is a list's or a dict's, of which only the first items are given. */
  private async members(path: PythonPath, length: number | undefined, scope: Scope): Promise<DebugProtocol.Variable[]> {
    const rows = await this.pythonRows(await scope.python.members(path), scope);
    const rest = (length ?? 0) - rows.length;
    return [...rows, ...fact("…", rest > 0 ? `${withCommas(rest)} more` : undefined)];
  }

  private async pythonRows(readings: readonly Reading[], scope: Scope): Promise<DebugProtocol.Variable[]> {
    const rows: DebugProtocol.Variable[] = [];
    for (const reading of readings) {
      const { label: evaluateName = "", path: own = [] } = reading;
      const name = printable(formatPath(own.slice(-1)));
      rows.push({ name, evaluateName, ...(await this.present(reading, evaluateName, scope)) });
    }
    return rows;
  }

  private async outputs(scope: Scope): Promise<DebugProtocol.Variable[]> {
    const outputs = await scope.outputs();
    const written: readonly NamedValue[] = outputs.length > 0 ? [] : scope.written();
    return this.tensors(
      [...outputs, ...written.map((variable) => ({ ...variable, note: "written" })), ...scope.counterpart()],
      scope,
    );
  }

  private async tensors(readings: readonly Reading[], scope: Scope): Promise<DebugProtocol.Variable[]> {
    const rows: DebugProtocol.Variable[] = [];
    for (const reading of readings) {
      const evaluateName = `\`${reading.name}\``;
      const shown = reading.label ?? reading.name;
      const short = scope.backend.python ? shortened(shown, LONGEST_IN_SCRIPT) : shown;
      // A row is found again by its name.
      const name = printable(rows.some((row) => row.name === short) ? reading.name : short);
      rows.push({ name, evaluateName, ...(await this.present(reading, evaluateName, scope)) });
    }
    return rows;
  }
}

function rowCountOf(value: Value): number {
  return isAbsent(value) || !(value instanceof Tensor || value.load) ? 0 : (value.shape?.[0] ?? 0);
}

function fact(name: string, value: string | number | undefined): DebugProtocol.Variable[] {
  if (value === undefined || value === "") return [];
  return [
    {
      name: printable(name),
      value: printable(String(value)),
      variablesReference: 0,
      presentationHint: { attributes: ["readOnly"] },
    },
  ];
}

function attributeRows({ entry, event, backend }: Scope): DebugProtocol.Variable[] {
  if (!entry || (entry === event && event.line?.ops.length === 0)) return [];
  const attributes = attributesOf(entry.node).flatMap(({ name, text, isDefault }) =>
    fact(name, isDefault ? `${text} (default)` : text),
  );
  return [
    ...fact("node", backend.python && `${entry.node.name} (${entry.node.op})`),
    ...attributes,
    ...fact("device", entry.node.def.device),
    ...fact("origin", backend.sources.notesOn?.(entry.node).join(" ")),
    ...fact("forward op", describeForwardOp(entry.node, backend)),
  ];
}

function runRows({ event, entry, iteration, backend }: Scope): DebugProtocol.Variable[] {
  return [
    ...fact("run", event.run === INIT_RUN ? "initialization" : event.run),
    ...fact("runs", backend.about.runCount),
    ...Object.entries(backend.about.runFacts ?? {}).flatMap(([name, value]) => fact(name, value)),
    ...fact("iteration", iteration),
    ...fact("function", entry?.node.functionName),
    ...(backend.about.defaults?.generatedFeeds ?? []).flatMap((description) => fact("generated feed", description)),
  ];
}
