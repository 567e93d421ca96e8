"""A goal or bound keeps the unit in which it was typed."""

import pytest

from fewfit.campaign import Campaign
from sheets import make_small_sheet, save_sheet


@pytest.fixture
def write_table(tmp_path):
    def write(*cells):
        return save_sheet(tmp_path, make_small_sheet(measured=len(cells), **{"yield": cells or [""]}))

    return write


@pytest.mark.parametrize("limit", ["2", 2, "2%"])
def test_remembered_limit_keeps_scale_of_recorded_percentages(limit, write_table):
    campaign = Campaign(write_table(), "yield", goal=(None, limit))
    campaign.record("S00", "19%")
    Campaign(campaign.path).record("S01", "1%")
    for opened in (campaign, Campaign(campaign.path)):
        opened.storage.refresh()
        assert (opened.entries["value"] / opened.config.goal["yield"][1]).tolist() == pytest.approx(
            [9.5, 0.5]
        )


@pytest.mark.parametrize("limit", ["2", 2, "2%"])
def test_remembered_limit_follows_percentages_typed_into_table(limit, write_table):
    Campaign(write_table(), "yield", goal=(None, limit)).storage.save({})
    assert Campaign(write_table("19%", "1%")).config.goal == {"yield": (None, 0.02)}


@pytest.mark.parametrize("limit", ["0.8", 0.8])
def test_ambiguous_remembered_limit_is_rejected(limit, write_table):
    campaign = Campaign(write_table(), "yield", goal=(limit, None))
    campaign.storage.save({})
    with pytest.raises(ValueError, match="Write them with %"):
        campaign.record("S00", "19%")
    with pytest.raises(ValueError, match=r"could be 0\.8% or 80%"):
        Campaign(write_table("19%"))


def test_bare_bounds_reject_percentage_outside(write_table):
    Campaign(path := write_table(), "yield", bounds=("0", "100")).record("S00", "40%")
    with pytest.raises(ValueError, match="above the bound of 100"):
        Campaign(path).record("S01", "450%")


@pytest.mark.parametrize(("limit", "entry"), [("85%", "90"), ("5 mg", "3 g")])
def test_limit_sets_unit_of_empty_target(limit, entry, write_table):
    campaign = Campaign(write_table(), "yield", goal=(limit, None))
    with pytest.raises(ValueError, match="must be written as"):
        campaign.record("S00", entry)


def test_float_limit_of_percentages_is_fraction_if_plausible(write_table):
    assert Campaign(write_table("19%"), "yield", goal=0.8).config.goal == {"yield": 0.8}
    with pytest.raises(ValueError, match="could be 80% or 8000%"):
        Campaign(write_table("19%"), "yield", goal=80)


@pytest.mark.parametrize(("recorded", "typed"), [("35", "84%"), ("35%", "84"), ("3 mg", "2 g")])
def test_saved_entry_in_other_unit_than_table_is_rejected(recorded, typed, write_table):
    Campaign(write_table(), "yield").record("S05", recorded)
    with pytest.raises(ValueError, match="another unit"):
        Campaign(write_table(typed))


def test_objective_with_threshold_is_parsed_and_remembered(write_table):
    Campaign(path := write_table("19%"), "yield", goal=("max", "12%", None)).storage.save({})
    config = Campaign(path).config
    assert config.goal == {"yield": ("max", 0.12, None)}
    assert config.objectives == ["yield"]
