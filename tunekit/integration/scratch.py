"""In-memory studies that adapters use internally."""

from collections.abc import Iterable

from tunekit.pruners import AutoPruner
from tunekit.samplers import BaseSampler, RandomSampler
from tunekit.storages import InMemoryStorage
from tunekit.study import Study


def create_scratch_study(
    directions: Iterable[str] = ("minimize",), sampler: BaseSampler | None = None, seed: int = 0
) -> Study:
    """Create a study with the default pruner. Unlike `create_study`, this logs nothing."""
    storage, name = InMemoryStorage(), "scratch"
    study_id = storage.create_study(name, {"directions": list(directions), "seed": seed})
    return Study(storage, study_id, name, sampler or RandomSampler(), AutoPruner())
