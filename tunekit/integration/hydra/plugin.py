"""The sweeper's entry point. Every Hydra program imports it, so it defers the other imports."""

from dataclasses import dataclass
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper


@dataclass
class SweeperConfig:
    """The options under `hydra.sweeper`. docs/tools.md describes them."""

    _target_: str = f"{__name__}.TunekitSweeper"
    params: dict[str, str] | None = None
    storage: str = "${hydra.sweep.dir}/study.db"
    study_name: str | None = None
    direction: Any = None
    sampler: str | None = None
    seed: int | None = None
    total_trials: int | None = None
    n_trials: int | None = None
    timeout: float | None = None
    patience: int | None = None
    target: Any = None
    n_jobs: int = 1
    continue_on_error: bool = False


ConfigStore.instance().store("tunekit", SweeperConfig, group="hydra/sweeper", provider="tunekit")


class TunekitSweeper(Sweeper):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        self._options = SweeperConfig(**options)

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> None:
        from tunekit.integration.hydra.sweep import run_sweep

        run_sweep(self, self._options, arguments)
