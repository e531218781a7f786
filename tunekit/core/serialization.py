"""JSON serialization of records. The keys are part of the stored format and must not change."""

from array import array
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tunekit.core.curve import Curve
from tunekit.core.params import Param, Space
from tunekit.core.records import (
    Interruption,
    Lease,
    Record,
    Rejection,
    TrialEdit,
    TrialError,
    TrialKey,
    TrialState,
)
from tunekit.distributions import decode_distribution, encode_distribution
from tunekit.exceptions import NewerFormatError
from tunekit.utils.values import tag_types, untag_types


class _Field(NamedTuple):
    key: str
    encode: Callable[[Any], Any] | None = None
    decode: Callable[[Any], Any] | None = None


class RecordCodec:
    """Encodes and decodes all fields except `number` and `state`, omitting default values.

    Parameters are stored separately, once each: `encode_space` returns a reference to them.
    """

    def __init__(
        self, encode_space: Callable[[Space], str], decode_space: Callable[[str], Space]
    ) -> None:
        fields = _list_fields(encode_space, decode_space)
        self._encoders = [
            (Record._fields.index(name), default, *fields[name][:2])
            for name, default in Record._field_defaults.items()
        ]
        self._decoders = {field.key: (name, field.decode) for name, field in fields.items()}

    def encode_record(self, record: Record) -> dict[str, Any]:
        return {
            key: encode(value) if encode else value
            for index, default, key, encode in self._encoders
            if (value := record[index]) is not default and value != default
        }

    def decode_fields(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """Decode `body` to keyword arguments for `Record`."""
        fields = {}
        for key, value in body.items():
            if (entry := self._decoders.get(key)) is None:
                raise NewerFormatError(f"the trial field {key!r}")
            fields[entry[0]] = entry[1](value) if entry[1] else value
        return fields


def _list_fields(
    encode_space: Callable[[Space], str], decode_space: Callable[[str], Space]
) -> dict[str, _Field]:
    def create_mapping_field(key: str) -> _Field:
        return _Field(key, lambda entries: tag_types(dict(entries)), untag_types)

    return {
        "uid": _Field("uid"),
        "start_time": _Field("started"),
        "end_time": _Field("ended"),
        "n_finished_at_start": _Field("basis"),
        "lease": _Field("lease", decode=lambda parts: Lease(*parts)),
        "values": _Field("values", decode=lambda values: values and tuple(values)),
        "error": _Field("error", decode=TrialError._make),
        "queued": create_mapping_field("queued"),
        "queued_attrs": create_mapping_field("queued_attrs"),
        "is_budgeted": _Field("is_budgeted"),
        # Format 0002 stored only the number.
        "repeat_of": _Field(
            "repeat_of", decode=lambda key: TrialKey(key) if type(key) is int else TrialKey(*key)
        ),
        "unrepeatable_uids": _Field("unrepeatable", decode=tuple),
        "planned_fidelity": _Field("fidelity"),
        "space": _Field("params", encode_space, decode_space),
        "codes": _Field("codes", decode=tuple),
        "assigned": create_mapping_field("assigned"),
        "plan": _Field(
            "plan",
            lambda plan: [encode_space(tuple(plan)), [*plan.values()]],
            lambda pair: dict(zip(decode_space(pair[0]), pair[1], strict=True)),
        ),
        "is_baseline": _Field("is_baseline"),
        "defaults": create_mapping_field("defaults"),
        "priors": _Field("priors"),
        "rejections": _Field(
            "rejections",
            lambda draws: [[encode_space(s), codes, tag_types(dict(a))] for s, codes, a in draws],
            lambda draws: tuple(
                Rejection(decode_space(s), tuple(codes), untag_types(a)) for s, codes, a in draws
            ),
        ),
        "n_rejections": _Field("n_rejections"),
        "reports": _Field("reports", encode_curve, decode_curve),
        "case_values": _Field(
            "cases",
            lambda cases: [[*cases], [*cases.values()]],
            lambda pair: dict(zip(*pair, strict=True)),
        ),
        "metrics": _Field(
            "metrics",
            lambda curves: {name: encode_curve(curve) for name, curve in curves.items()},
            lambda lists: {name: decode_curve(item) for name, item in lists.items()},
        ),
        "n_inherited_reports": _Field("n_earlier_reports"),
        "cleared_step": _Field("cleared_step"),
        "report_sign": _Field("report_sign"),
        "has_restarted_steps": _Field("has_restarted_steps"),
        "user_attrs": create_mapping_field("user_attrs"),
        "constraints": create_mapping_field("constraints"),
        "declared_cost": _Field("set_cost"),
        "added_cost": _Field("added_cost"),
        "directory": _Field("directory"),
        "interruptions": _Field("attempts", decode=lambda raw: tuple(map(Interruption._make, raw))),
        "n_lost_workers": _Field("lost"),
        "n_retries": _Field("retries"),
        "has_exhausted_retries": _Field("exhausted_retries"),
        "progress": _Field("progress", decode=tuple),
        "edits": _Field("edits", decode=lambda edits: tuple(_decode_edit(*e) for e in edits)),
        "finish_position": _Field("finish_position"),
    }


def _decode_edit(
    action: str, time: float, state: int, values: Any, error: Any, reason: Any
) -> TrialEdit:
    previous = TrialState(state), values and tuple(values), error and TrialError(*error)
    return TrialEdit(action, time, *previous, reason)


def encode_curve(curve: Curve, part: slice = slice(None)) -> list[Any]:
    return [curve.steps[part].tolist(), curve.values[part].tolist()]


def decode_curve(lists: list[Any]) -> Curve:
    return Curve(array("q", lists[0]), array("d", lists[1]))


def encode_param(param: Param) -> dict[str, Any]:
    return {"name": param.name} | encode_distribution(param.distribution)


def decode_param(encoded: Mapping[str, Any]) -> Param:
    return Param(encoded["name"], decode_distribution(encoded))
