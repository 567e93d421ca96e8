"""Figures for `auto` and the later strategies."""

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
lazy from scikit_posthocs import critical_difference_diagram

from fewfit.plots.names import BLACK, GREY, INDIGO, RED, SKY, is_lower_better
from fewfit.plots.style import apply_style, create_figure, get_strategy_colours, label


@apply_style
def crossed_bars(auc: pd.DataFrame) -> Figure:
    """Plot the mean AUC of each strategy with ridge and with the Gaussian process surrogate.

    Parameters
    ----------
    auc : DataFrame
        The result of `studies.extension.crossed_auc`, with the columns strategy, model and auc.
    """
    figure = create_figure(9, 3.6)
    ax = figure.add_subplot()
    models = auc["model"].map({"ridge": "ridge", "auto": "Gaussian process"})
    auc = auc.assign(strategy=auc["strategy"].map(label), model=models)
    sns.barplot(
        auc, x="strategy", y="auc", hue="model", palette=[GREY, INDIGO], saturation=1, errorbar=None, ax=ax
    )
    for bars in ax.containers:
        ax.bar_label(bars, fmt="%.2f", size=8, padding=1)  # type: ignore[arg-type]
    ax.set(xlabel="query strategy", ylabel="RMSE AUC over random with ridge")
    ax.set_ylim(0, 1.2 * max(1, ax.dataLim.y1))
    ax.set_title(
        "Our extension: every strategy with both models, averaged over the data sets (lower is better)"
    )
    ax.legend(title=None, ncols=2, loc="upper right")
    return figure


@apply_style
def labels_needed(fractions: pd.Series) -> Figure:
    """Plot the fraction of the label budget that `auto` needs to match iGS, for each data set.

    Parameters
    ----------
    fractions : Series
        The column `labels_needed` of `studies.extension.gains`.
    """
    figure = create_figure(8, 1.2 + 0.27 * len(fractions))
    ax, fractions = figure.add_subplot(), fractions.sort_values()
    colours = [INDIGO if fraction <= 1 else RED for fraction in fractions]
    bars = ax.barh(fractions.index, fractions.clip(upper=1.1), color=colours)
    ax.bar_label(
        bars, [f"{fraction:.0%}" if fraction <= 1 else "not within K" for fraction in fractions], padding=3
    )
    ax.axvline(1, color=BLACK, linewidth=0.8)
    ax.set(xlim=(0, 1.3), xlabel="share of K", title="Labels that auto needs to match iGS with ridge at K")
    ax.grid(axis="y", visible=False)
    ax.invert_yaxis()
    return figure


@apply_style
def critical_difference(auc: pd.DataFrame, p: pd.DataFrame, title: str) -> Figure:
    """Plot mean ranks over data sets. Bars join strategies that do not differ significantly at 5%.

    Parameters
    ----------
    auc : DataFrame
        The result of `normalised_auc`.
    p : DataFrame
        Pairwise p-values, from `nemenyi`.
    title : str
        The figure's title.
    """
    ascending = is_lower_better(auc.attrs.get("metric", "rmse"))
    ranks = auc.dropna().round(12).rank(axis=1, ascending=ascending).mean().rename(label)
    figure = create_figure(8, 1.2 + 0.18 * len(ranks))
    ax = figure.add_subplot()
    palette = {label(name): colour for name, colour in get_strategy_colours(auc.columns).items()}
    formats = {"label_fmt_left": "{label} ({rank:.1f})  ", "label_fmt_right": "  ({rank:.1f}) {label}"}
    if p.isna().all(axis=None):
        title += " (no significance test: too few data sets)"
    p = p.rename(index=label, columns=label).fillna(0)  # an untested pair gets no bar
    critical_difference_diagram(ranks, p, ax=ax, color_palette=palette, **formats)
    ax.grid(False)
    figure.suptitle(title)
    return figure


@apply_style
def calibration_panels(checks: pd.DataFrame) -> Figure:
    """Plot the coverage of the 90% intervals, and the ratio of estimated to true RMSE.

    Parameters
    ----------
    checks : DataFrame
        The result of `studies.extension.calibration`.
    """
    figure = create_figure(10, 1.5 + 0.28 * checks["dataset"].nunique())
    left, right = figure.subplots(1, 2, sharey=True)
    checks = checks.assign(ratio=checks["estimated"] / checks["true"])
    checks["labels"] = checks["k"].astype(str) + " labels"
    palette = [SKY, INDIGO][: checks["k"].nunique()]
    markers = {"linestyle": "none", "markersize": 4, "dodge": 0.3 * (len(palette) > 1), "palette": palette}
    error_bars = {"errorbar": "sd", "err_kws": {"linewidth": 1}}
    for ax, column, ideal in ((left, "coverage", 0.9), (right, "ratio", 1.0)):
        ax.axvline(ideal, color=BLACK, linewidth=0.8)
        sns.pointplot(
            checks, x=column, y="dataset", hue="labels", legend=ax is left, ax=ax, **markers, **error_bars
        )
    left.set(xlabel="unmeasured rows inside the 90% interval", ylabel="")
    left.legend(title=None, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    right.set(xlabel="estimated RMSE over the true one")
    figure.suptitle("Is the uncertainty calibrated? (mean ± standard deviation over runs)")
    return figure
