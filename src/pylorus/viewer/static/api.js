// Addresses are relative, so each carries the token that is in the page's own.

/** Tells of each request: "answered", or "lost" where the viewer has stopped. */
export const connection = new EventTarget();

async function call(path, options) {
  const response = await fetch(path, options).catch(() => null);
  // A viewer that was started again has a new token, and refuses this page's.
  const isLost = !response || response.status === 403;
  connection.dispatchEvent(new Event(isLost ? "lost" : "answered"));
  if (isLost) throw new Error("The viewer has stopped. Start it again, and open the new address.");
  if (response.ok) return response;
  const isJson = response.headers.get("content-type") === "application/json";
  throw new Error(isJson ? (await response.json()).error : await response.text());
}

export const get = async (path) => (await call(path)).json();
export const getBytes = async (path) => (await call(path)).arrayBuffer();

export async function post(path, body, options = {}) {
  const headers = { "content-type": "application/json" };
  return (await call(path, { method: "POST", headers, body: JSON.stringify(body), ...options })).json();
}

/** Each call of the result starts a turn, and gives a test of whether that is still the latest. */
export function turns() {
  let latest = 0;
  return () => {
    const own = ++latest;
    return () => own === latest;
  };
}

/** A `get` that waits for the one before, and is dropped if its turn has passed by then. */
export function queuedGet() {
  let last = Promise.resolve();
  return (path, isCurrent) => (last = last.catch(() => {}).then(() => isCurrent() && get(path)));
}

/** One run at a time; of the calls made meanwhile, only the last is run. */
export function unhurried(work) {
  let running = false;
  let waiting = null;
  return async (...given) => {
    waiting = given;
    if (running) return;
    running = true;
    try {
      while (waiting) {
        const next = waiting;
        waiting = null;
        await work(...next);
      }
    } finally {
      running = false;
    }
  };
}
