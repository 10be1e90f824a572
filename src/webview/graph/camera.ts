import type { Rectangle } from "./layout.js";

const [MIN_SCALE, MAX_SCALE] = [0.02, 3];
/** Text is too small to read below this. */
const READABLE_SCALE = 0.7;
const MARGIN = 28;
const DRAG_THRESHOLD = 4;

export interface Viewpoint {
  x: number;
  y: number;
  scale: number;
}

/** Pan and zoom: by dragging, by the wheel, and by the wheel with Ctrl or a pinch. */
export class Camera {
  viewpoint: Viewpoint = { x: 0, y: 0, scale: 1 };

  constructor(
    private readonly frame: SVGSVGElement,
    private readonly scene: SVGGElement,
    private readonly onMove: () => void,
  ) {
    frame.addEventListener("wheel", (event) => this.scroll(event), { passive: false });
    frame.addEventListener("pointerdown", (event) => this.drag(event));
  }

  moveTo(viewpoint: Viewpoint): void {
    const { x, y, scale } = (this.viewpoint = viewpoint);
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.onMove();
  }

  /** By pixels of the screen. */
  pan(right: number, down: number): void {
    const { x, y, scale } = this.viewpoint;
    this.moveTo({ x: x + right, y: y + down, scale });
  }

  zoom(factor: number, aroundX = this.frame.clientWidth / 2, aroundY = this.frame.clientHeight / 2): void {
    const { x, y, scale } = this.viewpoint;
    const ratio = Math.min(MAX_SCALE, Math.max(MIN_SCALE, scale * factor)) / scale;
    this.moveTo({ x: aroundX - (aroundX - x) * ratio, y: aroundY - (aroundY - y) * ratio, scale: scale * ratio });
  }

  /** Shows all of an area, or its top if that would take a scale below `smallest`. */
  fit(area: Rectangle, smallest = MIN_SCALE): void {
    const { clientWidth, clientHeight } = this.frame;
    const fitting = Math.min((clientWidth - 2 * MARGIN) / area.width, (clientHeight - 2 * MARGIN) / area.height);
    const scale = Math.max(smallest, Math.min(1, fitting));
    const top = Math.max(MARGIN, (clientHeight - area.height * scale) / 2);
    this.moveTo({ x: clientWidth / 2 - (area.x + area.width / 2) * scale, y: top - area.y * scale, scale });
  }

  fitReadably(area: Rectangle): void {
    this.fit(area, READABLE_SCALE);
  }

  /** Centres an area, unless it can be read where it is. */
  reveal(area: Rectangle): void {
    const [right, down] = this.wayTo(area);
    if (right === 0 && down === 0 && this.viewpoint.scale > READABLE_SCALE) return;
    const scale = this.viewpoint.scale > READABLE_SCALE ? this.viewpoint.scale : 1;
    const x = this.frame.clientWidth / 2 - (area.x + area.width / 2) * scale;
    this.moveTo({ x, y: this.frame.clientHeight / 2 - (area.y + area.height / 2) * scale, scale });
    this.include(area);
  }

  /** Pans as little as brings an area, or its top left, into view. */
  include(area: Rectangle): void {
    this.pan(...this.wayTo(area));
  }

  private wayTo(area: Rectangle): [number, number] {
    const { x, y, scale } = this.viewpoint;
    const along = (start: number, length: number, room: number): number =>
      Math.max(MARGIN - start, Math.min(0, room - MARGIN - start - length));
    return [
      along(x + area.x * scale, area.width * scale, this.frame.clientWidth),
      along(y + area.y * scale, area.height * scale, this.frame.clientHeight),
    ];
  }

  private scroll(event: WheelEvent): void {
    event.preventDefault();
    const { deltaX, deltaY, clientX, clientY } = event;
    const { left, top } = this.frame.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey)
      this.zoom(Math.exp(-Math.max(-25, Math.min(25, deltaY)) / 120), clientX - left, clientY - top);
    else if (event.shiftKey && deltaX === 0) this.pan(-deltaY, 0);
    else this.pan(-deltaX, -deltaY);
  }

  private drag(down: PointerEvent): void {
    if (down.button > 1) return;
    const { frame } = this;
    const [start, ended] = [this.viewpoint, new AbortController()];
    const { signal } = ended;
    const follow = ({ clientX, clientY, buttons }: PointerEvent): void => {
      if (buttons === 0) return ended.abort();
      const [right, below] = [clientX - down.clientX, clientY - down.clientY];
      if (!frame.hasPointerCapture(down.pointerId) && Math.hypot(right, below) < DRAG_THRESHOLD) return;
      // With the pointer captured, the click that ends a drag lands on no box.
      frame.setPointerCapture(down.pointerId);
      this.moveTo({ ...start, x: start.x + right, y: start.y + below });
    };
    frame.addEventListener("pointermove", follow, { signal });
    frame.addEventListener("pointerup", () => ended.abort(), { signal });
  }
}
