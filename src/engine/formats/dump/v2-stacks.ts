/** The Python files and stack frames of a Debugger V2 dump. They take megabytes, so they are read on demand. */
import { bytesOf, byteStringOf, textOf } from "../../tensor/text.js";
import { type Damage, RecordReader } from "./records.js";
import { eventsIn, frameIdsIn } from "./v2-messages.js";

export interface PythonFile {
  readonly path: string;
  readonly host: string;
  /** Empty if TensorFlow could not read the file. */
  lines(): string[];
}

export interface PythonFrame {
  readonly file: PythonFile;
  readonly line: number;
  readonly functionName: string;
}

/** What a recording says of the Python code behind its ops. */
export interface PythonCode {
  readonly pythonFiles: readonly PythonFile[];
  readonly pythonFrames: Iterable<PythonFrame>;
  /** Outermost first. Frames that were lost are left out. */
  stackAt(location: string): PythonFrame[];
}

interface Catalogue {
  readonly frames: RecordReader;
  readonly sources: RecordReader;
  /** Frames name a file by its position, so a damaged record leaves a hole. */
  readonly files: (PythonFile | undefined)[];
  /** Set once damage has taken an unknown number of records. */
  hasLostCount: boolean;
}

export class V2Stacks implements PythonCode {
  private readonly catalogues: Catalogue[] = [];
  private readonly frames = new Map<string, PythonFrame>();
  private isCurrent = false;

  constructor(private readonly onDamage: (damage: Damage) => void) {}

  addFileSet(prefix: string): void {
    const sources = new RecordReader(`${prefix}.source_files`, (damage) => {
      catalogue.files.push(undefined);
      catalogue.hasLostCount ||= !damage.isOneRecord;
      this.onDamage(damage);
    });
    const frames = new RecordReader(`${prefix}.stack_frames`, this.onDamage);
    const catalogue: Catalogue = { frames, sources, files: [], hasLostCount: false };
    this.catalogues.push(catalogue);
  }

  /** The files may have grown. */
  refresh(): void {
    this.isCurrent = false;
  }

  get pythonFiles(): PythonFile[] {
    this.read();
    return this.catalogues.flatMap(({ files }) => files.filter((file) => file !== undefined));
  }

  get pythonFrames(): Iterable<PythonFrame> {
    this.read();
    return this.frames.values();
  }

  stackAt(location: string): PythonFrame[] {
    this.read();
    try {
      return frameIdsIn(bytesOf(location)).flatMap((id) => this.frames.get(id) ?? []);
    } catch {
      return [];
    }
  }

  private read(): void {
    if (this.isCurrent) return;
    this.isCurrent = true;
    for (const catalogue of this.catalogues) {
      const { frames, sources, files } = catalogue;
      for (const { source_file: source } of eventsIn(sources)) {
        // No file is better than a wrong one.
        if (catalogue.hasLostCount) break;
        const text = source?.lines.map(byteStringOf).join("\n") ?? "";
        const lines = (): string[] => (text === "" ? [] : textOf(text).split("\n"));
        files.push(source ? { path: source.file_path, host: source.host_name, lines } : undefined);
      }
      for (const { stack_frame_with_id: frame } of eventsIn(frames)) {
        const place = frame?.file_line_col;
        const file = place && files[place.file_index];
        if (file) this.frames.set(frame.id, { file, line: place.line, functionName: place.func });
      }
    }
  }
}
