"""Figures of the boosting study."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, NullFormatter

from fewfit.plots.names import BLACK, BLUE, GREEN, GREY, INDIGO, ORANGE, RED
from fewfit.plots.style import apply_style, create_figure

CLASS_COLOURS = [BLUE, RED]
VARIANT_COLOURS = [GREY, INDIGO, GREEN, ORANGE]
MAX_POINTS = 400  # in one panel


class BoostingRound(NamedTuple):
    """The state after one boosting round, as returned by `Replay.at`."""

    points: pd.DataFrame  # training rows: id, across, up, weight, and the 0/1 columns label, vote, ensemble
    classes: tuple[str, str]
    grid_predictions: dict[str, np.ndarray]  # of the members, vote and ensemble; empty beyond 2 features
    extent: tuple[float, float, float, float]  # the grid's left, right, bottom and top
    errors: pd.DataFrame  # test errors of all rounds: variant, round, error
    round: int
    voting: bool  # False if the members' outputs are summed
    epsilon: float  # the vote's weighted error
    alpha: float  # the vote's weight in the ensemble

    @property
    def titles(self) -> dict[str, str]:
        """The panel title for each plotted column of `points`."""
        return {
            "label": "Weights, and the stumps" if self.grid_predictions else "Weights",
            "vote": f"{'Vote' if self.voting else 'Sum'} of round {self.round}",
            "ensemble": "Ensemble",
        }

    @property
    def areas(self) -> np.ndarray:
        """Marker areas, relative to that of a row with the mean weight."""
        return (len(self.points) * self.points["weight"].to_numpy()).clip(0.1, 30)

    @property
    def stumps(self) -> pd.DataFrame:
        """Each member's threshold as a line segment: member, left, right, bottom, top."""
        left, right, bottom, top = self.extent
        lines = []
        for member, predicted in enumerate(self.grid_predictions.get("members", []), 1):
            for fraction in (np.flatnonzero(np.diff(predicted[0])) + 1) / len(predicted):
                lines.append((member, *[left + fraction * (right - left)] * 2, bottom, top))
            for fraction in (np.flatnonzero(np.diff(predicted[:, 0])) + 1) / len(predicted):
                lines.append((member, left, right, *[bottom + fraction * (top - bottom)] * 2))
        return pd.DataFrame(lines, columns=["member", "left", "right", "bottom", "top"])


@apply_style
def round_diagram() -> Figure:
    """Draw Figure 1, the flow chart of one boosting round."""
    figure = create_figure(10, 3.3)
    ax = figure.add_subplot(xlim=(-0.7, 9.9), ylim=(-1.9, 1.5))
    ax.axis("off")

    def draw_box(x: float, y: float, text: str, colour: str) -> Text:
        box = {"boxstyle": "round,pad=0.5", "facecolor": f"{colour}22", "edgecolor": colour}
        return ax.text(x, y, text, ha="center", va="center", bbox=box, color=BLACK)

    def draw_arrow(a: Text, b: Text, style: str = "arc3") -> None:
        options = {"arrowstyle": "-|>", "color": GREY, "connectionstyle": style, "shrinkA": 3, "shrinkB": 3}
        patches = {"patchA": a.get_bbox_patch(), "patchB": b.get_bbox_patch()}
        ax.annotate("", b.get_position(), a.get_position(), arrowprops=options | patches)

    weights, vote = (
        draw_box(0, 0, "n rows,\nweights D", GREEN),
        draw_box(6.5, 0, "vote\nE = sign Σ φ h", ORANGE),
    )
    step = draw_box(8.9, 0, "ε of E on all n rows\nα = ½ ln((1 − ε) / ε)", RED)
    for y, name in ((1, "1"), (0.2, "2"), (-1, "p")):
        sample = draw_box(2, y, f"resample {name}\ns·n rows", BLUE)
        member = draw_box(4.2, y, f"stump h{name}\naccuracy φ{name}", BLUE)
        for a, b in ((weights, sample), (sample, member), (member, vote)):
            draw_arrow(a, b)
    for x in (2, 4.2):
        ax.text(x, -0.4, "⋮", ha="center", va="center")
    draw_arrow(vote, step)
    draw_arrow(step, weights, "bar,fraction=-0.16")
    ax.text(4.45, -1.75, "raise the weights of the rows that E got wrong", ha="center")
    figure.suptitle("Figure 1. A round of Concurrent AdaBoost: the p members train at the same time")
    return figure


