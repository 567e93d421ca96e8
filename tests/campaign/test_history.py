import numpy as np
import pytest

from fewfit.campaign import Campaign
from fewfit.campaign.history import compute_incumbent_history
from sheets import make_reactions, save_sheet


def test_incumbent_history_counts_only_feasible_rows(tmp_path):
    sheet = make_reactions(30, 60)
    campaign = Campaign(save_sheet(tmp_path, sheet), goal={"yield": "max", "waste": (None, 7)})
    measured = sheet[:30].sort_values("waste", ascending=False)
    history = compute_incumbent_history(campaign.model, "yield", list(measured["id"]))
    assert list(np.isnan(history)) == list(measured["waste"] > 7)
    assert (np.diff(history[~np.isnan(history)]) >= 0).all()
    assert history[-1] == pytest.approx(campaign.learner.best(1)["yield"].iloc[0])
    assert np.isnan(compute_incumbent_history(campaign.model, "waste", list(measured["id"]))).all()


def test_incumbent_history_ignores_unconfirmed_outlier(tmp_path):
    sheet = make_reactions(40, 60).drop(columns="waste")
    sheet.loc[sheet["yield"][:40].astype(float).idxmin(), "yield"] = sheet["yield"][:40].max() + 15
    campaign = Campaign(save_sheet(tmp_path, sheet), goal={"yield": "max"})
    assert campaign.learner.suspects
    history = compute_incumbent_history(campaign.model, "yield", list(sheet["id"][:40]))
    assert history[-1] == np.nanmax(history)
