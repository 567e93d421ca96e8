"""Controls and groups of controls, sized so that a row of them wraps."""

import re
from collections.abc import Callable, Iterable
from html import escape
from threading import Event, Thread

import ipywidgets as w
lazy from sklearn.ensemble import RandomForestRegressor

from fewfit.active.ridge import PaperRidge
from fewfit.plots.style import format_model_label, get_strategy_colours, label
from fewfit.report import model_from
from fewfit.studies.result_store import ResultSet

MODEL_OPTIONS = [("ridge", "ridge"), ("Gaussian process", "auto")]
CLASSIFIER_OPTIONS = [  # each value is an argument of `model_from`
    ("AutoClassifier", "auto"),
    ("LogisticRegression", "sklearn.linear_model:LogisticRegression"),
    ("booster", "fewfit:ConcurrentAdaBoostClassifier"),
]
_FOREST = "random forest"
_RECOMPUTE_MODEL_OPTIONS = [*MODEL_OPTIONS, (_FOREST, _FOREST)]
_RIDGE_PATTERN = re.compile(r"ridge(?: \(λ = (.+)\))?")
_ROW_LAYOUT = {"flex_flow": "row wrap", "align_items": "center"}


def escape_html(value: object) -> str:
    """Escape `value` for HTML. The spans prevent MathJax from matching its delimiters."""
    return escape(str(value)).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def create_row(*children: w.Widget) -> w.HBox:
    """A horizontal box that wraps in a narrow window."""
    return w.HBox(children, layout=_ROW_LAYOUT)


def create_control[Control: w.Widget](
    widget_class: type[Control], description: str, width: int, **options: object
) -> Control:
    """A control `width` pixels wide, including its `description`, which is never truncated."""
    layout = {"width": f"{width}px", "max_width": "100%", "margin": "2px 10px 2px 0"}
    if widget_class is not w.Button:
        options["style"] = {"description_width": "initial"}
    return widget_class(description=description, layout=layout, **options)


class StrategyToggles(w.HBox):
    """A toggle button for each of `strategies`, underlined in its colour and initially on if `selected`."""

    def __init__(self, strategies: Iterable[str], selected: Iterable[str]) -> None:
        selected = set(selected)
        layout = {"width": "auto", "min_width": "56px", "margin": "2px 4px 2px 0"}
        self.palette = get_strategy_colours(strategies)
        self.buttons = {
            name: w.ToggleButton(
                name in selected,
                description=label(name),
                layout=layout | {"border_bottom": f"4px solid {colour}"},
            ).add_class("fewfit-toggle")
            for name, colour in self.palette.items()
        }
        super().__init__(list(self.buttons.values()), layout={"flex_flow": "row wrap"})

    @property
    def selected(self) -> list[str]:
        """The strategies whose buttons are on."""
        return [name for name, button in self.buttons.items() if button.value]


class RecomputeControls(w.HBox):
    """The explorer's settings for rerunning a comparison, and the `thread` that runs it (None when idle)."""

    def __init__(self) -> None:
        self.model = create_control(w.Dropdown, "Model", 195, options=_RECOMPUTE_MODEL_OPTIONS)
        self.penalty = create_control(w.BoundedFloatText, "λ", 90, value=0.01, min=0, max=1e6, step=0.01)
        self.runs = create_control(w.BoundedIntText, "Runs", 105, value=10, min=1, max=100_000)
        self.scope = create_control(w.Dropdown, "on", 140, options=["this data set", "all data sets"])
        self.start_button = create_control(w.Button, "Recompute", 100, button_style="primary")
        self.cancel_button = create_control(w.Button, "Cancel", 70, disabled=True)
        self.progress = w.IntProgress(layout={"width": "60px", "visibility": "hidden"})
        settings = [self.model, self.penalty, self.runs, self.scope]
        super().__init__(
            [*settings, self.start_button, self.cancel_button, self.progress], layout=_ROW_LAYOUT
        )
        self.thread: Thread | None = None
        self.cancel_event = Event()
        w.dlink((self.model, "value"), (self.penalty, "disabled"), lambda model: model != "ridge")
        self.cancel_button.on_click(lambda _: self.cancel_event.set())

    def load_settings(self, results: ResultSet) -> None:
        """Set the model, penalty and run count to those of `results`."""
        self._options = CLASSIFIER_OPTIONS if results.task == "classification" else _RECOMPUTE_MODEL_OPTIONS
        models, options = results.models, self._options
        model = " and ".join(map(format_model_label, models)) if len(models) > 1 else models[0]
        if match := _RIDGE_PATTERN.fullmatch(model):
            model, self.penalty.value = "ridge", float(match[1] or PaperRidge().penalty)
        model = dict(options).get(model, model)
        self.model.options = options if model in dict(options).values() else [*options, (model, model)]
        self.model.value, self.runs.value = model, results.run_count

    def create_model(self) -> object:
        """The `model` argument of `compare` for the current settings."""
        if self.model.value == "ridge":
            return PaperRidge(self.penalty.value)
        if self.model.value == _FOREST:
            return {_FOREST: RandomForestRegressor(20)}
        if self.model.value in dict(self._options).values():
            return model_from(self.model.value)
        labels = ", ".join(dict(self._options))
        raise ValueError(f"Choose a model to recompute with: {labels}; got {self.model.value!r}.")

    def start_job(self, job: Callable[[], None]) -> None:
        """Run `job`, which should poll `cancel_event`, in `thread`. The buttons are reset when it exits."""

        def run_job() -> None:
            try:
                job()
            finally:
                self._set_running(False)
                self.thread = None

        self.cancel_event.clear()
        self._set_running(True)
        self.thread = Thread(target=run_job, daemon=True)
        self.thread.start()

    def _set_running(self, is_running: bool) -> None:
        self.start_button.disabled, self.cancel_button.disabled = is_running, not is_running
        self.progress.value, self.progress.layout.visibility = 0, "visible" if is_running else "hidden"
