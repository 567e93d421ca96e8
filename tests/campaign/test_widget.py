"""The labelling widget's controls, called without a browser."""

from pathlib import Path

import pandas as pd
import pytest
import xlsxwriter

from fewfit.campaign import Campaign
from fewfit.widgets import Labeller
from sheets import make_small_sheet, save_sheet


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_sheet(tmp_path, make_small_sheet())
    return tmp_path


def get_grid(widget):
    return widget.results_grid if widget.current_page == "All results" else widget.batch_grid


def get_inputs(widget):
    """Return the state of each displayed row's first input, by id."""
    return {row["id"]: row["inputs"][0] for row in get_grid(widget).table["rows"]}


def send_action(widget, action, id, text="", replicate=1):
    get_grid(widget).handle_message(
        {"action": action, "id": id, "replicate": replicate, "target": "yield", "text": text}
    )


def load_entries(path="t.csv", **options):
    records = Campaign(path, **options).storage.records
    return {key.id: str(row.entry) for key, row in records.items() if row.entry.status != "pending"}


def upload_table(widget, table, name="t.csv"):
    widget.setup.upload.listener(name, table.to_csv(index=False).encode())


def select_target(widget, target):
    widget.setup.columns_form.targets.children[-1].column.value = target
    widget.setup.columns_form.apply_button.click()


@pytest.fixture
def started_widget(directory):
    """A widget with one entry in its batch of four, and the batch's ids."""
    widget = Labeller("t.csv", "yield", 4)
    ids = list(get_inputs(widget))
    assert [path.name for path in directory.iterdir()] == ["t.csv"]  # opening a table writes nothing
    send_action(widget, "enter", ids[0], "12,5")
    assert load_entries() == {ids[0]: "12.5"}
    return widget, ids


def test_batch_persists_until_dismissed(started_widget):
    widget, ids = started_widget
    assert sorted(get_inputs(Labeller("t.csv"))) == list(Campaign("t.csv").next_batch(8)["id"]) == sorted(ids)
    send_action(widget, "dismiss", ids[1])
    widget.next_button.click()
    assert len(get_inputs(widget)) == 7
    assert "beside 2 still waiting" in widget.status
    widget.dismiss_button.click()
    assert "Dismissed 6 rows" in widget.status
    assert get_inputs(widget) == {}
    assert load_entries() == {ids[0]: "12.5"}
    widget.undo_button.click()
    assert len(widget.controller.pending_ids) == len(Campaign("t.csv").storage.batch_ids) == 6


def test_proposal_follows_batch_size_and_can_be_dismissed():
    widget = Labeller("t.csv", "yield", 4)
    widget.batch_size.value = 6
    assert len(get_inputs(widget)) == 6
    assert widget.next_button.disabled
    widget.dismiss_button.click()
    assert get_inputs(widget) == {}
    assert not widget.next_button.disabled
    assert Campaign("t.csv").storage.batch_ids == []


def test_undo_skips_actions_without_effect(started_widget):
    widget, ids = started_widget
    send_action(widget, "fail", ids[1])
    send_action(widget, "fail", ids[1])
    send_action(widget, "fail", ids[0])
    send_action(widget, "enter", ids[0], "12.50")
    widget.undo_button.click()
    assert widget.status == f"Undid the failure of {ids[1]}."
    assert load_entries() == {ids[0]: "12.5"}
    widget.undo_button.click()
    assert load_entries() == {}
    assert widget.undo_button.disabled
    assert list(get_inputs(widget)) == ids


def test_typed_pending_holds_untried_row(started_widget):
    widget, ids = started_widget
    id = next(id for id in widget.campaign.ids[10:] if id not in ids)
    send_action(widget, "enter", id, "pending")
    assert widget.status == f"{id} is held: its yield is pending."
    assert id in Campaign("t.csv").storage.batch_ids


def test_failed_button_does_not_misreport_measured_row(started_widget):
    widget, ids = started_widget
    send_action(widget, "fail", ids[0])
    assert "is unchanged" in widget.status
    assert load_entries() == {ids[0]: "12.5"}


