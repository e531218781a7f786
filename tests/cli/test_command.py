import pytest

from tests.studies import UNSAFE_STRINGS
from tunekit.cli.command import Command
from tunekit.space.toml_file import parse_space


def test_values_are_substituted_and_absent_parameters_drop_their_option():
    space = parse_space({"k": UNSAFE_STRINGS, "d": {"low": 1, "high": 2, "when": {"k": "=1+1"}}})
    command = ["echo", "{k}", "--d", "{d}", "--d={d}", "{d}", "x {d} {print $1}"]
    assert Command(command, space.names).build_arguments({"k": "a; {d}"}) == [
        "echo",
        "a; {d}",
        "",
        "x  {print $1}",
    ]
    assert Command(command, space.names).build_arguments({"k": True, "d": 2})[1:5] == [
        "true",
        "--d",
        "2",
        "--d=2",
    ]


def test_shell_variables_are_preserved_and_doubled_braces_are_unescaped():
    template = ["echo", "${lr}", "{{lr}}", "{{{lr}}}", '{"a": {"lr": {lr}}}', "x{on:+1}", "{on:-v}"]
    arguments = Command(template, ["lr", "on"]).build_arguments({"lr": 0.5, "on": False})
    assert arguments[1:] == ["${lr}", "{lr}", "{0.5}", '{"a": {"lr": 0.5}}', "x"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"hidden": [64, "a b", 1e-5]}, ["--hidden", "64", "a b", "0.00001"]),
        ({"hidden": 64}, ["--hidden", "64"]),
        ({"hidden": []}, ["--hidden"]),
        ({}, []),
    ],
)
def test_starred_placeholder_expands_to_separate_arguments(values, expected):
    command = Command(["echo", "--hidden", "{*hidden}", "{*}"], ["hidden"])
    assert command.build_arguments(values) == ["echo", *expected, "{*}"]


def test_starred_placeholder_must_be_whole_argument():
    with pytest.raises(ValueError, match="whole argument"):
        Command(["echo", "--hidden={*hidden}"], ["hidden"])
