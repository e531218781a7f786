"""Run by each rank under torchrun. Each scenario writes NAME.db, and NAME-RANK.json."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

import tunekit
from tunekit.integration import optimize_distributed
from tunekit.integration.distributed import channel, runner

RANK = int(os.environ["RANK"])
#: What this rank's objective has observed in the current scenario.
events = []
runner.GRACE_SECONDS = 0.5


class SecondTrialPruner(tunekit.pruners.BasePruner):
    def should_prune(self, trial, history):
        return trial.number == 1 and trial.step >= 2


def run_study(name, objective, **options):
    def create_study():
        return tunekit.create_study(
            storage=f"{name}.db", load_if_exists=True, seed=0, pruner=SecondTrialPruner()
        )

    return optimize_distributed(create_study, objective, **{"total_trials": 3, **options})


def sum_ranks():
    dist.all_reduce(total := torch.ones(1))
    return total.item()


def share_values(name):
    def objective(trial):
        trial.suggest_float("x", 0, 1)
        trial.suggest_int("n", 2**40, 2**41)
        trial.suggest_categorical("layers", [[1, 2], None, "a"])
        trial.set_user_attr("rank", RANK)
        events.append([trial.number, trial.params, str(trial.directory)])
        return RANK

    assert (run_study(name, objective) is None) == bool(RANK)


def prune_trial(name):
    def objective(trial):
        for step in range(4):
            events.append([trial.number, step])
            trial.report(sum_ranks() + RANK, step)
            if trial.should_prune():
                group = dist.group.WORLD
                time.sleep(1.5 * (RANK == 0))  # Longer than the grace period.
                events.append(trial.directory.exists() and group is dist.group.WORLD)
                raise tunekit.TrialPruned
        return 0

    run_study(name, objective)


class UnpicklableError(Exception):
    def __init__(self, message, callback):
        super().__init__(message)
        self.callback = callback


def raise_in_rank(rank, error, **options):
    def run_scenario(name):
        def objective(trial):
            trial.suggest_float("x", 0, 1)
            if (trial.number, rank) == (1, RANK):
                raise error
            return sum_ranks()

        run_study(name, objective, **options)

    return run_scenario


catch_error_of_rank_1 = raise_in_rank(1, KeyError("bad batch"), catch=KeyError)
catch_error_of_rank_0 = raise_in_rank(0, KeyError("bad batch"), catch=[KeyError])
catch_unpicklable_error = raise_in_rank(1, UnpicklableError("a", lambda: 0), catch=UnpicklableError)
raise_error_in_rank_1 = raise_in_rank(1, KeyError("bad batch"))
prune_in_rank_1 = raise_in_rank(1, tunekit.TrialPruned())


def fail_with_pending_operation(name):
    def objective(trial):
        if trial.number == 1 and RANK == 1:
            raise KeyError("bad batch")
        if trial.number == 1:
            dist.all_reduce(torch.ones(5), async_op=True)
        return 0 if trial.number == 1 else sum_ranks()

    run_study(name, objective, catch=KeyError)


def reject_draws(name):
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        trial.require(x > 0.6)
        trial.require(y > 0.6 or RANK == 0)
        events.append([x, y])
        return sum_ranks()

    run_study(name, objective)


def reject_draw_late(name):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        time.sleep(2.5 * (RANK == 1 and x == 0.5))  # Rank 0 stops waiting for the condition.
        trial.require(x != 0.5 or RANK == 0)
        return sum_ranks()

    run_study(name, objective, total_trials=1)


def reach_timeout(name):
    run_study(name, lambda trial: time.sleep(1) or sum_ranks(), timeout=0.9)


def reach_trial_timeout(name):
    def objective(trial):
        if trial.number == 0:  # Both ranks block in C++ code.
            dist.recv(torch.ones(1), 1 - RANK)
        time.sleep(600 * (trial.number == 1 and RANK == 1))
        return sum_ranks()

    run_study(name, objective, trial_timeout=1.5)


def stop_from_rank_1(name):
    run_study(name, lambda trial: (RANK == 1 and trial.study.stop()) or sum_ranks())


def fail_to_create_study(name):
    optimize_distributed(lambda: tunekit.load_study(storage="missing.db"), lambda trial: 0)


def suggest_only_in_rank_1(name):
    run_study(name, lambda trial: RANK and trial.suggest_float("x", 0, 1))


def kill_rank(name):
    """Kill rank 1 in trial 1, and rank 0 in the next run. The third run finishes."""
    marker = Path(f"killed-{RANK}")
    is_due = not marker.exists() and (RANK == 1 or Path("killed-1").exists())

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        with Path(f"values-{RANK}").open("a") as file:
            print(trial.number, x, trial.directory, file=file)
        sum_ranks()
        if trial.number == 1 and is_due:
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return sum_ranks()

    run_study(name, objective)


def ignore_abort(name):
    """Rank 1 cannot be interrupted in trial 1, so it exits."""
    channel.HEARTBEAT_TIMEOUT_SECONDS, runner.EXIT_TIMEOUT_SECONDS = 4, 1

    def objective(trial):
        if (trial.number, RANK) == (1, 1):
            signal.signal(signal.SIGURG, signal.SIG_IGN)
            time.sleep(600)
        return 0

    run_study(name, objective, trial_timeout=1)


def train_lightning(name):
    import lightning
    from models import LOADER, QUIET_OPTIONS, LinearModel

    class FailInRank1(lightning.Callback):
        def on_train_batch_start(self, trainer, *_):
            if RANK == 1 and trainer.global_step == 5:
                raise KeyError("bad batch")

    def objective(trial):
        callbacks = [tunekit.integration.PyTorchLightningPruningCallback(trial, "val_loss")]
        callbacks += [FailInRank1()] * (trial.number == 2)
        options = {"strategy": "ddp", "accelerator": "cpu", "devices": 2, **QUIET_OPTIONS}
        trainer = lightning.Trainer(max_epochs=4, callbacks=callbacks, **options)
        trainer.fit(LinearModel(), LOADER, LOADER)
        events.append([trial.number, trainer.world_size])
        return trainer.callback_metrics["val_loss"]

    run_study(name, objective, total_trials=4, catch=KeyError)


def train_transformers(name):
    import transformers

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": (super().forward(x) - labels).square().mean()}

    class FailInRank1(transformers.TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            if RANK == 1 and state.global_step == 2:
                raise KeyError("bad batch")

    def objective(trial):
        callbacks = [tunekit.integration.TransformersPruningCallback(trial, "loss")]
        callbacks += [FailInRank1()] * (trial.number == 2)
        rows = [{"x": [float(index)], "labels": 1.0} for index in range(16)]
        options = {"eval_strategy": "epoch", "save_strategy": "no", "use_cpu": True}
        arguments = transformers.TrainingArguments("out", num_train_epochs=4, **options)
        trainer = transformers.Trainer(
            Model(1, 1), arguments, train_dataset=rows, eval_dataset=rows, callbacks=callbacks
        )
        trainer.train()
        events.append([trial.number, arguments.world_size])
        return trainer.evaluate()["eval_loss"]

    run_study(name, objective, total_trials=4, catch=KeyError)


if __name__ == "__main__":
    for scenario in sys.argv[1:]:
        events.clear()
        try:
            globals()[scenario](scenario)
        except Exception as error:
            events.append(f"{type(error).__name__}: {error}")
        Path(f"{scenario}-{RANK}.json").write_text(json.dumps(events))
