"""Exact Gaussian process regression for fixed hyperparameters (Rasmussen and Williams 2006, chapter 2)."""

import math

import numpy as np
lazy from scipy.linalg import cholesky, lapack

from fewfit._arrays import FloatArray, IntArray
from fewfit.gp import kernel
from fewfit.gp.kernel import JITTER, LEVEL, NOISE

SMALL_MATRIX_SIZE = 200
DAMPING = 0.6  # parallel site updates oscillate without it
_erfc = np.frompyfunc(math.erfc, 1, 1)


class Sites:
    """Expectation propagation for censored observations (Rasmussen and Williams 2006, section 3.6).

    Each is approximated by a Gaussian site: a pseudo-observation at the censoring limit plus `shift`, with
    extra variance `noise`, chosen by moment matching. Both stay 0 for an uncensored observation.
    """

    def __init__(self, censoring: IntArray) -> None:
        self.indices = np.flatnonzero(censoring)
        self._signs = censoring[self.indices]
        self.shift, self.noise = np.zeros((2, len(censoring)))

    def update(self, weights: FloatArray, precisions: FloatArray, amplitude: float) -> None:
        """Run one parallel sweep, given `weights` = K⁻¹t and `precisions` = diag(K⁻¹)."""
        indices = self.indices
        # The cavity distribution, with its mean relative to the censoring limit.
        mean = self.shift[indices] - weights[indices] / precisions[indices]
        variance = np.maximum(1 / precisions[indices] - self.noise[indices], 1e-9)
        std = np.sqrt(amplitude * variance)

        # Truncation at the limit moves the mean by `inverse_mills` * std, and shrinks the variance.
        z = np.clip(self._signs * mean / std, -8, 4)
        inverse_mills = np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2) / _erfc(-z / np.sqrt(2)).astype(float)
        shrinkage = inverse_mills * (inverse_mills + z)

        shift = self._signs * std * (z + inverse_mills / shrinkage)
        noise = variance * (1 / shrinkage - 1)
        old_weight = (1 - DAMPING) / (variance + self.noise[indices])
        new_weight = DAMPING / (variance + noise)
        total_weight = old_weight + new_weight
        self.shift[indices] = (old_weight * self.shift[indices] + new_weight * shift) / total_weight
        self.noise[indices] = np.maximum(1 / total_weight - variance, 0)


def _invert_cholesky_factor(K: FloatArray) -> FloatArray:
    """Return L⁻¹, where L L' = K. A large `K` is overwritten, so that only one such matrix is allocated."""
    if len(K) <= SMALL_MATRIX_SIZE:  # avoids SciPy's import time
        return np.linalg.inv(np.linalg.cholesky(K))
    return lapack.dtrtri(cholesky(K.T, overwrite_a=True, check_finite=False), overwrite_c=True)[0].T


def estimate_amplitude(t: FloatArray, weights: FloatArray, precisions: FloatArray, sites: Sites) -> float:
    """Estimate t' K⁻¹ t / (k - 1). A censored label contributes a fractional degree of freedom."""
    sum_of_squares = float(weights @ (t - sites.noise * weights))
    degrees_of_freedom = float(len(t) - 1 - precisions @ sites.noise)
    return max(sum_of_squares, 1e-300) / max(degrees_of_freedom, 0.5)


class ExactPosterior:
    """The posterior given warped labels `t` at transformed inputs `F`. Variances are per unit `amplitude`."""

    def __init__(self, F: FloatArray, t: FloatArray, theta: FloatArray, sites: Sites) -> None:
        self.F, self.theta, self.noise, k = F, theta, theta[NOISE], len(t)
        K = kernel.compute_covariance(F, F, theta).astype(float)
        K.flat[:: k + 1] += self.noise + sites.noise + JITTER * max(k / SMALL_MATRIX_SIZE, 1) * K.diagonal()
        K += LEVEL
        self._inverse_factor = inverse_factor = _invert_cholesky_factor(K)

        self._prior_mean = t.mean() if k else 0.0
        centred = t + sites.shift - self._prior_mean
        self.weights = (inverse_factor @ centred) @ inverse_factor  # K⁻¹t
        self.precisions = np.einsum("ij,ij->j", inverse_factor, inverse_factor)  # diag(K⁻¹)
        self.amplitude = 1 / max(k, 1) ** 2  # the fallback for constant labels
        if k > 1 and t.max() > t.min():
            self.amplitude = estimate_amplitude(centred, self.weights, self.precisions, sites)

        # Leave-one-out predictions (equation 5.12).
        self.loo_mean = t + sites.shift - self.weights / self.precisions
        self.loo_variance = np.maximum(1 / self.precisions - sites.noise, self.noise)

    def solve(self, T: FloatArray) -> FloatArray:
        """Compute K⁻¹t for each row t of `T`."""
        return T @ self._inverse_factor.T @ self._inverse_factor

    def predict_mean(self, V: FloatArray) -> FloatArray:
        """Compute the posterior mean of t at the transformed inputs `V`."""
        constant = self._prior_mean + LEVEL * self.weights.sum()
        return constant + np.einsum("k,kn->n", self.weights, kernel.compute_covariance(self.F, V, self.theta))

    def compute_whitened_covariance(self, V: FloatArray) -> FloatArray:
        """Compute the whitened cross-covariance E = L⁻¹ K(F, V). The posterior covariance is K - E'E."""
        return self._inverse_factor @ np.add(
            kernel.compute_covariance(self.F, V, self.theta), LEVEL, dtype=float
        )

    def predict_variance(self, V: FloatArray, whitened: FloatArray | None = None) -> FloatArray:
        """Compute the noise-free posterior variance of t. `whitened` is E, if it is already computed."""
        whitened = self.compute_whitened_covariance(V) if whitened is None else whitened
        prior_variance = kernel.compute_paired(V, V, self.theta)[0].astype(float) * (1 + JITTER) + LEVEL
        return np.maximum(prior_variance - np.einsum("kn,kn->n", whitened, whitened), 0)
