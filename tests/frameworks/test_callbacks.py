"""Tests of the contract shared by all framework callbacks, and of framework-specific cases."""

import catboost
import keras
import lightning
import numpy as np
import pytest
import transformers

import tunekit
from tests.conftest import ROOT
from tests.frameworks.models import LOADER, QUIET_OPTIONS, LinearModel
from tests.helpers import get_states, wait_for_output
from tunekit import integration

pytestmark = pytest.mark.filterwarnings(
    "error:Step .* was reported twice", "default::RuntimeWarning"
)
X = np.random.default_rng(0).random((16, 2), dtype="f")
y = X.sum(axis=1)


def train_lightning(trial, monitor="val_loss", extra_callbacks=(), **options):
    callback = integration.PyTorchLightningPruningCallback(trial, monitor)
    trainer = lightning.Trainer(
        max_epochs=5, callbacks=[callback, *extra_callbacks], **QUIET_OPTIONS, **options
    )
    trainer.fit(LinearModel(), LOADER, LOADER)
    trainer.validate(trainer.model, LOADER, verbose=False)
    return trainer.callback_metrics["val_loss"]


def train_keras(trial, monitor="val_loss", **options):
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    callbacks = [integration.KerasPruningCallback(trial, monitor)]
    options = {"validation_data": (X, y)} | options
    return model.fit(X, y, epochs=5, callbacks=callbacks, verbose=0, **options).history["loss"][-1]


def train_transformers(trial, monitor="eval_loss", eval_sets=("",), extra_callback=None, **options):
    model_size = {
        "hidden_size": 4,
        "intermediate_size": 4,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    model = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=9, **model_size)
    )
    rows = [{"input_ids": [i % 9, 1], "labels": i % 2} for i in range(16)]
    options = {"eval_strategy": "epoch", "eval_on_start": True, "save_strategy": "no"} | options
    trainer = transformers.Trainer(
        model,
        transformers.TrainingArguments("out", num_train_epochs=5, report_to=[], **options),
        train_dataset=rows,
        eval_dataset=dict.fromkeys(eval_sets, rows) if eval_sets[0] else rows,
        compute_metrics=lambda _: {"accuracy": 0.5},
        callbacks=[integration.TransformersPruningCallback(trial, monitor)],
    )
    if extra_callback:
        extra_callback.trainer = trainer
        trainer.add_callback(extra_callback)
    trainer.train()
    return trainer.evaluate().get("eval_loss", 0)


def train_catboost(trial, monitor="RMSE", **options):
    model = catboost.CatBoostRegressor(5, verbose=0, allow_writing_files=False, **options)
    model.fit(
        X, y, eval_set=(X, y), callbacks=[integration.CatBoostPruningCallback(trial, monitor)]
    )
    return model.best_score_["validation"]["RMSE"]


#: Maps each training function to its first step, its monitored metric and one other metric.
FRAMEWORKS = {
    train_lightning: (0, "val_loss", "train_loss"),
    train_keras: (0, "val_loss", "loss"),
    train_transformers: (1, "eval_loss", "eval_accuracy"),
    train_catboost: (0, "RMSE", "learn-RMSE"),
}


@pytest.mark.parametrize("train", FRAMEWORKS)
def test_callback_reports_each_epoch_once_and_prunes_trial(study, train):
    first_step, _, other_metric = FRAMEWORKS[train]
    study.optimize(train, n_trials=2)
    completed, pruned = study.trials
    assert get_states(study) == ["COMPLETE", "PRUNED"]
    assert pruned.last_step == 2
    assert (
        list(completed.intermediate_values)
        == list(completed.metrics[other_metric])
        == [*range(first_step, first_step + 5)]
    )


@pytest.mark.parametrize("train", FRAMEWORKS)
def test_unknown_metric_error_lists_available_metrics(study, train):
    _, monitor, other_metric = FRAMEWORKS[train]
    with pytest.raises(
        Exception, match=f"has no metric '{monitor}x'.*Did you mean '{monitor}'"
    ) as exc_info:
        study.optimize(lambda trial: train(trial, monitor + "x"), n_trials=1)
    assert other_metric in str(exc_info.value)
    assert not study.trials[0].intermediate_values


@pytest.mark.parametrize(
    ("train", "options", "steps"),
    [
        (train_lightning, {"val_check_interval": 0.5}, range(10)),
        (train_lightning, {"check_val_every_n_epoch": 2}, [1, 3]),
        (train_lightning, {"monitor": "train_loss"}, range(5)),
        (train_lightning, {"monitor": "logged_last"}, range(5)),
        (train_lightning, {"monitor": "logged_last", "check_val_every_n_epoch": 2}, range(5)),
        (train_lightning, {"monitor": "train_loss", "val_check_interval": 0.5}, range(5)),
        (train_keras, {"validation_freq": 2}, [1, 3]),
        (train_transformers, {"eval_strategy": "steps", "eval_steps": 5}, [5, 10]),
        (train_transformers, {"monitor": "b_loss", "eval_sets": ("a", "b")}, range(1, 6)),
        (train_catboost, {"metric_period": 2}, [0, 2, 4]),
    ],
)
def test_each_new_metric_value_is_reported(study, train, options, steps):
    study.optimize(lambda trial: train(trial, **options), n_trials=1)
    assert list(study.trials[0].intermediate_values) == list(steps)


def test_training_without_validation_raises(study):
    with pytest.raises(ValueError, match="Keras has no metric 'val_loss'"):
        train_keras(study.ask(), validation_data=None)
    with pytest.raises(ValueError, match="eval_strategy"):
        train_transformers(study.ask(), eval_strategy="no")


