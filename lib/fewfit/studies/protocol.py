"""The greedy-sampling paper's protocol (section 3.3): sample a pool per run, and score after each label."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import compile_fastmath
from fewfit.active.ids import RowIds
from fewfit.active.learner import CLASS_INITIAL_SIZE, ActiveLearner, get_default_initial_size
from fewfit.active.registry import StrategyLike, resolve_strategy
from fewfit.active.sources import SourcesLike
from fewfit.active.surrogates.resolution import ModelLike
from fewfit.metrics import (
    compute_balanced_accuracy,
    compute_error_rate,
    compute_log_loss,
    estimate_pool_labels,
)
from fewfit.preprocessing import Encoder, TableLike, to_table
from fewfit.studies.metrics import CLASS_METRICS, METRICS
from fewfit.studies.settings import POOL_SHARE, RunSettings

type Metric = Callable[[FloatArray, FloatArray], float]  # metric(y_true, y_pred)


@compile_fastmath
def compute_rmse_and_cc(y: FloatArray, predictions: FloatArray, labels: FloatArray) -> tuple[float, float]:
    """`estimate_pool_labels`, `compute_rmse` and `compute_cc` of `fewfit.metrics`, fused into one pass."""
    # Both series are shifted to start at 0, so that the raw moments of large values lose no precision.
    origin = predictions[0] if np.isnan(labels[0]) else labels[0]
    squared_error = sum_t = sum_e = sum_tt = sum_ee = sum_te = 0.0
    for n in range(len(y)):
        prediction, label = predictions[n], labels[n]
        estimate = label if label == label else prediction  # NaN != NaN
        t, e = y[n] - y[0], estimate - origin
        squared_error += (estimate - y[n]) ** 2
        sum_t += t
        sum_e += e
        sum_tt += t * t
        sum_ee += e * e
        sum_te += t * e
    N = len(y)
    covariance = sum_te - sum_t * sum_e / N
    std_product = np.sqrt(sum_tt - sum_t * sum_t / N) * np.sqrt(sum_ee - sum_e * sum_e / N)
    return np.sqrt(squared_error / N), covariance / std_product if std_product > 0 else 0.0


def encode_labels(X: TableLike, y: TableLike, task: str = "regression") -> tuple[FloatArray, pd.Index | None]:
    """Align `y` with the rows of `X`. Return its numbers and None, or its class indices and the classes."""
    ids = RowIds(len(to_table(X)), X.index if isinstance(X, pd.DataFrame) and X.index.is_unique else None)
    y, classes = ids.align_to_pool(y), None
    if task == "classification":
        codes, labels = pd.factorize(np.ravel(np.asarray(y, object)))
        y, classes = np.where(codes < 0, np.nan, codes), pd.Index(list(labels))
        if not 2 <= len(classes) <= len(y) // 2:
            raise ValueError(f"y must have 2 to {len(y) // 2} classes (half its rows); got {len(classes)}.")
    labels = ids.to_vector(y)
    if (is_missing := np.isnan(labels)).any():
        raise ValueError(f"y must have a label for every row; got NaN at position {is_missing.argmax()}.")
    return labels, classes


def resolve_pool_size_and_budget(
    row_count: int, budget: int | None, pool_share: float, n_initial: int | None
) -> tuple[int, int]:
    """Return the pool size and the budget K. The default K is `row_count` / 5, clipped to [20, 60]."""
    pool_size = round(pool_share * row_count)
    if row_count < 5 or pool_size < 2:
        raise ValueError(f"X must have at least 5 rows, and 2 in each pool; got {row_count} and {pool_size}.")
    default_budget = int(np.clip(math.ceil(row_count / 5), 20, 60))
    budget = min(budget or default_budget, pool_size - 1)
    if n_initial is not None and n_initial > budget:
        raise ValueError(f"n_initial must be <= the budget of {budget} labels; got {n_initial}.")
    return pool_size, budget


@dataclass(frozen=True)
class Problem:
    """A data set, encoded as a whole, with its pool size and the paper's K0 (`initial_size`) and K.

    For classification, `y` holds indices into `classes`.
    """

    X: FloatArray | pd.DataFrame
    y: FloatArray
    pool_size: int
    initial_size: int
    budget: int
    classes: pd.Index | None = None
    sources: SourcesLike | None = None
    n_initial: int | None = None  # as requested; the default with sources is no initial set

    @classmethod
    def from_data(
        cls,
        X: TableLike,
        y: TableLike,
        budget: int | None = None,
        raw: bool = False,
        pool_share: float = POOL_SHARE,
        n_initial: int | None = None,
        task: str = "regression",
        sources: SourcesLike | None = None,
    ) -> Self:
        """Validate and encode a data set. `raw=True` keeps the table, for a model that encodes it itself."""
        table, (labels, classes) = to_table(X), encode_labels(X, y, task)
        if labels.min() == labels.max():
            raise ValueError(f"y must not be constant; every label is {labels[0]:g}.")
        Z = Encoder().fit_transform(table)
        pool_size, budget = resolve_pool_size_and_budget(len(Z), budget, pool_share, n_initial)
        default_size = get_default_initial_size(Z.shape[1]) if classes is None else CLASS_INITIAL_SIZE
        inputs = pd.DataFrame(table) if sources else table if raw else Z  # a source's columns match by name
        initial_size = n_initial or min(default_size, budget)
        return cls(inputs, labels, pool_size, initial_size, budget, classes, sources, n_initial)

    def start_run(
        self, seed: int, run: int, strategy: StrategyLike, model: ModelLike | None
    ) -> tuple[ActiveLearner, FloatArray]:
        """Return a learner and its pool's labels. The pool and the generator depend on (seed, run) only."""
        rng = np.random.default_rng([seed, run])
        X, y = self._select_rows(rng.permutation(len(self.y))[: self.pool_size])
        scale, n_initial = isinstance(X, pd.DataFrame), self.n_initial if self.sources else self.initial_size
        task = "regression" if self.classes is None else "classification"
        return ActiveLearner(X, strategy, model, scale, rng, n_initial, task=task, sources=self.sources), y

    def get_holdout(self, seed: int, run: int) -> tuple[FloatArray | pd.DataFrame, FloatArray]:
        """Return X and y of the rows outside the run's pool."""
        rng = np.random.default_rng([seed, run])
        return self._select_rows(rng.permutation(len(self.y))[self.pool_size :])

    def _select_rows(self, indices: IntArray) -> tuple[FloatArray | pd.DataFrame, FloatArray]:
        X = self.X.take(indices, axis=0)
        return X.reset_index(drop=True) if isinstance(X, pd.DataFrame) else X, self.y[indices]


