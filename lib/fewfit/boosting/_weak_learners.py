"""The weak-learner protocol, its scikit-learn adapter, and the concurrent training of a round's p members."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import map_row_slices
from fewfit.boosting import _kernels
from fewfit.boosting._inputs import Matrix
from fewfit.boosting._kernels import BLOCK_SIZE, Derivatives

DRAWS_PER_BATCH = 50_000  # small enough for the CPU cache
MAX_LEAF_INDEX = 255


class Members(NamedTuple):
    """Fitted weak learners. A member maps each row to a leaf, and outputs values[member, leaf]."""

    models: np.ndarray
    values: np.ndarray
    features: IntArray  # of all splits
    gains: FloatArray  # of all splits
    correct_counts: FloatArray = np.empty(0)  # from `fit_classes`: each member's correctly classified draws


class FeatureSubsets(NamedTuple):
    """Member j searches features[start:stop]: root_spans[j] for its root, and branch_spans[j] below it."""

    features: IntArray
    root_spans: IntArray
    branch_spans: IntArray

    @classmethod
    def create(
        cls, features: IntArray, p: int, root_count: IntArray | int, branch_count: IntArray | int
    ) -> FeatureSubsets:
        starts = np.arange(p) * len(features) // p
        return cls(features, *(np.column_stack([starts, starts + n]) for n in (root_count, branch_count)))


class Batch(NamedTuple):
    """Members to fit in one call. The first axis of each array is the member."""

    rows: IntArray  # the resamples
    depth: int
    subsets: FeatureSubsets
    seeds: IntArray
    leaves: IntArray  # output: the leaf index of every row of the table


class WeakLearner(Protocol):
    """A type of member. Its `table` is the representation of the features that `prepare` returns."""

    row_chunk_size: int  # for prediction

    def prepare(self, X: Matrix, thread_count: int) -> Any: ...

    def count_stored_values(self, table: Any) -> IntArray:
        """Count each feature's stored values. The result is empty if feature subsets are unsupported."""

    def estimate_cost(self, table: Any, draw_count: int, depth: int) -> int:
        """Estimate the operation count for fitting one member."""

    def fit_classes(self, table: Any, batch: Batch, y: IntArray, class_count: int) -> Members:
        """Fit members whose values are class indices."""

    def fit_gradients(self, table: Any, batch: Batch, derivatives: Derivatives, penalty: float) -> Members:
        """Fit members whose values are increments of the raw prediction."""

    def find_leaves(self, table: Any, models: np.ndarray, start: int, stop: int) -> IntArray:
        """Return the leaf indices of the rows `start:stop`, with axes (model, row)."""


