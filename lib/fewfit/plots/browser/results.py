"""Plots of a comparison: learning curves, a table of AUCs and ranks, and pairwise p-values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fewfit.plots.browser import plot as vl
from fewfit.plots.browser.plot import Plot, Spec, compute_axis_domain
from fewfit.plots.names import GREEN, format_metric_label, is_lower_better, split_name
from fewfit.plots.style import label

MAX_LINEAR_RATIO = 4  # curves whose max / min exceeds this get a log scale
MAX_LABEL_WIDTH = 130
_HEADER_AXIS = {"title": None, "ticks": False, "domain": False, "labelPadding": 5, "labelOverlap": False}
_ROW_HEADER_AXIS = _HEADER_AXIS | {"labelLimit": MAX_LABEL_WIDTH}
_STRATEGY_FIELD = vl.make_field("name:N", title="strategy")


def _build_name_columns(series: np.ndarray) -> dict[str, list[str]]:
    """Each series' display `name`, and the `strategy` by which an offline page filters it."""
    names = {name: (label(name), split_name(name)[0]) for name in set(series)}
    return {"name": [names[name][0] for name in series], "strategy": [names[name][1] for name in series]}


def _estimate_label_width(series: pd.Index) -> int:
    return min(7 * max((len(label(name)) for name in series), default=0), MAX_LABEL_WIDTH)


def _make_header_field(name: str, domain: str, axis: Mapping[str, object]) -> Spec:
    """`domain` is an expression, because Vega does not re-sort a domain whose rows are modified in place."""
    return vl.make_field(f"{name}:N", scale={"domain": {"expr": domain}}, axis=axis)


def compute_y_axis(means: Mapping[str, pd.DataFrame], metric: str, K: int) -> tuple[list[float], bool]:
    """The domain of the curves up to `K` and their last bands, and whether to use a log scale."""
    k, mean, se = (
        np.concatenate([table[column].to_numpy() for table in means.values()])
        for column in ("k", metric, f"{metric}_se")
    )
    is_last = k == k[k <= K].max(initial=0)
    final_bands = [(mean - 2 * se)[is_last], (mean + 2 * se)[is_last]]
    y = np.concatenate([mean[k <= K], *final_bands]) if len(k) else np.ones(1)
    if 0 < MAX_LINEAR_RATIO * y.min() < y.max():
        return np.exp(compute_axis_domain(np.log(y), 0.04)).tolist(), True
    return compute_axis_domain(y, 0.04), False


def _make_curves_chart(palette: Mapping[str, str], log_scale: bool) -> Spec:
    names = [label(name) for name in palette]
    column_count = 3 if max(map(len, names)) < 10 else 1 if len(names) < 5 else 2
    legend = {"orient": "bottom", "title": None, "columns": column_count, "values": {"expr": "shown"}}
    legend |= {"symbolType": "circle", "symbolStrokeWidth": 0, "offset": 6}
    colours = {"domain": names, "range": list(palette.values())}
    y_scale = {"domain": {"expr": "y_domain"}, "nice": False, "type": "log"} if log_scale else vl.Y_SCALE
    encoding = {
        "x": vl.make_field("k:Q", title="labels", scale={"nice": False, "zero": False}, axis=vl.INTEGER_AXIS),
        "y": vl.make_field("mean:Q", title=None, scale=y_scale, axis={"format": "~g"}),
        "color": vl.make_field("name:N", scale=colours, legend=legend),
        "detail": vl.make_field("set:N"),
    }
    band = {"y": vl.make_field("low:Q", title=None), "y2": {"field": "high"}}
    dashes = vl.make_field("set:N", scale={"domain": ["A", "B"], "range": [[1, 0], [5, 3]]}, legend=None)
    opacity = vl.make_condition("datum.k == datum.max_k", 1, 0)
    tooltip = [
        _STRATEGY_FIELD,
        vl.make_field("results:N"),
        vl.make_field("k:Q", title="labels"),
        vl.make_number_field("mean"),
        vl.make_field("se:Q", title="standard error", format=".2~g"),
    ]
    transform: list[Spec] = [
        {"filter": "datum.k <= K"},
        {"joinaggregate": [{"op": "max", "field": "k", "as": "max_k"}]},
        *vl.make_calculations(
            low="max(datum.mean - 2 * datum.se, y_domain[0])",
            high="datum.mean + 2 * datum.se",
            results="overlaid ? datum.set : ''",
        ),
    ]
    return vl.make_chart(
        vl.make_layer("area", encoding | band, fillOpacity=0.15),
        vl.make_layer("line", encoding | {"strokeDash": dashes}),
        vl.make_layer("circle", encoding | {"fillOpacity": opacity}, tooltip, zoom=True, size=45),
        transform=transform,
    )


def plot_learning_curves(
    means: Mapping[str, pd.DataFrame], dataset: str, metric: str, K: int, palette: Mapping[str, str]
) -> Plot:
    """One data set's mean curves up to `K`, with bands of two standard errors.

    `means` maps "A" and optionally "B", which is dashed, to a result of `mean_curves`. `palette` includes
    hidden strategies, so that a toggle does not change the specification.
    """
    set_keys = np.repeat(list(means), [len(table) for table in means.values()])
    series, k, mean, se = (
        np.concatenate([table[column].to_numpy() for table in means.values()])
        for column in ("strategy", "k", metric, f"{metric}_se")
    )
    names = _build_name_columns(series)
    rows = pd.DataFrame({**names, "set": set_keys, "k": k, "mean": mean, "se": se})
    domain, log_scale = compute_y_axis(means, metric, K)
    params = {
        "K": K,
        "y_domain": domain,
        "shown": list(dict.fromkeys(names["name"])),
        "overlaid": "B" in means,
    }
    notes = ", log scale" * log_scale + "; B is dashed" * ("B" in means)
    title = f"{dataset}: {format_metric_label(metric)} ± 2 standard errors{notes}"
    return Plot(title, _make_curves_chart(palette, log_scale), {"rows": rows}, params, 260)


