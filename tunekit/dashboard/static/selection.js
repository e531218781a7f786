// The selected trials. Each condition in the URL is [field key, operator, operand, includesBlanks].

import { createEqualityTest, isNumeric, parseNumber } from "cells.js";
import { formatValue } from "format.js";
import { route } from "route.js";

const MAX_SUGGESTIONS = 200;

// Failure messages that differ only in their numbers are treated as equal.
const maskNumbers = (message) => String(message).replace(/[-+]?\d[\d.e+-]*/g, "#");

const createComparison = (compare) => (_field, operand) => {
  const limit = typeof operand === "number" ? operand : parseNumber(operand);
  return (cell) => isNumeric(cell) && compare(cell, limit);
};

const OPERATORS = {
  "≥": createComparison((cell, limit) => cell >= limit),
  "≤": createComparison((cell, limit) => cell <= limit),
  "=": (field, text) => createEqualityTest(field, String(text)),
  contains: (field, text) => (cell) =>
    field.formatCell(cell).toLowerCase().includes(String(text).toLowerCase()),
  like: (_field, message) => (cell) => maskNumbers(cell) === maskNumbers(message),
  in: (_field, labels) => {
    const allowed = new Set([labels].flat().map(String));
    return (cell) => allowed.has(formatValue(cell));
  },
};

export const getConditions = () =>
  route.getArray("where").filter((c) => Array.isArray(c) && Object.hasOwn(OPERATORS, c[1]));

export const setConditions = (conditions) => route.set({ where: conditions, page: null });

// A condition replaces any with the same field and operator. A null operand only removes that one.
export function addConditions(added) {
  const isReplaced = ([key, operator]) => added.some((c) => c[0] === key && c[1] === operator);
  const kept = getConditions().filter((condition) => !isReplaced(condition));
  setConditions([...kept, ...added.filter(([, , operand]) => operand !== null)]);
}

export function getSelectedNumbers(trials) {
  let numbers = trials.numbers;
  for (const [key, operator, operand, includesBlanks] of getConditions()) {
    const field = trials.getField(key) ?? trials.createField(key, key);
    const isMatch = OPERATORS[operator](field, operand);
    const { cells } = field;
    numbers = numbers.filter((n) =>
      (cells[n] ?? null) === null ? includesBlanks : isMatch(cells[n]),
    );
  }
  return numbers;
}

// Returns the labels of the choices of `field`, or of its non-numeric cells.
export function listSuggestions({ cells, choices, formatCell }) {
  const values = choices ?? [...new Set(cells.filter((c) => c !== null && !isNumeric(c)))];
  return values.slice(0, MAX_SUGGESTIONS).map((value) => formatCell(value));
}

// Returns the reason that the form's input is not a valid condition, or "".
export function validateCondition(field, operator, text) {
  if (operator === "contains") return "";
  const values = (field.choices ?? field.cells).filter((cell) => cell !== null);
  const suggestions = listSuggestions(field);
  const isNumber = parseNumber(text) !== undefined;
  if (operator !== "=" && suggestions.length && !values.some(isNumeric))
    return `${field.name} is not numeric, so ${operator} does not apply. Use = or contains.`;
  if (operator !== "=" || !suggestions.length)
    return isNumber ? "" : `“${text}” is not a number. Examples: 0.5, 1e-3, inf.`;
  if (values.some(createEqualityTest(field, text))) return "";
  const examples = suggestions.slice(0, 8).join(", ") + (suggestions.length > 8 ? ", …" : "");
  return `“${text}” is not a value of ${field.name}. Its values are: ${examples}.`;
}
