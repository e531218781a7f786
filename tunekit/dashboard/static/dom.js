// DOM helpers. Strings are always inserted as text nodes, so study data is never parsed as HTML.

import { patchContainer } from "patch.js";

// Creates an element, hyperscript style: h("div.row", attributes, ...children).
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) element[key] = value;
    else if (value !== null && value !== undefined) element.setAttribute(key, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// Updates the children of `parent` in place. A `data-key` attribute identifies an element that
// may move, so that it is never reused for other data.
export const setChildren = (parent, ...children) =>
  patchContainer(parent, h("div", {}, ...children));

export function createCard(title, ...body) {
  const [controls, note] = [h("span.row"), h("p.note")];
  const heading = h("div.row.heading", {}, h("h2", {}, title), controls);
  const element = h("section.card", { "aria-label": title }, heading, body, note);
  return { element, controls, note };
}

export function createSelect(label, options, selected, onChange) {
  const items = options.map(([value, text]) =>
    h("option", { value, selected: value === selected ? "" : null }, text),
  );
  const onchange = (event) => onChange?.(event.target.value);
  return h("select", { "aria-label": label, "data-key": label, onchange }, items);
}

export function createButton(text, onclick, properties = {}) {
  return h("button", { type: "button", onclick, ...properties }, text);
}

let copiedText = null;

export function createCopyButton(label, text) {
  async function copyText({ target }) {
    try {
      await navigator.clipboard.writeText(text);
      [copiedText, target.textContent] = [label + text, "Copied"];
      await new Promise((resolve) => setTimeout(resolve, 1500));
      [copiedText, target.textContent] = [null, label];
    } catch {
      prompt("Copy this text:", text); // The Clipboard API is unavailable over plain HTTP.
    }
  }
  return createButton(copiedText === label + text ? "Copied" : label, copyText, { title: text });
}

// Returns the nodes of `text`, with no line break inside a number.
export const protectNumbers = (text) =>
  text
    .split(/((?<![\w.])-?\d{1,20}(?:\.\d{1,20})?(?:e[-+]?\d{1,3})?(?!\w))/)
    .map((part, i) => (i % 2 ? h("span.number", {}, part) : part));

// Returns the nodes of `name`, with a line break opportunity after each separator.
export const splitName = (name) =>
  name.split(/(?<=[a-z][._/]|\d[_/])/i).map((part, i) => [i > 0 && h("wbr"), part]);

export function createDefinitionList(entries, selector = "dl") {
  const items = entries.map(([key, value]) => [h("dt", {}, splitName(key)), h("dd", {}, value)]);
  return h(selector, {}, items);
}

export const createPlaceholder = (text) => h("p.empty", {}, text);
