// Learning curves.

import { UNBOUNDED } from "axes.js";
import { decodeCell } from "cells.js";
import { createSelect } from "dom.js";
import { downsampleTrials } from "downsampling.js";
import { formatCount, formatState, formatValue } from "format.js";
import { getColor, getSeriesLine } from "plot.js";
import { createPlotCard } from "progress.js";
import { route } from "route.js";
import { buildValueScale, wrapLabel } from "scales.js";
import { iterateCurves, report } from "source.js";

const MAX_CURVES = 100;
// Up to this many curves have their own style and legend entry.
const MAX_NAMED_CURVES = 10;

// Returns the metric stored in the route's `key` ("" for the reported value), and its selector.
export function createMetricPicker(key, names) {
  const metric = names.includes(route.get(key)) ? route.get(key) : "";
  const options = [["", "reported value"], ...names.map((name) => [name, name])];
  const setMetric = (value) => route.set({ [key]: value });
  return { metric, control: names.length > 0 && createSelect("Curve", options, metric, setMetric) };
}

// Returns one trace with all `curves` separated by nulls, which is much faster than one each.
export function buildCurveTrace(curves, name, line) {
  const joinCurves = (getPoints) => curves.flatMap(([n, curve]) => [...getPoints(curve, n), null]);
  // An isolated point is invisible without a marker. Non-finite values are encoded as arrays.
  const needsMarkers = curves.some(
    ([, c]) => c.values.length === 1 || c.values.some(Array.isArray),
  );
  return {
    x: joinCurves((curve) => curve.steps),
    y: joinCurves((curve) => curve.values.map(decodeCell)),
    customdata: joinCurves((curve, number) => curve.steps.map(() => number)),
    name,
    mode: needsMarkers ? "lines+markers" : "lines",
    marker: { size: 5 },
    line,
  };
}

// The axis always includes the last value of each curve in `topNumbers`.
export function buildCurveFigure(trials, traces, curves, metric, topNumbers) {
  const values = curves.flatMap(([, curve]) => curve.values.map(decodeCell));
  const top = curves.filter(([n]) => topNumbers.includes(n));
  const required = top.map(([, curve]) => decodeCell(curve.values.at(-1)));
  const { layout, notes } = buildValueScale(
    values,
    trials.getMetricSign(metric),
    required,
    "report",
  );
  const nNans = values.filter(Number.isNaN).length;
  const isDownsampled = curves.some(([, curve]) => curve.steps.length < curve.nSteps);
  const name = metric || "reported value";
  const title = { text: wrapLabel(name, 240), standoff: 6 };
  return {
    traces,
    layout: {
      xaxis: { title: { text: "step", standoff: 6 } },
      yaxis: { ...layout, title, dataKey: metric },
      showlegend: true,
    },
    notes: [
      ...notes,
      nNans > 0 && `Not drawn: ${formatCount(nNans, "NaN")}.`,
      isDownsampled && "Long curves are downsampled to 200 steps, keeping the extremes.",
    ],
    describePoint: ({ number, x, y }) => [
      `trial ${number}, step ${x}`,
      `${name}: ${formatValue(y, 6)}`,
    ],
  };
}

function buildTraces(view, curves) {
  const best = view.confirmed?.number ?? view.trials.overview.best?.number;
  const bestName = view.confirmed ? "confirmed" : "best";
  const [bestCurves, others] = [true, false].map((isBest) =>
    curves.filter(([n]) => (n === best) === isBest),
  );
  const buildNamedTrace = ([n, curve], index) => {
    const suffix = view.getState(n) === "COMPLETE" ? "" : `, ${formatState(view.getState(n))}`;
    return buildCurveTrace([[n, curve]], `trial ${n}${suffix}`, getSeriesLine(index));
  };
  const buildStateTrace = ([state, group]) => {
    const line = { color: getColor(state), width: 1.2, dash: state === "PRUNED" ? "dot" : "solid" };
    return { ...buildCurveTrace(group, formatState(state), line), opacity: 0.7 };
  };
  const traces =
    curves.length <= MAX_NAMED_CURVES
      ? others.map(buildNamedTrace)
      : [...Map.groupBy(others, ([n]) => view.getState(n))].map(buildStateTrace);
  const bestLine = { color: getColor("best"), width: 3 };
  return [...traces, buildCurveTrace(bestCurves, `trial ${best}, ${bestName}`, bestLine)];
}

// Returns whether the drawn line, which is straight between steps, passes through the box.
function isCurveInBox({ steps, values }, { x: [left, right], y }, isLog) {
  const toScaled = (value) => (isLog && Number.isFinite(value) ? Math.log10(value) : value);
  const [bottom, top] = y.map(toScaled);
  const heights = values.map((value) => toScaled(decodeCell(value)));
  return steps.some((step, i) => {
    const next = Number.isFinite(heights[i + 1]) ? i + 1 : i;
    if (!Number.isFinite(heights[i]) || step > right || steps[next] < left) return false;
    const slope = (heights[next] - heights[i]) / (steps[next] - step || 1);
    const ends = [Math.max(step, left), Math.min(steps[next], right)].map(
      (x) => heights[i] + slope * (x - step),
    );
    return Math.min(...ends) <= top && Math.max(...ends) >= bottom;
  });
}

export function createCurvesCard() {
  const cache = new Map(); // Only curves that have changed are fetched again.
  const createPicker = (view) => createMetricPicker("metric", view.trials.columns.metrics);

  async function buildFigure(view) {
    const { trials } = view;
    const { metric } = createPicker(view);
    const column = trials.getColumn(metric ? `metrics:${metric}` : "last_step");
    const reporting = view.numbers.filter((n) => (column[n] ?? null) !== null);
    const { sample, note } = downsampleTrials(view, reporting, MAX_CURVES);
    const getVersion = (n) => `${trials.versions[n]} ${metric}`;
    const isStale = (n) =>
      cache.get(n)?.version !== getVersion(n) || cache.get(n).trials !== trials;
    const stale = sample.filter(isStale);
    const versions = new Map(stale.map((n) => [n, getVersion(n)]));
    const study = trials.overview.name;
    const fetched = await Array.fromAsync(iterateCurves(study, stale, metric)).catch(() => null);
    if (!fetched) return "The curves could not be loaded. Retrying automatically.";
    for (const [n, curve] of fetched) cache.set(n, { version: versions.get(n), curve, trials });
    const curves = sample.map((n) => [n, cache.get(n)?.curve]).filter(([, curve]) => curve);
    const omissionNote =
      report &&
      reporting.some((n) => !report.details[n]) &&
      "Some curves exceed the report's size limit, and cannot be drawn or selected.";
    if (!curves.length) return omissionNote || "No selected trial has reported this metric.";
    const top = view.getRanked().slice(0, 5);
    const figure = buildCurveFigure(trials, buildTraces(view, curves), curves, metric, top);
    const isLog = figure.layout.yaxis.type === "log";
    figure.notes.unshift(note, omissionNote);
    figure.snapBox = ({ y, isThinY }) => ({ y: isThinY ? UNBOUNDED : y });
    figure.getConditions = async (box) => {
      const numbers = [];
      for await (const [n, curve] of iterateCurves(study, reporting, metric))
        if (curve && isCurveInBox(curve, box, isLog)) numbers.push(n);
      return [["number", "in", numbers]];
    };
    return figure;
  }

  return createPlotCard("Learning curves", buildFigure, {
    isVisible: (view) => Boolean(view.trials.getField("last_step")),
    createControls: (view) => createPicker(view).control,
  });
}
