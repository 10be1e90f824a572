import { resolve } from "node:path";
import type { CreationFrame, LineBinding, SourceFile, SourceLocation, Sources } from "../../debuggee/sources.js";
import type { PythonFile, PythonFrame } from "../../formats/dump/v2-stacks.js";
import type { GraphNode } from "../../graph/graph.js";
import { PythonSources } from "../recorded/python-sources.js";
import { Executor } from "./executor.js";
import type { ProgramMetadata } from "./program-metadata.js";
import type { Executors } from "./received-run.js";

const NO_STACKS =
  "No Python stacks have come, which only TensorBoardDebugWrapperSession and TensorBoardDebugHook send. " +
  "Without them, use a function breakpoint on a node's name.";

/** What is known of the attached program: its devices, its graphs, and the Python lines behind them. */
export class AttachedProgram implements Executors, Sources {
  readonly devices: string[] = [];
  private readonly executors = new Map<string, { graphs: unknown; executor: Executor }>();
  private improvised: Executor | undefined;
  private python: PythonSources | undefined;

  constructor(
    private readonly programMetadata: ProgramMetadata,
    private readonly cwd: string,
  ) {}

  get isCluster(): boolean {
    const devices = [...this.programMetadata.graphs.values()].flatMap((graphs) => [...graphs.keys()]);
    return devices.some((device) => !device.startsWith("/job:localhost/"));
  }

  threadOf(device: string): number {
    if (!this.devices.includes(device)) this.devices.push(device);
    return this.devices.indexOf(device);
  }

  /** The program has sent more metadata. */
  refresh(): void {
    this.python = undefined;
  }

  find(kind: string): Executor | undefined {
    const graphs = this.programMetadata.graphs.get(kind);
    if (graphs && this.executors.get(kind)?.graphs !== graphs) {
      for (const device of graphs.keys()) this.threadOf(device);
      const title = `graph-${[...this.programMetadata.graphs.keys()].indexOf(kind) + 1}`;
      const byThread = this.devices.map((device) => graphs.get(device));
      this.executors.set(kind, { graphs, executor: new Executor(resolve(this.cwd, title), byThread) });
    }
    return this.executors.get(kind)?.executor;
  }

  improvise(names: readonly Iterable<string>[]): Executor {
    return (this.improvised = new Executor(
      resolve(this.cwd, "watched"),
      this.devices.map(() => undefined),
      names,
    ));
  }

  all(): Executor[] {
    return [...[...this.programMetadata.graphs.keys()].map((kind) => this.find(kind)), this.improvised].filter(
      (each) => !!each,
    );
  }

  locate(node: GraphNode): SourceLocation | undefined {
    const inGraph = (): SourceLocation | undefined =>
      this.all()
        .find(({ plan }) => plan.vertices.some((vertex) => vertex.node === node))
        ?.sources.locate(node);
    return this.pythonSources().locate(node) ?? inGraph();
  }

  locateInFile(node: GraphNode): SourceLocation | undefined {
    return this.pythonSources().locateInFile(node);
  }

  creationStack(node: GraphNode): readonly CreationFrame[] {
    return this.pythonSources().creationStack(node);
  }

  bind(source: string, line: number): LineBinding {
    const graph = this.all().find(({ sources }) => sources.generated()[0].generated?.key === source);
    if (graph) return graph.sources.bind(source, line);
    return this.programMetadata.stacks.size > 0 ? this.pythonSources().bind(source, line) : { refusal: NO_STACKS };
  }

  generated(): readonly SourceFile[] {
    return [this.pythonSources(), ...this.all().map(({ sources }) => sources)].flatMap((each) => each.generated());
  }

  private pythonSources(): PythonSources {
    if (this.python) return this.python;
    const { stacks, sourceFiles } = this.programMetadata;
    const files = new Map<string, PythonFile>();
    const fileAt = (path: string): PythonFile => {
      // TensorFlow 1 sends a script's path as it was typed.
      if (!files.has(path))
        files.set(path, {
          path: resolve(this.cwd, path),
          host: "",
          lines: () => sourceFiles.get(path)?.split("\n") ?? [],
        });
      return files.get(path) as PythonFile;
    };
    const frames = new Map<string, PythonFrame[]>();
    for (const [node, stack] of stacks)
      frames.set(
        node,
        stack.map(({ path, line, functionName }) => ({ file: fileAt(path), line, functionName })),
      );
    const recorded = {
      pythonFiles: [...files.values()],
      pythonFrames: [...frames.values()].flat(),
      stackAt: (node: string) => [...(frames.get(node) ?? [])],
    };
    return (this.python = new PythonSources(recorded, this.cwd, ({ name }) => name, this.cwd, "attached program"));
  }
}
