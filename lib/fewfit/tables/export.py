"""CSV and xlsx writers that preserve cell types and escape spreadsheet formulas."""

import io
import re
from codecs import BOM_UTF8
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy from xlsxwriter import Workbook

from fewfit._files import write_atomically
from fewfit.tables.formats import map_in_threads
from fewfit.tables.table import Column, Table, match_regex

MAX_XLSX_ROWS = 1_048_575
_BLOCK_ROWS = 30_000
# Unicode whitespace is enumerated because \s is ASCII-only in Arrow's regular expressions.
_SPACE = "[\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
# Leading apostrophes also match, so that `unescape_formula` inverts the escape.
_FORMULA = rf"^(?:'*{_SPACE}*[=+\-@]|'*[\t\r])"
_NUMBER_OR_DASH = r"^(?:[+-]?[0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?%?|-)$"
_SAFE_BYTES = bytes(byte for byte in range(128) if chr(byte).isalnum()) + b"._"  # never escaped or quoted


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `to_csv_bytes` prepends to formula-like text."""
    return cell[1:] if cell.startswith("'") and re.match(_FORMULA, cell[1:]) else cell


def _format_fields(values: pd.Series, digits: int | None, delimiter: str, decimal: str) -> pa.Array:
    if values.dtype.kind == "f" and digits:
        values = values.map(f"{{:.{digits}g}}".format, na_action="ignore").astype("string[pyarrow]")
    is_float = values.dtype.kind == "f"
    cells = pa.table({"": values if is_float else values.astype("string[pyarrow]")})[0]
    texts = pc.fill_null(cells.cast(pa.string()), "").combine_chunks()
    if is_float and decimal == ".":
        return texts
    texts = pc.replace_substring(texts, ".", decimal) if is_float else texts
    if not bytes(texts.buffers()[2] or b"").translate(None, _SAFE_BYTES):
        return texts
    is_formula = match_regex(texts, _FORMULA)
    is_formula[is_formula] = ~match_regex(texts.filter(is_formula), _NUMBER_OR_DASH)
    if is_formula.any():
        texts = pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
    if (needs_quotes := match_regex(texts, f'["\r\n{re.escape(delimiter)}]')).any():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(needs_quotes, quoted, texts)
    return texts


def to_csv_bytes(
    table: pd.DataFrame, digits: int | None = None, delimiter: str = ",", decimal: str = "."
) -> bytes:
    """Encode `table` as UTF-8 CSV without its index, with floats rounded to `digits` significant digits."""

    def encode_block(start: int) -> pa.Buffer:
        block = table.iloc[start : start + _BLOCK_ROWS]
        fields = [_format_fields(values, digits, delimiter, decimal) for _, values in block.items()]
        rows = pc.binary_join_element_wise(*fields, delimiter)
        return pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")[0].as_buffer()

    header = _format_fields(pd.Series(list(map(str, table.columns))), None, delimiter, decimal)
    blocks = map_in_threads(encode_block, range(0, len(table), _BLOCK_ROWS))
    return b"\n".join([delimiter.join(header.to_pylist()).encode(), *blocks, b""])


def to_csv_text(table: pd.DataFrame, digits: int | None = None) -> str:
    return to_csv_bytes(table, digits).decode()


def _restore_numbers(texts: pd.Series, source: Column) -> list[object]:
    """Convert the cells that Excel stores as numbers in `source`, so that lookups between the files match."""
    table = source.table
    if not source.is_number.any() or not (table.delimiter or source.name in table.number_formats):
        return texts.fillna("").tolist()
    is_code = source.match_cells(r"^0\d|\d{16}|[:<>≤≥]|^\d+e\d+$") & ~source.match_cells(r"[.,]\d{16}")
    mask = source.is_number & ~is_code & (source.parsed.units == "" if source.unit != "%" else True)
    numbers = dict(zip(source.cells.filter(mask).to_pylist(), source.numbers[mask].tolist(), strict=True))
    if len(set(numbers.values())) < len(numbers) == len(mask):  # ids such as 1.1 and 1.10 would collide
        numbers = {}
    return [numbers.get(text, text) for text in texts.fillna("").tolist()]


def _to_xlsx_bytes(table: pd.DataFrame, source: Table | None, percent_columns: Collection[str]) -> bytes:
    if len(table) > MAX_XLSX_ROWS:
        raise ValueError(f"xlsx allows {MAX_XLSX_ROWS:,} rows; got {len(table):,}. Write a .csv instead.")
    with Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet("fewfit"), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for index, (name, values) in enumerate(table.items()):
            column = source.columns.get(str(name)) if source and values.dtype.kind != "f" else None
            is_percent = name in percent_columns or (column is not None and column.sample.unit == "%")
            style = book.add_format({"num_format": "0.0#%"}) if is_percent else None
            max_length = max(len(str(cell)) for cell in [name, *values[:200]])
            sheet.set_column(index, index, min(max(max_length + 2, 10), 50), style)
            sheet.write_string(0, index, str(name), bold)
            for row, cell in enumerate(_restore_numbers(values, column) if column else values.tolist(), 1):
                if isinstance(cell, int | float) and np.isfinite(cell):
                    sheet.write_number(row, index, cell, style)
                elif not pd.isna(cell) and cell != "":
                    sheet.write_string(row, index, str(cell))
    return file.getvalue()


def validate_output_format(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"The output file name must end in .csv or .xlsx; got {path.name!r}.")


def write_table(
    table: pd.DataFrame, path: Path, source: Table | None = None, percent_columns: Collection[str] = ()
) -> None:
    """Write CSV or xlsx by the suffix of `path`, with the delimiter, decimal mark and types of `source`."""
    validate_output_format(path)
    if path.suffix.lower() == ".xlsx":
        write_atomically(path, _to_xlsx_bytes(table, source, percent_columns))
        return
    delimiter = (source and source.delimiter) or ","
    marks = source.decimal_marks if source and source.delimiter else set()
    decimal = "," if marks == {"comma"} or (delimiter == ";" and not marks) else "."
    percentages = {
        name: table[name].map(lambda x: f"{x * 100:.12g}%".replace(".", decimal), na_action="ignore")
        for name in percent_columns
    }
    content = to_csv_bytes(table.assign(**percentages), None, delimiter, decimal)
    # Without a byte-order mark, Excel misreads non-ASCII text, and opens a file starting with "ID" as SYLK.
    write_atomically(path, content if content.isascii() and content[:2] != b"ID" else BOM_UTF8 + content)
