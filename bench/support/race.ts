/** Does the work a number of times over, from the same inputs, keeping no result. */
export type Contender = (times: number) => unknown;

/** Milliseconds for doing the work once, in each round. */
export type Laps = readonly number[];

const WARM_UP_MS = 400;
/** A turn is long enough to pay for its own garbage. */
const TURN_MS = 120;
const ROUNDS = 11;

let childrenCpuTime = 0;

/** For a contender in another process, to say how many milliseconds of CPU time its turn took. */
export function countCpuTime(milliseconds: number): void {
  childrenCpuTime += milliseconds;
}

function cpuTime(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000 + childrenCpuTime;
}

/** CPU time is steadier on a busy machine. It also counts the collector's and the compiler's threads. */
const now = process.env.BENCH_CLOCK === "cpu" ? cpuTime : () => performance.now();

async function timed(contender: Contender, times: number): Promise<number> {
  const start = now();
  await contender(times);
  return (now() - start) / times;
}

/** Runs a contender until it has been optimised, and says how many times make one turn. */
export async function warmUp(contender: Contender, warmUpMs = WARM_UP_MS): Promise<number> {
  let times = 1;
  for (const end = now() + warmUpMs; now() < end;) {
    times = Math.ceil(Math.min(4 * times, TURN_MS / (await timed(contender, times))));
  }
  return times;
}

/** Times the contenders in turns, so that a busy machine slows them all alike. */
export async function race<Name extends string>(
  contenders: Record<Name, Contender>,
  rounds = ROUNDS,
  warmUpMs = WARM_UP_MS,
): Promise<Record<Name, Laps>> {
  const entries = [];
  for (const [name, contender] of Object.entries<Contender>(contenders)) {
    entries.push({ name, contender, times: await warmUp(contender, warmUpMs), laps: [] as number[] });
  }
  for (let round = 0; round < rounds; round++) {
    for (const { contender, times, laps } of round % 2 ? entries.toReversed() : entries)
      laps.push(await timed(contender, times));
  }
  return Object.fromEntries(entries.map(({ name, laps }) => [name, laps as Laps])) as Record<Name, Laps>;
}

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

/** The median, over the rounds, of one contender's time divided by another's. */
export function ratio(ours: Laps, theirs: Laps): string {
  return `${median(ours.map((lap, round) => lap / theirs[round])).toFixed(2)}×`;
}

export function milliseconds(laps: Laps): string {
  return `${Number(median(laps).toPrecision(3))} ms`;
}

/** Prints a Markdown table, ready for docs/performance.md. */
export function printTable(rows: readonly Record<string, string>[]): void {
  const headings = Object.keys(rows[0]);
  const widths = headings.map((heading) => Math.max(heading.length, ...rows.map((row) => row[heading].length)));
  const lines = [headings, widths.map((width) => "-".repeat(width)), ...rows.map((row) => Object.values(row))];
  for (const cells of lines) console.log(`| ${cells.map((cell, i) => cell.padEnd(widths[i])).join(" | ")} |`);
}

/** Throws unless both sides computed the same, to within float32's rounding over a deep network. */
export function requireAgreement(label: string, ours: ArrayLike<number>, theirs: ArrayLike<number>): void {
  if (ours.length !== theirs.length)
    throw new Error(`${label} has ${ours.length} elements, and the peer's ${theirs.length}`);
  const scale = Array.from(theirs).reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);
  for (let i = 0; i < ours.length; i++) {
    if (!(Math.abs(ours[i] - theirs[i]) <= 1e-3 * Math.abs(theirs[i]) + 1e-4 * scale)) {
      throw new Error(`${label}[${i}] is ${ours[i]}, and the peer's ${theirs[i]}`);
    }
  }
}
