import type { Settings } from "./settings.js";

export interface Option {
  /** Such as `-t --times`. The last, without its dashes, is the name that `Call` knows it by. */
  readonly flags: string;
  /** What its value is called, if it takes one. */
  readonly value?: string;
  readonly help: string;
  readonly choices?: readonly string[] | ((settings: Settings) => readonly string[]);
}

export interface Operand {
  /** As help shows it. In square brackets if it may be left out. */
  readonly usage: string;
  /** A tensor may be sliced or compared. In an expression, a word that starts with a dash need not be a flag. */
  readonly kind: "node" | "tensor" | "expression" | "text";
  readonly choices?: readonly string[] | (() => readonly string[]);
}

/** How a command is written. */
export interface Syntax {
  /** The long name first, then its aliases. */
  readonly names: readonly string[];
  readonly operand?: Operand;
  readonly options?: readonly Option[];
}
