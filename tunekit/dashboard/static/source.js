// Data access: from the server, or from the embedded data if the page is a static report.

import { waitForPointerUp } from "patch.js";

const CURVES_PER_REQUEST = 500;

// A view that was drawn before the latest failed request may be incomplete.
export const failures = { count: 0 };

export const report = JSON.parse(document.getElementById("report").textContent);

export function buildUrl(query) {
  const url = new URL(location.href);
  url.hash = "";
  for (const [key, value] of Object.entries(query)) url.searchParams.set(key, value);
  return url;
}

export async function fetchJson(resource, query = {}, body = undefined) {
  const options = { method: body === undefined ? "GET" : "POST", body };
  const signal = AbortSignal.timeout(30_000);
  try {
    const response = await fetch(buildUrl({ get: resource, ...query }), { ...options, signal });
    if (!response.ok) throw new Error(await response.text());
    return await response.json();
  } catch (error) {
    failures.count++;
    throw error;
  } finally {
    await waitForPointerUp(); // Every caller renders the outcome.
  }
}

export async function fetchTrialDetail(study, number) {
  if (report) return report.details[number] ?? null;
  const detail = await fetchJson("trial", { study, trials: number });
  return detail?.isMissing ? null : detail;
}

// Yields [number, curve] pairs. The curve is undefined if it is not available.
export async function* iterateCurves(study, numbers, metric) {
  for (let start = 0; start < numbers.length; start += CURVES_PER_REQUEST) {
    const trials = numbers.slice(start, start + CURVES_PER_REQUEST);
    const curves = report ? null : await fetchJson("curves", { study, trials, metric });
    yield* trials.map((n) => [n, report ? report.details[n]?.curves[metric] : curves[n]]);
  }
}

export const getCurrentTime = () => report?.createdAt ?? Date.now() / 1000;
