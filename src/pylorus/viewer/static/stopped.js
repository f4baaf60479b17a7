// Saying that the viewer has stopped, since a slide that is no longer sent would pass for glass.
import { connection, get, unhurried } from "./api.js";
import { byId, fill, make } from "./dom.js";
import { map } from "./slide-map.js";

const banner = fill(
  byId("stopped"),
  make("b", {}, "The viewer has stopped. "),
  "Start it again with ", make("code", {}, `--port ${location.port}`),
  " and open its new address in this tab. Your place and any unsaved changes will be kept.",
);

export const hasStopped = () => !banner.hidden;

connection.addEventListener("lost", () => (banner.hidden = false));
connection.addEventListener("answered", () => (banner.hidden = true));
// A picture that fails does not say why.
map.on("squareerror", unhurried(() => get("folder").catch(() => {})));
