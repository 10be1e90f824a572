import type { Details, Picture, Reference } from "../../engine/outline/protocol.js";

export interface Sight {
  /** Absent until the graph has been read once. */
  readonly picture?: Picture;
  /** Why the file cannot be read now. A picture is then of the last graph that could be. */
  readonly problem?: string;
  readonly session?: "running" | "stopped";
  /** The URI of the graph's file. A recording or a live program has none. */
  readonly file?: string;
}

export interface GraphHost {
  look(request: { open: readonly string[]; reveal?: string }): Sight;
  search(request: { text: string }): { matches: Reference[]; total: number };
  details(request: { id: string }): Details;
  toggleBreakpoint(request: { id: string }): void;
  goToText(request: { id: string }): void;
  openInTextEditor(): void;
}

export interface GraphPage {
  /** The graph, the breakpoints or the session have changed. */
  refresh(): void;
}
