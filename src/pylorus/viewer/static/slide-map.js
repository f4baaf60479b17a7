// The zoomable slide. Its coordinates are level-0 pixels, and at zoom 0 each is one on the screen.
import { byId } from "./dom.js";
import { panKeys, whileSpaceHeld } from "./keys.js";

const DENSE = devicePixelRatio > 1.4 ? 1 : 0; // A sharp screen gets twice the pixels.
const FINEST_ZOOM = 3;
// Hatching for a square that did not come, since white would pass for glass.
const HATCHED = `data:image/svg+xml,${encodeURIComponent(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 512 512">
  <pattern id="p" width="16" height="16" patternUnits="userSpaceOnUse">
  <path d="M0 0h16v16H0z" fill="#c9d0d7"/><path d="M0 16L16 0" stroke="#5d6975"/></pattern>
  <path d="M0 0h512v512H0z" fill="url(#p)"/></svg>`)}`;

export const point = (x, y) => L.latLng(y, x);
export const box = (left, top, right, bottom) => L.latLngBounds(point(left, top), point(right, bottom));

export const map = L.map(byId("slide"), {
  crs: { ...L.CRS.Simple, transformation: new L.Transformation(1, 0, 1, 0) },
  attributionControl: false,
  zoomControl: false,
  keyboard: false,
  fadeAnimation: false, // With it, the last zoom's tiles can stay on under a layer that is partly clear.
  zoomSnap: 0,
  wheelPxPerZoomLevel: 90,
  wheelDebounceTime: 20,
  minZoom: -20,
  maxZoom: FINEST_ZOOM,
}).setView(point(0, 0), 0);
new ResizeObserver(() => map.invalidateSize()).observe(byId("slide"));

["normalised", "map", "tissue", "nuclei", "annotations", "marks"].forEach((name, index) => {
  const pane = map.createPane(name);
  pane.style.zIndex = 410 + index;
  pane.classList.add(name === "normalised" ? "leaflet-tile-pane" : "overlay");
});

const Squares = L.TileLayer.extend({
  getTileUrl({ x, y, z }) {
    return this.squareUrl(-z - DENSE, x, y);
  },
  squareUrl(level, column, row) {
    return `${this._url}/${level}/${column}/${row}${this.options.query}`;
  },
});

/** A layer of the server's squares. Drawn ones stay sharp beyond the slide's own resolution. */
export function squares(url, slide, { pane = "tilePane", query = "", drawn = false } = {}) {
  return new Squares(url, {
    pane,
    query,
    drawn,
    tile: slide.tile,
    errorTileUrl: drawn ? "" : HATCHED,
    tileSize: slide.tile >> DENSE,
    bounds: box(0, 0, ...slide.size),
    minZoom: -20,
    maxNativeZoom: drawn ? FINEST_ZOOM - DENSE : -DENSE,
    updateWhenZooming: false,
    updateInterval: 100,
  }).on("tileerror", () => map.fire("squareerror"));
}

export function fit(bounds, animate = true) {
  map.fitBounds(bounds, { padding: [16, 16], animate });
}

/** Start afresh on a slide, seeing the whole of it. */
export function frame(slide) {
  const whole = box(0, 0, ...slide.size);
  map._onZoomTransitionEnd(); // A zoom under way would otherwise end at the last slide's place.
  map.stop().invalidateSize({ animate: false });
  map.options.minZoom = -20;
  const zoom = map.getBoundsZoom(whole, false, L.point(32, 32));
  map.options.minZoom = zoom - 1;
  map.setView(whole.getCenter(), zoom, { reset: true });
  return whole;
}

/** The keys that every page with a slide has. `whole` gives the slide's bounds. */
export const mapKeys = (whole) => ({
  "+": () => map.zoomIn(),
  "=": () => map.zoomIn(),
  "-": () => map.zoomOut(),
  0: () => whole() && fit(whole()),
  ...panKeys((right, lower) => map.panBy([right, lower])),
  " ": whileSpaceHeld((isHeld) => map.getContainer().classList.toggle("bare", isHeld)),
});
