// The summary cards: best result, findings, parameter importance, failures and workers.

import { decodeCell } from "cells.js";
import {
  createButton,
  createCard,
  createCopyButton,
  createDefinitionList,
  createPlaceholder,
  h,
  protectNumbers,
  setChildren,
  splitName,
} from "dom.js";
import {
  createStateBadge,
  formatCount,
  formatDuration,
  formatInteger,
  formatValue,
} from "format.js";
import { describeScope } from "metrics.js";
import { route } from "route.js";
import { addConditions } from "selection.js";
import { getCurrentTime, report } from "source.js";

const MAX_IMPORTANCES = 8;
const MAX_PARAMS = 12;
const MAX_RUNNING = 12;

export function createTrialLink(number, label = `trial ${number}`) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    route.set({ trial: number });
  };
  return h("a", { href: route.buildHref({ trial: number }), "data-key": number, onclick }, label);
}

// Returns the entries of a definition list for encoded values. Copy buttons keep all digits.
export const formatEntries = (entries, digits) =>
  entries.map(([name, encoded]) => {
    const value = decodeCell(encoded);
    return [
      name,
      h("span", { title: formatValue(value) }, protectNumbers(formatValue(value, digits))),
    ];
  });

export const formatObjectives = (objectives, values, digits) =>
  formatEntries(
    values.map((value, i) => [objectives[i].name, value]),
    digits,
  );

export const createCopyButtons = ({ python, json, nested }) => [
  createCopyButton("Copy as Python", python),
  createCopyButton("Copy as JSON", json),
  ...(nested ? [createCopyButton("Copy as nested JSON", nested)] : []),
];

// Returns a button that toggles the route's `key`, which expands a list to all `count` items.
export function createExpandButton(key, count) {
  const toggleList = () => route.set({ [key]: route.get(key) ? null : "all" });
  return createButton(route.get(key) ? "Show fewer" : `Show all ${count}`, toggleList);
}

// `buildContent` returns {body, controls, note}, or null to hide the card.
function createSummaryCard(title, buildContent) {
  const body = h("div.body");
  const { element, controls, note } = createCard(title, body);
  const renderView = (view) => {
    const content = buildContent(view);
    element.hidden = !content;
    setChildren(body, content?.body);
    setChildren(controls, content?.controls);
    setChildren(note, content?.note);
  };
  return { element, renderView };
}

function explainMissingBest({ overview, state }) {
  if (!overview.nTrials)
    return "No trial has started. Trials appear here when study.optimize runs.";
  if (state.cells.includes("INFEASIBLE")) return "All completed trials are infeasible.";
  if (state.cells.includes("LOW_FIDELITY")) return "No trial has completed at full fidelity yet.";
  if (state.cells.includes("DISCARDED")) return "No trial has a result, except discarded trials.";
  return "No trial has completed yet.";
}

const formatResult = ({ values }) => formatValue(decodeCell(values[0]), 6);

function describeWinner(winner, { best, objectives }) {
  const { number, stderr, nRuns, isClear, isNoisy } = winner;
  const error = isNoisy && h("small.number", {}, `± ${formatValue(decodeCell(stderr), 2)}`);
  const verdict = isNoisy
    ? `It is ${isClear ? "" : "not "}significantly better than the runner-up.`
    : "The repeats showed no noise.";
  const runs = `: the mean ${objectives[0].name} of ${formatCount(nRuns, "repeat")}. ${verdict}`;
  const bestRun = [
    protectNumbers(`Best single run: ${formatResult(best)}, in `),
    createTrialLink(best.number),
  ];
  return [
    h("div.result", {}, protectNumbers(formatResult(winner)), " ", error),
    h("div", {}, "Confirmed winner, ", createTrialLink(number), runs),
    h("div.muted", {}, bestRun),
  ];
}

function describeBest({ best, front, objectives, nTrials }) {
  const goal = `The ${objectives[0].sign > 0 ? "lowest" : "highest"} ${objectives[0].name}`;
  const link = createTrialLink(best.number);
  if (objectives.length === 1) {
    const caption = h("div", {}, `${goal}, in `, link, ` of ${formatInteger(nTrials)}`);
    return [h("div.result", {}, protectNumbers(formatResult(best))), caption];
  }
  return [
    h("div.result", {}, `${formatCount(front.length)} on the front`),
    h("div", {}, `${goal} is in `, link),
    createDefinitionList(formatObjectives(objectives, best.values, 6), "dl.objectives"),
  ];
}

function buildBest({ trials, confirmed }) {
  const { overview, analysis, analysisError } = trials;
  if (!overview.best) return { body: createPlaceholder(explainMissingBest(trials)) };
  // The analysis may name another winner, and the wrong parameters must not be copied meanwhile.
  if (overview.hasRepeats && !analysis && !analysisError) return buildPending(trials);
  const winner = confirmed ?? overview.best;
  const params = route.get("params") ? winner.params : winner.params.slice(0, MAX_PARAMS);
  return {
    body: [
      confirmed ? describeWinner(confirmed, overview) : describeBest(overview),
      createDefinitionList(formatEntries(params, 6)),
      winner.params.length > MAX_PARAMS && createExpandButton("params", winner.params.length),
    ],
    controls: createCopyButtons(winner),
  };
}

