import numpy as np
import pytest

import tunekit
from tests.helpers import conditional_objective
from tests.studies import STUDIES, run_study
from tunekit import visualization


@pytest.mark.parametrize("name", STUDIES)
def test_every_plot_supports_every_study_type(name):
    study = STUDIES[name](None)
    for plot in set(visualization.__all__) - {"plot_pareto_front", "plot_hypervolume_history"}:
        figure = getattr(visualization, plot)(study)
        expects_data = name != "empty" and (plot != "plot_intermediate_values" or name == "pruned")
        assert bool(figure.data) == expects_data, plot
        assert "<script" not in str(figure.to_dict()).lower()


def test_slice_plot_handles_log_scales_and_conditional_params():
    study = run_study(conditional_objective, 40)
    figure = visualization.plot_slice(study, ["rate", "depth"])
    assert figure.layout.xaxis.type == figure.layout.xaxis2.type == "log"
    depths = [trial.params["depth"] for trial in study.trials if "depth" in trial.params]
    assert list(figure.data[1].x) == depths
    with pytest.raises(ValueError, match="Did you mean 'depth'"):
        visualization.plot_slice(study, ["dept"])


def test_history_excludes_outliers_from_axis_and_infeasible_trials_from_best_line():
    def objective(trial):
        trial.set_constraint("c", trial.number == 5)
        return {5: 0, 9: 1e12}.get(trial.number, 2 - trial.number / 50)

    figure = visualization.plot_optimization_history(run_study(objective, 50))
    traces = {trace.name: trace for trace in figure.data}
    assert list(traces["infeasible"].x) == [5]
    assert min(traces["best so far"].y) > 1
    assert figure.layout.yaxis.range[1] < 3


def test_pareto_plot_highlights_best_trials():
    study = STUDIES["trade-off"](None)
    front = visualization.plot_pareto_front(study).data[-1]
    assert np.c_[front.x, front.y].tolist() == [trial.values for trial in study.best_trials]


def test_hypervolume_history_supports_mixed_directions():
    study = tunekit.create_study(directions=["minimize", "maximize"])
    study.add_trials(tunekit.create_trial(values=v) for v in [(2, 2), (3, 1), (1, 1), (np.inf, 9)])
    assert list(visualization.plot_hypervolume_history(study, [4, 0]).data[0].y) == [4, 4, 5]
    assert visualization.plot_hypervolume_history(study).data
    with pytest.raises(ValueError, match="must have 2 values"):
        visualization.plot_hypervolume_history(study, [4])


def test_long_names_stay_distinct_and_subtitle_reports_omitted_data():
    names = [f"{'encoder.' * 6}{i}{'.dropout' * 6}" for i in range(33)]
    study = run_study(
        lambda t: sum(t.suggest_float(n, 0, 1) for n in names) if t.number else np.inf, 30
    )
    figure = visualization.plot_param_importances(study)
    assert len(set(figure.data[0].y)) == 30
    assert set(figure.data[0].hovertext) < set(names)
    assert "30 of 33 parameters" in figure.layout.title.subtitle.text
    assert "1 infinite" in visualization.plot_optimization_history(study).layout.title.subtitle.text
    assert "sendChartToCloud" in figure.layout.modebar.remove


def test_contour_is_blank_for_choice_without_results_and_hover_shows_choice():
    surface, markers = visualization.plot_contour(
        run_study(conditional_objective, 40), ["model", "depth"]
    ).data
    z, is_net = np.array(surface.z), np.array(surface.x) > 0.5
    assert np.isnan(z[:, is_net]).all()
    assert not np.isnan(z[:, ~is_net]).all()
    assert all("model: tree" in text for text in markers.hovertext)


def test_intermediate_values_plot_accepts_metric_name():
    study = run_study(lambda trial: trial.report(1, 0, metrics={"accuracy": 0.5}) or 1, 1)
    assert visualization.plot_intermediate_values(study, "accuracy").data[-1].y[0] == 0.5


def test_downsampling_keeps_improvements_and_periodic_failures():
    def create_trial(number):
        if number % 50 == 7:
            return tunekit.create_trial(state=tunekit.trial.TrialState.FAIL)
        return tunekit.create_trial(value=max(1, 200 - number // 11))

    study = tunekit.create_study()
    study.add_trials(map(create_trial, range(5000)))
    traces = {trace.name: trace for trace in visualization.plot_optimization_history(study).data}
    assert list(traces["best so far"].y) == [*range(200, 0, -1), 1]
    assert set(traces["best so far"].x[:-1]) < set(traces["complete"].x)
    timeline = {trace.name: trace for trace in visualization.plot_timeline(study).data}
    assert list(timeline["failed"].y) == list(range(7, 5000, 50))


def test_metric_has_own_direction_and_top_curves_are_named():
    def objective(trial):
        accuracy = 0.9 + trial.number / 1000 if trial.number > 33 else 0.1 + trial.number / 1e4
        trial.set_user_attr("accuracy", accuracy)
        trial.report(1 - accuracy, 0, metrics={"accuracy": accuracy})
        return 1 - accuracy

    study = run_study(objective, 40)
    figure = visualization.plot_intermediate_values(study, "accuracy")
    assert figure.layout.yaxis.range is None
    assert [trace.name for trace in figure.data[-2:]] == ["trial 38", "trial 39, best"]
    assert len({trace.line.color for trace in figure.data}) == 6
    figure = visualization.plot_optimization_history(
        study, target=lambda trial: trial.user_attrs["accuracy"]
    )
    assert figure.data[-1].y[-1] == pytest.approx(0.939)


def test_long_curve_keeps_spike():
    def objective(trial):
        for step in range(1000):
            trial.report(9 if step == 333 else 1, step)
        return 1

    (curve,) = visualization.plot_intermediate_values(run_study(objective, 1)).data
    assert len(curve.x) <= 201
    assert np.nanmax(curve.y) == 9


def test_compared_studies_have_distinct_names_and_single_result_has_marker():
    studies = [run_study(lambda t: 1, 1, study_name=f"{'a' * 50}{i}{'b' * 50}") for i in range(2)]
    first, second = visualization.plot_edf(studies).data
    assert first.name != second.name
    assert "markers" in first.mode


def test_outlier_that_overflows_svg_coordinates_is_dropped():
    study = run_study(lambda trial: 1e300 if trial.number == 3 else 20 + trial.number, 20)
    assert np.nanmax(visualization.plot_optimization_history(study).data[0].y) == 39


def test_pareto_markers_have_equal_sizes_and_hover_names_objectives():
    figure = visualization.plot_pareto_front(STUDIES["trade-off"](None))
    assert len({trace.marker.size for trace in figure.data}) == 1
    assert "accuracy: %{x}<br>latency: %{y}" in figure.data[-1].hovertemplate


def test_timeline_shows_trial_of_dead_worker_as_lost(start_blocked_worker, path):
    worker, study = start_blocked_worker(path)
    worker.kill()
    worker.wait()
    assert [trace.name for trace in visualization.plot_timeline(study).data] == ["worker lost"]
