"""Quantisation of features to one byte. Code 0 means missing, and other codes increase with the value."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, issparse

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import compile_exact, compile_inline, map_row_slices
from fewfit.boosting._inputs import Matrix
from fewfit.boosting._kernels import search_sorted

MAX_BINS = 254
SAMPLE_SIZE = 16_384  # a large dense table's thresholds come from max(SAMPLE_SIZE, row_count // 8) rows
CHUNK_SIZE = 512  # rows that are encoded together


class SparseCodes(NamedTuple):
    """A sparse table's codes in CSC format."""

    indptr: IntArray
    rows: IntArray
    codes: IntArray
    zero_codes: IntArray  # each feature's code for its implicit zeros


class BinnedData(NamedTuple):
    """A dense table fills `codes`, with axes (feature, row), and a sparse table fills `sparse`."""

    row_count: int
    codes: IntArray
    sparse: SparseCodes | None


class BinMapper:
    """Each feature's thresholds. A feature with at most `max_bins` distinct values has a bin for each."""

    def __init__(self, X: Matrix, max_bins: int, rng: np.random.Generator) -> None:
        if issparse(X):
            values, indptr, _ = _to_csc_arrays(X)
            _sort_columns(values, indptr)
        else:
            if len(X) > 2 * SAMPLE_SIZE:
                X = X[np.sort(rng.integers(len(X), size=max(SAMPLE_SIZE, len(X) // 8)))]
            columns = np.array(X.T, dtype=float, order="C")
            columns.sort()
            values, indptr = columns.ravel(), np.arange(len(columns) + 1) * len(X)
        thresholds = np.empty(min(len(values), X.shape[1] * max_bins))
        self.offsets = np.zeros(X.shape[1] + 1, np.int64)  # of each feature's thresholds
        _find_thresholds(values, indptr, X.shape[0], max_bins, thresholds, self.offsets)
        self.thresholds = thresholds[: self.offsets[-1]].copy()
        self.max_codes = np.diff(self.offsets) + 1

    def transform(self, X: Matrix, thread_count: int) -> BinnedData:
        if issparse(X):
            values, indptr, rows = _to_csc_arrays(X)
            codes, zero_codes = np.empty(len(values), np.uint8), np.empty(X.shape[1], np.uint8)
            sparse = SparseCodes(indptr, rows, codes, zero_codes)
            _encode_sparse(values, self.thresholds, self.offsets, sparse)
            return BinnedData(X.shape[0], np.empty((0, 0), np.uint8), sparse)
        codes, view = np.empty(X.shape[::-1], np.uint8), X.view()
        view.flags.writeable = False  # so that writable and read-only inputs share one compiled signature

        def encode_rows(rows: slice) -> None:
            _encode_dense(view, self.thresholds, self.offsets, rows.start, rows.stop, codes)

        map_row_slices(encode_rows, len(X), 8 * X.size, thread_count)
        return BinnedData(len(X), codes, None)


def _to_csc_arrays(X: Matrix) -> tuple[FloatArray, IntArray, IntArray]:
    """Return copies of the data, indptr and indices of X in canonical CSC format."""
    columns = csc_array(X, dtype=float, copy=True)
    columns.sum_duplicates()
    return columns.data, columns.indptr.astype(np.int64), columns.indices.astype(np.uint32)


@compile_exact
def _sort_columns(values: FloatArray, indptr: IntArray) -> None:
    for f in range(len(indptr) - 1):
        if indptr[f + 1] - indptr[f] > 1:
            values[indptr[f] : indptr[f + 1]].sort()


@compile_inline
def _count_distinct(column: FloatArray, zero_count: int, distinct: FloatArray, counts: IntArray) -> int:
    """Fill `distinct` and `counts` from a sorted column plus `zero_count` zeros, and return their length."""
    size = index = 0
    while True:
        value, count = column[index] if index < len(column) else np.nan, 1
        if zero_count and not value < 0:
            value, count, zero_count = 0.0, zero_count, 0
        elif value != value:  # NaN sorts last
            return size
        else:
            index += 1
        if size == 0 or value != distinct[size - 1]:
            distinct[size], counts[size] = value, 0
            size += 1
        counts[size - 1] += count


@compile_exact
def _find_thresholds(
    values: FloatArray, indptr: IntArray, row_count: int, max_bins: int, out: FloatArray, offsets: IntArray
) -> None:
    """Divide each sorted column, with its implicit zeros, into at most `max_bins` bins of similar size."""
    total, distinct, counts = 0, np.empty(row_count + 1), np.empty(row_count + 1, np.int64)
    for f in range(len(indptr) - 1):
        column = values[indptr[f] : indptr[f + 1]]
        size = _count_distinct(column, row_count - len(column), distinct, counts)
        bins_left, rows_left, bin_size = max_bins, 0, 0
        for i in range(size):
            rows_left += counts[i]
        for i in range(size - 1):
            bin_size += counts[i]
            is_full = (bin_size + counts[i + 1] / 2) * bins_left >= rows_left
            if bins_left > 1 and (size - i <= bins_left or is_full):
                midpoint = distinct[i] / 2 + distinct[i + 1] / 2
                out[total] = midpoint if midpoint > distinct[i] else distinct[i + 1]
                total += 1
                bins_left, rows_left, bin_size = bins_left - 1, rows_left - bin_size, 0
        offsets[f + 1] = total


@compile_exact
def _encode_dense(
    X: FloatArray, thresholds: FloatArray, offsets: IntArray, start: int, stop: int, codes: IntArray
) -> None:
    values, indices = np.empty(CHUNK_SIZE), np.empty(CHUNK_SIZE, np.uint32)
    for low in range(start, stop, CHUNK_SIZE):
        n = CHUNK_SIZE if low + CHUNK_SIZE < stop else stop - low
        for f in range(X.shape[1]):
            for i in range(n):
                values[i] = X[low + i, f]
            search_sorted(thresholds[offsets[f] : offsets[f + 1]], values[:n], indices)
            out = codes[f, low:]
            for i in range(n):
                out[i] = indices[i] + 1 if values[i] == values[i] else 0


@compile_exact
def _encode_sparse(values: FloatArray, thresholds: FloatArray, offsets: IntArray, out: SparseCodes) -> None:
    for f in range(len(out.zero_codes)):
        edges = thresholds[offsets[f] : offsets[f + 1]]
        out.zero_codes[f] = 1 + np.searchsorted(edges, 0.0, side="right")
        for entry in range(out.indptr[f], out.indptr[f + 1]):
            value = values[entry]
            out.codes[entry] = 1 + np.searchsorted(edges, value, side="right") if value == value else 0
