// The study list page, with a plot that compares studies.

import { decodeCell } from "cells.js";
import { createCard, createSelect, h, protectNumbers, setChildren } from "dom.js";
import { formatCount, formatDuration, formatInteger, formatState, formatValue } from "format.js";
import { getColor, getSeriesLine, Plot } from "plot.js";
import { buildStudyHref, route } from "route.js";
import { buildValueScale, LINE_HEIGHT, splitLines, wrapLabel } from "scales.js";
import { failures, fetchJson, getCurrentTime } from "source.js";

const ACTIVE_SECONDS = 15;

// A study's index determines its line style. Removing one leaves a null, so the others keep theirs.
const getSeriesIndex = (name) => route.getArray("compare").indexOf(name);
const isCompared = (name) => getSeriesIndex(name) >= 0;

function toggleStudy(name) {
  const names = [...route.getArray("compare"), null];
  if (isCompared(name)) names[getSeriesIndex(name)] = null;
  else names[names.indexOf(null)] = name;
  route.set({ compare: names.slice(0, names.findLastIndex((item) => item !== null) + 1) });
}

function describeActivity({ hasLiveWorker, lastActivity, lastReport }) {
  const idleSeconds = getCurrentTime() - Math.max(lastActivity, lastReport);
  if (hasLiveWorker || idleSeconds < ACTIVE_SECONDS) return "active now";
  return lastActivity ? `active ${formatDuration(idleSeconds)} ago` : "";
}

function describeResult({ best, confirmedMean, objectives, nFront }) {
  if (!best) return "No result yet";
  if (objectives.length > 1) return `${formatCount(nFront)} on the front`;
  const value = formatValue(decodeCell(confirmedMean ?? best.values[0]), 6);
  return confirmedMean === null ? value : `${value}, confirmed`;
}

function createStudyRow(study) {
  const { name, states, objectives, error } = study;
  const onchange = () => toggleStudy(name);
  const checked = isCompared(name) ? "" : null;
  const heading = [
    h("input", { type: "checkbox", "aria-label": `Compare ${name}`, checked, onchange }),
    h("a", { href: buildStudyHref(name) }, name),
  ];
  const createRow = (...cells) => h("li.study", { "data-key": name }, heading, cells);
  if (!states) return createRow(h("span.muted", {}, error ?? "Loading…"));
  const counts = Object.entries(states);
  const segments = counts.map(([state, n]) => h(`span.${state}`, { style: `flex: ${n}` }));
  const legend = counts.map(([state, n]) => `${formatInteger(n)} ${formatState(state)}`).join(", ");
  const directions = objectives.map((item) => `${item.sign > 0 ? "↓" : "↑"} ${item.name}`);
  return createRow(
    h("div", {}, h("span.bar", {}, segments), h("small.muted", {}, legend || "No trials yet")),
    h(
      "div",
      {},
      h("strong", {}, protectNumbers(describeResult(study))),
      h("div.muted", {}, directions.join(", ")),
    ),
    h("span.muted", {}, error ?? describeActivity(study)),
  );
}

function buildComparison(studies, isByCost, width) {
  const legendWidth = width - 130;
  const traces = studies.map(({ name, progress }) => ({
    x: progress.map((point) => point[isByCost ? 1 : 0]),
    y: progress.map((point) => point[2]),
    name: wrapLabel(name, legendWidth),
    meta: { name },
    // The last point has a marker, so a study with one result is visible.
    mode: "lines+markers",
    cliponaxis: false,
    marker: {
      size: progress.map((_, i) => (i === progress.length - 1 ? 8 : 0)),
      opacity: 1,
      line: { width: 0 },
    },
    line: { shape: "hv", ...getSeriesLine(getSeriesIndex(name)) },
  }));
  if (!traces.some((trace) => trace.x.length))
    return "Select studies that have results to compare their progress.";
  const isMixed = (getValue) => new Set(studies.map(getValue)).size > 1;
  const costTitle = studies.some((study) => study.hasSetCosts) ? "cost" : "total trial seconds";
  const title = isByCost ? costTitle : "finished trials";
  const names = studies.map(({ name }) => name);
  const [{ shortName, sign }] = studies[0].objectives;
  const objectiveName = isMixed((study) => study.objectives[0].name) ? "value" : shortName;
  const hasMixedSigns = isMixed((study) => study.objectives[0].sign);
  const finals = traces.map((trace) => trace.y.at(-1));
  const scale = buildValueScale(
    traces.flatMap((trace) => trace.y),
    hasMixedSigns ? 0 : sign,
    finals,
  );
  const lineCount = names.flatMap((name) => splitLines(name, legendWidth)).length;
  return {
    traces,
    layout: {
      xaxis: { title: { text: title }, dataKey: title, rangemode: "tozero" },
      yaxis: {
        ...scale.layout,
        title: { text: wrapLabel(`best ${objectiveName}`, 240) },
        dataKey: names,
      },
      showlegend: true,
    },
    extraHeight: (LINE_HEIGHT + 4) * lineCount,
    describePoint: ({ trace, x, y }) => [
      trace.meta.name,
      `${title}: ${formatValue(x, 6)}`,
      `best ${objectiveName}: ${formatValue(y, 6)}`,
    ],
    notes: [
      ...scale.notes,
      studies.some((study) => study.objectives.length > 1) &&
        "Multi-objective studies show their first objective.",
      hasMixedSigns && "Some studies minimise and others maximise.",
      isByCost &&
        isMixed((study) => study.hasSetCosts) &&
        "Some studies set their own costs. The others use seconds.",
    ],
  };
}

export function createStudyListPage() {
  const list = h("ul");
  const [listCard, compareCard] = [createCard("Studies", list), createCard("Compare")];
  const plot = new Plot("The best result so far in each study", compareCard.note);
  compareCard.note.before(plot.element);
  let [studies, renderedKey] = [null, null];

  function drawPage() {
    if (!studies) return;
    const rows = studies.map(createStudyRow);
    setChildren(list, rows.length ? rows : h("li.empty", {}, "This storage has no studies."));
    const unit = route.get("by") ?? "trials";
    const options = ["trials", "cost"].map((value) => [value, `By ${value}`]);
    const select = createSelect("Compare by", options, unit, (by) => route.set({ by }));
    setChildren(compareCard.controls, select);
    const compared = studies.filter(({ name, states }) => states && isCompared(name));
    const key = JSON.stringify([compared, location.hash, getColor("text"), failures.count]);
    if (key !== renderedKey)
      plot.scheduleFigure((width) => buildComparison(compared, unit === "cost", width));
    renderedKey = key;
  }

  async function refreshData() {
    const response = await fetchJson("studies");
    studies = response.studies;
    setChildren(listCard.note, `Storage: ${response.storage}`);
    drawPage();
    return {
      error: response.error,
      delayMs: studies.every((study) => study.states || study.error) ? 1500 : 200,
    };
  }

  return { elements: [listCard.element, compareCard.element], drawPage, refreshData };
}
