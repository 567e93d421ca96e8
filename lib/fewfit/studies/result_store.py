"""Saved learning curves, shipped or the user's: loading, truncation at a budget K, and recomputation."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from inspect import signature
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import pandas as pd
import pyarrow.parquet

from fewfit._files import get_resource_directory, write_atomically
from fewfit.active.registry import STRATEGIES
from fewfit.data.datasets import GREEDY_DATASETS, load_dataset
from fewfit.data.download import DataUnavailableError
from fewfit.plots.names import SETTING_LABELS, format_settings, split_name
from fewfit.plots.style import format_model_label
from fewfit.studies import metrics
from fewfit.studies.comparison import LabelledData, compare
from fewfit.studies.metrics import BASELINE, KEY_COLUMNS
from fewfit.studies.runner import Progress

PROTOCOL_DEFAULTS = {  # the settings that `recompute` passes to `compare`
    name: parameter.default
    for name, parameter in signature(compare).parameters.items()
    if name in SETTING_LABELS and name != "model"
}
_NOTEBOOKS = {  # by the prefix of a shipped file's name
    "greedy": "02",
    "greedy_eeg": "03",
    "extension": "05",
    "best": "08",
    "own": "09",
    "sensitivity": "10",
    "classification": "11",
    "transfer": "12",
}

type Sources = Mapping[str, Callable[[], LabelledData]]  # data set name -> loader of (X, y)


class Summary(NamedTuple):
    """Normalised AUCs at one K, per data set and per run. If both are empty, `error_message` says why."""

    auc: pd.DataFrame
    per_run: pd.DataFrame
    error_message: str = ""


@dataclass(eq=False)
class ResultSet:
    """The curves of one comparison, with what is needed to recompute them."""

    curves: pd.DataFrame
    origin: str  # the prefix of `name`, such as "Recomputed"
    sources: Sources = field(default_factory=dict)  # may include data sets that `curves` lacks
    recorded_settings: Mapping[str, Any] = field(default_factory=dict)  # used where `curves` has no column
    file: Path | None = None  # None until the curves are saved
    varied_settings: Sequence[str] = ()  # those that differ between the sets of one file or DataFrame

    def __post_init__(self) -> None:
        self.models: list[str] = list(self.curves["model"].unique())
        self.datasets: list[str] = list(self.curves["dataset"].unique())
        self.strategies: list[str] = list(self.curves["strategy"].unique())
        self.metrics = [name for name in metrics.list_metrics(self.curves) if self.curves[name].notna().any()]
        (self._columns,) = metrics.list_unique_rows(self.curves.head(1)[metrics.list_settings(self.curves)])
        self.task = self._columns.get("task") or "regression"
        self.is_shipped = self.origin.startswith("Shipped")
        self.run_count = self.curves["run"].nunique()
        self.get_summary = lru_cache(512)(self._compute_summary)

    @cached_property
    def protocol(self) -> dict[str, Any]:
        """The recorded arguments of `compare`, other than the model."""
        recorded = {**self.recorded_settings, **self._columns}
        for name in ("goal", "random_state"):  # a goal, and a seed beyond 64 bits, are stored as JSON text
            if isinstance(self._columns.get(name), str):
                recorded[name] = json.loads(self._columns[name])
        # Curves without `initial` predate it, and custom strategies then selected their own initial sets.
        if not recorded.get("initial") and not set(self.strategies) <= set(STRATEGIES):
            recorded["initial"] = "own"
        return {name: recorded[name] for name in PROTOCOL_DEFAULTS if recorded.get(name) is not None}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every setting, for display. None is a default or an unrecorded value."""
        swept = {name: value for name, value in self._columns.items() if name not in SETTING_LABELS}
        models = [
            {"ridge": "ridge (λ = 0.01)"}.get(model, format_model_label(model)) for model in self.models
        ]
        defaults = {"model": " and ".join(models), **PROTOCOL_DEFAULTS, "evaluate": None}
        return defaults | self.protocol | swept

    @property
    def name(self) -> str:
        """The origin, data sets, model, evaluation, other varied or non-default settings, and run count."""
        data = self.datasets[0] if len(self.datasets) == 1 else f"{len(self.datasets)} data sets"
        if len(self.datasets) > 1 and all("simulated" in str(name) for name in self.datasets):
            data = f"{len(self.datasets)} simulated drivers"
        names = ["model", "goal" if self.settings["goal"] else "evaluate", *self.varied_settings]
        names += [name for name, value in self.protocol.items() if value != PROTOCOL_DEFAULTS[name]]
        settings = format_settings({name: self.settings[name] for name in names if name in self.settings})
        return f"{self.origin}: {data}, {settings}, {self.run_count} run{'s' * (self.run_count > 1)}"

    @cached_property
    def mean_curves(self) -> dict[str, pd.DataFrame]:
        """The `mean_curves` of each data set."""
        return dict(iter(metrics.mean_curves(self._qualified_curves).groupby("dataset", observed=True)))

    @cached_property
    def qualified_strategies(self) -> list[str]:
        """The strategy names, qualified by model if there are several models."""
        return list(self._qualified_curves["strategy"].unique())

    @cached_property
    def _qualified_curves(self) -> pd.DataFrame:
        dtypes = {"dataset": "category", "strategy": "category"} | dict.fromkeys(self.metrics, "float")
        return metrics.qualify_strategy_names(self.curves)[0].astype(dtypes)

    @cached_property
    def _cumulative_curves(self) -> pd.DataFrame:
        """The curves with each metric summed up to k, and each data set's largest k as `max_k`."""
        curves = self._qualified_curves.sort_values("k", kind="stable")
        sums = curves.groupby(["dataset", "strategy", "run"], observed=True)[self.metrics].cumsum()
        max_k = curves.groupby("dataset", observed=True)["k"].transform("max")
        return curves.assign(**sums, max_k=max_k).sort_index()

    def _compute_summary(self, strategies: tuple[str, ...], metric: str, K: int) -> Summary:
        """Summarise the curves truncated at `K`. Data sets with K0 > `K` are left out."""
        cumulative = self._cumulative_curves
        is_endpoint = cumulative["k"].to_numpy() == cumulative["max_k"].to_numpy().clip(max=K)
        try:  # normalise before `strategies` can exclude the baseline
            per_run = metrics.run_aucs(cumulative[is_endpoint], metric)
        except ValueError as error:  # the baseline's AUC can be 0 at a small K
            return Summary(pd.DataFrame(), pd.DataFrame(), str(error))
        per_run = per_run[[name for name in per_run.columns if split_name(name)[0] in strategies]]
        return Summary(metrics.aggregate_runs(per_run), per_run)

    def write(self, file: Path) -> None:
        """Save the unrounded curves and their settings as Parquet, for `read_results`."""
        curves = self.curves.reset_index(drop=True)
        built_in = [
            name for name, source in self.sources.items() if getattr(source, "func", None) is load_dataset
        ]
        curves.attrs = {"settings": {"built_in": built_in, **self.protocol}}
        write_atomically(file, curves.to_parquet())
        self.file = file

    def recompute(
        self,
        datasets: Sequence[str],
        strategies: Mapping[str, object],
        model: object,
        runs: int,
        progress: Progress = False,
        cancel: Event | None = None,
    ) -> ResultSet:
        """Call `compare` with this protocol on the available `datasets`. The baseline is always included."""
        if {"regret", "hypervolume"} & set(self.metrics) and not self.protocol.get("goal"):
            raise ValueError("These results have no recorded goal. Recompute them with compare(goal=...).")
        if "sources" in self.protocol:
            raise ValueError("Curves do not hold their sources. Recompute them with compare(sources=...).")
        data, error_messages = {}, []
        for name in datasets:
            if name not in self.sources:
                error_messages.append(
                    f"These results do not say what data {name} was. To recompute it, open them with "
                    f"ResultsExplorer(curves, datasets={{{name!r}: (X, y)}})."
                )
                continue
            try:
                data[name] = self.sources[name]()
            except DataUnavailableError as error:
                error_messages.append(str(error))
        if not data:
            raise ValueError(error_messages[0])
        options = {"model": model, "progress": progress, "cancel": cancel, **self.protocol}
        curves = compare(data, {BASELINE: BASELINE, **strategies}, runs, **options)
        return replace(self, curves=curves, origin="Recomputed", file=None)


