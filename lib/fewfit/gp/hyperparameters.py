"""Hyperparameter inference: a log-normal prior, the marginal likelihood and Langevin sampling.

Sampling uses whitened coordinates z, which are standard normal under the prior. With k warped labels t and
the amplitude integrated out, the log marginal likelihood is

    -log|K| / 2 - (k - 1) / 2 log(t' K⁻¹ t) + (k - 1) / k Σ log(dt / du)
"""

import numpy as np

from fewfit._arrays import FloatArray, IntArray
from fewfit._linalg import invert_in_place
from fewfit.gp import kernel
from fewfit.gp.exact import Sites, estimate_amplitude
from fewfit.gp.kernel import JOINT, JOINT_RATE, NOISE, SHARED, SPARSITY, WARP
from fewfit.gp.transforms import InputTransform, OutputScaler, apply_log_warp
from fewfit.observations import ObservationArray

# Mean and standard deviation of each log hyperparameter, tuned for prediction error on 23 real data sets.
LOG_PRIOR = {
    kernel.LINEAR: (0.5, 1.2),
    kernel.QUADRATIC: (-2.6, 1.1),
    JOINT: (0.5, 1.1),
    JOINT_RATE: (-0.3, 1.1),
    kernel.ADDITIVE: (-0.1, 1.2),
    kernel.ADDITIVE_RATE: (-0.9, 1.4),
    NOISE: (-1.3, 2.0),
    WARP: (-1.6, 1.8),
    SPARSITY: (0.1, 0.45),  # itself the standard deviation of log w
}
CURVATURE_STD = 1.2  # of log b

SAMPLE_COUNT, STEPS_PER_SAMPLE, BURN_IN_STEPS = 4, 6, 4
STEP_SIZE, TEMPERATURE = 0.8, 0.8
MIN_SAMPLING_LABELS = 3  # with fewer, z = 0
MAX_SAMPLING_LABELS = 200  # with more, a subset is used and the samples are averaged into one

DIRECTION_LOG_ODDS = 1.5  # prior log odds that a target of constant sign is skewed away from zero
DIRECTION_NOISE_FACTOR = 0.3  # the prior's full noise would mask the difference between directions
WARP_Z_GRID = np.linspace(-1, 3, 9)[:, None]
SCALE_LOG_PRIOR = np.array([0.0, -4.0, -4.0])  # by scale of InputTransform; the others merge the low decades
MAX_SCALE_GROUPS = 8  # with more features that span decades, several share a scale


class Prior:
    """The hyperparameter prior for `d` features whose relevances sum to `total_relevance`."""

    def __init__(self, d: int, total_relevance: float = 1.0) -> None:
        self.relevance_slice = slice(SHARED, SHARED + d)
        self.total_relevance = total_relevance
        self.size = SHARED + 2 * d
        mean, std = np.transpose([LOG_PRIOR[index] for index in range(SHARED)])
        self.mean = np.r_[mean, np.zeros(2 * d)]
        self.std = np.r_[std, np.zeros(d), np.full(d, CURVATURE_STD)]

    def to_theta(self, z: FloatArray) -> FloatArray:
        """Map whitened coordinates to hyperparameters."""
        theta = np.exp(self.mean + self.std * z)
        w = np.exp(theta[SPARSITY] * z[self.relevance_slice])
        theta[self.relevance_slice] = w * (self.total_relevance / w.sum())
        return theta

    def transform_gradient(self, z: FloatArray, theta: FloatArray, grad_log_theta: FloatArray) -> FloatArray:
        """Backpropagate a gradient in log(theta) through `to_theta`."""
        grad_w, w = grad_log_theta[self.relevance_slice], theta[self.relevance_slice]
        grad_w = (grad_w - w * (grad_w.sum() / self.total_relevance)) * theta[SPARSITY]
        grad_log_theta[SPARSITY] = grad_w @ z[self.relevance_slice]
        gradient = grad_log_theta * self.std
        gradient[self.relevance_slice] = grad_w
        return gradient


