// Opening and closing a slide, and its keys.
import { nextColour, showColour } from "./colour.js";
import { byId } from "./dom.js";
import { nextInGallery } from "./gallery.js";
import { keptMap } from "./kept.js";
import { hideLayers, showLayers, toggleLayer } from "./layers.js";
import { showNavigation } from "./navigation.js";
import { frame, map, mapKeys } from "./slide-map.js";
import { slidePicture } from "./slide-picture.js";

const lastSeen = keptMap("slides");
let [whole, shown] = [];

/** With `isReturn`, the view is as it was left. */
export function showSlide(source, slide, model, isReturn) {
  byId("slide-stage").hidden = byId("slide-tools").hidden = false;
  whole = frame(slide);
  const seen = isReturn && lastSeen.get(source);
  if (seen) map.setView(seen.centre, seen.zoom, { reset: true });
  else lastSeen.delete(source);
  shown = source;
  L.rectangle(whole, { color: "#c9d0d7", weight: 1, fill: false, interactive: false }).addTo(map);
  showColour(source, slide);
  showNavigation(source, slide);
  showLayers(source, slide, model, !seen);
  return { keys: KEYS, picture: () => slidePicture(whole) };
}

export function hideSlide() {
  shown = undefined;
  byId("slide-stage").hidden = byId("slide-tools").hidden = true;
  hideLayers();
  map.eachLayer((layer) => layer instanceof L.Renderer || layer.remove());
}

map.on("moveend", () => shown !== undefined && lastSeen.set(shown, { centre: map.getCenter(), zoom: map.getZoom() }));

const KEYS = {
  ...mapKeys(() => whole),
  m: () => toggleLayer("map"),
  n: () => toggleLayer("nuclei"),
  a: () => toggleLayer("annotations"),
  t: () => toggleLayer("tissue"),
  c: nextColour,
  g: nextInGallery,
};
