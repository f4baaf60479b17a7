// The slide's own pixels: as scanned, stain-normalised, the two side by side, or grey.
import { get } from "./api.js";
import { byId, choices, drag } from "./dom.js";
import { keep } from "./kept.js";
import { map, squares } from "./slide-map.js";

const MODES = ["Original", "Compare", "Normalised", "Grey"];
const wipe = byId("wipe");
let mode = "Original";
let divide = 0.5;
let current = null;

keep("colour", () => [mode, divide], (kept) => ([mode, divide] = kept));

export function showColour(source, slide) {
  const url = `sources/${source}/tiles`;
  const normalised = squares(url, slide, { pane: "normalised", query: "?colour=normalised" });
  current = { source, slide, original: squares(url, slide), normalised };
  apply();
}

export function nextColour() {
  choose((MODES.indexOf(mode) + 1) % MODES.length);
}

function choose(index) {
  mode = MODES[index];
  apply();
}

function apply() {
  const { slide, original, normalised } = current;
  const show = (layer, wanted) => (wanted ? layer.addTo(map) : layer.remove());
  show(original, slide.pixels && mode !== "Normalised");
  show(normalised, isNormalised());
  map.getContainer().classList.toggle("grey", mode === "Grey");
  wipe.hidden = !slide.pixels || mode !== "Compare";
  byId("colour").hidden = !slide.pixels;
  choices(byId("colour"), MODES, MODES.indexOf(mode), choose);
  byId("colour-note").textContent = isNormalised() ? how() : slide.pixels ? "" : "The results name features but no slide, so the map is on blank glass.";
  warnOfColour();
  clip();
}

const isNormalised = () => current.slide.pixels && ["Compare", "Normalised"].includes(mode);
const how = ({ stain } = current.slide) =>
  stain ? `Normalised by ${stain}, to the model's reference.` : "Normalised by Macenko's method, to a standard reference. No model here normalises.";

async function warnOfColour() {
  const own = current;
  const show = () => (byId("colour-warning").textContent = (isNormalised() && current.warning) || "");
  show();
  if (!isNormalised()) return;
  own.warning ||= await get(`sources/${own.source}/normalised`).then(({ note }) => note, (error) => error.message);
  show();
}

/** For a picture: `divide` is how far across the page the normalised side starts, if both are shown. */
export const colourOnView = () => ({ isGrey: mode === "Grey", divide: !wipe.hidden && divide * map.getSize().x });

export function colourKey() {
  const note = [!wipe.hidden && "Original left of the line, and normalised right of it.", how(), current.warning];
  return isNormalised() ? [{ title: "Colour", note: note.filter(Boolean).join(" ") }] : [];
}

function clip() {
  const size = map.getSize();
  const [from, to] = [[divide * size.x, 0], size].map((corner) => map.containerPointToLayerPoint(corner));
  const shape = `polygon(${from.x}px ${from.y}px, ${to.x}px ${from.y}px, ${to.x}px ${to.y}px, ${from.x}px ${to.y}px)`;
  map.getPane("normalised").style.clipPath = wipe.hidden ? "" : shape;
  wipe.style.left = `${100 * divide}%`;
}

wipe.onpointerdown = (event) => {
  const start = divide;
  drag(event, (across) => {
    divide = Math.min(0.98, Math.max(0.02, start + across / map.getSize().x));
    clip();
  });
};
map.on("move resize", clip);
