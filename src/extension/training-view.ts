import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import type { TrainingPicture } from "../engine/inspect/training-picture.js";
import type { Channel } from "../webview/shared/channel.js";
import type { TrainingHost, TrainingPage } from "../webview/training/protocol.js";
import { DEBUG_TYPE } from "./launching.js";
import { registerCommand } from "./notices.js";
import type { SessionWatch } from "./session-watch.js";
import { showLine } from "./tabs.js";
import { uriOfFile } from "./translation.js";
import { openPage } from "./webview-host.js";

const VIEW = "tensorstep.training";

/** One tab that follows the session in focus, and keeps the last picture once that has ended. */
export function registerTrainingView(context: vscode.ExtensionContext, watch: SessionWatch): void {
  const pictures = new WeakMap<vscode.DebugSession, TrainingPicture>();
  let open: { panel: vscode.WebviewPanel; page: Channel<TrainingHost, TrainingPage> } | undefined;

  async function look(): Promise<ReturnType<TrainingHost["look"]>> {
    const { session, phase } = watch;
    if (session && phase !== "ended") {
      // A program that is still loading, or has just ended, refuses. The page asks again.
      const picture = await watch.ask("training", {}).catch(() => undefined);
      if (picture) pictures.set(session, picture);
    }
    return { phase, picture: session && pictures.get(session) };
  }

  function show(): void {
    if (open) open.panel.reveal();
    else fill(vscode.window.createWebviewPanel(VIEW, "Training", vscode.ViewColumn.Beside));
  }

  function fill(panel: vscode.WebviewPanel): void {
    const page = openPage<TrainingHost, TrainingPage>(panel, context.extensionUri, "training", {
      look,
      reveal: ({ file, line }) => showLine(uriOfFile(file, watch.session), line, vscode.ViewColumn.One),
      viewWeight: (name) => vscode.commands.executeCommand("tensorstep.viewTensor", `\`${name}\``),
    });
    open = { panel, page };
    panel.onDidDispose(() => (open = undefined));
  }

  context.subscriptions.push(
    vscode.window.registerWebviewPanelSerializer(VIEW, {
      async deserializeWebviewPanel(panel) {
        // A hidden tab is restored only when it is shown, and the command may have opened another by then.
        open?.panel.dispose();
        fill(panel);
      },
    }),
    registerCommand("showTraining", show),
    watch.onDidChange(() => open?.page.tell("refresh")),
    vscode.debug.registerDebugAdapterTrackerFactory(DEBUG_TYPE, {
      createDebugAdapterTracker: (session) => ({
        onDidSendMessage({ event, body }: DebugProtocol.Event) {
          if (event === "tensorstep.training") pictures.set(session, body);
        },
      }),
    }),
  );
}
