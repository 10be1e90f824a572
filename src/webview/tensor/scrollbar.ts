import { element } from "../shared/dom.js";
import { clamp, type Track } from "./track.js";

const LEAST_THUMB = 24;

export class Scrollbar {
  readonly element: HTMLElement;
  private readonly thumb = element("div", { class: "thumb" });

  constructor(
    private readonly track: Track,
    private readonly direction: "vertical" | "horizontal",
    onScroll: () => void,
  ) {
    let grip = 0;
    const pixelOf = ({ clientX, clientY }: PointerEvent): number => {
      const { left, top } = this.element.getBoundingClientRect();
      return direction === "vertical" ? clientY - top : clientX - left;
    };
    const drag = (event: PointerEvent): void => {
      if (!this.element.hasPointerCapture(event.pointerId)) return;
      track.scrollTo(((pixelOf(event) - grip) / (track.extent - this.thumbSize)) * (track.length - track.span));
      onScroll();
    };
    const press = (event: PointerEvent): void => {
      grip = event.target === this.thumb ? pixelOf(event) - this.thumbStart : this.thumbSize / 2;
      this.element.setPointerCapture(event.pointerId);
      event.preventDefault();
      drag(event);
    };
    this.element = element(
      "div",
      { class: `scrollbar ${direction}`, "aria-hidden": "true", on: { pointerdown: press, pointermove: drag } },
      this.thumb,
    );
  }

  /** `offset` is the room that the headers take. */
  update(offset: number): void {
    const [from, size] = this.direction === "vertical" ? (["top", "height"] as const) : (["left", "width"] as const);
    this.element.hidden = this.track.length * this.track.size <= this.track.extent + 0.5;
    this.element.style[from] = `${offset}px`;
    this.element.style[size] = `${this.track.extent}px`;
    this.thumb.style[from] = `${this.thumbStart}px`;
    this.thumb.style[size] = `${this.thumbSize}px`;
  }

  private get thumbSize(): number {
    const { extent, span, length } = this.track;
    return clamp((extent * span) / length, LEAST_THUMB, extent);
  }

  private get thumbStart(): number {
    const { extent, start, span, length } = this.track;
    return ((extent - this.thumbSize) * start) / (length - span) || 0;
  }
}
