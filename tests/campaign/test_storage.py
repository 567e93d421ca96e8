"""The labels file and the observation store."""

import csv
import subprocess
import sys
import time
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fewfit import _files
from fewfit.campaign import Campaign, Entry, Unsettled
from fewfit.campaign.labels_file import EntryKey, LabelRecord, LabelsFile
from fewfit.observations import Censoring, Observation
from sheets import make_small_sheet, save_sheet

UNMEASURED_SHEET = make_small_sheet(measured=0)


@pytest.fixture
def campaign(tmp_path):
    """A campaign with six observations in its labels file."""
    campaign = Campaign(save_sheet(tmp_path, UNMEASURED_SHEET), "yield")
    campaign.storage.save(
        {campaign.storage.make_key(f"S0{i}"): Entry(Observation(1.234 * (i + 1))) for i in range(6)}
    )
    return campaign


def read_entry_texts(*arguments, **options):
    entries = Campaign(*arguments, **options).entries
    return dict(zip(entries["id"], entries["text"], strict=True))


def test_labels_file_reads_version_2(tmp_path):
    (tmp_path / "t.csv.labels.csv").write_text(
        "sheet,id_column,id,result_column,value,status,replicate,shown_in,batch,time,row,version\n"
        ',,,,,choices,,,,,"{""target"": [""yield""], ""ignore"": [""conc""]}",2\n'
        ",id,S01,yield,<0.5,measured,2,,1,2026-03-02T09:00:00Z,{},2\n"
        ",id,S01,yield,0.7,measured,1,,1,2026-03-01T09:00:00Z,{},2\n"
        ",id,S02,yield,,pending,1,,1,2026-03-03T09:00:00Z,{},2\n"
    )
    campaign = Campaign(save_sheet(tmp_path, UNMEASURED_SHEET))
    assert campaign.entries["text"].tolist() == ["0.7", "<0.5", "pending"]
    assert campaign.storage.batch_ids == ["S01", "S02"]
    assert list(campaign.features.descriptions) == ["temp"]


@given(
    st.dictionaries(
        st.text("='+-@\",;|\té 0aN\n", min_size=1, max_size=5).map(str.strip).filter(bool),
        st.builds(Observation, st.floats(-1e80, 1e80), st.sampled_from(Censoring)),
        min_size=1,
        max_size=4,
    )
)
@example({";\n0": Observation(0.0)})
@example({",\n0\n1": Observation(0.0), 'a, "b': Observation(1.0), "status": Observation(2.0)})
def test_labels_file_round_trips_any_id_and_value(tmp_path_factory, observations):
    labels = LabelsFile(table := tmp_path_factory.mktemp("j") / "t.csv")
    labels.records = [
        LabelRecord(EntryKey("", name, name), Entry(observation), "id", saved_conditions={name: name})
        for name, observation in observations.items()
    ]
    labels.write()
    assert [replace(record, fields={}) for record in LabelsFile(table).records] == labels.records


def test_storage_separates_worksheets_and_long_column_names(tmp_path):
    first, second = "Прочность на сжатие", "Прочность на изгиб"
    sheet = UNMEASURED_SHEET.rename(columns={"yield": first}).assign(**{second: None})
    path = save_sheet(tmp_path, {"A": sheet, "B": sheet}, "t.xlsx")
    cases = [("A", first), ("A", second), ("B", first)]
    for value, (name, result) in enumerate(cases):
        assert read_entry_texts(path, result, sheet=name) == {}
        Campaign(path, result, sheet=name).record("S00", value)
    assert [read_entry_texts(path, result, sheet=name) for name, result in cases] == [
        {"S00": v} for v in "012"
    ]


def test_config_uses_saved_options_unless_overridden(tmp_path):
    path = save_sheet(tmp_path, dict.fromkeys("AB", make_small_sheet(purity=[None])), "t.xlsx")
    goal = {"yield": "max", "purity": (0.9, None)}
    Campaign(path, goal=goal, bounds={"yield": (0, 100)}, ignore=["conc"], sheet="B").record(
        "S20", 5, "yield"
    )
    Campaign(path, "purity").record("S20", 0.95)
    reopened = Campaign(path)
    assert (reopened.config.worksheet, reopened.config.goal, reopened.config.bounds) == (
        "B",
        goal,
        {"yield": (0, 100)},
    )
    assert list(reopened.features.descriptions) == ["temp"]
    assert list(Campaign(path, features=["conc"]).features.descriptions) == ["conc"]
    assert Campaign(path, "purity").config.goal == {}
    assert Campaign(path, "yield", sheet="A").config.bounds == {}
    with pytest.raises(Unsettled, match="worksheets"):
        Campaign(path, "yield", remembered=False)


