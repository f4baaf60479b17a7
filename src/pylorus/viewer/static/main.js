// From the folder to a model's cases, to a case, to one of its slides or scans.
import { get, queuedGet, turns } from "./api.js";
import { caseList } from "./case-list.js";
import { showResult } from "./case-result.js";
import { CT_KEYS, hideCt, showCt } from "./ct-view.js";
import { byId, choices, fill, make, options, warning } from "./dom.js";
import { watchKeys } from "./keys.js";
import { locateForm } from "./locate.js";
import { SLIDE_KEYS, hideSlide, showSlide } from "./slide-view.js";
import { showSpecimen, slideOpened } from "./specimen.js";

const [listTurn, sourceTurn] = [turns(), turns()];
const getSource = queuedGet(); // A held key would otherwise open every scan that it passes.
const list = caseList(openCase);
let [folder, listing, chosen, source, isRelisting] = [];
let viewKeys = {};
let notice = null;

function show(id, ...children) {
  byId(id).hidden = !fill(byId(id), children).hasChildNodes();
}

function clearStage(...message) {
  hideSlide();
  hideCt();
  slideOpened();
  viewKeys = {};
  show("notices");
  show("message", message);
}

async function openModel(wanted) {
  const isCurrent = listTurn();
  const found = await get(`cases/${byId("model").value}`);
  if (!isCurrent()) return;
  listing = found;
  show("list-warning", listing.warning && warning(listing.warning));
  for (const item of listing.cases) item.names = [item.id, item.patient, ...item.sources.map((n) => folder.sources[n].id)];
  if (!listing.cases.length) clearStage(make("p", {}, "These results have no cases."));
  list.show(listing, wanted);
}

function openCase(item) {
  const staysOpen = isRelisting && item.id === chosen.id;
  chosen = item;
  // Numbers, since an id does not belong in the browser's history.
  history.replaceState(null, "", `#${byId("model").value}-${listing.cases.indexOf(item)}`);
  const isSpecimen = folder.kind === "specimens" && Object.keys(item.details).length > 0;
  showResult(item, listing.score, isSpecimen);
  if (staysOpen) return;
  openSource(item.sources.includes(source) ? source : item.sources[0]);
  showSpecimen(isSpecimen ? item.id : null, openSource, relist);
}

/** After a save, the scores and flags have changed but the slide and the map in view have not. */
async function relist() {
  isRelisting = true;
  await openModel().catch(fail);
  isRelisting = false;
}

async function openSource(number) {
  const isCurrent = sourceTurn();
  source = number;
  const label = (n) => (folder.sources[n].kind === "ct" ? "CT " : "") + folder.sources[n].id;
  const isPlain = chosen.sources.length === 1 && folder.sources[number].id === chosen.id;
  choices(byId("sources"), isPlain ? [] : chosen.sources.map(label), chosen.sources.indexOf(number), (index) => openSource(chosen.sources[index]));
  if (number === undefined) return clearStage(make("p", {}, "The results name no slide or scan for this case."));
  // The last case's tissue must never stand beside this one's result.
  clearStage(make("p.note", {}, "Opening…"));
  const opened = await getSource(`sources/${number}`, isCurrent).catch((error) => ({ problem: error.message, missing: [] }));
  if (!isCurrent()) return;
  const forms = opened.missing.map((file) => locateForm(number, file, found));
  const isShown = Boolean(opened.slide || opened.ct);
  show("message", !isShown && [opened.problem && warning(opened.problem), forms[0]]);
  show("notices", notice && make("p", { role: "status" }, notice), opened.slide?.warning && warning(opened.slide.warning), isShown && forms);
  notice = null;
  if (opened.slide) {
    showSlide(number, opened.slide, folder.models[byId("model").value].name);
    slideOpened(number, opened.slide);
  }
  if (opened.ct) showCt(number, opened.ct);
  viewKeys = opened.slide ? SLIDE_KEYS : opened.ct ? CT_KEYS : {};
}

function found(message) {
  notice = message;
  openModel().catch(fail);
}

function stepSource(by) {
  const next = chosen?.sources[chosen.sources.indexOf(source) + by];
  if (next !== undefined) openSource(next);
}

const fail = (error) => clearStage(warning(error.message));

async function start() {
  folder = await get("folder");
  byId("folder").textContent = byId("folder").title = folder.name;
  byId("report").hidden = !folder.report;
  document.body.classList.toggle("specimens", folder.kind === "specimens");
  const [model, place] = location.hash.slice(1).split("-").map(Number);
  options(byId("model"), folder.models.map(({ label }, index) => [index, label]));
  byId("model").value = folder.models[model] ? model : 0;
  byId("model").hidden = !folder.models[0].label;
  byId("model").onchange = () => openModel().catch(fail);
  await openModel(place);
}

watchKeys(() => ({
  ArrowDown: () => list.step(1),
  ArrowUp: () => list.step(-1),
  j: () => list.step(1),
  k: () => list.step(-1),
  ArrowRight: () => stepSource(1),
  ArrowLeft: () => stepSource(-1),
  ...viewKeys,
}));
start().catch(fail);
