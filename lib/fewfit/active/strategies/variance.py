"""Integrated variance reduction (Cohn 1996), the default strategy without a goal.

Observing row n lowers the variance of row j by cov(j, n)² / (var(n) + noise). If the predictions come
from a ridge regression, the strategy reduces the expected error of that model instead.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit._compiled import limit_blas_threads
from fewfit.active.cache import Cache
from fewfit.active.pool import Pool
from fewfit.active.strategies import Strategy
from fewfit.active.strategies.linear import RidgeErrorReduction
from fewfit.active.surrogates import JointPosterior, PredictiveDistribution

CANDIDATE_COUNT = 768  # a larger pool is resampled after every label
REFERENCE_COUNT = 384  # the first candidates, whose error represents the pool's
MAX_PENDING = 256  # rows that a posterior is conditioned on; GSx fills a larger batch


class VarianceReduction:
    """The reduction in one target's total squared error from observing each row of `joint`.

    `weights` multiplies each row's variance. The first `reference_count` rows each represent
    `rows_per_reference` rows of the pool. An atypical row is less informative about other rows than the model
    predicts, so its noise is inflated by the fraction `noise_inflation`.
    """

    def __init__(
        self,
        joint: JointPosterior,
        weights: FloatArray,
        reference_count: int,
        rows_per_reference: float,
        noise_inflation: FloatArray | float = 0,
    ) -> None:
        self._joint, self._weights = joint, weights
        self._rows_per_reference, self._noise_inflation = rows_per_reference, noise_inflation
        self._covariance = joint.compute_covariance(slice(reference_count))

    def compute_gains(self) -> FloatArray:
        """Cohn's criterion over the other rows, plus the row's whole variance, since its label is known."""
        variance = self._joint.variance + self._joint.noise
        np.fill_diagonal(self._covariance, 0)
        squares = self._weights[: len(self._covariance)].astype(np.float32) @ np.square(self._covariance)
        inflated_variance = variance + self._joint.noise * self._noise_inflation
        return self._rows_per_reference * squares / inflated_variance + self._weights * variance

    def condition_on(self, index: int) -> None:
        factor = self._joint.condition_on(index)
        self._covariance -= factor[: len(self._covariance), None] * factor


def compute_squared_slopes(marginals: PredictiveDistribution) -> FloatArray:
    """The positive factor that converts each row's variance on the warped scale to the target's scale."""
    slopes = marginals.compute_mean_slope()
    return np.maximum(slopes, 1e-3 * slopes.max() or 1) ** 2


class CandidateSet(ABC):
    """Joint posteriors over `rows`, which are conditioned once on each pending or failed row.

    Conditioning on a failed row lowers the scores of the rows that are correlated with it.
    """

    def __init__(self, pool: Pool, candidates: IntArray) -> None:
        extra_rows = np.setdiff1d(get_attempted_rows(pool), candidates)
        self.rows: IntArray = np.append(candidates, extra_rows).astype(np.intp)
        self._indices = {row: index for index, row in enumerate(self.rows.tolist())}
        self._conditioned: set[int] = set()

    @abstractmethod
    def condition_on(self, index: int) -> None:
        """Condition on a future observation of rows[index]."""

    def try_condition(self, rows: list[int]) -> bool:
        """Condition on the new `rows`, unless one is not in the set; then return False."""
        new_rows = [row for row in rows if row not in self._conditioned]
        if any(row not in self._indices for row in new_rows):
            return False
        for row in new_rows:
            self.condition_on(self._indices[row])
        self._conditioned.update(new_rows)
        return True


def get_attempted_rows(pool: Pool) -> list[int]:
    """The most recent failed rows, and the pending rows."""
    return [*list(pool.skipped)[-MAX_PENDING:], *pool.pending]


def get_candidate_set[C: CandidateSet](cache: Cache[C], pool: Pool, create: Callable[[], C]) -> C:
    """The cached candidates conditioned on the attempted rows. They are rebuilt if more has changed."""
    key = pool.fits, pool.epoch, len(pool.skipped)
    while not (candidates := cache.get(key, create)).try_condition(get_attempted_rows(pool)):
        cache.clear()
    return candidates


def find_duplicates(X: FloatArray, rows: IntArray, reference_rows: IntArray) -> BoolArray:
    """A mask of the `rows` whose features equal those of a reference row."""
    row_dtype = np.dtype((np.void, X[0].nbytes))

    def to_bytes(indices: IntArray) -> list:
        return (X[indices] + 0.0).view(row_dtype).ravel().tolist()  # adding 0.0 normalises -0.0

    references = set(to_bytes(reference_rows))
    return np.array([features in references for features in to_bytes(rows)], bool)


class _VarianceCandidates(CandidateSet):
    """A sample of the pool, and each target's variance reduction in it.

    Rare rows are oversampled and not reweighted, because a small group may deviate from the prior.
    """

    def __init__(self, pool: Pool, exploration: float, leverage_penalty: float) -> None:
        mask = pool.targets.filter_feasible(pool.unmeasured)
        sample, _ = pool.sampler.sample_rows(mask, CANDIDATE_COUNT, len(pool.labelled))
        super().__init__(pool, sample)
        X, reference_count = pool.X[self.rows], min(REFERENCE_COUNT, len(sample))
        rows_per_reference = (np.count_nonzero(mask) - 1) / max(reference_count - 1, 1)
        success_probability = 1 - pool.failure_model.predict_probability(X)  # a failing row has no error
        self.discount = pool.failure_model.compute_discount(X)
        self.reductions = []
        for fit in pool.fits:
            marginals, joint = fit.acquisition_posterior.predict_joint(X, exploration)
            weights = success_probability * compute_squared_slopes(marginals) / fit.scale**2
            inflation = leverage_penalty * fit.acquisition_posterior.compute_leverage(X)
            self.reductions.append(
                VarianceReduction(joint, weights, reference_count, rows_per_reference, inflation)
            )

    def condition_on(self, index: int) -> None:
        for reduction in self.reductions:
            reduction.condition_on(index)


class _RidgeCandidates(CandidateSet):
    """A sample of the pool, and each target's reduction in the error of a ridge regression."""

    def __init__(self, pool: Pool, exploration: float, penalty: float) -> None:
        mask = pool.targets.filter_feasible(pool.unmeasured)
        sample, weights = pool.sampler.sample_rows(mask, CANDIDATE_COUNT, len(pool.labelled))
        super().__init__(pool, sample)
        X, weights = pool.X[self.rows], weights[:REFERENCE_COUNT]
        weights *= np.count_nonzero(mask) / weights.sum()
        weights *= 1 - pool.failure_model.predict_probability(X[: len(weights)])
        self._has_failed = np.isin(self.rows, list(pool.skipped))
        is_known_to_fail = find_duplicates(pool.X, self.rows, self.rows[self._has_failed])
        self.discount = pool.failure_model.compute_discount(X) * ~is_known_to_fail
        self.reductions = []
        for fit in pool.fits:
            marginals, joint = fit.acquisition_posterior.predict_joint(X, exploration)
            slopes, bias = np.sqrt(compute_squared_slopes(marginals)) / fit.scale, np.zeros(len(X))
            if len(fit.rows):
                bias = (marginals.compute_mean() - fit.posterior.predict_mean(X)) / fit.scale
            all_X = np.vstack([X, pool.X[fit.rows]])
            self.reductions.append(RidgeErrorReduction(all_X, penalty, joint, slopes, bias, weights))

    def condition_on(self, index: int) -> None:
        if not self._has_failed[index]:  # a failed row never enters the regression
            for reduction in self.reductions:
                reduction.condition_on(index)


