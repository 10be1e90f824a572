import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, describe, expect, it } from "vitest";
import { Editor } from "../../../support/editor.js";
import { tensorFlowPython } from "../../../support/real.js";
import { CLI, ROOT, tensorstep } from "../../../support/run.js";
import { soon } from "./project.js";
import { allStops, launch } from "./support.js";

const cwd = mkdtempSync(join(tmpdir(), "tensorstep-faults-"));
afterAll(() => rmSync(cwd, { recursive: true, force: true }));

function write(name: string, ...lines: string[]) {
  mkdirSync(dirname(join(cwd, name)), { recursive: true });
  writeFileSync(join(cwd, name), `${lines.join("\n")}\n`);
  return name;
}

const textOf = (name: string) => (existsSync(join(cwd, name)) ? readFileSync(join(cwd, name), "utf8") : "");

function isRunning(pid: number) {
  try {
    process.kill(pid, 0);
    return !existsSync("/proc") || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

it("says what is wrong with a launch", async () => {
  const program = write("empty.py");
  await expect(launch({ program, cwd, python: join(cwd, "nothing") })).rejects.toThrow(/no Python at .*--python/);
  await expect(launch({ program, cwd, env: { PATH: cwd } })).rejects.toThrow(/no Python on PATH/);
  await expect(launch({ program: "absent.py", cwd })).rejects.toThrow(/no script .*absent.py/);
  const graph = join(ROOT, "examples", "normalize.pbtxt");
  expect(tensorstep(["find", graph, "extra"]).stderr).toMatch(/Only a Python script takes arguments/);
  expect(tensorstep(["find", graph, "--capsule", join(cwd, "no")]).stderr).toMatch(/Only a step of a Python script/);
});

describe.skipIf(!tensorFlowPython())("faults", { timeout: 120_000 }, () => {
  const python = tensorFlowPython();

  it("heads the pop-up at a Python exception with its type", async () => {
    const program = join(cwd, write("raiser.py", "import tensorflow", "{}['absent']"));
    const editor = await Editor.debug({ program, python }, { filters: ["op_error"] });
    await editor.outcome();
    expect(await editor.ask("exceptionInfo", { threadId: 1 })).toMatchObject({ exceptionId: "KeyError" });
  });

  it("names a missing TensorFlow, and one whose internals have moved", async () => {
    const program = write("importer.py", "import tensorflow");
    write("hidden/sitecustomize.py", "import sys", "sys.path[:] = [p for p in sys.path if 'site-packages' not in p]");
    await expect(launch({ program, cwd, python, env: { PYTHONPATH: "hidden" } })).rejects.toThrow(/has no TensorFlow/);
    write("future/tensorflow/__init__.py", "__version__ = '9.0'");
    await expect(allStops({ program, cwd, python, env: { PYTHONPATH: "future" } })).rejects.toThrow(
      /cannot observe TensorFlow 9.0/,
    );
  });

  it("runs a module with its arguments and input, and passes its exit status on", () => {
    write("package/echo.py", "import sys", "print(sys.argv[1:], input())", "sys.exit(7)");
    const args = ["find", "-m", "package.echo", "--python", python, "--", "--json", "a b"];
    const { status, stdout } = tensorstep(args, { cwd, input: "typed\n" });
    expect(stdout).toContain("['--json', 'a b'] typed");
    expect(stdout).toContain("never imported TensorFlow");
    expect(status).toBe(7);
  });

  it("finds a NaN that a fused kernel hides, and saves it with --capsule", () => {
    const program = write(
      "hidden.py",
      "import tensorflow as tf",
      "@tf.function",
      "def layer(x):",
      "    roots = tf.sqrt(x)",
      "    return tf.nn.relu(tf.nn.bias_add(roots @ tf.ones([2, 2]), tf.ones([2])))",
      "layer(tf.constant([[-1.0, 1.0]]))",
    );
    const found = (...args: string[]) => JSON.parse(tensorstep(["find", ...args, "--json"], { cwd }).stdout);
    const culprit = { op: "Sqrt", line: 4, nan: 1 };
    expect(found(program, "--python", python, "--capsule", "saved")).toMatchObject({ culprit });
    expect(found("saved")).toMatchObject({ culprit });
    expect(found(program, "--python", python, "--capsule", "saved").error).toMatch(/already there/);
  });

  it.skipIf(process.platform === "win32")("runs a script as Python does, however it was saved", () => {
    const lines = [
      "import atexit, multiprocessing, pickle, sys",
      "class Café: pass",
      "def make(_): return Café()",
      "if __name__ == '__main__':",
      "    with multiprocessing.get_context('spawn').Pool(1) as pool: made, = pool.map(make, [0])",
      "    atexit.register(lambda: print(type(pickle.loads(pickle.dumps(made))).__name__, sys.stdout.mode))",
      "    raise KeyboardInterrupt",
    ].join("\r\n");
    const saved = { "é 1.py": `\ufeff${lines}`, "é 2.py": Buffer.from(`# coding: latin-1\r\n${lines}`, "latin1") };
    for (const [name, content] of Object.entries(saved)) {
      writeFileSync(join(cwd, name), content);
      const { status, stdout, stderr } = tensorstep(["find", name, "--python", python], { cwd });
      expect([status, stdout.split("\n")[0]]).toEqual([130, "Café w"]);
      expect(stderr.match(/File ".*"/g)).toEqual([expect.stringContaining(name)]);
    }
  });

  it.skipIf(process.platform === "win32")("lets a script finish after Ctrl+C", async () => {
    const program = write(
      "careful.py",
      "import time",
      "try: print('training', flush=True); time.sleep(100)",
      "except KeyboardInterrupt: time.sleep(0.2); print('saved'); exit(5)",
    );
    const find = spawn(process.execPath, [CLI, "find", program, "--python", python], { cwd });
    let shown = "";
    find.stdout.on("data", (text) => (shown += text));
    await soon(() => shown).toContain("training");
    find.kill("SIGINT");
    expect(await once(find, "close")).toEqual([5, null]);
    expect(shown).toContain("saved");
  });

  it.skipIf(process.platform === "win32")("says how a script died", async () => {
    const program = write("dies.py", "import os, signal", "os.kill(os.getpid(), signal.SIGKILL)");
    const { notices, exitCode } = await allStops({ program, cwd, python });
    expect([notices, exitCode]).toEqual([[expect.stringMatching(/ended by SIGKILL.*memory/)], 137]);
  });

  it.skipIf(process.platform === "win32")("leaves no process behind at Stop", async () => {
    const program = write(
      "parent.py",
      "import os, subprocess, sys, time",
      "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(100)'])",
      "print(os.getpid(), child.pid)",
      "time.sleep(100)",
    );
    const { backend, controller, seen } = await launch({ program, cwd, python });
    const running = controller.resume("continue");
    await soon(() => seen.stdout).toMatch(/\d+ \d+\n/);
    const pids = seen.stdout.split(" ").map(Number);
    expect(pids.map(isRunning)).toEqual([true, true]);
    await backend.close();
    expect(await running).toBeUndefined();
    await soon(() => pids.map(isRunning)).toEqual([false, false]);
  });

  it("lets training go on when the debugger detaches, or is killed at a stop", async () => {
    const program = write(
      "survivor.py",
      "import sys, tensorflow as tf",
      "log = tf.function(tf.math.log)",
      "for x in range(200): print(log(tf.constant(float(x % 2))))",
      "open(sys.argv[1], 'w').write('finished')",
      "print('last words')",
    );
    const debug = spawn(process.execPath, [CLI, "debug", program, "--python", python, "--", "killed"], {
      cwd,
      env: { ...process.env, TMPDIR: cwd, TEMP: cwd },
    });
    let shown = "";
    debug.stdout.on("data", (text) => (shown += text));
    debug.stdin.write("cont\n");

    const { backend, controller, seen } = await launch({ program, cwd, python, args: ["detached"] });
    expect((await controller.resume("continue"))?.reason).toBe("culprit");
    await soon(() => shown).toContain("made -Inf");
    expect([textOf("detached"), textOf("killed")]).toEqual(["", ""]);
    await backend.close(true);
    debug.kill("SIGKILL");
    await once(debug, "exit");
    await soon(() => [textOf("detached"), textOf("killed")]).toEqual(["finished", "finished"]);
    const named = /writes its output to (.*)\.$/.exec(seen.notices.at(-1)!)![1];
    for (const log of [
      named,
      join(
        cwd,
        readdirSync(cwd).find((name) => name.endsWith(".log"))!,
      ),
    ]) {
      await soon(() => readFileSync(log, "utf8")).toContain("last words");
      rmSync(log);
    }
  });
});