@pytest.mark.parametrize(
    "change",
    [
        lambda sheet: sheet.assign(conc=sheet["conc"].mask(sheet.index == 2, 9.5)),
        lambda sheet: sheet.assign(stirred=["yes", "no"] * 12),
        lambda sheet: sheet.assign(temp=sheet["temp"].map("{:.2f}".format)),
        lambda sheet: sheet.rename(columns={"id": "Sample", "temp": "Temp"})[::-1],
    ],
)
def test_storage_matches_rows_after_small_table_edits(change, campaign, tmp_path):
    assert len(read_entry_texts(save_sheet(tmp_path, change(UNMEASURED_SHEET)), "yield")) == 6


def test_match_rows_ignores_date_notation(tmp_path):
    days = pd.date_range("2026-01-01", periods=24)
    campaign = Campaign(save_sheet(tmp_path, UNMEASURED_SHEET.assign(day=days.strftime("%Y-%m-%d"))), "yield")
    campaign.storage.save({campaign.storage.make_key(f"S0{i}"): Entry(Observation(i)) for i in range(6)})
    assert Campaign(save_sheet(tmp_path, UNMEASURED_SHEET.assign(day=days.strftime("%d.%m.%Y")))).notes == []


@pytest.mark.parametrize(
    "change",
    [
        lambda sheet: sheet.assign(temp=sheet["temp"] + 100, conc=sheet["conc"] + 1),
        lambda sheet: sheet.assign(temp=sheet["temp"] + 273),
    ],
)
def test_match_rows_rejects_reassigned_ids(change, campaign, tmp_path):
    with pytest.raises(Unsettled, match="different in the table") as caught:
        Campaign(save_sheet(tmp_path, change(UNMEASURED_SHEET)), "yield")
    Campaign(campaign.path, "yield", **{caught.value.choice: caught.value.options[0]})
    assert len(read_entry_texts(campaign.path)) == 6


def test_labels_file_preserves_values_and_user_columns_after_spreadsheet_save(campaign):
    file = campaign.storage.labels.path
    lines = pd.read_csv(file, dtype=str).replace({"2.468": "2,468"})
    lines.assign(who=lines["id"] + " by me").to_csv(file, sep=";", index=False)
    Campaign(campaign.path).record("S01", 7)
    assert list(read_entry_texts(campaign.path).values())[:3] == ["1.234", "7", "3.702"]
    assert pd.read_csv(file).set_index("id")["who"]["S01"] == "S01 by me"


def test_storage_reports_unmatched_records_and_unused_files(campaign, tmp_path):
    renamed = save_sheet(tmp_path, UNMEASURED_SHEET.rename(columns={"yield": "output"}))
    assert (
        "6 entries for 'yield', which the table lacks"
        in Campaign(renamed, "output", renamed="yield=").notes[0]
    )
    (tmp_path / "t.csv.labels (conflicted copy).csv").write_bytes(campaign.storage.labels.path.read_bytes())
    assert "conflict copy" in Campaign(renamed, "output").notes[1]
    notes = Campaign(renamed.rename(tmp_path / "u.csv"), "output").notes
    assert any("t.csv.labels.csv belongs to no table" in note for note in notes)


@pytest.mark.parametrize(
    "arguments",
    [
        (Observation(3.0), "failed"),
        (None, "measured"),
        (Observation(1), "done"),
        (Observation(float("nan")),),
        (Observation(1, "~"),),
    ],
)
def test_record_rejects_invalid_entry(arguments, campaign):
    with pytest.raises(ValueError, match="must be"):
        campaign.record("S10", Entry(*arguments))
    assert len(read_entry_texts(campaign.path)) == 6


@pytest.mark.parametrize(
    ("header", "earlier", "text", "expected"),
    [
        ("yield (%)", "40", "52.1 %", 52.1),
        ("yield", "40%", "52.1 %", 0.521),
        ("yield", "40 MPa", "52,1", 52.1),
        ("yield", "40", "52.1 %", "bare number"),
        ("yield", "40%", "52.1", "in %"),
        ("yield", "40", ".", "not a result"),
        ("yield", "40", "1,234", "could be 1.234 or 1234"),
    ],
)
def test_parse_entry_uses_unit_of_earlier_observations(header, earlier, text, expected, tmp_path):
    campaign = Campaign(save_sheet(tmp_path, UNMEASURED_SHEET.rename(columns={"yield": header})), header)
    campaign.record("S00", earlier)
    storage = Campaign(campaign.path).storage
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            storage.parse_entry(storage.make_key("S01"), text)
    else:
        assert storage.parse_entry(storage.make_key("S01"), text).value == expected


