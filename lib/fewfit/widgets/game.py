"""The widget in which a student selects the queries."""

import ipywidgets as w
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fewfit._validation import validate_integer
from fewfit.plots.browser.queries import plot_error_curves, plot_game_board
from fewfit.plots.style import get_strategy_colours, label
from fewfit.studies.toys import Toy, Walk, error_curves
from fewfit.widgets.controls import MODEL_OPTIONS, create_control, create_row
from fewfit.widgets.dashboard import Dashboard, Datum
from fewfit.widgets.pick import PROJECTION_NOTE, get_problem_loaders

MAX_POOL_SIZE = 400  # a larger pool is subsampled, because its marks would overlap
PLAYER, BASELINES = "You", ("igs", "random")


def format_outcome(errors: dict[str, float]) -> str:
    """Name the player with the lowest RMSE. Errors equal to three significant digits are a draw."""
    rounded = {name: float(f"{error:.3g}") for name, error in errors.items()}
    best_names = [label(name) for name, error in rounded.items() if error == min(rounded.values())]
    if len(best_names) > 1:
        return f"A draw: {' and '.join(best_names)}."
    if best_names == [PLAYER]:
        return "You win!"
    higher_error_names = [label(name) for name, error in rounded.items() if error > rounded[PLAYER]]
    return f"{best_names[0]} wins." + (f" You beat {higher_error_names[0]}." if higher_error_names else "")


class BeatTheAlgorithm(Dashboard):
    """Click rows to query them, and compare the resulting RMSE with those of iGS and random sampling.

    Parameters
    ----------
    X : array or DataFrame, optional
        The feature matrix of the pool. By default, a dropdown offers preset problems.
    y : array, optional
        The label of each row of `X`. Required with `X`.
    budget : int, default=15
        The number of queries in a game. It is capped at half of the pool size.
    """

    def __init__(self, X: ArrayLike | None = None, y: ArrayLike | None = None, budget: int = 15) -> None:
        super().__init__(height=430)
        self._problems, self._max_budget = get_problem_loaders(X, y), validate_integer("budget", budget, 1)
        self.problem = create_control(w.Dropdown, "Problem", 280, options=list(self._problems))
        self.model = create_control(w.Dropdown, "Model", 140, options=MODEL_OPTIONS)
        if X is None:  # the first preset is linear, so any three queries would fit it
            self.problem.value = "irrelevant feature (generated)"
        self.undo_button = create_control(w.Button, "Undo", 70)
        self.restart_button = create_control(w.Button, "Start again", 100)
        self.set_children(
            create_row(self.problem, self.model, self.undo_button, self.restart_button), self.chart
        )
        self._load_problem()
        self.on_change([self.problem], self._load_problem)
        self.on_change([self.model], self._apply_model)
        self.on_change([self.restart_button], lambda: self._replay_queries([]))
        self.on_change([self.undo_button], lambda: self._replay_queries(self.queries[:-1]))
        self.on_mark_click(self._query_row)

    @property
    def queries(self) -> list[int]:
        """The positions of the rows that the player has queried."""
        return list(self.walks[PLAYER].learner.pool.labelled)

    def _load_problem(self) -> None:
        problem = self._problems[self.problem.value]()
        labels = Walk(problem, "random").y
        rows = np.sort(np.random.default_rng(0).permutation(len(labels))[:MAX_POOL_SIZE])
        self._toy = Toy(pd.DataFrame(problem.X).take(rows), labels[rows])
        self._subsample_note = (
            f"These are {len(rows)} of the {len(labels):,} rows." if len(rows) < len(labels) else ""
        )
        self.budget = min(self._max_budget, max(len(rows) // 2, 1))
        self.model.value = problem.model
        self.walks = {name: Walk(self._toy, name, self.model.value) for name in BASELINES}
        self._replay_queries([])

    def _apply_model(self) -> None:
        self.walks |= {name: Walk(self._toy, name, self.model.value) for name in BASELINES}
        self._replay_queries(self.queries)

    def _replay_queries(self, queries: list[int]) -> None:
        self.walks[PLAYER] = Walk(self._toy, "random", self.model.value)
        for position in queries:
            self.walks[PLAYER].label_row(position)
        self._update_view()

    def _query_row(self, datum: Datum) -> None:
        if "position" not in datum or len(self.queries) == self.budget:
            return
        if datum["position"] in self.queries:
            self.set_status(f"That row is already measured, so no pick was spent. {self._format_status()}")
        else:
            self.walks[PLAYER].label_row(datum["position"])
            self._update_view()

    def _update_view(self) -> None:
        k, palette = len(self.queries), get_strategy_colours([PLAYER, *BASELINES])
        errors = plot_error_curves(error_curves(self.walks, k), palette, self.budget, show_legend=True)
        self.chart.show([plot_game_board(self.walks[PLAYER].at(k)), errors])
        self.set_status(self._format_status())

    def _format_status(self) -> str:
        k, player = len(self.queries), self.walks[PLAYER]
        if not k:
            budget_text = f"{self.budget} picks" if self.budget > 1 else "one pick"
            rules = f"You have {budget_text}. The lowest error over the whole pool wins."
            return " ".join(
                filter(None, [rules, PROJECTION_NOTE * player.is_projected, self._subsample_note])
            )
        errors = {name: self.walks[name].errors[k] for name in (PLAYER, *BASELINES)}
        scores = ", ".join(f"{label(name)} {error:.3g}" for name, error in errors.items())
        latest = f"Pick {k} of {self.budget} measured {player.y[self.queries[-1]]:.3g}. RMSE: {scores}."
        return f"{latest} {format_outcome(errors)}" if k == self.budget else latest
