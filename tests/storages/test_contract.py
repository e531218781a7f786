import pickle

import pytest

import tunekit
from tests.helpers import conditional_objective, quadratic_objective, summarize_trials
from tunekit.core.curve import Curve
from tunekit.core.params import Param
from tunekit.core.records import (
    COMPLETE,
    RUNNING,
    Interruption,
    Lease,
    Record,
    Rejection,
    TrialEdit,
    TrialError,
    TrialKey,
)
from tunekit.distributions import FloatDistribution, OrdinalDistribution
from tunekit.exceptions import DuplicatedStudyError, StudyNotFoundError
from tunekit.storages import get_storage
from tunekit.storages.base import START

X, SIZE = Param("x", FloatDistribution(0, 1)), Param("größe", OrdinalDistribution([(1, 2), None]))


FULL_RECORD = Record(
    number=0,
    state=RUNNING,
    uid=2**47 + 1,
    declared_cost=0.1,
    queued_attrs={"why": (1,)},
    unrepeatable_uids=(3,),
    n_rejections=2,
    cleared_step=0,
    report_sign=-1,
    has_restarted_steps=True,
    progress=(4, 99),
    interruptions=(Interruption(1.6e9, 2.5, True),),
    metrics={"$dict": Curve.from_dict({0: 0.25})},
    n_inherited_reports=1,
    rejections=(Rejection((X,), (0.5,), {"größe": (1, 2)}),),
    repeat_of=TrialKey(0, 7),
    directory="0-abc",
    edits=(TrialEdit("discard", 1.9e9, COMPLETE, (0.5,), TrialError("E", "m"), "why"),),
    finish_position=0,
    is_budgeted=True,
    planned_fidelity=1 / 9,
    case_values={1: 0.5, "1": -1.0},
    added_cost=0.05,
    n_retries=2,
    has_exhausted_retries=True,
    priors={"lightgbm": {"layers": [[[0.5]]]}},
    is_baseline=True,
    defaults={"größe": (1, 2)},
    start_time=1.7e9 + 1e-6,
    n_finished_at_start=4,
    lease=Lease("machine", 12, 2**47, "node", 5, 6),
    space=(X, SIZE),
    codes=(0.1 + 0.2, 1),
    values=(1e-300, float("inf")),
    end_time=1.8e9,
    reports=Curve.from_dict({0: -1e300, 2**40: 0.5}),
    user_attrs={"$tuple": (1,)},
    constraints={"c": -0.0},
    error=TrialError("E", "\0", "\ud800"),
    queued={},
    assigned={"x": 1},
    plan={SIZE: 0.75},
    n_lost_workers=2,
)


def test_record_round_trips_every_field(storage):
    assert all(
        getattr(FULL_RECORD, name) != default for name, default in Record._field_defaults.items()
    )
    study_id = get_storage(storage).create_study("s", {}, [FULL_RECORD, Record(1, COMPLETE, uid=2)])
    assert get_storage(storage).read_changes(study_id, START).records == [
        FULL_RECORD,
        Record(1, COMPLETE, uid=2),
    ]


def test_read_returns_only_changes_in_write_order(storage):
    writer, reader = get_storage(storage), get_storage(storage)
    study_id = writer.create_study("s", {}, [Record(n, RUNNING, uid=n + 1) for n in range(3)])
    before = reader.read_changes(study_id, START).cursor
    changes = [Record(2, COMPLETE, uid=3), Record(0, COMPLETE, uid=1), Record(3, RUNNING, uid=4)]
    after = writer.write_records(study_id, START, lambda unread: changes[: len(unread.records)])
    assert reader.read_changes(study_id, before) == (changes, after, False)
    assert not reader.read_changes(study_id, after).records


def test_write_stores_nothing_if_build_records_raises(storage):
    storage = get_storage(storage)
    study_id = storage.create_study("s", {})
    with pytest.raises(ZeroDivisionError):
        storage.write_records(study_id, START, lambda _: [FULL_RECORD, 1 / 0])
    assert not storage.read_changes(study_id, START).records


def test_study_names_are_compared_exactly(storage):
    names = ["a", "A", "a ", "á", "'; DROP TABLE tunekit_studies; --", "🎉" * 1000]
    for name in names:
        tunekit.create_study(storage=storage, study_name=name)
    with pytest.raises(DuplicatedStudyError, match="load_if_exists"):
        tunekit.create_study(storage=storage, study_name="a")
    assert tunekit.get_all_study_names(storage) == names


def test_delete_study_leaves_other_studies_intact(storage):
    deleted, kept = (tunekit.create_study(storage=storage, study_name=name) for name in "ab")
    for study in (deleted, kept):
        study.optimize(quadratic_objective, n_trials=2)
    tunekit.delete_study(study_name="a", storage=storage)
    assert tunekit.create_study(storage=storage, study_name="a").trials == []
    assert len(tunekit.load_study(study_name="b", storage=storage).trials) == 2
    with pytest.raises(StudyNotFoundError, match="deleted"):
        deleted.ask()


def test_copied_study_is_complete_and_resumes_identically(storage):
    source = tunekit.storages.InMemoryStorage()
    study = tunekit.create_study(storage=source, study_name="s", direction="maximize")
    study.set_user_attr("k", 1)
    study.optimize(conditional_objective, n_trials=12)
    tunekit.copy_study(from_study_name="s", from_storage=source, to_storage=storage)
    copy = tunekit.load_study(storage=storage)
    assert (copy.trials, copy.user_attrs) == (study.trials, {"k": 1})
    for target in (study, copy):
        target.optimize(conditional_objective, n_trials=3)
    assert summarize_trials(copy) == summarize_trials(study)


def test_study_is_picklable(storage):
    study = tunekit.create_study(storage=storage)
    study.optimize(quadratic_objective, n_trials=2)
    unpickled = pickle.loads(pickle.dumps(study))
    unpickled.optimize(quadratic_objective, n_trials=1)
    assert unpickled.trials[:2] == study.trials[:2]
    assert len(study.trials) == (3 if isinstance(storage, str) else 2)


def test_asked_trial_is_stored_immediately_and_can_be_told_by_another_handle(storage):
    trial = tunekit.create_study(storage=storage).ask()
    x = trial.suggest_float("x", 0, 1)
    trial.report(3, 0)
    trial.set_user_attr("a", 1)
    finished = tunekit.load_study(storage=storage).tell(trial.number, 5)
    assert (finished.params, finished.intermediate_values, finished.user_attrs) == (
        {"x": x},
        {0: 3},
        {"a": 1},
    )
    with pytest.raises(ValueError, match="finished"):
        trial.suggest_float("y", 0, 1)
