"""End-to-end tests of the labelling widget in JupyterLab. All observations are simulated."""

import io

import pandas as pd
import pytest

pytest.importorskip("playwright")
from playwright.sync_api import expect

from browser_helpers import (
    assert_legible,
    click_button,
    click_mark,
    download_svg,
    find_plot,
    get_point_marks,
    move_mouse_to,
)
from sheets import make_small_sheet, save_sheet

pytestmark = pytest.mark.browser
MARKUP = "<b>x</b> $a$ $b$"
# Returns the text of elements that overflow horizontally, including the widget itself.
FIND_OVERFLOW = """widget => [widget, ...widget.querySelectorAll('.fewfit-grid span, .jupyter-button')]
    .filter(element => element.scrollWidth > element.clientWidth + 2).map(element => element.textContent)"""


@pytest.fixture(scope="module")
def page(lab):
    page = lab.run("labeller.ipynb", "import fewfit.widgets")
    yield page
    lab.stop_kernels(page)


def run_cell(page, directory):
    """Create a `Labeller()` with `directory` as the working directory."""
    source = f"import os\nfrom fewfit.widgets import Labeller\nos.chdir({str(directory)!r})\nLabeller()"
    page.evaluate(
        """source => {
            jupyterapp.shell.currentWidget.model.cells.get(0).sharedModel.setSource(source);
            return jupyterapp.commands.execute('notebook:run-all-cells').then(() => null);
        }""",
        source,
    )
    return page.locator(".fewfit")


def get_rows(widget):
    return widget.locator(".fewfit-grid:visible tbody")


def wait_for_row_ids(widget, count):
    expect(get_rows(widget)).to_have_count(count)
    return get_rows(widget).locator("th").all_inner_texts()


def get_input(widget, id, target="yield"):
    return widget.get_by_role("textbox", name=f"{target} of {id}", exact=True)


def submit_text(text_input, text):
    text_input.fill(text)
    text_input.press("Enter")


def expect_status(widget, text):
    expect(widget.locator(".fewfit-status")).to_contain_text(text)


def upload_file(widget, label, path):
    with widget.page.expect_file_chooser() as chooser:
        click_button(widget, label)
    chooser.value.set_files(path)


def download_file(widget, label):
    with widget.page.expect_download() as download:
        click_button(widget, label)
    expect(widget.get_by_role("link")).to_contain_text(download.value.suggested_filename)
    return io.BytesIO(download.value.path().read_bytes())


def assert_fits_viewport(widget):
    assert widget.evaluate(FIND_OVERFLOW) == []
    assert widget.page.viewport_size["width"] < 1280 or widget.bounding_box()["height"] <= 580


