"""An observation stays with its conditions, whatever happens to the table and the run sheet."""

import shutil
import subprocess
from itertools import product

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewfit.campaign import Campaign, Unsettled
from sheets import save_sheet


def make_grid(temp=(60, 70, 80, 90), conc=(0.5, 1.25, 3), **factors):
    levels = {"temp": temp, "conc": conc, **factors}
    grid = pd.DataFrame(product(*levels.values()), columns=list(levels)).assign(**{"yield": None})
    grid.insert(0, "id", [f"{number:03}" for number in range(1, len(grid) + 1)])
    return grid


GRID = make_grid()
RUNS = GRID.iloc[[0, 4, 4, 8, 10]].assign(**{"yield": [40.5, 50, 50, 61, 72]})
EXPECTED = [(60, 0.5, 40.5), (70, 1.25, 50), (70, 1.25, 50), (80, 3, 61), (90, 1.25, 72)]


def list_observations(campaign):
    """Return what the model is trained on: the first two features and the value of each observation."""
    entries = campaign.entries.dropna(subset="value")
    rows = campaign.features.X.set_axis(campaign.ids).filter(regex="(?i)^(temp|conc)").sort_index(axis=1)
    conc, temp = rows.loc[entries["id"]].to_numpy().T
    return sorted(zip(temp, conc, entries["value"], strict=True))


def read_labels(directory):
    return [path.read_bytes() for path in directory.glob("*.labels.csv")]


def start_campaign(directory, table=GRID, name="t.csv"):
    campaign = Campaign(save_sheet(directory, table, name), goal={"yield": "max"})
    campaign.record_sheet(save_sheet(directory, RUNS, "runs.csv"))
    return campaign


@pytest.fixture
def campaign(tmp_path):
    return start_campaign(tmp_path)


@pytest.mark.parametrize(
    "table",
    [
        GRID.assign(id=range(1, 13)),
        GRID.assign(id=GRID["id"][::-1].to_numpy()),
        GRID.assign(id=[f"Jan-{number}" for number in range(12)]),
        GRID.drop(columns="id")[::-1],
        make_grid(temp=(50, 60, 70, 80, 90)),
    ],
)
def test_match_rows_follows_conditions_when_ids_change(table, campaign, tmp_path):
    reopened = Campaign(save_sheet(tmp_path, table))
    assert list_observations(reopened) == EXPECTED
    assert len(reopened.ids) == len(table)
    assert not reopened.record_sheet(tmp_path / "runs.csv")


@pytest.mark.parametrize(
    "table",
    [
        make_grid(temp=(5, 6, 7), conc=(10, 20, 30, 40)).rename(columns={"temp": "ph", "conc": "enzyme"}),
        make_grid(conc=(10, 20, 30)).rename(columns={"conc": "enzyme"}),
        GRID.rename(columns={"conc": "time"}),
        make_grid(temp=(160, 170, 180, 190)),
        make_grid(temp=(60, 70, 80, 100)),
        make_grid(stirred=("yes", "no")),
    ],
)
def test_campaign_rejects_redesigned_table(table, campaign, tmp_path):
    before = read_labels(tmp_path)
    with pytest.raises(ValueError, match="other experiments"):
        Campaign(save_sheet(tmp_path, table)).hold(["003"])
    assert read_labels(tmp_path) == before


def test_changed_rows_separate_keeps_saved_conditions(campaign, tmp_path):
    Campaign(save_sheet(tmp_path, make_grid(temp=(160, 170, 180, 190))), changed_rows="separate")
    assert list_observations(Campaign(campaign.path)) == EXPECTED
    assert Campaign(save_sheet(tmp_path, GRID)).entries["id"].tolist() == RUNS["id"].tolist()


def test_save_keeps_conditions_of_corrected_row(campaign, tmp_path):
    before = pd.read_csv(campaign.storage.labels.path)["row"][1:].tolist()
    corrected = Campaign(save_sheet(tmp_path, GRID.assign(temp=[65, *GRID["temp"][1:]])))
    assert not corrected.record_sheet(tmp_path / "runs.csv")
    assert list_observations(Campaign(campaign.path)) == [(65, 0.5, 40.5), *EXPECTED[1:]]
    assert pd.read_csv(campaign.storage.labels.path)["row"][1:].tolist() == before


