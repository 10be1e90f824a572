import type { Store, Variable } from "../kernels/kernel.js";
import type { Tensor } from "../tensor/tensor.js";

export interface StoredVariable {
  readonly variable: Variable;
  readonly value: Tensor;
}

export class MapStore implements Store {
  constructor(private readonly values = new Map<string, unknown>()) {}

  get<Value>(key: string): Value | undefined {
    return this.values.get(key) as Value | undefined;
  }

  set(key: string, value: unknown): void {
    if (value === undefined) this.values.delete(key);
    else this.values.set(key, value);
  }

  copy(): MapStore {
    return new MapStore(new Map(this.values));
  }
}

/** All that lasts from one run to the next. */
export class State {
  constructor(
    readonly variables = new Map<string, StoredVariable>(),
    readonly lasting = new MapStore(),
    public keysGiven = 0,
  ) {}

  /** Costs a reference per variable, since the values are immutable. */
  copy(): State {
    return new State(new Map(this.variables), this.lasting.copy(), this.keysGiven);
  }
}

/** The variable that a tensor is a handle to, if it is one. */
export function variableIn(tensor: Tensor): Variable | undefined {
  const handle = tensor.dtype === "resource" ? tensor.handles[0] : undefined;
  return handle?.kind === "variable" ? (handle as Variable) : undefined;
}
