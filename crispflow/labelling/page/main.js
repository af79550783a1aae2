// Puts the page together: the commands and their keys, opening an image, and what each part shows.

import { Desk } from "./desk.js";
import { Labels } from "./labels.js";
import * as masks from "./masks.js";
import { Overlay } from "./overlays.js";
import { List, Strip, areaText, byId, colourOf, element } from "./panels.js";
import { Pointer } from "./pointer.js";
import * as server from "./server.js";
import { TOOLS } from "./tools.js";
import { track } from "./tracking.js";
import { View } from "./view.js";

const WORDS_MILLISECONDS = 5000, USUAL_REGIONS = 130;

const notice = (text) => Object.assign(byId("notice"), { textContent: text, hidden: !text });
const { names, done, classes } = await server.overview().catch((error) => {
  notice(`${error.message}.`);
  throw error;
});
if (!classes.length) classes.push("object");

let tool = TOOLS[0], words = "", wordsTimer, wanted, isReady = false, tracking = null;
const labels = new Labels(done, (text) => (text ? say(text) : refresh()));
export const desk = Object.assign(new Desk(labels, say, refresh), { name: classes[0] });
export const view = new View(byId("canvas"), scene);
const pointer = new Pointer(view, finish);
const edges = new Overlay("edges", [0, 255, 255]), contours = new Overlay("contours", [255, 255, 255]);
const strip = new Strip(byId("strip"), names, done, open);
const colourOfClass = (name) => colourOf(classes.includes(name) ? classes.indexOf(name) : classes.push(name) - 1);
const classKey = (name) => (classes.indexOf(name) < 9 ? `${classes.indexOf(name) + 1}` : "");
const classList = new List(byId("classes"), (name) => [colourOfClass(name), name, classKey(name)], setClass);
const objectList = new List(
  byId("objects"), (object) => [colourOfClass(object.name), object.name, areaText(object)], pickUp, "None yet.");

const edit = (work) => () => desk.inTurn(() => desk.sheet && work());
const toggle = (id) => () => byId(id).click();
const zoom = (factor) => () => view.picture && view.zoomAt(pointer.place ?? middle(view.visible), factor);
const COMMANDS = [
  ...TOOLS.map((own) => ({ ...own, bar: "tools", run: () => setTool(own), isOn: () => tool === own })),
  { title: "Find all", key: "F", bar: "actions", hint: "Find all objects", run: edit(() => desk.findAll()) },
  { title: "Snap", key: "S", bar: "actions", hint: "Move the object's outline onto the edges", run: edit(() => desk.snap()), needs: () => desk.active },
  { title: "Track", key: "T", bar: "actions", hint: "Follow the object through the frames both ways, or stop that", run: () => follow([1, -1]), isOn: () => !!tracking, needs: () => desk.active || tracking },
  { title: "Undo", key: "Z", bar: "actions", hint: "Undo; with Ctrl too", run: () => revisit(() => labels.undo()), needs: () => labels.canUndo },
  { title: "Redo", key: "Y", bar: "actions", hint: "Redo; with Ctrl too", run: () => revisit(() => labels.redo()), needs: () => labels.canRedo },
  { title: "Done", key: "K", bar: "actions", hint: "Mark the image as checked, even with no object, and go on", run: markDone, needs: () => desk.sheet },
  { title: "Keys", key: "?", bar: "actions", hint: "Show this list", run: () => byId("help").showModal() },
  { key: "Shift+T", hint: "Follow the object forwards only, as after a correction", run: () => follow([1]) },
  { key: "Enter", hint: "Finish the object", run: edit(() => desk.select(null)) },
  { key: "Escape", hint: "Drop the stroke, stop tracking, or finish the object", run: escape },
  { key: "Q", hint: "The next reading of a first click", run: edit(() => desk.nextAlternative()) },
  { key: "Delete", hint: "Remove the object", run: edit(() => desk.remove(desk.active ? [desk.active] : [])) },
  { key: "A", hint: "The image before", run: () => open(wanted - 1) },
  { key: "D", hint: "The next image", run: () => open(wanted + 1) },
  { key: "U", hint: "The next image that is not done", run: openUnfinished },
  { key: "V", hint: "Show the edges", run: toggle("edges") },
  { key: "M", hint: "Show the masks", run: toggle("masks") },
  { key: "+", hint: "Zoom in, as the wheel does", run: zoom(1.5) },
  { key: "-", hint: "Zoom out", run: zoom(1 / 1.5) },
  { key: "0", hint: "Show the whole image", run: () => view.fit() },
  { key: "[", hint: "A smaller brush", run: () => (byId("brush").stepDown(2), view.redraw()) },
  { key: "]", hint: "A larger brush", run: () => (byId("brush").stepUp(2), view.redraw()) },
  { key: "1 to 9", hint: "The class of the object, and of new ones" },
  { key: "Shift+click", hint: "Start a new object, which may lie on top of others" },
  { key: "Alt+drag", hint: "Pan, as the middle button does" },
  { key: "Arrows", hint: "Move the pointer; with Shift, by one pixel" },
  { key: "Space", hint: "The left button; with Shift, the right one" },
];
const SYNONYMS = { Backspace: "Delete", "Shift+Z": "Y", "=": "+", PageUp: "A", PageDown: "D" };

