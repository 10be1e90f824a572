import { fitFeed } from "../engine/backends/embedded/feeds.js";
import type { Job } from "../engine/backends/embedded/job.js";
import { type Input, TensorNames } from "../engine/backends/embedded/tensor-names.js";
import { UserError } from "../engine/support/errors.js";
import { Program } from "../engine/executor/program.js";
import type { Model } from "../engine/formats/model.js";
import type { TensorSpec } from "../engine/graph/tensor-spec.js";
import { formatType } from "../engine/tensor/format.js";
import type { Tensor } from "../engine/tensor/tensor.js";
import { runSync } from "../engine/support/work.js";
import type { Feeds } from "./run-types.js";
import { engineTensorFrom, type TensorLike } from "./tensor.js";

const MAX_PLANS = 256;

interface Plan {
  readonly program: Program;
  readonly feeds: readonly Input[];
}

/** Plans each combination of fetch and feed names once. */
export class Plans {
  private readonly plans = new Map<string, Plan>();
  private readonly names: TensorNames;

  constructor(
    readonly model: Model,
    readonly signatureName: string | undefined,
  ) {
    this.names = new TensorNames(model, signatureName);
  }

  jobFor(fetches: readonly string[], feeds: Feeds): Job {
    const feedNames = Object.keys(feeds).sort();
    const key = JSON.stringify([fetches, feedNames]);
    const plan = this.plans.get(key) ?? this.plan(fetches, feedNames);
    // The map's order is that of last use.
    this.plans.delete(key);
    this.plans.set(key, plan);
    if (this.plans.size > MAX_PLANS) this.plans.delete(this.plans.keys().next().value as string);
    const fed = new Map(plan.feeds.map(({ name, tensorName, spec }) => [tensorName, feedOf(name, feeds[name], spec)]));
    return { model: this.model, main: plan.program, feeds: fed, runs: 1, defaults: {} };
  }

  private plan(fetchNames: readonly string[], feedNames: readonly string[]): Plan {
    const { fetches, targets: named } = this.names.wanted(fetchNames);
    const targets = [...named, ...(this.names.signature?.effects ?? [])];
    const feeds = this.names.inputs(feedNames);
    const fed = feeds.map(({ tensorName }) => tensorName);
    return { program: runSync(Program.plan(this.model.graph, fed, fetches, targets)), feeds };
  }
}

function feedOf(name: string, given: TensorLike, spec: TensorSpec): Tensor {
  // For a quantized input, whether these are integers or floats says what they mean.
  const isLiteral = Array.isArray(given) || typeof given === "number";
  if (spec.quantization && isLiteral) return fitFeed(name, given, spec);
  let tensor: Tensor;
  try {
    tensor = engineTensorFrom(given, spec.quantization ? undefined : spec.dtype);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(`The feed "${name}" does not fit ${formatType(spec)}: ${error.message}`);
  }
  return fitFeed(name, tensor, spec);
}
