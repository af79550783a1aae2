// What is being worked on: one image, and at most one active object. All edits of it go through here, in turn.

import * as masks from "./masks.js";
import * as server from "./server.js";

// A found object that loses more than this share to those that are there was labelled already.
const MOST_COVERED = 0.5, ALTERNATIVES = 3;

export class Desk {
  image = 0;
  sheet = null;
  active = null;
  /** While clicks alone make the active object: {clicks, box, view, choice, spares}. */
  hints = null;
  name = "object";
  spares = true;
  #painted = masks.EMPTY;
  #erased = masks.EMPTY;
  #turn = Promise.resolve();

  /** `say` shows words to the user, and `changed` redraws. */
  constructor(labels, say, changed) {
    Object.assign(this, { labels, say, changed });
  }

  /** Run `work` after all earlier work, so that quick clicks keep their order. */
  inTurn(work) {
    this.#turn = this.#turn.then(work).catch((error) => this.say(`${error.message}.`)).then(() => this.changed());
    return this.#turn;
  }

  get objects() { return this.sheet?.objects ?? []; }

  /** The smallest object at a pixel. */
  objectAt(x, y) {
    return this.objects.filter(({ mask }) => masks.contains(mask, x, y)).sort((a, b) => masks.area(a.mask) - masks.area(b.mask))[0];
  }

  select(object) {
    [this.active, this.hints, this.#painted, this.#erased] = [object ?? null, null, masks.EMPTY, masks.EMPTY];
  }

  /** Give the active object this mask, or make a new one of it. With no pixels, it goes. */
  #setMask(mask) {
    const old = this.active;
    if (old ? masks.isSame(mask, old.mask) : masks.isEmpty(mask)) return;
    this.active = masks.isEmpty(mask) ? null : { name: old?.name ?? this.name, mask, like: old, track: old?.track };
    this.labels.replace(this.image, old ? [old] : [], this.active ? [this.active] : []);
  }

