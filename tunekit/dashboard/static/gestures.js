// Hover, click and box selection in a plot. Plotly's own hit test prefers the smallest marker to
// the topmost one, and its selection box cannot snap to an axis or a category.

import { h, setChildren } from "dom.js";
import { route } from "route.js";

// Distances in pixels.
const MIN_DRAG = 5;
const MAX_HOVER_DISTANCE = 10;

export function getDragMode() {
  const isMobile = matchMedia("(pointer: coarse), (width < 700px)").matches;
  return route.get("drag") ?? (isMobile ? "scroll" : "select");
}

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

// Returns the distance from `point` to a segment, and whether its end is nearer than its start.
function measureSegment([x, y], [x0, y0], [x1, y1]) {
  const [dx, dy] = [x1 - x0, y1 - y0];
  const fraction = clamp(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy) || 0, 0, 1);
  return [Math.hypot(x0 + fraction * dx - x, y0 + fraction * dy - y), fraction > 0.5];
}

// Returns the index of the point of `trace` nearest to `pointer`, and the gap to its drawn shape.
function findNearestPoint(trace, layout, pointer) {
  const yAxis = trace.yaxis === "y2" ? layout.yaxis2 : layout.yaxis;
  const pixels = trace.x.map((x, i) => [layout.xaxis.d2p(x), yAxis.d2p(trace.y[i])]);
  const [hasLines, isStepped] = [trace.mode.includes("lines"), trace.line?.shape === "hv"];
  let [index, minDistance] = [-1, Infinity];
  pixels.forEach((start, i) => {
    const next = hasLines && pixels[i + 1]?.every(Number.isFinite) ? pixels[i + 1] : start;
    const end = isStepped ? [next[0], start[1]] : next;
    const [distance, isNearEnd] = measureSegment(pointer, start, end);
    if (distance <= minDistance) [index, minDistance] = [i + (isNearEnd && !isStepped), distance];
  });
  const radius = hasLines ? (trace.line.width ?? 2) / 2 : 0.55 * trace.marker.size;
  return { trace, index, gap: Math.max(0, minDistance - radius) };
}

// Returns the topmost point under `pointer`, or else the nearest one.
function findTarget(frame, pointer) {
  let target = { gap: MAX_HOVER_DISTANCE };
  for (const trace of frame.data) {
    if (trace.hoverinfo === "skip" || trace.visible === "legendonly") continue;
    const candidate = findNearestPoint(trace, frame._fullLayout, pointer);
    if (candidate.gap <= target.gap) target = candidate;
  }
  if (!target.trace) return null;
  const { trace, index } = target;
  return { trace, number: trace.customdata?.[index], x: trace.x[index], y: trace.y[index] };
}

// Returns the dragged ranges in data coordinates, after the figure's `snapBox`.
function buildBox({ xaxis, yaxis }, figure, start, end) {
  const [x, y] = [xaxis, yaxis].map((axis, i) =>
    [start[i], end[i]]
      .map((pixel) => axis.p2c(clamp(pixel, 0, axis._length)))
      .sort((a, b) => a - b),
  );
  const [isThinX, isThinY] = [0, 1].map((i) => Math.abs(start[i] - end[i]) < MIN_DRAG);
  const bottomMargin = yaxis._length - Math.max(start[1], end[1]);
  const box = { x, y, isThinX, isThinY, bottomFraction: bottomMargin / yaxis._length };
  return { ...box, ...figure.snapBox?.(box) };
}

function drawBox(element, { xaxis, yaxis }, box) {
  const getExtent = (axis, range, unboundedPixels) => {
    const [low, high] = range
      .map((value, i) => (Number.isFinite(value) ? axis.c2p(value) : unboundedPixels[i]))
      .map((pixel) => clamp(pixel, 0, axis._length))
      .sort((a, b) => a - b);
    return [`${axis._offset + low}px`, `${high - low}px`];
  };
  const [left, width] = getExtent(xaxis, box.x, [0, Infinity]);
  const [top, height] = getExtent(yaxis, box.y, [Infinity, 0]);
  Object.assign(element.style, { left, width, top, height });
}

// `getFigure` returns the drawn figure. `onSelect` receives it and the dragged box.
export function attachGestures(frame, getFigure, onSelect) {
  const tooltip = h("div.hovertext", { hidden: "" });
  const brush = h("div.brush", { hidden: "" });
  frame.append(tooltip, brush);

  function getPointer({ clientX, clientY }) {
    const [{ left, top }, { xaxis, yaxis }] = [frame.getBoundingClientRect(), frame._fullLayout];
    return [clientX - left - xaxis._offset, clientY - top - yaxis._offset];
  }

  function isInPlotArea([x, y]) {
    const { xaxis, yaxis } = frame._fullLayout;
    return x === clamp(x, -4, xaxis._length + 4) && y === clamp(y, -4, yaxis._length + 4);
  }

  function showTooltip(event) {
    const pointer = getPointer(event);
    const target = !event.buttons && isInPlotArea(pointer) && findTarget(frame, pointer);
    tooltip.hidden = !target;
    frame.classList.toggle("clickable", Number.isInteger(target?.number));
    if (!target) return;
    setChildren(tooltip, getFigure().describePoint(target).join("\n"));
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const left = clamp(event.clientX + 14, 0, document.documentElement.clientWidth - width);
    const top = event.clientY > height + 14 ? event.clientY - height - 14 : event.clientY + 20;
    Object.assign(tooltip.style, { left: `${left}px`, top: `${top}px` });
  }

  function trackPress(press) {
    const [figure, start] = [getFigure(), getPointer(press)];
    if (press.button || !press.isPrimary || !isInPlotArea(start)) return;
    const canSelect = getDragMode() === "select" && figure.getConditions;
    const controller = new AbortController();
    let box;
    const handleEvent = (event) => {
      const end = frame._fullLayout && getPointer(event);
      if (end && (box || Math.hypot(end[0] - start[0], end[1] - start[1]) >= MIN_DRAG))
        box = buildBox(frame._fullLayout, figure, start, end);
      brush.hidden = !(end && box && canSelect && event.type === "pointermove");
      if (!brush.hidden) drawBox(brush, frame._fullLayout, box);
      if (event.type === "pointermove") return;
      controller.abort();
      if (!end || event.type === "pointercancel") return;
      if (box) return canSelect && onSelect(figure, box);
      const number = findTarget(frame, start)?.number;
      if (!Number.isInteger(number)) return;
      // The click that follows a tap would reach the dialog.
      if (event.pointerType === "touch")
        frame.addEventListener("touchend", (touch) => touch.preventDefault(), { once: true });
      route.set({ trial: number });
    };
    tooltip.hidden = true;
    for (const type of ["pointermove", "pointerup", "pointercancel"])
      addEventListener(type, handleEvent, { signal: controller.signal });
  }

  frame.onpointermove = showTooltip;
  frame.onpointerdown = trackPress;
  frame.onpointerleave = () => tooltip.toggleAttribute("hidden", true);
}
