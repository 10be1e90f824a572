import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import wavefile from "wavefile";
import { DataFile } from "../../../src/engine/backends/embedded/data/file.js";
import { loadJob } from "../../../src/engine/backends/embedded/job.js";
import { encodePng } from "../../../src/engine/formats/data/image.js";
import { encodeNpy } from "../../../src/engine/formats/npy.js";
import { encodeNpz } from "../../../src/engine/formats/npz.js";
import { UserError } from "../../../src/engine/support/errors.js";
import { formatElements } from "../../../src/engine/tensor/format.js";
import { Tensor } from "../../../src/engine/tensor/tensor.js";
import { node, placeholder, scratchFile, scratchFolder, textGraph } from "../../support/graphs.js";
import { ROOT } from "../../support/run.js";
import { refusal } from "../formats/support.js";

type Content = string | Uint8Array;
type Inputs = Record<string, [shape?: number[], type?: string]>;

const sample = (name: string) => readFileSync(join(ROOT, "test", "fixtures", "data", "feeds", name));
const npz = (arrays: Record<string, Tensor>) => encodeNpz(new Map(Object.entries(arrays)));

/** What each input gets, and what the user is told. */
async function feed(inputs: Inputs, feeds: string | Record<string, unknown>, files: Record<string, Content> = {}) {
  const cwd = scratchFolder();
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
  const { program } = textGraph(
    ...Object.entries(inputs).flatMap(([name, spec]) => [
      placeholder(name, ...spec),
      node(`${name}_out`, "Identity", [name]),
    ]),
  );
  const job = await loadJob({ program, feeds, cwd });
  const values = Object.fromEntries(
    [...job.feeds].map(([name, tensor]) => [name.replace(":0", ""), formatElements(tensor)]),
  );
  return { values, said: job.defaults.fittedFeeds?.join("\n") ?? "", tensors: job.feeds };
}

const fromFile = (content: Content, shape?: number[], option = "", type?: string) =>
  feed({ x: [shape, type] }, { x: `data${option}` }, { data: content });

describe("a table", () => {
  it.each([
    ["clean", "1.5,2\n-3,1000.25\n"],
    ["with a header", "a,b\n1.5,2\n-3,1000.25"],
    ["from Excel", '\ufeffsep=;\r\n"a";"b"\r\n1,5;2\r\n-3;1.000,25\r\n'],
    ["with tabs and old line ends", "a\tb\r1.5\t2\r-3\t1000.25\r"],
    ["under a title", "Sales, by shop\nExported;2024\n\na;b\n1.5;2\n-3;1000.25\n"],
    ["under a title, with no header", "Measurements\n\n1.5,2\n-3,1000.25\n"],
    ["with empty rows and columns", ",,,\n,a,b,\n,1.5,2,\n,,,\n\n,-3,1000.25,\n,,,\n"],
    ["with spaces and quotes", 'a, b\n 1.5 ,"2"\n−3,"1,000.25"\n'],
    ["from pandas", ",a,b\n0,1.5,2\n1,-3,1000.25\n"],
    ["from pandas, with unnamed columns", ",0,1\n0,1.5,2\n1,-3,1000.25\n"],
    ["from NumPy", "# a b\n1.5e+00  2.0e+00\n-3.0e+00 1.00025e+03\n"],
  ])("%s gives the same rows", async (_, text) => {
    expect((await fromFile(text, [-1, 2])).values.x).toBe("[[1.5, 2], [-3, 1000.25]]");
  });

  it("takes the shape of the input", async () => {
    expect((await fromFile("v\n1\n2\n", [-1])).values.x).toBe("[1, 2]");
    expect((await fromFile("1,2,3,4\n", [-1, 2, 2])).values.x).toBe("[[[1, 2], [3, 4]]]");
    expect((await fromFile("1,2\n3,4\n5,6\n", [-1, 3, 2])).values.x).toBe("[[[1, 2], [3, 4], [5, 6]]]");
    expect((await fromFile("id\n9007199254740993\n", [-1], "", "DT_INT64")).values.x).toBe("[9007199254740993]");
  });

  it("gives the columns that are picked", async () => {
    const text = "name,Age,b,c\nann,1,2,3\nbo,4,5,6\n";
    expect((await fromFile(text, [-1, 2], "#c,age")).values.x).toBe("[[3, 1], [6, 4]]");
    expect((await fromFile(text, [-1, 3], "#2..c")).values.x).toBe("[[1, 2, 3], [4, 5, 6]]");
    expect((await fromFile(text, [-1], "#name", "DT_STRING")).values.x).toBe('["ann", "bo"]');
    const { values } = await feed({ name: [[-1, 1], "DT_STRING"], c: [[-1]] }, "t.csv", { "t.csv": text });
    expect(values).toEqual({ name: '[["ann"], ["bo"]]', c: "[3, 6]" });
  });

  it("says that missing values are NaN", async () => {
    const { values, said } = await fromFile("a,b\n1,\nNA,4\n5,6\n", [-1, 2]);
    expect(values.x).toBe("[[1, NaN], [NaN, 4], [5, 6]]");
    expect(said).toContain("missing values are NaN, in 2 rows from line 2");
  });

  it.each([
    ["a,b\n1,2\n3,x\n5,6\n", 'Line 3 has "x" in the column "b"'],
    ["1,x\n3,4\n5,6\n", 'Line 1 has "x" in the column 2'],
    ["1,2\n3\n5,6\n", "Line 2 has 1 cell, and line 1 has 2"],
    ["1,234;2\n3;4\n", 'Line 1 has "1,234", where the comma may mark decimals or thousands'],
    ["a,b,c\n1,2,3\n", '1 row and 3 columns ("a", "b" and "c"). Pick columns'],
    ["a,b\n", "no rows of data"],
    ["[[1, 2]]", "It is JSON"],
    [Buffer.from("\ufeff1,2\n", "utf16le"), "UTF-16"],
    [Buffer.from("größe,b\n1,2\n", "latin1"), "Save it as UTF-8"],
  ])("is refused by its fault: %#", async (text, message) => {
    expect(await refusal(() => fromFile(text, [-1, 2]))).toContain(message);
  });
});

