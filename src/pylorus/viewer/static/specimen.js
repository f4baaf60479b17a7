// An ESD specimen beside its slides: going to places, correcting the layout, and saving it.
import { post, queuedGet, turns } from "./api.js";
import { byId, facts, fill, make, warning } from "./dom.js";
import { keep } from "./kept.js";
import { flipped, moved, sameStrip, shifted } from "./layout-edits.js";
import { classKeys } from "./legend.js";
import { zoomAt } from "./navigation.js";
import { map, point } from "./slide-map.js";
import { drawSpecimen } from "./specimen-map.js";
import { onMap, onSlide, starts } from "./specimen-places.js";
import { hasStopped } from "./stopped.js";

const SHIFT_MM = 0.5;
const NEAR_UM = 1500;
const VISIT_POWER = 4;
const HINT = "Click a strip to go there. Drag it sideways to shift it, or up and down to reorder.";
const turn = turns();
const getSpecimen = queuedGet();
const numbers = L.layerGroup();
// By specimen, so that corrections outlast a look at another case: what is saved, and each step taken.
const drafts = new Map();
let [draft, drawing, markPlace, shown, openSource, listAgain, isSaving] = [];

const layoutOf = ({ steps }) => steps.at(-1);
const isUnsaved = (each) => JSON.stringify(layoutOf(each)) !== JSON.stringify(each.saved);

// Otherwise a reload is the way to drop corrections, and to see a layout that was changed elsewhere.
keep(
  "specimens",
  () => (hasStopped() ? [...drafts.values()].filter(isUnsaved) : []),
  (kept) => kept.forEach((each) => drafts.set(each.name, each)),
);

export async function showSpecimen(name, open, list) {
  const isCurrent = turn();
  [draft, drawing, openSource, listAgain] = [drafts.get(name), null, open, list];
  byId("specimen").hidden = !name;
  for (const id of ["specimen-map", "specimen-legend", "specimen-headline", "specimen-margin", "specimen-checks", "statements"]) fill(byId(id));
  refresh("Reading its slides…");
  if (!name) return;
  if (draft && isUnsaved(draft)) return preview();
  try {
    const found = await getSpecimen(`specimen?name=${encodeURIComponent(name)}`, isCurrent);
    if (!isCurrent()) return;
    drafts.set(name, (draft = { name, saved: found.layout, steps: [found.layout], strip: found.lanes[0].number }));
    draw(found);
    if (found.ahead) refresh(`${HINT} The layout is newer than the report: run pylorus map again.`);
  } catch (error) {
    if (isCurrent()) refresh(error.message, true);
  }
}

/** Called with each slide that opens, and with none for one that cannot. */
export function slideOpened(source, slide) {
  shown = slide && { source, slide };
  markSlide();
}

async function preview() {
  const isCurrent = turn();
  refresh();
  try {
    const found = await post("specimen/preview", { name: draft.name, layout: layoutOf(draft) });
    if (isCurrent()) draw(found);
  } catch (error) {
    if (isCurrent()) refresh(error.message, true);
  }
}

function edit(layout, strip) {
  if (JSON.stringify(layout) === JSON.stringify(layoutOf(draft))) return;
  draft.steps.push(layout);
  draft.strip = strip;
  preview();
}

const shift = (strip, mm) => edit(shifted(layoutOf(draft), strip, mm), strip);

function move(strip, to) {
  const strips = layoutOf(draft).map((row) => row.strip);
  const within = Math.min(Math.max(...strips), Math.max(Math.min(...strips), to));
  edit(moved(layoutOf(draft), strip, within), within);
}

async function visit(lane, along) {
  draft.strip = lane.number;
  draw(drawing);
  if (!lane.parts.length) return;
  const { source, at } = onSlide(lane, along);
  const isElsewhere = shown?.source !== source;
  if (isElsewhere) await openSource(source);
  if (shown?.source !== source) return;
  map.setView(point(...at), Math.max(map.getZoom(), Math.min(1, zoomAt(VISIT_POWER))), { animate: !isElsewhere });
}

function draw(found) {
  drawing = found;
  markPlace = drawSpecimen(drawing, draft.strip, { visit, shift, move });
  byId("specimen-headline").textContent = drawing.headline;
  byId("specimen-headline").classList.toggle("involved", drawing.involved);
  byId("specimen-margin").textContent = drawing.margin;
  byId("specimen-margin").classList.toggle("warning", drawing.involved);
  fill(byId("specimen-checks"), drawing.checks.map((text) => warning(make("b", {}, "Check. "), text)));
  fill(byId("specimen-legend"), classKeys(drawing.classes));
  fill(byId("statements"), facts(drawing.statements));
  refresh();
  markSlide();
}

function refresh(status, isProblem = false) {
  const unsaved = Boolean(drawing) && isUnsaved(draft);
  byId("strip-tools").hidden = !drawing;
  byId("strip-name").textContent = `Strip ${draft?.strip}`;
  byId("undo").disabled = !(draft?.steps.length > 1);
  byId("save").disabled = !unsaved || Boolean(isSaving);
  byId("specimen-status").className = isProblem ? "warning" : "note";
  byId("specimen-status").textContent = status ?? (isSaving ? "Saving, and redrawing the report…" : unsaved ? "Not saved yet." : HINT);
}

function markSlide() {
  numbers.clearLayers();
  if (!drawing || !shown) return;
  for (const { number, at } of starts(drawing.lanes, shown.source)) {
    const icon = L.divIcon({ className: "strip-number", iconSize: [22, 22], html: make("span", {}, String(number)) });
    numbers.addLayer(L.marker(point(...at), { icon, pane: "marks", interactive: false, keyboard: false }));
  }
  numbers.addTo(map);
  follow();
}

function follow() {
  if (!drawing || !shown) return;
  const { lng, lat } = map.getCenter();
  const isClose = map.getZoom() > map.getMinZoom() + 1.2;
  markPlace(...(isClose ? onMap(drawing.lanes, shown.source, [lng, lat], NEAR_UM / shown.slide.mpp) : []));
}

const EDITS = {
  up: (strip) => move(strip, strip - 1),
  down: (strip) => move(strip, strip + 1),
  left: (strip) => shift(strip, -SHIFT_MM),
  right: (strip) => shift(strip, SHIFT_MM),
  flip: (strip) => edit(flipped(layoutOf(draft), strip), strip),
};
for (const button of document.querySelectorAll("[data-edit]")) button.onclick = () => EDITS[button.dataset.edit](draft.strip);
byId("undo").onclick = () => {
  draft.strip = sameStrip(draft.steps.pop(), draft.strip, layoutOf(draft));
  preview();
};
byId("save").onclick = async () => {
  const [own, layout] = [draft, layoutOf(draft)];
  let status = [];
  isSaving = true;
  refresh();
  try {
    const { message, redrawn } = await post("specimen/save", { name: own.name, layout, before: own.saved });
    own.saved = layout;
    if (!redrawn || (own === draft && !isUnsaved(own))) status = [message, !redrawn];
    await listAgain();
  } catch (error) {
    status = [error.message, true];
  }
  isSaving = false;
  refresh(...status);
};
map.on("move", follow);
addEventListener("beforeunload", (event) => [...drafts.values()].some(isUnsaved) && event.preventDefault());
