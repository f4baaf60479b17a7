// A tab for each of a case's slides and scans.
import { byId, choices } from "./dom.js";

const LONG = 16;
const UUID = /\.[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** Long names are cut down to what tells them apart. */
function shortened(names) {
  if (names.every((name) => name.length <= LONG)) return names;
  const plain = names.map((name) => name.replace(UUID, ""));
  const kept = new Set(plain).size === new Set(names).size ? plain : names;
  if (new Set(kept).size < 2) return kept;
  const parts = kept.map((name) => name.split(/(?<=[-_. ])/));
  const shared = parts[0].findIndex((part, at) => parts.some((other) => other[at] !== part || at === other.length - 1));
  return shared ? parts.map((own) => `…${own.slice(shared).join("")}`) : kept;
}

export function showTabs(sources, chosen, choose) {
  const tabs = byId("sources");
  const names = shortened(sources.map(({ id }) => id));
  choices(tabs, sources.map(({ kind }, at) => (kind === "ct" ? "CT " : "") + names[at]), chosen, choose);
  sources.forEach(({ id }, at) => (tabs.children[at].title = id));
  tabs.children[chosen]?.scrollIntoView({ block: "nearest", inline: "nearest" });
}