@apply_style
def trade_off(scores: pd.DataFrame, setting: str, title: str, score: str = "accuracy") -> Figure:
    """Plot a test score and fit time against a hyperparameter, with one column of panels per data set.

    Parameters
    ----------
    scores : DataFrame
        The result of `studies.boosting.evaluate`.
    setting : {"s", "p"}
        The column for the x axis: the resample fraction or the number of learners.
    title : str
        The figure's title.
    score : str, default="accuracy"
        The column for the upper panels.
    """
    datasets = list(scores["dataset"].unique())
    figure = create_figure(max(3.1 * len(datasets), 7), 5)
    axes = figure.subplots(2, len(datasets), sharex=True, squeeze=False)
    values = sorted(scores[setting].unique())
    for (top, bottom), name in zip(axes.T, datasets, strict=True):
        rows = scores[scores["dataset"] == name]
        for ax, metric, colour in ((top, score, BLUE), (bottom, "seconds", RED)):
            sns.lineplot(rows, x=setting, y=metric, errorbar=("se", 2), marker="o", color=colour, ax=ax)
            ax.set(xscale="log", ylabel="")
        top.set_title(name)
        bottom.set_xticks(values, [f"{100 * v:g}" if setting == "s" else f"{v:g}" for v in values])
        bottom.xaxis.set_minor_formatter(NullFormatter())
        bottom.set(ylim=(0, 1.15 * rows["seconds"].max()), xlabel="s (%)" if setting == "s" else "p")
    axes[0, 0].set_ylabel(f"test {score}")
    axes[1, 0].set_ylabel("seconds, one thread")
    figure.suptitle(f"{title} (± 2 standard errors over splits)")
    return figure


def _draw_errors(ax: Axes, errors: pd.DataFrame) -> None:
    for (name, rows), colour in zip(errors.groupby("variant", sort=False), VARIANT_COLOURS, strict=False):
        ax.plot(rows["round"].to_numpy(), rows["error"].to_numpy(), color=colour, label=name)
    ax.set(xlabel="round", ylim=(0, 0.55))
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.yaxis.set_major_locator(MaxNLocator(3))


@apply_style
def error_by_round(errors: pd.DataFrame, title: str) -> Figure:
    """Plot each variant's test error after each round.

    Parameters
    ----------
    errors : DataFrame
        Test errors, with the columns variant, round and error.
    title : str
        The figure's title.
    """
    figure = create_figure(7.5, 3.5)
    _draw_errors(ax := figure.add_subplot(), errors)
    ax.set(title=title, ylabel="test error")
    figure.legend(loc="outside right center")
    return figure


@apply_style
def round_view(frame: BoostingRound) -> Figure:
    """Plot a round's weights and stumps, its vote, the ensemble and the test errors.

    Parameters
    ----------
    frame : BoostingRound
        The result of `Replay.at`. Rows are coloured by predicted class; crosses are misclassified.
    """
    figure, points = create_figure(10, 2.9), frame.points[:MAX_POINTS]
    *axes, error_ax = figure.subplots(1, 4)
    for ax, (column, title) in zip(axes, frame.titles.items(), strict=True):
        if column in frame.grid_predictions:
            options = {"extent": frame.extent, "origin": "lower", "aspect": "auto", "alpha": 0.18}
            ax.imshow(
                frame.grid_predictions[column], ListedColormap(CLASS_COLOURS), vmin=0, vmax=1, **options
            )
        predicted, misclassified = points[column].astype(int), points[column] != points["label"]
        areas = 9 * frame.areas[:MAX_POINTS] if column == "label" else np.where(misclassified, 22, 5)
        for marker, mask in (("o", ~misclassified), ("X", misclassified)):
            x, y, colours = (
                points["across"][mask],
                points["up"][mask],
                np.take(CLASS_COLOURS, predicted[mask]),
            )
            ax.scatter(x, y, areas[mask], colours, marker=marker, linewidths=0, alpha=0.75)
        ax.set(title=title, xlim=frame.extent[:2], ylim=frame.extent[2:], xticks=[], yticks=[])
        ax.set_xlabel("larger: drawn more often" if column == "label" else "crosses are wrong")
        ax.spines[:].set_visible(True)
    for stump in frame.stumps.itertuples():
        axes[0].plot(
            [stump.left, stump.right], [stump.bottom, stump.top], color=BLACK, linewidth=1, alpha=0.6
        )
    _draw_errors(error_ax, frame.errors)
    error_ax.axvline(frame.round, color=BLACK, linewidth=0.8)
    error_ax.set_title("Test error")
    error_ax.legend(loc="upper right", fontsize=8, handlelength=1)
    return figure
