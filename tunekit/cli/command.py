"""A command template with a {name} placeholder for each parameter."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from tunekit.logging import get_logger
from tunekit.utils.validation import suggest_similar_name

#: Matches a shell or Hydra `${name}`, doubled braces, or a placeholder.
_TOKEN = re.compile(r"\$\{[^{}]*\}|\{\{|\}\}|\{([^{}]+)\}")
_OPTION = re.compile(r"--?[A-Za-z][\w.-]*")
_ASSIGNMENT = re.compile(r"(?:[^\s={}]+=|-[A-Za-z])(\{[^{}]+\})")


class Command:
    def __init__(self, template: Sequence[str], names: Sequence[str]) -> None:
        self._template, self._names = template, names
        fields = {field for word in template for field in _TOKEN.findall(word) if field}
        self._fields = {field: self._parse_field(field) for field in fields}
        used = {name for name, _ in self._fields.values()}
        for field in fields:
            if self._is_list_field(field) and any(
                f"{{{field}}}" != word and field in _TOKEN.findall(word) for word in template
            ):
                raise ValueError(f"Placeholder {{{field}}} in COMMAND must be a whole argument.")
        unused = [name for name in names if name not in used]
        # Other braces are left unchanged, as they may be awk or shell syntax.
        for name in sorted(used.difference(names)):
            if hint := suggest_similar_name(name, unused):
                raise ValueError(f"Placeholder {{{name}}} in COMMAND is not in the space.{hint}")
        is_templated = any(self._parse_field(f)[0] in names for f in _TOKEN.findall(template[0]))
        if not is_templated and not shutil.which(template[0]):
            raise ValueError(f"Cannot run {template[0]!r}: not found or not executable.")
        if unused:
            get_logger(__name__).warning("COMMAND has no placeholder {%s}.", "}, {".join(unused))
        #: The parameters that must be boolean.
        self.parent_columns = {
            n for n, text in self._fields.values() if text is not None and n in names
        }

    def _parse_field(self, field: str) -> tuple[str, str | None]:
        """Return the parameter name, and the text of a switch such as `{amp:--amp}` or None."""
        if field.startswith("*") and field not in self._names:
            return field[1:], None
        name, colon, text = field.partition(":")
        return (name, text) if colon and field not in self._names else (field, None)

    def _is_list_field(self, field: str) -> bool:
        return field.startswith("*") and field not in self._names and field[1:] in self._names

    def build_arguments(self, values: Mapping[str, Any]) -> list[str]:
        """Substitute `values`. Omit false switches, and absent parameters with their options."""
        texts, lists, absent, disabled = {}, {}, set(), set()
        for field, (name, switch) in self._fields.items():
            if name not in self._names:
                continue
            if switch is not None:
                texts[field] = switch if values.get(name) else ""
                disabled |= set() if values.get(name) else {f"{{{field}}}"}
            else:
                texts[field] = _format_argument(values[name]) if name in values else ""
                absent |= set() if name in values else {f"{{{field}}}"}
            if self._is_list_field(field):
                value = values.get(name, [])
                lists[f"{{{field}}}"] = value if isinstance(value, list | tuple) else [value]
        arguments: list[str] = []
        for previous, word in zip(["", *self._template], self._template, strict=False):
            assignment = _ASSIGNMENT.fullmatch(word)
            if word in absent and _OPTION.fullmatch(previous):
                arguments.pop()
            elif word in lists:
                arguments += map(_format_argument, lists[word])
            elif word not in disabled and not (assignment and assignment[1] in absent):
                arguments.append(_substitute_fields(word, texts))
        return arguments


def _substitute_fields(word: str, texts: Mapping[str, str]) -> str:
    """Substitute `texts` in `word`. `}}` is unescaped only after `{{`, to preserve nested JSON."""
    n_open = 0

    def replace_token(token: re.Match[str]) -> str:
        nonlocal n_open
        if token[0] == "{{" or (token[0] == "}}" and n_open):
            n_open += 1 if token[0] == "{{" else -1
            return token[0][0]
        return texts.get(token[1], token[0])

    return _TOKEN.sub(replace_token, word)


def _format_argument(value: Any) -> str:
    if isinstance(value, float) and abs(value) < 1e16:
        # Avoid exponents: argparse parses -5e-05 as an option, and YAML parses 1e-05 as a string.
        return f"{Decimal(repr(value)):f}"
    return value if isinstance(value, str) else json.dumps(value)
