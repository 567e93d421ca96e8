"""Greedy sampling (Wu, Lin and Huang 2019): GSx, GSy and iGS, Algorithms 1 to 3, and a later variant.

As in the paper, m is a selected row and n is any row; each function returns its value for every n. `score`
defines an algorithm, and `select` finds the same argmax faster.
"""

from functools import reduce

import numpy as np

from fewfit._arrays import FloatArray
from fewfit.active._kernels import FastPaths, compute_distances, select_top_rows
from fewfit.active.pool import Pool
from fewfit.active.ridge import PaperRidge
from fewfit.active.strategies import Strategy


def dx(pool: Pool, m: int) -> FloatArray:
    """Equation 1: the distance between inputs, ||x_n - x_m||."""
    return compute_distances(pool.X, pool.X[m])


def dy(pool: Pool, m: int) -> FloatArray:
    """Equation 3: the distance between outputs, |f(x_n) - y_m|.

    For classes it is ||p(x_n) - y_m||₁ / 2 between probability vectors, which is 1 - p(y_m | x_n) once m is
    labelled. With several targets, their distances are multiplied (Wu and Huang 2018).
    """
    product = np.ones(len(pool.X))
    for fit in pool.fits:
        if fit.column.target.is_class:
            p, label = fit.probabilities, fit.column.values[m]
            y_m = p[m] if np.isnan(label) else fit.posterior.codes == label
            distance = np.abs(p - y_m).sum(axis=1) / 2
        else:
            distance = np.abs(fit.predictions - fit.impute_labels(m))
        product *= np.where(distance > fit.resolution, distance, 0)
    return product


class GSx(Strategy):
    """Algorithm 1: the row nearest the centroid, then always the row farthest from the selected rows."""

    passive = True

    def score(self, pool: Pool) -> FloatArray:
        """Equation 2."""
        if not len(pool.selected):
            centroid = np.einsum("nj->j", pool.X) / len(pool.X)
            return -compute_distances(pool.X, centroid)
        return reduce(np.minimum, (dx(pool, m) for m in pool.selected))

    def active(self, pool: Pool) -> bool:
        return True

    def select(self, pool: Pool, n: int) -> list[int]:
        if not len(pool.selected):
            return select_top_rows(self.score(pool), pool.available, 1)
        return pool.fast_paths.select_farthest(pool.selected, n)


class GSy(Strategy):
    """Algorithm 2: the row whose prediction is farthest from every label."""

    def score(self, pool: Pool) -> FloatArray:
        """Equation 4."""
        return reduce(np.minimum, (dy(pool, m) for m in pool.selected))

    def select(self, pool: Pool, n: int) -> list[int]:
        if not _has_fast_path(pool):
            return super().select(pool, n)
        return select_max_product(pool, pool.fast_paths, use_dx=False)


class IGS(Strategy):
    """Algorithm 3, improved greedy sampling: the row that is farthest in inputs and outputs together."""

    def score(self, pool: Pool) -> FloatArray:
        """Equation 11."""
        return reduce(np.minimum, (dx(pool, m) * dy(pool, m) for m in pool.selected))

    def select(self, pool: Pool, n: int) -> list[int]:
        return select_max_product(pool, pool.fast_paths) if _has_fast_path(pool) else super().select(pool, n)


class FeatureWeightedIGS(Strategy):
    """FW-iGS: iGS in which each feature is multiplied by its current ridge coefficient."""

    def active(self, pool: Pool) -> bool:
        return pool.ready and all(len(fit.rows) for fit in pool.fits)

    def score(self, pool: Pool) -> FloatArray:
        X = _weight_features(pool)
        return reduce(np.minimum, (compute_distances(X, X[m]) * dy(pool, m) for m in pool.selected))

    def select(self, pool: Pool, n: int) -> list[int]:
        if len(pool.fits) > 1:
            return super().select(pool, n)
        return select_max_product(pool, FastPaths(_weight_features(pool), pool.available))


def _has_fast_path(pool: Pool) -> bool:
    return len(pool.columns) == 1 and not pool.columns[0].target.is_class


def _weight_features(pool: Pool) -> FloatArray:
    """With several targets, a weight is the norm of the coefficients, each in units of its target's scale."""
    ridge = PaperRidge(penalty) if (penalty := pool.surrogates.ridge_penalty) else PaperRidge()
    slopes = [ridge.fit(pool.X[fit.rows], fit.observations.values).coef_ / fit.scale for fit in pool.fits]
    return (pool.X - pool.X[0]) * np.linalg.norm(slopes, axis=0)


def select_max_product(pool: Pool, fast_paths: FastPaths, use_dx: bool = True) -> list[int]:
    """The argmax of equation 11 or 4 for one target, with the features and candidates of `fast_paths`."""
    (fit,), selected = pool.fits, pool.selected
    y = fit.impute_labels(selected) if pool.pending else fit.column.values[selected]
    return fast_paths.select_max_product(selected, y, fit.predictions, fit.resolution, use_dx)
