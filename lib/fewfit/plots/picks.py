"""Figures of pools and their queried rows. A `state` is the result of `Walk.at`."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from fewfit.plots.curves import draw_curves
from fewfit.plots.names import BLACK, BLUE, GREEN, GREY, INDIGO, ORANGE, RED
from fewfit.plots.style import apply_style, create_figure, get_strategy_colours, label

MAX_MARKERS = 600  # in one panel
SCORE_COLORMAP = LinearSegmentedColormap.from_list("score", ["#ececec", "#d3d6e0", "#9fa5c4", "#231557"])


def sample_pool_rows(state: pd.DataFrame) -> pd.DataFrame:
    """Return the queried rows, and an evenly spaced sample of at most `MAX_MARKERS` others."""
    if len(state) <= MAX_MARKERS:
        return state
    in_sample = np.arange(len(state)) % -(-len(state) // MAX_MARKERS) == 0
    return state[in_sample | (state["pick"] > 0)]


def compute_error_limit(errors: pd.DataFrame) -> float:
    """Return an upper limit for the axis of the last column that ignores spikes after the first step."""
    initial_errors = errors.iloc[:, -1].to_numpy()[errors["k"] == errors["k"].min()]
    return 1.3 * float(initial_errors.max(initial=0)) or 1.0


def _draw_queries(ax: Axes, coordinates: np.ndarray, colour: str) -> None:
    ax.scatter(
        coordinates[:, 0],
        coordinates[:, 1],
        s=150,
        color="white",
        edgecolors=colour,
        linewidths=1.6,
        zorder=3,
    )
    for number, (x, y) in enumerate(coordinates, 1):
        ax.text(x, y, str(number), ha="center", va="center_baseline", size=7.5, weight="bold", zorder=4)
    ax.margins(0.08)


@apply_style
def pool_view(X: np.ndarray, y: np.ndarray, queries: Mapping[str, list[int]] | None = None) -> Figure:
    """Plot a pool with two features, coloured by label.

    Parameters
    ----------
    X : array of shape (N, 2)
        The features.
    y : array of shape (N,)
        The labels.
    queries : dict of str to list of int, optional
        Each strategy's queried row indices, in order. Each strategy gets a panel.
    """
    queries = queries or {"": []}
    figure, palette = create_figure(1.2 + 3.3 * len(queries), 3.4), get_strategy_colours(queries)
    axes = figure.subplots(1, len(queries), squeeze=False, sharey=True)[0]
    for ax, (name, rows) in zip(axes, queries.items(), strict=True):
        points = ax.scatter(*X.T, s=20, c=y, cmap="viridis", linewidths=0)
        _draw_queries(ax, X[rows], palette[name])
        ax.set(title=label(name) or f"The pool: {len(X)} rows", xlabel="first feature")
        ax.grid(visible=False)
    axes[0].set_ylabel("second feature")
    figure.colorbar(points, ax=axes, label="y, unknown until measured")
    return figure


def _draw_pool(ax: Axes, state: pd.DataFrame, colour: str) -> None:
    y = "up" if "up" in state else "y"
    candidates = state[state["pick"] == 0]
    colours = SCORE_COLORMAP(
        candidates["score"].rank(pct=True).to_numpy()
    )  # ranks are robust to extreme scores
    ax.scatter(candidates["across"], candidates[y], s=16, c=colours, linewidths=0)
    _draw_queries(ax, state[state["pick"] > 0].sort_values("pick")[["across", y]].to_numpy(), colour)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(True)


def _draw_fit(ax: Axes, state: pd.DataFrame, colour: str) -> None:
    """Draw the fitted line if there is one feature, else predictions against labels."""
    x, y = ("y", "prediction") if "up" in state else ("across", "y")
    queried = state[state["pick"] > 0]
    ax.scatter(state[x], state[y], s=7, color="#b9c0c7", linewidths=0)
    ax.scatter(queried[x], queried[y], s=16, color=colour, linewidths=0)
    if "up" in state:
        ax.axline((state["y"].mean(),) * 2, slope=1, color=BLACK, linewidth=0.7)
        ax.set(xlabel="true", ylabel="predicted")
    else:
        ax.plot(*state.sort_values("across")[["across", "prediction"]].to_numpy().T, color=colour)
        ax.set(xlabel="feature", ylabel="y")
    ax.grid(visible=False)


@apply_style
def side_by_side(states: Mapping[str, pd.DataFrame], errors: pd.DataFrame, max_labels: int) -> Figure:
    """Plot each strategy's queries above its fit, beside the error curves of all strategies.

    Parameters
    ----------
    states : dict of str to DataFrame
        The result of `Walk.at` for each strategy.
    errors : DataFrame
        The result of `error_curves`.
    max_labels : int
        The upper limit of the error curves' x axis.
    """
    figure, palette = create_figure(2.4 * (len(states) + 1), 4.4), get_strategy_colours(states)
    grid = figure.add_gridspec(2, len(states) + 1, height_ratios=[3, 2])
    for column, (name, state) in enumerate(states.items()):
        _draw_pool(pool := figure.add_subplot(grid[0, column]), sample_pool_rows(state), palette[name])
        _draw_fit(figure.add_subplot(grid[1, column]), sample_pool_rows(state), palette[name])
        rmse = errors.loc[errors["strategy"] == name, "rmse"]
        title = label(name) + (f": RMSE {rmse.iloc[-1]:.3g}" if len(rmse) else "")
        pool.set_title(title, color=palette[name], weight="bold")
        pool.set_ylabel("darker: higher score" if column == 0 else "")
    draw_curves(error_ax := figure.add_subplot(grid[:, -1]), errors, "rmse", palette)
    error_ax.set(title="RMSE over the pool", xlabel="labels", xlim=(0, max_labels + 0.5))
    error_ax.set_ylim(0, compute_error_limit(errors))
    return figure


@apply_style
def sensitivity(cases: Mapping[str, pd.DataFrame]) -> Figure:
    """Plot Figure 1: GSy queries along the feature to which the model is more sensitive.

    Parameters
    ----------
    cases : dict of str to DataFrame
        For each panel title, four rows with x1, x2, prediction, score (NaN if labelled) and chosen.
    """
    figure = create_figure(4.4 * len(cases), 3.9)
    axes = figure.subplots(1, len(cases), squeeze=False)[0]
    for ax, (title, rows) in zip(axes, cases.items(), strict=True):
        slopes = np.linalg.lstsq(np.c_[rows[["x1", "x2"]], np.ones(len(rows))], rows["prediction"])[0]
        x1, x2 = np.meshgrid([0.4, 3.5], [0.4, 3.5])
        ax.contourf(x1, x2, slopes[0] * x1 + slopes[1] * x2, 12, cmap="Blues", alpha=0.35)
        origin = tuple(rows.iloc[0][["x1", "x2"]])
        annotate = partial(ax.annotate, textcoords="offset points", color=BLACK)
        for subscript, row in zip("₁₂₃₄", rows.itertuples(), strict=False):
            point = row.x1, row.x2
            if np.isnan(row.score):
                ax.scatter(*point, 70, color=BLACK, zorder=3)
                annotate(f"x{subscript}\nmeasured", point, (0, -9), ha="center", va="top")
                continue
            fill, edge, text_colour = (RED, RED, RED) if row.chosen else ("white", GREY, BLACK)
            ax.scatter(*point, 70, color=fill, edgecolors=edge, zorder=3)
            text = f"x{subscript}\nscore {row.score:.2f}" + (": picked" if row.chosen else "")
            offset, alignment = (-9, "top") if row.x2 < 1.3 else (9, "bottom")
            annotate(text, point, (-8, offset), va=alignment, color=text_colour)
            ax.annotate("", point, origin, arrowprops={"arrowstyle": "->", "color": edge, "shrinkB": 6})
            ax.text((row.x1 + 1.1) / 2, (row.x2 + 1.1) / 2, "δ", color=BLACK)
        ax.set(title=title, xlabel="first feature", ylabel="second feature")
        ax.set(aspect="equal", xticks=[], yticks=[])
    figure.suptitle(
        "Figure 1. GSy steps along the feature that the model is more sensitive to (shade: prediction)"
    )
    return figure


@apply_style
def campaign_view(pool: pd.DataFrame, trend: Mapping[int, float]) -> Figure:
    """Plot a 2D projection of a campaign's pool, beside the history of its estimated error.

    Parameters
    ----------
    pool : DataFrame
        The result of `Campaign.overview`.
    trend : dict of int to float
        The estimated error by observation count, from `Campaign.error_trend`.
    """
    figure = Figure(figsize=(9, 2.9))
    left, right = figure.add_axes((0.01, 0.05, 0.4, 0.85)), figure.add_axes((0.63, 0.17, 0.36, 0.73))
    styles = {
        "": ("not measured", "#c4cbd2", "o", 8),
        "measured": ("measured", BLUE, "o", 22),
        "pending": ("pending", GREEN, "s", 22),
        "failed": ("failed", RED, "X", 34),
        "next": ("next batch", ORANGE, "D", 30),
    }
    for status, (name, colour, marker, size) in styles.items():
        rows = pool[pool["status"] == status]
        rows = rows.iloc[:: len(rows) // MAX_MARKERS + 1]
        left.scatter(rows["across"], rows["up"], size, color=colour, marker=marker, linewidths=0, label=name)
    left.set(xticks=[], yticks=[])
    left.spines[:].set_visible(True)
    left.set_title("The pool, flattened to two dimensions", y=1)
    left.legend(loc="center left", bbox_to_anchor=(1, 0.5), handletextpad=0.1, borderaxespad=0)
    right.plot(list(trend), list(trend.values()), "o-", color=INDIGO)
    right.set(xlabel="results", xlim=(0, 1.1 * max(trend, default=10)))
    right.set_ylim(0, 1.2 * max(trend.values(), default=1) or 1)
    right.locator_params(nbins=4, integer=False)
    right.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    right.set_title("Estimated error on the unmeasured rows", y=1)
    if not trend:
        right.text(0.5, 0.5, "Too few results so far", ha="center", transform=right.transAxes)
    return figure
