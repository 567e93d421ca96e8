"""The results explorer."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from itertools import count
from pathlib import Path

import ipywidgets as w
import pandas as pd
from matplotlib.figure import Figure

from fewfit._validation import make_unknown_value_error
from fewfit.plots.names import format_metric_label
from fewfit.studies.comparison import Datasets, Strategies, compare, resolve_datasets, resolve_strategies
from fewfit.studies.result_store import ResultSet, find_results, read_results, split_result_sets
from fewfit.studies.runner import CancelledError
from fewfit.studies.settings import BUILT_IN_STRATEGIES, DEFAULT_STRATEGIES, STRATEGIES_BY_TASK, resolve_task
from fewfit.widgets.controls import RecomputeControls, StrategyToggles, create_control, create_row
from fewfit.widgets.dashboard import Dashboard
from fewfit.widgets.selection import Selection


class ResultsExplorer(Dashboard):
    """Explore a comparison's learning curves, AUCs, ranks and p-values by strategy and label count K.

    Parameters
    ----------
    curves : DataFrame, str or Path, optional
        A result of `compare`, or a file or directory of such results. By default, ten new runs on `datasets`
        if that is given, and otherwise the results in `out`, newest first, followed by the shipped results.
    datasets : {name: (X, y)} or list of str, optional
        The data sets of `curves`, for the Recompute button.
    strategies : list or {name: strategy}, optional
        Custom strategies, which are offered in addition to the built-in ones.
    out : str or Path, default="results"
        The output directory of the notebooks. Views are saved in its subdirectory `figures`.

    Attributes
    ----------
    study, dataset, metric, K : Widget
        The controls. Setting one's `value` updates the view.
    result_sets : {name: ResultSet}
        The options of `study`, including recomputed results.
    """

    def __init__(
        self,
        curves: pd.DataFrame | str | Path | None = None,
        datasets: Datasets = None,
        strategies: Strategies | None = None,
        *,
        out: str | Path = "results",
    ) -> None:
        super().__init__(height=345)
        custom_strategies = resolve_strategies(strategies) if strategies else {}
        self._strategies = {name: name for name in BUILT_IN_STRATEGIES} | custom_strategies
        self._out = Path(out).expanduser()
        data = resolve_datasets(datasets) if datasets else {}
        if curves is None and data:
            default_strategies = DEFAULT_STRATEGIES[resolve_task(None, data)]
            curves = compare(data, {name: name for name in default_strategies} | custom_strategies, runs=10)
        sources = {name: partial(data.__getitem__, name) for name in data}
        if isinstance(curves, pd.DataFrame):
            result_sets = split_result_sets(curves, "Yours", sources)
        elif (path := Path(curves or out).expanduser()).is_dir() or path == self._out:
            result_sets = find_results(path, sources)
        else:
            result_sets = read_results(path, sources)
        self.result_sets: dict[str, ResultSet] = {}
        for results in result_sets:
            self._add_result_set(results)
        self._recomputed_names: dict[object, str] = {}  # keys of result_sets, by recompute request

        self.study = create_control(w.Dropdown, "Results", 590, options=list(self.result_sets))
        self.overlay = create_control(w.Dropdown, "Overlay", 220, options=["nothing", *self.result_sets])
        self.study.layout.flex = self.overlay.layout.flex = "1 1 auto"
        self.dataset = create_control(w.Dropdown, "Data set", 200)
        self.metric = create_control(w.Dropdown, "Metric", 135)
        self.K = create_control(w.IntSlider, "K", 300)
        self._progress_time = 0.0
        self.save_button = create_control(
            w.Button, "Save view", 100, tooltip="The figure, tables, settings and new results"
        )
        result_strategies = [name for results in result_sets for name in results.strategies]
        self.toggles = StrategyToggles(dict.fromkeys([*self._strategies, *result_strategies]), ())
        self.recompute_controls = RecomputeControls()
        self.set_children(
            create_row(self.study, self.overlay),
            create_row(self.dataset, self.metric, self.K, self.save_button),
            self.toggles,
            self.chart,
            self.recompute_controls,
        )
        self._preferred_values: dict[w.ValueWidget, object] = {}  # restored when a set offers them
        self._load_results()
        self.on_change([self.study], self._load_results)
        for widget in (self.dataset, self.metric, self.K, *self.toggles.children):
            self.on_change([widget], partial(self._handle_change, widget))
        self.on_change([self.overlay], self._update_view)
        self.on_change([self.recompute_controls.start_button], self._start_recompute)
        self.on_change([self.save_button], self._handle_save)

    @property
    def results(self) -> ResultSet:
        """The selected result set."""
        return self.result_sets[self.study.value]

    @property
    def auc(self) -> pd.DataFrame:
        """The normalised AUCs of the selected strategies up to K."""
        return self.selection.summaries["A"].auc

    @property
    def ranks(self) -> pd.DataFrame:
        """The ranks of `auc`."""
        return self.selection.compute_ranks("A")

    @property
    def p(self) -> pd.DataFrame:
        """Dunn's p for each pair of the selected strategies, from the runs of the selected data set."""
        return self.selection.compute_p_values("A")

    @property
    def figure(self) -> Figure:
        """The displayed curves and AUCs, as a matplotlib figure."""
        return self.selection.create_figure()

    def select_results(self, dataset: str = "", shipped: bool = False) -> None:
        """Select the first result set that has `dataset`, and that data set.

        Parameters
        ----------
        dataset : str, optional
            The name of a data set. By default any result set matches.
        shipped : bool, default=False
            Whether the shipped results, of which the paper's study is the first, precede the user's.
        """
        names = sorted(self.result_sets, key=lambda name: shipped and not self.result_sets[name].is_shipped)
        names = [name for name in names if not dataset or dataset in self.result_sets[name].datasets]
        if not names:
            known = dict.fromkeys(name for results in self.result_sets.values() for name in results.datasets)
            raise make_unknown_value_error("data set", dataset, list(known))
        self._preferred_values.pop(self.dataset)
        self.study.value = names[0]
        self.dataset.value = self._preferred_values[self.dataset] = dataset or self.dataset.value

    def save(self) -> str:
        """Save the view's figure, tables and settings in `out`/figures, and any results not yet in a file.

        Returns
        -------
        str
            The prefix of the file names. It is new, so that no earlier view is overwritten.
        """
        names = (f"explorer_{number}" for number in count(1))
        name = next(name for name in names if not any(self._out.glob(f"figures/{name}_*")))
        self.selection.save(self._out, name, self.result_sets.values())
        return name

    def _handle_save(self) -> None:
        prefix = self._out / "figures" / self.save()
        self.set_status(f"Saved the figure, tables, settings and new results as {prefix}_*.")

    def _add_result_set(self, results: ResultSet) -> str:
        names = (results.name if number == 1 else f"{results.name} ({number})" for number in count(1))
        name = next(name for name in names if name not in self.result_sets)
        self.result_sets[name] = results
        return name

    def _load_results(self) -> None:
        results = self.results
        self.dataset.options = results.datasets
        self.metric.options = [(format_metric_label(metric), metric) for metric in results.metrics]
        longest_dataset = max(
            sorted(results.datasets, key=str), key=lambda name: results.mean_curves[name]["k"].max()
        )
        self._restore_value(self.dataset, results.datasets, longest_dataset)
        self._restore_value(self.metric, results.metrics, results.metrics[0])
        hidden = set(BUILT_IN_STRATEGIES) - {*STRATEGIES_BY_TASK[results.task], *results.strategies}
        for name, button in self.toggles.buttons.items():
            is_selected = self._preferred_values.get(button, name in results.strategies)
            button.value = is_selected and name not in hidden
            button.layout.display = "none" if name in hidden else None
        self.recompute_controls.load_settings(results)
        self._update_slider_range()

    def _restore_value(self, widget: w.Dropdown, options: list[str], default: str) -> None:
        preferred = self._preferred_values.setdefault(widget, default)
        widget.value = preferred if preferred in options else default

    def _handle_change(self, widget: w.ValueWidget) -> None:
        self._preferred_values[widget] = widget.value
        if widget is self.dataset:
            self._update_slider_range()
        else:
            self._update_view()

    def _update_slider_range(self) -> None:
        """Span this data set's K0 to the largest k of any data set, because the mean AUCs cover all."""
        min_k = self.results.mean_curves[self.dataset.value]["k"].min()
        max_k = max(means["k"].max() for means in self.results.mean_curves.values())
        with self.K.hold_trait_notifications():
            self.K.min, self.K.max, self.K.value = min_k, max_k, self._preferred_values.get(self.K, max_k)
        self._update_view()

    def _update_view(self) -> None:
        displayed = {"A": self.results}
        if self.overlay.value in self.result_sets:
            displayed["B"] = self.result_sets[self.overlay.value]
        self.study.description, self.overlay.description = (
            ("A", "B") if "B" in displayed else ("Results", "Overlay")
        )
        self.selection = Selection(
            displayed,
            tuple(self.toggles.selected),
            self.dataset.value,
            self.metric.value,
            self.K.value,
            self.toggles.palette,
        )
        self.chart.show(self.selection.build_tiles())
        self.set_status(self.selection.format_status())

    def _start_recompute(self) -> None:
        if self.recompute_controls.thread:
            return
        results, controls = self.results, self.recompute_controls
        all_datasets = list(dict.fromkeys([*results.sources, *results.datasets]))
        datasets = [self.dataset.value] if controls.scope.index == 0 else all_datasets
        strategies = {
            name: self._strategies[name] for name in self.toggles.selected if name in self._strategies
        }
        model, runs = controls.create_model(), controls.runs.value
        request = id(results.sources), *map(repr, (datasets, list(strategies), model, runs, results.protocol))
        compute = partial(
            results.recompute, datasets, strategies, model, runs, self._report_progress, controls.cancel_event
        )
        self.set_status("Recomputing…")
        controls.start_job(partial(self._run_recompute, request, compute, datasets))

    def _report_progress(self, completed: int, total: int) -> None:
        """Report once per percent or second, because Jupyter drops messages beyond 1,000 a second."""
        progress, percent = self.recompute_controls.progress, 100 * completed // total
        if completed == 0 or percent != progress.value or time.monotonic() > self._progress_time + 1:
            progress.value, self._progress_time = percent, time.monotonic()
            self.set_status(f"Recomputing: {completed:,} of {total:,} runs are done.")

    def _run_recompute(self, request: object, compute: Callable[[], ResultSet], datasets: list[str]) -> None:
        """Run in the background thread. `compute` runs outside the lock, so the controls stay responsive."""
        outcome: Future[ResultSet] = Future()
        try:
            outcome.set_result(
                self.result_sets[self._recomputed_names[request]]
                if request in self._recomputed_names
                else compute()
            )
        except CancelledError, KeyboardInterrupt:
            self.set_status("Cancelled. The results on screen are unchanged.")
            return
        except Exception as error:
            outcome.set_exception(error)
        with self.lock_action():
            results = outcome.result()
            if request not in self._recomputed_names:
                self._recomputed_names[request] = self._add_result_set(results)
            overlay_name = self.overlay.value
            self.study.options, self.overlay.options = list(self.result_sets), ["nothing", *self.result_sets]
            self.study.value, self.overlay.value = self._recomputed_names[request], overlay_name
            self._load_results()
            if missing := [name for name in datasets if name not in results.datasets]:
                self.set_status(f"{self.status} Skipped, as their data is unavailable: {', '.join(missing)}.")
