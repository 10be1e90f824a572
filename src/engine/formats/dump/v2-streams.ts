/** The two large files of a Debugger V2 file set: what ran eagerly, and what ran inside graphs. */
import protobuf from "protobufjs";
import { numberOf } from "../../graph/messages.js";
import { absent, isBad, NOT_RECORDED, type Summary, type Value } from "../../tensor/value.js";
import { BytePattern } from "./byte-pattern.js";
import type { RecordReader } from "./records.js";
import { type FileSet, keptLocation, MAX_OUTPUTS, type Probe, type TracedGraph, type V2Dump } from "./v2-dump.js";
import { type DebugEventMessage, decodeDebugEvent, timeOf } from "./v2-messages.js";
import { FLOAT64, MODES, summaryAt, tellingEntriesOf, valueIn } from "./v2-values.js";

export interface Trace {
  readonly probe: Probe;
  /** In seconds. */
  readonly time: number;
  readonly offset: number;
  /** If so, its value is a summary that shows no Inf or NaN, or says nothing. */
  readonly isHealthy: boolean;
  /** For `tracedValue`. A healthy one may be shared with other traces. A whole tensor stays in the file. */
  readonly value: Value | undefined;
}

/** An eager op, or a call of a function from Python. */
export interface Execution {
  readonly time: number;
  readonly offset: number;
  readonly type: string;
  readonly mode: number;
  readonly graph?: TracedGraph;
  readonly inputIds: readonly number[];
  readonly outputIds: readonly number[];
  readonly location: string;
  /** Resources and filtered outputs have no entry, so it can be shorter than `outputIds`. Absent for whole tensors. */
  readonly values: readonly Value[] | undefined;
}

const GONE = absent("no longer in the dump");
const TAGS = { trace: 0x52, tensor: 0x2a, dtype: 0x08, content: 0x22 };

interface KnownProbe {
  readonly probe: Probe;
  /** The bytes in front of its traces' tensors. */
  readonly key: BytePattern;
  /** What came after it the last time. A graph's ops mostly run in the same order, and comparing beats looking up. */
  successor: KnownProbe | undefined;
  /** Its last healthy summary, which mostly is its next one too, and the bytes that it was read from. */
  healthy: Summary | undefined;
  readonly healthyBytes: BytePattern;
}

/** One file's records, in order. Whole tensors are left in the file, and read again when they are wanted. */
export abstract class Stream<Item> {
  readonly records: RecordReader;
  private readonly rereader: RecordReader;
  protected abstract readonly decode: (records: RecordReader) => Item;

  constructor(
    protected readonly dump: V2Dump,
    set: FileSet,
    suffix: string,
  ) {
    this.records = dump.reader(set, suffix);
    this.rereader = dump.reader(set, suffix);
  }

  next(): Item | undefined {
    return this.records.read(this.decode);
  }

  /** `undefined` if the file has changed since. */
  protected eventAt(offset: number): DebugEventMessage | undefined {
    this.rereader.position = offset;
    const event = this.rereader.read(decodeDebugEvent);
    return this.rereader.offset === offset ? event : undefined;
  }
}

export class TraceStream extends Stream<Trace> {
  /** By the bytes in front of a trace's tensor, which name its graph, op, slot and mode. */
  private readonly probes = new Map<string, KnownProbe>();
  private latest: KnownProbe | undefined;
  private fields = protobuf.Reader.create(Buffer.alloc(0));

  constructor(dump: V2Dump, set: FileSet) {
    super(dump, set, "graph_execution_traces");
  }

  /** Each tensor is an object of its own, since values are known by their identity. */
  tracedValue({ value, isHealthy, offset, probe }: Trace): Value {
    if (value) return isHealthy && value !== NOT_RECORDED ? { ...(value as Summary) } : value;
    const trace = this.eventAt(offset)?.graph_execution_trace;
    return trace ? valueIn(probe.mode, trace.tensor_proto) : GONE;
  }

  /** There are millions of traces, nearly all of a tensor that was met before, so those are not made into messages. */
  protected readonly decode = (records: RecordReader): Trace => {
    const { window, view, start, end, offset } = records;
    const time = timeOf(records);
    if (time === undefined || window[start + 9] !== TAGS.trace) return this.decodeWhole(records);
    let keyStart = start + 11;
    while (keyStart < end && window[keyStart - 1] >= 0x80) keyStart++;
    const expected = this.latest?.successor;
    const known = expected?.key.isAt(view, keyStart, end) ? expected : this.lookUp(records, keyStart);
    this.latest = known;
    if (!known) return this.decodeWhole(records);
    const { probe, healthy } = known;
    const tensorStart = keyStart + known.key.length;
    if (healthy && known.healthyBytes.isAt(view, tensorStart, end))
      return { probe, time, offset, isHealthy: true, value: healthy };
    if (probe.mode === MODES.FULL_TENSOR) return traceOf(probe, time, offset, undefined);
    const value = probe.mode === MODES.NO_TENSOR ? NOT_RECORDED : this.summaryOf(known, records, tensorStart);
    return value ? traceOf(probe, time, offset, value) : this.decodeWhole(records);
  };