def test_stopped_training_is_pruned_with_ask_and_tell(study):
    study.ask()
    trial = study.ask()
    assert study.tell(trial, train_catboost(trial)).state.name == "PRUNED"


def test_lightning_sanity_check_is_not_reported(study):
    study.optimize(train_lightning, n_trials=1)
    losses = list(study.trials[0].intermediate_values.values())
    assert losses[0] < LinearModel().compute_loss(next(iter(LOADER)))
    assert losses[-1] == study.best_value


@pytest.mark.parametrize(("strategy", "n_jobs"), [("ddp_spawn", 2), ("ddp_fork", 1)])
def test_ddp_stops_all_ranks_and_reports_each_step_once(spawn, tmp_path, strategy, n_jobs):
    script = f"""
        import lightning
        from tests.frameworks.conftest import FixedStepPruner
        from tests.frameworks.models import LOADER, QUIET_OPTIONS, LinearModel

        def objective(trial):
            callbacks = [tunekit.integration.PyTorchLightningPruningCallback(trial, "val_loss")]
            options = dict(accelerator="cpu", devices=2, strategy="{strategy}")
            options |= QUIET_OPTIONS
            trainer = lightning.Trainer(max_epochs=9, callbacks=callbacks, **options)
            trainer.fit(LinearModel(), LOADER, LOADER)
            return trainer.callback_metrics["val_loss"]

        if __name__ == "__main__":
            study = tunekit.create_study(pruner=FixedStepPruner())
            study.ask()
            study.optimize(objective, n_trials=1, n_jobs={n_jobs})
            print("OUTCOME", study.trials[1].state.name, list(study.trials[1].intermediate_values))
    """
    output = wait_for_output(spawn(script, environment={"PYTHONPATH": str(ROOT)}))
    assert "OUTCOME PRUNED [0, 1, 2]" in output
    assert "twice" not in output
    assert [(tmp_path / f"epochs-{rank}").read_text() for rank in (0, 1)] == ["3", "3"]


def test_catboost_steps_continue_from_initial_model(study):
    trial, model = study.ask(), None
    for _ in range(2):
        callbacks = [integration.CatBoostPruningCallback(trial, "RMSE")]
        model = catboost.CatBoostRegressor(3, verbose=0, allow_writing_files=False).fit(
            X, y, eval_set=(X, y), init_model=model, callbacks=callbacks
        )
    assert list(study.tell(trial, 0).intermediate_values) == list(range(6))


@pytest.mark.parametrize("train", FRAMEWORKS)
def test_loss_is_minimized_when_objective_is_maximized(study, train):
    study = tunekit.create_study(direction="maximize")
    early_stopping = [lightning.pytorch.callbacks.EarlyStopping("val_loss")]
    study.optimize(
        lambda t: train(
            t, **{"extra_callbacks": early_stopping} if train is train_lightning else {}
        ),
        1,
    )
    assert study.history.curves.inferred_sign == 1


class InterruptAtStep(lightning.Callback):
    def __init__(self, step):
        self.step = step

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == self.step:
            raise InterruptedError


@pytest.mark.parametrize("interrupted_step", [6, 8])
@pytest.mark.parametrize(
    ("checkpoint_options", "options"),
    [
        ({"save_on_train_epoch_end": False}, {}),
        ({"save_on_train_epoch_end": False}, {"val_check_interval": 0.5}),
        ({"every_n_train_steps": 2}, {"val_check_interval": 0.5}),
        ({"every_n_train_steps": 2}, {"val_check_interval": 3, "check_val_every_n_epoch": None}),
        ({"every_n_train_steps": 2}, {}),
    ],
)
def test_resumed_lightning_curve_equals_uninterrupted_curve(
    study, checkpoint_options, options, interrupted_step
):
    def objective(trial):
        checkpoint = trial.directory / "last.ckpt"
        callbacks = [
            integration.PyTorchLightningPruningCallback(trial, "val_loss"),
            lightning.pytorch.callbacks.ModelCheckpoint(
                trial.directory, "last", enable_version_counter=False, **checkpoint_options
            ),
            InterruptAtStep(
                interrupted_step if trial.number == 2 and not checkpoint.exists() else -1
            ),
        ]
        base_options = QUIET_OPTIONS | {"enable_checkpointing": True}
        trainer = lightning.Trainer(max_epochs=4, callbacks=callbacks, **base_options, **options)
        try:
            trainer.fit(
                LinearModel(), LOADER, LOADER, ckpt_path=checkpoint if checkpoint.exists() else None
            )
        except InterruptedError:
            raise KeyboardInterrupt from None
        return 0

    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective)
    study.optimize(objective, n_trials=1)
    assert study.trials[2].intermediate_values == pytest.approx(study.trials[0].intermediate_values)


def test_evaluation_with_other_metric_prefix_is_ignored(study):
    class EvaluateOnTrain(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if state.global_step % 2:
                self.trainer.evaluate(metric_key_prefix="train")

    study.optimize(
        lambda trial: train_transformers(trial, extra_callback=EvaluateOnTrain()), n_trials=1
    )
    assert list(study.trials[0].intermediate_values) == [1, 2, 3, 4, 5]


def test_data_loader_can_start_workers_with_n_jobs(spawn):
    script = """
        import torch
        class Squares(torch.utils.data.Dataset):
            def __len__(self):
                return 4
            def __getitem__(self, index):
                return index**2
        def objective(trial):
            return sum(torch.utils.data.DataLoader(Squares(), num_workers=2)).item()
        if __name__ == "__main__":
            study = tunekit.create_study()
            study.optimize(objective, n_trials=2, n_jobs=2)
            print("RESULTS", [trial.value for trial in study.trials])
    """
    assert "RESULTS [14.0, 14.0]" in wait_for_output(spawn(script))
