import { RE2JS } from "re2js";
import { messageOf, UserError } from "../support/errors.js";
import { didYouMean, listOf } from "../support/wording.js";
import type { Option, Syntax } from "./syntax.js";

export interface Redirection {
  readonly path: string;
  readonly mode: "create" | "append" | "replace";
}

interface Word {
  readonly text: string;
  readonly start: number;
  readonly end: number;
}

const MODES: Readonly<Record<string, Redirection["mode"]>> = { ">": "create", ">>": "append", ">!": "replace" };

/** Splits at spaces, except in quotes, backticks and brackets. A backslash is itself, as regexes and Windows paths need. */
export function splitWords(line: string): Word[] {
  const words: { text: string; start: number; end: number }[] = [];
  let [depth, isOpen] = [0, false];
  for (const { 0: piece, index } of line.matchAll(/"[^"]*"|'[^']*'|`[^`]*`|\\\S|\s+|./gs)) {
    if (depth === 0 && piece.trim() === "") {
      isOpen = false;
      continue;
    }
    if (!isOpen) words.push({ text: "", start: index, end: index });
    isOpen = true;
    words[words.length - 1].text += piece;
    words[words.length - 1].end = index + piece.length;
    if (piece === "[" || piece === "(") depth++;
    else if (depth > 0 && (piece === "]" || piece === ")")) depth--;
  }
  return words;
}

export function unquoted(text: string): string {
  return text.replace(/^(["'`])((?:(?!\1).)*)\1$/s, "$2");
}

/** Where `>` may also compare, only what cannot be a value is a file: `/tmp/a`, `./a` or `a.txt`, but not `a.size`. */
export function looksLikeFile(text: string): boolean {
  const path = text.replace(/^(["'])(.*)\1$/s, "$2");
  if (/^(\.{0,2}[/\\]|~\/|[A-Za-z]:\\)/.test(path)) return true;
  return /\.[A-Za-z]\w*$/.test(path) && !/^(np|numpy)\.|`|\.(shape|size|ndim|dtype|T|real|imag)$/.test(path);
}

export function optionOf({ options = [] }: Syntax, flag: string): Option | undefined {
  return options.find(({ flags }) => flags.split(" ").includes(flag));
}

export function usageOf({ names, operand, options }: Syntax): string {
  return [names[0], operand?.usage, options && "[OPTIONS]"].filter(Boolean).join(" ");
}

export function wholeNumber(text: string, what: string, least = 0): number {
  if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
  throw new UserError(`${what} must be a whole number, at least ${least}, but is "${text}".`);
}

function nameOf({ flags }: Option): string {
  return flags.replace(/.*--/, "");
}

/** A command's arguments, as they were typed after its name. */
export class Call {
  /** All that is no option, or "". */
  readonly operand: string;
  readonly redirection: Redirection | undefined;
  private readonly values = new Map<string, string>();

  constructor(
    private readonly command: Syntax,
    text: string,
  ) {
    const words = splitWords(text);
    const operand: string[] = [];
    for (let at = 0; at < words.length; at++) {
      const word = words[at].text;
      this.redirection = this.redirectionIn(words, at);
      if (this.redirection) break;
      const [, flag, joined] = /^(--?[A-Za-z][\w-]*)(?:=(.*))?$/s.exec(word) ?? [];
      const option = flag === undefined ? undefined : optionOf(command, flag);
      if (option) {
        const value = option.value ? (joined ?? words[++at]?.text) : "";
        if (value === undefined) throw new UserError(`${flag} needs a value, as in ${flag} ${option.value}.`);
        if (!option.value && joined !== undefined) throw new UserError(`${flag} takes no value.`);
        this.values.set(nameOf(option), checked(option, flag, unquoted(value)));
      } else if (flag !== undefined && command.operand?.kind !== "expression") {
        const hint = didYouMean(flag, command.options?.flatMap(({ flags }) => flags.split(" ").slice(-1)) ?? []);
        throw new UserError(`${command.names[0]} has no option ${flag}.${hint} See "help ${command.names[0]}".`);
      } else {
        operand.push(word);
      }
    }
    this.operand = operand.join(" ");
    const isMissing = this.operand === "" && command.operand?.usage.startsWith("[") === false;
    if (isMissing || (this.operand !== "" && !command.operand)) throw this.misuse();
  }

  misuse(): UserError {
    return new UserError(`Write it as: ${usageOf(this.command)}. See "help ${this.command.names[0]}".`);
  }

  has(option: string): boolean {
    return this.values.has(option);
  }

  text(option: string): string | undefined {
    return this.values.get(option);
  }

  count(option: string, least = 0): number | undefined {
    const text = this.text(option);
    return text === undefined ? undefined : wholeNumber(text, `--${option}`, least);
  }

  /** As in tfdbg, a regular expression matches from the start of the text. */
  matcher(option: string): ((text: string) => boolean) | undefined {
    const source = this.text(option);
    if (source === undefined) return undefined;
    let regex: RE2JS;
    try {
      regex = RE2JS.compile(source);
    } catch (error) {
      throw new UserError(`--${option} takes a regular expression, and "${source}" is none: ${messageOf(error)}`);
    }
    const answers = new Map<string, boolean>();
    return (text) => {
      if (!answers.has(text)) answers.set(text, regex.matcher(text).lookingAt());
      return answers.get(text) === true;
    };
  }

  private redirectionIn(words: readonly Word[], at: number): Redirection | undefined {
    const [, sign, joined] = /^(>[>!]?)(?!=)(.*)$/s.exec(words[at].text) ?? [];
    if (sign === undefined) return undefined;
    const isLast = at === words.length - (joined ? 1 : 2);
    const target = joined || words[at + 1]?.text;
    const kind = this.command.operand?.kind;
    const mayCompare = sign === ">" && (kind === "tensor" || kind === "expression");
    if (mayCompare && !(isLast && looksLikeFile(target))) return undefined;
    if (!isLast || unquoted(target) === "")
      throw new UserError(`End the line with ${sign} and one file name. Put a name with spaces in quotes.`);
    return { path: unquoted(target), mode: MODES[sign] };
  }
}

function checked({ choices }: Option, flag: string, value: string): string {
  if (!Array.isArray(choices) || choices.includes(value)) return value;
  throw new UserError(`${flag} cannot be "${value}". The choices are ${listOf(choices)}.`);
}
