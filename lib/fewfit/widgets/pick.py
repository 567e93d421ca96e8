"""The widget that compares the queries of several strategies."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as w
from numpy.typing import ArrayLike

from fewfit._validation import validate_integer
from fewfit.data.datasets import load_dataset
from fewfit.plots.browser.plot import Plot
from fewfit.plots.browser.queries import plot_decision_regions, plot_error_curves, plot_fit, plot_queries
from fewfit.plots.picks import MAX_MARKERS
from fewfit.plots.style import label
from fewfit.report import model_from
from fewfit.studies.comparison import Strategies, resolve_strategies
from fewfit.studies.settings import STRATEGIES_BY_TASK, resolve_task
from fewfit.studies.toys import CLASS_TOYS, TOYS, Toy, Walk, error_curves, toy
from fewfit.widgets.controls import (
    CLASSIFIER_OPTIONS,
    MODEL_OPTIONS,
    StrategyToggles,
    create_control,
    create_row,
)
from fewfit.widgets.dashboard import Dashboard

PROJECTION_NOTE = "Drawn on two principal components; the strategies see every feature."


def get_problem_loaders(X: Any, y: Any, task: str = "regression") -> dict[str, Callable[[], Toy]]:
    """A loader for each option of the problem dropdown: `X` and `y` if given, and otherwise the presets."""
    create_problem = partial(Toy, model="ridge" if task == "regression" else "auto", task=task)
    if X is None:
        toys, datasets = (TOYS, ["auto_mpg", "concrete"]) if task == "regression" else (CLASS_TOYS, ["iris"])
        presets: dict[str, Callable[[], Toy]] = {f"{name} (generated)": partial(toy, name) for name in toys}
        for name in datasets:
            presets[f"{name} (real)"] = partial(create_problem, *load_dataset(name))
        return presets
    if y is None:
        raise ValueError("y is required when X is given; got y=None.")
    return {"your data": partial(create_problem, X, y)}


class WatchItPick(Dashboard):
    """Step through each strategy's queries, above the model fitted to them.

    Queried rows are numbered, and the other rows are shaded by their score.

    Parameters
    ----------
    X : array or DataFrame, optional
        The feature matrix of the pool. By default, a dropdown offers preset problems.
    y : array, optional
        The label of each row of `X`. Required with `X`.
    strategies : list or {name: strategy}, default=("gsx", "gsy", "igs")
        The strategies that are initially displayed: built-in names or score functions.
    budget : int, default=30
        The maximum number of queries, and of the K slider.
    task : "regression" or "classification", optional
        Inferred from `y` as in `compare`. For classification, the fit is drawn as its decision regions.
    """

    def __init__(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        strategies: Strategies = ("gsx", "gsy", "igs"),
        budget: int = 30,
        task: str | None = None,
    ) -> None:
        super().__init__(height=410)
        selected, task = resolve_strategies(strategies), resolve_task(task, {} if y is None else {"": (X, y)})
        self._strategies = {name: name for name in STRATEGIES_BY_TASK[task]} | selected
        self._problems, self._budget = get_problem_loaders(X, y, task), validate_integer("budget", budget, 1)
        models, width = (MODEL_OPTIONS, 140) if task == "regression" else (CLASSIFIER_OPTIONS, 175)
        self.problem = create_control(w.Dropdown, "Problem", 410 - width, options=list(self._problems))
        self.model = create_control(w.Dropdown, "Model", width, options=models)
        self.K = create_control(w.IntSlider, "K", 250, value=12, max=budget)
        self.step_button = create_control(w.Button, "Step", 60)
        self.play = w.Play(interval=600, max=budget, show_repeat=False, layout={"width": "80px"})
        for name in ("value", "max"):
            w.jslink((self.K, name), (self.play, name))
        self.toggles = StrategyToggles(self._strategies, selected)
        self.set_children(
            create_row(self.problem, self.model, self.K, self.step_button, self.play),
            self.toggles,
            self.chart,
        )
        self._load_problem()
        self.on_change([self.problem], self._load_problem)
        self.on_change([self.model], self._reset_walks)
        self.on_change([self.K, *self.toggles.children], self._update_view)
        self.on_change([self.step_button], self._advance_slider)

    def _load_problem(self) -> None:
        self._toy = self._problems[self.problem.value]()
        self.model.value = self._toy.model
        self._reset_walks()

    def _reset_walks(self) -> None:
        self.walks = {"gsx": Walk(self._toy, self._strategies["gsx"], model_from(self.model.value))}
        self.K.max = min(self._budget, len(self.walks["gsx"].y))
        self._update_view()

    def _advance_slider(self) -> None:
        self.K.value += 1
        self._update_view()

    def _update_view(self) -> None:
        K, palette = self.K.value, self.toggles.palette
        for name in self.toggles.selected:
            if name not in self.walks:
                self.walks[name] = Walk(self._toy, self._strategies[name], model_from(self.model.value))
        walks = {name: self.walks[name] for name in self.toggles.selected}
        self.states = {name: walk.at(K) for name, walk in walks.items()}
        errors = error_curves(walks, K).rename(columns={"rmse": self.walks["gsx"].metric})  # if no walk is on
        self.chart.show([*map(self._plot_walk, walks), plot_error_curves(errors, palette, self.K.max)])
        self.set_status(f"{K} measured. " + (self._format_notes(walks) if walks else "Switch on a strategy."))

    def _plot_walk(self, name: str) -> tuple[Plot, Plot]:
        walk, state, K = self.walks[name], self.states[name], self.K.value
        pool_plot = plot_queries(state, name, self.toggles.palette[name], walk.errors.get(K))
        if walk.classes is None:
            return pool_plot, plot_fit(pool_plot, state)
        return pool_plot, plot_decision_regions(pool_plot, walk.classes, partial(walk.predict_grid, K))

    def _format_notes(self, walks: dict[str, Walk]) -> str:
        first = next(iter(walks.values()))
        sentences = [self._toy.description, "Strong dots score high."]
        labels_by_initial_queries = defaultdict(list)
        for name, walk in walks.items():
            labels_by_initial_queries[tuple(walk.picks(walk.K0))].append(label(name))
        groups = [", ".join(names) for names in labels_by_initial_queries.values() if len(names) > 1]
        if groups and first.K0 > 1:
            sentences.append(f"These share their first K0 = {first.K0} picks: {'; '.join(groups)}.")
        if first.is_projected:
            sentences += [PROJECTION_NOTE, "The regions lie on that plane." * (first.classes is not None)]
        if len(first.y) > MAX_MARKERS:
            sentences.append(f"The dots are a sample of the {len(first.y):,} rows.")
        return " ".join(filter(None, sentences))
