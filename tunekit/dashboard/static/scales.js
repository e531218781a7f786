// Axis ranges, ticks and label text.

import { sampleEvenly } from "downsampling.js";
import { formatCount } from "format.js";

// The approximate size of plot text, in pixels.
export const CHARACTER_WIDTH = 7;
export const LINE_HEIGHT = 14;

// Plotly cannot draw larger coordinates.
export const MAX_COORDINATE = 1e304;

const isDrawable = (value) => Math.abs(value) < MAX_COORDINATE;

const getQuantile = (sorted, fraction) => sorted[Math.floor(fraction * (sorted.length - 1))];

// Plotly parses text as HTML.
export const escapeHtml = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;");

// Splits `text` into lines of at most `width` pixels, after a separator if there is one.
// A number is never split.
export function splitLines(text, width) {
  if (!Number.isNaN(Number(text))) return [text];
  const length = Math.max(6, Math.floor(width / CHARACTER_WIDTH));
  const pattern = `.{1,${length}}$|.{${length >> 1},${length - 1}}[ ._/-]|.{1,${length}}`;
  return text.match(new RegExp(pattern, "gsu")) ?? [""];
}

export const wrapLabel = (text, width) => splitLines(text, width).map(escapeHtml).join("<br>");

// Plotly's default ticks overlap on a small log axis and fall between integers.
export function buildNumberScale({ cells, isLog }) {
  const values = cells.filter((cell) => typeof cell === "number");
  const sample = Float64Array.from(sampleEvenly(values, 500)).sort();
  const [low, high] = [sample[0], sample.at(-1)];
  if (!isLog) {
    const hasUnitTicks = high - low <= 6 && sample.every(Number.isSafeInteger);
    return { type: "linear", dtick: hasUnitTicks ? 1 : undefined };
  }
  const decades = Math.log10(high) - Math.log10(low);
  if (decades > 2) return { type: "log", dtick: Math.ceil(decades / 5) };
  const ticks = [0, 1, 2, 3].flatMap((power) =>
    [1, 3].map((digit) => Number(`${digit}e${Math.floor(Math.log10(low)) + power}`)),
  );
  return { type: "log", tickvals: decades > 0.7 ? ticks : undefined };
}

// Returns the highest loss that is not an outlier. `losses` is in trial order.
function findOutlierThreshold(losses) {
  if (losses.length < 5) return Infinity;
  const sorted = losses.toSorted();
  // Later trials cluster near the best, so the first 20 also bound the typical loss.
  const typical = Math.max(getQuantile(sorted, 0.8), getQuantile(losses.slice(0, 20).sort(), 0.5));
  return typical > sorted[0] ? typical + 8 * (typical - sorted[0]) : Infinity;
}

// Returns a scale whose range excludes bad outliers but not `required`, and notes on the omitted
// `values`. With `sign` 0 the direction is unknown, so no value is an outlier.
// This matches `build_value_axis` in visualization/style.py, and a browser test compares the two.
export function buildValueScale(values, sign, required = [], noun = "result") {
  const finite = Float64Array.from(values.filter(isDrawable));
  const nInfinite = values.filter((value) => Math.abs(value) === Infinity).length;
  const notes = [nInfinite > 0 && `Not drawn: ${formatCount(nInfinite, `infinite ${noun}`)}.`];
  const nHuge = values.filter(Number.isFinite).length - finite.length;
  notes.push(nHuge > 0 && `Not drawn: ${formatCount(nHuge, noun)} beyond ±${MAX_COORDINATE}.`);
  if (!finite.length) return { layout: { type: "linear" }, notes };
  const sorted = finite.toSorted();
  const isLog =
    finite.length >= 5 &&
    sorted[0] > 0 &&
    getQuantile(sorted, 0.9) > 200 * getQuantile(sorted, 0.02);
  const toLoss = (value) => (sign || 1) * (isLog ? Math.log10(value) : value);
  const losses = finite.map(toLoss);
  const threshold = required
    .filter(isDrawable)
    .reduce((a, b) => Math.max(a, toLoss(b)), sign ? findOutlierThreshold(losses) : Infinity);
  const inliers = losses.filter((loss) => loss <= threshold).sort();
  const [best, worst] = [inliers[0], inliers.at(-1)];
  const padding = 0.06 * (worst - best) || 0.06 * Math.abs(best) || 1;
  const range = [best - padding, worst + padding].map((loss) => (sign || 1) * loss);
  const nOutliers = losses.length - inliers.length;
  notes.push(nOutliers > 0 && `Outside the axis: ${formatCount(nOutliers, "outlier")}.`);
  return { layout: { type: isLog ? "log" : "linear", range: range.sort((a, b) => a - b) }, notes };
}
