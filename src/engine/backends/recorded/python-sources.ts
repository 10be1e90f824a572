/** The Python lines behind the ops of a Debugger V2 dump. */
import { readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { CreationFrame, LineBinding, SourceFile, SourceLocation, Sources } from "../../debuggee/sources.js";
import type { PythonCode, PythonFile, PythonFrame } from "../../formats/dump/v2-stacks.js";
import { fileKey, isSameFile } from "../../formats/same-file.js";
import type { GraphNode } from "../../graph/graph.js";

const LIBRARY =
  /[\\/](site|dist)-packages[\\/]|[\\/]lib[\\/]python\d|[\\/]tensorflow[\\/]python[\\/]|<frozen |__autograph_generated_file/;
/** On Windows the standard library lies in the installation's own `Lib`. */
const WINDOWS_LIBRARY = /\\(python[\d.-]*|(ana|mini)(conda|forge)\d?|envs\\[^\\]+)\\lib\\/i;
/** How many of a recorded path's last parts are tried under each nearby folder. */
const NEARBY_DEPTH = 4;

function partsOf(path: string): string[] {
  return path.split(/[\\/]/);
}

function isLibrary({ path }: PythonFile): boolean {
  return LIBRARY.test(path) || WINDOWS_LIBRARY.test(path);
}

/** A file's name, whatever the system that it was copied from did to its case and accents. */
function looseName(path: string): string | undefined {
  return partsOf(path).at(-1)?.normalize().toLowerCase();
}

/** Blank ends of lines and of the file, and a byte-order mark, move no line. */
function essence(text: string): string {
  return text
    .replace(/^\uFEFF/, "")
    .split("\n")
    .map((line) => line.trimEnd())
    .join("\n")
    .trimEnd();
}

function holdsText(path: string, text: string): boolean {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) return false;
    return (
      text === "" || (stats.size <= 8 * text.length + 1024 && essence(readFileSync(path, "utf8")) === essence(text))
    );
  } catch {
    return false;
  }
}

export class PythonSources implements Sources {
  private readonly shown = new Map<PythonFile, SourceFile>();
  private readonly stacks = new Map<string, readonly PythonFrame[]>();
  private readonly nearby: readonly string[];

  constructor(
    private readonly code: PythonCode,
    private readonly folder: string,
    private readonly locationOf: (node: GraphNode) => string | undefined,
    cwd: string,
    private readonly noun = "dump",
  ) {
    this.nearby = [resolve(cwd), folder, dirname(folder), dirname(dirname(folder))];
  }

  locate(node: GraphNode): SourceLocation | undefined {
    const frame = this.ownFrame(node) ?? this.stackOf(node)[0];
    return frame && { source: this.sourceOf(frame.file), line: frame.line };
  }

  locateInFile(node: GraphNode): SourceLocation | undefined {
    const frame = this.ownFrame(node);
    const path = frame && (this.sourceOf(frame.file).path ?? frame.file.path);
    return frame && { source: { name: this.sourceOf(frame.file).name, path }, line: frame.line };
  }

  creationStack(node: GraphNode): readonly CreationFrame[] {
    return this.stackOf(node).map(({ file, line, functionName }) => ({
      source: this.sourceOf(file),
      line,
      functionName,
      isLibrary: isLibrary(file),
    }));
  }

  bind(source: string, line: number): LineBinding {
    // A link may have another name than its target.
    const names = [source, fileKey(source)].map(looseName);
    const namesakes = this.code.pythonFiles.filter(({ path }) => names.includes(looseName(path)));
    const files = namesakes.filter((file) => {
      const { path, generated } = this.sourceOf(file);
      const text = file.lines().join("\n");
      return (
        generated?.key === source || (path && isSameFile(path, source)) || (text !== "" && holdsText(source, text))
      );
    });
    if (namesakes.length === 0) return { refusal: `No op in the ${this.noun} was made by this file.` };
    if (files.length === 0) {
      return {
        refusal: `This file differs from the ${this.noun}'s copy. Set the breakpoint in that, under Loaded Scripts.`,
      };
    }
    const isHere = (frame: PythonFrame | undefined): boolean => frame?.line === line && files.includes(frame.file);
    if (![...this.code.pythonFrames].some(isHere))
      return { refusal: `No op in the ${this.noun} was made on this line.` };
    const inLibrary = isLibrary(files[0]);
    return { line, matches: (node) => (inLibrary ? this.stackOf(node).some(isHere) : isHere(this.ownFrame(node))) };
  }

  generated(): readonly SourceFile[] {
    return this.code.pythonFiles.map((file) => this.sourceOf(file)).filter(({ generated }) => generated);
  }

  /** Innermost first. */
  private stackOf(node: GraphNode): readonly PythonFrame[] {
    const location = this.locationOf(node) ?? "";
    let stack = this.stacks.get(location);
    if (!stack?.length) this.stacks.set(location, (stack = this.code.stackAt(location).reverse()));
    return stack;
  }

  private ownFrame(node: GraphNode): PythonFrame | undefined {
    return this.stackOf(node).find(({ file }) => !isLibrary(file));
  }

  /** The user's own file if it is there and unchanged, and otherwise the dump's copy. */
  private sourceOf(file: PythonFile): SourceFile {
    let source = this.shown.get(file);
    if (source) return source;
    const [parts, text] = [partsOf(file.path), file.lines().join("\n")];
    const name = parts[parts.length - 1];
    const tails = Array.from({ length: NEARBY_DEPTH }, (_, depth) => join(...parts.slice(-1 - depth)));
    const spellings = [...new Set(tails.flatMap((tail) => [tail, tail.normalize("NFC"), tail.normalize("NFD")]))];
    const elsewhere = text === "" ? [] : this.nearby.flatMap((folder) => spellings.map((tail) => join(folder, tail)));
    // A network path in a dump must not make this machine call another.
    const recorded = /^[\\/]{2}/.test(file.path) ? [] : [file.path];
    const path = name.endsWith(".py") ? [...recorded, ...elsewhere].find((place) => holdsText(place, text)) : undefined;
    const copy = (): string => text || `# The ${this.noun} holds no copy of ${JSON.stringify(file.path)}.`;
    source = path ? { name, path } : { name, generated: { key: `${this.folder}#${file.path}`, text: copy } };
    this.shown.set(file, source);
    return source;
  }
}
