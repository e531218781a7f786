// A heatmap of the results over two parameters. Regions without trials are blank.

import { computeRanks, createFieldAxis, describeTrial, snapToAxes } from "axes.js";
import { downsampleTrials } from "downsampling.js";
import { findPrecision, formatValue } from "format.js";
import { getColor, getColorScale } from "plot.js";
import { createFieldPicker, createPlotCard } from "progress.js";
import { escapeHtml, LINE_HEIGHT } from "scales.js";

const GRID_SIZE = 56;
const MAX_CHOICES = 60;
// Cells further than this fraction of the axes from every trial are left blank.
const MAX_DISTANCE = 0.2;

function createAxisPickers(view) {
  const x = createFieldPicker("x", "X axis", view.params, view.params[0]);
  const others = view.params.filter((field) => field !== x.field);
  const occursWithX = (field) =>
    view.results.some((n) => field.cells[n] !== null && x.field.cells[n] !== null);
  return [x, createFieldPicker("y", "Y axis", others, others.find(occursWithX) ?? others[0])];
}

// Returns grid positions, and their distances to each trial as a fraction of the axis.
function buildGrid({ field, getPosition }, numbers) {
  const coordinates = numbers.map(getPosition);
  if (field.choices) {
    const positions = [...field.choices.slice(0, MAX_CHOICES).keys()];
    const getDistances = (i) => coordinates.map((c) => (Math.round(c) === i ? 0 : Infinity));
    return { positions, distances: positions.map(getDistances) };
  }
  const values = field.isLog ? coordinates.map(Math.log10) : coordinates;
  const low = Math.min(...values);
  const span = Math.max(...values) - low || 1;
  const positions = Array.from(
    { length: GRID_SIZE },
    (_, i) => low + span * ((1.08 * i) / (GRID_SIZE - 1) - 0.04),
  );
  return {
    positions: positions.map((position) => (field.isLog ? 10 ** position : position)),
    distances: positions.map((position) => values.map((value) => (value - position) / span)),
  };
}

// Returns the kernel-weighted average of `ranks`, or null if no trial is within MAX_DISTANCE.
function smoothRanks(dx, dy, ranks) {
  const bandwidth = 0.3 / Math.cbrt(ranks.length);
  let [rankSum, weightSum] = [0, 0];
  ranks.forEach((rank, i) => {
    const squared = dx[i] ** 2 + dy[i] ** 2;
    if (squared > MAX_DISTANCE ** 2) return;
    const weight = (1 - squared / MAX_DISTANCE ** 2) / (squared + bandwidth ** 2) ** 3;
    rankSum += weight * rank;
    weightSum += weight;
  });
  return weightSum ? rankSum / weightSum : null;
}

function buildContour(view, width) {
  const [xField, yField] = createAxisPickers(view).map(({ field }) => field);
  const height = LINE_HEIGHT * Math.min(yField.choices?.length ?? 0, MAX_CHOICES);
  const y = createFieldAxis(yField, { length: height, isVertical: true });
  const x = createFieldAxis(xField, { length: width - (yField.choices ? 280 : 150) });
  const ranked = view.getRanked().filter((n) => !Number.isNaN(x.getPosition(n) + y.getPosition(n)));
  const { sample, note } = downsampleTrials(view, ranked, 500);
  if (!sample.length) return "No selected result has both of these parameters.";
  const rankByTrial = computeRanks(view.objective, ranked);
  const numbers = sample.toSorted((a, b) => rankByTrial.get(a) - rankByTrial.get(b));
  const ranks = numbers.map((n) => rankByTrial.get(n));
  const [xGrid, yGrid] = [buildGrid(x, numbers), buildGrid(y, numbers)];
  const ticks = [ranked.length - 1, ranked.length >> 1, 0].map(
    (i) => view.objective.cells[ranked[i]],
  );
  const ticktext = ticks.map((value) => formatValue(value, findPrecision(ticks)));
  const title = { text: escapeHtml(view.objective.shortName), side: "right" };
  const colorscale = getColorScale();
  const heatmap = {
    type: "heatmap",
    x: xGrid.positions,
    y: yGrid.positions,
    z: yGrid.distances.map((dy) => xGrid.distances.map((dx) => smoothRanks(dx, dy, ranks))),
    zmin: 0,
    zmax: 1,
    colorscale,
    colorbar: { tickvals: [0, 0.5, 1], ticktext, thickness: 10, outlinewidth: 0, title },
    hoverinfo: "skip",
  };
  const line = { color: getColor("text"), width: 0.6 };
  const markers = {
    x: numbers.map(x.getPosition),
    y: numbers.map(y.getPosition),
    mode: "markers",
    marker: { size: 6, color: ranks, cmin: 0, cmax: 1, colorscale, line },
    customdata: numbers,
  };
  return {
    traces: [heatmap, markers],
    layout: { xaxis: x.layout, yaxis: y.layout },
    extraHeight: x.extraHeight + Math.max(0, height - 250),
    notes: [note, "Colours show rank. Blank areas have no result nearby.", ...x.notes, ...y.notes],
    describePoint: ({ number }) => describeTrial(view, number, view.objective, xField, yField),
    snapBox: snapToAxes(x, y),
    getConditions: (box) => [...x.getConditions(box.x), ...y.getConditions(box.y)],
  };
}

export const createContourCard = () =>
  createPlotCard("Contours", buildContour, {
    isVisible: (view) => view.params.length > 1,
    createControls: (view) => createAxisPickers(view).map(({ control }) => control),
  });