def test_labeller_runs_from_factor_ranges_to_report(page, tmp_path):
    page.set_viewport_size({"width": 1280, "height": 720})
    widget = run_cell(page, tmp_path)
    factors = [("temp", "20", "100", "10", ""), ("solvent", "", "", "", f"water | THF | {MARKUP}")]
    for row_index, cells in enumerate(factors):
        for column_index, cell in enumerate(cells):
            widget.locator(".fewfit-factor").nth(row_index).locator("input").nth(column_index).fill(cell)
    widget.get_by_label("Results to measure").fill("yield | purity")
    expect(widget.locator(".fewfit-factor")).to_have_count(3)
    assert_fits_viewport(widget)
    click_button(widget, "Make the table")
    expect_status(widget, "27 rows: every combination")
    widget.get_by_label("Goal").nth(0).select_option("maximize")
    widget.get_by_label("up to", exact=True).nth(0).fill("100")
    widget.get_by_label("at least", exact=True).nth(0).fill("10")
    widget.get_by_label("Goal").nth(1).select_option("keep it in a range")
    widget.get_by_label("at least", exact=True).nth(1).fill("90")
    assert_fits_viewport(widget)
    click_button(widget, "Apply")
    expect_status(widget, "8 rows suggested")

    # Download the first batch as a run sheet, and upload it without its last row.
    ids = wait_for_row_ids(widget, 8)
    expect(get_rows(widget).get_by_text(MARKUP).first).to_have_text(MARKUP)
    runs = pd.read_excel(download_file(widget, "Run sheet"), engine="openpyxl")
    assert list(runs["id"]) == ids
    runs = runs.assign(**{"yield": 0.8 * runs["temp"], "purity": 100 - runs["temp"] / 8})[:7]
    upload_file(widget, "Upload it filled in", save_sheet(tmp_path, runs, "filled.xlsx"))
    expect_status(widget, "Saved 14 results")
    expect(get_input(widget, ids[0])).to_have_value(f"{runs['yield'][0]:g}")
    best = runs[runs["purity"] >= 90]["yield"].max()
    expect(widget).to_contain_text(f"with yield {best:g},")

    submit_text(get_input(widget, ids[7]), "140")
    expect(get_rows(widget).last).to_contain_text("above the bound of 100")
    get_input(widget, ids[7]).press("Escape")
    expect(get_input(widget, ids[7])).to_have_value("")
    get_input(widget, ids[7]).fill("12")  # without Enter
    get_rows(widget).last.get_by_role("button", name="Failed").dblclick()
    expect(get_input(widget, ids[7])).to_have_value("failed")
    expect(get_input(widget, ids[7], "purity")).to_have_value("failed")
    click_button(widget, "Undo")
    expect_status(widget, f"Undid the failure of {ids[7]}")
    expect(get_input(widget, ids[7], "purity")).to_have_value("")

    # Type a replicate without waiting for acknowledgements. The pending row stays in the next batch.
    get_rows(widget).first.get_by_role("button", name="Again").click()
    get_input(widget, f"{ids[0]}, replicate 2").click()
    page.keyboard.type("41.5\n93\n")
    expect_status(widget, f"Saved 93 as the purity of {ids[0]}")
    expect(get_input(widget, f"{ids[0]}, replicate 2")).to_have_value("41.5")
    expect(get_input(widget, ids[0])).to_have_value(f"{runs['yield'][0]:g}")
    widget.get_by_label("Rows", exact=True).fill("4")
    widget.locator(".fewfit-checkboxes:visible").get_by_label("solvent").check()
    widget.get_by_role("button", name="Next batch").dblclick()
    expect_status(widget, "4 rows to measure, beside 1 still waiting")
    assert wait_for_row_ids(widget, 13)[0] == ids[7]
    assert len(set(get_rows(widget).locator("td:nth-child(6)").all_inner_texts()[1:5])) == 1
    expect(widget.get_by_role("columnheader", name="chance of beating the best")).to_be_attached()
    assert_fits_viewport(widget)

    click_button(widget, "Progress")
    expect(get_point_marks(find_plot(widget, "yield as entered"))).to_have_count(8)
    expect(widget).to_contain_text("5 pending")  # the double click added one batch
    assert_legible(widget)
    predictions = pd.read_excel(download_file(widget, "Predictions"), engine="openpyxl")
    assert predictions["yield prediction"].count() == 27
    assert b"purity" in download_file(widget, "Report").read()
    assert "Estimated RMSE of yield" in download_svg(widget)
    assert_fits_viewport(widget)
    move_mouse_to(get_point_marks(find_plot(widget, "yield as entered")).first)
    expect(widget.get_by_role("tooltip")).to_contain_text(f"id: {ids[0]}")
    click_mark(get_point_marks(find_plot(widget, "yield as entered")).first)
    assert wait_for_row_ids(widget, 2) == [ids[0], f"{ids[0]}, replicate 2"]
    assert page.errors == []


def test_labeller_takes_classes_and_source(page, tmp_path):
    page.set_viewport_size({"width": 1280, "height": 720})
    for name, count in (("mine.csv", 12), ("old.csv", 40)):
        sheet = make_small_sheet(48, count)
        labels = sheet["temp"].gt(50).map({True: "pass", False: MARKUP})
        save_sheet(tmp_path, sheet.assign(outcome=labels[:count]), name)
    widget = run_cell(page, tmp_path)
    submit_text(widget.get_by_label("Path"), "mine.csv")
    widget.get_by_label("Result", exact=True).select_option("outcome")
    widget.get_by_label("Goal").nth(0).select_option("be in a class")
    widget.get_by_label("Value").nth(0).fill("pass")
    widget.get_by_label("And", exact=True).select_option("yield")
    widget.get_by_label("Goal").nth(1).select_option("minimize")
    widget.get_by_label("Sources").fill("old.csv")
    assert_fits_viewport(widget)
    click_button(widget, "Apply")
    ids = wait_for_row_ids(widget, 8)
    expect(widget).to_contain_text("old.csv (40 measured) helps with yield")
    submit_text(get_input(widget, ids[0], "outcome"), "PASS")
    expect(get_input(widget, ids[0], "outcome")).to_have_value("pass")
    submit_text(get_input(widget, ids[1], "outcome"), "pas")
    expect(get_rows(widget).nth(1)).to_contain_text("may be one class")
    get_input(widget, ids[1], "outcome").press("Escape")
    expect_status(widget, "is as it was")
    click_button(widget, "Progress")
    expect(get_point_marks(find_plot(widget, "outcome as entered"))).to_have_count(13)
    assert_legible(widget)
    assert page.errors == []


