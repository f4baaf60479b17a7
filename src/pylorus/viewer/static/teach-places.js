// Tiles that are worth marking. A click goes to one, and its button marks it with the chosen class.
import { byId, fill, make } from "./dom.js";

export function showPlaces(title, places, ids, visit, mark) {
  byId("places-title").textContent = places.length ? title : "Every place that has been looked over is marked.";
  fill(byId("places"), places.map((place) => {
    const src = `sources/${place.source}/patch/${place.box.join("/")}`;
    const take = async () => (await mark(place)) && cell.remove();
    const cell = make("div", {},
      make("button", { title: ids[place.source], onclick: () => visit(place) }, make("img", { src, alt: "Go to this tile" })),
      make("button.take", { title: "Mark this tile with the chosen class", onclick: take }, "Mark"));
    return cell;
  }));
}
