"""Input standardisation, and output warping (Snelson and others 2003).

    u = (y - origin) / unit        t = log(1 + w u) / w

The warp is linear for a small w and logarithmic for a large one. The latent t is unbounded, and the inverse
warp clips to the target's bounds.
"""

from copy import copy
from typing import Self

import numpy as np

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit.observations import Bounds, Censoring, ObservationArray

MAX_SKEWNESS = 0.4  # a feature above this is log-transformed
MIN_LOG_SPAN = 50.0  # max / min of a feature that may be on a log scale
LOG_SPAN_GRID = np.geomspace(1, 1e12, 97)[:, None]
MAX_SAMPLE_ROWS = 2048  # for the feature statistics
INDICATOR_STEP = 1.3  # distance between the two values of a binary feature

TIE_TOLERANCE = 2e-3  # relative; labels this close count as tied, such as yields of 0 and 0.01
ZERO_BOUND_TOLERANCE = 0.02  # relative to max|y|
LINEAR_TAIL_MARGIN = 1.0  # the warp is linear above exp(margin) times the largest label


def apply_log_warp(u: FloatArray, w: FloatArray | float) -> FloatArray:
    return np.log1p(w * u) / w


def _reduce_columns(ufunc: np.ufunc, X: FloatArray) -> FloatArray:
    """Compute `ufunc.reduce(X)` in blocks of 64 rows, because NumPy is slow over short rows."""
    split, d = len(X) // 64 * 64, X.shape[1]
    if split:
        X = np.vstack([ufunc.reduce(X[:split].reshape(-1, 64 * d)).reshape(64, d), X[split:]])
    return ufunc.reduce(X)


def _compute_skewness(Z: FloatArray) -> FloatArray:
    Z = Z - Z.mean(axis=0)
    return (Z * Z * Z).mean(axis=0) / np.maximum((Z * Z).mean(axis=0) ** 1.5, 1e-300)


def _apply_log_transform(Z: FloatArray, rates: FloatArray) -> FloatArray:
    """Apply the log warp above 0 and the identity below."""
    return apply_log_warp(np.maximum(Z, 0), rates) + np.minimum(Z, 0)


def _find_log_rates(Z: FloatArray, is_continuous: BoolArray) -> FloatArray:
    """Find each feature's smallest rate that reduces its skewness to MAX_SKEWNESS, or 0 if none is needed."""
    iqr = np.subtract(*np.quantile(Z, [0.75, 0.25], axis=0))
    max_rates = np.where(iqr > 0, np.maximum(8, 4 / np.maximum(iqr, 1e-6)), 8)
    rates, rate = np.zeros(Z.shape[1]), 1 / 8
    skewed = np.flatnonzero(is_continuous & (_compute_skewness(Z) > MAX_SKEWNESS))
    while len(skewed):
        rates[skewed] = rate
        is_skewed = _compute_skewness(_apply_log_transform(Z[:, skewed], rates[skewed])) > MAX_SKEWNESS
        skewed = skewed[is_skewed & (rate < max_rates[skewed])]
        rate *= 2**0.5
    return rates


def _find_uniform_rate(z: FloatArray) -> float:
    """Find the rate that spaces the distinct values of `z` most evenly, or 0 if they span few decades.

    For a geometric series the warp is then its logarithm, and a control level of 0 lies one step below it.
    """
    levels = np.unique(np.append(z, 0))
    levels = levels[np.linspace(0, len(levels) - 1, min(len(levels), 32)).round().astype(int)]
    warped = np.log1p(LOG_SPAN_GRID * levels / levels[-1])
    correlations = (warped - warped.mean(axis=1, keepdims=True)) @ np.arange(len(levels)) / warped.std(axis=1)
    span = LOG_SPAN_GRID[correlations.argmax(), 0]
    return span / levels[-1] if span >= MIN_LOG_SPAN and len(levels) > 2 else 0.0


