// Agreeing, disagreeing or writing a note on the case on view.
import { byId, choices } from "./dom.js";
import { changeReview, reviewOf, stateOf } from "./review-store.js";

const VERDICTS = { agree: "Agree", disagree: "Disagree" };
const EARLIER = "An earlier result for this case was reviewed, and that review is still in review.csv.";
const note = byId("note");
let [item, model] = [];

export function showReview(chosen, modelLabel) {
  [item, model] = [chosen, modelLabel];
  byId("review").hidden = false;
  drawReview();
}

export function drawReview() {
  if (!item) return;
  const review = reviewOf(item);
  const { problem, mostLetters, hasEarlier, isSaved, isWaiting } = stateOf(item, model);
  const verdicts = Object.keys(VERDICTS);
  choices(byId("verdicts"), Object.values(VERDICTS), verdicts.indexOf(review.verdict), (index) => toggle(verdicts[index]));
  if (note.value !== review.note) note.value = review.note;
  if (mostLetters) note.maxLength = mostLetters;
  const status = isWaiting ? "Saving…" : isSaved ? "Saved in review.csv." : hasEarlier ? EARLIER : "";
  Object.assign(byId("review-status"), { className: problem ? "warning" : "note", textContent: problem ?? status });
}

function toggle(verdict) {
  if (item) changeReview(item, { verdict: reviewOf(item).verdict === verdict ? "" : verdict });
}

note.oninput = () => changeReview(item, { note: note.value });

export const REVIEW_KEYS = {
  y: () => toggle("agree"),
  d: () => toggle("disagree"),
  w: () => note.focus(),
};
