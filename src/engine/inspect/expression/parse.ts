import { UserError } from "../../support/errors.js";
import { builtinSpelled, isModule } from "./spellings.js";

export type Expression =
  | { readonly kind: "number"; readonly value: number | bigint }
  | { readonly kind: "string"; readonly value: string }
  /** A Python name, a built-in one, or else a tensor or variable. With `$` in front it is the debugger's own. */
  | { readonly kind: "word"; readonly name: string; readonly isOwn?: boolean }
  /** An attribute of a Python object, or a function of a tensor, as in `x.shape`. */
  | { readonly kind: "member"; readonly target: Expression; readonly name: string }
  | { readonly kind: "tensor"; readonly name: string }
  | { readonly kind: "list"; readonly items: readonly Expression[] }
  | { readonly kind: "unary"; readonly operator: string; readonly operand: Expression }
  | { readonly kind: "binary"; readonly operator: string; readonly left: Expression; readonly right: Expression }
  | {
      readonly kind: "call";
      readonly name: string;
      readonly args: readonly Expression[];
      readonly keywords: ReadonlyMap<string, Expression>;
    }
  | { readonly kind: "index"; readonly target: Expression; readonly subscripts: readonly Subscript[] };

export type Subscript =
  | Expression
  | { readonly kind: "slice"; readonly start?: Expression; readonly stop?: Expression; readonly step?: Expression }
  | { readonly kind: "ellipsis" };

/** A log message: text, with expressions where it had braces. */
export type Template = readonly (string | Expression)[];

interface Token {
  readonly kind: "number" | "string" | "word" | "tensor" | "symbol" | "end";
  readonly text: string;
  readonly column: number;
}

const MAX_TOKENS = 100_000;
const MAX_NESTING = 200;

const TOKEN =
  /\s*(?:((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|"([^"]*)"|'([^']*)'|`([^`]*)`|(\$?[\p{L}_][\p{L}\d_]*)|(\.\.\.|\*\*|\/\/|[=!<>]=|&&|\|\||\S))/uy;
const SLOT = /:\d+/y;
const SYNONYMS = new Map(Object.entries({ "&&": "and", "||": "or", "!": "not" }));
const KEYWORDS = new Set(["and", "or", "not", "in"]);

/** Python's precedences. */
const COMPARISON = 4;
const SIGN = 10;
const PRECEDENCE = new Map(
  [
    ["or"],
    ["and"],
    [],
    ["==", "!=", "<", "<=", ">", ">=", "in"],
    ["|"],
    ["^"],
    ["&"],
    ["+", "-"],
    ["*", "/", "//", "%", "@"],
    [],
    ["**"],
  ].flatMap((operators, level) => operators.map((operator) => [operator, level + 1] as const)),
);

function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  let brackets = 0;
  TOKEN.lastIndex = 0;
  for (let match = TOKEN.exec(source); match; match = TOKEN.exec(source)) {
    const [whole, number, doubleQuoted, singleQuoted, tensor, word, symbol] = match;
    const column = match.index + whole.length - whole.trimStart().length + 1;
    // Inside brackets, a colon belongs to a slice.
    SLOT.lastIndex = TOKEN.lastIndex;
    const slot = word !== undefined && brackets === 0 ? SLOT.exec(source)?.[0] : undefined;
    TOKEN.lastIndex += slot?.length ?? 0;
    brackets += symbol === "[" ? 1 : symbol === "]" ? -1 : 0;
    if (number !== undefined) tokens.push({ kind: "number", text: number, column });
    else if (tensor !== undefined || slot) tokens.push({ kind: "tensor", text: tensor?.trim() ?? word + slot, column });
    else if (word !== undefined) tokens.push({ kind: KEYWORDS.has(word) ? "symbol" : "word", text: word, column });
    else if (symbol !== undefined) tokens.push({ kind: "symbol", text: SYNONYMS.get(symbol) ?? symbol, column });
    else tokens.push({ kind: "string", text: doubleQuoted ?? singleQuoted, column });
    if (tokens.length > MAX_TOKENS)
      throw new UserError(`The expression is too long: the limit is ${MAX_TOKENS} tokens.`);
  }
  return [...tokens, { kind: "end", text: "", column: source.trimEnd().length + 1 }];
}

class Parser {
  private position = 0;
  private nesting = 0;

  constructor(private readonly tokens: readonly Token[]) {}

  whole(): Expression {
    const expression = this.expression(0);
    if (this.token.kind !== "end") throw this.unexpected("an operator or the end");
    return expression;
  }

  private get token(): Token {
    return this.tokens[this.position];
  }

  private isAt(...symbols: string[]): boolean {
    return this.token.kind === "symbol" && symbols.includes(this.token.text);
  }

  private accept(symbol: string): boolean {
    const isThere = this.isAt(symbol);
    if (isThere) this.position++;
    return isThere;
  }

  /** Operators and subscripts deepen the tree just as brackets do, and its evaluation recurses. */
  private deepen(): void {
    if (++this.nesting > MAX_NESTING) throw new UserError(`The expression is nested more than ${MAX_NESTING} deep.`);
  }

  private expression(above: number): Expression {
    const nestingBefore = this.nesting;
    this.deepen();
    let left = this.operand();
    let lastCompared: Expression | undefined;
    for (;;) {
      const operator = this.token.text;
      const precedence = this.token.kind === "symbol" ? (PRECEDENCE.get(operator) ?? 0) : 0;
      if (precedence <= above) break;
      this.position++;
      this.deepen();
      const right = this.expression(operator === "**" ? SIGN - 1 : precedence);
      const isChained: boolean = precedence === COMPARISON && lastCompared !== undefined;
      const joined: Expression = {
        kind: "binary",
        operator,
        left: isChained && lastCompared ? lastCompared : left,
        right,
      };
      left = isChained ? { kind: "binary", operator: "and", left, right: joined } : joined;
      lastCompared = precedence === COMPARISON ? right : undefined;
    }
    this.nesting = nestingBefore;
    return left;
  }

