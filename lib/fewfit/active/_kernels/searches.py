"""Compiled lazy searches: each row keeps an upper bound on its score, refined only if it could be the argmax.

Distances and scores are squared here, which preserves their order.
"""

import numpy as np

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit._compiled import compile_exact, compile_fastmath

TIE_RATIO = 1 - 1e-11  # scores within this ratio are tied, so that rounding cannot break a tie
BLOCK_SIZE = 128  # rows per entry of `block_maxima`
COARSE_STRIDE = 61  # a first pass with this stride sets a high threshold, even if the rows are sorted


@compile_exact
def find_argmax(scores: FloatArray, available: BoolArray) -> tuple[int, bool]:
    """The lowest available index with the top score, and whether every available row ties with it."""
    maximum, minimum = -np.inf, np.inf
    for n in range(len(scores)):
        if available[n]:
            maximum = scores[n] if scores[n] > maximum else maximum
            minimum = scores[n] if scores[n] < minimum else minimum
    threshold = maximum * TIE_RATIO if maximum > 0 else maximum / TIE_RATIO
    for n in range(len(scores)):
        if available[n] and scores[n] >= threshold:
            return n, minimum >= threshold
    return -1, True


@compile_fastmath
def compute_squared_distance(a: FloatArray, b: FloatArray) -> float:
    total = 0.0
    for j in range(len(a)):
        total += (a[j] - b[j]) ** 2
    return total


@compile_fastmath
def fill_squared_distances(X: FloatArray, point: FloatArray, out: FloatArray) -> None:
    for n in range(len(X)):
        out[n] = compute_squared_distance(X[n], point)


@compile_fastmath
def refine_bounds(
    X: FloatArray,
    selected: IntArray,
    bounds: FloatArray,
    counts: IntArray,
    nearest: IntArray,
    start: int,
    stop: int,
    threshold: float,
) -> tuple[float, float]:
    """Evaluate equation 2 for the rows from `start` to `stop` whose bound reaches the rising `threshold`.

    bounds[n] is the squared distance from row n to the nearest of selected[:counts[n]], or -1 if the row is
    unavailable, and nearest[n] is that index in `selected`. A negative `threshold` does not rise, and so
    makes every bound exact. Returns the new threshold and the largest bound.
    """
    max_bound = -1.0
    for n in range(np.uint64(start), np.uint64(stop)):
        bound = bounds[n]
        if bound >= threshold and bound > 0:
            m, row = np.int64(counts[n]), X[n]
            # Refining to well below the threshold avoids reading the row again at the next query.
            while m < len(selected) and bound >= 0.5 * threshold:
                distance = compute_squared_distance(row, X[np.uint64(selected[m])])
                if distance < bound * TIE_RATIO:
                    bound, nearest[n] = distance, m
                m += 1
            bounds[n], counts[n] = bound, m
            if threshold >= 0 and bound * TIE_RATIO > threshold:
                threshold = bound * TIE_RATIO
        max_bound = bound if bound > max_bound else max_bound
    return threshold, max_bound


@compile_exact
def select_farthest(
    X: FloatArray,
    selected: IntArray,
    k: int,
    bounds: FloatArray,
    counts: IntArray,
    nearest: IntArray,
    block_maxima: FloatArray,
) -> None:
    """GSx (algorithm 1): fill each entry of selected[k:] with the row farthest from all entries before it."""
    N = len(X)
    for m in range(k, len(selected)):
        top_block, threshold = 0, 0.0
        for block in range(len(block_maxima)):
            top_block = block if block_maxima[block] > block_maxima[top_block] else top_block
        for step in range(len(block_maxima) + 1):  # `top_block` goes first, to set a high threshold
            block = step - 1 if step else top_block
            if block_maxima[block] >= threshold:
                start, stop = block * BLOCK_SIZE, block * BLOCK_SIZE + BLOCK_SIZE
                threshold, block_maxima[block] = refine_bounds(
                    X, selected[:m], bounds, counts, nearest, start, stop if stop < N else N, threshold
                )
        n = 0
        while bounds[n] < threshold:
            n += BLOCK_SIZE if block_maxima[n // BLOCK_SIZE] < threshold else 1
        selected[m], bounds[n] = n, -1.0


@compile_fastmath
def _find_insertion_index(y: FloatArray, order: IntArray, value: float) -> int:
    low, high = 0, len(y)
    while low < high:
        middle = (low + high) // 2
        if y[order[middle]] < value:
            low = middle + 1
        else:
            high = middle
    return low


@compile_fastmath
def fill_product_bounds(
    candidates: tuple[FloatArray, FloatArray, BoolArray],
    labelled: tuple[FloatArray, FloatArray, IntArray],
    cached: tuple[IntArray, FloatArray],
    resolution: float,
    out: FloatArray,
) -> None:
    """Bound equation 11, or equation 4 if X has no columns. A bound is exact if it could be the argmax.

    Any selected row m gives the upper bound dx(n, m) dy(n, m). `cached` holds each row's previous minimiser
    and its dx, and a row is searched again only if that bound reaches the highest score so far.
    """
    X, f, available = candidates
    selected_X, y, order = labelled
    minimisers, minimiser_dx = cached
    threshold, k = 0.0, len(y)
    for stride in (COARSE_STRIDE, 1):
        for n in range(np.uint64(0), np.uint64(len(f)), np.uint64(stride)):
            if not available[n]:
                continue
            bound = minimiser_dx[n] * (f[n] - y[minimisers[n]]) ** 2
            if not bound < threshold:
                # Search outward from the label nearest the prediction, where the products are small.
                bound, above = np.inf, _find_insertion_index(y, order, f[n])
                below = above - 1
                while (below >= 0 or above < k) and bound >= threshold and bound > 0:
                    if above == k or (below >= 0 and f[n] - y[order[below]] < y[order[above]] - f[n]):
                        m, below = order[below], below - 1
                    else:
                        m, above = order[above], above + 1
                    dy = (f[n] - y[m]) ** 2
                    dx = compute_squared_distance(X[n], selected_X[m]) if X.shape[1] else 1.0
                    product = dx * dy if dy > resolution**2 else 0.0
                    if product < bound:
                        bound, minimisers[n], minimiser_dx[n] = product, m, dx
                    if not X.shape[1]:  # without dx, the nearest label is the minimiser
                        break
                if bound * TIE_RATIO > threshold:
                    threshold = bound * TIE_RATIO
            out[n] = bound
