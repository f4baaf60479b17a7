// What lies over the slide while it is taught: the map, the marks, and a frame round one tile.
import { byId, fill, make, number, swatch } from "./dom.js";
import { box, map } from "./slide-map.js";

const renderer = L.canvas({ pane: "annotations", padding: 0.3 });
const marks = L.layerGroup();
const frame = L.rectangle(box(0, 0, 1, 1), { pane: "marks", color: "#1c2530", weight: 3, fill: false, interactive: false });
let picture = null;

export function clearLayers() {
  map.eachLayer((layer) => layer instanceof L.Renderer || layer.remove());
  marks.clearLayers();
  picture = null;
  fill(byId("areas"));
}

export function showMap(live, classes) {
  if (!live) {
    picture?.remove();
    picture = null;
    return fill(byId("areas"), make("p.note", {}, "It appears once two classes have been marked."));
  }
  picture ??= L.imageOverlay(live.picture, box(0, 0, ...live.size), { pane: "map", className: "live-map" }).addTo(map);
  picture.setUrl(live.picture);
  const total = Object.values(live.areas).reduce((sum, area) => sum + area);
  fill(byId("areas"), classes.filter(({ name }) => name in live.areas).map(({ name, colour }) => [
    swatch(colour),
    make("span", {}, name),
    make("span.amount", {}, `${number(live.areas[name])} mm²`),
    make("span.amount", {}, `${((100 * live.areas[name]) / total).toFixed(1)}%`),
  ]));
}

/** Each has a white edge beneath it, so that it shows on a map of its own colour. */
export function showMarks(shapes) {
  marks.clearLayers().addTo(map);
  for (const isEdge of [true, false]) {
    for (const { colour, geometry } of shapes) {
      const style = isEdge ? { color: "white", weight: 4.5, fill: false } : { color: colour, weight: 2, fillOpacity: 0.12 };
      marks.addLayer(L.GeoJSON.geometryToLayer(JSON.parse(geometry), { ...style, renderer, interactive: false }));
    }
  }
}

export function frameTile([x, y, span]) {
  const bounds = box(x, y, x + span, y + span);
  frame.setBounds(bounds).addTo(map);
  map.setView(bounds.getCenter(), Math.min(1, map.getBoundsZoom(bounds.pad(1.5))), { animate: false });
}

const fade = () => (map.getPane("map").style.opacity = byId("opacity").value);
byId("opacity").oninput = fade;
fade();
