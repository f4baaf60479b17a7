// Corrections to a specimen's rows of layout.csv. Rows that share a strip number lie end to end.

const inOrder = (rows) => rows.sort((a, b) => a.strip - b.strip);

/** The strips between the two places each move by one, to make room. */
export function moved(layout, from, to) {
  const between = (strip) => Math.min(from, to) <= strip && strip <= Math.max(from, to);
  const place = (strip) => (strip === from ? to : between(strip) ? strip + Math.sign(from - to) : strip);
  return inOrder(layout.map((row) => ({ ...row, strip: place(row.strip) })));
}

/** The number, in another layout, of the tissue that is this strip of one. */
export function sameStrip(layout, strip, other) {
  const tissue = (row) => JSON.stringify([row.slide, row.pieces]);
  const own = tissue(layout.find((row) => row.strip === strip));
  const found = other.filter((row) => tissue(row) === own).map((row) => row.strip);
  return found.includes(strip) ? strip : found[0];
}

/** The first row of a strip that has pieces is the one whose offset counts. */
function changed(layout, strip, change) {
  const own = layout.filter((row) => row.strip === strip);
  const offset = own.find((row) => row.pieces.length)?.offset_mm ?? 0;
  return inOrder([...layout.filter((row) => row.strip !== strip), ...change(own, offset)]);
}

export const flipped = (layout, strip) =>
  changed(layout, strip, (rows, offset_mm) => rows.reverse().map((row) => ({ ...row, offset_mm, reverse: !row.reverse })));

export const shifted = (layout, strip, mm) =>
  changed(layout, strip, (rows, offset) => rows.map((row) => ({ ...row, offset_mm: Math.round(10 * (offset + mm)) / 10 })));
