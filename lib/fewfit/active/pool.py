"""Row states, observations and cached fits: everything that a strategy reads."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from statistics import mode
from typing import Any

import numpy as np

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit.active._kernels import FastPaths
from fewfit.active.cache import Cache
from fewfit.active.sampling import PrioritySampler
from fewfit.active.surrogates import Inputs, Posterior, PredictiveDistribution
from fewfit.active.surrogates.bootstrap import draw_bootstrap_samples
from fewfit.active.surrogates.gaussian_process import FailureModel
from fewfit.active.surrogates.resolution import Surrogates
from fewfit.active.targets import Targets
from fewfit.observations import Censoring, ObservationArray, TargetSpec


class TargetColumn:
    """One target's observations by row. `values` is NaN if unobserved, or the replicates' mean or mode."""

    def __init__(self, target: TargetSpec, row_count: int) -> None:
        self.target, self.values = target, np.full(row_count, np.nan)
        self._censoring = np.zeros(row_count, np.int8)
        self._replicates: dict[int, list[tuple[float, int]]] = {}

    def set_observation(self, row: int, value: float, censoring: int = Censoring.NONE) -> None:
        """Replace the row's observations, or delete them if `value` is NaN."""
        self.values[row], self._censoring[row] = value, censoring
        self._replicates.pop(row, None)

    def add_replicate(self, row: int, value: float, censoring: int) -> None:
        if np.isnan(self.values[row]):
            return self.set_observation(row, value, censoring)
        replicates = self._replicates.setdefault(row, [(self.values[row], self._censoring[row])])
        replicates.append((value, censoring))
        self.values[row] = (mode if self.target.is_class else np.mean)([value for value, _ in replicates])

    def get_observations(self, rows: IntArray) -> tuple[IntArray, ObservationArray]:
        """Return `rows`, repeated once per replicate, and the corresponding observations."""
        values, censoring = self.values[rows], self._censoring[rows]
        if self._replicates:
            singles = zip(rows, values, censoring, strict=True)
            groups = [self._replicates.get(row, [single]) for row, *single in singles]
            rows = np.repeat(rows, [len(group) for group in groups])
            values, censoring = map(np.array, zip(*chain(*groups), strict=True))
        return rows, ObservationArray(values, censoring, self.target)

    def apply_observations(self, predictions: FloatArray) -> FloatArray:
        """Replace predictions by observed values, or clip them if a row's only observation is censored."""
        censoring = self._censoring.copy()
        censoring[list(self._replicates)] = Censoring.NONE
        is_predicted = np.isnan(self.values) | (censoring * (predictions - self.values) > 0)
        return np.where(is_predicted, predictions, self.values)


