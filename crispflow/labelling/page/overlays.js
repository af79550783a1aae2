// The edges and the hierarchy's contours over the picture. Each is fetched once, and cut here as its slider moves.

import * as server from "./server.js";

export class Overlay {
  canvas = null;
  #image = null;
  #greys = null;

  /** `name` is the server's, and `colour` is [red, green, blue]. */
  constructor(name, colour) {
    this.name = name;
    this.colour = colour;
  }

  /** Draw it for an image, with the opacity that `opacity` gives each grey level. */
  async update(image, opacity) {
    if (image !== this.#image) [this.#image, this.#greys, this.canvas] = [image, this.#fetch(image), null];
    this.opacity = opacity;
    const greys = await this.#greys.catch((error) => {
      this.#image = null;
      throw error;
    });
    if (image !== this.#image || opacity !== this.opacity) return;
    const [red, green, blue] = this.colour, table = Uint8Array.from({ length: 256 }, (_, grey) => opacity(grey));
    const pixels = new ImageData(greys.width, greys.height), { data } = pixels;
    for (let i = 0; i < data.length; i += 4) {
      data[i] = red;
      data[i + 1] = green;
      data[i + 2] = blue;
      data[i + 3] = table[greys.data[i]];
    }
    this.canvas = new OffscreenCanvas(greys.width, greys.height);
    this.canvas.getContext("2d").putImageData(pixels, 0, 0);
  }

  hide() {
    [this.canvas, this.opacity] = [null, null];
  }

  async #fetch(image) {
    const bitmap = await server.bitmap(image, this.name), pen = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
    pen.drawImage(bitmap, 0, 0);
    return pen.getImageData(0, 0, bitmap.width, bitmap.height);
  }
}
