"""The sentences that the commands, the widget and the report share."""

import re

import numpy as np
import pandas as pd
import pytest

from fewfit.campaign import Campaign, summary
from sheets import save_sheet

X = np.arange(40)


@pytest.fixture
def make_campaign(tmp_path):
    def make(goal, **targets):
        """Measure the even rows."""
        columns = {name: np.where(X % 2, "", np.array(values, str)) for name, values in targets.items()}
        sheet = pd.DataFrame({"id": [f"R{x}" for x in X], "x": X, **columns})
        return Campaign(save_sheet(tmp_path, sheet), list(targets), goal=goal)

    return make


def make_peak(noise_std):
    return (80 - (X - 20) ** 2 / 8 + np.random.default_rng(0).normal(0, noise_std, 40)).round(1)


def describe(campaign):
    return " ".join(campaign.describe_progress())


def test_summary_shows_estimate_and_interval_beside_measurement(make_campaign):
    campaign = make_campaign("max", y=(y := make_peak(4)))
    best, text = campaign.learner.best(1).iloc[0], describe(campaign)
    assert f"Best so far: {best.name}, with y {y[int(best.name[1:])]:g}." in text
    numbers = re.search(r"true y, with a 90% interval: (\S+) \((\S+) to (\S+)\)", text).groups()
    assert list(map(float, numbers)) == pytest.approx(list(best[["prediction", "low", "high"]]), abs=0.06)


def test_summary_names_tied_leaders_and_replicates(make_campaign):
    campaign = make_campaign("max", y=make_peak(4))
    first, second, *_ = campaign.learner.assess_stopping().replicates
    assert f"cannot be told apart from {second}" in describe(campaign)
    assert re.search(f"(Replicates of|Measure) {first}, {second}", describe(campaign))


def test_summary_states_probability_and_expected_gain(make_campaign):
    campaign = make_campaign("max", y=make_peak(4))
    verdict, text = campaign.learner.assess_stopping(), describe(campaign)
    assert f"in y, is {summary.format_probability(verdict.probability)}." in text
    assert float(re.search(r"going on is (\S+)\.", text)[1]) == pytest.approx(verdict.expected_gain, rel=0.06)


def test_summary_flags_outlier_and_proposes_replicate(make_campaign):
    campaign = make_campaign("max", y=np.where(X == 6, 555, make_peak(1)))
    assert "Outlier: the y of R6 is 555" in describe(campaign)
    assert re.search(r"Measure R6\b.* again before you decide", describe(campaign))
    campaign.record("R6", 55.5, replicate=True)
    assert "A replicate contradicts it" in describe(campaign)
    assert summary.format_measurement(campaign.model, "y", "R6") == "555 (outlier) and 55.5"


def test_summary_names_confirmed_row_beside_leading_outlier(make_campaign):
    text = describe(make_campaign("max", y=np.where(X == 6, 120, make_peak(1))))
    assert "if its outlier is confirmed: R6, with y 120 (outlier). Otherwise the best: R" in text


def test_summary_names_no_best_row_in_pure_noise(make_campaign):
    text = describe(make_campaign("max", y=np.random.default_rng(1).normal(50, 5, 40).round(1)))
    assert "No row can be told from the others" in text
    assert "Best so far" not in text


def test_summary_explains_why_censored_value_is_infeasible(make_campaign):
    text = describe(make_campaign((None, 2), y=np.where(X == 0, ">1.5", (3 + X / 4).astype(str))))
    assert "No measured row meets the constraints. A censored value such as >1.5 is an interval" in text
    assert "You can stop" not in text


def test_format_targets_describes_objective_with_threshold(make_campaign):
    campaign = make_campaign({"y": ("max", 70, None)}, y=make_peak(1))
    assert summary.format_targets(campaign.storage) == "y (as high as possible; must be at least 70)"


def test_describe_counts_includes_partly_failed_row(make_campaign):
    campaign = make_campaign({}, y=make_peak(1), z=np.where(X == 2, "failed", (X**2).astype(str)))
    assert "20 measured, 1 failed, 0 pending. A row" in summary.describe_counts(campaign.storage)[-1]
