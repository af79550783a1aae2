// The objects of all images, with undo and redo. An edit shows at once, and waits in a queue until it is on disk.
//
// An object is {name, mask}, and is replaced, never changed. It gains an id once it is saved. Its `like` is the
// object that it was made from, whose other fields it keeps in the file.

import * as server from "./server.js";

const RETRY_MILLISECONDS = 3000, MOST_UNDOS = 500;

export class Labels {
  sheets = new Map();
  trouble = null;
  #waiting = [];
  #past = [];
  #future = [];
  #isSaving = false;

  /** `done` has a flag for each image. `changed` is called after every change, with any words for the user. */
  constructor(done, changed) {
    this.done = done;
    this.changed = changed;
  }

  get unsaved() { return this.#waiting.length; }
  get canUndo() { return this.#past.length > 0; }
  get canRedo() { return this.#future.length > 0; }

  /** The image's {width, height, objects}: as on disk, unless edits of it are waiting. */
  async load(image) {
    const before = this.sheets.get(image)?.objects, isBusy = () => this.#waiting.some((edit) => edit.image === image);
    if (isBusy()) return this.sheets.get(image);
    const stored = await server.ask(image, "objects"), sheet = this.sheets.get(image) ?? {};
    if (isBusy() || sheet.objects !== before) return sheet;
    const known = new Map((before ?? []).map((object) => [object.id, object]));
    const objects = stored.objects.map(({ id, class: name, mask }) => {
      const object = known.get(id) ?? { id, name, mask };
      known.delete(id);
      return object;
    });
    return this.sheets.set(image, Object.assign(sheet, stored, { objects })).get(image);
  }

  /** Put some objects in the place of others. Edits that are given the same `step` are undone together. */
  replace(image, before, after, step = []) {
    const edit = { image, before, after, place: this.sheets.get(image).objects.indexOf(before[0]) };
    if (before.length || after.length) {
      if (!step.length) this.#past = [...this.#past.slice(1 - MOST_UNDOS), step];
      step.push(edit);
      this.#future = [];
    }
    this.#apply(edit);
  }

  /** Returns the last edit that was made, if there was anything to undo. */
  undo() {
    const step = this.#past.pop() ?? [];
    if (step.length) this.#future.push(step);
    return step.toReversed().map((edit) => this.#apply({ ...edit, before: edit.after, after: edit.before })).at(-1);
  }

  redo() {
    const step = this.#future.pop() ?? [];
    if (step.length) this.#past.push(step);
    return step.map((edit) => this.#apply(edit))[0];
  }

  #apply(edit) {
    const sheet = this.sheets.get(edit.image), gone = new Set(edit.before);
    const kept = sheet.objects.filter((object) => !gone.has(object));
    sheet.objects = kept.toSpliced(edit.place < 0 ? kept.length : edit.place, 0, ...edit.after);
    this.#waiting.push(edit);
    this.changed();
    if (!this.trouble) this.save();
    return edit;
  }

  async save() {
    if (this.#isSaving) return;
    this.#isSaving = true;
    try {
      while (this.#waiting.length) await this.#saveFirst();
    } catch (error) {
      this.trouble = error.message;
      setTimeout(() => this.save(), RETRY_MILLISECONDS);
    }
    this.#isSaving = false;
    this.changed();
  }

  async #saveFirst() {
    const { image, before, after, place } = this.#waiting[0];
    const add = after.map(({ id, name, mask, like, keepsMask }) => ({
      ...(id ? { id } : { class: name, like: like?.id, mask: keepsMask ? undefined : mask }),
      place: place < 0 ? undefined : place,
    }));
    const answer = await server.ask(image, "edit", { remove: before.map((object) => object.id), add });
    // The mask is now the one that the file gives back.
    answer.added.forEach(({ id, mask }, index) => Object.assign(after[index], { id, mask, like: null }));
    this.#waiting.shift();
    this.trouble = null;
    this.done[image] = true;
    const ids = this.sheets.get(image).objects.map((object) => object.id);
    if (!this.#waiting.length && String(ids) !== String(answer.ids)) await this.load(image);
    this.changed(answer.gone ? "Another tab or program had changed this object. Both versions are kept." : undefined);
  }
}
