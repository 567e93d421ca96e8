"""The posterior of a class target, or of a numeric target whose observations are all 0 or 1."""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy.spatial.distance import cdist
lazy from scipy.special import ndtr, ndtri, softmax
lazy from sklearn import base

from fewfit._arrays import FloatArray, IntArray
from fewfit.active.surrogates import Inputs, JointPosterior, Posterior, PredictiveDistribution
from fewfit.active.surrogates.bootstrap import BootstrapSurrogate
from fewfit.observations import ObservationArray

FOLD_COUNT = 10
NUGGET = 0.3  # the latent variance that is independent between rows, relative to the correlated part


def is_classifier(model: object) -> bool:
    has_tags = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
    return hasattr(model, "predict_proba") or (has_tags and base.is_classifier(model))


class StepWarp:
    """A positive latent value is the observation 1, and any other is 0."""

    direction = 1

    def transform(self, y: FloatArray) -> FloatArray:
        return np.where(y > 0.5, 1.0, -1.0)

    def inverse_transform(self, t: FloatArray) -> FloatArray:
        return (t > 0) * 1.0


class ClassifierSurrogate(BootstrapSurrogate):
    """Adapts any classifier. Its clones are fitted to the positions of the labels in the sorted classes."""

    def fit_posterior(self, X: Inputs, observations: ObservationArray) -> Posterior:
        return ClassPosterior(self.fit_regressor, X, observations)


class ClassPosterior(Posterior):
    """Probabilities of the observed classes, whose values in the observations are `codes`.

    The marginals are those of "the value is not 0", as a probit model. A goal's class has the code 0.
    """

    def __init__(self, fit: Callable[..., Any], X: Inputs, observations: ObservationArray) -> None:
        self._fit, self._X, self._is_class = fit, X, observations.target.is_class
        self.codes = observations.target.sort_codes(observations.values)
        self._y = (observations.values[:, None] == self.codes) @ np.arange(len(self.codes))
        self.classifier = self._fit_subset(np.arange(len(X)))

    def _fit_subset(self, rows: IntArray) -> Any:
        classes, y = np.unique(self._y[rows], return_inverse=True)
        return self._fit(self._X.take(rows, axis=0), y) if len(classes) > 1 else None

    def predict_proba(self, X: Inputs, rows: IntArray | None = None) -> FloatArray:
        """One column per code. With `rows`, the classifier is refitted to those observations."""
        fitted, y = (self.classifier, self._y) if rows is None else (self._fit_subset(rows), self._y[rows])
        probabilities = np.zeros((len(X), len(self.codes)))
        probabilities[:, np.unique(y)] = 1 if fitted is None or not len(X) else _predict_proba(fitted, X)
        return probabilities

    def predict_mean(self, X: Inputs) -> FloatArray:
        """The code of the most probable class, or the mean of a numeric target."""
        if self._is_class and len(self.codes):
            return self.codes[self.predict_proba(X).argmax(axis=1)]
        return super().predict_mean(X)

    def compute_mean(self, marginals: PredictiveDistribution) -> FloatArray:
        return ndtr(marginals.loc / marginals.scale)

    def predict_std(self, X: Inputs) -> FloatArray:
        return np.sqrt((p := super().predict_mean(X)) * (1 - p))

    def predict_marginals(self, X: Inputs) -> PredictiveDistribution:
        return self._to_marginals(self.predict_proba(X), np.ones(len(X)))

    def predict_joint(
        self, X: Inputs, exploration: float = 0.0
    ) -> tuple[PredictiveDistribution, JointPosterior]:
        """The covariance is that of a Gaussian process with a fixed kernel, given the observed rows."""
        rows = np.vstack([self._X, X])
        train, test = np.split(rows / np.sqrt(rows.var(axis=0).sum() or 1), [len(self._X)])
        factor = np.linalg.cholesky(np.exp(-cdist(train, train)) + NUGGET * np.eye(len(train)))
        removed = np.linalg.solve(factor, np.exp(-cdist(train, test)))
        variance = 1 + NUGGET - (removed**2).sum(axis=0)
        joint = JointPosterior(variance, 1e-9, removed[:0], removed, lambda r: np.exp(-cdist(test[r], test)))
        return self._to_marginals(self.predict_proba(X), np.sqrt(variance)), joint

    def predict_out_of_fold(self) -> FloatArray:
        """Each observation's class probabilities in FOLD_COUNT-fold cross-validation."""
        probabilities, order = np.zeros((len(self._y), len(self.codes))), np.argsort(self._y, kind="stable")
        for fold in range(min(FOLD_COUNT, len(order))):
            rows = order[fold::FOLD_COUNT]
            probabilities[rows] = self.predict_proba(self._X.take(rows, axis=0), np.setdiff1d(order, rows))
        return probabilities

    def predict_leave_one_out(self) -> PredictiveDistribution:
        return self._to_marginals(self.predict_out_of_fold(), np.ones(len(self._y)))

    def predict_bootstrap(self, X: Inputs, samples: IntArray) -> FloatArray:
        """For a class target, the result has a last axis of class probabilities."""
        members = np.array([self.predict_proba(X, rows) for rows in samples])
        return members if self._is_class else members @ self.codes

    def _to_marginals(self, probabilities: FloatArray, scale: FloatArray) -> PredictiveDistribution:
        """If only one outcome was observed, the other has its probability by Laplace's rule of succession."""
        is_zero = self.codes == 0
        floor = 1e-6 if 0 < is_zero.sum() < len(is_zero) else 1 / (len(self._y) + 2)
        z_scores = -ndtri(np.clip(probabilities @ is_zero, floor, 1 - floor))
        return PredictiveDistribution(z_scores * scale, scale, StepWarp())


def _predict_proba(classifier: Any, X: Inputs) -> FloatArray:
    """Without `predict_proba`, the softmax of the decision function, or else certainty in the prediction."""
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(X.copy())
    if not hasattr(classifier, "decision_function"):
        return classifier.predict(X.copy())[:, None] == classifier.classes_
    scores = classifier.decision_function(X.copy())
    return softmax(scores if scores.ndim == 2 else np.c_[-scores, scores], axis=1)
