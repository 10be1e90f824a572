import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** A folder that is removed when the test ends. Its name has a space and an accent, as users' folders do. */
export function scratchFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "tensorstep é ")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function scratchFile(name: string, content: string | Uint8Array) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}

/** A node as text, on three lines. `attrs` maps names to the text inside `value { }`. */
export function node(name: string, op: string, inputs: string[] = [], attrs: Record<string, string> = {}) {
  const fields = [
    ...inputs.map((input) => `input: "${input}"`),
    ...Object.entries(attrs).map(([key, value]) => `attr { key: "${key}" value { ${value} } }`),
  ];
  return `node {\n  name: ${JSON.stringify(name)} op: "${op}" ${fields.join(" ")}\n}\n`;
}

const shapeText = (shape: number[]) => shape.map((size) => `dim { size: ${size} }`).join(" ");
const VALUE_FIELDS: Record<string, string> = { DT_FLOAT: "float_val", DT_INT32: "int_val", DT_BOOL: "bool_val" };

export function constant(
  name: string,
  values: number | boolean | number[],
  type = "DT_FLOAT",
  shape = Array.isArray(values) ? [values.length] : [],
  after: string[] = [],
) {
  const tensor = `tensor { dtype: ${type} tensor_shape { ${shapeText(shape)} } ${VALUE_FIELDS[type]}: [${values}] }`;
  return node(
    name,
    "Const",
    after.map((input) => `^${input}`),
    { dtype: `type: ${type}`, value: tensor },
  );
}

export function placeholder(name: string, shape?: number[], type = "DT_FLOAT") {
  return node(name, "Placeholder", [], {
    dtype: `type: ${type}`,
    ...(shape && { shape: `shape { ${shapeText(shape)} }` }),
  });
}

/** A float32 resource variable, its initializer `NAME/Assign`, and its value `NAME/read`. */
export function variable(name: string, values: number[], shape = [values.length]) {
  const dtype = { dtype: "type: DT_FLOAT" };
  return [
    node(name, "VarHandleOp", [], {
      ...dtype,
      shape: `shape { ${shapeText(shape)} }`,
      shared_name: `s: "${name}"`,
    }),
    constant(`${name}/initial`, values, "DT_FLOAT", shape),
    node(`${name}/Assign`, "AssignVariableOp", [name, `${name}/initial`], dtype),
    node(`${name}/read`, "ReadVariableOp", [name], dtype),
  ].join("");
}

/** Writes a text graph. `lineOf` gives the line on which a node starts. */
export function textGraph(...nodes: string[]) {
  const text = `${nodes.join("")}versions { producer: 1000 }\n`;
  const lineOf = (name: string) => text.slice(0, text.indexOf(`name: ${JSON.stringify(name)}`)).split("\n").length - 1;
  return { program: scratchFile("model.pbtxt", text), text, lineOf };
}

/** `level` starts at [2, 4] and drops by 1 after each run, so `root` makes a NaN in run 3, and `loss` passes it on. */
export function drainingTank() {
  const { program, lineOf } = textGraph(
    placeholder("x"),
    variable("level", [2, 4]),
    node("root", "Sqrt", ["level/read"]),
    node("scaled", "Mul", ["root", "x"]),
    node("loss", "Neg", ["scaled"]),
    constant("drop", [1, 1]),
    node("train", "AssignSubVariableOp", ["level", "drop", "^loss"], { dtype: "type: DT_FLOAT" }),
  );
  return { lineOf, config: { program, feeds: { x: [10, 100] }, fetches: ["loss"], targets: ["train"], runs: 6 } };
}
