import { readFileSync } from "node:fs";
import { join } from "node:path";
import { openBackend } from "../../../../src/engine/open.js";
import { Controller } from "../../../../src/engine/control/controller.js";
import { describeStop } from "../../../../src/engine/control/sentences.js";
import { nodeLabel } from "../../../../src/engine/graph/graph.js";
import type { Stop } from "../../../../src/engine/control/stop.js";
import { evaluateText } from "../../../../src/engine/inspect/expression/evaluate.js";
import { notesAt } from "../../../../src/engine/debuggee/notes.js";
import { Scope } from "../../../../src/engine/inspect/scope.js";
import { explainEvent } from "../../../../src/engine/why/explain.js";
import { chainLines } from "../../../../src/engine/why/explanation.js";
import { iterationOf, type OpEvent } from "../../../../src/engine/graph/events.js";
import type { LaunchConfiguration } from "../../../../src/engine/debuggee/launch.js";
import { describeValue } from "../../../../src/engine/tensor/format.js";
import { loaded } from "../../../../src/engine/tensor/value.js";

export const script = (name: string) => join(import.meta.dirname, "scripts", name);

const linesOf = (name: string) => readFileSync(script(name), "utf8").split("\n");

export const lineWith = (name: string, text: string) => linesOf(name).findIndex((line) => line.includes(text)) + 1;

/** `Op:line` for each `# stop: Op` comment. */
export const markedStops = (name: string) =>
  linesOf(name).flatMap((text, index) => [...text.matchAll(/# stop: ([\w.]+)/g)].map(([, op]) => `${op}:${index + 1}`));

export async function launch(config: LaunchConfiguration) {
  const seen = { stdout: "", stderr: "", notices: [] as string[], logs: [] as string[] };
  const backend = await openBackend(config, {
    program: (text, stream) => (seen[stream] += text),
    notice: (text) => seen.notices.push(text),
  });
  const controller = new Controller(backend, {
    log: (text) => seen.logs.push(text),
    warning: (text) => seen.notices.push(text),
  });
  backend.onNewNodes = () => controller.breakpoints.rebind();

  /** What a user would see at a stop. */
  async function look(stop: Stop | undefined) {
    const event = stop?.event as OpEvent;
    const shown = async (readings: readonly { name: string; value: OpEvent["inputs"][0] }[]) =>
      Promise.all(readings.map(async ({ name, value }) => [name, describeValue(await loaded(value))]));
    const scope = new Scope(backend, event);
    return {
      place: `${event.node.op}:${backend.sources.locate(event.node)?.line}`,
      reason: stop?.reason,
      headline: stop && describeStop(stop),
      frame: nodeLabel(event.node),
      run: event.run,
      iteration: iterationOf(event.frame),
      thread: backend.about.threads?.[event.thread ?? 0],
      notes: notesAt(event, backend).join(" "),
      failure: event.failure,
      why: stop?.reason === "culprit" ? chainLines(await explainEvent(backend, event, {})).join(" ") : "",
      inputs: (await shown(await scope.inputs())).map(([, text]) => text),
      outputs: (await shown(await scope.outputs())).map(([, text]) => text),
      variables: Object.fromEntries(await shown(scope.variables())),
    };
  }
  const evaluate = async (stop: Stop | undefined, text: string) =>
    describeValue(await loaded((await evaluateText(text, new Scope(backend, stop!.event))).value));
  return { backend, controller, seen, look, evaluate };
}

/** Continues to the script's end. With `capsules`, each stop is saved in a numbered folder there. */
export async function allStops(config: LaunchConfiguration, capsules?: string) {
  const { backend, controller, seen, look } = await launch(config);
  const stops = [];
  try {
    for (let stop; (stop = await controller.resume("continue"));) {
      if (capsules) await backend.capsules?.saveCapsule(join(capsules, String(stops.length)));
      stops.push(await look(stop));
    }
  } finally {
    await backend.close();
  }
  return { stops, ...seen, exitCode: backend.process?.exitCode };
}
