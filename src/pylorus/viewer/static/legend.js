// The key to a layer's colours.
import { make, number, swatch } from "./dom.js";

/** With `toggle`, a click on a class hides or shows it. */
export function classKeys(classes, hidden, toggle) {
  return classes.map(({ name, colour, amount }) => {
    const parts = [swatch(colour), name, amount && make("small", {}, amount)];
    if (!toggle) return make("span", {}, parts);
    return make("button", { "aria-pressed": !hidden.has(name), title: "Hide or show", onclick: () => toggle(name) }, parts);
  });
}

/** The numbers under a ramp, each `at` its share of the way along: both ends, and zero between them. */
export function rampLabels([low, high]) {
  const digits = (value) => (Math.abs(value) < 0.1 ? String(Number(value.toPrecision(2))) : number(value));
  const labels = [low, 0, high].map((value) => ({ text: digits(value), at: (value - low) / (high - low) }));
  return labels.filter(({ at }, index) => index !== 1 || (at > 0.2 && at < 0.8));
}

export function legend({ classes, ramp, limits, label, note }, hidden, toggle) {
  const tick = ({ text, at }) => make("span", { style: { left: `${100 * at}%` } }, text);
  return [
    classes && make("div.keys", {}, classKeys(classes, hidden, toggle)),
    ramp && make("div", {},
      make("p.note", {}, label),
      make("div.ramp", { style: { background: `linear-gradient(90deg, ${ramp})` } }),
      make("div.ends", {}, rampLabels(limits).map(tick))),
    note && make("p.note", {}, note),
  ];
}
