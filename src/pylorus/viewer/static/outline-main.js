// The page for outlining lesions: choosing a scan, and joining the parts.
import { get, turns } from "./api.js";
import { byId, fill, make, warning } from "./dom.js";
import { watchKeys } from "./keys.js";
import * as edits from "./outline-edits.js";
import { showCases, showOutline } from "./outline-panel.js";
import { SETTING_KEYS } from "./outline-settings.js";
import { shapeKeys, undoCorner } from "./outline-tools.js";
import { VIEW_KEYS, aimAt, canDraw, events, goTo, hideScan, load, showScan, slice, view } from "./outline-view.js";

const nextTurn = turns();
let cases = [];
let chosen = 0;

// A reload comes back to the same place. The address holds the token, so a new viewer starts afresh.
const remember = (name, value) => sessionStorage.setItem(location.pathname + name, JSON.stringify(value));
const recall = (name) => JSON.parse(sessionStorage.getItem(location.pathname + name));
const notify = (text) => (byId("notice").textContent = text);

function showMessage(message) {
  byId("message").hidden = !message;
  byId("panel").inert = Boolean(message);
  fill(byId("message"), message);
}

async function open(number) {
  if (!cases[number]) return;
  const isCurrent = nextTurn();
  hideScan();
  remember("chosen", (chosen = number));
  showCases(cases, chosen, open);
  byId("scroller").children[number].scrollIntoView({ block: "nearest" });
  if (!edits.isSaving()) byId("saving").textContent = "";
  byId("case-name").textContent = cases[number].id;
  byId("undo").disabled = byId("redo").disabled = true;
  showMessage(make("p", {}, "Reading the scan…"));
  try {
    const scan = await get(`cases/${number}`);
    if (!isCurrent()) return;
    const { largest, box } = await edits.refresh(number);
    if (!isCurrent()) return;
    const before = recall(number);
    showMessage(null);
    showScan(number, scan, before);
    if (box) aimAt(box);
    await goTo(before ? before.at[view.axis] : (largest ?? view.at[view.axis]));
  } catch (error) {
    if (isCurrent()) showMessage(warning(error.message));
  }
}

function onOutline({ detail: { number, outline } }) {
  if (outline.file && cases[number].kind !== outline.kind) {
    cases[number].kind = outline.kind;
    showCases(cases, chosen, open);
  }
  if (number !== chosen) return;
  showOutline(outline);
  notify(outline.notice);
  if (outline.box && view && view.axis === view.scan.axis) aimAt(outline.box);
  load();
}

/** Another tab may have been used meanwhile. */
async function catchUp() {
  if (!view) return;
  await edits.refresh(chosen);
  ({ cases } = await get("cases"));
  showCases(cases, chosen, open);
}

const undo = (redo) => view && ((!redo && undoCorner()) || edits.undo(chosen, redo));

edits.events.addEventListener("outline", onOutline);
for (const source of [events, edits.events]) source.addEventListener("failed", ({ detail }) => notify(detail.message));
events.addEventListener("drawn", () => {
  const { axis, at, window, centre, perMm } = view;
  remember(view.number, { axis, at, window, centre, perMm });
  byId("clear").disabled = !canDraw();
  // The slider's ticks mark drawn slices, which only one plane has.
  byId("slice").setAttribute("list", axis === view.scan.axis ? "drawn-slices" : "none");
});
byId("undo").onclick = () => undo(false);
byId("redo").onclick = () => undo(true);
byId("clear").onclick = () => edits.edit(chosen, "clear", { index: slice.index });
byId("clear-all").onclick = () => edits.edit(chosen, "clear-all");
byId("fill").onchange = ({ target }) => edits.edit(chosen, "fill", { fill: target.checked });
addEventListener("focus", () => catchUp().catch((error) => notify(error.message)));
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (!(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key) || event.target.matches("[type=number]")) return;
  event.preventDefault();
  undo(event.shiftKey || key === "y");
});
watchKeys(() => ({
  "/": null, // This page has no search.
  j: () => open(chosen + 1),
  k: () => open(chosen - 1),
  ...(view && { ...VIEW_KEYS, ...SETTING_KEYS, ...shapeKeys() }),
}));

try {
  const listed = await get("cases");
  cases = listed.cases;
  Object.assign(byId("folder"), { textContent: listed.folder, title: listed.table });
  await open(recall("chosen") ?? 0);
} catch (error) {
  showMessage(warning(error.message));
}
