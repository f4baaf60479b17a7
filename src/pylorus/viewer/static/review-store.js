// The reviews: those in review.csv, and over them the changes that have yet to reach it.
import { get, post, unhurried } from "./api.js";
import { keptMap } from "./kept.js";

const TYPING_MS = 400;
// By result. A change has its case's `id`, and a `verdict`, a `note` with the saved one `before` it, or both.
const unsaved = keptMap("reviews");
const problems = new Map();
let saved = new Map();
let [timer, loadProblem, mostLetters] = [];
let sendings = 0;
let onChange = () => {};

export const watchReviews = (changed) => (onChange = changed);
export const reviewOf = ({ result }) => ({ verdict: "", note: "", ...saved.get(result), ...unsaved.get(result) });

export function stateOf({ id, result }, model) {
  const hasEarlier = [...saved.values()].some((row) => row.id === id && row.model === model && row.result !== result);
  const problem = problems.get(result) ?? loadProblem ?? problemElsewhere();
  return { problem, mostLetters, hasEarlier, isSaved: saved.has(result), isWaiting: unsaved.has(result) };
}

/** The reader may have gone on to the next case before a review failed to be saved. */
function problemElsewhere() {
  const [result] = problems.keys();
  if (!result) return null;
  const { id, note } = unsaved.get(result);
  return `${id}: ${problems.get(result)}${note ? ` Its note reads: ${note}` : ""}`;
}

export async function loadReviews() {
  const before = sendings;
  try {
    const found = await get("reviews");
    // A change that was saved meanwhile is newer than this answer.
    if (sendings === before) saved = new Map(found.rows.map((row) => [row.result, row]));
    [loadProblem, mostLetters] = [null, found.mostLetters];
  } catch (error) {
    loadProblem = error.message;
  }
  onChange();
}

export function changeReview({ id, result }, change) {
  unsaved.set(result, { id, before: saved.get(result)?.note ?? "", ...unsaved.get(result), ...change });
  clearTimeout(timer);
  timer = setTimeout(saveReviews, "note" in change ? TYPING_MS : 0);
  onChange();
}

const send = (result, { id, ...change }) => post("review", { result, ...change }, { keepalive: true });

export const saveReviews = unhurried(async () => {
  for (const [result, change] of [...unsaved]) {
    try {
      const row = await send(result, change);
      sendings++;
      saved.set(result, row);
      problems.delete(result);
      const latest = unsaved.get(result);
      if (latest === change) unsaved.delete(result);
      // Typing went on. Unless another tab's note was joined to it, what was sent is now the saved one.
      else if (row.note === change.note) latest.before = row.note;
    } catch (error) {
      problems.set(result, `Not saved. ${error.message}`);
    }
    onChange();
  }
});

addEventListener("focus", () => loadReviews().then(saveReviews));
// These requests outlast the page.
addEventListener("pagehide", () => unsaved.forEach((change, result) => send(result, change).catch(() => {})));
addEventListener("beforeunload", (event) => problems.size && event.preventDefault());
