import type { Tile, TileRequest } from "../../adapter/views/protocol.js";

/** Few enough that a fast scroll leaves no queue of tiles that are already out of sight. */
const MAX_IN_FLIGHT = 3;
const MAX_TILES = 256;

export interface Cells {
  readonly rows: number;
  readonly columns: number;
  readonly shades: readonly Uint8Array[];
  readonly bad?: Uint8Array;
  readonly texts?: readonly string[];
}

function bytesOf(base64: string): Uint8Array {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
}

/** The tiles that were used last. It fetches only what the latest frame wanted. */
export class TileCache {
  private readonly tiles = new Map<string, Cells>();
  private readonly inFlight = new Set<string>();
  private readonly failed = new Set<string>();
  private wanted: readonly TileRequest[] = [];

  constructor(
    private readonly fetch: (request: TileRequest) => Promise<Tile>,
    private readonly onArrival: (error?: unknown) => void,
  ) {}

  get(request: TileRequest): Cells | undefined {
    const key = JSON.stringify(request);
    const cells = this.tiles.get(key);
    if (cells && this.tiles.delete(key)) this.tiles.set(key, cells);
    return cells;
  }

  /** The most urgent first. */
  want(requests: readonly TileRequest[]): void {
    this.wanted = requests;
    for (const request of requests) {
      if (this.inFlight.size >= MAX_IN_FLIGHT) return;
      const key = JSON.stringify(request);
      if (!this.tiles.has(key) && !this.inFlight.has(key) && !this.failed.has(key)) void this.load(key, request);
    }
  }

  /** A tile that failed is not asked for again until this is called. */
  retry(): void {
    this.failed.clear();
  }

  private async load(key: string, request: TileRequest): Promise<void> {
    this.inFlight.add(key);
    try {
      const { shades, bad, ...rest } = await this.fetch(request);
      this.tiles.set(key, { ...rest, shades: shades.map(bytesOf), bad: bad ? bytesOf(bad) : undefined });
      // A very large window may want more than the usual limit at once.
      const limit = Math.max(MAX_TILES, 2 * this.wanted.length);
      for (const oldest of this.tiles.keys()) if (this.tiles.size > limit) this.tiles.delete(oldest);
      this.onArrival();
    } catch (error) {
      if (this.failed.size >= MAX_TILES) this.failed.clear();
      this.failed.add(key);
      this.onArrival(error);
    }
    this.inFlight.delete(key);
    this.want(this.wanted);
  }
}
