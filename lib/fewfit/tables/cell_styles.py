"""Number formats and hidden cells of xlsx, xls and ods files, which calamine does not expose."""

import io
import re
from collections import defaultdict
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from xlsxwriter.utility import xl_cell_to_rowcol
lazy import xlrd

type CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column)

_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@dataclass
class SheetStyles:
    """The display properties of one worksheet. Indices start at 0."""

    # By column and row: "%", or zeros for the minimum number of digits. Other formats are omitted.
    formats: defaultdict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    merged_ranges: list[CellRange] = field(default_factory=list)  # only for ods
    notes: list[str] = field(default_factory=list)


def _simplify_format(code: str) -> str:
    """Reduce an Excel format code to "%", its zeros, or "". Literals and padding (_%) are ignored."""
    code = re.sub(r'".*?"|[\\_*].|\[.*?\]', "", code).partition(";")[0].strip()
    return "%" if "%" in code else code if re.fullmatch("00+", code) else ""


def _remove_spurious_cells(xml: bytes, needs_calculation: bool) -> tuple[bytes, list[str]]:
    """Remove distant cells, up to which calamine would allocate, and uncalculated formulas' cached zeros."""
    notes, digit_count = [], len(str(1000 + 2 * xml.count(b"<row "))) + 1
    distant = re.compile(rb'(?s)<c r="([A-Z]+\d{%d,}|[H-X][A-Z]{2}\d+)"[^>]*(?<!/)>.*?</c>' % digit_count)
    if references := distant.findall(xml):
        notes.append(f"Left out, as lying far from the table: cell {b', '.join(references[:8]).decode()}.")
        xml = distant.sub(b"", xml)
    if needs_calculation and b"</f>" in xml and not re.search(rb"</f><v>(?!0?</v>)", xml):
        notes.append("Formulas that were never calculated read as empty. Save the file in Excel first.")
        xml = xml.replace(b"</f><v>0</v>", b"</f>")
    return xml, notes


def _scan_xlsx_sheet(xml: bytes, formats: dict[bytes, str], styles: SheetStyles) -> None:
    if formats:
        for cell, style in re.findall(rb'<c r="([A-Z]+\d+)"[^>]*? s="(%s)"' % b"|".join(formats), xml):
            row, column = xl_cell_to_rowcol(cell.decode())
            styles.formats[column][row] = formats[style]
    for tag in re.findall(rb'<(?:row|col) (?=[^>]*hidden="[1t])[^>]*', xml):
        numbers = [int(number) for number in re.findall(rb' (?:r|min|max)="(\d+)"', tag)]
        hidden = styles.hidden_rows if tag.startswith(b"<row") else styles.hidden_columns
        hidden.append(range(min(numbers, default=1) - 1, max(numbers, default=0)))


def read_xlsx_styles(content: bytes) -> tuple[dict[str, SheetStyles], bytes]:
    """Return the styles by worksheet, and `content` without spurious cells."""
    archive, sheets, cleaned_parts = ZipFile(io.BytesIO(content)), {}, {}
    workbook_xml, style_xml = archive.read("xl/workbook.xml"), fromstring(archive.read("xl/styles.xml"))
    links = {link.get("Id"): link for link in fromstring(archive.read("xl/_rels/workbook.xml.rels"))}
    codes = {"9": "%", "10": "%"} | {
        code.attrib["numFmtId"]: _simplify_format(code.attrib["formatCode"])
        for code in style_xml.iterfind("{*}numFmts/*")
    }
    style_codes = (codes.get(style.get("numFmtId", "")) for style in style_xml.iterfind("{*}cellXfs/*"))
    formats = {b"%d" % index: code for index, code in enumerate(style_codes) if code}
    for sheet in fromstring(workbook_xml).iterfind("{*}sheets/*"):
        link = next(links[value] for key, value in sheet.items() if key.endswith("}id"))
        part = "xl/" + link.attrib["Target"].removeprefix("/xl/")
        original = archive.read(part)
        xml, notes = _remove_spurious_cells(original, b"fullCalcOnLoad" in workbook_xml)
        if len(xml) != len(original):
            cleaned_parts[part] = xml
        sheets[sheet.attrib["name"]] = styles = SheetStyles(notes=notes)
        _scan_xlsx_sheet(xml, formats, styles)
    if cleaned_parts:
        with ZipFile(file := io.BytesIO(), "w") as copy:
            for part in archive.namelist():
                copy.writestr(part, cleaned_parts.get(part) or archive.read(part))
        content = file.getvalue()
    return sheets, content


def read_xls_styles(content: bytes) -> dict[str, SheetStyles]:
    book = xlrd.open_workbook(file_contents=content, formatting_info=True, logfile=io.StringIO())
    formats = [_simplify_format(book.format_map[style.format_key].format_str or "") for style in book.xf_list]
    sheets = {}
    for sheet in book.sheets():
        sheets[sheet.name] = styles = SheetStyles(
            hidden_rows=[range(i, i + 1) for i, info in sheet.rowinfo_map.items() if info.hidden],
            hidden_columns=[range(i, i + 1) for i, info in sheet.colinfo_map.items() if info.hidden],
        )
        for column in range(sheet.ncols):
            codes = (formats[sheet.cell_xf_index(row, column)] for row in range(sheet.nrows))
            styles.formats[column] = {row: code for row, code in enumerate(codes) if code}
    return sheets


def _expand_repeats(elements: list[Element], axis: str) -> list[tuple[range, Element]]:
    """Pair each ods element with the indices of the "rows" or "columns" that it stands for."""
    pairs, stop = [], 0
    for element in elements:
        start, stop = stop, stop + int(element.get(f"{_ODS_TABLE}number-{axis}-repeated", 1))
        pairs.append((range(start, stop), element))
    return pairs


def _scan_ods_cell(cell: Element, rows: range, columns: range, styles: SheetStyles) -> None:
    kind, text = cell.get(_ODS_VALUE_TYPE), "".join(cell.itertext())
    if kind == "percentage" or (kind == "float" and re.fullmatch(r"0\d+", text)):
        for column in columns:
            styles.formats[column] |= dict.fromkeys(rows, "%" if kind == "percentage" else "0" * len(text))
    height, width = (int(cell.get(f"{_ODS_TABLE}number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
    if height * width > 1:
        styles.merged_ranges.append(((rows[0], columns[0]), (rows[0] + height - 1, columns[0] + width - 1)))


def read_ods_styles(content: bytes) -> dict[str, SheetStyles]:
    sheets = {}
    for table in fromstring(ZipFile(io.BytesIO(content)).read("content.xml")).iter(f"{_ODS_TABLE}table"):
        rows = _expand_repeats(table.findall(".//{*}table-row"), "rows")
        columns = _expand_repeats(table.findall(".//{*}table-column"), "columns")
        sheets[table.attrib[f"{_ODS_TABLE}name"]] = styles = SheetStyles()
        for hidden, pairs in ((styles.hidden_rows, rows), (styles.hidden_columns, columns)):
            hidden += [
                i for i, element in pairs if element.get(f"{_ODS_TABLE}visibility", "visible") != "visible"
            ]
        for row_indices, row in rows:
            for column_indices, cell in _expand_repeats(list(row), "columns"):
                _scan_ods_cell(cell, row_indices, column_indices, styles)
    return sheets
