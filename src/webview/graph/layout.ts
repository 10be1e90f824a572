import type { ElkNode, ElkPoint } from "elkjs/lib/elk-api.js";
import type { Box, Link } from "../../engine/outline/protocol.js";

export const HEADER_HEIGHT = 28;
const BOX_HEIGHT = 42;
const PADDING = 14;

export interface Rectangle {
  readonly x: number;
  readonly y: number;
  readonly width: number;
  readonly height: number;
}

export interface Layout {
  readonly bounds: Rectangle;
  /** By box. */
  readonly places: readonly Rectangle[];
  /** By link. */
  readonly routes: readonly (readonly ElkPoint[])[];
}

type Parent = ElkNode & Required<Pick<ElkNode, "children" | "edges" | "layoutOptions">>;

const LAYERED = {
  "elk.algorithm": "layered",
  "elk.direction": "DOWN",
  "elk.hierarchyHandling": "INCLUDE_CHILDREN",
  "elk.spacing.nodeNode": "22",
  "elk.spacing.edgeEdge": "7",
  "elk.spacing.edgeNode": "12",
  "elk.layered.spacing.nodeNodeBetweenLayers": "30",
  "elk.layered.spacing.edgeEdgeBetweenLayers": "6",
  "elk.layered.spacing.edgeNodeBetweenLayers": "15",
  "elk.layered.nodePlacement.bk.fixedAlignment": "BALANCED",
  "elk.layered.thoroughness": "3",
};

/** Members that no link touches would stand in one long row. */
const PACKED = {
  "elk.algorithm": "box",
  "elk.hierarchyHandling": "SEPARATE_CHILDREN",
  "elk.spacing.nodeNode": "18",
  "elk.aspectRatio": "1.6",
};

export function toElk(boxes: readonly Box[], links: readonly Link[], widthOf: (box: Box) => number): ElkNode {
  const root: Parent = { id: "root", children: [], edges: [], layoutOptions: { ...PACKED } };
  const nodes: ElkNode[] = [];
  /** For each box, itself and the groups around it, outermost first. */
  const chains: ElkNode[][] = [];
  for (const [index, box] of boxes.entries()) {
    const [id, width] = [String(index), widthOf(box)];
    const layoutOptions = {
      ...PACKED,
      "elk.padding": `[top=${HEADER_HEIGHT + PADDING},left=${PADDING},bottom=${PADDING},right=${PADDING}]`,
    };
    const node: ElkNode = box.isOpen
      ? { id, children: [], edges: [], layoutOptions }
      : { id, width, height: BOX_HEIGHT };
    if (box.kind === "library")
      node.layoutOptions = { ...node.layoutOptions, "elk.layered.layering.layerConstraint": "LAST_SEPARATE" };
    const around = box.parent === undefined ? [root] : chains[box.parent];
    around.at(-1)?.children?.push(node);
    nodes.push(node);
    chains.push([...around, node]);
  }
  for (const [index, { from, to }] of links.entries()) {
    const shared = chains[from].findLastIndex((group, depth) => group === chains[to][depth]);
    const owner = chains[from][shared] as Parent;
    owner.edges.push({ id: `link${index}`, sources: [nodes[from].id], targets: [nodes[to].id] });
    for (const group of [...chains[from].slice(shared, -1), ...chains[to].slice(shared, -1)])
      Object.assign((group as Parent).layoutOptions, LAYERED);
  }
  Object.assign(root.layoutOptions, { "elk.json.shapeCoords": "ROOT", "elk.json.edgeCoords": "ROOT" });
  return root;
}

export function fromElk(root: ElkNode): Layout {
  const [places, routes]: [Rectangle[], ElkPoint[][]] = [[], []];
  const visit = ({ children = [], edges = [] }: ElkNode): void => {
    for (const { id, sections = [] } of edges) {
      routes[Number(id.slice("link".length))] = sections.flatMap(({ startPoint, bendPoints = [], endPoint }) => [
        startPoint,
        ...bendPoints,
        endPoint,
      ]);
    }
    for (const child of children) {
      const { x = 0, y = 0, width = 0, height = 0 } = child;
      places[Number(child.id)] = { x, y, width, height };
      visit(child);
    }
  };
  visit(root);
  return { bounds: { x: 0, y: 0, width: root.width ?? 0, height: root.height ?? 0 }, places, routes };
}
