"""The losses: their initial predictions, derivatives, values and links.

Raw predictions F have shape (n_outputs, n_rows). Two classes share one output, and more have one each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit._compiled import compile_exact
from fewfit.boosting._kernels import Derivatives, approximate_exp

SCALE_PRIOR_STD = 0.1  # of the calibration's scale around 1
KNOT_COUNT = 16
MIN_RESIDUAL = 1e-12
MIN_ROWS_FOR_SCALES = 120
MIN_ROWS_FOR_KNOTS = 1_000

type Calibrations = Sequence[Callable[[FloatArray], FloatArray]]  # one function of F for each output


class Loss(Protocol):
    """What `NewtonBooster` and early stopping require of a loss."""

    floor: ClassVar[float]  # a smaller loss does not lower the tolerance of early stopping further

    def compute_prior(self, y: NDArray, weights: FloatArray) -> FloatArray:
        """Return each output's optimal constant prediction."""

    def update_derivatives(self, y: NDArray, F: FloatArray, output: int, out: Derivatives) -> None:
        """Write the derivatives in one `output`, whose raw predictions are `F`, to `out`."""

    def compute_loss(self, F: FloatArray, y: NDArray, weights: FloatArray) -> float:
        """Return the mean loss. `weights` has mean 1."""

    def fit_calibrations(self, F: FloatArray, y: NDArray, weights: FloatArray) -> Calibrations:
        """Fit a correction of each output on validation rows. `weights` has mean 1."""


@dataclass(frozen=True)
class ExponentialLoss:
    """AdaBoost's loss exp(−yH), which `DiscreteBooster` minimises. F = 2H estimates the log-odds."""

    class_count: int

    def compute_prior(self, y: IntArray, weights: FloatArray) -> FloatArray:
        """Return the raw prediction whose probabilities are the weighted class frequencies."""
        prior = np.log(np.maximum(np.bincount(y, weights / weights.sum(), self.class_count), 1e-12))
        return np.diff(prior) if self.class_count == 2 else prior

    def compute_probabilities(self, scores: FloatArray) -> FloatArray:
        """The inverse link, from `decision_function` to `predict_proba`."""
        return _compute_binary_probabilities(scores) if self.class_count == 2 else softmax(scores, axis=1)


@dataclass(frozen=True)
class LogisticLoss:
    """The `Loss` ln(1 + exp(−yF)) of each class against the rest, with y = ±1.

    The sampling weight is the residual r = 1 / (1 + exp(yF)), the probability of the incorrect label. The
    negative gradient is y r and the Hessian is r (1 − r), so `Derivatives` holds r, y and 1 − r.
    """

    class_count: int
    floor: ClassVar[float] = 0.1

    def _binarize(self, y: IntArray) -> list[BoolArray]:
        return [y == c for c in ([1] if self.class_count == 2 else range(self.class_count))]

    def compute_prior(self, y: IntArray, weights: FloatArray) -> FloatArray:
        prior = logit(np.bincount(y, weights / weights.sum(), self.class_count).clip(1e-12, 1 - 1e-12))
        return prior[1:] if self.class_count == 2 else prior

    def update_derivatives(self, y: IntArray, F: FloatArray, output: int, out: Derivatives) -> None:
        _update_logistic_derivatives(y, 1 if self.class_count == 2 else output, F, *out)

    def compute_loss(self, F: FloatArray, y: IntArray, weights: FloatArray) -> float:
        inverse_odds = np.exp(-F.clip(-40, 40))
        if len(F) == 1:
            losses = np.log1p(np.where(y, inverse_odds[0], 1 / inverse_odds[0]))
        else:
            one_vs_rest = 1 / (1 + inverse_odds)
            losses = np.log(one_vs_rest.sum(axis=0) / one_vs_rest[y, np.arange(len(y))])
        return float((losses * weights).mean())

    def fit_calibrations(self, F: FloatArray, y: IntArray, weights: FloatArray) -> Calibrations:
        if len(y) < MIN_ROWS_FOR_SCALES:  # the outputs share one scale, whose prior is 0.6 ± 0.35
            scales = np.linspace(0.1, 2, 20)
            costs = len(y) * np.array([self.compute_loss(scale * F, y, weights) for scale in scales])
            return [Calibration(scales[np.argmin(costs + 4 * (scales - 0.6) ** 2)])] * len(F)
        return [Calibration.fit(*output, weights) for output in zip(F, self._binarize(y), strict=True)]

    def compute_probabilities(self, scores: FloatArray) -> FloatArray:
        """The inverse link. One-vs-rest probabilities are normalised to sum to 1."""
        if self.class_count == 2:
            return _compute_binary_probabilities(scores)
        return softmax(-np.logaddexp(0, -scores), axis=1)


def _compute_binary_probabilities(log_odds: FloatArray) -> FloatArray:
    return np.column_stack([expit(-log_odds), expit(log_odds)])


@compile_exact
def _update_logistic_derivatives(
    y: IntArray,
    positive_class: int,
    F: FloatArray,
    residual: FloatArray,
    sign: FloatArray,
    hessian: FloatArray,
) -> None:
    for i in range(len(y)):
        sign[i] = np.float32(1) if y[i] == np.uint8(positive_class) else np.float32(-1)
    for i in range(len(y)):
        r = np.float32(1) / (np.float32(1) + approximate_exp(sign[i] * F[i]))
        residual[i], hessian[i] = r, np.float32(1) - r


