"""Plots of a campaign, for its report and its widget."""

import numpy as np
import pandas as pd

from fewfit.plots.browser import plot as vl
from fewfit.plots.browser.plot import Plot, Spec, Tooltip, compute_axis_domain
from fewfit.plots.names import BLUE, GREEN, GREY, INDIGO, ORANGE, RED

MAX_POINTS = 600  # for the marked rows of a panel, and again for the unmarked rows
REPORT_WIDTH, EFFECT_WIDTH, WIDGET_WIDTH = 330, 260, 230  # minimum widths in pixels
WIDTH_PER_LEVEL = 20  # a panel's height is proportional to its width, so this gives each level one text line
_STATUS_STYLES = {  # legend label, colour, shape
    "": ("untried", GREY, "circle"),
    "measured": ("measured", BLUE, "circle"),
    "next": ("suggested", ORANGE, "diamond"),
    "pending": ("pending", GREEN, "square"),
    "failed": ("failed", RED, "cross"),
}
_MARKED_SHAPE = vl.make_condition("datum.marked", "diamond", "circle")


def _sample_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Apply MAX_POINTS, and order the marked rows last so that they are drawn on top."""
    unmarked = rows[~rows["marked"]]
    return pd.concat([unmarked[:: len(unmarked) // MAX_POINTS + 1], rows[rows["marked"]][:MAX_POINTS]])


def _infer_scale_type(values: pd.Series) -> str:
    if values.dtype.kind == "M":
        return "utc"
    if values.dtype.kind not in "iuf":
        return "nominal"
    is_skewed = 0 < 100 * values.min() <= values.max() and values.median() < values.max() / 5
    return "log" if is_skewed else "linear"


def _make_axis_field(name: str, scale_type: str = "linear", title: str | None = None) -> Spec:
    """A position channel for a result of `_infer_scale_type`, or for "integer"."""
    if scale_type == "nominal":
        return vl.make_field(f"{name}:N", title=title, sort=None, axis={"labelLimit": 140, "labelAngle": 0})
    if scale_type == "utc":
        scale: Spec = {"type": "utc", "padding": 12}
        return vl.make_field(f"{name}:T", title=title, scale=scale, axis={"tickCount": 4})
    scale = {"nice": False, "padding": 12} | ({"type": "log"} if scale_type == "log" else {"zero": False})
    axis = {"format": ".6~g"} | ({} if scale_type == "log" else {"tickMinStep": int(scale_type == "integer")})
    if scale_type == "integer":  # a short domain gets half-integer ticks despite tickMinStep
        axis["labelExpr"] = "datum.value % 1 ? '' : datum.label"
    return vl.make_field(f"{name}:Q", title=title, scale=scale, axis=axis)


def _to_tooltip_field(channel: Spec) -> Spec:
    return {"field": channel["field"], "type": channel["type"]}


def plot_factor_importances(factors: pd.DataFrame) -> Plot:
    """A bar of each `factor`'s `share` of the variance, grey unless the column `matters` is true."""
    encoding = {
        "x": vl.make_field(
            "share:Q", title="share of the variation in the predictions", axis={"format": "%"}
        ),
        "y": _make_axis_field("factor", "nominal"),
        "color": vl.make_condition("datum.matters", BLUE, GREY),
    }
    spec = vl.make_chart(vl.make_layer("bar", encoding, ["factor:N", vl.make_field("share:Q", format=".1%")]))
    title = "How much each factor counts (grey: no clear effect)"
    min_width = max(EFFECT_WIDTH, WIDTH_PER_LEVEL * (len(factors) + 3))
    return Plot(title, spec, {"rows": factors}, min_width=min_width)


