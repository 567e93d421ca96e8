"""Units in factor sheets, and the schema file that passes a design's types on."""

import pytest

from fewfit.campaign import Campaign, design
from fewfit.tables.schema import get_schema_path


@pytest.fixture
def write_factors(tmp_path):
    def write(*lines):
        (tmp_path / "f.csv").write_text("\n".join(["factor,low,high,step,levels", *lines]), encoding="utf-8")
        return tmp_path / "f.csv"

    return write


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("t,1 h,2 h,30 min,", [1, 1.5, 2]),
        ("t (min),30,1 h,15,", [30, 45, 60]),
        ("t (h),1,2,30 min,", [1, 1.5, 2]),
        ("t,0:30,1 h,15 min,", [0.5, 0.75, 1]),
        ("c,10 µM,1 mM,x10,", [10, 100, 1000]),
        ("T,20 °C,313.15 K,10 K,", [20, 30, 40]),
        ("T,20,40 °C,10,", [20, 30, 40]),
        ("load,1%,5%,2%,", [1, 3, 5]),
        ("load (Pd),1 mol%,2 mol%,1 mol%,", [1, 2]),
        ("t,,,,30 min|1 h|60 min|2 h", ["30 min", "60 min", "120 min"]),
        ("compound,,,,1a|2b|3g", ["1a", "2b", "3g"]),
    ],
)
def test_design_converts_units(line, expected, write_factors):
    assert design(write_factors(line)).iloc[:, 1].tolist() == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("c,1 mM,5 mg,1 mM,", "'c'.*5 mg cannot be converted to mM"),
        ("t,1,9,x3 h,", "without a unit"),
        ("t,1,3,30 min,", "'t'.*a unit in each"),
    ],
)
def test_design_rejects_inconsistent_units(line, cause, write_factors):
    with pytest.raises(ValueError, match=cause):
        design(write_factors(line))


@pytest.mark.parametrize(
    ("row", "expected"), [("Total,61,102,21,", "ab"), ("Total,1,3,1,", ["a", "b", "Total"])]
)
def test_design_drops_total_row_only_if_equal_to_sum(row, expected, write_factors):
    assert list(design(write_factors("a,60,100,20,", "b,1,2,1,", row)))[1:] == list(expected)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "levels",
    [
        [f"L{i}" for i in range(120)],
        ["1:10", "1:20", "3:50"],
        ["007", "012", "100"],
        ["10", "20", "control"],
        ["done", "pending", "NA"],
        ["Water", "WATER", "2026-01-01"],
    ],
    ids=lambda levels: levels[0],
)
def test_schema_keeps_levels_of_design(levels, suffix, write_factors, tmp_path):
    design(write_factors(f"kind,,,,{'|'.join(levels)}"), ["y"], out=tmp_path / f"t.{suffix}")
    assert Campaign(tmp_path / f"t.{suffix}", "y").features.X["kind"].tolist() == levels


def test_schema_keeps_units_and_id_like_factors(write_factors, tmp_path):
    design(write_factors("order,1 h,8 h,1 h,"), ["y"], out=tmp_path / "t.csv")
    assert Campaign(tmp_path / "t.csv", "y").features.descriptions == {"order": "number in h"}


@pytest.mark.parametrize(
    "levels", [[f"L{i}" for i in range(120)], ["70:30", "50:50"]], ids=["many", "ratios"]
)
def test_design_levels_are_inferred_without_schema(levels, write_factors, tmp_path):
    design(write_factors(f"kind,,,,{'|'.join(levels)}", "x,1,3,1,"), ["y"], out=tmp_path / "t.csv")
    get_schema_path(tmp_path / "t.csv").unlink()
    assert set(Campaign(tmp_path / "t.csv", "y").features.X["kind"]) == set(levels)


def test_schema_of_replaced_table_is_ignored(write_factors, tmp_path):
    design(write_factors("kind,,,,a|b"), ["y"], out=tmp_path / "t.csv")
    (tmp_path / "t.csv").write_text("id,kind,y\nA,1.5,\nB,2.5,\n")
    assert Campaign(tmp_path / "t.csv", "y").features.descriptions == {"kind": "number"}


def test_invalid_schema_is_named(write_factors, tmp_path):
    design(write_factors("kind,,,,a|b"), ["y"], out=tmp_path / "t.csv")
    get_schema_path(tmp_path / "t.csv").write_text("[1]")
    with pytest.raises(ValueError, match=r"t\.csv\.schema\.json is not a valid"):
        Campaign(tmp_path / "t.csv", "y")
