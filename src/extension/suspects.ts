import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import type { SuspectNotice } from "../adapter/suspects.js";
import { printable } from "../engine/support/wording.js";
import { silencingComment } from "../engine/suspects/silencing.js";
import { suspectLines } from "../engine/suspects/suspect.js";
import { DEBUG_TYPE, ownConfiguration } from "./launching.js";
import { LineHistory } from "./line-history.js";
import { registerCommand, showFailure } from "./notices.js";
import type { SessionWatch } from "./session-watch.js";
import { editsOf, uriOfFile } from "./translation.js";

/** A suspect on a line of a file. It outlasts its session, until the line is edited or the program runs again. */
interface Mark {
  readonly suspect: SuspectNotice;
  readonly session: vscode.DebugSession;
  readonly uri: vscode.Uri;
  range: vscode.Range;
}

/** Shows suspects as diagnostics, with actions to stop at one or to silence it. */
class SuspectMarks implements vscode.CodeActionProvider {
  readonly diagnostics = vscode.languages.createDiagnosticCollection("TensorStep suspects");
  private marks: Mark[] = [];
  /** The suspect that a session is being started for. */
  private awaited: Mark | undefined;

  constructor(private readonly watch: SessionWatch) {}

  track(session: vscode.DebugSession): vscode.DebugAdapterTracker {
    return {
      onDidSendMessage: ({ event, body, command, success }: DebugProtocol.Event & DebugProtocol.Response) => {
        if (event === "tensorstep.suspect") void this.add(body, session);
        if (event === "initialized" || (command === "restart" && success)) this.begin(session);
      },
    };
  }

  provideCodeActions(document: vscode.TextDocument, range: vscode.Range): vscode.CodeAction[] {
    const here = this.marksIn(document.uri).filter((mark) => mark.range.start.line === range.start.line);
    return here.flatMap((mark) => {
      const { id } = mark.suspect;
      const when = this.watch.phaseOf(mark.session) === "ended" ? "in a new run" : "on the next step";
      const stop = new vscode.CodeAction(`Stop here ${when} (${id})`, vscode.CodeActionKind.QuickFix);
      stop.command = { title: stop.title, command: "tensorstep.stopAtSuspect", arguments: [() => this.stopAt(mark)] };
      const silence = new vscode.CodeAction(`Ignore ${id} on this line`, vscode.CodeActionKind.QuickFix);
      const line = document.lineAt(mark.range.start.line);
      silence.edit = new vscode.WorkspaceEdit();
      silence.edit.insert(document.uri, line.range.end, `  ${silencingComment(id)}`);
      // Python allows no comment after a backslash.
      return line.text.endsWith("\\") ? [stop] : [stop, silence];
    });
  }

  /** A mark moves with its line, and goes when that line changes. */
  followEdit({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    if (this.marksIn(document.uri).length === 0) return;
    for (const { range, text } of contentChanges) {
      const edit = new LineHistory();
      edit.record(range, text);
      for (const mark of this.marksIn(document.uri)) {
        const { start, end } = mark.range;
        const shift = edit.current(start.line + 1) - (start.line + 1);
        const isAbove = range.end.line < start.line || (range.end.isEqual(start.with({ character: 0 })) && shift !== 0);
        if (isAbove) mark.range = new vscode.Range(start.translate(shift), end.translate(shift));
        else if (range.start.line <= start.line) this.marks = this.marks.filter((other) => other !== mark);
      }
    }
    this.show();
  }

  private begin(session: vscode.DebugSession): void {
    const { awaited } = this;
    this.awaited = undefined;
    if (awaited) requestStop(session, awaited.suspect, awaited.range.start.line + 1).then(undefined, showFailure);
    this.marks = this.marks.filter((mark) => mark.session.configuration.program !== session.configuration.program);
    this.show();
  }

  private async add(suspect: SuspectNotice, session: vscode.DebugSession): Promise<void> {
    if (suspect.file === undefined || suspect.line === undefined) return;
    const uri = uriOfFile(suspect.file, session);
    const document = await vscode.workspace.openTextDocument(uri).then(undefined, () => undefined);
    const line = editsOf(uri, session).current(suspect.line);
    if (!document || line > document.lineCount) return;
    const { range, firstNonWhitespaceCharacterIndex: character } = document.lineAt(line - 1);
    this.marks.push({ suspect, session, uri, range: range.with({ start: range.start.with({ character }) }) });
    this.show();
  }

  private async stopAt(mark: Mark): Promise<void> {
    const { session } = mark;
    if (this.watch.phaseOf(session) === "ended") {
      this.awaited = mark;
      await vscode.debug.startDebugging(session.workspaceFolder, ownConfiguration(session));
      this.awaited = undefined;
      return;
    }
    await requestStop(session, mark.suspect);
    if (this.watch.phaseOf(session) === "stopped") await session.customRequest("continue", { threadId: 1 });
  }

  private marksIn(uri: vscode.Uri): Mark[] {
    return this.marks.filter((mark) => mark.uri.toString() === uri.toString());
  }

  private show(): void {
    this.diagnostics.clear();
    this.diagnostics.set(this.marks.map((mark) => [mark.uri, [diagnosticOf(mark)]]));
  }
}

function diagnosticOf({ suspect, range }: Mark): vscode.Diagnostic {
  const text = suspectLines(suspect).map(printable).join("\n");
  const diagnostic = new vscode.Diagnostic(range, text, vscode.DiagnosticSeverity.Warning);
  diagnostic.source = "TensorStep";
  diagnostic.code = suspect.id;
  return diagnostic;
}

/** A new run reads the file as it is now, in which the line may have moved. */
function requestStop(session: vscode.DebugSession, suspect: SuspectNotice, line = suspect.line): Thenable<unknown> {
  return session.customRequest("tensorstep.stopAtSuspect", { id: suspect.id, file: suspect.file, line });
}

export function registerSuspects(context: vscode.ExtensionContext, watch: SessionWatch): void {
  const marks = new SuspectMarks(watch);
  context.subscriptions.push(
    marks.diagnostics,
    vscode.debug.registerDebugAdapterTrackerFactory(DEBUG_TYPE, {
      createDebugAdapterTracker: (session) => marks.track(session),
    }),
    vscode.workspace.onDidChangeTextDocument((event) => marks.followEdit(event)),
    vscode.languages.registerCodeActionsProvider({ pattern: "**" }, marks, {
      providedCodeActionKinds: [vscode.CodeActionKind.QuickFix],
    }),
    registerCommand("stopAtSuspect", (stop: () => Promise<void>) => stop()),
  );
}
