import type { Look, NodeName, Subject, ViewRequests } from "../../adapter/views/protocol.js";
import type { Channel } from "../shared/channel.js";

export type Target = Pick<Subject, "expression" | "slice" | "seenFrom">;

export interface Sight {
  readonly target: Target;
  readonly phase: "running" | "stopped" | "ended";
  /** Tensor ids mean something only within one session. */
  readonly session?: string;
  readonly look?: Look;
  /** Why the expression has no `look` at this stop. */
  readonly error?: string;
}

type ArgumentOf<Name extends keyof ViewRequests> = Parameters<ViewRequests[Name]>[0];

/** What the tensor viewer's page asks of the extension. */
export interface TensorHost extends Pick<ViewRequests, "tile" | "nextBad" | "badIn"> {
  look(): Sight;
  retarget(change: Partial<Pick<Target, "expression" | "slice">>): void;
  why(element: readonly number[] | undefined): ReturnType<ViewRequests["why"]>;
  history(): ReturnType<ViewRequests["history"]>;
  copy(area: ArgumentOf<"copy">): void;
  /** Gives the file's name, unless the user cancels. */
  save(id: number): string | undefined;
  reveal(node: NodeName): void;
}

/** The page's end of the channel. */
export type Host = Channel<TensorPage, TensorHost>;

export interface TensorPage {
  /** The program or the target has changed. */
  refresh(): void;
}
