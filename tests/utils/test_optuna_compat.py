import importlib.util
import re

import optuna
import pytest

import tunekit
from tests.helpers import get_states, wait_for_output


def test_optuna_trial_pruned_exception_prunes_trial():
    def objective(trial):
        raise optuna.TrialPruned

    study = tunekit.create_study()
    study.optimize(objective, n_trials=2)
    assert get_states(study) == ["PRUNED"] * 2


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("tunekit.samplers.TPESampler(constant_liar=True)", "always enabled"),
        ("tunekit.samplers.NSGAIISampler(constraints_func=len)", "set_constraint"),
        ("tunekit.samplers.QMCSampler(independent_sampler=None)", "Remove it"),
        ("tunekit.create_study().ask().suggest_loguniform('x', 1, 2)", "log=True"),
        ("tunekit.create_trial(value=1).system_attrs", "user_attrs"),
        ("tunekit.storages.JournalStorage", "study.db"),
        ("from tunekit.storages import JournalStorage", "study.db"),
        ("from tunekit.distributions import UniformDistribution", "FloatDistribution"),
        ("tunekit.storages.RDBStorage('s.db', failed_trial_callback=1)", "always requeued"),
        ("tunekit.importance.get_param_importances(None, evaluator=1)", "Sobol"),
        ("tunekit.artifacts", "trial.directory"),
        ("from tunekit.artifacts import upload_artifact", "trial.directory"),
        ("from tunekit.terminator.callback import TerminatorCallback", "estimate_improvement"),
        ("from tunekit import terminator", "estimate_improvement"),
        ("from tunekit.visualization import plot_terminator_improvement", "estimate_improvement"),
        ("import tunekit.integration.dask", "get_executor"),
        ("tunekit.integration.dask.DaskStorage", "get_executor"),
        ("import tunekit.integration.lightgbm as lgb; lgb.Dataset", "suggest_lightgbm_params"),
        ("tunekit.integration.lightgbm.LightGBMTunerCV", "suggest_lightgbm_params"),
        ("tunekit.integration.TorchDistributedTrial", "optimize_distributed"),
    ],
)
def test_unsupported_optuna_api_raises_with_migration_hint(code, hint):
    with pytest.raises((TypeError, AttributeError, ImportError), match=hint):
        exec(code)


@pytest.mark.parametrize(
    "module_name",
    ["", ".integration", ".samplers", ".pruners", ".storages", ".importance", ".visualization"],
)
def test_public_optuna_name_exists_or_has_hint(module_name):
    source = importlib.import_module(f"optuna{module_name}")
    names = [*source.__all__, *getattr(source, "_modules", ())]
    module, errors = importlib.import_module(f"tunekit{module_name}"), []
    for name in names:
        try:
            getattr(module, name)
        except (AttributeError, ImportError) as error:  # The latter for a missing framework.
            errors.append(str(error))
    assert [error for error in errors if re.search(r"attribute '[^_]\w*'$", error)] == []


@pytest.mark.parametrize("base", [tunekit.samplers.BaseSampler, tunekit.samplers.TPESampler])
def test_sampler_with_optuna_methods_raises_at_definition(base):
    with pytest.raises(TypeError, match=r"Annealing defines Optuna's sample_relative.*sample\("):

        class Annealing(base):
            def sample_relative(self, study, trial, search_space):
                return {}


def test_other_missing_modules_have_no_hint():
    assert importlib.util.find_spec("terminator") is None
    assert importlib.util.find_spec("tunekit.nothing") is None


def test_hasattr_returns_false_for_unsupported_names():
    assert not hasattr(tunekit.storages, "JournalStorage")
    assert not hasattr(tunekit, "nothing")
    assert importlib.import_module("tunekit.samplers").TPESampler(n_startup_trials=3)


@pytest.mark.parametrize(
    "name", ["Keras", "PyTorchLightning", "Transformers", "CatBoost", "MLflow"]
)
def test_framework_import_is_lazy_and_error_names_missing_extra(spawn, name):
    script = f"""
        frameworks = "keras lightning transformers catboost mlflow".split()
        import tunekit.integration, tunekit.study
        assert not {{*frameworks, "optuna", "torch"}} & sys.modules.keys()
        sys.modules.update(dict.fromkeys(frameworks))
        tunekit.integration.{name}{"" if name == "MLflow" else "Pruning"}Callback
    """
    extra = name.lower().removeprefix("pytorch")
    assert f'checkout: pip install ".[{extra}]"' in wait_for_output(spawn(script), 1)


def test_first_import_of_missing_module_has_hint(spawn):
    assert "estimate_improvement" in wait_for_output(spawn("import tunekit.terminator"), 1)