def add_label_noise[T: (FloatArray, pd.Series, pd.DataFrame)](y: T, level: float, seed: int, run: int) -> T:
    """Add Gaussian noise of `level` times each target's standard deviation, seeded by (seed, run)."""
    if not level:
        return y
    noise = np.random.default_rng([seed, run, 1]).standard_normal(y.shape)  # (seed, run) draws the pool
    return y + level * np.std(np.asarray(y), axis=0, ddof=1) * noise


def flip_labels(y: FloatArray, classes: pd.Index, fraction: float, seed: int, run: int) -> np.ndarray:
    """Decode the class indices `y`, replacing each with another class with probability `fraction`."""
    if fraction > 1:
        raise ValueError(f"label_noise is a probability for classes, so it must be <= 1; got {fraction}.")
    rng = np.random.default_rng([seed, run, 1])
    offsets = (rng.random(len(y)) < fraction) * rng.integers(1, len(classes), len(y))
    return classes.to_numpy()[(y.astype(int) + offsets) % len(classes)]


def split_label_counts(strategy: StrategyLike, first: int, last: int) -> list[range]:
    """Split k = first..last into one range per learner. A strategy that is not nested restarts at each k."""
    ks = range(first, last + 1)
    return [ks] if resolve_strategy(strategy).nested else [range(k, k + 1) for k in ks]


