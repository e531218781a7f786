from hypothesis import given, settings
from hypothesis import strategies as st

from tunekit.utils.nesting import get_nested_value, nest_params

NAMES = st.lists(st.sampled_from(["a", "b", "", "_value"]), min_size=1, max_size=3).map(".".join)


def test_parameter_that_is_also_a_group_gets_value_key():
    params = {"optimizer.lr": 0.1, "optimizer": "Adam", "net.head.width": 8, "epochs": 3}
    assert nest_params(params) == {
        "optimizer": {"_value": "Adam", "lr": 0.1},
        "net": {"head": {"width": 8}},
        "epochs": 3,
    }


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(NAMES, st.integers() | st.just({"a": 1})))
def test_nesting_preserves_every_parameter(params):
    nested = nest_params(params)
    assert {name: get_nested_value(nested, name) for name in params} == params
