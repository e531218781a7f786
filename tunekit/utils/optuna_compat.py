"""Migration hints for the Optuna names and arguments that tunekit deliberately omits."""

import sys
from collections.abc import Callable, Mapping
from functools import wraps
from opcode import opmap
from typing import Any


def _expand_names(hints: Mapping[str, str]) -> dict[str, str]:
    return {name: message for names, message in hints.items() for name in names.split()}


_RETRY_HINT = "Remove it: a trial whose worker dies is always requeued."
_IMPORTANCE_HINT = "Remove it: get_param_importances always computes total Sobol indices."
_USER_ATTRS_HINT = "Use user_attrs, set_constraint or set_cost."
_LIGHTGBM_HINT = (
    "Import lightgbm itself, and call tunekit.spaces.suggest_lightgbm_params in an objective."
)
_SAMPLER_METHODS = {"infer_relative_search_space", "sample_relative", "sample_independent"}

_NAME_HINTS = _expand_names(
    {
        "suggest_uniform": "Use suggest_float(name, low, high).",
        "suggest_loguniform": "Use suggest_float(name, low, high, log=True).",
        "suggest_discrete_uniform": "Use suggest_float(name, low, high, step=q).",
        "system_attrs set_system_attr": _USER_ATTRS_HINT,
        "relative_params": "Use params.",
        "UniformDistribution LogUniformDistribution DiscreteUniformDistribution": (
            "Use FloatDistribution(low, high, log=..., step=...)."
        ),
        "IntUniformDistribution IntLogUniformDistribution": "Use IntDistribution(low, high, ...).",
        "distribution_to_json json_to_distribution": "Use the attributes, such as low and high.",
        "journal JournalStorage JournalFileStorage JournalRedisStorage JournalFileSymlinkLock "
        "JournalFileOpenLock BaseJournalLogStorage GrpcStorageProxy run_grpc_proxy_server": (
            'Use storage="study.db", or a PostgreSQL or MySQL URL across machines.'
        ),
        "dask DaskStorage": (
            "Use optimize(executor=client.get_executor()), with a storage that all workers share."
        ),
        "RetryFailedTrialCallback RetryHeartbeatStaleTrialCallback fail_stale_trials": _RETRY_HINT,
        "artifacts": "Save files in trial.directory.",
        "terminator plot_terminator_improvement": (
            "Use study.estimate_improvement(n_trials) to forecast the gain of further trials, or "
            "optimize(patience=...) to stop without improvement."
        ),
        "search_space": "Use study.history.params.",
        "version": "Use tunekit.__version__.",
        "NSGAIIISampler BaseGASampler nsgaii": "Use the default sampler, or NSGAIISampler.",
        "botorch BoTorchSampler": "Use GPSampler.",
        "cma PyCmaSampler": "Use CmaEsSampler.",
        "BaseImportanceEvaluator FanovaImportanceEvaluator PedAnovaImportanceEvaluator "
        "MeanDecreaseImpurityImportanceEvaluator shap ShapleyImportanceEvaluator": _IMPORTANCE_HINT,
        "matplotlib is_available": "Use the Plotly figures of tunekit.visualization.",
        "OptunaError CLIUsageError": "Use TunekitError.",
        "StorageInternalError": "Use StorageError.",
        "UpdateFinishedTrialError": "Catch ValueError.",
        "ExperimentalWarning": "Remove it: tunekit does not emit this warning.",
        "disable_default_handler enable_default_handler enable_propagation disable_propagation": (
            "Remove it: tunekit's handler is disabled when the root logger has a handler."
        ),
        "sklearn OptunaSearchCV": "Use tunekit.sklearn.SearchCV.",
        "tfkeras TFKerasPruningCallback": "Use KerasPruningCallback.",
        "pytorch_lightning": "Use tunekit.integration.PyTorchLightningPruningCallback.",
        "LightGBMTuner LightGBMTunerCV lightgbm.train lightgbm.Dataset lightgbm.LGBMModel "
        "lightgbm.LGBMClassifier lightgbm.LGBMRegressor": _LIGHTGBM_HINT,
        "wandb WeightsAndBiasesCallback tensorboard TensorBoardCallback": (
            "Pass a function of (study, trial) in optimize(callbacks=...)."
        ),
        "pytorch_distributed TorchDistributedTrial": (
            "Call tunekit.integration.optimize_distributed in every rank."
        ),
        "PyTorchIgnitePruningHandler SkorchPruningCallback FastAIPruningCallback "
        "FastAIV2PruningCallback TensorFlowPruningHook pytorch_ignite skorch fastaiv2 tensorflow": (
            "Pass tunekit's trial to the corresponding class in optuna_integration."
        ),
    }
)
_ARGUMENT_HINTS = _expand_names(
    {
        "constant_liar group with_margin consider_pruned_trials avoid_premature_stop "
        "create_experiment tag_trial_user_attrs": "Remove it: this is always enabled.",
        "constraints_func": "Call trial.set_constraint(name, value) in the objective.",
        "independent_sampler warn_independent_sampling warn_asynchronous_seeding": (
            "Remove it: each sampler handles all parameter types."
        ),
        "consider_prior prior_weight consider_magic_clip consider_endpoints weights lr_adapt "
        "inc_popsize n_startup_trials mutation crossover child_generation_strategy "
        "elite_population_selection_strategy after_trial_strategy": (
            "Remove it, or subclass BaseSampler to implement a custom algorithm."
        ),
        "failed_trial_callback heartbeat_stale_trial_callback": _RETRY_HINT,
        "skip_compatibility_check skip_table_creation": (
            "Remove it: opening a storage never creates or migrates tables."
        ),
        "mlflow_kwargs tag_study_user_attrs": "Remove it: the experiment is named after the study.",
        "evaluator": _IMPORTANCE_HINT,
        "error_bar": "Remove it: each study is plotted as a separate line.",
        "system_attrs": _USER_ATTRS_HINT,
    }
)


