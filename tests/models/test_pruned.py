import math

import numpy as np
import pytest

import tunekit
from tunekit.models.pruned import impute_pruned_losses
from tunekit.trial import TrialState


@pytest.mark.parametrize("scale", [1, 100])
def test_slowly_converging_trial_is_imputed_below_plateaued_trial(scale):
    def build_curve(rate, floor, length):
        return {n: floor + (1 - floor) * math.exp(-rate * n) for n in range(1, length + 1)}

    study = tunekit.create_study()
    for floor in (0.1, 0.12, 0.14):
        reports = build_curve(0.3, floor, 100)
        study.add_trial(tunekit.create_trial(value=scale * floor, intermediate_values=reports))
    # Both are pruned at a loss of 0.6: one is still converging, and one has plateaued.
    for reports in (build_curve(0.06, 0.1, 10), build_curve(1, 0.6, 10)):
        study.add_trial(tunekit.create_trial(state=TrialState.PRUNED, intermediate_values=reports))
    history = study.history
    losses, variances = impute_pruned_losses(history, np.arange(5), history.results.losses[:, 0])
    assert losses[3] < 0.2 * scale < 0.35 * scale < losses[4] < 0.6 * scale
    assert variances[0] == 0 < variances[4] < variances[3]
