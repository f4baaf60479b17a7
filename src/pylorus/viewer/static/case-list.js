// The list of cases. Only the rows in sight are in the page, so its length does not matter.
import { VERDICT_WORDS, errorName, filtered, offerFilters, watchFilters } from "./case-filter.js";
import { byId, fill, make, score } from "./dom.js";
import { reviewOf } from "./review-store.js";

const ROW_PX = 48;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** As the report counts them: inputs that have no result are not among its patients. */
function totalOf({ cases, unit }) {
  const results = cases.filter((item) => item.has_result);
  const patients = new Set(results.map((item) => item.patient)).size;
  const leftOut = cases.length - results.length;
  return [
    counted(results.length, unit),
    patients < results.length && ` of ${counted(patients, "patient")}`,
    leftOut && `, and ${leftOut.toLocaleString("en")} left out`,
  ].filter(Boolean).join("");
}

export function caseList(onChoose) {
  const [scroller, rows] = [byId("scroller"), byId("rows")];
  let all = [];
  let shown = [];
  let chosen = null;
  let range = [0, 1];
  let total = "";

  function row(item, place) {
    const doubts = [errorName(item) && `✕ ${errorName(item)}`, ...Object.keys(item.flags).map((flag) => `⚑ ${flag}`)];
    const { verdict, note } = reviewOf(item);
    const review = [VERDICT_WORDS[verdict], note && "✎"].filter(Boolean).join(" ");
    const share = (item.score - range[0]) / (range[1] - range[0]);
    return make(
      "div.case",
      { role: "option", "aria-selected": item === chosen, style: { top: `${place * ROW_PX}px` }, onclick: () => choose(item) },
      make("span.name", {}, make("b", { title: item.id }, item.id), review && make("span.reviewed", { title: note }, review)),
      make("span.score", {}, score(item.score)),
      make("small", {},
        doubts.map((doubt) => doubt && make("span.doubt", {}, doubt)),
        [item.truth ? `truth ${item.truth}` : item.predicted, item.site].filter(Boolean).join(" · ")),
      item.score !== null && make("span.bar", {}, make("i", { style: { width: `${100 * share}%` } })),
    );
  }

  function draw() {
    const first = Math.max(0, Math.floor(scroller.scrollTop / ROW_PX) - 5);
    const last = first + Math.ceil(scroller.clientHeight / ROW_PX) + 10;
    fill(rows, shown.slice(first, last).map((item, index) => row(item, first + index)));
  }

  function refilter() {
    shown = filtered(all);
    rows.style.height = `${shown.length * ROW_PX}px`;
    byId("count").textContent = shown.length === all.length ? total : `${shown.length.toLocaleString("en")} shown, from ${total}`;
    scroller.scrollTop = 0;
    draw();
  }

  function choose(item, back) {
    chosen = item;
    const top = shown.indexOf(item) * ROW_PX;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + ROW_PX - scroller.clientHeight));
    draw();
    onChoose(item, back);
  }

  watchFilters(refilter);
  scroller.onscroll = draw;
  new ResizeObserver(draw).observe(scroller);
  return {
    /** Goes `back` to a place, or else stays on the case that was chosen, or starts at the top. */
    show(listing, back) {
      [all, total] = [listing.cases, totalOf(listing)];
      const widen = ([low, high], { score }) => [Math.min(low, score), Math.max(high, score)];
      range = all.reduce(widen, [0, 1]);
      offerFilters(listing);
      refilter();
      const first = all[back?.place] ?? all.find((item) => item.id === chosen?.id) ?? shown[0];
      if (first) choose(first, back);
    },
    /** A case that is reviewed keeps its place until the filters change, so that the next is still next. */
    draw,
    step(by) {
      const next = shown.includes(chosen) ? shown[shown.indexOf(chosen) + by] : shown[0];
      if (next) choose(next);
    },
  };
}