def test_cleared_entry_becomes_pending(started_widget):
    widget, ids = started_widget
    send_action(widget, "enter", ids[0], ".")
    assert load_entries() == {ids[0]: "12.5"}
    assert get_inputs(widget)[ids[0]]["error"]
    widget.next_button.click()
    assert widget.status.startswith(f"'.' is not saved for {ids[0]}")
    send_action(widget, "enter", ids[0], "")
    assert load_entries() == {}
    assert widget.controller.pending_ids == ids
    assert not get_inputs(widget)[ids[0]]["error"]


def test_input_is_retained_after_write_error(started_widget, monkeypatch):
    widget, ids = started_widget

    def raise_permission_error(*_):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr("fewfit._files.RETRY_DELAYS", ())
        patch.setattr(Path, "replace", raise_permission_error)
        send_action(widget, "enter", ids[1], "7")
    widget.setup.columns_form.apply_button.click()
    assert get_inputs(widget)[ids[1]]["text"] == "7"
    assert "another program" in get_inputs(widget)[ids[1]]["error"]
    send_action(widget, "enter", ids[1], "7")
    assert load_entries()[ids[1]] == "7"
    assert not get_inputs(widget)[ids[1]]["error"]


def test_concurrent_widgets_detect_conflicts(started_widget):
    first_widget, ids = started_widget
    second_widget = Labeller("t.csv")
    send_action(first_widget, "enter", ids[1], "1")
    send_action(second_widget, "enter", ids[1], "2")
    assert "was set to 1 elsewhere" in second_widget.status
    assert get_inputs(second_widget)[ids[1]]["text"] == "2"
    send_action(second_widget, "enter", ids[1], "2")
    first_widget.undo_button.click()
    assert first_widget.status.startswith("Did not undo")
    assert load_entries()[ids[1]] == "2"


def test_concurrent_proposal_adds_no_replicates():
    first_widget, second_widget = Labeller("t.csv", "yield"), Labeller("t.csv", "yield")
    first_id = next(iter(get_inputs(first_widget)))
    send_action(first_widget, "enter", first_id, "1")
    send_action(second_widget, "enter", first_id, "2")
    assert "was set to 1 elsewhere" in second_widget.status
    assert load_entries() == {first_id: "1"}
    assert len(second_widget.batch_grid.table["rows"]) == 8
    assert len(second_widget.controller.pending_ids) == 7


def test_results_grid_searches_and_paginates(directory):
    save_sheet(directory, make_small_sheet(130, 60, solvent=["THF", "water"]))
    widget = Labeller("t.csv", "yield")
    widget.tabs["All results"].click()
    assert len(get_inputs(widget)) == 50
    assert widget.results_grid.table["hidden_count"] == 10
    widget.results_grid.handle_message({"action": "more"})
    assert len(get_inputs(widget)) == 60
    widget.query.value = "S12"
    assert list(get_inputs(widget))[:2] == ["S12", "S120"]
    send_action(widget, "fail", "S121")
    widget.query.value = "WATER fail"
    assert list(get_inputs(widget)) == ["S121"]


def test_form_options_override_cell_arguments(directory):
    save_sheet(directory, make_small_sheet(cost=[3, 1, 4], hood=[1, 2]))
    widget = Labeller("t.csv", "yield", ignore=[])
    form = widget.setup.columns_form
    form.targets.children[1].column.value = "cost"
    target, cost, _ = form.targets.children
    target.goal_kind.value, target.goal_value.value, target.bounds[0].value = "match", "40,5", "0"
    cost.goal_kind.value = "within"
    form.apply_button.click()
    assert widget.status == "The goal for 'cost' needs a value."
    cost.goal_range[1].value, form.features.value = "3", ["temp", "conc"]
    form.apply_button.click()
    widget.setup.columns_form.apply_button.click()  # the options round-trip through the form
    for reopened in (Labeller(), Labeller("t.csv", "yield", ignore=[])):
        campaign = reopened.campaign
        assert campaign.config.goal == {"yield": 40.5, "cost": (None, 3)}
        assert campaign.config.bounds == {"yield": (0, None)}
        assert campaign.features.exclusion_reasons == {"hood": "as asked"}


