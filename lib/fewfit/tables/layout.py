"""The table reader: detects the file format, the worksheet and the header, and keeps cells as text."""

import re
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from fewfit._validation import make_unknown_value_error
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.formats import Grid, map_in_threads, read_delimited, read_parquet
from fewfit.tables.table import Table, normalize_name
lazy from fewfit.tables.workbook import read_workbook

MAX_BYTES = 2_000_000_000
HEADER_SEARCH_ROWS = 200
WHITESPACE = " \t\r\n\u00a0\u202f\u200b\ufeff\x1a"


def _find_header_row(rows: list[list[str]], required_column: str | None) -> int:
    """Return the index of the fullest row that names `required_column`, or else of the first full row."""
    counts = [sum(map(bool, row)) for row in rows]
    full_count = np.quantile([count for count in counts if count], 0.75, method="higher")
    name = normalize_name(required_column or "")
    candidates = (i for i, row in enumerate(rows) if name and name in normalize_name(" ".join(row)))
    matches = [i for i in candidates if name in map(normalize_name, rows[i]) and 2 * counts[i] > full_count]
    if matches:
        return max(matches, key=lambda i: len(set(rows[i]) - {""}))
    # An exported index column has an empty header cell.
    return next(i for i, row in enumerate(rows) if counts[i] + (counts[i] > 1 and not row[0]) >= full_count)


def _is_two_row_header(upper: list[str], lower: list[str]) -> bool:
    """Return whether `upper` names groups of columns, and `lower` their members."""
    if len(set(upper) - {""}) < 2 or any(re.fullmatch(r"[-+\d.,]*\d", cell) for cell in lower):
        return False
    first = next(i for i, cell in enumerate(upper) if cell)
    spans = (lower[i] and upper[i] in ("", upper[i - 1]) for i in range(first + 1, len(upper)))
    return any(spans) and (lower[first] in ("", upper[first]) or upper.count(upper[first]) == 1 <= first)


def _parse_header(rows: list[list[str]], required_column: str | None) -> tuple[int, list[str]]:
    """Return the index of the last header row, and the names. Duplicates are prefixed with their group."""
    index = _find_header_row(rows, required_column)
    if index + 1 < len(rows) and _is_two_row_header(rows[index], rows[index + 1]):
        index += 1
    if not index or not _is_two_row_header(rows[index - 1], rows[index]):
        return index, rows[index]
    names, group = [], ""
    for upper, lower in zip(rows[index - 1], rows[index], strict=True):
        group = upper or group
        names.append(f"{group} {lower}" if lower and rows[index].count(lower) > 1 else lower or upper)
    return index, names


def _build_table(grid: Grid, required_column: str | None) -> Table:
    heads = [pc.utf8_trim(column[:HEADER_SEARCH_ROWS], WHITESPACE).to_pylist() for column in grid.columns]
    if not any(map(any, heads)):
        raise ValueError("The file is empty.")
    header_index, headers = _parse_header([list(row) for row in zip(*heads, strict=True)], required_column)
    bodies = [column[header_index + 1 :] for column in grid.columns]
    bodies = map_in_threads(lambda body: pc.utf8_trim(body, WHITESPACE).combine_chunks(), bodies)
    row_numbers = np.arange(len(bodies[0])) + header_index + 2
    cells, number_formats, has_content = {}, {}, np.zeros(len(row_numbers), bool)
    for index, (body, header) in enumerate(zip(bodies, headers, strict=True)):
        is_filled = pc.binary_length(body).to_numpy() > 0
        name = " ".join(header.split()) or f"column {index + 1}"
        if is_filled.any() and index >= grid.short_row_widths.get(header_index, len(headers)):
            raise ValueError(
                f"Row {row_numbers[is_filled.argmax()]} has more cells than the header. "
                f"If one of its cells contains {grid.delimiter!r}, put that cell in quotation marks."
            )
        if name in cells:
            raise ValueError(f"Two columns are called {name!r}. Rename one.")
        if header or is_filled.any():
            cells[name], has_content = body, has_content | is_filled
            if index in grid.number_formats:
                number_formats[name] = grid.number_formats[index]
    table = Table(cells, row_numbers, grid.sheet, grid.delimiter, number_formats, notes=tuple(grid.notes))
    return table.filter_rows(has_content)


def read_tables(
    path: str | Path, required_column: str | None = None, sheet: str | None = None
) -> dict[str, Table]:
    """Read a CSV, TSV, Excel or Parquet file into tables by worksheet name, which is "" outside workbooks."""
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path.name} is larger than the limit of {MAX_BYTES / 1e9:g} GB.")
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):  # ZIP and OLE2 signatures
        grids = read_workbook(content, sheet)
    else:
        grids = [read_parquet(content) if content.startswith(b"PAR1") else read_delimited(content)]
    tables, errors = {}, []
    for grid in grids:
        try:
            tables[grid.sheet] = _build_table(grid, required_column)
        except ValueError as error:  # ignored if another worksheet is usable
            errors.append(error)
    if errors and not any(not required_column or t.match_name(required_column) for t in tables.values()):
        raise errors[0]
    return tables


def read_table(
    path: str | Path,
    required_column: str | None = None,
    sheet: str | None = None,
    preferred_sheet: str | None = None,
) -> Table:
    """Read `sheet`, or else the worksheet that has `required_column`. `preferred_sheet` breaks ties."""
    tables = read_tables(path, required_column, sheet)
    matches = [name for name in tables if not required_column or tables[name].match_name(required_column)]
    if not matches:
        column_names = [name for table in tables.values() for name in table.cells]
        error = make_unknown_value_error("column", required_column, column_names)
        raise ValueError(" ".join([str(error), *(note for table in tables.values() for note in table.notes)]))
    if len(matches) > 1 and preferred_sheet not in matches:
        content = f"a column {required_column!r}" if required_column else "a table"
        raise Unsettled(f"{len(matches)} worksheets have {content}.", "sheet", matches)
    return tables[preferred_sheet if preferred_sheet in matches else matches[0]]


def list_worksheets(path: str | Path) -> dict[str, list[str]]:
    """List the worksheets of a file, with their column names.

    Parameters
    ----------
    path : str or Path
        A CSV, TSV, Excel or Parquet file.

    Returns
    -------
    dict
        Column names by visible worksheet that contains a table. Other formats have the single key "".
    """
    return {name: list(table.cells) for name, table in read_tables(path).items()}
