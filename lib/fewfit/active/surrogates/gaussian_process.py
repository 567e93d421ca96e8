"""Adapters for `fewfit.gp`: the default surrogate, and the classifier of failed rows."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit.active.class_ensemble import ClassEnsemble, RankTransform
from fewfit.active.surrogates.classifier import ClassPosterior
from fewfit.gp.ensemble import Ensemble
from fewfit.gp.process import GaussianProcess
from fewfit.observations import ObservationArray

MAX_ROWS_PER_CLASS = 100  # a larger class is subsampled
SUCCESS, FAILURE = 1.0, 2.0  # the regression labels; 0 would be inferred to be a bound
DISCOUNT_EXPONENT = 8
MIN_BINARY_COUNT = 4  # observations of 0 and 1, and of nothing else, that make a numeric target binary


def is_binary(labels: ObservationArray) -> bool:
    return (
        len(labels.values) >= MIN_BINARY_COUNT and set(labels.values) == {0, 1} and not labels.censoring.any()
    )


class GaussianProcessSurrogate(GaussianProcess):
    """`GaussianProcess` implements `Surrogate` itself. This adds the models of classes and of failure."""

    @cached_property
    def rank_transform(self) -> RankTransform:
        return RankTransform(self._X)

    def fit_posterior(self, X: FloatArray, labels: ObservationArray) -> Any:
        if labels.target.is_class or is_binary(labels):
            return ClassPosterior(partial(ClassEnsemble, self.rank_transform), X, labels)
        return super().fit_posterior(X, labels)

    def fit_failure_model(self, measured_rows: IntArray, failed_rows: IntArray) -> FailureModel:
        return FailureModel(self, self._X, measured_rows, failed_rows)


class FailureModel:
    """A mixture of two hypotheses: failures are clustered in feature space, or occur at a constant rate."""

    def __init__(
        self, process: GaussianProcess, X: FloatArray, measured_rows: IntArray, failed_rows: IntArray
    ) -> None:
        self._rate = len(failed_rows) / (len(failed_rows) + len(measured_rows) + 1)
        self._clustered_probability = 0.0
        if len(failed_rows) and len(measured_rows):
            successes, failures = _subsample_rows(measured_rows), _subsample_rows(failed_rows)
            y = np.repeat([SUCCESS, FAILURE], [len(successes), len(failures)])
            self._ensemble = Ensemble(
                process.input_transform, X[np.append(successes, failures)], ObservationArray.from_values(y)
            )
            self._clustered_probability = _estimate_clustered_probability(self._ensemble, y == FAILURE)
            # The factor by which subsampling has multiplied the odds of failure.
            self._odds_factor = (len(failures) / len(failed_rows)) / (len(successes) / len(measured_rows))

    def predict_probability(self, X: FloatArray) -> FloatArray:
        """The probability that each encoded row fails."""
        if self._clustered_probability < 1e-3:
            return np.full(len(X), self._rate)
        p = np.clip(self._ensemble.predict_mean(X) - SUCCESS, 0, 1)
        p = p / (p + (1 - p) * self._odds_factor)
        return self._clustered_probability * p + (1 - self._clustered_probability) * self._rate

    def compute_discount(self, X: FloatArray) -> FloatArray:
        """The multiplier of each row's score. It is 1 for all rows if the failure rate is constant."""
        success_probability = 1 - self.predict_probability(X) + 1e-3
        return (success_probability / success_probability.max(initial=0)) ** DISCOUNT_EXPONENT


def _subsample_rows(rows: IntArray) -> IntArray:
    return np.sort(rows)[:: (len(rows) - 1) // MAX_ROWS_PER_CLASS + 1]


def _estimate_clustered_probability(ensemble: Ensemble, failed: BoolArray) -> float:
    """Convert the leave-one-out log likelihood ratio of the two hypotheses to a probability."""
    constant_rate = (failed.sum() - failed + 0.5) / len(failed)
    predicted_rate = ensemble.predict_leave_one_out().compute_exceedance_probability((SUCCESS + FAILURE) / 2)
    local_rate = 0.75 * predicted_rate + 0.25 * constant_rate
    evidence = np.log(np.where(failed, local_rate / constant_rate, (1 - local_rate) / (1 - constant_rate)))
    # One failure justifies caution, but among several random failures the process finds spurious patterns.
    evidence_threshold = min(1.1 * failed.sum(), 10) - 1.2
    max_probability = failed.sum() / (failed.sum() + 1)  # any single failure can be fitted by a region
    return float(max_probability * (1 + np.tanh(1.5 * (evidence.sum() - evidence_threshold))) / 2)
