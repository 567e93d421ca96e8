"""`match_rows`, the one function that finds the table rows of saved entries and of run-sheet rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fewfit._arrays import FloatArray, IntArray
from fewfit.tables.sheet import Sheet
from fewfit.tables.table import DATE_PATTERN, Column, Table, match_regex

RELATIVE_TOLERANCE = 1e-7  # spreadsheets round numbers when they save CSV
PADDED_INTEGER = r"^0*(\d+)(?:[.,]0+)?$"


class Query(NamedTuple):
    """An experiment to find: its id, or "" if unknown, and its cells by column of the table."""

    id: str
    conditions: Mapping[str, str]


@dataclass
class Match:
    """The rows that fit a `Query`. An index of -1 is no row."""

    id_index: int  # the row with the query's id
    index: int = -1  # the row of the experiment
    changed: list[str] = field(default_factory=list)  # the conditions that differ at `id_index`
    candidates: Sequence[int] = ()  # the rows with the conditions, unless the row at `id_index` has them
    ambiguous_column: str | None = None  # a column that the query lacks, in which the candidates differ


def match_rows(sheet: Sheet, queries: Sequence[Query], factors: Collection[str] = ()) -> list[Match]:
    """Match each query by id if the conditions agree there, and otherwise by a hash join on the conditions.

    Candidates that are equal in all `factors` are interchangeable, and each goes to at most one id.
    """
    id_indices = find_ids(pa.array(sheet.ids.array), pa.array([query.id for query in queries], pa.string()))
    table, matches = sheet.table, [Match(index) for index in id_indices.tolist()]
    groups: dict[tuple[str, ...], list[int]] = {}
    for number, query in enumerate(queries):
        groups.setdefault(tuple(query.conditions), []).append(number)
    for names, numbers in groups.items():
        source = build_table([queries[number].conditions for number in numbers], table)
        _match_group(table, source, [matches[number] for number in numbers], set(factors) - set(names))
    owners = {match.index: query.id for query, match in zip(queries, matches, strict=True)}
    free_rows: dict[int, Iterator[int]] = {}
    assigned: dict[tuple[int, str], int] = {}
    for query, match in zip(queries, matches, strict=True):
        if match.candidates and not match.ambiguous_column:
            first = match.candidates[0]
            if (first, query.id) not in assigned:
                rows = free_rows.setdefault(first, (row for row in match.candidates if row not in owners))
                assigned[first, query.id] = next(rows, -1)
            match.index = assigned[first, query.id]
    return matches


def find_ids(ids: pa.Array, texts: pa.Array) -> IntArray:
    """Return the index of each id. One that is absent may have lost or gained leading zeros or ".0"."""
    indices = _find_unique_cells(ids, texts)
    if match_regex(texts.filter(indices < 0), PADDED_INTEGER).any():
        bare = [pc.replace_substring_regex(x, PADDED_INTEGER, r"\1") for x in (ids, texts)]
        indices = np.where(indices < 0, _find_unique_cells(*bare), indices)
    return indices


def _find_unique_cells(cells: pa.Array, texts: pa.Array) -> IntArray:
    """Return the index of the only cell that equals each text, or -1."""
    rows = np.flatnonzero(pc.is_in(cells, texts))
    found = pd.Series(rows, cells.take(rows).to_pylist())
    return found[~found.index.duplicated(keep=False)].reindex(texts.to_pylist(), fill_value=-1).to_numpy()


def _match_group(table: Table, source: Table, matches: list[Match], other_factors: set[str]) -> None:
    """Fill in the `matches` of the rows of `source`, which have the same columns."""
    id_indices = np.array([match.id_index for match in matches])
    for name, cells in source.cells.items():
        is_equal = np.array(pc.equal(table.cells[name].take(np.maximum(id_indices, 0)), cells))
        if len(numbers := np.flatnonzero(~is_equal & (id_indices >= 0))):
            row_codes, codes = _encode_cells(table.columns[name], id_indices[numbers], source.columns[name])
            for number in numbers[row_codes != codes[numbers]]:
                matches[number].changed.append(name)
    for match in matches:
        match.index = -1 if match.changed else match.id_index
    numbers = np.flatnonzero([match.index < 0 for match in matches])
    if not (len(numbers) and source.cells):
        return
    rows = np.arange(len(table.row_numbers))
    keys, row_keys = np.zeros(len(numbers), np.int64), np.zeros(len(rows), np.int64)
    for name in source.cells:  # each column refines the keys, and drops the rows that no query fits
        row_codes, codes = _encode_cells(table.columns[name], rows, source.columns[name])
        width = codes.max() + 2  # a row's code may be -1
        keys, unique_keys = pd.factorize(keys * width + codes[numbers])
        row_keys = pd.Index(unique_keys).get_indexer(row_keys * width + row_codes)
        rows, row_keys = rows[row_keys >= 0], row_keys[row_keys >= 0]
    results = {}
    for key, positions in pd.Series(rows).groupby(row_keys).indices.items():
        varying = (
            name for name in sorted(other_factors) if _is_varying(table.columns[name], rows[positions])
        )
        results[key] = rows[positions].tolist(), next(varying, None) if len(positions) > 1 else None
    for number, key in zip(numbers, keys, strict=True):
        matches[number].candidates, matches[number].ambiguous_column = results.get(key, ((), None))


def _is_varying(column: Column, rows: IntArray) -> bool:
    """Return whether `rows` differ in a column that is neither a second id nor partly filled, like notes."""
    is_factor = column.unique_count < len(column.cells) and not column.is_empty[rows].any()
    return is_factor and len(column.cells.take(rows).unique()) > 1


def _encode_cells(column: Column, rows: IntArray, source: Column) -> tuple[IntArray, IntArray]:
    """Return codes of `rows` and of `source`'s cells that are equal for equal values, in any notation."""
    row_values, values = _parse_values(column, source)
    row_values, unique_values = row_values[rows], np.unique(values[~np.isnan(values)])
    tolerance = RELATIVE_TOLERANCE * column.sample.is_mostly_numeric
    upper_ends = np.append(unique_values + tolerance * np.abs(unique_values), np.nan)
    lower_ends = np.append(unique_values - tolerance * np.abs(unique_values), np.nan)
    row_codes, codes = np.searchsorted(upper_ends, row_values), np.searchsorted(upper_ends, values)
    row_codes[~(row_values >= lower_ends[row_codes])] = -1
    is_text = np.isnan(row_values)
    row_texts = column.cells.take(rows[is_text]).dictionary_encode()
    texts = row_texts.dictionary.to_pylist(), source.cells.filter(np.isnan(values)).to_pylist()
    levels = Column(column.table, column.name, pa.array([*texts[0], *texts[1], ""], pa.string())).levels
    unique_levels = pd.Index([levels[text] for text in texts[1]], object).unique()
    text_codes = [unique_levels.get_indexer([levels[text] for text in part]) for part in texts]
    row_codes[is_text] = np.where(text_codes[0] < 0, -1, len(upper_ends) + text_codes[0])[row_texts.indices]
    codes[np.isnan(values)] = len(upper_ends) + text_codes[1]
    return row_codes, codes


