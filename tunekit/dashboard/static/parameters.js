// Plots of the parameters' effect on the objective: slices and parallel coordinates.

import {
  buildScatter,
  computeRanks,
  createFieldAxis,
  createValueAxis,
  describeTrial,
  UNBOUNDED,
} from "axes.js";
import { createCard, createPlaceholder, h, setChildren, splitName } from "dom.js";
import { downsampleTrials } from "downsampling.js";
import { findPrecision, formatValue } from "format.js";
import { getColor, Plot } from "plot.js";
import { createPlotCard, NO_RESULT } from "progress.js";
import { route } from "route.js";
import { LINE_HEIGHT, splitLines, wrapLabel } from "scales.js";
import { createExpandButton } from "summary.js";

const MAX_SLICES = 8;
// A slice with more choices spans the whole row.
const MAX_NARROW_CHOICES = 12;
const MAX_LABELED_CHOICES = 30;
const RUG_NOTE = "Marks at the bottom are pruned (|) and failed (×) trials.";
// The y coordinate, below the axis, of a trial that does not have the parameter.
const MISSING_Y = -0.12;

const describeOmission = (visible, all) =>
  visible.length < all.length &&
  `The ${visible.length} most important of ${all.length} parameters.`;

export function createSlicesCard() {
  const grid = h("div.panels");
  const { element, controls, note } = createCard("Slices", grid);
  const panels = new Map();

  function renderPanel(view, field, omissionNote) {
    if (!panels.has(field.key)) {
      const plot = new Plot(`Slice of ${field.name}`);
      const figure = h(
        "figure",
        {},
        h("figcaption", {}, splitName(field.name)),
        plot.element,
        plot.note,
      );
      panels.set(field.key, { plot, figure });
    }
    const { plot, figure } = panels.get(field.key);
    figure.classList.toggle("wide", field.choices?.length > MAX_NARROW_CHOICES);
    plot.scheduleFigure((width) => {
      const x = createFieldAxis(field, { title: "", length: width - 70 });
      const scatter = buildScatter(view, x, createValueAxis(view), 500);
      const sharedNotes = scatter.notes.filter((item) => !x.notes.includes(item));
      setChildren(note, [omissionNote, ...sharedNotes, RUG_NOTE].filter(Boolean).join(" "));
      // A drag selects a range of the parameter, including the trials that have no result.
      const snapBox = (box) => ({ x: x.snapRange(box.x), y: UNBOUNDED });
      const getConditions = (box) => x.getConditions(box.x);
      return scatter.isEmpty ? NO_RESULT : { ...scatter, notes: x.notes, snapBox, getConditions };
    });
    return figure;
  }

  function renderView(view) {
    const all = view.params;
    const visible = route.get("slices") ? all : all.slice(0, MAX_SLICES);
    setChildren(controls, all.length > MAX_SLICES && createExpandButton("slices", all.length));
    // Use the study's parameter order, so that panels do not move when the importances change.
    const figures = view.trials.params
      .filter((field) => visible.includes(field))
      .map((field) => renderPanel(view, field, describeOmission(visible, all)));
    const hasChanged =
      figures.some((figure, i) => grid.children[i] !== figure) ||
      grid.children.length > figures.length;
    if (!figures.length) setChildren(grid, createPlaceholder("No trial has a parameter yet."));
    else if (hasChanged) grid.replaceChildren(...figures);
  }
  element.classList.add("wide");
  return { element, renderView };
}

// Returns a vertical axis for `field`, normalised to [0, 1].
function createVerticalAxis(field, numbers) {
  const length = MAX_LABELED_CHOICES * LINE_HEIGHT;
  const axis = createFieldAxis(field, { length, isVertical: true });
  const toScaled = field.isLog ? Math.log10 : (value) => value;
  const fromScaled = field.isLog ? (value) => 10 ** value : (value) => value;
  const positions = numbers.map((n) => toScaled(axis.getPosition(n))).filter(Number.isFinite);
  const [low, high] = field.choices
    ? [-0.2, field.choices.length - 0.8]
    : [Math.min(...positions), Math.max(...positions)];
  const toY = (value) =>
    Number.isFinite(value) ? (high > low ? (value - low) / (high - low) : 0.5) : MISSING_Y;
  const ends = positions.length ? [...new Set([low, high])] : [];
  const digits = findPrecision(ends.map(fromScaled));
  const ticks = field.choices
    ? axis.layout.tickvals.map((tick, i) => [toY(tick), axis.labels[i]])
    : ends.map((end) => [toY(end), formatValue(fromScaled(end), digits)]);
  const span = high - low || Math.abs(low) || 1;
  const fromY = (y) => fromScaled((low || 0) + (y - toY(low)) * span);
  const hasBlanks = positions.length < numbers.length;
  const coversBlanks = ([bottom, top]) => hasBlanks && bottom <= MISSING_Y && top >= MISSING_Y;
  return {
    field,
    notes: axis.notes,
    getY: (n) => toY(toScaled(axis.getPosition(n))),
    ticks: hasBlanks ? [...ticks, [MISSING_Y, "absent"]] : ticks,
    getConditions: (range) =>
      positions.length ? axis.getConditions(range.map(fromY), coversBlanks(range)) : [],
  };
}

