"""Identification of the best candidate when results are noisy.

A Gaussian process of all results, including repeats, gives a joint posterior over the candidates'
true losses. Neighbouring results share evidence, so a single favourable run has little weight.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import special

from tunekit.analysis.candidates import Candidate
from tunekit.core.records import Record
from tunekit.history import Array, History
from tunekit.history.search_space import EncodedSpace
from tunekit.models.gp.kernel import NOISE_PRIOR, ROUGH_PRIOR, Features, HyperparameterPrior
from tunekit.models.gp.outliers import find_outliers
from tunekit.models.gp.regression import (
    GaussianProcess,
    Observations,
    fit_hyperparameters,
    single_threaded_blas,
)

_MAX_MODELLED = 150
_MAX_REPEATS = 100
#: Unlike the sampler's priors, these attribute scatter to noise instead of the rough term.
_NOISE_PRIOR, _ROUGH_PRIOR = (-2.0, *NOISE_PRIOR[1:]), (-6.0, *ROUGH_PRIOR[1:])
#: Losses are linear up to this quantile, and compressed above it.
_KNEE_QUANTILE = 0.85
#: The incumbent's minimum fraction of the repeats, from which its mean is computed.
_MIN_INCUMBENT_FRACTION = 0.3
#: The final repeats go to the incumbent: too few remain for another candidate to overtake it.
_N_FINAL_REPEATS = 2
#: The weight of the pooled variance in the winner's standard error, in degrees of freedom.
_POOLED_WEIGHT = 4
_MAX_VARIANCE_RATIO = 1e4


class CandidatePosterior:
    @single_threaded_blas
    def __init__(self, history: History, candidates: Sequence[Candidate]) -> None:
        """Fit the posterior. `candidates` must be non-empty and sorted best first."""
        sign, numbers = history.signs[0], np.array([c.original.number for c in candidates])
        losses = sign * np.array([candidate.original.value for candidate in candidates])
        # A penalty or a diverged run would mask the differences among the other results.
        is_inlier = ~(find_outliers(losses, numbers) & (losses > losses[0]))
        inliers = [c for i, c in enumerate(candidates) if c.repeats or is_inlier[i]]
        modelled = _select_candidates(inliers)
        # A repeat may have defaults for newer parameters, so it uses its original's point.
        repeats = [(c.original, run) for c in modelled for run in c.runs][-_MAX_REPEATS:]
        records, runs = zip(*[(c.original, c.original) for c in modelled], *repeats, strict=True)
        values, scale = _compress_losses(sign * np.array([run.value for run in runs]))
        points, is_choice = np.zeros((len(records), 1)), np.zeros(1, bool)
        if history.params:
            points = history.columns.encode_points(records)
            is_choice = EncodedSpace.from_history(history).is_choice
        features, observed = Features(is_choice, points), Observations(points, values, 0 * values)
        prior = HyperparameterPrior.from_dimension(len(is_choice), _NOISE_PRIOR, _ROUGH_PRIOR)
        hyper = fit_hyperparameters(features, observed, 40, prior).hyper
        # Deduplicate equal points, keeping a repeated candidate if there is one, else the best.
        by_point: dict[bytes, int] = {}
        for i in sorted(range(len(modelled)), key=lambda i: not modelled[i].repeats):
            by_point.setdefault(points[i].tobytes(), i)
        kept = list(by_point.values())
        self.candidates = [modelled[i] for i in kept]
        model = GaussianProcess(features, hyper, observed)
        self._means, self._covariance = model.fitted[kept], model.predict_covariance(points[kept])
        self._noise = hyper.noise
        #: The standard deviation of a run near the optimum, in the objective's units.
        self.noise = math.sqrt(hyper.noise) * scale

    def select_next_repeat(self, pending: Sequence[int], n_done: int, n_remaining: int) -> Record:
        """Return the incumbent, or the candidate with the highest expected improvement over it.

        `pending` holds the candidate's uid for each running repeat.
        """
        incumbent, running = int(self._means.argmin()), Counter(pending)
        best = self.candidates[incumbent]
        n_runs = len(best.repeats) + running[best.original.uid]
        if n_remaining <= _N_FINAL_REPEATS or n_runs < _MIN_INCUMBENT_FRACTION * (n_done + 1):
            return best.original
        covariance = self._covariance
        for i, candidate in enumerate(self.candidates):
            for _ in range(running[candidate.original.uid]):  # Condition on the pending repeat.
                row = covariance[i]
                covariance = covariance - np.outer(row, row) / (row[i] + self._noise)
        gaps, deviations = self._compute_gaps(incumbent, covariance)
        z = -gaps / deviations
        gains = np.log(deviations) + special.log_ndtr(z) - np.log1p(-z)
        gains[incumbent] = -np.inf
        return self.candidates[int(gains.argmax())].original

    def select_winner(self) -> tuple[Candidate, bool]:
        """Return the best repeated candidate by posterior mean, and whether it is significant."""
        counts = np.array([min(2, len(candidate.runs)) for candidate in self.candidates])
        winner = int(np.where(counts == counts.max(), self._means, np.inf).argmin())
        gaps, deviations = self._compute_gaps(winner, self._covariance)
        is_clear = counts[winner] > 1 and np.delete(gaps > 2 * deviations, winner).all()
        return self.candidates[winner], bool(is_clear)

    def compute_stderr(self, candidate: Candidate) -> float:
        """Return the standard error of the mean of `candidate`'s runs.

        The variance of a few runs is unreliable, so it is pooled with that of the other candidates.
        """
        # Another candidate's diverged run says nothing about this one's noise.
        limit = _MAX_VARIANCE_RATIO * max(_sum_squared_deviations(candidate), self.noise**2)
        repeated = [c for c in self.candidates if c.runs and _sum_squared_deviations(c) <= limit]
        dof = sum(len(item.runs) - 1 for item in repeated)
        pooled = sum(map(_sum_squared_deviations, repeated)) / dof if dof else self.noise**2
        count = len(candidate.runs)
        sum_of_squares = _sum_squared_deviations(candidate) + _POOLED_WEIGHT * pooled
        variance = sum_of_squares / (count - 1 + _POOLED_WEIGHT)
        # Scale by the Student's t quantile, so that two standard errors still cover 95%.
        return math.sqrt(variance / count) * float(special.stdtrit(max(dof, 2), 0.977)) / 2

    def _compute_gaps(self, index: int, covariance: Array) -> tuple[Array, Array]:
        """Return the mean and standard deviation of each true loss minus that at `index`."""
        variances = covariance.diagonal() + covariance[index, index] - 2 * covariance[index]
        return self._means - self._means[index], np.sqrt(variances.clip(1e-12))


def _sum_squared_deviations(candidate: Candidate) -> float:
    """Return the sum of squared deviations of `candidate`'s runs from their mean."""
    values = np.clip([run.value for run in candidate.runs], -1e150, 1e150)
    return float(values.var() * len(values))


def _select_candidates(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Subsample `candidates`: half are the best, and half span the rest to show the scatter."""
    half = _MAX_MODELLED // 2
    stride = max(1, math.ceil((len(candidates) - half) / half))
    return [
        c for i, c in enumerate(candidates) if i < half or (i - half) % stride == 0 or c.repeats
    ]


def _compress_losses(losses: Array) -> tuple[Array, float]:
    """Return standardised values that are linear in the good losses, and that linear scale."""
    finite = losses[np.isfinite(losses)].clip(-1e150, 1e150)
    if not len(finite):
        return np.zeros(len(losses)), 1.0
    minimum, median, high = np.quantile(finite, [0, 0.5, _KNEE_QUANTILE])
    knee = float(min(high, minimum + 10 * (median - minimum)) if median > minimum else high)
    width = 3 * (float(knee - finite.min()) or float(np.ptp(finite)) or 1.0)
    gaps = (losses.clip(finite.min() - width, knee + width) - knee) / width
    values = np.where(gaps > 0, np.log1p(np.abs(gaps)), gaps)
    deviation = float(values.std()) or 1.0
    return (values - values.mean()) / deviation, width * deviation
