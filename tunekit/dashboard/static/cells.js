// Typed table cells: numbers, BigInts, booleans, labels, and null for a blank.

import { formatValue, MIN_DIGITS } from "format.js";

const NON_FINITE = { inf: Infinity, "-inf": -Infinity, nan: NaN };
const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/;

// The server encodes a number that JSON cannot represent exactly as an array of one string.
export const decodeCell = (cell) =>
  Array.isArray(cell) ? (NON_FINITE[cell[0]] ?? BigInt(cell[0])) : cell;

export const isNumeric = (cell) => typeof cell === "number" || typeof cell === "bigint";

// Returns undefined if `operand` is not a number. Large integers are BigInts, to compare exactly.
export function parseNumber(operand) {
  const text = String(operand).trim().toLowerCase().replaceAll("−", "-");
  if (/^[-+]?inf(inity)?$/.test(text)) return text[0] === "-" ? -Infinity : Infinity;
  if (text === "nan") return NaN;
  if (/^-?\d{16,}$/.test(text)) return BigInt(text);
  return DECIMAL.test(text) ? Number(text) : undefined;
}

// A number with at least MIN_DIGITS significant digits also matches the cells that round to it.
function createNumberTest(text, canRound) {
  const number = parseNumber(text);
  const digitCount = text.replace(/e.*|\D/gi, "").replace(/^0+/, "").length;
  // 15 digits absorb the representation error of values such as 0.1 + 0.2.
  const digits = canRound && digitCount >= MIN_DIGITS ? digitCount : 15;
  return (cell) =>
    (cell >= number && cell <= number) ||
    Object.is(cell, number) ||
    (typeof cell === "number" && Number(formatValue(cell, digits)) === Number(number));
}

const normalizeText = (text) =>
  text
    .replace(/^(['"])(.*)\1$/s, "$2")
    .replace(/\s+/g, " ")
    .trim()
    .toLowerCase();

// Returns a predicate for the cells that the table shows as `text`. Case, quotes and whitespace
// are ignored unless a cell matches exactly.
export function createEqualityTest({ cells, choices, formatCell }, text) {
  const isNumber = parseNumber(text) !== undefined;
  const matchesNumber = isNumber ? createNumberTest(text, !choices) : () => false;
  const isExact = (cell) => (isNumeric(cell) ? matchesNumber(cell) : formatCell(cell) === text);
  if ((choices ?? cells).some((cell) => cell !== null && isExact(cell))) return isExact;
  const expected = normalizeText(text);
  return (cell) =>
    !isNumeric(cell) &&
    [formatCell(cell), String(cell)].some((label) => normalizeText(label) === expected);
}

// Numbers sort before booleans and labels. Blanks and NaNs sort last.
export function getTypeOrder(cell) {
  if (cell === null || cell === undefined || Number.isNaN(cell)) return 3;
  return isNumeric(cell) ? 0 : typeof cell === "boolean" ? 1 : 2;
}
