"""Plots of one boosting round."""

from itertools import pairwise

import numpy as np
import pandas as pd

from fewfit.plots.boosting import CLASS_COLOURS, MAX_POINTS, VARIANT_COLOURS, BoostingRound
from fewfit.plots.browser import plot as vl
from fewfit.plots.browser.plot import Plot, Spec, Tooltip

MIN_WIDTH = 200
_BOX = vl.encode_position("left", "bottom") | {"x2": {"field": "right"}, "y2": {"field": "top"}}
_CLASS_COLOUR = {
    "color": vl.make_field("class_index:N", scale={"domain": [0, 1], "range": CLASS_COLOURS}, legend=None)
}
_ROW_FIELDS = [vl.make_field("id:N", title="row"), vl.make_field("class:N")]


def _make_weights_chart() -> Spec:
    points = vl.make_layer(
        "circle",
        vl.encode_position() | _CLASS_COLOUR | {"size": vl.make_field("size:Q", scale=None)},
        [*_ROW_FIELDS, vl.make_field("weight:Q", format=".2~p")],
        transform=vl.make_calculations(size="20 * datum.area"),
        zoom=True,
        fillOpacity=0.7,
    )
    stumps = vl.make_layer("rule", _BOX, ["member:Q"], table="stumps", color=vl.FOREGROUND, strokeOpacity=0.6)
    return vl.make_chart(points, stumps)


def make_decision_chart() -> Spec:
    style = {
        "shape": vl.make_condition("datum.misclassified", "cross", "circle"),
        "size": vl.make_condition("datum.misclassified", 60, 12),
    }
    points = vl.make_layer(
        "point",
        vl.encode_position() | _CLASS_COLOUR | style,
        [*_ROW_FIELDS, vl.make_field("predicted_class:N", title="classed as")],
        transform=vl.make_calculations(predicted_class="classes[datum.class_index]"),
        zoom=True,
        filled=True,
        fillOpacity=0.8,
        angle=45,
    )
    regions = vl.make_layer("rect", _BOX | _CLASS_COLOUR, table="regions", fillOpacity=0.17)
    return vl.make_chart(regions, points)


def _plot_test_errors(errors: pd.DataFrame, current_round: int) -> Plot:
    colours = {"domain": {"expr": "variants"}, "range": VARIANT_COLOURS}
    legend = {"orient": "top", "direction": "vertical", "title": None, "offset": 4}
    encoding = {
        "x": vl.make_field("round:Q", scale={"nice": False}, axis=vl.INTEGER_AXIS),
        "y": vl.make_field("error:Q", title=None, axis={"format": "%"}),
        "color": vl.make_field("variant:N", scale=colours, legend=legend),
    }
    size = vl.make_condition("datum.round == current_round", 110, 14)
    tooltip: Tooltip = ["variant:N", "round:Q", vl.make_field("error:Q", format=".1%")]
    points = vl.make_layer("circle", encoding | {"size": size}, tooltip, zoom=True, opacity=1)
    spec = vl.make_chart(vl.make_layer("line", encoding), points)
    params = {"variants": list(errors["variant"].unique()), "current_round": current_round}
    return Plot("Test error", spec, {"rows": errors}, params, MIN_WIDTH)


def encode_regions(grid: np.ndarray, extent: tuple[float, float, float, float]) -> pd.DataFrame:
    """Run-length encode a square grid of class indices as rectangles, first by row and then by column."""
    x_edges, y_edges = (np.linspace(*bounds, len(grid) + 1) for bounds in (extent[:2], extent[2:]))

    def find_runs(changes: np.ndarray | np.bool_) -> list[tuple[int, int]]:
        return list(pairwise([0, *np.flatnonzero(changes) + 1, len(grid)]))

    rectangles = [
        (x_edges[left], x_edges[right], y_edges[bottom], y_edges[top], int(grid[bottom, left]))
        for bottom, top in find_runs(np.diff(grid, axis=0).any(axis=1))
        for left, right in find_runs(np.diff(grid[bottom]))
    ]
    return pd.DataFrame(rectangles, columns=["left", "right", "bottom", "top", "class_index"])


def build_round_plots(frame: BoostingRound) -> list[Plot]:
    """Plots of the sample weights and stumps, the round's vote, the ensemble and the test errors."""
    points = frame.points[:MAX_POINTS]
    y = points["label"].to_numpy()
    columns = {name: points[name] for name in ("id", "across", "up")} | {"class": np.take(frame.classes, y)}
    params = {"x_domain": frame.extent[:2], "y_domain": frame.extent[2:], "classes": frame.classes}

    weights = {"class_index": y, "weight": points["weight"], "area": frame.areas[:MAX_POINTS]}
    tables = {"rows": pd.DataFrame(columns | weights), "stumps": frame.stumps}
    plots = [Plot(frame.titles["label"], _make_weights_chart(), tables, params, MIN_WIDTH)]
    for name in ("vote", "ensemble"):
        predictions = points[name].to_numpy(int)
        tables = {
            "rows": pd.DataFrame(columns | {"class_index": predictions, "misclassified": predictions != y}),
            "regions": encode_regions(frame.grid_predictions[name], frame.extent)
            if frame.grid_predictions
            else pd.DataFrame(),
        }
        title = f"{frame.titles[name]} (×: wrong)"
        plots.append(Plot(title, make_decision_chart(), tables, params, MIN_WIDTH))
    return [*plots, _plot_test_errors(frame.errors, frame.round)]
