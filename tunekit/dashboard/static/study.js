// The study page. Every component renders the same view: the trials and the current selection.

import { createContourCard } from "contour.js";
import { createCurvesCard } from "curves.js";
import { createPlaceholder, h, setChildren } from "dom.js";
import { createFilterBar, revealFocusedControl } from "filter.js";
import { createMetricsLoader } from "metrics.js";
import { createParallelCard, createSlicesCard } from "parameters.js";
import { Plot } from "plot.js";
import {
  createHistoryCard,
  createHypervolumeCard,
  createParetoCard,
  createTimelineCard,
} from "progress.js";
import { route } from "route.js";
import { getSelectedNumbers } from "selection.js";
import { failures, fetchJson, report } from "source.js";
import { createActivityCards, createSummaryCards } from "summary.js";
import { createTableCard } from "table.js";
import { createTrialDialog } from "trial.js";
import { Trials } from "trials.js";

// While results arrive, rendering is throttled to this fraction of a core, which workers may need.
const RENDER_CPU_FRACTION = 0.05;

function buildView(trials, loadMetrics) {
  const getState = (n) => trials.state.cells[n];
  const isResult = (n) => getState(n) === "COMPLETE" || getState(n) === "INFEASIBLE";
  const numbers = getSelectedNumbers(trials);
  const members = numbers === trials.numbers ? null : new Set(numbers);
  const objective =
    trials.objectives.find(({ key }) => key === route.get("of")) ?? trials.objectives[0];
  const getImportance = (source) => source?.importances[trials.objectives.indexOf(objective)];
  const metrics = loadMetrics(trials, numbers);
  // Order by the whole study's importances, so that a drag does not change its own plot's axes.
  const shares = new Map(getImportance(trials.analysis)?.shares);
  const { cells, sign } = objective;
  // The analysis lags behind the table, so its winner may have been discarded since.
  const winner = trials.analysis?.confirmed;
  let ranked;
  return {
    trials,
    confirmed: winner && (getState(winner.number) ?? "COMPLETE") === "COMPLETE" ? winner : null,
    numbers,
    unselected: members ? trials.numbers.filter((n) => !members.has(n)) : [],
    results: trials.numbers.filter(isResult),
    getState,
    isResult,
    objective,
    metrics,
    importance: getImportance(metrics.selected),
    params: trials.params.toSorted((a, b) => (shares.get(b.name) ?? 0) - (shares.get(a.name) ?? 0)),
    // Returns the numbers of the selected feasible results, best first.
    getRanked() {
      ranked ??= numbers
        .filter((n) => getState(n) === "COMPLETE")
        .sort((a, b) => sign * (cells[a] - cells[b]) || 0);
      return ranked;
    },
  };
}

export function createStudyPage(name) {
  const [summary, activity] = [createSummaryCards(), createActivityCards()];
  const [filters, table, dialog] = [createFilterBar(), createTableCard(), createTrialDialog()];
  const hypervolume = createHypervolumeCard();
  const plots = [
    createHistoryCard(),
    createParetoCard(),
    hypervolume,
    createCurvesCard(),
    createContourCard(),
    createTimelineCard(),
    createSlicesCard(),
    createParallelCard(),
  ];
  const getElements = (components) => components.map(({ element }) => element);
  const placeholder = h("div", {}, createPlaceholder("Loading the study…"));
  const onfocusin = ({ target }) => revealFocusedControl(filters.element, target);
  const explorer = h(
    "div.stack",
    {},
    filters.element,
    h("div.grid", {}, getElements(plots)),
    table.element,
  );
  explorer.addEventListener("focusin", onfocusin);
  const body = h(
    "div.stack",
    { hidden: "" },
    h("div.grid.summary", {}, getElements(summary)),
    h("div.grid", {}, getElements(activity)),
    explorer,
  );
  let [trials, view, handledFailureCount] = [new Trials(), null, failures.count];
  let [seen, arePlotsStale, lastDrawTime, lastRenderTimeMs] = [[], false, -Infinity, 0];

  const loadMetrics = createMetricsLoader(name, () => {
    if (!body.isConnected || !trials.overview) return;
    view = buildView(trials, loadMetrics);
    for (const card of [...summary, hypervolume]) card.renderView(view);
  });

  function drawPage(includePlots = true) {
    if (!trials.overview) return;
    view = buildView(trials, loadMetrics);
    body.hidden = false;
    for (const item of [...summary, ...activity, filters, table, dialog]) item.renderView(view);
    arePlotsStale = !includePlots;
    if (!includePlots) return;
    [lastDrawTime, lastRenderTimeMs] = [performance.now(), Plot.renderTimeMs];
    for (const plot of plots) plot.renderView(view);
  }

  // Returns {error, status} for the header, and `delayMs` until the next call.
  async function refreshData() {
    const changes = report?.changes ?? (await fetchJson("changes", { study: name, seen }));
    const { error, hasMore, isLoading, isMissing, isReset } = changes;
    if (isMissing && !error) {
      setChildren(placeholder, createPlaceholder(`There is no study named “${name}”.`));
      [body.hidden, seen, trials] = [true, [], new Trials()];
      dialog.hideDialog();
    }
    if (isMissing || isLoading) return { error, delayMs: isLoading ? 50 : 1000 };
    if (!body.isConnected) return {};
    arePlotsStale ||= failures.count !== handledFailureCount;
    handledFailureCount = failures.count;
    setChildren(placeholder);
    if (isReset) trials = new Trials();
    seen = changes.seen;
    const hasNewError = changes.analysisError !== trials.analysisError;
    const hasChanges = Boolean(
      changes.cells || changes.overview || changes.analysis || hasNewError,
    );
    if (changes.analysis && !trials.analysis) lastDrawTime = -Infinity;
    if (hasChanges) trials.applyChanges(changes);
    trials.analysisError = changes.analysisError;
    const excessMs = Math.max(0, Plot.renderTimeMs - lastRenderTimeMs - 100);
    const throttleMs = Math.min(excessMs / RENDER_CPU_FRACTION, 10_000);
    const canDrawPlots = !hasMore && performance.now() - lastDrawTime > throttleMs;
    const includePlots = canDrawPlots && (hasChanges || arePlotsStale);
    if (isReset || includePlots || (!hasMore && (hasChanges || trials.overview.nRunning)))
      drawPage(includePlots);
    else if (view) dialog.renderView(view);
    const status =
      hasMore && `Loading: ${Math.floor((100 * trials.numbers.length) / trials.overview.nTrials)}%`;
    return { error, status, delayMs: hasMore ? 0 : trials.analysis ? 700 : 200 };
  }

  return { elements: [placeholder, body], drawPage, refreshData };
}
