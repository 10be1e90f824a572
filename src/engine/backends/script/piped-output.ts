import { spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { tmpdir } from "node:os";
import type { Readable } from "node:stream";
import type { Output } from "../../debuggee/launch.js";
import { RedrawnLines } from "./redrawn-lines.js";

/** One of a script's standard streams, where it is shown in a console and not inherited. */
export class PipedOutput {
  readonly closed: Promise<unknown>;
  private waitsForReader = true;

  constructor(
    private readonly stream: Readable,
    name: "stdout" | "stderr",
    output: Output,
  ) {
    const lines = new RedrawnLines((text) => output.program(text, name));
    this.closed = new Promise((resolve) => stream.on("close", () => resolve(lines.flush())));
    stream.setEncoding("utf8").on("data", (text: string) => {
      lines.write(text);
      if (!this.waitsForReader || !output.sink?.writableNeedDrain) return;
      stream.pause();
      output.sink.once("drain", () => stream.resume());
    });
  }

  /** For the last of it, once the script has ended. */
  readRest(): void {
    this.waitsForReader = false;
    this.stream.resume();
  }

  /** Whatever still writes to the pipe would die with its reader. So a small process copies the rest to `log`. */
  handOver(log: string): void {
    if (this.stream.destroyed) return;
    try {
      const file = openSync(log, "a", 0o600);
      const copier = spawn(process.execPath, ["-e", "process.stdin.pipe(process.stdout)"], {
        stdio: [this.stream, file, "ignore"],
        env: { ...process.env, ELECTRON_RUN_AS_NODE: "1" },
        cwd: tmpdir(),
        detached: true,
        windowsHide: true,
      });
      copier.on("error", () => {}).unref();
      closeSync(file);
    } catch {
      // With no log to write to, the script's own process still guards its output.
    }
    this.stream.destroy();
  }
}
