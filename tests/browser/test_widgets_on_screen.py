"""Operate the widgets in JupyterLab, and check the rendered page."""

import itertools
import math
import re
from xml.etree import ElementTree

import pandas as pd
import pytest

from browser_helpers import (
    assert_legible,
    click_button,
    click_mark,
    download_svg,
    expect,
    find_plot,
    get_point_marks,
    get_rendered_marks,
    get_text_marks,
    read_rendered_table,
    set_slider,
    wait_for_query_numbers,
    wait_until,
)
from fewfit._files import get_resource_directory
from fewfit.studies.metrics import normalised_auc, ranks
from fewfit.studies.toys import Walk, toy

pytestmark = pytest.mark.browser
WIDGET_NAMES = ["WatchItPick", "BeatTheAlgorithm", "WatchItBoost", "ResultsExplorer"]


@pytest.fixture(scope="module")
def page(lab):
    """One kernel is shared by all tests; each test changes the state of a different widget."""
    page = lab.run("teach.ipynb", "from fewfit.widgets import *", *(f"{name}()" for name in WIDGET_NAMES))
    expect(page.locator(".fewfit figure :is(svg, canvas)")).to_have_count(7 + 2 + 4 + 3)
    yield page
    errors = page.errors
    lab.stop_kernels(page)
    assert errors == []


def find_widget(page, name):
    return page.locator(".fewfit").nth(WIDGET_NAMES.index(name))


def list_query_numbers(last):
    return [str(number) for number in range(1, last + 1)]


