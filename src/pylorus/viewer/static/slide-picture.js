// The slide as it is on view, drawn afresh from sharper squares and without the controls.
import { getBytes } from "./api.js";
import { colourKey, colourOnView } from "./colour.js";
import { layerKeys } from "./layers.js";
import { scaleBar } from "./navigation.js";
import { INK, SHARPNESS, font, letteringFor, sheet } from "./picture.js";
import { map } from "./slide-map.js";

const onScreen = (place) => map.project(place).subtract(map.getPixelBounds().min);
const paneOf = (layer) => getComputedStyle(layer.getPane());
const corners = (bounds) => L.bounds(onScreen(bounds.getSouthWest()), onScreen(bounds.getNorthEast()));

/** All is measured before any square is waited for, since the view may move meanwhile. */
export async function slidePicture(whole) {
  const [slide, size] = [corners(whole), map.getSize()];
  const from = L.point(Math.max(0, slide.min.x), Math.max(0, slide.min.y)).round();
  const to = L.point(Math.min(size.x, slide.max.x), Math.min(size.y, slide.max.y)).round();
  const { x: width, y: height } = to.subtract(from);
  if (width < 1 || height < 1) throw new Error("None of the slide is on view.");
  const lettering = letteringFor(width, height);
  const bar = scaleBar(Math.min(150 * lettering, width / 2));
  const [keys, { isGrey, divide }] = [[...colourKey(), ...layerKeys()], colourOnView()];
  const layers = [];
  map.eachLayer((layer) => layer.options.pane && !layer.options.followsPointer && layers.push(layer));
  layers.sort((a, b) => paneOf(a).zIndex - paneOf(b).zIndex);
  const steps = await Promise.all(layers.map(async (layer) => {
    const [{ pane }, opacity] = [layer.options, Number(paneOf(layer).opacity)];
    return { pane, opacity, draw: await (layer.squareUrl ? squares(layer, from, to) : shape(layer)) };
  }));

  const context = sheet(width, height);
  for (const { pane, opacity, draw } of steps) {
    context.save();
    context.translate(-from.x, -from.y);
    context.globalAlpha = opacity;
    if (pane === "normalised" && divide) clipRightOf(context, divide, size);
    draw?.(context);
    if (pane === "tilePane" && isGrey) {
      Object.assign(context, { globalCompositeOperation: "saturation", fillStyle: "grey" }).fillRect(0, 0, size.x, size.y);
    }
    context.restore();
  }
  if (divide) Object.assign(context, { fillStyle: INK }).fillRect(divide - from.x - 1, 0, 2, height);
  drawBar(context, bar, height, lettering);
  return { view: context.canvas, keys };
}

function clipRightOf(context, x, size) {
  context.beginPath();
  context.rect(x, 0, size.x, size.y);
  context.clip();
}

/** They are joined before they are scaled, which leaves no seams. */
async function squares(layer, from, to) {
  const { tile, drawn } = layer.options;
  const level = Math.max(drawn ? -3 : 0, -Math.round(map.getZoom() + Math.log2(SHARPNESS)));
  const side = tile * 2 ** (level + map.getZoom());
  const origin = onScreen([0, 0]);
  // Half a pixel in, so that rounding asks for no square beyond the slide.
  const [first, last] = [from.add([0.5, 0.5]), to.subtract([0.51, 0.51])].map((at) => at.subtract(origin).divideBy(side).floor());
  const count = last.subtract(first).add([1, 1]);
  const joined = new OffscreenCanvas(count.x * tile, count.y * tile).getContext("2d");
  await Promise.all(Array.from({ length: count.x * count.y }, async (_, index) => {
    const [column, row] = [index % count.x, Math.floor(index / count.x)];
    const bytes = await getBytes(layer.squareUrl(level, first.x + column, first.y + row));
    joined.drawImage(await createImageBitmap(new Blob([bytes])), column * tile, row * tile);
  }));
  const { x, y } = origin.add(first.multiplyBy(side));
  return (context) => Object.assign(context, { imageSmoothingQuality: "high" }).drawImage(joined.canvas, x, y, count.x * side, count.y * side);
}

/** An annotation, a gallery tile's frame or a strip's number. */
function shape(layer) {
  const { color, weight, fill, radius, pane } = layer.options;
  if (layer instanceof L.Marker) {
    const [at, text] = [onScreen(layer.getLatLng()), layer.getElement().textContent];
    return (context) => drawNumber(context, at, text);
  }
  // That pane has only the line round the slide.
  if (!(layer instanceof L.Path) || pane === "overlayPane") return null;
  const path = new Path2D();
  if (layer instanceof L.CircleMarker) {
    const { x, y } = onScreen(layer.getLatLng());
    path.arc(x, y, radius, 0, 2 * Math.PI);
  } else {
    for (const line of linesOf(layer.getLatLngs())) {
      line.map(onScreen).forEach(({ x, y }, index) => path[index ? "lineTo" : "moveTo"](x, y));
      if (layer instanceof L.Polygon) path.closePath();
    }
  }
  return (context) => {
    Object.assign(context, { strokeStyle: color, fillStyle: color, lineWidth: weight, lineJoin: "round" }).stroke(path);
    if (fill) Object.assign(context, { globalAlpha: context.globalAlpha * layer.options.fillOpacity }).fill(path);
  };
}

const linesOf = (points) => (Array.isArray(points[0]) ? points.flatMap(linesOf) : [points]);

function drawNumber(context, { x, y }, text) {
  context.beginPath();
  context.arc(x, y, 11, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: INK }).fill();
  Object.assign(context, { fillStyle: "white", font: font(12, "bold"), textAlign: "center", textBaseline: "middle" }).fillText(text, x, y);
}

/** With no magnification, which would not hold once the picture is resized. */
function drawBar(context, { pixels, text }, height, lettering) {
  context.translate(0, height);
  context.scale(lettering, lettering);
  Object.assign(context, { font: font(14), textAlign: "left", textBaseline: "alphabetic" });
  const length = pixels / lettering;
  Object.assign(context, { fillStyle: "white" }).fillRect(10, -48, Math.max(length, context.measureText(text).width) + 16, 38);
  Object.assign(context, { fillStyle: INK }).fillRect(18, -40, length, 4);
  context.fillText(text, 18, -18);
}
