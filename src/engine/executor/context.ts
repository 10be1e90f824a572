import type { Frame, NamedValue } from "../graph/events.js";
import type { GraphNode } from "../graph/graph.js";
import type { OpContext, Store, Variable } from "../kernels/kernel.js";
import type { Tensor } from "../tensor/tensor.js";
import { MapStore, type State } from "./state.js";

/** A run's only ways to the world outside. */
export interface Surroundings {
  print(text: string): void;
  resolvePath(path: string): string;
}

/** Serves each op of one run in turn, and notes which variables it touches. */
export class RunContext implements OpContext {
  node!: GraphNode;
  reads: NamedValue[] | undefined;
  writes: NamedValue[] | undefined;
  readonly perRun = new MapStore();
  private frame: Frame | undefined;

  constructor(
    readonly producer: number,
    private readonly state: State,
    private readonly surroundings: Surroundings,
  ) {}

  begin(node: GraphNode, frame: Frame | undefined): void {
    this.node = node;
    this.frame = frame;
    this.reads = this.writes = undefined;
  }

  get nodeKey(): string {
    let key = this.node.name;
    for (let frame = this.frame; frame; frame = frame.parent) {
      if (frame.caller) key = `${frame.caller.node.name}>${frame.name}>${key}`;
    }
    return key;
  }

  get lasting(): Store {
    return this.state.lasting;
  }

  freshKey(): string {
    return `#${this.state.keysGiven++}`;
  }

  readVariable(variable: Variable): Tensor | undefined {
    const value = this.state.variables.get(variable.key)?.value;
    if (value) (this.reads ??= []).push({ name: variable.label, value });
    return value;
  }

  writeVariable(variable: Variable, value: Tensor | undefined): void {
    if (value) {
      this.state.variables.set(variable.key, { variable, value });
      (this.writes ??= []).push({ name: variable.label, value });
    } else {
      this.state.variables.delete(variable.key);
    }
  }

  print(text: string): void {
    this.surroundings.print(text);
  }

  resolvePath(path: string): string {
    return this.surroundings.resolvePath(path);
  }
}
