"""Incremental synchronisation of a campaign's learner."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from fewfit.campaign import Campaign
from sheets import make_small_sheet, save_sheet

SHEET = make_small_sheet(20, 0, purity=[None])
INITIAL_IDS, EDITED_IDS = ["S01", "S08", "S15"], ["S00", "S04", "S09", "S12", "S19"]
TEXTS = st.sampled_from(["12.5", "31", "47.25", "<5", ">60", "failed", "pending", None])
EDITS = st.tuples(st.sampled_from(EDITED_IDS), TEXTS, st.sampled_from(["yield", "purity"]), st.booleans())


def open_campaign(directory, goal, sheet=SHEET):
    campaign = Campaign(save_sheet(directory, sheet), list(goal), goal=goal, features=["temp", "conc"])
    for value, id in enumerate(INITIAL_IDS):
        for target in goal:
            campaign.record(id, 10 + 7 * value, target)
    return campaign


def assert_equal_campaigns(actual, expected):
    for group in ("labelled", "skipped", "pending"):
        assert getattr(actual.learner, group) == getattr(expected.learner, group)
    assert_frame_equal(actual.learner.cross_validate(), expected.learner.cross_validate(), check_exact=True)
    assert_frame_equal(actual.suggest(3), expected.suggest(3), check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("goal", [{"yield": "max"}, {"yield": "max", "purity": "min"}])
@settings(max_examples=12)
@given(st.lists(EDITS, min_size=3, max_size=8))
def test_incremental_sync_equals_fresh_campaign(tmp_path_factory, goal, edits):
    campaign = open_campaign(tmp_path_factory.mktemp("sync"), goal)
    for id, text, target, replicate in edits:
        campaign.suggest(1)  # fills the learner's caches
        campaign.record(id, text, target if target in goal else "yield", replicate)
    assert_equal_campaigns(campaign, Campaign(campaign.path))


def test_results_are_independent_of_entry_and_row_order(tmp_path_factory):
    edits, campaigns = list(zip(EDITED_IDS, ["20", "failed", "<5", "pending", "33"], strict=True)), []
    for step in (1, -1):
        campaigns.append(open_campaign(tmp_path_factory.mktemp("order"), {"yield": "max"}, SHEET[::step]))
        for id, text in edits[::step]:
            campaigns[-1].record(id, text)
            campaigns[-1].suggest(1)
    assert_equal_campaigns(*campaigns)


@pytest.mark.parametrize(
    ("id", "text", "expected"), [("S19", "5", ["S19"]), ("S09", "5", ["S09", "S15"]), ("S00", "pending", [])]
)
def test_sync_tells_only_rows_from_first_change(id, text, expected, tmp_path, monkeypatch):
    campaign, actual = open_campaign(tmp_path, {"yield": "max"}), []
    monkeypatch.setattr(campaign.learner, "tell", lambda ids, *_, **__: actual.extend(ids))
    campaign.record(id, text)
    campaign.model.sync_learner(campaign.storage.entries)
    assert actual == expected


def test_sync_discards_direct_changes_to_learner(tmp_path):
    campaign = open_campaign(tmp_path, {"yield": "max"})
    campaign.learner.ask(2)
    campaign.learner.release("S08")
    campaign.record("S19", 5)
    assert_equal_campaigns(campaign, Campaign(campaign.path))
