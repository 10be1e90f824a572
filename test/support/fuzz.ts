/** Feeds a parser mutated fixtures. TENSORSTEP_FUZZ_RUNS sets the inputs of each test, and TENSORSTEP_FUZZ_SEED which. */
import fc from "fast-check";
import { expect, test } from "vitest";
import { OpError, UserError } from "../../src/engine/support/errors.js";

/** Every fixture is small, so an input that takes this much has made a parser loop, or trust a size. */
const RUNAWAY = { cpuSeconds: 10, megabytes: 512 };

/** JavaScript's own complaints, which mean a missing check even inside one of our messages. */
const LEAKS =
  /did not expect|Cannot (read|set) propert|Cannot convert|Cannot destructure|is not (a function|iterable)|Invalid (typed )?array (buffer )?length|Invalid string length|call stack|outside (the|buffer) bounds|out of range\. It must|must be of type|\[object Object\]/;

const EDIT_COUNTS = [1, 1, 1, 2, 3];
const ODD_BYTES = [0, 1, 0x7f, 0x80, 0xff, ...Buffer.from("0123456789")];
const ODD_NUMBERS = ["0", "-1", "255", "65536", "2147483648", "9007199254740993", "1e400", "0.5", "9".repeat(30)];
const ODD_WORDS = [..."`'\"[](){}<>:,;.-=*/\\#^ \t\n\0é😀", "", "__proto__", "constructor", "None", ...ODD_NUMBERS];
const ODD_JSON = [null, true, 0, -1, 0.5, 2 ** 31, 1e300, "", "x", "__proto__", "\0", [], [null], [[]], {}, { a: 1 }];

class Mutator {
  /** The latest input, to show with a fault. */
  latest = "";
  private readonly numbers = fc.sample(fc.infiniteStream(fc.noBias(fc.nat()), { noHistory: true }), {
    seed: Number(process.env.TENSORSTEP_FUZZ_SEED ?? 1),
    numRuns: 1,
  })[0];

  below(limit: number) {
    return this.numbers.next().value % Math.max(1, limit);
  }

  pick<Item>(items: readonly Item[]) {
    return items[this.below(items.length)];
  }

  /** Most edits keep the length, since a message whose lengths are wrong is refused at its first field. */
  bytes(original: Uint8Array) {
    let bytes = Buffer.from(original);
    for (let edits = this.pick(EDIT_COUNTS); edits > 0; edits--) {
      const at = this.below(bytes.length);
      const byte = () => Buffer.of(this.below(2) ? this.below(256) : this.pick(ODD_BYTES));
      const kind = this.below(12);
      if (kind < 8) byte().copy(bytes, at);
      else if (kind === 8)
        Buffer.from(this.pick(["ffffff7f", "ffffffff07", "ffffffffffffffffff01"]), "hex").copy(bytes, at);
      else if (kind === 9) bytes.copyWithin(at, this.below(bytes.length), this.below(bytes.length));
      else bytes = Buffer.concat([bytes.subarray(0, at), byte(), bytes.subarray(at + this.pick([0, 2, 5, Infinity]))]);
    }
    this.latest = bytes.length > 200 ? `${bytes.length} bytes` : bytes.toString("hex");
    return bytes;
  }

  /** `words` are those of the language, to put in beside the usual odd ones. */
  text(original: string, words: readonly string[] = ODD_WORDS) {
    let text = original;
    for (let edits = this.pick(EDIT_COUNTS); edits > 0; edits--) {
      const [at, from] = [this.below(text.length + 1), this.below(text.length)];
      const [head, tail] = [text.slice(0, at), text.slice(at)];
      text = this.pick([
        () => head + this.pick(ODD_WORDS) + tail.slice(this.below(5)),
        () => head + this.pick(words) + tail.slice(this.below(5)),
        () => head + text.slice(from, from + this.below(40)) + tail,
        () => head + tail.replace(/\d+/, this.pick(ODD_NUMBERS)),
        () => head + tail.replace(/\b[a-z_]\w*/i, () => this.pick(words)),
      ])();
    }
    return (this.latest = text);
  }

  /** Still JSON, with one value replaced, removed or taken from elsewhere. */
  json(original: string) {
    const root = JSON.parse(original);
    const places = Object.keys(root).map((key) => [root, key]);
    for (const [parent, key] of places) {
      const value = parent[key];
      if (value && typeof value === "object") places.push(...Object.keys(value).map((inner) => [value, inner]));
    }
    const [[parent, key], [donor, donorKey]] = [this.pick(places), this.pick(places)];
    parent[key] = structuredClone(this.pick([this.pick(ODD_JSON), this.pick(ODD_JSON), donor[donorKey], undefined]));
    this.latest = `${key}: ${JSON.stringify(parent[key])}`;
    return JSON.stringify(root);
  }
}

type Attempt = (mutator: Mutator) => unknown;

/**
 * A test in which each attempt must end in a result or in one of our own errors. `share` is the number of inputs in CI.
 * One run lists every distinct fault.
 */
export function fuzzTest(name: string, share: number, prepare: () => Attempt | Promise<Attempt>) {
  const runs = Number(process.env.TENSORSTEP_FUZZ_RUNS ?? share);
  test(name, { timeout: 60_000 + 200 * runs }, async ({ annotate }) => {
    const [attempt, mutator, faults] = [await prepare(), new Mutator(), new Map<string, string>()];
    let refused = 0;
    for (let run = 0; run < runs; run++) {
      const note = (kind: string, detail = "") =>
        faults.has(kind) || faults.set(kind, `input ${run}: ${kind} ${detail}\n${mutator.latest.slice(0, 300)}`);
      const before = usage();
      try {
        await attempt(mutator);
      } catch (error) {
        const isOurs = error instanceof UserError || error instanceof OpError;
        if (isOurs && !LEAKS.test(error.message)) refused++;
        else note((LEAKS.exec(error.message)?.[0] ?? error.name) + /\n +at .*/.exec(error.stack), error.message);
      }
      const after = usage();
      for (const [what, limit] of Object.entries(RUNAWAY)) if (after[what] - before[what] > limit) note(what);
    }
    await annotate(`${runs} inputs, ${refused} refused`);
    expect([...faults.values()]).toEqual([]);
    // Otherwise the inputs did not get far, or were not damaged.
    expect(refused).toBeGreaterThan(0);
    expect(refused).toBeLessThan(runs);
  });
}

function usage() {
  const { userCPUTime, maxRSS } = process.resourceUsage();
  return { cpuSeconds: userCPUTime / 1e6, megabytes: maxRSS / 1024 };
}
