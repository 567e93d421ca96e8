"""The latency of the labelling widget in JupyterLab, with synthetic labels."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from playwright.sync_api import Locator

from benchmarks.measure import Timing, format_timings
from browser_helpers import click_button
from fewfit.campaign import example_sheet
from jupyterlab_server_helpers import launch_chromium, start_jupyterlab

# Measures from the last key or click to the first frame in which a visible `selector` contains `text`.
TIMER_SCRIPT = """(widget, [selector, text]) => {
    let start = null;
    window.elapsed = null;
    const controller = new AbortController();
    for (const type of ['keydown', 'click']) {
        const options = {capture: true, signal: controller.signal};
        document.addEventListener(type, event => { start = event.timeStamp }, options);
    }
    const containsText = element => element.checkVisibility() && element.textContent.includes(text);
    const observer = new MutationObserver(() => {
        if (!start || ![...widget.querySelectorAll(selector)].some(containsText)) return;
        observer.disconnect();
        controller.abort();
        requestAnimationFrame(() => setTimeout(() => { window.elapsed = performance.now() - start }));
    });
    observer.observe(widget, {subtree: true, childList: true, attributes: true});
}"""
STATUS_SELECTOR, REPEAT_COUNT = ".fewfit-status", 5


def _generate_table(directory: Path, rows: int) -> Path:
    """Write a table with eight features and 24 labelled rows."""
    sheet = pd.DataFrame(np.random.default_rng(0).uniform(0, 9, (rows, 8)).round(2)).add_prefix("x")
    sheet["strength"] = (sheet["x0"] * sheet["x1"] + sheet["x2"]).round(1)[:24]
    sheet.insert(0, "id", [f"{row:06}" for row in range(rows)])
    sheet.to_csv(path := directory / "generated.csv", index=False)
    return path


def _measure_controls(widget: Locator, size: str) -> Iterator[Timing]:
    page = widget.page

    def measure_latency(action: Callable[[], None], text: str, selector: str = STATUS_SELECTOR) -> float:
        widget.evaluate(TIMER_SCRIPT, [selector, text])
        action()
        page.wait_for_function("window.elapsed")
        page.wait_for_timeout(1200)  # the refit, which follows a pause
        return page.evaluate("window.elapsed") / 1000

    def submit_label(repeat: int) -> float:
        field = widget.locator(".fewfit-grid:visible input").nth(repeat)
        field.fill(f"3{repeat}.5")
        return measure_latency(lambda: field.press("Enter"), f"Saved 3{repeat}.5")

    def search_rows(repeat: int) -> float:
        widget.get_by_label("Search").fill(f"09{repeat}")
        page.wait_for_timeout(300)
        return measure_latency(lambda: page.keyboard.press("7"), f"09{repeat}7", "tbody:first-of-type th")

    widget.scroll_into_view_if_needed()
    yield Timing(f"A result, typed and saved; {size}", median(map(submit_label, range(REPEAT_COUNT))))
    yield Timing(
        f"Next batch; {size}", measure_latency(lambda: click_button(widget, "Next batch"), "rows to measure")
    )
    yield Timing(
        f"All results, opened; {size}",
        measure_latency(lambda: click_button(widget, "All results"), "", "tbody:nth-of-type(30)"),
    )
    yield Timing(f"A key in the search box; {size}", median(map(search_rows, range(REPEAT_COUNT))))
    yield Timing(
        f"Progress, opened and drawn; {size}",
        measure_latency(lambda: click_button(widget, "Progress"), "untried", "figure"),
    )


def run_section() -> str:
    """Time the controls on a small and a large table, with a goal."""
    with (
        tempfile.TemporaryDirectory() as directory,
        launch_chromium() as browser,
        start_jupyterlab(Path(directory), browser) as lab,
    ):
        tables = {
            "1,030 rows": example_sheet(lab.root_directory),
            "100,000 rows": _generate_table(lab.root_directory, 100_000),
        }
        cells = [f"Labeller({path.name!r}, 'strength', goal='max')" for path in tables.values()]
        page = lab.run("labelling.ipynb", "from fewfit.widgets import Labeller", *cells)
        widgets = page.locator(".fewfit")
        return format_timings(
            row for index, size in enumerate(tables) for row in _measure_controls(widgets.nth(index), size)
        )
