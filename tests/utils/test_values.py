import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tunekit
from tunekit.utils.values import from_json, to_json

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()


keys = st.sampled_from(["$tuple", "$dict", "a", 1, None, (1, 2)])


serializable_values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner)
)


@given(serializable_values)
def test_json_round_trip_preserves_value_and_type(value):
    assert to_json(value).isascii()
    assert repr(from_json(to_json(value))) == repr(value)


def test_user_attrs_round_trip_on_every_storage(storage):
    attrs = {
        "n": np.float32(2),
        "a": np.eye(2),
        "non_finite": [math.nan, -math.inf],
        "🎉\0": "🎉'\\" * 350_000,
    }
    expected = {**attrs, "n": 2.0, "a": [[1.0, 0.0], [0.0, 1.0]]}
    study = tunekit.create_study(storage=storage)

    def objective(trial):
        for key, value in attrs.items():
            trial.set_user_attr(key, value)
            study.set_user_attr(key, value)
        return 0

    study.optimize(objective, n_trials=1)
    reopened = tunekit.load_study(storage=storage)
    assert repr(reopened.user_attrs) == repr(reopened.trials[0].user_attrs) == repr(expected)


def test_set_user_attr_rejects_unserializable_value():
    study, circular = tunekit.create_study(), []
    circular.append(circular)
    for owner in (study, study.ask()):
        for value, pattern in [
            (object(), "not a number"),
            (circular, "nested"),
            ("x" * 10**7, "limit"),
        ]:
            with pytest.raises((TypeError, ValueError), match=f"'model'.*{pattern}"):
                owner.set_user_attr("model", value)
        assert owner.user_attrs == {}