class MarginalLikelihood:
    """The log marginal likelihood of the scaled labels `u` at the transformed inputs `F`."""

    def __init__(self, F: FloatArray, u: FloatArray, censoring: IntArray) -> None:
        k = len(u)
        rows = np.repeat(np.arange(k), np.arange(1, k + 1))
        columns = np.arange(len(rows)) - rows * (rows + 1) // 2
        self._pairs = F.take(rows, axis=1), F.take(columns, axis=1)
        self._u, self._sites = u, Sites(censoring)
        self._jacobian_weights = (censoring == 0) * (k - 1) / k  # a censored label has no density
        self._buffer = np.zeros((k + 1, -(-k // 16) * 16))  # K and a scratch row, padded to SIMD width

    def compute_gradient(self, theta: FloatArray) -> FloatArray:
        """Compute the gradient in log(theta) (Rasmussen and Williams, equation 5.9) and update the sites."""
        k, sites = len(self._u), self._sites
        triangle, s, r = kernel.compute_paired(*self._pairs, theta)
        inverse = self._buffer[:k]
        kernel.unpack_covariance(triangle, theta[NOISE] + sites.noise, inverse)
        invert_in_place(inverse, self._buffer[k])

        warped = apply_log_warp(self._u, theta[WARP])
        t = warped + sites.shift - warped.sum() / k
        weights, precisions = inverse[:, :k] @ t, inverse.diagonal()
        amplitude = estimate_amplitude(t, weights, precisions, sites)

        gradient = np.zeros(len(theta))
        gradient[NOISE] = theta[NOISE] * kernel.pack_gradient(weights, amplitude, inverse, triangle)
        kernel.accumulate_gradient(*self._pairs, theta, triangle, s, r, gradient)
        damped = self._u / (1 + theta[WARP] * self._u)  # dt / dlog(WARP) = damped - warped
        grad_t = (weights.sum() / k - weights) / amplitude
        gradient[WARP] = grad_t @ (damped - warped) - theta[WARP] * (self._jacobian_weights @ damped)

        if len(sites.indices):
            sites.update(weights, precisions, amplitude)
        return gradient


def select_label_subset(y: FloatArray, feature_count: int) -> IntArray | slice:
    """Select the labels used for hyperparameter inference: all, or evenly spaced order statistics."""
    memory_limit = max(int(np.sqrt(2e7 / feature_count)), 20)  # memory is O(features * labels²)
    max_count = min(MAX_SAMPLING_LABELS, memory_limit)
    if len(y) <= max_count:
        return slice(None)
    oriented = y if np.mean((y - y.mean()) ** 3) >= 0 else -y  # y and -y select the same rows
    return np.argsort(oriented, kind="stable")[np.linspace(0, len(y) - 1, max_count).round().astype(int)]


def sample_hyperparameters(prior: Prior, F: FloatArray, u: FloatArray, censoring: IntArray) -> FloatArray:
    """Sample z by preconditioned Langevin dynamics, seeded by len(u). Each sample is a block mean."""
    if len(u) < MIN_SAMPLING_LABELS or u.min() == u.max():
        return np.zeros((1, prior.size))
    likelihood = MarginalLikelihood(F, u, censoring)
    z, mean_square, chain = np.zeros(prior.size), None, []
    for noise in _sample_langevin_noise(prior.size, seed=len(u)):
        theta = prior.to_theta(z)
        gradient = prior.transform_gradient(z, theta, likelihood.compute_gradient(theta))
        mean_square = gradient**2 if mean_square is None else 0.7 * mean_square + 0.3 * gradient**2
        step = STEP_SIZE / (1 + np.sqrt(mean_square))  # RMSprop preconditioning
        z = z + step * (gradient - z) + np.sqrt(step) * noise
        z = np.minimum(np.maximum(z, -4), 4)
        chain.append(z)
    return np.reshape(chain[BURN_IN_STEPS:], (SAMPLE_COUNT, STEPS_PER_SAMPLE, -1)).mean(axis=1)


def _sample_langevin_noise(size: int, seed: int) -> FloatArray:
    """Sample each step's noise in antithetic pairs of blocks, so that the mean of z has low variance."""
    half = np.random.default_rng(seed).standard_normal((SAMPLE_COUNT // 2, 1, STEPS_PER_SAMPLE, size))
    blocks = np.concatenate([half, -half], axis=1).reshape(-1, size)
    return np.vstack([np.zeros((BURN_IN_STEPS, size)), blocks]) * np.sqrt(2 * TEMPERATURE)


def select_warp_direction(prior: Prior, F: FloatArray, labels: ObservationArray) -> int:
    """Select 1 to warp y or -1 to warp -y, by marginal likelihood at z = 0. Negating y negates the choice."""
    y = labels.values
    if len(y) < 2:
        return -1 if y.sum() < 0 else 1
    log_odds = DIRECTION_LOG_ODDS * (int(y.min() >= 0) - int(y.max() <= 0))
    if y.min() < y.max():
        precision = _compute_prior_precision(prior, F)
        positive, negative = (_compute_log_evidence(prior, precision, labels, sign) for sign in (1, -1))
        log_odds += positive - negative
    if abs(log_odds) < 1e-9:  # a tie, as with two labels: the first label breaks it
        return 1 if y[0] <= y.mean() else -1
    return 1 if log_odds > 0 else -1


def select_input_scales(
    prior: Prior, transform: InputTransform, X: FloatArray, labels: ObservationArray
) -> InputTransform:
    """Select the scale of each feature that spans decades, by coordinate ascent on the evidence at z = 0."""
    indices, y = transform.log_feature_indices, labels.values
    if not len(indices) or len(y) < MIN_SAMPLING_LABELS or y.min() == y.max():
        return transform
    scales = np.zeros(transform.feature_count, np.intp)

    def compute_log_posterior(group: IntArray, scale: int) -> float:
        scales[group] = scale
        precision = _compute_prior_precision(prior, transform.replace_scales(scales)(X))
        evidence = [_compute_log_evidence(prior, precision, labels, sign) for sign in (1, -1)]
        return np.logaddexp.reduce(evidence) + np.linalg.slogdet(precision)[1] / 2 + SCALE_LOG_PRIOR[scale]

    for group in np.array_split(indices, min(len(indices), MAX_SCALE_GROUPS)):
        scales[group] = np.argmax([compute_log_posterior(group, i) for i in range(len(SCALE_LOG_PRIOR))])
    return transform.replace_scales(scales)


def _compute_prior_precision(prior: Prior, F: FloatArray) -> FloatArray:
    theta = prior.to_theta(np.zeros(prior.size))
    noise = DIRECTION_NOISE_FACTOR * theta[NOISE] * np.eye(F.shape[1])
    return np.linalg.inv(kernel.compute_covariance(F, F, theta) + kernel.LEVEL + noise)


def _compute_log_evidence(
    prior: Prior, precision: FloatArray, labels: ObservationArray, direction: int
) -> float:
    """Compute the log marginal likelihood, up to a constant, with WARP integrated out on WARP_Z_GRID."""
    scaler, degrees_of_freedom = OutputScaler(labels, direction), len(labels.values) - 1
    w, u = np.exp(prior.mean[WARP] + prior.std[WARP] * WARP_Z_GRID), scaler(labels.values)
    t = apply_log_warp(u, w) * abs(scaler.unit)
    t -= t.mean(axis=1, keepdims=True)
    data_fit = -degrees_of_freedom / 2 * np.log(((t @ precision) * t).sum(axis=1))
    log_jacobian = -degrees_of_freedom * np.log1p(w * u).mean(axis=1)
    return np.logaddexp.reduce(data_fit + log_jacobian - WARP_Z_GRID[:, 0] ** 2 / 2)