class Trainer:
    """Fits a round's members in threads. `leaves` then holds each member's leaf index for every row."""

    def __init__(
        self, learner: WeakLearner, X: Matrix, p: int, max_features: int, rng: Generator, n_jobs: int
    ) -> None:
        self.learner, self.table = learner, learner.prepare(X, n_jobs)
        self.p, self.feature_count, self.max_features = p, X.shape[1], max_features
        self.stored_counts = learner.count_stored_values(self.table)
        self.leaves = np.empty((p, X.shape[0]), np.uint8)
        self._rng, self._n_jobs, self._block_count = rng, n_jobs, -(-X.shape[0] // BLOCK_SIZE)

    def fit_members(
        self,
        fit: Callable[[Any, Batch], Members],
        resample: Callable[[IntArray, int], IntArray],
        draw_count: int,
        depth: int,
        subsets: FeatureSubsets,
    ) -> Members:
        """Call `fit(table, batch)` on batches of the p members, with rows `resample(seeds, draw_count)`."""
        shuffled = self._rng.permutation(subsets.features)
        features = np.concatenate([shuffled, shuffled])  # so that a span can wrap around
        seeds, size = self._rng.integers(2**62, size=self.p), DRAWS_PER_BATCH // draw_count + 1

        def fit_batch(members: slice) -> Members:
            rows = resample(seeds[members], draw_count)
            spans = FeatureSubsets(features, subsets.root_spans[members], subsets.branch_spans[members])
            return fit(self.table, Batch(rows, depth, spans, seeds[members], self.leaves[members]))

        def fit_batches(part: slice) -> list[Members]:
            return [fit_batch(slice(j, min(j + size, part.stop))) for j in range(part.start, part.stop, size)]

        cost = self.p * self.learner.estimate_cost(self.table, draw_count, depth)
        batches = list(chain(*map_row_slices(fit_batches, self.p, cost, self._n_jobs)))
        return batches[0] if len(batches) == 1 else Members(*map(np.concatenate, zip(*batches, strict=True)))

    def map_blocks(self, function: Callable[[int, int], None]) -> None:
        """Call `function(start, stop)` in threads, on ranges of whole blocks that cover all rows."""

        def run_blocks(blocks: slice) -> None:
            function(blocks.start * BLOCK_SIZE, min(blocks.stop * BLOCK_SIZE, self.leaves.shape[1]))

        map_row_slices(run_blocks, self._block_count, self.leaves.size, self._n_jobs)

    def find_misclassified(self, votes: FloatArray, y: IntArray, D: FloatArray) -> tuple[IntArray, float]:
        """Return the mask of rows that the members' vote misclassifies, and the sum of `D` over them."""
        mask, sums = np.empty(len(y), np.uint8), np.empty(self._block_count)
        self.map_blocks(partial(_kernels.mark_misclassified, self.leaves, votes, y, D, mask, sums))
        return mask, sums.sum()

    def sum_derivatives(
        self, values: FloatArray, derivatives: Derivatives, weights: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the Hessian and the negative gradient of the loss in the members' coefficients."""
        sums = np.empty((self._block_count, self.p + 1, self.p))
        self.map_blocks(partial(_kernels.sum_derivatives, self.leaves, values, derivatives, weights, sums))
        total = sums.sum(axis=0)
        return total[:-1], total[-1]


class _EstimatorMember:
    """A fitted estimator. Its leaf index is the class or, if `soft`, an output in [0, 1] as a byte."""

    def __init__(self, estimator: BaseEstimator, X: Matrix, y: np.ndarray, soft: bool) -> None:
        self.estimator = estimator.fit(X, y) if np.ptp(y) else None  # many classifiers reject a single class
        self.label, self.soft = y[0], soft

    def find_leaves(self, X: Matrix) -> np.ndarray:
        if self.soft and self.estimator is not None and hasattr(self.estimator, "predict_proba"):
            return np.rint(MAX_LEAF_INDEX * self.estimator.predict_proba(X)[:, 1])
        labels = np.full(X.shape[0], self.label) if self.estimator is None else self.estimator.predict(X)
        return np.rint(MAX_LEAF_INDEX * labels.clip(0, 1)) if self.soft else labels


class EstimatorLearner:
    """A `WeakLearner` whose members are clones of the scikit-learn `estimator`."""

    row_chunk_size = 65_536

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator
        self._seed_names = [name for name in estimator.get_params() if name.endswith("random_state")]

    def prepare(self, X: Matrix, thread_count: int) -> Matrix:
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def count_stored_values(self, table: Matrix) -> IntArray:
        return np.arange(0)

    def estimate_cost(self, table: Matrix, draw_count: int, depth: int) -> int:
        return 10**9  # always above the threshold for threading

    def fit_classes(self, table: Matrix, batch: Batch, y: IntArray, class_count: int) -> Members:
        members = self._fit(table, batch, y, np.arange(class_count), soft=False)
        predicted = np.take_along_axis(batch.leaves, batch.rows, axis=1)
        return members._replace(correct_counts=(predicted == y[batch.rows]).sum(axis=1))

    def fit_gradients(self, table: Matrix, batch: Batch, derivatives: Derivatives, penalty: float) -> Members:
        values = np.linspace(-1, 1, MAX_LEAF_INDEX + 1, dtype=np.float32)
        gradient = derivatives.gradient
        if is_classifier(self.estimator):
            return self._fit(table, batch, (gradient > 0).view(np.uint8), values, soft=True)
        return self._fit(table, batch, 0.5 + 0.5 * gradient / (abs(gradient).max() or 1), values, soft=True)

    def find_leaves(self, table: Matrix, models: np.ndarray, start: int, stop: int) -> IntArray:
        rows = table[start:stop]
        return np.array([model.find_leaves(rows) for model in models], np.uint8)

    def _fit(self, X: Matrix, batch: Batch, y: np.ndarray, values: np.ndarray, soft: bool) -> Members:
        models, features, gains = [], [], []
        for rows, seed in zip(batch.rows, batch.seeds.tolist(), strict=True):
            estimator = clone(self.estimator).set_params(**dict.fromkeys(self._seed_names, seed % 2**31))
            models.append(_EstimatorMember(estimator, X[rows], y[rows], soft))
            importances = np.asarray(getattr(models[-1].estimator, "feature_importances_", []), float)
            features.append(np.flatnonzero(importances))
            gains.append(importances[features[-1]])
        batch.leaves[:] = self.find_leaves(X, np.array(models), 0, X.shape[0])
        values = np.tile(values, (len(models), 1))
        return Members(np.array(models), values, np.concatenate(features), np.concatenate(gains))