  /** The mask less the other objects' pixels, but for those that the active one has already. */
  #sparing(mask, spares = this.spares) {
    const others = spares ? this.objects.filter((object) => object !== this.active) : [];
    const free = others.reduce((rest, object) => masks.without(rest, object.mask), mask);
    return this.active && !this.hints ? masks.union(free, masks.without(mask, masks.without(mask, this.active.mask))) : free;
  }

  /** A click on the object or beside it. With `isNew` it starts an object, which may lie on top of others. */
  async click(x, y, isOn, isNew, view) {
    if (isNew) this.select(null);
    if (!this.active && !isNew && this.objectAt(x, y)) {
      this.select(this.objectAt(x, y));
      if (isOn) return;
    }
    if (!this.active && !isOn) return this.say("Click on an object first. A right click then takes a part away.");
    if (this.active && !this.hints) return this.#correct(x, y, isOn, view);
    const hints = (this.active && this.hints) || { clicks: [], view, spares: this.spares && !isNew };
    const clicks = [...hints.clicks.filter((click) => click[0] !== x || click[1] !== y), [x, y, +isOn]];
    if (!hints.box && !clicks.some((click) => click[2])) return this.#setMask(masks.EMPTY);
    await this.#pick({ ...hints, clicks, choice: 0 });
  }

  async box(box, isOnTop, view) {
    this.select(null);
    await this.#pick({ clicks: [], box, view, spares: this.spares && !isOnTop, choice: 0 });
  }

  async nextAlternative() {
    if (this.hints?.clicks.length !== 1 || this.hints.box) return this.say("There are alternatives after an object's first click.");
    const choice = (this.hints.choice + 1) % ALTERNATIVES;
    await this.#pick({ ...this.hints, choice });
    this.say(`Reading ${choice + 1} of ${ALTERNATIVES}.`);
  }

  async #pick(hints) {
    const { mask } = await server.ask(this.image, "pick", hints);
    this.hints = hints;
    const free = this.#sparing(mask, hints.spares);
    if (masks.isEmpty(free)) return this.say("Other objects cover this. Hold Shift to put one on top of them.");
    this.#setMask(free);
  }

  async #correct(x, y, isOn, view) {
    const { mask } = await server.ask(this.image, "correct", { mask: this.active.mask, click: [x, y, +isOn], view });
    // The brush's pixels stay, unless the click is on them.
    if (masks.contains(this.#painted, x, y)) this.#painted = masks.EMPTY;
    if (masks.contains(this.#erased, x, y)) this.#erased = masks.EMPTY;
    this.#setMask(masks.union(masks.without(this.#sparing(mask), this.#erased), this.#painted));
  }

  paint(stroke, isErasing) {
    if (isErasing && !this.active) this.select(this.objects.findLast(({ mask }) => masks.shared(stroke, mask)));
    const old = this.active?.mask ?? masks.EMPTY;
    this.hints = null;
    if (isErasing) {
      [this.#painted, this.#erased] = [masks.without(this.#painted, stroke), masks.union(this.#erased, stroke)];
      return this.#setMask(masks.without(old, stroke));
    }
    const free = this.#sparing(stroke);
    [this.#painted, this.#erased] = [masks.union(this.#painted, free), masks.without(this.#erased, free)];
    this.#setMask(masks.union(old, free));
  }

  /** A new object from a rough outline; with none, the active object's own is snapped. */
  async snap(rough) {
    if (rough) this.select(null);
    else if (!this.active) return this.say("Pick an object first.");
    const { mask } = await server.ask(this.image, "snap", { mask: rough ?? this.active.mask });
    if (!rough && masks.isSame(mask, this.active.mask)) return this.say("This outline lies on the edges already.");
    this.hints = null;
    this.#setMask(this.#sparing(mask));
  }

  /** Add the region at a pixel to the active object, or take it away. */
  async region(x, y, isOn, level) {
    const { mask } = await server.ask(this.image, "region", { x, y, level });
    this.paint(mask, !isOn);
  }

  async findAll() {
    this.select(null);
    this.say("Finding objects…");
    const found = (await server.ask(this.image, "find", {})).objects.flatMap(({ mask, class: name }) => {
      const free = this.#sparing(mask, true);
      return masks.area(free) > (1 - MOST_COVERED) * masks.area(mask) ? [{ name: name ?? this.name, mask: free }] : [];
    });
    if (found.length) this.labels.replace(this.image, [], found);
    this.say(`Found ${found.length || "no"} new object${found.length === 1 ? "" : "s"}.`);
  }

  async split(line) {
    const stroke = line.slice(1).reduce((all, end, i) => masks.union(all, masks.stroke(line[i], end, 1, this.sheet)), masks.EMPTY);
    const crossed = this.objects.toSorted((a, b) => masks.shared(stroke, b.mask) - masks.shared(stroke, a.mask))[0];
    const old = this.active && masks.shared(stroke, this.active.mask) ? this.active : crossed;
    if (!old || !masks.shared(stroke, old.mask)) return this.say("Draw the line right across an object.");
    const parts = (await server.ask(this.image, "split", { mask: old.mask, line: line.map(([x, y]) => [x - 0.5, y - 0.5]) })).masks;
    if (parts.length < 2) return this.say("Draw the line right across an object.");
    this.select(null);
    this.labels.replace(this.image, [old], parts.map((mask, index) => ({ name: old.name, mask, like: index ? null : old })));
  }

  join(other) {
    if (!other || other === this.active) return;
    if (!this.active) return this.select(other);
    const old = this.active;
    this.select({ name: old.name, mask: masks.union(old.mask, other.mask), like: old, track: old.track });
    this.labels.replace(this.image, [old, other], [this.active]);
  }

  remove(objects) {
    if (objects.includes(this.active)) this.select(null);
    if (objects.length) this.labels.replace(this.image, objects, []);
  }

  /** The class of new objects, and of the active one. */
  setClass(name) {
    const old = this.active;
    this.name = name;
    if (!old || old.name === name) return;
    this.active = { name, mask: old.mask, like: old, keepsMask: true, track: old.track };
    this.labels.replace(this.image, [old], [this.active]);
  }
}
