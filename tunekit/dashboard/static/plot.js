// A Plotly plot that renders only while it is in the viewport, and never during a drag.

import { createPlaceholder, h, setChildren } from "dom.js";
import { attachGestures, getDragMode } from "gestures.js";
import { waitForPointerUp } from "patch.js";
import { route } from "route.js";
import { MAX_COORDINATE } from "scales.js";
import { addConditions } from "selection.js";
import { buildUrl, failures } from "source.js";

const SERIES_COLORS = ["COMPLETE", "FAIL", "RUNNING", "INFEASIBLE", "text", "best"];
const SERIES_DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];

let plotly;

// Plotly is loaded lazily, so that the summary cards do not wait for it.
function loadPlotly() {
  plotly ??=
    window.Plotly ??
    new Promise((resolve) => {
      const onload = () => resolve(window.Plotly);
      const onerror = () => {
        plotly = undefined;
        failures.count++;
        resolve();
      };
      const script = h("script", { src: buildUrl({ get: "plotly" }), onload, onerror });
      script.nonce = document.querySelector("script[nonce]").nonce;
      document.head.append(script);
    });
  return plotly;
}

const colorCache = new Map();

// Resolves the CSS variable `name` for the current theme, because Plotly needs a literal colour.
export function getColor(name) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const key = `${name} ${document.documentElement.style.colorScheme} ${prefersDark}`;
  if (!colorCache.has(key)) {
    const probe = h("i", { style: `color: var(--${name}, var(--PRUNED))` });
    colorCache.set(key, getComputedStyle(document.body.appendChild(probe)).color);
    probe.remove();
  }
  return colorCache.get(key);
}

export const getColorScale = () => [
  [0, getColor("worst")],
  [0.55, getColor("middle")],
  [1, getColor("top")],
];

// Returns the line style of one of several named series. The first 30 are distinct.
export const getSeriesLine = (index) => ({
  color: getColor(SERIES_COLORS[index % SERIES_COLORS.length]),
  dash: SERIES_DASHES[index % SERIES_DASHES.length],
  width: 2,
});

export class Plot {
  // The total time that all plots have spent rendering.
  static renderTimeMs = 0;

  constructor(label, note = h("p.note")) {
    this.frame = h("div.plot", { role: "img", "aria-label": label });
    this.placeholder = h("div");
    this.zoomKey = `zoom:${label}`;
    this.note = note;
    this.element = h("div", {}, this.frame, this.placeholder);
    const handleIntersection = (entries) => {
      this.isInViewport = entries.at(-1).isIntersecting;
      this.drawPendingFigure();
    };
    new IntersectionObserver(handleIntersection, { rootMargin: "100px" }).observe(this.element);
    // Labels are laid out for a width, so a resize rebuilds the figure.
    new ResizeObserver(() => {
      const width = this.element.offsetWidth;
      if (width && this.width && width !== this.width) this.scheduleFigure(this.buildFigure);
    }).observe(this.element);
  }

  // `buildFigure` receives the width in pixels. It returns a placeholder message, or
  // {traces, layout, extraHeight, notes, describePoint, snapBox, getConditions}.
  scheduleFigure(buildFigure) {
    [this.buildFigure, this.isStale] = [buildFigure, true];
    this.drawPendingFigure();
  }

  async drawPendingFigure() {
    if (!this.isStale || !this.isInViewport || this.isDrawing) return;
    [this.isDrawing, this.isStale] = [true, false];
    try {
      const Plotly = await loadPlotly();
      this.width = this.element.offsetWidth;
      const figure = await this.buildFigure(this.width);
      await waitForPointerUp();
      const start = performance.now();
      if (Plotly && this.element.isConnected) await this.renderFigure(Plotly, figure);
      Plot.renderTimeMs += performance.now() - start;
    } finally {
      this.isDrawing = false;
      this.drawPendingFigure();
    }
  }

