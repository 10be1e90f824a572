import { describe, expect, it } from "vitest";
import { Channel } from "../../src/webview/shared/channel.js";

function connect(handlers) {
  const host = new Channel((message) => void page.receive(structuredClone(message)), handlers);
  const page = new Channel((message) => void host.receive(structuredClone(message)), {});
  return page;
}

describe("the channel between host and page", () => {
  it("matches replies to requests, in whatever order they come", async () => {
    const held = [];
    const page = connect({ double: (n) => new Promise((resolve) => held.push(() => resolve(2 * n))) });
    const replies = Promise.all([page.ask("double", 1), page.ask("double", 2)]);
    held.reverse().forEach((release) => release());
    expect(await replies).toEqual([2, 4]);
  });

  it("leaves nobody waiting once it is closed", async () => {
    const page = connect({ never: () => new Promise(() => {}) });
    const waiting = page.ask("never");
    page.close(new Error("The graph was closed."));
    for (const reply of [waiting, page.ask("never")]) await expect(reply).rejects.toThrow("The graph was closed.");
  });

  it("replies with an error when a handler throws or is missing", async () => {
    const page = connect({ fail: () => Promise.reject(new Error("The program has ended.")) });
    await expect(page.ask("fail")).rejects.toThrow("The program has ended.");
    await expect(page.ask("toString")).rejects.toThrow('There is no request named "toString".');
  });
});
