// Painting a CT slice, to scale and as radiologists view it.
import { roundLength } from "./dom.js";

// Which of the volume's axes run down and across the screen, and the letters at its top, right, foot and left.
export const PLANES = [
  { name: "Axial", down: 1, across: 2, up: 1, sides: "ALPR" },
  { name: "Coronal", down: 0, across: 2, up: -1, sides: "SLIR" },
  { name: "Sagittal", down: 0, across: 1, up: -1, sides: "SPIA" },
];
export const MARKS = { Outline: "#ffc800", "Second outline": "#cc79a7", Cube: "#56b4e9" };

/** A canvas of `width` by `height` greys. `at(row, column)` gives Hounsfield units. */
function windowed(width, height, at, [low, high]) {
  const image = new ImageData(width, height);
  for (let row = 0, index = 0; row < height; row++) {
    for (let column = 0; column < width; column++, index += 4) {
      const grey = (255 * (at(row, column) - low)) / (high - low);
      image.data[index] = image.data[index + 1] = image.data[index + 2] = grey;
      image.data[index + 3] = 255;
    }
  }
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** From a slice's columns and rows to the canvas. The view's `centre` is in voxels. */
export function toScreen(canvas, { scan, axis, centre, perMm }) {
  const { down, across, up } = PLANES[axis];
  return new DOMMatrix()
    .translate(canvas.clientWidth / 2, canvas.clientHeight / 2)
    .scale(perMm * scan.spacing[across], up * perMm * scan.spacing[down])
    .translate(-centre[across], -centre[down]);
}

function edges({ marks, width, height }, bit) {
  const path = new Path2D();
  const inside = (row, column) => column >= 0 && column < width && marks[row * width + column] & bit;
  const line = (x, y, across, down) => (path.moveTo(x, y), path.lineTo(x + across, y + down));
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      if (!inside(y, x)) continue;
      if (!inside(y - 1, x)) line(x, y, 1, 0);
      if (!inside(y + 1, x)) line(x, y + 1, 1, 0);
      if (!inside(y, x - 1)) line(x, y, 0, 1);
      if (!inside(y, x + 1)) line(x + 1, y, 0, 1);
    }
  }
  return path;
}

export const cutsCube = ({ scan: { cube }, axis }, { index }) => cube.from[axis] <= index + 0.5 && index + 0.5 <= cube.to[axis];

export function drawSlice(canvas, view, slice, hidden) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  paintSlice(context, canvas, view, slice, hidden);
}

/** Over an area of `clientWidth` by `clientHeight`. */
export function paintSlice(context, area, view, slice, hidden) {
  const { clientWidth: width, clientHeight: height } = area;
  const matrix = toScreen(area, view);
  context.save();
  context.transform(matrix.a, 0, 0, matrix.d, matrix.e, matrix.f);
  context.drawImage(windowed(slice.width, slice.height, (row, column) => slice.units[row * slice.width + column], view.window), 0, 0);
  context.restore();

  const { down, across, sides } = PLANES[view.axis];
  const { from, to } = view.scan.cube;
  const cube = new Path2D();
  if (cutsCube(view, slice)) cube.rect(from[across], from[down], to[across] - from[across], to[down] - from[down]);
  for (const [name, path] of [["Cube", cube], ["Second outline", edges(slice, 2)], ["Outline", edges(slice, 1)]]) {
    const placed = new Path2D();
    placed.addPath(path, matrix);
    Object.assign(context, { strokeStyle: MARKS[name], lineWidth: 2, lineCap: "square" });
    context.setLineDash(name === "Cube" ? [6, 7] : []);
    if (!hidden.has(name)) context.stroke(placed);
  }

  Object.assign(context, { fillStyle: "white", font: "14px system-ui", textAlign: "center", textBaseline: "middle" });
  Object.assign(context, { shadowColor: "black", shadowBlur: 4 });
  const places = [[width / 2, 18], [width - 18, height / 2], [width / 2, height - 18], [18, height / 2]];
  places.forEach((place, index) => context.fillText(sides[index], ...place));
  const mm = roundLength(150 / view.perMm);
  context.fillRect(16, height - 38, mm * view.perMm, 4);
  context.textAlign = "left";
  context.fillText(`${mm} mm`, 16, height - 20);
}

/** Every slice of the cube in the plane on view, in rows. */
export function drawCube(canvas, units, { scan, axis, window }) {
  const { size } = scan.cube;
  const { down, across, up } = PLANES[axis];
  const strides = [size * size, size, 1];
  const columns = Math.ceil(Math.sqrt(1.5 * size));
  Object.assign(canvas, { width: columns * (size + 1), height: Math.ceil(size / columns) * (size + 1) });
  for (let index = 0; index < size; index++) {
    const at = (row, column) =>
      units[index * strides[axis] + (up > 0 ? row : size - 1 - row) * strides[down] + column * strides[across]];
    const corner = [index % columns, Math.floor(index / columns)].map((place) => place * (size + 1));
    canvas.getContext("2d").drawImage(windowed(size, size, at, window), ...corner);
  }
}
