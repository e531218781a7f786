// The table of the selected trials.

import { getTypeOrder } from "cells.js";
import { createButton, createCard, createPlaceholder, h, setChildren } from "dom.js";
import {
  createStateBadge,
  findPrecision,
  formatCount,
  formatInteger,
  formatValue,
} from "format.js";
import { isInUse } from "patch.js";
import { route } from "route.js";
import { createTrialLink } from "summary.js";

const PAGE_SIZE = 25;

// Sorts by value. In both directions, blank cells are last, and when `field` is an objective,
// feasible completed trials are first.
function sortTrials(view, field, sign) {
  const [{ cells }, tiers] = [field, []];
  for (const n of view.numbers) {
    const isDemoted = field.sign && cells[n] !== null && view.getState(n) !== "COMPLETE";
    tiers[n] = isDemoted ? 1 : getTypeOrder(cells[n]);
  }
  return view.numbers.toSorted(
    (a, b) =>
      tiers[a] - tiers[b] || sign * ((cells[a] > cells[b]) - (cells[a] < cells[b])) || a - b,
  );
}

function createHeaderCell(field, order) {
  const direction = order.field !== field ? null : order.sign > 0 ? "ascending" : "descending";
  const sign = direction ? -order.sign : (field.sign ?? field.metricSign) || 1;
  const sortByField = () => route.set({ sort: [field.key, sign], page: null });
  const button = createButton(field.shortName, sortByField, { title: field.name });
  const kindLabel = field.kind && h("small", {}, field.kind);
  return h(
    "th",
    { scope: "col", "aria-sort": direction, "data-key": field.key },
    kindLabel,
    button,
  );
}

function createTable({ trials, getState }, numbers, order) {
  const digits = trials.fields.map(({ cells, choices }) =>
    choices ? undefined : findPrecision(numbers.map((n) => cells[n])),
  );
  const createCell = (field, index, n) => {
    if (field === trials.number) return h("td", {}, createTrialLink(n, String(n)));
    if (field === trials.state) return h("td", {}, createStateBadge(getState(n)));
    const value = field.cells[n];
    return h(
      "td",
      { title: formatValue(value), "data-key": field.key },
      formatValue(value, digits[index]),
    );
  };
  const rows = numbers.map((n) => {
    const cells = trials.fields.map((field, index) => createCell(field, index, n));
    return h(trials.front.has(n) ? "tr.best" : "tr", { "data-trial": n, "data-key": n }, cells);
  });
  const headers = trials.fields.map((field) => createHeaderCell(field, order));
  return h("table", {}, h("thead", {}, h("tr", {}, headers)), h("tbody", {}, rows));
}

function createPager(page, nPages) {
  const createPageButton = (label, index) => {
    // The disabled attribute would remove the focus.
    const isDisabled = index < 0 || index >= nPages;
    const showPage = () => isDisabled || route.set({ page: index });
    return createButton(label, showPage, { "aria-disabled": isDisabled });
  };
  const label = h("span.muted", {}, `Page ${page + 1} of ${formatInteger(nPages)}`);
  return [label, createPageButton("Previous", page - 1), createPageButton("Next", page + 1)];
}

export function createTableCard() {
  const [body, pager] = [h("div.scroll"), h("span.row")];
  const { element, controls, note } = createCard("Trials", body);
  controls.append(pager);
  body.onclick = ({ target }) => {
    const row = target.closest("tr[data-trial]");
    if (row && !target.closest("a") && getSelection().isCollapsed)
      route.set({ trial: row.dataset.trial });
  };

  let renderedQuery;

  // New results may push a row off the page. It stays while it has the focus or selected text.
  function getPinnedNumbers(view, numbers) {
    const query = ["where", "sort", "page", "of"].map(route.get).join();
    const rows = query === renderedQuery ? [...body.querySelectorAll("tr[data-trial]")] : [];
    renderedQuery = query;
    return rows
      .filter(isInUse)
      .map((row) => Number(row.dataset.trial))
      .filter((n) => !numbers.includes(n) && n < view.trials.numbers.length);
  }

  function renderView(view) {
    const { trials } = view;
    const [key, sign] = route.getArray("sort");
    const order = trials.getField(key)
      ? { field: trials.getField(key), sign: sign < 0 ? -1 : 1 }
      : { field: view.objective, sign: view.objective.sign };
    const nPages = Math.ceil(view.numbers.length / PAGE_SIZE);
    const page = Math.max(0, Math.min(Math.floor(Number(route.get("page"))) || 0, nPages - 1));
    const sorted = sortTrials(view, order.field, order.sign);
    const numbers = sorted.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
    numbers.push(...getPinnedNumbers(view, numbers));
    const message = trials.numbers.length
      ? "No trial matches the selection."
      : "There are no trials yet. They appear here as they start.";
    const table = numbers.length > 0 && createTable(view, numbers, order);
    setChildren(body, table || createPlaceholder(message));
    setChildren(pager, nPages > 1 && createPager(page, nPages));
    const { nOmitted } = trials.columns;
    const omitted = formatCount(nOmitted, "more column");
    setChildren(note, nOmitted > 0 && `Open a trial to see ${omitted} of attributes and metrics.`);
  }
  return { element, renderView };
}