const buildPending = (trials) => ({
  body: createPlaceholder(trials.analysisError || "Computing…"),
});

function buildFindings({ trials }) {
  const { analysis, overview } = trials;
  if (!analysis) return buildPending(trials);
  const getPriority = ([title]) => Number(title === "Progress");
  const entries = analysis.sections
    .toSorted((a, b) => getPriority(b) - getPriority(a))
    .map(([title, lines]) => [title, lines.map((line) => h("div", {}, protectNumbers(line)))]);
  const isChanging = overview.nRunning > 0 && !report;
  return {
    body: entries.length
      ? createDefinitionList(entries, "dl.findings")
      : createPlaceholder("After a few results, this shows whether the search is still improving."),
    note: isChanging && `As of ${formatCount(analysis.nFinished, "finished trial")}.`,
  };
}

function buildImportance(view) {
  if (!view.trials.analysis) return buildPending(view.trials);
  const { shares, note } = view.importance ?? {};
  const results = view.metrics.isFiltered ? "selected results" : "results";
  if (!shares?.length)
    return { body: createPlaceholder(`At least two ${results} with parameters are required.`) };
  const effect = `Shares of the effect on ${view.objective.name}`;
  const scope = describeScope(
    view,
    `${effect}, over the current parameter ranges.`,
    `${effect} among the selected trials, over the ranges that they cover.`,
  );
  const visible = route.get("importance") ? shares : shares.slice(0, MAX_IMPORTANCES);
  const createItem = ([name, share]) => {
    const bar = h("span.bar", {}, h("span", { style: `width: ${(100 * share).toFixed(1)}%` }));
    return h(
      "li.share",
      { "data-key": name },
      h("span", {}, splitName(name)),
      `${Math.round(100 * share)}%`,
      bar,
    );
  };
  return {
    body: h("ul", {}, visible.map(createItem)),
    controls: shares.length > MAX_IMPORTANCES && createExpandButton("importance", shares.length),
    note: `${scope} ${note}`,
  };
}

function buildFailures({ trials }) {
  if (!trials.analysis?.failures.length) return null;
  const createItem = ({ cause, count, first_trial: number }) => {
    const badge = createStateBadge("FAIL", h("strong", {}, `${formatInteger(count)} × `));
    const link = createTrialLink(number, `Traceback of trial ${number}`);
    const button = createButton("Select these", () => addConditions([["failure", "like", cause]]));
    return h(
      "li",
      { "data-key": number },
      badge,
      protectNumbers(cause),
      h("div.row", {}, link, button),
    );
  };
  const { failures, nMoreFailures } = trials.analysis;
  return {
    body: h("ul", {}, failures.map(createItem)),
    note: nMoreFailures > 0 && `${formatCount(nMoreFailures, "more trial")} had other errors.`,
  };
}

function buildWorkers({ trials }) {
  const { nRunning, orphaned } = trials.overview;
  if (!nRunning) return null;
  const running = trials.overview.running.slice(0, route.get("workers") ? undefined : MAX_RUNNING);
  const [starts, steps] = [trials.getColumn("datetime_start"), trials.getColumn("last_step")];
  const createTrialLine = ({ number }) => {
    const age = Math.max(1, getCurrentTime() - starts[number]);
    const started = starts[number] && `, started ${formatDuration(age)} ago`;
    const step = Number.isInteger(steps[number]) && `, at step ${steps[number]}`;
    return h("div.muted", { "data-key": number }, createTrialLink(number), started, step);
  };
  const createItem = ([worker, workerTrials]) => {
    const [state, status] = !worker
      ? ["WAITING", "Waiting for study.tell"]
      : orphaned.includes(workerTrials[0].number)
        ? ["LOST", `${worker} has died. Its trials will be requeued.`]
        : ["RUNNING", `${worker} is alive`];
    return h(
      "li",
      { "data-key": worker },
      createStateBadge(state, ""),
      status,
      workerTrials.map(createTrialLine),
    );
  };
  const total = formatCount(nRunning, "running trial");
  return {
    body: h("ul", {}, [...Map.groupBy(running, (trial) => trial.worker)].map(createItem)),
    controls:
      nRunning > MAX_RUNNING && createExpandButton("workers", trials.overview.running.length),
    note: running.length < nRunning && `Showing ${running.length} of ${total}.`,
  };
}

export const createSummaryCards = () => [
  createSummaryCard("Best", buildBest),
  createSummaryCard("Findings", buildFindings),
  createSummaryCard("Parameter importance", buildImportance),
];

export const createActivityCards = () => [
  createSummaryCard("Failures", buildFailures),
  createSummaryCard("Workers", buildWorkers),
];
