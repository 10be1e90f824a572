import { basename } from "node:path";
import { isSameFile } from "../formats/same-file.js";
import { type NodeLines, nodesOnLine } from "../formats/model.js";
import { printGraph } from "../formats/text/print.js";
import type { GraphNode } from "../graph/graph.js";
import type { GraphDef, NodeDef } from "../graph/messages.js";
import type { LineBinding, SourceFile, SourceLocation, Sources } from "./sources.js";

/** Nodes in the text of their graph: the file itself if it is text, and generated text otherwise. */
export class GraphSources implements Sources {
  private readonly source: SourceFile;
  private printed?: { text: string; lines: ReadonlyMap<NodeDef, NodeLines> };

  constructor(
    private readonly file: string,
    private readonly graph: GraphDef,
    private readonly fileLines: ReadonlyMap<NodeDef, NodeLines> | undefined,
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
    const { lines } = this;
    const onLine = nodesOnLine([...lines.keys()], (node) => lines.get(node), line);
    if (onLine.length === 0) return { refusal: "There is no node on this line." };
    if (!onLine.some(this.willRun))
      return { refusal: "This node does not run: no fetch, target or init node needs it." };
    const matched = new Set(onLine);
    return { line: lines.get(onLine[0])?.first ?? line, matches: (node) => matched.has(node.def) };
  }

  generated(): readonly SourceFile[] {
    return this.source.generated ? [this.source] : [];
  }

  private get lines(): ReadonlyMap<NodeDef, NodeLines> {
    return this.fileLines ?? this.print().lines;
  }

  private print(): NonNullable<GraphSources["printed"]> {
    return (this.printed ??= printGraph(this.graph));
  }
}
