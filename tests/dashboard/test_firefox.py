"""The dashboard's main flows in Firefox."""

import json

import pytest

from tests.browser import FIREFOX, launch_firefox
from tests.dashboard.actions import TO_PIXELS_JS, add_results
from tests.helpers import wait_until

ENTER, ESCAPE = "\ue007", "\ue00c"


@pytest.mark.skipif(not FIREFOX, reason="needs firefox-esr")
def test_click_drag_filter_update_and_comparison(dashboard, tmp_path):
    def wait_for_text(selector, text):
        source = f"document.querySelector({selector!r})?.textContent"
        wait_until(lambda: text in (tab.evaluate_script(source) or ""))

    def click_element(selector):
        element = f"document.querySelector({selector!r})"
        tab.evaluate_script(f"{element}.scrollIntoView({{block: 'center'}})")
        box = tab.evaluate_script(f"{element}.getBoundingClientRect()")
        tab.drag_mouse((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))

    def drag_in_history(*points):
        source = f"({TO_PIXELS_JS})(document.querySelector('.plot'), {json.dumps(points)})"
        tab.drag_mouse(*tab.evaluate_script(source))

    study = add_results(dashboard.create_study(), range(20, 0, -1))
    with launch_firefox(tmp_path) as tab:
        tab.open_url(dashboard.get_url(study))
        wait_for_text("[aria-label=Findings]", "Progress")
        wait_until(lambda: tab.evaluate_script("!!document.querySelector('.plot').onpointerdown"))
        drag_in_history((19, 1))
        wait_for_text("dialog[open]", "Trial 19 ")
        tab.type_keys(ESCAPE)
        wait_until(lambda: not tab.evaluate_script("document.querySelector('dialog').open"))
        drag_in_history((4.5, 18), (14.5, 2))
        wait_for_text("#selected", "10 of 20")
        click_element("input[aria-label=Value]")
        tab.type_keys(f"1e1{ENTER}")
        wait_for_text("#selected", "6 of 20")
        add_results(study, [0])
        wait_for_text("#selected", "6 of 21")
        assert tab.evaluate_script("document.activeElement.ariaLabel") == "Value"
        click_element("nav a")
        wait_for_text("main ul", "21 complete")
        click_element(f"[aria-label='Compare {study.study_name}']")
        wait_for_text(".legend", study.study_name)
    assert tab.errors == []
