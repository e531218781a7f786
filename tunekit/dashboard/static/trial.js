// The dialog with the details of one trial.

import { buildCurveFigure, buildCurveTrace, createMetricPicker } from "curves.js";
import { createButton, createDefinitionList, createPlaceholder, h, setChildren } from "dom.js";
import { createStateBadge, formatDuration, formatState, formatTime, formatValue } from "format.js";
import { getColor, Plot } from "plot.js";
import { route } from "route.js";
import { failures, fetchTrialDetail, iterateCurves, report } from "source.js";
import { createCopyButtons, createTrialLink, formatEntries, formatObjectives } from "summary.js";

// A trial's directory can be deleted without a change to its record.
const REFRESH_INTERVAL_MS = 2000;

const createSection = (title, ...body) => [h("h3", {}, title), body];

const createListSection = (title, entries) =>
  entries.length > 0 && createSection(title, createDefinitionList(entries));

const formatAttempt = (start, seconds) =>
  formatTime(start) + (seconds === null ? "" : `, for ${formatDuration(seconds)}`);

function createResultSections({ objectives }, { values, error, params }) {
  const results = formatObjectives(objectives, values);
  return [
    values.length > 0 && createDefinitionList(results, "dl.objectives"),
    error && createSection("Failure", h("pre", {}, error)),
    createListSection("Parameters", formatEntries(params)) ||
      createSection("Parameters", "None yet."),
  ];
}

// Shows the trial's table row when its details are unavailable.
function createFallback(trials, number) {
  if (typeof trials.state.cells[number] !== "string") {
    const isLoading = number >= 0 && number < trials.overview.nTrials;
    return createPlaceholder(isLoading ? "Loading…" : "This trial does not exist.");
  }
  const entries = trials.fields
    .filter((field) => field.cells[number] !== null)
    .map((field) => [field.name, field.formatCell(field.cells[number])]);
  const reason = report ? "exceed the report's size limit" : "could not be loaded";
  return [createDefinitionList(entries), createPlaceholder(`This trial's details ${reason}.`)];
}

function createDetailSections(trials, detail) {
  const getCell = (key) => trials.getColumn(key)[detail.number] ?? null;
  const [start, cost, repeatOf] = ["datetime_start", "cost", "repeat_of"].map(getCell);
  const ending = getCell("n_retries") ? "retried or interrupted" : "interrupted";
  const shown = detail.cases.length < detail.nCases ? ` (first ${detail.cases.length})` : "";
  const attempts = detail.interruptions.map(([time, seconds, isOrphaned]) =>
    h("li", {}, `${formatAttempt(time, seconds)}: ${isOrphaned ? "worker died" : ending}`),
  );
  if (start !== null && getCell("state") !== "WAITING")
    attempts.push(h("li", {}, formatAttempt(start, getCell("duration"))));
  const edits = detail.edits.map(([time, action, oldState, values, reason]) => [
    formatTime(time),
    `${action}; previously ${formatState(oldState)} ${values.join(", ")}${reason ? `. ${reason}` : ""}`,
  ]);
  return [
    createListSection("Constraints (satisfied if ≤ 0)", formatEntries(detail.constraints)),
    createListSection("Attributes", detail.attrs),
    attempts.length > 0 && createSection("Attempts", h("ul", {}, attempts)),
    trials.overview.hasSetCosts && cost !== null && createSection("Cost", formatValue(cost, 6)),
    repeatOf !== null && createSection("Repeat of", createTrialLink(repeatOf)),
    createListSection("Edits", edits),
    createListSection(`Cases${shown}`, formatEntries(detail.cases)),
    detail.directory &&
      createSection(
        "Directory",
        detail.hasDirectory
          ? h("pre", {}, detail.directory)
          : h("p.muted", {}, `Deleted, or not on this machine: ${detail.directory}`),
      ),
  ];
}

