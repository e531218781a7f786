// The choice of the trials to draw. Selection always uses all trials.
// The sampling matches analysis/plot_data.py, and a browser test compares the two.

import { formatCount, formatInteger } from "format.js";

export const GOLDEN_RATIO = 0.618034;

// Returns one item from each of `maxCount` buckets. The offset varies to avoid aliasing.
export function sampleEvenly(items, maxCount) {
  if (items.length <= maxCount) return items;
  return Array.from({ length: maxCount }, (_, i) => {
    const [start, end] = [i, i + 1].map((bound) => Math.floor((bound * items.length) / maxCount));
    return items[start + Math.floor(((i * GOLDEN_RATIO) % 1) * (end - start))];
  });
}

// Each group has an equal quota. Larger groups share what smaller ones do not use.
function sampleByGroup(items, getGroup, maxCount) {
  const groups = [...Map.groupBy(items, getGroup).values()].sort((a, b) => a.length - b.length);
  const sample = [];
  for (const [i, group] of groups.entries())
    sample.push(
      ...sampleEvenly(group, Math.floor((maxCount - sample.length) / (groups.length - i))),
    );
  return sample;
}

// Returns about `maxCount` of `numbers`, in order: some of each state, the best, and `required`.
export function downsampleTrials(view, numbers, maxCount, required = []) {
  if (numbers.length <= maxCount) return { sample: numbers };
  const top = view.getRanked().slice(0, maxCount / 10);
  const others = sampleByGroup(numbers, view.getState, maxCount - top.length);
  const kept = new Set([...others, ...top, ...required, view.confirmed?.number, numbers.at(-1)]);
  const sample = numbers.filter((n) => kept.has(n));
  const counts = `${formatInteger(sample.length)} of ${formatCount(numbers.length)}`;
  return { sample, note: `Showing ${counts}, the best included. Select a subset to see more.` };
}
