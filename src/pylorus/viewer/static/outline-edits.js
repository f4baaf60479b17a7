// Edits go to the server one at a time, in order. The page never holds the outline itself.
// It sends "outline" with each new state of a scan's outline, and "failed" with an error.
import { get, post } from "./api.js";
import { byId } from "./dom.js";

export const events = new EventTarget();
const revisions = new Map();
let queue = Promise.resolve();
let unsaved = 0;

export const isSaving = () => unsaved > 0;
const send = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

function inTurn(number, request) {
  const turn = queue.then(request).then((outline) => {
    revisions.set(number, outline.revision);
    send("outline", { number, outline });
    return outline;
  });
  queue = turn.catch(() => {});
  return turn;
}

function say(text, isFailure = false) {
  byId("saving").textContent = text;
  byId("saving").classList.toggle("failed", isFailure);
}

async function change(number, request) {
  unsaved++;
  say("Saving…");
  try {
    await inTurn(number, request);
    if (unsaved === 1) say("Saved");
  } catch (error) {
    // Another tab may have changed it, and a control may show what was refused.
    await refresh(number).catch(() => {});
    say("The last change was not made", true);
    send("failed", error);
  } finally {
    unsaved--;
  }
}

export const refresh = (number) => inTurn(number, () => get(`cases/${number}/outline`));
export const edit = (number, tool, values = {}) => change(number, () => post(`cases/${number}/edit`, { tool, ...values }));
export const undo = (number, redo) => change(number, () => post(`cases/${number}/undo`, { revision: revisions.get(number), redo }));
