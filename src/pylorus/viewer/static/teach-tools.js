// The brush, the polygon and the eraser. They only gather points: the server makes the shapes.
import { byId, choices, drag, fill, makeSvg } from "./dom.js";
import { map, point } from "./slide-map.js";
import { chosenClass } from "./teach-classes.js";

const TOOLS = { v: "Move", b: "Brush", p: "Polygon", e: "Eraser", l: "More like this" };
const [MOST_POINTS, CLOSING_PX, USUAL_RADIUS_PX] = [5000, 8, 14];
const stage = map.getContainer();
let tool = "Brush";
let points = []; // in level-0 pixels
let pointer = null;
let isSized = false; // by the user
let [drawn, picked] = [];

const onSlide = (event) => (({ lng, lat }) => [lng, lat])(map.mouseEventToLatLng(event));
const onScreen = (at) => (({ x, y }) => [x, y])(map.latLngToContainerPoint(point(...at)));
const apart = (first, second) => Math.hypot(...onScreen(first).map((each, axis) => each - onScreen(second)[axis]));
const radius = () => byId("brush-size").valueAsNumber;
const isRound = () => tool === "Brush" || tool === "Eraser";

function showPen() {
  const stroke = tool === "Eraser" ? "#5d6975" : (chosenClass()?.colour ?? "#5d6975");
  const line = [...points, ...(pointer && points.length ? [pointer] : [])].map(onScreen).join(" ");
  const [cx, cy] = pointer ? onScreen(pointer) : [];
  const look = isRound() ? { fill: "none", "stroke-width": 2 * radius(), opacity: 0.5 } : { fill: stroke, "fill-opacity": 0.2, "stroke-width": 2 };
  fill(byId("pen"),
    line && makeSvg("polyline", { points: line, stroke, ...look }),
    pointer && isRound() && makeSvg("circle", { cx, cy, r: radius(), fill: "none", stroke, "stroke-width": 1.5 }));
}

export function dropStroke() {
  points = [];
  showPen();
}

/** On a small slide, a dab must still cover a tile, or it would teach nothing. */
export function suitBrush(span) {
  if (!isSized) byId("brush-size").value = Math.max(USUAL_RADIUS_PX, 0.8 * span * 2 ** map.getZoom());
}

function chooseTool(name) {
  const names = Object.values(TOOLS);
  tool = name;
  choices(byId("tools"), names, names.indexOf(tool), (index) => chooseTool(names[index]));
  document.body.classList.toggle("drawing", tool !== "Move");
  byId("brush-size").disabled = !isRound();
  for (const handler of [map.dragging, map.doubleClickZoom, map.boxZoom]) handler[tool === "Move" ? "enable" : "disable"]();
  dropStroke();
}

function finish(stroke) {
  if (points.length) drawn({ ...stroke, points }, tool === "Eraser");
  dropStroke();
}

const closePolygon = () => tool === "Polygon" && points.length > 2 && finish({ tool: "polygon" });

function brush(event) {
  points = [onSlide(event)];
  const extend = (x, y, next) => points.length && points.length < MOST_POINTS && apart(points.at(-1), onSlide(next)) > 2 && points.push(onSlide(next));
  drag(event, extend, () => finish({ tool: "brush", radius: radius() / 2 ** map.getZoom() }));
}

function addCorner(at) {
  const isRepeat = points.length && apart(points.at(-1), at) < 3;
  if (points.length > 2 && (isRepeat || apart(points[0], at) < CLOSING_PX)) closePolygon();
  else if (!isRepeat) points.push(at);
}

function pan(event) {
  let last = [0, 0];
  drag(event, (x, y) => (map.panBy([last[0] - x, last[1] - y], { animate: false }), (last = [x, y])));
}

/** `onDrawn` gets a stroke and whether it erases; `onPicked` gets a place to find more of. */
export function watchTools(onDrawn, onPicked) {
  [drawn, picked] = [onDrawn, onPicked];
  byId("brush-size").oninput = () => (isSized = true);
  stage.oncontextmenu = (event) => event.preventDefault();
  stage.onpointerdown = (event) => {
    if (tool === "Move" && event.button !== 2) return;
    if (event.button !== 0) pan(event);
    else if (isRound()) brush(event);
    else if (tool === "Polygon") addCorner(onSlide(event));
    else picked(onSlide(event));
    showPen();
  };
  stage.onpointermove = (event) => ((pointer = onSlide(event)), showPen());
  stage.onpointerleave = () => ((pointer = null), showPen());
  addEventListener("keydown", ({ key }) => key === "Escape" && dropStroke());
  map.on("move zoom", showPen);
  chooseTool(tool);
}

export const TOOL_KEYS = {
  ...Object.fromEntries(Object.entries(TOOLS).map(([key, name]) => [key, () => chooseTool(name)])),
  get Enter() {
    return points.length ? closePolygon : undefined;
  },
  Backspace: () => (points.pop(), showPen()),
};