class InputTransform:
    """Drops constant features, reflects left-skewed ones, log-transforms skewed ones, and standardises.

    The features at `log_feature_indices` span decades. Each has three scales: 0 is its logarithm (the
    default), 1 the warp of any other skewed feature, and 2 is linear.
    """

    def __init__(self, X: FloatArray) -> None:
        low, high = _reduce_columns(np.minimum, X), _reduce_columns(np.maximum, X)
        self._columns = np.flatnonzero(high > low) if (high > low).any() else np.arange(1)
        low, high = low[self._columns], high[self._columns]
        if len(X) > MAX_SAMPLE_ROWS:
            X = X[np.random.default_rng(0).choice(len(X), MAX_SAMPLE_ROWS)]
        X = X[:, self._columns]

        # Indicators get a fixed step, because z-scoring would overweight a rare category.
        is_indicator = ((low == X) | (high == X)).all(axis=0)
        scale = np.where(is_indicator, (high - low) / INDICATOR_STEP, X.std(axis=0))
        scale = np.where(scale > 0, scale, np.inf)
        is_reflected = _compute_skewness(X) < 0
        self._origin = np.where(is_reflected, high, low)
        self._factor = np.where(is_reflected, -1.0, 1.0) / scale
        Z: FloatArray = (X - self._origin) * self._factor
        rates = _find_log_rates(Z, ~is_indicator)
        uniform_rates = np.array([rate and _find_uniform_rate(z) for rate, z in zip(rates, Z.T, strict=True)])
        is_log = uniform_rates > 0

        scales: list[list[FloatArray]] = []
        for log_rates in (0, rates, uniform_rates) if is_log.any() else (0,):
            self._log_rates: FloatArray = np.where(is_log, log_rates, rates)
            Z = self._reduce_skewness(X)
            self._mean: FloatArray = Z.mean(axis=0)
            self._std: FloatArray = np.where(is_indicator | (Z.std(axis=0) == 0), 1, Z.std(axis=0))
            scales.insert(0, [self._log_rates, self._mean, self._std])
        self._scales = np.array(scales)
        # Sorting features by a hash of their values makes results invariant to column order.
        self._order = np.argsort(np.abs(np.sin(np.arange(len(Z)) ** 2) @ (Z - self._mean)), kind="stable")
        self.is_indicator = is_indicator[self._order]
        self.log_feature_indices = np.flatnonzero(is_log[self._order])

        # The indicators of one categorical column count as one or two effective features.
        self.feature_count = len(self._columns)
        self.effective_count = max(np.where(is_indicator, 2 * Z.var(axis=0) / INDICATOR_STEP**2, 1).sum(), 1)

    def replace_scales(self, scales: IntArray) -> Self:
        """Return a copy that puts each transformed feature on the scale with the given index."""
        transform, d = copy(self), self.feature_count
        scales = scales[np.argsort(self._order)]
        transform._log_rates, transform._mean, transform._std = self._scales[scales, :, np.arange(d)].T
        return transform

    def _reduce_skewness(self, X: FloatArray) -> FloatArray:
        Z, is_skewed = (X - self._origin) * self._factor, self._log_rates > 0
        Z[:, is_skewed] = _apply_log_transform(Z[:, is_skewed], self._log_rates[is_skewed])
        return Z

    def __call__(self, X: FloatArray) -> FloatArray:
        """Transform `X` to a float32 array of shape (features, rows)."""
        Z = (self._reduce_skewness(X[:, self._columns]) - self._mean) / self._std
        return np.array(Z.clip(-1e4, 1e4).T[self._order], dtype=np.float32, order="C")


def _infer_bounds(labels: ObservationArray) -> Bounds:
    """Return the target's bounds, with 0 for a missing one if the labels approach 0 without crossing it."""
    y, (low, high) = labels.values, labels.target.bounds
    if len(y) and y.any() and np.abs(y).min() <= ZERO_BOUND_TOLERANCE * np.abs(y).max():
        if low == -np.inf and y.min() >= 0 and not ((y == 0) & (labels.censoring == Censoring.LEFT)).any():
            low = 0.0
        if high == np.inf and y.max() <= 0 and not ((y == 0) & (labels.censoring == Censoring.RIGHT)).any():
            high = 0.0
    return low, high


def _infer_censoring(labels: ObservationArray, bounds: Bounds, tolerance: float) -> IntArray:
    """Mark labels tied at a bound as censored (Tobin 1958). Drop all censoring if under two are exact."""
    y, censoring = labels.values, labels.censoring.copy()
    for sign, extreme, bound in zip(
        (Censoring.LEFT, Censoring.RIGHT), (y.min(), y.max()), bounds, strict=True
    ):
        if abs(extreme - bound) <= tolerance and np.count_nonzero(y == extreme) > 1:
            censoring[(y == extreme) & (censoring == Censoring.NONE)] = sign
    return censoring if np.count_nonzero(censoring == Censoring.NONE) > 1 else 0 * censoring


class OutputScaler:
    """The affine map from y to u, with minimum near 0 and mean 1. It is decreasing if `direction` is -1."""

    def __init__(self, labels: ObservationArray, direction: int) -> None:
        self.bounds, self.direction = _infer_bounds(labels), direction
        self.origin, self.unit, self.censoring = 0.0, float(direction), labels.censoring
        if len(labels.values):
            oriented = direction * labels.values
            offsets = oriented - oriented.min()
            # With the origin at tied minima, the log warp maximises the likelihood but predicts badly.
            tied_fraction = (np.count_nonzero(offsets <= TIE_TOLERANCE * offsets.mean()) - 1) / len(offsets)
            margin = 2 * tied_fraction * offsets.mean()
            self.origin = direction * (oriented.min() - margin)
            self.unit = direction * (offsets.mean() + margin or 1.0)
            self.censoring = direction * _infer_censoring(labels, self.bounds, TIE_TOLERANCE * offsets.max())

    def __call__(self, y: FloatArray) -> FloatArray:
        return (y - self.origin) / self.unit


class LogWarp:
    """The invertible map from y to t for a fixed `w`."""

    def __init__(self, scaler: OutputScaler, w: float, y: FloatArray) -> None:
        self.scaler, self.w, self.direction = scaler, w, scaler.direction
        self._tail_start = np.log1p(w * scaler(y).max(initial=0)) + LINEAR_TAIL_MARGIN

    def transform(self, y: FloatArray) -> FloatArray:
        argument = np.maximum(1 + self.w * self.scaler(y), 1e-300)
        linear_tail = np.maximum(argument / np.exp(self._tail_start) - 1, 0)
        return (np.minimum(np.log(argument), self._tail_start) + linear_tail) / self.w

    def inverse_transform(self, t: FloatArray) -> FloatArray:
        exponent = np.minimum(self.w * t, self._tail_start)
        u = (np.exp(exponent) * (1 + self.w * t - exponent) - 1) / self.w
        return np.clip(self.scaler.origin + self.scaler.unit * u, *self.scaler.bounds)
