// The drawing of a specimen's strips. A click visits a place; a drag shifts or reorders a strip.
import { byId, drag, fill, makeSvg, roundLength } from "./dom.js";

const [WIDTH, LEFT, RIGHT, FOOT, TALLEST] = [400, 28, 22, 26, 330];
const BAND = 0.4;
const [DRAG_PX, LABEL_PX] = [5, 80];
const svg = byId("specimen-map");

/** Gives a function that marks a place on the map, as a lane and the mm along it. */
export function drawSpecimen({ lanes, interval, classes, layout }, chosen, { visit, shift, move }) {
  const placed = lanes.filter((lane) => lane.parts.length);
  const reach = Math.max(...placed.flatMap(({ left, length }) => [-left, left + length]));
  const room = WIDTH - LEFT - RIGHT;
  const perMm = Math.min(room / (2 * reach), Math.max(TALLEST / lanes.length, 12) / interval);
  const height = perMm * interval;
  const x = (lane, along) => LEFT + room / 2 + (lane.left + along) * perMm;
  const y = (lane) => (lane.number - lanes[0].number + 0.5) * height;
  const colours = new Map(classes.map(({ name, colour }) => [name, colour]));

  function band(kind, lane, [name, start, end], [from, to] = [0, 1]) {
    const top = y(lane) + (2 * from - 1) * BAND * height;
    const size = { x: x(lane, start), y: top, width: (end - start) * perMm, height: 2 * BAND * height * (to - from) };
    return makeSvg(`rect.${kind}`, kind === "class" ? { ...size, fill: colours.get(name) } : size);
  }

  // Types that lie one above another in the section share the strip's height, as in the report.
  function tumour(lane) {
    const edges = [...new Set(lane.tumour.flatMap(([, ...ends]) => ends))].sort((a, b) => a - b);
    return edges.slice(1).map((end, index) => {
      const over = lane.tumour.filter(([, from, to]) => from <= edges[index] && end <= to);
      return over.map(([name], n) => band("class", lane, [name, edges[index], end], [n / over.length, (n + 1) / over.length]));
    });
  }

  function press(event, lane, strip) {
    const frame = svg.getBoundingClientRect();
    const scale = WIDTH / frame.width;
    const isSideways = (across, down) => Math.abs(across) > Math.abs(down);
    const follow = (across, down) =>
      strip.setAttribute("transform", isSideways(across, down) ? `translate(${across * scale} 0)` : `translate(0 ${down * scale})`);
    drag(event, follow, (across, down) => {
      strip.removeAttribute("transform");
      if (Math.hypot(across, down) < DRAG_PX) visit(lane, ((event.clientX - frame.left) * scale - x(lane, 0)) / perMm);
      else if (isSideways(across, down)) shift(lane.number, (across * scale) / perMm);
      else move(lane.number, lane.number + Math.round((down * scale) / height));
    });
  }

  function row(lane) {
    const isReversed = layout.find((each) => each.strip === lane.number && each.pieces.length)?.reverse;
    const strip = makeSvg("g.strip", {}, lane.parts.length ? [
      lane.tissue.map((run) => band("tissue", lane, run)),
      lane.other.map((run) => band("class", lane, run)),
      lane.unassessed.map((run) => band("unassessed", lane, run)),
      tumour(lane),
      lane.tissue.map((run) => band("edge", lane, run)),
      lane.unassessed.filter(([, from, to]) => (to - from) * perMm > LABEL_PX).map(([name, from, to]) =>
        makeSvg("text", { x: x(lane, (from + to) / 2), y: y(lane), "text-anchor": "middle" }, name)),
    ] : makeSvg("text", { x: LEFT + room / 2, y: y(lane), "text-anchor": "middle" }, "missing"));
    return makeSvg(
      lane.number === chosen ? "g.lane.chosen" : "g.lane",
      { "data-strip": lane.number, onpointerdown: (event) => press(event, lane, strip) },
      makeSvg("rect.row", { x: 0, y: y(lane) - height / 2, width: WIDTH, height, rx: 4 }),
      makeSvg("text", { x: LEFT - 10, y: y(lane), "text-anchor": "end" }, String(lane.number)),
      lane.parts.length && makeSvg("text", { x: WIDTH - 15, y: y(lane) }, isReversed ? "◄" : "►"),
      strip,
    );
  }

  const [bar, foot] = [roundLength(100 / perMm), lanes.length * height + FOOT / 2];
  const here = makeSvg("circle.here", { r: 0 });
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${lanes.length * height + FOOT}`);
  fill(
    svg,
    lanes.map(row),
    makeSvg("line.rule", { x1: LEFT, x2: LEFT + bar * perMm, y1: foot, y2: foot, "stroke-width": 3 }),
    makeSvg("text", { x: LEFT + bar * perMm + 6, y: foot }, `${bar} mm`),
    here,
  );
  return (lane, along) => {
    const place = lane ? { r: 4.5, cx: x(lane, along), cy: y(lane) } : { r: 0 };
    for (const [name, value] of Object.entries(place)) here.setAttribute(name, value);
  };
}