  private operand(): Expression {
    const operator = this.token.text;
    if (this.accept("not")) return { kind: "unary", operator, operand: this.expression(COMPARISON - 1) };
    if (this.accept("-") || this.accept("+") || this.accept("~"))
      return { kind: "unary", operator, operand: this.expression(SIGN) };
    for (let target = this.atom(); ; this.deepen()) {
      if (this.accept("[")) target = { kind: "index", target, subscripts: this.separated("]", () => this.subscript()) };
      else if (this.accept(".")) target = this.member(target);
      else return target;
    }
  }

  private atom(): Expression {
    const { kind, text } = this.token;
    if (this.accept("[")) return { kind: "list", items: this.separated("]", () => this.expression(0)) };
    if (this.accept("(")) {
      const items = this.separated(")", () => this.expression(0));
      return items.length === 1 && this.tokens[this.position - 2].text !== "," ? items[0] : { kind: "list", items };
    }
    if (kind === "symbol" || kind === "end") throw this.unexpected("a value");
    this.position++;
    if (kind === "number") return { kind, value: /^\d+$/.test(text) ? BigInt(text) : Number(text) };
    if (kind === "string") return { kind, value: text };
    if (kind === "tensor") return { kind, name: text };
    const name = text.replace(/^\$/, "");
    if (!this.accept("(")) return { kind, name, isOwn: name !== text };
    const call = this.call(name, []);
    // Every value is shown anyway.
    return name === "print" && call.args.length === 1 ? call.args[0] : call;
  }

  /** `np.max(x)`, `tf.reduce_max(x)` and `x.max()` are all one call. */
  private member(target: Expression): Expression {
    const { kind, text: name } = this.token;
    if (kind !== "word") throw this.unexpected("a name");
    this.position++;
    const owner = dottedName(target);
    if (!this.accept("(")) {
      const isConstant = isModule(owner, false) && !isModule(`${owner}.${name}`, false);
      return isConstant ? { kind: "word", name, isOwn: true } : { kind: "member", target, name };
    }
    if (name === "numpy" && this.accept(")")) return target;
    if (name === "to_numpy" && this.accept(")")) return { kind: "member", target, name: "values" };
    if (!isModule(owner, !this.isAt(")"))) return this.call(name, [target]);
    const call = this.call(name, []);
    // Where NumPy's go through all elements, TensorFlow's go along the first axis.
    const needsAxis = /^tf(\.math)?$/.test(owner ?? "") && /^arg(max|min)$/.test(name) && call.args.length === 1;
    return needsAxis
      ? { ...call, keywords: new Map([["axis", { kind: "number", value: 0n }], ...call.keywords]) }
      : call;
  }

  private call(name: string, args: Expression[]): Extract<Expression, { kind: "call" }> {
    const keywords = new Map<string, Expression>();
    this.separated(")", () => {
      const { kind, text } = this.token;
      if (kind !== "word" || this.tokens[this.position + 1].text !== "=") return args.push(this.expression(0));
      if (keywords.has(text)) throw new UserError(`${text} is given twice.`);
      this.position += 2;
      return keywords.set(text, this.expression(0));
    });
    return { kind: "call", name: builtinSpelled(name), args, keywords };
  }

  private subscript(): Subscript {
    if (this.accept("...")) return { kind: "ellipsis" };
    const bound = (): Expression | undefined => (this.isAt(":", ",", "]") ? undefined : this.expression(0));
    const start = this.isAt(":") ? undefined : this.expression(0);
    if (start && !this.isAt(":")) return start;
    this.position++;
    return { kind: "slice", start, stop: bound(), step: this.accept(":") ? bound() : undefined };
  }

  private separated<Item>(closer: string, parseItem: () => Item): Item[] {
    const items: Item[] = [];
    while (!this.accept(closer)) {
      items.push(parseItem());
      if (!this.accept(",") && !this.isAt(closer)) throw this.unexpected(`"," or "${closer}"`);
    }
    return items;
  }

  private unexpected(expected: string): UserError {
    const { kind, text, column } = this.token;
    const hints = new Map(
      Object.entries({
        "=": " To compare, write ==.",
        ":": " Put a tensor's name in backticks.",
        "`": " The backtick is not closed.",
      }),
    );
    return new UserError(
      `Expected ${expected} at column ${column}, but found ${kind === "end" ? "the end" : `"${text}"`}.${hints.get(text) ?? ""}`,
    );
  }
}

/** `tf.math`, for an expression that is only words and dots. */
function dottedName(expression: Expression): string | undefined {
  if (expression.kind === "word") return expression.name;
  const owner = expression.kind === "member" ? dottedName(expression.target) : undefined;
  return owner && expression.kind === "member" ? `${owner}.${expression.name}` : undefined;
}

/** The word that `x.y[0]` begins with. */
export function firstWordOf(expression: Expression): Extract<Expression, { kind: "word" }> | undefined {
  while (expression.kind === "member" || expression.kind === "index") expression = expression.target;
  return expression.kind === "word" ? expression : undefined;
}

export function parseExpression(source: string): Expression {
  return new Parser(tokenize(source)).whole();
}

/** `{{` and `}}` stand for braces. */
export function parseTemplate(source: string): Template {
  return source.split(/(\{\{|\}\}|\{[^{}]*\})/).map((part, index) => {
    if (index % 2 === 0) return part;
    return part === "{{" || part === "}}" ? part[0] : parseExpression(part.slice(1, -1));
  });
}
