// The slice on view: planes, slices, windows, pan and zoom.
// It sends "leaving" before another slice is shown, "drawn" after each painting, and "failed".
import { getBytes, unhurried } from "./api.js";
import { PLANES, drawSlice, toScreen } from "./ct-drawing.js";
import { byId, choices, drag } from "./dom.js";

const WHEEL_PER_SLICE = 40;
const NO_CUBE = { from: [], to: [] };
export const canvas = byId("ct");
export const events = new EventTarget();
export let view = null;
export let slice = null;
const hidden = new Set(); // Filled slices come as the second outline.
let wheeled = 0;

const send = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));
export const isShown = () => Boolean(view) && slice?.axis === view.axis;
/** Drawing waits for the slice that was asked for, so that nothing lands on one that is not seen. */
export const canDraw = () => isShown() && view.axis === view.scan.axis && slice.index === view.at[view.axis];

/** `before` is how this scan was last seen, if it was. */
export function showScan(number, scan, before) {
  byId("ct-stage").hidden = false;
  const middle = scan.shape.map((side) => Math.floor(side / 2));
  view = { number, scan: { ...scan, cube: NO_CUBE }, axis: scan.axis, at: middle, window: scan.window };
  toWhole();
  Object.assign(view, before);
}

export function hideScan() {
  send("leaving");
  byId("ct-stage").hidden = true;
  view = slice = null;
  canvas.width = 0;
}

/** From the page to the slice's columns and rows. */
export function inSlice({ clientX, clientY }) {
  const { left, top } = canvas.getBoundingClientRect();
  const { x, y } = toScreen(canvas, view).inverse().transformPoint({ x: clientX - left, y: clientY - top });
  return [x, y];
}

export function goTo(index, axis = view.axis) {
  send("leaving");
  view.axis = axis;
  view.at[axis] = Math.min(view.scan.shape[axis] - 1, Math.max(0, index));
  view.centre[axis] = view.at[axis] + 0.5;
  return load();
}

/** The other planes then pass through this box of rows and columns. */
export function aimAt(box) {
  const { down, across } = PLANES[view.scan.axis];
  [down, across].forEach((axis, place) => (view.at[axis] = Math.floor((box[place][0] + box[place][1]) / 2)));
}

function toWhole() {
  const { shape, spacing } = view.scan;
  const { down, across } = PLANES[view.axis];
  const mm = (axis) => 1.02 * shape[axis] * spacing[axis];
  view.centre = shape.map((side) => side / 2);
  view.perMm = Math.min(canvas.clientWidth / mm(across), canvas.clientHeight / mm(down));
  draw();
}

/** What lies under the pointer, if there is one, stays there. */
function zoom(factor, pointer) {
  const { down, across } = PLANES[view.axis];
  const before = pointer && inSlice(pointer);
  view.perMm = Math.min(200, Math.max(0.1, view.perMm * factor));
  if (pointer) [across, down].forEach((axis, place) => (view.centre[axis] += before[place] - inSlice(pointer)[place]));
  draw();
}

const step = (by) => goTo(view.at[view.axis] + by);

function preset(index) {
  view.window = Object.values(view.scan.windows)[index];
  draw();
}

export const load = unhurried(async () => {
  const own = view;
  if (!own) return;
  const { axis } = own;
  const index = own.at[axis];
  const [width, height] = ["across", "down"].map((way) => own.scan.shape[PLANES[axis][way]]);
  const asked = performance.now();
  try {
    const bytes = await getBytes(`cases/${own.number}/slices/${axis}/${index}`);
    if (own !== view) return;
    const count = width * height;
    slice = { axis, index, width, height, asked, units: new Int16Array(bytes, 0, count), marks: new Uint8Array(bytes, 2 * count) };
    draw();
  } catch (error) {
    send("failed", error);
  }
});

function draw() {
  if (!isShown()) return;
  drawSlice(canvas, view, slice, hidden);
  const chosen = Object.values(view.scan.windows).findIndex((each) => String(each) === String(view.window));
  choices(byId("windows"), Object.keys(view.scan.windows), chosen, preset);
  choices(byId("planes"), PLANES.map((plane) => plane.name), view.axis, (axis) => goTo(view.at[axis], axis));
  Object.assign(byId("slice"), { max: view.scan.shape[view.axis] - 1, value: view.at[view.axis] });
  send("drawn");
}

export function pan(event) {
  const [own, centre, matrix] = [view, [...view.centre], toScreen(canvas, view)];
  const { down, across } = PLANES[view.axis];
  drag(event, (right, lower) => {
    own.centre[across] = centre[across] - right / matrix.a;
    own.centre[down] = centre[down] - lower / matrix.d;
    draw();
  });
}

export function dragWindow(event) {
  const [own, [low, high]] = [view, view.window];
  drag(event, (right, lower) => {
    const [half, level] = [Math.max(1, ((high - low) / 2) * 2 ** (right / 200)), (low + high) / 2 + lower];
    own.window = [level - half, level + half];
    draw();
  });
}

function toggleOutline() {
  for (const name of ["Outline", "Second outline"]) if (!hidden.delete(name)) hidden.add(name);
  draw();
}

export const isOutlineHidden = () => hidden.size > 0;

canvas.onwheel = (event) => {
  event.preventDefault();
  if (event.ctrlKey) return zoom(2 ** (-event.deltaY / 300), event);
  // A notch of a wheel is one slice. A touchpad sends many small steps.
  wheeled += event.deltaY;
  if (Math.abs(wheeled) < WHEEL_PER_SLICE) return;
  step(-Math.sign(wheeled));
  wheeled = 0;
};
canvas.oncontextmenu = (event) => event.preventDefault();
byId("slice").oninput = (event) => goTo(event.target.valueAsNumber);
new ResizeObserver(draw).observe(canvas);

export const VIEW_KEYS = {
  PageUp: () => step(1),
  PageDown: () => step(-1),
  ArrowUp: () => step(1),
  ArrowDown: () => step(-1),
  "+": () => zoom(1.4),
  "=": () => zoom(1.4),
  "-": () => zoom(1 / 1.4),
  0: toWhole,
  h: toggleOutline,
  ...Object.fromEntries([1, 2, 3, 4].map((key) => [key, () => preset(key - 1)])),
};
