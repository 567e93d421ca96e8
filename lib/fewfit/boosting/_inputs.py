"""Validation and preparation of the arguments to `fit`."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_array

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import compile_exact

ARRAY_CHECKS = {
    "dtype": [np.float64, np.float32],
    "accept_sparse": ["csr", "csc"],
    "ensure_all_finite": False,
}
MIN_ROWS_TO_SPLIT = 5  # one row for each of five folds
MAX_ROWS_TO_MERGE = 1_000
MAX_EXPANDED_ROWS = 100_000

type Matrix = np.ndarray | sparse.csr_array | sparse.csc_array
type Features = ArrayLike | pd.DataFrame | sparse.sparray | sparse.spmatrix


@dataclass(frozen=True)
class TrainingData:
    """Training and validation rows in one matrix. Rows from `X_val` come last, with weight 0."""

    X: Matrix
    y: np.ndarray
    weights: FloatArray
    folds: IntArray  # the validation rows, with axes (fold, row)
    validation_weights: FloatArray  # with mean 1

    @cached_property
    def row_count(self) -> int:
        """The number of rows that the final model may train on."""
        return int(np.count_nonzero(self.weights))

    @cached_property
    def validation_target(self) -> tuple[np.ndarray, FloatArray]:
        """The validation rows' targets and weights."""
        return self.y[self.folds.ravel()], self.validation_weights

    @property
    def trial_weights(self) -> FloatArray:
        """The weights with axes (fold, row), with 0 for each fold's validation rows."""
        weights = np.tile(self.weights, (len(self.folds), 1))
        np.put_along_axis(weights, self.folds, 0, axis=1)
        return weights

    def append_validation_set(self, X: Matrix, y: np.ndarray, weights: FloatArray) -> TrainingData:
        if isinstance(self.X, np.ndarray):
            stacked = np.vstack([self.X, X if isinstance(X, np.ndarray) else X.toarray()])
        else:
            stacked = sparse.vstack([self.X, sparse.csr_array(X)], format="csr")
        rows, all_weights = len(self.y) + np.arange(len(y)), np.append(self.weights, np.zeros(len(y)))
        return TrainingData(stacked, np.append(self.y, y), all_weights, rows[None], weights / weights.mean())


def validate_sample_weight(sample_weight: ArrayLike | None, factors: FloatArray, reset: bool) -> FloatArray:
    """Return `sample_weight * factors`, normalised to mean 1 unless they are small integer counts."""
    weights, name = factors, "sample_weight" if reset else "sample_weight_val"
    if sample_weight is not None:
        weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name=name)
        if weights.shape != factors.shape or weights.min() < 0 or not (weights * factors).any():
            raise ValueError(f"{name} must have {len(factors)} non-negative weights that are not all zero.")
        weights = weights * factors
    if weights.min() == weights.max() == 1:
        return weights
    mean = weights[weights > 0].mean()
    return weights if mean <= 100 and (weights % 1 == 0).all() else weights / mean


def expand_counts(
    X: np.ndarray, y: np.ndarray, weights: FloatArray, counts: FloatArray
) -> tuple[np.ndarray, np.ndarray, FloatArray]:
    """Repeat the rows of a frequency table by their `counts`. Return any other table unchanged.

    A frequency table has integer weights, and repeats a feature vector for each target value. Holding out
    one of its rows would remove that target value from that feature vector altogether.
    """
    if (counts % 1).any() or counts.max() == 1 or pd.DataFrame(X).duplicated(keep=False).mean() < 0.5:
        return X, y, weights
    repeats = np.ceil(counts / max(float(counts.sum()) / MAX_EXPANDED_ROWS, 1)).astype(int)
    rows = np.repeat(np.arange(len(y)), repeats)
    row_weights = weights[rows] / repeats[rows]
    return X[rows], y[rows], row_weights / row_weights[row_weights > 0].mean()


def slice_rows(X: Matrix, rows: slice) -> Matrix:
    """Return X[rows] as a view. SciPy would copy a CSR matrix, which takes as long as the prediction."""
    if isinstance(X, np.ndarray) or X.format != "csr":
        return X[rows]
    indptr = X.indptr[rows.start : rows.stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return type(X)((X.data[entries], X.indices[entries], indptr - indptr[0]), (len(indptr) - 1, X.shape[1]))


def merge_duplicate_rows(
    X: Matrix, y: np.ndarray, weights: FloatArray
) -> tuple[Matrix, np.ndarray, FloatArray]:
    """Merge and sort the rows, so that weights equal repeats and row order has no effect."""
    _, first, group = np.unique(
        _hash_rows(X) + y.view(f"u{y.itemsize}"), return_index=True, return_inverse=True
    )
    return X[first], y[first], np.bincount(group, weights).astype(float, copy=False)


def has_copies(X: Matrix, y: np.ndarray, weights: FloatArray) -> bool:
    """Whether repeated rows are copies of one observation. Integer `weights` count as repeats.

    They are separate observations if rows with equal features mostly differ in `y`, or if the rows far
    outnumber the possible feature vectors. A large table is sampled, with equal rows kept together.
    """
    hashes = _hash_rows(X)
    rows = np.flatnonzero(hashes <= (2**64 - 1) // (len(y) // 4_000 + 1))
    _, first, group = np.unique(hashes[rows], return_index=True, return_inverse=True)
    sizes = np.bincount(group, None if (weights[rows] % 1).any() else weights[rows])
    is_mixed = np.bincount(group, y[rows] != y[rows[first]][group]) > 0
    copy_count = sizes[(sizes > 1) & ~is_mixed].sum()
    if len(sizes) < MIN_ROWS_TO_SPLIT or copy_count <= max(sizes[is_mixed].sum(), sizes.sum() / 20):
        return False
    row_count = float(sizes.sum())
    return sparse.issparse(X) or prod(len(np.unique(column)) for column in X[rows[first]].T) > row_count / 5


def _hash_rows(X: Matrix) -> IntArray:
    """Hash each row. Zero hashes to zero, so a row's hash is the same in dense and sparse formats."""
    salt: np.ndarray = np.random.default_rng(0).integers(2**63, size=(X.shape[1],), dtype=np.uint64) * 2 + 1
    if isinstance(X, np.ndarray):
        return _sum_hashes(X, salt)
    hashes = _sum_hashes(X.data[:, None], np.ones(1, np.uint64))
    return sparse.csr_array((hashes, X.indices, X.indptr), X.shape) @ salt


@compile_exact
def _sum_hashes(X: FloatArray, salt: IntArray) -> IntArray:
    hashes = np.zeros(len(X), np.uint64)
    for i in range(len(X)):
        for f in range(len(salt)):
            bits = np.float64(X[i, f] + 0.0).view(np.uint64)  # the addition turns -0.0 into 0.0
            bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            hashes[i] += (bits ^ (bits >> np.uint64(29))) * salt[f]
    return hashes
