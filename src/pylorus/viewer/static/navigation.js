// The scale bar, the magnifications and the small picture of the whole slide.
import { byId, choices, drag, roundLength } from "./dom.js";
import { box, fit, map, point } from "./slide-map.js";

const POWERS = [1, 2, 5, 10, 20, 40];
const UM_AT_1X = 10;
const BAR_PX = 150;
const OVERVIEW_PX = 170;
const overview = byId("overview");
let slide = null;
let picture = null;

export const zoomAt = (power) => Math.log2((slide.mpp * power) / UM_AT_1X);

export function showNavigation(source, opened) {
  slide = opened;
  const longest = Math.max(...slide.size);
  const level = Math.max(0, Math.ceil(Math.log2(longest / slide.tile)));
  picture = Object.assign(new Image(), { step: 2 ** level, onload: drawOverview });
  if (slide.pixels) picture.src = `sources/${source}/tiles/${level}/0/0`;
  const [width, height] = slide.size.map((side) => Math.max(1, Math.round((side * OVERVIEW_PX) / longest)));
  Object.assign(overview, { width: 2 * width, height: 2 * height });
  overview.style.width = `${width}px`;
  drawScale();
  drawOverview();
}

/** The longest bar of a round length that is within so many of the page's pixels. */
export function scaleBar(most) {
  const perPixel = (slide.mpp ?? 1) / 2 ** map.getZoom();
  const length = roundLength(most * perPixel);
  const metric = length >= 1000 ? `${length / 1000} mm` : `${length} µm`;
  const text = slide.mpp ? metric : `${length.toLocaleString("en")} px · scale unknown`;
  return { pixels: length / perPixel, text, power: Number((UM_AT_1X / perPixel).toPrecision(2)) };
}

function drawScale() {
  const { pixels, text, power } = scaleBar(BAR_PX);
  byId("scale-bar").style.width = `${pixels}px`;
  byId("scale-text").textContent = slide.mpp ? `${text} · ${power}×` : text;
  const powers = slide.mpp ? POWERS.filter((each) => zoomAt(each) > map.getMinZoom() + 1 && zoomAt(each) <= 1.1) : [];
  const actions = [
    () => fit(box(0, 0, ...slide.size)),
    () => map.zoomOut(),
    () => map.zoomIn(),
    ...powers.map((each) => () => map.setZoom(zoomAt(each))),
  ];
  const labels = ["Whole", "−", "+", ...powers.map((each) => `${each}×`)];
  const current = labels.indexOf(`${power}×`);
  choices(byId("magnifications"), labels, current, (index) => actions[index]());
}

function drawOverview() {
  const seen = map.getBounds();
  overview.hidden = !picture.naturalWidth || seen.pad(0.01).contains(box(0, 0, ...slide.size));
  if (overview.hidden) return;
  const context = overview.getContext("2d");
  const scale = overview.width / slide.size[0];
  const side = slide.tile * picture.step * scale;
  context.drawImage(picture, 0, 0, side, side);
  const { lng: x, lat: y } = seen.getCenter();
  const [width, height] = [seen.getEast() - seen.getWest(), seen.getNorth() - seen.getSouth()].map((each) => Math.max(8, each * scale));
  for (const [strokeStyle, lineWidth] of [["white", 7], ["#1c2530", 3]]) {
    Object.assign(context, { strokeStyle, lineWidth });
    context.strokeRect(x * scale - width / 2, y * scale - height / 2, width, height);
  }
}

overview.onpointerdown = (event) => {
  const corner = overview.getBoundingClientRect();
  const scale = slide.size[0] / corner.width;
  const go = ({ clientX, clientY }) =>
    map.panTo(point((clientX - corner.left) * scale, (clientY - corner.top) * scale), { animate: false });
  go(event);
  drag(event, (x, y, next) => go(next));
};
map.on("zoom", () => slide && drawScale());
map.on("move zoom", () => slide && drawOverview());
