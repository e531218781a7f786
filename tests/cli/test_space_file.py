import pytest

import tunekit
from tunekit.space.toml_file import parse_space, read_space


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("x = { low = 1, hihg = 2 }", "Did you mean 'high'"),
        ("x = { low = 1 }", "low and high"),
        ("x = { low = '1e-5', high = 2 }", "without quotes"),
        ("x = { low = 1, high = 2, log = 'false' }", "without quotes"),
        ("x = { low = 0, high = 1.0, log = true }", "'x'.*low must be positive"),
        ("k = ['a']\nx = { choices = [1], when = { k = 'b' } }", "never 'b'"),
        ("x = { choices = [1], when = { k = 1 } }", "not in the space"),
        ("x = { choices = [1], when = { x = 1 } }", "depend on each other"),
        ("x = [1", "not valid TOML"),
        ("# Ranges\nlr:\n  low: 1", "is YAML. A space file is TOML"),
        ("x = " + "[" * 5000 + "]" * 5000, "nested"),
        ("", "no parameters"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_space_file_error_names_cause(tmp_path, text, expected_message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(ValueError, match=expected_message):
        read_space(tmp_path / "s.toml")


def test_space_file_accepts_bom_crlf_and_dotted_names(tmp_path):
    (tmp_path / "s.toml").write_bytes(b"\xef\xbb\xbfepochs = 3\r\n[net]\r\nsize = 4\r\n")
    space = parse_space(read_space(tmp_path / "s.toml"))
    assert space.suggest_values(tunekit.create_study().ask()) == {"epochs": 3, "net.size": 4}
