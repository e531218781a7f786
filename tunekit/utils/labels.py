"""Formatting of user-supplied names and values as short, unique labels."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")
_LITERAL = re.compile(
    r"None|True|False|nan|-?inf|-?[\d.]+(e[-+]\d+)?|[(\[{'\"\s].*|(.*\s)?", re.DOTALL
)


def format_label(value: Any) -> str:
    """Return `repr(value)`, omitting a string's quotes unless it is ambiguous, like "1"."""
    return value if isinstance(value, str) and not _LITERAL.fullmatch(value) else repr(value)


def shorten_labels(texts: Sequence[str], width: int) -> list[str]:
    """Truncate `texts` to `width` characters, keeping the part that differs if two collide."""
    labels = [_elide_middle(text, width) for text in texts]
    for duplicate in [item for item, count in Counter(labels).items() if count > 1]:
        group = [i for i, item in enumerate(labels) if item == duplicate]
        start = max(0, _count_common_prefix([texts[i] for i in group]) - 3)
        for i in group:
            labels[i] = _elide_middle("…" * bool(start) + texts[i][start:], width)
    counts = Counter(labels)
    return [item if counts[item] == 1 else f"{item} #{i + 1}" for i, item in enumerate(labels)]


def _count_common_prefix(texts: Sequence[str]) -> int:
    """Return the length of the longest common prefix of `texts`."""
    return len([*takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))])


def _elide_middle(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: (width - 1) // 2]}…{text[-(width // 2) :]}"


def escape_controls(text: str) -> str:
    """Replace the terminal control characters in `text`, except tabs and line feeds."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))
