"""End-to-end campaigns through the commands, on simulated experiments."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fewfit.campaign import Campaign
from sheets import make_small_sheet, run_command, save_sheet

FACTORS = "factor,low,high,step,levels\ntemp,20,100,10,\ndose,0.1,12.8,x2,\nsolvent,,,,water|THF|None\n"


def simulate_experiment(row):
    """The best yield, 95, is at 70 degrees with a dose of 1.6 in THF."""
    temp, dose = float(row["temp"]), float(row["dose"])
    peak = np.exp(-(((temp - 70) / 35) ** 2) - (np.log2(dose / 1.6) / 4) ** 2)
    return {
        "yield": round(peak * {"THF": 95, "water": 60, "None": 30}[row["solvent"]], 1),
        "impurity": temp / 40,
    }


def fill_run_sheet(path):
    """Simulate a run sheet's experiments, and write the observations into it."""
    workbook = openpyxl.load_workbook(path)
    header, *rows = workbook.active.rows
    for cells in rows:
        row = {name.value: cell for name, cell in zip(header, cells, strict=True)}
        for name, value in simulate_experiment({name: cell.value for name, cell in row.items()}).items():
            if name in row:
                assert row[name].value is None
                row[name].value = value
    workbook.save(path)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line beside the designed table c.xlsx. Assert success, or an error matching `message`."""
    monkeypatch.chdir(tmp_path)

    def run(line, message=None):
        result = run_command(capsys, *line.split())
        assert result.code == bool(message), result.err
        assert re.search(message or "", result.err), result.err
        return result

    (tmp_path / "factors.csv").write_text(FACTORS)
    run("design factors.csv --out c.xlsx --target yield impurity")
    return run


@pytest.mark.slow
def test_campaign_finds_optimum_from_factor_ranges(run, tmp_path):
    before = (tmp_path / "c.xlsx").read_bytes()
    run("suggest c.xlsx --maximize yield --bounds yield 0 100 --remember")
    for _ in range(5):
        run("suggest c.xlsx -n 6 --out next.xlsx")
        fill_run_sheet("next.xlsx")
        assert "Recorded 6 new" in run("record c.xlsx next.xlsx").err
    result = run("suggest c.xlsx")
    assert "30 measured" in result.err
    assert re.search(r"Best so far: R\d+, with yield 95\.", result.err)
    assert list(result.table)[4:] == ["prediction", "low", "high", "chance of beating the best"]
    assert "probability that a better row remains" in result.err
    assert result.table["chance of beating the best"].astype(float).between(0, 0.5).all()
    table = run("predict c.xlsx").table
    assert table["low"].astype(float).min() >= 0
    assert table["high"].astype(float).max() <= 100
    assert (tmp_path / "c.xlsx").read_bytes() == before
    best = Campaign("c.xlsx").best(1)
    assert best.iloc[0, 1:6].tolist() == ["measured", "70", "1.6", "THF", pytest.approx(95, abs=2)]


@pytest.mark.slow
def test_campaign_satisfies_constraint(run):
    goals = "--maximize yield --within impurity none"
    for _ in range(3):
        run(f"suggest c.xlsx {goals} 1.1 --out next.xlsx")
        fill_run_sheet("next.xlsx")
        run("record c.xlsx next.xlsx")
    assert (
        float(re.search(r"Best so far.*impurity ([\d.]+)\.", run(f"suggest c.xlsx {goals} 1.1").err)[1])
        <= 1.1
    )
    assert "No measured row meets the constraints" in run(f"suggest c.xlsx {goals} 0.2").err
    assert "Pareto front so far" in run("suggest c.xlsx --maximize yield --match impurity 1").err
    table = run("predict c.xlsx --target yield --target impurity").table
    assert list(table)[1:8:3] == ["yield prediction", "impurity prediction", "status"]
    assert list(table)[8:] == ["temp", "dose", "solvent"]


def test_record_is_idempotent_and_unrecorded_sheet_is_protected(run):
    run("suggest c.xlsx --target yield --out next.xlsx --hold")
    pending = list(pd.read_excel("next.xlsx", engine="openpyxl")["id"])
    assert not set(run("suggest c.xlsx").ids) & set(pending)
    fill_run_sheet("next.xlsx")
    run("suggest c.xlsx --out next.xlsx", "holds results that are not recorded")
    assert "Recorded 8 new" in run("record c.xlsx next.xlsx").err
    assert "Recorded 0 new" in run("record c.xlsx next.xlsx").err
    run("suggest c.xlsx --hold")
    assert "8 measured, 0 failed, 0 pending" in run("suggest c.xlsx --dismiss").err
    run("design factors.csv --out c.xlsx", "not overwritten")


def test_record_infers_filled_targets_without_saving_them(run):
    run("suggest c.xlsx --maximize yield --target impurity --out next.xlsx")
    fill_run_sheet("next.xlsx")
    run("record c.xlsx next.xlsx")
    run("suggest c.xlsx", "No result column is named")
    run("suggest c.xlsx --maximize yield --remember")
    run("suggest c.xlsx --target yield --target impurity --out next.xlsx")
    fill_run_sheet("next.xlsx")
    assert "Recorded 16 new" in run("record c.xlsx next.xlsx").err
    assert Campaign("c.xlsx").config.goal == {"yield": "max"}


def test_record_adds_replicates(run, tmp_path):
    run("suggest c.xlsx --target yield --out next.xlsx --remember")
    fill_run_sheet("next.xlsx")
    run("record c.xlsx next.xlsx")
    name, first = pd.read_excel("next.xlsx", engine="openpyxl").loc[0, ["id", "yield"]]
    run(f"suggest c.xlsx -n 0 --again {name} --out next.xlsx")
    fill_run_sheet("next.xlsx")
    assert "1 of them replicates" in run("record c.xlsx next.xlsx").err

    (tmp_path / "more.csv").write_text(f"id,yield\n{name},{first + 3}\n")
    run("record c.xlsx more.csv", "--repeats replicate or --repeats replace")
    for _ in range(2):
        run("record c.xlsx more.csv --repeats replicate")
    entries = Campaign("c.xlsx").entries.set_index("id").loc[name]
    assert entries["value"].tolist() == [first, first, first + 3]
    assert float(run("predict c.xlsx").table.set_index("id")["prediction"][name]) == pytest.approx(
        first + 1, abs=0.1
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("id,yield\nR001,5\nR999,6\n", "'R999', which the table lacks"),
        ("id,yield\nR001,5\nR002,6O\nR003,7\n", "Row 3.*not a result"),
        ("id,yield\nR001,5\nR002,160\n", "160 of 'R002'.*above the bound of 100"),
        ("id,temp,dose,yield\nR001,20,0.1,5\nR002,95,7,6\n", "the table has '20' for 'R002'"),
        ("id,output\nR001,5\n", "no column 'yield'"),
    ],
)
def test_record_rejects_invalid_run_sheet_atomically(lines, message, run, tmp_path):
    (tmp_path / "next.csv").write_text(lines)
    run("record c.xlsx next.csv --target yield --bounds yield 0 100", message)
    assert not list(tmp_path.glob("*.labels.csv"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("suggest factors.csv --target yield", "fewfit design"),
        ("suggest factors.csv --target levels", "fewfit design"),
        ("suggest c.xlsx", "Name one with --target"),
        ("suggest c.xlsx --maximize yield --minimize Yield", "more than one goal"),
        ("suggest c.xlsx --match yield lots", "'lots' is not a number"),
        ("suggest c.xlsx --match yield max", "'max' is not a number"),
        ("suggest c.xlsx --within yield 5 2", "low < high"),
        ("suggest c.xlsx --within yield -1e-3 -2e-3", "low < high"),
        ("suggest c.xlsx --target yield --bounds temp 0 1", "is not a target"),
    ],
)
def test_suggest_rejects_invalid_goals_in_one_line(line, message, run):
    assert run(line, message).err.count("\n") == 1


def test_suggest_uses_known_target_without_model(run, tmp_path):
    sheet = make_small_sheet(40, 12, cost=[3, 1, 4, 1.5, 9])
    save_sheet(tmp_path, sheet)
    result = run("suggest t.csv --maximize yield --within cost none 2")
    assert "known for every row" in result.err
    assert re.search(r"Best so far: .* cost 1(\.5)?\.", result.err)
    assert set(result.table["chance of beating the best"][result.table["cost"].astype(float) > 2]) <= {"0"}
    save_sheet(tmp_path, sheet.assign(cost=sheet["cost"].mask(sheet.index == 30)))
    run("suggest t.csv --maximize yield --minimize cost", "except in row 32")


def test_predict_handles_outliers_censoring_failures_and_forecast(run, tmp_path):
    sheet = make_small_sheet(120, 30)
    sheet.loc[7, "yield"] *= 100
    low = sheet["yield"][:30].astype(float).idxmin()
    sheet.loc[low, "yield"] = "<25"
    hot = sheet.index[30:][sheet["temp"][30:] == 85]
    sheet.loc[hot[1:], "yield"] = "failed"
    save_sheet(tmp_path, sheet)
    result = run("predict t.csv --target yield")
    assert re.findall(r"Outlier: the yield of (\w+)", result.err) == ["S07"]
    now, *later = map(float, re.findall(r"(?:RMSE\):|about) ([\d.e-]*\d)", result.err))
    assert len(later) == 3
    assert now >= later[0] >= later[1] > 0
    table = result.table.drop(columns=["id", "status"]).astype(float)
    assert table["low"][low] < table["high"][low] <= 25
    assert table["chance of failing"][hot[0]] > 3 * table["chance of failing"][30:][sheet["temp"] < 50].mean()


@pytest.mark.parametrize("sheet", [make_small_sheet(24, 24), make_small_sheet(**{"yield": [0]})])
def test_predict_never_reports_zero_error(sheet, run, tmp_path):
    save_sheet(tmp_path, sheet)
    assert "Estimated error: none" in run("predict t.csv --target yield").err


def test_predict_preserves_significant_digits(run, tmp_path):
    sheet = make_small_sheet(80, 40)
    truth = 10 ** (2 * sheet["conc"] - 2)
    save_sheet(tmp_path, sheet.assign(**{"yield": truth[:40]}))
    predicted = run("predict t.csv --target yield").table["prediction"].astype(float)
    np.testing.assert_allclose(predicted, Campaign("t.csv", "yield").learner.predict(), rtol=1e-4)


def test_predict_distinguishes_dash_from_median(run, tmp_path):
    sheet = make_small_sheet(60, 24, additive=[0, 20, 30, 40])
    truth = sheet["temp"] / 2 + sheet["additive"]
    save_sheet(
        tmp_path,
        sheet.assign(additive=sheet["additive"].astype(str).replace("0", "-"), **{"yield": truth[:24]}),
    )
    assert (run("predict t.csv --target yield").table["prediction"].astype(float) - truth).std() < 0.5


def test_export_uses_input_notation(run, tmp_path):
    sheet = make_small_sheet(id=["007", *range(101, 124)]).rename(columns={"id": "ID"})
    save_sheet(tmp_path, sheet.astype({"yield": float}), sep=";", decimal=",")
    run("predict t.csv --target yield --out p.csv")
    assert (tmp_path / "p.csv").read_bytes().startswith(b"\xef\xbb\xbfID;prediction;")
    table = pd.read_csv("p.csv", sep=";", decimal=",")
    assert table["conc"].tolist() == sheet["conc"].tolist()
    assert table["prediction"][0] == sheet["yield"][0]
    run("predict t.csv --target yield --out p.xlsx")
    rows = list(openpyxl.load_workbook("p.xlsx").active.values)
    assert [row[0] for row in rows[1:3]] == ["007", 101]
    assert rows[1][-1] == sheet["conc"][0]


def test_run_sheet_round_trips_percentages(run, tmp_path):
    save_sheet(tmp_path, make_small_sheet(**{"yield": ["40%", "51.5%", "7%"]}))
    run("suggest t.csv --within yield 80% none -n 1 --out next.xlsx")
    workbook = openpyxl.load_workbook("next.xlsx")
    assert "%" in workbook.active["E2"].number_format
    assert "%" in workbook.active.column_dimensions["D"].number_format
    workbook.active["D2"], workbook.active["D2"].number_format = 0.374, "0.0%"
    workbook.save("next.xlsx")
    run("record t.csv next.xlsx")
    assert Campaign("t.csv", "yield").entries["text"].iloc[-1] == "37.4%"


def test_suggest_accepts_objective_with_threshold(run, tmp_path):
    save_sheet(tmp_path, make_small_sheet())
    run("suggest t.csv --maximize yield --within YIELD 1000 none --remember")
    assert Campaign("t.csv").config.goal == {"yield": ("max", 1000, None)}
    assert "measured" not in set(Campaign("t.csv").best()["status"])


def test_suggest_shares_factor_in_batch(run):
    table = run("suggest c.xlsx --target yield -n 5 --shared Temp,solvent").table
    assert table.groupby(["temp", "solvent"]).size().tolist() == [5]


def test_best_shows_estimate_beside_measurement(tmp_path):
    sheet = make_small_sheet(40, 20)
    sheet.loc[:19, "yield"] += np.random.default_rng(0).normal(0, 4, 20).round(1)
    best = Campaign(save_sheet(tmp_path, sheet), goal={"yield": "max"}).best(1)
    assert list(best)[-3:] == ["measured", "suspect", "tied"]
    assert best["measured"][0] == pytest.approx(sheet.set_index("id")["yield"][best["id"][0]])
    assert best["low"][0] < best["prediction"][0] < best["high"][0]
    assert np.isnan(best["measured"][1])


def test_main_reports_interrupt_in_one_line(capsys, monkeypatch):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("fewfit.cli.sheets.open_campaign", raise_interrupt)
    result = run_command(capsys, "predict", "t.csv")
    assert (result.code, result.err) == (130, "fewfit: interrupted.\n")
