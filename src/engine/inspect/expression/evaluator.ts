import { refuse } from "../../support/errors.js";
import { didYouMean } from "../../support/wording.js";
import { isFloat } from "../../tensor/dtype.js";
import { formatType } from "../../tensor/format.js";
import { sameShape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { textOf } from "../../tensor/text.js";
import { isAbsent, loaded } from "../../tensor/value.js";
import type { Reading, Scope } from "../scope.js";
import { applyBinary, applyUnary, asLiteral, realsOf } from "./arithmetic.js";
import { type Builtin, BUILTINS } from "./functions.js";
import { GRAD_USAGE, gradientAt } from "./gradient.js";
import { indexIn, select, type Selector } from "./indexing.js";
import { matmul } from "./matmul.js";
import { float, integer, LISTS, pick, resultsOf, text, truth, type Word, WORDS } from "./own-words.js";
import { type Expression, firstWordOf, type Subscript } from "./parse.js";

/** Of a larger Python array, only the row that is asked for is fetched. */
const FETCHED_WHOLE = 2 ** 20;

export interface Part {
  readonly whole: Reading;
  readonly series: Selector[][];
}

export async function elementsOf({ name, label, value }: Reading): Promise<Tensor> {
  const tensor = await loaded(value);
  if (tensor instanceof Tensor) return tensor;
  return refuse(
    `${label ?? (name || "It")} has no value here: ${isAbsent(tensor) ? tensor.reason : "its elements were not recorded"}.`,
  );
}

export function isTrue(tensor: Tensor): boolean {
  if (tensor.size !== 1) refuse(`A ${formatType(tensor)} tensor is neither true nor false. Wrap it in any() or all().`);
  return tensor.dtype === "string" ? tensor.strings[0] !== "" : Number(realsOf(tensor, "A condition")[0]) !== 0;
}

/** Walks one parsed expression. */
export class Evaluator {
  /** What must be said of the tensors that went into the result. */
  private readonly notes = new Set<string>();

  constructor(private readonly scope: Scope) {}

  async reading(expression: Expression): Promise<Reading> {
    const reading = await this.named(expression);
    return { ...reading, note: this.notes.size > 0 ? [...this.notes].join("; ") : undefined };
  }

  async part(expression: Expression): Promise<Part> {
    if (expression.kind !== "index" || this.listOf(expression.target))
      return { whole: await this.reading(expression), series: [] };
    const { whole, series } = await this.part(expression.target);
    const item = whole.object && series.length === 0 ? await this.pythonItem(whole, expression.subscripts) : undefined;
    return item ? { whole: item, series } : { whole, series: [...series, await this.selectors(expression.subscripts)] };
  }

  /** The word, unless it means one of the user's Python names. */
  private ownWord(expression: Expression): string | undefined {
    if (expression.kind !== "word") return undefined;
    return expression.isOwn || !this.scope.python.has(expression.name) ? expression.name : undefined;
  }

  /** `inputs` or `outputs`, whose items are whole tensors. */
  private listOf(expression: Expression): string | undefined {
    const word = this.ownWord(expression);
    return word !== undefined && LISTS.has(word) ? word : undefined;
  }

  private async named(expression: Expression): Promise<Reading> {
    const reading = await this.unnoted(expression);
    if (reading.note) this.notes.add(reading.note);
    return reading;
  }

  private async unnoted(expression: Expression): Promise<Reading> {
    switch (expression.kind) {
      case "word":
        return this.word(expression);
      case "tensor":
        return this.scope.read(expression.name);
      case "member":
        return this.member(await this.named(expression.target), expression.name);
      case "index":
        return this.index(expression);
      default:
        if (expression.kind === "call" && expression.name === "grad") return this.gradient(expression);
        return { name: "", value: await this.compute(expression) };
    }
  }

  private async word(expression: Extract<Expression, { kind: "word" }>): Promise<Reading> {
    const { scope } = this;
    const { name } = expression;
    if (this.ownWord(expression) === undefined) return scope.python.read([{ attribute: name }]);
    if (WORDS.has(name)) return { name: "", value: await (WORDS.get(name) as Word)(scope) };
    if (name === "out") return pick(await resultsOf(scope), 0, "output", scope);
    if (LISTS.has(name)) return refuse(`Pick one of the ${name}, as in ${name}[0].`);
    const { frame } = scope.python;
    if (!frame || scope.knows(name)) return scope.read(name);
    const hint = frame.names ? didYouMean(name, scope.python.names) : " The names of this frame were not kept.";
    return refuse(`Nothing is named "${name}" here.${hint}`);
  }

  private async member(owner: Reading, name: string): Promise<Reading> {
    const { value, path, object } = owner;
    if (object && path) return this.scope.python.read([...path, { attribute: name }]);
    // Keras's variables give their tensor so.
    if (name === "value" && path) return owner;
    const shape = name === "shape" && !isAbsent(value) ? value.shape : undefined;
    if (shape?.every((length) => length >= 0)) return { name: "", value: Tensor.of("int64", shape) };
    const builtin = builtinNamed(name);
    if (builtin.parameters.some((parameter, index) => index > 0 && !parameter.endsWith("?")))
      refuse(`Call it as ${name}(${builtin.parameters.join(", ")}).`);
    return { name: "", value: builtin.apply([await elementsOf(owner)], name) };
  }

  private async index({ target, subscripts }: Extract<Expression, { kind: "index" }>): Promise<Reading> {
    const { scope } = this;
    const list = this.listOf(target);
    if (list) {
      const [index, ...more] = await this.selectors(subscripts);
      if (!(index instanceof Tensor) || more.length > 0)
        return refuse(`Pick one of the ${list} first, as in ${list}[0][1:].`);
      return pick((await LISTS.get(list)?.(scope)) ?? [], indexIn(index), list.slice(0, -1), scope);
    }
    const owner = await this.named(target);
    const item = owner.object && (await this.pythonItem(owner, subscripts));
    if (item) return item;
    const isLarge = owner.name === "" && !isAbsent(owner.value) && (owner.value.size ?? 0) > FETCHED_WHOLE;
    const row = isLarge ? await this.pythonItem(owner, subscripts.slice(0, 1)) : undefined;
    const selectors = await this.selectors(row ? subscripts.slice(1) : subscripts);
    return { name: "", value: select(await elementsOf(row ?? owner), selectors) };
  }

  /** `undefined` unless the subscript is one key or one position. */
  private async pythonItem({ path }: Reading, subscripts: readonly Subscript[]): Promise<Reading | undefined> {
    const [key, ...more] = await this.selectors(subscripts);
    if (!path || !(key instanceof Tensor) || key.rank > 0 || more.length > 0) return undefined;
    const item = key.dtype === "string" ? textOf(key.strings[0]) : indexIn(key);
    return this.scope.python.read([...path, { item }]);
  }

  private async tensor(expression: Expression): Promise<Tensor> {
    return elementsOf(await this.named(expression));
  }

  private async compute(
    expression: Exclude<Expression, { kind: "word" | "tensor" | "member" | "index" }>,
  ): Promise<Tensor> {
    switch (expression.kind) {
      case "number": {
        const { value } = expression;
        return typeof value === "bigint" && value === BigInt.asIntN(64, value) ? integer(value) : float(Number(value));
      }
      case "string":
        return text(expression.value);
      case "list":
        return stack(await this.each(expression.items, (item) => this.tensor(item)));
      case "call":
        return this.call(expression);
      case "unary": {
        const operand = await this.tensor(expression.operand);
        return expression.operator === "not" ? truth(!isTrue(operand)) : applyUnary(expression.operator, operand);
      }
      case "binary": {
        const { operator } = expression;
        const left = await this.tensor(expression.left);
        if (operator === "@") return matmul(left, await this.tensor(expression.right));
        if (operator !== "and" && operator !== "or")
          return applyBinary(operator, left, await this.tensor(expression.right));
        return truth(
          isTrue(left) === (operator === "or") ? operator === "or" : isTrue(await this.tensor(expression.right)),
        );
      }
    }
  }

  private async call({ name, args, keywords }: Extract<Expression, { kind: "call" }>): Promise<Tensor> {
    const builtin = builtinNamed(name);
    const names = builtin.parameters.map((parameter) => parameter.replace("?", ""));
    const given = names.map((parameter, index) => args[index] ?? keywords.get(parameter));
    const isWrong =
      args.length > names.length || [...keywords.keys()].some((keyword) => names.indexOf(keyword) < args.length);
    if (isWrong || builtin.parameters.some((parameter, index) => !parameter.endsWith("?") && !given[index])) {
      refuse(`Call it as ${name}(${builtin.parameters.join(", ")}).`);
    }
    const length = name === "len" ? (await this.named(given[0] as Expression)).object?.length : undefined;
    if (length !== undefined) return integer(length);
    const values = await this.each(given, async (arg) => (arg && !isNone(arg) ? this.tensor(arg) : undefined));
    if (builtin.parameters.some((parameter, index) => !parameter.endsWith("?") && !values[index]))
      refuse(`${name} takes a tensor, not None.`);
    return builtin.apply(values as Tensor[], name);
  }

  private async gradient({ args, keywords }: Extract<Expression, { kind: "call" }>): Promise<Reading> {
    if (args.length !== 2 || keywords.size > 0) refuse(GRAD_USAGE);
    const [y, x] = args;
    const part = y.kind === "index" && !(await this.isWhole(y)) ? y : { target: y, subscripts: [] };
    const nameOf = async (arg: Expression): Promise<string> => {
      const word = arg.kind === "tensor" ? arg.name : this.ownWord(arg);
      if (word !== undefined && word !== "out") return word;
      const { name, label, value } = await new Evaluator(this.scope).named(arg);
      if (label && isAbsent(value)) refuse(`${label} has no value here: ${value.reason}.`);
      return name || refuse(label ? `${label} is none of the tensors and variables of this run.` : GRAD_USAGE);
    };
    return gradientAt(this.scope, await nameOf(part.target), await this.selectors(part.subscripts), await nameOf(x));
  }

  /** Whether the subscript picks a whole tensor out of a list. */
  private async isWhole({ target }: Extract<Expression, { kind: "index" }>): Promise<boolean> {
    const word = firstWordOf(target);
    if (!word || this.ownWord(word) !== undefined) return this.listOf(target) !== undefined;
    return (await new Evaluator(this.scope).named(target)).object !== undefined;
  }

  selectors(subscripts: readonly Subscript[]): Promise<Selector[]> {
    const bound = async (expression?: Expression): Promise<number | undefined> =>
      expression && indexIn(await this.tensor(expression));
    return this.each(subscripts, async (subscript) => {
      if (subscript.kind === "ellipsis") return "ellipsis";
      if (subscript.kind !== "slice") return isNone(subscript) ? "newaxis" : this.tensor(subscript);
      return {
        start: await bound(subscript.start),
        stop: await bound(subscript.stop),
        step: await bound(subscript.step),
      };
    });
  }

  /** One at a time, since a back end may replay a run to answer a read. */
  private async each<Item, Result>(items: readonly Item[], map: (item: Item) => Promise<Result>): Promise<Result[]> {
    const results: Result[] = [];
    for (const item of items) results.push(await map(item));
    return results;
  }
}

function builtinNamed(name: string): Builtin {
  const hint = (): string => didYouMean(name, BUILTINS.keys()) || " Expressions read values, and run no Python.";
  return BUILTINS.get(name) ?? refuse(`There is no function "${name}".${hint()}`);
}

function isNone(expression: Expression): boolean {
  return expression.kind === "word" && (expression.name === "None" || expression.name === "newaxis");
}

function stack(items: readonly Tensor[]): Tensor {
  const { dtype, shape } = items[0] ?? Tensor.zeros("float64", []);
  if (!items.every((item) => sameShape(item.shape, shape))) refuse("The items of a list must have one shape.");
  const isUniform = items.every((item) => item.dtype === dtype);
  if (!isUniform) for (const item of items) realsOf(item, "A mixed list");
  const common = isUniform ? dtype : items.some((item) => isFloat(item.dtype)) ? "float64" : "int64";
  return asLiteral(
    Tensor.of(
      common,
      items.flatMap(({ data }) => Array.from<Tensor["data"][number]>(data)),
      [items.length, ...shape],
    ),
  );
}