def _make_rankings_chart() -> Spec:
    """Transforms compute the ranks, so that they follow the toggles of an offline page."""
    columns = ["AUC", "rank", "mean AUC", "mean rank"]
    means = [{"op": "mean", "field": name, "as": f"mean {name}"} for name in ("AUC", "rank")]
    transform = [
        *vl.make_calculations(loss="sign * datum.AUC"),
        {"window": [{"op": "rank", "as": "rank"}], "sort": [{"field": "loss"}], "groupby": ["dataset"]},
        {"joinaggregate": means, "groupby": ["name"]},
        {"filter": "datum.dataset == dataset"},
        {"fold": columns},
        *vl.make_calculations(
            loss="indexof(datum.key, 'rank') < 0 ? sign * datum.value : datum.value",
            text="format(datum.value, datum.key == 'rank' ? 'd' : datum.key == 'mean rank' ? '.2f' : '.3f')",
        ),
        {"joinaggregate": [{"op": "min", "field": "loss", "as": "min_loss"}], "groupby": ["key"]},
    ]
    header = _HEADER_AXIS | {"orient": "top", "labelAngle": 0, "labelBaseline": "bottom", "labelPadding": 17}
    header |= {"labelExpr": "split(datum.value, ' ')"}
    encoding = {
        "x": vl.make_field("key:N", scale={"domain": columns}, axis=header),
        "y": _make_header_field("name", "shown", _ROW_HEADER_AXIS),
        "text": vl.make_field("text:N"),
    }
    tooltip = [
        _STRATEGY_FIELD,
        vl.make_field("key:N", title="column"),
        vl.make_field("value:Q", format=".5~g"),
    ]
    font_weight = {"expr": "datum.loss == datum.min_loss ? 'bold' : 'normal'"}
    return vl.make_chart(
        vl.make_layer("text", encoding, tooltip, fontWeight=font_weight), transform=transform
    )


def plot_rankings(auc: pd.DataFrame, dataset: str, metric: str, title_prefix: str = "") -> Plot:
    """Each strategy's AUC and rank on `dataset`, and their means over all data sets. The best are bold."""
    order = np.tile(np.arange(auc.shape[1]), len(auc))
    datasets = np.repeat(auc.index.to_numpy(), auc.shape[1])
    cells = {"dataset": datasets, "AUC": auc.to_numpy(float).ravel()}
    rows = pd.DataFrame(_build_name_columns(auc.columns.to_numpy()[order]) | cells)
    params = {"dataset": dataset, "sign": 1 if is_lower_better(metric) else -1, "shown": [*map(label, auc)]}
    title = f"{title_prefix}Normalised AUC on {dataset}; means over {len(auc)} data set{'s' * (len(auc) > 1)}"
    min_width = 180 + _estimate_label_width(auc.columns)
    return Plot(title, _make_rankings_chart(), {"rows": rows}, params, min_width)


def _make_significance_chart() -> Spec:
    header = _HEADER_AXIS | {"labelAngle": {"expr": "label_angle"}, "labelLimit": 70}
    cell = {
        "x": _make_header_field("against", "slice(shown, 0, -1)", header),
        "y": _make_header_field("name", "slice(shown, 1)", _ROW_HEADER_AXIS),
    }
    tooltip = [_STRATEGY_FIELD, vl.make_field("against:N"), vl.make_field("p:Q", format=".3~g")]
    opacity = vl.make_condition("isValid(datum.p) && datum.p < level", 0.3, 0)
    text = "datum.p < 0.001 ? '<.001' : slice(format(datum.p, '.3f'), 1)"
    return vl.make_chart(
        vl.make_layer("rect", cell | {"fillOpacity": opacity}, tooltip, color=GREEN),
        vl.make_layer("text", cell | {"text": {"field": "text"}}, tooltip, color=vl.FOREGROUND, fontSize=11),
        transform=vl.make_calculations(text=f"isValid(datum.p) ? ({text}) : '–'"),
    )


def plot_significance(p_values: pd.DataFrame, dataset: str, level: float, title_prefix: str = "") -> Plot:
    """The lower triangle of the result of `dunn` on `dataset`, shaded where p < `level`."""
    count, label_width = len(p_values), _estimate_label_width(p_values.columns)
    row, column = np.tril_indices(count, -1)
    names = p_values.columns.to_numpy()
    column_names = _build_name_columns(names[column])
    pairs = {"against": column_names["name"], "other_strategy": column_names["strategy"]}
    cells = {"p": p_values.to_numpy(float)[row, column]}
    rows = pd.DataFrame(_build_name_columns(names[row]) | pairs | cells)
    params: Spec = {"level": level, "label_angle": -35 if count > 4 or label_width > 50 else 0}
    params |= {"shown": list(map(label, names))}
    title = f"{title_prefix}Dunn's p on {dataset}, among {count} strategies; shaded below {level}"
    if count > 1 and rows["p"].isna().all():
        title = f"{title_prefix}No Dunn's test on {dataset}: it needs at least two runs"
    min_width = max(225, 34 * count - 24 + label_width)
    return Plot(title, _make_significance_chart(), {"rows": rows}, params, min_width)
