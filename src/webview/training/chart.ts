import uPlot from "uplot";
import type { Mark } from "../../engine/inspect/training-picture.js";
import { withCommas } from "../../engine/support/wording.js";
import { element, svgElement } from "../shared/dom.js";
import { themeColor } from "../shared/theme.js";
import { type Decades, decadesOf } from "./decades.js";

const HEIGHT = 150;
const Y_AXIS_WIDTH = 58;
const WHOLE_STEPS = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();
const MOST_DOTS = 400;
const CLICK_SLACK = 3;

export interface Line {
  readonly runs: readonly number[];
  readonly values: readonly (number | null)[];
  readonly color: string;
  /** The band between this line and the one before it is filled. */
  readonly isLowerEdge?: boolean;
}

export type Span = readonly [first: number, last: number];

export interface Drawing {
  readonly lines: readonly Line[];
  readonly span: Span;
  readonly marks: readonly Mark[];
  /** The runs in which a line first held Inf or NaN. */
  readonly badRuns: readonly number[];
}

export interface ChartListener {
  /** `undefined` when the pointer leaves. */
  point(run: number | undefined): void;
  /** `undefined` for all runs. */
  zoom(span: Span | undefined): void;
  pick?(line: number): void;
}

/** The index of the last point at or before a run, or -1. */
export function indexAt(runs: readonly number[], run: number): number {
  return runs.findLastIndex((other) => other <= run);
}

/** Lines over the runs. The highlight and the cursor lie over the canvas, so that moving them redraws no line. */
export class Chart {
  readonly element: HTMLElement;
  readonly caption = element("span", { class: "muted" });
  private readonly holder = element("div", { class: "plot" });
  private readonly highlight = svgElement("path", { class: "highlight" });
  private readonly cursor = element("div", { class: "cursor", hidden: true });
  private plot: uPlot | undefined;
  /** What the plot was built for. With the same again, only its data changes. */
  private build = "";
  private drawing: Drawing | undefined;
  private highlighted: number | undefined;

  constructor(
    title: string,
    private readonly format: (value: number) => string,
    private readonly listener: ChartListener,
    private readonly fixedRange?: Span,
  ) {
    this.element = element(
      "figure",
      {},
      element("figcaption", {}, element("b", {}, title), " ", this.caption),
      this.holder,
    );
    new ResizeObserver(() => this.plot?.setSize(this.size)).observe(this.holder);
  }

  draw(drawing: Drawing): void {
    this.drawing = drawing;
    const { lines } = drawing;
    this.element.hidden = lines.every(({ runs }) => runs.length === 0);
    if (this.element.hidden) return;
    const data = uPlot.join(lines.map(({ runs, values }) => [[...runs], [...values]]));
    const decades = this.fixedRange ? undefined : decadesOf(lines.flatMap(({ values }) => values));
    const hasDots = data[0].length * lines.length <= MOST_DOTS;
    const build = JSON.stringify([decades, hasDots, themeColor("foreground"), lines.map(({ color }) => color)]);
    if (this.plot && build === this.build) return this.plot.setData(data);
    this.plot?.destroy();
    this.build = build;
    this.plot = new uPlot(this.optionsFor(lines, decades, hasDots), data, this.holder);
    this.attachTo(this.plot);
  }

  setHighlight(line: number | undefined): void {
    this.highlighted = line;
    this.drawHighlight();
  }

  setCursor(run: number | undefined): void {
    this.cursor.hidden = run === undefined;
    if (this.plot && run !== undefined) this.cursor.style.left = `${this.plot.valToPos(run, "x")}px`;
  }

  private get size(): { width: number; height: number } {
    return { width: Math.max(2 * Y_AXIS_WIDTH, this.holder.clientWidth), height: HEIGHT };
  }

