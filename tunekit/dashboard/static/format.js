// Formatting of numbers, times and trial states.

import { h } from "dom.js";

// The fewest significant digits that a table cell is rounded to.
export const MIN_DIGITS = 4;
const STATE_LABELS = { FAIL: "failed", LOST: "worker lost", LOW_FIDELITY: "low fidelity" };
const TIME_UNITS = Object.entries({ d: 86400, h: 3600, min: 60, s: 1, ms: 0.001 });

// A rounded number keeps its trailing zeros, so that 0.5000 is distinct from an exact 0.5.
export function formatValue(value, digits = 17) {
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "number") return String(value ?? "");
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
  if (Number.isSafeInteger(value)) return String(value);
  const magnitude = Math.abs(value);
  const integerDigits = magnitude < 1e9 ? Math.ceil(Math.log10(magnitude)) : 0;
  const precision = Math.max(digits, integerDigits);
  const rounded = digits < 17 ? Number(value.toPrecision(precision)) : value;
  const isExact = digits >= 15 || rounded === Number(value.toPrecision(15));
  if (magnitude < 1e-4 || magnitude >= 1e9)
    return isExact ? rounded.toExponential() : value.toExponential(precision - 1);
  return isExact || Math.abs(rounded) >= 10 ** precision
    ? String(rounded)
    : value.toPrecision(precision);
}

// Returns the fewest significant digits (at least MIN_DIGITS) that keep distinct `values` distinct.
export function findPrecision(values) {
  const distinct = [...new Set(values)].filter((value) => typeof value === "number");
  const countRounded = (digits) =>
    new Set(distinct.map((v) => Number(formatValue(v, digits)) || v)).size;
  let digits = MIN_DIGITS;
  while (digits < 17 && countRounded(digits) < distinct.length) digits++;
  return digits;
}

export const formatInteger = (n) => n.toLocaleString("en");

export const formatCount = (n, noun = "trial") =>
  `${formatInteger(n)} ${noun}${n === 1 ? "" : "s"}`;

export function formatDuration(seconds) {
  const [unit, unitSeconds] =
    TIME_UNITS.find(([, size]) => seconds >= size * (size > 1 ? 2 : 1)) ?? TIME_UNITS.at(-1);
  return `${Math.round(seconds / unitSeconds)} ${unit}`;
}

export const formatTime = (seconds) => new Date(seconds * 1000).toLocaleString();

export const formatState = (state) => STATE_LABELS[state] ?? state.toLowerCase();

export const createStateBadge = (state, label = formatState(state)) =>
  h(`span.state.${state}`, {}, label);
