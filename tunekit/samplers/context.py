"""The state of one sampler call, and the conversion of raw candidates to a valid proposal.

Points are arrays of unit coordinates with shape (n_points, width). NaN marks an inactive parameter.
"""

import math
import operator
from typing import Any

import numpy as np
from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.history import Array, EncodedSpace, History, Mask, Status, TrialView
from tunekit.models.rejection import RejectionModel
from tunekit.samplers.base import Proposal

_COST_WEIGHT = 1.2
#: After this many results, one trial per interval ignores the cost.
_MIN_RESULTS_TO_IGNORE_COST, _COST_IGNORE_INTERVAL = 30, 7
_MAX_RANDOM_VALUES = 4_000_000
#: Cap on the rejections that count toward the sample size of the search for an untried point.
_MAX_COUNTED_REJECTIONS = 5000
#: Distance kept from the bounds, which are often invalid (dropout=1). Representable in float32.
_BOUND_MARGIN = 1e-6
#: Rejections are cheap, so a trial's first draw avoids only points very close to a rejected one.
_FIRST_DISTANCE_RATIO, _DISTANCE_RATIO_STEP = 0.5, 0.1


class SamplingContext:
    def __init__(self, param: Param, trial: TrialView, history: History, rng: Generator) -> None:
        self.history = history
        self.number = trial.number
        self.rng = rng
        self.fidelity = trial.fidelity
        self.n_rejections = trial.n_rejections
        self._rejection_model: RejectionModel | None = None
        if history.rejections or trial.rejections:
            self._rejection_model = RejectionModel(history, trial.rejections)
        #: Durations are ignored without a budget or declared costs, so seeded studies reproduce.
        self.is_cost_aware = trial.is_budgeted or history.has_set_costs
        self.space = EncodedSpace.from_history(history)
        self.results = history.results
        self.pending = self.space.get_pending_points(history, trial.number)
        self.width = len(self.space.params)
        columns = history.columns
        self._fixed_columns = [columns.get_index(p) for p in trial.codes]
        self._fixed_units = [min(unit, 1) if unit > 0 else 0 for unit in trial.settled.values()]
        self._branch: Array | None = None
        self._cost_model: Any = None
        #: The columns that this trial is known to request.
        self._is_requested = np.zeros(self.width, dtype=bool)
        self._is_requested[[*self._fixed_columns, columns.get_index(param)]] = True
        #: Columns for other ranges of the same names, which the trial therefore does not request.
        names = [p.name for p in (param, *trial.codes)]
        self._excluded_columns = [
            c for n in names for c in columns.get_indexes(n) if not self._is_requested[c]
        ]

    def compute_cost_penalty(self, points: Array) -> Array | float:
        """Return the term to subtract from each log gain to get the log gain per unit cost."""
        # Some trials ignore the cost, so that an optimum at the highest cost is still found.
        can_ignore = len(self.results) > _MIN_RESULTS_TO_IGNORE_COST
        if not self.is_cost_aware or (can_ignore and self.number % _COST_IGNORE_INTERVAL == 0):
            return 0.0
        from tunekit.models.cost import CostModel

        self._cost_model = self._cost_model or CostModel.from_history(self.history)
        return np.asarray(_COST_WEIGHT * self._cost_model.predict_log_cost(points))

    def predict_rejected(self, points: Array) -> Mask:
        """Predict whether `require` rejects each of the repaired `points`."""
        if self._rejection_model is None:
            return np.zeros(len(points), dtype=bool)
        distance_ratio = min(1, _FIRST_DISTANCE_RATIO + _DISTANCE_RATIO_STEP * self.n_rejections)
        return self._rejection_model.predict_rejected(points, distance_ratio)

    def is_tried(self, points: Array) -> list[bool]:
        """Return whether each point has run. A full run may repeat a low-fidelity one."""
        is_tried = self.space.is_tried(points)
        if self.fidelity == 1:
            return is_tried
        return [
            *map(operator.or_, is_tried, self.space.is_tried_at_low_fidelity(points), strict=True)
        ]

    def is_excluded(self, points: Array) -> list[bool]:
        """Return whether each point is finished, running, or known to be rejected."""
        is_tried = self.is_tried(points)
        if self._rejection_model is None:
            return is_tried
        is_excluded: list[bool] = (self._rejection_model.is_rejected(points) | is_tried).tolist()
        return is_excluded

    def restrict_to_branch(self, branch: Array) -> None:
        """Make later `repair_points` calls move points into the branch of the point `branch`."""
        self._branch = branch

    def snap_points(self, points: Array) -> Array:
        """Clip `points`, apply the trial's existing values and round to the grid, in place."""
        np.minimum(np.maximum(points, _BOUND_MARGIN, out=points), 1 - _BOUND_MARGIN, out=points)
        if self._fixed_units:
            points[:, self._fixed_columns] = self._fixed_units
        self.space.scale.snap_points(points)
        return points

    def repair_points(self, points: Array) -> Array:
        """Apply `snap_points` and set each point's inactive parameters to NaN, in place."""
        branches = self.space.branches
        self.snap_points(points)
        if self._branch is not None:
            is_inactive, masked = np.isnan(self._branch), points.copy()
            branches.mask_inactive(masked, self._is_requested)
            outside_rows = np.flatnonzero((np.isnan(masked) != is_inactive).any(axis=1))
            switches = branches.parent_columns[~is_inactive[branches.parent_columns]]
            points[outside_rows[:, None], switches] = self._branch[switches]
        branches.mask_inactive(points, self._is_requested)
        if self._excluded_columns:
            points[:, self._excluded_columns] = np.nan
        return points

    def sample_uniform(self, count: int) -> Array:
        return self.repair_points(self.rng.random((count, self.width)))

    def fill_inactive(self, points: Array) -> Array:
        """Return a copy of `points` with random values in place of NaN."""
        is_inactive = np.isnan(points)
        if not is_inactive.any():
            return points.copy()
        random_points = self.rng.random(points.shape)
        self.space.scale.snap_points(random_points)
        return np.where(is_inactive, random_points, points)

    def propose_untried(self, candidates: Array) -> Proposal:
        """Propose the first untried repaired candidate, or else the nearest untried point found."""
        candidates = self._insert_new_choice(candidates)
        if self._rejection_model:
            candidates = candidates[self.predict_rejected(candidates).argsort(kind="stable")]
        is_excluded = self.is_excluded(candidates[:1])
        if is_excluded[0]:  # Rare, so the other candidates are checked lazily.
            is_excluded = self.is_excluded(candidates)
        if all(is_excluded):
            return self.to_proposal(self._find_nearest_untried(candidates[0]))
        return self.to_proposal(candidates[is_excluded.index(False)])

    def to_proposal(self, point: Array) -> Proposal:
        pairs = zip(self.space.params, point.tolist(), strict=True)
        return {param: unit for param, unit in pairs if not math.isnan(unit)}

    def _insert_new_choice(self, candidates: Array) -> Array:
        """Force a newly added choice into `candidates`: without results, no model would pick it."""
        for column, unit in self.space.new_choices:
            is_free = column not in self._fixed_columns and not np.isnan(candidates[0, column])
            is_free &= not self.n_rejections  # The choice may be what `require` rejected.
            if is_free and not np.isclose(self.pending[:, column], unit).any():
                self._branch, candidates = None, self.fill_inactive(candidates)
                candidates[:, column] = unit
                return self.repair_points(candidates)
        return candidates

    def _find_nearest_untried(self, requested: Array) -> Array:
        space, self._branch = self.space, None  # The branch may be exhausted.
        log_size = np.log(space.sizes).sum()
        is_exhausted = space.branches.is_flat and log_size < math.log(space.n_tried + 0.5)
        n_rejected = min(len(self.history.rejections) + self.n_rejections, _MAX_COUNTED_REJECTIONS)
        # This sample size misses the last untried point with a probability of about 1e-7.
        max_count = min(32 * (space.n_tried + n_rejected) + 256, _MAX_RANDOM_VALUES // self.width)
        count = 0
        while count < max_count and not is_exhausted:
            count = min(max(64, 8 * count), max_count)
            points = self.repair_points(self._sample_uniform_values(count))
            untried = points[np.logical_not(self.is_excluded(points))]
            if len(untried):
                return _select_nearest(untried, requested, self.predict_rejected(untried))
        # No untried point remains, so retry a failed one: its cause may have been fixed.
        if rows := list(space.failed_once.values()):
            failure = self.results.points[[self.rng.choice(rows)]]
            return np.asarray(self.repair_points(self.fill_inactive(failure))[0])
        valid = self.results.points[self.results.statuses != Status.FAILED]
        if self._rejection_model and len(valid := np.concatenate([valid, self.pending])):
            valid = self.repair_points(self.fill_inactive(valid))
            return _select_nearest(valid, requested, self._rejection_model.is_rejected(valid))
        return requested

    def _sample_uniform_values(self, count: int) -> Array:
        """Sample points uniformly over each discrete parameter's values, even on a log scale."""
        points = self.rng.random((count, self.width))
        for column, param in enumerate(self.space.params):
            _, span, is_log, gap = param.distribution.axis
            if is_log and gap:
                points[:, column] = np.log1p(points[:, column] * math.expm1(span)) / span
        return points


def _select_nearest(points: Array, target: Array, is_rejected: Mask) -> Array:
    """Return the point nearest to `target`, preferring those that are not rejected."""
    distances = np.nansum((points - target) ** 2, axis=1)
    return np.asarray(points[np.lexsort((distances, is_rejected))[0]])
