// Following one object through the frames before and after its own.
//
// All frames' versions of an object share one `track`. Those that the tracker drew are replaced when it runs again.
// It stops at one that a person drew or corrected, which is never replaced.

import * as masks from "./masks.js";
import * as server from "./server.js";

const SAME_OBJECT_IOU = 0.5;

function isSameObject(object, name, mask) {
  const shared = masks.shared(object.mask, mask);
  return object.name === name && shared > SAME_OBJECT_IOU * (masks.area(object.mask) + masks.area(mask) - shared);
}

/** `steps` are 1, -1 or both. `progress` gets each frame that is done. Returns how many those are. */
export async function track(labels, image, object, steps, signal, progress) {
  const own = (object.track ??= {}), undoStep = [];
  let count = 0;
  for (const step of steps) {
    const stop = new AbortController();
    try {
      for await (const line of server.lines(image, "track", { mask: object.mask, step }, AbortSignal.any([signal, stop.signal]))) {
        if (line.error) throw new Error(line.error);
        const { objects } = await labels.load(line.image);
        const old = objects.find((each) => each.track === own) ?? objects.find((each) => isSameObject(each, object.name, line.mask));
        if (signal.aborted || (old && !old.isTracked)) break;
        const found = masks.isEmpty(line.mask) ? [] : [{ name: object.name, mask: line.mask, like: old, track: own, isTracked: true }];
        if (old || found.length) labels.replace(line.image, old ? [old] : [], found, undoStep);
        progress(line.image, ++count);
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      stop.abort();
    }
  }
  return count;
}
