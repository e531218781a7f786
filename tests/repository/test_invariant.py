"""A live study and a newly loaded one have the same trials and propose the same next trial."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import tunekit
from tests.helpers import conditional_objective
from tunekit import samplers
from tunekit.exceptions import DrawRejected, RuleNotMet
from tunekit.storages import InMemoryStorage
from tunekit.trial import TrialState

handles = st.integers(0, 1)
indexes = st.integers(0, 5)


class SimulatedInterrupt(KeyboardInterrupt):
    pass


def get_next_proposal(study):
    """Return the next trial's number and parameters, and requeue the trial."""
    trials = []

    def objective(trial):
        conditional_objective(trial)
        trials.append((trial.number, trial.params))
        raise SimulatedInterrupt

    with suppress(SimulatedInterrupt):
        study.optimize(objective, n_trials=1)
    return trials


class TwoHandleStateMachine(RuleBasedStateMachine):
    def __init__(self, sampler, is_in_memory):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory()
        self.storage = (
            InMemoryStorage() if is_in_memory else Path(self.temporary_directory.name, "study.db")
        )
        tunekit.create_study(storage=self.storage, sampler=sampler, seed=0)
        self.studies = [tunekit.load_study(storage=self.storage) for _ in range(2)]
        self.running = []

    def teardown(self):
        self.temporary_directory.cleanup()

    def pop_running(self, index):
        return self.running.pop(index % len(self.running))

    @rule(handle=handles, count=st.integers(1, 4))
    def ask_batch(self, handle, count):
        self.running += self.studies[handle].ask_batch(count)

    @precondition(lambda self: self.running)
    @rule(index=indexes, suggests_all=st.booleans())
    def suggest_params(self, index, suggests_all):
        trial = self.running[index % len(self.running)]
        conditional_objective(trial) if suggests_all else trial.suggest_float(
            "rate", 1e-4, 1, log=True
        )

    @precondition(lambda self: self.running)
    @rule(index=indexes, count=st.integers(1, 4))
    def report_values(self, index, count):
        trial = self.running[index % len(self.running)]
        first = len(trial.study.trials[trial.number].intermediate_values)
        for step in range(first, first + count):
            trial.report(
                conditional_objective(trial) + 1 / (1 + step), step, metrics={"step": step}
            )
            trial.should_prune()

    @precondition(lambda self: self.running)
    @rule(handle=handles, order=st.lists(indexes, min_size=1, max_size=4))
    def tell_trials(self, handle, order):
        for index in order[: len(self.running)]:
            trial = self.pop_running(index)
            self.studies[handle].tell(trial.number, conditional_objective(trial))

    @precondition(lambda self: self.running)
    @rule(
        handle=handles, index=indexes, state=st.sampled_from([TrialState.FAIL, TrialState.PRUNED])
    )
    def fail_or_prune_trial(self, handle, index, state):
        self.studies[handle].tell(self.pop_running(index).number, state=state)

    @rule(handle=handles, params=st.sampled_from([{"model": "net"}, {"rate": 0.1, "drop": 0.2}]))
    def enqueue_trial(self, handle, params):
        self.studies[handle].enqueue_trial(params)

    def select_trial_numbers(self, handle, index, *states):
        trials = self.studies[handle].get_trials(states=states)
        return [trial.number for trial in trials[index % max(1, len(trials)) :][:2]]

    @rule(handle=handles, index=indexes)
    def discard_trials(self, handle, index):
        states = set(TrialState) - {TrialState.RUNNING}
        self.studies[handle].discard(self.select_trial_numbers(handle, index, *states))

    @rule(handle=handles, index=indexes)
    def restore_trials(self, handle, index):
        self.studies[handle].restore(self.select_trial_numbers(handle, index, TrialState.DISCARDED))

    @rule(handle=handles, index=indexes, value=st.floats(-1, 3))
    def overwrite_result(self, handle, index, value):
        for number in self.select_trial_numbers(
            handle, index, TrialState.COMPLETE, TrialState.PRUNED
        )[:1]:
            self.studies[handle].tell(number, value, overwrite=True)

    @precondition(lambda self: self.running)
    @rule(index=indexes)
    def reject_draw(self, index):
        trial = self.pop_running(index)
        conditional_objective(trial)
        with suppress(RuleNotMet):
            with pytest.raises(DrawRejected):
                trial.require(False)
            conditional_objective(trial)
            self.running.append(trial)

    @rule(handle=handles)
    def confirm_best(self, handle):
        if self.studies[handle].best_trials:
            self.studies[handle].confirm(
                lambda trial: conditional_objective(trial) + trial.number % 3, 2
            )

    @rule(handle=handles)
    def requeue_trial(self, handle):
        get_next_proposal(self.studies[handle])

    @rule(handle=handles)
    def reopen_study(self, handle):
        self.studies[handle] = tunekit.load_study(storage=self.storage)

    @rule(handle=handles, count=st.integers(1, 3))
    def compare_proposals_with_copy(self, handle, count):
        copy = InMemoryStorage()
        tunekit.copy_study(from_study_name=None, from_storage=self.storage, to_storage=copy)
        fresh, live = tunekit.load_study(storage=copy), self.studies[handle]
        for study in (fresh, live):
            study.optimize(conditional_objective, n_trials=count)
        assert [t.params for t in live.trials] == [t.params for t in fresh.trials]

    @invariant()
    def check_handles_are_consistent(self):
        fresh = tunekit.load_study(storage=self.storage)
        for study in self.studies:
            assert study.trials == study.get_trials(deepcopy=False) == fresh.trials
            assert study.history.params == fresh.history.params


@pytest.mark.parametrize(
    ("sampler", "is_in_memory"),
    [
        (samplers.AutoSampler(), True),
        (samplers.TPESampler(n_startup_trials=2), True),
        (samplers.TPESampler(n_startup_trials=2), False),
        (samplers.CmaEsSampler(popsize=4), True),
        (samplers.NSGAIISampler(population_size=3), True),
        (samplers.RandomSampler(), True),
        (samplers.QMCSampler(), True),
    ],
    ids=lambda value: type(value).__name__ if not isinstance(value, bool) else str(value),
)
@pytest.mark.filterwarnings("ignore:Trial .* did not suggest")
def test_live_study_matches_newly_loaded_study(sampler, is_in_memory):
    options = settings(max_examples=25 if is_in_memory else 8, stateful_step_count=30)
    run_state_machine_as_test(
        lambda: TwoHandleStateMachine(sampler, is_in_memory), settings=options
    )
