// The numbers of the tile under the pointer.
import { get, unhurried } from "./api.js";
import { byId, facts, fill, make, score } from "./dom.js";
import { box, map } from "./slide-map.js";

const GAP_PX = 16;
const card = byId("hover");
const square = L.rectangle(box(0, 0, 1, 1), { pane: "marks", color: "white", weight: 2, fill: false, interactive: false, followsPointer: true });
let layer = null;
let pointer = null;

export function probeWith(url) {
  layer = url;
  leave();
}

function leave() {
  pointer = null;
  hide();
}

function hide() {
  card.hidden = true;
  square.remove();
}

const ask = unhurried(async ({ lng, lat }) => {
  const asked = layer;
  const found = asked && (await get(`${asked}/probe?x=${lng}&y=${lat}`).catch(() => null));
  if (!found || !pointer || asked !== layer) return hide();
  const [x, y, span] = found.box;
  square.setBounds(box(x, y, x + span, y + span)).addTo(map);
  fill(
    card,
    make("dl.facts", {}, facts(found.values.map(([name, value]) => [name, score(value)]))),
    found.tiles > 1 && make("p.note", {}, `Mean of ${found.tiles} overlapping tiles`),
  );
  card.hidden = false;
  follow();
});

function follow() {
  const size = map.getSize();
  const beside = (at, length, room) => (at + GAP_PX + length > room ? at - GAP_PX - length : at + GAP_PX);
  card.style.left = `${beside(pointer.x, card.offsetWidth, size.x)}px`;
  card.style.top = `${beside(pointer.y, card.offsetHeight, size.y)}px`;
}

map.on("mousemove", ({ containerPoint, latlng, originalEvent }) => {
  if (!layer || originalEvent.buttons) return;
  pointer = containerPoint;
  follow();
  ask(latlng);
});
map.on("mouseout movestart", leave);