class FittedTarget:
    """One target's posteriors and pool predictions, computed lazily for the current observations."""

    def __init__(
        self, column: TargetColumn, rows: IntArray, X: FloatArray, inputs: Inputs, surrogates: Surrogates
    ) -> None:
        self.column, self.name = column, column.target.name
        self.rows, self.observations = column.get_observations(rows)
        self._X, self._inputs, self._surrogates = X, inputs, surrogates
        self._committees: dict[int, FloatArray] = {}
        self.is_informed = self.name in surrogates.informed_targets
        self.can_predict = len(rows) > 0 or (self.is_informed and not surrogates.uses_raw_table)

    def require_observations(self) -> None:
        if not len(self.rows):
            raise ValueError(
                f"No row is measured for {self.column.target.description}, so the model cannot be fitted. "
                "Call tell or run first."
            )

    @cached_property
    def posterior(self) -> Any:
        """The posterior of the prediction surrogate."""
        if not self.can_predict:
            self.require_observations()
        if self._surrogates.prediction is self._surrogates.acquisition:
            return self.acquisition_posterior
        return self._surrogates.prediction.fit_posterior(
            self._inputs.take(self.rows, axis=0), self.observations
        )

    @cached_property
    def acquisition_posterior(self) -> Posterior:
        """The posterior of the acquisition surrogate, which is its prior if there is no observation."""
        return self._surrogates.acquisition.fit_posterior(self._X[self.rows], self.observations)

    @cached_property
    def predictions(self) -> FloatArray:
        if "marginals" in self.__dict__ and not self.column.target.is_class:  # avoids a pass over the pool
            return self.posterior.compute_mean(self.marginals)
        return self.posterior.predict_mean(self._inputs)

    @cached_property
    def probabilities(self) -> FloatArray:
        return self.posterior.predict_proba(self._inputs)

    @cached_property
    def marginals(self) -> PredictiveDistribution:
        return self.posterior.predict_marginals(self._inputs)

    @cached_property
    def std(self) -> FloatArray:
        return self.posterior.predict_std(self._inputs)

    @property
    def resolution(self) -> float:
        """The largest difference between two predictions that is treated as rounding error."""
        values = self.observations.values.tolist() or [0.0]
        return 1e-13 * max(max(values), -min(values))

    @property
    def has_variance(self) -> bool:
        """Whether the observed values differ, which any error estimate requires."""
        return len(self.rows) > 1 and bool(np.ptp(self.observations.values) > 0)

    @property
    def scale(self) -> float:
        """The standard deviation of the observed values, or 1 if they are all equal or are classes."""
        is_numeric = self.has_variance and not self.column.target.is_class
        return float(np.std(self.observations.values)) if is_numeric else 1.0

    def impute_labels(self, rows: IntArray | int) -> FloatArray:
        """The labels of `rows`, with the prediction for any row that has none."""
        values = self.column.values[rows]
        return np.where(np.isnan(values), self.predictions[rows], values)

    def predict_committee(self, size: int, seed: int) -> FloatArray:
        """The pool predictions of `size` bootstrap fits, one row per fit."""
        if size not in self._committees:
            samples = draw_bootstrap_samples(size, len(self.rows), seed)
            self._committees[size] = self.posterior.predict_bootstrap(self._inputs, samples)
        return self._committees[size]


class _IndexList:
    """An appendable list of row indices, exposed as `array` without copying."""

    def __init__(self, capacity: int) -> None:
        self._buffer: IntArray = np.zeros(capacity, np.intp)
        self.array: IntArray = self._buffer[:0]

    def extend(self, rows: list[int]) -> None:
        length = len(self.array)
        for row in rows:  # faster than slice assignment for the usual single row
            self._buffer[length] = row
            length += 1
        self.array = self._buffer[:length]

    def remove(self, rows: list[int]) -> None:
        remaining = self.array[~np.isin(self.array, rows)].tolist()
        self.array = self._buffer[:0]
        self.extend(remaining)

    def __setstate__(self, state: dict[str, IntArray]) -> None:
        self._buffer = state["_buffer"]
        self.array = self._buffer[: len(state["array"])]  # pickling turns a view into a copy


