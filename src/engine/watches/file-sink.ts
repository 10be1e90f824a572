import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { messageOf, UserError } from "../errors.js";
import { encodeEvent } from "../formats/dump/event.js";
import {
  coreMetadataFileName,
  deviceFolderName,
  FEED_KEYS_INFO_FILE,
  FETCHES_INFO_FILE,
  graphFileName,
  METADATA_PREFIX,
  tensorFilePath,
} from "../formats/dump/v1-names.js";
import { formatBytes } from "../wording.js";
import { hashOf } from "./debug-nodes.js";
import {
  type Datum,
  DEVICE,
  logEvent,
  nextTimestamp,
  type RunHeader,
  type Sink,
  tensorEvent,
  tensorFields,
} from "./sink.js";

export const DEFAULT_DUMP_BUDGET_MB = 10_240;
/** A file takes at least a block of the disk, and a loop can write millions of small ones. */
const BLOCK_BYTES = 4096;
/** File systems allow 255 bytes, and the slot, debug op and time take up to this many. */
const MAX_NAME_BYTES = 255 - 45;
const DEVICE_FOLDER = deviceFolderName(DEVICE);

/** What all the dumps of a session may take. */
export class DiskBudget {
  private used = 0;

  constructor(private readonly megabytes = DEFAULT_DUMP_BUDGET_MB) {
    if (!(megabytes >= 0)) throw new UserError(`"dumpBudgetMB" must be a number, at least 0, but is ${megabytes}.`);
  }

  take(bytes: number): void {
    const limit = this.megabytes * 2 ** 20;
    if (this.used + bytes > limit) {
      throw new UserError(
        `The dumps would pass their budget of ${formatBytes(limit)}, so this run's was not kept. ` +
          'Watch fewer tensors, use DebugNumericSummary, or raise "dumpBudgetMB" (--dump-budget).',
      );
    }
    this.used += bytes;
  }

  giveBack(bytes: number): void {
    this.used -= bytes;
  }
}

/** Whether a node's name, which becomes a path, stays inside the dump and reads back as itself. */
export function isDumpable(node: string): boolean {
  return node
    .split("/")
    .every(
      (part) =>
        !/^\.{0,2}$|[\\:\p{Cc}]/u.test(part) &&
        !part.startsWith(METADATA_PREFIX) &&
        Buffer.byteLength(part) <= MAX_NAME_BYTES,
    );
}

/** Makes the folder that is to hold a folder per run. */
export function createSessionRoot(root: string): void {
  const names = writing(root, () => {
    mkdirSync(root, { recursive: true });
    return readdirSync(root);
  });
  if (names.length > 0) throw new UserError(`The dump folder ${root} is not empty. Empty it, or name another.`);
}

/** Writes a tfdbg v1 dump. It grows in a folder named `incomplete_…`, and takes its place only when the run has ended. */
export class FileSink implements Sink {
  private staging: string | undefined;
  private isRootNew = false;
  private readonly folders = new Set<string>();
  private bytes = 0;

  constructor(
    private readonly root: string,
    private readonly budget: DiskBudget,
  ) {}

  begin({ metadata, graph }: RunHeader): void {
    const { root } = this;
    this.isRootNew = !existsSync(root);
    const parent = this.isRootNew ? dirname(root) : root;
    const staging = join(parent, `incomplete_${basename(root)}_${randomBytes(4).toString("hex")}`);
    writing(root, () => {
      mkdirSync(parent, { recursive: true });
      mkdirSync(staging);
    });
    this.staging = staging;
    const [time, graphDef] = [nextTimestamp(), graph()];
    this.write(coreMetadataFileName(metadata.session_run_index, time), logEvent(JSON.stringify(metadata), time));
    this.write(join(DEVICE_FOLDER, graphFileName(hashOf(graphDef), time)), { wall_time: time, graph_def: graphDef });
    if (!this.isRootNew) return;
    this.write(FETCHES_INFO_FILE, logEvent(JSON.stringify([...metadata.output_names, ...metadata.target_nodes]), time));
    this.write(FEED_KEYS_INFO_FILE, logEvent(JSON.stringify(metadata.input_names), time));
  }

  publish(datum: Datum): void {
    this.write(join(DEVICE_FOLDER, tensorFilePath(datum)), tensorEvent(datum, tensorFields(datum.value)));
  }

  finish(): void {
    const staging = this.staging as string;
    writing(this.root, () => {
      if (!existsSync(this.root)) return renameSync(staging, this.root);
      // The core metadata comes last, as the mark of a whole run.
      for (const name of new Set([DEVICE_FOLDER, ...readdirSync(staging)])) moveInto(staging, this.root, name);
      rmSync(staging, { recursive: true });
    });
    this.staging = undefined;
  }

  abandon(keep: boolean): void {
    const { staging } = this;
    this.staging = undefined;
    if (keep || staging === undefined) return;
    try {
      rmSync(staging, { recursive: true, force: true });
      this.budget.giveBack(this.bytes);
    } catch {
      // Its name still says that it is incomplete, and the error that ended the run matters more.
    }
  }

  private write(relativePath: string, event: object): void {
    const [path, content] = [join(this.staging as string, relativePath), encodeEvent(event)];
    const size = Math.ceil(content.length / BLOCK_BYTES) * BLOCK_BYTES;
    this.budget.take(size);
    this.bytes += size;
    writing(this.root, () => {
      const folder = dirname(path);
      if (!this.folders.has(folder)) mkdirSync(folder, { recursive: true });
      this.folders.add(folder);
      writeFileSync(path, content, { flag: "wx" });
    });
  }
}

/** Joins folders that are there already, and replaces nothing. */
function moveInto(from: string, to: string, name: string): void {
  const [source, target] = [join(from, name), join(to, name)];
  if (!existsSync(target)) return renameSync(source, target);
  if (name === FETCHES_INFO_FILE || name === FEED_KEYS_INFO_FILE) return;
  for (const child of readdirSync(source)) moveInto(source, target, child);
}

const REASONS: Readonly<Record<string, string>> = {
  ENOSPC: "the disk is full. Free some space, or watch fewer tensors",
  EEXIST: "a file is in the way. Name another folder",
  ENOTDIR: "a file is in the way. Name another folder",
  EACCES: "you may not write there. Name another folder",
};

function writing<Result>(root: string, action: () => Result): Result {
  try {
    return action();
  } catch (error) {
    const reason = REASONS[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error);
    throw new UserError(`Could not write the dump ${root}: ${reason}.`);
  }
}
