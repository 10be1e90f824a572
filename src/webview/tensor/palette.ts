import { BAD_BITS } from "../../adapter/views/protocol.js";
import { element } from "../shared/dom.js";

export type Rgb = readonly [number, number, number];

/** Each kind has a shape as well as a colour, and none of the colours is on the heat scale. */
export const BAD_KINDS = [
  { key: "nan", label: "NaN", color: [214, 16, 74], outline: "M2 0L5 3L8 0L10 2L7 5L10 8L8 10L5 7L2 10L0 8L3 5L0 2Z" },
  { key: "posInf", label: "+Inf", color: [184, 32, 184], outline: "M5 0L10 10H0Z" },
  { key: "negInf", label: "-Inf", color: [108, 60, 220], outline: "M0 0H10L5 10Z" },
] as const;

export type BadKind = (typeof BAD_KINDS)[number];

/** Where a cell has several kinds, NaN comes first. */
export function kindOf(bits: number): BadKind | undefined {
  return BAD_KINDS.find(({ key }) => bits & BAD_BITS[key]);
}

export function cssOf(color: readonly number[]): string {
  return `rgb(${color.join(" ")})`;
}

/** Blue and amber can be told apart with every common kind of colour blindness. */
const RAMPS = {
  light: { neutral: [246, 246, 246], negative: [28, 104, 190], positive: [222, 128, 0] },
  dark: { neutral: [42, 42, 44], negative: [74, 160, 255], positive: [255, 178, 56] },
} as const;

/** The colours of shades 0 to 255, on a scale from `low` to `high`. The end nearest to zero is neutral. */
export function heatColors([low, high]: readonly [number, number]): Rgb[] {
  const isLight = /vscode-(high-contrast-)?light/.test(document.body.className);
  const { neutral, negative, positive } = RAMPS[isLight ? "light" : "dark"];
  const [from, to] = [low < 0 ? -1 : 0, high > 0 ? 1 : 0];
  return Array.from({ length: 256 }, (_, shade) => {
    const strength = from + ((to - from) * shade) / 255;
    const mix = (lane: number): number =>
      Math.round(neutral[lane] + Math.abs(strength) * ((strength < 0 ? negative : positive)[lane] - neutral[lane]));
    return [mix(0), mix(1), mix(2)];
  });
}

const BADGE_PIXELS = 64;
const badges = new Map<BadKind, HTMLCanvasElement>();

/** A kind's shape in white on its colour. */
export function badgeOf(kind: BadKind): HTMLCanvasElement {
  const badge = badges.get(kind) ?? newBadge(kind);
  badges.set(kind, badge);
  return badge;
}

export function newBadge({ color, outline }: BadKind): HTMLCanvasElement {
  const badge = element("canvas", { class: "badge", width: BADGE_PIXELS, height: BADGE_PIXELS, "aria-hidden": "true" });
  const pen = badge.getContext("2d") as CanvasRenderingContext2D;
  pen.fillStyle = cssOf(color);
  pen.fillRect(0, 0, BADGE_PIXELS, BADGE_PIXELS);
  pen.setTransform(4, 0, 0, 4, 12, 12);
  pen.fillStyle = "white";
  pen.fill(new Path2D(outline));
  return badge;
}
