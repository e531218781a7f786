"""The schedule of the trials that wait to run again after a transient error."""

import heapq
import math
import random
import time

from tunekit.core.records import Record, TrialKey

_FIRST_DELAY_SECONDS, _DELAY_FACTOR, _MAX_DELAY_SECONDS = 0.25, 3, 60


class RetrySchedule:
    def __init__(self, max_retries: int) -> None:
        self._max_retries = max_retries
        self._random = random.Random()
        #: A heap of due times and trials.
        self._waiting: list[tuple[float, TrialKey]] = []
        #: By uid: the consecutive retries, and the furthest progress before them.
        self._streaks: dict[int, tuple[int, int]] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def schedule_retry(self, record: Record) -> float | None:
        """Schedule `record` and return its delay in seconds, or None if it is at `max_retries`."""
        progress = record.reports.steps[-1] if record.reports.steps else -1
        count, best_progress = self._streaks.pop(record.uid, (0, -1))
        if (count := 0 if progress > best_progress else count) >= self._max_retries:
            return None
        self._streaks[record.uid] = count + 1, max(progress, best_progress)
        # Many waiting trials indicate a shared limit, so their retries are spread further apart.
        delay = _FIRST_DELAY_SECONDS * _DELAY_FACTOR ** min(count, 9) * math.sqrt(1 + len(self))
        delay = min(delay, _MAX_DELAY_SECONDS) * self._random.uniform(0.5, 1.5)
        heapq.heappush(self._waiting, (time.monotonic() + delay, record.key))
        return delay

    def pop_due(self) -> TrialKey | None:
        is_due = self._waiting and self._waiting[0][0] <= time.monotonic()
        return heapq.heappop(self._waiting)[1] if is_due else None
