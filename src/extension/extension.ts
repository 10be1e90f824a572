import type * as vscode from "vscode";
import { registerDefaultsOffer } from "./defaults-offer.js";
import { registerHovers } from "./hovers.js";
import { registerLanguageClient } from "./language-client.js";
import { registerLaunching } from "./launching.js";
import { registerWalkthrough } from "./walkthrough.js";

export function activate(context: vscode.ExtensionContext): void {
  registerLaunching(context);
  registerDefaultsOffer(context);
  registerHovers(context);
  registerWalkthrough(context);
  registerLanguageClient(context);
}
