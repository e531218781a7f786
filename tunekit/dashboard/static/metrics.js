// The importances and hypervolume of the selected trials, which only the server can compute.

import { route } from "route.js";
import { fetchJson, report } from "source.js";

// Returns a function of the trials and the selected numbers. That function returns the cached
// metrics immediately, and `onUpdate` is called when newer ones arrive.
export function createMetricsLoader(study, onUpdate) {
  let cache = {};
  let isFetching = false;

  async function fetchMetrics(cacheKey, numbers) {
    isFetching = true;
    const metrics = await fetchJson("metrics", { study }, numbers.join()).catch(() => null);
    isFetching = false;
    // A failed request is retried at the next render.
    if (!metrics?.importances) return;
    cache = { ...cacheKey, metrics };
    onUpdate();
  }

  return ({ analysis, overview, numbers: allNumbers }, numbers) => {
    if (report || !analysis || numbers.length === allNumbers.length) {
      return { all: analysis, selected: analysis, isFiltered: false, isStale: false };
    }
    // New results trigger a request only after the server has analysed them. The server throttles
    // the analysis so that it does not slow the workers.
    const where = route.get("where");
    const isStale = cache.where !== where;
    const needsFetch = isStale || cache.analysis !== analysis;
    const hasAllTrials = allNumbers.length === overview.nTrials;
    if (needsFetch && hasAllTrials && !isFetching) fetchMetrics({ where, analysis }, numbers);
    return { all: analysis, selected: cache.metrics ?? analysis, isFiltered: true, isStale };
  };
}

// Returns the note that states which trials the metrics cover.
export function describeScope({ metrics, unselected }, studyNote, selectionNote) {
  if (metrics.isStale) return "Computing for the selection…";
  if (metrics.isFiltered) return selectionNote;
  if (!unselected.length) return studyNote;
  return `${studyNote} A report cannot compute this for a selection.`;
}
