"""An export overwrites only an earlier export whose edits are all recorded."""

import openpyxl
import pytest
from openpyxl.comments import Comment

from fewfit.campaign import Campaign, Unsettled
from sheets import make_small_sheet, save_sheet


@pytest.fixture
def campaign(tmp_path):
    return Campaign(save_sheet(tmp_path, make_small_sheet(purity=[None])), goal={"yield": "max"})


def export_batch(campaign, path, **options):
    return campaign.export(campaign.run_sheet(campaign.predict_rows(["S20", "S21"])), path, **options)


def edit_workbook(path, edit):
    workbook = openpyxl.load_workbook(path)
    edit(workbook.active)
    workbook.save(path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda sheet: sheet.cell(3, 4, 61),
        lambda sheet: sheet.cell(3, 4, "n/a"),
        lambda sheet: sheet.cell(3, 2, 112),
        lambda sheet: sheet.cell(2, 5, 61),
        lambda sheet: sheet.cell(1, 4, "yield (%)"),
        lambda sheet: sheet.cell(2, 12, "cloudy"),
        lambda sheet: sheet.cell(9, 1, "ask about the pump"),
        lambda sheet: sheet.cell(500_000, 2, "far away"),
        lambda sheet: sheet.parent.create_sheet("notes").cell(1, 1, "cloudy"),
        lambda sheet: setattr(sheet["A2"], "comment", Comment("cloudy", "me")),
    ],
)
def test_export_keeps_typed_cell(edit, campaign, tmp_path):
    export_batch(campaign, path := tmp_path / "next.xlsx")
    edit_workbook(path, lambda sheet: sheet.cell(2, 4, 40))
    campaign.record_sheet(path)
    edit_workbook(path, edit)
    before = path.read_bytes()
    with pytest.raises(Unsettled, match="not overwritten"):
        export_batch(campaign, path)
    assert path.read_bytes() == before
    assert export_batch(campaign, path, existing="backup").read_bytes() == before


def test_export_overwrites_recorded_run_sheet(campaign, tmp_path):
    export_batch(campaign, path := tmp_path / "next.xlsx")
    edit_workbook(path, lambda sheet: (sheet.cell(2, 2, 112), sheet.cell(2, 4, 40)))
    campaign.record_sheet(path)
    assert export_batch(Campaign(campaign.path), path) is None
    assert openpyxl.load_workbook(path).active["D2"].value is None


def test_export_keeps_foreign_file(campaign, tmp_path):
    path = save_sheet(tmp_path, make_small_sheet(measured=0), "other.csv")
    with pytest.raises(Unsettled, match="did not write"):
        export_batch(campaign, path)
    Campaign(path, "yield").record("S00", 1)
    with pytest.raises(ValueError, match="holds your data"):
        export_batch(campaign, path, existing="backup")
