import type protobuf from "protobufjs";
import { UserError } from "../../support/errors.js";
import type { NodeDef } from "../../graph/messages.js";
import { runSync, type Work } from "../../support/work.js";
import type { LineSpan } from "../model.js";
import { bindMessage, type MessageListener } from "./bind.js";
import { LineIndex } from "./lines.js";
import { parseText } from "./parse.js";
import { type Problem, ROOT, type TextTree } from "./tree.js";

interface TextMessage<Message> {
  readonly message: Message;
  readonly lines: Map<NodeDef, LineSpan>;
}

/** Reads a text proto as `type.decode` reads its binary form, and says where each node stands. */
export function readTextMessage<Message>(text: string, type: protobuf.Type, fileName: string): TextMessage<Message> {
  return runSync(readTree(runSync(parseText(text)), type, fileName));
}

/** `isLossy` is as for `bindMessage`. */
export function* readTree<Message>(
  tree: TextTree,
  type: protobuf.Type,
  fileName: string,
  isLossy = false,
): Work<TextMessage<Message>> {
  const index = new LineIndex(tree.text);
  const refuseFirst = ([problem]: readonly Problem[]): void => {
    if (!problem) return;
    const { start, message } = problem;
    throw new UserError(`${fileName}:${index.lineOf(start)}:${index.columnOf(start)}: ${message}`);
  };
  // Syntax comes first: after a lost brace, fields seem to be in the wrong message.
  refuseFirst(tree.problems);
  const lines = new Map<NodeDef, LineSpan>();
  const noteLines: MessageListener = (typeName, node, entry) => {
    if (typeName !== "NodeDef") return;
    const { start, end } = tree.span(entry);
    lines.set(node as NodeDef, { first: index.lineOf(start), last: index.lineOf(end - 1) });
  };
  const { message, problems } = yield* bindMessage<Message>(tree, type, noteLines, ROOT, isLossy);
  refuseFirst(problems);
  return { message, lines };
}

/** The distinct names of the outermost fields, in order. Never throws, and decodes no value. */
export function topLevelFields(tree: TextTree): string[] {
  const fields = tree.children(ROOT).filter((entry) => tree.kind(entry) !== "missing");
  return [...new Set(fields.map((entry) => tree.name(entry)))].filter((name) => name !== "");
}