describe("an image", () => {
  const png = encodePng(1, 2, Uint8Array.of(255, 0, 0, 255, 10, 10, 10, 255));

  it("is described with all that was done to it", async () => {
    const { values, said } = await fromFile(png, [-1, 1, 4, 1]);
    expect(values.x).toBe("[[[[76], [59.5], [26.5], [10]]]]");
    expect(said).toMatch(
      /PNG image, 2 wide and 1 high, RGB; converted to grey; resized .* batch axis; values from 0 to 255/,
    );
  });

  it.each([
    [[-1, 784], "", "does not say what size"],
    [[-1, 8, 8, 16], "", "not the shape of an image"],
    [[-1, 1, 2, 3], "#small", "a range of values"],
  ])("is refused for %j%s", async (shape, option, message) => {
    expect(await refusal(() => fromFile(png, shape, option))).toContain(message);
  });

  it("is refused by its header if it is too large", async () => {
    const huge = Buffer.from(png).fill(0x7f, 16, 20);
    expect(await refusal(() => fromFile(huge))).toContain("the limit is 2^26 pixels");
  });
});

describe("a quantized input", () => {
  it("takes a table as real values, though they are whole", async () => {
    const file = await DataFile.open(scratchFile("rows.csv", "1,2\n"), "feed");
    const spec = {
      dtype: "int8",
      shape: [1, 2],
      quantization: { dtype: "int8", scales: [0.5], zeroPoints: [0], axis: 0 },
    } as const;
    expect((await file.fit("x", spec)).tensor).toEqual(Tensor.of("float32", [1, 2], [1, 2]));
  });
});

describe("a WAV file", () => {
  const wav = (depth: string, samples: number[]) => {
    const file = new wavefile.WaveFile();
    file.fromScratch(1, 8000, depth, samples);
    return file.toBuffer();
  };

  it.each([
    ["8", [192, 0]],
    ["16", [2 ** 14, -(2 ** 15)]],
    ["24", [2 ** 22, -(2 ** 23)]],
    ["32", [2 ** 30, -(2 ** 31)]],
    ["32f", [0.5, -1]],
  ])("of %s bits gives values from -1 to 1", async (depth, samples) => {
    expect((await fromFile(wav(depth, samples), [-1, 2, 1])).values.x).toBe("[[[0.5], [-1]]]");
  });

  it("is resampled only on request", async () => {
    const tone = (rate: number) => Array.from({ length: rate / 10 }, (_, at) => Math.sin((200 * Math.PI * at) / rate));
    const file = wav("32f", tone(8000));
    expect((await fromFile(file, [-1])).said).toContain("at 8000 Hz; not resampled");
    const samples = (await fromFile(file, [-1], "#16000Hz")).tensors.get("x:0")!.toNumbers();
    expect(samples).toHaveLength(1600);
    for (const at of [400, 820, 1240]) expect(samples[at]).toBeCloseTo(tone(16_000)[at], 1);
  });
});

