import { runLabel } from "../../engine/graph/events.js";
import { formatShape } from "../../engine/tensor/shape.js";
import { element, setChildren } from "../shared/dom.js";
import { type Mode, modesOf, scaleOf } from "./plane.js";
import type { Sight, Target } from "./protocol.js";
import type { Showing } from "./sheet.js";
import { healthBar, legend } from "./statistics.js";

const MODE_TITLES: Record<Mode, string> = { grid: "Grid", heat: "Heat Map", image: "Image" };

export interface Commands {
  retarget(change: Partial<Target>): void;
  setMode(mode: Mode): void;
  zoomBy(factor: number): void;
  nextBad(isBackwards: boolean): void;
  why(): void;
  copyAll(): void;
  save(): void;
}

function button(text: string, title: string, click: () => void, look = "flat"): HTMLButtonElement {
  return element("button", { class: look, title, on: { click } }, text);
}

/** The bars above and below the sheet. */
export class Controls {
  readonly header: HTMLElement;
  readonly footer: HTMLElement;
  /** The element under the cursor, or what came of the last command. Screen readers say it. */
  readonly readout = element("output", { class: "readout code", "aria-live": "polite" });
  private readonly fields: Record<"expression" | "slice", HTMLInputElement>;
  private readonly facts = element("span", { class: "facts" });
  private readonly health = element("div", { class: "health" });
  private readonly legend = element("span", { class: "legend muted" });
  private readonly modes: Map<Mode, HTMLButtonElement>;
  private readonly zoom: HTMLElement;
  private readonly needElements: HTMLButtonElement[];
  private readonly nextBad: HTMLButtonElement;
  private readonly why: HTMLButtonElement;

  constructor(commands: Commands, axes: HTMLElement) {
    const field = (key: "expression" | "slice", label: string, placeholder: string): HTMLInputElement => {
      const change = (): void => commands.retarget({ [key]: input.value });
      const look = { class: `code ${key}`, spellcheck: "false", placeholder, title: label };
      const input = element("input", { ...look, "aria-label": label, on: { change } });
      return input;
    };
    this.fields = {
      expression: field("expression", "Expression", "Tensor or expression"),
      slice: field("slice", "Slice", "Slice, as 0, :, 2:8"),
    };
    const modes = Object.entries(MODE_TITLES) as [Mode, string][];
    this.modes = new Map(modes.map(([mode, title]) => [mode, button(title, title, () => commands.setMode(mode))]));
    const zoomButton = (text: string, label: string, key: string, factor: number): HTMLElement =>
      Object.assign(
        button(text, `${label} (${key})`, () => commands.zoomBy(factor)),
        { ariaLabel: label },
      );
    this.zoom = element(
      "span",
      { class: "group" },
      zoomButton("−", "Zoom Out", "-", 0.5),
      zoomButton("+", "Zoom In", "+", 2),
      zoomButton("Fit", "Fit", "0", 0),
    );
    this.needElements = [
      button("Copy", "Copy the selection, or else the whole plane", commands.copyAll),
      button("Save…", "Save as .npy", commands.save),
    ];
    this.nextBad = button("Next Inf or NaN", "Go to the next Inf or NaN (N)", () => commands.nextBad(false), "");
    this.why = button("Why?", "Trace this element back to its cause (W)", commands.why, "primary");

    this.header = element(
      "header",
      {},
      element("div", { class: "bar" }, this.fields.expression, this.fields.slice, ...this.needElements),
      element("div", { class: "bar summary" }, this.facts, this.health),
      element(
        "div",
        { class: "bar" },
        element("span", { class: "group", role: "group", "aria-label": "View" }, ...this.modes.values()),
        this.zoom,
        axes,
      ),
    );
    this.footer = element("div", { class: "bar footer" }, this.readout, this.legend, this.nextBad, this.why);
  }

  showTarget({ expression, slice = "" }: Target): void {
    // A field that is being typed in is left alone.
    for (const [field, value] of [
      [this.fields.expression, expression],
      [this.fields.slice, slice],
    ] as const) {
      if (!field.matches(":focus") || !document.hasFocus()) field.value = value;
    }
  }

  showSight({ look, target }: Sight): void {
    const { tensor, name, note } = look ?? {};
    const isNamedOtherwise = name && !target.expression.includes(name.replace(/:0$/, ""));
    setChildren(
      this.facts,
      tensor && element("span", { class: "code" }, tensor.dtype + formatShape(tensor.shape)),
      look &&
        element(
          "span",
          { class: "muted" },
          [isNamedOtherwise && name, runLabel(look.run), note].filter(Boolean).join(", "),
        ),
    );
    setChildren(this.health, ...(tensor?.statistics ? healthBar(tensor.statistics) : []));
  }

  showSheet(showing: Showing | undefined, { look }: Sight, phase: Sight["phase"]): void {
    const modes = showing ? modesOf(showing.tensor) : [];
    for (const [mode, control] of this.modes) {
      control.ariaPressed = String(mode === showing?.mode);
      control.disabled = !modes.includes(mode);
    }
    const isPicture = showing !== undefined && showing.mode !== "grid";
    const hasScale = isPicture && showing.tensor.statistics?.finite;
    this.zoom.hidden = !isPicture;
    setChildren(
      this.legend,
      ...(hasScale ? legend(scaleOf(showing.tensor, showing.mode), showing.mode === "image") : []),
    );
    for (const control of this.needElements) control.disabled = !showing || phase === "ended";
    this.nextBad.disabled = !showing || !look?.isBad || phase === "ended";
    this.why.disabled = phase !== "stopped" || !(showing?.tensor.statistics || look?.isBad);
  }
}
