// Which tool is in hand, and its settings.
import { PLANES } from "./ct-drawing.js";
import { byId, choices } from "./dom.js";

const TOOLS = {
  brush: { name: "Brush", hint: "Drag to paint. With the threshold on, only the blue pixels are painted." },
  eraser: { name: "Eraser", hint: "Drag to erase." },
  polygon: { name: "Polygon", hint: "Click each corner, or drag to trace. Close it on the first corner, or with Enter." },
  grow: { name: "Grow", hint: "Click in the lesion to add joined pixels of like density, or of the threshold if it is on." },
  move: { name: "Move", hint: "Drag to pan. With any tool, hold Shift to pan." },
};
const WIDE_WINDOW = 1000;
const TOLERANCE = { narrow: 40, wide: 350 };

/** It sends "leaving" before the tool changes, and "changed" after any change. */
export const events = new EventTarget();
export let tool = "brush";
let isToleranceOwn = false;

const changed = () => events.dispatchEvent(new Event("changed"));
export const value = (id) => byId(id).valueAsNumber;
export const threshold = () => (byId("use-threshold").checked ? [value("lowest"), value("highest")] : null);

/** Points at the first setting in use that is empty or out of range, if there is one. */
export function areValid() {
  const inputs = [...document.querySelectorAll("#settings label:not([hidden]) input")];
  if (threshold() && tool !== "eraser") inputs.push(byId("lowest"), byId("highest"));
  return inputs.every((input) => input.reportValidity());
}

function choose(name) {
  events.dispatchEvent(new Event("leaving"));
  tool = name;
  const names = Object.keys(TOOLS);
  choices(byId("tools"), names.map((each) => TOOLS[each].name), names.indexOf(tool), (index) => choose(names[index]));
  for (const label of byId("settings").children) label.hidden = !label.dataset.tools.split(" ").includes(tool);
  changed();
}

export function showSettings({ axis, scan, window: [low, high] }) {
  const plane = PLANES[scan.axis].name.toLowerCase();
  byId("hint").textContent = axis === scan.axis ? TOOLS[tool].hint : `This plane is for checking. Draw on the ${plane} slices.`;
  byId("tolerance").disabled = Boolean(threshold());
  // A lung nodule differs from what is around it ten times as much as a tumour of the stomach.
  if (!isToleranceOwn) byId("tolerance").value = high - low > WIDE_WINDOW ? TOLERANCE.wide : TOLERANCE.narrow;
}

function resize(factor) {
  const { min, max } = byId("width");
  byId("width").value = Number(Math.min(max, Math.max(min, (value("width") || 1) * factor)).toPrecision(2));
  changed();
}

byId("tolerance").oninput = () => (isToleranceOwn = true);
byId("settings").oninput = byId("threshold").oninput = changed;
choose(tool);

export const SETTING_KEYS = {
  ...Object.fromEntries(Object.keys(TOOLS).map((name) => [name[0], () => choose(name)])),
  "[": () => resize(1 / 1.25),
  "]": () => resize(1.25),
  t: () => byId("use-threshold").click(),
};
