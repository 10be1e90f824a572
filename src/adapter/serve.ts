import { TensorStepSession } from "./session.js";

/** Serves one debug session on the standard streams. The process ends with the session. */
export function serveDebugging(): void {
  const session = new TensorStepSession();
  process.on("SIGTERM", () => session.shutdown());
  session.start(process.stdin, process.stdout);
}