// The objective is plotted by rank, so that an outlier does not compress the axis.
function createRankAxis(objective, ranked) {
  const { key, cells } = objective;
  const ranks = computeRanks(objective, ranked);
  const tickTrials = [ranked.at(-1), ranked[ranked.length >> 1], ranked[0]];
  const digits = findPrecision(tickTrials.map((n) => cells[n]));
  return {
    field: objective,
    notes: [],
    getY: (n) => ranks.get(n),
    ticks: [...new Map(tickTrials.map((n) => [ranks.get(n), formatValue(cells[n], digits)]))],
    getConditions([bottom, top]) {
      const covered = ranked.filter((n) => ranks.get(n) >= bottom && ranks.get(n) <= top);
      if (!covered.length) return [["number", "in", []]];
      const [low, high] = [covered[0], covered.at(-1)]
        .map((n) => cells[n])
        .sort((a, b) => a - b)
        .map((value) => (Number.isFinite(value) ? value : formatValue(value)));
      return [
        [key, "≥", low],
        [key, "≤", high],
      ];
    },
  };
}

// Returns the labels of the axes and their ticks, wrapped to `spacing` pixels, and their sizes.
function buildAxisLabels(axes, spacing) {
  const font = { color: getColor("text") };
  const tickStyle = {
    showarrow: false,
    bgcolor: getColor("card"),
    opacity: 0.9,
    font,
    borderpad: 0,
  };
  const nameStyle = { showarrow: false, yref: "paper", y: 0, yanchor: "top" };
  const measureHeight = (texts) =>
    (LINE_HEIGHT + 1) * Math.max(1, ...texts.map((text) => splitLines(text, spacing).length));
  const getTicksHeight = ({ ticks }) => ticks.length * (measureHeight(ticks.map(([, t]) => t)) + 2);
  return {
    annotations: axes.flatMap(({ field, ticks }, x) => [
      { ...nameStyle, x, text: wrapLabel(field.shortName, spacing) },
      ...ticks.map(([y, text]) => ({ ...tickStyle, x, y, text: wrapLabel(text, spacing) })),
    ]),
    namesHeight: measureHeight(axes.map(({ field }) => field.shortName)),
    ticksHeight: Math.max(...axes.map(getTicksHeight)),
  };
}

function buildParallelCoordinates(view, width) {
  const { sample, note } = downsampleTrials(view, view.getRanked(), 250);
  if (!sample.length) return NO_RESULT;
  const visible = view.params.slice(0, Math.max(3, Math.min(9, Math.floor(width / 110) - 1)));
  const rankAxis = createRankAxis(view.objective, view.getRanked());
  const axes = [rankAxis, ...visible.map((field) => createVerticalAxis(field, sample))];
  const buildTrace = (from, to, name, colorName, lineWidth) => {
    const isWithin = (quantile) => quantile >= from && (quantile < to || to === 1);
    const numbers = sample.filter((n) => isWithin(1 - rankAxis.getY(n)));
    const joinLines = (getPoint) =>
      numbers.flatMap((n) => [...axes.map((axis, i) => getPoint(n, axis, i)), null]);
    return {
      x: joinLines((_n, _axis, i) => i),
      y: joinLines((n, axis) => axis.getY(n)),
      customdata: joinLines((n) => n),
      mode: "lines",
      name,
      line: { color: getColor(colorName), width: lineWidth },
      opacity: from ? 0.5 : 0.9,
    };
  };
  // A box that covers no axis applies to the nearest one.
  const getCoveredIndices = ([left, right]) => {
    const covered = [...axes.keys()].filter((i) => i >= left && i <= right);
    const nearest = Math.min(axes.length - 1, Math.max(0, Math.round((left + right) / 2)));
    return covered.length ? covered : [nearest];
  };
  const labels = buildAxisLabels(axes, width / axes.length - 6);
  return {
    traces: [
      buildTrace(0.5, 1, "worse half", "PRUNED", 0.6),
      buildTrace(0.1, 0.5, "better half", "middle", 1),
      buildTrace(0, 0.1, "best 10%", "top", 1.8),
    ],
    layout: {
      xaxis: {
        tickvals: [...axes.keys()],
        showticklabels: false,
        gridcolor: getColor("muted"),
        range: [-0.5, axes.length - 0.5],
        dataKey: axes.map(({ field }) => field.key),
      },
      yaxis: { visible: false, range: [-0.2, 1.08] },
      annotations: labels.annotations,
      margin: { l: 0, r: 0, t: 8, b: labels.namesHeight + 8 },
      showlegend: true,
    },
    extraHeight: labels.namesHeight + Math.max(0, 1.3 * labels.ticksHeight - 260),
    notes: [
      note,
      describeOmission(visible, view.params),
      ...axes.flatMap(({ notes }) => notes),
      "Only feasible results are drawn.",
    ],
    describePoint: ({ number, x }) => describeTrial(view, number, view.objective, axes[x].field),
    snapBox(box) {
      const indices = getCoveredIndices(box.x);
      return { x: [indices[0] - 0.1, indices.at(-1) + 0.1] };
    },
    getConditions: (box) => getCoveredIndices(box.x).flatMap((i) => axes[i].getConditions(box.y)),
  };
}

export function createParallelCard() {
  const isVisible = (view) => view.params.length > 0;
  const card = createPlotCard("Parallel coordinates", buildParallelCoordinates, { isVisible });
  card.element.classList.add("wide");
  return card;
}
