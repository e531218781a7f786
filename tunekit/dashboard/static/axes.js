// Axes for trial fields, and scatter plots of trials over two axes.

import { isNumeric } from "cells.js";
import { downsampleTrials, GOLDEN_RATIO, sampleEvenly } from "downsampling.js";
import { formatState, formatValue } from "format.js";
import { getColor } from "plot.js";
import {
  buildNumberScale,
  buildValueScale,
  CHARACTER_WIDTH,
  escapeHtml,
  LINE_HEIGHT,
  wrapLabel,
} from "scales.js";

export const UNBOUNDED = [-Infinity, Infinity];
const SYMBOLS = {
  PRUNED: "line-ns-open",
  FAIL: "x-thin-open",
  LOW_FIDELITY: "circle-open",
  INFEASIBLE: "diamond-open",
};
const UNSCORED_STATES = ["PRUNED", "FAIL", "LOW_FIDELITY"];
// The height of the band of trials without a full result, as a fraction of the plot.
const RUG_HEIGHT = 0.05;
const MAX_JITTER = 0.2;
// Choice labels with less room than this, in pixels, are rotated instead of wrapped.
const MIN_WRAPPED_WIDTH = 60;

// An infinite limit removes the previous condition.
export const buildRangeConditions = (key, [low, high], includesBlanks) =>
  [
    [key, "≥", Number.isFinite(low) ? low : null],
    [key, "≤", Number.isFinite(high) ? high : null],
  ].map((condition) => (includesBlanks ? [...condition, true] : condition));

function createChoiceAxis(field, layout, length, isVertical) {
  const { key, cells, choices } = field;
  const indices = new Map(choices.map((choice, index) => [choice, index]));
  const stride = Math.ceil((choices.length * LINE_HEIGHT) / Math.max(length, 100));
  const tickvals = [...choices.keys()].filter((index) => index % stride === 0);
  const labels = tickvals.map((i) => field.shortChoices[i] ?? formatValue(choices[i], 6));
  const labelWidth = CHARACTER_WIDTH * Math.max(...labels.map((label) => label.length));
  const spacing = isVertical ? Infinity : length / labels.length - 6;
  const isRotated =
    labelWidth > spacing && (spacing < MIN_WRAPPED_WIDTH || choices.some(isNumeric));
  const wrapWidth = isRotated ? labelWidth : Math.min(labelWidth, spacing);
  const ticktext = labels.map((label) => wrapLabel(label, wrapWidth));
  const ticks = { tickvals, ticktext, tickangle: isRotated ? -90 : 0 };
  // Deterministic jitter separates trials with the same choice.
  const getJitter = (n) => MAX_JITTER * (2 * ((n * GOLDEN_RATIO * (key.length + 1)) % 1) - 1);
  const getIndices = ([low, high]) =>
    [...choices.keys()].filter((i) => i > low - MAX_JITTER && i < high + MAX_JITTER);
  return {
    field,
    labels,
    extraHeight: isRotated ? labelWidth : LINE_HEIGHT * Math.floor(labelWidth / spacing),
    notes: [stride > 1 && `One in ${stride} choices of ${field.shortName} has a label.`],
    getPosition: (n) => (indices.get(cells[n]) ?? NaN) + getJitter(n),
    snapRange(range) {
      const covered = getIndices(range);
      return covered.length ? [covered[0] - 0.5, covered.at(-1) + 0.5] : range;
    },
    getConditions(range, includesBlanks) {
      const covered = getIndices(range).map((i) => formatValue(choices[i]));
      return [[key, "in", covered, ...(includesBlanks ? [true] : [])]];
    },
    layout: { ...layout, ...ticks, type: "linear", range: [-0.5, choices.length - 0.5] },
  };
}

// `getPosition` returns a trial's coordinate or NaN. `getConditions` converts a dragged range.
// `length` is the axis length in pixels, which limits the number of choice labels.
export function createFieldAxis(field, { title = field.shortName, length, isVertical } = {}) {
  const { key, cells } = field;
  const layout = { title: { text: escapeHtml(title), standoff: 6 }, dataKey: key };
  if (field.choices) return createChoiceAxis(field, layout, length, isVertical);
  return {
    field,
    extraHeight: 0,
    notes: [],
    getPosition: (n) => (isNumeric(cells[n]) ? Number(cells[n]) : NaN),
    snapRange: (range) => range,
    getConditions: (range, includesBlanks) => buildRangeConditions(key, range, includesBlanks),
    layout: { ...layout, ...buildNumberScale(field) },
  };
}

export function createValueAxis(view, objective = view.objective) {
  const axis = createFieldAxis(objective);
  // The ends of a Pareto front are extreme in one objective, but are not outliers.
  const [values, front] = [view.results, [...view.trials.front]].map((numbers) =>
    numbers.map(axis.getPosition),
  );
  const { layout, notes } = buildValueScale(values, objective.sign, front);
  return { ...axis, layout: { ...axis.layout, dtick: undefined, ...layout }, notes };
}

