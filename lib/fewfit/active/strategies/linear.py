"""Optimal design for a linear model: if it is correct (BAIT), and if it is not (`auto` with ridge)."""

import numpy as np

from fewfit._arrays import FloatArray
from fewfit._compiled import limit_blas_threads
from fewfit.active.cache import Cache
from fewfit.active.pool import Pool
from fewfit.active.strategies import Strategy
from fewfit.active.surrogates import JointPosterior

PRIOR_PRECISION = 0.01  # of each coefficient, in units of the noise precision; the paper's λ
MIN_PENALTY = 1e-4  # keeps the normal equations invertible


class BAIT(Strategy):
    """Greedy I-optimal design (Ash and others 2021; Holzmüller and others 2023), by forward selection.

    The query is the row that most reduces the pool's mean posterior variance under Bayesian linear regression
    on an intercept and the z-scored features. A duplicate of a selected row scores 0.
    """

    passive = True

    def __init__(self) -> None:
        self._features: Cache[tuple[FloatArray, FloatArray]] = Cache()

    @limit_blas_threads()
    def score(self, pool: Pool) -> FloatArray:
        """z'C M C z / (1 + z'C z), for the coefficients' covariance C and the pool's second moment M."""
        Z, M = self._features.get(pool.epoch, lambda: (Z := _compute_features(pool.X), Z.T @ Z / len(Z)))
        selected = Z[pool.selected]
        ZC = Z @ np.linalg.inv(selected.T @ selected + PRIOR_PRECISION * np.eye(len(M)))
        gains = np.einsum("nj,nj->n", ZC @ M, ZC) / (1 + np.einsum("nj,nj->n", ZC, Z))
        return gains * (pool.distance > 0)

    def active(self, pool: Pool) -> bool:
        return len(pool.selected) > 0


class RidgeErrorReduction:
    """The reduction in a ridge regression's expected squared error from observing each candidate.

    Observing row n changes the residuals e to e - g e[n], where g = Z C z / (1 + z'C z) is its influence.
    The expected loss thus depends only on E[e e'], which `joint` supplies even if the target is not linear.

    `X` has the candidates, followed by the labelled rows. `bias` is each candidate's expected residual, and
    `slopes` converts `joint` to the same scale. The first candidates each represent `weights` pool rows.
    """

    def __init__(
        self,
        X: FloatArray,
        penalty: float,
        joint: JointPosterior,
        slopes: FloatArray,
        bias: FloatArray,
        weights: FloatArray,
    ) -> None:
        Z, labelled = np.split(_compute_features(X), [len(bias)])
        penalties = np.maximum(penalty * (np.arange(Z.shape[1]) > 0), MIN_PENALTY)  # none on the intercept
        self._Z, self._ZC = Z, np.linalg.solve(labelled.T @ labelled + np.diag(penalties), Z.T).T
        self._joint, self._slopes, self._weights = joint, slopes, weights
        self._left, self._right = bias[None], bias[None]  # E[e e'] is left' right plus the covariance
        self._squared_errors = bias**2 + (joint.variance + joint.noise) * slopes**2
        self._weighted_Z = Z[: len(weights)].T * weights
        self._projections = self._weighted_Z @ self._compute_moments(0, len(weights))

    def compute_gains(self) -> FloatArray:
        """The decrease over the other rows, plus the row's whole error. Below a negative median it is 0."""
        Z, count, errors = self._Z, len(self._weights), self._squared_errors
        leverage = np.einsum("nj,nj->n", self._ZC, Z)
        U, self_influence = self._ZC / (1 + leverage[:, None]), (leverage / (1 + leverage))[:count]
        squares = np.einsum("nj,nj->n", U @ (self._weighted_Z @ Z[:count]), U)
        gains = 2 * np.einsum("nj,jn->n", U, self._projections) - squares * errors + errors
        gains[:count] -= self._weights * self_influence * (2 - self_influence) * errors[:count]
        return np.maximum(gains - min(np.median(gains), 0), 0)

    def condition_on(self, index: int) -> None:
        """Subtract g a' + a g' from E[e e'], for a = E[e e[n]] - g E[e[n]²] / 2."""
        g = self._Z @ self._ZC[index] / (1 + self._Z[index] @ self._ZC[index])
        a = self._compute_moments(index, index + 1)[0] - g * self._squared_errors[index] / 2
        left, right = -np.array([g, a]), np.array([a, g])
        self._left, self._right = np.vstack([self._left, left]), np.vstack([self._right, right])
        self._projections += self._weighted_Z @ left[:, : len(self._weights)].T @ right
        self._squared_errors -= 2 * g * a
        self._ZC -= g[:, None] * self._ZC[index]

    def _compute_moments(self, start: int, stop: int) -> FloatArray:
        """The rows of E[e e'] from `start` to `stop`."""
        moments = self._joint.compute_covariance(slice(start, stop)) * self._slopes
        moments *= self._slopes[start:stop, None]
        moments += self._left[:, start:stop].T @ self._right
        np.fill_diagonal(moments[:, start:], self._squared_errors[start:stop])
        return moments


def _compute_features(X: FloatArray) -> FloatArray:
    """Return an intercept and the z-scores. More columns than rows are rotated into as many as rows."""
    Z = X - X[0]
    Z -= Z.mean(axis=0)
    Z /= np.sqrt(np.einsum("nj,nj->j", Z, Z) / max(len(Z) - 1, 1)) + ~Z.any(axis=0)
    return np.column_stack([np.ones(len(Z)), np.linalg.qr(Z.T, mode="r").T if Z.shape[1] > len(Z) else Z])
