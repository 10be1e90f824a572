import { UserError } from "../support/errors.js";
import type { LineSpan, Model } from "../formats/model.js";
import { printGraph } from "../formats/text/print.js";
import { type FunctionBody, type Graph, type GraphNode, makeNode } from "../graph/graph.js";
import { type InferredTypes, inferTypes } from "../graph/inference/index.js";
import type { NodeDef } from "../graph/messages.js";
import { formatType } from "../tensor/format.js";

/** The graph that is outlined. Of a recording or a live program, only the nodes may be known. */
export interface Subject {
  readonly format?: string;
  readonly isText?: boolean;
  /** The file shows layers, and a session their ops. So only a name means the same in both. */
  readonly isTraced?: boolean;
  nodes(): Iterable<GraphNode>;
  /** Where it stands in the file, or in a binary graph's generated text. */
  spanOf?(node: GraphNode): LineSpan | undefined;
  /** Its outputs' dtypes and shapes, as far as they can be inferred. */
  typesOf?(node: GraphNode): string[];
}

/** Text and types are worked out when they are first asked for, so that they do not delay the first picture. */
export class ModelSubject implements Subject {
  readonly format: string;
  readonly isText: boolean;
  readonly isTraced: boolean;
  private readonly types = new Map<string | undefined, InferredTypes | undefined>();
  private printed?: { text: string; lines: ReadonlyMap<NodeDef, LineSpan> };

  constructor(private readonly model: Model) {
    this.format = model.format;
    this.isText = model.lines !== undefined;
    this.isTraced = model.contents !== undefined;
  }

  *nodes(): Iterable<GraphNode> {
    const { graph } = this.model;
    yield* graph.nodes;
    for (const [name, { node_def }] of graph.functions)
      yield* bodyOf(graph, name)?.nodes ?? node_def.map((def) => makeNode(def, name));
  }

  spanOf({ def }: GraphNode): LineSpan | undefined {
    return (this.model.lines ?? this.print().lines).get(def);
  }

  typesOf({ name, functionName }: GraphNode): string[] {
    const { graph } = this.model;
    if (!this.types.has(functionName)) {
      const body = functionName === undefined ? undefined : bodyOf(graph, functionName);
      this.types.set(functionName, functionName === undefined || body ? inferTypes(graph, body) : undefined);
    }
    return this.types.get(functionName)?.outputsOf(name).map(formatType) ?? [];
  }

  print(): NonNullable<ModelSubject["printed"]> {
    return (this.printed ??= printGraph(this.model.graph.def));
  }
}

/** `undefined` for a broken function, whose nodes can still be looked at. */
function bodyOf(graph: Graph, name: string): FunctionBody | undefined {
  try {
    return graph.instantiate({ name, attr: {} });
  } catch (error) {
    if (error instanceof UserError) return undefined;
    throw error;
  }
}
