"""Operations on PyTorch's process groups. No other module of this package imports PyTorch."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from tunekit.integration.distributed.channel import Channel, negotiate_prefix
from tunekit.integration.reporter import explain_missing_import

with explain_missing_import("PyTorch", "torch"):
    import torch
    import torch.distributed as dist
    from torch.distributed import distributed_c10d

_UNUSED_TAG = 2**30


class ProcessGroups:
    def __init__(self) -> None:
        """Initialise the default process group, unless the program has. All ranks must call it."""
        if dist.is_initialized():
            store = distributed_c10d._get_default_store()
            rank, world_size = dist.get_rank(), dist.get_world_size()
        else:
            store, rank, world_size = next(dist.rendezvous("env://"))
        self._store = dist.PrefixStore(negotiate_prefix(store, rank, world_size), store)
        # A separate connection, because a blocking call on a store delays all other calls on it.
        self.channel = Channel(self._store.clone(), rank, world_size)
        self._group_count = 0
        if not dist.is_initialized():
            device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
            self._create_default_group(dist.get_default_backend_for_device(device))

    def _create_default_group(self, backend: str, **options: Any) -> None:
        self._group_count += 1
        store = dist.PrefixStore(f"group/{self._group_count}", self._store)
        rank, world_size = self.channel.rank, len(self.channel.ranks)
        dist.init_process_group(backend, store=store, rank=rank, world_size=world_size, **options)

    def count_operations(self) -> list[int]:
        """Count the groups, and the operations on the default group. Ranks must agree on both."""
        group = dist.group.WORLD
        backends = [group._get_backend(device) for device in group._device_types] if group else []
        counts = [backend._get_sequence_number_for_group() for backend in backends]
        return [distributed_c10d._world.group_count, *counts]

    def abort_operations(self) -> None:
        """Make this rank's pending and future operations fail, in all groups. Thread-safe."""
        for group in list(distributed_c10d._world.pg_map):
            group.abort()
            # Gloo ignores `abort`, but closes all of a group's connections on any timeout.
            if "cpu:gloo" in dist.get_backend_config(group):
                for peer in set(range(group.size())) - {group.rank()}:
                    with suppress(RuntimeError):
                        work = group.recv([torch.empty(1, device="cpu")], peer, _UNUSED_TAG)
                        work.wait(timedelta(milliseconds=1))

    def reset_default_group(self) -> None:
        """Replace the default group with an equivalent one. All ranks must call it."""
        group, backend = dist.group.WORLD, dist.get_backend()
        timeout = group._get_backend(group._device_types[0]).options._timeout
        self.abort_operations()
        dist.destroy_process_group()
        self._create_default_group(backend, timeout=timeout, device_id=group.bound_device_id)
