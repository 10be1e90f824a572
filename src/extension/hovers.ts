import * as vscode from "vscode";

const NAME_OR_INPUT = /\b(?:name|input)\s*:\s*\[?((?:\s*"[^"]*"\s*,?)+)/g;

/** The tensor named under the mouse. VS Code's own guess would stop at a slash, and would try attribute values too. */
function tensorAt(
  document: vscode.TextDocument,
  { line, character }: vscode.Position,
): vscode.EvaluatableExpression | undefined {
  for (const field of document.lineAt(line).text.matchAll(NAME_OR_INPUT)) {
    const valuesStart = field.index + field[0].length - field[1].length;
    for (const quoted of field[1].matchAll(/"\^?([^"]*)"/g)) {
      const start = valuesStart + quoted.index;
      const range = new vscode.Range(line, start, line, start + quoted[0].length);
      if (range.contains(new vscode.Position(line, character)))
        return new vscode.EvaluatableExpression(range, `\`${quoted[1]}\``);
    }
  }
  return undefined;
}

export function registerHovers(context: vscode.ExtensionContext): void {
  context.subscriptions.push(
    vscode.languages.registerEvaluatableExpressionProvider("pbtxt", { provideEvaluatableExpression: tensorAt }),
  );
}
