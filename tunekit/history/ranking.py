"""Ranking of results across trial states, constraints and multiple objectives."""

from collections.abc import Sequence

import numpy as np

from tunekit.history.results import Results, Status
from tunekit.history.scale import Array, Indices


def rank_rows(results: Results, rows: Indices) -> Indices:
    """Return `rows` sorted best first. Pruned trials are ordered by descending last step.

    With multiple objectives, feasible trials are ordered by Pareto rank, then by crowding distance.
    """
    statuses, scores = results.statuses[rows], results.scores[rows]
    if results.losses.shape[1] > 1 and (is_feasible := statuses == Status.FEASIBLE).any():
        scores[is_feasible] = _compute_pareto_scores(results.losses[rows[is_feasible]])
    return rows[np.lexsort((scores, -results.pruned_steps[rows], statuses))]


def _compute_pareto_scores(losses: Array) -> Array:
    import moocore

    losses = losses.clip(-1e307, 1e307)
    ranks = moocore.pareto_rank(losses)
    crowding = np.zeros(len(losses))  # Deb's crowding distance, for all fronts at once.
    for loss in losses.T:
        order = np.lexsort((loss, ranks))
        values, fronts = loss[order], ranks[order]
        firsts, lasts = fronts.searchsorted(fronts), fronts.searchsorted(fronts, "right") - 1
        spans = values[lasts] - values[firsts]
        gaps = np.full(len(loss), np.inf)
        inner = np.flatnonzero(fronts[:-2] == fronts[2:]) + 1
        gaps[inner] = (values[inner + 1] - values[inner - 1]) / np.maximum(spans[inner], 5e-324)
        crowding[order] += gaps
    return np.asarray(ranks + 1 / (2 + crowding))


class EliteSet:
    """The best `size` rows of a growing list, updated in constant time per row.

    Rows are merged in complete blocks, so the result does not depend on when they were added.
    """

    def __init__(self, size: int, block: int) -> None:
        #: Best first.
        self.rows: Indices = np.empty(0, dtype=np.intp)
        self.n_merged = 0
        self._size, self._block = size, block

    def merge_rows(self, results: Results, rows: Sequence[int]) -> None:
        while self.n_merged + self._block <= len(rows):
            block = rows[self.n_merged : self.n_merged + self._block]
            self.rows = rank_rows(results, np.concatenate([self.rows, block]))[: self._size]
            self.n_merged += self._block


class TrainingSubset:
    """A bounded subset of results for model fitting, so that sampling time stays constant.

    It contains the best rows, `n_latest` to `2 * n_latest` recent rows, and a sample of older rows.
    """

    def __init__(self, n_best: int, n_latest: int, n_older: int) -> None:
        self._elite = EliteSet(n_best, n_latest)
        self._n_latest, self._n_older = n_latest, n_older
        self._merged: Indices = np.empty(0, dtype=np.intp)

    def select_rows(self, results: Results, rows: Sequence[int]) -> Indices:
        """Return the subset of `rows`, best first. `rows` must be append-only across calls."""
        n_previous = self._elite.n_merged
        self._elite.merge_rows(results, rows)
        merged = self._elite.n_merged
        if merged > n_previous:
            split = merged - self._n_latest
            older = rows[: split : max(1, -(-split // self._n_older))]
            selected = {*self._elite.rows.tolist(), *older, *rows[split:merged]}
            self._merged = np.array(sorted(selected))
        newest = np.array(rows[merged:], dtype=np.intp)
        return rank_rows(results, np.concatenate([self._merged, newest]))


def get_refit_count(n_results: int, divisor: int = 10) -> int:
    """Return the result count at the last refit, given a refit at each growth of 1 / `divisor`.

    Refitting at fixed counts makes a model a deterministic function of the history.
    """
    count = 0
    while (next_count := count + 1 + count // divisor) <= n_results:
        count = next_count
    return count