describe("a cut or damaged file", () => {
  it.each(["photo.png", "photo.jpg", "clip.wav"])("%s is refused, or read if it still can be", async (name) => {
    const bytes = sample(name);
    for (const length of [14, 50, bytes.length - 30])
      expect(await refusal(() => fromFile(bytes.subarray(0, length)))).toContain("damaged or cut short");
    const damage = fc.tuple(fc.nat(Math.min(200, bytes.length - 1)), fc.nat(255));
    await fc.assert(
      fc.asyncProperty(damage, async ([at, byte]) => {
        const result = await fromFile(bytes.with(at, byte)).catch((error) => error);
        expect(result instanceof UserError || result.tensors.size === 1).toBe(true);
      }),
      { seed: 1, numRuns: 25 },
    );
  });

  it.each([
    ["data.npz", undefined],
    ["data.npy", undefined],
    ["data.csv", undefined],
    ["photo.png", "DT_STRING"],
  ])("that Git LFS did not fetch is named so, as %s", async (name, type) => {
    const files = { [name]: "version https://git-lfs.github.com/spec/v1\nsize 12\n" };
    for (const feeds of [name, { x: name }])
      expect(await refusal(() => feed({ x: [[], type] }, feeds, files))).toContain("git lfs pull");
  });

  it("of a kind with no decoder is named", async () => {
    expect(await refusal(() => fromFile("RIFF....WEBPVP8 "))).toContain("a WebP image. Save it as PNG or JPEG.");
    expect(await refusal(() => fromFile(""))).toContain("empty");
  });
});

describe("arrays", () => {
  const [pair, triple] = [Tensor.of("float64", [1, 2]), Tensor.of("float64", [3, 4, 5], [1, 3])];

  it("feed the only input from a lone .npy file, with a batch axis if it lacks one", async () => {
    const { values, said } = await feed({ x: [[-1, 2]] }, "a.npy", { "a.npy": encodeNpy(pair) });
    expect([values.x, said]).toEqual(["[[1, 2]]", "x: float32[1,2] from a.npy: added a batch axis"]);
  });

  it("with no names go to the inputs whose shapes they alone fit", async () => {
    const files = { "a.npz": npz({ arr_0: triple, arr_1: pair }) };
    expect((await feed({ a: [[2]], b: [[-1, 3]] }, "a.npz", files)).values).toEqual({ a: "[1, 2]", b: "[[3, 4, 5]]" });
    expect((await feed({ a: [] }, { a: "a.npz#arr_1" }, files)).values).toEqual({ a: "[1, 2]" });
    expect(await refusal(() => feed({ a: [], b: [] }, "a.npz", files))).toContain("--feed a=a.npz#arr_0");
  });

  it("are refused where one is given for two inputs", async () => {
    const files = { "a.npy": encodeNpy(pair) };
    expect(await refusal(() => feed({ a: [[2]], b: [[2]] }, "a.npy", files))).toContain(
      "a (float32[2]) and b (float32[2])",
    );
  });
});

describe("a string input", () => {
  const given = async (value: unknown, shape: number[] = []) =>
    (await feed({ x: [shape, "DT_STRING"] }, { x: value }, { "note #1.txt": "a,b\n" })).values.x;

  it("takes a file's bytes, and other text as it is", async () => {
    expect(await given("note #1.txt", [-1])).toBe('["a,b\\x0a"]');
    expect(await given("a fine film")).toBe('"a fine film"');
    expect(await given(["note #1.txt"])).toBe('"note #1.txt"');
  });

  it("does not take a mistyped path for text", async () => {
    expect(await refusal(() => given("phot.png"))).toContain("no such file");
  });
});
