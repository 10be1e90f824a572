import * as vscode from "vscode";
import { dotEnvOf, hasTensorFlow, interpretersWithTensorFlow, selectedInterpreter } from "./interpreters.js";
import { asWritten, setKey } from "./launch-file.js";
import { DEBUG_TYPE, runsInPython, runsScript } from "./launching.js";
import { asLabel, showFailure } from "./notices.js";

const DEFAULT_PYTHON = process.platform === "win32" ? "python" : "python3";

type Folder = vscode.WorkspaceFolder | undefined;
type Config = vscode.DebugConfiguration;

/** `undefined` if the user cancels, and no `python` if they keep the one that they have. */
async function pickInterpreter(folder: Folder, config: Config): Promise<{ python?: string } | undefined> {
  const current = asLabel(config.python ?? DEFAULT_PYTHON);
  const browse = { label: "Choose an interpreter's file…", python: undefined };
  const rows = interpretersWithTensorFlow(folder, config).then((found) => [
    ...found.map((python) => ({ label: asLabel(vscode.workspace.asRelativePath(python, false)), python })),
    { ...browse, detail: found.length > 0 ? undefined : "None was found. To make one: pip install tensorflow" },
    { label: `Try ${current} all the same`, python: undefined },
  ]);
  const row = await vscode.window.showQuickPick(rows, {
    title: `TensorFlow was not found in ${current}`,
    placeHolder: "Choose a Python that has it. The choice is remembered for this folder.",
    ignoreFocusOut: true,
  });
  if (row?.label !== browse.label) return row;
  const [file] = (await vscode.window.showOpenDialog({ title: "Choose a Python that has TensorFlow" })) ?? [];
  return file && { python: file.fsPath };
}

/** The first that has TensorFlow of: the configuration's or else the Python extension's, the last pick, and a new pick. */
async function withInterpreter(folder: Folder, given: Config, memory: vscode.Memento): Promise<Config | undefined> {
  const python = given.python ?? (await selectedInterpreter(folder?.uri).catch(() => undefined));
  // A Keras file's configuration can be saved to launch.json, where no secret from `.env` belongs.
  const dotEnv = runsScript(given) ? await dotEnvOf(folder?.uri).catch(() => ({})) : {};
  const config = { ...given, python, env: { ...dotEnv, ...given.env } };
  if (await hasTensorFlow(python ?? DEFAULT_PYTHON, config)) return config;

  const key = `python ${folder?.uri.toString()}`;
  const isWritten = asWritten(folder, config)?.python !== undefined;
  const remembered = isWritten ? undefined : memory.get<string>(key);
  if (remembered && (await hasTensorFlow(remembered, config))) return { ...config, python: remembered };

  const picked = await pickInterpreter(folder, config);
  if (!picked?.python) return picked && config;
  if (folder && isWritten) await setKey(folder, config, "python", picked.python).catch(showFailure);
  else await memory.update(key, picked.python);
  return { ...config, python: picked.python };
}

export function registerPython(context: vscode.ExtensionContext): void {
  const provider: vscode.DebugConfigurationProvider = {
    resolveDebugConfigurationWithSubstitutedVariables(folder, config) {
      if (!runsInPython(config)) return config;
      if (vscode.workspace.isTrusted) return withInterpreter(folder, config, context.workspaceState);
      showFailure("A script can do anything, so TensorStep runs one only in a trusted workspace.");
      return undefined;
    },
  };
  context.subscriptions.push(vscode.debug.registerDebugConfigurationProvider(DEBUG_TYPE, provider));
}
