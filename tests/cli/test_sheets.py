"""The commands that read a table: suggest and predict."""

import shutil
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fewfit import load_dataset
from fewfit._files import get_resource_directory
from fewfit.campaign import Campaign
from sheets import make_clean_sheet, run_command


@pytest.fixture
def path(tmp_path):
    make_clean_sheet().to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.slow
def test_campaign_on_concrete_is_accurate_and_calibrated(tmp_path, capsys):
    path = shutil.copy(get_resource_directory("data") / "example_sheet.csv", tmp_path)
    sheet = pd.read_csv(path, dtype=str).set_index("id").assign(strength="")
    truth, suggested = load_dataset("concrete")[1].set_axis(sheet.index), []
    for day in range(8):
        sheet.sample(frac=1, random_state=day).to_csv(path)
        batch = run_command(capsys, "suggest", path, "--target", "strength").ids
        sheet.loc[batch, "strength"] = ["failed", *truth[batch[1:]].astype(str)]
        suggested += batch
    assert len(set(suggested)) == 64
    sheet.to_csv(path)
    before = (tmp_path / "example_sheet.csv").read_bytes()
    result = run_command(capsys, "predict", path, "--target", "STRENGTH")
    assert result.ids == list(sheet.index)
    assert (tmp_path / "example_sheet.csv").read_bytes() == before
    table, unmeasured = (
        result.table[["prediction", "low", "high"]].astype(float),
        result.table["status"] != "measured",
    )
    errors = table["prediction"] - truth.to_numpy()
    error = np.sqrt(np.mean(errors[unmeasured] ** 2))
    assert (errors[~unmeasured] == 0).all()
    assert error < 0.55 * truth.std()
    assert 0.75 < pd.Series(truth.to_numpy()).between(table["low"], table["high"])[unmeasured].mean() < 0.97
    assert "56 measured, 8 failed" in result.err
    assert float(result.err.split("(RMSE): ")[1].split(";")[0]) == pytest.approx(error, rel=0.35)


def test_suggest_excludes_failed_and_pending_rows(path, capsys):
    assert sorted(run_command(capsys, "suggest", path, "--target", "yield", "-n", 99).ids) == list(
        make_clean_sheet()["id"][14:]
    )


def test_commands_match_saved_entries_after_sorting_and_extending(path, capsys):
    Campaign(path, "yield").record("020", 7.25)
    sheet = make_clean_sheet()
    pd.concat([sheet[::-1], sheet[40:41].assign(id="999")]).to_csv(path, index=False)
    table = run_command(capsys, "predict", path, "--target", "yield").table.set_index("id")
    assert table.loc["020"].tolist()[:4] == ["7.25", "7.25", "7.25", "measured"]

    sheet.loc[19, "yield"] = "7.5"
    sheet.to_csv(path, index=False)
    result = run_command(capsys, "suggest", path, "--target", "yield")
    assert result.code == 1
    assert "'7.5'" in result.err
    assert "7.25 for the id '020'" in result.err
    sheet.drop(19).to_csv(path, index=False)
    assert "never suggested: 020*" in run_command(capsys, "suggest", path, "--target", "yield").err


def test_suggest_escapes_formulas(path, capsys):
    names = ["=1+1", "{=A1}", "@x", "-5", "http://example.org", "0070"]
    sheet = make_clean_sheet()[:20].rename(columns={"id": "=id"})
    sheet.loc[14:, "=id"] = names
    sheet.to_csv(path, index=False)
    arguments = "suggest", path, "--target", "yield", "--id", "=id"
    assert set(run_command(capsys, *arguments).ids) == {
        "'=1+1",
        "{=A1}",
        "'@x",
        "-5",
        "http://example.org",
        "0070",
    }
    run_command(capsys, *arguments, "--out", path.with_name("next.xlsx"))
    cells = next(openpyxl.load_workbook(path.with_name("next.xlsx")).active.columns)
    assert {(cell.value, cell.data_type, cell.hyperlink) for cell in cells} == {
        (-5, "n", None) if n == "-5" else (n, "s", None) for n in ["=id", *names]
    }


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--out", "t.csv"], "not overwritten"),
        (["--out", "t.csv.yield.id.labels.csv"], "not overwritten"),
        (["--out", "next.pdf"], ".csv or .xlsx"),
        (["--ignore", "mas"], "Did you mean 'mass'"),
        (["--features", "yield"], "cannot be a feature"),
        (["--id", "binder"], "is empty in row"),
        (["-n", "0"], "at least 1"),
        (["--seed", "-1"], ">= 0; got -1"),
    ],
)
def test_suggest_rejects_invalid_options_in_one_line(extra, message, path, capsys, monkeypatch):
    monkeypatch.chdir(path.parent)
    before = path.read_bytes()
    result = run_command(capsys, "suggest", path, "--target", "yield", *extra)
    assert result.code == 1
    assert message in result.err
    assert result.err.count("\n") == 1
    assert path.read_bytes() == before


def test_predict_requires_observations_unlike_suggest(path, capsys):
    make_clean_sheet().assign(**{"yield": ""}).to_csv(path, index=False)
    assert len(run_command(capsys, "suggest", path, "--target", "yield").ids) == 8
    assert "at least 2 measured" in run_command(capsys, "predict", path, "--target", "yield").err


def test_help_does_not_import_numpy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fewfit", "--help"], capture_output=True, text=True
    )
    assert "suggest" in result.stdout
    assert "numpy" not in result.stderr
