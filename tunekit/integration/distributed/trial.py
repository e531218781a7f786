"""The trial that each rank's objective receives."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

from tunekit.core.params import Param
from tunekit.exceptions import DrawRejected
from tunekit.integration.distributed.messages import AttemptMessages
from tunekit.trial import Trial
from tunekit.trial.attempt import Attempt
from tunekit.trial.attempt_state import EventType
from tunekit.trial.base import NO_DEFAULT
from tunekit.trial.rejection import clear_values


class DistributedTrial(Trial):
    """Rank 0 makes every decision, and the other ranks receive it.

    Only rank 0's `attempt` is stored. The others are local copies, so that reports and attributes
    are validated and can be read back in the same way.
    """

    def __init__(self, study: Any, attempt: Attempt, messages: AttemptMessages) -> None:
        super().__init__(study, attempt)
        self._messages, self._rank = messages, messages.channel.rank
        self._call_counts = Counter[str]()
        self._n_rejections = 0

    def _share_result[T](self, call: str, compute: Callable[[], T]) -> T:
        """Return the result of `compute` in rank 0. `call` identifies it across the ranks."""
        try:
            return cast(T, self._messages.share_result(call, self._n_rejections, compute))
        except DrawRejected:
            self._n_rejections += 1
            if self._rank:
                self._attempt.replace_state(clear_values(self._attempt.to_record()))
            raise

    def _identify_call(self, method: str) -> str:
        self._call_counts[method] += 1
        return f"{method} (call {self._call_counts[method]})"

    def suggest(self, param: Param, default: Any = NO_DEFAULT) -> Any:
        if param.name not in self._attempt.state.suggestions.suggested:
            entry = self._share_result(
                f"suggest({param.name!a})",
                lambda: (param, self._resolver.suggest_code(param, default)),
            )
            if self._rank:
                with self._attempt.lock:
                    self._attempt.apply_event((EventType.VALUE, *entry))
        return super().suggest(param, default)

    def should_prune(self) -> bool:
        is_pruned = self._share_result(self._identify_call("should_prune"), super().should_prune)
        self._messages.is_pruned = is_pruned
        return is_pruned

    def require(self, condition: object) -> None:
        call = self._identify_call("require")
        is_accepted = self._messages.gather_condition(call, bool(condition))
        self._share_result(call, partial(super().require, is_accepted))
        if not condition:  # It reached rank 0 too late.
            raise DrawRejected(f"The values violate a require() constraint in rank {self._rank}.")

    @property
    def directory(self) -> Path:
        return self._share_result("directory", self._attempt.get_directory)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A trial of optimize_distributed cannot be pickled. Pickle trial.params.")


class RemoteStudy:
    """`trial.study` in the ranks other than 0."""

    is_stop_requested = False

    def stop(self) -> None:
        self.is_stop_requested = True

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"trial.study.{name} is available only in rank 0.")
