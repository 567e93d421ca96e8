"""The default classifier: an average of kernel logistic regression, extra trees and a linear discriminant."""

import numpy as np
lazy from scipy.spatial.distance import cdist
lazy from scipy.special import expit, softmax

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit._compiled import limit_blas_threads
from fewfit.active._kernels.extra_trees import count_votes, grow_trees
from fewfit.gp.process import MAX_LABELS

QUANTILE_SAMPLE_SIZE = 2000  # rows
TREE_COUNT, OUT_OF_BAG_FRACTION = 128, 0.12
CONSTANT, LINEAR, LOCAL = 4.0, 4.0, 8.0  # the prior variances of the log odds, by kernel term
DISCRIMINANT_WEIGHT, SHRINKAGE = 0.3, 0.16
NEWTON_STEP_COUNT = 5
CHUNK_ROWS = 4096
LOG_EXPONENTS, PRIOR_MEAN, PRIOR_STD = np.linspace(-2, 2, 41), 0.0, 0.6


class RankTransform:
    """Averages each feature's rank among the rows of `X` with its z-score, which tames skewed features."""

    def __init__(self, X: FloatArray) -> None:
        sample = X[np.random.default_rng(0).permutation(len(X))[:QUANTILE_SAMPLE_SIZE]]
        self._sorted, self._mean, std = np.sort(sample.T), sample.mean(axis=0), sample.std(axis=0)
        # The z-score of a rare level of an indicator would be huge, so it has only its rank.
        is_indicator = np.count_nonzero(np.diff(self._sorted), axis=1) <= 1
        self._z_factor, self._rank_factor = ~is_indicator / (std + is_indicator), (1 + is_indicator) * 0.87
        F = self._blend(sample)
        self._centre, self._radius = F.mean(axis=0), np.sqrt(F.var(axis=0).sum()) or 1

    def __call__(self, X: FloatArray) -> FloatArray:
        return np.ascontiguousarray(self._blend(X) - self._centre) / self._radius

    def _blend(self, X: FloatArray) -> FloatArray:
        pairs = zip(self._sorted, X.T, strict=True)
        ranks = np.column_stack([s.searchsorted(x) + s.searchsorted(x, "right") for s, x in pairs])
        z = np.arcsinh((X - self._mean) * self._z_factor / 2)
        return ranks * (self._rank_factor / self._sorted.shape[1]) + 1.25 * z


class ClassEnsemble:
    """A classifier fitted to the labels `y` of the rows `X`, which are 0, 1 and so on without a gap."""

    @limit_blas_threads()
    def __init__(self, transform: RankTransform, X: FloatArray, y: IntArray) -> None:
        if len(y) > MAX_LABELS:
            raise ValueError(
                f"The default classifier supports at most {MAX_LABELS:,} labels; got {len(y):,}."
            )
        self._transform, self._F = transform, transform(X)
        is_out = np.random.default_rng(0).random((TREE_COUNT, len(y))) < OUT_OF_BAG_FRACTION
        is_out[is_out.all(axis=1)] = False
        self._trees = grow_trees(self._F, y, ~is_out, max(2, round(X.shape[1] ** 0.5)))
        K = self._compute_kernel(self._F)
        self._weights, log_odds = np.stack([_fit_logistic(K, y == c) for c in range(y.max() + 1)], axis=-1)
        self._slopes, self._intercepts = _fit_discriminant(self._F, y)
        self._exponent = _fit_exponent(self._average_models(self._F, log_odds, is_out), y)

    def _compute_kernel(self, F: FloatArray) -> FloatArray:
        return CONSTANT + LINEAR * F @ self._F.T + LOCAL * np.exp(-cdist(F, self._F))

    def _average_models(self, F: FloatArray, log_odds: FloatArray, is_voting: BoolArray) -> FloatArray:
        """The mean of the probabilities of the logistic regression and the trees."""
        votes = count_votes(F, *self._trees, is_voting, log_odds.shape[1]) + 1e-9
        return np.mean([p / p.sum(axis=1, keepdims=True) for p in (expit(log_odds), votes)], axis=0)

    @limit_blas_threads()
    def predict_proba(self, X: FloatArray) -> FloatArray:
        chunks = []
        for F in map(self._transform, np.split(X, range(CHUNK_ROWS, len(X), CHUNK_ROWS))):
            log_odds = self._compute_kernel(F) @ self._weights
            p = self._average_models(F, log_odds, np.ones((TREE_COUNT, len(F)), bool))
            p += DISCRIMINANT_WEIGHT * softmax((F @ self._slopes + self._intercepts) / 2, axis=1)
            chunks.append(softmax(self._exponent * np.log(p), axis=1))
        return np.vstack(chunks)


def _fit_exponent(held_out: FloatArray, y: IntArray) -> float:
    """Temperature scaling. A class's only label is ignored, since it is unpredictable when held out."""
    rows = np.flatnonzero(np.bincount(y)[y] > 1)
    p = softmax(np.exp(LOG_EXPONENTS)[:, None, None] * np.log(held_out), axis=2)[:, rows, y[rows]]
    log_prior = -(((LOG_EXPONENTS - PRIOR_MEAN) / PRIOR_STD) ** 2) / 2
    return np.exp(softmax(np.log(p + 0.01 / held_out.shape[1]).sum(axis=1) + log_prior) @ LOG_EXPONENTS)


def _fit_discriminant(F: FloatArray, y: IntArray) -> tuple[FloatArray, FloatArray]:
    """The slopes and intercepts of linear discriminant analysis with shrinkage, by Woodbury's identity."""
    means = np.array([F[y == c].mean(axis=0) for c in range(y.max() + 1)]).T
    R, degrees_of_freedom = F - means.T[y], len(y) - y.max() - 1 + 2 * SHRINKAGE * F.shape[1]
    slopes = means - R.T @ np.linalg.solve(R @ R.T + SHRINKAGE * np.eye(len(y)), R @ means)
    slopes *= degrees_of_freedom / SHRINKAGE
    return slopes, np.log(np.bincount(y)) - (means * slopes).sum(axis=0) / 2


def _fit_logistic(K: FloatArray, y: BoolArray) -> tuple[FloatArray, FloatArray]:
    """The weights a whose log odds K a are the posterior mode, and Laplace's leave-one-out log odds."""
    weights = np.zeros(len(y))
    for _ in range(NEWTON_STEP_COUNT):
        p = expit(log_odds := K @ weights)
        noise = 1 / (p * (1 - p) + 1e-6)
        system, responses = K + np.diag(noise), log_odds + (y - p) * noise
        weights = np.linalg.solve(system, responses)
    return weights, responses - weights / np.linalg.inv(system).diagonal()
