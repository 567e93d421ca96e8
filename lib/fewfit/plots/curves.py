"""Learning curves and the areas under them."""

import math
import textwrap
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator

from fewfit.plots.names import BLACK, format_metric_label, is_lower_better
from fewfit.plots.style import apply_style, create_figure, get_strategy_colours, label

EARLY_FRACTION = 0.2  # the initial fraction of a curve in which a peak may be clipped


def _add_strategy_legend(figure: Figure, palette: Mapping[str, str]) -> None:
    handles = [Line2D([], [], color=palette[name], linewidth=3, label=label(name)) for name in palette]
    entry_width = 0.45 + 0.07 * max((len(label(name)) for name in palette), default=0)
    row_count = max(1, math.ceil(len(handles) / max(1, figure.get_figwidth() // entry_width)))
    column_count = max(1, math.ceil(len(handles) / row_count))
    figure.legend(
        handles=handles, loc="outside lower center", ncols=column_count, columnspacing=1.2, handlelength=1.3
    )


def draw_curves(
    ax: Axes, means: pd.DataFrame, metric: str, palette: Mapping[str, str], style: str = "-"
) -> None:
    """Draw one line per strategy, with a band of two standard errors if `means` has them."""
    for name, colour in palette.items():
        rows = means[means["strategy"] == name]
        k, mean = rows["k"].to_numpy(), rows[metric].to_numpy()
        ax.plot(k, mean, style + "o" * (len(k) == 1), color=colour, linewidth=1.5, label=label(name))
        if f"{metric}_se" in rows:
            margin = 2 * rows[f"{metric}_se"].to_numpy()
            ax.fill_between(k, mean - margin, mean + margin, color=colour, alpha=0.17, linewidth=0)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(4))


def _clip_early_peak(ax: Axes, k: pd.Series, loss: pd.Series) -> None:
    """Clip and annotate an early peak of an unbounded loss that would take over half of the y axis."""
    low, peak = loss.min(), loss.max()
    late_max = loss[k >= k.min() + EARLY_FRACTION * (k.max() - k.min())].max()
    if low < late_max < (low + peak) / 2:
        ax.set_ylim(low - 0.08 * (late_max - low), late_max + 0.25 * (late_max - low))
        ax.text(0.98, 0.97, f"peak {peak:.3g}", ha="right", va="top", size=8.8, transform=ax.transAxes)


@apply_style
def learning_curves(
    means: pd.DataFrame, title: str = "", metrics: Iterable[str] | None = None, across: int | None = None
) -> Figure:
    """Plot Figures 2, 4 and 5: one panel of learning curves per data set and metric.

    Parameters
    ----------
    means : DataFrame
        The result of `mean_curves`.
    title : str, optional
        The figure's title.
    metrics : list of str, optional
        The metrics to plot. By default all.
    across : int, optional
        Data sets per row. By default enough for four panels, or six if there are more than 24.
    """
    averaged = [name for name in means if f"{name}_se" in means] or list(means.select_dtypes("float"))
    metrics, datasets = list(metrics or averaged), list(means["dataset"].unique())
    across = across or max(1, (4 if len(datasets) * len(metrics) <= 24 else 6) // len(metrics))
    across, palette = min(across, len(datasets)), get_strategy_colours(means["strategy"].unique())
    column_count, row_count = across * len(metrics), math.ceil(len(datasets) / across)
    figure = create_figure(min(4.8 * column_count, 10), 0.9 + row_count * (1.65 if column_count > 3 else 2.7))
    axes = iter(figure.subplots(row_count, column_count, squeeze=False).flat)
    for dataset in datasets:
        rows = means[means["dataset"] == dataset]
        for metric in metrics:
            draw_curves(ax := next(axes), rows, metric, palette)
            if metric in ("rmse", "log_loss"):
                _clip_early_peak(ax, rows["k"], rows[metric])
            ax.set_title(f"{dataset}: {format_metric_label(metric)}")
            ax.set_xlabel("labels" if dataset in datasets[-across:] else "")
    for ax in axes:
        ax.set_visible(False)
    separator = " " if column_count > 1 else "\n"
    figure.suptitle(f"{title}{separator}(means over runs ± 2 standard errors)".strip())
    _add_strategy_legend(figure, palette)
    return figure


@apply_style
def auc_bars(per_run: Mapping[str, pd.DataFrame], title: str = "") -> Figure:
    """Plot Figures 3 and 6: one bar per data set and strategy, starting at the baseline's AUC of 1.

    Parameters
    ----------
    per_run : dict of str to DataFrame
        The result of `run_aucs` for each metric.
    title : str, optional
        The figure's title.
    """
    figure = create_figure(10, 0.8 + 2.9 * len(per_run))
    axes = figure.subplots(len(per_run), squeeze=False)[:, 0]
    for ax, (metric, table) in zip(axes, per_run.items(), strict=True):
        baselines = table.attrs.get("baselines") or dict.fromkeys(table, "random")
        palette = get_strategy_colours(table.columns)
        palette = {name: colour for name, colour in palette.items() if name != baselines[name]} or palette
        # Subtract the baseline's deviation in each run, so that the error bars include its variance.
        deviations = table[[baselines[name] for name in table]].to_numpy() - 1
        noise = table.groupby("dataset", observed=True).transform("mean") * deviations
        tidy = ((table - noise)[list(palette)] - 1).stack().rename("auc").reset_index()
        average = tidy.groupby(["run", "strategy"], as_index=False)["auc"].mean().assign(dataset="average")
        tidy = pd.concat([tidy.astype({"dataset": str}), average], ignore_index=True)
        sns.barplot(
            tidy,
            x="dataset",
            y="auc",
            hue="strategy",
            hue_order=list(palette),
            palette=palette,
            saturation=1,
            errorbar=("se", 2),
            err_kws={"linewidth": 0.7, "color": BLACK},
            legend=False,
            ax=ax,
        )
        ax.axhline(0, color=BLACK, linewidth=0.8)
        ax.yaxis.set_major_formatter(lambda value, _: f"{value + 1:.2f}")
        direction = "lower" if is_lower_better(metric) else "higher"
        ax.set(xlabel="", ylabel=f"{format_metric_label(metric)} AUC over random's\n({direction} is better)")
        names = list(tidy["dataset"].unique())
        if len(names) > 6:
            ax.set_xticks(np.arange(len(names)), names, rotation=30, ha="right", rotation_mode="anchor")
    figure.suptitle(f"{title} (± 2 standard errors)".strip())
    _add_strategy_legend(figure, palette)
    return figure


@apply_style
def plot_curves_and_auc(
    means: Mapping[str, pd.DataFrame],
    aucs: Mapping[str, pd.DataFrame],
    metric: str,
    palette: Mapping[str, str],
    y_axis: tuple[list[float], bool],
    captions: Mapping[str, str],
) -> Figure:
    """Plot the explorer's view: one data set's curves, and bars of its AUCs with the mean over data sets.

    `means`, `aucs` and `captions` have the key "A", and "B" for an overlay, which is dashed and hatched.
    Each of `aucs` has two rows, the data set's and the mean. `y_axis` is the result of `compute_y_axis`.
    """
    auc = pd.concat(aucs, axis=1)
    colours, positions = [palette[name] for _, name in auc], np.arange(auc.shape[1])
    figure = create_figure(9, max(3.2, 1 + 0.22 * len(positions)) + 0.2 * len(aucs))
    curve_ax, auc_ax = figure.subplots(1, 2, width_ratios=[3, 2])
    handles, (limits, log_scale) = [], y_axis
    for key, style in zip(aucs, ["-", "--"], strict=False):
        draw_curves(curve_ax, means[key], metric, {name: palette[name] for name in aucs[key]}, style)
        handles += curve_ax.plot([], [], style, color=BLACK, label=textwrap.fill(captions[key], 120))
    figure.legend(handles=handles, loc="outside lower left")
    if log_scale:
        curve_ax.set_yscale("log")
        curve_ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        curve_ax.yaxis.set_major_formatter("{x:g}")
        curve_ax.minorticks_off()
    y_label = format_metric_label(metric) + " (log scale)" * log_scale
    curve_ax.set(
        title=f"{auc.index[0]}: mean ± 2 standard errors", xlabel="labels", ylabel=y_label, ylim=limits
    )

    auc_ax.use_sticky_edges = False
    hatches = ["///" * (key == "B") for key, _ in auc]
    auc_ax.barh(positions, auc.iloc[0] - 1, 0.7, left=1, color=colours, hatch=hatches, edgecolor="white")
    auc_ax.scatter(auc.iloc[1], positions, 22, "white", marker="D", edgecolors=BLACK, zorder=3)
    auc_ax.axvline(1, color=BLACK, linewidth=0.8)
    auc_ax.set_yticks(positions, [label(name) + f" ({key})" * (len(aucs) > 1) for key, name in auc])
    for tick, colour in zip(auc_ax.get_yticklabels(), colours, strict=True):
        tick.set_color(colour)  # the tick labels serve as the legend
    auc_ax.invert_yaxis()
    auc_ax.locator_params("x", nbins=4)
    auc_ax.grid(axis="y", visible=False)
    direction = "lower" if is_lower_better(metric) else "higher"
    auc_ax.set(
        title=f"Normalised AUC\n({direction} is better)", xlabel="bar: this data set\n◇: mean over data sets"
    )
    return figure
