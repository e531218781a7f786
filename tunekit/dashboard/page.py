"""Rendering of the page's HTML, with its styles and scripts inlined."""

import base64
import html
import json
import secrets
import time
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from string import Template
from typing import Any

from tunekit.analysis.plot_data import list_top_trials
from tunekit.dashboard import views
from tunekit.dashboard.cells import TableEncoder
from tunekit.dashboard.views import Snapshot
from tunekit.study import Study

_STATIC = Path(__file__).with_name("static")
#: The size limit for the trials' curves, attributes and tracebacks in a report.
_MAX_DETAIL_BYTES = 20_000_000
#: The number of best trials, for each objective, whose details are exempt from that limit.
_TOP_TRIAL_COUNT = 10


class Report(str):
    """The HTML of a report."""

    #: The number of trials whose details exceed the size limit. They have only a table row.
    omitted_count: int


def find_plotly_script() -> Path:
    if (package := find_spec("plotly")) is None or package.origin is None:
        raise ImportError('The page requires Plotly. In the checkout: pip install ".[dashboard]"')
    return Path(package.origin).with_name("package_data") / "plotly.min.js"


def render_live_page() -> str:
    return _render_page("Studies", "'self'", None, "")


def render_report(study: Study) -> Report:
    """Return a self-contained page that embeds all the data it would request from a server."""
    plotly, snapshot = find_plotly_script().read_text("utf-8"), Snapshot.from_study(study)
    records = snapshot.history.records
    table = TableEncoder(len(study.directions), snapshot.context)
    table.add_columns(records)
    changes = {
        "columns": table.describe_columns(),
        "cells": table.encode_cells(records),
        "overview": views.build_overview(snapshot),
        "analysis": views.build_analysis(snapshot),
    }
    details = dict(_iterate_details(snapshot, changes))
    data = {"createdAt": time.time(), "changes": changes, "details": details}
    report = Report(_render_page(study.study_name, "'none'", data, plotly))
    report.omitted_count = len(records) - len(details)
    return report


def _iterate_details(snapshot: Snapshot, changes: dict[str, Any]) -> Iterator[tuple[int, Any]]:
    """Yield (number, detail) pairs within `_MAX_DETAIL_BYTES`.

    The confirmed winner and the top trials are always included. The first trial of each failure
    group, the winner's repeats and the Pareto front come next. The rest follow in bit-reversed
    order, so that any prefix is spread evenly over the study.
    """
    history, analysis, size = snapshot.history, changes["analysis"], 0
    records, objectives = history.records, range(len(history.signs))
    winners = [analysis["confirmed"]["number"]] if analysis["confirmed"] else []
    top = (r.number for i in objectives for r in list_top_trials(history, _TOP_TRIAL_COUNT, i))
    required = {*winners, *top, *changes["overview"]["front"][:1]}
    failures = (group["first_trial"] for group in analysis["failures"])
    repeats = (r.number for r in records if r.repeat_of and r.repeat_of.number in winners)
    bit_reversed = sorted(range(len(records)), key=lambda number: f"{number:020b}"[::-1])
    optional = chain(failures, repeats, changes["overview"]["front"], bit_reversed)
    for number in dict.fromkeys(chain(required, optional)):
        detail = views.build_detail(records[number], snapshot.context)
        if (size := size + len(to_json(detail))) > _MAX_DETAIL_BYTES and number not in required:
            return
        yield number, detail


def _render_page(title: str, connect_source: str, data: Any, plotly: str) -> str:
    # Browsers do not load modules from file: URLs, so they are inlined as data URLs.
    modules = {
        path.name: f"data:text/javascript;base64,{base64.b64encode(path.read_bytes()).decode()}"
        for path in sorted(_STATIC.glob("*.js"))
    }
    return Template((_STATIC / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        nonce=secrets.token_hex(16),
        connect_source=connect_source,
        style="".join(path.read_text("utf-8") for path in sorted(_STATIC.glob("*.css"))),
        modules=json.dumps({"imports": modules}),
        data=to_json(data).replace("<", "\\u003c"),
        plotly=plotly,
    )


def to_json(data: Any) -> str:
    """Serialise `data` as ASCII JSON, which also handles strings that are not valid Unicode."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False)
