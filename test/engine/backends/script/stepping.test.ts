import { execFile } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { describe, expect, it, onTestFinished } from "vitest";
import { scratchFolder } from "../../../support/graphs.js";
import { tensorFlowPython } from "../../../support/real.js";
import { CLI, tensorstep } from "../../../support/run.js";
import { launch, lineWith, script } from "./support.js";

async function freeAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

describe.skipIf(!tensorFlowPython())("a running script", { timeout: 120_000 }, () => {
  const python = tensorFlowPython();

  it("stops at Python lines on every execution, and steps", async () => {
    const source = script("stepping.py");
    const line = (text: string) => lineWith("stepping.py", text);
    const on = (text: string, options = {}) => ({ target: { source, line: line(text) }, ...options });
    const { backend, controller, seen, look, evaluate } = await launch({ program: source, python });
    onTestFinished(() => backend.close());
    const next = async (motion: "continue" | "over" | "out" = "continue") => look(await controller.resume(motion));

    controller.breakpoints.set("file", [on("halved =")]);
    const first = await controller.resume("continue");
    expect(await look(first)).toMatchObject({ run: 0, outputs: ["0"] });
    expect(first?.event).toMatchObject({ node: { op: "RealDiv" }, line: { first: line("halved =") } });

    // The function has been traced, and has run, by now.
    const [inLoop, idle] = controller.breakpoints.set("file", [on("x * 2.0"), on("makes no op")]);
    expect(await next()).toMatchObject({ run: 1, iteration: 0, inputs: ["1", "2"], outputs: ["2"] });
    expect(await next()).toMatchObject({ run: 1, iteration: 1, outputs: ["4"] });
    expect(await evaluate(await controller.resume("continue"), "label")).toBe('"makes no op"');
    expect([inLoop.problem, idle.problem]).toEqual([undefined, undefined]);

    controller.breakpoints.set("file", [
      on("tf.square", { condition: "out > 100" }),
      on("x * 2.0", { logMessage: "{run}: {x}" }),
    ]);
    const stop = await controller.resume("continue");
    expect(await look(stop)).toMatchObject({ run: 3, outputs: ["144"], variables: { total: "80" } });
    expect(await evaluate(stop, "total + out")).toBe("224");
    expect(seen.logs).toEqual(["2: 4", "2: 8", "3: 6", "3: 12"]);
    expect(await next("over")).toMatchObject({
      place: `AssignAddVariableOp:${line("assign_add")}`,
      variables: { total: "224" },
    });

    controller.breakpoints.set("file", []);
    expect((await controller.resume("out", "op"))?.event).toMatchObject({ kind: "runEnd", run: 3 });
    controller.breakpoints.set("data", [{ target: { variable: "total" } }]);
    expect(await next()).toMatchObject({ reason: "data breakpoint", run: 4, variables: { total: "480" } });
    expect(await controller.resume("continue")).toBeUndefined();
    expect(seen.stdout).toBe("total 480.0\n");
    expect([backend.process?.exitCode, seen.notices]).toEqual([0, []]);
  });

  it("ends each run once, and has the console's history and capsule", () => {
    const cwd = scratchFolder();
    const runs = "run\n".repeat(3);
    const input = `${runs}history \`output 0\`\ncapsule "my step"\ncapsule "my step"\n${runs}exit\n`;
    const { stdout, stderr } = tensorstep(["debug", script("stepping.py"), "--python", python], { cwd, input });
    expect(stdout.match(/end of run \d/gi)?.map((text) => text.at(-1))).toEqual([..."012345"]);
    expect(stdout).toMatch(/^ +2 +64 +64 +64 +0$/m);
    expect(stdout + stderr).toMatch(/Saved the step in .*my step[^]*already there/);
    expect(tensorstep(["run", "my step"], { cwd }).stdout).toMatch(/\b64\b/);
  });

  it("launches each worker of a MultiWorkerMirroredStrategy with find", async () => {
    const cluster = { worker: [await freeAddress(), await freeAddress()] };
    const find = (index: number) =>
      new Promise((resolve) => {
        const env = { ...process.env, TF_CONFIG: JSON.stringify({ cluster, task: { type: "worker", index } }) };
        const args = [CLI, "find", script("workers.py"), "--python", python, "--json"];
        execFile(process.execPath, args, { env, timeout: 90_000 }, (_, stdout) => resolve(JSON.parse(stdout)));
      });
    expect(await Promise.all([find(0), find(1)])).toMatchObject([
      { culprit: { op: "CollectiveReduceV2" }, notes: ["It came from another worker or replica."] },
      { culprit: { op: "Log", line: lineWith("workers.py", "tf.math.log") } },
    ]);
  });
});
