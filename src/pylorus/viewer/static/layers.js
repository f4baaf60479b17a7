// A switch, an opacity and a legend for each kind of layer. They are kept from case to case.
import { get, queuedGet, turns } from "./api.js";
import { byId, fill, make, options, warning } from "./dom.js";
import { showGallery } from "./gallery.js";
import { probeWith } from "./hover.js";
import { keep } from "./kept.js";
import { legend } from "./legend.js";
import { box, fit, map, squares } from "./slide-map.js";

const THINS_FROM_PX = 130;
const getFullLegend = queuedGet(); // Shares wait for the tissue to be found, which takes seconds.
const group = (title, on, opacity) => ({ title, on, opacity, hidden: new Set(), turn: turns() });
const GROUPS = {
  map: group("Model's map", true, 0.45),
  nuclei: group("Nuclei", true, 1),
  annotations: group("Annotations", true, 1),
  tissue: group("Tissue and artefacts", false, 0.7),
};

keep(
  "layers",
  () => Object.entries(GROUPS).map(([kind, { on, opacity, name, hidden }]) => [kind, { on, opacity, name }, [...hidden]]),
  (kept) => kept.forEach(([kind, settings, hidden]) => Object.assign(GROUPS[kind], settings, { hidden: new Set(hidden) })),
);

/** `mayMove` lets a layer choose where the view starts. */
export function showLayers(source, slide, model, mayMove) {
  const offered = slide.layers.map((layer, number) => ({ ...layer, url: `sources/${source}/layers/${number}` }));
  if (slide.annotated) offered.push({ group: "annotations", name: "", url: `sources/${source}/annotations` });
  fill(byId("layers"), Object.keys(GROUPS).map((kind) => {
    const own = offered.filter((layer) => layer.group === kind);
    return own.length && controls(kind, own, slide, model, mayMove);
  }), make("p.note", {}, slide.hint));
}

export function hideLayers() {
  for (const state of Object.values(GROUPS)) {
    state.turn();
    state.checkbox = state.about = null;
  }
  probeWith(null);
  showGallery(null);
}

export const toggleLayer = (kind) => GROUPS[kind].checkbox?.click();

/** The legends of what is drawn, for a picture. */
export function layerKeys() {
  return Object.values(GROUPS).filter(({ about }) => about).map(({ title, about, hidden }) => (
    { ...about, title, classes: about.classes?.filter(({ name }) => !hidden.has(name)) }
  ));
}

/** A map thins out as its tiles fill the screen: that is when the tissue itself is wanted. */
function fade(kind) {
  const { opacity, span = 0 } = GROUPS[kind];
  const closeness = Math.min(2, Math.max(0, (span * 2 ** map.getZoom()) / THINS_FROM_PX - 1));
  map.getPane(kind).style.opacity = opacity ** (1 + closeness);
}
map.on("zoom", () => fade("map"));

function controls(kind, layers, slide, model, mayMove) {
  const state = GROUPS[kind];
  const body = make("div.layer");
  const opacity = make("input", {
    type: "range", min: 0, max: 1, step: 0.05, value: state.opacity, "aria-label": `Opacity of ${state.title}`,
    oninput: () => ((state.opacity = opacity.valueAsNumber), fade(kind)),
  });
  const select = make("select", {
    "aria-label": `Which of ${state.title}`,
    onchange: () => ((state.name = layers[select.value].name), load()),
  });
  const isOfSeveral = new Set(layers.map((layer) => layer.model)).size > 1;
  options(select, layers.map((layer, index) => [index, isOfSeveral ? `${layer.name} · ${layer.model}` : layer.name]));
  const rank = (layer) => 2 * (layer.model === model) + (layer.name === state.name);
  select.value = layers.reduce((best, layer, index) => (rank(layer) > rank(layers[best]) ? index : best), 0);
  state.checkbox = make("input", { type: "checkbox", checked: state.on, onchange: () => ((state.on = !state.on), load()) });

  let drawn = null;
  async function load() {
    const isCurrent = state.turn();
    const { url } = layers[select.value];
    drawn?.remove();
    state.about = null;
    opacity.hidden = !state.on;
    select.hidden = !state.on || layers.length < 2;
    fill(body, state.on && make("p.note", {}, "Reading…"));
    if (kind === "map") probeWith(null);
    if (!state.on) return;
    try {
      const about = await get(url);
      if (!isCurrent()) return;
      const toggle = (name) => (state.hidden.delete(name) || state.hidden.add(name), paint());
      const explain = () => fill(body, legend(about, state.hidden, toggle));
      const paint = () => {
        drawn?.remove();
        drawn = (about.shapes ? outlines(about, state.hidden) : painted(url, about, slide, kind)).addTo(map);
        explain();
      };
      paint();
      Object.assign(state, { about, span: about.span });
      fade(kind);
      if (about.focus && mayMove) fit(box(...about.focus), false);
      if (kind === "map") probeWith(url), showGallery(url, slide.pixels && url.replace(/layers.*/, "patch"), about.gallery);
      const full = about.pending && (await getFullLegend(`${url}/legend`, isCurrent).catch((error) => ({ note: error.message })));
      if (full && isCurrent()) Object.assign(about, full), explain();
    } catch (error) {
      if (!isCurrent()) return;
      fill(body, warning(error.message));
      if (kind === "map") showGallery(null);
    }
  }

  load();
  const title = make("label", {}, state.checkbox, state.title);
  return make("div.layer", { id: `layer-${kind}` }, make("div.switch", {}, title, opacity), select, body);
}

function painted(url, { classes = [] }, slide, kind) {
  const hidden = classes.flatMap(({ name }, index) => (GROUPS[kind].hidden.has(name) ? [index] : []));
  return squares(url, slide, { pane: kind, query: `?hide=${hidden}`, drawn: true });
}

function outlines({ shapes, classes }, hidden) {
  const renderer = L.canvas({ pane: "annotations", padding: 0.3 });
  const drawn = shapes.filter((shape) => !hidden.has(classes[shape.class].name)).map((shape) => {
    const style = { pane: "annotations", color: classes[shape.class].colour, weight: 2.5, fill: false, renderer, interactive: false };
    const pointToLayer = (_, at) => L.circleMarker(at, { ...style, fill: true, radius: 4 });
    return L.GeoJSON.geometryToLayer(JSON.parse(shape.geometry), { ...style, pointToLayer });
  });
  return L.layerGroup([renderer, ...drawn]);
}
