"""Compiled passes over the rows. Sums are stored by block, so they do not depend on the thread count.

`leaves[member, row]` is a leaf index, and `values[member, leaf]` is that leaf's output.
"""

from typing import NamedTuple

import numpy as np

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import compile_exact, compile_fastmath, compile_inline, generate_uniform

BLOCK_SIZE = 1024
SEARCH_STRIDE = 64  # every this many draws, one is located first to bound the search for the others
f32 = np.float32


class Derivatives(NamedTuple):
    """A loss's float32 derivatives in one output, by row, for importance sampling."""

    sampling_weight: FloatArray  # rows are drawn in proportion to it
    gradient: FloatArray  # the negative gradient, divided by sampling_weight
    hessian: FloatArray  # divided by sampling_weight


class Distribution:
    """Normalised row weights, with their cumulative sum cached for resampling."""

    def __init__(self, weights: FloatArray) -> None:
        self.weights = weights / weights.sum()
        self._cumulative = np.cumsum(self.weights)
        self.total = self._cumulative[-1]  # 1, up to rounding

    def draw_rows(self, seeds: IntArray, draw_count: int) -> IntArray:
        return draw_rows(self._cumulative, seeds, draw_count, stratified=False)

    def reweight(self, mask: IntArray, if_false: float, if_true: float) -> None:
        """weights *= np.where(mask, if_true, if_false)"""
        _reweight(self.weights, mask, np.array([if_false, if_true]), self._cumulative)
        self.total = self._cumulative[-1]


def draw_rows(cumulative: FloatArray, seeds: IntArray, draw_count: int, stratified: bool) -> IntArray:
    """Draw a sorted resample with replacement for each seed, by the weights whose cumsum is `cumulative`.

    If `stratified`, draw i comes from the i-th equal share of the weight, which reduces the variance.
    """
    points, rows = np.empty((len(seeds), draw_count)), np.empty((len(seeds), draw_count), np.uint32)
    _draw_points(seeds, cumulative[-1], stratified, points)
    _locate_points(cumulative, points, points[:, ::SEARCH_STRIDE].copy(), rows)
    return rows


@compile_exact
def _draw_points(seeds: IntArray, total: float, stratified: bool, points: FloatArray) -> None:
    for j in range(len(seeds)):
        seed, out, position = seeds[j], points[j], 0.0
        if stratified:
            for i in range(len(out)):
                out[i] = (i + generate_uniform(seed, i)) * (total / len(out))
        else:  # normalised cumulative sums of exponential variates are sorted independent uniform variates
            for i in range(len(out)):
                position -= np.log(f32(1 - generate_uniform(seed, i)))
                out[i] = position
            position -= np.log(f32(1 - generate_uniform(seed, len(out))))
            for i in range(len(out)):
                out[i] *= total / position


@compile_exact
def _locate_points(cumulative: FloatArray, points: FloatArray, pivots: FloatArray, rows: IntArray) -> None:
    bounds = np.empty(pivots.shape[1] + 1, np.uint32)
    for j in range(len(points)):
        search_sorted(cumulative[:-1], pivots[j], bounds)
        bounds[-1] = len(cumulative) - 1
        for k in range(pivots.shape[1]):
            start, stop = SEARCH_STRIDE * k, SEARCH_STRIDE * (k + 1)
            out = rows[j, start:stop]
            search_sorted(cumulative[bounds[k] : bounds[k + 1]], points[j, start:stop], out)
            for i in range(len(out)):
                out[i] += bounds[k]