def test_widgets_fit_viewport_and_wrap(page):
    notebook_height = page.locator(".jp-Notebook").bounding_box()["height"]
    for name in WIDGET_NAMES:
        assert find_widget(page, name).bounding_box()["height"] < notebook_height
    for width in (640, 1920, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        for name in WIDGET_NAMES:
            assert_legible(find_widget(page, name))


def test_charts_follow_theme(page):
    label = find_widget(page, "ResultsExplorer").locator(".role-axis-label text").first
    for theme, colour_pattern in (("Dark", r"rgba?\(255, 255, 255"), ("Light", r"rgba?\(0, 0, 0")) * 2:
        page.emulate_media(color_scheme=theme.lower())
        expect(page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
        expect(label).to_have_css("fill", re.compile(colour_pattern))
        expect(page.locator("#jupyterlab-splash")).to_have_count(
            0
        )  # a theme change during the splash is lost


def test_pick_renders_queries_tooltips_and_fits(page):
    pick = find_widget(page, "WatchItPick")
    click_button(pick, "Step")
    last = wait_for_query_numbers(find_plot(pick, "iGS"), 13)[-1]
    page.mouse.move(last["x"], last["y"])
    row = Walk(toy("sensitive feature"), "igs").picks(13)[-1]
    expect(pick.get_by_role("tooltip")).to_contain_text(f"row: {row}\n")
    assert "iGS: RMSE" in "".join(ElementTree.fromstring(download_svg(pick)).itertext())

    pick.get_by_label("Problem").select_option("outliers (generated)")
    click_button(pick, "Random")
    set_slider(pick, 0, 4)
    expect(pick.get_by_role("status")).to_contain_text("4 measured")
    wait_for_query_numbers(find_plot(pick, "Random"), 4)
    fit = find_plot(pick, "off scale")
    triangles = [mark for mark in get_rendered_marks(fit, "symbol") if "triangle" in mark["shape"]]
    assert f"Fit: {len(triangles)} off scale" in fit.locator("figcaption").inner_text()

    for name in ("QBC", "EMCM", "RD-iGS", "LCMD", "Auto"):
        click_button(pick, name)
    set_slider(pick, 0, 20)
    wait_for_query_numbers(find_plot(pick, "Auto"), 20)
    expect(pick.locator("figcaption", has_text=re.compile(r": RMSE \d"))).to_have_count(9)
    assert_legible(pick)
    assert pick.bounding_box()["height"] < page.locator(".jp-Notebook").bounding_box()["height"]
    centres = [(mark["x"], mark["y"]) for mark in wait_for_query_numbers(find_plot(pick, "QBC"), 20)]
    assert min(math.dist(*pair) for pair in itertools.combinations(centres, 2)) > 14


def test_game_handles_clicks_undo_and_restart(page):
    game = find_widget(page, "BeatTheAlgorithm")
    board = find_plot(game, "Click a grey dot")
    X, y = toy("irrelevant feature")[:2]
    for k, row in enumerate([X[:, 0].argmin(), X[:, 0].argmax()], 1):
        click_mark(get_point_marks(board).nth(int(row)))
        expect(get_text_marks(board)).to_have_text(list_query_numbers(k))
    measured = float(re.search(r"measured (\S+)\. ", game.get_by_role("status").inner_text())[1])
    assert measured == pytest.approx(y.max(), abs=0.3)
    click_mark(get_text_marks(board).first)
    expect(game.get_by_role("status")).to_contain_text("no pick was spent. Pick 2 of 15")
    click_button(game, "Undo")
    expect(get_text_marks(board)).to_have_text(["1"])
    click_button(game, "Start again")
    expect(get_text_marks(board)).to_have_count(0)


def test_boost_renders_stumps_and_resets_zoom(page):
    boost = find_widget(page, "WatchItBoost")
    set_slider(boost, 0, 12)
    set_slider(boost, 1, 3)
    expect(boost.get_by_role("status")).to_contain_text("Round 12, p = 3")
    weights = find_plot(boost, "Weights")

    def assert_stump_count(count):
        assert len(get_rendered_marks(weights, "rule")) == count

    wait_until(page, lambda: assert_stump_count(3))
    boost.get_by_label("Algorithm").select_option("classic AdaBoost")
    wait_until(page, lambda: assert_stump_count(1))

    before = get_rendered_marks(weights, "symbol")
    page.mouse.move(before[0]["x"], before[0]["y"])
    page.keyboard.down("Control")
    page.mouse.wheel(0, -300)
    page.keyboard.up("Control")

    def assert_zoomed():
        after = get_rendered_marks(weights, "symbol")
        assert abs(after[0]["x"] - after[1]["x"]) > 1.1 * abs(before[0]["x"] - before[1]["x"])

    wait_until(page, assert_zoomed)

    boost.get_by_label("Data").select_option("ten faults (generated)")
    expect(boost.get_by_role("status")).to_contain_text("two principal components")

    def assert_all_points_visible():
        left, right = (
            weights.bounding_box()["x"] + fraction * weights.bounding_box()["width"] for fraction in (0, 1)
        )
        assert sum(left < mark["x"] < right for mark in get_rendered_marks(weights, "symbol")) == 400

    wait_until(page, assert_all_points_visible)  # the zoom is reset
    assert download_svg(boost).count("<path") > 1200


def test_explorer_renders_tables_recomputes_and_overlays(page):
    explorer = find_widget(page, "ResultsExplorer")
    explorer.get_by_label("Data set").select_option("concrete")
    set_slider(explorer, 0, 20)
    click_button(explorer, "Random")
    curves = pd.read_parquet(get_resource_directory("figures") / "greedy_curves.parquet")
    auc = normalised_auc(curves.query("k <= 20")).drop(columns="random")
    gsy_ranks, gsy = ranks(auc)["gsy"].drop("average"), auc["gsy"]
    expected_cells = [
        f"{gsy['concrete']:.3f}",
        str(gsy_ranks["concrete"]),
        f"{gsy.mean():.3f}",
        f"{gsy_ranks.mean():.2f}",
    ]

    def assert_rankings(title="Normalised AUC"):
        rankings = read_rendered_table(find_plot(explorer, title))
        assert list(rankings) == ["QBC", "EMCM", "GSx", "GSy", "iGS"]
        assert rankings["GSy"] == expected_cells

    wait_until(page, assert_rankings)
    expect(get_text_marks(find_plot(explorer, "Dunn"))).to_have_count(10)

    explorer.get_by_label("Runs").fill("1000")
    explorer.get_by_label("Runs").press("Enter")
    click_button(explorer, "Recompute")
    expect(explorer.get_by_role("status")).to_contain_text(re.compile(r"[1-9]\d* of 6,000 runs"))
    click_button(explorer, "Cancel")
    expect(explorer.get_by_role("status")).to_contain_text("Cancelled")

    explorer.get_by_label("Runs").fill("2")
    explorer.get_by_label("Runs").press("Enter")
    explorer.get_by_role("button", name="Recompute").dblclick()
    expect(explorer.get_by_role("status")).to_contain_text(
        "Recomputed: concrete, ridge (λ = 0.01), pool evaluation, 2 runs. AUCs up to K = 20"
    )
    expect(explorer.get_by_label("Results").locator("option", has_text="Recomputed")).to_have_count(1)
    explorer.get_by_label("Overlay").select_option(index=1)
    expect(find_plot(explorer, "B is dashed")).to_be_visible()
    wait_until(page, lambda: assert_rankings("B: Normalised AUC"))
    assert download_svg(explorer).count('stroke-dasharray="5,3"') == 5
    assert_legible(explorer)


def test_explorer_keeps_axis_tight_and_p_values_triangular(page):
    explorer, names = find_widget(page, "ResultsExplorer"), ["Random", "QBC", "EMCM", "GSx", "GSy", "iGS"]
    explorer.locator("select").nth(1).select_option(index=0)  # labelled "B" while a test's overlay is on
    explorer.get_by_label("Results").select_option(index=0)
    expect(explorer.get_by_role("status")).to_contain_text("Shipped (notebook 02)")
    for name in names:
        if "mod-active" in explorer.get_by_role("button", name=name, exact=True).get_attribute("class"):
            click_button(explorer, name)
    explorer.get_by_label("Results").select_option(index=1)
    for name in reversed(names):
        click_button(explorer, name)
    explorer.get_by_label("Results").select_option(index=0)
    explorer.get_by_label("Data set").select_option("auto_mpg")
    explorer.get_by_label("Metric").select_option("CC")

    def assert_triangle():
        table = read_rendered_table(find_plot(explorer, "Dunn's p on auto_mpg"))
        assert [len(table.get(name, [])) for name in names[1:]] == [1, 2, 3, 4, 5]
        domains = find_plot(explorer, "Dunn").evaluate(
            "p => [...'xy'].map(s => p.vegaView.scale(s).domain())"
        )
        assert domains == [names[:-1], names[1:]]

    wait_until(page, assert_triangle)
    assert find_plot(explorer, "auto_mpg: CC").evaluate("plot => plot.vegaView.scale('y').domain()[0]") > 0.6
