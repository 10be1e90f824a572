import type { Graph } from "./graph.js";
import {
  type Feeds,
  type Fetched,
  type Fetches,
  mergeOptions,
  type RunOptions,
  type SessionLike,
} from "./run-types.js";

/** A call of `run`, as the caller made it. */
export interface RunRequest {
  readonly fetches: Fetches;
  readonly feeds: Feeds;
  readonly options: RunOptions;
  /** How many calls came before it. */
  readonly runIndex: number;
}

/** A session that does something around each run of another. */
export abstract class BaseDebugWrapperSession implements SessionLike {
  private runCount = 0;

  constructor(readonly session: SessionLike) {}

  get graph(): Graph {
    return this.session.graph;
  }

  async run<const F extends Fetches>(fetches: F, feeds: Feeds = {}, options: RunOptions = {}): Promise<Fetched<F>> {
    const request = { fetches, feeds, options, runIndex: this.runCount++ };
    const added = await this.onRunStart(request);
    let results: Fetched<F>;
    try {
      results = await this.session.run(fetches, feeds, mergeOptions(options, added));
    } catch (error) {
      await this.onRunEnd?.(request, error);
      throw error;
    }
    await this.onRunEnd?.(request);
    return results;
  }

  /** Closes the wrapped session too. */
  close(): Promise<void> {
    return this.session.close();
  }

  /** Returns options to add to the caller's, such as watches. */
  protected abstract onRunStart(request: RunRequest): RunOptions | undefined | Promise<RunOptions | undefined>;

  /** `error` is what the run is about to reject with, if it failed. */
  protected onRunEnd?(request: RunRequest, error?: unknown): void | Promise<void>;
}