def plot_partial_dependence(
    title: str, rows: pd.DataFrame, domain: list[float], is_significant: bool
) -> Plot:
    """Partial dependence: the `effect` at each `value` of a factor, with a band from `low` to `high`.

    `domain` is that of the effect's axis. Panels share it, so that their effect sizes are comparable.
    """
    scale_type, colour, min_width = _infer_scale_type(rows["value"]), vl.COLOUR_PARAM, EFFECT_WIDTH
    value, low = _make_axis_field("value", scale_type), vl.make_field("low:Q", title=None)
    mean = vl.make_field("effect:Q", scale=vl.Y_SCALE | {"domain": {"expr": "effect_domain"}}, title=None)
    tooltip = [_to_tooltip_field(value), *map(vl.make_number_field, ["effect", "low", "high"])]
    if scale_type == "nominal":
        rows = rows.sort_values("effect", ascending=False)
        min_width = max(min_width, WIDTH_PER_LEVEL * (len(rows) + 2))
        band = {"y": value, "x": low, "x2": {"field": "high"}}
        spec = vl.make_chart(
            vl.make_layer("rule", band, color=colour, strokeWidth=7, strokeOpacity=0.35),
            vl.make_layer("circle", {"y": value, "x": mean}, tooltip, color=colour, size=60),
        )
    else:
        spec = vl.make_chart(
            vl.make_layer(
                "area", {"x": value, "y": low, "y2": {"field": "high"}}, color=colour, fillOpacity=0.3
            ),
            vl.make_layer("line", {"x": value, "y": mean}, color=colour),
            vl.make_layer("circle", {"x": value, "y": mean}, tooltip, color=colour, size=45),
        )
    params = {"effect_domain": domain, "colour": BLUE if is_significant else GREY}
    return Plot(title, spec, {"rows": rows}, params, min_width)


def plot_interaction(title: str, rows: pd.DataFrame) -> Plot:
    """The `effect` at each `value` of one factor, with a `line` for each level of a second factor."""
    colours = {"domain": {"expr": "lines"}, "range": [BLUE, GREEN, ORANGE, RED]}
    legend = {"title": None, "orient": "bottom", "columns": 2, "labelLimit": 130}
    encoding = {
        "x": _make_axis_field("value", _infer_scale_type(rows["value"])),
        "y": _make_axis_field("effect"),
        "color": vl.make_field("line:N", scale=colours, legend=legend),
    }
    tooltip = [_to_tooltip_field(encoding["x"]), vl.make_field("line:N"), vl.make_number_field("effect")]
    spec = vl.make_chart(vl.make_layer("line", encoding, tooltip, point=True))
    lines = rows["line"] + " "  # charts.js would otherwise parse the level "Canvas" or "#202020" as a colour
    return Plot(title, spec, {"rows": rows.assign(line=lines)}, {"lines": list(lines.unique())}, REPORT_WIDTH)


def plot_parity(title: str, rows: pd.DataFrame) -> Plot:
    """A parity plot. `rows` has the columns id, measured, prediction, low, high and marked."""
    x = vl.make_field("measured:Q", scale=vl.X_SCALE, title="measured")
    y = vl.make_field("prediction:Q", scale=vl.Y_SCALE, title="predicted from the other rows")
    encoding = {"x": x, "y": y, "color": vl.make_condition("datum.marked", RED, BLUE)}
    interval = encoding | {"y": y | {"field": "low"}, "y2": {"field": "high"}}
    points = encoding | {"shape": _MARKED_SHAPE}
    tooltip: Tooltip = ["id:N", *map(vl.make_number_field, ["measured", "prediction", "low", "high"])]
    spec = vl.make_chart(
        vl.make_identity_line(x, y),
        vl.make_layer("rule", interval, strokeOpacity=0.25),
        vl.make_layer("point", points, tooltip, zoom=True, filled=True, size=45, opacity=0.85),
    )
    domain = compute_axis_domain(rows[["measured", "prediction"]].to_numpy())
    params = {"x_domain": domain, "y_domain": domain}
    return Plot(title, spec, {"rows": _sample_rows(rows)}, params, REPORT_WIDTH)


def plot_marked_rows(title: str, rows: pd.DataFrame, axis_titles: tuple[str, str], colour: str) -> Plot:
    """A scatter plot with the marked rows as diamonds. `rows` has the columns id, across, up and marked."""
    x, y = (
        _make_axis_field(name, _infer_scale_type(rows[name]), axis_title)
        for name, axis_title in zip(("across", "up"), axis_titles, strict=True)
    )
    encoding = {
        "x": x,
        "y": y,
        "color": vl.make_condition("datum.marked", vl.COLOUR_PARAM, GREY),
        "shape": _MARKED_SHAPE,
        "size": vl.make_condition("datum.marked", 200, 35),
        "fillOpacity": vl.make_condition("datum.marked", 0.3, 0.8),  # points under a diamond stay visible
        "strokeWidth": vl.make_condition("datum.marked", 2, 0),
    }
    tooltip: Tooltip = ["id:N", _to_tooltip_field(x), _to_tooltip_field(y)]
    spec = vl.make_chart(vl.make_layer("point", encoding, tooltip, filled=True, stroke=vl.COLOUR_PARAM))
    return Plot(title, spec, {"rows": _sample_rows(rows)}, {"colour": colour}, REPORT_WIDTH)