def test_campaign_without_ids_continues_with_more_rows(tmp_path):
    table = pd.concat([GRID, GRID[:1]]).drop(columns="id")
    campaign = Campaign(save_sheet(tmp_path, table), "yield")
    campaign.export(campaign.run_sheet(campaign.predict_rows(["2", "14", "6"])), tmp_path / "runs.csv")
    save_sheet(tmp_path, pd.read_csv(tmp_path / "runs.csv").assign(**{"yield": [1, 2, 3]}), "runs.csv")
    campaign.record_sheet(tmp_path / "runs.csv")
    reopened = Campaign(save_sheet(tmp_path, pd.concat([make_grid(temp=[50]).drop(columns="id"), table])))
    assert not reopened.record_sheet(tmp_path / "runs.csv")
    assert list_observations(reopened) == [(60, 0.5, 1), (60, 0.5, 2), (70, 1.25, 3)]
    assert (len(reopened.ids), reopened.entries["id"].nunique()) == (16, 3)


def test_run_at_other_conditions_trains_model_and_is_never_suggested(campaign, tmp_path):
    campaign.hold(["012"])
    campaign.suggest(1)
    path = save_sheet(tmp_path, GRID[11:].assign(temp=112, **{"yield": 90}), "next.csv")
    undo = campaign.record_sheet(path)
    assert list_observations(Campaign(campaign.path)) == [*EXPECTED, (112, 3, 90)]
    assert campaign.best(1).loc[0, ["id", "temp"]].tolist() == ["012*", "112"]
    assert set(campaign.suggest(99)["id"]) == set(GRID["id"]) - set(RUNS["id"])
    assert not Campaign(campaign.path).record_sheet(path)
    campaign.storage.save(undo)
    assert (len(campaign.ids), campaign.learner.pending) == (12, ["012"])


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        (RUNS.rename(columns={"temp": "ph", "conc": "enzyme"}), "another table"),
        (RUNS.assign(temp=RUNS["temp"] + 100), "which conditions were used"),
        (RUNS[:1].assign(temp="warm"), "001\\* has 'warm'"),
    ],
)
def test_record_sheet_rejects_foreign_conditions(runs, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        Campaign(save_sheet(tmp_path, GRID), "yield").record_sheet(save_sheet(tmp_path, runs, "runs.csv"))
    assert not read_labels(tmp_path)


@pytest.mark.parametrize(("answer", "offset"), [("table", 0), ("run_sheet", 100)])
def test_record_sheet_uses_selected_conditions(answer, offset, tmp_path):
    campaign = Campaign(save_sheet(tmp_path, GRID), "yield")
    campaign.record_sheet(
        save_sheet(tmp_path, RUNS.assign(temp=RUNS["temp"] + 100), "r.csv"), conditions=answer
    )
    assert list_observations(campaign) == [(temp + offset, conc, y) for temp, conc, y in EXPECTED]


@pytest.mark.parametrize(
    ("first", "second", "repeats", "expected"),
    [
        ([4, 44], [44, 44], "replace", [44, 44]),
        ([40, 44, 42], [44, 42, 40], None, [40, 44, 42]),
        ([40, 44, 42], [44, 42, 40], "replicate", [40, 44, 42]),
        ([50], [50, 50], None, [50, 50]),
        ([40, 50], [50], "replicate", [40, 50, 50]),
    ],
)
def test_record_sheet_compares_replicates_as_multisets(first, second, repeats, expected, tmp_path):
    campaign = Campaign(save_sheet(tmp_path, GRID), "yield")
    for values, name in ((first, "a.csv"), (second, "b.csv"), (second[::-1], "b.csv")):
        campaign.record_sheet(save_sheet(tmp_path, pd.DataFrame({"id": "1", "yield": values}), name), repeats)
    assert campaign.entries["value"].tolist() == expected


def test_record_sheet_moves_entry_whose_conditions_were_edited(campaign, tmp_path):
    path = save_sheet(tmp_path, RUNS.assign(temp=[*RUNS["temp"][:-1], 112]), "runs.csv")
    with pytest.raises(Unsettled, match="saved for '011' at other conditions"):
        campaign.record_sheet(path)
    campaign.record_sheet(path, "replace")
    assert list_observations(campaign) == [*EXPECTED[:-1], (112, 1.25, 72)]


def test_renamed_worksheet_and_target_need_one_answer(tmp_path):
    path = start_campaign(tmp_path, {"Old": GRID}, "t.xlsx").path
    save_sheet(tmp_path, {"New": GRID.rename(columns={"yield": "yield (%)"}).assign(mass=None)}, "t.xlsx")
    with pytest.raises(Unsettled) as caught:
        Campaign(path)
    assert caught.value.options == ["yield=yield (%)", "yield=mass", "yield="]
    Campaign(path, renamed=caught.value.options[:1])
    assert Campaign(path).config.goal == {"yield (%)": "max"}
    assert list_observations(Campaign(path, goal={"yield": "max"}, sheet="Old")) == EXPECTED


@pytest.mark.parametrize(("answer", "expected"), [("table", 45), ("saved", 40.5)])
def test_conflict_is_settled_once(answer, expected, campaign, tmp_path):
    save_sheet(tmp_path, GRID.assign(**{"yield": [45, *[None] * 11]}))
    with pytest.raises(Unsettled, match=r"'45.0', but t.csv.labels.csv says 40.5"):
        Campaign(campaign.path)
    Campaign(campaign.path, conflicts=answer)
    assert list_observations(Campaign(campaign.path))[0] == (60, 0.5, expected)


EDITS = {
    "sort": lambda table: table.sort_values(list(table)[2::-1], ascending=False, key=lambda x: x.astype(str)),
    "add a column": lambda table: table.assign(
        notes=[f"note {i}" if i % 3 else "" for i in range(len(table))]
    ),
    "add a row": lambda table: pd.concat([make_grid([55], [2]).assign(id="099"), table]),
    "renumber": lambda table: table.assign(id=table["id"].astype(int) + 1),
    "strip zeros": lambda table: table.assign(id=table["id"].astype(int)),
    "rename a factor": lambda table: table.rename(columns={"temp": "temperature"}),
    "capitalise": lambda table: table.rename(columns={"yield": "Yield"}),
}
FORMATS = st.sampled_from([{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"float_format": "%.3f"}])
EDIT_NAMES = st.lists(st.sampled_from(list(EDITS)), max_size=3, unique=True)


@pytest.mark.slow
@settings(max_examples=25)
@given(EDIT_NAMES, FORMATS, EDIT_NAMES, FORMATS)
def test_ordinary_edits_keep_observations_or_change_nothing(
    tmp_path_factory, table_edits, table_format, run_edits, run_format
):
    path = start_campaign(directory := tmp_path_factory.mktemp("edits")).path
    for table, name, edits, options in (
        (GRID, "t.csv", table_edits, table_format),
        (RUNS, "runs.csv", run_edits, run_format),
    ):
        for edit in sorted(edits, key=list(EDITS).index):
            table = EDITS[edit](table)
        save_sheet(directory, table.infer_objects(), name, **options)
    before = read_labels(directory)
    try:
        for _ in range(2):
            Campaign(path).record_sheet(directory / "runs.csv")
    except Unsettled:
        # The added column may be inferred to be a feature, in which the two files then differ.
        assert "rename a factor" in table_edits + run_edits or "add a column" in {*table_edits} & {*run_edits}
        assert read_labels(directory) == before
    else:
        assert list_observations(Campaign(path)) == EXPECTED


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods", "csv"])
def test_libreoffice_round_trip_keeps_observations(suffix, tmp_path, tmp_path_factory):
    def convert_files(paths, suffix, directory):
        profile = (tmp_path_factory.getbasetemp() / "libreoffice").as_uri()
        options = [f"-env:UserInstallation={profile}", "--headless", "--convert-to", suffix, "--outdir"]
        subprocess.run(["soffice", *options, directory, *paths], check=True, capture_output=True, timeout=300)

    campaign, saved = start_campaign(tmp_path), tmp_path / "saved"
    campaign.export(campaign.run_sheet(campaign.predict_rows(["002"])), tmp_path / "next.csv")
    save_sheet(tmp_path, pd.read_csv(tmp_path / "next.csv", dtype=str).assign(**{"yield": 45}), "next.csv")
    convert_files(tmp_path.glob("*.csv"), suffix, saved)
    if suffix != "csv":
        convert_files([saved / f"t.csv.labels.{suffix}"], "csv", saved)
    (saved / "t.csv.labels.csv").rename(saved / f"t.{suffix}.labels.csv")
    reopened = Campaign(saved / f"t.{suffix}")
    assert not reopened.record_sheet(saved / f"runs.{suffix}")
    reopened.record_sheet(saved / f"next.{suffix}")
    assert list_observations(reopened) == sorted([*EXPECTED, (60, 1.25, 45)])
