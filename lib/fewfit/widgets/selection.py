"""The explorer's selection, rendered as plots, status text, a matplotlib figure and files."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from fewfit.plots.browser.plot import Tile
from fewfit.plots.browser.results import (
    compute_y_axis,
    plot_learning_curves,
    plot_rankings,
    plot_significance,
)
from fewfit.plots.curves import plot_curves_and_auc
from fewfit.plots.names import format_settings, is_lower_better, split_name
from fewfit.plots.style import get_strategy_colours, label
from fewfit.report import Report
from fewfit.studies.metrics import ranks
from fewfit.studies.result_store import ResultSet, Summary
from fewfit.studies.settings import BUILT_IN_STRATEGIES
from fewfit.studies.significance import SIGNIFICANCE_LEVEL, dunn
from fewfit.tables.typeset import Direction


@dataclass
class Selection:
    """The values of the explorer's controls.

    `result_sets` has the key "A", and "B" for an overlay. Each is normalised by its random runs.
    """

    result_sets: Mapping[str, ResultSet]
    strategies: tuple[str, ...]
    dataset: str
    metric: str
    K: int
    toggle_palette: Mapping[str, str]

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """The summary of each set that has `dataset` and `metric` at `K`."""
        return {
            key: results.get_summary(self.strategies, self.metric, self.K)
            for key, results in self.result_sets.items()
            if self.metric in results.metrics
            and self.dataset in results.datasets
            and results.mean_curves[self.dataset]["k"].min() <= self.K
        }

    def compute_ranks(self, key: str) -> pd.DataFrame:
        """The ranks of the AUCs in `result_sets[key]`."""
        return ranks(self.summaries[key].auc, self.metric)

    def compute_p_values(self, key: str) -> pd.DataFrame:
        """Dunn's test on the runs of `dataset` alone, in `result_sets[key]`."""
        per_run = self.summaries[key].per_run
        return dunn(per_run if per_run.empty else per_run.loc[self.dataset])

    @cached_property
    def _means(self) -> dict[str, pd.DataFrame]:
        """The mean curves of the selected strategies on `dataset`, for each of `summaries`."""
        selected = [name for name in self._palette if split_name(name)[0] in self.strategies]
        means = {key: self.result_sets[key].mean_curves[self.dataset] for key in self.summaries}
        return {key: table[table["strategy"].isin(selected)] for key, table in means.items()}

    @cached_property
    def _palette(self) -> dict[str, str]:
        series = [name for results in self.result_sets.values() for name in results.qualified_strategies]
        return {
            name: self.toggle_palette.get(name, colour)
            for name, colour in get_strategy_colours(series).items()
        }

    def _format_prefix(self, key: str) -> str:
        return f"{key}: " if "B" in self.result_sets else ""

    def _format_differences(self, key: str) -> str:
        """The settings in which a set differs from the other displayed set, or else within its file."""
        results, settings = self.result_sets[key], [results.settings for results in self.result_sets.values()]
        names = results.varied_settings
        if "B" in self.result_sets:
            names = [
                name for name in settings[0] | settings[1] if settings[0].get(name) != settings[1].get(name)
            ]
        return format_settings({name: results.settings[name] for name in names if name in results.settings})

    def build_tiles(self) -> list[Tile]:
        """The curves, rankings and p-values."""
        rankings, significance = [], []
        for key, summary in self.summaries.items():
            prefix, p = self._format_prefix(key), self.compute_p_values(key)
            rankings.append(plot_rankings(summary.auc, self.dataset, self.metric, prefix))
            significance.append(plot_significance(p, self.dataset, SIGNIFICANCE_LEVEL, prefix))
        curves = plot_learning_curves(self._means, self.dataset, self.metric, self.K, self._palette)
        return [curves, tuple(rankings), tuple(significance)]

    def format_status(self) -> str:
        """The status text: the name of the results, how an overlay differs, and what is missing or hidden."""
        results, direction = self.result_sets["A"], "lower" if is_lower_better(self.metric) else "higher"
        sentences = [f"{results.name}.", f"AUCs up to K = {self.K}; {direction} is better."]
        if "B" in self.result_sets and any(differences := list(map(self._format_differences, "AB"))):
            sentences.append("A has {}; B has {}.".format(*(text or "the defaults" for text in differences)))
        if (max_k := results.mean_curves[self.dataset]["k"].max()) < self.K:
            sentences.append(f"The runs on {self.dataset} end at {max_k} labels.")
        if missing := [name for name in self.strategies if name not in results.strategies]:
            sentences.append(f"Not in these results: {', '.join(map(label, missing))}.")
            if set(missing) <= set(BUILT_IN_STRATEGIES):
                sentences.append("Recompute adds them.")
        if hidden := [name for name in results.strategies if name not in self.strategies]:
            sentences.append(f"Hidden: {', '.join(map(label, hidden))}.")
        sentences += dict.fromkeys(
            filter(None, (summary.error_message for summary in self.summaries.values()))
        )
        if "B" in self.result_sets and "B" not in self.summaries:
            sentences.append(f"B has no such curves for {self.dataset}.")
        return " ".join(sentences)

    def create_figure(self) -> Figure:
        """The curves and AUCs as a matplotlib figure, with the scale, colours and dashes of the screen."""
        aucs = {}
        for key, (auc, _, error_message) in self.summaries.items():
            if auc.empty:
                raise ValueError(error_message or "No strategy is selected; the figure needs at least one.")
            aucs[key] = pd.DataFrame([auc.loc[self.dataset], auc.mean()], [self.dataset, "mean"])
        means = {key: table[table["k"] <= self.K] for key, table in self._means.items()}
        captions = {key: self._format_prefix(key) + self.result_sets[key].name for key in aucs}
        y_axis = compute_y_axis(means, self.metric, self.K)
        return plot_curves_and_auc(means, aucs, self.metric, self._palette, y_axis, captions)

    def save(self, out: Path, name: str, all_sets: Iterable[ResultSet]) -> None:
        """Write the figure, tables, settings and any unsaved `all_sets` to `out`/figures/`name`_*."""
        report = Report(out, "simulated" if "simulated" in str(self.dataset) else "")
        report.figure(self.create_figure(), f"{name}_view")
        for key, summary in self.summaries.items():
            prefix = f"{name}_{key}" if "B" in self.result_sets else name
            p = pd.concat({self.dataset: self.compute_p_values(key)}, names=["dataset", "strategy"])
            tables = {"auc": summary.auc, "ranks": self.compute_ranks(key), "dunn": p}
            best: dict[str, Direction] = {
                "auc": "min" if is_lower_better(self.metric) else "max",
                "ranks": "min",
            }
            for suffix, table in tables.items():
                if differences := self._format_differences(key):
                    table = pd.concat({differences: table}, names=["settings"])
                report.table(table, f"{prefix}_{suffix}", best.get(suffix))
        for number, results in enumerate([results for results in all_sets if not results.file], 1):
            results.write(report.folder / f"{name}_curves_{number}.parquet")
        set_metadata = {
            key: {"name": results.name, "file": results.file and results.file.name, **results.settings}
            for key, results in self.result_sets.items()
        }
        view = {"strategies": self.strategies, "dataset": self.dataset, "metric": self.metric, "K": self.K}
        report.record(name, {}, results=set_metadata, **view)
