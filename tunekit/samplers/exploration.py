"""Model-free sampling: the initial design, and exploration of non-incumbent branches."""

import math
from functools import lru_cache
from zlib import crc32

import numpy as np

from tunekit.history import Array, History, Status, rank_rows
from tunekit.samplers.base import Proposal
from tunekit.samplers.context import SamplingContext

_MAX_SOURCE_STARTS = 3
_N_COST_CANDIDATES = 16
_N_BRANCH_DRAWS = 24
_N_RECENT_RESULTS = 50


def sample_initial_design(context: SamplingContext, n_strata: int, coverage: float) -> Proposal:
    """Propose the warm-start points, then the centre of the space, then Latin hypercubes.

    The first hypercube spans the fraction `coverage` of each range, centred on the best starting
    point. The model explores the bounds later.
    """
    if context.n_rejections:
        return context.propose_untried(context.sample_uniform(1))
    starts, is_ordered = _list_starting_points(context.history), context.space.is_ordered
    block, position = divmod(context.number - len(starts), n_strata)
    points = _sample_hypercube_row(context, max(0, block + 1), position, n_strata)
    if block < 0:
        start = starts[context.number]
        points = np.where(np.isnan(start), np.where(is_ordered, 0.5, points), start)
    elif context.is_cost_aware:  # For the first model, cheap trials are just as informative.
        points = np.concatenate([points, context.rng.random((_N_COST_CANDIDATES, context.width))])
    if block == 0:
        points = _shrink_toward(context, points, _select_best_start(context, starts), coverage)
    points = context.repair_points(points)
    order = np.argsort(np.zeros(len(points)) + context.compute_cost_penalty(points), kind="stable")
    return context.propose_untried(points[order])


def sample_around_best(context: SamplingContext, n_strata: int, coverage: float) -> Proposal:
    """Propose a point of a Latin hypercube that is centred on the best result."""
    results = context.results
    best = results.points[rank_rows(results, np.arange(len(results)))[0]]
    points = _sample_hypercube_row(context, 0, context.number % n_strata, n_strata)
    points = _shrink_toward(context, points, best, coverage)
    return context.propose_untried(context.repair_points(points))


def _sample_hypercube_row(context: SamplingContext, block: int, row: int, n_strata: int) -> Array:
    seed, params = context.history.seed, context.space.params
    strata = np.array([_shuffle_strata(seed, block, p.name, n_strata)[row] for p in params])
    return np.asarray((strata + context.rng.random(context.width)) / n_strata)[None]


def _shrink_toward(
    context: SamplingContext, points: Array, centre: Array, coverage: float
) -> Array:
    centre = np.nan_to_num(centre, nan=0.5).clip(coverage / 3, 1 - coverage / 3)
    return np.where(context.space.is_ordered, centre + coverage * (points - 0.5), points)


def is_warm_start(context: SamplingContext) -> bool:
    """Return whether the trial's point is a source study's best point."""
    index = context.number - bool(context.history.defaults)
    return 0 <= index < min(len(context.history.sources), _MAX_SOURCE_STARTS)


def _list_starting_points(history: History) -> list[Array]:
    """Return the defaults, the source studies' best points and the centre; NaN where unset."""
    initial_values = [history.defaults] if history.defaults else []
    initial_values += [source.params[0] for source in history.sources[:_MAX_SOURCE_STARTS]]
    return [history.columns.encode_values(values).clip(0, 1) for values in [*initial_values, {}]]


def _select_best_start(context: SamplingContext, starts: list[Array]) -> Array:
    results = context.results
    rows = [row for row, record in enumerate(results.records) if record.number < len(starts)]
    if len(starts) == 1 or not rows:
        return starts[0]
    return starts[results.records[int(rank_rows(results, np.array(rows))[0])].number]


@lru_cache(maxsize=4096)
def _shuffle_strata(seed: int, block: int, name: str, n_strata: int) -> list[int]:
    # Seeded by name, because parameters are discovered one at a time and in any order.
    rng = np.random.default_rng([seed, block, crc32(ascii(name).encode())])
    strata: list[int] = rng.permutation(n_strata).tolist()
    return strata


def explore_branch(context: SamplingContext, incumbent_row: int) -> Array:
    """Return a random point in the non-incumbent branch most likely to overtake the incumbent.

    A branch with poor early results may contain the optimum, which only sampling it can reveal.
    """
    branches, results = context.space.branches, context.results
    points = {branches.get_branch_key(p): p for p in context.sample_uniform(_N_BRANCH_DRAWS)}
    if len(points) > 1:
        points.pop(branches.get_branch_key(results.points[incumbent_row]), None)

    def compute_deficit(key: bytes) -> float:
        """Return (1 + the branch's gap to the incumbent in standard deviations) * sqrt(trials)."""
        rows = branches.rows.get(key, [])
        latest = np.array(rows[-_N_RECENT_RESULTS:], dtype=np.intp)
        scores = results.scores[latest[results.statuses[latest] == Status.FEASIBLE]]
        if len(scores) < 3:
            return len(rows) - 3
        with np.errstate(all="ignore"):
            z_score = (scores.min() - results.scores[incumbent_row]) / scores.std()
        return (1 + float(np.nan_to_num(z_score, nan=99).clip(0, 99))) * math.sqrt(len(rows))

    return np.asarray(points[min(points, key=compute_deficit)])
