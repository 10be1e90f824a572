import { fitFeed } from "../engine/backends/embedded/feeds.js";
import { chooseSignature, findTensor, type Job } from "../engine/backends/embedded/job.js";
import { UserError } from "../engine/errors.js";
import { type Fetch, Program } from "../engine/executor/program.js";
import type { Model, Signature } from "../engine/formats/model.js";
import { outputPortsOf } from "../engine/graph/defaults.js";
import { type Endpoint, formatEndpoint, parseEndpoint } from "../engine/graph/graph.js";
import { declaredSpec, formatSpec, type TensorSpec } from "../engine/graph/tensor-spec.js";
import type { Tensor } from "../engine/tensor/tensor.js";
import { plural } from "../engine/wording.js";
import type { Feeds } from "./run-types.js";
import { engineTensorFrom, type TensorLike } from "./tensor.js";

const MAX_PLANS = 256;

interface Plan {
  readonly program: Program;
  readonly feeds: readonly { readonly name: string; readonly tensor: string; readonly spec: TensorSpec }[];
}

/** Plans each combination of fetch and feed names once. */
export class Plans {
  private readonly plans = new Map<string, Plan>();
  private readonly signature: Signature | undefined;

  constructor(
    private readonly model: Model,
    private readonly signatureName: string | undefined,
  ) {
    this.signature = model.signatures.get(chooseSignature(model, signatureName) ?? "");
  }

  jobFor(fetches: readonly string[], feeds: Feeds): Job {
    const feedNames = Object.keys(feeds).sort();
    const key = JSON.stringify([fetches, feedNames]);
    const plan = this.plans.get(key) ?? this.plan(fetches, feedNames);
    // The map's order is that of last use.
    this.plans.delete(key);
    this.plans.set(key, plan);
    if (this.plans.size > MAX_PLANS) this.plans.delete(this.plans.keys().next().value as string);
    const fed = new Map(plan.feeds.map(({ name, tensor, spec }) => [tensor, feedOf(name, feeds[name], spec)]));
    return { model: this.model, main: plan.program, feeds: fed, runs: 1, defaults: {} };
  }

  private plan(fetchNames: readonly string[], feedNames: readonly string[]): Plan {
    const { graph } = this.model;
    const fetches: Fetch[] = [];
    const targets: string[] = [];
    for (const label of fetchNames) {
      const endpoint = this.locate(label, "fetch", this.signature?.outputs);
      const hasNoOutput = outputPortsOf(graph, graph.requireNode(endpoint.node, "fetch")).length === 0;
      if (label.startsWith("^") || (hasNoOutput && label === endpoint.node)) targets.push(endpoint.node);
      else fetches.push({ label, ...endpoint });
    }
    const fed = new Set<string>();
    const feeds = feedNames.map((name) => {
      const endpoint = this.locate(name, "feed", this.signature?.inputs);
      const [node, tensor] = [graph.requireNode(endpoint.node, "feed"), formatEndpoint(endpoint)];
      const outputCount = outputPortsOf(graph, node).length;
      if (endpoint.slot >= outputCount && graph.signatureOf(node.op))
        throw new UserError(`The feed "${name}" names no tensor: ${node.name} has ${plural(outputCount, "output")}.`);
      if (fed.has(tensor) && !this.signature?.inputs.has(name))
        throw new UserError(`${tensor} is fed twice. Remove the feed "${name}".`);
      fed.add(tensor);
      return { name, tensor, spec: declaredSpec(graph, node, endpoint.slot) };
    });
    return { program: new Program(graph, fed, fetches, targets), feeds };
  }

  /** Where no signature was named, the graph's own names come first. */
  private locate(name: string, role: string, keys: Signature["inputs"] = new Map()): Endpoint {
    const { graph } = this.model;
    const byKey =
      this.signatureName !== undefined || !graph.node(parseEndpoint(name).node) ? keys.get(name) : undefined;
    return findTensor(graph, byKey?.tensor ?? name, role, [...keys.keys()]);
  }
}

function feedOf(name: string, given: TensorLike, spec: TensorSpec): Tensor {
  let tensor: Tensor;
  try {
    tensor = engineTensorFrom(given, spec.dtype);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(`The feed "${name}" does not fit ${formatSpec(spec)}: ${error.message}`);
  }
  return fitFeed(name, tensor, spec);
}
