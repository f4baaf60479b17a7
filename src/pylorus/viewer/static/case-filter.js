// Which cases are listed, and in what order.
import { byId, options } from "./dom.js";
import { keep } from "./kept.js";
import { reviewOf } from "./review-store.js";

const words = new Intl.Collator("en", { numeric: true }).compare;
const largest = (a, b) => b - a;
const flagsOf = (item) => Object.keys(item.flags);
export const isWrong = (item) => Boolean(item.truth && item.predicted && item.truth !== item.predicted);
export const VERDICT_WORDS = { agree: "Agreed", disagree: "Disagreed" };

/** With two classes, which kind of error it is. */
export function errorName({ truth, predicted, positive }) {
  if (!isWrong({ truth, predicted })) return null;
  return !positive ? `Called ${predicted}` : truth === positive ? "Missed positive" : "False positive";
}

function reviewWords(item) {
  const { verdict, note } = reviewOf(item);
  return [VERDICT_WORDS[verdict], note && "With a note", verdict || note ? "Reviewed" : "Not reviewed"];
}

const SORTS = {
  score: ["By score", (item) => item.score, largest],
  error: ["By error", (item) => item.error, largest],
  truth: ["By truth", (item) => item.truth, words],
  site: ["By site", (item) => item.site, words],
  flag: ["By flag", (item) => flagsOf(item)[0], words],
  id: ["By id", (item) => item.id, words],
};
// The text for no choice, the values that a case has, and any that are offered before a case has them.
const FILTERS = {
  truth: ["Any truth", (item) => [item.truth]],
  outcome: ["Any call", (item) => [
    item.predicted && `Called ${item.predicted}`,
    item.truth && item.predicted && (isWrong(item) ? "Wrong" : "Right"),
    errorName(item),
  ]],
  site: ["Any site", (item) => [item.site]],
  flag: ["Any quality", (item) => [...flagsOf(item), flagsOf(item).length ? "Flagged" : "Not flagged"]],
  reviewed: ["Any review", reviewWords, ["Not reviewed", "Reviewed", ...Object.values(VERDICT_WORDS), "With a note"]],
};
const CONTROLS = ["search", "lowest", "highest", "sort", ...Object.keys(FILTERS)];

let direction = 1;
let [recalled, scoreName] = [];

keep(
  "filters",
  () => [direction, recalled ?? CONTROLS.map((id) => [id, byId(id).value])],
  (kept) => ([direction, recalled] = kept),
);

export function watchFilters(changed) {
  for (const id of CONTROLS) byId(id).oninput = changed;
  byId("reverse").onclick = () => ((direction = -direction), changed());
}

export function offerFilters({ cases, score }) {
  for (const [id, [any, valuesOf, fixed]] of Object.entries(FILTERS)) {
    const values = fixed ?? [...new Set(cases.flatMap(valuesOf))].filter(Boolean).sort(words);
    options(byId(id), [["", any], ...values.map((value) => [value, value])]);
    byId(id).hidden = values.length < 2;
    if (byId(id).hidden) byId(id).value = "";
  }
  const usable = Object.entries(SORTS).filter(([, [, key]]) => cases.some((item) => key(item) != null));
  options(byId("sort"), usable.map(([id, [label]]) => [id, label]));
  byId("score-name").textContent = byId("score-name").title = score;
  byId("range").hidden = cases.length < 2 || !usable.some(([id]) => id === "score");
  if (score !== scoreName) byId("lowest").value = byId("highest").value = "";
  for (const [id, value] of recalled ?? []) {
    const { options: offered } = byId(id);
    if (!byId(id).hidden && (!offered || [...offered].some((option) => option.value === value))) byId(id).value = value;
  }
  [recalled, scoreName] = [null, score];
}

export function filtered(cases) {
  const text = byId("search").value.trim().toLowerCase();
  const [low, high] = ["lowest", "highest"].map((id) => byId(id).valueAsNumber);
  const tests = Object.entries(FILTERS).flatMap(([id, [, valuesOf]]) => {
    const wanted = byId(id).value;
    return wanted ? [(item) => valuesOf(item).includes(wanted)] : [];
  });
  if (text) tests.push((item) => item.names.some((name) => name.toLowerCase().includes(text)));
  if (!isNaN(low)) tests.push((item) => item.score !== null && item.score >= low);
  if (!isNaN(high)) tests.push((item) => item.score !== null && item.score <= high);
  const [, key, compare] = SORTS[byId("sort").value || "id"];
  // Cases with no value come last, whichever way the rest run.
  const order = (a, b) => (a == null) - (b == null) || (a == null ? 0 : direction * compare(a, b));
  return cases.filter((item) => tests.every((test) => test(item))).sort((a, b) => order(key(a), key(b)));
}
