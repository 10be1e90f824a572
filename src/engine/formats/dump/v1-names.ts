/** The names of the files and folders in a tfdbg v1 dump. Times are microseconds since 1970. */

export const METADATA_PREFIX = "_tfdbg_";
export const CORE_METADATA_PREFIX = "_tfdbg_core_metadata_";
const DEVICE_PREFIX = "_tfdbg_device_";
export const GRAPH_PREFIX = "_tfdbg_graph_";
export const FETCHES_INFO_FILE = "_tfdbg_fetches_info_";
export const FEED_KEYS_INFO_FILE = "_tfdbg_feed_keys_info_";

/** What the path of a tensor's file says. */
export interface TensorFileName {
  readonly node: string;
  readonly slot: number;
  /** Without its options. */
  readonly debugOp: string;
  readonly timestamp: number;
  /** Counts from 1 among later files that would have the same name. */
  readonly clash?: number;
}

export function coreMetadataFileName(sessionRunIndex: number, timestamp: number): string {
  return `${CORE_METADATA_PREFIX}sessionrun${String(sessionRunIndex).padStart(14, "0")}_${timestamp}`;
}

export function graphFileName(hash: bigint | number, timestamp: number): string {
  return `${GRAPH_PREFIX}hash${hash}_${timestamp}`;
}

export function deviceFolderName(device: string): string {
  return DEVICE_PREFIX + device.replaceAll(":", "_").replaceAll("/", ",");
}

/** `undefined` if the name is not a device's. Job names and device types may hold underscores of their own. */
export function parseDeviceFolderName(name: string): string | undefined {
  if (!name.startsWith(DEVICE_PREFIX)) return undefined;
  const parts = name.slice(DEVICE_PREFIX.length).split(",");
  return parts.map((part) => part.replace(/^(device_.+)_(\d+)$/, "$1:$2").replace("_", ":")).join("/");
}

/** The path from the device's folder, with `/` between name scopes. The writer must check that it stays inside. */
export function tensorFilePath({ node, slot, debugOp, timestamp, clash }: TensorFileName): string {
  return `${node}_${slot}_${debugOp}_${timestamp}${clash ? `-${clash}` : ""}`;
}

/** Node names hold underscores too, so the path is split from the right. */
export function parseTensorFilePath(path: string): TensorFileName | undefined {
  const match = /^(.+)_(-?\d+)_([^_/]+)_(\d+)(?:-(\d+))?$/s.exec(path);
  if (!match) return undefined;
  const [, node, slot, debugOp, timestamp, clash] = match;
  return { node, slot: Number(slot), debugOp, timestamp: Number(timestamp), clash: clash ? Number(clash) : undefined };
}

/** One run's folder in a session root. */
export function runFolderName(timestamp: number, counter: number): string {
  return `run_${timestamp}_${counter}`;
}

export function parseRunFolderName(name: string): { timestamp: number; counter: number } | undefined {
  const match = /^run_(\d+)_(\d+)$/.exec(name);
  return match ? { timestamp: Number(match[1]), counter: Number(match[2]) } : undefined;
}
