"""The messages that the ranks exchange during one call of the objective."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from tunekit.exceptions import TrialPruned
from tunekit.integration.distributed.channel import Channel
from tunekit.integration.distributed.errors import wrap_error

_CONDITION_TIMEOUT_SECONDS = 2.0


class AttemptCancelled(BaseException):
    """Ends the objective after it has ended in another rank. `except Exception` ignores it."""


class Failure(NamedTuple):
    """An exception that ended the objective in a rank, including `TrialPruned`."""

    rank: int
    error: BaseException


class RankStatus(NamedTuple):
    """The state of a rank after its objective has ended."""

    failure: Failure | None
    #: Whether the rank aborted its process groups.
    is_aborted: bool
    operation_counts: list[int]
    is_stop_requested: bool


class AttemptMessages:
    def __init__(self, channel: Channel, index: int) -> None:
        self.channel, self._index = channel, index
        self.start_time = time.monotonic()
        #: Whether this rank's last call of `should_prune` returned True.
        self.is_pruned = False
        self.is_aborted = False
        self._status_keys = [f"{index}/status/{rank}" for rank in channel.ranks]

    def send_failure(self, failure: Failure) -> None:
        """Cancel the objective in all ranks. Only the first failure is stored."""
        self.channel.send_message(f"{self._index}/failure", failure)

    def find_failure(self) -> Failure | None:
        failure: Failure | None = self.channel.find_message(f"{self._index}/failure")
        return failure

    def is_cancelled(self) -> bool:
        """Return whether a rank has failed. A rank that is also pruning may finish its cleanup."""
        if (failure := self.find_failure()) is None:
            return False
        return not (self.is_pruned and isinstance(failure.error, TrialPruned))

    def share_result(self, call: str, n_rejections: int, compute: Callable[[], Any]) -> Any:
        """Call `compute` in rank 0, and return its result or raise its exception in all ranks."""
        channel, key = self.channel, f"{self._index}/result/{n_rejections}/{call}"
        if not channel.rank:
            if self.is_cancelled():
                raise AttemptCancelled
            try:
                result = compute()
            except Exception as error:
                channel.send_message(key, (None, wrap_error(error, 0)))
                raise
            channel.send_message(key, (result, None))
            return result
        keys = key, self._status_keys[0]
        channel.wait_until(lambda: channel.has_any_message(*keys) or self.is_cancelled())
        if (reply := channel.find_message(key)) is None:
            if self.find_failure():
                raise AttemptCancelled
            raise RuntimeError(f"Rank {channel.rank} used trial.{call}, but rank 0 did not.")
        result, remote_error = reply
        if remote_error is not None:
            raise remote_error
        return result

    def gather_condition(self, call: str, condition: bool) -> bool:
        """In rank 0, return whether `condition` holds in all ranks that make `call` in time."""
        channel = self.channel
        keys = [f"{self._index}/condition/{call}/{rank}" for rank in channel.ranks]
        channel.send_message(keys[channel.rank], condition)
        if channel.rank or not condition:
            return condition
        channel.wait_until(lambda: channel.has_messages(*keys), _CONDITION_TIMEOUT_SECONDS)
        return False not in map(channel.find_message, keys)

    def send_status(self, status: RankStatus) -> None:
        self.channel.send_message(self._status_keys[self.channel.rank], status)

    def have_all_ended(self) -> bool:
        return self.channel.has_messages(*self._status_keys)

    def read_statuses(self) -> list[RankStatus]:
        return list(map(self.channel.find_message, self._status_keys))