def test_ambiguities_prompt_once_each(directory):
    save_sheet(directory, make_small_sheet(made=["01/02/2026", "03/02/2026"], rate=[*range(23), "broken"]))
    widget, labels = Labeller("t.csv", "yield"), []
    while widget.prompt_buttons:
        assert "=" not in widget.status
        assert widget.tabs["Batch"].disabled
        labels.append(list(widget.prompt_buttons)[-1])
        widget.prompt_buttons[labels[-1]].click()
    assert sorted(labels) == ["Leave out rate", "Month first"]
    dates = Labeller("t.csv").campaign.features.X["made"]
    assert set(dates.dt.month) == {1, 3}


def test_worksheets_have_separate_entries(directory):
    save_sheet(
        directory,
        {
            "Stock": make_small_sheet(40).drop(columns="yield"),
            "A": make_small_sheet(),
            "B": make_small_sheet(),
        },
        "t.xlsx",
    )
    widget = Labeller("t.xlsx", "yield")
    assert widget.setup.columns_form.sheet.options == ("Stock", "A", "B")
    widget.prompt_buttons["Worksheet B"].click()
    send_action(widget, "enter", "S20", "5")
    widget.setup.columns_form.sheet.value = "A"
    select_target(widget, "yield")
    assert load_entries("t.xlsx", sheet="A") == {}
    assert load_entries("t.xlsx", sheet="B") == {"S20": "5"}
    widget.setup.columns_form.sheet.value = "B"
    assert widget.current_page == "Batch"
    assert Labeller().campaign.config.worksheet == "B"


def test_percent_format_applies_to_inputs_and_plots():
    with xlsxwriter.Workbook("p.xlsx") as book:
        sheet, table = book.add_worksheet(), make_small_sheet()
        sheet.write_row(0, 0, table.columns)
        for column, name in enumerate(table.columns[:3]):
            sheet.write_column(1, column, table[name].tolist())
        sheet.write_column(1, 3, table["yield"][:10] / 100, book.add_format({"num_format": "0.0%"}))
    widget = Labeller("p.xlsx", "yield", goal="max")
    id = next(iter(get_inputs(widget)))
    assert "% (" in widget.batch_grid.table["rows"][0]["cells"][2]
    send_action(widget, "enter", id, "37.4")
    assert "in %" in get_inputs(widget)[id]["error"]
    send_action(widget, "enter", id, "37.4%")
    assert get_inputs(widget)[id]["text"] == "37.4%"
    assert widget.campaign.learner.pool.y.min() < 1
    widget.tabs["Progress"].click()
    assert widget.chart.tiles[0].tables["rows"]["value"].iloc[-1] == pytest.approx(37.4)


def test_reuploaded_table_without_ids_continues_campaign(directory):
    table = make_small_sheet(27).drop(columns="id")
    save_sheet(directory, table[:24])
    widget = Labeller("t.csv", "yield")
    send_action(widget, "enter", widget.campaign.ids[20], "3")
    send_action(widget, "enter", widget.campaign.ids[21], "typo")
    upload_table(widget, table[::-1])
    assert "The campaign goes on" in widget.status
    assert len(widget.campaign.ids) == 27
    assert load_entries() == {widget.campaign.ids[6]: "3"}
    assert "typo" not in [state["text"] for state in get_inputs(widget).values()]  # its id is another row's


def test_renamed_worksheet_continues_campaign(directory):
    save_sheet(directory, {"A": make_small_sheet()}, "t.xlsx")
    send_action(widget := Labeller("t.xlsx", "yield"), "enter", "S20", "5")
    path = save_sheet(directory, {"B": make_small_sheet()}, "new.xlsx")
    widget.setup.upload.listener("t.xlsx", path.read_bytes())
    assert "The campaign goes on" in widget.status
    assert load_entries("t.xlsx") == {"S20": "5"}


