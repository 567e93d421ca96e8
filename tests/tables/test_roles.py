"""Column roles are inferred from values, and are stable as observations are added."""

import datetime

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from fewfit.campaign import Campaign, Unsettled
from fewfit.tables.sheet import load_table
from sheets import make_small_sheet, save_sheet


@pytest.fixture
def open_campaign(tmp_path):
    return lambda sheet, name="t.csv": Campaign(save_sheet(tmp_path, sheet, name), "yield")


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "None", "None", "PEG", "None", "SDS"],
        ["Co", "CO", "Ni"],
        ["c1ccccc1", "C1CCCCC1"],
        ["AABB", "AaBb", "aabb"],
        ["1-butanol", "2-butanol"],
        ["1:2", "1:10", "1:20"],
        ["Na", "K"],
        ["N", "Y", "T", "F"],
    ],
)
def test_distinct_levels_are_not_merged(cells, open_campaign):
    assert list(open_campaign(make_small_sheet(kind=cells)).features.X["kind"][: len(cells)]) == cells


def test_case_variants_are_merged_and_reported(open_campaign):
    features = open_campaign(make_small_sheet(kind=["Water", "oil", "WATER", "Water"])).features
    assert set(features.X["kind"]) == {"Water", "oil"}
    assert "'WATER' as 'Water'" in features.descriptions["kind"]


def test_load_table_keeps_none_as_class(tmp_path):
    path = save_sheet(tmp_path, make_small_sheet(measured=24, defect=["None", "crack", "None"]))
    assert load_table(path, "defect", classes=True)[1].value_counts().to_dict() == {"None": 16, "crack": 8}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["None", "None", "2.5", "None", "10"], [0, 0, 2.5, 0, 10]),
        (["\uff11\uff12\uff0e\uff15", "3"], [12.5, 3]),
        (["-", "20", "30"], [np.nan, 20, 30]),
        (["0", "5 kg/m3", "7 kg/m3"], [0, 5, 7]),
        (["0:30", "1:15", "26:00:36"], [0.5, 1.25, 26.01]),
        (["-0:30", "+10:15:00"], [-0.5, 10.25]),
        (["£150,000", "£95,500"], [150_000, 95_500]),
        (["12:30 AM", "1:15 pm"], [0.5, 13.25]),
        (["#DIV/0!", "#NAME?", "2", "3"], [np.nan, np.nan, 2, 3]),
    ],
)
def test_parse_feature_reads_quantities(cells, expected, open_campaign):
    np.testing.assert_allclose(
        open_campaign(make_small_sheet(x=cells)).features.X["x"][: len(cells)], expected
    )


def test_workbook_times_are_parsed_as_hours(tmp_path):
    book = Workbook()
    book.active.append(["id", "start", "took", "yield"])
    for i in range(24):
        book.active.append([f"S{i}", datetime.time(i, 30), datetime.timedelta(hours=3 * i, minutes=15), i])
    book.save(tmp_path / "t.xlsx")
    X = Campaign(tmp_path / "t.xlsx", "yield").features.X
    assert X["start"].tolist() == [i + 0.5 for i in range(24)]
    assert X["took"].tolist() == [3 * i + 0.25 for i in range(24)]


@pytest.mark.parametrize("with_id", [True, False])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("heat", range(20, 44)),
        ("time (h)", range(1, 25)),
        ("ID (mm)", [2.1, 3.0, 4.6]),
        ("# of layers", [1, 2, 3, 5]),
        ("Reynolds number", range(1000, 25_000, 1000)),
        ("BatchID", [7, 9]),
        ("top note", ["citrus", "rose"]),
        ("status", ["annealed", "as cast"]),
    ],
)
def test_id_like_features_are_kept(name, cells, with_id, open_campaign):
    sheet = make_small_sheet(**{name: cells})[[*["id"] * with_id, name, "temp", "conc", "yield"]]
    campaign = open_campaign(sheet)
    assert list(campaign.features.descriptions) == [name, "temp", "conc"]
    assert campaign.sheet.id_column == ("id" if with_id else None)


@pytest.mark.parametrize(
    ("name", "cells"),
    [("Versuch", range(1, 25)), ("Sample no.", range(101, 173, 3)), ("проба", [f"п-{i}" for i in range(24)])],
)
def test_id_column_is_inferred_under_other_headers(name, cells, open_campaign):
    assert open_campaign(make_small_sheet(id=cells).rename(columns={"id": name})).sheet.id_column == name


def test_duplicate_id_column_can_be_ignored(tmp_path):
    path = save_sheet(tmp_path, make_small_sheet(id=[f"S{i}" for i in range(23)]))
    with pytest.raises(ValueError, match="'S0' is repeated"):
        Campaign(path, "yield")
    assert Campaign(path, "yield", ignore=["id"]).sheet.id_column is None


@pytest.mark.slow
def test_roles_are_independent_of_measured_count(open_campaign):
    for measured in range(40):
        sheet = make_small_sheet(
            40, measured, additive=["None"] * 3 + ["PEG"], dope=[""] * 4 + [5], block=["A"] * 20 + ["B"] * 20
        )
        sheet["mass"] = sheet["yield"]
        assert list(open_campaign(sheet).features.descriptions) == [
            "temp",
            "conc",
            "additive",
            "dope",
            "block",
        ], measured


