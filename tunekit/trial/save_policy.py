"""Policies for when a running trial's changes are written to the storage."""

import atexit
import time
from collections.abc import Sequence
from typing import Protocol
from weakref import ref

from tunekit.core.records import Record, TrialKey
from tunekit.core.transitions import InvalidTransitionError
from tunekit.repository.repository import StudyRepository

SAVE_INTERVAL_SECONDS = 0.2
#: Above this many reports, attributes, constraints or parameters, immediate saves are batched.
_MAX_UNBATCHED = 1000


class SavedAttempt(Protocol):
    key: TrialKey

    def build_record(self, stored: Record) -> Record: ...


class PendingSaves:
    """The trials of one study that have unsaved changes in this process."""

    def __init__(self, repository: StudyRepository) -> None:
        self.repository = repository
        #: The values keep the attempts alive until they are saved.
        self.policies: dict[BufferedSaves, SavedAttempt | None] = {}

    def flush(self) -> None:
        """Save all the trials. Those that run under `optimize` share one transaction."""
        pending, errors = self.policies.copy(), []
        batches: list[list[BufferedSaves]] = [
            [policy] for policy in pending if isinstance(policy, ImmediateSaves)
        ]
        for batch in [[p for p in pending if not isinstance(p, ImmediateSaves)], *batches]:
            try:
                self.save_batch(batch)
            except Exception as error:  # One failure must not prevent the other saves.
                errors.append(error)
        if errors:
            raise errors[0]

    def save_batch(self, batch: Sequence[BufferedSaves]) -> None:
        attempts = {policy: attempt for policy in batch if (attempt := self.policies.get(policy))}
        try:
            if attempts:
                self.repository.save_progress([(a.key, a.build_record) for a in attempts.values()])
        except InvalidTransitionError:
            for policy in attempts:  # A retry would fail too.
                self.policies.pop(policy, None)
            raise
        except BaseException:
            self.policies.update(attempts)
            raise


class BufferedSaves:
    """The policy for `optimize`: the heartbeat thread and study reads flush the changes."""

    def __init__(self, pending: PendingSaves, attempt: SavedAttempt) -> None:
        # A reference cycle would leave every finished attempt to the garbage collector.
        self._pending, self._get_attempt = pending, ref(attempt)

    def mark_changed(self, entry_count: int = 0) -> None:
        """Record a change. `entry_count` is the trial's number of entries of the changed type."""
        self.defer_save()

    def mark_suggested(self, param_count: int) -> None:
        """Record a suggestion that did not call the sampler."""
        self.defer_save()

    def defer_save(self) -> None:
        self._pending.policies[self] = self._get_attempt()

    def mark_saved(self) -> None:
        """Clear the unsaved status. Call this before taking the snapshot to save."""
        self._pending.policies.pop(self, None)

    def flush(self) -> None:
        self._pending.save_batch([self])


class ImmediateSaves(BufferedSaves):
    """The policy for `ask`: save each change immediately, as the process may exit at any time."""

    _save_time = 0.0

    def mark_changed(self, entry_count: int = 0) -> None:
        self.defer_save()
        is_recent = time.monotonic() - self._save_time < SAVE_INTERVAL_SECONDS
        if entry_count > _MAX_UNBATCHED and is_recent:
            _batched.add(self)
        else:
            self.flush()
            self._save_time = time.monotonic()

    def mark_suggested(self, param_count: int) -> None:
        # While the deferred write is this trial's, nothing else has read or changed any trial.
        storage = self._pending.repository.storage
        with storage.lock:
            if storage.deferred_write == self.flush:
                self.defer_save()
                return
            self.mark_changed(param_count)
            if not storage.get_shared_storage().is_shared:
                storage.deferred_write = self.flush

    def mark_saved(self) -> None:
        _batched.discard(self)
        super().mark_saved()


_batched: set[ImmediateSaves] = set()


@atexit.register
def _flush_batches() -> None:
    for saves in _batched.copy():
        saves.flush()
