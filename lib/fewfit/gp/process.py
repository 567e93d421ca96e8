"""The Gaussian process surrogate, with outlier detection.

An outlier distorts the fit and can mask another. Candidates are therefore held out first, and then tested
against a model fitted without any of them (after Rosner 1983). An outlier does not move the mean. It
may still be real, so the predictive distributions around it get a longer tail on its side.
"""

from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit._compiled import limit_blas_threads
from fewfit.gp.ensemble import Ensemble
from fewfit.gp.predictive import JointPosterior, PredictiveDistribution
from fewfit.gp.transforms import InputTransform
from fewfit.observations import Censoring, ObservationArray

MAX_LABELS = 10_000
MIN_OUTLIER_TEST_LABELS = 10
MAX_OUTLIER_FRACTION = 0.1  # a larger fraction indicates a heavy tail
MAX_OUTLIER_ROUNDS = 3
OUTLIER_Z_SCORE = 7.0
MIN_RAW_RESIDUAL = 5.0  # in leave-one-out RMSEs of the inliers
MIN_RELATIVE_RMSE = 0.1  # in their standard deviations, so that a kink in noise-free data is no outlier
BEST_LABEL_FACTOR = 0.5  # lowers the threshold for a label that would be the best, since users act on it
CANDIDATE_FACTOR = 0.4  # lowers the threshold for a model that was fitted with the candidate
TAIL_Z_SCORE = 1.6  # of an outlier in the widened distribution of its row: inside the 90% interval


class GaussianProcess:
    """The unfitted surrogate. All rows of `X`, labelled or not, determine the input transform."""

    def __init__(self, X: FloatArray) -> None:
        self._X = X

    @cached_property
    def input_transform(self) -> InputTransform:
        return InputTransform(self._X)

    def fit_posterior(self, X: FloatArray, labels: ObservationArray) -> ProcessPosterior:
        return ProcessPosterior(self.input_transform, X, labels)


