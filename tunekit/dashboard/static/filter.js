// The filter bar: state buttons, the condition form and the active conditions.

import { isNumeric } from "cells.js";
import { createButton, createSelect, h, setChildren } from "dom.js";
import { createStateBadge, formatCount, formatInteger, formatState, formatValue } from "format.js";
import { getDragMode } from "gestures.js";
import { route } from "route.js";
import {
  addConditions,
  getConditions,
  listSuggestions,
  setConditions,
  validateCondition,
} from "selection.js";

function createConditionForm() {
  const [fields, suggestions] = [h("span"), h("datalist", { id: "suggestions" })];
  const message = h("p.invalid", { id: "filter-error", "aria-live": "assertive" });
  const showMessage = (text) => {
    setChildren(message, text);
    input.setAttribute("aria-invalid", Boolean(text));
  };
  const operatorOptions = ["≥", "≤", "=", "contains"].map((name) => [name, name]);
  const operator = createSelect("Operator", operatorOptions, "≥", () => showMessage(""));
  const input = h("input", {
    "aria-label": "Value",
    "aria-describedby": message.id,
    placeholder: "value",
    required: "",
    autocomplete: "off",
    list: suggestions.id,
    oninput: () => showMessage(""),
    onfocus: updateSuggestions,
  });
  let [trials, fieldKey] = [null, null];
  const getField = () => trials.getField(fieldKey) ?? trials.objectives[0];

  function updateSuggestions() {
    const options = listSuggestions(getField()).map((value) => h("option", { value }));
    setChildren(suggestions, options);
  }

  function selectField(key) {
    fieldKey = key;
    if (!getField().cells.some(isNumeric) && "≥≤".includes(operator.value)) operator.value = "=";
    updateSuggestions();
    showMessage("");
  }

  function submitCondition(event) {
    event.preventDefault();
    const text = input.value.trim();
    const error = validateCondition(getField(), operator.value, text);
    showMessage(error);
    if (error) return;
    addConditions([[getField().key, operator.value, text]]);
    input.value = "";
  }

  function renderView(view) {
    trials = view.trials;
    const options = trials.fields.map(({ key, shortName, kind }) => [
      key,
      kind ? `${shortName} (${kind})` : shortName,
    ]);
    setChildren(fields, createSelect("Field", options, getField().key, selectField));
  }

  const controls = [fields, operator, input, suggestions, h("button", {}, "Filter")];
  return { element: h("form.row", { onsubmit: submitCondition }, controls), message, renderView };
}

// The bar is sticky, and browsers do not scroll a focused control out from under it.
export function revealFocusedControl(bar, control) {
  if (bar.contains(control) || !control.matches(":is(a, button, select):focus-visible")) return;
  const overlap = bar.getBoundingClientRect().bottom + 8 - control.getBoundingClientRect().top;
  if (overlap > 0 && getComputedStyle(bar).position === "sticky") scrollBy(0, -overlap);
}

export function createFilterBar() {
  const [states, chips, tools] = [h("span.row"), h("span.row"), h("span.row")];
  const form = createConditionForm();
  const rows = [
    h("div.row", {}, states, form.element),
    form.message,
    h("div.row", {}, chips, h("span", { style: "flex: 1" }), tools),
  ];
  const element = h("section.card.filters", { "aria-label": "Selection" }, rows);

  function renderView(view) {
    const { trials, numbers, objective } = view;
    form.renderView(view);
    setChildren(states, createStateButtons(trials));
    const conditions = getConditions();
    const isAll = numbers.length === trials.numbers.length;
    const prefix = isAll ? "All " : `${formatInteger(numbers.length)} of `;
    setChildren(
      chips,
      h("strong", { id: "selected" }, prefix + formatCount(trials.numbers.length)),
      conditions.map((condition, index) => createChip(trials, condition, index)),
      conditions.length > 0 && createButton("Clear", () => setConditions(null)),
    );
    const objectives = trials.objectives.map(({ key, shortName }) => [key, `Show ${shortName}`]);
    const dragModes = ["select", "zoom", "scroll"].map((mode) => [mode, `Drag to ${mode}`]);
    setChildren(
      tools,
      objectives.length > 1 &&
        createSelect("Objective", objectives, objective.key, (of) => route.set({ of })),
      createSelect("Drag mode", dragModes, getDragMode(), (drag) => route.set({ drag })),
    );
  }
  return { element, renderView };
}

function createStateButtons(trials) {
  const counts = new Map();
  for (const number of trials.numbers) {
    const state = trials.state.cells[number];
    counts.set(state, (counts.get(state) ?? 0) + 1);
  }
  const isStateFilter = ([key, operator]) => key === "state" && operator === "in";
  const active = [getConditions().find(isStateFilter)?.[2] ?? []].flat();
  return [...counts].sort().map(([state, count]) => {
    const isActive = active.includes(state);
    const toggled = isActive ? active.filter((item) => item !== state) : [...active, state];
    const toggleState = () => addConditions([["state", "in", toggled.length ? toggled : null]]);
    const label = [createStateBadge(state), ` ${formatInteger(count)}`];
    return createButton(label, toggleState, { "aria-pressed": isActive, "data-key": state });
  });
}

function formatOperand(key, operand) {
  if (!Array.isArray(operand)) return formatValue(operand, 4);
  if (operand.length > 5 || !operand.length) return formatCount(operand.length, "value");
  return operand.map((item) => (key === "state" ? formatState(String(item)) : item)).join(", ");
}

function createChip(trials, [key, operator, operand, includesBlanks], index) {
  const name = trials.getField(key)?.shortName ?? key;
  const suffix = includesBlanks ? " or blank" : "";
  const label = `${name} ${operator} ${formatOperand(key, operand)}${suffix}`;
  const removeChip = () => setConditions(getConditions().toSpliced(index, 1));
  const properties = { class: "chip", "aria-label": `Remove ${label}`, "data-key": label };
  return createButton(`${label} ✕`, removeChip, properties);
}