def create_missing_name_error(owner: str, name: str) -> Exception:
    """Return the error for `owner.__getattr__` to raise, with a hint if `name` is Optuna's."""
    hint = _NAME_HINTS.get(name) or _NAME_HINTS.get(f"{owner.rpartition('.')[2]}.{name}")
    if hint is None:
        return AttributeError(f"{owner} has no attribute {name!r}")
    # `from x import y` would replace an AttributeError, and its hint, with a bare ImportError.
    caller = sys._getframe(2)
    is_import = caller.f_code.co_code[caller.f_lasti] == opmap["IMPORT_FROM"]
    error_type = ImportError if is_import else AttributeError
    return error_type(f"{owner} has no attribute {name!r}. {hint}")


def create_module_getattr(module: str) -> Callable[[str], Any]:
    """Return a module-level `__getattr__` that raises errors with migration hints."""

    def __getattr__(name: str) -> Any:
        raise create_missing_name_error(module, name)

    return __getattr__


class _MissingModuleFinder:
    """Adds the hint to `import tunekit.terminator`, which never calls a module's `__getattr__`.

    It is last in `sys.meta_path`, so it sees only the modules that do not exist.
    """

    @staticmethod
    def find_spec(fullname: str, path: object = None, target: object = None) -> None:
        if fullname.startswith("tunekit.") and (
            hint := _NAME_HINTS.get(fullname.rpartition(".")[2])
        ):
            raise ModuleNotFoundError(f"No module named {fullname!r}. {hint}", name=fullname)


sys.meta_path.append(_MissingModuleFinder)


def reject_optuna_sampler(cls: type) -> None:
    """Raise `TypeError` if `cls` implements Optuna's sampling methods instead of `sample`."""
    if (names := _SAMPLER_METHODS & vars(cls).keys()) and "sample" not in vars(cls):
        raise TypeError(
            f"{cls.__name__} defines Optuna's {', '.join(sorted(names))}, which tunekit never "
            "calls. Implement sample(param, trial, history, rng) instead: see 'Custom samplers' "
            "in docs/samplers.md."
        )


def reject_optuna_arguments[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def check_arguments(*args: P.args, **kwargs: P.kwargs) -> T:
        for name in kwargs.keys() & _ARGUMENT_HINTS.keys():
            if name not in function.__code__.co_varnames:
                owner = function.__qualname__.removesuffix(".__init__")
                raise TypeError(f"{owner} does not accept {name!r}. {_ARGUMENT_HINTS[name]}")
        return function(*args, **kwargs)

    return check_arguments
