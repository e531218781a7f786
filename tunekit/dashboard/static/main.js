// Entry point. Renders the page for the current URL and polls for updates.

import { h, setChildren } from "dom.js";
import { formatTime } from "format.js";
import { buildStudyHref, route } from "route.js";
import { fetchJson, report } from "source.js";
import { createStudyListPage } from "studies.js";
import { createStudyPage } from "study.js";

const [statusLabel, errorBanner, main] = ["#status", "#error", "main"].map((selector) =>
  document.querySelector(selector),
);
let current;

function showPage() {
  // Selected text defers rendering, which only a background update should do.
  if (!getSelection().isCollapsed) getSelection().removeAllRanges();
  const name = report?.changes.overview.name ?? route.get("study");
  if (current?.name === name) return current.page.drawPage();
  document.querySelector("dialog").close();
  for (const plot of document.querySelectorAll(".js-plotly-plot")) window.Plotly.purge(plot);
  current = { name, page: name === null ? createStudyListPage() : createStudyPage(name) };
  document.title = `${name ?? "Studies"} · tunekit`;
  const breadcrumb = name !== null &&
    !report && [h("a", { href: "#all" }, "Studies"), h("span.muted", {}, "/")];
  setChildren(document.querySelector("nav"), breadcrumb, h("h1", {}, name ?? "tunekit"));
  main.replaceChildren(...current.page.elements);
  pollForUpdates(current);
}

async function pollForUpdates(target) {
  let result;
  try {
    result = await target.page.refreshData();
    result.error &&= `Cannot read the database. ${result.error}`;
  } catch (error) {
    if (report) throw error;
    result = { error: `The dashboard server is not responding. ${error.message}`, delayMs: 2000 };
  }
  if (target !== current) return;
  const { error, status, delayMs } = result;
  errorBanner.hidden = !error;
  setChildren(errorBanner, error && `${error} Showing the last data read. Retrying automatically.`);
  if (report) return setChildren(statusLabel, `Report created ${formatTime(report.createdAt)}`);
  setChildren(statusLabel, status || (error ? "Not live" : "● Live"));
  // A hidden tab gets no animation frames, so it stops polling.
  const pollAgain = () => target === current && pollForUpdates(target);
  setTimeout(() => requestAnimationFrame(pollAgain), delayMs);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => current.page.drawPage();
document.getElementById("theme").onclick = () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches;
  style.colorScheme = isDark ? "light" : "dark";
  current.page.drawPage();
};

if (!report && !location.hash) {
  const { studies } = await fetchJson("names").catch(() => ({ studies: [] }));
  if (studies.length === 1) history.replaceState(null, "", buildStudyHref(studies[0].name));
}
addEventListener("hashchange", showPage);
showPage();
