// What a tab remembers through a reload, or a new start of the viewer on the same port.

const parts = new Map();

/** `read` gives what to remember, as plain data. `write` is given it back. */
export const keep = (name, read, write) => parts.set(name, { read, write });

/** Call this once, before anything is shown. `key` tells this folder of results from others. */
export function recall(key) {
  let stored;
  try {
    stored = JSON.parse(sessionStorage.getItem(key) ?? "{}");
  } catch {
    return; // The browser is set to store nothing.
  }
  for (const [name, { write }] of parts) if (name in stored) write(stored[name]);
  addEventListener("pagehide", () => {
    const now = [...parts].map(([name, { read }]) => [name, read()]);
    sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(now)));
  });
}

/** A Map that is remembered. */
export function keptMap(name) {
  const map = new Map();
  keep(name, () => [...map], (entries) => entries.forEach((entry) => map.set(...entry)));
  return map;
}
