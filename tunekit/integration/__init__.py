"""Integrations with other libraries. Each library is imported on first attribute access."""

from importlib import import_module
from typing import TYPE_CHECKING

from tunekit.utils import optuna_compat

_MODULES_BY_NAME = {
    "CatBoostPruningCallback": "catboost",
    "KerasPruningCallback": "keras",
    "LightGBMPruningCallback": "lightgbm",
    "MLflowCallback": "mlflow",
    "OptunaPruner": "optuna_algorithms",
    "OptunaSampler": "optuna_algorithms",
    "PyTorchLightningPruningCallback": "lightning",
    "TransformersPruningCallback": "transformers",
    "XGBoostPruningCallback": "xgboost",
    "import_optuna_study": "optuna",
    "optimize_distributed": "distributed.optimize",
}

__all__ = [
    "CatBoostPruningCallback",
    "KerasPruningCallback",
    "LightGBMPruningCallback",
    "MLflowCallback",
    "OptunaPruner",
    "OptunaSampler",
    "PyTorchLightningPruningCallback",
    "TransformersPruningCallback",
    "XGBoostPruningCallback",
    "import_optuna_study",
    "optimize_distributed",
]

if TYPE_CHECKING:
    from tunekit.integration.catboost import CatBoostPruningCallback
    from tunekit.integration.distributed.optimize import optimize_distributed
    from tunekit.integration.keras import KerasPruningCallback
    from tunekit.integration.lightgbm import LightGBMPruningCallback
    from tunekit.integration.lightning import PyTorchLightningPruningCallback
    from tunekit.integration.mlflow import MLflowCallback
    from tunekit.integration.optuna import import_optuna_study
    from tunekit.integration.optuna_algorithms import OptunaPruner, OptunaSampler
    from tunekit.integration.transformers import TransformersPruningCallback
    from tunekit.integration.xgboost import XGBoostPruningCallback
else:

    def __getattr__(name: str) -> object:
        if name in _MODULES_BY_NAME.values():
            return import_module(f"{__name__}.{name}")
        if name not in _MODULES_BY_NAME:
            raise optuna_compat.create_missing_name_error(__name__, name)
        return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
