"""An interrupted study ends with the same trials and files as an uninterrupted one."""

import itertools
import json
import os
import random
import shutil
import signal
import sqlite3
import tempfile
import threading
import traceback
from contextlib import closing, suppress
from dataclasses import dataclass, fields
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import tunekit
from tunekit import samplers

TRIAL_COUNT, EPOCH_COUNT = 7, 5
#: Far below a trial's duration, so counting seconds by mistake would exhaust the budget.
TRIAL_COST = 1e-6
#: Hypothesis shrinks toward the first element, so the values most likely to fail come first.
FAULT_INDEXES = st.sampled_from([*range(5, 25), *range(5)])
FEATURES = st.sampled_from([True, False])
SAMPLERS = {
    "auto": samplers.AutoSampler,
    "grid": lambda: samplers.GridSampler({"width": [2, 3, 4, 6, 8], "heads": [1, 2, 3, 4]}),
    "gp": lambda: samplers.GPSampler(n_startup_trials=3),
    "tpe": lambda: samplers.TPESampler(n_startup_trials=3),
}


@dataclass(frozen=True)
class Objective:
    has_checkpoint: bool
    has_constraint: bool
    has_cost: bool
    has_require: bool
    has_defaults: bool
    has_metrics: bool
    has_relative_root: bool
    has_cases: bool
    has_fidelity: bool

    def __call__(self, trial, reach_fault_point):
        defaults = [{"default": 4}, {"default": 2}] if self.has_defaults else [{}, {}]
        width = trial.suggest_int("width", 2, 8, **defaults[0])
        reach_fault_point()
        heads = trial.suggest_int("heads", 1, 4, **defaults[1])
        trial.require(not self.has_require or (width + heads) % 3 == 0)
        reach_fault_point()
        epoch_count = (
            trial.suggest_fidelity("epochs", 2, EPOCH_COUNT) if self.has_fidelity else None
        )
        path = trial.directory / "checkpoint"
        losses = json.loads(path.read_text()) if self.has_checkpoint and path.exists() else []
        for epoch in range(len(losses), epoch_count or EPOCH_COUNT):
            if epoch == 0 and self.has_constraint:
                trial.set_constraint("size", width - 5)
                trial.set_user_attr("size", width * heads)
            losses.append(1 / width + abs(heads - 2) + 1 / (1 + epoch))
            if self.has_cases:
                trial.report_case(losses[-1], f"case {epoch}")
            else:
                trial.report(losses[-1], epoch, {"epoch": epoch} if self.has_metrics else None)
            reach_fault_point()
            if trial.should_prune():
                raise tunekit.TrialPruned
            path.with_suffix(".partial").write_text(json.dumps(losses))
            path.with_suffix(".partial").replace(path)
            reach_fault_point()
        if self.has_cost:
            trial.set_cost(TRIAL_COST)
        return losses[-1]


def list_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


class InterruptedStudy(RuleBasedStateMachine):
    def __init__(self, sampler_name):
        super().__init__()
        self.sampler_name, self.temporary_directory = sampler_name, tempfile.TemporaryDirectory()
        self.project, self.backup = Path(self.temporary_directory.name, "project"), None
        self.originals, self.kill_count = {}, 0

    def run_study(self, project, fault=None, fault_index=0, is_in_database=False):
        """Run the study in a child process, raising the signal `fault` at point `fault_index`."""
        project.mkdir(exist_ok=True)
        if pid := os.fork():
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) in (0, -signal.SIGKILL)
            return
        counter = itertools.count()

        def reach_fault_point(*_):
            is_main = threading.current_thread() is threading.main_thread()
            if is_main and next(counter) == fault_index and fault:
                signal.raise_signal(fault)

        try:
            os.chdir(project)
            study = tunekit.create_study(
                storage="study.db",
                load_if_exists=True,
                seed=0,
                sampler=SAMPLERS[self.sampler_name](),
                directory="models" if self.objective.has_relative_root else None,
            )
            if is_in_database:
                sa.event.listen(sa.Engine, "commit", reach_fault_point)
                sa.event.listen(sa.Engine, "begin", reach_fault_point)
            with suppress(KeyboardInterrupt):
                study.optimize(
                    lambda trial: self.objective(
                        trial, int if is_in_database else reach_fault_point
                    ),
                    total_trials=TRIAL_COUNT,
                    total_cost=5 * TRIAL_COST if self.objective.has_cost else None,
                    keep_directories=2,
                )
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def describe_study(self, project):
        names = [
            "state",
            "params",
            "values",
            "intermediate_values",
            "metrics",
            "case_values",
            "constraints",
            "user_attrs",
        ]
        names += ["cost"] * self.objective.has_cost
        return [
            [getattr(trial, name) for name in names]
            + [{path.name: text for path, text in list_files(trial.directory).items()}]
            for trial in tunekit.load_study(storage=project / "study.db").trials
        ]

    @initialize(objective=st.builds(Objective, *[FEATURES] * len(fields(Objective))))
    def create_study(self, objective):
        self.objective = objective
        self.run_study(self.project, signal.SIGINT)

    @rule(seed=st.integers())
    def interrupt_worker(self, seed):
        rng = random.Random(seed)
        for _ in range(3):
            self.run_study(self.project, signal.SIGINT, rng.randrange(14), rng.random() < 0.5)

    @precondition(lambda self: self.kill_count < 2)  # A third kill may legitimately fail a trial.
    @rule(fault_index=FAULT_INDEXES, is_in_database=st.booleans())
    def kill_worker(self, fault_index, is_in_database):
        self.kill_count += 1
        self.run_study(self.project, signal.SIGKILL, fault_index, is_in_database)

    @rule()
    def continue_in_copy(self):
        self.originals[self.project] = list_files(self.project)
        copy = self.project.with_name(f"copy-{len(self.originals)}")
        self.project = shutil.copytree(self.project, copy)

    @rule()
    def write_backup(self):
        self.backup = sqlite3.connect(":memory:")
        with closing(sqlite3.connect(self.project / "study.db")) as database:
            database.backup(self.backup)

    @precondition(lambda self: self.backup)
    @rule()
    def restore_backup(self):
        with closing(sqlite3.connect(self.project / "study.db")) as database:
            self.backup.backup(database)

    def teardown(self):
        with self.temporary_directory:
            if hasattr(self, "objective"):
                self.run_study(self.project)
                self.run_study(reference := self.project.with_name("reference"))
                assert self.describe_study(self.project) == self.describe_study(reference)
                assert {path: list_files(path) for path in self.originals} == self.originals


@pytest.mark.parametrize("sampler_name", SAMPLERS)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_interrupted_study_matches_uninterrupted_study(sampler_name, path):
    # Trigger the lazy imports once here, instead of in each child process.
    tunekit.create_study(storage=path).optimize(lambda trial: trial.suggest_int("n", 0, 1), 1)
    example_count = int(os.environ.get("EXAMPLE_COUNT", 12))
    options = settings(
        max_examples=example_count, stateful_step_count=8, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(lambda: InterruptedStudy(sampler_name), settings=options)
