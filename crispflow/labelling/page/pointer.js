// Turns the mouse, a pen or the arrow keys into gestures, and into zooming and panning.

// In pixels of the screen.
const LEAST_DRAG = 5, KEY_STEP = 12;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Pointer {
  /** Where it is on the image, the gesture in progress, and whether the keyboard moved it last. */
  place = null;
  gesture = null;
  isByKeys = false;
  #panning = null;

  /** `finished` gets each whole gesture. */
  constructor(view, finished) {
    Object.assign(this, { view, finished });
    const on = (name, listener) => view.canvas.addEventListener(name, listener, { passive: false });
    on("contextmenu", (event) => event.preventDefault());
    on("pointerdown", (event) => {
      view.canvas.setPointerCapture(event.pointerId);
      if (event.button === 1 || event.altKey) this.#panning = event;
      else this.#begin(view.at(event), event.button === 2, event.shiftKey);
    });
    on("pointermove", (event) => {
      if (this.#panning) view.pan(event.clientX - this.#panning.clientX, event.clientY - this.#panning.clientY);
      this.#panning &&= event;
      this.isByKeys = false;
      this.#move(view.at(event));
    });
    on("pointerup", () => this.#end());
    on("pointercancel", () => this.cancel());
    on("pointerleave", () => this.gesture || this.#move(null));
    on("wheel", (event) => {
      event.preventDefault();
      if (view.picture) view.zoomAt(view.at(event), Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.002)));
    });
    on("keydown", (event) => this.#pressed(event));
    on("keyup", (event) => event.key === " " && this.#end());
  }

  cancel() {
    this.gesture = this.#panning = null;
    this.view.redraw();
  }

  #pressed(event) {
    if (!this.view.picture || !(event.key in ARROWS || event.key === " ")) return;
    event.preventDefault();
    const [x0, y0, x1, y1] = this.view.visible, [x, y] = this.place ?? [(x0 + x1) / 2, (y0 + y1) / 2];
    this.isByKeys = true;
    if (event.key === " ") return event.repeat || this.#begin([x, y], event.shiftKey, false);
    const step = event.shiftKey ? 1 : Math.max(1, KEY_STEP / this.view.zoom), [right, down] = ARROWS[event.key];
    this.#move([x + step * right, y + step * down]);
    this.view.reveal(this.place);
  }

  #begin(place, isRight, isShift) {
    if (this.view.picture) this.gesture = { points: [place], isRight, isShift, isDrag: false };
    this.place = place;
    this.view.redraw();
  }

  #move(place) {
    const { gesture } = this;
    this.place = place;
    if (gesture) {
      gesture.points.push(place);
      gesture.isDrag ||= Math.hypot(place[0] - gesture.points[0][0], place[1] - gesture.points[0][1]) * this.view.zoom > LEAST_DRAG;
    }
    this.view.redraw();
  }

  #end() {
    const { gesture } = this;
    this.cancel();
    if (gesture) this.finished(gesture);
  }
}