def _parse_values(column: Column, source: Column) -> tuple[FloatArray, FloatArray]:
    """Return the numbers or timestamps of both columns, with NaN for text. The type is that of `column`."""
    is_numeric = column.sample.is_mostly_numeric
    if not is_numeric and column.sample.match_cells(DATE_PATTERN).mean() < 0.5:
        return np.full(len(column.cells), np.nan), np.full(len(source.cells), np.nan)

    def parse_column(cells: Column) -> FloatArray:
        if is_numeric:
            return np.where(cells.is_uncensored, cells.numbers, np.nan)
        return (cells.parse_dates() - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()

    row_values, values = parse_column(column), np.full(len(source.cells), np.nan)
    rows = np.flatnonzero(pc.is_in(column.cells, source.cells))
    positions = pc.index_in(source.cells, column.cells.take(rows))
    is_known = np.array(positions.is_valid())
    if not is_known.all() and (source.unit == column.unit or not (source.unit and column.unit)):
        values[:] = parse_column(source)
    values[is_known] = row_values[rows[positions.drop_null()]]
    return row_values, values


def _get_decimal_mark(table: Table) -> str:
    marks = table.decimal_marks
    return "comma" if marks == {"comma"} or (table.delimiter == ";" and not marks) else "point"


def build_table(rows: Sequence[Mapping[str, str]], notation: Table) -> Table:
    """Return `rows` as a table. Where their cells show no decimal mark, that of `notation` applies."""
    names = dict.fromkeys(name for row in rows for name in row)
    cells = {name: pa.array([row.get(name, "") for row in rows], pa.string()) for name in names}
    table = Table(cells, np.arange(len(rows)) + 1, date_order=notation.date_order)
    marks = table.decimal_marks
    return replace(table, decimal=min(marks) if len(marks) == 1 else _get_decimal_mark(notation))


def translate_cells(source: Column, column: Column) -> list[str]:
    """Return the cells of `source` in the notation of `column`."""
    texts = source.cells.to_pylist()
    is_known = np.array(pc.is_in(source.cells, column.cells.filter(pc.is_in(column.cells, source.cells))))
    if is_known.all() or column.table.factors.get(column.name):  # a declared level is not a number
        return texts
    values, mark = (
        _parse_values(column, source)[1],
        "," if _get_decimal_mark(column.table) == "comma" else ".",
    )
    for index in np.flatnonzero(~is_known & ~np.isnan(values)):
        if not column.sample.is_mostly_numeric:
            texts[index] = pd.Timestamp(values[index], unit="s").isoformat().removesuffix("T00:00:00")
        elif column.unit == "%":
            texts[index] = f"{values[index] * (100 if source.unit else 1):.15g}%".replace(".", mark)
        else:
            texts[index] = f"{values[index]:.15g} {column.unit}".strip().replace(".", mark)
    return texts


def append_rows(table: Table, rows: Sequence[Mapping[str, str]]) -> Table:
    """Return `table` followed by `rows`, whose missing cells are empty."""
    source, cells = build_table(rows, table), {}
    for name, column in table.columns.items():
        texts = translate_cells(source.columns[name], column) if name in source.cells else [""] * len(rows)
        cells[name] = pa.concat_arrays([column.cells, pa.array(texts, column.cells.type)])
    row_numbers = np.append(table.row_numbers, table.row_numbers[-1] + 1 + np.arange(len(rows)))
    return replace(table, cells=cells, row_numbers=row_numbers, decimal=_get_decimal_mark(table))


def count_shared_values(column: Column, source: Column) -> int:
    """Count the cells of `source` whose value occurs in `column`."""
    row_codes, codes = _encode_cells(column, np.arange(len(column.cells)), source)
    return int(np.isin(codes, row_codes).sum())
