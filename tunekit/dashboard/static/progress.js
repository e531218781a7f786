// Plots of a study's progress: history, Pareto front, hypervolume and timeline.

import { buildScatter, createFieldAxis, createValueAxis, describeTrial, UNBOUNDED } from "axes.js";
import { decodeCell } from "cells.js";
import { createCard, createSelect, setChildren } from "dom.js";
import { downsampleTrials, sampleEvenly } from "downsampling.js";
import { formatState, formatValue } from "format.js";
import { describeScope } from "metrics.js";
import { getColor, Plot } from "plot.js";
import { route } from "route.js";
import { getCurrentTime } from "source.js";

const MAX_MARKERS = 1500;
export const NO_RESULT = "No selected trial has a finite result.";

// Returns a card with one plot. It is hidden unless `isVisible(view)` is true.
export function createPlotCard(
  title,
  buildFigure,
  { isVisible = () => true, createControls } = {},
) {
  const { element, controls, note } = createCard(title);
  const plot = new Plot(title, note);
  note.before(plot.element);
  const renderView = (view) => {
    element.hidden = !isVisible(view);
    if (element.hidden) return;
    if (createControls) setChildren(controls, createControls(view));
    plot.scheduleFigure((width) => buildFigure(view, width));
  };
  return { element, renderView };
}

// Returns the field stored in the route's `key`, and its selector.
export function createFieldPicker(key, label, fields, fallback) {
  const field = fields.find((item) => item.key === route.get(key)) ?? fallback;
  const options = fields.map((item) => [item.key, item.shortName]);
  const control = createSelect(label, options, field.key, (value) => route.set({ [key]: value }));
  return { field, control };
}

// Returns the selected trials whose finite, feasible result is strictly better than all earlier.
function findImprovements({ numbers, objective: { cells, sign }, getState }) {
  let bestLoss = Infinity;
  return numbers.filter((n) => {
    const loss = getState(n) === "COMPLETE" ? sign * cells[n] : NaN;
    if (!Number.isFinite(loss) || loss >= bestLoss) return false;
    bestLoss = loss;
    return true;
  });
}

function buildHistory(view) {
  const [x, y] = [createFieldAxis(view.trials.number), createValueAxis(view)];
  const improvements = findImprovements(view);
  const required = sampleEvenly(improvements, MAX_MARKERS);
  const figure = buildScatter(view, x, y, MAX_MARKERS, { required });
  if (figure.isEmpty) return NO_RESULT;
  const values = improvements.map(y.getPosition);
  const best = {
    x: improvements,
    y: values,
    name: "best so far",
    mode: "lines",
    hoverinfo: "skip",
  };
  if (improvements.at(-1) < view.numbers.at(-1)) {
    best.x.push(view.numbers.at(-1));
    best.y.push(values.at(-1));
  }
  figure.traces.unshift({ ...best, line: { shape: "hv", color: getColor("best"), width: 2 } });
  figure.layout.showlegend = true;
  return figure;
}

function createObjectivePicker(view) {
  const others = view.trials.objectives.filter((objective) => objective !== view.objective);
  return createFieldPicker("against", "Second objective", others, others[0]);
}

function buildParetoFront(view) {
  const x = createValueAxis(view, createObjectivePicker(view).field);
  const figure = buildScatter(view, x, createValueAxis(view), MAX_MARKERS, { hasRug: false });
  const count = view.trials.objectives.length;
  figure.notes.push(
    count > 2 && `The front is computed over all ${count} objectives. Two are shown.`,
  );
  figure.layout.showlegend = true;
  return figure.isEmpty ? NO_RESULT : figure;
}

