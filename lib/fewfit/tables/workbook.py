"""Decoding of xlsx, xls and ods worksheets into grids of text cells, formatted as they are displayed."""

import datetime
import io
from contextlib import suppress
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum
from xlsxwriter.utility import xl_col_to_name
lazy from xlrd import XLRDError
lazy from xlrd.compdoc import CompDocError

from fewfit._validation import make_unknown_value_error
from fewfit.tables.cell_styles import SheetStyles, read_ods_styles, read_xls_styles, read_xlsx_styles
from fewfit.tables.formats import Grid, validate_grid_size
from fewfit.tables.summary_rows import format_list


def _format_cell(cell: object, number_format: str) -> str:
    if isinstance(cell, float | int) and not isinstance(cell, bool):
        return f"{cell * 100:.15g}%" if number_format == "%" else f"{cell:.15g}".zfill(len(number_format))
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)


def _describe_hidden_cells(sheet: CalamineSheet, styles: SheetStyles) -> list[str]:
    last_row, last_column = sheet.end or (0, 0)
    rows = [i + 1 for span in styles.hidden_rows for i in span if i <= last_row]
    columns = [xl_col_to_name(i) for span in styles.hidden_columns for i in span if i <= last_column]
    hidden = {"rows": rows, "columns": columns}
    return [f"Hidden {axis} are read too: {format_list(names)}." for axis, names in hidden.items() if names]


def _read_worksheet(sheet: CalamineSheet, styles: SheetStyles, is_ods: bool) -> Grid:
    validate_grid_size(sheet.height, sheet.width)
    rows = sheet.to_python(skip_empty_area=False)
    _, first_column = sheet.start or (0, 0)
    for (top, left), (bottom, right) in styles.merged_ranges if is_ods else sheet.merged_cell_ranges:
        if top < len(rows) and left < len(rows[0]):
            is_title = left == first_column < right and isinstance(rows[top][left], str)
            for row in () if is_title else rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
            if code := styles.formats[left].get(top):
                for column in range(left, right + 1):
                    styles.formats[column] |= dict.fromkeys(range(top, bottom + 1), code)
    grid = Grid([], sheet.name, notes=styles.notes + _describe_hidden_cells(sheet, styles))
    for index, cells in enumerate(zip(*rows, strict=True)):
        formats = styles.formats[index]
        texts = [c if type(c) is str else _format_cell(c, formats.get(i, "")) for i, c in enumerate(cells)]
        grid.columns.append(pa.chunked_array([texts]))
        if any(type(cell) in (float, int) for cell in cells):
            grid.number_formats[index] = ""
        elif "%" in formats.values():  # an empty column that is formatted for percentages
            grid.number_formats[index] = "%"
    return grid


def read_workbook(content: bytes, sheet_name: str | None) -> list[Grid]:
    """Read the worksheet `sheet_name`, or every visible worksheet if it is None."""
    is_ods, styles = b"opendocument" in content[:200], dict[str, SheetStyles]()
    with suppress(BadZipFile, KeyError, ParseError):  # calamine reports a damaged file
        if is_ods:
            styles = read_ods_styles(content)
        elif content.startswith(b"PK"):
            styles, content = read_xlsx_styles(content)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        styles = styles if content.startswith(b"PK") else read_xls_styles(content)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if sheet_name:
            names = [name for name in book.sheet_names if name.casefold() == sheet_name.casefold()]
            if not names:
                raise make_unknown_value_error("sheet", sheet_name, book.sheet_names)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=not is_ods) for name in names]
        grids = [_read_worksheet(s, styles.get(s.name, SheetStyles()), is_ods) for s in sheets if s.start]
        return grids or [Grid([])]
    except (CalamineError, XLRDError, CompDocError) as error:
        raise ValueError(f"The workbook cannot be opened; it may be damaged or locked ({error}).") from error
