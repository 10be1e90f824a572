import type { Area } from "../../adapter/views/protocol.js";
import { BADGE } from "./painter.js";
import type { Sheet } from "./sheet.js";
import { clamp } from "./track.js";

export interface Actions {
  moveTo(row: number, column: number): void;
  /** Moves to a bad element in the area, if there is one. */
  snapToBad(area: Area): void;
  /** Moves along the last axis that is not on show. */
  slide(step: number): void;
  nextBad(isBackwards: boolean): void;
  why(): void;
  copy(area: Area): void;
}

/** The sheet's keyboard and mouse. */
export function listenToSheet(sheet: Sheet, actions: Actions): void {
  const { canvas, rows, columns } = sheet;
  const moveTo = (row: number, column: number, extendsSelection: boolean): void => {
    sheet.anchor = extendsSelection ? (sheet.anchor ?? sheet.cursor) : undefined;
    actions.moveTo(clamp(row, 0, rows.length - 1), clamp(column, 0, columns.length - 1));
  };

  canvas.addEventListener("keydown", (event) => {
    const [row, column] = sheet.cursor;
    // Zoomed out, a step is a visible distance.
    const [down, across] = [rows, columns].map((track) => track.poolFor(2));
    const page = Math.max(1, Math.floor(rows.span));
    const go = (toRow: number, toColumn: number) => () => moveTo(toRow, toColumn, event.shiftKey);
    const plainKeys: Record<string, () => void> = {
      arrowup: go(row - down, column),
      arrowdown: go(row + down, column),
      arrowleft: go(row, column - across),
      arrowright: go(row, column + across),
      pageup: go(row - page, column),
      pagedown: go(row + page, column),
      home: go(row, 0),
      end: go(row, Infinity),
      escape: () => moveTo(row, column, false),
      "[": () => actions.slide(-1),
      "]": () => actions.slide(1),
      "+": () => sheet.zoomBy(2),
      "=": () => sheet.zoomBy(2),
      "-": () => sheet.zoomBy(0.5),
      "0": () => sheet.zoomBy(0),
    };
    const controlKeys: Record<string, () => void> = {
      home: go(0, 0),
      end: go(Infinity, Infinity),
      a: () => {
        sheet.anchor = [rows.length - 1, columns.length - 1];
        actions.moveTo(0, 0);
      },
      c: () => {
        const area = sheet.areaBetween(sheet.cursor, sheet.anchor ?? sheet.cursor);
        if (area) actions.copy(area);
      },
    };
    // AltGr, which some keyboards need for brackets, comes as Ctrl with Alt.
    const isControl = (event.ctrlKey && !event.altKey) || event.metaKey;
    const action = (isControl ? controlKeys : plainKeys)[event.key.toLowerCase()];
    if (!action || (event.altKey && /^.{2}|\d/.test(event.key))) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  });

  // These two work wherever the focus is, unless it is in a field.
  document.addEventListener("keydown", ({ key, shiftKey, ctrlKey, metaKey, altKey, target }) => {
    if (ctrlKey || metaKey || altKey || (target as Element).matches("select, input:not([type=range])")) return;
    if (key.toLowerCase() === "n") actions.nextBad(shiftKey);
    if (key.toLowerCase() === "w") actions.why();
  });

  const placeAt = (event: MouseEvent, offset = 0): [number, number] => {
    const [y, x] = sheet.pixelsOf(event);
    return [rows.indexAt(y + offset), columns.indexAt(x + offset)];
  };
  let pressed: PointerEvent | undefined;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture((pressed = event).pointerId);
    moveTo(...placeAt(event), event.shiftKey);
    // A badge is larger than the cell that it marks.
    const isCrowded = Math.min(rows.size, columns.size) < BADGE / 2;
    const around = sheet.areaBetween(placeAt(event, -BADGE / 2), placeAt(event, BADGE / 2));
    if (isCrowded && around && !event.shiftKey) actions.snapToBad(around);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!pressed || !canvas.hasPointerCapture(event.pointerId)) return;
    if (sheet.anchor || Math.hypot(event.x - pressed.x, event.y - pressed.y) > 3) moveTo(...placeAt(event), true);
  });

  sheet.element.addEventListener("wheel", (event) => {
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) return sheet.zoomBy(2 ** (-event.deltaY / 200), sheet.pixelsOf(event));
    const [down, across] = event.shiftKey ? [0, event.deltaX || event.deltaY] : [event.deltaY, event.deltaX];
    rows.scrollTo(rows.start + down / rows.size);
    columns.scrollTo(columns.start + across / columns.size);
    sheet.redraw();
  });
}
