"""Render every Vega-Lite specification, with its tables and params, in vl-convert."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import vl_convert

from fewfit.plots.browser import campaign_charts
from fewfit.plots.browser.plot import serialize_view
from fewfit.widgets import BeatTheAlgorithm, ResultsExplorer, WatchItBoost, WatchItPick

FACTOR_VALUES = {
    "linear": [1.0, 2, 3, 4],
    "log": [1.0, 3, 10, 1000],
    "nominal": list("abcd"),
    "utc": pd.date_range("2020-01-01", periods=4),
}


def build_standalone_spec(plot, pieces):
    """The stand-alone specification of a serialized plot, as charts.js would fill it."""
    datasets = {}
    for name, columns in plot["tables"].items():
        values = [json.loads(pieces[index]) for index in columns.values()]
        datasets[name] = [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
    params = [{"name": name, "value": value} for name, value in plot["params"].items()]
    return json.loads(pieces[plot["spec"]]) | {"datasets": datasets, "params": params}


def iter_marks(node):
    if node.get("role") == "mark":
        yield node
    for child in node.get("items", []):
        yield from iter_marks(child)


def assert_renders(tiles):
    """Every layer must draw marks, and every tooltip field must exist."""
    view = serialize_view(tiles)
    for plot in (plot for stack in view["tiles"] for plot in stack):
        spec = build_standalone_spec(plot, view["pieces"])
        marks = list(iter_marks(vl_convert.vegalite_to_scenegraph(json.dumps(spec))["scenegraph"]))
        for index in range(len(spec["layer"])):
            items = [
                item for mark in marks if mark["name"].startswith(f"layer_{index}_") for item in mark["items"]
            ]
            assert items, (plot["title"], index)
            assert "undefined" not in json.dumps([item.get("tooltip") for item in items])


def start_game():
    game = BeatTheAlgorithm()
    game.chart.click({"position": 0})
    return game


@pytest.mark.slow
@pytest.mark.parametrize(
    "create_widget",
    [
        WatchItPick,
        lambda: WatchItPick(np.arange(20.0), np.arange(20.0) ** 2, ["igs"]),
        lambda: WatchItPick(strategies="margin", task="classification"),
        start_game,
        lambda: WatchItBoost(rounds=2),
        ResultsExplorer,
    ],
    ids=["pick", "pick_univariate", "pick_classes", "game", "boost", "explorer"],
)
def test_widget_plots_render(create_widget):
    assert_renders(create_widget().chart.tiles)


@pytest.mark.parametrize("scale_type", FACTOR_VALUES)
def test_factor_plots_render_on_inferred_scale(scale_type):
    values = FACTOR_VALUES[scale_type]
    rows = pd.DataFrame({"value": values, "effect": [1.0, 2, 4, 3], "low": 0.0, "high": 5.0, "line": "a"})
    points = pd.DataFrame({"id": list("wxyz"), "across": values, "up": 1.0, "marked": [True, False] * 2})
    scatter_plot = campaign_charts.plot_marked_rows("", points, ("x", "y"), "#000000")
    assert_renders(
        [
            campaign_charts.plot_partial_dependence("", rows, [0, 5], True),
            campaign_charts.plot_interaction("", rows),
            scatter_plot,
        ]
    )
    x = scatter_plot.spec["layer"][0]["encoding"]["x"]
    assert (x["scale"].get("type", "linear") if "scale" in x else x["type"]) == scale_type


def test_campaign_plots_render():
    values, counts = np.array([1.0, 3, 2]), [1, 2, 3]
    rows = pd.DataFrame({"id": list("abc"), "marked": [True, False, False]})
    history = rows.assign(value=values, best=[1.0, 3, 3], count=counts, text="1", entered="2020-01-01")
    pool = rows.assign(status=["", "next", "failed"], features="x 1", across=values, up=-values)
    plots = [
        campaign_charts.plot_factor_importances(
            pd.DataFrame({"factor": ["a", "b"], "share": [0.9, 0.1], "matters": [True, False]})
        ),
        campaign_charts.plot_parity("", rows.assign(measured=values, prediction=values, low=0.0, high=4.0)),
        campaign_charts.plot_observation_history("", history),
        campaign_charts.plot_observation_history("", history.assign(value=["pass", "fail", "pass"])),
        campaign_charts.plot_error_history("", pd.DataFrame({"results": counts, "error": values})),
        campaign_charts.plot_pool_map(pool),
    ]
    assert_renders(plots)


def test_campaign_plots_import_no_plotting_library():
    code = "import sys, fewfit.plots.browser.campaign_charts, fewfit.plots.browser.page; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"altair", "jsonschema", "matplotlib", "seaborn"}.intersection(modules)
