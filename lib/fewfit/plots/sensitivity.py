"""The figure of the sensitivity analysis."""

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from fewfit.plots.style import apply_style, create_figure, label


@apply_style
def plot_rank_heatmap(mean_ranks: pd.DataFrame, title: str) -> Figure:
    """Plot each strategy's rank under each protocol, as the mean and standard deviation over seeds.

    Parameters
    ----------
    mean_ranks : DataFrame
        One row per protocol and seed (the levels of its index), and one column per strategy.
    title : str
        The figure's title.
    """
    order = mean_ranks.mean().sort_values().index
    by_protocol = mean_ranks[order].rename(columns=label).groupby(level=0, sort=False)
    mean, std = by_protocol.mean(), by_protocol.std()
    text = mean.map("{:.1f}".format) + std.map(" ± {:.1f}".format, na_action="ignore").fillna("")
    figure = create_figure(10, 1 + 0.38 * len(mean))
    options = {"vmin": 1, "vmax": len(order), "cbar_kws": {"label": "rank (1 is best)"}, "linewidths": 1}
    ax = sns.heatmap(mean, annot=text, fmt="", cmap="mako", ax=figure.add_subplot(), **options)
    ax.set(xlabel="mean ± standard deviation over seeds", ylabel="", title=title)
    ax.tick_params(labeltop=True, labelbottom=False, labelrotation=0)
    return figure
