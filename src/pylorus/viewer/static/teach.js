// The teaching page: one slide at a time, and the server's state of it, which every tab follows.
import { get, post, turns } from "./api.js";
import { byId, fill, make, warning } from "./dom.js";
import { watchKeys } from "./keys.js";
import { showNavigation } from "./navigation.js";
import { box, frame, map, mapKeys, squares } from "./slide-map.js";
import { chooseClass, chosenClass, showClasses, watchClasses } from "./teach-classes.js";
import { clearLayers, frameTile, showMap, showMarks } from "./teach-layers.js";
import { showPlaces } from "./teach-places.js";
import { TOOL_KEYS, dropStroke, suitBrush, watchTools } from "./teach-tools.js";

const [WATCH_MS, NOTICE_MS] = [500, 7000];
const slideTurn = turns();
let [folder, source, slide, state, noticeTimer] = [];
let marked = [];
let sending = Promise.resolve();

function tell(message) {
  clearTimeout(noticeTimer);
  fill(byId("notice"), message).hidden = !message;
  noticeTimer = setTimeout(() => tell(""), NOTICE_MS);
}

function show(number, found) {
  if (number !== source || !found.classes || found.version < state?.version) return;
  state = found;
  showClasses(state.classes);
  showMap(state.map, state.classes);
  if (state.marks) showMarks(state.marks);
  if (String(marked) !== String(state.marked)) (marked = state.marked), listSlides();
  byId("activity").textContent = state.activity;
  byId("validation").textContent = state.validation ?? "";
  byId("saved").textContent = state.saved;
  fill(byId("problem"), state.problem && warning(state.problem));
  byId("undo").disabled = !state.can_undo;
  byId("accept-map").disabled = byId("least-sure").disabled = byId("save").disabled = !state.map;
  byId("accept-predicted").hidden = !state.has_predicted;
}

/** Changes are sent one by one, in the order in which they were made. Gives whether it was taken. */
function send(action, body = {}, number = source) {
  return (sending = sending.then(async () => {
    try {
      const found = await post(`sources/${number}/${action}`, body);
      show(number, found);
      tell(found.notice);
      return true;
    } catch (error) {
      tell(`That was not saved. ${error.message}`);
      return false;
    }
  }));
}

async function watch() {
  if (!slide || document.hidden) return;
  const [number, seen] = [source, map.getBounds()];
  const query = new URLSearchParams({ box: seen.toBBoxString(), version: state?.version ?? -1, marks: state?.revision ?? "" });
  try {
    show(number, await get(`sources/${number}/state?${query}`));
  } catch (error) {
    fill(byId("problem"), warning(error.message));
    state = null;
  }
}

function listSlides() {
  const wanted = byId("search").value.trim().toLowerCase();
  fill(byId("slides"), folder.sources.map((id, number) => id.toLowerCase().includes(wanted) &&
    make("button", { "aria-pressed": number === source, title: id, onclick: () => openSlide(number) },
      make("b", {}, id), marked[number] && make("small", {}, "marked"))));
}

function say(message) {
  byId("slide-stage").hidden = Boolean(message);
  fill(byId("message"), message).hidden = !message;
}

async function openSlide(number) {
  if (!(number in folder.sources) || number === source) return;
  const isCurrent = slideTurn();
  [source, slide, state] = [number, null, null];
  history.replaceState(null, "", `#${number}`);
  byId("case-name").textContent = folder.sources[number];
  listSlides();
  dropStroke();
  clearLayers();
  say(make("p.note", {}, "Opening…"));
  const opened = await get(`sources/${number}`).catch((error) => ({ problem: error.message }));
  if (!isCurrent()) return;
  say(opened.problem && warning(opened.problem));
  if (opened.problem) return;
  slide = opened;
  frame(slide);
  squares(`sources/${number}/tiles`, slide).addTo(map);
  showNavigation(number, slide);
  suitBrush(slide.span);
  await watch();
}

async function findPlaces(title, query = "") {
  const places = await get(`sources/${source}/places?${query}`).catch((error) => tell(error.message));
  if (!places) return;
  const visit = async (place) => (await openSlide(place.source), frameTile(place.box));
  const mark = ({ source: number, box: [x, y, span] }) => {
    const points = [[x, y], [x + span, y], [x + span, y + span], [x, y + span]];
    return draw({ tool: "polygon", points }, false, number);
  };
  showPlaces(title, places, folder.sources, visit, mark);
}

async function draw(stroke, erases, number = source) {
  if (!erases && !chosenClass()) return tell("Add a class first.");
  return send("draw", { name: erases ? null : chosenClass().name, stroke }, number);
}

async function start() {
  folder = await get("folder");
  byId("folder").textContent = byId("folder").title = folder.name;
  byId("search").oninput = listSlides;
  const wanted = Number(location.hash.slice(1));
  await openSlide(wanted in folder.sources ? wanted : 0);
  for (;;) await new Promise((done) => setTimeout(done, WATCH_MS)).then(watch);
}

watchTools(draw, ([x, y]) => findPlaces("Most like the place that you clicked", new URLSearchParams({ x, y })));
watchClasses(send);
byId("undo").onclick = () => send("undo");
byId("save").onclick = () => send("save");
byId("accept-map").onclick = () => send("accept", { predicted: false });
byId("accept-predicted").onclick = () => send("accept", { predicted: true });
byId("least-sure").onclick = () => findPlaces("The model is least sure of these");
addEventListener("keydown", (event) => {
  const isUndo = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key === "z";
  if (isUndo && !event.target.matches("input:not([type=range])")) send("undo");
});
const MAP_KEYS = mapKeys(() => slide && box(0, 0, ...slide.size));
watchKeys(() => ({
  ArrowDown: () => openSlide(source + 1),
  ArrowUp: () => openSlide(source - 1),
  ...MAP_KEYS,
  ...Object.fromEntries([1, 2, 3, 4, 5, 6, 7, 8, 9].map((key) => [key, () => chooseClass(key - 1)])),
  ...TOOL_KEYS,
}));
start().catch((error) => say(warning(error.message)));
