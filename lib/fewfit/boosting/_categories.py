"""Target encoding of categorical columns, without label leakage.

A low-cardinality column is encoded by each level's rank in the mean target. At high cardinality that rank
would leak each row's label, so the encoding is the level's shrunken effect, cross-fitted over folds.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit.preprocessing import encode_categories, to_numeric

MAX_RANKED_LEVELS = 10  # more levels are ranked too if they have 1,000 rows each, or fewer and an effect
FOLD_COUNT = 5
MIN_Z_SCORE = 3.0  # of the χ² statistic, for the levels to have an effect

# Warnings point at the first caller outside this package.
_warn = partial(warnings.warn, skip_file_prefixes=tuple(sys.modules["fewfit.boosting"].__path__))


class CategoryEncoder:
    """Encodes a DataFrame as a float matrix. Call `fit_levels`, and then `fit_values` on any of its rows."""

    def __init__(self, min_rows_per_level: int = 100) -> None:
        self.min_rows_per_level = min_rows_per_level
        self.levels: dict[int, pd.Index] = {}  # by column index
        self.values: dict[int, FloatArray] = {}  # for each level, then a missing value, then an unseen level

    def fit_levels(self, X: pd.DataFrame) -> FloatArray:
        """Return X as a matrix in which a categorical column holds indices into its `values`."""
        matrix, remaining = _copy_numeric_columns(X)
        for index in remaining:
            column = X.iloc[:, index]
            if to_numeric(column) is None:
                codes, levels = encode_categories(column)
                if column.dtype == "category" or not _holds_measurements(levels, len(column)):
                    self.levels[index], matrix[:, index] = levels, np.where(codes < 0, len(levels), codes)
                    continue
            matrix[:, index] = _parse_numbers(column)
        return matrix

    def fit_values(
        self, matrix: FloatArray, y: np.ndarray, weights: FloatArray, folds: IntArray, rng: Generator
    ) -> None:
        """Encode `matrix` in place, without leaking the targets of the validation rows `folds`."""
        weights = weights.copy()
        if len(folds) == 1:
            weights[folds] = 0
        for index, levels in self.levels.items():
            codes, size = matrix[:, index].astype(np.intp), len(levels) + 1
            sizes = np.bincount(codes[weights > 0], minlength=size)
            target, smoothing = _summarize_target(codes, y, weights > 0, sizes)
            rows_per_level = self.min_rows_per_level if smoothing < np.inf else 1000
            if np.count_nonzero(sizes[:-1]) <= max(MAX_RANKED_LEVELS, len(y) // rows_per_level):
                is_leaky = len(folds) > 1 and smoothing == np.inf  # ranks would be the validation rows' noise
                ranks = _rank_levels(codes, codes if is_leaky else target, weights, sizes)
                encoding = np.append(ranks, np.nan), ranks[codes]
            else:
                encoding = _cross_fit(codes, size, target, weights > 0, smoothing, rng)
            self.values[index], matrix[:, index] = encoding

    def transform(self, X: pd.DataFrame) -> FloatArray:
        matrix, remaining = _copy_numeric_columns(X)
        for index in sorted({*remaining, *self.levels}):
            column = X.iloc[:, index]
            if index not in self.levels:
                matrix[:, index] = _parse_numbers(column)
                continue
            (codes, levels), values = encode_categories(column), self.values[index]
            known = self.levels[index].get_indexer(levels)  # -1 selects the unseen level's value
            matrix[:, index] = np.append(values[known], values[-2])[codes]
            if len(known) and known.max() < 0 and np.nan_to_num(values).any():
                examples = f"got {levels[0]!r}; expected levels such as {self.levels[index][:3].tolist()}."
                _warn(f"No level of column {column.name!r} was seen during fit, so it is ignored: {examples}")
        return matrix


def _holds_measurements(levels: pd.Index, row_count: int) -> bool:
    """Whether most text `levels` are numbers, and not integer codes: few, or without text and 5 rows each."""
    numbers = pd.to_numeric(levels, errors="coerce").dropna()
    max_code_count = max(MAX_RANKED_LEVELS, row_count // 5 if len(numbers) == len(levels) else 0)
    return 2 * len(numbers) > len(levels) and (len(levels) > max_code_count or (numbers % 1 > 0).any())


def _parse_numbers(column: pd.Series) -> FloatArray:
    """Convert a numeric column, which may be stored as text. Any other text in it counts as missing."""
    if (numbers := to_numeric(column)) is not None:
        return numbers
    codes, levels = encode_categories(column)
    numbers = pd.to_numeric(levels, errors="coerce").to_numpy(float)
    if len(text := column[np.append(np.isnan(numbers), False)[codes]]):
        message = f"Column {column.name!r} is numeric, but holds {text.iloc[0]!r} at index {text.index[0]}"
        if np.isnan(numbers).all():
            raise ValueError(f"{message}.")
        _warn(f"{message}. Text counts as missing. If the values are levels, use the dtype 'category'.")
    return np.append(numbers, np.nan)[codes]


def _summarize_target(
    codes: IntArray, y: np.ndarray, is_training: BoolArray, sizes: IntArray
) -> tuple[FloatArray, float]:
    """Return each row's target as a number, and the smoothing. `sizes` counts each code's training rows."""
    if y.dtype.kind == "f":
        deviations = y[is_training] - y[is_training].mean(dtype=float)
        sums = np.bincount(codes[is_training], deviations / (deviations.std() or 1), len(sizes))
        return y.astype(float), _estimate_smoothing((sums**2 / sizes.clip(1)).sum(), sizes[sizes > 0], 1)
    class_count = int(y.max()) + 1
    cells = codes[is_training] * class_count + y[is_training]
    counts = np.bincount(cells, minlength=len(sizes) * class_count).reshape(-1, class_count)
    observed = counts[np.ix_(sizes > 0, counts.any(axis=0))]
    expected = np.outer(sizes[sizes > 0], observed.sum(axis=0)) / sizes.sum()
    chi_squared = ((observed - expected) ** 2 / expected).sum()
    return _project_classes(counts)[y], _estimate_smoothing(
        chi_squared, sizes[sizes > 0], observed.shape[1] - 1
    )


def _cross_fit(
    codes: IntArray, size: int, target: FloatArray, is_training: BoolArray, smoothing: float, rng: Generator
) -> tuple[FloatArray, FloatArray]:
    """Return `CategoryEncoder.values` for `size` codes, and each row's value from the other folds."""

    def estimate_effects(rows: BoolArray | slice) -> FloatArray:
        """Return each level's mean target minus the overall mean, shrunk by empirical Bayes."""
        deviations = np.bincount(codes[rows], target[rows] - target[rows].mean(), size)
        return deviations / (np.bincount(codes[rows], minlength=size) + smoothing)

    folds = np.full(len(codes), FOLD_COUNT)  # validation rows are in no fold
    folds[is_training] = rng.permutation(is_training.sum()) % FOLD_COUNT
    out_of_fold = np.array([estimate_effects(is_training & (folds != k)) for k in range(FOLD_COUNT + 1)])
    return np.append(estimate_effects(slice(None)), 0.0), out_of_fold[folds, codes]


