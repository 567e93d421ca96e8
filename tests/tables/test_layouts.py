"""Detection of headers, units rows, summary rows and workbook formatting."""

import openpyxl
import pytest
import xlsxwriter

from fewfit.campaign import Campaign, list_worksheets
from fewfit.tables import table
from sheets import make_small_sheet, save_sheet

SHEET = make_small_sheet()


def format_summary_row(label, name):
    numbers = getattr(SHEET[["temp", "conc", "yield"]].astype(float), name)()
    return ",".join([label, *(f"{number:.2f}" for number in numbers)]) + "\n"


@pytest.mark.parametrize(
    "footer",
    [
        "Total yield,,,1050.4\n",
        "Yhteensä,,,1050.4\n",
        ",,,400\n",
        ",,Total,400\n",
        "Mean,50,2.0,40\nMin,20,1.0,12\nMax,80,5.0,70\n",
        format_summary_row("Keskiarvo", "mean") + format_summary_row("Hajonta", "std"),
        "\n" + format_summary_row("Legnagyobb", "max") + "Exported 2026-01-01\n",
        format_summary_row("", "sum"),
    ],
)
def test_summary_rows_are_dropped_and_reported(footer, tmp_path):
    campaign = Campaign(save_sheet(tmp_path, SHEET, after=footer), "yield")
    assert len(campaign.ids) == 24
    assert len(campaign.entries) == 10
    assert "Rows left out" in campaign.notes[0]


@pytest.mark.parametrize("footer", [",,400\n", format_summary_row("", "sum")[1:]])
def test_unlabelled_total_is_dropped_without_id_column(footer, tmp_path):
    assert len(Campaign(save_sheet(tmp_path, SHEET.drop(columns="id"), after=footer), "yield").ids) == 24


@pytest.mark.parametrize("last_row", ["Control,20,0,3.5\n", "S99,,,3.5\n", "centre,55,2.5,\n"])
def test_atypical_last_row_is_kept(last_row, tmp_path):
    assert len(Campaign(save_sheet(tmp_path, SHEET, after=last_row), "yield").ids) == 25


def test_summary_keyword_is_kept_as_category_level(tmp_path):
    sheet = make_small_sheet(id=["Mean", "Max", "Min"]).rename(columns={"id": "pooling"})
    campaign = Campaign(save_sheet(tmp_path, sheet), "yield")
    assert len(campaign.ids) == 24
    assert "3 levels" in campaign.features.descriptions["pooling"]


@pytest.mark.parametrize("units", [",°C,mol/L,%", "-,[°C],[mol/L],", "Unit,(°C),1/s,%"])
def test_units_row_sets_feature_units(units, tmp_path):
    path = save_sheet(tmp_path, SHEET)
    path.write_text(path.read_text().replace("\n", f"\n{units}\n", 1), encoding="utf-8")
    campaign = Campaign(path, "yield")
    assert len(campaign.ids) == 24
    assert campaign.features.descriptions["temp"] == "number in °C"


