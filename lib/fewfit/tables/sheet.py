"""A table as a pool of experiments, with ids, targets and features."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from fewfit._arrays import BoolArray
from fewfit.tables.entries import PENDING, read_entries
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.layout import read_table
from fewfit.tables.roles import (
    MAYBE_INDICATOR,
    MAYBE_TARGET,
    find_id_column,
    get_exclusion_reason,
    get_leakage_reason,
    parse_feature,
)
from fewfit.tables.schema import apply_schema
from fewfit.tables.summary_rows import drop_summary_rows, format_list
from fewfit.tables.table import Column, Table

MAX_ENCODED_COLUMNS = 2_000


class Features(NamedTuple):
    X: pd.DataFrame
    descriptions: dict[str, str]  # inferred type, by feature
    exclusion_reasons: dict[str, str]  # by excluded column


def _is_unique(column: Column) -> bool:
    return column.unique_count == len(column.cells) and not column.is_empty.any()


def _clear_placeholders(table: Table, targets: list[str]) -> Table:
    """Empty the "pending" cells of a target that has them in most rows, and no empty cell, as in EDBO+."""
    for name in targets:
        column = table.columns[name]
        if not column.is_missing.any() and (is_pending := column.match_words(f"^{PENDING}$")).any():
            cells, note = table.cells, f"No cell of {name!r} is empty, "
            if is_pending.mean() > 0.5:
                cells = cells | {name: pc.if_else(is_pending, "", column.cells)}
                note += f"and most say {PENDING}, so that is read as untried."
            else:
                note += f"and {PENDING} means being measured. Empty the cells of untried rows."
            table = replace(table, cells=cells, notes=(*table.notes, note))
    return table


class Sheet:
    """The experiment rows of `table`. `id` and `features` override the inferred roles of columns."""

    def __init__(
        self,
        table: Table,
        targets: list[str],
        id: str | None = None,
        features: Sequence[str] = (),
        ignore: Sequence[str] = (),
    ) -> None:
        self.table = table = _clear_placeholders(drop_summary_rows(table, targets), targets)
        if not len(table.row_numbers):
            raise ValueError("The table has a header but no rows.")
        self._targets = targets
        self._selected, self._ignored = table.resolve_names(features), table.resolve_names(ignore)
        assigned = targets + self._selected + [c for c in self._ignored if not _is_unique(table.columns[c])]
        assigned += table.factors
        unassigned = [column for name, column in table.columns.items() if name not in assigned]
        column = table.columns[table.resolve_name(id)] if id else find_id_column(unassigned)
        self.id_column = column.name if column else None
        if self.id_column in targets:
            raise ValueError(f"Column {self.id_column!r} cannot be both the id and a target.")
        self.ids = self._build_ids(column)

    def _build_ids(self, column: Column | None) -> pd.Index:
        row_numbers = self.table.row_numbers
        if column is None:
            return pd.Index(row_numbers.astype(str), dtype="string[pyarrow]", name="row")
        ids = pd.Index(pd.arrays.ArrowStringArray(column.cells.cast("large_string")), name=column.name)
        if column.is_empty.any():
            rows = format_list(row_numbers[column.is_empty])
            cause = f"The id column {column.name!r} is empty in row {rows}."
        elif not ids.is_unique:
            duplicate = ids[ids.duplicated()][0]
            rows = format_list(row_numbers[np.array(ids == duplicate, bool)])
            cause = f"The id {duplicate!r} is repeated in column {column.name!r}, in rows {rows}."
        else:
            return ids
        raise Unsettled(f"{cause} Make the ids unique, ignore this column, or select another.", "id")

    def _get_exclusion_reasons(
        self, is_measured: BoolArray, is_attempted: BoolArray, names: list[str], required: set[str]
    ) -> dict[str, str]:
        """Return why each of the columns `names` that is no feature is excluded."""
        columns, reasons, inferred = self.table.columns, {}, []
        for name in (name for name in names if name not in required):
            if self._selected or name in self._ignored:
                reasons[name] = "as asked"
            elif name in self.table.factors:
                continue
            elif reason := get_exclusion_reason(columns[name], is_measured, is_attempted):
                reasons[name] = reason
            else:
                inferred.append(name)
        candidates = [columns[name] for name in names if name not in reasons]
        # A column of the table may describe the table's own entries, and not those recorded since.
        masks = [is_measured, is_attempted, *(columns[name].is_number for name in self._targets)]
        leaks = {name: get_leakage_reason(columns[name], candidates, masks) for name in inferred}
        return reasons | {name: reason for name, reason in leaks.items() if reason}

    def build_features(
        self,
        is_measured: BoolArray,
        is_attempted: BoolArray,
        known_targets: Sequence[str] = (),
        exclude_ambiguous: bool = False,
    ) -> Features:
        """Parse the features. `known_targets` have a value in every row, and are also used as features.

        A column that may be a feature or an outcome raises `Unsettled`, unless `exclude_ambiguous` is set.
        """
        reserved = {*(set(self._targets) - set(known_targets)), self.id_column}
        for name in set(self._selected) & {*reserved, *self._ignored}:
            raise ValueError(f"Column {name!r} cannot be a feature: it is a target, the id, or ignored.")
        names = [name for name in self.table.cells if name not in reserved]
        reasons = self._get_exclusion_reasons(
            is_measured, is_attempted, names, {*known_targets, *self._selected}
        )
        for name, reason in reasons.items():
            if reason in (MAYBE_TARGET, MAYBE_INDICATOR) and not exclude_ambiguous:
                hint = "If it is a setting, name it among the features. Otherwise ignore it."
                raise Unsettled(f"Column {name!r} is ambiguous: {reason}. {hint}", "ignore", [name])
        X, descriptions = {}, {}
        for name in [name for name in names if name not in reasons]:
            values, description = parse_feature(self.table.columns[name])
            if name in known_targets or any(v.nunique(dropna=False) > 1 for v in (values[:100], values)):
                X[name], descriptions[name] = values, description
            else:
                reasons[name] = "the same in every row"
        if not X:
            details = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
            raise Unsettled(f"No column can serve as a feature ({details or 'none'}).", "features", reasons)
        width = sum(len(v.cat.categories) if v.dtype == "category" else 1 for v in X.values())
        if width > MAX_ENCODED_COLUMNS:
            cause = f"One-hot encoding gives {width:,} encoded columns; the limit is {MAX_ENCODED_COLUMNS:,}."
            raise Unsettled(f"{cause} Ignore some features.", "ignore")
        return Features(pd.DataFrame(X, copy=False), descriptions, reasons)


def load_table(
    path: str | Path, target: str, ignore: Sequence[str] = (), classes: bool = False, sheet: str | None = None
) -> tuple[pd.DataFrame, pd.Series]:
    """Return X and y for the rows with an uncensored `target`. `X.attrs["columns"]` describes each column."""
    table = apply_schema(read_table(path, target, sheet), Path(path))
    pool = Sheet(table, [table.resolve_name(target)], ignore=ignore)
    column = pool.table.columns[table.resolve_name(target)]
    if classes:
        y = pd.Series(np.asarray(column.to_categorical()), name=column.name).mask(column.is_missing)
    else:
        if not (column.is_number | column.is_missing).all():
            read_entries(column)  # raises for the first invalid cell
        y = pd.Series(np.where(column.is_uncensored, column.numbers, np.nan), name=column.name)
    is_labelled = y.notna().to_numpy()
    # With under 10% unlabelled rows, shared missing values are no evidence that a column is a target.
    is_measured = is_labelled | (is_labelled.mean() > 0.9)
    X, descriptions, reasons = pool.build_features(is_measured, is_measured, exclude_ambiguous=True)
    reasons |= {pool.id_column: "the id"} if pool.id_column else {}
    X = X[is_labelled].reset_index(drop=True)
    X.attrs["columns"] = descriptions | {name: f"left out: {reason}" for name, reason in reasons.items()}
    X.attrs["columns"] |= {"rows": " ".join(pool.table.notes)} if pool.table.notes else {}
    return X, y[is_labelled].reset_index(drop=True)
