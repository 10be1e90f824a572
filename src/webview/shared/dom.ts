// Names come from models, so pages are built of elements and text nodes alone. Lint forbids parsing strings as HTML.

export type Child = Node | string | false | undefined;

type Listeners = { [Type in keyof GlobalEventHandlersEventMap]?: (event: GlobalEventHandlersEventMap[Type]) => void };

/** Attributes by their HTML names, and listeners under `on`. `false` and `undefined` leave an attribute out. */
export interface Properties {
  on?: Listeners;
  [attribute: string]: string | number | boolean | undefined | Listeners;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Properties = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return build(document.createElement(tag), properties, children);
}

export function svgElement<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  properties: Properties = {},
  ...children: Child[]
): SVGElementTagNameMap[Tag] {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
}

export function setChildren(parent: Element, ...children: Child[]): void {
  parent.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
}

function build<Built extends Element>(built: Built, { on = {}, ...attributes }: Properties, children: Child[]): Built {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) built.setAttribute(name, value === true ? "" : String(value));
  }
  for (const [type, listener] of Object.entries(on)) built.addEventListener(type, listener as EventListener);
  setChildren(built, ...children);
  return built;
}
