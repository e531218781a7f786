import enum
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tunekit
from tests.strategies import ranges
from tunekit.distributions import CategoricalDistribution
from tunekit.samplers import RandomSampler


@given(ranges, st.floats(0, 1))
def test_unit_to_code_returns_value_in_range(distribution, unit):
    value = distribution.decode(distribution.unit_to_code(unit))
    assert distribution.contains(value)
    assert distribution.decode(
        distribution.unit_to_code(distribution.to_unit(value))
    ) == pytest.approx(value, rel=1e-9)


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ([(64, 32), None, [1, (2,)], {0: 1.5}], [(64, 32), None, [1, (2,)], {0: 1.5}]),
        ([np.int64(3), np.float32(0.5), np.str_("a"), np.True_], [3, 0.5, "a", True]),
        (range(3), [0, 1, 2]),
        (np.array([0.5, 2.0]), [0.5, 2.0]),
        ({"a": 1, "b": 2}.keys(), ["a", "b"]),
        ([1, 1.0, True, math.nan], [1, 1.0, True, math.nan]),
    ],
)
def test_choices_preserve_value_and_type(storage, choices, expected):
    suggested = []
    study = tunekit.create_study(storage=storage, sampler=tunekit.samplers.BruteForceSampler())
    study.optimize(lambda trial: suggested.append(trial.suggest_categorical("c", choices)) or 0)
    assert sorted(map(repr, suggested)) == sorted(map(repr, expected))
    for handle in (study, tunekit.load_study(storage=storage)):
        assert repr([trial.params["c"] for trial in handle.trials]) == repr(suggested)


@pytest.mark.parametrize("choice", [int, len, lambda: 0, [enum.IntEnum("E", "A").A], [object()]])
def test_unserializable_choice_raises_type_error(choice):
    with pytest.raises(TypeError, match=r"'optimizer'.*labels"):
        tunekit.create_study().ask().suggest_categorical("optimizer", [choice])


def test_mutating_suggested_choice_does_not_affect_study():
    study = tunekit.create_study()
    study.optimize(lambda t: t.suggest_categorical("sizes", [[1]]).append(2) or 0, n_trials=2)
    assert [trial.params["sizes"] for trial in study.trials] == [[1], [1]]


def test_stepped_floats_are_exact_and_uniform():
    study = tunekit.create_study(sampler=RandomSampler(seed=0))
    study.optimize(lambda trial: trial.suggest_float("p", 0, 1, step=0.1), n_trials=5500)
    counts = Counter(trial.value for trial in study.trials)
    assert sorted(counts) == [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
    assert 420 < min(counts.values()) <= max(counts.values()) < 580


@pytest.mark.parametrize(
    ("suggest", "pattern"),
    [
        (lambda t: t.suggest_float("p", 2, 1), "low must not exceed high; got low=2, high=1"),
        (
            lambda t: t.suggest_float("p", 0, 1, log=True),
            "low must be positive when log=True; got low=0",
        ),
        (
            lambda t: t.suggest_int("p", 0, 9, log=True),
            "low must be positive when log=True; got low=0",
        ),
        (lambda t: t.suggest_float("p", math.nan, 1), "finite"),
        (lambda t: t.suggest_float("p", 0, math.inf), "finite"),
        (lambda t: t.suggest_float("p", "0", 1), "numbers"),
        (
            lambda t: t.suggest_float("p", 0, 1, step=0),
            "step must be a positive number; got step=0",
        ),
        (
            lambda t: t.suggest_float("p", 1, 2, step=0.5, log=True),
            "cannot be combined with log=True",
        ),
        (lambda t: t.suggest_int("p", 0.5, 3), "Round"),
        (lambda t: t.suggest_categorical("p", []), "at least one"),
        (lambda t: t.suggest_categorical("p", "abc"), "must be an ordered list"),
        (lambda t: t.suggest_categorical("p", {"a", "b"}), "must be an ordered list"),
        (lambda t: t.suggest_categorical("p", range(10**12)), "integer"),
        (lambda t: t.suggest_int("p", 0, 3) + t.suggest_int("p", 0, 4), "different names"),
    ],
)
def test_invalid_range_error_names_param_and_cause(suggest, pattern):
    with pytest.raises(ValueError, match=f"'p'.*{pattern}"):
        suggest(tunekit.create_study().ask())


def test_distribution_equality_compares_choice_types():
    assert CategoricalDistribution([1]) != CategoricalDistribution([1.0])
    assert CategoricalDistribution([math.nan]) == CategoricalDistribution([float("nan")])


def test_choices_do_not_contain_an_unserializable_value():
    assert not tunekit.distributions.CategoricalDistribution([1, 2]).contains(object())
