// The lists beside the picture, and the strip below it. Names only ever become text nodes.

import * as masks from "./masks.js";
import * as server from "./server.js";

const STRIP_STEP = 84;

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** The golden angle keeps each next class far from those before it. */
export const colourOf = (index) => `hsl(${(index * 137.5 + 48) % 360} 95% 62%)`;

function row(colour, name, note, onclick) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = colour;
  const parts = [element("span", { className: "name" }, name), element("span", { className: "note" }, note)];
  return element("li", {}, element("button", { onclick, title: name }, swatch, ...parts));
}

/** Show a row for each item. Rows that stay are not made again, so that they keep the focus. */
export class List {
  #rows = new Map();

  /** `describe` gives an item's colour, name and note. */
  constructor(list, describe, choose, emptyText = "") {
    Object.assign(this, { list, describe, choose, empty: element("li", { className: "empty" }, emptyText) });
  }

  show(items, chosen) {
    this.#rows = new Map(items.map((item) => [item, this.#rows.get(item) ?? row(...this.describe(item), () => this.choose(item))]));
    const wanted = items.length ? [...this.#rows.values()] : [this.empty], kept = new Set(wanted);
    [...this.list.children].filter((child) => !kept.has(child)).forEach((child) => child.remove());
    let next = this.list.firstChild;
    for (const child of wanted) child === next ? (next = next.nextSibling) : this.list.insertBefore(child, next);
    for (const [item, { firstChild: button }] of this.#rows) {
      if (button.ariaPressed === String(item === chosen)) continue;
      button.ariaPressed = item === chosen;
      if (item === chosen) button.scrollIntoView({ block: "nearest" });
    }
  }
}

export const areaText = ({ mask }) => `${masks.area(mask).toLocaleString("en")} px`;

/** Only the thumbnails on screen exist, however many images there are. */
export class Strip {
  #buttons = new Map();
  #current = null;

  constructor(strip, names, done, choose) {
    Object.assign(this, { strip, names, done, choose });
    strip.firstChild.style.width = `${names.length * STRIP_STEP + 16}px`;
    strip.addEventListener("scroll", () => this.show(this.#current));
    new ResizeObserver(() => this.show(this.#current)).observe(strip);
  }

  show(current) {
    const { strip } = this;
    if (current !== this.#current) strip.scrollLeft = (current + 0.5) * STRIP_STEP - strip.clientWidth / 2;
    this.#current = current;
    const first = Math.floor(strip.scrollLeft / STRIP_STEP);
    const last = Math.min(this.names.length, Math.ceil((strip.scrollLeft + strip.clientWidth) / STRIP_STEP));
    for (const [image, button] of this.#buttons) if (image < first || image >= last) button.remove(), this.#buttons.delete(image);
    for (let image = first; image < last; image++) {
      const button = this.#buttons.get(image) ?? this.#add(image);
      Object.assign(button, { ariaPressed: image === current, className: this.done[image] ? "done" : "" });
      button.ariaLabel = this.names[image] + (this.done[image] ? ", done" : "");
    }
  }

  #add(image) {
    const picture = element("img", { alt: "", onerror: () => picture.replaceWith("cannot be read") });
    const button = element("button", { title: this.names[image], onclick: () => this.choose(image) }, picture);
    button.style.left = `${image * STRIP_STEP + 8}px`;
    // A browser makes six requests at a time, so thumbnails come one by one, and leave room for clicks.
    this.loading = (this.loading ?? Promise.resolve()).then(() => {
      if (button.isConnected) return Object.assign(picture, { src: server.address(image, "thumbnail") }).decode().catch(() => {});
    });
    return this.#buttons.set(image, this.strip.firstChild.appendChild(button)).get(image);
  }
}
