import { OpError } from "../support/errors.js";
import type { DType } from "../tensor/dtype.js";
import type { PartialShape } from "../tensor/shape.js";
import type { Tensor } from "../tensor/tensor.js";
import { byteStringOf, textOf } from "../tensor/text.js";
import { type AttrList, type AttrValue, bigintOf, type NameAttrList, numberOf } from "./messages.js";
import { defaultAttr } from "./ops/op-registry.js";
import { dtypeFromProto, shapeFromProto, tensorFromProto } from "./tensor-proto.js";

type Single = Exclude<AttrValue["value"], "list" | "placeholder" | undefined>;

const decoded = new WeakMap<object, unknown>();

/** Kernels ask for their attributes at every execution. */
function decodeOnce<Proto extends object, Result>(proto: Proto, decode: (proto: Proto) => Result): Result {
  let result = decoded.get(proto) as Result | undefined;
  if (result === undefined) decoded.set(proto, (result = decode(proto)));
  return result;
}

interface Derivation {
  readonly derive: (attrs: Attrs) => unknown;
  readonly result: unknown;
  readonly next: Derivation | undefined;
}

/** A node's attributes by type. One that the node leaves out has its op's default. */
export class Attrs {
  private derivations: Derivation | undefined;

  constructor(
    private readonly op: string,
    /** The attributes that the node itself sets. */
    readonly given: Readonly<Record<string, AttrValue>>,
  ) {}

  /** What a function makes of them, which it does once for each node. It is known by its identity. */
  derived<Result>(derive: (attrs: Attrs) => Result): Result {
    for (let known = this.derivations; known; known = known.next)
      if (known.derive === derive) return known.result as Result;
    const result = derive(this);
    this.derivations = { derive, result, next: this.derivations };
    return result;
  }

  raw(name: string): AttrValue | undefined {
    return Object.hasOwn(this.given, name) ? this.given[name] : defaultAttr(this.op, name);
  }

  /** Whether it is set or has a default. Lets one kernel serve older spellings of an op. */
  has(name: string): boolean {
    return this.raw(name) !== undefined;
  }

  int(name: string): number {
    return numberOf(this.single(name, "i"));
  }

  bigint(name: string): bigint {
    return bigintOf(this.single(name, "i"));
  }

  float(name: string): number {
    return Math.fround(this.single(name, "f"));
  }

  bool(name: string): boolean {
    return this.single(name, "b");
  }

  /** As text. */
  string(name: string): string {
    return decodeOnce(this.single(name, "s"), textOf);
  }

  /** As a string tensor holds it: a byte per character. */
  byteString(name: string): string {
    return byteStringOf(this.single(name, "s"));
  }

  type(name: string): DType {
    return dtypeFromProto(this.single(name, "type"));
  }

  shape(name: string): PartialShape {
    return decodeOnce(this.single(name, "shape"), shapeFromProto);
  }

  /** Decoded once, so a constant is the same tensor in every run. */
  tensor(name: string): Tensor {
    return decodeOnce(this.single(name, "tensor"), tensorFromProto);
  }

  func(name: string): NameAttrList {
    return this.single(name, "func");
  }

  ints(name: string): number[] {
    return this.list(name, "i").map(numberOf);
  }

  bigints(name: string): bigint[] {
    return this.list(name, "i").map(bigintOf);
  }

  floats(name: string): number[] {
    return this.list(name, "f").map(Math.fround);
  }

  strings(name: string): string[] {
    return this.list(name, "s").map(textOf);
  }

  byteStrings(name: string): string[] {
    return this.list(name, "s").map(byteStringOf);
  }

  types(name: string): DType[] {
    return this.list(name, "type").map(dtypeFromProto);
  }

  shapes(name: string): PartialShape[] {
    return this.list(name, "shape").map(shapeFromProto);
  }

  funcs(name: string): NameAttrList[] {
    return this.list(name, "func");
  }

  private required(name: string): AttrValue {
    const value = this.raw(name);
    if (!value) throw new OpError(`The attribute "${name}" is missing, and ${this.op} has no default for it`);
    return value;
  }

  private single<Field extends Single>(name: string, field: Field): AttrValue[Field] {
    const value = this.required(name);
    // Faster than `value.value`, for which protobufjs searches the keys.
    if (!Object.hasOwn(value, field)) throw wrongField(name, field, value);
    return value[field];
  }

  private list<Field extends keyof AttrList>(name: string, field: Field): AttrList[Field] {
    const value = this.required(name);
    if (value.value === "list") return value.list[field];
    // Early versions of TensorFlow wrote an empty list as no value at all.
    if (value.value === undefined) return [];
    throw wrongField(name, "list", value);
  }
}

function wrongField(name: string, expected: string, value: AttrValue): OpError {
  return new OpError(`The attribute "${name}" must set the field "${expected}", but sets "${value.value ?? "none"}"`);
}
