// What each tool does with the pointer. A gesture is {points, isRight, isShift, isDrag}, in image coordinates.

import * as masks from "./masks.js";

const pixel = ([x, y]) => [Math.floor(x), Math.floor(y)];
const clamped = (value, most) => Math.min(most, Math.max(0, value));

function corners({ points }, { width, height }) {
  const [[x0, y0], [x1, y1]] = [points[0], points.at(-1)];
  const box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  return box.map((value, index) => clamped(Math.round(value), index % 2 ? height : width));
}

function rectangle(gesture, { desk }) {
  const [x0, y0, x1, y1] = corners(gesture, desk.sheet);
  return { marks: gesture.isDrag ? [{ points: [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]] }] : [] };
}

const line = ({ points }) => ({ marks: [{ points }] });

/** Runs `work(x, y)` if the gesture began on the image. */
function atPixel({ points }, { desk }, work) {
  const [x, y] = pixel(points[0]);
  return x >= 0 && y >= 0 && x < desk.sheet.width && y < desk.sheet.height ? work(x, y) : null;
}

/** All that the brush has covered so far. Only the newest points are added. */
function strokeOf(gesture, { desk, brushRadius }) {
  const { points } = gesture;
  for (gesture.covered ??= 0; gesture.covered < points.length; gesture.covered++) {
    const step = masks.stroke(points[Math.max(0, gesture.covered - 1)], points[gesture.covered], brushRadius, desk.sheet);
    gesture.stroke = masks.union(gesture.stroke ?? masks.EMPTY, step);
  }
  return gesture.stroke;
}

const brush = (isEraser) => ({
  hasBrush: true,
  preview: (gesture, context) => ({ stroke: strokeOf(gesture, context), isErasing: isEraser || gesture.isRight }),
  finish: (gesture, context) => context.desk.paint(strokeOf(gesture, context), isEraser || gesture.isRight),
});

export const TOOLS = [
  {
    title: "Click", key: "C", preview: rectangle,
    hint: "Click an object, or drag a box round it.",
    activeHint: "Click to add a part, right-click to take one away. Enter starts the next object.",
    finish(gesture, context) {
      const { desk, visible } = context, box = corners(gesture, desk.sheet);
      if (gesture.isDrag) return box[2] > box[0] && box[3] > box[1] ? desk.box(box, gesture.isShift, visible) : null;
      return atPixel(gesture, context, (x, y) => desk.click(x, y, !gesture.isRight, gesture.isShift, visible));
    },
  },
  { title: "Brush", key: "B", hint: "Paint a new object.", activeHint: "Paint to add. The right button erases.", ...brush(false) },
  { title: "Eraser", key: "E", hint: "Erase from an object.", ...brush(true) },
  {
    title: "Outline", key: "O", preview: line, hint: "Drag a rough outline round an object. It snaps to the edges.",
    finish({ points }, { desk }) {
      const rough = masks.filled(points, desk.sheet);
      return masks.isEmpty(rough) ? null : desk.snap(rough);
    },
  },
  {
    title: "Region", key: "G", needsRegions: true,
    hint: "Click regions to add them, right-click to take them away. The slider Regions sets their size.",
    finish: (gesture, context) => atPixel(gesture, context, (x, y) => context.desk.region(x, y, !gesture.isRight, context.level)),
  },
  { title: "Split", key: "X", preview: line, hint: "Drag a line across an object.", finish: ({ points }, { desk }) => desk.split(points) },
  {
    title: "Join", key: "J", hint: "Click an object, then those to join to it.", activeHint: "Click the objects to join to this one.",
    finish: (gesture, context) => atPixel(gesture, context, (x, y) => context.desk.join(context.desk.objectAt(x, y))),
  },
  {
    title: "Remove", key: "R", preview: rectangle, hint: "Click an object, or drag a box round several.",
    finish(gesture, { desk }) {
      const [x0, y0, x1, y1] = corners(gesture, desk.sheet), isIn = (box) => box[0] >= x0 && box[1] >= y0 && box[2] <= x1 && box[3] <= y1;
      const chosen = gesture.isDrag ? desk.objects.filter(({ mask }) => isIn(masks.box(mask))) : [desk.objectAt(...pixel(gesture.points[0]))];
      desk.remove(chosen.filter(Boolean));
    },
  },
];
