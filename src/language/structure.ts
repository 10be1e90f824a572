import { type Entry, ROOT, type Span } from "../engine/formats/text/tree.js";
import { printable } from "../engine/wording.js";
import type { Definition, Document, Scope } from "./document.js";

export interface OutlineItem {
  readonly kind: Definition["kind"] | "scope";
  readonly name: string;
  readonly detail?: string;
  /** For a name scope, from its first node to its last. */
  span: Span;
  readonly nameSpan: Span;
  readonly children: OutlineItem[];
}

/** Deeper name scopes stay part of a node's name. */
const MAX_OUTLINE_DEPTH = 20;

export function outline({ graphs }: Document): OutlineItem[] {
  return graphs.flatMap(({ top, functions }) => [
    ...outlineOfScope(top),
    ...functions.map((fn) => ({ ...itemOf(fn, fn.name), children: outlineOfScope(fn.scope) })),
  ]);
}

function outlineOfScope({ members }: Scope): OutlineItem[] {
  const roots: OutlineItem[] = [];
  const folders = new Map<string, OutlineItem>();
  for (const member of members) {
    const parts = member.name.split("/");
    const depth = parts.includes("") ? 0 : Math.min(parts.length - 1, MAX_OUTLINE_DEPTH);
    const item = itemOf(member, parts.slice(depth).join("/"));
    let siblings = roots;
    let path = "";
    for (const part of parts.slice(0, depth)) {
      let folder = folders.get((path += `${part}/`));
      if (!folder) {
        folder = { kind: "scope", name: label(part), span: item.span, nameSpan: item.nameSpan, children: [] };
        folders.set(path, folder);
        siblings.push(folder);
      }
      folder.span = {
        start: Math.min(folder.span.start, item.span.start),
        end: Math.max(folder.span.end, item.span.end),
      };
      siblings = folder.children;
    }
    siblings.push(item);
  }
  return roots;
}

function itemOf({ kind, entry, nameEntry, node, scope }: Definition, name: string): OutlineItem {
  const { tree } = scope.owner;
  const span = tree.span(entry);
  const nameSpan = nameEntry === undefined ? { start: span.start, end: span.start } : tree.valueSpan(nameEntry);
  return { kind, name: label(name), detail: node && printable(node.op), span, nameSpan, children: [] };
}

/** Editors reject a blank name. */
function label(name: string): string {
  return name.trim() === "" ? "(unnamed)" : printable(name);
}

/** The messages that take several lines. Past the limit, the innermost are left out. */
export function foldingSpans({ tree }: Document, lineOf: (offset: number) => number, limit: number): Span[] {
  const spans: Span[] = [];
  const queue: Entry[] = [ROOT];
  for (const parent of queue) {
    for (const entry of tree.children(parent)) {
      if (spans.length >= limit) return spans;
      if (tree.kind(entry) !== "message") continue;
      const span = tree.span(entry);
      if (lineOf(span.end) - lineOf(span.start) < 2) continue;
      spans.push(span);
      queue.push(entry);
    }
  }
  return spans;
}
