/** Which tensor to watch, how, and where to send it: tfdbg's `DebugTensorWatch`. */
export interface DebugTensorWatch {
  /** A node's name, or `"*"` for every node. */
  readonly nodeName: string;
  /** 0 by default. -1 watches a named node for its completion only, and with `"*"` it means every tensor. */
  readonly outputSlot?: number;
  /** `DebugIdentity` (the default), `DebugNanCount` or `DebugNumericSummary`, with any options in parentheses. */
  readonly debugOps?: readonly string[];
  /** `file://`, `grpc://` or `memcbk://`. Every debug op publishes to every URL. */
  readonly debugUrls?: readonly string[];
  /** Passes over a tensor whose dtype a debug op cannot take, instead of failing the run. */
  readonly tolerateDebugOpCreationFailures?: boolean;
}
