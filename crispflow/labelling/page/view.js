// The canvas: the one mapping between the screen and the image, and all drawing.
// Image coordinates are continuous: the pixel (x, y) spans one unit from there.

import * as masks from "./masks.js";

const LARGEST_ZOOM = 64, MARGIN = 12;

export class View {
  picture = null;
  zoom = 1;
  left = 0;
  top = 0;
  #isFitted = true;
  #isDue = false;

  /** `scene` gives what to draw over the picture: {overlays, objects, marks}. */
  constructor(canvas, scene) {
    this.canvas = canvas;
    this.scene = scene;
    new ResizeObserver(() => (this.#isFitted ? this.fit() : this.redraw())).observe(canvas);
  }

  /** The frames of a clip keep the view. */
  show(picture) {
    const isAlike = picture && picture.width === this.picture?.width && picture.height === this.picture.height;
    this.picture?.close();
    this.picture = picture;
    isAlike ? this.redraw() : this.fit();
  }

  fit() {
    if (this.picture) {
      const { width, height } = this.canvas.getBoundingClientRect();
      this.zoom = this.#fittingZoom;
      [this.left, this.top] = [(width - this.picture.width * this.zoom) / 2, (height - this.picture.height * this.zoom) / 2];
    }
    this.#isFitted = true;
    this.redraw();
  }

  get #fittingZoom() {
    const { width, height } = this.canvas.getBoundingClientRect();
    return Math.min((width - 2 * MARGIN) / this.picture.width, (height - 2 * MARGIN) / this.picture.height, LARGEST_ZOOM);
  }

  /** The image's [x, y] under a pointer event. */
  at(event) {
    const frame = this.canvas.getBoundingClientRect();
    return [(event.clientX - frame.left - this.left) / this.zoom, (event.clientY - frame.top - this.top) / this.zoom];
  }

  /** [x0, y0, x1, y1] of what is on screen, which may overhang the image. */
  get visible() {
    const { left, top, right, bottom } = this.canvas.getBoundingClientRect();
    return [...this.at({ clientX: left, clientY: top }), ...this.at({ clientX: right, clientY: bottom })];
  }

  zoomAt([x, y], factor) {
    const zoom = Math.min(LARGEST_ZOOM, Math.max(this.#fittingZoom / 2, this.zoom * factor)), change = this.zoom - zoom;
    this.zoom = zoom;
    this.pan(x * change, y * change);
  }

  pan(right, down) {
    this.left += right;
    this.top += down;
    this.#isFitted = false;
    this.redraw();
  }

  /** Pan until a point is on screen. */
  reveal([x, y]) {
    const [x0, y0, x1, y1] = this.visible;
    if (x < x0 || x > x1 || y < y0 || y > y1) this.pan(((x0 + x1) / 2 - x) * this.zoom, ((y0 + y1) / 2 - y) * this.zoom);
  }

  redraw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#isDue = false;
    const { canvas, picture, zoom } = this, pen = canvas.getContext("2d"), frame = canvas.getBoundingClientRect();
    const [width, height] = [frame.width, frame.height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    pen.reset();
    if (!picture) return;
    pen.scale(width / frame.width, height / frame.height);
    pen.transform(zoom, 0, 0, zoom, this.left, this.top);
    pen.imageSmoothingEnabled = zoom < 2;
    pen.drawImage(picture, 0, 0);
    const { overlays, objects, marks } = this.scene(), visible = this.visible;
    // An edge lies on the corner below and to the right of its pixel.
    for (const overlay of overlays) pen.drawImage(overlay, 0.5, 0.5, picture.width, picture.height);
    for (const { mask, colour, isActive } of objects.filter(({ mask }) => masks.overlap(masks.box(mask), visible))) {
      const { inside, outline } = masks.paths(mask);
      Object.assign(pen, { globalAlpha: isActive ? 0.4 : 0.25, fillStyle: colour }).fill(inside);
      Object.assign(pen, { globalAlpha: 1, strokeStyle: isActive ? "white" : colour, lineWidth: 1 / zoom }).stroke(outline);
    }
    for (const mark of marks) this.#drawMark(pen, mark);
    canvas.dispatchEvent(new CustomEvent("drawn", { detail: objects }));
  }

  /** A mark is a line through `points`, or a circle about a `centre` with a `radius` in pixels of the screen. */
  #drawMark(pen, { points, centre, radius, fill }) {
    pen.beginPath();
    points ? points.forEach((point) => pen.lineTo(...point)) : pen.arc(...centre, radius / this.zoom, 0, 2 * Math.PI);
    Object.assign(pen, { strokeStyle: "black", lineWidth: 3 / this.zoom }).stroke();
    Object.assign(pen, { strokeStyle: "white", lineWidth: 1.5 / this.zoom }).stroke();
    if (fill) Object.assign(pen, { fillStyle: fill }).fill();
  }
}
