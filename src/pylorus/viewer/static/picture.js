// A picture for a paper: a view with its legend beside it, saved as PNG.
import { make } from "./dom.js";
import { rampLabels } from "./legend.js";

export const SHARPNESS = 2; // Pixels of the picture for each of the page's.
export const INK = "#1c2530";
const MUTED = "#5d6975";
const [MARGIN, COLUMN, LINE] = [16, 210, 19];

export const font = (size, weight = "normal") => `${weight} ${size}px Arial, Helvetica, sans-serif`;

/** Lettering grows with the view, so that it can be read once the picture is shrunk to a page. */
export const letteringFor = (width, height) => Math.max(1, Math.max(width, height) / 700);

/** A white canvas that is drawn on in the page's pixels. */
export function sheet(width, height) {
  const context = new OffscreenCanvas(Math.round(width * SHARPNESS), Math.round(height * SHARPNESS)).getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  context.scale(SHARPNESS, SHARPNESS);
  return context;
}

/** `view` is a sheet's canvas. Each of `keys` has a `title`, and what a layer's legend has. */
export async function savePicture({ view, keys }, name) {
  const [width, height] = [view.width / SHARPNESS, view.height / SHARPNESS];
  const size = letteringFor(width, height);
  const lines = keys.flatMap((key) => keyLines(key, sheet(1, 1)));
  const beside = lines.length ? size * (COLUMN + 2 * MARGIN) : 0;
  const context = sheet(width + beside, Math.max(height, size * (lines.length * LINE + MARGIN)));
  context.drawImage(view, 0, 0, width, height);
  context.translate(width, 0);
  context.scale(size, size);
  context.translate(MARGIN, MARGIN);
  context.textBaseline = "middle";
  for (const draw of lines) {
    draw(context);
    context.translate(0, LINE);
  }
  const href = URL.createObjectURL(await context.canvas.convertToBlob({ type: "image/png" }));
  make("a", { href, download: `${name.replace(/[^\p{L}\p{N}._+-]+/gu, "_")}.png` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** How to draw each line of one key. */
function keyLines({ title, classes = [], ramp, limits, label, note }, ruler) {
  const text = (words, style = {}, indent = 0) => {
    style = { font: font(13), fillStyle: INK, textAlign: "left", ...style };
    return wrapped(words ?? "", Object.assign(ruler, style), COLUMN - indent)
      .map((line) => (context) => Object.assign(context, style).fillText(line, indent, 0));
  };
  const classLines = ({ name, colour, amount }) => {
    const [first, ...rest] = text(amount ? `${name} (${amount})` : name, {}, 18);
    return [(context) => (Object.assign(context, { fillStyle: colour }).fillRect(0, -7, 12, 12), first?.(context)), ...rest];
  };
  return [
    ...text(title, { font: font(13, "bold") }),
    ...classes.flatMap(classLines),
    ...(ramp ? [...text(label), (context) => drawRamp(context, ramp), (context) => drawEnds(context, limits)] : []),
    ...text(note, { font: font(12), fillStyle: MUTED }),
    () => {},
  ];
}

function drawRamp(context, ramp) {
  const gradient = context.createLinearGradient(0, 0, COLUMN, 0);
  ramp.forEach((colour, index) => gradient.addColorStop(index / (ramp.length - 1), colour));
  Object.assign(context, { fillStyle: gradient }).fillRect(0, -6, COLUMN, 12);
}

function drawEnds(context, limits) {
  Object.assign(context, { font: font(13), fillStyle: INK });
  for (const { text, at } of rampLabels(limits)) {
    context.textAlign = at === 0 ? "left" : at === 1 ? "right" : "center";
    context.fillRect(at * (COLUMN - 1), -LINE + 6, 1, 3);
    context.fillText(text, at * COLUMN, -2);
  }
}

/** Between words where it can be, and within one that is too long. */
function wrapped(text, ruler, width) {
  const fits = (line) => ruler.measureText(line.trimEnd()).width <= width;
  const lines = [""];
  for (const piece of text.split(/(?<= )/).flatMap((word) => (fits(word) ? [word] : [...word]))) {
    if (fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
    else lines.push(piece);
  }
  return lines.filter(Boolean);
}
