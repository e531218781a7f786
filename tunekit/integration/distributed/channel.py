"""Messages between ranks, through the job's key-value store.

Collective operations would block until every rank joins them, and a rank that has failed never
does. A store can be polled, so each wait here also ends on a signal or on the loss of a rank.
"""

import math
import pickle
import time
import uuid
from collections.abc import Callable
from typing import Any

from tunekit.running.signals import Terminated

HEARTBEAT_TIMEOUT_SECONDS = 60.0
_JOIN_TIMEOUT_SECONDS = 1800
_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.0002, 0.05


class RankLost(Terminated):
    """Another rank has stopped its heartbeat. As on SIGTERM, the trial is requeued."""


def negotiate_prefix(store: Any, rank: int, world_size: int) -> str:
    """Return a new key prefix that is equal in all ranks, once all have called this.

    The store keeps the keys of earlier calls, and of the ranks that torchrun has restarted. So a
    rank accepts only an offer that is addressed to its own random token.
    """
    token, channel = uuid.uuid4().hex, Channel(store, rank, world_size)
    store.set(f"tunekit/token/{rank}", token)
    offer_key = f"tunekit/offer/{token}"

    def send_offers() -> bool:
        for key in filter(channel.has_messages, (f"tunekit/token/{r}" for r in channel.ranks)):
            store.set(f"tunekit/offer/{store.get(key).decode()}", token)
        return bool(store.add(f"tunekit/{token}/accepted", 0) == world_size - 1)

    is_done = (lambda: channel.has_messages(offer_key)) if rank else send_offers
    if not channel.wait_until(is_done, _JOIN_TIMEOUT_SECONDS):
        raise TimeoutError(
            f"Not all ranks called optimize_distributed in {_JOIN_TIMEOUT_SECONDS} s."
        )
    prefix = f"tunekit/{store.get(offer_key).decode()}"
    store.add(f"{prefix}/accepted", int(rank > 0))
    return prefix


class Channel:
    def __init__(self, store: Any, rank: int, world_size: int) -> None:
        self._store, self.rank, self.ranks = store, rank, range(world_size)
        #: The keys that this rank wrote in the previous attempt and in the current one.
        self._old_keys: list[str] = []
        self._new_keys: list[str] = []
        #: Each rank's last heartbeat count, and when this rank first read that count.
        self._heartbeats: dict[int, tuple[int, float]] = {}
        self.lost_rank: int | None = None

    def send_message(self, key: str, message: object) -> None:
        """Store `message` under `key`, unless another rank has done so first."""
        self._store.compare_set(key, "", pickle.dumps(message))
        self._new_keys.append(key)

    def has_messages(self, *keys: str) -> bool:
        return bool(self._store.check(list(keys)))

    def has_any_message(self, *keys: str) -> bool:
        return any(map(self.has_messages, keys))

    def find_message(self, key: str) -> Any:
        return pickle.loads(self._store.get(key)) if self.has_messages(key) else None

    def delete_old_messages(self) -> None:
        """Delete the previous attempt's messages. All ranks must have ended the current one."""
        keys, self._old_keys, self._new_keys = self._old_keys, self._new_keys, []
        for key in keys:
            self._store.delete_key(key)

    def wait_until(self, predicate: Callable[[], object], timeout: float = math.inf) -> bool:
        """Return True once `predicate()` is true, or False after `timeout` seconds."""
        start = time.monotonic()
        while not predicate():
            if (elapsed := time.monotonic() - start) > timeout:
                return False
            if timeout == math.inf:
                self.require_all_ranks()
            time.sleep(min(_MIN_POLL_SECONDS + elapsed / 10, _MAX_POLL_SECONDS))
        return True

    def exchange_heartbeats(self) -> None:
        """Send a heartbeat and check the others. Rank 0 checks all ranks, and they check it."""
        self._store.add(f"heartbeat/{self.rank}", 1)
        now = time.monotonic()
        for rank in [0] if self.rank else self.ranks[1:]:
            count = self._store.add(f"heartbeat/{rank}", 0)
            last_count, last_time = self._heartbeats.get(rank, (-1, now))
            if count != last_count:
                self._heartbeats[rank] = count, now
            elif now - last_time > HEARTBEAT_TIMEOUT_SECONDS:
                self.lost_rank = rank

    def require_all_ranks(self) -> None:
        if self.lost_rank is not None:
            raise RankLost(f"Rank {self.lost_rank} stopped responding. Rerun the job to resume.")