def plot_observation_history(title: str, rows: pd.DataFrame) -> Plot:
    """Numbers or classes in order. `rows` has the columns id, count, value, text, best, entered and marked.

    A censored value is a triangle at its limit, which points into its interval.
    """
    is_numeric = rows["value"].dtype.kind == "f"
    y = _make_axis_field("value", "linear" if is_numeric else "nominal")
    axes = {"x": _make_axis_field("count", "integer", "results so far"), "y": y}
    shape = vl.make_field("shape:N", scale=None)
    encoding = axes | {"color": vl.make_condition("datum.marked", BLUE, GREY), "shape": shape}
    tooltip: Tooltip = ["id:N", vl.make_field("text:N", title="result"), "entered:N"]
    points = vl.make_layer("point", encoding, tooltip, zoom=is_numeric, filled=True, size=55, opacity=0.85)
    line = vl.make_layer("line", axes | {"y": y | {"field": "best"}}, color=GREEN, interpolate="step-after")
    spec = vl.make_chart(line, points) if is_numeric else vl.make_chart(points)
    shapes = {">": "triangle-up", "<": "triangle-down"} if is_numeric else {}
    rows = rows.assign(shape=[shapes.get(text[0], "circle") for text in rows["text"]])
    return Plot(title, spec, {"rows": rows}, {"subject": title}, WIDGET_WIDTH)  # a new param resets the zoom


def plot_error_history(title: str, rows: pd.DataFrame) -> Plot:
    """The estimated `error` by observation count (the column `results`)."""
    axes = {
        "x": _make_axis_field("results", "integer", "results so far"),
        "y": vl.make_field("error:Q", title=None, axis={"format": ".6~g"}),
    }
    tooltip: Tooltip = ["results:Q", vl.make_number_field("error")]
    points = vl.make_layer("circle", axes, tooltip, zoom=True, size=45, color=INDIGO, opacity=1)
    spec = vl.make_chart(vl.make_layer("line", axes, color=INDIGO), points)
    return Plot(title, spec, {"rows": rows}, {"subject": title}, WIDGET_WIDTH)


def _apply_jitter(pool: pd.DataFrame) -> pd.DataFrame:
    """Offset rows that are projected to the same point, as in a full factorial design, along a spiral."""
    positions = pool[["across", "up"]]
    extent = np.ptp(positions.to_numpy(), axis=0).max() or 1.0
    duplicate_index = (positions / extent).round(3).groupby(["across", "up"]).cumcount(ascending=False)
    spacing = extent * min(0.03, 0.3 / np.sqrt(len(pool)))
    x_offset, y_offset = vl.compute_spiral_offsets(duplicate_index.to_numpy(), spacing).T
    return pool.assign(across=pool["across"] + x_offset, up=pool["up"] + y_offset)


def plot_pool_map(pool: pd.DataFrame) -> Plot:
    """The pool in two dimensions. `pool` has the columns id, status, features (text), across and up."""
    labels, colours, shapes = zip(*_STATUS_STYLES.values(), strict=True)
    legend, is_untried = {"title": None, "offset": 6}, f"datum.status == '{labels[0]}'"
    encoding = vl.encode_position() | {
        "color": vl.make_field("status:N", scale={"domain": labels, "range": colours}, legend=legend),
        "shape": vl.make_field("status:N", scale={"domain": labels, "range": shapes}, legend=legend),
        "size": vl.make_condition(is_untried, 16, 60),
        "opacity": vl.make_condition(is_untried, 0.45, 1),
    }
    tooltip = ["id:N", "status:N", "features:N"]
    spec = vl.make_chart(vl.make_layer("point", encoding, tooltip, zoom=True, filled=True, cursor="pointer"))
    rows = _apply_jitter(pool).assign(status=[_STATUS_STYLES[status][0] for status in pool["status"]])
    params = {"x_domain": compute_axis_domain(rows["across"]), "y_domain": compute_axis_domain(rows["up"])}
    title = "The pool, flattened: click a row to look it up"
    return Plot(title, spec, {"rows": rows}, params, WIDGET_WIDTH + 70)
