import * as vscode from "vscode";
import { DEBUG_TYPE } from "./launching.js";

/** The part of the Python extension's API that is used here. */
interface PythonApi {
  /** Until then it may not have made its choice. */
  readonly ready: Promise<void>;
  readonly environments: {
    getActiveEnvironmentPath(resource?: vscode.Uri): EnvironmentPath;
    resolveEnvironment(
      path: EnvironmentPath,
    ): Promise<{ readonly executable: { readonly uri?: vscode.Uri } } | undefined>;
  };
}

interface EnvironmentPath {
  readonly id: string;
  /** An interpreter, or an environment's folder. */
  readonly path: string;
}

async function chosenInterpreter(resource: vscode.Uri | undefined): Promise<string | undefined> {
  const api = await vscode.extensions.getExtension<PythonApi>("ms-python.python")?.activate();
  if (!api) return undefined;
  await api.ready;
  const active = api.environments.getActiveEnvironmentPath(resource);
  const resolved = (await api.environments.resolveEnvironment(active))?.executable.uri?.fsPath;
  // A choice that no longer exists gets the launch's message, rather than some other Python.
  return resolved ?? (active.id === "DEFAULT_PYTHON" ? undefined : active.path);
}

const provider: vscode.DebugConfigurationProvider = {
  async resolveDebugConfigurationWithSubstitutedVariables(folder, config) {
    if (!config.module && !/\.pyw?$/i.test(String(config.program))) return config;
    if (!vscode.workspace.isTrusted) {
      void vscode.window.showErrorMessage(
        "A script can do anything, so TensorStep runs one only in a trusted workspace.",
      );
      return undefined;
    }
    return { ...config, python: config.python ?? (await chosenInterpreter(folder?.uri).catch(() => undefined)) };
  },
};

export function registerPython(context: vscode.ExtensionContext): void {
  context.subscriptions.push(vscode.debug.registerDebugConfigurationProvider(DEBUG_TYPE, provider));
}
