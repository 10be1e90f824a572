import { basename } from "node:path";
import { isSameFile } from "../formats/same-file.js";
import type { LineSpan } from "../formats/model.js";
import { printGraph } from "../formats/text/print.js";
import type { GraphNode } from "../graph/graph.js";
import type { GraphDef, NodeDef } from "../graph/messages.js";
import type { LineBinding, SourceFile, SourceLocation, Sources } from "./sources.js";

/** Nodes in the text of their graph: the file itself if it is text, and generated text otherwise. */
export class GraphSources implements Sources {
  private readonly source: SourceFile;
  private printed?: { text: string; lines: ReadonlyMap<NodeDef, LineSpan> };

  constructor(
    private readonly file: string,
    private readonly graph: GraphDef,
    private readonly fileLines: ReadonlyMap<NodeDef, LineSpan> | undefined,
    private readonly willRun: (node: NodeDef) => boolean,
  ) {
    this.source = fileLines
      ? { name: basename(file), path: file }
      : { name: `${basename(file)}.pbtxt`, generated: { key: file, text: () => this.print().text } };
  }

  locate(node: GraphNode): SourceLocation | undefined {
    const span = this.lines.get(node.def);
    return span && { source: this.source, line: span.first };
  }

  locateInFile(node: GraphNode): SourceLocation | undefined {
    return this.fileLines && this.locate(node);
  }

  bind(source: string, line: number): LineBinding {
    if (!isSameFile(source, this.file)) return { refusal: "This file is not the graph that is being debugged." };
    const onLine = new Set<NodeDef>();
    let first = line;
    for (const [node, span] of this.lines) {
      if (span.first > line || span.last < line) continue;
      // In `} node {`, the line belongs to the node that starts on it.
      if (span.first === line && first < line) onLine.clear();
      onLine.add(node);
      first = span.first;
    }
    if (onLine.size === 0) return { refusal: "There is no node on this line." };
    if (![...onLine].some(this.willRun))
      return { refusal: "This node does not run: no fetch, target or init node needs it." };
    return { line: first, matches: (node) => onLine.has(node.def) };
  }

  generated(): readonly SourceFile[] {
    return this.source.generated ? [this.source] : [];
  }

  private get lines(): ReadonlyMap<NodeDef, LineSpan> {
    return this.fileLines ?? this.print().lines;
  }

  private print(): NonNullable<GraphSources["printed"]> {
    return (this.printed ??= printGraph(this.graph));
  }
}
