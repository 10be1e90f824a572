import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import { DEBUG_TYPE } from "./launching.js";

/** The editor takes in a response a moment after its trackers have seen it. */
const SETTLING_MS = 100;

/**
 * On a slow machine VS Code asks for the top of the stack twice, focuses the first answer's frame, and keeps the second's.
 * It then shows no pop-up at an exception, as it does so only for a frame that is in its stack. This moves the focus there.
 */
export function registerPopUpRepair(context: vscode.ExtensionContext): void {
  const replacedFrames = new WeakMap<vscode.DebugSession, Set<number>>();
  const repair = (): void => {
    const item = vscode.debug.activeStackItem;
    if (item instanceof vscode.DebugStackFrame && replacedFrames.get(item.session)?.delete(item.frameId))
      void vscode.commands.executeCommand("workbench.action.debug.callStackTop");
  };

  function track(session: vscode.DebugSession): vscode.DebugAdapterTracker {
    let stop: { threadId?: number; asked: Set<number>; topFrame?: number } | undefined;
    return {
      onWillReceiveMessage: ({ command, seq, arguments: args }: DebugProtocol.Request) => {
        if (command === "stackTrace" && args?.threadId === stop?.threadId && !args?.startFrame) stop?.asked.add(seq);
      },
      onDidSendMessage: ({ event, request_seq, body }: DebugProtocol.Event & DebugProtocol.Response) => {
        if (event === "stopped") {
          stop = body.reason === "exception" ? { threadId: body.threadId, asked: new Set() } : undefined;
          replacedFrames.set(session, new Set());
        } else if (stop?.asked.delete(request_seq)) {
          const [replaced, frames] = [stop.topFrame, replacedFrames.get(session)];
          stop.topFrame = body.stackFrames?.[0]?.id;
          if (replaced !== undefined) setTimeout(() => frames?.add(replaced) && repair(), SETTLING_MS);
        }
      },
    };
  }

  context.subscriptions.push(
    vscode.debug.registerDebugAdapterTrackerFactory(DEBUG_TYPE, { createDebugAdapterTracker: track }),
    vscode.debug.onDidChangeActiveStackItem(repair),
  );
}