  private decodeWhole(records: RecordReader): Trace {
    const { wall_time: time, graph_execution_trace: trace } = decodeDebugEvent(records);
    if (!trace) throw new TypeError("The record is no trace");
    const probe = this.dump.probe(trace);
    const value = probe.mode === MODES.FULL_TENSOR ? undefined : valueIn(probe.mode, trace.tensor_proto);
    return traceOf(probe, time, records.offset, value);
  }

  /** `undefined` for a trace with no tensor. */
  private lookUp(records: RecordReader, keyStart: number): KnownProbe | undefined {
    const fields = this.fieldsAt(records, keyStart);
    if (!skipTo(fields, TAGS.tensor, records.end)) return undefined;
    const name = records.window.toString("latin1", keyStart, fields.pos);
    let known = this.probes.get(name);
    if (!known) {
      const key = BytePattern.of(records.view, keyStart, fields.pos);
      const { probe } = this.decodeWhole(records);
      known = { probe, key, successor: undefined, healthy: undefined, healthyBytes: new BytePattern() };
      this.probes.set(name, known);
    }
    if (this.latest) this.latest.successor = known;
    return known;
  }

  /** `undefined` unless the tensor is a packed float64 vector. */
  private summaryOf(known: KnownProbe, records: RecordReader, tensorStart: number): Value | undefined {
    const { mode } = known.probe;
    const fields = this.fieldsAt(records, tensorStart);
    const end = fields.uint32() + fields.pos;
    if (end > records.end || fields.uint32() !== TAGS.dtype || fields.uint32() !== FLOAT64) return undefined;
    if (!skipTo(fields, TAGS.content, end)) return undefined;
    const bytes = fields.uint32();
    if (fields.pos + bytes > end) return undefined;
    const value = summaryAt(mode, records.view, fields.pos, bytes);
    if (value.kind === "summary" && !isBad(value)) {
      known.healthy = value;
      known.healthyBytes.take(records.view, tensorStart, fields.pos + 8 * tellingEntriesOf(mode, bytes / 8));
    }
    return value;
  }

  private fieldsAt({ window }: RecordReader, position: number): protobuf.Reader {
    if (this.fields.buf !== window) this.fields = protobuf.Reader.create(window);
    this.fields.pos = position;
    return this.fields;
  }
}

function traceOf(probe: Probe, time: number, offset: number, value: Value | undefined): Trace {
  const isHealthy =
    value === NOT_RECORDED || ((value as Summary | undefined)?.kind === "summary" && !isBad(value as Summary));
  return { probe, time, offset, isHealthy, value };
}

/** Leaves the reader just after the tag. */
function skipTo(fields: protobuf.Reader, wanted: number, end: number): boolean {
  while (fields.pos < end) {
    const tag = fields.uint32();
    if (tag === wanted) return true;
    fields.skipType(tag & 7);
  }
  return false;
}

export class ExecutionStream extends Stream<Execution> {
  /** So that a million executions at one line share one string. */
  private readonly locations = new Map<string, string>();

  constructor(dump: V2Dump, set: FileSet) {
    super(dump, set, "execution");
  }

  valuesOf({ values, offset, mode }: Execution): readonly Value[] {
    return values ?? this.eventAt(offset)?.execution?.tensor_protos.map((proto) => valueIn(mode, proto)) ?? [];
  }

  protected readonly decode = (records: RecordReader): Execution => {
    const { wall_time: time, execution } = decodeDebugEvent(records);
    if (!execution || execution.output_tensor_ids.length > MAX_OUTPUTS)
      throw new TypeError("The record is no execution");
    const mode = execution.tensor_debug_mode;
    const given = keptLocation(execution.code_location);
    let location = this.locations.get(given);
    if (location === undefined) this.locations.set(given, (location = given));
    this.dump.modes.add(mode);
    return {
      time,
      offset: records.offset,
      type: execution.op_type,
      mode,
      graph: execution.graph_id ? this.dump.graph(execution.graph_id) : undefined,
      inputIds: execution.input_tensor_ids.map(numberOf),
      outputIds: execution.output_tensor_ids.map(numberOf),
      location,
      values: mode === MODES.FULL_TENSOR ? undefined : execution.tensor_protos.map((proto) => valueIn(mode, proto)),
    };
  };
}

export function isCall({ graph, type }: Execution): boolean {
  return graph !== undefined || /^__(inference|forward|backward)_/.test(type);
}
