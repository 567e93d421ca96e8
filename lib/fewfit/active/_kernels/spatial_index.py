"""GSx for large batches in few dimensions. Nearby rows share a box; a query updates only nearby boxes."""

import numpy as np

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit._compiled import compile_exact, compile_fastmath
from fewfit.active._kernels.searches import TIE_RATIO

INDEX_BITS = 24  # enough for the largest pool; the other 39 bits of a key are the Z-order code


def is_faster(d: int, selected_count: int, query_count: int) -> bool:
    """Whether building the index is faster than the lazy search. The thresholds are empirical."""
    return d <= 8 and query_count >= max(64, 6 * 2**d, selected_count)


@compile_exact
def _pack_z_order_bits(cells: IntArray, bits: int, keys: IntArray) -> None:
    for start in range(0, len(keys), 1024):
        key_block = keys[start : start + 1024]
        for bit in range(bits):
            for j in range(len(cells)):
                column, shift = cells[j, start:], INDEX_BITS + bit * len(cells) + j
                for i in range(len(key_block)):
                    key_block[i] |= ((column[i] >> bit) & 1) << shift


def _sort_by_z_order(X: FloatArray) -> IntArray:
    bits, cells = min((63 - INDEX_BITS) // X.shape[1], 16), X.T.copy()
    cells -= cells.min(axis=1, keepdims=True)
    cells /= cells.max() or 1
    cells *= 2**bits - 1
    keys = np.arange(len(X), dtype=np.int64)
    _pack_z_order_bits(cells.astype(np.uint16), bits, keys)
    keys.sort()
    return keys & (2**INDEX_BITS - 1)


@compile_fastmath
def _update_box(point: FloatArray, columns: FloatArray, nearest: FloatArray, distances: FloatArray) -> float:
    """Update one box's squared distances for a new `point`, and return their maximum."""
    for i in range(len(distances)):
        distances[i] = 0.0
    for j in range(len(point)):
        x = point[j]
        for i in range(len(distances)):
            distances[i] += (columns[j, i] - x) ** 2
    for i in range(len(distances)):
        nearest[i] = min(nearest[i], distances[i])
    return _find_maximum(nearest)


@compile_exact
def _find_maximum(values: FloatArray) -> float:
    """The maximum of values that are -1 or >= 0. It compares their bits as integers, which vectorises."""
    top = np.int64(-1)
    for i in range(len(values)):
        top = max(top, np.float64(values[i]).view(np.int64))
    return np.int64(top).view(np.float64) if top >= 0 else -1.0


@compile_fastmath
def _select_rows(
    X: FloatArray,
    columns: FloatArray,
    rows: IntArray,
    low: FloatArray,
    high: FloatArray,
    nearest: FloatArray,
    selected: IntArray,
    k: int,
) -> None:
    """`low` and `high` are each box's corners, and maxima[box] is the maximum of nearest[box]."""
    box_count, size = rows.shape
    maxima, box_distances, distances = np.full(box_count, np.inf), np.empty(box_count), np.empty(size)
    for m in range(1, len(selected)):
        point = X[selected[m - 1]]
        for box in range(box_count):
            box_distances[box] = 0.0
        for j in range(len(point)):
            x = point[j]
            for box in range(box_count):
                box_distances[box] += (min(max(x, low[j, box]), high[j, box]) - x) ** 2
        for box in range(box_count):
            if box_distances[box] < maxima[box]:
                maxima[box] = _update_box(point, columns[box], nearest[box], distances)
        if m >= k:
            threshold, top_row, top_box, top_index = _find_maximum(maxima) * TIE_RATIO, len(X), 0, 0
            for box in range(box_count):
                if maxima[box] >= threshold:
                    for i in range(size):
                        if nearest[box, i] >= threshold and rows[box, i] < top_row:
                            top_row, top_box, top_index = rows[box, i], box, i
            selected[m], nearest[top_box, top_index] = top_row, -1.0
            maxima[top_box] = _find_maximum(nearest[top_box])


def select_farthest(X: FloatArray, available: BoolArray, selected: IntArray, k: int) -> None:
    """Fill selected[k:] with the same rows as `searches.select_farthest`."""
    size = 32 * (int(len(X) ** 0.5) // 100 + 1)
    rows = np.pad(_sort_by_z_order(X), (0, -len(X) % size), "edge")
    nearest = np.where(available, np.inf, -1.0)[rows]
    nearest[len(X) :] = -1
    rows = rows.reshape(-1, size)
    columns = X.take(rows, axis=0).swapaxes(1, 2).copy()  # by box, feature and row
    low, high = columns.min(axis=2).T.copy(), columns.max(axis=2).T.copy()
    _select_rows(X, columns, rows, low, high, nearest.reshape(rows.shape), selected, k)
