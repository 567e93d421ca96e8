import csv
import io

import pandas as pd
import pytest

from fewfit.tables.export import to_csv_text, unescape_formula, write_table
from fewfit.tables.layout import read_table


def test_to_csv_escapes_formula_after_unicode_whitespace():
    cells = [f"{space}=1+1" for space in map(chr, range(0x3001)) if space.isspace()]
    _, *rows = csv.reader(io.StringIO(to_csv_text(pd.DataFrame({"id": cells})), newline=""))
    assert [row[0] for row in rows] == [f"'{cell}" for cell in cells]
    assert [unescape_formula(row[0]) for row in rows] == cells


def test_to_csv_quotes_carriage_return():
    text = to_csv_text(pd.DataFrame({"id": ["a\r=1+1"], "value": [2.5]}))
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["id", "value"], ["a\r=1+1", "2.5"]]


@pytest.mark.parametrize("cell", [";\n0", "a|b\nc|d", "a\tb;c"])
def test_read_table_ignores_delimiters_inside_cells(cell, tmp_path):
    write_table(pd.DataFrame({"id": [cell], "note": [cell], "yield": [1.5]}), tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv").cells["id"].to_pylist() == [cell]
