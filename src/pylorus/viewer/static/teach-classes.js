// The classes, and which of them is being marked.
import { byId, fill, make, swatch } from "./dom.js";

let classes = [];
let chosen = null;

export const chosenClass = () => classes.find(({ name }) => name === chosen) ?? classes[0];

export function chooseClass(index) {
  chosen = classes[index]?.name ?? chosen;
  draw();
}

/** The buttons are kept while nothing changes, so that a press on one is never lost. */
export function showClasses(found) {
  if (JSON.stringify(found) === JSON.stringify(classes)) return;
  classes = found;
  draw();
}

function draw() {
  const amount = (tiles) => `${tiles.toLocaleString("en")} ${tiles === 1 ? "tile" : "tiles"} marked`;
  fill(byId("classes"), classes.map((each, index) =>
    make("button", { "aria-pressed": each === chosenClass(), onpointerdown: () => chooseClass(index), onclick: () => chooseClass(index) },
      swatch(each.colour), make("b", {}, each.name), make("small", {}, amount(each.tiles)))));
  byId("rename-class").disabled = byId("remove-class").disabled = !classes.length;
}

export function watchClasses(send) {
  const field = byId("class-name");
  async function submit(action, more) {
    const name = field.value.trim();
    if (!(await send(action, { name, ...more }))) return;
    field.value = "";
    field.blur();
    chooseClass(classes.findIndex((each) => each.name === name));
  }
  byId("add-class").onclick = () => submit("add-class");
  byId("rename-class").onclick = () => submit("rename-class", { old: chosenClass().name });
  byId("remove-class").onclick = () => send("remove-class", { name: chosenClass().name });
  field.onkeydown = ({ key }) => key === "Enter" && submit("add-class");
}
