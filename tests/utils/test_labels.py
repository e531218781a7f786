from hypothesis import given
from hypothesis import strategies as st

from tunekit.utils.labels import format_label, shorten_labels


@given(st.sets(st.text("ab", max_size=3), max_size=8), st.integers(0, 40), st.integers(0, 40))
def test_shorten_labels_returns_unique_labels_within_width(middles, n_before, n_after):
    labels = shorten_labels(["x" * n_before + text + "y" * n_after for text in middles], 20)
    assert len(set(labels)) == len(middles)
    assert all(len(text) <= 20 for text in labels)


def test_format_label_distinguishes_value_types():
    values = [1, 1.0, True, "1", "1.0", "True", None, "None", (1,), "(1,)", "", " ", "adam"]
    assert len(set(map(format_label, values))) == len(values)
    assert format_label("adam") == "adam"
