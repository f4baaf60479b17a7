// Saying what is saved, and what will be measured of it.
import { MARKS } from "./ct-drawing.js";
import { byId, fill, make, swatch, warning } from "./dom.js";
import { goTo, view } from "./outline-view.js";

const GAPS = "with empty slices";
// By the kind of mask, as the server names it.
const MEANINGS = {
  "": "Nothing is outlined yet. Outline the lesion on its first, largest and last slice.",
  "every slice drawn": "Every slice is drawn, and the lesion is measured in 3D.",
  "filled between slices":
    "The filled slices are saved too, and the lesion is measured in 3D. They are estimates: scroll through them, and correct any with the brush or eraser.",
  "key slices only":
    "Only the drawn slices are saved. Features come from the largest one, with no 3D shape or texture, and the volume is an estimate.",
  [GAPS]:
    "The empty slices between the drawn ones count as outside the lesion, so its volume and shape are right only if it lies in separate parts. Otherwise, fill between the slices.",
};

const slices = (count) => `${count} slice${count === 1 ? "" : "s"}`;

function keySlice(name, index) {
  const button = make("button", { onclick: () => goTo(index, view.scan.axis) }, index === undefined ? name : `${name}: ${index + 1}`);
  button.disabled = index === undefined;
  return button;
}

export function showOutline(outline) {
  const { kind, drawn, filled, volume_ml: volume, mean_hu: mean } = outline;
  byId("undo").disabled = !outline.canUndo;
  byId("redo").disabled = !outline.canRedo;
  byId("fill").checked = outline.fill;
  fill(byId("drawn-slices"), drawn.map((value) => make("option", { value })));
  fill(byId("key-slices"), keySlice("First", drawn[0]), keySlice("Largest", outline.largest ?? undefined), keySlice("Last", drawn.at(-1)));
  fill(byId("legend"), [[drawn, "Outline", "drawn"], [filled, "Second outline", "filled"]].map(([indices, mark, how]) =>
    indices.length > 0 && make("span", {}, swatch(MARKS[mark]), `${slices(indices.length)} ${how}`)));
  byId("measures").textContent = kind && `${Number(volume.toPrecision(3))} ml, mean ${Math.round(mean)} HU`;
  const meaning = kind === GAPS ? warning(MEANINGS[kind]) : make("p", {}, MEANINGS[kind]);
  fill(byId("meaning"), meaning, [outline.maskFault, outline.refusal, outline.tableFault].filter(Boolean).map((text) => warning(text)));
  byId("file").textContent = outline.file ? `Saved as ${outline.file}` : kind && "This is your own mask. Changes are saved in a copy.";
}

export function showCases(cases, chosen, choose) {
  const state = ({ kind, given }) => kind || (given && kind === null ? "your own mask" : "not outlined");
  const row = (each, number) =>
    make("button.case", { "aria-current": number === chosen, onclick: () => choose(number) },
      make("b", {}, each.id),
      make(each.kind === GAPS ? "small.doubt" : "small", {}, state(each)));
  fill(byId("scroller"), cases.map(row));
  byId("count").textContent = `${cases.filter((each) => state(each) !== "not outlined").length} of ${cases.length} outlined`;
}
