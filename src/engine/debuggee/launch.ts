import type { Writable } from "node:stream";
import { UserError } from "../support/errors.js";
import { didYouMean, listOf } from "../support/wording.js";
import { flagName, type Key, keysOf, type ProgramKind, type Request, type Settings } from "./launch-schema.js";

/** The keys of a launch configuration. The command line's flags fill the same ones. */
export interface LaunchConfiguration extends Settings {
  readonly program: string;
}

/** What was chosen where the configuration said nothing. */
export interface Defaults {
  signature?: string;
  fetches?: string[];
  targets?: string[];
  init?: string[];
  /** A line per generated feed: its name, its type, and the dimensions that were guessed. */
  generatedFeeds?: string[];
  /** A line per file that was not fed just as it is: what it held, and what was done to it. */
  fittedFeeds?: string[];
}

export interface Task {
  update(message: string): void;
  end(): void;
}

/** Where a back end sends text while it runs. */
export interface Output {
  /** What the debugged program writes. */
  program(text: string, stream: "stdout" | "stderr"): void;
  /** A sentence from the debugger itself. */
  notice(text: string): void;
  /** Shows work that has taken long already. */
  task?(title: string, cancel: () => void): Task | undefined;
  /** The stream in which `program`'s text ends up. A script's output is read no faster than this drains. */
  readonly sink?: Writable;
  /** Whether a script gets this process's standard streams and signals, with `sink` as its standard output. */
  readonly sharesInput?: boolean;
}

/** What DAP, VS Code and dap-mode put into a configuration for their own use. */
const EDITORS_KEY =
  /^(_.*|dap-.*|type|request|name|noDebug|preLaunchTask|postDebugTask|presentation|internalConsoleOptions|debugServer|suppressMultipleSessionWarning|serverReadyAction|windows|osx|linux)$/;

export const LAUNCH_KEYS: readonly string[] = keysOf("launch").map(([name]) => name);

/** The keys that the request takes, each of the right type. */
export function checkSettings(given: object, request: Request): Settings {
  const entries = keysOf(request).flatMap(([name, { type }]) => {
    const value: unknown = (given as Settings)[name];
    if (value == null) return [];
    if (type.accepts(value)) return [[name, value]];
    throw new UserError(`"${name}" must be ${type.expected}, but is ${JSON.stringify(value).slice(0, 80)}.`);
  });
  return Object.fromEntries(entries);
}

/** Checks what an editor or the command line sent. */
export function checkConfiguration(given: object): LaunchConfiguration {
  const config = checkSettings(given, "launch");
  if (config.module && config.program) throw new UserError('Set either "program" or "module", not both.');
  if (config.module) return { ...config, program: config.module };
  if (!config.program)
    throw new UserError('The configuration has no "program". Set it to the path of what you want to debug.');
  return { ...config, program: config.program };
}

/** An unknown key is no error, since any editor may add its own. */
export function nameUnknownKeys(given: object, request: Request, output: Output): void {
  const known: string[] = keysOf(request).map(([name]) => name);
  for (const name of Object.keys(given).filter((name) => !known.includes(name) && !EDITORS_KEY.test(name)))
    output.notice(`"${name}" is not a key of TensorStep's ${request}, so it has no effect.${didYouMean(name, known)}`);
}

/** Says which of the keys that were set will do nothing for this program. */
export function nameUnusedKeys(config: LaunchConfiguration, kind: ProgramKind, output: Output): void {
  // On the command line, a stray word is more likely a flag that was mistyped.
  if (kind !== "script" && config.args?.length)
    throw new UserError(`Only a Python script takes arguments, so "${config.args[0]}" is one too many.`);
  const given = keysOf("launch").filter(([name]) => isSet(config[name]));
  const applies = ({ kinds }: Key): boolean =>
    kinds.includes(kind) || (kind === "Keras file" && kinds.includes("model"));
  const misplaced = given.filter(([, key]) => !applies(key));
  if (misplaced.length > 0)
    output.notice(
      `With a ${kind}, ${listOf(misplaced.map(labelOf))} ${misplaced.length > 1 ? "have" : "has"} no effect.`,
    );
  for (const entry of given) {
    const { needs } = entry[1];
    if (applies(entry[1]) && needs && !given.some(([name]) => needs.includes(name)))
      output.notice(`Without "${needs[0]}", ${labelOf(entry)} has no effect.`);
  }
}

/** An empty list, as an editor's template leaves, asks for nothing. */
function isSet(value: unknown): boolean {
  return typeof value === "object" ? Object.keys(value ?? {}).length > 0 : Boolean(value);
}

function labelOf([name, { flags }]: [string, Key]): string {
  return flags ? `"${name}" (${flags.map(flagName).join(", ")})` : `"${name}"`;
}

export function hasWatches({ watches, dumpRoot, debugUrls }: LaunchConfiguration): boolean {
  return Boolean(watches?.length || dumpRoot || debugUrls?.length);
}

/** In bytes. */
export function historyBudgetOf({ historyBudgetMB }: LaunchConfiguration): number | undefined {
  return historyBudgetMB === undefined ? undefined : historyBudgetMB * 2 ** 20;
}

/** Tells the user what was chosen for them. */
export function describeDefaults(defaults: Defaults): string[] {
  const { signature, fetches, targets, init, generatedFeeds, fittedFeeds } = defaults;
  const source = signature ? `the outputs of the signature "${signature}"` : "the graph's outputs";
  return [
    fetches && `No fetch or target was given, so ${source} are fetched: ${listOf(fetches)}.`,
    targets &&
      `No fetch or target was given, and the graph has no outputs, so its last nodes are run: ${listOf(targets)}.`,
    init && `No init was given, so the graph's initializer runs first: ${listOf(init)}.`,
    fittedFeeds && ["Your data is fed like this:", ...fittedFeeds].join("\n  "),
    generatedFeeds &&
      [
        "No feed was given, so these inputs are GENERATED from a fixed seed, and are not your data:",
        ...generatedFeeds,
      ].join("\n  "),
  ].filter((sentence) => sentence !== undefined);
}
