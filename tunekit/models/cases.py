"""Estimation of a trial's mean over all cases from its results on some of them.

A case's loss is the trial's mean, plus the case's effect, plus noise. The best completed trials
give the effects and the noise, so an easy or a hard subset of the cases does not bias the estimate.
"""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tunekit.core.records import Case, Record
from tunekit.history import History

_N_REFERENCES = 8
#: The degrees of freedom of the references' noise variance, against those of the trial's own.
_PRIOR_WEIGHT = 6
#: Larger losses are penalties, and would overflow when squared.
_MAX_LOSS = 1e100


class Estimate(NamedTuple):
    loss: float
    variance: float
    #: The fraction of the cases that the estimate is based on.
    fraction: float


class CaseModel:
    def __init__(self, references: Sequence[Record], sign: float) -> None:
        """Fit the model to completed trials, best first."""
        self._sign = sign
        cases = {case: None for record in references for case in record.case_values}
        values = [[r.case_values.get(case, math.nan) for case in cases] for r in references]
        losses = np.ma.masked_invalid(sign * np.array(values)).clip(-_MAX_LOSS, _MAX_LOSS)
        deviations = losses - losses.mean(axis=1, keepdims=True)
        effects, counts = deviations.mean(axis=0), losses.count(axis=0)
        total_variance = float(np.mean(deviations.compressed() ** 2))
        # With one reference, the effects and the noise cannot be told apart.
        self._noise, self._prior_weight, reliability = total_variance, 1.0, np.ones(len(cases))
        if (degrees := losses.count() - np.count_nonzero(counts) - len(references) + 1) > 0:
            noise = float(np.sum((deviations - effects).compressed() ** 2)) / degrees
            signal = max(total_variance - noise, 0)
            reliability = signal / (signal + noise / counts.clip(1) + 1e-300)
            self._noise = noise + signal * (1 - float(reliability.mean()))
            self._prior_weight = min(int(degrees), _PRIOR_WEIGHT)
        pairs = zip(cases, (effects * reliability).tolist(), strict=True)
        self._effects = {case: effect for case, effect in pairs if effect is not None}
        self.n_cases = int(losses.count(axis=1).max())
        #: The best trial's mean, on the scale of the estimates.
        self.best_loss = float((losses[0] - effects * reliability).mean())
        self._estimates: dict[int, Estimate | None] = {}

    def estimate_mean(self, case_values: Mapping[Case, float]) -> Estimate | None:
        """Return the estimate from the cases that a reference shares, or None if there are none."""
        effects, sign = self._effects, self._sign
        shared = [sign * value - effects[c] for c, value in case_values.items() if c in effects]
        residuals = np.array(shared).clip(-_MAX_LOSS, _MAX_LOSS)
        if not (count := len(residuals := residuals[~np.isnan(residuals)])):
            return None
        mean = float(residuals.mean())
        squares = self._prior_weight * self._noise + float((residuals - mean) @ (residuals - mean))
        noise, fraction = squares / (self._prior_weight + count - 1), min(1, count / self.n_cases)
        return Estimate(mean, noise / count * (1 - fraction), fraction)

    def estimate_finished(self, record: Record) -> Estimate | None:
        if record.uid not in self._estimates:
            self._estimates[record.uid] = self.estimate_mean(record.case_values)
        return self._estimates[record.uid]


def select_references(completed: Iterable[Record], sign: float) -> list[Record]:
    """Return the best of the `completed` trials that share cases with the last one, best first."""
    usable = [r for r in completed if r.case_values and abs(r.reports.values[-1]) < _MAX_LOSS]
    latest = usable[-1].case_values.keys() if usable else {}.keys()
    usable = [record for record in usable if not latest.isdisjoint(record.case_values)]
    return heapq.nsmallest(_N_REFERENCES, usable, key=lambda r: (not r.is_feasible, sign * r.value))


def get_case_model(history: History, completed: Iterable[Record]) -> CaseModel | None:
    """Return the model of the best of the `completed` trials, which are in finish order."""
    if not (references := select_references(completed, history.signs[0])):
        return None
    key = tuple(record.uid for record in references)
    models: dict[object, CaseModel] = history.cached(CaseModel, lambda _: {}, by_columns=False)
    if key not in models:
        if len(models) > 4:
            del models[next(iter(models))]
        models[key] = CaseModel(references, history.signs[0])
    return models[key]