class IntegratedVarianceReduction(Strategy):
    """The variance reduction, summed over the targets in units of each target's variance."""

    model = "auto"
    exploration = 1.0  # see Posterior.predict_joint
    leverage_penalty = 1.0  # the noise inflation per unit of leverage

    def __init__(self) -> None:
        self._variance_cache: Cache[_VarianceCandidates | _RidgeCandidates] = Cache()

    @limit_blas_threads()
    def score(self, pool: Pool) -> FloatArray:
        """A row that is likely to fail is discounted, and a duplicate of a selected row scores 0."""
        candidates = get_candidate_set(self._variance_cache, pool, lambda: self._create_candidates(pool))
        gains = sum(reduction.compute_gains() for reduction in candidates.reductions)
        is_duplicate = find_duplicates(pool.X, candidates.rows, pool.selected)
        scores = np.zeros(len(pool.X))
        scores[candidates.rows] = gains * candidates.discount * ~is_duplicate
        return scores

    def active(self, pool: Pool) -> bool:
        return len(pool.pending) <= MAX_PENDING

    def _create_candidates(self, pool: Pool) -> _VarianceCandidates | _RidgeCandidates:
        """With a goal the acquisition surrogate finds the optimum, so the design always serves it."""
        if (penalty := pool.surrogates.ridge_penalty) is None or pool.targets.goals:
            return _VarianceCandidates(pool, self.exploration, self.leverage_penalty)
        return _RidgeCandidates(pool, self.exploration, penalty)
