import type { Debuggee } from "../debuggee.js";
import type { GraphRequests, SessionGraph } from "./graph-session.js";
import type { Views } from "./requests.js";

const NAMES: readonly (keyof GraphRequests)[] = ["about", "picture", "search", "details", "breakpointSite", "locate"];

/** The graph view's requests, as `tensorstep.graph.NAME`. Their code is loaded by the first one. */
export function graphRequests(current: () => Debuggee, views: Views): Record<string, (args: never) => unknown> {
  const graphs = new WeakMap<Debuggee, SessionGraph>();
  const answer = async (name: keyof GraphRequests, args: never): Promise<unknown> => {
    const debuggee = current();
    const graph = graphs.get(debuggee) ?? new (await import("./graph-session.js")).SessionGraph(debuggee, views);
    graphs.set(debuggee, graph);
    return graph[name](args);
  };
  return Object.fromEntries(NAMES.map((name) => [`tensorstep.graph.${name}`, (args: never) => answer(name, args)]));
}