def save_workbook(tmp_path, rows, merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


@pytest.mark.parametrize(
    ("header", "merged", "names"),
    [
        ([["id", "Conditions", None, "Result"], [None, "temp", "conc", "yield"]], "A1:A2 B1:C1", "temp conc"),
        ([["id", "Conditions", None, "yield"], [None, "temp", "conc"]], "A1:A2 B1:C1 D1:D2", "temp conc"),
        ([["id", "Conditions", None, "yield"], [None, "temp", "conc"]], "", "temp conc"),
        ([[None, "Conditions", None, "Result"], ["id", "temp", "conc", "yield"]], "B1:C1", "temp conc"),
        ([["yield"], ["id", "temp", "conc", "yield"]], "A1:D1", "temp conc"),
    ],
)
def test_two_row_header_gives_column_names(header, merged, names, tmp_path):
    campaign = Campaign(save_workbook(tmp_path, header + SHEET.values.tolist(), merged.split()), "yield")
    assert list(campaign.features.descriptions) == names.split()
    assert list(campaign.ids) == list(SHEET["id"])


def test_two_row_header_prefixes_duplicates_with_group(tmp_path):
    header = [["id", "Oven", None, "Bath", None, "yield"], [None, "temp", "time", "temp", "time"]]
    rows = [[name, t, c, t + 1, c + 1, y] for name, t, c, y in SHEET.values]
    campaign = Campaign(save_workbook(tmp_path, header + rows, ["A1:A2", "B1:C1", "D1:E1", "F1:F2"]), "yield")
    assert list(campaign.features.descriptions) == ["Oven temp", "Oven time", "Bath temp", "Bath time"]


def test_merged_cells_fill_range_except_comments(tmp_path):
    rows = [list(SHEET), *SHEET.values.tolist(), ["Measured on the old balance"]]
    campaign = Campaign(save_workbook(tmp_path, rows, ["B2:B4", "A26:D26"]), "yield")
    assert campaign.features.X["temp"].tolist() == [SHEET["temp"][0]] * 3 + SHEET["temp"][3:].tolist()


def test_percent_format_applies_to_input_and_display(tmp_path):
    book = openpyxl.load_workbook(
        path := save_sheet(tmp_path, make_small_sheet(**{"yield": [0.515, 0.2, 0.31]}), "t.xlsx")
    )
    for cell in book.active["D"][1:11]:
        cell.number_format = "0.0%"
    book.save(path)
    campaign = Campaign(path, "yield")
    campaign.record("S20", "37.4%")
    assert campaign.entries.iloc[[0, -1]][["text", "value"]].values.tolist() == [
        ["51.5%", 0.515],
        ["37.4%", 0.374],
    ]
    with pytest.raises(ValueError, match="in %"):
        campaign.record("S21", "37.4")


def test_list_worksheets_returns_column_names(tmp_path):
    path = save_sheet(tmp_path, {"Runs": SHEET, "Raw": make_small_sheet(90)[["temp", "conc"]]}, "t.xlsx")
    assert list_worksheets(path) == {"Runs": list(SHEET), "Raw": ["temp", "conc"]}


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576", "XFD2"])
def test_distant_cell_is_dropped_and_reported(cell, tmp_path):
    book = openpyxl.load_workbook(path := save_sheet(tmp_path, SHEET, "t.xlsx"))
    book.active[cell] = "x"
    book.save(path)
    campaign = Campaign(path, "yield")
    assert len(campaign.ids) == 24
    assert cell in campaign.notes[0]


@pytest.mark.parametrize(("cached_values", "expected_count"), [([0] * 24, 0), (range(24), 24)])
def test_uncalculated_formulas_read_as_empty(cached_values, expected_count, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, SHEET.columns)
        for row, value in enumerate(cached_values, 1):
            sheet.write_row(row, 0, SHEET.values[row - 1, :3])
            sheet.write_formula(row, 3, f"=B{row + 1}*2", None, value)
    campaign = Campaign(tmp_path / "t.xlsx", "yield")
    assert len(campaign.entries) == expected_count
    assert ("never calculated" in "".join(campaign.notes)) == (not expected_count)


def test_decimal_inference_is_linear_in_column_count(tmp_path, monkeypatch):
    calls, call_counts, match_regex = [], [], table.match_regex
    monkeypatch.setattr(table, "match_regex", lambda *arguments: calls.append(1) or match_regex(*arguments))
    for width in (20, 200):
        sheet = make_small_sheet(**{f"x{i}": ["1.234", "2.468"] for i in range(width)}).drop(columns="conc")
        assert Campaign(save_sheet(tmp_path, sheet), "yield").features.X["x0"][0] == 1.234
        call_counts.append(len(calls) - sum(call_counts))
    assert call_counts[1] <= 10 * call_counts[0]
