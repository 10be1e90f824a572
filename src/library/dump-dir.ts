import { readdirSync } from "node:fs";
import { UserError } from "../engine/support/errors.js";
import { locateDump } from "../engine/formats/dump/locate.js";
import { listV1Dump, readCoreMetadata, readEventFile, readGraphFile } from "../engine/formats/dump/v1-folder.js";
import { parseEndpoint } from "../engine/graph/graph.js";
import type { AttrValue, GraphDef, NodeDef } from "../engine/graph/messages.js";
import { groupBy } from "../engine/support/group-by.js";
import { didYouMean } from "../engine/support/wording.js";
import { runSync } from "../engine/support/work.js";
import { DebugTensorDatum, type DumpedTensor } from "./debug-tensor-datum.js";
import { Partition, type WalkOptions } from "./partition.js";
import { startMatcher } from "./patterns.js";

export interface CoreMetadata {
  readonly globalStep: number;
  readonly sessionRunIndex: number;
  readonly executorStepIndex: number;
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly targetNodes: readonly string[];
}

export interface DebugDumpDirOptions {
  /** For devices whose graph file is missing. */
  readonly partitionGraphs?: readonly GraphDef[];
  /** Checks that each dumped node is in its graph, and was dumped no earlier than its inputs. True unless given. */
  readonly validate?: boolean;
}

/** The device is needed only where several have a node of the same name. */
interface OnDevice {
  readonly deviceName?: string;
}

export interface FindOptions extends OnDevice {
  /** Stops after so many. 0 means all. */
  readonly firstN?: number;
  /** Matched from the start of a node's name. */
  readonly excludeNodeNames?: string | RegExp;
}

/** The folder that one `Session.run` dumped, as tfdbg's class of this name shows it. Tensors are read on demand. */
export class DebugDumpDir {
  /** In order of time. */
  readonly dumpedTensorData: readonly DebugTensorDatum[];
  /** One for each run that dumped into the folder. So it is with the next two, which only a wrapper writes. */
  readonly coreMetadata: readonly CoreMetadata[];
  readonly runFetchesInfo: readonly string[];
  readonly runFeedKeysInfo: readonly string[];
  private readonly deviceNames: readonly string[];
  private readonly partitions = new Map<string, Partition>();
  private readonly byNode: ReadonlyMap<string, DebugTensorDatum[]>;

  constructor(
    readonly dumpRoot: string,
    { partitionGraphs = [], validate = true }: DebugDumpDirOptions = {},
  ) {
    const listing = runSync(listV1Dump(dumpRoot));
    requireOneRun(dumpRoot);
    const messageIn = (path: string): string => readEventFile(path, (event) => event.log_message?.message ?? "");
    this.deviceNames = listing.devices;
    this.dumpedTensorData = listing.tensors.map((file) => new DebugTensorDatum(file));
    this.runFetchesInfo = listing.fetchesInfo.map(messageIn);
    this.runFeedKeysInfo = listing.feedKeysInfo.map(messageIn);
    this.coreMetadata = listing.coreMetadata.map(({ path }) => coreMetadataIn(path));
    this.byNode = groupBy(this.dumpedTensorData, ({ nodeName }) => nodeName);
    for (const device of listing.devices) {
      const file = listing.graphs.findLast((graph) => graph.device === device);
      const given = partitionGraphs.find(({ node }) => node.some((def) => def.device === device));
      const graph = file ? readGraphFile(file.path) : given;
      if (graph) this.partitions.set(device, new Partition(graph));
    }
    if (validate) this.validate();
  }

  /** The number of files. Each debug op of a tensor counts. */
  get size(): number {
    return this.dumpedTensorData.length;
  }

  /** The time of the first tensor, in microseconds. */
  get t0(): number | undefined {
    return this.dumpedTensorData[0]?.timestamp;
  }

  devices(): string[] {
    return [...this.deviceNames];
  }

  loadedPartitionGraphs(): boolean {
    return this.partitions.size > 0;
  }

  /** As they ran, with tfdbg's nodes. */
  partitionGraphs(): GraphDef[] {
    return this.partitionsOn(undefined).map(({ debugGraph }) => debugGraph);
  }

  /** By device. */
  reconstructedNonDebugPartitionGraphs(): Record<string, GraphDef> {
    return Object.fromEntries([...this.partitions].map(([device, { graph }]) => [device, graph]));
  }

