from tests.helpers import wait_for_output


def test_heavy_dependencies_are_imported_lazily(spawn):
    script = """
        assert "numpy" not in sys.modules
        study = tunekit.create_study()
        assert "scipy" not in sys.modules
        study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=12)
        print("loaded", {"sqlalchemy", "sklearn", "plotly", "loky"} & set(sys.modules))
    """
    assert "loaded set()" in wait_for_output(spawn(script))
