"""`compare`: any strategies, models and data under the greedy-sampling paper's protocol."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from functools import partial
from numbers import Integral
from operator import methodcaller
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import pandas as pd

from fewfit._validation import RandomState, make_unknown_value_error
from fewfit.active.registry import StrategyLike, get_strategy_name, resolve_strategy
from fewfit.active.ridge import PaperRidge
from fewfit.active.sources import SourcesLike
from fewfit.active.surrogates.bootstrap import BootstrapSurrogate
from fewfit.active.surrogates.classifier import is_classifier
from fewfit.active.surrogates.resolution import ModelLike
from fewfit.active.targets import GoalsByTarget
from fewfit.data.datasets import GREEDY_DATASETS, is_unmodified_dataset, load_available_datasets, load_dataset
from fewfit.observations import GoalLike
from fewfit.plots.names import SETTING_LABELS, is_lower_better
from fewfit.preprocessing import TableLike
from fewfit.studies.metrics import CLASS_METRICS, KEY_COLUMNS, METRICS
from fewfit.studies.optimization import OptimizationProblem, compute_optimization_curves
from fewfit.studies.protocol import Metric, Problem, compute_error_curves
from fewfit.studies.runner import Condition, Progress, run_study
from fewfit.studies.settings import (
    DEFAULT_STRATEGIES,
    POOL_SHARE,
    Evaluation,
    InitialSet,
    RunSettings,
    insert_setting_columns,
    resolve_task,
)

type LabelledData = tuple[TableLike, TableLike]
type Datasets = str | Mapping[str, LabelledData] | Iterable[str | Mapping[str, LabelledData]] | None
type Strategies = StrategyLike | Iterable[StrategyLike] | Mapping[str, StrategyLike]
type Models = ModelLike | Mapping[str, ModelLike] | None
type Sources = Mapping[str, SourcesLike]
type Metrics = Metric | Iterable[Metric] | Mapping[str, Metric]

MAX_NAME_LENGTH = 60  # of a value in the columns model and sources
DEFAULT_CLASS_DATASETS = ("breast_cancer", "iris", "wine_cultivar", "digits")


def compare(
    datasets: Datasets = None,
    strategies: Strategies | None = None,
    runs: int = 100,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    *,
    model: Models = None,
    task: str | None = None,
    sources: Sources | None = None,
    goal: GoalLike | GoalsByTarget | None = None,
    initial: InitialSet = "default",
    n_initial: int | None = None,
    budget: int | None = None,
    batch: int = 1,
    label_noise: float = 0.0,
    pool_share: float = POOL_SHARE,
    evaluate: Evaluation = "pool",
    metrics: Metrics = (),
    scheduler: str | None = None,
    checkpoints: str | Path | None = None,
    progress: Progress = True,
    cancel: Event | None = None,
) -> pd.DataFrame:
    """Compute the learning curves of several strategies under the paper's protocol.

    Each run samples `pool_share` of the rows as its pool, and scores the model at every label count k from K0
    to K. A curve depends only on its data, strategy, settings and seed, not on the other curves in the call.

    Parameters
    ----------
    datasets : list of str, {name: (X, y)}, or a list of both, optional
        Built-in or user data sets. The default is those of the paper's twelve that are available, or
        scikit-learn's four bundled sets for classification.
    strategies : list or {name: strategy}, optional
        Strategy names or score functions. The default is the paper's six; "random" and "auto" with a goal;
        "random", "margin", "igs" and "auto" for classification.
    runs : int, default=100
        The number of repetitions, each with a different pool.
    random_state : int, Generator or None, default=0
        Seeds the pools and the strategies.
    n_jobs : int, optional
        The number of worker processes; -1 is one per core. The default is -1, unless the study is short.
    model : regressor, classifier, "ridge", "auto" or {name: model}, optional
        The default depends on the strategy, as in `ActiveLearner`. With a dict, each strategy runs with each.
    task : "regression" or "classification", optional
        By default "classification" if a model is a classifier, y is text, categorical or boolean, or the data
        set is a built-in one with classes.
    sources : {data set name: list or dict of (X, y)}, optional
        Labelled tables of related tasks, as in `ActiveLearner`. There is then no initial set unless
        `n_initial` is given, but the curves cover the same k as without sources.
    goal : "max", "min", number, (low, high) or dict of those, optional
        As in `ActiveLearner`. The queried rows are then scored, from k = 1, and the default model is "auto".
        The keys of a dict are columns of y, which may be a DataFrame, or of X.
    initial : "default", "random", "gsx" or "own", default="default"
        The first K0 rows. With "random" or "gsx", all strategies of a run start from that strategy's rows.
        With "own", each selects its own, and GSx does for a score function. "default" is "own" for a built-in
        strategy, as in the paper, and "random" for any other, so that it starts level with the baseline.
    n_initial : int, optional
        K0, the size of the initial set. The default is the number of encoded features, or 10 above 19;
        5 for classification.
    budget : int, optional
        K, the final label count. The default is a fifth of the rows, clipped to [20, 60].
    batch : int, default=1
        The number of rows queried before any of them is labelled. "irdm" selects all k rows at once.
    label_noise : float, default=0
        The standard deviation of Gaussian noise on the queried labels, as a fraction of that of the pool's
        labels. A row has the same noise for all strategies of a run, and the metrics use the clean labels.
        For classes, the probability that a label is replaced by another class.
    pool_share : float, default=0.8
        The fraction of the rows in each run's pool.
    evaluate : "pool" or "holdout", default="pool"
        Score the whole pool, using the labels of labelled rows as the paper does, or the rows outside it.
    metrics : list of callables or {name: callable}, optional
        Additional metrics, each `metric(y_true, y_pred)`. As in scikit-learn, the name must end in "_score"
        if higher is better.
    scheduler : str, optional
        The address of a Dask scheduler to run on. Tasks wait there until a worker joins.
    checkpoints : path, optional
        A directory that caches finished tasks, so that an interrupted study resumes.
    progress : bool or callable, default=True
        Whether to show a progress bar, or a callback `progress(completed_tasks, total_tasks)`.
    cancel : threading.Event, optional
        Setting it stops the study, which raises `fewfit.studies.runner.CancelledError`.

    Returns
    -------
    DataFrame
        The columns dataset, strategy, model, penalty (λ of the paper's ridge), one for each setting from
        `task` to `evaluate`, random_state, run, k, rmse, cc and one for each of `metrics`. For classes, the
        metrics are error_rate, balanced_accuracy and log_loss. With a goal, they are regret, top_found and
        hypervolume (see `fewfit.studies.optimization`).
        `attrs["settings"]` records the protocol and which data sets are built in.

    Examples
    --------
    >>> curves = compare(["yacht"], ["random", "igs"], runs=2)
    >>> curves.groupby("strategy").k.agg(["min", "max"]).loc["igs"].tolist()
    [6, 60]
    """
    settings = RunSettings(initial, n_initial, evaluate, batch, label_noise, budget, pool_share)
    models: Mapping[str, Any] = model if isinstance(model, Mapping) else {"": model}  # "": derive the name
    if not models:
        raise ValueError("model must not be an empty dict.")
    if task is None and any(map(is_classifier, models.values())):
        task = "classification"
    if datasets is None and task == "classification":
        datasets = DEFAULT_CLASS_DATASETS
    data = resolve_datasets(datasets)
    task = resolve_task(task, data if goal is None else {})
    has_classes, metrics = task == "classification", _to_named_dict(metrics, "metrics")
    if goal is not None and (metrics or evaluate != "pool" or has_classes):
        raise ValueError("goal excludes metrics, classes and evaluate='holdout': the rows found are scored.")
    if strategies is None:
        strategies = DEFAULT_STRATEGIES[task] if goal is None else ("random", "auto")
    strategies, sources = resolve_strategies(strategies), _resolve_sources(sources, data)
    if model is None and (goal is not None or has_classes):
        models = {"": "auto"}

    conditions = []
    sizes = {"budget": settings.budget, "pool_share": settings.pool_share, "n_initial": settings.n_initial}
    for model_name, estimator in models.items():
        prepare: Callable[..., Problem | OptimizationProblem]
        if goal is None:
            prepare = partial(Problem.from_data, raw=BootstrapSurrogate(estimator).uses_raw_table, task=task)
        else:
            prepare = partial(OptimizationProblem.from_data, goal=goal)
        scoring = [metrics] if goal is None else []
        for dataset, problem in _map_datasets(prepare, data, sources, **sizes).items():
            _validate_metrics(metrics, getattr(problem, "classes", None))
            for name, strategy in strategies.items():
                default_model = resolve_strategy(strategy, tasks={task}).model
                used = default_model if estimator is None else estimator
                used_name = "AutoClassifier" if has_classes and used == "auto" else get_model_name(used)
                labels = {"dataset": dataset, "strategy": name, "model": model_name or used_name}
                arguments = problem, strategy, estimator, settings.resolve_initial_set(strategy), *scoring
                conditions.append(Condition(labels | {"penalty": _get_penalty(used)}, arguments))
    curves = run_study(
        compute_error_curves if goal is None else compute_optimization_curves,
        conditions,
        runs,
        random_state,
        title="Comparing",
        n_jobs=n_jobs,
        scheduler=scheduler,
        checkpoints=checkpoints,
        progress=progress,
        cancel=cancel,
    )
    goal_json = json.dumps(dict(goal) if isinstance(goal, Mapping) else goal, default=methodcaller("tolist"))
    seed = int(random_state) if isinstance(random_state, Integral) else None
    columns = asdict(settings) | ({} if goal is None else {"goal": goal_json}) | {"random_state": seed}
    columns |= {"task": task} if has_classes else {}
    columns |= {"sources": _format_sources(sources)} if sources else {}
    insert_setting_columns(curves, columns)
    built_in = [name for name, (X, y) in data.items() if is_unmodified_dataset(name, X, y)]
    curves.attrs["settings"] = {"built_in": built_in, **columns, "goal": json.loads(goal_json)}
    return curves


def resolve_datasets(datasets: Datasets) -> dict[str, LabelledData]:
    """Validate the `datasets` argument of `compare`, and return it as {name: (X, y)}."""
    if datasets is None:
        datasets = load_available_datasets(GREEDY_DATASETS)
    resolved: dict[str, LabelledData] = {}
    for entry in [datasets] if isinstance(datasets, str | Mapping) else datasets:
        if not isinstance(entry, str | Mapping):
            raise TypeError(f"datasets must contain names or {{name: (X, y)}}; got {type(entry).__name__}.")
        for name, pair in ({entry: load_dataset(entry)} if isinstance(entry, str) else entry).items():
            if name in resolved:
                raise ValueError(f"datasets has the duplicate name {name!r}.")
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"datasets[{name!r}] must be a pair (X, y); got {type(pair).__name__}.")
            resolved[name] = pair[0], pair[1]
    if not resolved:
        raise ValueError("datasets must contain at least one data set.")
    return resolved


def _resolve_sources(sources: object, data: Mapping[str, LabelledData]) -> dict[str, SourcesLike]:
    """Validate the keys of the `sources` argument of `compare`, and drop the entries that are empty."""
    if not isinstance(sources := {} if sources is None else sources, Mapping):
        raise TypeError(f"sources must be {{data set name: [(X, y), ...]}}; got {type(sources).__name__}.")
    if unknown := [name for name in sources if name not in data]:
        raise make_unknown_value_error("data set in sources", unknown[0], data)
    resolved = {name: pairs if isinstance(pairs, Mapping) else list(pairs) for name, pairs in sources.items()}
    return {name: pairs for name, pairs in resolved.items() if pairs}


def _format_sources(sources: Mapping[str, Any]) -> str:
    """Return the value of the `sources` column: the sources' names, or else a checksum of their tables."""
    if all(isinstance(pairs, Mapping) for pairs in sources.values()):
        text = " and ".join(dict.fromkeys(str(name) for pairs in sources.values() for name in pairs))
        if len(text) <= MAX_NAME_LENGTH:
            return text
    pairs = [*(pairs.values() if isinstance(pairs, Mapping) else pairs) for pairs in sources.values()]
    return f"tables {compute_checksum(*(table for pair in pairs for table in pair))[:6]}"


def compute_checksum(*tables: Any) -> str:
    """Return the SHA-256 of `tables` serialised as CSV."""
    text = "".join(pd.DataFrame(table).to_csv(index=False, lineterminator="\n") for table in tables)
    return hashlib.sha256(text.encode()).hexdigest()


def prepare_problems(datasets: Datasets) -> dict[str, Problem]:
    """Return a `Problem` with the default settings for each of `datasets`."""
    return _map_datasets(Problem.from_data, resolve_datasets(datasets), {})


def _map_datasets[T](
    function: Callable[..., T], data: Mapping[str, LabelledData], sources: Sources, **options: object
) -> dict[str, T]:
    """Call `function` with each data set's X, y and sources, prefixing a ValueError with its name."""
    results = {}
    for name, (X, y) in data.items():
        try:
            results[name] = function(X, y, sources=sources.get(name), **options)
        except ValueError as error:
            raise ValueError(f"Data set {name!r}: {error}") from error
    return results


def _to_named_dict(value: Any, parameter: str) -> dict[str, Any]:
    """Convert a single item, an iterable or a mapping to {name: item}."""
    if isinstance(value, Mapping):
        return dict(value)
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    names = list(map(get_strategy_name, items))
    if len(set(names)) < len(names):
        raise ValueError(f"{parameter} has duplicate names: {names}. Pass a dict with unique keys.")
    return dict(zip(names, items, strict=True))


def resolve_strategies(strategies: Strategies) -> dict[str, StrategyLike]:
    """Validate the `strategies` argument of `compare`, and return it as {name: strategy}."""
    resolved = _to_named_dict(strategies, "strategies")
    if not resolved:
        raise ValueError("strategies must contain at least one strategy.")
    for strategy in resolved.values():
        resolve_strategy(strategy)
    return resolved


def _validate_metrics(metrics: Mapping[str, Metric], classes: pd.Index | None) -> None:
    """Check on sample numbers, or on `classes`, that each name matches the metric's direction."""
    y = np.arange(1.0, 11.0) if classes is None else classes.to_numpy()
    wrong = 2 * y[::-1] if classes is None else np.roll(y, 1)
    for name, metric in metrics.items():
        if not callable(metric):
            raise TypeError(f"metrics must contain functions of (y_true, y_pred); got {metric!r}.")
        if name in (*KEY_COLUMNS, *SETTING_LABELS, *METRICS, *CLASS_METRICS):
            raise ValueError(f"The metric name {name!r} is a reserved column name. Choose another.")
        perfect, poor = metric(y.copy(), y.copy()), metric(y.copy(), wrong.copy())
        if perfect > poor and is_lower_better(name):
            raise ValueError(f"Higher is better for the metric {name!r}, so name it '{name}_score'.")
        if perfect < poor and not is_lower_better(name):
            raise ValueError(f"Lower is better for the metric {name!r}, so name it '{name}_error'.")


def _get_penalty(model: object) -> float:
    """Return λ of the paper's ridge, or NaN for any other model."""
    model = PaperRidge() if isinstance(model, str) and model == "ridge" else model
    return float(model.penalty) if type(model) is PaperRidge else np.nan


def get_model_name(model: object) -> str:
    """Return the value of the `model` column, such as "auto", "ridge (λ = 3)" or "Ridge(alpha=2)"."""
    if isinstance(model, str):
        return model
    if type(model) is PaperRidge:
        return "ridge" if model.penalty == PaperRidge().penalty else f"ridge (λ = {model.penalty:g})"
    text = " ".join(repr(model).split())
    is_readable = len(text) <= MAX_NAME_LENGTH and " at 0x" not in text
    return text.removesuffix("()") if is_readable else type(model).__name__
