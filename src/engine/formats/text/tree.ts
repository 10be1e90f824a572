/** Offsets into the text, in UTF-16 units. The end is exclusive. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

export interface Problem extends Span {
  readonly message: string;
}

/** A field with one value. `a: [1, 2]` is two entries that share their name. */
export type Entry = number;

/** The whole text, as a message without a name. */
export const ROOT: Entry = 0;

/** A `word` is a number, a bool or an enum name. A `missing` value has been reported as a problem. */
export type ValueKind = (typeof KINDS)[number];

const KINDS = ["message", "string", "word", "emptyList", "missing"] as const;
const IN_LIST = 8;

const [NAME_START, NAME_END, VALUE_START, VALUE_END, AFTER, FLAGS, COLUMNS] = [0, 1, 2, 3, 4, 5, 6];

/**
 * The syntax of a text proto. Entries are rows of one array, in the order of the text, since a graph has millions.
 * Values stay in the text until someone asks for them.
 */
export class TextTree {
  readonly problems: Problem[] = [];
  private rows = new Int32Array(64 * COLUMNS);
  private count = 0;

  constructor(readonly text: string) {}

  add(kind: ValueKind, name: Span, start: number, end: number, isInList: boolean): Entry {
    const row = this.count * COLUMNS;
    if (row === this.rows.length) {
      const filled = this.rows;
      this.rows = new Int32Array(row * 2);
      this.rows.set(filled);
    }
    const { rows } = this;
    rows[row + NAME_START] = name.start;
    rows[row + NAME_END] = name.end;
    rows[row + VALUE_START] = start;
    rows[row + VALUE_END] = end;
    rows[row + AFTER] = this.count + 1;
    rows[row + FLAGS] = KINDS.indexOf(kind) | (isInList ? IN_LIST : 0);
    return this.count++;
  }

  /** Makes the entries that were added since a message its descendants. */
  close(message: Entry, end: number): void {
    this.rows[message * COLUMNS + VALUE_END] = end;
    this.rows[message * COLUMNS + AFTER] = this.count;
  }

  kind(entry: Entry): ValueKind {
    return KINDS[this.rows[entry * COLUMNS + FLAGS] & ~IN_LIST];
  }

  isInList(entry: Entry): boolean {
    return (this.rows[entry * COLUMNS + FLAGS] & IN_LIST) !== 0;
  }

  name(entry: Entry): string {
    return this.text.slice(this.rows[entry * COLUMNS + NAME_START], this.rows[entry * COLUMNS + NAME_END]);
  }

  nameSpan(entry: Entry): Span {
    return { start: this.rows[entry * COLUMNS + NAME_START], end: this.rows[entry * COLUMNS + NAME_END] };
  }

  /** With its quotes or braces. */
  valueSpan(entry: Entry): Span {
    return { start: this.rows[entry * COLUMNS + VALUE_START], end: this.rows[entry * COLUMNS + VALUE_END] };
  }

  valueText(entry: Entry): string {
    return this.text.slice(this.rows[entry * COLUMNS + VALUE_START], this.rows[entry * COLUMNS + VALUE_END]);
  }

  /** The name and the value; only the value for an element of a list. */
  span(entry: Entry): Span {
    const start = this.rows[entry * COLUMNS + (this.isInList(entry) ? VALUE_START : NAME_START)];
    return { start, end: this.rows[entry * COLUMNS + VALUE_END] };
  }

  /** The first entry that is not this one or inside it. A message's first child is the entry that follows it. */
  after(entry: Entry): Entry {
    return this.rows[entry * COLUMNS + AFTER];
  }

  children(message: Entry, name?: string): Entry[] {
    const found: Entry[] = [];
    for (let child = message + 1, end = this.after(message); child < end; child = this.after(child)) {
      if (name === undefined || this.isNamed(child, name)) found.push(child);
    }
    return found;
  }

  child(message: Entry, name: string): Entry | undefined {
    for (let child = message + 1, end = this.after(message); child < end; child = this.after(child)) {
      if (this.isNamed(child, name)) return child;
    }
    return undefined;
  }

  /** The entries at the end of a path of field names. */
  descendants(message: Entry, ...path: readonly string[]): Entry[] {
    return path.reduce((entries, name) => entries.flatMap((entry) => this.children(entry, name)), [message]);
  }

  /** The entries that touch an offset, outermost first, without the root. */
  pathTo(offset: number): Entry[] {
    const path: Entry[] = [];
    for (let entry = ROOT + 1, end = this.count; entry < end;) {
      const span = this.span(entry);
      if (span.start > offset) break;
      if (span.end < offset) {
        entry = this.after(entry);
      } else {
        path.push(entry);
        end = this.after(entry++);
      }
    }
    return path;
  }

  private isNamed(entry: Entry, name: string): boolean {
    const start = this.rows[entry * COLUMNS + NAME_START];
    return this.rows[entry * COLUMNS + NAME_END] - start === name.length && this.text.startsWith(name, start);
  }
}
