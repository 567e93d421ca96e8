import io
import itertools

import numpy as np
import pandas as pd
import pytest

from fewfit.campaign import Campaign, design

HEADER = "factor,low,high,step,levels\n"


def make_factor_sheet(*lines):
    return pd.read_csv(io.StringIO(HEADER + "\n".join(lines)), keep_default_na=False)


def test_design_enumerates_full_factorial():
    table = design(make_factor_sheet("a,0.1,0.35,0.1,", "b,0.01,1,x10,", "c,,,,Co | CO|None"), ["y"])
    expected = itertools.product([0.1, 0.2, 0.3], [0.01, 0.1, 1], ["Co", "CO", "None"])
    assert list(table[["a", "b", "c"]].itertuples(index=False)) == list(expected)
    assert table["id"].is_unique
    assert table["y"].isna().all()


def test_design_mixture_with_rule_equals_filtered_grid():
    sheet = make_factor_sheet("a,0,1,0.1,", "t,,,,20|40", "b,0.05,0.8,0.05,", "c,,,,0.3|0|0.25")
    table = design(sheet, mixtures=[(["a", "b", "c"], 1)], exclude=["t > 30 and a < 0.5"])
    grid = design(sheet)
    grid = grid[np.isclose(grid["a"] + grid["b"] + grid["c"], 1) & ~((grid["t"] > 30) & (grid["a"] < 0.5))]
    assert sorted(table.iloc[:, 1:].values.tolist()) == sorted(grid.iloc[:, 1:].values.tolist()) != []


def test_design_samples_large_grid_evenly():
    sheet = make_factor_sheet(*(f"x{i},0,99,1," for i in range(12)), *(f"m{i},0,100,1," for i in range(6)))
    components = [f"m{i}" for i in range(6)]
    table = design(sheet, mixtures=[(components, 100)], exclude=lambda t: t["x0"] >= 50, max_rows=1000)
    assert len(table.drop_duplicates(table.columns[1:])) == 1000
    assert "even sample" in table.attrs["notes"][-1]
    assert table["x0"].max() == 49
    assert (table[components].sum(axis=1) == 100).all()
    assert (
        np.abs(np.bincount(table["x7"].astype(int) // 10) - 100).max() <= 8
    )  # random sampling deviates by 15
    np.testing.assert_allclose(table[components].mean(), 100 / 6, atol=1.5)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_design_round_trips_decimal_commas(suffix, tmp_path):
    (path := tmp_path / "f.csv").write_text(
        "Factor;Low;High;Step;Levels\npH;1,125;2;0,5;\nk;;;;0,5|2,5\nM;;;;Fe|Cu\n"
    )
    design(path, ["y"], out=tmp_path / f"c.{suffix}")
    X = Campaign(tmp_path / f"c.{suffix}", "y").features.X
    assert [set(X[name]) for name in X] == [{1.125, 1.625}, {0.5, 2.5}, {"Fe", "Cu"}]


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        (["a,5,1,1,"], {}, "'a'.*low must be <= high"),
        (["a,0,1,,"], {}, "give low, high and step"),
        (["a,0,1,0,"], {}, "step must be > 0"),
        (["a,0,1,x2,"], {}, "log steps"),
        (["a,1,9,log,"], {}, "like x10"),
        (["a,0,1e9,1,"], {}, "the limit is"),
        (["a,0,1,1,x|y"], {}, "not both"),
        (['a,,,,"THF, water"'], {}, "separate the levels"),
        (["a,0,1,1,", "A,0,1,1,"], {}, "non-empty and unique"),
        (["a,0,1,1,"], {"results": ["a"]}, "Two columns"),
        (["a,0,1,1,"], {"exclude": "b > 0"}, "cannot be applied"),
        (["a,0,1,1,"], {"exclude": "a + 1"}, "true or false"),
        (["a,0,1,1,"], {"exclude": "a >= 0"}, "every combination"),
        (["a,0,1,1,", "b,0,1,1,"], {"mixtures": [(["a", "b"], 3)]}, "add up to 3"),
        (["a,0,1,1,", "b,0,1,1,"], {"mixtures": [(["a", "c"], 1)]}, "'c'"),
    ],
)
def test_design_rejects_invalid_input(lines, options, cause):
    with pytest.raises(ValueError, match=cause):
        design(make_factor_sheet(*lines), **options)
