// Text graphs of any size.
const FLOAT = 'attr { key: "dtype" value { type: DT_FLOAT } }';
const constant = (name: string, size: number): string =>
  `node { name: "${name}" op: "Const" ${FLOAT} attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: ${size} } } float_val: 1 } } } }\n`;

export function chain(nodes: number): string {
  const link = (index: number): string =>
    `node { name: "n${index + 1}" op: "Neg" input: "n${index}" attr { key: "T" value { type: DT_FLOAT } } }\n`;
  return constant("n0", 4) + Array.from({ length: nodes - 1 }, (_, index) => link(index)).join("");
}

/** Adds 1 to a variable of `size` floats in each run. */
export function counter(size: number): string {
  return `${constant("one", size)}
    node { name: "w" op: "VarHandleOp" ${FLOAT} attr { key: "shape" value { shape { dim { size: ${size} } } } } }
    node { name: "w/Assign" op: "AssignVariableOp" input: ["w", "one"] ${FLOAT} }
    node { name: "add" op: "AssignAddVariableOp" input: ["w", "one"] ${FLOAT} }`;
}
