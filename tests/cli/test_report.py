"""`fewfit report` on simulated functions with known effects."""

import json

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from fewfit.campaign import Campaign, Entry
from fewfit.campaign.summary import describe_best
from fewfit.observations import Observation
from sheets import make_reactions, make_small_sheet, run_command, save_sheet


@pytest.fixture
def report(tmp_path, capsys):
    def run(sheet, *options):
        path = save_sheet(tmp_path, sheet) if isinstance(sheet, pd.DataFrame) else sheet
        result = run_command(capsys, "report", path, *options, "--out", tmp_path / "r.html")
        assert result.code == 0, result.err
        return BeautifulSoup((tmp_path / "r.html").read_text(encoding="utf-8"), "html.parser")

    return run


def get_text(page, anchor):
    return " ".join(part.get_text() for part in page.select(f"#{anchor} :is(p, li)"))


def get_ids(page, anchor):
    return [cell.get_text() for cell in page.select(f"#{anchor} td:first-child")]


def get_plot_data(page, anchor, column):
    view = json.loads(page.select_one(f"#{anchor} script").string)
    return json.loads(view["pieces"][view["tiles"][0][0]["tables"]["rows"][column]])


@pytest.mark.slow
def test_report_identifies_effects_and_ignores_noise_feature(report):
    sheet = make_reactions()
    page = report(sheet, "--maximize", "yield")
    summary, factors = get_text(page, "summary"), get_text(page, "factors")
    assert all(f"{name} (" in summary.partition("What matters")[2] for name in ("temp", "conc", "solvent"))
    assert "noise (" not in summary
    assert "No clear effect of its own: noise." in factors
    assert "temp: the average yield is highest at 60 " in factors
    assert "interaction is between conc and solvent" in factors
    assert "where solvent is oil, but by" in factors
    assert "predicts yield well" in summary
    assert get_ids(page, "best")[0] == sheet["id"][sheet["yield"].astype(float).idxmax()]
    assert set(get_ids(page, "next")) <= set(sheet["id"][60:])
    assert "a better row remains" in summary
    assert "no history" in get_text(page, "history")
    assert "No result is an outlier" in get_text(page, "problems")


def test_report_finds_no_effect_in_pure_noise(report):
    sheet = make_reactions(40)
    sheet.loc[:39, "yield"] = np.random.default_rng(1).normal(50, 5, 40).round(1)
    summary = get_text(report(sheet, "--target", "yield"), "summary")
    assert "No factor has an effect" in summary
    assert "no better than its average" in summary


def test_report_lists_pareto_front_and_effects_per_target(report, tmp_path):
    sheet = make_reactions()
    page = report(sheet, "--maximize", "yield", "--minimize", "waste")
    best = Campaign(save_sheet(tmp_path, sheet), goal={"yield": "max", "waste": "min"}).learner.best()
    assert get_ids(page, "best") == list(best.index[best["status"] == "measured"])
    assert "What matters for waste, by share of the variation: conc (100%)." in get_text(page, "summary")


def test_report_identifies_outlier_and_failure_region(report):
    sheet = make_reactions()
    failed = (sheet["temp"] >= 80) & (sheet["solvent"] == "oil") & (sheet.index < 60)
    sheet.loc[failed, "yield"] = "failed"
    sheet.loc[outlier := sheet.index[~failed][3], "yield"] = -999
    summary = get_text(page := report(sheet, "--maximize", "yield"), "summary")
    assert "probability of failure" in page.select_one("#next thead").get_text()
    assert f"Check the results of {sheet['id'][outlier]}:" in summary
    assert f"temp is at least 80 and solvent is oil: {failed.sum()} of {failed.sum()} failed there" in summary


def test_report_finds_no_region_for_random_failures(report):
    sheet = make_reactions()
    sheet.loc[0:59:6, "yield"] = "failed"
    assert "10 failed, in no region" in get_text(report(sheet, "--target", "yield"), "summary")


