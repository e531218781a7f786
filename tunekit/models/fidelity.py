"""How well the results at low fidelities predict the full ones."""

import numpy as np
from scipy import special

from tunekit.history import Array, Mask
from tunekit.models.gp.kernel import Features, HyperparameterPrior
from tunekit.models.gp.levels import OFFSET_VARIANCE, Levels
from tunekit.models.gp.regression import MarginalLikelihood, Observations, fit_hyperparameters
from tunekit.models.gp.warping import standardize_values, warp_logarithmic

#: The candidates for `Levels.correlation`, and their prior probabilities.
_CORRELATIONS, _PROBABILITIES = np.transpose(
    [(0.995, 0.2), (0.97, 0.25), (0.9, 0.25), (0.75, 0.15), (0.5, 0.08), (1e-3, 0.07)]
)
PRIOR_CORRELATION = float(_CORRELATIONS @ _PROBABILITIES)
_MAX_EVALUATIONS = 8


def align_levels(losses: Array, fidelities: Array) -> Array:
    """Subtract each level's best loss, so that one warp resolves the best results of all."""
    aligned = losses.clip(-1e100, 1e100)
    for fidelity in np.unique(fidelities):
        is_at_level = fidelities == fidelity
        aligned[is_at_level] -= np.fmin.reduce(aligned[is_at_level])
    return aligned


def estimate_correlation(is_choice: Mask, aligned: Observations, fidelities: Array) -> float:
    """Return the posterior mean of `Levels.correlation`. `aligned` has NaN for a failure."""
    losses = np.where(np.isnan(aligned.values), np.inf, aligned.values)
    observed = aligned._replace(values=standardize_values(warp_logarithmic(losses)))
    features = Features(is_choice, observed.points)
    candidates = [observed._replace(levels=Levels(fidelities, c)) for c in _CORRELATIONS]
    median = candidates[len(candidates) // 2 - 1]
    hyper = fit_hyperparameters(features, median, _MAX_EVALUATIONS).hyper
    prior = HyperparameterPrior.from_dimension(len(is_choice))
    likelihoods = [MarginalLikelihood(features, candidate, prior) for candidate in candidates]
    scores = [-each.compute_loss_and_gradient(hyper.to_logs())[0] for each in likelihoods]
    scores[-1] = max(scores[-1], _score_pure_noise(features, observed, fidelities < 1))
    return float(_CORRELATIONS @ special.softmax(scores + np.log(_PROBABILITIES)))


def _score_pure_noise(features: Features, observed: Observations, is_cheap: Mask) -> float:
    """Return the log posterior if cheap results are noise, which the full ones need not share."""
    count, variance = is_cheap.sum(), observed.values[is_cheap].var() + 1e-6
    score = -(count * (np.log(variance) + 1) + np.log1p(count * OFFSET_VARIANCE / variance)) / 2
    full = observed.select_rows(~is_cheap)
    if not len(full.values):
        return float(score)
    return float(score + fit_hyperparameters(features, full, _MAX_EVALUATIONS).log_posterior)
