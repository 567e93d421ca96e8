"""The latency of the teaching widgets in JupyterLab. This section also records the README's animation."""

import io
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image
from playwright.sync_api import Locator, Page

from benchmarks import ROOT
from benchmarks.measure import Timing, format_timings
from browser_helpers import click_button, click_mark, get_point_marks
from fewfit.studies.toys import toy
from jupyterlab_server_helpers import launch_chromium, start_jupyterlab

# Measures from a key or a click to the first frame that shows the redrawn charts.
TIMER_SCRIPT = """widget => {
    window.elapsed = null;
    let start = null;
    for (const type of ['keydown', 'click']) {
        document.addEventListener(type, event => { start = event.timeStamp }, {capture: true, once: true});
    }
    const read = () => { window.elapsed = performance.now() - start };
    const stop = () => requestAnimationFrame(() => setTimeout(read));
    widget.addEventListener('fewfit-drawn', stop, {once: true});
}"""
CELLS = [
    "ResultsExplorer()",
    "WatchItPick()",
    "BeatTheAlgorithm()",
    "WatchItBoost()",
]


def _measure_latency(widget: Locator, action: Callable[[], None]) -> float:
    widget.evaluate(TIMER_SCRIPT)
    action()
    widget.page.wait_for_function("window.elapsed")
    widget.page.wait_for_timeout(200)
    return widget.page.evaluate("window.elapsed") / 1000


def _measure_controls(page: Page) -> Iterator[Timing]:
    explorer, pick, game, boost = (page.locator(".fewfit").nth(index) for index in range(len(CELLS)))

    def make_key_press(widget: Locator, slider: int, name: str) -> Callable[[int], None]:
        return lambda _: widget.locator(".noUi-handle").nth(slider).press(name)

    def enable_all_strategies() -> None:
        for name in ("Random", "QBC", "EMCM", "RD-iGS", "LCMD", "Auto"):
            _measure_latency(pick, partial(click_button, pick, name))

    def measure_control(name: str, widget: Locator, action: Callable[[int], None]) -> Timing:
        widget.scroll_into_view_if_needed()
        return Timing(name, median(_measure_latency(widget, partial(action, repeat)) for repeat in range(7)))

    yield measure_control("Results explorer: K", explorer, make_key_press(explorer, 0, "ArrowLeft"))
    yield measure_control("Results explorer: a toggle", explorer, lambda _: click_button(explorer, "QBC"))
    yield measure_control("Watch it pick: K", pick, make_key_press(pick, 0, "ArrowRight"))
    enable_all_strategies()
    yield measure_control(
        "Watch it pick: K, with all nine strategies", pick, make_key_press(pick, 0, "ArrowRight")
    )
    row_indices = np.argsort(np.asarray(toy("irrelevant feature").X)[:130, 0])[
        ::21
    ].tolist()  # marks that do not overlap
    yield measure_control(
        "Beat the algorithm: a pick",
        game,
        lambda repeat: click_mark(get_point_marks(game).nth(row_indices[repeat])),
    )
    yield measure_control("Watch it boost: round", boost, make_key_press(boost, 0, "ArrowRight"))
    yield measure_control("Watch it boost: p", boost, make_key_press(boost, 1, "ArrowRight"))


def _record_animation(widget: Locator) -> None:
    frames, slider = [], widget.locator(".noUi-handle")
    widget.get_by_label("Problem").select_option("irrelevant feature (generated)")
    widget.get_by_role("status").get_by_text("vertical feature").wait_for()
    widget.page.wait_for_timeout(1000)
    _measure_latency(widget, lambda: slider.press("Home"))
    for _ in range(16):
        _measure_latency(widget, lambda: slider.press("ArrowRight"))
        frames.append(Image.open(io.BytesIO(widget.screenshot())).convert("RGB"))
    first, *remaining = (frame.quantize(255, dither=Image.Dither.NONE) for frame in frames)
    first.save(
        ROOT / "docs" / "watch_it_pick.gif",
        save_all=True,
        append_images=remaining,
        format_duration=[550] * 15 + [2000],
        loop=0,
    )


def run_section() -> str:
    """Time the controls, and record docs/watch_it_pick.gif."""
    imports = "from fewfit.widgets import *"
    with (
        tempfile.TemporaryDirectory() as directory,
        launch_chromium() as browser,
        start_jupyterlab(Path(directory), browser) as lab,
    ):
        page = lab.run("widgets.ipynb", imports, *CELLS, "WatchItPick()")
        page.locator(".fewfit").last.locator("figure canvas").last.wait_for()
        text = format_timings(_measure_controls(page))
        _record_animation(page.locator(".fewfit").last)
    return text
