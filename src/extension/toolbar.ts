import * as vscode from "vscode";
import type { NodeName, Status } from "../adapter/views/protocol.js";
import { INIT_RUN } from "../engine/graph/events.js";
import { withCommas } from "../engine/support/wording.js";
import { asWritten, setKey } from "./launch-file.js";
import { asNotice, registerCommand } from "./notices.js";
import type { SessionWatch } from "./session-watch.js";

const KEEP = "Add to launch.json";
const UNDO = "Undo";

function runTitle(run: number): string {
  return run === INIT_RUN ? "Initialization" : `Run ${withCommas(run)}`;
}

async function ignore(watch: SessionWatch, { node }: NodeName): Promise<void> {
  const { session } = watch;
  const { pattern } = await watch.ask("ignore", { node, isIgnored: true });
  watch.announce();
  const written = (): vscode.DebugConfiguration | undefined =>
    session && asWritten(session.workspaceFolder, session.configuration);
  const choice = await vscode.window.showInformationMessage(
    asNotice(`${node} is ignored as a culprit for the rest of this session.`),
    ...(written() ? [KEEP, UNDO] : [UNDO]),
  );
  if (choice === UNDO) await watch.ask("ignore", { node, isIgnored: false }, session).then(() => watch.announce());
  const config = written();
  if (choice !== KEEP || !config || !session?.workspaceFolder) return;
  await setKey(session.workspaceFolder, config, "ignore", [...new Set([config.ignore ?? [], pattern].flat())]);
}

/** The debug toolbar's own buttons. That toolbar takes only fixed icons, so the run's number is in the status bar. */
export function registerToolbar(context: vscode.ExtensionContext, watch: SessionWatch): void {
  const item = vscode.window.createStatusBarItem("tensorstep.run", vscode.StatusBarAlignment.Left, 29);
  item.name = "TensorStep Run";
  item.command = "tensorstep.runTimes";
  let status: Status | undefined;
  let lastCount = "10";

  const update = async (): Promise<void> => {
    const latest = watch.phase === "stopped" ? await watch.ask("status", {}).catch(() => undefined) : undefined;
    status = watch.phase === "stopped" ? latest : undefined;
    void vscode.commands.executeCommand("setContext", "tensorstep.atCulprit", status?.culprit !== undefined);
    if (watch.phase === "ended") return item.hide();
    item.show();
    if (!status) return void (item.text = "$(sync~spin) Running");
    const { run, runCount } = status;
    const title = runTitle(run) + (runCount && runCount > 1 && run >= 0 ? ` of ${withCommas(runCount)}` : "");
    item.text = `$(sync) ${title}`;
    item.tooltip = "Runs count from 0. Click to run several times.";
  };

  const runTimes = async (): Promise<void> => {
    // The focus may move while the user types.
    const { session } = watch;
    const typed = await vscode.window.showInputBox({
      title: "Run N Times",
      prompt: "How many runs to finish. A breakpoint or a culprit stops sooner.",
      value: lastCount,
      validateInput: (text) => (/^\s*0*[1-9]\d{0,14}\s*$/.test(text) ? undefined : "Type a whole number, at least 1."),
    });
    if (typed !== undefined) await watch.ask("run", { runs: Number((lastCount = typed.trim())) }, session);
  };

  context.subscriptions.push(
    item,
    watch.onDidChange(update),
    registerCommand("stepRun", () => watch.ask("run", { runs: 1 })),
    registerCommand("runTimes", runTimes),
    registerCommand("ignoreCulprit", () => {
      if (!status?.culprit) throw new Error("The program is not stopped at a culprit.");
      return ignore(watch, status.culprit);
    }),
    registerCommand("tensors.ignore", (row: NodeName) => ignore(watch, row)),
    registerCommand("tensors.stopIgnoring", async ({ node }: NodeName) => {
      await watch.ask("ignore", { node, isIgnored: false });
      watch.announce();
    }),
  );
}
