"""Grid search."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, ClassVar

from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.core.records import DISCARDED, WAITING
from tunekit.distributions import CategoricalDistribution
from tunekit.exceptions import SearchExhausted
from tunekit.history import History, TrialView
from tunekit.samplers.base import Proposal, SeededSampler
from tunekit.utils.validation import suggest_similar_name

Grid = Mapping[str, Iterable[Any]]


@dataclass(frozen=True)
class GridSampler(SeededSampler):
    """Runs each combination of values exactly once, in a shuffled order.

    Args:
        search_space: A dict of lists, or a list of such dicts for separate grids.
        seed: The random seed. Overrides the study's seed.

    Examples:
        >>> import tunekit
        >>> study = tunekit.create_study(sampler=tunekit.samplers.GridSampler({"n": [1, 2, 3]}))
        >>> study.optimize(lambda trial: trial.suggest_int("n", 1, 9))
        >>> sorted(trial.value for trial in study.trials)
        [1.0, 2.0, 3.0]
    """

    search_space: Grid | Sequence[Grid] = field(hash=False)
    is_exhaustive: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        space = self.search_space
        grids = [_validate_grid(g) for g in ([space] if isinstance(space, Mapping) else space)]
        if not grids or not all(grids):
            raise ValueError(f"search_space must not be empty; got search_space={space!r}.")
        object.__setattr__(self, "search_space", grids)

    def assign(self, queued: Mapping[str, Any], history: History) -> Mapping[str, Any]:
        traversal = history.cached(self, lambda h: _GridTraversal(self, h.seed), by_columns=False)
        traversal.add_history(history)
        return traversal.complete_point(queued) if queued else traversal.get_next_point()

    def assign_with(
        self, fixed: Mapping[str, Any], queued: Mapping[str, Any], history: History
    ) -> Mapping[str, Any]:
        grids: Any = self.search_space
        narrowed = [{n: [fixed[n]] if n in fixed else v for n, v in g.items()} for g in grids]
        return GridSampler(narrowed).assign(queued, history)

    def sample(self, param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
        point = history.records[trial.number].presets
        if param.name in point:
            raise ValueError(f"Grid value {param.name}={point[param.name]!r} is not in {param}.")
        raise ValueError(
            f"The objective requested {param.name!r}, which is not in the grid point {point}."
            + suggest_similar_name(param.name, point)
        )


def _validate_grid(grid: Grid) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping):
        raise TypeError(f"Each grid in search_space must be a dict of lists; got {grid!r}.")
    unique_values = {}
    for name, values in grid.items():
        try:
            axis = CategoricalDistribution(values)
        except (TypeError, ValueError) as error:
            raise type(error)(f"Invalid search_space[{name!r}]={values!r}: {error}") from None
        unique_values[name] = [v for i, v in enumerate(axis.choices) if axis.encode(v) == i]
    return unique_values


class _IndexedGrid:
    """Maps between a grid's points and their indices without materialising the points."""

    def __init__(self, grid: Grid) -> None:
        self.axes = {name: CategoricalDistribution(values) for name, values in grid.items()}
        self.size = math.prod(len(axis.choices) for axis in self.axes.values())
        self.used: set[int] = set()
        self.rejected: set[int] = set()

    def get_point(self, index: int) -> dict[str, Any]:
        point = {}
        for name, axis in reversed(self.axes.items()):
            index, position = divmod(index, len(axis.choices))
            point[name] = axis.nth(position)
        return point

    def find_index(self, point: Mapping[str, Any]) -> int | None:
        if point.keys() != self.axes.keys():
            return None
        index = 0
        try:
            for name, axis in self.axes.items():
                index = index * len(axis.choices) + axis.encode(point[name])
        except ValueError:
            return None
        return index

    def iterate_matching_points(self, fixed: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        lists = [[fixed[name]] if name in fixed else a.choices for name, a in self.axes.items()]
        return (dict(zip(self.axes, values, strict=True)) for values in product(*lists))


class _GridTraversal:
    """Iterates over the grids' points, skipping those that a trial has used."""

    def __init__(self, sampler: GridSampler, seed: int) -> None:
        self._grids = [_IndexedGrid(grid) for grid in sampler.search_space]  # type: ignore[arg-type]
        self._size = sum(grid.size for grid in self._grids)
        # A coprime stride near size / golden ratio visits every index once, with low discrepancy.
        self._start, self._stride = seed, self._size * 618_034 // 1_000_000
        while math.gcd(self._stride, self._size) != 1:
            self._stride += 1
        self._n_visited = 0
        self._n_read = self._n_finished_read = self._n_rejections_read = 0

    def add_history(self, history: History) -> None:
        # A trial gets its point when it starts, and a new one if `require` rejects that point.
        changed = *history.under_way, *history.finished[self._n_finished_read :]
        records = history.records
        for record in (*records[self._n_read :], *changed):
            is_queued = record.state is WAITING and record.start_time is None
            if record.state is not DISCARDED and record.repeat_of is None:
                # A queued trial that specifies a complete point reserves it.
                self._mark_used(record.presets if is_queued else record.assigned or record.params)
        new_rejections = history.rejections[self._n_rejections_read :]
        for rejection in (*new_rejections, *history.unsettled_rejections):
            self._mark_used(rejection.assigned, is_rejected=True)
        self._n_read, self._n_finished_read = len(records), len(history.finished)
        self._n_rejections_read = len(history.rejections)

    def _mark_used(self, point: Mapping[str, Any], is_rejected: bool = False) -> None:
        for grid in self._grids:
            if (index := grid.find_index(point)) is not None:
                grid.used.add(index)
                if is_rejected:
                    grid.rejected.add(index)

    def get_next_point(self) -> dict[str, Any]:
        while self._n_visited < self._size:
            index = (self._start + self._n_visited * self._stride) % self._size
            for grid in self._grids:
                if index < grid.size:
                    break
                index -= grid.size
            if index not in grid.used:
                return grid.get_point(index)
            self._n_visited += 1
        raise SearchExhausted("Every point of the grid has been tried.")

    def complete_point(self, queued: Mapping[str, Any]) -> dict[str, Any]:
        """Return a point with the `queued` values, preferring an untried one."""

        def count_mismatches(grid: _IndexedGrid) -> tuple[int, int]:
            matches = [
                name in grid.axes and grid.axes[name].contains(v) for name, v in queued.items()
            ]
            return matches.count(False), len(grid.axes)

        grids = sorted(self._grids, key=count_mismatches)
        closest = [g for g in grids if count_mismatches(g)[0] == count_mismatches(grids[0])[0]]
        for may_repeat in (False, True):
            for grid in closest:
                for point in grid.iterate_matching_points(queued):
                    if grid.find_index(point) not in (grid.rejected if may_repeat else grid.used):
                        return point
        return next(grids[0].iterate_matching_points(queued))
