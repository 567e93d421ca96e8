"""Conversion between row ids, which users see, and row indices, which the pool uses."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fewfit._arrays import FloatArray, IntArray
from fewfit.observations import to_float_vector

type IdsLike = Hashable | Iterable[Hashable]


class RowIds:
    """A row's id is its label in `index`, or its position if `index` is None."""

    def __init__(self, row_count: int, index: pd.Index | None) -> None:
        if index is not None and not index.is_unique:
            raise ValueError(
                f"The index of X must be unique, but {index[index.duplicated()].tolist()[0]!r} is repeated. "
                "Use X.reset_index(drop=True)."
            )
        self.row_count, self.index = row_count, index

    def to_ids(self, rows: IntArray | list[int]) -> list[Any]:
        return np.asarray(rows, dtype=np.intp).tolist() if self.index is None else self.index[rows].tolist()

    def to_index(self, rows: IntArray) -> pd.Index:
        return pd.Index(rows) if self.index is None else self.index[rows]

    def to_rows(self, ids: Any) -> list[int]:
        """Convert one id or several to row indices."""
        is_scalar = np.ndim(ids) == 0 if isinstance(ids, np.ndarray) else not pd.api.types.is_list_like(ids)
        is_multi_key = isinstance(ids, tuple) and isinstance(self.index, pd.MultiIndex) and ids in self.index
        if is_scalar or is_multi_key:
            ids = [ids[()] if isinstance(ids, np.ndarray) else ids]
        rows = [self._to_row(row_id) for row_id in ids]
        if len(set(rows)) < len(rows):
            raise ValueError(f"The id {self.to_ids(pd.Series(rows).mode())[0]!r} is given twice.")
        return rows

    def _to_row(self, row_id: Any) -> int:
        if isinstance(row_id, bool | np.bool_):
            raise ValueError("ids must be row ids, not a boolean mask.")
        if self.index is None:
            if isinstance(row_id, Integral) and 0 <= int(row_id) < self.row_count:
                return int(row_id)
            raise ValueError(f"No row has the id {row_id!r}: an array's ids are 0 to {self.row_count - 1}.")
        if row_id in self.index and isinstance(row := self.index.get_loc(row_id), Integral):
            return int(row)
        raise ValueError(f"No row has the id {row_id!r}: the ids are the labels of X.index.")

    def to_vector(self, y: Any) -> FloatArray:
        """Convert `y` to one float per row, in pool order."""
        values = to_float_vector(self.align_to_pool(y))
        self.validate_length(values)
        return values

    def validate_length(self, y: FloatArray) -> None:
        if len(y) != self.row_count:
            raise ValueError(f"y has {len(y)} values, but X has {self.row_count} rows.")

    def align_to_pool(self, y: Any) -> Any:
        """Reorder the values of all rows by id, if both `y` and the pool have an index."""
        if not isinstance(y, pd.Series | pd.DataFrame) or self.index is None or y.index.equals(self.index):
            return y
        if len(missing := self.index[~self.index.isin(y.index)]):
            raise ValueError(f"y has no entry for the id {missing.tolist()[0]!r}; it is matched by index.")
        return y.reindex(self.index)

    def align_to_rows(self, values: Any, rows: list[int]) -> Any:
        """Reorder the values of `rows` by id. An index that contains ids must contain exactly theirs."""
        if not isinstance(values, pd.Series | pd.DataFrame):
            return values
        ids, labels = self.to_ids(rows), values.index
        if set(labels) == set(ids):
            return values.loc[ids]
        all_ids = pd.RangeIndex(self.row_count) if self.index is None else self.index
        is_positional = labels.equals(pd.RangeIndex(len(ids)))
        if len(labels) == len(ids) and labels.isin(all_ids).any() and not is_positional:
            missing_id = next(row_id for row_id in ids if row_id not in labels)
            raise ValueError(
                f"The values are labelled with ids, but none with {missing_id!r}, so nothing was recorded. "
                "To match them by position, pass values.to_numpy()."
            )
        return values
