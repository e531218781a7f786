import tunekit
from tests.helpers import quadratic_objective


def test_second_handle_stays_in_sync_while_processes_run_in_memory_study():
    storage, comparisons = tunekit.storages.InMemoryStorage(), []
    study = tunekit.create_study(storage=storage)
    other = tunekit.load_study(storage=storage)

    def write_through_other_handle(_, trial):
        other.set_user_attr("a", 1)
        other.enqueue_trial({"x": 0}, skip_if_exists=True)
        comparisons.append(other.trials[trial.number] == trial)

    study.optimize(
        quadratic_objective, n_trials=2, n_jobs=2, callbacks=[write_through_other_handle]
    )
    assert comparisons == [True, True]
    assert study.user_attrs == {"a": 1}
    assert study.trials == other.trials
    assert {"x": 0} in [t.params for t in study.trials]
