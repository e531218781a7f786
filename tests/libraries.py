"""Checks of a built-in space against its library."""

import numpy as np
from sklearn.datasets import make_regression

import tunekit


def assert_bounds_are_accepted(library, estimator_class, overrides):
    """Fit with every parameter at its lower bound, at its upper bound, and at random bounds."""
    suggest_params = getattr(tunekit.spaces, f"suggest_{library}_params")
    suggest_params(trial := tunekit.create_study().ask(), **overrides)
    X, y = make_regression(200, 4, random_state=0)
    count = len(distributions := trial.distributions)
    for corner in [[0] * count, [1] * count, *np.random.default_rng(0).integers(0, 2, (4, count))]:
        values = {
            name: (getattr(d, "choices", None) or (d.low, d.high))[-side]
            for (name, d), side in zip(distributions.items(), corner, strict=True)
        }
        params = suggest_params(tunekit.trial.FixedTrial(values), **overrides)
        assert np.isfinite(estimator_class(**params).fit(X, y).predict(X)).all()