  async renderFigure(Plotly, figure) {
    this.frame.hidden = typeof figure === "string";
    setChildren(this.placeholder, this.frame.hidden && createPlaceholder(figure));
    if (this.frame.hidden) return setChildren(this.note);
    const isFirstRender = !this.frame.data;
    const fullLayout = buildThemedLayout(figure);
    const layout = applyZoom(fullLayout, route.getArray(this.zoomKey));
    const notes = [
      ...(figure.notes ?? []),
      layout !== fullLayout && "Zoomed: double-click to reset.",
    ];
    setChildren(this.note, [...new Set(notes.filter(Boolean))].join(" "));
    this.frame.style.setProperty("--extra-height", `${figure.extraHeight ?? 0}px`);
    this.frame.classList.toggle("draggable", getDragMode() !== "scroll");
    const size = { width: this.frame.offsetWidth, height: this.frame.offsetHeight };
    const traces = figure.traces.filter(({ x }) => x.length).map((t) => clampTrace(t, fullLayout));
    const config = { displayModeBar: false, doubleClick: false, showTips: false };
    await Plotly.react(this.frame, traces, { ...layout, ...size }, config);
    this.figure = figure;
    if (!isFirstRender) return;
    attachGestures(this.frame, () => this.figure, this.selectBox.bind(this));
    this.frame.on("plotly_relayout", (changes) => {
      if (!Object.keys(changes).some((key) => key.endsWith(".range[0]"))) return;
      const { zoomRevision, xaxis, yaxis } = this.frame.layout;
      route.set({ [this.zoomKey]: [zoomRevision, xaxis.range, yaxis.range] });
    });
    this.frame.on("plotly_doubleclick", () => {
      if (route.get(this.zoomKey)) route.set({ [this.zoomKey]: null });
    });
  }

  async selectBox(figure, box) {
    this.frame.ariaBusy = true;
    try {
      const conditions = await figure.getConditions(box);
      if (this.element.isConnected) addConditions(conditions);
    } catch (error) {
      setChildren(this.note, `The selection failed. ${error.message}`);
    } finally {
      this.frame.ariaBusy = false;
    }
  }
}

// A point that is very far outside its axis overflows SVG's 32-bit coordinates.
function clampTrace(trace, { xaxis, yaxis }) {
  const clampValues = (values, { type, range }) => {
    if (type === "date") return values;
    const margin = type === "linear" && range ? 1e6 * (range[1] - range[0]) : Infinity;
    const [low, high] = [(range?.[0] ?? 0) - margin, (range?.[1] ?? 0) + margin];
    const clampValue = (value) => Math.min(high, Math.max(low, value));
    return values.map((v) => (v !== null && Math.abs(v) < MAX_COORDINATE ? clampValue(v) : null));
  };
  const y = trace.yaxis === "y2" ? trace.y : clampValues(trace.y, yaxis);
  return { ...trace, x: clampValues(trace.x, xaxis), y };
}

function applyZoom(layout, [revision, xRange, yRange]) {
  if (revision !== layout.zoomRevision) return layout;
  const fixRange = (axis, range) => ({ ...axis, range, autorange: false });
  return {
    ...layout,
    xaxis: fixRange(layout.xaxis, xRange),
    yaxis: fixRange(layout.yaxis, yRange),
  };
}

function buildThemedLayout({ layout, getConditions }) {
  const canZoom = getDragMode() === "zoom" || (getDragMode() === "select" && !getConditions);
  // A hidden trace would still be selected.
  const legendClicks = getConditions ? { itemclick: false, itemdoubleclick: false } : {};
  const gridcolor = getColor("line");
  const axis = { gridcolor, zeroline: false, automargin: true, exponentformat: "e" };
  return {
    font: { family: "system-ui, sans-serif", size: 11, color: getColor("muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 44, r: 10, t: 8, b: 34 },
    showlegend: false,
    legend: { orientation: "h", y: 1, yanchor: "bottom", maxheight: 0.8, ...legendClicks },
    hovermode: false,
    dragmode: canZoom && "zoom",
    // The zoom persists until an axis changes its data or scale.
    zoomRevision: JSON.stringify([
      layout.xaxis?.dataKey,
      layout.yaxis?.dataKey,
      layout.yaxis?.type,
    ]),
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
}
