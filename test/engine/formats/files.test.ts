import { mkdirSync, readdirSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { crc32c } from "../../../src/engine/formats/crc32c.js";
import { writeWholeFile } from "../../../src/engine/formats/drafts.js";
import { confine, readWholeFile } from "../../../src/engine/formats/files.js";
import { scratchFolder } from "../../support/graphs.js";
import { refusal } from "./support.js";

test("reading names the file's role and the cause", async () => {
  const folder = scratchFolder();
  const file = join(folder, "a");
  expect(await refusal(() => readWholeFile(file, "feed file"))).toContain(`feed file ${file}: there is no such file`);
  expect(await refusal(() => readWholeFile(folder, "feed file"))).toContain("it is a folder");
  writeFileSync(file, "");
  truncateSync(file, 3 * 2 ** 30);
  expect(await refusal(() => readWholeFile(file, "model"))).toContain("3 GiB, and the limit is 2 GiB");
});

describe("writing", () => {
  test("replaces a file through its link, and leaves nothing else", async () => {
    const folder = scratchFolder();
    writeFileSync(join(folder, "real"), "old");
    symlinkSync("real", join(folder, "link"));
    await writeWholeFile(join(folder, "link"), Buffer.from("new"));
    expect(readFileSync(join(folder, "real"), "utf8")).toBe("new");
    expect(readdirSync(folder)).toEqual(["link", "real"]);
  });

  test("that fails keeps the old file", async () => {
    const folder = scratchFolder();
    writeFileSync(join(folder, "out"), "old");
    async function* fillingDisk() {
      yield "half";
      throw Object.assign(new Error(), { code: "ENOSPC" });
    }
    expect(await refusal(() => writeWholeFile(join(folder, "out"), fillingDisk()))).toContain("the disk is full");
    expect(readFileSync(join(folder, "out"), "utf8")).toBe("old");
    expect(readdirSync(folder)).toEqual(["out"]);
  });

  test("into a missing folder is refused", async () => {
    expect(await refusal(() => writeWholeFile(join(scratchFolder(), "no", "out"), Buffer.of(1)))).toContain("no such");
  });
});

describe("confine", () => {
  function layout() {
    const root = scratchFolder();
    for (const name of ["model", "model2"]) mkdirSync(join(root, name));
    writeFileSync(join(root, "model2", "words"), "");
    symlinkSync(join(root, "model"), join(root, "alias"));
    symlinkSync(join(root, "model2"), join(root, "model", "away"));
    return { root, model: join(root, "model") };
  }

  test("allows what is inside, there or not, also through a link to the folder", () => {
    const { root, model } = layout();
    expect(confine("a/../..b", [model])).toBe(join(model, "..b"));
    expect(confine(join(root, "alias", "x"), [model])).toBe(join(model, "x"));
    expect(confine(join(model, "x"), [join(root, "alias")])).toBe(join(model, "x"));
  });

  test("refuses what is outside", async () => {
    const { root, model } = layout();
    expect(await refusal(() => confine("../model2/words", [model]))).toContain("is outside its folder");
    expect(await refusal(() => confine(join(root, "model2", "words"), [model]))).toContain("is outside its folder");
    expect(await refusal(() => confine("away/words", [model]))).toContain("links to a place outside");
  });
});

test("CRC-32C gives its check value, whole or in pieces", () => {
  const digits = Buffer.from("123456789");
  expect(crc32c(digits)).toBe(0xe3069283);
  expect(crc32c(digits.subarray(1), crc32c(digits.subarray(0, 1)))).toBe(0xe3069283);
});
