import type { Box, Picture } from "../../engine/outline/protocol.js";
import { setChildren, svgElement } from "../shared/dom.js";
import { Camera } from "./camera.js";
import { arrowheads, draw } from "./drawing.js";
import { HEADER_HEIGHT, type Layout, type Rectangle } from "./layout.js";

const DIRECTIONS: Readonly<Record<string, readonly [number, number]>> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const PAN_STEP = 80;
export const ZOOM_STEP = 1.25;

export interface CanvasListener {
  select(box: Box | undefined): void;
  /** Opens or closes a group, or goes to a node's text. */
  activate(box: Box): void;
  toggleBreakpoint(box: Box): void;
  move(): void;
}

/** The drawn graph, with its selection, mouse and keys. */
export class Canvas {
  readonly element = svgElement("svg", { class: "canvas", tabindex: 0, role: "tree", "aria-label": "Graph" });
  readonly camera: Camera;
  private readonly scene = svgElement("g");
  private boxes: readonly Box[] = [];
  private drawn: readonly SVGGElement[] = [];
  private layout: Layout | undefined;
  private selected = -1;
  private firstClick: Box | undefined;

  constructor(private readonly listener: CanvasListener) {
    this.element.append(arrowheads(), this.scene);
    this.camera = new Camera(this.element, this.scene, () => listener.move());
    // The first click of two brings up the details, which may then lie under the second.
    document.addEventListener("click", (event) => this.click(event), { capture: true });
    this.element.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !this.press(event)) return;
      event.preventDefault();
      // Otherwise VS Code acts on the key too.
      event.stopPropagation();
    });
  }

  show(picture: Picture, layout: Layout): void {
    const { boxes, layers } = draw(picture, layout);
    [this.boxes, this.drawn, this.layout, this.selected] = [picture.boxes, boxes, layout, -1];
    setChildren(this.scene, ...layers);
  }

  placeOf(id: string | undefined): Rectangle | undefined {
    return this.layout?.places[this.indexOf(id)];
  }

  fit(): void {
    if (this.layout) this.camera.fit(this.layout.bounds);
  }

  /** Marks a box and its links as selected. */
  highlight(id: string | undefined): void {
    this.drawn[this.selected]?.removeAttribute("aria-selected");
    const index = (this.selected = this.indexOf(id));
    this.drawn[index]?.setAttribute("aria-selected", "true");
    if (index < 0) this.element.removeAttribute("aria-activedescendant");
    else this.element.setAttribute("aria-activedescendant", this.drawn[index].id);
    for (const link of this.scene.querySelectorAll<SVGElement>(".link"))
      link.classList.toggle("near", [link.dataset.from, link.dataset.to].includes(String(index)));
  }

  private indexOf(id: string | undefined): number {
    return this.boxes.findIndex((box) => box.id === id);
  }

  private click(event: MouseEvent): void {
    const [clicked, first] = [event.target as Element, this.firstClick];
    this.firstClick = undefined;
    if (event.detail === 2 && first) {
      event.stopPropagation();
      return this.listener.activate(first);
    }
    const box = this.boxes[Number(clicked.closest<SVGElement>(".box")?.dataset.index)];
    if (!box) return;
    if (!clicked.closest(".gutter")) this.listener.select((this.firstClick = box));
    else if (box.kind === "node") this.listener.toggleBreakpoint(box);
    else if (event.detail < 2) this.listener.activate(box);
  }

  /** Whether the key is one of the canvas's. */
  private press({ key, shiftKey }: KeyboardEvent): boolean {
    const box: Box | undefined = this.boxes[this.selected];
    const direction = DIRECTIONS[key];
    if (direction && shiftKey) this.camera.pan(-direction[0] * PAN_STEP, -direction[1] * PAN_STEP);
    else if (direction) this.moveTo(box ? this.nearest(direction) : 0);
    else if (key === "PageDown" || key === "PageUp") this.moveTo(this.selected + (key === "PageDown" ? 1 : -1));
    else if (key === "Home" || key === "End") this.moveTo(key === "Home" ? 0 : this.boxes.length - 1);
    else if (key === "+" || key === "=" || key === "-") this.camera.zoom(key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP);
    else if (key === "0") this.fit();
    else if (!box) return false;
    else if (key === "Enter" || key === " ") this.listener.activate(box);
    else if (key === "F9" && box.kind === "node") this.listener.toggleBreakpoint(box);
    else if (key === "Backspace" && box.parent !== undefined) this.listener.activate(this.boxes[box.parent]);
    else if (key === "Escape") this.listener.select(undefined);
    else return false;
    return true;
  }

  private moveTo(index: number): void {
    if (!this.boxes[index]) return;
    this.listener.select(this.boxes[index]);
    this.camera.include(this.faceOf(index));
  }

  /** An open group is stood on at its title. */
  private faceOf(index: number): Rectangle {
    const place = (this.layout as Layout).places[index];
    return this.boxes[index].isOpen ? { ...place, height: HEADER_HEIGHT } : place;
  }

  private nearest([right, down]: readonly [number, number]): number {
    const from = this.faceOf(this.selected);
    const costs = this.boxes.map((_, index) => {
      const to = this.faceOf(index);
      const [across, below] = [to.x + to.width / 2 - from.x - from.width / 2, to.y - from.y];
      const ahead = across * right + below * down;
      const gapAside = right ? Math.abs(below) * 2 : Math.abs(across) - (to.width + from.width) / 2;
      return ahead > 1 ? ahead + 2 * Math.max(0, gapAside) + Math.abs(across) / 100 : Infinity;
    });
    const least = Math.min(...costs);
    return least === Infinity ? -1 : costs.indexOf(least);
  }
}
