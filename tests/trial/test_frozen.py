import pytest

import tunekit
from tests.helpers import conditional_objective, wait_for_output
from tunekit.distributions import FloatDistribution
from tunekit.trial import FixedTrial, create_trial


def test_add_trials_validates_and_is_atomic():
    study, space = tunekit.create_study(), {"x": FloatDistribution(-5, 5)}
    valid = create_trial(params={"x": 1}, distributions=space, value=0, intermediate_values={1: 2})
    with pytest.raises(ValueError, match="2 value"):
        study.add_trials([valid, create_trial(values=[1, 2])])
    for arguments in [{"params": {"x": 9}, "distributions": space}, {"params": {"x": 1}}]:
        with pytest.raises(ValueError, match="x"):
            create_trial(value=0, **arguments)
    study.add_trials([valid, valid])
    assert [(t.number, t.params, t.last_step) for t in study.trials] == [
        (0, {"x": 1.0}, 1),
        (1, {"x": 1.0}, 1),
    ]


def test_frozen_and_fixed_trials_replay_values():
    study = tunekit.create_study()
    study.optimize(conditional_objective, n_trials=8)
    assert (
        conditional_objective(study.best_trial)
        == conditional_objective(FixedTrial(study.best_params))
        == study.best_value
    )
    with pytest.raises(ValueError, match=r"'rate'.*Did you mean 'rte'"):
        conditional_objective(FixedTrial({"rte": 0.1}))


def test_duration_is_correct_across_dst_transition(spawn):
    script = """
        study, dst_end = tunekit.create_study(), 1792890000  # 03:00 becomes 02:00.
        time.time = lambda: dst_end - 60
        trial = study.ask()
        time.time = lambda: dst_end + 60
        print(study.tell(trial, 1).duration)
    """
    assert "0:02:00" in wait_for_output(
        spawn(script, environment={"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"})
    )
