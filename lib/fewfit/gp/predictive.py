"""Marginal and joint predictive distributions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
lazy from scipy.special import stdtrit

from fewfit._arrays import FloatArray, IntArray
from fewfit.observations import UNBOUNDED, Bounds

# Gauss-Hermite quadrature: E[f(z)] ≈ WEIGHTS @ f(NODES) for a standard normal z.
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
NODES, WEIGHTS = NODES[:, None], WEIGHTS / WEIGHTS.sum()


class Warp(Protocol):
    """A monotone map from the target y to the latent Gaussian scale t."""

    direction: int  # 1 if the map is increasing, -1 if it is decreasing

    def transform(self, y: FloatArray) -> FloatArray: ...

    def inverse_transform(self, t: FloatArray) -> FloatArray: ...


@dataclass
class IdentityWarp:
    """The identity warp. Its inverse clips to `bounds`."""

    bounds: Bounds = UNBOUNDED
    direction = 1

    def transform(self, y: FloatArray) -> FloatArray:
        return y

    def inverse_transform(self, t: FloatArray) -> FloatArray:
        return t if self.bounds == UNBOUNDED else np.clip(t, *self.bounds)


@dataclass(frozen=True)
class PredictiveDistribution:
    """Each row's predictive distribution, with noise: Student's t on the latent scale of `warp`.

    `tail_scales`, of shape (2, rows), is added to `scale` below and above `loc`, as in a split normal.
    """

    loc: FloatArray
    scale: FloatArray
    warp: Warp
    degrees_of_freedom: float = 1e6
    tail_scales: FloatArray | None = None

    @classmethod
    def from_constant(cls, values: FloatArray) -> Self:
        return cls(values, np.zeros(len(values)), IdentityWarp())

    def __getitem__(self, rows: IntArray | slice) -> Self:
        tail_scales = None if self.tail_scales is None else self.tail_scales[:, rows]
        return replace(self, loc=self.loc[rows], scale=self.scale[rows], tail_scales=tail_scales)

    def _get_scale(self, offsets: FloatArray | float) -> FloatArray:
        """Return the scale on the side of `loc` that the sign of `offsets` indicates."""
        if self.tail_scales is None:
            return self.scale
        return self.scale + np.where(offsets < 0, *self.tail_scales)

    def compute_value_at(self, z: FloatArray | float) -> FloatArray:
        """Compute the target values at the standard score `z`."""
        z = self.warp.direction * z
        return self.warp.inverse_transform(self.loc + self._get_scale(z) * z)

    def compute_value_at_offset(self, offsets: FloatArray) -> FloatArray:
        """Compute the target values for zero-mean latent samples whose standard deviation is `scale`."""
        if self.tail_scales is not None:
            offsets = offsets * self._get_scale(offsets) / np.maximum(self.scale, 1e-300)
        return self.warp.inverse_transform(self.loc + offsets)

    def compute_mean(self) -> FloatArray:
        return WEIGHTS @ self.compute_value_at(NODES)

    def compute_std(self, predictions: FloatArray) -> FloatArray:
        """Compute the root mean squared deviation of a new observation from `predictions`."""
        tail_factor = np.sqrt((self.degrees_of_freedom + 2) / self.degrees_of_freedom)
        return np.sqrt(WEIGHTS @ (self.compute_value_at(tail_factor * NODES) - predictions) ** 2)

    def compute_interval(self, level: float) -> tuple[FloatArray, FloatArray]:
        """Compute the equal-tailed prediction interval with coverage `level`."""
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, exclusive; got {level!r}.")
        quantile = stdtrit(self.degrees_of_freedom, (1 + level) / 2)
        return self.compute_value_at(-quantile), self.compute_value_at(quantile)

    def compute_exceedance_probability(self, y: float) -> FloatArray:
        """Compute the probability that a new observation exceeds `y`, which must be within the bounds."""
        offsets = self.warp.transform(np.array(y)) - self.loc
        z = -self.warp.direction * offsets / self._get_scale(offsets)
        return np.array([math.erfc(-score / 2**0.5) / 2 for score in z])

    def compute_mean_slope(self) -> FloatArray:
        """Compute |E[dy / dt]| for each row."""
        return np.abs((WEIGHTS * NODES[:, 0]) @ self.compute_value_at(NODES)) / np.maximum(self.scale, 1e-300)


class JointPosterior:
    """The noise-free posterior covariance A'A - R'R + `kernel(rows)`, for A = `added` and R = `removed`."""

    def __init__(
        self,
        variance: FloatArray,
        noise: float,
        added: FloatArray,
        removed: FloatArray | None = None,
        kernel: Callable[[slice], FloatArray] | None = None,
    ) -> None:
        self.variance, self.noise, self._kernel = variance, noise, kernel
        self._factors = np.vstack([added] if removed is None else [added, removed], dtype=np.float32)
        self._signs = np.where(np.arange(len(self._factors)) < len(added), 1, -1).astype(np.float32)

    def compute_covariance(self, rows: slice) -> FloatArray:
        """Compute the covariance of `rows` with all rows."""
        covariance = (self._factors[:, rows].T * self._signs) @ self._factors
        if self._kernel:
            covariance += self._kernel(rows)
        return covariance

    def compute_correlation(self, row: int) -> FloatArray:
        """Compute the correlation of `row` with all rows."""
        return self.compute_covariance(slice(row, row + 1))[0] / np.sqrt(
            self.variance * self.variance[row] + 1e-300
        )

    def condition_on(self, row: int) -> FloatArray:
        """Condition on a pending `row`, whose value is not needed. Return f of the downdate f f'."""
        factor = self.compute_covariance(slice(row, row + 1))[0]
        factor /= np.float32(np.sqrt(self.variance[row] + self.noise))
        self.variance = np.maximum(self.variance - factor**2, 1e-5 * self.variance)
        self._factors = np.vstack([self._factors, factor])
        self._signs = np.append(self._signs, np.float32(-1))
        return factor

    def draw_samples(self, size: int, rng: np.random.Generator, noisy: bool = True) -> FloatArray:
        """Draw zero-mean joint samples, of shape (size, rows)."""
        covariance = self.compute_covariance(slice(None)).astype(float)
        covariance.flat[:: len(covariance) + 1] = self.variance + noisy * self.noise
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)  # float32 rounding would break Cholesky
        scales = np.sqrt(np.maximum(eigenvalues, 0))
        return (rng.standard_normal((size, len(scales))) * scales) @ eigenvectors.T
