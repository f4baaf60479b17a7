// Moving through a CT: planes, slices, windows, pan and zoom.
import { getBytes, unhurried } from "./api.js";
import { MARKS, PLANES, drawCube, drawSlice, toScreen } from "./ct-drawing.js";
import { ctPicture, windowText } from "./ct-picture.js";
import { byId, choices, drag, fill, make, swatch } from "./dom.js";
import { keep, keptMap } from "./kept.js";
import { panKeys, whileSpaceHeld } from "./keys.js";

const WHEEL_PER_SLICE = 40;
const canvas = byId("ct");
const lastSeen = keptMap("scans");
let hidden = new Set();
// What the reader has set stays from case to case: the plane's `axis`, the `window` and the zoom.
let chosen = { isWhole: true };
let [view, slice, cube, pointer, isBare] = [];
let wheeled = 0;

keep("ct", () => [chosen, [...hidden]], (kept) => ([chosen, hidden] = [kept[0], new Set(kept[1])]));

/** With `isReturn`, the view is as it was left. */
export function showCt(source, scan, isReturn) {
  byId("ct-stage").hidden = byId("ct-tools").hidden = false;
  const centre = middle(scan.cube.from, scan.cube.to);
  const seen = isReturn && lastSeen.get(source);
  view = { source, scan, axis: scan.axis, at: [...scan.largest], window: scan.window, centre, ...chosen, ...seen };
  byId("ct-caption").textContent = scan.caption;
  byId("cube-title").textContent = scan.cube.used ? "The cube that the network is given" : "The default cube. No model here uses it";
  const names = Object.keys(MARKS).filter((name) => name !== "Second outline" || scan.readings > 1);
  fill(byId("ct-marks"), names.map((name) => {
    const onchange = () => (hidden.delete(name) || hidden.add(name), draw());
    return make("label", {}, make("input", { type: "checkbox", checked: !hidden.has(name), onchange }), swatch(MARKS[name]), name);
  }));
  choices(byId("ct-places"), ["Whole slice", "Go to the lesion"], -1, (index) => [toWhole, toLesion][index]());
  if (seen || !view.isWhole) load();
  else toWhole();
  loadCube(view);
  return { keys: KEYS, picture };
}

async function loadCube(own) {
  const bytes = await getBytes(`sources/${own.source}/cube`).catch(report);
  if (bytes && own === view) (cube = new Int16Array(bytes)), draw();
}

function report(error) {
  byId("ct-readout").textContent = error.message;
}

function picture() {
  if (slice?.axis !== view.axis) throw new Error("The slice is still being read.");
  return ctPicture(canvas, view, slice, hidden);
}

export function hideCt() {
  byId("ct-stage").hidden = byId("ct-tools").hidden = true;
  view = slice = cube = pointer = null;
  canvas.width = byId("cube").width = 0;
}

const middle = (from, to) => from.map((start, axis) => (start + to[axis]) / 2);
const choose = (settings) => [view, chosen].forEach((each) => Object.assign(each, settings));

function look(from, to, field) {
  const { down, across } = PLANES[view.axis];
  const mm = (axis) => field * (to[axis] - from[axis]) * view.scan.spacing[axis];
  view.centre = middle(from, to);
  choose({ perMm: Math.min(canvas.clientWidth / mm(across), canvas.clientHeight / mm(down)), isWhole: false });
  load();
}

function toWhole() {
  look([0, 0, 0], view.scan.shape, 1.02);
  choose({ isWhole: true });
}

function toLesion() {
  view.at = [...view.scan.largest];
  look(view.scan.cube.from, view.scan.cube.to, 1.8);
}

/** Zoomed in, the new plane passes through what was on view: the lesion if it was, or else the middle. */
function turnTo(axis) {
  const { axis: before, at, centre, scan } = view;
  const { down, across } = PLANES[before];
  const { x, y } = toScreen(canvas, view).transformPoint({ x: at[across] + 0.5, y: at[down] + 0.5 });
  const wasOnView = x >= 0 && y >= 0 && x <= canvas.clientWidth && y <= canvas.clientHeight;
  choose({ axis });
  if (view.isWhole) return toWhole();
  if (axis === before) return;
  centre[before] = at[before] + 0.5;
  if (wasOnView) for (const each of [down, across]) centre[each] = at[each] + 0.5;
  else at[axis] = Math.min(scan.shape[axis] - 1, Math.max(0, Math.floor(centre[axis])));
  load();
}

