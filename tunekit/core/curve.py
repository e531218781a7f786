"""The values that a trial reported, by step."""

from array import array
from bisect import bisect_left
from collections.abc import Mapping
from typing import NamedTuple, Self


class Curve(NamedTuple):
    """A trial's reports, sorted by step."""

    steps: array[int]
    values: array[float]

    @classmethod
    def from_dict(cls, reports: Mapping[int, float]) -> Self:
        steps = sorted(reports)
        return cls(array("q", steps), array("d", [reports[step] for step in steps]))

    @property
    def n_steps_run(self) -> int:
        """The number of steps run, counting step 0 if reported. The curve must not be empty."""
        return self.steps[-1] + (self.steps[0] == 0)

    def insert_report(self, step: int, value: float) -> None:
        steps, values = self
        index = bisect_left(steps, step) if steps and step < steps[-1] else len(steps)
        new = array("q", (step,)), array("d", (value,))
        # A single statement without calls, so a signal handler cannot run between the inserts.
        steps[index:index], values[index:index] = new

    def copy(self) -> Curve:
        return Curve(self.steps[:], self.values[:])

    def to_dict(self) -> dict[int, float]:
        return dict(zip(self.steps, self.values, strict=True))

    def drop_nan(self) -> Curve:
        return Curve.from_dict({s: value for s, value in self.to_dict().items() if value == value})

    def interpolate_value(self, step: int) -> float | None:
        """Return the linearly interpolated value at `step`, or None outside the step range."""
        steps, values = self
        after = bisect_left(steps, step)
        if after < len(steps) and steps[after] == step:
            return values[after]
        if after in (0, len(steps)):
            return None
        weight = (step - steps[after - 1]) / (steps[after] - steps[after - 1])
        return values[after - 1] * (1 - weight) + values[after] * weight


NO_REPORTS = Curve.from_dict({})
