// The address names the model, case and slide on view, so that reloading and Back return there.
// By their numbers, since an id does not belong in the browser's history.
import { keep } from "./kept.js";

let isWorthReturning = false;

keep("place", () => location.hash, (hash) => location.hash || history.replaceState(null, "", hash));

export function currentPlace() {
  const [model, place, tab] = location.hash.slice(1).split("-").map((part) => parseInt(part));
  return { model, place, tab };
}

export function leaveFor({ model, place, tab }) {
  const hash = `#${model}-${place}-${tab}`;
  if (hash === location.hash) return;
  history[isWorthReturning ? "pushState" : "replaceState"](null, "", hash);
  isWorthReturning = false;
}

/** Back skips the cases that a held key passed before they were shown. */
export const arrived = () => (isWorthReturning = true);
