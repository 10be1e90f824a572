import type { DebugProtocol } from "@vscode/debugprotocol";
import type { Backend } from "../engine/debuggee/backend.js";
import type { PythonFrame, Span } from "../engine/debuggee/python.js";
import type { Controller } from "../engine/control/controller.js";
import type { SourceLocation } from "../engine/debuggee/sources.js";
import { Scope } from "../engine/inspect/scope.js";
import { type StackEntry, stackOf } from "../engine/inspect/stack.js";
import { isPlumbing } from "../engine/graph/control-flow.js";
import { type DebugEvent, type OpEvent, runLabel } from "../engine/graph/events.js";
import { nodeLabel, resolveTensor } from "../engine/graph/graph.js";
import { printable, shortened } from "../engine/support/wording.js";
import { StopHandles } from "./handles.js";
import type { ClientSources } from "./sources.js";

/** A chain of consumers can be as long as the graph, so a client that asks for all of it gets this much. */
const MAX_FRAMES = 1000;
/** The Call Stack panel would cut a longer name at its end. */
const LONGEST_IN_SCRIPT = 40;

interface Row {
  readonly name: string;
  readonly scope: Scope;
  readonly location?: SourceLocation;
  readonly span?: Span;
  readonly isSubdued?: boolean;
  readonly isLibrary?: boolean;
}

/** The call stacks of the current stop. */
export class Frames {
  private readonly scopes = new StopHandles<Scope>();

  constructor(private readonly client: () => ClientSources) {}

  scopeOf(frameId: number): Scope {
    return this.scopes.get(frameId);
  }

  clear(): void {
    this.scopes.clear();
  }

  page(
    controller: Controller,
    event: DebugEvent | undefined,
    start = 0,
    levels = 0,
  ): DebugProtocol.StackTraceResponse["body"] {
    const end = start + (levels || MAX_FRAMES);
    const stackFrames: DebugProtocol.StackFrame[] = [];
    let count = 0;
    for (const row of event ? rowsOf(controller, event) : []) {
      // A total beyond the page tells the client that there is more, without walking all of it.
      if (count === end) return { stackFrames, totalFrames: end + MAX_FRAMES };
      if (count++ >= start) stackFrames.push(this.toFrame(row));
    }
    return { stackFrames, totalFrames: count };
  }

  private toFrame({ name, scope, location, span, isSubdued, isLibrary }: Row): DebugProtocol.StackFrame {
    const client = this.client();
    const source = location && client.toClient(location.source);
    const toClientColumn = (column: number): number => column - 1 + client.firstColumn;
    return {
      id: this.scopes.add(scope),
      name: printable(name),
      // VS Code folds a stretch of such frames into one row.
      source: source && isLibrary ? { ...source, presentationHint: "deemphasize" } : source,
      line: location ? client.toClientLine(location.line) : 0,
      column: location ? toClientColumn(span?.[1] ?? 1) : 0,
      ...(span && { endLine: client.toClientLine(span[2]), endColumn: toClientColumn(span[3]) }),
      presentationHint: isSubdued ? "subtle" : undefined,
    };
  }
}

function* rowsOf({ backend, breakpoints, lastNode }: Controller, event: DebugEvent): Generator<Row> {
  const top = new Scope(backend, event);
  if (event.kind === "runEnd") {
    // VS Code selects no frame that lacks a source, and its Variables panel would stay empty.
    const node =
      backend.node(resolveTensor(event.fetches[0]?.name ?? "", (name) => backend.node(name)).node) ?? lastNode;
    return yield { name: `End of ${runLabel(event.run)}`, scope: top, location: node && backend.sources.locate(node) };
  }
  const frames = [...(backend.python?.framesAt(event) ?? [])];
  // Of a statement over several lines, it is the one that has the breakpoint.
  const [marked] = event.line ? breakpoints.at(event) : [];
  if (marked?.line && frames[0]) frames[0] = { ...frames[0], line: marked.line };
  const callers = backend.sources.creationStack?.(event.node) ?? [];
  const callerRows = callers.map((frame) => {
    const { functionName, isLibrary } = frame;
    return {
      name: functionName,
      scope: top,
      location: frame,
      isSubdued: isLibrary,
      isLibrary: isLibrary && frames.length > 0,
    };
  });
  if (frames.length === 0) {
    yield* nodeRows(backend, event, top);
    return yield* callerRows;
  }
  yield* frames.map((frame, depth) => pythonRow(backend, event, frame, depth));
  if (event.line) return;
  yield* callerRows.filter(({ isLibrary }) => isLibrary);
  for (const row of nodeRows(backend, event, top))
    if (row.scope !== top) yield { ...row, name: shortened(row.name, LONGEST_IN_SCRIPT), isSubdued: true };
}

function pythonRow(backend: Backend, event: OpEvent, frame: PythonFrame, depth: number): Row {
  const isOp = depth === 0 && !event.line;
  const iteration = depth === 0 && event.frame?.iteration !== undefined ? `, iteration ${event.frame.iteration}` : "";
  const name = shortened(isOp ? nodeLabel(event.node) : frame.functionName, LONGEST_IN_SCRIPT) + iteration;
  return { name, scope: new Scope(backend, event, undefined, undefined, depth), location: frame, span: frame.span };
}

/** The op, and the consumers that wait for it. */
function* nodeRows(backend: Backend, event: OpEvent, top: Scope): Generator<Row> {
  let previous: StackEntry | undefined;
  for (const entry of stackOf(event)) {
    const { node, frame } = entry;
    const place = previous && previous.frame === frame ? "" : placeOf(entry);
    yield {
      name: nodeLabel(node) + place,
      scope: previous ? new Scope(backend, event, entry) : top,
      location: backend.sources.locate(node),
      isSubdued: previous !== undefined && isPlumbing(node.op),
    };
    previous = entry;
  }
}

/** Marks the first entry in each function call and loop. */
function placeOf({ frame }: StackEntry): string {
  const parts = [
    frame?.caller && `in ${frame.name}`,
    frame?.iteration !== undefined && `iteration ${frame.iteration}`,
  ].filter(Boolean);
  return parts.length > 0 ? ` ${parts.join(", ")}` : "";
}
