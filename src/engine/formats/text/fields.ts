import protobuf from "protobufjs";

/**
 * The graph messages, each with the fields that TensorFlow has and our schema leaves out. Any other name in one of
 * them is a mistake. In all other messages, unknown fields are skipped.
 */
const UNUSED_FIELDS: Readonly<Record<string, readonly string[]>> = {
  GraphDef: ["debug_info"],
  NodeDef: ["experimental_debug_info", "experimental_type"],
  AttrValue: [],
  "AttrValue.ListValue": [],
  NameAttrList: [],
  TensorProto: ["float8_val"],
  TensorShapeProto: [],
  "TensorShapeProto.Dim": [],
  ResourceHandleProto: ["hash_code", "maybe_type_name", "dtypes_and_shapes"],
  VariantTensorDataProto: [],
  VersionDef: [],
  FunctionDefLibrary: ["registered_gradients"],
  FunctionDef: ["arg_attr", "resource_arg_unique_id"],
  GradientDef: [],
  OpDef: [
    "summary",
    "description",
    "deprecation",
    "is_commutative",
    "is_aggregate",
    "allows_uninitialized_input",
    "is_distributed_communication",
  ],
  "OpDef.ArgDef": ["description", "handle_data", "experimental_full_type"],
  "OpDef.AttrDef": ["description", "has_minimum", "minimum", "allowed_values"],
};

/** A field of a message, or the key or value of a map's entry. */
export interface FieldRule {
  readonly name: string;
  /** A scalar type such as `int64`, unless `message` or `values` is set. */
  readonly scalar: string;
  readonly message?: MessageRule;
  readonly values?: Readonly<Record<string, number>>;
  readonly isRepeated: boolean;
  /** Whether a zero is kept, as in a oneof. Otherwise it equals an absent field. */
  readonly keepsZero: boolean;
  readonly oneof?: string;
}

/** A message type as the text format sees it, where a map is a repeated message with a key and a value. */
export interface MessageRule {
  readonly name: string;
  /** Absent for a map's entry. */
  readonly type?: protobuf.Type;
  readonly fields: ReadonlyMap<string, FieldRule>;
  /** The only other names allowed. Absent where any is. */
  readonly unused?: readonly string[];
}

const rules = new WeakMap<protobuf.Type, MessageRule>();

export function ruleOf(type: protobuf.Type): MessageRule {
  let rule = rules.get(type);
  if (!rule) {
    const fields = new Map<string, FieldRule>();
    const name = type.fullName.replace(/^\.(tensorflow\.)?/, "");
    // Stored before its fields are made, since messages refer to each other.
    rules.set(type, (rule = { name, type, fields, unused: UNUSED_FIELDS[name] }));
    for (const field of type.fieldsArray) fields.set(field.name, ruleOfField(field));
  }
  return rule;
}

function ruleOfField(field: protobuf.Field): FieldRule {
  const { name, resolvedType } = field.resolve() as protobuf.Field;
  const rule: FieldRule = {
    name,
    scalar: field.type,
    message: resolvedType instanceof protobuf.Type ? ruleOf(resolvedType) : undefined,
    values: resolvedType instanceof protobuf.Enum ? resolvedType.values : undefined,
    isRepeated: field.repeated,
    keepsZero: field.hasPresence,
    oneof: field.partOf?.name,
  };
  if (!(field instanceof protobuf.MapField)) return rule;
  const fields = new Map<string, FieldRule>([
    ["key", { name: "key", scalar: field.keyType, isRepeated: false, keepsZero: true }],
    ["value", { ...rule, name: "value", keepsZero: true }],
  ]);
  return { name, scalar: "", message: { name, fields, unused: [] }, isRepeated: true, keepsZero: true };
}
