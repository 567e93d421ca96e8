"""Compile tables with pdflatex. tests/test_notebooks.py compiles those that the notebooks write."""

import string

import numpy as np
import pandas as pd
import pytest

from fewfit.report import Report
from latex_helpers import assert_tables_compile, compile_tables

pytestmark = pytest.mark.slow
HOSTILE_TEXTS = [
    string.punctuation,
    r"\input{absent} \end{tabular} \\ \par ^^M %",
    "[1em] first",
    "* first",
    "two\n\nparagraphs\x00\u200b",
    "yield (µg/m³) at 25 °C ± 2 ≤ Ω ∞ ‰ €",
    "Größe naïve Łódź węgiel «þorn» e\u0301",
    "収率 выход 🙂",
    "a_long_identifier_" * 12,
    "many short words " * 20,
    *("".join(map(chr, range(start, start + 40))) for start in range(0xA1, 0x250, 40)),
]
WIDE_TABLE = pd.DataFrame(np.ones((2, 14)), columns=[f"igs + ridge, batch = {size}" for size in range(14)])


def test_latex_table_compiles_user_text_in_every_position(tmp_path):
    for number, text in enumerate(HOSTILE_TEXTS):
        table = pd.DataFrame({text: [-1e-9, np.inf], "note": text}, pd.Index([text, text], name="dataset"))
        Report(tmp_path).table(table, f"t{number}", best="min", groups={text: [text]})
    pdf_text = assert_tables_compile(tmp_path / "figures")
    assert "{absent}" in pdf_text
    assert "[U+53CE]" in pdf_text


def test_latex_table_fits_page_with_many_columns(tmp_path):
    Report(tmp_path).table(WIDE_TABLE, "wide")
    assert "batch = 13" in assert_tables_compile(tmp_path / "figures")


def test_latex_table_compiles_without_graphicx(tmp_path):
    Report(tmp_path).table(WIDE_TABLE, "wide")
    log, _ = compile_tables(tmp_path / "figures", tmp_path, packages="booktabs")
    assert "Overfull" in log


def test_latex_table_compiles_without_rows_or_values(tmp_path):
    Report(tmp_path).table(pd.DataFrame(columns=["claim", "held"]), "no_rows")
    Report(tmp_path).table(pd.DataFrame(np.nan, ["a", "b"], ["a", "b"]), "no_values")
    assert "claim" in assert_tables_compile(tmp_path / "figures")
