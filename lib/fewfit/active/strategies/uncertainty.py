"""Uncertainty sampling for class targets (Lewis and Gale 1994), and the default strategy for classes."""

import numpy as np
lazy from scipy.spatial.distance import cdist
lazy from scipy.special import entr

from fewfit._arrays import FloatArray
from fewfit._compiled import limit_blas_threads
from fewfit.active.cache import Cache
from fewfit.active.pool import Pool
from fewfit.active.strategies import Strategy, apply_distance_penalty
from fewfit.active.strategies.committee import RandomStart
from fewfit.active.strategies.variance import MAX_PENDING, CandidateSet, get_candidate_set

CANDIDATE_COUNT, REFERENCE_COUNT = 1024, 512
MIN_AMBIGUITY = 0.02  # added to every row, so that a distant cluster is searched for a new class


def compute_ambiguity(p: FloatArray) -> FloatArray:
    """1 minus the margin between the two highest probabilities in each row of `p`."""
    second, first = np.sort(np.c_[np.zeros((len(p), 2)), p])[:, -2:].T
    return 1 - (first - second)


class Margin(RandomStart):
    """The row whose two most probable classes are closest. With several targets, the scores are added."""

    def compute_uncertainty(self, p: FloatArray) -> FloatArray:
        return compute_ambiguity(p)

    def score(self, pool: Pool) -> FloatArray:
        if not pool.ready:
            return self._score_initial_rows(pool)
        scores = np.sum([self.compute_uncertainty(fit.probabilities) for fit in pool.fits], axis=0)
        return apply_distance_penalty(scores, pool)


class Entropy(Margin):
    """The row whose class probabilities have the highest entropy."""

    def compute_uncertainty(self, p: FloatArray) -> FloatArray:
        return entr(p).sum(axis=1)


class _CoverageCandidates(CandidateSet):
    """A sample of the pool, with each row's ambiguity and its distance to the nearest attempted row."""

    def __init__(self, pool: Pool) -> None:
        sample, _ = pool.sampler.sample_rows(pool.unmeasured, CANDIDATE_COUNT, len(pool.labelled))
        super().__init__(pool, sample)
        X, transform = pool.X[self.rows], pool.surrogates.failure.rank_transform
        posteriors: list = [fit.acquisition_posterior for fit in pool.fits]
        self._ambiguity = (
            np.mean([compute_ambiguity(p.predict_proba(X)) for p in posteriors], axis=0) + MIN_AMBIGUITY
        )
        self._points, self._discount = transform(X), pool.failure_model.compute_discount(X)
        self._to_references = cdist(self._points, self._points[:REFERENCE_COUNT])
        to_labelled = cdist(self._points, transform(pool.X[pool.labelled]))
        self._distance = to_labelled.min(axis=1, initial=2 * self._to_references.max())

    def condition_on(self, index: int) -> None:
        self._distance = np.minimum(self._distance, cdist(self._points[[index]], self._points)[0])

    def compute_scores(self, is_exploration: bool) -> FloatArray:
        u = np.ones(len(self.rows)) if is_exploration else self._ambiguity
        reductions = np.maximum(self._distance[:REFERENCE_COUNT] - self._to_references, 0)
        return u * (reductions @ u[:REFERENCE_COUNT]) * self._discount


class UncertaintyCoverage(Strategy):
    """An ambiguous row that brings many other ambiguous rows closer to a label.

    The model cannot suspect a class that it has not seen, so ever rarer queries ignore it: those after a
    triangular number of rows.
    """

    model = "auto"

    def __init__(self) -> None:
        self._cache: Cache[_CoverageCandidates] = Cache()

    @limit_blas_threads()
    def score(self, pool: Pool) -> FloatArray:
        candidates = get_candidate_set(self._cache, pool, lambda: _CoverageCandidates(pool))
        is_exploration = ((8 * len(pool.selected) + 1) ** 0.5).is_integer()
        return np.bincount(candidates.rows, candidates.compute_scores(is_exploration), len(pool.X))

    def active(self, pool: Pool) -> bool:
        return len(pool.pending) <= MAX_PENDING
