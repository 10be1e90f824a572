import type { Sources } from "../debuggee/sources.js";
import type { GradientCall, TrainingStep } from "../debuggee/training.js";
import { type ElementMap, traitsOf } from "../graph/ops/op-traits.js";
import { isFloat } from "../tensor/dtype.js";
import type { Value } from "../tensor/value.js";
import { type Dataflow, reachable, type StepOp, type StepTensor } from "./dataflow.js";
import { elementCount, magnitudeOf, typeOf } from "./values.js";

export interface Weight {
  readonly name: string;
  /** Its values that lead to the loss. */
  readonly reads: readonly StepTensor[];
  /** Absent if it got `None`. */
  readonly gradient?: { readonly value: Value };
}

/** The ops that apply a layer's weights. */
export interface Layer {
  /** The last of them. */
  readonly op: StepOp;
  /** The kernel comes first. */
  readonly weights: readonly StepTensor[];
  readonly input?: StepTensor;
}

const PRODUCTS: ReadonlySet<ElementMap | undefined> = new Set(["matrixProduct", "einsum", "convolution", "depthwise"]);

export function isProduct({ type }: StepOp): boolean {
  return PRODUCTS.has(traitsOf(type).elements);
}

export function holdsFloats(tensor: StepTensor): boolean {
  const dtype = typeOf(tensor);
  return dtype !== undefined && isFloat(dtype);
}

/** Whether its output holds the numbers of its first input, in their order. */
export function keepsNumbers(op: StepOp): boolean {
  if (op.type === "Cast") return holdsFloats(op.outputs[0]) || !holdsFloats(op.inputs[0]);
  return traitsOf(op.type).elements === "reshaped";
}

/** The tensor before any reshapes and casts. */
export function unwrapped(tensor: StepTensor): StepTensor {
  let inner = tensor;
  while (inner.maker && keepsNumbers(inner.maker)) inner = inner.maker.inputs[0];
  return inner;
}

/** The operand of a binary op that is not `tensor`. */
export function otherOperand({ inputs }: StepOp, tensor: StepTensor): StepTensor {
  return inputs[0] === tensor ? inputs[1] : inputs[0];
}

/** One step as one gradient call sees it: which ops make its loss, and what depends on its weights. */
export class Training {
  readonly weights: readonly Weight[];
  readonly losses: readonly StepTensor[];
  /** The ops that lead to the loss, in order. */
  readonly forward: readonly StepOp[];
  /** Those after which no layer comes: the last activation, and the loss itself. */
  readonly tail: readonly StepOp[];
  private readonly forwardOps: ReadonlySet<StepOp>;
  private readonly hiddenOps: ReadonlySet<StepOp>;
  private readonly feeding: ReadonlySet<StepTensor>;
  private readonly learned: ReadonlySet<StepTensor>;
  private readonly varying: ReadonlySet<StepTensor>;
  private readonly names: ReadonlySet<string>;

  constructor(
    readonly step: TrainingStep,
    readonly call: GradientCall,
    readonly flow: Dataflow,
    readonly sources: Sources,
  ) {
    this.losses = call.losses.flatMap((value) => flow.tensorOf(value) ?? []);
    this.feeding = reachable(this.losses, ({ maker }) => maker?.sources ?? []);
    this.forward = flow.ops.filter(({ outputs }) => outputs.some((output) => this.feeding.has(output)));
    this.forwardOps = new Set(this.forward);
    this.names = new Set(call.weights.map(({ name }) => name));
    this.weights = call.weights.map(({ name, gradient }) => ({
      name,
      reads: flow.variables.get(name)?.filter((read) => this.feeding.has(read)) ?? [],
      gradient: gradient && { value: gradient },
    }));
    this.learned = this.after(this.weights.flatMap(({ reads }) => reads));
    this.varying = this.after([...flow.variables.values()].flat());
    const makersOf = ({ sources }: StepOp): StepOp[] => sources.flatMap(({ maker }) => maker ?? []);
    this.hiddenOps = reachable(this.forward.filter((op) => this.weightsOf(op).length > 0).flatMap(makersOf), makersOf);
    this.tail = this.forward.filter((op) => !this.hiddenOps.has(op));
  }

  /** The size of the loss, if it was computed and is finite. */
  get lossMagnitude(): number | undefined {
    return this.losses.length === 1 ? magnitudeOf(this.losses[0]) : undefined;
  }

  feedsLoss(tensor: StepTensor): boolean {
    return this.feeding.has(tensor);
  }

  /** Whether it depends on a weight that is being trained. */
  isLearned(tensor: StepTensor): boolean {
    return this.learned.has(tensor);
  }

  /** Whether it depends on no variable, so that no training can change it. */
  isGiven(tensor: StepTensor): boolean {
    return !this.varying.has(tensor);
  }

  /** Whether a layer comes after it. */
  isHidden(op: StepOp): boolean {
    return this.hiddenOps.has(op);
  }

  /** Its users that lead to the loss. That leaves out metrics and gradient ops. */
  usersOf({ users }: StepTensor): StepOp[] {
    return users.filter((op) => this.forwardOps.has(op));
  }

  /** The tensors, and all that is computed from them on the way to the loss. */
  after(tensors: Iterable<StepTensor>): Set<StepTensor> {
    return reachable(tensors, (tensor) => this.usersOf(tensor).flatMap(({ outputs }) => outputs));
  }

  /** The layer whose raw output it is. */
  layerBehind(tensor: StepTensor): Layer | undefined {
    const op = unwrapped(tensor).maker;
    const weights = op ? this.weightsOf(op) : [];
    if (!op || weights.length === 0) return undefined;
    const input = op.inputs.find((each) => holdsFloats(each) && !weights.includes(unwrapped(each)));
    const product = input && traitsOf(op.type).sign === "+" ? unwrapped(input).maker : undefined;
    const inner = product && isProduct(product) ? this.layerBehind(product.outputs[0]) : undefined;
    return inner ? { op, weights: [...inner.weights, ...weights], input: inner.input } : { op, weights, input };
  }

  /** A frozen variable counts only in a product. Elsewhere it may as well be a scale or a table of targets. */
  private weightsOf(op: StepOp): StepTensor[] {
    if (keepsNumbers(op)) return [];
    return op.sources
      .map(unwrapped)
      .filter(
        (source) =>
          source.variable !== undefined &&
          (this.names.has(source.variable) || (isProduct(op) && elementCount(source) !== 1)),
      );
  }
}