  private optionsFor(lines: readonly Line[], decades: Decades | undefined, hasDots: boolean): uPlot.Options {
    const faint = { stroke: "rgba(128, 128, 128, 0.18)", width: 1 };
    const axis = {
      stroke: themeColor("descriptionForeground"),
      font: "11px sans-serif",
      grid: faint,
      ticks: { show: false },
    };
    const { fixedRange } = this;
    return {
      ...this.size,
      legend: { show: false },
      padding: [10, 18, 0, 0],
      cursor: { x: false, y: false, points: { show: false }, drag: { x: true, setScale: false } },
      scales: {
        x: { time: false, range: () => [...(this.drawing as Drawing).span] },
        y: fixedRange
          ? { range: [...fixedRange] }
          : decades
            ? { distr: 3, range: () => [...decades.range], clamp: decades.range[0] }
            : { range: linearRange },
      },
      axes: [
        { ...axis, size: 24, space: 45, incrs: WHOLE_STEPS, values: (_, runs) => runs.map(withCommas) },
        {
          ...axis,
          size: Y_AXIS_WIDTH,
          space: 24,
          // uPlot draws no axis unless one of its increments spans the range, and its own end near 1e32.
          ...(decades && { incrs: [Math.max(10, decades.range[1])] }),
          ...(decades && { splits: () => [...decades.ticks], filter: (_, splits) => splits }),
          values: (_, splits) => splits.map((value) => this.format(value === decades?.zero ? 0 : value)),
        },
      ],
      series: [
        {},
        ...lines.map(({ color }) => ({
          stroke: color,
          width: lines.length > 20 ? 1 : 1.5,
          points: { show: hasDots, size: 3, fill: color },
        })),
      ],
      bands: lines.flatMap(({ isLowerEdge, color }, index) =>
        isLowerEdge ? { series: [index, index + 1] as [number, number], fill: color } : [],
      ),
      hooks: {
        draw: [(plot) => this.drawMarks(plot), () => this.drawHighlight()],
        setCursor: [(plot) => this.listener.point(runUnder(plot))],
        setSelect: [(plot) => this.zoomToSelection(plot)],
      },
    };
  }

  private attachTo(plot: uPlot): void {
    plot.over.append(svgElement("svg", { class: "overlay" }, this.highlight), this.cursor);
    let pressedAt = 0;
    plot.over.addEventListener("mousedown", ({ clientX }) => (pressedAt = clientX));
    plot.over.addEventListener(
      "click",
      ({ clientX }) => Math.abs(clientX - pressedAt) <= CLICK_SLACK && this.pick(plot),
    );
    plot.over.addEventListener("dblclick", () => this.listener.zoom(undefined));
  }

  private zoomToSelection(plot: uPlot): void {
    const { left, width } = plot.select;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    if (width <= CLICK_SLACK) return;
    this.listener.zoom([Math.floor(plot.posToVal(left, "x")), Math.ceil(plot.posToVal(left + width, "x"))]);
  }

  private pick(plot: uPlot): void {
    const run = runUnder(plot);
    if (run === undefined || !this.drawing) return;
    const distances = this.drawing.lines.map(({ runs, values }) => {
      const value = values[Math.max(0, indexAt(runs, run))];
      return value == null ? Infinity : Math.abs(plot.valToPos(value, "y") - (plot.cursor.top ?? 0));
    });
    const least = Math.min(...distances);
    if (least < Infinity) this.listener.pick?.(distances.indexOf(least));
  }

  private drawHighlight(): void {
    const { plot } = this;
    const { runs = [], values = [] } = this.drawing?.lines[this.highlighted ?? -1] ?? {};
    const moves = values.map((value, index) => {
      if (value === null || !plot) return "";
      const point = `${plot.valToPos(runs[index], "x")} ${plot.valToPos(value, "y")}`;
      return values[index - 1] == null ? `M${point}h0` : `L${point}`;
    });
    this.highlight.setAttribute("d", moves.join(""));
  }

  private drawMarks(plot: uPlot): void {
    const { ctx, bbox } = plot;
    const { marks, badRuns, span } = this.drawing as Drawing;
    const isShown = (run: number): boolean => run >= span[0] && run <= span[1];
    ctx.save();
    ctx.lineWidth = 1.5 * devicePixelRatio;
    for (const { kind, run } of marks.filter((mark) => isShown(mark.run))) {
      ctx.strokeStyle = themeColor(kind === "suspect" ? "editorWarning.foreground" : "errorForeground");
      ctx.setLineDash(kind === "suspect" ? [4 * devicePixelRatio] : []);
      ctx.stroke(new Path2D(`M${plot.valToPos(run, "x", true)} ${bbox.top}v${bbox.height}`));
    }
    const arm = 4 * devicePixelRatio;
    ctx.setLineDash([]);
    ctx.strokeStyle = themeColor("errorForeground");
    for (const run of new Set(badRuns.filter(isShown))) {
      const left = plot.valToPos(run, "x", true) - arm;
      ctx.stroke(new Path2D(`M${left} ${bbox.top - arm}l${2 * arm} ${2 * arm}m0 ${-2 * arm}l${-2 * arm} ${2 * arm}`));
    }
    ctx.restore();
  }
}

/** uPlot would draw a line of zeros on a scale up to 100. */
function linearRange(_: uPlot, least: number, greatest: number): uPlot.Range.MinMax {
  return least === 0 && greatest === 0 ? [0, 1] : uPlot.rangeNum(least, greatest, 0.1, true);
}

function runUnder(plot: uPlot): number | undefined {
  const { left = -1 } = plot.cursor;
  return left < 0 ? undefined : Math.round(plot.posToVal(left, "x"));
}
