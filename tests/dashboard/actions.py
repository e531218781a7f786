"""User input, and reads of what the page has drawn. Nothing here calls the page's functions."""

from playwright.sync_api import expect

import tunekit
from tunekit.trial import TrialState

#: Converts data coordinates to viewport pixels, from the plot area and the axis ranges.
TO_PIXELS_JS = """(plot, points) => {
  const box = plot.querySelector(".nsewdrag").getBoundingClientRect();
  const getFraction = ({ type, range: [low, high] }, value) =>
    ((type === "log" ? Math.log10(value) : value) - low) / (high - low);
  return points.map(([x, y]) => [
    box.left + box.width * getFraction(plot.layout.xaxis, x),
    box.bottom - box.height * getFraction(plot.layout.yaxis, y),
  ]);
}"""


def add_results(study, values):
    """Add a completed trial for each of `values`, and a failed one for each None."""
    study.add_trials(
        tunekit.create_trial(value=v, state=TrialState.FAIL if v is None else TrialState.COMPLETE)
        for v in values
    )
    return study


def get_card(page, title):
    return page.locator(f'section[aria-label="{title}"]')


def get_plot(page, title, index=0):
    """Scroll to a plot, which makes it render, and return it."""
    frame = get_card(page, title).locator(".plot").nth(index)
    expect(frame).to_be_visible()
    frame.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    expect(frame.locator(".brush")).to_be_attached()
    return frame


def get_traces(frame):
    keys = "{name, x, y, customdata, line}"
    traces = frame.evaluate(f"plot => plot.data.map(({keys}) => ({keys}))")
    return {trace["name"]: trace for trace in traces}


def get_drawn_numbers(frame):
    traces = [trace for name, trace in get_traces(frame).items() if name != "not selected"]
    return sorted({n for trace in traces for n in trace["customdata"] or () if n is not None})


def convert_to_pixels(frame, *points):
    return frame.evaluate(TO_PIXELS_JS, [list(point) for point in points])


def convert_fractions(frame, *points):
    """Return the pixels of `points`, which are fractions of the plot area from its top left."""
    box = frame.locator(".nsewdrag").first.bounding_box()
    return [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in points]


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def submit_filter(page, field, operator, text):
    page.select_option("select[aria-label=Field]", field)
    page.select_option("select[aria-label=Operator]", operator)
    page.fill("input[aria-label=Value]", text)
    page.keyboard.press("Enter")


def clear_filters(page):
    page.locator(".filters button", has_text="Clear").press("Enter")


def get_column_texts(page, index):
    return page.locator(f"tbody td:nth-child({index})").all_text_contents()


def list_table_numbers(page):
    """Return the trial numbers on all pages of the table, in order."""
    numbers = get_column_texts(page, 1)
    while (button := page.locator("button[aria-disabled=false]", has_text="Next")).count():
        button.press("Enter")
        numbers += get_column_texts(page, 1)
    return list(map(int, numbers))


def expect_selected_count(page, count, total):
    prefix = "All" if count == total else f"{count:,} of"
    expect(page.locator("#selected")).to_have_text(f"{prefix} {total:,} trials")