def test_target_like_column_is_excluded_with_inline_or_recorded_labels(open_campaign):
    sheet = make_small_sheet()
    sheet["mass"] = sheet["yield"]
    inline, campaign = open_campaign(sheet), open_campaign(sheet.assign(**{"yield": None}), "u.csv")
    for name, value in zip(sheet["id"], sheet["yield"][:10], strict=False):
        campaign.record(name, value)
    assert Campaign(campaign.path).features.exclusion_reasons == inline.features.exclusion_reasons
    assert "another result" in inline.features.exclusion_reasons["mass"]


def test_target_cells_accept_units_censoring_and_excel_errors(open_campaign):
    cells = ["35.3 MPa", "<1 MPa", "≥ 500 MPa", "12", "#DIV/0!", "none"]
    entries = open_campaign(make_small_sheet(measured=6, **{"yield": cells})).entries
    assert entries["text"].tolist() == ["35.3 MPa", "<1 MPa", ">500 MPa", "12 MPa"]


def test_excluded_feature_emits_warning(open_campaign):
    campaign = open_campaign(make_small_sheet(measured=6, dope=["", 5, "", 2, *[""] * 10, 8, *[""] * 9]))
    assert "dope" in campaign.features.descriptions
    assert campaign.notes == []
    campaign.record("S14", 30)
    reopened = Campaign(campaign.path)
    assert "dope" in reopened.features.exclusion_reasons
    assert "'dope' is no longer used" in reopened.notes[0]
    assert "dope" in Campaign(campaign.path, features=["temp", "dope"]).features.descriptions
    assert (
        "'dope' is not used" in open_campaign(make_small_sheet(dope=["", 5, 2, *[""] * 21]), "u.csv").notes[0]
    )


def make_grid(measured=10):
    """Return a 5 x 6 grid in random order, whose first `measured` rows have a yield."""
    grid = pd.MultiIndex.from_product([range(60, 110, 10), range(1, 7)], names=["temp", "conc"])
    sheet = grid.to_frame(index=False).sample(frac=1, random_state=0, ignore_index=True)
    sheet.insert(0, "id", [f"S{i:02}" for i in sheet.index])
    return sheet.assign(
        **{"yield": (sheet["temp"] / 7 + sheet["conc"]).round(2).where(sheet.index < measured)}
    )


def test_partly_filled_second_target_is_excluded(open_campaign):
    sheet = make_grid().assign(mass=[50 + i for i in range(17)] + [None] * 13)
    assert "another result" in open_campaign(sheet).features.exclusion_reasons["mass"]


@pytest.mark.parametrize(
    "cells",
    [[None] * 5 + list(range(12)) + [None] * 13, ["old"] * 10 + ["new"] * 20],
    ids=["partial", "marker"],
)
def test_ambiguous_column_raises_unsettled(cells, tmp_path):
    path = save_sheet(tmp_path, make_grid().assign(extra=cells))
    with pytest.raises(Unsettled) as error:
        Campaign(path, "yield")
    assert (error.value.choice, error.value.options) == ("ignore", ["extra"])
    assert "extra" in Campaign(path, "yield", features=["temp", "extra"]).features.X
    assert "extra" not in load_table(path, "yield")[0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("priority", [-1] * 10 + [1] * 3 + [0] * 17),
        ("gemessen", ["yes"] * 10 + ["no"] * 20),
        ("round", [1] * 5 + [2] * 5 + [0] * 20),
    ],
)
def test_indicator_of_measured_rows_stays_excluded(name, cells, open_campaign):
    campaign = open_campaign(make_grid().assign(**{name: cells}))
    campaign.record("S20", 12)
    for opened in (campaign, Campaign(campaign.path)):
        assert "only marks" in opened.features.exclusion_reasons[name]


def test_crossed_factor_is_kept_when_one_level_is_measured(open_campaign):
    sheet = make_grid().assign(temp=list(range(10)) * 3, conc=1, stirred=[1] * 10 + [0] * 10 + [-1] * 10)
    assert "stirred" in open_campaign(sheet).features.X


@pytest.mark.parametrize(("measured", "open_count"), [(10, 20), (25, 0)])
def test_pending_in_every_untried_row_is_explained(measured, open_count, open_campaign):
    campaign = open_campaign(make_grid(measured).astype(object).fillna("PENDING"))
    assert np.sum(campaign.status == "") == open_count
    assert "No cell of 'yield' is empty" in campaign.notes[0]


@pytest.mark.parametrize("units", ["", "units,C,M,\n"])
def test_range_rows_above_experiments_are_dropped(units, tmp_path):
    rows = make_grid().assign(id="").to_csv(index=False, header=False)
    (path := tmp_path / "t.csv").write_text(
        f",temp,conc,yield\n{units}start,60,1,\nstop,100,6,\nstep,10,1,\n\n{rows}"
    )
    campaign = Campaign(path, "yield")
    assert campaign.features.X.shape == (30, 2)
    assert "descriptions of the columns" in "".join(campaign.notes)