@dataclass(frozen=True)
class SquaredLoss:
    """The `Loss` r² / 2 of the residual r = y − F. The sampling weight is 1 + |r| / mean(|r|)."""

    floor: ClassVar[float] = 0.0

    def compute_prior(self, y: FloatArray, weights: FloatArray) -> FloatArray:
        return np.array([np.average(y, weights=weights)])

    def update_derivatives(self, y: FloatArray, F: FloatArray, output: int, out: Derivatives) -> None:
        distances = np.abs(np.subtract(y, F, out=out.gradient), out=out.sampling_weight)
        distances *= len(y) / max(distances.sum(), MIN_RESIDUAL)
        distances += 1
        np.reciprocal(distances, out=out.hessian)
        np.multiply(out.gradient, out.hessian, out=out.gradient)

    def compute_loss(self, F: FloatArray, y: FloatArray, weights: FloatArray) -> float:
        return float((weights * (y - F[0]) ** 2).sum()) / (2 * len(y))

    def fit_calibrations(self, F: FloatArray, y: FloatArray, weights: FloatArray) -> Calibrations:
        return []


@dataclass(frozen=True)
class PinballLoss:
    """The `Loss` max(q r, (q − 1) r) of the residual r = y − F, whose minimiser is the `quantile` q.

    The sampling weight is the gradient's size, q or 1 − q. The Hessian is zero, so it is replaced as in
    iteratively reweighted least squares: by the gradient's size over |r| + ε, with ε from the residuals.
    """

    quantile: float
    floor: ClassVar[float] = 0.0

    def compute_prior(self, y: FloatArray, weights: FloatArray) -> FloatArray:
        return np.quantile(y, [self.quantile], weights=weights, method="inverted_cdf")

    def update_derivatives(self, y: FloatArray, F: FloatArray, output: int, out: Derivatives) -> None:
        residuals, q = y - F, np.float32(self.quantile)
        distances = abs(residuals)
        sample = np.unique(distances[:: len(y) // 1000 + 1])  # so that tied targets cannot make ε zero
        epsilon = max(sample[len(sample) // 2] / 2, MIN_RESIDUAL)
        out.sampling_weight[:] = abs((residuals > 0) - (1 - q))
        out.gradient[:], out.hessian[:] = epsilon * np.sign(residuals), epsilon / (distances + epsilon)

    def compute_loss(self, F: FloatArray, y: FloatArray, weights: FloatArray) -> float:
        residuals = y - F[0]
        return float((weights * residuals * (self.quantile - (residuals < 0))).sum()) / len(y)

    def fit_calibrations(self, F: FloatArray, y: FloatArray, weights: FloatArray) -> Calibrations:
        """Shift the predictions by the validation residuals' quantile, as in split conformal prediction."""
        return [partial(np.add, self.compute_prior(y - F[0], weights))]


@dataclass(frozen=True)
class Calibration:
    """An increasing map from F to log-odds: a scale, plus an optional piecewise-linear correction."""

    scale: float
    correction: tuple[FloatArray, FloatArray] | None = None  # knots and offsets

    @classmethod
    def fit(cls, F: FloatArray, positive: BoolArray, weights: FloatArray) -> Calibration:
        F = F.astype(float)
        scale = _fit_scale(np.where(positive, F, -F), weights)
        if len(F) < MIN_ROWS_FOR_KNOTS:
            return cls(scale)
        order = F.argsort()
        return cls(scale, _fit_correction(scale * F[order], positive[order], weights[order]))

    def __call__(self, F: FloatArray) -> FloatArray:
        log_odds = self.scale * F.astype(float)
        return log_odds if self.correction is None else log_odds + np.interp(log_odds, *self.correction)


def _fit_scale(margin: FloatArray, weights: FloatArray) -> float:
    """Minimise the logistic loss of scale * margin by Newton's method, where margin = yF."""
    scale = 1.0
    for _ in range(3):
        residual = expit(-scale * margin)
        gradient = (weights * residual * margin).sum() - (scale - 1) / SCALE_PRIOR_STD**2
        hessian = (weights * residual * (1 - residual) * margin * margin).sum() + 1 / SCALE_PRIOR_STD**2
        scale = min(max(scale + gradient / hessian, 0.5), 4)
    return scale


def _fit_correction(
    log_odds: FloatArray, positive: BoolArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    """Return knots and offsets for sorted `log_odds`, or None if the offsets are not significant."""
    starts = np.arange(KNOT_COUNT) * len(log_odds) // KNOT_COUNT
    knots, offsets = log_odds[starts + len(log_odds) // KNOT_COUNT // 2], np.zeros(KNOT_COUNT)
    for _ in range(3):
        p = expit(log_odds + np.interp(log_odds, knots, offsets))
        gradient = np.add.reduceat(weights * (positive - p), starts) - offsets
        hessian = np.add.reduceat(weights * p * (1 - p), starts) + 1
        offsets += np.clip(gradient / hessian, -1, 1)
    if hessian @ offsets**2 < 3 * KNOT_COUNT:  # χ² with KNOT_COUNT degrees of freedom under the null
        return None
    knots, first = np.unique(knots, return_index=True)
    return knots, np.maximum.accumulate(0.9 * knots + offsets[first]) - 0.9 * knots  # total slope >= 0.1
