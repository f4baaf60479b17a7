// From the folder to a model's cases, to a case, to one of its slides or scans.
import { get, queuedGet, turns } from "./api.js";
import { caseList } from "./case-list.js";
import { showResult } from "./case-result.js";
import { hideCt, showCt } from "./ct-view.js";
import { byId, fill, make, options, warning } from "./dom.js";
import { recall } from "./kept.js";
import { watchKeys } from "./keys.js";
import { locateForm } from "./locate.js";
import { savePicture } from "./picture.js";
import { arrived, currentPlace, leaveFor } from "./place.js";
import { loadReviews, saveReviews, watchReviews } from "./review-store.js";
import { REVIEW_KEYS, drawReview, showReview } from "./review.js";
import { hideSlide, showSlide } from "./slide-view.js";
import { showTabs } from "./source-tabs.js";
import { showSpecimen, slideOpened } from "./specimen.js";
import "./stopped.js";

const [listTurn, sourceTurn] = [turns(), turns()];
const getSource = queuedGet(); // A held key would otherwise open every scan that it passes.
const list = caseList(openCase);
let [folder, listing, chosen, source, isRelisting] = [];
// The `keys` and the `picture` of the slide or scan that is open.
let view = null;
let notice = null;

const model = () => folder.models[listing.model];

function show(id, ...children) {
  byId(id).hidden = !fill(byId(id), children).hasChildNodes();
}

function clearStage(...message) {
  hideSlide();
  hideCt();
  slideOpened();
  view = null;
  byId("save-picture").disabled = true;
  show("picture-problem");
  show("notices");
  show("message", message);
}

/** `back` is a place to return to. */
async function openModel(back) {
  const [isCurrent, number] = [listTurn(), byId("model").value];
  const [found] = await Promise.all([get(`cases/${number}`), loadReviews()]);
  if (!isCurrent()) return;
  listing = { ...found, model: number };
  show("list-warning", listing.warning && warning(listing.warning));
  for (const item of listing.cases) {
    item.names = [item.id, item.patient, ...item.sources.map((n) => folder.sources[n].id)];
    item.positive = listing.positive;
  }
  if (!listing.cases.length) clearStage(make("p", {}, "These results have no cases."));
  list.show(listing, back);
  saveReviews();
}

function returnToPlace() {
  const place = currentPlace();
  byId("model").value = folder.models[place.model] ? place.model : 0;
  return openModel(place);
}

function openCase(item, back) {
  const staysOpen = isRelisting && item.id === chosen.id;
  chosen = item;
  const isSpecimen = folder.kind === "specimens" && Object.keys(item.details).length > 0;
  showResult(item, listing.score, isSpecimen);
  showReview(item, model().label);
  if (staysOpen) return;
  openSource(item.sources[back?.tab] ?? (item.sources.includes(source) ? source : item.sources[0]), Boolean(back));
  showSpecimen(isSpecimen ? item.id : null, openSource, relist);
}

/** After a save, the scores and flags have changed but the slide and the map in view have not. */
async function relist() {
  isRelisting = true;
  await openModel().catch(fail);
  isRelisting = false;
}

async function openSource(number, isReturn = false) {
  const isCurrent = sourceTurn();
  source = number;
  const tab = Math.max(0, chosen.sources.indexOf(number));
  leaveFor({ model: listing.model, place: listing.cases.indexOf(chosen), tab });
  const isPlain = chosen.sources.length === 1 && folder.sources[number].id === chosen.id;
  showTabs(isPlain ? [] : chosen.sources.map((n) => folder.sources[n]), tab, (index) => openSource(chosen.sources[index]));
  if (number === undefined) return arrived(), clearStage(make("p", {}, "The results name no slide or scan for this case."));
  // The last case's tissue must never stand beside this one's result.
  clearStage(make("p.note", {}, "Opening…"));
  const opened = await getSource(`sources/${number}`, isCurrent).catch((error) => ({ problem: error.message, missing: [] }));
  if (!isCurrent()) return;
  const forms = opened.missing.map((file) => locateForm(number, file, found));
  const isShown = Boolean(opened.slide || opened.ct);
  show("message", !isShown && [opened.problem && warning(opened.problem), forms[0]]);
  show("notices", notice && make("p", { role: "status" }, notice), opened.slide?.warning && warning(opened.slide.warning), isShown && forms);
  notice = null;
  arrived();
  if (opened.slide) {
    view = showSlide(number, opened.slide, model().name, isReturn);
    slideOpened(number, opened.slide);
  }
  if (opened.ct) view = showCt(number, opened.ct, isReturn);
  byId("save-picture").disabled = !view;
}

async function saveView() {
  const name = folder.sources[source].id;
  show("picture-problem");
  try {
    await savePicture(await view.picture(), name);
  } catch (error) {
    show("picture-problem", warning(`The picture was not saved. ${error.message}`));
  }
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
  recall(folder.key);
  options(byId("model"), folder.models.map(({ label }, index) => [index, label]));
  byId("model").hidden = !folder.models[0].label;
  byId("model").onchange = () => openModel().catch(fail);
  addEventListener("popstate", () => returnToPlace().catch(fail));
  await returnToPlace();
}

byId("save-picture").onclick = saveView;
watchReviews(() => (drawReview(), list.draw()));
watchKeys(() => ({
  ArrowDown: () => list.step(1),
  ArrowUp: () => list.step(-1),
  j: () => list.step(1),
  k: () => list.step(-1),
  ArrowRight: () => stepSource(1),
  ArrowLeft: () => stepSource(-1),
  p: () => byId("save-picture").click(),
  ...REVIEW_KEYS,
  ...view?.keys,
}));
start().catch(fail);
