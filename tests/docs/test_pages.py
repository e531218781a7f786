"""The documentation's examples run, and the built package works outside the checkout."""

import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import tunekit
from tests.helpers import get_states, read_until, wait_for_output, wait_until

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_FORMAT_0001_PAGES = [
    "objectives",
    "optuna",
    "pruners",
    "results",
    "samplers",
    "sklearn",
    "tutorial",
    "workers",
]
RELEASED_PAGES = {
    "0001": _FORMAT_0001_PAGES,
    "0002": [*_FORMAT_0001_PAGES, "checkpoints", "saving", "frameworks"],
}
EXAMPLE = ROOT / "docs/examples/choose_model.py"


def extract_code_blocks(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if extract_code_blocks(p, "python")], ids=lambda p: p.name
)
def test_python_examples_run(page, spawn):
    # Dask workers re-import the script, so it needs a `__main__` guard.
    code = extract_code_blocks(page, "python")
    wait_for_output(spawn(f"if __name__ == '__main__': exec({code!r})"))


@pytest.mark.parametrize(
    ("format_name", "name"),
    [
        (format_name, name)
        for format_name, pages in RELEASED_PAGES.items()
        for name in ["README.md", *(f"docs/{page}.md" for page in pages)]
    ],
)
def test_python_examples_of_released_versions_run(format_name, name, extract_release, spawn):
    code = extract_code_blocks(extract_release(format_name) / name, "python")
    assert code
    wait_for_output(spawn(f"if __name__ == '__main__': exec({code!r})"))


@pytest.mark.parametrize("format_name", [None, *RELEASED_PAGES])
def test_command_line_examples_run(tmp_path, extract_release, format_name):
    root = extract_release(format_name) if format_name else ROOT
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = extract_code_blocks(root / "docs/command-line.md", "sh")
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    trial_states = get_states(tunekit.load_study(storage=tmp_path / "copy.db"))
    assert len(trial_states) == 20
    assert set(trial_states) == {"COMPLETE", "PRUNED"}


def test_relative_link_targets_exist():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_names_listed_in_reference_exist():
    rows = re.findall(
        r"^\| `(tunekit[.\w]*)` \|(.*)", (ROOT / "docs/reference.md").read_text(), re.M
    )
    assert len(rows) > 10
    for module_name, names in rows:
        module = functools.reduce(getattr, module_name.split(".")[1:], tunekit)
        assert all(hasattr(module, name) for name in re.findall(r"`(\w+)`", names))


def test_choose_model_example_resumes_after_sigint(spawn, tmp_path):
    database = tmp_path / "digits.db"
    first_process = spawn(f"import runpy; runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')")
    wait_until(lambda: tunekit.get_all_study_names(database))
    study = tunekit.load_study(storage=database)
    wait_until(lambda: study.count_trials() > 2)
    first_process.send_signal(signal.SIGINT)
    assert "Run this again" in wait_for_output(first_process, 1)
    total_trials = study.count_trials() + 2
    command = [sys.executable, EXAMPLE, "--total-trials", str(total_trials)]
    assert "Best model:" in subprocess.check_output(command, cwd=tmp_path, text=True)
    assert [trial.state.is_finished() for trial in study.trials] == [True] * total_trials


def test_boosting_example_reports_rounds_saved_by_pruning():
    command = [sys.executable, EXAMPLE.with_name("boosting.py"), "--total-trials", "10"]
    assert re.search(r"Pruning saved [1-9]", subprocess.check_output(command, text=True))


def test_checkpoint_example_repeats_at_most_one_epoch_per_worker_after_sigkill(spawn):
    example = str(EXAMPLE.with_name("checkpoints.py"))
    script = f"import runpy; runpy.run_path({example!r}, run_name='__main__')"
    first_process = spawn(script, "--total-trials", 5, "--confirm", 4)
    first_output = read_until(first_process, "trial 2 epoch 0")
    first_process.kill()
    first_output += first_process.stdout.read()  # Reaches EOF once the workers have also exited.
    resumed_output = wait_for_output(spawn(script, "--total-trials", 5, "--confirm", 4))
    epochs = re.findall(r"trial \d+ epoch \d+", first_output + resumed_output)
    assert len(epochs) - len(set(epochs)) <= 2
    assert "Confirmed" in resumed_output
    assert re.search(r"accuracy of 9\d", resumed_output)


@pytest.mark.parametrize("source", ["sdist", "git"])
def test_installed_package_runs_migrations_and_writes_report(source, tmp_path):
    def run_command(*command, **options):
        subprocess.run(command, check=True, capture_output=True, **options)

    repository_path = tmp_path / "tree"
    run_command(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=ROOT)
    (archive,) = tmp_path.glob("*.tar.gz")
    if source == "git":
        with tarfile.open(archive) as contents:
            contents.extractall(tmp_path, filter="data")
        shutil.move(tmp_path / archive.name.removesuffix(".tar.gz"), repository_path)
        identity_options = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in (["init"], ["add", "."], [*identity_options, "commit", "-m", "all"]):
            run_command("git", *arguments, cwd=repository_path)
    # pip builds and installs a wheel from either source.
    offline_options = [
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        tmp_path / "site",
    ]
    run_command(
        sys.executable,
        "-m",
        "pip",
        "install",
        *offline_options,
        f"git+{repository_path.as_uri()}" if repository_path.exists() else archive,
    )
    script = (
        "import tunekit; assert '/site/' in tunekit.__file__; "
        "tunekit.create_study(storage='s.db').optimize(lambda trial: 1, n_trials=1)"
    )
    run_options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    run_command(sys.executable, "-c", script, **run_options)
    run_command(sys.executable, "-m", "tunekit", "report", "s.db", **run_options)
    assert (tmp_path / "report.html").exists()
    assert (tmp_path / "site/tunekit/py.typed").exists()