  nodes({ deviceName }: OnDevice = {}): string[] {
    return this.partitionsOn(deviceName).flatMap(({ nodes }) => [...nodes.keys()]);
  }

  nodeExists(name: string, { deviceName }: OnDevice = {}): boolean {
    return this.partitionsOn(deviceName).some(({ nodes }) => nodes.has(name));
  }

  /** A list if several devices have a node of the name. */
  nodeDevice(name: string): string | string[] {
    const devices = [...this.partitions].filter(([, { nodes }]) => nodes.has(name)).map(([device]) => device);
    if (devices.length === 0) throw this.noSuchNode(name);
    return devices.length === 1 ? devices[0] : devices;
  }

  nodeOpType(name: string, options: OnDevice = {}): string {
    return this.nodeDef(name, options).op;
  }

  nodeAttributes(name: string, options: OnDevice = {}): Record<string, AttrValue> {
    return this.nodeDef(name, options).attr;
  }

  nodeInputs(name: string, options: OnDevice & { readonly isControl?: boolean } = {}): string[] {
    return this.partitionWith(name, options).inputsOf(name, options.isControl ?? false);
  }

  nodeRecipients(name: string, options: OnDevice & { readonly isControl?: boolean } = {}): string[] {
    return this.partitionWith(name, options).recipientsOf(name, options.isControl ?? false);
  }

  transitiveInputs(name: string, options: OnDevice & WalkOptions = {}): string[] {
    return [...this.partitionWith(name, options).walk(name, options).keys()];
  }

  /** The nodes from `source` to `destination`, both included, or `undefined` if no edges lead there. */
  findSomePath(source: string, destination: string, options: OnDevice & WalkOptions = {}): string[] | undefined {
    const partition = this.partitionWith(destination, options);
    if (this.partitionWith(source, options) !== partition) {
      throw new UserError(`"${source}" and "${destination}" are not on the same device.`);
    }
    const reachedFrom = partition.walk(destination, options);
    const path = [source];
    for (let next; (next = reachedFrom.get(path[path.length - 1])) !== undefined;) path.push(next);
    return path.at(-1) === destination ? path : undefined;
  }

  /** The data that pass a filter, in order of time over all devices. */
  find(
    predicate: (datum: DebugTensorDatum, tensor: DumpedTensor) => boolean,
    { firstN = 0, deviceName, excludeNodeNames }: FindOptions = {},
  ): DebugTensorDatum[] {
    const isExcluded = excludeNodeNames ? startMatcher(excludeNodeNames) : undefined;
    const found: DebugTensorDatum[] = [];
    for (const datum of this.onDevice(this.dumpedTensorData, deviceName)) {
      if (isExcluded?.(datum.nodeName)) continue;
      if (predicate(datum, datum.getTensor()) && found.push(datum) === firstN) break;
    }
    return found;
  }

  debugWatchKeys(name: string, { deviceName }: OnDevice = {}): string[] {
    return [...new Set(this.onDevice(this.byNode.get(name) ?? [], deviceName).map(({ watchKey }) => watchKey))];
  }

  /** `watchKey` is `node:slot:DebugOp`. Like the getters below, it gives one entry for each execution. */
  watchKeyToData(watchKey: string, { deviceName }: OnDevice = {}): DebugTensorDatum[] {
    const ofNode = this.byNode.get(watchKey.replace(/:[^:]*:[^:]*$/, "")) ?? [];
    const data = this.onDevice(ofNode, deviceName).filter((datum) => datum.watchKey === watchKey);
    if (data.every((datum) => datum.deviceName === data[0].deviceName)) return data;
    throw new UserError(`"${watchKey}" was dumped on several devices. Give a deviceName.`);
  }

  getTensors(name: string, slot: number, debugOp: string, options: OnDevice = {}): DumpedTensor[] {
    return this.dataOf(name, slot, debugOp, options).map((datum) => datum.getTensor());
  }

  getTensorFilePaths(name: string, slot: number, debugOp: string, options: OnDevice = {}): string[] {
    return this.dataOf(name, slot, debugOp, options).map(({ filePath }) => filePath);
  }

  /** In microseconds since `t0`. */
  getRelTimestamps(name: string, slot: number, debugOp: string, options: OnDevice = {}): number[] {
    return this.dataOf(name, slot, debugOp, options).map(({ timestamp }) => timestamp - (this.t0 ?? 0));
  }

