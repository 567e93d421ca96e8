"""Plots of a pool, its queried rows and the model fitted to them. Each `state` is a result of `Walk.at`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from fewfit.plots.browser import plot as vl
from fewfit.plots.browser.boosting import encode_regions, make_decision_chart
from fewfit.plots.browser.plot import Plot, Spec, compute_axis_domain
from fewfit.plots.names import CLASS_PALETTE, GREY, format_metric_label
from fewfit.plots.picks import compute_error_limit, sample_pool_rows
from fewfit.plots.style import label

MIN_WIDTH = 160  # pixels in which 30 query numbers do not overlap
NUMBER_DIAMETER = 0.105  # of a query number's circle, as a fraction of MIN_WIDTH
_ROW_FIELDS = [vl.make_field("id:N", title="row"), vl.make_number_field("y")]
_PREDICTION_FIELDS = [*_ROW_FIELDS, vl.make_number_field("prediction")]
_QUERY_FIELDS = [*_ROW_FIELDS, vl.make_field("pick:Q")]
_QUERY_NUMBER = {"text": vl.make_field("pick:Q")}


def _encode_overflow_shape(overflow: str) -> Spec:
    """A triangle that points up or down where the expression `overflow` is positive or negative."""
    conditions = [
        {"test": f"{overflow} > 0", "value": "triangle-up"},
        {"test": f"{overflow} < 0", "value": "triangle-down"},
    ]
    return {"condition": conditions, "value": "circle"}


def _assign_number_positions(queries: pd.DataFrame, x_domain: list, y_domain: list) -> pd.DataFrame:
    """Add `number_x` and `number_y`: the nearest position at which a number overlaps no earlier one."""
    origin, size = np.array([x_domain[0], y_domain[0]]), np.array([np.ptp(x_domain), np.ptp(y_domain)])
    queries = queries.sort_values("pick")
    positions = (queries[["across", "up"]].to_numpy() - origin) / size
    offsets = vl.compute_spiral_offsets(np.arange(150), 0.03)
    for index in range(1, len(positions)):
        candidates = positions[index] + offsets
        is_inside = (abs(candidates - 0.5) < 0.5 - NUMBER_DIAMETER / 2).all(axis=1)
        is_free = cdist(candidates, positions[:index]).min(axis=1) > NUMBER_DIAMETER
        positions[index] = candidates[(is_inside & is_free).argmax()]
    number_x, number_y = (origin + positions * size).T
    return queries.assign(number_x=number_x, number_y=number_y)


def _make_pool_chart(label_field: Spec) -> Spec:
    pool = vl.encode_position() | {"fillOpacity": vl.make_field("opacity:Q", scale=None)}
    pool_fields = [_ROW_FIELDS[0], label_field, vl.make_number_field("score")]
    query_fields = [*pool_fields[:2], _QUERY_FIELDS[-1]]

    def make_number_layer(mark: str, encoding: Spec, **properties: Any) -> Spec:
        encoding = vl.encode_position("number_x", "number_y") | encoding
        return vl.make_layer(mark, encoding, query_fields, table="queries", **properties)

    leader_line = {"x2": {"field": "across"}, "y2": {"field": "up"}}
    outline: Spec = {"stroke": vl.COLOUR_PARAM, "strokeWidth": 1.8}
    return vl.make_chart(
        vl.make_layer("circle", pool, pool_fields, zoom=True, size=26, color=vl.FOREGROUND),
        make_number_layer("rule", leader_line, color=vl.COLOUR_PARAM, strokeWidth=1.5),
        make_number_layer("point", {}, size=270, fill=vl.BACKGROUND, opacity=1, **outline),
        make_number_layer("text", _QUERY_NUMBER, fontSize=11, dy=1),
    )


def _make_parity_chart() -> Spec:
    x = vl.make_field("y:Q", scale=vl.X_SCALE, title="true", axis={"grid": False})
    y = vl.make_field("clipped:Q", scale=vl.Y_SCALE, title="predicted", axis={"grid": False})
    encoding = {
        "x": x,
        "y": y,
        "shape": _encode_overflow_shape("datum.overflow"),
        "color": vl.make_condition("datum.pick > 0", vl.COLOUR_PARAM, GREY),
        "size": vl.make_condition("datum.pick > 0 || datum.overflow", 55, 12),
    }
    transform = vl.make_calculations(
        clipped="isValid(datum.prediction) ? clamp(datum.prediction, limits[0], limits[1]) : null",
        overflow="datum.prediction - datum.clipped",
    )
    points = vl.make_layer(
        "point", encoding, _PREDICTION_FIELDS, transform=transform, zoom=True, filled=True, fillOpacity=0.85
    )
    return vl.make_chart(points, vl.make_identity_line(x, y))


def _make_fitted_line_chart() -> Spec:
    y = vl.make_field("y:Q", scale=vl.Y_SCALE, title="y", axis={"grid": False})
    encoding = vl.encode_position() | {"y": y}
    return vl.make_chart(
        vl.make_layer("circle", encoding, _PREDICTION_FIELDS, zoom=True, size=14, color=GREY),
        vl.make_layer("line", encoding | {"y": y | {"field": "prediction"}}, color=vl.COLOUR_PARAM),
    )


def plot_queries(state: pd.DataFrame, strategy: str, colour: str, error: float | None) -> Plot:
    """The pool, with queries numbered and other rows shaded by score."""
    score_rank = np.nan_to_num(state["score"].rank(pct=True).to_numpy())  # ranks are robust to outliers
    rows = state.assign(opacity=(0.1 + 0.7 * score_rank**3).round(1), up=state.get("up", state["y"]))
    x_domain, y_domain = compute_axis_domain(rows["across"], 0.1), compute_axis_domain(rows["up"], 0.1)
    queries = rows[rows["pick"] > 0].filter(["id", "across", "up", "y", "class", "pick"])
    tables = {
        "rows": sample_pool_rows(rows),
        "queries": _assign_number_positions(queries, x_domain, y_domain),
    }
    params = {"x_domain": x_domain, "y_domain": y_domain, "colour": colour}
    error_format = ": {:.1%} wrong" if "class" in state else ": RMSE {:.3g}"
    title = label(strategy) + ("" if error is None else error_format.format(error))
    spec = _make_pool_chart(vl.make_field("class:N") if "class" in state else _ROW_FIELDS[1])
    return Plot(title, spec, tables, params, MIN_WIDTH, colour, strategy)


def plot_decision_regions(
    pool_plot: Plot, classes: pd.Index, predict_grid: Callable[[Any], np.ndarray]
) -> Plot:
    """The predicted classes of the rows of `plot_queries`, over the regions of `predict_grid(extent)`."""
    params: dict[str, Any] = {**pool_plot.params, "classes": list(map(str, classes))}
    rows = pool_plot.tables["rows"].dropna(subset="prediction")
    extent = (*params["x_domain"], *params["y_domain"])
    predictions = rows["prediction"].where(rows["pick"] == 0, rows["y"])
    tables = {
        "rows": rows.assign(class_index=predictions, misclassified=predictions != rows["y"]),
        "regions": encode_regions(predict_grid(extent), extent) if len(rows) else pd.DataFrame(),
    }
    spec, scale = make_decision_chart(), {"domain": list(range(len(classes))), "range": CLASS_PALETTE}
    for layer in spec["layer"]:
        layer["encoding"]["color"] = vl.make_field("class_index:N", scale=scale, legend=None)
    return Plot("Fit (×: wrong)", spec, tables, params, MIN_WIDTH, strategy=pool_plot.strategy)


def plot_fit(pool_plot: Plot, state: pd.DataFrame) -> Plot:
    """For the rows of `plot_queries`: the fitted line if there is one feature, and else a parity plot."""
    low, high = compute_axis_domain(state["y"])
    params = {**pool_plot.params, "limits": [low, high], "y_domain": compute_axis_domain([low, high], 0.04)}
    if "up" not in state:
        title, spec = "Fit", _make_fitted_line_chart()
    else:
        overflow_count = ((state["prediction"] < low) | (state["prediction"] > high)).sum()
        title = f"Fit: {overflow_count} off scale ▲▼" if overflow_count else "Fit"
        spec, params["x_domain"] = _make_parity_chart(), params["y_domain"]
    tables = {"rows": pool_plot.tables["rows"]}
    return Plot(title, spec, tables, params, MIN_WIDTH, strategy=pool_plot.strategy)


def plot_error_curves(
    errors: pd.DataFrame, palette: Mapping[str, str], max_k: int, show_legend: bool = False
) -> Plot:
    """Each strategy's error by label count, from `error_curves`. Values above the axis become triangles."""
    metric = errors.columns[-1]
    colours = {"domain": [label(name) for name in palette], "range": list(palette.values())}
    legend = {"orient": "top-right", "title": None, "symbolType": "stroke"} if show_legend else None
    encoding = {
        "x": vl.make_field("k:Q", scale=vl.X_SCALE, title="labels", axis=vl.INTEGER_AXIS),
        "y": vl.make_field("clipped:Q", scale=vl.Y_SCALE, title=None),
        "color": vl.make_field("name:N", scale=colours, legend=legend),
    }
    style = {
        "shape": _encode_overflow_shape(f"datum.{metric} - datum.clipped"),
        "size": vl.make_condition(f"datum.{metric} > datum.clipped", 70, 22),
    }
    tooltip = [
        vl.make_field("name:N", title="strategy"),
        vl.make_field("k:Q", title="labels"),
        vl.make_number_field(metric, title=format_metric_label(metric)),
    ]
    spec = vl.make_chart(
        vl.make_layer("line", encoding),
        vl.make_layer("point", encoding | style, tooltip, zoom=True, filled=True, opacity=1),
        transform=vl.make_calculations(clipped=f"min(datum.{metric}, max_error)"),
    )
    max_error = compute_error_limit(errors)
    params = {"x_domain": [0, max_k + 0.5], "y_domain": [0, 1.04 * max_error], "max_error": max_error}
    rows = errors.assign(name=[label(name) for name in errors["strategy"]])
    title = f"{format_metric_label(metric)} over the pool"
    return Plot(title, spec, {"rows": rows}, params, 280 if show_legend else MIN_WIDTH)


