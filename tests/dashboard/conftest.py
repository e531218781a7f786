from contextlib import ExitStack
from itertools import count
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import tunekit
from tests.browser import CHROMIUM, launch_chromium, run_dashboard
from tunekit.dashboard.page import render_report

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium")
    with launch_chromium() as instance:
        yield instance


@pytest.fixture(scope="package")
def shared_page(browser):
    """One tab that navigates between studies, so that Plotly is loaded and compiled once."""
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(permissions=permissions, timezone_id="Asia/Tokyo") as context:
        yield context.new_page()


class SharedDashboard:
    """A server for the tests that do not need their own, which is slow to start."""

    def __init__(self, path, url):
        self.path, self.url, self._study_ids = path, url, count()

    def create_study(self, study_name=None, **options):
        options.setdefault("sampler", tunekit.samplers.RandomSampler(seed=0))
        name = study_name or f"study-{next(self._study_ids)}"
        return tunekit.create_study(storage=self.path, study_name=name, **options)

    def copy_study(self, source, study_name=None):
        study = self.create_study(study_name, directions=source.directions)
        study.add_trials(source.trials)
        if source.metric_names:
            study.set_metric_names(source.metric_names)
        return study

    def get_url(self, study):
        return f"{self.url}#{urlencode({'study': study.study_name})}"


@pytest.fixture(scope="package")
def shared_server(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("dashboard") / "shared.db")
    tunekit.create_study(storage=path, study_name="initial")
    with run_dashboard(path) as url:
        yield SharedDashboard(path, url)


@pytest.fixture
def dashboard(shared_server):
    """The shared server, with no studies."""
    for name in tunekit.get_all_study_names(shared_server.path):
        tunekit.delete_study(storage=shared_server.path, study_name=name)
    return shared_server


@pytest.fixture
def start_dashboard():
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(run_dashboard(*arguments))


@pytest.fixture
def open_page(browser, shared_page, dashboard, start_dashboard):
    """Yield a function that opens a URL. Fail on console errors and external requests."""
    errors = []

    def record_message(message):
        if message.type == "error" and "net::ERR_INTERNET_DISCONNECTED" not in message.text:
            errors.append(message.text)

    def record_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "data:")):
            errors.append(request.url)

    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": record_message,
        "request": record_request,
    }
    with ExitStack() as stack:

        def open_url(url, width=1280, height=700, **options):
            """Use the shared tab, unless `url` is on another server or `options` are given."""
            if options:
                page = stack.enter_context(browser.new_context(**options)).new_page()
            elif url.startswith(dashboard.url):
                page = shared_page
                stack.callback(page.goto, f"{dashboard.url}#study=none")
            else:
                page = stack.enter_context(shared_page.context.new_page())
            for event, listener in listeners.items():
                page.on(event, listener)
                stack.callback(page.remove_listener, event, listener)
            page.set_viewport_size({"width": width, "height": height})
            page.goto(url)
            return page

        yield open_url
    assert errors == []


@pytest.fixture
def open_study(open_page, dashboard):
    """Yield a function that opens a study of the shared server, after its analysis has arrived."""

    def open_study_page(study, **options):
        page = open_page(dashboard.get_url(study), **options)
        page.wait_for_function(
            """name => document.querySelector("h1")?.textContent === name
                && document.querySelector("#selected")
                && !document.querySelector(".summary").textContent.includes("Computing")""",
            arg=study.study_name,
            polling=50,
        )
        return page

    return open_study_page


@pytest.fixture
def open_report(open_page, tmp_path):
    def open_report_page(study, **options):
        (file := tmp_path / "report.html").write_text(render_report(study), "utf-8")
        return open_page(file.as_uri(), **options)

    return open_report_page
