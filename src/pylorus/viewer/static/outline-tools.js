// From the pointer to edits: strokes, polygons and clicks.
import { toScreen } from "./ct-drawing.js";
import { byId } from "./dom.js";
import { edit, isSaving } from "./outline-edits.js";
import * as settings from "./outline-settings.js";
import { clearSketch, sketch } from "./outline-sketch.js";
import { canDraw, canvas, dragWindow, events, inSlice, isOutlineHidden, isShown, load, pan, slice, view } from "./outline-view.js";

const MOST_POINTS = 5000; // As the server allows.
const NEAR_PX = 8;
const STEP_PX = 2;
/** Shapes stay on the screen from when they are sent until a slice that holds them has come. */
const sent = new Set();
let [shape, pointer] = [];
let isPressed = false;

function apart(first, second) {
  const { a, d } = toScreen(canvas, view);
  return Math.hypot(a * (first[0] - second[0]), d * (first[1] - second[1]));
}

function press(point) {
  const { tool, value } = settings;
  const common = { index: slice.index, threshold: tool === "eraser" ? null : settings.threshold() };
  if (tool === "grow") return edit(view.number, tool, { ...common, point, tolerance: value("tolerance") || 0, reach_mm: value("reach") });
  if (shape?.points.length > 2 && apart(point, shape.points[0]) < NEAR_PX) return finish();
  shape ??= { number: view.number, tool, ...common, points: [], ...(tool !== "polygon" && { width_mm: value("width") }) };
  shape.points.push(point);
  isPressed = true;
}

function extend(point) {
  // A click that slips a little is still one corner.
  if (apart(point, shape.points.at(-1)) < (shape.tool === "polygon" ? 2 * STEP_PX : STEP_PX)) return;
  shape.points.push(point);
  shape.isTraced = true;
  if (shape.points.length >= MOST_POINTS) finish();
}

function release() {
  if (!isPressed) return;
  isPressed = false;
  const { tool, points, isTraced } = shape;
  const isBack = isTraced && points.length > NEAR_PX && apart(points[0], points.at(-1)) < NEAR_PX;
  if (tool !== "polygon" || isBack) finish();
}

/** Leaving the slice or the tool finishes a shape too, so that it is never lost. */
async function finish() {
  const own = shape;
  drop();
  if (!own || (own.tool === "polygon" && own.points.length < 3)) return;
  const { number, tool, isTraced, ...values } = own;
  sent.add(own);
  redraw();
  await edit(number, tool, values);
  own.answered = performance.now();
  load();
}

function drop() {
  shape = null;
  isPressed = false;
  redraw();
}

function takeBackCorner() {
  shape.points.pop();
  if (shape.points.length) redraw();
  else drop();
}

function redraw() {
  if (!isShown()) return clearSketch();
  const { tool, value } = settings;
  const point = pointer && inSlice(pointer);
  for (const each of sent) if (each.answered <= slice.asked) sent.delete(each);
  const shapes = [...sent].filter(({ number, index }) => canDraw() && number === view.number && index === slice.index);
  if (shape) shapes.push(shape.tool === "polygon" && point ? { ...shape, points: [...shape.points, point] } : shape);
  const radius = { brush: value("width") / 2, eraser: value("width") / 2, grow: value("reach") }[tool];
  sketch(view, slice, { threshold: settings.threshold(), shapes, ring: point && canDraw() && { point, radius } });
  settings.showSettings(view);
  canvas.classList.toggle("moving", tool === "move" || view.axis !== view.scan.axis);
  readOut(point ?? []);
}

function readOut([x, y]) {
  const [low, high] = view.window;
  const isOver = x >= 0 && y >= 0 && x < slice.width && y < slice.height;
  byId("ct-readout").textContent = [
    `Slice ${slice.index + 1} of ${view.scan.shape[view.axis]}${isOutlineHidden() ? ", outline hidden (H)" : ""}`,
    `Width ${Math.round(high - low)}, level ${Math.round((low + high) / 2)}`,
    isOver ? `${slice.units[Math.floor(y) * slice.width + Math.floor(x)]} HU` : "",
  ].join("\n");
}

canvas.onpointerdown = (event) => {
  if (!isShown() || !event.isPrimary) return;
  if (event.button === 2) return dragWindow(event);
  if (event.button === 1 || event.shiftKey || settings.tool === "move" || view.axis !== view.scan.axis) return pan(event);
  if (event.button !== 0 || !canDraw() || !settings.areValid()) return;
  canvas.setPointerCapture(event.pointerId);
  press(inSlice(event));
  redraw();
};
canvas.onpointermove = (event) => {
  pointer = event;
  if (isPressed && event.isPrimary) extend(inSlice(event));
  redraw();
};
canvas.onpointerup = canvas.onpointercancel = release;
canvas.onpointerleave = () => ((pointer = null), redraw());
canvas.ondblclick = () => shape?.points.length > 3 && finish();
for (const source of [events, settings.events]) source.addEventListener("leaving", finish);
events.addEventListener("drawn", redraw);
settings.events.addEventListener("changed", redraw);
addEventListener("keydown", ({ key }) => key === "Escape" && drop());
addEventListener("beforeunload", (event) => (shape || isSaving()) && event.preventDefault());

/** Takes back the last corner of an open polygon, and says whether there was one. */
export const undoCorner = () => Boolean(shape) && (takeBackCorner(), true);
export const shapeKeys = () => (shape ? { Enter: finish, Backspace: takeBackCorner } : {});