@pytest.mark.parametrize("options", [{}, {"goal": "max"}, {"goal": {"yield": "max"}}])
@pytest.mark.parametrize(("old", "new"), [("yield", "yield (g)"), ("conc", "molarity")])
def test_renamed_column_continues_after_one_prompt(directory, old, new, options):
    send_action(widget := Labeller("t.csv", "yield", **options), "enter", "S20", "5")
    upload_table(widget, make_small_sheet().rename(columns={old: new}))
    widget.prompt_buttons[f"{old} is now {new}"].click()
    assert widget.current_page == "Batch"
    assert load_entries() == {"S20": "5"}
    assert Labeller().current_page == "Batch"


@pytest.mark.parametrize(
    ("label", "expected"), [("Use the table's value", 21.5), ("Use the saved value", 12.5)]
)
def test_conflicting_table_value_prompts_for_either(started_widget, label, expected):
    widget, ids = started_widget
    table = make_small_sheet()
    table.loc[table["id"] == ids[0], "yield"] = 21.5
    upload_table(widget, table)
    widget.prompt_buttons[label].click()
    for campaign in (widget.campaign, Labeller().campaign):
        assert campaign.entries.set_index("id")["value"][ids[0]] == expected


def test_run_at_other_conditions_is_searchable_and_undoable(started_widget):
    widget, ids = started_widget
    widget.query.value = "S"
    runs = widget.campaign.predict_rows(ids[1:]).assign(**{"yield": [1, 2, 3]})
    runs.loc[0, "temp"] = "112"
    widget.run_sheet_upload.listener("runs.csv", runs.to_csv(index=False).encode())
    widget.tabs["All results"].click()
    widget.query.value = "112"
    assert [state["text"] for state in get_inputs(widget).values()] == ["1"]
    widget.undo_button.click()
    assert get_inputs(widget) == {}
    widget.tabs["Batch"].click()
    assert sorted(widget.controller.pending_ids) == sorted(ids[1:])


def test_edited_run_sheet_is_backed_up_before_download(started_widget, directory):
    widget, _ = started_widget
    widget.file_format.value = "csv"
    widget.run_sheet_button.click()
    path = directory / "t.csv.run_sheet.csv"
    pd.read_csv(path).assign(notes="cloudy").to_csv(path, index=False)
    widget.run_sheet_button.click()
    widget.prompt_buttons["Keep it under a new name"].click()
    assert "kept as t.csv.run_sheet (1).csv" in widget.status
    assert "cloudy" in (directory / "t.csv.run_sheet (1).csv").read_text()


def test_counts_include_partly_measured_rows(directory):
    save_sheet(directory, make_small_sheet().assign(purity=lambda table: table["yield"]))
    widget = Labeller("t.csv", ["yield", "purity"], 6)
    ids = list(get_inputs(widget))
    send_action(widget, "enter", ids[0], "1")
    send_action(widget, "fail", ids[0])
    assert widget.status == f"Saved failed as the purity of {ids[0]}."
    send_action(widget, "enter", ids[1], "2")
    reopened = Labeller("t.csv")
    assert "5 rows waiting" in reopened.status
    assert "12 measured, 1 failed, 5 pending" in reopened.batch_summary.value


@pytest.mark.parametrize(("kind", "objective"), [("max", "max"), ("match", 0)])
def test_objective_with_threshold_round_trips_through_form(kind, objective):
    widget = Labeller("t.csv", "yield")
    target = widget.setup.columns_form.targets.children[0]
    target.goal_kind.value, target.goal_value.value, target.goal_range[0].value = kind, "0", "1.2"
    widget.setup.columns_form.apply_button.click()
    Labeller().setup.columns_form.apply_button.click()
    assert Labeller().campaign.config.goal == {"yield": (objective, 1.2, None)}