function middle([x0, y0, x1, y1]) {
  return [(x0 + x1) / 2, (y0 + y1) / 2];
}

function say(text) {
  words = text;
  clearTimeout(wordsTimer);
  if (text && !text.endsWith("…")) wordsTimer = setTimeout(() => say(""), WORDS_MILLISECONDS);
  refresh();
}

function context() {
  const [brush, regions] = ["brush", "regions"].map((id) => byId(id).valueAsNumber);
  return { desk, visible: view.visible, brushRadius: brush / view.zoom, level: 255 - regions };
}

function finish(gesture) {
  const [own, image, settings] = [tool, desk.image, context()];
  words = "";
  desk.inTurn(() => desk.sheet && desk.image === image && own.finish(gesture, settings));
}

function scene() {
  const { marks = [], stroke, isErasing } = (desk.sheet && pointer.gesture && tool.preview?.(pointer.gesture, context())) || {};
  const objects = (byId("masks").checked ? desk.objects : [])
    .map((object) => ({ mask: object.mask, colour: colourOfClass(object.name), isActive: object === desk.active }));
  if (stroke) objects.push({ mask: stroke, colour: isErasing ? "black" : colourOfClass(desk.active?.name ?? desk.name) });
  const clicks = (desk.active && desk.hints?.clicks) || [];
  marks.push(...clicks.map(([x, y, isOn]) => ({ centre: [x + 0.5, y + 0.5], radius: 3.5, fill: isOn ? "#2bd466" : "#f0483e" })));
  if (pointer.place && (tool.hasBrush || pointer.isByKeys)) {
    marks.push({ centre: pointer.place, radius: tool.hasBrush ? byId("brush").valueAsNumber : 5 });
  }
  return { overlays: [edges.canvas, contours.canvas].filter(Boolean), objects, marks };
}

function refresh() {
  if (desk.active && !desk.objects.includes(desk.active)) desk.select(null);
  objectList.show(desk.objects, desk.active);
  classList.show(classes, desk.active?.name ?? desk.name);
  strip.show(wanted);
  byId("count").textContent = `Objects: ${desk.objects.length}`;
  byId("place").textContent = `${names[wanted]} · ${wanted + 1} of ${names.length} · ${done.filter(Boolean).length} done`;
  const saved = labels.trouble ? "Not saved" : labels.unsaved ? "Saving…" : "Saved";
  Object.assign(byId("saved"), { textContent: saved, className: labels.trouble ? "failed" : "" });
  byId("trouble").hidden = !labels.trouble;
  byId("trouble").firstChild.textContent =
    `Could not save ${labels.unsaved} change${labels.unsaved === 1 ? "" : "s"}. ${labels.trouble}.`;
  const advice = isReady ? (desk.active && tool.activeHint) || tool.hint : "Preparing the image…";
  byId("hint").textContent = words || (desk.sheet ? advice : "");
  document.body.dataset.ready = isReady && desk.image === wanted;
  for (const { button, isOn, needs } of COMMANDS.filter((command) => command.button)) {
    Object.assign(button, { ariaPressed: isOn?.() ?? null, disabled: !!needs && !needs() });
  }
  view.redraw();
}

function open(image) {
  if (!(image in names)) return Promise.resolve();
  wanted = image;
  history.replaceState(null, "", `#${image + 1}`);
  refresh();
  return desk.inTurn(() => image === wanted && show(image));
}

async function show(image) {
  let picture = null, sheet = null;
  try {
    [picture, sheet] = await Promise.all([server.bitmap(image, "picture"), labels.load(image)]);
    notice("");
  } catch (error) {
    notice(`${error.message}. Press D for the next image.`);
  }
  Object.assign(desk, { image, sheet }).select(null);
  isReady = false;
  [edges, contours].forEach((overlay) => overlay.hide());
  view.show(picture);
  if (!sheet) return;
  server.ask(image, "prepare", {}).catch((error) => say(`${error.message}.`)).then(() => {
    isReady ||= image === desk.image;
    refresh();
  });
  updateOverlays();
}

