"""Migration of labels files. Those in labels_files/ were written by commits 46792b2 and a6a572e."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from fewfit.campaign import Campaign, Unsettled
from sheets import make_small_sheet, run_command, save_sheet

UNMEASURED_SHEET = make_small_sheet(measured=0)
ESCAPED_FILENAME = "my.mixes.csv.yield_(%25).sample_no%2E.labels.csv"
FIVE_ENTRIES = (
    b"id,value,status\n\xc3\xa9 1,0.30000000000000004,measured\n007,-12.5,measured\n'=A1,,failed\n"
    b'"a, b",,pending\nS0,1e-07,measured\n'
)
TRUNCATED_FILENAME = (
    "long.csv.%D0%BF%D1%80%D0%BE%D1%87%D0%BD%D0%BE%D1%81%D1%82%D1%8C_%D0%BD%D0%B0_%D.id.labels.csv"
)
ONE_ENTRY = b"id,value,status\nS01,11.0,measured\n"


def test_migration_reads_all_entries_and_preserves_v1_file(tmp_path):
    sheet = make_small_sheet(measured=0, id=["007", "=A1", "a, b", "é 1", *[f"S{i}" for i in range(20)]])
    path = save_sheet(
        tmp_path, sheet.rename(columns={"id": "Sample No.", "yield": "Yield (%)"}), "my.mixes.csv"
    )
    (v1_path := tmp_path / ESCAPED_FILENAME).write_bytes(FIVE_ENTRIES)
    campaign = Campaign(path, "Yield (%)")
    entries = campaign.entries
    assert list(entries["id"]) == ["é 1", "007", "=A1", "a, b", "S0"]
    assert list(entries["value"].dropna()) == [0.1 + 0.2, -12.5, 1e-7]
    assert list(entries["status"][2:4]) == ["failed", "pending"]
    assert "another experiment" in campaign.notes[0]
    assert not campaign.storage.labels.path.exists()

    campaign.record("S0", None)
    assert Campaign(path).entries.equals(entries[:4])
    assert Campaign(path).notes == []
    assert v1_path.read_bytes() == FIVE_ENTRIES
    v1_path.write_bytes(FIVE_ENTRIES + b"S1,2.0,measured\n")
    assert "has changed since it was carried over" in Campaign(path).notes[0]


def test_migration_asks_once_for_ambiguous_worksheet(tmp_path):
    path = save_sheet(tmp_path, {"A": UNMEASURED_SHEET, "B": UNMEASURED_SHEET}, "plates.xlsx")
    (tmp_path / "plates.xlsx.yield.id.labels.csv").write_bytes(ONE_ENTRY)
    with pytest.raises(Unsettled) as caught:
        Campaign(path, "yield", sheet="B")
    assert (caught.value.choice, caught.value.options) == ("old_labels", ["B", "A"])
    assert Campaign(path, "yield", sheet="B", old_labels="A").entries.empty
    assert [len(Campaign(path, "yield", sheet=name).entries) for name in "AB"] == [1, 0]


def test_migration_infers_worksheet_from_ids(tmp_path):
    path = save_sheet(
        tmp_path,
        {"A": UNMEASURED_SHEET, "B": UNMEASURED_SHEET.assign(id="B" + UNMEASURED_SHEET["id"])},
        "plates.xlsx",
    )
    (tmp_path / "plates.xlsx.yield.id.labels.csv").write_bytes(ONE_ENTRY)
    assert [len(Campaign(path, "yield", sheet=name).entries) for name in "AB"] == [1, 0]


def test_migration_asks_for_column_with_truncated_name(tmp_path):
    names = ["Прочность на сжатие", "Прочность на изгиб"]
    path = save_sheet(
        tmp_path, UNMEASURED_SHEET.drop(columns="yield").assign(**dict.fromkeys(names)), "long.csv"
    )
    (tmp_path / TRUNCATED_FILENAME).write_bytes(ONE_ENTRY)
    with pytest.raises(Unsettled) as caught:
        Campaign(path, names[1])
    assert caught.value.options == names
    Campaign(path, names[1], old_labels=names[0])
    assert [len(Campaign(path, name).entries) for name in names] == [1, 0]


def test_migration_reads_semicolons_and_reports_renamed_column(tmp_path):
    (tmp_path / "t.csv.yield.id.labels.csv").write_text(
        "id;value;status\nS01;1.234;measured\nS02;2,5;measured\n"
    )
    assert list(Campaign(save_sheet(tmp_path, UNMEASURED_SHEET), "yield").entries["value"]) == [1.234, 2.5]
    renamed = Campaign(save_sheet(tmp_path, UNMEASURED_SHEET.rename(columns={"yield": "y"})), "y")
    assert "t.csv.yield.id.labels.csv is not used" in renamed.notes[0]


@pytest.mark.parametrize("options", [[], ["--remember"]])
def test_migration_warns_about_newer_table_on_first_save(options, tmp_path, capsys):
    (v1_path := tmp_path / "t.csv.yield.id.labels.csv").write_bytes(ONE_ENTRY)
    os.utime(v1_path, (0, 0))
    path = save_sheet(tmp_path, UNMEASURED_SHEET.assign(temp=UNMEASURED_SHEET["temp"] + 100))
    runs = save_sheet(tmp_path, pd.DataFrame({"id": ["S05"], "yield": [3]}), "runs.csv")
    stderr = run_command(capsys, "record", path, runs, *(options and [*options, "--target", "yield"])).err
    assert "matched by id alone" in stderr
    assert "t.csv was saved after the last of them" in stderr
    assert f"Is 11 the result of the row with id S01, temp {UNMEASURED_SHEET['temp'][1] + 100}," in stderr


def copy_fixture(version, tmp_path):
    shutil.copytree(Path(__file__).parent / "labels_files" / version, tmp_path, dirs_exist_ok=True)
    return tmp_path / "t.csv"


def test_migration_of_version_1_adds_conditions(tmp_path):
    path = copy_fixture("version_1", tmp_path)
    Campaign(path, ["Yield (%)", "purity"]).storage.save({})
    table = pd.read_csv(path, dtype=str)
    table.assign(**{"Sample No.": [f"N{i}" for i in range(7)]}).to_csv(path, index=False)
    assert sorted(Campaign(path).entries[["id", "result", "text"]].to_numpy().tolist()) == [
        ["N0", "Yield (%)", "0.3"],
        ["N1", "Yield (%)", "failed"],
        ["N2", "Yield (%)", "pending"],
        ["N3", "Yield (%)", "-12.5"],
        ["N4", "purity", "1e-07"],
    ]


def test_migration_of_version_2_keeps_every_field(tmp_path):
    campaign = Campaign(copy_fixture("version_2", tmp_path))
    before = pd.read_csv(campaign.storage.labels.path, dtype=str).drop(columns="version")
    campaign.storage.save({})
    after = pd.read_csv(campaign.storage.labels.path, dtype=str)
    pd.testing.assert_frame_equal(after[before.columns][1:], before[1:])
    assert set(after["version"]) == {"3"}
    reopened = Campaign(campaign.path)
    assert reopened.config.goal == {"Yield (%)": "max", "purity": (0.9, None)}
    assert reopened.config.bounds == {"Yield (%)": (0, 100)}
    assert reopened.storage.batch_ids == ["007", "=A1", "a, b"]
