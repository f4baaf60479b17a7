// What the results say of one case.
import { errorName, isWrong } from "./case-filter.js";
import { byId, facts, fill, make, score, warning } from "./dom.js";

function detail([name, text]) {
  const label = name.startsWith("prob_") ? `P(${name.slice(5)})` : name.replaceAll("_", " ").replace(/\bmm2\b/, "mm²");
  const value = /^-?\d*\.\d+(e-?\d+)?$/.test(text) ? String(Number(Number(text).toPrecision(4))) : text;
  return [label, { True: "yes", False: "no" }[value] ?? value];
}

function cutOff({ cut_off: bounds, positive }) {
  if (!bounds) return null;
  const [low, high] = bounds;
  const subject = `The cut-off for ${positive ? `'${positive}'` : "high risk"}`;
  if (low === high) return `${subject} is ${score(low)}.`;
  const where = low === null ? `at or below ${score(high)}` : high === null ? `above ${score(low)}` : `between ${score(low)} and ${score(high)}`;
  return `${subject} lay ${where} in this case's fold. Each fold has its own.`;
}

export function showResult(item, scoreName, isSpecimen) {
  const card = (label, value, kind = "") =>
    value && make(`div${kind}`, {}, make("dt", {}, label), make("dd.value", {}, value));
  const cards = [
    card(scoreName, score(item.score)),
    isWrong(item) ? card("Called ✕", item.predicted, ".wrong") : card("Called", item.predicted),
    card("Truth", item.truth),
  ];
  const call = [item.positive && isWrong(item) && make("span.doubt", {}, `${errorName(item)}.`), cutOff(item)];
  // A missing file is explained where it can be pointed to, and a specimen's checks follow its layout.
  const elsewhere = ["file missing", ...(isSpecimen ? ["check", "margin involved"] : [])];
  const flags = Object.entries(item.flags).filter(([flag]) => !elsewhere.includes(flag));
  fill(
    byId("result"),
    !isSpecimen && cards.some(Boolean) && make("dl.cards", {}, cards),
    call.some(Boolean) && make("p.note", {}, call),
    flags.map(([flag, text]) => warning(make("b", {}, `${flag[0].toUpperCase()}${flag.slice(1)}. `), text)),
  );
  const about = [["patient", item.patient !== item.id && item.patient], ["site", item.site]];
  const pairs = [...about.filter(([, value]) => value), ...Object.entries(item.details).map(detail)];
  // A specimen's own measurements follow each correction, and these would not.
  fill(byId("details"), !isSpecimen && pairs.length && [make("h3", {}, "Details"), make("dl.facts", {}, facts(pairs))]);
  byId("case-name").textContent = byId("case-name").title = item.id;
}
