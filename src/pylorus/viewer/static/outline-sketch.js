// What lies over the slice: the threshold's tint, strokes that are not saved yet, and the pointer's reach.
import { MARKS, toScreen } from "./ct-drawing.js";
import { byId } from "./dom.js";

const TINT = [86, 180, 233, 70];
const INK = { brush: `${MARKS.Outline}70`, eraser: "#ffffff70" };
const CORNER_PX = 6;
const canvas = byId("sketch");
let tinted = {};

function tint(slice, [low, high]) {
  if (tinted.slice === slice && tinted.low === low && tinted.high === high) return tinted.picture;
  const image = new ImageData(slice.width, slice.height);
  slice.units.forEach((value, index) => value >= low && value <= high && image.data.set(TINT, 4 * index));
  const picture = new OffscreenCanvas(slice.width, slice.height);
  picture.getContext("2d").putImageData(image, 0, 0);
  tinted = { slice, low, high, picture };
  return picture;
}

function trace(context, points) {
  context.beginPath();
  // The first point comes twice, so that a lone click shows as a dot.
  for (const { x, y } of [points[0], ...points]) context.lineTo(x, y);
  context.stroke();
}

/** `shapes` have a `tool`, `points` on the slice and a `width_mm`. `ring` has a `point` and a `radius` in mm. */
export function sketch(view, slice, { threshold, shapes, ring }) {
  Object.assign(canvas, { width: canvas.clientWidth * devicePixelRatio, height: canvas.clientHeight * devicePixelRatio });
  const context = canvas.getContext("2d");
  const matrix = toScreen(canvas, view);
  const placed = ([x, y]) => matrix.transformPoint({ x, y });
  context.scale(devicePixelRatio, devicePixelRatio);
  if (threshold) {
    context.save();
    context.transform(matrix.a, 0, 0, matrix.d, matrix.e, matrix.f);
    context.imageSmoothingEnabled = false;
    context.drawImage(tint(slice, threshold), 0, 0);
    context.restore();
  }
  Object.assign(context, { lineCap: "round", lineJoin: "round", fillStyle: MARKS.Outline });
  for (const { tool, points, width_mm } of shapes) {
    const corners = points.map(placed);
    if (tool === "polygon") {
      Object.assign(context, { strokeStyle: MARKS.Outline, lineWidth: 1.5 });
      context.fillRect(corners[0].x - CORNER_PX / 2, corners[0].y - CORNER_PX / 2, CORNER_PX, CORNER_PX);
    } else {
      Object.assign(context, { strokeStyle: INK[tool], lineWidth: width_mm * view.perMm });
    }
    trace(context, corners);
  }
  if (ring?.radius > 0) {
    const { x, y } = placed(ring.point);
    Object.assign(context, { strokeStyle: "white", lineWidth: 1, shadowColor: "black", shadowBlur: 2 });
    context.beginPath();
    context.arc(x, y, ring.radius * view.perMm, 0, 2 * Math.PI);
    context.stroke();
  }
}

export const clearSketch = () => (canvas.width = 0);
