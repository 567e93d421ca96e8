"""The pages of `fewfit reproduce --html`, opened from a directory with the network disabled."""

import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from browser_helpers import (
    assert_legible,
    click_button,
    expect,
    find_plot,
    get_point_marks,
    get_rendered_marks,
    move_mouse_to,
    read_rendered_table,
    wait_for_query_numbers,
    wait_until,
)
from fewfit import compare
from fewfit._files import get_resource_directory
from fewfit.cli.pages import write_pages
from fewfit.plots.browser.page import render_charts, render_page
from fewfit.plots.browser.queries import plot_game_board
from fewfit.report import Report
from fewfit.studies import toys
from fewfit.studies.metrics import normalised_auc
from fewfit.widgets import pick

pytestmark = [pytest.mark.browser, pytest.mark.slow]
MARKUP_TEXT = "</script><b>x</b> $a$"


@pytest.fixture(scope="module")
def curves():
    X, y = toys.toy("curve")[:2]
    return compare(
        {MARKUP_TEXT: (X, y)}, ["random", "gsx", "igs"], runs=3, budget=8, n_jobs=1, progress=False
    )


@pytest.fixture(scope="module")
def index_path(tmp_path_factory, curves):
    out = tmp_path_factory.mktemp("out")
    Report(out).data(curves, "greedy_curves", bits=24)
    (out / "notebooks").mkdir()
    for name in ("01_greedy_algorithms.ipynb", "06_explore_results.ipynb"):
        shutil.copy(get_resource_directory("notebooks") / name, out / "notebooks")
    output_cell = new_code_cell("print(name)", outputs=[new_output("stream", text=MARKUP_TEXT)])
    link_cell = new_markdown_cell(
        "# Mine\n[there](06_explore_results.ipynb) and [not run](02_greedy_study.ipynb)"
    )
    nbformat.write(new_notebook(cells=[link_cell, output_cell]), out / "notebooks/my notes.ipynb")
    with pytest.MonkeyPatch.context() as patch:  # one preset is enough, and saves half a minute
        patch.setattr(pick, "get_problem_loaders", lambda *_: {"outliers": lambda: toys.toy("outliers")})
        pages = write_pages(out).parent
    return pages.rename(tmp_path_factory.mktemp("moved directory") / "pages") / "index.html"


@pytest.fixture
def page(browser):
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 720})
    page, errors = context.new_page(), []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.on(
        "request", lambda request: None if request.url.startswith("file:") else errors.append(request.url)
    )
    yield page
    context.close()
    assert errors == []


def test_lesson_page_renders_equations_figures_and_widget(page, index_path):
    page.goto(index_path.as_uri())
    page.get_by_role("link", name="Greedy sampling").click()
    expect(page.locator("math[display=block]")).to_have_count(3)
    assert page.locator("img").evaluate_all("all => all.map(image => image.naturalWidth > 0)") == [True] * 4
    widget = page.locator(".fewfit")
    widget.get_by_label("K").fill("7")
    click_button(widget, "GSy")
    click_button(widget, "Random")
    walk = toys.Walk(toys.toy("outliers"), "random", "ridge")
    walk.picks(7)
    wait_for_query_numbers(find_plot(widget, f"Random: RMSE {walk.errors[7]:.3g}"), 7)
    expect(find_plot(widget, "GSy")).to_have_count(0)
    assert len(get_rendered_marks(find_plot(widget, "RMSE over"), "symbol")) == 3 * 7
    for width in (640, 1920):
        page.set_viewport_size({"width": width, "height": 720})
        assert_legible(widget)


def test_explorer_page_shows_user_results_and_reranks_on_toggle(page, index_path, curves):
    page.goto(index_path.as_uri())
    page.get_by_role("link", name="Mine").click()
    expect(page.locator("pre").last).to_have_text(MARKUP_TEXT)
    expect(page.get_by_role("link", name="not run")).to_have_count(0)
    page.get_by_role("link", name="there").click()
    widget = page.locator(".fewfit")
    expect(widget.get_by_role("status")).to_contain_text(f"Your greedy_curves: {MARKUP_TEXT}")
    widget.get_by_label("K").fill("5")
    click_button(widget, "GSx")
    auc = normalised_auc(curves.query("k <= 5")).iloc[0].drop("gsx")

    def assert_ranking():
        ranking = read_rendered_table(find_plot(widget, "Normalised AUC"))
        assert list(ranking) == ["Random", "iGS"]
        assert ranking["iGS"][:2] == [f"{auc['igs']:.3f}", f"{auc.rank()['igs']:.0f}"]

    wait_until(page, assert_ranking)
    expect(find_plot(widget, "standard errors").locator(".role-legend-label")).to_have_text(["Random", "iGS"])


def test_standalone_page_escapes_user_text(page, tmp_path):
    state = toys.Walk(toys.toy("outliers"), "gsx").at(0).assign(id=MARKUP_TEXT)
    (tmp_path / "one.html").write_text(
        render_page(MARKUP_TEXT, render_charts([plot_game_board(state)])), encoding="utf-8"
    )
    page.goto((tmp_path / "one.html").as_uri())
    move_mouse_to(get_point_marks(page.locator("figure")).last)
    expect(page.get_by_role("tooltip")).to_have_text(f"row: {MARKUP_TEXT}")
    assert page.title() == MARKUP_TEXT
