"""Encode numeric, categorical, date and missing values as a float matrix."""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fewfit._arrays import FloatArray, IntArray

type TableLike = pd.DataFrame | pd.Series | ArrayLike

MAX_ROWS = 10_000_000
MAX_LEVELS = 1_000  # per categorical column
MAX_CELLS = 500_000_000  # rows times encoded columns: 4 GB


def validate_table_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"The table has {rows:,} rows; the limit is {MAX_ROWS:,}.")
    if rows * columns > MAX_CELLS:
        raise ValueError(
            f"The table has {rows:,} rows and {columns:,} encoded columns; the limit is {MAX_CELLS:,} cells. "
            "Drop high-cardinality categorical columns."
        )


def to_table(X: TableLike) -> pd.DataFrame | np.ndarray:
    """Convert `X` to a DataFrame or a 2-D numeric array. A 1-D input is one feature."""
    if hasattr(X, "toarray"):
        raise TypeError("X must be dense; got a sparse matrix. Pass X.toarray().")
    if isinstance(X, pd.Series) or hasattr(X, "columns"):
        return pd.DataFrame(X.to_pandas() if hasattr(X, "to_pandas") else X)
    array = np.asarray(X)
    if array.ndim not in (1, 2):
        raise ValueError(f"X must have 1 or 2 dimensions; got {array.ndim}.")
    if array.dtype.kind in "biuf":
        return array[:, None] if array.ndim == 1 else array
    return pd.DataFrame(np.asarray(X, dtype=object))


def to_numeric(column: pd.Series) -> np.ndarray | None:
    """Convert a numeric, boolean or date column to floats. Return None for a categorical column."""
    if column.dtype == object:
        column = column.mask(column.isna() | column.isin([""])).convert_dtypes()
        inferred_type = pd.api.types.infer_dtype(column)
        if inferred_type in ("date", "datetime"):
            column = pd.to_datetime(column, utc=True)
        elif inferred_type in ("decimal", "mixed-integer-float", "empty"):
            column = column.astype(float)
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    return column.to_numpy(float, na_value=np.nan) if column.dtype.kind in "biuf" else None


