"""The paper's baselines (section 3.2): random sampling, and two strategies with a bootstrap committee."""

from functools import reduce

import numpy as np

from fewfit._arrays import FloatArray
from fewfit.active._kernels import select_top_rows
from fewfit.active.pool import FittedTarget, Pool
from fewfit.active.strategies import Strategy, apply_distance_penalty

COMMITTEE_SIZE = 4


class Random(Strategy):
    """The baseline BL: every row has a fixed random score."""

    passive = True

    def score(self, pool: Pool) -> FloatArray:
        return pool.random_scores

    def active(self, pool: Pool) -> bool:
        return True

    def select(self, pool: Pool, n: int) -> list[int]:
        return select_top_rows(self.score(pool), pool.available, n)


class RandomStart(Strategy):
    """Starts with the K0 rows that `Random` would query, except for duplicates within a batch."""

    def active(self, pool: Pool) -> bool:
        return pool.ready or len(pool.selected) < pool.n_initial

    def _score_initial_rows(self, pool: Pool) -> FloatArray:
        return pool.random_scores * (pool.distance > 0 if pool.pending else 1)


class QBC(RandomStart):
    """Query by committee: the row on which the members disagree most."""

    def score(self, pool: Pool) -> FloatArray:
        """The variance of f_b(x) over the members b. With several targets, the product of the variances."""
        if not pool.ready:
            return self._score_initial_rows(pool)
        variance = reduce(np.multiply, [_compute_variance(fit, pool.seed) for fit in pool.fits])
        return apply_distance_penalty(variance, pool)


class EMCM(RandomStart):
    """Expected model change maximisation: the row whose label is expected to change a linear model most."""

    def score(self, pool: Pool) -> FloatArray:
        """The mean of |f_b(x) - f(x)| ||x|| over the members b: the size of a gradient step on x."""
        if not pool.ready:
            return self._score_initial_rows(pool)
        residual = reduce(np.multiply, [_compute_mean_residual(fit, pool.seed) for fit in pool.fits])
        return apply_distance_penalty(residual * pool.norms, pool)


def _compute_variance(fit: FittedTarget, seed: int) -> FloatArray:
    members = fit.predict_committee(COMMITTEE_SIZE, seed)
    deviations = members - members.sum(axis=0) / COMMITTEE_SIZE
    variance = np.einsum("b...,b...->...", deviations, deviations) / COMMITTEE_SIZE
    if fit.column.target.is_class:  # summed over the class probabilities
        variance = variance.sum(axis=1)
    return variance * (variance > fit.resolution**2)


def _compute_mean_residual(fit: FittedTarget, seed: int) -> FloatArray:
    members = fit.predict_committee(COMMITTEE_SIZE, seed)
    residual = np.abs(members - fit.predictions).sum(axis=0) / COMMITTEE_SIZE
    return residual * (residual > fit.resolution)
