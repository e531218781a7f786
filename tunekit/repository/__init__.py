"""Storage-independent reading and writing of one study's trials."""

from tunekit.repository.leases import acquire_lease, is_process_alive
from tunekit.repository.repository import StudyRepository
from tunekit.repository.scheduler import Scheduler

__all__ = ["Scheduler", "StudyRepository", "acquire_lease", "is_process_alive"]
