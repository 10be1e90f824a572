import { Client, credentials } from "@grpc/grpc-js";
import { once } from "node:events";
import { describe, expect, it, onTestFinished } from "vitest";
import { EVENT_LISTENER } from "../../src/engine/grpc/service.js";
import { GrpcDebugWrapperSession, Session } from "../../src/library/index.js";
import { Editor } from "../support/editor.js";
import { constant, drainingTank, node, placeholder, textGraph } from "../support/graphs.js";
import { attach, freeAddresses } from "./support.js";

const gated = { watchFn: () => ({ debugOps: "DebugIdentity(gated_grpc=true)" }) };

async function streamTank(address: string, options = {}) {
  const session = await Session.open(drainingTank().config.program);
  await session.run(session.graph.initializers);
  return new GrpcDebugWrapperSession(session, address, options);
}

describe("attach", () => {
  it("steps through a gated run, holds it, and pauses while nothing comes", async () => {
    const editor = await attach({}, { stopOnEntry: true });
    const session = await streamTank(editor.address, gated);
    let hasEnded = false;
    const run = session.run("loss", { x: 1 }).then(() => (hasEnded = true));
    const seen = [await editor.outcome(), await editor.node()];
    for (let steps = 0; steps < 2; steps++) seen.push(await editor.move("next"), await editor.node());
    expect(seen).toEqual(["entry", "level", "step", "level/read", "step", "root"]);
    expect([await editor.evaluate("loss"), hasEnded]).toEqual([expect.stringContaining("not computed yet"), false]);

    await editor.ask("continue");
    await run;
    expect(await editor.move("pause")).toBe("pause");
    const next = session.run("drop");
    expect([await editor.move("next"), await editor.node()]).toEqual(["step", "drop"]);
    await editor.ask("disconnect");
    await next;
  });

  it.each([{}, gated])("blames an op whose NaN a failed check kept from arriving (%#)", async (options) => {
    const editor = await attach({ filters: ["culprit"] });
    const { text } = textGraph(
      placeholder("x"),
      node("log", "Log", ["x"]),
      node("check", "CheckNumerics", ["log"], { message: 's: "log"' }),
    );
    const session = new GrpcDebugWrapperSession(await Session.fromGraphDef(text), editor.address, options);
    await expect(session.run("check", { x: -1 })).rejects.toThrow(/check/);
    expect([await editor.outcome(), await editor.node()]).toEqual(["exception", "log"]);
    expect(editor.output).toContain("Run 0 ended before check ran");
  });

  it("joins a graph and strings that come in chunks", async () => {
    const editor = await attach({ nodes: [{ name: "words" }] });
    const { text } = textGraph(
      constant("weights", new Array(1_100_000).fill(2)),
      placeholder("words", undefined, "DT_STRING"),
    );
    const session = new GrpcDebugWrapperSession(await Session.fromGraphDef(text), editor.address);
    await session.run(["weights", "words"], { words: ["a".repeat(3e6), "b".repeat(3e6), "last"] });
    expect(await editor.outcome()).toBe("breakpoint");
    expect([await editor.evaluate("sum(weights)"), await editor.evaluate("words[2]")]).toEqual(["2200000", '"last"']);
  });

  it.each([
    [{ log_message: { message: "hello" } }, /not tfdbg's/],
    [{ graph_def: Buffer.from("1,cpu,1|5|2|") }, /no chunk 5 of 2/],
    [{ graph_def: Buffer.alloc(65 * 2 ** 20) }, /larger than max/],
  ])("closes a stream that it cannot take, and serves the next (%#)", async (event, message) => {
    const editor = await attach({ nodes: [{ name: "drop" }] });
    const client = new Client(editor.address, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
    onTestFinished(() => client.close());
    const { path, requestSerialize, responseDeserialize } = EVENT_LISTENER.SendEvents;
    const stream = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
    stream.write(event as never);
    expect((await once(stream, "error"))[0].message).toMatch(message);
    await (await streamTank(editor.address)).run("drop");
    expect(await editor.outcome()).toBe("breakpoint");
  });

  it("keeps its port and the program's graph over a restart", async () => {
    const port = Number((await freeAddresses(1))[0].split(":")[1]);
    const editor = await attach({ nodes: [{ name: "root", condition: "run == 0" }] }, { port, standInMinutes: 1 });
    const session = await streamTank(editor.address, gated);
    const first = session.run("loss", { x: 1 });
    expect(await editor.outcome()).toBe("breakpoint");
    await editor.ask("restart");
    await first;
    const second = session.run("loss", { x: 1 });
    expect([await editor.outcome(), await editor.node()]).toEqual(["breakpoint", "root"]);
    await editor.ask("continue");
    await second;
  });

  it("listens on loopback, and says what is wrong with a port", async () => {
    const { address, port } = await attach();
    expect(address).toBe(`127.0.0.1:${port}`);
    await expect(new Editor().ask("attach", { port })).rejects.toThrow(/Something else listens at/);
    await expect(new Editor().ask("attach", { port: "localhost:6064" })).rejects.toThrow(/"port" must be/);
    await expect(new Editor().ask("attach", { host: "localhost:6064" })).rejects.toThrow(/"host" must be/);
  });
});
