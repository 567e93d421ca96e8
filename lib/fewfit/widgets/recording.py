"""Record a widget's view for every value of its controls, for cli/player.js to replay with no kernel."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import ipywidgets as w

from fewfit.plots.browser.plot import ViewSerializer
from fewfit.plots.style import label
from fewfit.widgets.boost import WatchItBoost
from fewfit.widgets.controls import StrategyToggles
from fewfit.widgets.dashboard import Dashboard
from fewfit.widgets.explorer import ResultsExplorer
from fewfit.widgets.pick import WatchItPick

type Recording = dict[str, Any]


class _Recorder:
    """Records a tree: a level for each dropdown, and at each leaf a view for every value of the slider."""

    def __init__(self, widget: Dashboard, dropdowns: Sequence[w.Dropdown], slider: w.IntSlider) -> None:
        self.widget, self.dropdowns, self.slider = widget, dropdowns, slider
        self.serializer = ViewSerializer()
        self.initial_state = {
            "labels": [control.description for control in (*dropdowns, slider)],
            "selected": [dropdown.label for dropdown in dropdowns],
            "value": slider.value,
            "height": widget.chart.height,
            "name": widget.chart.name,
            "toggles": [],
        }

    def record_toggles(self, toggles: StrategyToggles, strategies: Iterable[str]) -> None:
        """Record the toggles of `strategies`, in their current state."""
        self.initial_state["toggles"] = [
            {
                "strategy": name,
                "label": label(name),
                "colour": toggles.palette[name],
                "on": name in toggles.selected,
            }
            for name in strategies
        ]

    def record_branch(self, level: int, index: int) -> list[Any]:
        """Select one option of a dropdown, and return [label, subtree]."""
        self.dropdowns[level].index = index
        return [self.dropdowns[level].label, self.record_tree(level + 1)]

    def record_tree(self, level: int = 0) -> list[Any]:
        if level < len(self.dropdowns):
            return [self.record_branch(level, index) for index in range(len(self.dropdowns[level].options))]
        return [self._record_view(value) for value in range(self.slider.min, self.slider.max + 1)]

    def _record_view(self, value: int) -> dict[str, Any]:
        self.slider.value = value
        if self.widget.error:
            raise self.widget.error
        return {
            "value": value,
            "status": self.widget.status,
            "tiles": self.serializer.serialize(self.widget.chart.tiles),
        }

    def build_recording(self, tree: list[Any], note: str) -> Recording:
        return self.initial_state | {"tree": tree, "note": note, "pieces": self.serializer.pieces}


def _select_strategies(widget: WatchItPick | ResultsExplorer, strategies: Sequence[str]) -> None:
    for name, button in widget.toggles.buttons.items():
        button.value = name in strategies


def record_queries(task: str = "regression") -> Recording:
    """Record `WatchItPick`: every preset and strategy of `task`, up to 15 queries."""
    widget = WatchItPick(budget=15, task=task)
    recorder = _Recorder(widget, [widget.problem], widget.K)
    recorder.record_toggles(widget.toggles, widget.toggles.buttons)
    _select_strategies(widget, list(widget.toggles.buttons))
    return recorder.build_recording(recorder.record_tree(), "In JupyterLab you can also change the model.")


def record_boosting() -> Recording:
    """Record `WatchItBoost`: every preset, algorithm and round, at the default p and s."""
    widget = WatchItBoost()
    recorder = _Recorder(widget, [widget.problem, widget.algorithm], widget.round)
    return recorder.build_recording(recorder.record_tree(), "In JupyterLab you can also change p and s.")


def record_results(out: Path) -> Recording:
    """Record `ResultsExplorer`: every data set, metric and K in `out`, or else in the shipped results.

    On the page, ranks follow the toggles, and each p-value is from its data set's test of all strategies.
    """
    widget = ResultsExplorer(out=out)
    sets = dict(enumerate(widget.result_sets.values()))
    sets = {index: results for index, results in sets.items() if not results.is_shipped} or sets
    recorder = _Recorder(widget, [widget.study, widget.dataset, widget.metric], widget.K)
    strategies = list(dict.fromkeys(name for results in sets.values() for name in results.strategies))
    _select_strategies(widget, strategies)
    recorder.record_toggles(widget.toggles, strategies)
    tree = []
    for index, results in sets.items():
        widget.study.index = index
        _select_strategies(widget, results.strategies)
        tree.append(recorder.record_branch(0, index))
    return recorder.build_recording(
        tree, "In JupyterLab you can also recompute and overlay results, and p follows the toggles."
    )
