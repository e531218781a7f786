import enum

import pytest

import tunekit
from tunekit.trial import FixedTrial


class Activation(enum.StrEnum):
    RELU = "relu"
    GELU = "gelu"


@pytest.mark.parametrize("method", ["suggest_categorical", "suggest_ordinal"])
@pytest.mark.parametrize("convert", [lambda cls: cls, list, iter, lambda cls: [None, *cls]])
def test_objective_gets_member_and_params_has_name(path, method, convert):
    trial = tunekit.create_study(storage=path).ask()
    member = getattr(trial, method)("a", convert(Activation), default=Activation.GELU)
    assert member is Activation.GELU
    [stored] = tunekit.load_study(storage=path).trials
    assert stored.params == {"a": "GELU"}
    assert getattr(stored, method)("a", convert(Activation)) is Activation.GELU


@pytest.mark.parametrize("value", [Activation.GELU, "GELU"])
def test_preset_is_member_or_name(value):
    study = tunekit.create_study()
    study.enqueue_trial({"a": value})
    assert study.ask().suggest_categorical("a", Activation) is Activation.GELU
    assert FixedTrial({"a": value}).suggest_categorical("a", Activation) is Activation.GELU


def test_different_choices_with_one_name_are_rejected():
    with pytest.raises(ValueError, match="different values named 'RELU'"):
        FixedTrial({}).suggest_categorical("a", [Activation.RELU, "RELU"])
