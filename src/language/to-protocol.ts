import * as lsp from "vscode-languageserver/node";
import type { TextDocument } from "vscode-languageserver-textdocument";
import type { Span } from "../engine/formats/text/tree.js";
import type { Completion, Completions } from "./completion.js";
import type { Diagnostic } from "./diagnostics.js";
import type { Hover } from "./hover.js";
import type { OutlineItem } from "./structure.js";

const SYMBOL_KINDS: Record<OutlineItem["kind"], lsp.SymbolKind> = {
  scope: lsp.SymbolKind.Namespace,
  node: lsp.SymbolKind.Field,
  argument: lsp.SymbolKind.Variable,
  function: lsp.SymbolKind.Function,
};

const COMPLETION_KINDS: Record<Completion["kind"], lsp.CompletionItemKind> = {
  field: lsp.CompletionItemKind.Field,
  op: lsp.CompletionItemKind.Operator,
  attribute: lsp.CompletionItemKind.Property,
  value: lsp.CompletionItemKind.EnumMember,
  tensor: lsp.CompletionItemKind.Variable,
  function: lsp.CompletionItemKind.Function,
};

export function toRange(text: TextDocument, { start, end }: Span): lsp.Range {
  return { start: text.positionAt(start), end: text.positionAt(end) };
}

export function toLocation(text: TextDocument, span: Span): lsp.Location {
  return { uri: text.uri, range: toRange(text, span) };
}

export function toDiagnostic(text: TextDocument, diagnostic: Diagnostic): lsp.Diagnostic {
  const severity = diagnostic.severity === "error" ? lsp.DiagnosticSeverity.Error : lsp.DiagnosticSeverity.Warning;
  return { range: toRange(text, diagnostic), severity, source: "TensorStep", message: diagnostic.message };
}

export function toHover(text: TextDocument, hover: Hover, takesMarkdown: boolean): lsp.Hover {
  const plain = hover.lines.join("\n");
  // Nothing in a code block is Markdown, and no name can end one whose fence is longer than its own backticks.
  const fence = "`".repeat((plain.match(/`+/g) ?? []).reduce((length, run) => Math.max(length, run.length + 1), 3));
  const contents: lsp.MarkupContent = takesMarkdown
    ? { kind: "markdown", value: `${fence}text\n${plain}\n${fence}` }
    : { kind: "plaintext", value: plain };
  return { contents, range: toRange(text, hover) };
}

export function toSymbolTree(text: TextDocument, item: OutlineItem): lsp.DocumentSymbol {
  return {
    name: item.name,
    detail: item.detail,
    kind: SYMBOL_KINDS[item.kind],
    range: toRange(text, item.span),
    selectionRange: toRange(text, item.nameSpan),
    children: item.children.map((child) => toSymbolTree(text, child)),
  };
}

/** For editors that show no tree. */
export function toSymbolList(text: TextDocument, item: OutlineItem, containerName?: string): lsp.SymbolInformation[] {
  const { name, kind, span, children } = item;
  const symbol = { name, kind: SYMBOL_KINDS[kind], location: toLocation(text, span), containerName };
  const path = containerName === undefined ? name : `${containerName}/${name}`;
  return [symbol, ...children.flatMap((child) => toSymbolList(text, child, path))];
}

/** The closing brace stays in view. */
export function toFoldingRange(text: TextDocument, span: Span): lsp.FoldingRange {
  const { start, end } = toRange(text, span);
  return { startLine: start.line, endLine: end.line - 1 };
}

export function toCompletionList(text: TextDocument, found: Completions, takesSnippets: boolean): lsp.CompletionList {
  const range = toRange(text, found.span);
  const items = found.items.map(({ kind, label, detail, text: before, after }): lsp.CompletionItem => {
    const isSnippet = takesSnippets && Boolean(after);
    const newText = isSnippet ? `${before.replace(/[\\$]/g, "\\$&")}$1${after}` : before + (after ?? "");
    const insertTextFormat = isSnippet ? lsp.InsertTextFormat.Snippet : lsp.InsertTextFormat.PlainText;
    return { label, detail, kind: COMPLETION_KINDS[kind], insertTextFormat, textEdit: { range, newText } };
  });
  return { items, isIncomplete: found.isPartial };
}
