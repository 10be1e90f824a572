import * as vscode from "vscode";
import { DEBUG_TYPE } from "./launching.js";

/** The part of the Python extension's API that is used here. */
interface PythonApi {
  readonly environments: {
    getActiveEnvironmentPath(resource?: vscode.Uri): { readonly path: string };
    resolveEnvironment(path: string): Promise<{ readonly executable: { readonly uri?: vscode.Uri } } | undefined>;
  };
}

async function chosenInterpreter(resource: vscode.Uri | undefined): Promise<string | undefined> {
  const api = await vscode.extensions.getExtension<PythonApi>("ms-python.python")?.activate();
  // The active path may be an environment's folder.
  const environment = await api?.environments.resolveEnvironment(
    api.environments.getActiveEnvironmentPath(resource).path,
  );
  return environment?.executable.uri?.fsPath;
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