@pytest.mark.parametrize(
    ("value", "message"), [(-1, "below the bound of 0"), (">101", "above the bound of 100")]
)
def test_record_rejects_value_outside_bounds(value, message, campaign):
    with pytest.raises(ValueError, match=f"'S10', in row 12, is {message} for 'yield'"):
        Campaign(campaign.path, bounds=(0, 100)).record("S10", value)
    assert len(read_entry_texts(campaign.path)) == 6


def test_batch_persists_until_completed_or_dismissed(campaign):
    campaign.hold(["S10", "S11", "S12"])
    undo = campaign.storage.save({campaign.storage.make_key("S10"): Entry(Observation(5))})
    assert list(Campaign(campaign.path).next_batch()["id"]) == ["S10", "S11", "S12"]
    campaign.dismiss(["S11"])
    campaign.record("S12", "failed")
    assert campaign.storage.batch_ids == []
    campaign.storage.save(undo)
    assert campaign.storage.batch_ids == ["S10", "S12"]
    assert campaign.learner.pending == ["S10"]


def test_error_trend_equals_earlier_estimates(tmp_path):
    campaign = Campaign(save_sheet(tmp_path, make_small_sheet(measured=6)), "yield")
    truth, expected = make_small_sheet(24, 24), {}
    for count, row in enumerate([20, 9, 15, None], 6):
        expected[count] = campaign.errors["yield"]
        if row:
            campaign.record(truth["id"][row], truth["yield"][row] + row % 3)
    assert Campaign(campaign.path).error_trend() == pytest.approx(expected)


WRITER_SCRIPT = """import sys
from fewfit.campaign import Campaign
campaign = Campaign(sys.argv[1], "yield")
for row in range(int(sys.argv[2]), 400, 2)[: int(sys.argv[3])]:
    campaign.record(f"S{row:02}", row)
    print(row, flush=True)"""


@pytest.mark.slow
def test_save_loses_no_entry_when_concurrent_writer_is_killed(tmp_path):
    path = save_sheet(tmp_path, make_small_sheet(400, 0))
    killed, other = (
        subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, path, first, count], stdout=subprocess.PIPE)
        for first, count in (("0", "200"), ("1", "12"))
    )
    confirmed = [killed.stdout.readline() for _ in range(8)]
    time.sleep(0.01)
    killed.kill()
    confirmed += killed.communicate()[0].split() + other.communicate()[0].split()
    assert other.returncode == 0
    assert {str(int(row)) for row in confirmed} <= set(read_entry_texts(path).values())


def test_save_failure_changes_nothing_and_allows_retry(campaign, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(_files.Path, "replace", raise_permission_error)
        patch.setattr(_files, "RETRY_DELAYS", (0,))
        with pytest.raises(PermissionError, match="close it there"):
            campaign.record("S10", 5)
    assert len(campaign.entries) == len(read_entry_texts(campaign.path)) == 6
    campaign.record("S10", 5)
    assert read_entry_texts(campaign.path)["S10"] == "5"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({4: "1..5"}, "row 3"),
        ({11: "4"}, "version 4"),
        ({15: "curve"}, "kind of value"),
        ({10: "[]"}, "JSON object"),
    ],
)
def test_save_rejects_corrupt_labels_file(cells, message, campaign):
    rows = list(csv.reader(campaign.storage.labels.path.read_text("utf-8-sig").splitlines()))
    rows[2] = [cells.get(index, cell) for index, cell in enumerate(rows[2])]
    pd.DataFrame(rows).to_csv(campaign.storage.labels.path, header=False, index=False)
    before = campaign.storage.labels.path.read_bytes()
    with pytest.raises(ValueError, match=message):
        campaign.record("S10", 2)
    assert campaign.storage.labels.path.read_bytes() == before


def test_labels_file_rejects_duplicate_line(campaign):
    path = campaign.storage.labels.path
    path.write_bytes(path.read_bytes() + path.read_bytes().splitlines()[-1])
    with pytest.raises(ValueError, match="Duplicate id 'S05'"):
        Campaign(campaign.path)


def test_save_on_full_disk_changes_nothing(campaign, monkeypatch, tmp_path):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(_files.os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        campaign.record("S00", 5)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert campaign.entries["text"][0] == "1.234"
