"""Parsing of a program's output: `tunekit:` messages and the result."""

import re
from collections.abc import Iterable
from contextlib import nullcontext, suppress

from tunekit.exceptions import TrialPruned, TunekitError
from tunekit.trial import Trial

_ESCAPE_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SYNTAX = (
    "'tunekit:report STEP VALUE [NAME=VALUE ...]' with an integer STEP, 'tunekit:result VALUE', "
    "'tunekit:case CASE VALUE', 'tunekit:constraint NAME VALUE', 'tunekit:reject' or "
    "'tunekit:cost AMOUNT' with AMOUNT > 0"
)


class ProgramFailed(TunekitError):
    pass


class TransientFailure(ProgramFailed):
    """The program exited with a status that `--retry-exit-code` names."""


class ParamsRejected(Exception):
    """The program printed `tunekit:reject`."""


def compile_result_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ValueError(f"--result {text!r} is not a valid regular expression: {error}.") from None


def parse_output(
    lines: Iterable[str], trial: Trial, pattern: re.Pattern[str] | None
) -> list[float]:
    """Apply the messages in `lines` to `trial`. Return the result, or [] if there is none."""
    explicit_result: list[float] = []
    matches: list[str] = []
    n_objectives = len(trial.study.directions)
    for line in lines:
        *overwritten, visible = _split_line(line)
        # A message may follow a progress bar on its line, or be overwritten by one.
        for part in (*overwritten, visible):
            prefix, _, message = part.partition("tunekit:")
            # Ignore a malformed mid-line message, which may be part of an echoed command.
            if message[:1].strip():
                with suppress(ProgramFailed) if prefix.strip() else nullcontext():
                    explicit_result = _handle_message(message.split(), trial) or explicit_result
        if pattern:
            matches = _find_last_match(pattern, visible) or matches
        elif _is_numbers(visible, n_objectives) and not _is_counter(line, overwritten):
            matches = visible.split()
    return explicit_result or _convert_matches(matches)


def search_result(lines: Iterable[str], pattern: re.Pattern[str]) -> list[float]:
    """Return the last match of `pattern` in `lines` as a result, or [] if there is none."""
    matches: list[str] = []
    for line in lines:
        matches = _find_last_match(pattern, _split_line(line)[-1]) or matches
    return _convert_matches(matches)


def _split_line(line: str) -> list[str]:
    """Split `line` at carriage returns. A terminal would show only the last part."""
    return _ESCAPE_CODE.sub("", line).rstrip("\r\n").split("\r")


def _find_last_match(pattern: re.Pattern[str], text: str) -> list[str]:
    groups = []
    for match in pattern.finditer(text):
        groups = [group for group in match.groups() if group is not None] or [match[0]]
    return groups


def _convert_matches(matches: list[str]) -> list[float]:
    try:
        return [float(word) for word in matches]
    except ValueError:
        raise ProgramFailed(
            f"--result matched {' '.join(matches)!r:.100}, which is not a number. Capture only the "
            "number in a group, as in 'loss: (\\S+)'"
        ) from None


def _is_counter(line: str, overwritten: list[str]) -> bool:
    """Return whether `line` overwrites other numbers or is about to be overwritten."""
    return line.endswith("\r") or any(item.strip()[:1].isdigit() for item in overwritten)


def _is_numbers(text: str, count: int) -> bool:
    try:
        return "_" not in text and len([float(word) for word in text.split()]) == count
    except ValueError:
        return False


def _parse_step(word: str) -> int:
    """Parse an integer step. Accept "2.0", which trainers with fractional epochs print."""
    return int(re.sub(r"\.0*$", "", word))


def _parse_case(text: str) -> int | str:
    return int(text) if re.fullmatch("0|-?[1-9][0-9]{0,17}", text) else text


def _handle_message(words: list[str], trial: Trial) -> list[float]:
    """Apply one message to `trial`. Return the values of a result message, or else []."""
    try:
        match words:
            case ["result", _, *_]:
                return [float(word) for word in words[1:]]
            case ["reject"]:
                raise ParamsRejected
            case ["cost", amount]:
                trial.set_cost(float(amount))
            case ["constraint", name, value]:
                trial.set_constraint(name, float(value))
            case ["report", step, value, *pairs]:
                metrics = {n: float(v) for n, _, v in (item.rpartition("=") for item in pairs)}
                trial.report(float(value), _parse_step(step), metrics)
            case ["case", _, *_, value]:
                trial.report_case(float(value), _parse_case(" ".join(words[1:-1])))
            case _:
                raise ValueError
    except ValueError as error:
        message = f"tunekit:{' '.join(words)}"
        cause = str(error) if str(error).startswith("A trial") else f"expected {_SYNTAX}"
        raise ProgramFailed(f"invalid message {message!r:.100}; {cause}") from None
    if words[0] in ("report", "case") and trial.should_prune():
        raise TrialPruned
    return []
