import type { Origin } from "../engine/culprit/origin.js";
import type { Backend } from "../engine/debuggee/backend.js";
import type { Outcome } from "../engine/control/children.js";
import { fileAndLine } from "../engine/debuggee/cells.js";
import { chainLines } from "../engine/why/explanation.js";
import { forwardOf } from "../engine/gradients/forward.js";
import type { GraphNode } from "../engine/graph/graph.js";
import { failureJson, placeJson } from "./json.js";
import { suspectJson } from "./suspects.js";
import type { Scene } from "./scene.js";

export function findingJson({ finding, backend, child, unobserved }: Outcome<Scene>): object {
  const { verdict, failure, details, remarks, suspects } = finding;
  const originJson = (origin: Origin): object => ({
    ...placeJson(origin),
    slot: origin.slot,
    ...origin.counts,
    variable: origin.variable,
    expression: origin.node.words?.expression,
    forwardOp: forwardOf(origin.node, backend)?.name,
    ...fileLocation(backend, origin.node),
  });
  return {
    culprit: verdict?.culprit ? { ...originJson(verdict.culprit), sample: details?.why.sample } : null,
    failure: failure ? { ...failureJson(failure), ...fileLocation(backend, failure.node) } : null,
    why: details && chainLines(details.why).length > 0 ? details.why : null,
    suspects: suspects.map(suspectJson),
    secondary: verdict?.secondary.map(originJson) ?? [],
    absorbed: remarks.absorbed.map(originJson),
    warnings: [...finding.metricWarnings, ...remarks.warnings],
    unobserved,
    process: child && { pid: child.pid, name: child.name },
    notes: details?.notes.length ? details.notes : undefined,
    generatedFeeds: backend.about.defaults?.generatedFeeds,
  };
}

function fileLocation(backend: Backend, node: GraphNode | undefined): object | undefined {
  const location = node && backend.sources.locateInFile(node);
  return location && fileAndLine(location);
}
