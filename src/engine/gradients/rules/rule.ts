import type { Attrs } from "../../graph/attrs.js";
import type { Builder, Term } from "../builder.js";

/** By input. One that is left out has no gradient. */
export type InputGradients = readonly (Term | undefined)[];

/** A forward op, and the gradients that reached its outputs. */
export interface Backward {
  readonly b: Builder;
  readonly op: string;
  readonly attrs: Attrs;
  readonly inputs: readonly Term[];
  readonly outputs: readonly Term[];
  /** The first input. */
  readonly x: Term;
  /** The first output. */
  readonly out: Term;
  /** The first output's gradient, or zeros if none reached it. */
  readonly dy: Term;
  /** By output. */
  readonly dys: readonly (Term | undefined)[];
  /** Differentiates a spelling of the op in simpler ops. */
  through(spell: () => Term): InputGradients;
  /** Says why this use of the op has no gradient. */
  refuse(reason: string): never;
}

/**
 * The order of a rule's arithmetic decides where Inf and NaN fall, so it is not free: `dy * (1 / x)` and `dy / x`
 * differ when `1 / x` overflows. The tests hold every rule to TensorFlow's answers on such values.
 */
export type Rule = (backward: Backward) => Term | InputGradients;

export type Rules = Readonly<Record<string, Rule>>;

/** One rule for several ops, whose names are separated by spaces. */
export function each(ops: string, rule: Rule): Rules {
  return Object.fromEntries(ops.split(/\s+/).map((op) => [op, rule]));
}

/** Every output's gradient, with zeros where none reached it. */
export function allGradients({ b, dys, outputs }: Backward): Term[] {
  return outputs.map((output, slot) => dys[slot] ?? b.zerosLike(output));
}
