"""Class labels as targets of campaigns. All observations are simulated."""

import numpy as np
import pandas as pd
import pytest

from fewfit.campaign import Campaign, Unsettled
from fewfit.tables.classes import resolve_classes
from fewfit.widgets import Labeller
from sheets import make_reactions, make_small_sheet, run_command, save_sheet


def save_labels(directory, *labels):
    return save_sheet(directory, make_small_sheet(24, 12, **{"yield": labels}).rename(columns={"yield": "y"}))


def save_reactions(directory, measured=30):
    """Reactions pass if conc is at most 5."""
    sheet = make_reactions(measured, 80).drop(columns="waste")
    sheet["outcome"] = pd.Series(np.where(sheet["conc"] <= 5, "pass", "fail"))[:measured]
    return save_sheet(directory, sheet)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Pass", "pass", "PASS", "pass", "\uff50ass", "fail"], ["fail", "pass"]),
        (["pass", "fail", "failed", "pending", "n/a"], ["fail", "pass"]),
        (["passed", "Failed"], ["failed", "passed"]),
        (["none", "some"], ["none", "some"]),
        (["+", "-", "++"], ["+", "++", "-"]),
        (["1", "1.0", "01", "1", "2", "<3"], ["1", "2", "<3"]),
        (["OK", "ok", "OK", "NG"], ["NG", "OK"]),
        (["form I", "form II", "stable", "unstable"], ["form I", "form II", "stable", "unstable"]),
    ],
)
def test_campaign_reads_classes_as_typed(tmp_path, cells, expected):
    campaign = Campaign(save_labels(tmp_path, *cells), classify="y")
    assert sorted(set(campaign.entries.query("status == 'measured'")["text"])) == expected


@pytest.mark.parametrize("labels", [("pass", "pas"), ("fail", "fial"), ("pass", "passed"), ("AA", "Aa")])
def test_resolve_classes_asks_about_similar_labels(labels):
    with pytest.raises(Unsettled, match="may be one class"):
        resolve_classes("y", labels, [])
    assert set(resolve_classes("y", labels, labels).values()) == set(labels)


def test_declared_classes_override_statuses_and_missing_words(tmp_path):
    campaign = Campaign(save_labels(tmp_path, "good", "failed", "NA"), classify="y=failed|NA")
    assert campaign.entries["text"].value_counts().to_dict() == {"good": 4, "failed": 4, "NA": 4}
    assert set(campaign.entries["status"]) == {"measured"}


def test_record_rejects_misspelt_class_without_saving(tmp_path):
    campaign = Campaign(save_labels(tmp_path, "pass", "fail"), classify="y")
    with pytest.raises(Unsettled, match="'pas' and 'pass'"):
        campaign.record("S20", "pas")
    assert not campaign.storage.labels.path.exists()


@pytest.mark.parametrize("label", ["=SUM(A1)", "@x", "<1", "007", "none", "a,b"])
def test_labels_file_keeps_class_as_text(tmp_path, label):
    Campaign(path := save_labels(tmp_path, None), classify="y").record("S20", label)
    (cell,) = pd.read_csv(f"{path}.labels.csv", dtype=str).query("kind == 'class'")["value"]
    assert cell[0] not in "=@"
    assert list(Campaign(path, "y", remembered=False).entries["text"]) == [label]


def test_classify_leaves_saved_numbers_unchanged(tmp_path):
    Campaign(path := save_labels(tmp_path, None), "y").record("S20", 1)
    campaign = Campaign(path, classify="y")
    campaign.hold(["S21"])
    assert campaign.storage.classes == {"y": ["1"]}
    assert Campaign(path, "y", remembered=False).entries["value"][0] == 1


def test_predictions_include_late_class(tmp_path):
    campaign = Campaign(save_labels(tmp_path, "pass"), classify="y")
    assert campaign.predictions()["probability of pass"].isna().all()
    campaign.record("S20", "=gel")
    table = campaign.predictions()
    assert list(table)[:5] == ["id", "prediction", "probability of =gel", "probability of pass", "status"]
    assert table["prediction"][20] == "=gel"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target y", "--classify y"),
        ("--match y pas", "--classify y"),
        ("--classify y --match y pas", "'pas' and 'pass'"),
        ("--classify y --maximize y", "holds classes"),
    ],
)
def test_suggest_rejects_inconsistent_class_options(tmp_path, capsys, options, message):
    result = run_command(capsys, "suggest", save_labels(tmp_path, "pass", "fail"), *options.split())
    assert result.code == 1
    assert message in result.err


def test_campaign_rejects_factor_as_class_goal(tmp_path):
    with pytest.raises(ValueError, match="is a factor"):
        Campaign(save_reactions(tmp_path), goal={"yield": "max", "solvent": "oil"})


def test_record_asks_about_undeclared_class_column(tmp_path, capsys):
    path = save_reactions(tmp_path, 0)
    runs = pd.read_csv(path)[:2].assign(**{"yield": [1, 2], "outcome": ["pass", "fail"]})
    arguments = "record", path, save_sheet(tmp_path, runs, "runs.csv")
    assert "--classify outcome" in run_command(capsys, *arguments).err
    assert "Recorded 4" in run_command(capsys, *arguments, "--classify", "outcome").err


def test_commands_use_class_as_constraint(tmp_path, capsys):
    path, output_path = save_reactions(tmp_path), tmp_path / "next.csv"
    options = "--maximize", "yield", "--match", "outcome", "pass", "--remember"
    result = run_command(capsys, "suggest", path, *options, "-n", 3, "--out", output_path)
    assert "must be pass" in result.err
    runs = pd.read_csv(output_path)
    assert runs["conc"][0] <= 6
    runs.assign(outcome=["Pass", "fail", "failed"]).to_csv(output_path, index=False)
    assert "Recorded 3" in run_command(capsys, "record", path, output_path).err
    assert "Recorded 0" in run_command(capsys, "record", path, output_path).err
    best = Campaign(path).best()
    assert set(best.query("status == 'measured'")["outcome measured"]) == {"pass"}


@pytest.mark.parametrize("measured", [0, 3, 30])
@pytest.mark.parametrize("goal", [{}, {"outcome": "pass"}, {"outcome": "pass", "yield": "max"}])
def test_report_describes_class_target(tmp_path, goal, measured):
    campaign = Campaign(save_reactions(tmp_path, measured), goal=goal, classify="outcome")
    campaign.record("R070", "fail", "outcome")
    text = " ".join(campaign.report(tmp_path / "r.html") + campaign.describe_progress())
    assert ("predicts outcome correctly" in text) == (measured == 30)
    assert "nan" not in text


def test_labeller_sets_class_goal_and_saves_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    widget = Labeller(save_labels(tmp_path, "pass", "fail"), "y")
    widget.prompt_buttons["Read as classes: y"].click()
    form = widget.setup.columns_form
    row = form.targets.children[0]
    row.goal_kind.value, row.goal_value.value = "class", "pass"
    form.apply_button.click()
    assert Campaign(widget.campaign.path).config.goal == {"y": "pass"}
    message = {"action": "enter", "id": widget.controller.batch_ids[0], "replicate": 1, "target": "y"}
    widget.batch_grid.handle_message(message | {"text": "PASS"})
    cell = widget.batch_grid.table["rows"][0]["inputs"][0]
    assert (cell["text"], cell["locked"]) == ("pass", False)
