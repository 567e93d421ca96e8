"""Operate the widgets of the classification and transfer notebooks in JupyterLab."""

import nbformat
import pytest

from browser_helpers import (
    assert_legible,
    click_button,
    expect,
    find_plot,
    get_rendered_marks,
    set_slider,
    wait_for_query_numbers,
    wait_until,
)
from fewfit._files import get_resource_directory

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture(scope="module")
def page(lab):
    notebook = nbformat.read(get_resource_directory("notebooks") / "12_transfer_learning.ipynb", 4)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    cells = cells[: next(index for index, cell in enumerate(cells) if "@interact" in cell) + 1]
    pick_cell = "from fewfit.widgets import WatchItPick\nWatchItPick(task='classification')"
    page = lab.run("extensions.ipynb", *cells, pick_cell)
    yield page
    errors = page.errors
    lab.stop_kernels(page)
    assert errors == []


def test_pick_draws_one_region_colour_per_known_class(page):
    pick = page.locator(".fewfit")
    pick.scroll_into_view_if_needed()

    def assert_region_colour_count(count):
        regions = get_rendered_marks(find_plot(pick, "Fit"), "rect")
        assert len({region["fill"] for region in regions}) == count

    wait_until(page, lambda: assert_region_colour_count(3))
    click_button(pick, "Margin")
    set_slider(pick, 0, 1)
    wait_for_query_numbers(find_plot(pick, "Margin"), 1)
    wait_until(page, lambda: assert_region_colour_count(1))
    pick.get_by_label("Model").select_option("LogisticRegression")
    pick.get_by_label("Problem").select_option("iris (real)")
    set_slider(pick, 0, 10)
    wait_for_query_numbers(find_plot(pick, "Margin"), 10)
    assert_legible(pick)


def test_relatedness_slider_redraws_posteriors(page):
    widget = page.locator(".widget-interact")
    image = widget.locator("img")
    before = image.get_attribute("src")
    set_slider(widget, 0, -1)
    expect(image).not_to_have_attribute("src", before)
    expect(widget).not_to_contain_text("Traceback")
