"""Display values derived from records. Nothing here affects sampling or pruning."""

from typing import NamedTuple

from tunekit.core.directories import Directories
from tunekit.core.records import DISCARDED, Record


class DisplayContext(NamedTuple):
    """The study-level state needed to display a trial."""

    directories: Directories = Directories()
    #: Whether costs come from `set_cost`. Otherwise they are durations in seconds.
    has_declared_costs: bool = False

    def get_cost(self, record: Record) -> float | None:
        """Return the cost of `record`, or None if it is not known yet."""
        if record.declared_cost is not None or not record.end_time:
            return record.declared_cost
        return 0.0 if self.has_declared_costs else record.seconds

    def get_directory(self, record: Record) -> str | None:
        """Return the directory of `record`, or None if the trial never accessed it."""
        return str(self.directories.find_directory(record.directory)) if record.directory else None


def get_display_state(record: Record) -> str:
    if record.values and not record.is_feasible:
        return "LOW_FIDELITY" if record.fidelity < 1 else "INFEASIBLE"
    return record.state.name


def get_display_values(record: Record) -> tuple[float, ...] | None:
    """Return the objective values of `record`, even if it is discarded."""
    return record.edits[-1].values if record.state is DISCARDED else record.values
