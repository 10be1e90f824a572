import type { Debuggee } from "../debuggee.js";
import type { Handler, Handlers, Turn } from "../dispatcher.js";
import type { GraphRequests, SessionGraph } from "./graph-session.js";
import type { RunViews } from "./run.js";

/** The graph view's requests, as `tensorstep.graph.NAME`. Their code is loaded by the first one. */
export function graphRequests(current: () => Debuggee, run: RunViews): Handlers {
  const graphs = new WeakMap<Debuggee, SessionGraph>();
  const answer = async (name: keyof GraphRequests, args: never, turn: Turn): Promise<unknown> => {
    const [{ SessionGraph }, debuggee] = [await import("./graph-session.js"), current()];
    const graph = graphs.get(debuggee) ?? new SessionGraph(debuggee, run);
    graphs.set(debuggee, graph);
    return graph[name](args, turn);
  };
  const table = (...names: (keyof GraphRequests)[]): Record<string, Handler> =>
    Object.fromEntries(
      names.map((name) => [`tensorstep.graph.${name}`, (args: never, turn: Turn) => answer(name, args, turn)]),
    );
  return { main: table("about", "search", "breakpointSite", "locate"), views: table("picture", "details") };
}