  getDumpSizesBytes(name: string, slot: number, debugOp: string, options: OnDevice = {}): (number | undefined)[] {
    return this.dataOf(name, slot, debugOp, options).map(({ dumpSizeBytes }) => dumpSizeBytes);
  }

  private dataOf(name: string, slot: number, debugOp: string, options: OnDevice): DebugTensorDatum[] {
    const key = `${name}:${slot}:${debugOp}`;
    const data = this.watchKeyToData(key, options);
    if (data.length > 0) return data;
    const keys = this.dumpedTensorData.map(({ watchKey }) => watchKey);
    throw new UserError(`The watch key "${key}" is not in the dump.${didYouMean(key, keys)}`);
  }

  private onDevice(data: readonly DebugTensorDatum[], device: string | undefined): readonly DebugTensorDatum[] {
    this.checkDevice(device);
    return device === undefined ? data : data.filter(({ deviceName }) => deviceName === device);
  }

  private checkDevice(device: string | undefined): void {
    if (device === undefined || this.deviceNames.includes(device)) return;
    throw new UserError(`The dump has no device "${device}". It has ${this.deviceNames.join(", ")}.`);
  }

  private partitionsOn(device: string | undefined): Partition[] {
    this.checkDevice(device);
    if (this.partitions.size === 0) throw new UserError("The dump holds no graph. Give it as partitionGraphs.");
    return [...this.partitions].filter(([name]) => (device ?? name) === name).map(([, partition]) => partition);
  }

  private partitionWith(name: string, { deviceName }: OnDevice): Partition {
    const owners = this.partitionsOn(deviceName).filter(({ nodes }) => nodes.has(name));
    if (owners.length > 1) throw new UserError(`Several devices have a node named "${name}". Give a deviceName.`);
    if (owners.length === 0) throw this.noSuchNode(name);
    return owners[0];
  }

  private nodeDef(name: string, options: OnDevice): NodeDef {
    return this.partitionWith(name, options).nodes.get(name) as NodeDef;
  }

  private noSuchNode(name: string): UserError {
    return new UserError(`The dump's graphs have no node "${name}".${didYouMean(name, this.nodes())}`);
  }

  private validate(): void {
    for (const [device, partition] of this.partitions) {
      const firsts = new Map<string, DebugTensorDatum>();
      for (const datum of this.onDevice(this.dumpedTensorData, device).toReversed())
        firsts.set(datum.tensorName, datum);
      for (const { nodeName, timestamp } of firsts.values()) {
        const op = partition.nodes.get(nodeName)?.op;
        if (op === undefined) throw new UserError(`The dumped node "${nodeName}" is not in the graph of ${device}.`);
        for (const { node, slot } of op.endsWith("Merge")
          ? []
          : partition.inputsOf(nodeName, false).map(parseEndpoint)) {
          const isLate = (firsts.get(`${node}:${slot}`)?.timestamp ?? 0) > timestamp;
          // Nothing waits for these two to be dumped.
          if (!isLate || /Enter$|NextIteration$/.test(partition.nodes.get(node)?.op ?? "")) continue;
          throw new UserError(
            `"${nodeName}" was dumped before its input "${node}". Pass validate: false to load it anyway.`,
          );
        }
      }
    }
  }
}

/** Any other folder would read as a dump with no tensors, in which `find` finds nothing wrong. */
function requireOneRun(folder: string): void {
  const { format } = locateDump(folder) ?? {};
  if (format === "tfdbg v1 session root")
    throw new UserError(`${folder} holds a dump for each run. Open one of its run_… folders.`);
  if (format === "Debugger V2 dump")
    throw new UserError(`${folder} is a Debugger V2 dump. Read it with DebugDataReader.`);
  if (!format && readdirSync(folder).length > 0)
    throw new UserError(`${folder} is not a tfdbg dump: it holds no _tfdbg_ file. Open the folder of a file:// URL.`);
}

function coreMetadataIn(path: string): CoreMetadata {
  const json = readCoreMetadata(path);
  return {
    globalStep: json.global_step,
    sessionRunIndex: json.session_run_index,
    executorStepIndex: json.executor_step_index,
    inputNames: json.input_names,
    outputNames: json.output_names,
    targetNodes: json.target_nodes,
  };
}
