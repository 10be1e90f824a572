import type { LineSpan } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";

/** Text that the user can be shown. It is a file, or it comes with its own text. */
export interface SourceFile {
  readonly name: string;
  readonly path?: string;
  /** Text that no file holds, such as a binary graph's. `key` names it in the same way in every session. */
  readonly generated?: { readonly key: string; text(): string };
  /** Where it stands in an .ipynb file, among all cells and from 1. */
  readonly cell?: { readonly notebook: string; readonly number: number };
}

export interface SourceLocation {
  readonly source: SourceFile;
  /** 1-based. */
  readonly line: number;
}

/** A Python frame that was on the stack when a node was made. */
export interface CreationFrame extends SourceLocation {
  readonly functionName: string;
  readonly isLibrary: boolean;
}

/** What a breakpoint on a line binds to. */
export type LineBinding =
  | { readonly line: number; matches(node: GraphNode): boolean; matchesLine?(line: LineSpan): boolean }
  | { readonly refusal: string };

export interface Sources {
  /** Where the editor opens for a node. */
  locate(node: GraphNode): SourceLocation | undefined;
  /** The same, but only in a file that the user has, or had: not in text generated from a binary graph. */
  locateInFile(node: GraphNode): SourceLocation | undefined;
  /** Innermost first. */
  creationStack?(node: GraphNode): readonly CreationFrame[];
  /** Sentences on where a node comes from, such as its layer or its forward op. */
  notesOn?(node: GraphNode): readonly string[];
  /** `source` is a file's path, or a generated source's key. */
  bind(source: string, line: number): LineBinding;
  /** Every source that has its own text. */
  generated(): readonly SourceFile[];
}
