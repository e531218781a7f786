// In-place DOM updates that preserve the pressed element, the focus and the text selection.

const HANDLERS = ["onclick", "onchange"];
// The latest content of each container whose update would modify the selected text.
const deferredUpdates = new Map();
let isPointerDown = false;

for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel", "contextmenu"]) {
  const trackPointer = ({ buttons, target }) => {
    // A native menu receives the pointerup event instead of the page.
    isPointerDown = buttons > 0 && type !== "contextmenu" && !target.closest?.("select");
  };
  addEventListener(type, trackPointer, true);
}

// A layout change while the pointer is down would redirect the click or the drag.
export async function waitForPointerUp() {
  do await new Promise((resolve) => setTimeout(resolve, isPointerDown ? 100 : 0));
  while (isPointerDown);
}

document.addEventListener("selectionchange", async () => {
  if (!deferredUpdates.size) return;
  await waitForPointerUp();
  for (const [parent, next] of [...deferredUpdates]) patchContainer(parent, next);
});

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

export const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);

// Maps each child of `next` to the child of `parent` with the same tag and data-key, in order.
function matchChildren(parent, next) {
  const getIdentity = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const candidates = Map.groupBy(parent.childNodes, getIdentity);
  return new Map([...next.childNodes].map((n) => [n, candidates.get(getIdentity(n))?.shift()]));
}

function isSelectionPreserved(node, next) {
  if (!isSelected(node)) return true;
  if (!next || node instanceof Text) return node.data === next?.data && Boolean(next);
  const replacements = new Map([...matchChildren(node, next)].map(([to, from]) => [from, to]));
  return [...node.childNodes].every((child) =>
    isSelectionPreserved(child, replacements.get(child)),
  );
}

function patchNode(node, next) {
  if (node instanceof Text) {
    if (node.data !== next.data) node.data = next.data;
    return;
  }
  const { value, checked } = next;
  for (const name of node.getAttributeNames())
    if (!next.hasAttribute(name)) node.removeAttribute(name);
  for (const attribute of next.attributes) {
    if (node.getAttribute(attribute.name) !== attribute.value)
      node.setAttribute(attribute.name, attribute.value);
  }
  for (const name of HANDLERS) node[name] = next[name];
  patchChildren(node, next);
  if (node instanceof HTMLInputElement) node.checked = checked;
  if (node instanceof HTMLSelectElement && node.value !== value) node.value = value;
}

function patchChildren(parent, next) {
  const matches = matchChildren(parent, next);
  const reused = new Set(matches.values());
  for (const child of [...parent.childNodes]) if (!reused.has(child)) child.remove();
  let cursor = parent.firstChild;
  for (const [replacement, child] of matches) {
    if (child) patchNode(child, replacement);
    // Moving a node clears its focus and selection, so its siblings move instead.
    if (child && (child === cursor || isInUse(child))) cursor = child.nextSibling;
    else parent.insertBefore(child ?? replacement, cursor);
  }
}

// Makes the children of `parent` equal to those of `next`.
export function patchContainer(parent, next) {
  deferredUpdates.delete(parent);
  if (!isSelectionPreserved(parent, next)) return void deferredUpdates.set(parent, next);
  const hadFocus = parent.contains(document.activeElement);
  patchChildren(parent, next);
  if (!hadFocus || parent.contains(document.activeElement)) return;
  // The focused control was removed. Tab continues from its container.
  parent.tabIndex = Math.max(-1, parent.tabIndex);
  parent.focus({ preventScroll: true });
}
