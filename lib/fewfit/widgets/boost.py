"""The widget that steps through boosting rounds."""

from collections.abc import Callable
from functools import partial

import ipywidgets as w
from numpy.typing import ArrayLike

from fewfit._validation import validate_integer
from fewfit.data.datasets import load_dataset
from fewfit.plots.boosting import MAX_POINTS
from fewfit.plots.browser.boosting import build_round_plots
from fewfit.studies.replay import CLASSIC, NEWTON, VOTE, Replay, generate_rings, generate_ten_faults, moons
from fewfit.widgets.controls import create_control, create_row
from fewfit.widgets.dashboard import Dashboard

SAMPLE_FRACTIONS = [(f"{percent}%", percent / 100) for percent in (1, 2, 5, 10, 20, 50, 100)]
PRESETS: dict[str, tuple[Callable[[], tuple[ArrayLike, ArrayLike]], str]] = {
    "moons (generated)": (moons, ""),
    "rings (generated)": (generate_rings, ""),
    "ten faults (generated)": (
        generate_ten_faults,
        "Each stump catches one fault of ten and is outvoted, so the vote stalls.",
    ),
    "breast_cancer (real)": (partial(load_dataset, "breast_cancer"), ""),
}
PROJECTION_NOTE = "Drawn on two principal components; the stumps see every feature."


class WatchItBoost(Dashboard):
    """Step through boosting rounds: the sample weights, the stumps, their vote and the ensemble.

    Parameters
    ----------
    X : array or DataFrame, optional
        The feature matrix. By default, a dropdown offers preset data sets.
    y : array, optional
        The label of each row of `X`, with two classes. Required with `X`.
    rounds : int, default=30
        The number of boosting rounds, and the maximum of the round slider.
    """

    def __init__(self, X: ArrayLike | None = None, y: ArrayLike | None = None, rounds: int = 30) -> None:
        super().__init__(height=290)
        self._presets = PRESETS
        if X is not None:
            if y is None:
                raise ValueError("y is required when X is given; got y=None.")
            self._presets = {"your data": (lambda: (X, y), "")}
        rounds = validate_integer("rounds", rounds, 1)
        self.problem = create_control(w.Dropdown, "Data", 240, options=list(self._presets))
        self.algorithm = create_control(
            w.Dropdown, "Algorithm", 230, options=[CLASSIC, VOTE, NEWTON], value=VOTE
        )
        self.round = create_control(w.IntSlider, "Round", 280, value=min(5, rounds), min=1, max=rounds)
        self.p = create_control(w.IntSlider, "p", 220, value=7, min=1, max=15)
        self.s = create_control(w.SelectionSlider, "s", 220, options=SAMPLE_FRACTIONS, value=0.05)
        self.set_children(
            create_row(self.problem, self.algorithm), create_row(self.round, self.p, self.s), self.chart
        )
        self._load_problem()
        self.on_change([self.problem], self._load_problem)
        self.on_change([self.p, self.s], self._fit_replay)
        self.on_change([self.algorithm, self.round], self._update_view)

    def _load_problem(self) -> None:
        load_data, self._description = self._presets[self.problem.value]
        self._X, self._y = load_data()
        self._fit_replay()

    def _fit_replay(self) -> None:
        self.replay = Replay(self._X, self._y, self.p.value, self.s.value, self.round.max)
        self._update_view()

    def _update_view(self) -> None:
        algorithm = self.algorithm.value
        self.p.disabled, self.s.disabled = algorithm == CLASSIC, algorithm != VOTE
        self.frame = frame = self.replay.at(self.round.value, algorithm)
        self.chart.show(build_round_plots(frame))
        summary = f"weighted error is ε = {frame.epsilon:.3f}, so its weight is α = {frame.alpha:.3f}."
        sentences = {
            CLASSIC: [f"Round {frame.round}, one stump on a full-size resample: its {summary}"],
            VOTE: [f"Round {frame.round}, p = {self.p.value}, s = {self.s.label}: the vote's {summary}"],
            NEWTON: [
                f"Round {frame.round}, p = {self.p.value}: the members' outputs are added, not voted on."
            ],
        }[algorithm]
        if frame.round < self.round.value:
            sentences.append("No later round beat chance, so boosting stopped here.")
        if self._description:
            sentences.append(self._description)
        if self.replay.is_projected:
            sentences.append(PROJECTION_NOTE)
        if len(frame.points) > MAX_POINTS:
            sentences.append(f"The dots are {MAX_POINTS} of {len(frame.points):,} training rows.")
        self.set_status(" ".join(sentences))