class ProcessPosterior:
    """The fitted surrogate. It implements `fewfit.active.surrogates.Posterior`."""

    def __init__(self, transform: InputTransform, X: FloatArray, labels: ObservationArray) -> None:
        if len(X) > MAX_LABELS:
            raise ValueError(
                f"The Gaussian process supports at most {MAX_LABELS:,} observations; got {len(X):,}. "
                "Use a model and a strategy other than 'auto'."
            )
        self._transform, self._X, self._labels = transform, X, labels
        with limit_blas_threads() if len(X) < 1000 else nullcontext():
            self.ensemble, self._is_used = self._fit_without_outliers()
        self.outlier_indices: IntArray = np.flatnonzero(~self._is_used)

    def _fit_subset(self, rows: BoolArray | IntArray, base: Ensemble | None = None) -> Ensemble:
        return Ensemble(self._transform, self._X[rows], self._labels.select(rows), base)

    def predict_mean(self, X: FloatArray) -> FloatArray:
        return self.ensemble.predict_mean(X)

    def predict_std(self, X: FloatArray) -> FloatArray:
        marginals = self.predict_marginals(X)
        return marginals.compute_std(self.compute_mean(marginals))

    def compute_mean(self, marginals: PredictiveDistribution) -> FloatArray:
        return self.ensemble.compute_expectation(marginals.loc)

    def compute_leverage(self, X: FloatArray) -> FloatArray:
        return (self.ensemble.input_transform(X) ** 2).mean(axis=0)

    def predict_marginals(self, X: FloatArray) -> PredictiveDistribution:
        return self._widen_tails(self.ensemble.predict_marginals(X), X)

    def predict_joint(
        self, X: FloatArray, exploration: float = 0.0
    ) -> tuple[PredictiveDistribution, JointPosterior]:
        marginals, joint = self.ensemble.predict_joint(X, interaction_shift=exploration)
        return self._widen_tails(marginals, X), joint

    def predict_leave_one_out(self) -> PredictiveDistribution:
        inliers = self.ensemble.predict_leave_one_out()
        if self._is_used.all():
            return inliers
        outliers = self.ensemble.predict_marginals(self._X[self.outlier_indices])
        order = np.argsort(np.append(np.flatnonzero(self._is_used), self.outlier_indices))
        loc, scale = np.append(inliers.loc, outliers.loc), np.append(inliers.scale, outliers.scale)
        return replace(inliers, loc=loc[order], scale=scale[order])

    def predict_bootstrap(self, X: FloatArray, samples: IntArray) -> FloatArray:
        """Predict `X` from the distinct inliers of each bootstrap sample, at the mean hyperparameters."""
        subsets = (rows[self._is_used[rows]] if self._is_used[rows].any() else rows for rows in samples)
        return np.array(
            [self._fit_subset(np.unique(rows), self.ensemble).predict_mean(X) for rows in subsets]
        )

    def _widen_tails(self, marginals: PredictiveDistribution, X: FloatArray) -> PredictiveDistribution:
        """Extend the tails towards each outlier, in proportion to the proximity to its row."""
        if self._is_used.all():
            return marginals
        tail_scales = np.zeros((2, len(X)))
        for row, residual in zip(self._X[self.outlier_indices], self._outlier_residuals, strict=True):
            side, scales = int(residual > 0), abs(residual) * self.ensemble.compute_proximity(row, X)
            tail_scales[side] = np.maximum(tail_scales[side], scales / TAIL_Z_SCORE)
        return replace(marginals, tail_scales=tail_scales)

    @cached_property
    def _outlier_residuals(self) -> FloatArray:
        """Latent residuals. Clipping at one range beyond the inliers and the goal bounds their effect."""
        goal, warp, indices = self._labels.target.goal, self.ensemble.warp, self.outlier_indices
        values = np.append(self.ensemble.labels.values, [goal.low, goal.high, *goal.limits] if goal else [])
        t = warp.transform(values[np.isfinite(values)])
        clipped = warp.transform(self._labels.values[indices]).clip(t.min() - np.ptp(t), t.max() + np.ptp(t))
        return clipped - self.ensemble.predict_marginals(self._X[indices]).loc

    def _fit_without_outliers(self) -> tuple[Ensemble, BoolArray]:
        """Return the model and the mask of the labels that it uses."""
        k = len(self._X)
        is_inlier = np.ones(k, bool)
        full_model = model = self._fit_subset(is_inlier)
        threshold = OUTLIER_Z_SCORE * max(k / 60, 1) ** 0.25  # the largest valid residual grows with k
        for _ in range(MAX_OUTLIER_ROUNDS if k >= MIN_OUTLIER_TEST_LABELS else 0):
            max_count = int(MAX_OUTLIER_FRACTION * k) - np.count_nonzero(~is_inlier)
            candidates = _find_outlier_candidates(model, CANDIDATE_FACTOR * threshold)[:max_count]
            if not len(candidates):
                break
            is_inlier[np.flatnonzero(is_inlier)[candidates]] = False
            model = self._fit_subset(is_inlier)
        while not is_inlier.all():  # an accepted candidate changes the model, which may then explain another
            is_outlier = self._verify_outliers(model, is_inlier, threshold)
            if (is_outlier != is_inlier).all():
                break
            is_inlier = ~is_outlier
            model = full_model if is_inlier.all() else self._fit_subset(is_inlier)
        return model, is_inlier

    def _verify_outliers(self, model: Ensemble, is_inlier: BoolArray, threshold: float) -> BoolArray:
        """Mask held-out labels beyond `threshold`, unless a novel feature or a neighbour explains them."""
        X, y = self._X, self._labels.values
        marginals, z_scores = model.predict_marginals(X[~is_inlier]), np.zeros(len(y))
        z_scores[~is_inlier] = (model.warp.transform(y[~is_inlier]) - marginals.loc) / marginals.scale
        # A log warp magnifies small differences near its origin, so the raw residual must also be large.
        loo_errors = model.compute_expectation(model.predict_leave_one_out().loc) - model.labels.values
        rmse = max(np.sqrt(np.mean(loo_errors**2)), MIN_RELATIVE_RMSE * model.labels.values.std())
        is_large = np.abs(y - model.predict_mean(X)) > MIN_RAW_RESIDUAL * rmse
        utilities = self._labels.target.direction * y
        factors = np.where(utilities > utilities[is_inlier].max(), BEST_LABEL_FACTOR, 1)
        is_outlier = (np.abs(z_scores) > factors * threshold) & is_large

        is_constant = np.ptp(X[is_inlier], axis=0) == 0  # these features' effects are unidentified
        is_novel = (X[:, is_constant] != X[is_inlier][0, is_constant]).any(axis=1)
        for row in np.flatnonzero(is_outlier):
            nearest = np.argsort(model.compute_distances(X[row], X))[:3]
            neighbours = np.union1d(nearest, np.flatnonzero(model.compute_proximity(X[row], X) > 0.5))
            ratios = z_scores[neighbours[neighbours != row]] / z_scores[row]
            has_similar_neighbour = ((ratios > 1 / 3) & (ratios < 3)).any()
            is_outlier[row] = not (is_novel[row] or has_similar_neighbour)
        return is_outlier


def _find_outlier_candidates(model: Ensemble, threshold: float) -> IntArray:
    """Index labels with a large leave-one-out residual or distance from the trimmed range, largest first."""
    y, leave_one_out = model.labels.values, model.predict_leave_one_out()
    z_scores = np.abs(model.warp.transform(y) - leave_one_out.loc) / leave_one_out.scale
    trim_count = max(len(y) // 10, 1)
    low, high = np.sort(y)[[trim_count, -1 - trim_count]]
    range_distances = np.maximum(low - y, y - high) / (high - low or np.inf)
    scores = np.maximum(z_scores, range_distances) / threshold * (model.labels.censoring == Censoring.NONE)
    return np.argsort(-scores)[: np.count_nonzero(scores > max(1, 0.75 * scores.max()))]
