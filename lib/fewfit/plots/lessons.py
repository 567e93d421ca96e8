"""Figures for the lessons on the default strategy: posteriors, diagnostics and Bayesian optimisation."""

from collections.abc import Mapping
from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fewfit.plots.curves import draw_curves
from fewfit.plots.names import BLACK, GREEN, GREY, INDIGO, ORANGE, RED, SKY
from fewfit.plots.style import apply_style, create_figure, get_strategy_colours


def _draw_band(ax: Axes, view: pd.DataFrame) -> None:
    x, measured = view["x"], view[view["measured"]]
    ax.plot(x, view["y"], color=GREY, linestyle=":", label="hidden results")
    ax.plot(x, view["prediction"], color=INDIGO, label="prediction")
    ax.fill_between(x, view["low"], view["high"], color=SKY, alpha=0.3, linewidth=0, label="90% band")
    ax.scatter(measured["x"], measured["y"], 24, BLACK, zorder=3, label="measured")


def _draw_score(ax: Axes, view: pd.DataFrame) -> None:
    score = view["score"].mask(view["measured"])
    query = view.loc[[score.idxmax()]]
    ax.plot(view["x"], score, color=RED, label="score")
    ax.scatter(query["x"], query["score"], 90, RED, marker="*", zorder=3, clip_on=False, label="next pick")
    ax.set_ylim(0, 1.15 * score.max())


@apply_style
def bands(views: Mapping[str, pd.DataFrame]) -> Figure:
    """Plot posteriors over one feature side by side, above their acquisition scores if all have them.

    Parameters
    ----------
    views : dict of str to DataFrame
        For each panel title, the columns x, y, measured, prediction, low, high and optionally score.
    """
    has_scores = all("score" in view for view in views.values())
    heights = [2.5, 1.2] if has_scores else [2.6]
    figure = create_figure(8 if len(views) == 1 else 10, 0.8 + sum(heights))
    axes = figure.subplots(len(heights), len(views), sharex=True, squeeze=False, height_ratios=heights)
    for column, (title, view) in zip(axes.T, views.items(), strict=True):
        column[0].sharey(axes[0, 0])
        _draw_band(column[0], view)
        column[0].set(title=title, ylabel="y")
        column[-1].set_xlabel("x")
        if has_scores:
            _draw_score(column[1], view)
            column[1].set_ylabel("score")
    handles = [handle for ax in axes[:, 0] for handle in ax.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), columnspacing=1.2)
    return figure


def _draw_outliers(ax: Axes, checks: pd.DataFrame) -> None:
    for is_outlier, colour, name in ((False, INDIGO, "plausible"), (True, RED, "suspect")):
        subset = checks[checks["suspect"] == is_outlier]
        ax.scatter(subset["prediction"], subset["measured"], 20, colour, label=name)
    bounds = [checks["prediction"].min(), checks["prediction"].max()]
    ax.plot(bounds, bounds, color=GREY, linewidth=0.8, zorder=0.9)
    ax.set(title="A typo", xlabel="predicted from the other rows", ylabel="as typed")


def _draw_failures(ax: Axes, rows: pd.DataFrame) -> None:
    x, y = rows.columns[:2]
    points = ax.scatter(rows[x], rows[y], 14, rows["chance"], cmap="Oranges", vmin=-0.15, vmax=1)
    ax.figure.colorbar(points, label="chance of failing").ax.set_ylim(0, 1)
    for state, colour, marker, size in (("measured", INDIGO, "o", 34), ("failed", BLACK, "X", 70)):
        subset = rows[rows[state]]
        ax.scatter(subset[x], subset[y], size, colour, marker=marker, edgecolors="white", label=state)
    ax.set(title="A failing region", xlabel=x, ylabel=y)


def _draw_forecast(ax: Axes, errors: pd.DataFrame) -> None:
    ax.plot(errors["k"], errors["forecast"], color=INDIGO, linestyle="--", label="forecast")
    ax.plot(errors["k"], errors["true"], color=BLACK, marker="o", label="true")
    ax.set(title="A forecast", xlabel="labels", ylabel="RMSE of the unmeasured rows", ylim=(0, None))


@apply_style
def messy_campaign(checks: pd.DataFrame, rows: pd.DataFrame, errors: pd.DataFrame) -> Figure:
    """Plot three diagnostics: outliers, failure probabilities and the RMSE forecast.

    Parameters
    ----------
    checks : DataFrame
        The result of `ActiveLearner.cross_validate`.
    rows : DataFrame
        Two feature columns, then chance (the failure probability) and the masks measured and failed.
    errors : DataFrame
        The RMSE by label count, with the columns k, forecast and true.
    """
    figure = create_figure(10, 3.6)
    axes = figure.subplots(1, 3, width_ratios=[1, 1.2, 1])
    _draw_outliers(axes[0], checks)
    _draw_failures(axes[1], rows)
    _draw_forecast(axes[2], errors)
    for ax in axes:
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, columnspacing=1)
    return figure


@apply_style
def replay(means: pd.DataFrame, target: str, title: str, published: pd.DataFrame | None = None) -> Figure:
    """Plot the best observation so far against the number of experiments.

    Parameters
    ----------
    means : DataFrame
        Means over runs, with the columns strategy, k, best and best_se.
    target : str
        The target's name, for the y axis label.
    title : str
        The figure's title.
    published : DataFrame, optional
        Published values to overlay, with the columns who, k and best.
    """
    figure = create_figure(7.5, 4)
    ax = figure.add_subplot()
    draw_curves(ax, means, "best", get_strategy_colours(means["strategy"]))
    ax.locator_params(axis="y", nbins=8)
    styles = cycle([(ORANGE, "s"), (GREEN, "D")])
    for source, subset in [] if published is None else published.groupby("who", sort=False):
        colour, marker = next(styles)
        ax.scatter(
            subset["k"], subset["best"], 30, colour, marker=marker, zorder=3, label=f"{source} (published)"
        )
    ax.set(title=title, xlabel="experiments", ylabel=f"best {target} so far (mean ± 2 standard errors)")
    ax.legend()
    return figure


@apply_style
def trade_off(rows: pd.DataFrame, cost: str, target: str, title: str) -> Figure:
    """Plot the true Pareto front of a cost and a target, and the front that a search found.

    Parameters
    ----------
    rows : DataFrame
        The columns `cost` and `target`, and the masks measured, found and front.
    cost : str
        The column to minimise.
    target : str
        The column to maximise.
    title : str
        The figure's title.
    """
    figure = create_figure(7.5, 4.4)
    ax = figure.add_subplot()
    ax.scatter(rows[cost], rows[target], 5, GREY, alpha=0.35, linewidths=0, label="not measured")
    measured = rows[rows["measured"]]
    ax.scatter(measured[cost], measured[target], 22, SKY, edgecolors=BLACK, linewidths=0.4, label="measured")
    fronts = [("front", RED, "", "true front"), ("found", INDIGO, "o", "front found")]
    for mask, colour, marker, name in fronts:
        subset = rows[rows[mask]].sort_values(cost)
        ax.step(subset[cost], subset[target], where="post", color=colour, marker=marker, label=name)
    if rows[cost].min() > 0 and rows[cost].max() > 10 * rows[cost].min():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(lambda value, _: f"{value:g}" * (f"{value:e}"[0] in "25"))
    ax.set(title=title, xlabel=f"{cost} (lower is better)", ylabel=f"{target} (higher is better)")
    figure.legend(loc="outside lower center", ncols=4)
    return figure
