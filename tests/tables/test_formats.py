"""Text encodings, Parquet types, and the cell styles of xlsx, xls and ods files."""

import shutil
import subprocess
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from fewfit.campaign import Campaign
from fewfit.tables.layout import read_table


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("cp1251", "температура,время,выход"),
        ("cp932", "温度,サンプル,収率"),
        ("gbk", "温度,时间,产率"),
        ("cp1252", "20°–30°,vol (µl),«é»"),
        ("cp1252", "T (°C),água,cost (€)"),
        ("cp1252", "Größe,concentração,œuf"),
        ("utf-16", "µM,время,収率"),
        ("utf-8", "µM,время,収率"),
        ("utf-8-sig", "µM,время,収率"),
    ],
)
def test_read_table_decodes_header(encoding, header, tmp_path):
    (path := tmp_path / "t.csv").write_text(f"{header}\n" + "20,1.5,3\n" * 60, encoding=encoding)
    table = read_table(path)
    assert list(table.cells) == header.split(",")
    assert bool(table.notes) == (not encoding.startswith("utf"))


def test_read_table_names_assumed_encoding_of_mac_roman_file(tmp_path):
    (path := tmp_path / "t.csv").write_text("Größe,Lösung,y\n" + "20,1.5,3\n" * 60, encoding="mac_roman")
    assert "save the file as CSV UTF-8" in read_table(path).notes[0]


def test_read_table_formats_parquet_uuids(tmp_path):
    ids = [uuid.UUID(int=2**127 + i) for i in range(3)]
    pq.write_table(pa.table({"id": pa.array(ids, pa.uuid()), "x": [1, 2, 3]}), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").cells["id"].to_pylist() == list(map(str, ids))


@pytest.fixture(
    scope="module", params=["xlsx", *(pytest.param(s, marks=pytest.mark.slow) for s in ("xls", "ods"))]
)
def workbook(request, tmp_path_factory):
    """An xlsx file with formats, hidden and merged cells, or LibreOffice's conversion of it."""
    directory = tmp_path_factory.mktemp("workbook")
    with xlsxwriter.Workbook(path := directory / "t.xlsx") as book:
        sheet = book.add_worksheet()
        styles = [book.add_format({"num_format": code}) for code in ("0000", "0.0_%", "General", "0%", "0%")]
        sheet.write_row(0, 0, ["id", "load", "temp", "yield", "mixed"])
        sheet.merge_range("C2:C3", "")
        for row in range(1, 5):
            for column, value in enumerate([9 + row, 10 * row, 60 + row, 0.84, 0.5]):
                sheet.write_number(row, column, value, styles[column])
        sheet.write_blank("C3", None, styles[2])
        sheet.write_number("E5", 35)
        sheet.write_row("A6", ["0099", 1, 2])
        sheet.set_row(3, options={"hidden": True})
        sheet.set_column("B:B", options={"hidden": True})
    if request.param != "xlsx":
        if not shutil.which("soffice"):
            pytest.skip("LibreOffice is not installed")
        profile = f"-env:UserInstallation={(tmp_path_factory.getbasetemp() / 'libreoffice').as_uri()}"
        command = ["soffice", profile, "--headless", "--convert-to", request.param, path]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return path.with_suffix(f".{request.param}")


def test_read_table_applies_number_formats_by_cell(workbook):
    cells = {name: column.to_pylist()[:4] for name, column in read_table(workbook).cells.items()}
    assert cells == {
        "id": ["0010", "0011", "0012", "0013"],
        "load": ["10", "20", "30", "40"],
        "temp": ["61", "61", "63", "64"],
        "yield": ["84%"] * 4,
        "mixed": ["50%", "50%", "50%", "35"],
    }


def test_read_table_reports_hidden_rows_and_columns(workbook):
    assert read_table(workbook).notes == ("Hidden rows are read too: 4.", "Hidden columns are read too: B.")


def test_record_rejects_bare_number_beside_percent_format(workbook):
    with pytest.raises(ValueError, match="in %"):
        Campaign(workbook, "yield", ignore=["mixed"]).record("0099", "35")
