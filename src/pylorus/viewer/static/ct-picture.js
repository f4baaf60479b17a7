// A CT slice as it is on view, for a picture.
import { MARKS, PLANES, cutsCube, paintSlice } from "./ct-drawing.js";
import { letteringFor, sheet } from "./picture.js";

export function windowText([low, high]) {
  return `Width ${Math.round(high - low)}, level ${Math.round((low + high) / 2)}`;
}

export function ctPicture({ clientWidth: width, clientHeight: height }, view, slice, hidden) {
  const context = sheet(width, height);
  Object.assign(context, { fillStyle: "black" }).fillRect(0, 0, width + 1, height + 1);
  // The same view on a smaller area, enlarged, has larger lettering.
  const size = letteringFor(width, height);
  context.scale(size, size);
  paintSlice(context, { clientWidth: width / size, clientHeight: height / size }, { ...view, perMm: view.perMm / size }, slice, hidden);

  const has = (bit) => slice.marks.some((mark) => mark & bit);
  const drawn = { Outline: has(1), "Second outline": has(2), Cube: cutsCube(view, slice) };
  const classes = Object.entries(MARKS).filter(([name]) => drawn[name] && !hidden.has(name)).map(([name, colour]) => ({ name, colour }));
  const note = `Slice ${slice.index + 1} of ${view.scan.shape[view.axis]}. ${windowText(view.window)} HU.`;
  return { view: context.canvas, keys: [{ title: `${PLANES[view.axis].name} CT`, classes, note }] };
}
