"""The stages of the EEG pipeline, for one driver."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure
from scipy import signal

from fewfit.plots.names import BLACK, BLUE, GREY, ORANGE, RED
from fewfit.plots.style import apply_style, create_figure


@apply_style
def trace_and_spectrum(trace: pd.DataFrame, band: Sequence[float], title: str) -> Figure:
    """Plot ten seconds of raw channels, and the first channel's spectrum before and after cleaning.

    Parameters
    ----------
    trace : DataFrame
        `Driver.trace`, with the columns stage, channel, time and microvolts.
    band : (float, float)
        The frequency band to highlight, in Hz.
    title : str
        The figure's title.
    """
    figure = create_figure(10, 3.3)
    left, right = figure.subplots(1, 2, width_ratios=[2, 1])
    raw = trace[(trace["stage"] == "raw") & (trace["time"] < 10)]
    names = list(raw["channel"].unique())
    for index, name in enumerate(names):
        samples = raw[raw["channel"] == name]
        centred = samples["microvolts"] - samples["microvolts"].median()
        left.plot(samples["time"], centred - 150 * index, color=BLACK, linewidth=0.4)
    left.set_yticks([-150 * index for index in range(len(names))], names)
    left.set(title="As recorded (150 µV between lines)", xlabel="seconds", ylim=(-150 * len(names) - 50, 200))
    for stage, colour in (("raw", GREY), ("cleaned", BLUE)):
        samples = trace[(trace["stage"] == stage) & (trace["channel"] == names[0])]
        sample_rate = round(1 / samples["time"].iloc[1])
        frequency, density = signal.welch(
            samples["microvolts"].to_numpy(), sample_rate, "hamming", 2 * sample_rate
        )
        right.semilogy(frequency[frequency <= 70], density[frequency <= 70], color=colour, label=stage)
    right.axvspan(band[0], band[1], color=ORANGE, alpha=0.25, linewidth=0, label="band")
    right.set(title=f"Spectrum of {names[0]}", xlabel="Hz", ylabel="µV²/Hz", ylim=(1e-3, None))
    right.yaxis.set_major_formatter("{x:g}")
    right.legend()
    figure.suptitle(title)
    return figure


@apply_style
def power_and_drowsiness(
    power: pd.DataFrame, dropped: list[str], drowsiness: pd.Series, trials: pd.DataFrame, title: str
) -> Figure:
    """Plot a driver's band power and drowsiness against time, and against each other.

    Parameters
    ----------
    power : DataFrame
        Band power in dB, indexed by seconds, with one column per channel.
    dropped : list of str
        The columns of `power` to exclude from the mean.
    drowsiness : Series
        The drowsiness index for each row of `power`.
    trials : DataFrame
        Lane departures, with the columns onset and rt (response time), in seconds.
    title : str
        The figure's title.
    """
    figure = create_figure(10, 4.5)
    axes = figure.subplot_mosaic("ac\nbc", width_ratios=[2.4, 1])
    kept, minutes = power.drop(columns=dropped), power.index / 60
    axes["a"].plot(minutes, kept, color=BLUE, alpha=0.15, linewidth=0.6)
    axes["a"].plot(minutes, kept.mean(axis=1), color=BLUE, label="mean of the channels kept")
    for index, name in enumerate(dropped):
        axes["a"].plot(minutes, power[name], color=GREY, linewidth=0.7, label="" if index else "dropped")
    axes["a"].set(ylabel="band power (dB)", xlim=(0, minutes[-1]))
    axes["a"].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    response_ax = axes["b"].twinx()
    response_ax.scatter(trials["onset"] / 60, trials["rt"], 5, GREY, alpha=0.5, linewidths=0)
    response_ax.set(ylabel="response time (s), dots", yscale="log")
    response_ax.grid(False)
    response_ax.yaxis.set_major_formatter("{x:g}")
    response_ax.minorticks_off()
    axes["b"].plot(minutes, drowsiness, color=RED)
    axes["b"].set(xlabel="minutes", ylabel="drowsiness index, line", ylim=(-0.02, 1), xlim=(0, minutes[-1]))
    axes["c"].scatter(kept.mean(axis=1), drowsiness, 10, BLUE, alpha=0.5, linewidths=0)
    correlation = kept.mean(axis=1).corr(drowsiness)
    axes["c"].set(xlabel="mean band power (dB)", ylabel="drowsiness index", title=f"r = {correlation:.2f}")
    figure.suptitle(title)
    return figure
