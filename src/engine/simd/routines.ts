/** A byte offset into the WebAssembly memory. */
export type Address = number;

/** What assembly/index.ts exports. Each routine is described where it is written. */
export interface Routines {
  scan(start: Address, count: number): number;
  settle(start: Address, count: number): number;

  packPanels(source: Address, rows: number, columns: number, out: Address): void;
  transpose(source: Address, rows: number, columns: number, out: Address): void;

  multiply(
    rows: Address,
    rowCount: number,
    runs: Address,
    runCount: number,
    runLength: number,
    panels: Address,
    columns: number,
    addend: Address,
    addendStride: number,
    low: number,
    high: number,
    out: Address,
  ): void;
}