def _copy_numeric_columns(X: pd.DataFrame) -> tuple[FloatArray, list[int]]:
    """Return a matrix with the columns of numeric NumPy dtypes filled in, and the other columns' indices."""
    is_numeric = np.array([isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in X.dtypes], bool)
    if is_numeric.all():
        return X.to_numpy(float, copy=True), []
    matrix = np.empty(X.shape, order="F")
    matrix[:, is_numeric] = X.iloc[:, is_numeric].to_numpy(float)
    return matrix, np.flatnonzero(~is_numeric).tolist()


def _project_classes(counts: IntArray) -> FloatArray:
    """Map each class to a number: for more than two, the principal axis of the (level, class) `counts`."""
    if counts.shape[1] <= 2:
        return np.arange(2.0)
    sizes = counts.sum(axis=1, keepdims=True)
    residuals = (counts - sizes * counts.sum(axis=0) / counts.sum()) / np.sqrt(sizes.clip(1))
    axis = np.linalg.eigh(residuals.T @ residuals)[1][:, -1]
    return axis * np.sign(axis[abs(axis).argmax()])


def _rank_levels(codes: IntArray, target: np.ndarray, weights: FloatArray, sizes: IntArray) -> FloatArray:
    """Rank the levels by mean target. Missing values and infrequent levels get NaN."""
    frequent = sizes >= np.clip(len(codes) // 50, 2, 10)
    frequent[-1] = False
    total, weight = (np.bincount(codes, terms, len(sizes))[frequent] for terms in (weights * target, weights))
    ranks = np.full(len(sizes), np.nan)
    ranks[frequent] = (total / weight).argsort(kind="stable").argsort()
    return ranks


def _estimate_smoothing(chi_squared: float, sizes: IntArray, dimension: int) -> float:
    """Return the pseudo-count for each level, which is infinite if the levels have no significant effect.

    χ² exceeds its degrees of freedom in proportion to the intraclass correlation, the share of the variance
    between levels. `sizes` counts each level's rows, and `dimension` is 1 or the class count minus 1.
    """
    n, dof = int(sizes.sum()), (len(sizes) - 1) * dimension
    excess = chi_squared - dof * n / max(n - 1, 1)
    null_std = np.sqrt(2 * dof * (1 - len(sizes) / n))  # levels with one row add no variance
    if excess <= MIN_Z_SCORE * null_std + 1e-6:
        return np.inf
    correlation = excess / dimension / (n - len(sizes))
    return max(1 / correlation - 1, 1.0)