def test_report_history_follows_entry_order(report, tmp_path):
    campaign = Campaign(save_sheet(tmp_path, make_small_sheet(measured=0)), goal={"yield": "min"})
    entries = {"S09": 7, "S02": 9, "S20": 4, "S01": 5}
    campaign.storage.save(
        {campaign.storage.make_key(id): Entry(Observation(value)) for id, value in entries.items()}
    )
    page = report(campaign.path)
    assert get_plot_data(page, "history", "id") == list(entries)
    assert get_plot_data(page, "history", "best") == pytest.approx([7, 7, 4, 4], abs=1.5)


def test_report_history_line_skips_infeasible_rows(report, tmp_path):
    goal = {"yield": "max", "waste": (None, 5)}
    campaign = Campaign(save_sheet(tmp_path, make_reactions(0, 30)), goal=goal)
    for id, y, waste in zip(campaign.ids, [90, 20, 95, "<10"], [9, 1, 8, 2], strict=False):
        campaign.record(id, y, "yield")
        campaign.record(id, waste, "waste")
    page = report(campaign.path)
    first, *others = get_plot_data(page, "history", "best")
    assert first is None
    assert max(others) < 60
    assert get_plot_data(page, "history", "shape")[-1] == "triangle-down"


def test_report_of_finished_campaign_lists_no_promising_rows(report):
    x = np.arange(41)
    y = np.where(x % 2 == 0, 100 - (x - 20) ** 2 / 4 - 5 * abs(x - 20), np.nan)
    page = report(pd.DataFrame({"id": [f"R{i}" for i in x], "x": x, "yield": y}), "--maximize", "yield")
    assert "You can stop." in get_text(page, "summary")
    assert set(get_ids(page, "next")) <= {"R19", "R21"}


def test_report_names_best_row_outside_table(report, tmp_path):
    sheet = pd.DataFrame({"id": list("abcdefgh"), "temp": range(20, 100, 10), "pH": [5, 7] * 4})
    path = save_sheet(tmp_path, sheet.assign(y=[20, 31, 40, 51, 60, None, None, None]))
    (run_sheet := tmp_path / "run.csv").write_text("id,temp,pH,y\nh,112,7,113\n")
    Campaign(path, goal={"y": "max"}).record_sheet(run_sheet)
    summary = get_text(report(path), "summary")
    assert "Rows: 8 and 1 outside the table, of which 6 measured" in summary
    assert "Best so far: h*, with y 113. Its conditions are temp 112 and pH 7." in summary


def test_report_and_commands_share_incumbent_and_verdict(report, tmp_path):
    campaign = Campaign(save_sheet(tmp_path, make_reactions(24)), goal={"yield": "max"})
    summary = get_text(report(campaign.path, "--maximize", "yield"), "summary")
    assert all(line in summary for line in describe_best(campaign.model))


@pytest.mark.parametrize("measured", [0, 1, 4])
@pytest.mark.parametrize("options", ["--target yield", "--maximize yield --within waste none 5"])
def test_report_states_insufficient_observations(measured, options, report):
    page = report(make_reactions(measured, 30), *options.split())
    assert all("too few" in get_text(page, part) for part in ("factors", "accuracy", "problems"))
    assert "You can stop" not in get_text(page, "next")


def test_report_escapes_user_text(report):
    markup = '</script><img src=x onerror="alert(1)">'
    sheet = (
        make_reactions(30, 60)
        .replace({"oil": markup})
        .rename(columns={"temp": f"t{markup}", "yield": f"y{markup}"})
    )
    page = report(sheet.assign(id=sheet["id"] + markup), "--maximize", f"y{markup}")
    assert not page.select("img")
    assert f"t{markup} (" in get_text(page, "summary")
    assert markup in get_ids(page, "best")[0]


def test_report_rejects_non_html_path(tmp_path, capsys):
    before = (path := save_sheet(tmp_path, make_small_sheet())).read_bytes()
    result = run_command(capsys, "report", path, "--target", "yield", "--out", path)
    assert result.code == 1
    assert "must end in .html" in result.err
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("low", "expected"), [(40, "You can stop: a measured row meets"), (900, "loosen the constraints")]
)
def test_report_stops_when_constraint_is_met_or_infeasible(low, expected, report):
    assert expected in get_text(report(make_reactions(), "--within", "yield", low, "none"), "next")