def _has_baseline(curves: pd.DataFrame) -> bool:
    return bool((curves["strategy"] == BASELINE).any())


def _make_built_in_sources(names: Iterable[str]) -> dict[str, Callable[[], LabelledData]]:
    return {name: partial(load_dataset, name) for name in names}


def split_result_sets(
    curves: pd.DataFrame, origin: str, sources: Sources | None = None, file: Path | None = None
) -> list[ResultSet]:
    """Validate `curves` and split them by settings. Models stay together if any has no baseline."""
    if missing_columns := [column for column in KEY_COLUMNS if column not in curves]:
        raise ValueError(f"curves must be a result of compare; it has no column {missing_columns[0]!r}.")
    if not _has_baseline(curves):
        raise ValueError(f"curves must include the strategy {BASELINE!r}, by which AUCs are normalised.")
    settings = curves.attrs.get("settings", {})
    sources = _make_built_in_sources(settings.get("built_in", [])) | dict(sources or {})
    curves = curves.reset_index(drop=True)
    curves.attrs = {}  # pandas deep-copies attrs in every operation
    model = settings["model"] if isinstance(settings.get("model"), str) else "model not recorded"
    curves["model"] = curves["model"].fillna(model) if "model" in curves else model
    varied, groups = metrics.list_varying_settings(curves), []
    for group in metrics.split_by_settings(
        curves, [name for name in varied if name not in ("model", "penalty")]
    ):
        by_model = metrics.split_by_settings(group, [name for name in varied if name in ("model", "penalty")])
        groups += by_model if all(map(_has_baseline, by_model)) else [group]
    return [ResultSet(group, origin, sources, settings, file, varied) for group in groups]