class Pool:
    """The argument of a strategy, which must not modify it. Rows are identified by position.

    With several targets, `y`, `values`, `predictions`, `std` and `committee` have a last axis of targets.

    Attributes
    ----------
    X : array of shape (N, d)
        The encoded features.
    available : boolean array of shape (N,)
        The rows that can be queried.
    n_initial : int
        K0, the number of labels that a model-based strategy requires.
    epoch : object
        Replaced whenever a row becomes available again. It is the key for a `Cache` that assumes that the
        set of selected rows only grows.
    """

    def __init__(
        self,
        X: FloatArray,
        inputs: Inputs,
        surrogates: Surrogates,
        targets: Targets,
        n_initial: int,
        seed: int,
    ) -> None:
        self.X, self.inputs, self.surrogates = X, inputs, surrogates
        self.targets, self.n_initial, self.seed = targets, n_initial, seed
        self.columns = [TargetColumn(target, len(X)) for target in targets.modelled]
        self.available, self.n_available = np.ones(len(X), bool), len(X)
        self.pending: dict[int, None] = {}  # an ordered set
        self.skipped: dict[int, None] = {}
        self.epoch, self.fast_paths = object(), FastPaths(X, self.available)
        self._labelled, self._selected = _IndexList(len(X)), _IndexList(len(X))
        self._fits: list[FittedTarget] | None = None
        self._failure_model: Cache[FailureModel] = Cache()
        self._analyses: Cache[dict[Hashable, Any]] = Cache()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fits": None}

    @property
    def labelled(self) -> IntArray:
        """The measured rows, in the order of recording."""
        return self._labelled.array

    @property
    def selected(self) -> IntArray:
        """The measured and the pending rows."""
        return self._selected.array

    @property
    def unmeasured(self) -> BoolArray:
        """A mask of the available and the pending rows."""
        mask = self.available.copy()
        mask[list(self.pending)] = True
        return mask

    @property
    def values(self) -> FloatArray:
        """Every row's label, or NaN if it has none."""
        return _stack_targets([column.values for column in self.columns])

    @property
    def y(self) -> FloatArray:
        """The labels of the measured rows."""
        return _stack_targets([column.target.decode(column.values[self.labelled]) for column in self.columns])

    @property
    def ready(self) -> bool:
        """Whether there are `n_initial` measured rows, a selected row, and a model of every target."""
        if len(self._labelled.array) < self.n_initial or not len(self._selected.array):
            return False
        return (len(self.columns) == 1 and self.n_initial > 0) or all(fit.can_predict for fit in self.fits)

    @property
    def rng(self) -> np.random.Generator:
        """A generator that depends only on the seed and the number of selected rows."""
        return np.random.default_rng([self.seed, len(self.selected)])

    @property
    def fits(self) -> list[FittedTarget]:
        """One per modelled target. The list is replaced when an observation changes, so it is a cache key."""
        if self._fits is None:
            self._fits = [
                FittedTarget(column, self._get_observed_rows(column), self.X, self.inputs, self.surrogates)
                for column in self.columns
            ]
        return self._fits

    @property
    def predictions(self) -> FloatArray:
        """The model's prediction for every row, including the measured rows."""
        return _stack_targets([fit.column.target.decode(fit.predictions) for fit in self.fits])

    @property
    def probabilities(self) -> FloatArray:
        """Every row's class probabilities, with one column per observed class in sorted order."""
        return self.get_class_fit().probabilities

    def get_class_fit(self, name: Hashable = None) -> FittedTarget:
        """Return the fit of the class target `name`, or of the only one if it is None."""
        fits = {fit.name: fit for fit in self.fits if fit.column.target.is_class}
        if name not in fits and (name is not None or len(fits) != 1):
            raise ValueError(
                f'target must name a target with task="classification": {list(fits)}; got {name!r}.'
            )
        return fits.get(name) or fits.popitem()[1]

    @property
    def std(self) -> FloatArray:
        """The standard deviation of a new observation around each prediction."""
        return _stack_targets([fit.std for fit in self.fits])

    def committee(self, size: int = 4) -> FloatArray:
        """Return the predictions of models fitted to bootstrap samples, in an array of shape (size, N).

        Parameters
        ----------
        size : int, default=4
            The number of models.
        """
        return _stack_targets([fit.predict_committee(size, self.seed) for fit in self.fits])

    @property
    def distance(self) -> FloatArray:
        """Each available row's distance to the nearest selected row (equation 2)."""
        return np.sqrt(self.fast_paths.find_nearest(self.selected)[0])

    @cached_property
    def norms(self) -> FloatArray:
        """The Euclidean norm of each row of `X`."""
        return np.sqrt(np.einsum("nj,nj->n", self.X, self.X))

    @cached_property
    def random_scores(self) -> FloatArray:
        """One uniform random number per row, fixed by the seed."""
        return np.random.default_rng(self.seed).random(len(self.X))

    @cached_property
    def sampler(self) -> PrioritySampler:
        return PrioritySampler(self.X, self.seed)

    @property
    def failure_model(self) -> FailureModel:
        """The classifier of skipped against measured rows."""
        return self._failure_model.get(
            (self.epoch, len(self.labelled), len(self.skipped)),
            lambda: self.surrogates.failure.fit_failure_model(
                self.labelled, np.array(list(self.skipped), np.intp)
            ),
        )

    def get_analysis[T](self, compute: Callable[..., T], *arguments: Hashable) -> T:
        """Return `compute(pool, *arguments)`, cached until the pool changes in any way but a new pending row.

        Parameters
        ----------
        compute : callable
            A function or class, whose result the caller must not modify.
        *arguments : hashable
            Its further arguments.
        """
        analyses = self._analyses.get((self.fits, self.epoch, len(self.skipped)), dict)
        if (key := (compute, arguments)) not in analyses:
            analyses[key] = compute(self, *arguments)
        return analyses[key]

    def is_measured(self, row: int) -> bool:
        return not (self.available[row] or row in self.pending or row in self.skipped)

    # State transitions, which only the learner calls.

    def mark_pending(self, rows: list[int]) -> None:
        """Make available rows pending."""
        self._selected.extend(rows)
        self.pending.update(dict.fromkeys(rows))
        self._mark_unavailable(rows)

    def mark_measured(self, rows: list[int]) -> None:
        """Make rows in any state measured, after their observations were written to `columns`."""
        if not_pending := [row for row in rows if row not in self.pending]:
            self._mark_available([row for row in not_pending if row in self.skipped])
            self.mark_pending([row for row in not_pending if self.available[row]])
            rows = [row for row in rows if row in self.pending]  # the rest were already measured
        self._labelled.extend(rows)
        for row in rows:
            del self.pending[row]
        self._fits = None

    def mark_skipped(self, rows: list[int]) -> None:
        """Make unmeasured rows skipped."""
        self._mark_available([row for row in rows if row in self.pending])
        self._mark_unavailable([row for row in rows if self.available[row]])
        self.skipped.update(dict.fromkeys(rows))

    def release_rows(self, rows: list[int]) -> None:
        """Make rows in any state available, and delete their observations."""
        if measured := [row for row in rows if self.is_measured(row)]:
            for column in self.columns:
                for row in measured:
                    column.set_observation(row, np.nan)
            self._labelled.remove(measured)
            self._fits = None
        self._mark_available([row for row in rows if not self.available[row]])

    @contextmanager
    def restrict_available(self, mask: BoolArray) -> Iterator[None]:
        """Hide the available rows outside `mask` from the strategy, while the context is open."""
        hidden = self.available & ~mask
        self._set_availability(hidden, False)
        try:
            yield
        finally:
            self._set_availability(hidden, True)

    def _set_availability(self, rows: BoolArray | list[int], is_available: bool) -> None:
        self.available[rows] = is_available
        self.n_available = int(np.count_nonzero(self.available))
        self.epoch, self.fast_paths = object(), FastPaths(self.X, self.available)

    def _get_observed_rows(self, column: TargetColumn) -> IntArray:
        rows = self._labelled.array
        return rows if len(self.columns) == 1 else rows[~np.isnan(column.values[rows])]

    def _mark_available(self, rows: list[int]) -> None:
        if rows:
            for row in rows:
                self.pending.pop(row, None)
                self.skipped.pop(row, None)
            self._selected.remove(rows)
            self._set_availability(rows, True)

    def _mark_unavailable(self, rows: list[int]) -> None:
        for row in rows:
            self.available[row] = False
            self.fast_paths.remove_row(row)
        self.n_available -= len(rows)


def _stack_targets(arrays: list[FloatArray]) -> FloatArray:
    return arrays[0] if len(arrays) == 1 else np.stack(arrays, axis=-1)
