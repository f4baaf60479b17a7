// Elements are only ever built here, from text nodes, so that a user's text stays text.

export const byId = (id) => document.getElementById(id);

/** `tag.class`, then attributes, handlers (`onclick`) and `style`, then children. */
export function make(selector, attributes = {}, ...children) {
  return build(document.createElement.bind(document), selector, attributes, children);
}

export function makeSvg(selector, attributes = {}, ...children) {
  const create = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  return build(create, selector, attributes, children);
}

function build(create, selector, { style = {}, ...attributes }, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  element.classList.add(...classes);
  Object.assign(element.style, style);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on") || name === "checked") element[name] = value;
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** A button that has the keyboard hands it to the new one of the same name. */
export function fill(element, ...children) {
  const focused = element.querySelector("button:focus-visible");
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (focused) [...element.querySelectorAll("button")].find((each) => each.textContent === focused.textContent)?.focus();
  return element;
}

/** Buttons side by side. `choose` gets the position of the one that is pressed. */
export function choices(element, labels, chosen, choose) {
  const button = (label, index) =>
    make("button", { "aria-pressed": index === chosen, onclick: () => choose(index) }, label);
  fill(element, labels.map(button));
}

/** `entries` are [value, label]. The choice stays if it is still among them. */
export function options(select, entries) {
  const before = select.value;
  fill(select, entries.map(([value, label]) => make("option", { value }, label)));
  if (entries.some(([value]) => String(value) === before)) select.value = before;
}

export const facts = (pairs) => pairs.map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]);
export const warning = (...children) => make("p.warning", {}, children);
export const swatch = (colour) => make("span.swatch", { style: { background: colour } });

export function number(value) {
  if (typeof value !== "number") return value ?? "";
  const decimals = Math.abs(value) >= 100 ? 0 : Math.abs(value) >= 10 ? 1 : 2;
  return value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

/** With more decimals near 0 and 1, where a sure model's scores would all read alike. */
export function score(value) {
  const gap = typeof value === "number" && value > 0 && value < 1 && Math.min(value, 1 - value);
  if (!gap || gap >= (value < 0.5 ? 0.1 : 0.01)) return number(value);
  if (gap < 1e-5) return value < 0.5 ? "<0.00001" : ">0.99999";
  return value.toFixed(Math.min(5, 1 - Math.floor(Math.log10(gap))));
}

/** Follows a press until it ends. `move` and `end` get how far the pointer has gone. */
export function drag(event, move, end = () => {}) {
  const done = new AbortController();
  const distance = (next) => [next.clientX - event.clientX, next.clientY - event.clientY];
  addEventListener("pointermove", (next) => move(...distance(next), next), done);
  addEventListener("pointerup", (next) => (done.abort(), end(...distance(next))), done);
}

/** The longest of 1, 2 and 5 times a power of ten that is within a length. */
export function roundLength(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return Number((power * [5, 2, 1].find((step) => step * power <= most)).toPrecision(1));
}