def _load_eeg_features(file: Path, dataset: str) -> LabelledData:
    table = pd.read_parquet(file, filters=[("dataset", "=", dataset)]).drop(columns="dataset")
    return table.drop(columns="drowsiness"), table["drowsiness"]


def read_results(file: Path, sources: Sources | None = None) -> list[ResultSet]:
    """Read curves from Parquet or CSV. The source of *_eeg_curves is the adjacent *_eeg_features file."""
    if not file.is_file():
        raise ValueError(f"There is no file {file}.")
    if file.suffix == ".csv":
        curves = pd.read_csv(file, converters=dict.fromkeys(["dataset", "strategy", "model"], str))
    else:
        curves = pd.read_parquet(file)
    with suppress(OSError, ValueError, KeyError, TypeError):  # NAME_record.json is optional
        record = json.loads(file.with_name(f"{file.stem.replace('_curves', '_record')}.json").read_bytes())
        curves.attrs["settings"] = record["settings"] | curves.attrs.get("settings", {})
    names = list(curves["dataset"].unique()) if "dataset" in curves else []
    file_sources = {name: source for name, source in (sources or {}).items() if name in names}
    features_file = file.with_name(file.name.replace("_eeg_curves", "_eeg_features"))
    if features_file != file and features_file.is_file():
        file_sources |= {name: partial(_load_eeg_features, features_file, name) for name in names}
    if file.resolve().parent != get_resource_directory("figures").resolve():
        return split_result_sets(curves, f"Your {file.stem}", file_sources, file)
    file_sources |= _make_built_in_sources(name for name in names if name in GREEDY_DATASETS)
    return split_result_sets(curves, _format_shipped_origin(file), file_sources, file)


def _format_shipped_origin(file: Path) -> str:
    number = _NOTEBOOKS.get(file.stem.partition("_curves")[0])
    return f"Shipped (notebook {number})" if number else f"Shipped, {file.stem}"


def _contains_curves(file: Path) -> bool:
    try:
        has_columns = set(KEY_COLUMNS) <= set(pyarrow.parquet.read_schema(file).names)
        return has_columns and _has_baseline(pd.read_parquet(file, columns=["strategy"]))
    except OSError, ValueError:  # not a readable Parquet file
        return False


def find_results(output_directory: Path, sources: Sources | None = None) -> list[ResultSet]:
    """Read the curves in `output_directory` and its figures/, newest first, and then the shipped curves."""
    shipped_files = sorted(get_resource_directory("figures").resolve().glob("*.parquet"))
    shipped_files.sort(key=_format_shipped_origin)
    user_files = [*output_directory.glob("*.parquet"), *output_directory.glob("figures/*.parquet")]
    user_files = [file for file in user_files if file.resolve() not in shipped_files]
    user_files.sort(key=lambda file: (-file.stat().st_mtime_ns, file.name))
    by_file = [read_results(file, sources) for file in user_files if _contains_curves(file)]
    by_file += [read_results(file) for file in shipped_files if _contains_curves(file)]
    return [*results for results in by_file]
