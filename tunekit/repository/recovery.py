"""Detection and requeueing of orphaned trials: running trials whose worker has died."""

import math
import os
import random
import time
from collections.abc import Callable, Sequence

from tunekit.core import transitions
from tunekit.core.records import WAITING, Record
from tunekit.logging import get_logger
from tunekit.repository.leases import has_own_lease, is_inherited, is_known_dead, is_known_running
from tunekit.repository.repository import StudyRepository

_logger = get_logger(__name__)
_CHECK_INTERVAL_SECONDS = 1.0
_MAX_CHECKED = 32

#: Returns a trial's record from its journal, if any, and a checksum of its files.
InspectFiles = Callable[[Record], tuple[Record | None, int]]


class OrphanRecovery:
    def __init__(self, repository: StudyRepository, inspect_files: InspectFiles) -> None:
        self._repository, self._inspect_files = repository, inspect_files
        self._next_check_time = -math.inf

    def requeue_if_due(self, has_lease: bool) -> None:
        """Requeue orphans at most once per interval. Workers skip young trials to avoid a read."""
        if time.monotonic() > self._next_check_time:
            self.requeue_orphans(min_age=_CHECK_INTERVAL_SECONDS if has_lease else 0)

    def requeue_orphans(self, min_age: float = 0) -> None:
        """Requeue the orphans among the trials that have run for at least `min_age` seconds."""
        self._next_check_time = time.monotonic() + _CHECK_INTERVAL_SECONDS
        read = self._repository.read_cached if min_age else self._repository.read
        running, now = read(lambda index: list(index.running.values())), time.time()
        running = [r for r in running if r.lease and abs(now - (r.start_time or 0)) >= min_age]
        if len(running) > _MAX_CHECKED:
            # Check a random sample of the leases. If any has expired, check all.
            sample = random.Random(os.urandom(8)).sample(running, _MAX_CHECKED)
            running = running if self.find_orphans(sample) else []
        if heartbeat_ages := self.find_orphans(running):
            self.requeue_trials([r for r in running if r.number in heartbeat_ages], heartbeat_ages)

    def find_orphans(self, running: Sequence[Record]) -> dict[int, float]:
        """Return the orphans' numbers, each with the seconds since its last heartbeat."""
        storage, study_id = self._repository.storage, self._repository.study_id
        if not (leased := [r for r in running if r.lease and not has_own_lease(r, storage)]):
            return {}
        ages, expired = storage.get_heartbeat_ages(study_id, [record.number for record in leased])
        return {
            record.number: ages.get(record.number, 0)
            for record in leased
            if is_inherited(record, storage)
            or is_known_dead(record)
            or (record.number in expired and not is_known_running(record))
        }

    def requeue_trials(self, orphans: Sequence[Record], heartbeat_ages: dict[int, float]) -> None:
        """Requeue `orphans`, excluding the time since the last heartbeat from their durations."""

        def requeue_trial(record: Record) -> Record:
            now = time.time()
            stop_time = now - heartbeat_ages.get(record.number, 0)
            if is_inherited(record, self._repository.storage):
                return transitions.requeue_trial(record, stop_time)
            journaled, checksum = files[record.uid]
            record = record if journaled is None else transitions.copy_attempt(journaled, record)
            return transitions.requeue_orphan(record, stop_time, now, checksum)

        files = {record.uid: self._inspect_files(record) for record in orphans}
        keys = [(record.key, record.lease) for record in orphans]
        for record in self._repository.update_running(keys, requeue_trial):
            if record.interruptions[-1].is_lost:
                action = "requeued" if record.state is WAITING else "marked as failed"
                _logger.warning("The worker of trial %d died. Trial %s.", record.number, action)