function pan(right, lower, from = view.centre) {
  const [{ down, across }, matrix] = [PLANES[view.axis], toScreen(canvas, view)];
  view.centre = from.with(across, from[across] + right / matrix.a).with(down, from[down] + lower / matrix.d);
  draw();
}

function goTo(index) {
  view.at[view.axis] = Math.min(view.scan.shape[view.axis] - 1, Math.max(0, index));
  load();
}

const step = (by) => goTo(view.at[view.axis] + by);
const zoom = (factor) => (choose({ perMm: Math.min(200, Math.max(0.1, view.perMm * factor)), isWhole: false }), draw());
const preset = (index) => (choose({ window: Object.values(view.scan.windows)[index] }), draw());

const load = unhurried(async () => {
  const own = view;
  if (!own) return;
  const { axis } = own;
  const [index, width, height] = [own.at[axis], ...["across", "down"].map((way) => own.scan.shape[PLANES[axis][way]])];
  try {
    const bytes = await getBytes(`sources/${own.source}/slices/${axis}/${index}`);
    if (own !== view) return;
    const count = width * height;
    slice = { axis, index, width, height, units: new Int16Array(bytes, 0, count), marks: new Uint8Array(bytes, 2 * count) };
    draw();
  } catch (error) {
    report(error);
  }
});

function draw() {
  if (!view || slice?.axis !== view.axis) return;
  const { source, scan, ...seen } = view;
  lastSeen.set(source, seen);
  drawSlice(canvas, view, slice, isBare ? new Set(Object.keys(MARKS)) : hidden);
  if (cube) drawCube(byId("cube"), cube, view);
  const pressed = Object.values(scan.windows).findIndex((each) => String(each) === String(view.window));
  choices(byId("windows"), Object.keys(scan.windows), pressed, preset);
  choices(byId("planes"), PLANES.map((plane) => plane.name), view.axis, turnTo);
  Object.assign(byId("slice"), { max: view.scan.shape[view.axis] - 1, value: view.at[view.axis] });
  readOut();
}

function readOut() {
  if (!view || slice?.axis !== view.axis) return;
  const { x, y } = toScreen(canvas, view).inverse().transformPoint(pointer ?? { x: NaN });
  const isOver = x >= 0 && y >= 0 && x < slice.width && y < slice.height;
  byId("ct-readout").textContent = [
    `Slice ${slice.index + 1} of ${view.scan.shape[view.axis]}${view.scan.outlined[view.axis].includes(slice.index) ? ", outlined" : ""}`,
    windowText(view.window),
    isOver ? `${slice.units[Math.floor(y) * slice.width + Math.floor(x)]} HU` : "",
  ].join("\n");
}

canvas.onwheel = (event) => {
  event.preventDefault();
  if (event.ctrlKey) return zoom(2 ** (-event.deltaY / 300));
  // A notch of a wheel is one slice. A touchpad sends many small steps.
  wheeled += event.deltaY;
  if (Math.abs(wheeled) < WHEEL_PER_SLICE) return;
  step(-Math.sign(wheeled));
  wheeled = 0;
};
canvas.onpointerdown = (event) => {
  const { centre, window: [low, high] } = view;
  drag(event, (right, lower) => {
    if (event.button !== 2) return pan(-right, -lower, centre);
    const [half, level] = [Math.max(1, ((high - low) / 2) * 2 ** (right / 200)), (low + high) / 2 + lower];
    choose({ window: [level - half, level + half] });
    draw();
  });
};
canvas.onpointermove = ({ offsetX: x, offsetY: y }) => ((pointer = { x, y }), readOut());
canvas.oncontextmenu = (event) => event.preventDefault();
byId("slice").oninput = (event) => goTo(event.target.valueAsNumber);
new ResizeObserver(draw).observe(canvas);

const KEYS = {
  PageUp: () => step(1),
  PageDown: () => step(-1),
  "+": () => zoom(1.4),
  "=": () => zoom(1.4),
  "-": () => zoom(1 / 1.4),
  0: toWhole,
  ...panKeys(pan),
  " ": whileSpaceHeld((isHeld) => ((isBare = isHeld), draw())),
  ...Object.fromEntries([1, 2, 3, 4].map((key) => [key, () => preset(key - 1)])),
};
