import { ContinuedEvent } from "@vscode/debugadapter";
import type { DebugProtocol } from "@vscode/debugprotocol";
import type { Controller, Motion } from "../../engine/debug/controller.js";
import { historyOf } from "../../engine/debug/history.js";
import { matcherOfAny } from "../../engine/debug/node-pattern.js";
import type { Scope } from "../../engine/debug/scope.js";
import { UserError } from "../../engine/errors.js";
import { writeWholeFile } from "../../engine/formats/drafts.js";
import { encodeNpy } from "../../engine/formats/npy.js";
import { finishPolitely } from "../../engine/work.js";
import type { Client, Debuggee } from "../debuggee.js";
import { Progress } from "../progress.js";
import { badIn, nextBad, tableOf, tileOf } from "./elements.js";
import { HeldTensors } from "./held.js";
import { MOTION_REQUESTS, type NodeName, type Status, type Subject, type ViewRequests } from "./protocol.js";
import { RunViews } from "./run.js";
import { explainSubject, nodeNamed, readSubject, scopeBeside, tensorNameOf } from "./subject.js";

type Then = (action: () => void) => void;

type Task<Result> = (signal: AbortSignal) => Promise<Result>;

type Handlers = {
  [Name in keyof ViewRequests as `tensorstep.${Name}`]: (
    args: Parameters<ViewRequests[Name]>[0],
    then: Then,
  ) => ReturnType<ViewRequests[Name]> | Promise<ReturnType<ViewRequests[Name]>>;
};

/** These read only a held tensor, so they need not wait for their turn. */
export const HELD_TENSOR_REQUESTS = ["tile", "nextBad", "badIn", "copy", "save"].map((name) => `tensorstep.${name}`);

/** What these do makes a view's pending work worthless, so they do not wait for it. */
const INTERRUPTING = new Set([...MOTION_REQUESTS, "pause", "restart", "terminate", "disconnect"]);

export interface ViewsHost {
  debuggee(): Debuggee;
  scopeOf(frameId: number | undefined): Scope;
  resume(motion: Motion, then: Then): void;
}

/** The requests of the extension's own views. */
export class Views {
  private readonly held = new HeldTensors();
  readonly run = new RunViews(() => this.host.debuggee());
  /** The nodes that were ignored by a click. They stay so after a restart. */
  private readonly ignored = new Set<string>();
  private interruption = new AbortController();
  /** By their arguments, so that requests are interrupted while they still wait their turn. */
  private readonly signals = new WeakMap<object, AbortSignal>();

  readonly handlers: Handlers = {
    "tensorstep.look": (subject) =>
      this.serve("Reading the tensor", subject, async (signal) => {
        const scope = this.scopeOf(subject);
        const look = await this.held.hold(subject.viewer, await readSubject(subject, scope), signal);
        return { ...look, run: scope.event.run };
      }),
    "tensorstep.release": ({ viewer }) => this.held.release(viewer),
    "tensorstep.tile": (request) => finishPolitely(tileOf(this.held.get(request.id), request)),
    "tensorstep.nextBad": async ({ id, from, isBackwards }) => ({
      found: await finishPolitely(nextBad(this.held.get(id), from, isBackwards)),
    }),
    "tensorstep.badIn": async (area) => ({ found: await finishPolitely(badIn(this.held.get(area.id), area)) }),
    "tensorstep.copy": (area) => ({ text: tableOf(this.held.get(area.id), area) }),
    "tensorstep.save": ({ id, path }) => writeWholeFile(path, encodeNpy(this.held.get(id))),
    "tensorstep.why": (subject) =>
      this.serve("Tracing the element", subject, (signal) => explainSubject(subject, this.scopeOf(subject), signal)),
    "tensorstep.history": (subject) =>
      this.serve("Replaying the runs", subject, async (signal) => {
        const scope = this.scopeOf(subject);
        return historyOf(await tensorNameOf(subject, scope), scope, signal);
      }),
    "tensorstep.locate": (name) => this.locate(name),

    "tensorstep.status": () => this.status(),
    "tensorstep.tensors": (filter) =>
      this.serve("Listing tensors", filter, (signal) => this.run.tensors(filter, signal)),
    "tensorstep.inlineValues": (lines) =>
      this.serve("Reading inline values", lines, async (signal) => {
        const { source, firstLine, lastLine } = lines;
        const key = this.client.sources.identify(source, this.host.debuggee().backend.sources);
        return { values: await this.run.inlineValues(key, [firstLine, lastLine], signal) };
      }),
    "tensorstep.ignore": ({ node, isIgnored }) => this.ignore(node, isIgnored),
    "tensorstep.run": ({ runs }, then) => {
      if (!Number.isSafeInteger(runs) || runs < 1)
        throw new UserError("The number of runs must be a whole number, at least 1.");
      then(() => this.client.send(new ContinuedEvent(1, true)));
      this.host.resume({ runs }, then);
    },
  };

  constructor(
    private readonly client: Client,
    private readonly host: ViewsHost,
  ) {}

  /** Sees each request as it arrives, before it waits its turn. */
  notice({ command, arguments: args }: DebugProtocol.Request): void {
    if (INTERRUPTING.has(command) || (command === "cancel" && args?.progressId !== undefined)) {
      this.interruption.abort(new UserError("It was interrupted."));
      this.interruption = new AbortController();
    } else if (args instanceof Object) {
      this.signals.set(args, this.interruption.signal);
    }
  }

  restoreIgnored(controller: Controller): void {
    controller.setIgnored([...new Set([...controller.ignored, ...this.ignored])]);
  }

  interruptibly<Result>(title: string, work: Task<Result>, signal = this.interruption.signal): Promise<Result> {
    signal.throwIfAborted();
    const progress = this.client.showsProgress ? new Progress(title, (event) => this.client.send(event)) : undefined;
    return work(signal).finally(() => progress?.end());
  }

  private serve<Result>(title: string, args: object, work: Task<Result>): Promise<Result> {
    return this.interruptibly(title, work, this.signals.get(args));
  }

  private scopeOf({ seenFrom, frameId }: Subject): Scope {
    return seenFrom ? scopeBeside(seenFrom, this.host.scopeOf(undefined)) : this.host.scopeOf(frameId);
  }

  private locate(name: NodeName): ReturnType<ViewRequests["locate"]> {
    const { backend } = this.host.debuggee();
    const location = backend.sources.locate(nodeNamed(backend, name));
    if (!location) throw new UserError(`It is not known where ${name.node} was made.`);
    return { source: this.client.sources.toClient(location.source), line: location.line };
  }

  private status(): Status {
    const debuggee = this.host.debuggee();
    const { event, verdict } = debuggee.requireStop();
    const node = verdict?.culprit?.node;
    const isBlamed = node && !matcherOfAny(debuggee.controller.ignored)(node);
    return {
      run: event.run,
      runCount: debuggee.backend.runCount,
      culprit: isBlamed ? { node: node.name, function: node.functionName } : undefined,
    };
  }

  private ignore(name: string, isIgnored: boolean): { pattern: string } {
    const { controller } = this.host.debuggee();
    const isPlain = /^[\w.][\w./>-]*$/.test(name);
    const pattern = isPlain ? name : `/^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$/`;
    if (isIgnored) this.ignored.add(pattern);
    else this.ignored.delete(pattern);
    controller.setIgnored(controller.ignored.filter((other) => other !== pattern));
    this.restoreIgnored(controller);
    return { pattern };
  }
}
