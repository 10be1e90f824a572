import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { onlyOnce } from "../engine/debuggee/launch-values.js";
import { seemsUnderNohup } from "../engine/support/hang-up.js";
import { explain } from "../engine/support/errors.js";
import { claimProcess } from "../engine/simd/process.js";
import { flagReader, withLaunchFlags } from "./flags.js";
import { EXIT, printError, printJson } from "./terminal.js";

const PROGRAM = "a Python script or notebook, a model file or folder, a dump or a capsule";
const JSON_HELP = "print one JSON document, and nothing else, on standard output";

/** Each command's code is loaded only when it runs, which keeps the start fast. */
function action<Args extends unknown[]>(load: () => Promise<(...args: Args) => Promise<number>>) {
  return async (...args: Args): Promise<void> => {
    process.exitCode = await (await load())(...args);
  };
}

const cli = new Command("tensorstep")
  .description("A debugger for TensorFlow and Keras. It finds the op that made the NaN.")
  .version(manifest.version)
  .showHelpAfterError("Add --help to see the options.")
  .addHelpText(
    "afterAll",
    "\nExit status: 0 if all is well, 1 if the program has a culprit or an op failed,\n2 if the job could not be done.",
  )
  .exitOverride();

withLaunchFlags(cli.command("find").description("report the op that made the Inf or NaN, or the op that failed"))
  .argument("<program>", PROGRAM)
  .option("--report <file.html>", "save the verdict, with plots of a script's training", flagReader(onlyOnce))
  .option("--capsule <folder>", "save a script's failing step, to open later with no Python", flagReader(onlyOnce))
  .option("--json", JSON_HELP)
  .action(action(async () => (await import("./find.js")).find));

withLaunchFlags(cli.command("run").description("run a program, and show or save the last run's fetches"))
  .argument("<program>", PROGRAM)
  .option("--out <file.npz>", "save the fetches, keyed as they were typed", flagReader(onlyOnce))
  .option("--json", JSON_HELP)
  .action(action(async () => (await import("./run.js")).run));

withLaunchFlags(cli.command("debug").description("debug a program at a prompt, or by commands from a pipe"))
  .argument("<program>", PROGRAM)
  .action(action(async () => (await import("./debug.js")).debug));

withLaunchFlags(
  cli.command("diff").description("run two programs on the same feeds, and report the first tensor that differs"),
)
  .argument("<a>", "a model or a dump")
  .argument("<b>", "the model or dump to hold it against")
  .option("--json", JSON_HELP)
  .action(action(async () => (await import("./diff.js")).diff));

cli
  .command("info")
  .description("say what a file is: its format, inputs, outputs, signatures and unsupported ops")
  .argument("<program>", "a model file or folder, or a dump")
  .option("--checkpoint <path>", "the checkpoint that goes with it", flagReader(onlyOnce))
  .option("--json", JSON_HELP)
  .action(action(async () => (await import("./info.js")).info));

cli
  .command("lsp")
  .description("serve .pbtxt graphs to an editor, by the Language Server Protocol on the standard streams")
  .option("--stdio", "use the standard streams, as it always does")
  .option("--clientProcessId <id>", "end when this process does")
  .action(async () => (await import("../language/server.js")).serveLanguage());

cli
  .command("dap")
  .description("serve the Debug Adapter Protocol on the standard streams, for an editor")
  .action(async () => (await import("../adapter/serve.js")).serveDebugging());

cli
  .command("kernel", { hidden: true })
  .description("watch the notebook's kernel that started this process")
  .action(action(async () => (await import("./kernel.js")).serveKernel));

cli
  .command("stand-in <host> <port> <seconds>", { hidden: true })
  .description("let an attached program go on once its debugger has gone")
  .action(async (host: string, port: string, seconds: string) =>
    (await import("../engine/backends/attach/stand-in.js")).standIn({ host, port: Number(port) }, Number(seconds)),
  );

claimProcess();

// With no listener, Node.js would open its inspector's port.
process.on("SIGUSR1", () => {});
if (seemsUnderNohup()) process.on("SIGHUP", () => {});
process.stderr.on("error", () => {});

// A reader that has seen enough, such as `head`, closes the pipe.
process.stdout.on("error", (error: NodeJS.ErrnoException) =>
  process.exit(error.code === "EPIPE" ? process.exitCode : EXIT.couldNotDoJob),
);

// Left to guess, commander misreads the arguments under VS Code's own Node.js, which is Electron.
cli.parseAsync(process.argv).catch((error: unknown) => {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.fine : EXIT.couldNotDoJob;
  } else {
    const message = explain(error);
    printError(message);
    if (process.argv.includes("--json")) printJson({ error: message });
    process.exitCode = EXIT.couldNotDoJob;
  }
});