async function buildCurveComparison(trials, { number, curves }, best, metric) {
  const numbers = best === undefined || best === number ? [] : [best];
  const fetched = await Array.fromAsync(iterateCurves(trials.overview.name, numbers, metric)).catch(
    () => [],
  );
  const current = [[number, curves[metric]]];
  const incumbent = fetched.filter(([, curve]) => curve);
  const bestLine = { color: getColor("best"), width: 2, dash: "dash" };
  const traces = [
    buildCurveTrace(incumbent, `best, trial ${best}`, bestLine),
    buildCurveTrace(current, `trial ${number}`, { color: getColor("COMPLETE"), width: 2.5 }),
  ];
  return buildCurveFigure(trials, traces, [...current, ...incumbent], metric, [number, best]);
}

export function createTrialDialog() {
  const dialog = document.querySelector("dialog");
  const [heading, top, controls, bottom] = [h("div.row.heading"), h("div"), h("div.row"), h("div")];
  const plot = new Plot("This trial's curve, and the best trial's");
  const curves = h("div", {}, h("h3", {}, "Curves"), controls, plot.element, plot.note);
  dialog.replaceChildren(heading, top, curves, bottom);
  let [loaded, requestKey, plotKey, isBackdropPressed] = [{}, null, null, false];

  function hideDialog() {
    [loaded, requestKey, plotKey] = [{}, null, null];
    dialog.close();
  }
  const closeTrial = () => route.set({ trial: null });
  const isOnBackdrop = ({ target, clientX: x, clientY: y }) => {
    const { left, right, top: upper, bottom: lower } = dialog.getBoundingClientRect();
    return target === dialog && (x < left || x > right || y < upper || y > lower);
  };
  dialog.oncancel = closeTrial;
  // A text selection that ends on the backdrop also fires a click there.
  dialog.onpointerdown = (event) => {
    isBackdropPressed = isOnBackdrop(event);
  };
  dialog.onclick = (event) => {
    if (isBackdropPressed && isOnBackdrop(event)) closeTrial();
    isBackdropPressed = false;
  };

  function renderCurves(trials, detail, best) {
    const metricNames = Object.keys(detail.curves).filter(Boolean);
    const { metric, control } = createMetricPicker("curve", metricNames);
    setChildren(controls, control);
    const appearance = [getColor("text"), trials.getMetricSign(metric), location.hash];
    const key = JSON.stringify([detail.curves[metric], best, appearance, failures.count]);
    if (key !== plotKey)
      plot.scheduleFigure(() => buildCurveComparison(trials, detail, best, metric));
    plotKey = key;
  }

  async function renderView({ trials, confirmed }) {
    if (route.get("trial") === null) return hideDialog();
    const number = route.get("trial");
    const state = /^\d+$/.test(number) ? trials.state.cells[number] : undefined;
    const period = Math.floor(performance.now() / REFRESH_INTERVAL_MS);
    const key = [number, trials.versions[number], period].join();
    if (key !== requestKey) {
      requestKey = key;
      // After a failed request, the details that were last read stay on screen.
      const previous = loaded.number === number && loaded.trials === trials ? loaded.detail : null;
      const study = trials.overview.name;
      const detail = state && (await fetchTrialDetail(study, number).catch(() => previous));
      if (requestKey === null || route.get("trial") !== number) return;
      loaded = { number, trials, detail };
    }
    if (loaded.number !== number || !heading.isConnected) return;
    const { detail } = loaded;
    const title = h(
      "h2",
      { id: "trial-title" },
      `Trial ${number} `,
      state && createStateBadge(state),
    );
    const closeButton = createButton("Close", closeTrial, { "data-key": "close" });
    setChildren(heading, title, detail && createCopyButtons(detail), closeButton);
    setChildren(
      top,
      detail ? createResultSections(trials, detail) : createFallback(trials, number),
    );
    setChildren(bottom, detail && createDetailSections(trials, detail));
    curves.hidden = !detail || !Object.keys(detail.curves).length;
    if (!dialog.open) dialog.showModal();
    if (!curves.hidden) renderCurves(trials, detail, (confirmed ?? trials.overview.best)?.number);
  }
  return { renderView, hideDialog };
}
