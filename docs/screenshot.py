"""Generate docs/dashboard.png from a study of real networks: python -m docs.screenshot"""

import tempfile
from pathlib import Path

import tunekit
from docs.examples.checkpoints import objective
from tests.browser import launch_chromium, run_dashboard

with tempfile.TemporaryDirectory() as temporary_directory, launch_chromium() as browser:
    storage = Path(temporary_directory, "digits.db")
    study = tunekit.create_study(storage=storage, study_name="digits", seed=0)
    study.set_metric_names(["log loss"])
    study.optimize(objective, n_trials=50)
    with run_dashboard(storage) as address:
        page = browser.new_page(viewport={"width": 1280, "height": 880})
        page.goto(address)
        page.get_by_text("Shares of the effect").wait_for()
        page.get_by_role("region", name="Learning curves").locator(".legend").wait_for()
        page.screenshot(path=Path(__file__).with_name("dashboard.png"))