def encode_categories(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return the codes (-1 if missing) and the sorted levels as strings. 1 and 1.0 are one level."""
    codes, uniques = pd.factorize(column)
    normalized = [int(x) if isinstance(x, float | np.floating) and x.is_integer() else x for x in uniques]
    names = pd.Index([str(level) for level in normalized], dtype=object)
    levels = names[names != ""].unique().sort_values()
    return np.append(levels.get_indexer(names), -1)[codes], levels


class Encoder:
    """One-hot encodes, imputes and, with `scale`, standardises (ddof=1; constant columns become 0).

    A binary category becomes one column. A missing or unseen category matches no level. A missing number
    is imputed with the median, and flagged in an indicator column.

    `names` lists the encoded columns and `sources` the input column of each. `levels` maps each categorical
    column to its levels.
    """

    def __init__(self, scale: bool = True) -> None:
        self.scale = scale
        self.columns: list[Hashable] = []
        self.levels: dict[Hashable, pd.Index] = {}
        self.names: list[str] = []
        self.sources: list[Hashable] = []
        self._dates: set[Hashable] = set()

    def fit_transform(self, X: TableLike) -> FloatArray:
        """Fit the encoding to `X`, and return `X` encoded."""
        table = to_table(X)
        self._fit_columns(table)
        Z = self._to_matrix(table)
        self._fit_imputation(Z)
        Z = self._impute(Z, self._missing_columns)
        if self.scale:
            origin = Z[0].copy()  # subtracted first, so that a constant column is exactly zero
            Z -= origin
            mean = np.einsum("ij->j", Z) / len(Z)
            Z -= mean
            std = np.sqrt(np.einsum("ij,ij->j", Z, Z) / max(len(Z) - 1, 1))
            self._shifts = origin, mean
            self._factor = np.divide(1, std, out=np.zeros_like(std), where=std > 0)
            Z *= self._factor
        return Z

    def transform(self, X: TableLike) -> FloatArray:
        """Encode `X` with the fitted encoding."""
        Z = self._to_matrix(self.align_columns(X))
        Z = self._impute(Z, self._find_missing(Z))
        if self.scale:
            for shift in self._shifts:
                Z -= shift
            Z *= self._factor
        return Z

    def get_column_indices(self, column: Hashable) -> list[int]:
        """Return the indices of the encoded columns derived from `column`."""
        return [j for j, source in enumerate(self.sources) if source == column]

    def decode(self, column: Hashable, Z: FloatArray) -> list[Any]:
        """Recover the values of `column` from the encoded rows `Z`, with None for missing values."""
        indices = self.get_column_indices(column)
        values = Z[:, indices]
        if self.scale:
            factors = self._factor[indices]
            values = values / np.where(factors, factors, 1) + np.add(*self._shifts)[indices]
        if column in self.levels:
            indicators = np.c_[1 - values, values] if len(self.levels[column]) == 2 else values
            return [self.levels[column][row.argmax()] if row.max() > 0.75 else None for row in indicators]
        decimals = 12 - int(np.log10(np.abs(values[:, 0]).max() or 1))  # removes the scaling's rounding error
        numbers = values[:, 0].round(decimals)
        decoded = pd.to_datetime(numbers, unit="D").round("s") if column in self._dates else numbers.tolist()
        missing_mask = values[:, 1:].sum(axis=1) > 0.5
        return [None if missing else value for value, missing in zip(decoded, missing_mask, strict=True)]

    def _fit_columns(self, table: pd.DataFrame | np.ndarray) -> None:
        if 0 in table.shape:
            raise ValueError(f"X must have at least one row and one column; got shape {table.shape}.")
        validate_table_size(*table.shape)
        self.columns = list(table.columns if isinstance(table, pd.DataFrame) else range(table.shape[1]))
        if len(set(self.columns)) < len(self.columns):
            raise ValueError(f"X has duplicate column name {pd.Series(self.columns).mode()[0]!r}.")
        for name in _find_non_numeric(table):
            if to_numeric(table[name]) is None:
                self.levels[name] = _extract_levels(table[name])
            elif pd.api.types.infer_dtype(table[name]).startswith("date"):
                self._dates.add(name)
        for name in self.columns:
            names = (
                [f"{name}={x}" for x in self._get_encoded_levels(name)]
                if name in self.levels
                else [str(name)]
            )
            self.names += names
            self.sources += [name] * len(names)
        if not self.names:
            raise ValueError("X has no usable feature column.")
        self._width = len(self.names)
        validate_table_size(len(table), self._width)

    def _fit_imputation(self, Z: FloatArray) -> None:
        self._missing_columns = self._find_missing(Z)
        self._sample = Z[:: len(Z) // 1000 + 1].copy()  # for imputation; exact medians are set below
        for j in self._missing_columns:
            observed = Z[~np.isnan(Z[:, j]), j]
            self._sample[:, j] = np.median(observed) if len(observed) else 0.0
        self.sources += [self.sources[j] for j in self._missing_columns]
        self.names += [f"{self.names[j]} is blank" for j in self._missing_columns]
        validate_table_size(len(Z), len(self.names))

    def _impute(self, Z: FloatArray, column_indices: IntArray) -> FloatArray:
        indicators = np.isnan(Z[:, self._missing_columns])
        for j in column_indices:
            np.nan_to_num(Z[:, j], copy=False, nan=float(np.median(self._sample[:, j])))
        return np.ascontiguousarray(np.hstack([Z, indicators])) if len(self._missing_columns) else Z

    def align_columns(self, X: TableLike) -> pd.DataFrame:
        """Align `X` to the fitted columns: by name if both have names, otherwise by position."""
        table = pd.DataFrame(to_table(X), copy=False)
        if self.columns != list(range(len(self.columns))) and not isinstance(table.columns, pd.RangeIndex):
            if missing := [name for name in self.columns if name not in table.columns]:
                raise ValueError(f"X is missing the fitted columns {missing}.")
            return table[self.columns]
        if table.shape[1] != len(self.columns):
            raise ValueError(f"X must have {len(self.columns)} columns, as in fit; got {table.shape[1]}.")
        return table.set_axis(self.columns, axis=1)

    def _get_encoded_levels(self, name: Hashable) -> pd.Index:
        """Return the levels that have an indicator column."""
        levels = self.levels[name]
        return levels[1:] if len(levels) == 2 else levels

    def _to_matrix(self, table: Any) -> np.ndarray:
        if not self.levels and not _find_non_numeric(table):
            return np.array(table, dtype=float, order="C")
        Z = np.empty((len(table), self._width))
        start = 0
        for name in self.columns:
            if name in self.levels:
                codes, uniques = encode_categories(table[name])
                rows = (uniques.to_numpy()[:, None] == self._get_encoded_levels(name).to_numpy()).astype(
                    float
                )
                rows = np.vstack([rows, np.zeros(rows.shape[1])])  # for missing values
                if len(self.levels[name]) == 2:
                    rows[~np.append(uniques.isin(self.levels[name]), False)] = 0.5
                block = rows[codes]
            elif (numbers := to_numeric(table[name])) is not None:
                block = numbers[:, None]
            else:
                raise ValueError(f"Column {name!r} was numeric in fit, but contains text.")
            Z[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        return Z

    def _find_missing(self, Z: np.ndarray) -> np.ndarray:
        candidates = np.flatnonzero(~(np.einsum("ij,ij->j", Z, Z) < 1e200))
        for j in candidates:
            if len(rows := np.flatnonzero(np.abs(Z[:, j]) > 1e90)):
                raise ValueError(
                    f"Column {self.names[j]!r} contains {Z[rows[0], j]} at row index {rows[0]}. "
                    "Features must be finite and below 1e90; use NaN for a missing value."
                )
        return candidates


def project_to_2d(Z: np.ndarray) -> tuple[np.ndarray, bool]:
    """Project `Z` onto two principal components if it has more columns. Also return whether it did."""
    if Z.shape[1] <= 2:
        return Z, False
    sample = Z[:: len(Z) // 2000 + 1]
    return Z @ np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2][:2].T, True


def _find_non_numeric(table: Any) -> list[Any]:
    """List the columns without a numeric NumPy dtype."""
    dtypes = table.dtypes.items() if isinstance(table, pd.DataFrame) else []
    return [name for name, kind in dtypes if not (isinstance(kind, np.dtype) and kind.kind in "biuf")]


def _extract_levels(column: pd.Series) -> pd.Index:
    codes, levels = encode_categories(column)
    numeric = pd.to_numeric(levels.to_series(), errors="coerce").notna().to_numpy()
    if numeric.sum() > 20 and numeric.mean() > 0.9 and not isinstance(column.dtype, pd.CategoricalDtype):
        cause = "as text" if numeric.all() else f"and the text {levels[~numeric][0]!r}"
        raise ValueError(
            f"Column {column.name!r} contains numbers {cause}. "
            "Convert it with pandas.to_numeric, or with astype('category') if they are codes."
        )
    if len(levels) > 20 and len(levels) == np.count_nonzero(codes >= 0):
        warnings.warn(f"Column {column.name!r} is left out: every value is unique.", stacklevel=5)
        return levels[:0]
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {column.name!r} has {len(levels):,} categories; the limit is {MAX_LEVELS:,}. "
            "Drop the column, or group its rare categories."
        )
    return levels
