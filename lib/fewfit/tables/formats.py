"""Decoding of CSV, TSV and Parquet files into grids of text cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
lazy from pyarrow.parquet import ParquetFile
lazy from turbohtml.detect import Detection, EncodingMatch, detect

from fewfit.preprocessing import validate_table_size

MAX_COLUMNS = 5_000
_ENCODINGS = frozenset(
    {"utf-8", "utf-8-sig", "utf-16le", "utf-16be", "windows-1252", "windows-1251", "shift_jis", "gbk"}
)
_UNCLOSED_QUOTE = 'Row {} has a quotation mark (") that is not closed properly.'


@dataclass
class Grid:
    """Columns of text cells, including the header and any rows above it."""

    columns: list[pa.ChunkedArray]
    sheet: str = ""
    delimiter: str = ""
    short_row_widths: dict[int, int] = field(default_factory=dict)  # by row index, before padding
    number_formats: dict[int, str] = field(default_factory=dict)  # "%" or "", of columns stored as numbers
    notes: list[str] = field(default_factory=list)


def validate_grid_size(row_count: int, column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise ValueError(f"The table has {column_count:,} columns; the limit is {MAX_COLUMNS:,}.")
    validate_table_size(row_count - 1, column_count)


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map `function` over `items` in a thread pool. Arrow releases the GIL."""
    with ThreadPoolExecutor(pa.cpu_count()) as executor:
        return list(executor.map(function, items))


def _detect_encoding(content: bytes) -> EncodingMatch:
    """The Western European `tld` keeps a lone µ or ° in Windows-1252."""
    return detect(content, Detection(allowed=_ENCODINGS, tld="de"))


def decode_text(content: bytes, match: EncodingMatch | None = None) -> str:
    codec = (match or _detect_encoding(content)).codec or "utf-8"  # None for an empty file
    return content.decode(codec, "replace").removeprefix("\ufeff")


def _parse_csv(data: bytes, delimiter: str, width: int) -> tuple[pa.Table, list[csv.InvalidRow]]:
    """Return the rows that have `width` cells, and the remaining rows."""
    names, invalid_rows = [str(index) for index in range(width)], []
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    syntax = csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False)
    with suppress(pa.ArrowInvalid):
        return csv.read_csv(pa.BufferReader(data), csv.ReadOptions(column_names=names), syntax, as_text), []

    def collect_row(row: csv.InvalidRow) -> str:
        invalid_rows.append(row)
        return "skip"

    syntax.invalid_row_handler = collect_row  # row numbers are only available with use_threads=False
    serial = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data))
    return csv.read_csv(pa.BufferReader(data), serial, syntax, as_text), invalid_rows


def _count_cells(text: str, delimiter: str) -> list[int]:
    """Return the cell count of each non-empty row among the first 200."""
    head = "\n".join([*text[:200_000].splitlines()[:200], ""]).encode() or b"\n"
    single_cells, wider_rows = _parse_csv(head, delimiter, 1)
    return [1 for cell in single_cells[0].to_pylist() if cell] + [row.actual_columns for row in wider_rows]


def _score_delimiter(text: str, delimiter: str) -> float:
    """Return the fraction of the first rows that `delimiter` splits into the most frequent width above 1."""
    widths = _count_cells(text, delimiter)
    return max(Counter(width for width in widths if width > 1).values(), default=0) / (len(widths) or 1)


def split_cells(text: str, delimiter: str) -> Grid:
    """Split CSV text into verbatim cells, padding short rows."""
    data = (text if text.endswith("\n") else text + "\n").encode()
    width, max_width = 0, max(_count_cells(text, delimiter), default=1)
    while max_width > width:  # parse again if a later row is wider than the first ones
        validate_grid_size(data.count(b"\n"), width := max_width)
        table, ragged_rows = _parse_csv(data, delimiter, width)
        max_width = max((row.actual_columns for row in ragged_rows), default=0)
    widths = {row.number - 1: row.actual_columns for row in ragged_rows}
    if ragged_rows:
        padded = "".join(f"{row.text}{delimiter * (width - row.actual_columns)}\n" for row in ragged_rows)
        short_rows, invalid_rows = _parse_csv(padded.encode(), delimiter, width)
        if invalid_rows:
            raise ValueError(_UNCLOSED_QUOTE.format(ragged_rows[invalid_rows[0].number - 1].number))
        is_short = np.isin(np.arange(len(table) + len(ragged_rows)), list(widths))
        table = pa.concat_tables([table, short_rows]).take(np.argsort(np.argsort(is_short, kind="stable")))
    return Grid(table.columns, delimiter=delimiter, short_row_widths=widths)


def read_delimited(content: bytes) -> Grid:
    """Read CSV with an inferred delimiter. Spaces may precede quotes; an unclosed quote raises ValueError."""
    text = decode_text(content, match := _detect_encoding(content))
    if "\0" in text[:4096]:
        raise ValueError("This is not a CSV, TSV, Excel or Parquet file.")
    # The comma is last, so that it loses ties: it may be a decimal mark.
    candidates = re.findall(r"(?i)^sep=([ -~\t])", text[:5]) or "\t;|,"
    delimiter = max(candidates, key=partial(_score_delimiter, text))
    has_quotes = '"' in text
    text = re.sub(rf'{re.escape(delimiter)} +"(?!")', delimiter + '"', text) if has_quotes else text
    grid = split_cells(text, delimiter)
    if not (text.isascii() or str(match.encoding).startswith("UTF")):
        grid.notes.append(
            f"The text was read as {match.encoding}. If it looks garbled, save the file as CSV UTF-8."
        )
    if not has_quotes:
        return grid
    # An unbalanced quote, or a pair of ditto marks, joins several rows into one cell.
    joined_rows = r"\n" if text.count('"') % 2 else rf"^[{re.escape(delimiter)}\r\n].*\n"
    for column in grid.columns:
        if (index := pc.index(pc.match_substring_regex(column, joined_rows), True).as_py()) >= 0:
            raise ValueError(_UNCLOSED_QUOTE.format(index + 1))
    return grid


def _format_parquet_column(table: pa.Table, index: int) -> pa.ChunkedArray:
    name, column = table.column_names[index], table.column(index)
    if isinstance(column.type, pa.UuidType):
        column = pa.chunked_array([[value and str(value) for value in column.to_pylist()]], pa.string())
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        raise ValueError(f"Column {name!r} must contain numbers or text; got type {column.type}.")
    header = pa.array(["" if name.startswith("__index_level_") else name])
    return pa.chunked_array([header, *pc.fill_null(column.cast(pa.string()), "").chunks])


def read_parquet(content: bytes) -> Grid:
    try:
        file = ParquetFile(pa.BufferReader(content))
        validate_grid_size(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file cannot be opened ({error}).") from error
    grid = Grid(map_in_threads(lambda index: _format_parquet_column(table, index), range(table.num_columns)))
    for index, kind in enumerate(table.schema.types):
        if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
            grid.number_formats[index] = ""
    return grid