def iter_label_counts(
    learner: ActiveLearner, oracle: TableLike, ks: range, settings: RunSettings
) -> Iterator[int]:
    """Query the initial set and then batches, tell the labels one by one, and yield each k in `ks`."""
    strategy, budget = learner.strategy, ks[-1]
    batch = settings.batch if strategy.nested else budget
    if settings.initial != "own":
        learner.strategy = resolve_strategy(settings.initial)
        learner.ask(learner.pool.n_initial)
        learner.strategy = strategy
    elif batch > 1:
        learner.ask(batch)
    for k in learner.steps(oracle, budget):
        if k in ks:
            yield k
        if batch > 1 and not learner.pool.pending:
            learner.ask(min(batch, budget - k))


def _score_regression(
    learner: ActiveLearner, inputs: TableLike | None, y: FloatArray, metrics: Iterable[Metric]
) -> list[float]:
    """Score the pool, or else the held-out rows, whose `inputs` are in the form that the model takes."""
    if inputs is None:
        predictions, labels = learner.pool.predictions, learner.pool.values
    else:
        predictions = np.array(learner.pool.fits[0].posterior.predict_mean(inputs))
        labels = np.full(len(y), np.nan)
    scores = [metric(y.copy(), estimate_pool_labels(predictions, labels)) for metric in metrics]
    return [*compute_rmse_and_cc(y, predictions, labels), *scores]


def _score_classification(
    probabilities: pd.DataFrame, y: IntArray, classes: pd.Index, metrics: Iterable[Metric]
) -> list[float]:
    """A class that no label has shown yet has probability 0."""
    labels = probabilities.columns[probabilities.to_numpy().argmax(axis=1)]
    predictions = classes.get_indexer(labels)
    return [
        compute_error_rate(y, predictions),
        compute_balanced_accuracy(y, predictions),
        compute_log_loss(y, probabilities.reindex(columns=classes, fill_value=0.0).to_numpy()),
        *(metric(np.array(classes[y]), np.array(labels)) for metric in metrics),
    ]


def compute_error_curves(
    problem: Problem,
    strategy: StrategyLike,
    model: ModelLike | None,
    settings: RunSettings,
    metrics: Mapping[str, Metric],
    seed: int,
    runs: range,
) -> pd.DataFrame:
    """Run the experiment for `run_study`. The columns are run, k, the task's metrics and `metrics`."""
    is_holdout = settings.evaluate == "holdout"
    if is_holdout and problem.pool_size == len(problem.y):
        raise ValueError("evaluate='holdout' needs a lower pool_share; no row is outside the pool.")
    scores, classes = [], problem.classes
    for run, ks in product(runs, split_label_counts(strategy, problem.initial_size, problem.budget)):
        learner, y_pool = problem.start_run(seed, run, strategy, model)
        X_holdout, y = problem.get_holdout(seed, run) if is_holdout else (None, y_pool)
        if classes is None:
            encoder, is_raw = learner.encoder, learner.pool.surrogates.uses_raw_table
            encode = encoder.align_columns if is_raw else encoder.transform  # once, not at each k
            inputs = None if X_holdout is None else encode(X_holdout)
            oracle = add_label_noise(y_pool, settings.label_noise, seed, run)
            for _ in iter_label_counts(learner, oracle, ks, settings):
                scores.append(_score_regression(learner, inputs, y, metrics.values()))
        else:
            oracle = flip_labels(y_pool, classes, settings.label_noise, seed, run)
            for _ in iter_label_counts(learner, oracle, ks, settings):
                probabilities = learner.predict_proba(X_holdout)
                scores.append(_score_classification(probabilities, y.astype(int), classes, metrics.values()))
    ks = range(problem.initial_size, problem.budget + 1)
    names = [*(METRICS if classes is None else CLASS_METRICS), *metrics]
    columns = dict(zip(names, np.array(scores, float).T, strict=True))
    return pd.DataFrame({"run": np.repeat(runs, len(ks)), "k": np.tile(ks, len(runs)), **columns})