def _make_game_board_chart() -> Spec:
    def make_query_layer(mark: str, encoding: Spec, **properties: Any) -> Spec:
        encoding, queried = vl.encode_position() | encoding, [{"filter": "datum.pick > 0"}]
        return vl.make_layer(mark, encoding, _QUERY_FIELDS, transform=queried, **properties)

    fill = vl.make_field("y:Q", scale={"domain": {"expr": "limits"}, "range": ["#2166ac", "#c8321e"]})
    style: Spec = {"size": 70, "color": GREY, "fillOpacity": 0.7, "cursor": "pointer"}
    style |= {"stroke": "transparent", "strokeWidth": 6}  # enlarges the click target
    return vl.make_chart(
        vl.make_layer("circle", vl.encode_position(), _ROW_FIELDS[:1], zoom=True, **style),
        make_query_layer("point", {"fill": fill}, size=420, stroke=vl.BACKGROUND, opacity=1),
        make_query_layer("text", _QUERY_NUMBER, color="white", fontWeight="bold", dy=1),
    )


def plot_game_board(state: pd.DataFrame) -> Plot:
    """The pool, with `y` only for queried rows. Each datum has its row's `position` in the pool.

    With one feature, unlabelled rows lie along the bottom and labelled rows at the height of their `y`.
    """
    position, is_labelled = np.arange(len(state)), state["pick"] > 0
    rows = state[["id", "across", "pick"]].assign(position=position, y=state["y"].where(is_labelled))
    low, high = compute_axis_domain(state["y"])
    if "up" in state:
        rows["up"], y_domain = state["up"], compute_axis_domain(state["up"])
    else:
        rows["up"] = (0.2 + 0.8 * (state["y"] - low) / (high - low)).where(is_labelled, 0.05 * (position % 3))
        y_domain = compute_axis_domain([0, 1])
    params = {"x_domain": compute_axis_domain(rows["across"]), "y_domain": y_domain, "limits": [low, high]}
    return Plot("Click a grey dot to measure it", _make_game_board_chart(), {"rows": rows}, params, 320)
