import { readFileSync } from "node:fs";
import { basename } from "node:path";
import type { CreationFrame, LineBinding, SourceFile, SourceLocation, Sources } from "../../debuggee/sources.js";
import { fileKey } from "../../formats/same-file.js";
import type { LineSpan } from "../../graph/events.js";
import type { GraphNode } from "../../graph/graph.js";
import type { NodeDef } from "../../graph/messages.js";
import type { CellMessage } from "./protocol.js";

/** Where in Python a node was made. A gradient op has its forward op's stack. */
export interface Provenance {
  readonly stack: readonly CreationFrame[];
  readonly notes: readonly string[];
  readonly isGradient: boolean;
}

/** Python runs nothing on such a line. */
const NO_CODE = /^\s*((else|try|finally)\s*:)?\s*(#.*)?$/;
const INSTALLED = /[\\/](site|dist)-packages[\\/]/;

export function sourceFileAt(path: string): SourceFile {
  return { name: basename(path), path };
}

/** `undefined` for a source that is no file, such as a notebook's cell. A graph's text has no Python lines. */
function pythonLinesOf(source: string): readonly string[] | undefined {
  if (/\.(pbtxt|json)$/i.test(source)) return [];
  try {
    return readFileSync(source, "utf8").split(/\r\n?|\n/);
  } catch {
    return undefined;
  }
}

/** The Python lines behind a script's nodes. */
export class ScriptSources implements Sources {
  private readonly provenances = new Map<NodeDef, Provenance>();
  private readonly fileKeys = new Map<string, string>();
  private readonly ownFiles = new Set<string>();
  private readonly texts = new Map<string, readonly string[] | undefined>();
  private readonly cells = new Map<string, SourceFile>();

  addCell({ file, label, text, notebook, number }: CellMessage): void {
    const cell = notebook === undefined || number === undefined ? undefined : { notebook, number };
    this.cells.set(file, { name: label, path: file, generated: { key: file, text: () => text }, cell });
  }

  /** For a forked child, which runs its parent's cells. */
  addCellsOf(parent: ScriptSources): void {
    for (const [file, source] of parent.cells) this.cells.set(file, source);
  }

  /** Python puts the name of code that has no file in angle brackets. */
  sourceAt(path: string): SourceFile {
    return this.cells.get(path) ?? (path.startsWith("<") ? { name: path } : sourceFileAt(path));
  }

  add(node: GraphNode, provenance: Provenance): void {
    this.provenances.set(node.def, provenance);
    for (const { source, isLibrary } of provenance.stack)
      if (!isLibrary && source.path) this.ownFiles.add(this.keyOf(source.path));
  }

  isGradient(node: GraphNode): boolean {
    return this.provenanceOf(node)?.isGradient === true;
  }

  provenanceOf(node: GraphNode): Provenance | undefined {
    return this.provenances.get(node.def);
  }

  locate(node: GraphNode): SourceLocation | undefined {
    return this.creationStack(node).find(({ isLibrary }) => !isLibrary);
  }

  locateInFile(node: GraphNode): SourceLocation | undefined {
    return this.locate(node);
  }

  creationStack(node: GraphNode): readonly CreationFrame[] {
    return this.provenanceOf(node)?.stack ?? [];
  }

  notesOn(node: GraphNode): readonly string[] {
    return this.provenanceOf(node)?.notes ?? [];
  }

  /** It binds to the end of the line, and to no op. A line with no code gives way to the next that has some. */
  bind(source: string, asked: number): LineBinding {
    const key = this.keyOf(source);
    if (INSTALLED.test(source) && !this.ownFiles.has(key))
      return { refusal: "This is an installed library. TensorStep stops only in your own code." };
    const line = this.codeFrom(source, asked);
    if (line === undefined) return { refusal: "There is no Python code on this line, or after it." };
    const matchesLine = ({ path, first, last }: LineSpan): boolean =>
      first <= line && line <= last && this.keyOf(path) === key;
    return { line, matches: () => false, matchesLine };
  }

  generated(): readonly SourceFile[] {
    return [...this.cells.values()];
  }

  private codeFrom(source: string, line: number): number | undefined {
    if (!this.texts.has(source)) this.texts.set(source, pythonLinesOf(source));
    const text = this.texts.get(source);
    const found = text?.findIndex((code, index) => index >= line - 1 && !NO_CODE.test(code)) ?? line - 1;
    return found < 0 ? undefined : found + 1;
  }

  private keyOf(path: string): string {
    if (!this.fileKeys.has(path)) this.fileKeys.set(path, fileKey(path));
    return this.fileKeys.get(path) as string;
  }
}