def test_shared_factor_has_one_level_in_each_batch(directory):
    def count_levels(ids):
        return widget.campaign.storage.get_rows(ids)["hood"].nunique()

    save_sheet(directory, make_small_sheet(40, hood=["A", "B", "C"]))
    widget = Labeller("t.csv", "yield", 5)
    assert count_levels(widget.controller.batch_ids) > 1
    widget.shared_factors.value = ["hood"]
    assert count_levels(widget.controller.batch_ids) == 1
    widget.keep_button.click()
    widget.next_button.click()
    assert count_levels(widget.controller.batch_ids[5:]) == 1
    assert Labeller("t.csv", shared="Hood").shared_factors.value == ["hood"]
    assert "'hod'" in Labeller("t.csv", shared="hod").status


@pytest.mark.parametrize(
    ("label", "expected_name", "keeps_entries", "is_upload"),
    [
        ("They are the same experiments", "t.csv", True, True),
        ("Go back to the earlier file", "t.csv", True, False),
        ("Start a separate campaign", "t (upload 1).csv", False, True),
    ],
)
def test_conflicting_upload_offers_recovery_actions(
    started_widget, directory, label, expected_name, keeps_entries, is_upload
):
    widget, ids = started_widget
    upload_table(widget, make_small_sheet().eval("temp = temp + 100").eval("conc = conc + 100"))
    assert "are different in the table" in widget.status
    assert widget.campaign is None
    widget.prompt_buttons[label].click()
    if not keeps_entries:
        select_target(widget, "yield")
    assert widget.campaign.path.name == expected_name
    assert (ids[0] in load_entries(expected_name)) == keeps_entries
    assert (widget.campaign.features.X["temp"].min() > 100) == is_upload
    tables = [pd.read_csv(path) for path in directory.glob("t*.csv") if "labels" not in path.name]
    assert sorted(table["temp"].min() > 100 for table in tables) == [False, True]


def test_invalid_upload_changes_no_file(started_widget, directory):
    widget, _ = started_widget
    before = {path: path.read_bytes() for path in directory.iterdir()}
    for name, content in [("t.csv", b""), ("t.csv", b"PK\x03\x04 broken"), ("t.csv.labels.csv", b"a,b\n1,2")]:
        widget.setup.upload.listener(name, content)
        assert widget.error
        assert widget.campaign
    assert {path: path.read_bytes() for path in directory.iterdir()} == before


def test_factor_sheet_fills_factors_form():
    widget = Labeller()
    upload_table(
        widget, pd.DataFrame({"factor": ["a", "b"], "low": 0, "high": 100, "step": 10}), "factors.csv"
    )
    form = widget.setup.factors_form
    form.targets.value, form.mixture.value, form.exclude.value = "yield", "a | b", "a > 80"
    form.create_button.click()
    assert list(widget.campaign.features.X["a"]) == list(range(0, 90, 10))
    form.create_button.click()
    assert "is not overwritten" in widget.status


def test_conflicting_run_sheet_prompts_for_replicates(started_widget):
    widget, ids = started_widget
    widget.run_sheet_upload.listener("runs.csv", f"id,yield\n{ids[0]},13\n{ids[1]},20\n".encode())
    assert load_entries() == {ids[0]: "12.5"}
    widget.prompt_buttons["Add as replicates"].click()
    texts = [row["inputs"][0]["text"] for row in widget.batch_grid.table["rows"]]
    assert texts == ["12.5", "13", "20", "", ""]


def test_open_errors_appear_in_status():
    widget = Labeller("absent.csv")
    assert "There is no file" in widget.status
    assert widget.current_page == "Table"
    widget = Labeller("t.csv", "yeild")
    assert "'yield'" in widget.status
    assert widget.current_page == "Columns and goals"
    select_target(widget, "id")
    assert "is not a result" in widget.status
    widget.setup.columns_form.targets.children[0].column.value = "yield"
    widget.setup.columns_form.apply_button.click()
    assert widget.current_page == "Batch"


def test_next_batch_rereads_modified_table(started_widget, directory):
    widget, _ = started_widget
    save_sheet(directory, make_small_sheet(), after="S24,50,2.5,\n")
    widget.next_button.click()
    assert len(widget.campaign.ids) == 25
    assert "beside 3 still waiting" in widget.status