function buildHypervolume(view) {
  const all = view.metrics.all?.hypervolume;
  if (!all) return "Computing…";
  if (!all.numbers.length) return "No feasible trial has finite results yet.";
  const { isFiltered, isStale } = view.metrics;
  const selected = isStale ? all : view.metrics.selected.hypervolume;
  const buildTrace = ({ numbers, volumes }, name, colorName) => ({
    x: numbers,
    y: volumes.map(decodeCell),
    customdata: numbers,
    name,
    mode: "lines+markers",
    line: { shape: "hv", color: getColor(colorName) },
    marker: { size: numbers.length === 1 ? 8 : 1 },
  });
  const x = createFieldAxis(view.trials.number);
  const reference = view.trials.objectives
    .map(({ name }, i) => `${name} ${formatValue(decodeCell(all.reference[i]), 4)}`)
    .join(", ");
  const nPoints = selected.numbers.length;
  return {
    traces:
      selected === all
        ? [buildTrace(all, "all", "COMPLETE")]
        : [buildTrace(all, "all", "PRUNED"), buildTrace(selected, "selected", "COMPLETE")],
    layout: { xaxis: x.layout, showlegend: isFiltered && !isStale },
    notes: [
      `Reference point: ${reference}.`,
      describeScope(view, "", !nPoints && "No selected trial has a feasible result."),
      nPoints >= 20 && nPoints < view.getRanked().length && `Computed at ${nPoints} trials.`,
    ],
    describePoint: (point) => [`after trial ${point.x}: ${formatValue(point.y, 6)}`],
    snapBox: () => ({ y: UNBOUNDED }),
    getConditions: (box) => x.getConditions(box.x),
  };
}

function buildTimeline(view) {
  const starts = view.trials.getColumn("datetime_start");
  const durations = view.trials.getColumn("duration");
  const started = view.numbers.filter((n) => starts[n] !== null);
  const { sample, note } = downsampleTrials(view, started, 500);
  if (!sample.length) return "No selected trial has started yet.";
  const getEnd = (n) =>
    view.getState(n) === "RUNNING" ? getCurrentTime() : starts[n] + (durations[n] ?? 0);
  // Each trial is a line segment: two points and a null separator.
  const toSegments = (items) => items.flatMap((item) => [item, item, null]);
  const traces = [...Map.groupBy(sample, view.getState)].map(([state, numbers]) => ({
    x: numbers.flatMap((n) => [new Date(1000 * starts[n]), new Date(1000 * getEnd(n)), null]),
    y: toSegments(numbers),
    name: formatState(state),
    mode: "lines+markers",
    line: { color: getColor(state), width: 3 },
    marker: { size: 3 },
    customdata: toSegments(numbers),
  }));
  const y = createFieldAxis(view.trials.number);
  const layout = { xaxis: { type: "date" }, yaxis: y.layout, showlegend: true };
  // Plotly's date coordinates are milliseconds in local time.
  const toCoordinate = (time) => 1000 * time - 60_000 * new Date(1000 * time).getTimezoneOffset();
  const isCovered = (n, { x: [start, end], y: [low, high] }) =>
    n >= low && n <= high && toCoordinate(starts[n]) <= end && toCoordinate(getEnd(n)) >= start;
  return {
    traces,
    layout,
    notes: [note],
    describePoint: ({ number }) => describeTrial(view, number, view.objective),
    snapBox: ({ x, y, isThinY }) => ({ x, y: isThinY ? UNBOUNDED : y }),
    getConditions: (box) => [["number", "in", started.filter((n) => isCovered(n, box))]],
  };
}

const isMultiObjective = (view) => view.trials.objectives.length > 1;

export const createHistoryCard = () => createPlotCard("History", buildHistory);

export const createParetoCard = () =>
  createPlotCard("Pareto front", buildParetoFront, {
    isVisible: isMultiObjective,
    createControls: (view) =>
      view.trials.objectives.length > 2 && createObjectivePicker(view).control,
  });

export const createHypervolumeCard = () =>
  createPlotCard("Hypervolume", buildHypervolume, { isVisible: isMultiObjective });

export const createTimelineCard = () => createPlotCard("Timeline", buildTimeline);
