import { graphSchema } from "../../src/engine/graph/schema.js";

const FLOAT = { T: { type: 1 } };

/** A binary graph whose nodes read the one before, and every third a far earlier one too. `nameOf` names each. */
export function largeGraph(count: number, nameOf: (index: number) => string) {
  const node = Array.from({ length: count }, (_, index) => {
    const name = nameOf(index);
    if (index === 0) return { name, op: "Placeholder", attr: { dtype: { type: 1 }, shape: { shape: {} } } };
    if (index % 3 !== 0) return { name, op: "Tanh", input: [nameOf(index - 1)], attr: FLOAT };
    const far = Math.max(0, index - 2 - (((index * 7919) % 1009) % (index % 300 === 0 ? 1009 : 7)));
    return { name, op: "AddV2", input: [nameOf(index - 1), nameOf(far)], attr: FLOAT };
  });
  return graphSchema("GraphDef")
    .encode({ node, versions: { producer: 1000 } })
    .finish();
}

export const flatName = (index: number) => `op_${index}`;
export const scopedName = (index: number) =>
  `block_${Math.floor(index / 2000)}/layer_${Math.floor(index / 40) % 50}/op_${index}`;