def test_labeller_survives_reupload_and_restart_in_narrow_dark_window(page, tmp_path, tmp_path_factory):
    def make_version(rows, **columns):
        sheet = make_small_sheet(rows, 10).assign(id=[f"2024-03-PLATE-A-{row:03}" for row in range(rows)])
        return pd.concat([first, sheet[24:]]).assign(**columns) if rows > 24 else sheet

    first = make_version(24)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 640, "height": 720})
    page.evaluate("jupyterapp.shell.collapseLeft()")
    widget = run_cell(page, directory := tmp_path_factory.mktemp("lab"))
    upload_file(widget, "Upload a table", save_sheet(tmp_path, first, "mine.csv"))
    expect_status(widget, "Choose the result column")
    widget.get_by_label("Result", exact=True).select_option("yield")
    expect(widget.get_by_role("checkbox")).to_have_count(3)
    click_button(widget, "Apply")
    ids = wait_for_row_ids(widget, 8)
    assert set(ids) < set(first["id"])

    submit_text(get_input(widget, ids[0]), "31.5")
    expect_status(widget, "Saved 31.5")
    get_input(widget, ids[1]).fill("52.1 %")
    click_button(widget, "Next batch")
    expect_status(widget, f"'52.1 %' is not saved for {ids[1]}")
    expect(get_input(widget, ids[1])).to_have_value("52.1 %")
    expect(get_input(widget, ids[1])).to_have_attribute("aria-invalid", "true")
    expect(get_rows(widget).nth(1)).to_contain_text("Not saved.")
    submit_text(get_input(widget, ids[0]), ".")
    expect(get_rows(widget).first).to_contain_text("is not a result")
    assert_fits_viewport(widget)
    submit_text(get_input(widget, ids[1]), "52.1")
    expect_status(widget, "Saved 52.1")

    # The newer version has more rows, and a text column that exceeds the websocket message limit.
    newer_path = save_sheet(
        tmp_path, make_version(280, remarks=[f"{row} {'x' * 50_000}" for row in range(280)]), "mine.csv"
    )
    assert newer_path.stat().st_size > 14e6
    click_button(widget, "Table")
    upload_file(widget, "Upload a table", newer_path)
    expect_status(widget, "The campaign goes on with the newer mine.csv")
    expect(widget).to_contain_text("Rows: 280, of which 12 measured")
    assert len(pd.read_csv(directory / "mine (version 1).csv")) == 24
    expect(get_input(widget, ids[0])).to_have_value(".")

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    submit_text(get_input(widget, ids[2]), "9")  # this widget has lost its kernel
    expect(get_input(widget, ids[2])).to_have_attribute(
        "title", "Not saved yet: the kernel has not answered."
    )
    run_cell(page, directory)
    expect_status(widget, "mine.csv: 6 rows waiting")
    assert wait_for_row_ids(widget, 8) == sorted(ids[2:]) + sorted(ids[:2])
    expect(get_input(widget, ids[0])).to_have_value("31.5")

    click_button(widget, "All results")
    assert wait_for_row_ids(widget, 18)[:2] == [ids[1], ids[0]]
    expect(get_input(widget, first["id"][0])).not_to_be_editable()
    submit_text(get_input(widget, ids[0]), "13.5")
    expect_status(widget, "Saved 13.5")
    widget.get_by_label("Search").fill("a-279")
    assert wait_for_row_ids(widget, 1) == ["2024-03-PLATE-A-279"]
    submit_text(get_input(widget, "2024-03-PLATE-A-279"), "<1")
    expect_status(widget, "Saved <1")
    click_button(widget, "Progress")
    expect(widget).to_contain_text("13 measured")
    expect(get_point_marks(find_plot(widget, "yield as entered"))).to_have_count(13)
    assert_legible(widget)
    page.set_viewport_size({"width": 1920, "height": 1080})
    assert_legible(widget)
