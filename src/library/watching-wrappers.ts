/** The wrappers and hooks that watch every run without asking anything: into dumps, or to gRPC listeners. */
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { UserError } from "../engine/errors.js";
import { runFolderName } from "../engine/formats/dump/v1-names.js";
import { createSessionRoot } from "../engine/watches/file-sink.js";
import { nextTimestamp } from "../engine/watches/sink.js";
import { parseDebugUrl } from "../engine/watches/urls.js";
import type { Graph } from "./graph.js";
import type { SessionRunArgs, SessionRunContext, SessionRunHook } from "./monitored-session.js";
import type { Feeds, Fetches, RunOptions, SessionLike } from "./run-types.js";
import { watchGraph, type WatchOptions } from "./watches.js";
import { BaseDebugWrapperSession, type RunRequest } from "./wrapper.js";

export interface WatchingOptions {
  /** Says what to watch in a run. By default that is the value of every tensor. */
  readonly watchFn?: (fetches: Fetches, feeds: Feeds) => WatchOptions;
}

type Watcher = (graph: Graph, request: RunRequest) => RunOptions;

function watcher(urlsOfNextRun: () => string[], { watchFn }: WatchingOptions): Watcher {
  return (graph, { fetches, feeds }) => {
    const options = {};
    watchGraph(options, graph, { ...watchFn?.(fetches, feeds), debugUrls: urlsOfNextRun() });
    return options;
  };
}

function dumping(sessionRoot: string, options: WatchingOptions): Watcher {
  if (typeof sessionRoot !== "string" || sessionRoot === "") throw new UserError("Name a folder for the dumps.");
  const root = resolve(sessionRoot);
  createSessionRoot(root);
  let counter = 0;
  return watcher(() => [pathToFileURL(join(root, runFolderName(nextTimestamp(), counter++))).href], options);
}

function streaming(addresses: string | readonly string[], options: WatchingOptions): Watcher {
  const urls = [addresses].flat().map((address) => String(address).replace(/^(grpc:\/\/)?/i, "grpc://"));
  for (const url of urls) parseDebugUrl(url);
  return watcher(() => urls, options);
}

/** Dumps each run into a folder of its own in `sessionRoot`, which must be empty or new. */
export class DumpingDebugWrapperSession extends BaseDebugWrapperSession {
  private readonly watch: Watcher;

  constructor(session: SessionLike, sessionRoot: string, options: WatchingOptions = {}) {
    super(session);
    this.watch = dumping(sessionRoot, options);
  }

  protected onRunStart(request: RunRequest): RunOptions {
    return this.watch(this.graph, request);
  }
}

/** Streams each run to the EventListeners at `host:port` addresses. */
export class GrpcDebugWrapperSession extends BaseDebugWrapperSession {
  private readonly watch: Watcher;

  constructor(session: SessionLike, addresses: string | readonly string[], options: WatchingOptions = {}) {
    super(session);
    this.watch = streaming(addresses, options);
  }

  protected onRunStart(request: RunRequest): RunOptions {
    return this.watch(this.graph, request);
  }
}

/** `DumpingDebugWrapperSession`, as a hook. */
export class DumpingDebugHook implements SessionRunHook {
  private readonly watch: Watcher;

  constructor(sessionRoot: string, options: WatchingOptions = {}) {
    this.watch = dumping(sessionRoot, options);
  }

  beforeRun(context: SessionRunContext): SessionRunArgs {
    return { options: this.watch(context.session.graph, context) };
  }
}

/** `GrpcDebugWrapperSession`, as a hook. */
export class GrpcDebugHook implements SessionRunHook {
  private readonly watch: Watcher;

  constructor(addresses: string | readonly string[], options: WatchingOptions = {}) {
    this.watch = streaming(addresses, options);
  }

  beforeRun(context: SessionRunContext): SessionRunArgs {
    return { options: this.watch(context.session.graph, context) };
  }
}
