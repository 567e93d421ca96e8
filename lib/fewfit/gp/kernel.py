"""The covariance function and its gradient.

With s = Σ w x x' and r = Σ w (x - x')², summed over features with relevance w and curvature b,

    k(x, x') = LINEAR s + QUADRATIC s² + JOINT / (1 + JOINT_RATE r)
               + ADDITIVE Σ w b / (1 + ADDITIVE_RATE (x - x')²)

The last two terms are rational quadratic kernels, and a rate is an inverse squared length scale. The process
adds LEVEL for its unknown mean, and NOISE on the diagonal. All variances are in units of one amplitude.
The hyperparameter vector `theta` holds the SHARED scalars, then w, then b.
Inputs are float32 arrays of shape (features, rows).
"""

import numpy as np

from fewfit._arrays import FloatArray, Integer
from fewfit._compiled import compile_fastmath

LINEAR, QUADRATIC, JOINT, JOINT_RATE, ADDITIVE, ADDITIVE_RATE, NOISE, WARP, SPARSITY = range(9)
SHARED = 9
LEVEL = 30.0  # prior variance of the constant mean
JITTER = 1e-5  # relative to the diagonal; covers float32 rounding
f32 = np.float32


@compile_fastmath
def _fill_covariance(
    U: FloatArray,
    V: FloatArray,
    offset: Integer,
    theta: FloatArray,
    out: FloatArray,
    s: FloatArray,
    r: FloatArray,
) -> None:
    """Set out[i, p] to k(U[:, offset + i], V[:, p]), or to k(U[:, p], V[:, p]) if `offset` < 0."""
    d, n = V.shape
    linear, quadratic, joint = f32(theta[LINEAR]), f32(theta[QUADRATIC]), f32(theta[JOINT])
    joint_rate, additive_rate = f32(theta[JOINT_RATE]), f32(theta[ADDITIVE_RATE])
    for i in range(len(out)):
        covariance = out[i]
        for p in range(n):
            covariance[p] = s[p] = r[p] = 0.0
        for j in range(d):
            u, v, w = U[j], V[j], f32(theta[SHARED + j])
            additive = f32(theta[ADDITIVE] * w * theta[SHARED + d + j])
            fixed = u[offset + i]
            for p in range(n):
                x = fixed if offset >= 0 else u[p]
                squared_distance = (x - v[p]) ** 2
                s[p] += w * x * v[p]
                r[p] += w * squared_distance
                covariance[p] += additive / (f32(1) + additive_rate * squared_distance)
        for p in range(n):
            covariance[p] += (linear + quadratic * s[p]) * s[p] + joint / (f32(1) + joint_rate * r[p])


def compute_covariance(U: FloatArray, V: FloatArray, theta: FloatArray) -> FloatArray:
    """Compute the cross-covariance matrix k(U, V)."""
    out, (s, r) = np.empty((U.shape[1], V.shape[1]), f32), np.empty((2, V.shape[1]), f32)
    _fill_covariance(U, V, 0, theta, out, s, r)
    return out


def compute_paired(U: FloatArray, V: FloatArray, theta: FloatArray) -> FloatArray:
    """Compute k, s and r for each pair (U[:, p], V[:, p]), stacked in that order."""
    out = np.empty((3, V.shape[1]), f32)
    _fill_covariance(U, V, -1, theta, out[:1], out[1], out[2])
    return out


@compile_fastmath
def accumulate_gradient(
    U: FloatArray,
    V: FloatArray,
    theta: FloatArray,
    grad_k: FloatArray,
    s: FloatArray,
    r: FloatArray,
    out: FloatArray,
) -> None:
    """Backpropagate `grad_k` through `compute_paired` to log(theta), into `out`. Overwrites `s` and `r`."""
    d, n = V.shape
    linear, quadratic, joint = f32(theta[LINEAR]), f32(theta[QUADRATIC]), f32(theta[JOINT])
    rate = f32(theta[JOINT_RATE])
    grad_linear = grad_quadratic = grad_joint = grad_rate = f32(0)
    for p in range(n):
        decay = f32(1) / (f32(1) + rate * r[p])
        grad_r = -grad_k[p] * joint * rate * decay * decay
        grad_linear += grad_k[p] * linear * s[p]
        grad_quadratic += grad_k[p] * quadratic * s[p] * s[p]
        grad_joint += grad_k[p] * joint * decay
        grad_rate += grad_r * r[p]
        s[p] = grad_k[p] * (linear + f32(2) * quadratic * s[p])
        r[p] = grad_r
    out[LINEAR], out[QUADRATIC] = grad_linear, grad_quadratic
    out[JOINT], out[JOINT_RATE] = grad_joint, grad_rate

    rate = f32(theta[ADDITIVE_RATE])
    for j in range(d):
        u, v, w = U[j], V[j], theta[SHARED + j]
        decay_sum = squared_decay_sum = grad_w = f32(0)
        for p in range(n):
            squared_distance = (u[p] - v[p]) ** 2
            decay = f32(1) / (f32(1) + rate * squared_distance)
            decay_sum += grad_k[p] * decay
            squared_decay_sum += grad_k[p] * decay * decay
            grad_w += s[p] * u[p] * v[p] + r[p] * squared_distance
        additive = theta[ADDITIVE] * w * theta[SHARED + d + j]
        out[ADDITIVE] += additive * decay_sum
        out[ADDITIVE_RATE] += additive * (squared_decay_sum - decay_sum)
        out[SHARED + j] = w * grad_w + additive * decay_sum
        out[SHARED + d + j] = additive * decay_sum


@compile_fastmath
def unpack_covariance(triangle: FloatArray, noise: FloatArray, K: FloatArray) -> None:
    """Fill `K` from the packed lower `triangle` of kernel values, adding LEVEL, `noise` and JITTER."""
    start = 0
    for i in range(len(K)):
        for j in range(i + 1):
            K[i, j] = K[j, i] = triangle[start + j] + LEVEL
        K[i, i] += noise[i] + JITTER * triangle[start + i]
        start += i + 1


@compile_fastmath
def pack_gradient(weights: FloatArray, amplitude: float, inverse: FloatArray, triangle: FloatArray) -> float:
    """Fill `triangle` with the log marginal likelihood's gradient in K, and return that in the noise."""
    start, grad_noise = 0, 0.0
    for i in range(len(inverse)):
        scaled = weights[i] / amplitude
        for j in range(i + 1):
            triangle[start + j] = scaled * weights[j] - inverse[i, j]
        triangle[start + i] /= 2
        grad_noise += triangle[start + i]
        start += i + 1
    return grad_noise
