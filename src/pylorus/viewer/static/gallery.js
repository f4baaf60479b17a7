// The most telling tiles. A click flies to one.
import { byId, fill, make, score } from "./dom.js";
import { box, map } from "./slide-map.js";

const gallery = byId("gallery");
const frame = L.rectangle(box(0, 0, 1, 1), { pane: "marks", color: "#1c2530", weight: 3, fill: false, interactive: false });
let shown = null;

/** `layer` is whose tiles they are. If that is the same as before, the frame stays where it is. */
export function showGallery(layer, url, groups = []) {
  if (layer === shown) return;
  shown = layer;
  frame.remove();
  fill(gallery, url && groups.map(({ title, tiles }) => [
    make("h4", {}, title),
    make("div.patches", {}, tiles.map((tile) => patch(url, tile))),
  ]));
}

export function nextInGallery() {
  const buttons = [...gallery.querySelectorAll("button")];
  buttons[(buttons.findIndex((button) => button.ariaCurrent) + 1) % buttons.length]?.click();
}

function patch(url, { box: [x, y, span], value }) {
  function onclick() {
    gallery.querySelector("[aria-current]")?.removeAttribute("aria-current");
    button.ariaCurrent = "true";
    const bounds = box(x, y, x + span, y + span);
    frame.setBounds(bounds).addTo(map);
    map.setView(bounds.getCenter(), Math.min(1, map.getBoundsZoom(bounds.pad(0.5))));
  }
  const src = `${url}/${[x, y, span].map((value) => Math.max(0, Math.round(value))).join("/")}`;
  const button = make("button", { onclick }, make("img", { src, alt: "Go to this tile" }), make("span", {}, score(value)));
  return button;
}