function updateOverlays() {
  const { level } = context();
  const wishes = [[edges, byId("edges").checked, (grey) => grey], [contours, level < 255, (grey) => 255 * (grey > level)]];
  for (const [overlay, isShown, opacity] of wishes) {
    if (isShown && desk.sheet) overlay.update(desk.image, opacity).then(refresh, (error) => say(`${error.message}.`));
    else overlay.hide();
  }
  view.redraw();
}

function setTool(chosen) {
  tool = chosen;
  pointer.cancel();
  if (tool.needsRegions && !byId("regions").valueAsNumber) byId("regions").value = USUAL_REGIONS;
  updateOverlays();
  say("");
}

function setClass(name) {
  desk.inTurn(() => desk.setClass(name));
}

function pickUp(object) {
  desk.inTurn(() => desk.select(object));
  if (!masks.isEmpty(object.mask)) view.reveal(middle(masks.box(object.mask)));
}

function escape() {
  if (pointer.gesture) pointer.cancel();
  else if (tracking) tracking.abort();
  else desk.inTurn(() => desk.select(null));
}

function openUnfinished() {
  if (!done.includes(false)) return say("All images are done.");
  open(done.indexOf(false, done.includes(false, wanted + 1) ? wanted + 1 : 0));
}

function markDone() {
  desk.inTurn(() => desk.sheet && labels.replace(desk.image, [], []));
  open(wanted + 1);
}

/** Undo or redo, and show the image that it changed. */
function revisit(step) {
  tracking?.abort();
  desk.inTurn(async () => {
    const change = step();
    if (change && change.image !== desk.image) await show((wanted = change.image));
    if (change) desk.select(change.after.length === 1 ? change.after[0] : null);
  });
}

function follow(steps) {
  if (tracking) return tracking.abort();
  desk.inTurn(() => {
    if (!desk.active) return say("Pick the object to track first.");
    tracking = new AbortController();
    const progress = (image, count) => say(`Tracked through ${count} of at most ${names.length - 1} frames. Escape stops…`);
    say("Tracking…");
    track(labels, desk.image, desk.active, steps, tracking.signal, progress)
      .then((count) => `Tracked through ${count} frame${count === 1 ? "" : "s"}.`, (error) => `${error.message}.`)
      .then((text) => ((tracking = null), say(text)));
  });
}

function pressed(event) {
  const isCommand = event.ctrlKey || event.metaKey, isOnControl = event.target.matches("button, input");
  if (event.target.matches("#new-class input")) return event.key === "Escape" && view.canvas.focus();
  if (byId("help").open || (isOnControl && event.key === "Enter") || (isCommand && !event.altKey && !/^[zy]$/i.test(event.key))) return;
  const key = /^[a-z]$/i.test(event.key) ? (event.shiftKey ? "Shift+" : "") + event.key.toUpperCase() : event.key;
  const run = /^[1-9]$/.test(key) && classes[key - 1] ? () => setClass(classes[key - 1])
    : COMMANDS.find((command) => command.key === (SYNONYMS[key] ?? key))?.run;
  if (run) event.preventDefault(), run();
}

for (const command of COMMANDS) {
  byId("help").querySelector("dl").append(element("dt", {}, command.key), element("dd", {}, command.hint));
  if (!command.bar) continue;
  command.button = element("button", { title: command.hint, onclick: command.run }, command.title, element("kbd", {}, command.key));
  byId(command.bar).append(command.button);
}
addEventListener("keydown", pressed);
// After a mouse click on a control, keys go on working on the picture.
addEventListener("click", (event) => event.detail && !event.target.closest("form, dialog") && !byId("help").open && view.canvas.focus());
addEventListener("beforeunload", (event) => labels.unsaved && event.preventDefault());
addEventListener("focus", () => desk.inTurn(() => desk.sheet && labels.load(desk.image)));
addEventListener("hashchange", () => open(location.hash.slice(1) - 1));
for (const id of ["edges", "regions", "masks"]) byId(id).addEventListener("input", updateOverlays);
byId("spare").addEventListener("input", ({ target }) => (desk.spares = target.checked));
byId("retry").onclick = () => labels.save();
byId("new-class").onsubmit = (event) => {
  const input = event.target.firstChild, name = input.value.trim().toWellFormed();
  event.preventDefault();
  if (name) colourOfClass(name), setClass(name);
  input.value = "";
  view.canvas.focus();
};
const remembered = location.hash.slice(1) - 1;
open(remembered in names ? remembered : Math.max(0, done.indexOf(false)));
view.canvas.focus();
