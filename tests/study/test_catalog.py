import pytest

import tunekit
from tests.study.helpers import create_study_with_values


def test_load_study_with_wrong_path_or_name_creates_nothing(tmp_path, path):
    tunekit.create_study(storage=path, study_name="forest")
    before = set(tmp_path.iterdir())
    with pytest.raises(KeyError, match=r"stdy\.db.*next to it: study\.db"):
        tunekit.load_study(study_name="forest", storage=tmp_path / "stdy.db")
    with pytest.raises(KeyError, match=r"'forrest'.*contains 'forest'"):
        tunekit.load_study(study_name="forrest", storage=path)
    assert set(tmp_path.iterdir()) == before


def test_summaries_list_every_study(path):
    create_study_with_values(3, 2, storage=path, study_name="a")
    create_study_with_values(storage=path, study_name="b", directions=["minimize"] * 2)
    first, second = tunekit.get_all_study_summaries(path)
    assert (first.study_name, first.n_trials, first.best_trial.value, second.best_trial) == (
        "a",
        2,
        2,
        None,
    )


def test_resume_without_name_raises_if_ambiguous(path):
    for name in ("forest", "net"):
        tunekit.create_study(storage=path, study_name=name)
    with pytest.raises(ValueError, match=r"study_name.*'forest', 'net'"):
        tunekit.create_study(storage=path, load_if_exists=True)
    assert tunekit.get_all_study_names(path) == ["forest", "net"]
