import { Names } from "../graph/build.js";
import { UserError } from "../support/errors.js";
import { type Endpoint, formatEndpoint, Graph, nodeLabel, parseEndpoint } from "../graph/graph.js";
import { inferTypes } from "../graph/inference/index.js";
import type { NodeDef } from "../graph/messages.js";
import { postOrder } from "../graph/walk.js";
import { isFloat } from "../tensor/dtype.js";
import { plural } from "../support/wording.js";
import { Backpropagation, type Seed } from "./backpropagate.js";
import { Builder, type Operation, type Term } from "./builder.js";
import { dataAncestors, inlineCalls } from "./inline.js";

export interface GraphWithGradients {
  /** A new graph, in which every name of the old one still gives the same tensor. */
  readonly graph: Graph;
  /** The name of each x's gradient, or `undefined` where no gradient flows from it to a y. */
  readonly gradients: (string | undefined)[];
  /** The gradients of the watched tensors that lie between an x and a y, by those tensors' names. */
  readonly watched: ReadonlyMap<string, string>;
  /** The ops whose `tf.custom_gradient` is not in the file. They were differentiated as they are computed. */
  readonly customized: readonly string[];
}

export interface GradientOptions {
  /** For each y, the tensor that holds its initial gradient. */
  readonly weights?: readonly string[];
  readonly isWatched?: (tensorName: string) => boolean;
}

/** Like `tf.gradients`: differentiates the sum of all elements of the ys. */
export function addGradients(
  original: Graph,
  ys: readonly string[],
  xs: readonly string[],
  { weights, isWatched }: GradientOptions = {},
): GraphWithGradients {
  if (weights && weights.length !== ys.length)
    throw new UserError(
      `There are ${plural(ys.length, "y", "ys")}, but ${plural(weights.length, "initial gradient")}.`,
    );
  const roots = ys.map((y) => parseEndpoint(y).node);
  const graph = inlineCalls(original, roots);
  const terms = new Terms(graph);
  const b = new Builder(new Names(graph.nodes.flatMap(({ name }) => name.split("/", 1))).fresh("gradients"));
  const seeds = ys.map((name, index): Seed => {
    const y = terms.named(name, "y");
    if (!isFloat(y.dtype)) throw new UserError(`Only floats have gradients, and "${name}" is ${y.dtype}.`);
    return [y, weights ? terms.named(weights[index], "initial gradient") : b.op("OnesLike", [y])];
  });
  const sources = xs.map((name) => terms.named(name, "x"));

  const operations = dataAncestors(graph, roots).map(({ name, op, attrs, inputs }): Operation => ({
    name,
    op,
    attrs,
    inputs: inputs.map((input) => terms.at(input)),
    outputs: terms.of(name),
  }));
  const backpropagation = new Backpropagation(b);
  const watched = operations.flatMap(({ outputs }) => outputs).filter((term) => isWatched?.(fullName(term)));
  const results = backpropagation.gradients(operations, seeds, sources, watched);
  const names = results.map((term) => term && fullName(term));
  const alongTheWay = names.slice(xs.length);
  const node = [...graph.def.node, ...neededFor(results, b.nodes)];
  return {
    graph: new Graph({ node, library: graph.def.library, versions: graph.def.versions }),
    gradients: names.slice(0, xs.length),
    watched: new Map(alongTheWay.flatMap((name, index) => (name ? [[fullName(watched[index]), name]] : []))),
    customized: backpropagation.customized,
  };
}

function fullName({ name }: Term): string {
  return formatEndpoint(parseEndpoint(name));
}

/** Rules make the gradients of all inputs, whether or not an x lies behind them. */
function neededFor(results: readonly (Term | undefined)[], made: readonly NodeDef[]): NodeDef[] {
  const byName = new Map(made.map((node) => [node.name, node]));
  const producerOf = (tensor: string): NodeDef | [] => byName.get(parseEndpoint(tensor).node) ?? [];
  const roots = results.flatMap((term) => (term ? producerOf(term.name) : []));
  return postOrder(roots, ({ input }) => input.flatMap(producerOf));
}

/** The tensors of a graph. */
class Terms {
  private readonly byNode = new Map<string, Term[]>();
  private readonly types;

  constructor(private readonly graph: Graph) {
    this.types = inferTypes(graph);
  }

  of(node: string): Term[] {
    let terms = this.byNode.get(node);
    if (!terms) {
      terms = this.types
        .outputsOf(node)
        .map(({ dtype = "float32", shape }, slot) => ({ name: slot ? `${node}:${slot}` : node, dtype, shape }));
      this.byNode.set(node, terms);
    }
    return terms;
  }

  /** An unknown op has the outputs that its readers name. They count as floats, so that it is not passed over. */
  at({ node, slot }: Endpoint): Term {
    const terms = this.of(node);
    return (terms[slot] ??= { name: `${node}:${slot}`, dtype: "float32" });
  }

  named(name: string, role: string): Term {
    const endpoint = parseEndpoint(name);
    const node = this.graph.requireNode(endpoint.node, role);
    const count = this.of(node.name).length;
    if (endpoint.slot >= count && this.graph.signatureOf(node.op))
      throw new UserError(`The ${role} "${name}" names no tensor: ${nodeLabel(node)} has ${plural(count, "output")}.`);
    return this.at(endpoint);
  }
}
