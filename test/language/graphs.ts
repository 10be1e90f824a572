// Writes text graphs briefly.

export const FLOAT = "type: DT_FLOAT";
export const INT = "type: DT_INT32";

export function node(name, op, inputs = [], attrs = {}, field = "node") {
  const lines = [
    `name: "${name}"`,
    `op: "${op}"`,
    ...inputs.map((input) => `input: "${input}"`),
    ...Object.entries(attrs).map(([key, value]) => `attr { key: "${key}" value { ${value} } }`),
  ];
  return `${field} {\n${lines.map((line) => `  ${line}\n`).join("")}}\n`;
}

const dimensions = (shape) => shape.map((size) => `dim { size: ${size} }`).join(" ");

export function placeholder(name, shape, dtype = FLOAT) {
  return node(name, "PlaceholderV2", [], { dtype, shape: `shape { ${dimensions(shape)} }` });
}

export function integers(name, values, shape = Array.isArray(values) ? [values.length] : []) {
  const tensor = `tensor { dtype: DT_INT32 tensor_shape { ${dimensions(shape)} } int_val: [${values}] }`;
  return node(name, "Const", [], { dtype: INT, value: tensor });
}

export const SAMPLE =
  placeholder("x", [-1, 6]) +
  integers("layer/axis", 1) +
  node("layer/split", "Split", ["layer/axis", "x"], { T: FLOAT, num_split: "i: 2" }) +
  node("sum", "AddV2", ["layer/split", "layer/split:1", "^layer/split"], {
    T: FLOAT,
    _class: 'list { s: "loc:@layer/split" }',
  }) +
  node("call", "PartitionedCall", ["sum"], {
    Tin: `list { ${FLOAT} }`,
    Tout: `list { ${FLOAT} }`,
    f: 'func { name: "flip" }',
  }) +
  `library {
  function {
    signature { name: "flip" input_arg { name: "x" ${FLOAT} } output_arg { name: "out" ${FLOAT} } }
    node_def { name: "neg" op: "Neg" input: "x" attr { key: "T" value { ${FLOAT} } } }
    node_def { name: "abs" op: "Abs" input: "neg:y:0" attr { key: "T" value { ${FLOAT} } } }
    ret { key: "out" value: "abs:y:0" }
    control_ret { key: "effect" value: "abs" }
  }
}
`;
