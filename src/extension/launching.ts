import { basename, dirname, resolve } from "node:path";
import * as vscode from "vscode";
import { isNotebook } from "../engine/debuggee/cells.js";
import { LAUNCH_KEYS } from "../engine/debuggee/launch.js";
import { looksLikeKeras } from "../engine/formats/keras/looks-like.js";
import { isSameFile } from "../engine/formats/same-file.js";
import { openNotebook } from "./cells.js";
import { configurationsIn } from "./launch-file.js";
import { activeFile } from "./tabs.js";

export const DEBUG_TYPE = "tensorstep";

/** A configuration for whichever file is open may be meant for another kind, so only these keys of it carry over. */
const ENVIRONMENT_KEYS = ["python", "env", "cwd"];

export function runsScript({ module, program }: vscode.DebugConfiguration): boolean {
  return Boolean(module) || /\.(pyw?|ipynb)$/i.test(String(program));
}

export function runsInPython(config: vscode.DebugConfiguration): boolean {
  return runsScript(config) || looksLikeKeras(resolve(String(config.cwd ?? ""), String(config.program)));
}

function isFor(file: string, { program, cwd = "" }: vscode.DebugConfiguration, root: string): boolean {
  if (typeof program !== "string" || typeof cwd !== "string") return false;
  const path = resolve(root, ...[cwd, program].map((part) => part.replace("${workspaceFolder}", () => root)));
  return isSameFile(path, file) || (/^saved_model\.pb(txt)?$/.test(basename(file)) && isSameFile(path, dirname(file)));
}

/** The file's own configuration in launch.json, or else one that leaves all but the environment to the defaults. */
export function configurationFor(file: vscode.Uri): vscode.DebugConfiguration {
  const folder = vscode.workspace.getWorkspaceFolder(file);
  const ours = configurationsIn(folder).filter(({ type, request }) => type === DEBUG_TYPE && request === "launch");
  const own = folder && ours.find((config) => isFor(file.fsPath, config, folder.uri.fsPath));
  if (own) return own;
  const plain = { type: DEBUG_TYPE, request: "launch", name: `Debug ${basename(file.fsPath)}`, program: file.fsPath };
  const general = ours.find((config) => isForOpenFile(config) || config.program === "${file}");
  const environment = Object.entries(general ?? {}).filter(([key]) => ENVIRONMENT_KEYS.includes(key));
  return runsInPython(plain) ? { ...Object.fromEntries(environment), ...plain } : plain;
}

/** With no launch.json, F5 sends a configuration that has no request either. */
function isForOpenFile({ request, program, module }: vscode.DebugConfiguration): boolean {
  return request !== "attach" && !program && !module;
}

function explainNoFile(): undefined {
  void vscode.window.showInformationMessage(
    "Open a script, a notebook or a model first, or choose Debug with TensorStep on one in the Explorer.",
  );
  return undefined;
}

const provider: vscode.DebugConfigurationProvider = {
  resolveDebugConfiguration(_folder, config) {
    if (!isForOpenFile(config)) return config;
    const file = activeFile();
    if (!file) return explainNoFile();
    // VS Code's own keys, such as `noDebug`, stay.
    const general = Object.entries(config).filter(([key]) => !ENVIRONMENT_KEYS.includes(key));
    return { ...Object.fromEntries(general), ...configurationFor(file) };
  },

  async resolveDebugConfigurationWithSubstitutedVariables(folder, config) {
    if (isNotebook(config.program)) {
      const program = resolve(folder?.uri.fsPath ?? "", config.cwd ?? "", config.program);
      await openNotebook(program);
      return { ...config, program, cwd: config.cwd ?? dirname(program) };
    }
    const besideProgram = typeof config.program === "string" ? dirname(config.program) : undefined;
    return { ...config, cwd: config.cwd ?? folder?.uri.fsPath ?? besideProgram };
  },
};

const openFileProvider: vscode.DebugConfigurationProvider = {
  provideDebugConfigurations: () => [activeFile() ?? []].flat().map(configurationFor),
};

async function debugFile(uri: unknown): Promise<boolean | undefined> {
  const file = uri instanceof vscode.Uri && uri.scheme === "file" ? uri : activeFile();
  if (!file) return explainNoFile();
  return vscode.debug.startDebugging(vscode.workspace.getWorkspaceFolder(file), configurationFor(file));
}

export function registerLaunching(context: vscode.ExtensionContext): void {
  // The adapter runs on the editor's own Node.js. Named in package.json, it would be loaded as CommonJS, which it is not.
  const adapter = new vscode.DebugAdapterExecutable(process.execPath, [context.asAbsolutePath("dist/cli.js"), "dap"], {
    env: { ELECTRON_RUN_AS_NODE: "1" },
  });
  context.subscriptions.push(
    vscode.debug.registerDebugAdapterDescriptorFactory(DEBUG_TYPE, { createDebugAdapterDescriptor: () => adapter }),
    vscode.debug.registerDebugConfigurationProvider(DEBUG_TYPE, provider),
    vscode.debug.registerDebugConfigurationProvider(
      DEBUG_TYPE,
      openFileProvider,
      vscode.DebugConfigurationProviderTriggerKind.Dynamic,
    ),
    vscode.commands.registerCommand("tensorstep.debug", debugFile),
  );
}

/** The session's configuration, without the keys that VS Code adds for itself. */
export function ownConfiguration({ configuration }: vscode.DebugSession): vscode.DebugConfiguration {
  const keys = Object.entries(configuration).filter(([key]) => LAUNCH_KEYS.includes(key));
  return { type: DEBUG_TYPE, request: "launch", name: configuration.name, ...Object.fromEntries(keys) };
}