// Maps each trial number to a rank from 0 (worst) to 1 (best). Ties get their average rank.
export function computeRanks({ cells }, ranked) {
  const ranks = new Map();
  let start = 0;
  for (const ties of Map.groupBy(ranked, (n) => cells[n]).values()) {
    const meanIndex = start + (ties.length - 1) / 2;
    for (const n of ties) ranks.set(n, 1 - meanIndex / Math.max(1, ranked.length - 1));
    start += ties.length;
  }
  return ranks;
}

// Returns the lines of the tooltip of trial `number`.
export function describeTrial(view, number, ...fields) {
  const lines = [...new Set(fields)]
    .filter(({ key, cells }) => key !== "number" && cells[number] !== null)
    .map(({ name, cells }) => `${name}: ${formatValue(cells[number], 6)}`);
  return [`trial ${number}, ${formatState(view.getState(number))}`, ...lines];
}

// A drag along one axis selects a band that spans the other.
export const snapToAxes = (xAxis, yAxis) => (box) => ({
  x: box.isThinX ? UNBOUNDED : xAxis.snapRange(box.x),
  y: box.isThinY ? UNBOUNDED : yAxis.snapRange(box.y),
});

// Unselected trials are dimmed. With `hasRug`, pruned and failed trials are marks at the bottom.
export function buildScatter(view, x, y, maxCount, { hasRug = true, required } = {}) {
  const hasValue = (n) => view.isResult(n) && Number.isFinite(y.getPosition(n));
  const isInRug = (n) => hasRug && UNSCORED_STATES.includes(view.getState(n));
  const isDrawn = (n) => Number.isFinite(x.getPosition(n)) && (hasValue(n) || isInRug(n));
  const { sample, note } = downsampleTrials(view, view.numbers.filter(isDrawn), maxCount, required);
  const buildTrace = (numbers, name, marker, isRug) => ({
    x: numbers.map(x.getPosition),
    y: numbers.map(isRug ? () => RUG_HEIGHT / 2 : y.getPosition),
    yaxis: isRug ? "y2" : "y",
    customdata: numbers,
    mode: "markers",
    name,
    marker: { size: sample.length > 400 && !isRug ? 4 : 7, ...marker },
  });
  const unselected = view.unselected.filter((n) => isDrawn(n) && hasValue(n));
  const dimmed = sampleEvenly(unselected, Math.floor(maxCount / 3));
  const dimmedMarker = { color: getColor("PRUNED"), opacity: 0.2 };
  const traces = [{ ...buildTrace(dimmed, "not selected", dimmedMarker), showlegend: false }];
  for (const state of [...UNSCORED_STATES, "INFEASIBLE", "COMPLETE"]) {
    const numbers = sample.filter((n) => view.getState(n) === state && !view.trials.front.has(n));
    const marker = { color: getColor(state), symbol: SYMBOLS[state] ?? "circle", opacity: 0.75 };
    traces.push(buildTrace(numbers, formatState(state), marker, UNSCORED_STATES.includes(state)));
  }
  const allFront = view.numbers.filter((n) => view.trials.front.has(n) && isDrawn(n));
  const front = sampleEvenly(allFront, maxCount);
  const line = { color: getColor("text"), width: 0.6 };
  const star = { color: getColor("best"), symbol: "star", size: front.length > 30 ? 9 : 13, line };
  const frontName = view.trials.objectives.length > 1 ? "Pareto front" : "best";
  const winner = sample.filter((n) => n === view.confirmed?.number);
  const diamond = { color: getColor("RUNNING"), symbol: "star-diamond", size: 14, line };
  traces.push(buildTrace(front, frontName, star), buildTrace(winner, "confirmed", diamond));
  const isRugDrawn = hasRug && view.trials.numbers.some(isInRug);
  const [low, high] = y.layout.range ?? [0, 1];
  const range = isRugDrawn ? [low - 1.5 * RUG_HEIGHT * (high - low), high] : [low, high];
  const rugAxis = { overlaying: "y", range: [0, 1], visible: false, fixedrange: true };
  return {
    traces,
    layout: { xaxis: x.layout, yaxis: { ...y.layout, range }, yaxis2: rugAxis },
    extraHeight: x.extraHeight,
    notes: [note, ...x.notes, ...y.notes],
    describePoint: ({ number }) => describeTrial(view, number, x.field, y.field),
    snapBox: snapToAxes(x, y),
    getConditions: (box) => [
      ...x.getConditions(box.x),
      ...y.getConditions(box.y, isRugDrawn && box.bottomFraction < RUG_HEIGHT),
    ],
    isEmpty: sample.length + dimmed.length === 0,
  };
}
