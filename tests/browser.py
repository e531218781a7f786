"""Debian's Chromium and Firefox, and a running dashboard, for tests and benchmarks."""

import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

CHROMIUM = shutil.which("chromium")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")


@contextmanager
def launch_chromium():
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=CHROMIUM, args=flags) as browser,
    ):
        yield browser


class FirefoxTab:
    """A WebDriver BiDi client. Playwright needs commands that Firefox ESR does not have."""

    def __init__(self, connection):
        self._connection, self.errors = connection, []
        self.send_command("session.new", capabilities={})
        self.send_command("session.subscribe", events=["log.entryAdded"])
        self._context = self.send_command("browsingContext.create", type="tab")["context"]

    def send_command(self, method, **params):
        self._connection.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self._connection.recv(timeout=120)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open_url(self, url):
        viewport = {"width": 1280, "height": 1000}
        self.send_command("browsingContext.setViewport", context=self._context, viewport=viewport)
        self.send_command("browsingContext.navigate", context=self._context, url=url)

    def evaluate_script(self, expression):
        options = {"target": {"context": self._context}, "awaitPromise": False}
        source = f"JSON.stringify(({expression}) ?? null)"
        response = self.send_command("script.evaluate", expression=source, **options)
        assert response["type"] == "success", response
        return json.loads(response["result"]["value"])

    def _perform_actions(self, kind, actions):
        sources = [{"type": kind, "id": kind, "actions": actions}]
        self.send_command("input.performActions", context=self._context, actions=sources)

    def drag_mouse(self, *points):
        """Press at the first point and release at the last. One point is a click."""
        first, *others = [{"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in points]
        down, up = ({"type": name, "button": 0} for name in ("pointerDown", "pointerUp"))
        self._perform_actions("pointer", [first, down, *others, up])

    def type_keys(self, keys):
        events = ("keyDown", "keyUp")
        self._perform_actions("key", [{"type": e, "value": key} for key in keys for e in events])


@contextmanager
def launch_firefox(profile_directory):
    flags = ["--headless", "--offline", "--remote-debugging-port=0"]  # Loopback works offline.
    command = [FIREFOX, *flags, "--profile", profile_directory]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as firefox:
        try:
            url = next(line for line in firefox.stderr if "BiDi listening" in line).split()[-1]
            with connect(f"{url}/session", proxy=None, open_timeout=120) as connection:
                yield FirefoxTab(connection)
        finally:
            firefox.terminate()


@contextmanager
def run_dashboard(storage, *options):
    """Yield the dashboard's URL. Assert that it exits with status 0 and no output on SIGINT."""
    command = [sys.executable, "-m", "tunekit", "dashboard", str(storage), "--port", "0", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes) as server:
        try:
            yield re.search(r" at (http\S+)", server.stdout.readline())[1]
            server.send_signal(signal.SIGINT)
            assert (server.communicate(timeout=60)[0], server.returncode) == ("", 0)
        finally:
            server.kill()
