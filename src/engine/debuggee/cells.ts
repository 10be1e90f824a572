import type { SourceLocation } from "./sources.js";

export function isNotebook(program: unknown): program is string {
  return typeof program === "string" && /\.ipynb$/i.test(program);
}

/** The file name under which a notebook's cell runs. `number` is its place among all cells, from 1. */
export function cellKey(notebook: string, number: number): string {
  return `${notebook}#cell${number}`;
}

/** A location as JSON gives it. In a cell, the file is its notebook. */
export function fileAndLine({ source, line }: SourceLocation): { file: string; cell?: number; line: number } {
  return { file: source.cell?.notebook ?? source.path ?? source.name, cell: source.cell?.number, line };
}