@compile_exact
def search_sorted(ascending: FloatArray, values: FloatArray, out: IntArray) -> None:
    """np.searchsorted with side="right", but faster: all searches advance together without branching."""
    for i in range(len(values)):
        out[i] = 0
    length = len(ascending)
    while length > 0:
        half = np.uint32((length + 1) // 2)
        probes = ascending[half - 1 :]
        for i in range(len(values)):
            out[i] += half * np.uint32(probes[out[i]] <= values[i])
        length -= np.int64(half)  # type: ignore[assignment]


@compile_inline
def _add_member(leaves: IntArray, values: FloatArray, out: FloatArray) -> None:
    if len(values) == 2:  # a select vectorises, and a lookup does not
        left, right = values[0], values[1]
        for i in range(len(leaves)):
            out[i] += right if leaves[i] else left
    else:
        for i in range(len(leaves)):
            out[i] += values[leaves[i]]


@compile_exact
def add_outputs(leaves: IntArray, values: FloatArray, F: FloatArray, start: int, stop: int) -> None:
    """Add values[step, member, leaf] to F[:, start:stop]. Consecutive steps cycle through the outputs."""
    p = values.shape[1]
    for low in range(start, stop, 4 * BLOCK_SIZE):
        high = min(low + 4 * BLOCK_SIZE, stop)
        for step in range(len(values)):
            for j in range(p):
                _add_member(leaves[step * p + j, low:high], values[step, j], F[step % len(F), low:])


@compile_exact
def _count_votes(leaves: IntArray, votes: FloatArray, start: int, buffer: FloatArray, out: IntArray) -> None:
    """Find the class with the most votes[member, class, leaf] in len(out) rows from `start`.

    A tie goes to the lower class index. Two classes share one signed vote.
    """
    n, is_signed = len(out), votes.shape[1] == 1
    best, total = buffer[0], buffer[1]
    for c in range(votes.shape[1]):
        for i in range(n):
            total[i] = 0.0
        for j in range(len(leaves)):
            _add_member(leaves[j, start : start + n], votes[j, c], total)
        if c == 0:
            for i in range(n):
                best[i], out[i] = total[i], is_signed & (total[i] > 0)
        else:
            for i in range(n):
                if total[i] > best[i]:
                    best[i], out[i] = total[i], c


@compile_fastmath
def mark_misclassified(
    leaves: IntArray,
    votes: FloatArray,
    y: IntArray,
    weights: FloatArray,
    mask: IntArray,
    sums: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Set `mask` where the majority differs from `y`, and sum those rows' weights by block."""
    buffer, majority = np.empty((2, BLOCK_SIZE), f32), np.empty(BLOCK_SIZE, np.uint8)
    for low in range(start, stop, BLOCK_SIZE):
        labels, w, is_wrong, error = y[low : low + BLOCK_SIZE], weights[low:], mask[low:], 0.0
        _count_votes(leaves, votes, low, buffer, majority[: len(labels)])
        for i in range(len(labels)):
            is_wrong[i] = majority[i] != labels[i]
        for i in range(len(labels)):
            error += w[i] * is_wrong[i]
        sums[low // BLOCK_SIZE] = error


@compile_exact
def add_votes(leaves: IntArray, votes: FloatArray, weights: FloatArray, F: FloatArray) -> None:
    """Add each round's weight to its majority class. With a single output, the class gives the sign."""
    p, n = votes.shape[1], F.shape[1]
    buffer, majority = np.empty((2, n), f32), np.empty(n, np.uint8)
    for t, weight in enumerate(weights):
        _count_votes(leaves[t * p : (t + 1) * p], votes[t], 0, buffer, majority)
        if len(F) == 1:
            for i in range(n):
                F[0, i] += weight if majority[i] else -weight
        else:
            for i in range(n):
                F[majority[i], i] += weight


@compile_exact
def _reweight(weights: FloatArray, mask: IntArray, factors: FloatArray, cumulative: FloatArray) -> None:
    total, n = 0.0, len(weights)
    for pair in range(n // 2):  # unrolled, to halve the dependency chain on `total`
        i, j = np.uint64(2 * pair), np.uint64(2 * pair + 1)
        a, b = weights[i] * factors[mask[i]], weights[j] * factors[mask[j]]
        weights[i], weights[j], cumulative[i] = a, b, total + a
        total = cumulative[j] = total + (a + b)
    if n % 2:
        weights[-1] *= factors[mask[-1]]
        cumulative[-1] = total + weights[-1]


@compile_exact
def accumulate_products(a: FloatArray, b: FloatArray, out: FloatArray) -> None:
    """np.cumsum(a * b), without a temporary array."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
        out[i] = total


@compile_fastmath
def sum_derivatives(
    leaves: IntArray,
    values: FloatArray,
    derivatives: Derivatives,
    weights: FloatArray,
    out: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write the Hessian in the members' coefficients to out[block, :p], and the gradient to out[block, p].

    The order of a sum depends on the processor. In float64, that does not affect the float32 coefficients.
    """
    p = len(leaves)
    buffer = np.empty((p + 3, BLOCK_SIZE), f32)
    gradient, hessian, product = buffer[p], buffer[p + 1], buffer[p + 2]
    for low in range(start, stop, BLOCK_SIZE):
        block, w = low // BLOCK_SIZE, weights[low : low + BLOCK_SIZE]
        r, g, h = derivatives.sampling_weight[low:], derivatives.gradient[low:], derivatives.hessian[low:]
        for i in range(len(w)):
            gradient[i], hessian[i] = g[i] * w[i] * r[i], w[i] * r[i] * h[i]
        for j in range(p):
            output, total = buffer[j], 0.0
            for i in range(len(w)):
                output[i] = 0.0
            _add_member(leaves[j, low : low + BLOCK_SIZE], values[j], output)
            for i in range(len(w)):
                product[i] = output[i] * hessian[i]
                total += np.float64(output[i]) * gradient[i]
            out[block, p, j] = total
            for k in range(j + 1):
                total = 0.0
                for i in range(len(w)):
                    total += np.float64(product[i]) * buffer[k, i]
                out[block, j, k] = out[block, k, j] = total


@compile_inline
def approximate_exp(z: np.float32) -> np.float32:
    """exp(z), with z clipped to [-12.8, 22.4]. Unlike np.exp, it vectorises."""
    z *= f32(1 / 32)
    z = f32(0.7) if z > f32(0.7) else z
    z = f32(-0.4) if z < f32(-0.4) else z
    power = f32(1) + z * (f32(1) + z * (f32(1 / 2) + z * (f32(1 / 6) + z * f32(1 / 24))))
    for _ in range(5):  # exp(z / 32) to the power 32
        power *= power
    return power
