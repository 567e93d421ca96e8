"""Source tables of campaigns. All observations are simulated."""

import numpy as np
import pytest

from fewfit.campaign import Campaign
from fewfit.campaign.sources import convert_source
from fewfit.widgets import Labeller
from sheets import make_reactions, run_command, save_sheet

OLD = make_reactions(60, 120).drop(columns="waste")
NEW = OLD[::-1].reset_index(drop=True).assign(**{"yield": None})


@pytest.fixture
def paths(tmp_path):
    (directory := tmp_path / "project" / "new").mkdir(parents=True)
    return save_sheet(directory, NEW), save_sheet(directory.parent, OLD, "old.csv")


def test_source_informs_first_batch_without_being_counted(paths, capsys):
    result = run_command(capsys, "suggest", paths[0], "--maximize", "yield", "--source", paths[1], "-n", 2)
    assert "of which 0 measured" in result.err
    assert "Best so far" not in result.err
    assert result.table["solvent"][0] == "oil"
    assert int(result.table["conc"][0]) >= 7


def test_source_reads_labels_file(paths):
    Campaign(paths[1], "yield").record("R100", 12)
    assert "old.csv (61 measured)" in Campaign(paths[0], "yield", sources=paths[1]).describe_progress()[-1]


@pytest.mark.parametrize("moved_parent", [0, 1])
def test_remembered_source_survives_move(paths, tmp_path, moved_parent):
    Campaign(paths[0], "yield", sources=[paths[1]]).storage.save({})
    directory = paths[0].parents[moved_parent].rename(tmp_path / "moved")
    assert len(Campaign(next(directory.rglob("t.csv"))).model.sources) == 1


def test_missing_source_is_named_and_can_be_removed(paths, capsys):
    Campaign(paths[0], "yield", sources=[paths[1]]).storage.save({})
    paths[1].unlink()
    assert "remove the source old.csv. There is no file" in run_command(capsys, "suggest", paths[0]).err
    run_command(capsys, "suggest", paths[0], "--source", "none", "--remember")
    assert Campaign(paths[0]).model.sources == {}


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        (OLD.rename(columns={"yield": "other"}), "'yield'"),
        (OLD.rename(columns=lambda name: name if name in ("id", "yield") else f"{name}2"), "features"),
        (OLD.assign(conc=OLD["conc"].astype(str) + "%"), "another unit"),
    ],
)
def test_unusable_source_is_not_remembered(paths, capsys, sheet, message):
    source_path = save_sheet(paths[1].parent, sheet, "old.csv")
    result = run_command(capsys, "suggest", paths[0], "--target=yield", "--source", source_path, "--remember")
    assert message in result.err
    assert list(paths[0].parent.glob("*.labels.csv")) == []


def test_campaign_rejects_own_table_as_source(paths):
    with pytest.raises(ValueError, match="own table"):
        Campaign(paths[0], "yield", sources=paths[0])


def test_convert_source_matches_spelling_and_drops_possible_target(paths):
    sheet = (
        make_reactions(40, 40).assign(solvent=lambda x: x["solvent"].str.title()).rename(columns=str.upper)
    )
    campaign = Campaign(paths[0], "yield", sources=save_sheet(paths[1].parent, sheet, "old.csv"))
    X, y = convert_source(campaign.model.sources["../old.csv"], campaign.storage)
    assert [*X, *y] == ["noise", "temp", "conc", "solvent", "yield"]
    assert set(X["solvent"]) == {"oil", "water"}


def test_source_shares_class_spelling(paths):
    labels = np.where(OLD["conc"] > 5, "Pass", "Fail")
    campaign = Campaign(
        paths[0],
        classify="yield",
        sources=save_sheet(paths[1].parent, OLD.assign(**{"yield": labels}), "o.csv"),
    )
    campaign.record("R000", "pass")
    assert list(campaign.entries["text"]) == ["Pass"]
    assert len(campaign.suggest(2)) == 2


def test_report_names_source_that_helps(paths, tmp_path):
    shuffled = OLD[:60].assign(**{"yield": np.random.default_rng(0).permutation(OLD["yield"][:60])})
    path = save_sheet(tmp_path, OLD.assign(**{"yield": OLD["yield"][:16] / 2 + 3}))
    sources = [paths[1], save_sheet(tmp_path, shuffled, "shuffled.csv")]
    text = " ".join(Campaign(path, goal={"yield": "max"}, sources=sources).report(tmp_path / "r.html"))
    assert "old.csv (60 measured) helps with yield" in text
    assert "shuffled.csv (60 measured) does not help" in text


def test_labeller_remembers_and_removes_source(paths, monkeypatch):
    monkeypatch.chdir(paths[1].parent)
    form = Labeller(paths[0], "yield").setup.columns_form
    form.sources.value = "old.csv"
    form.apply_button.click()
    assert list(Campaign(paths[0]).model.sources) == ["../old.csv"]
    paths[1].unlink()
    widget = Labeller(paths[0])
    assert "old.csv" in widget.status
    widget.setup.columns_form.sources.value = ""
    widget.setup.columns_form.apply_button.click()
    assert Campaign(paths[0]).model.sources == {}
