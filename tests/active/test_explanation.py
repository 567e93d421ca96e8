import numpy as np
import pandas as pd
import pytest

from fewfit import ActiveLearner

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(-1, 1, (500, 4)), columns=["a", "b", "c", "noise"])
X = X.assign(kind=rng.choice(["P", "Q", "R"], 500), tag=rng.choice(["no", "yes"], 500))
y = 2 * X["a"] + 3 * X["b"] ** 2 + 3 * X["a"] * X["c"] + 2 * (X["kind"] == "Q") + rng.normal(0, 0.2, 500)


def explain_first_rows(y, k, table=X):
    learner = ActiveLearner(table)
    learner.tell(range(k), y[:k])
    return learner.explain()


def test_explain_recovers_known_effects():
    explanation = explain_first_rows(y, 60)
    assert set(explanation.factors.query("matters")["factor"]) == {"a", "b", "c", "kind"}
    assert set(explanation.interaction[["factor", "other"]].iloc[0]) == {"a", "c"}
    b = explanation.effects.query("factor == 'b'")
    truth = 3 * b["value"].astype(float) ** 2
    truth += (b["effect"] - truth).mean()
    assert np.abs(b["effect"] - truth).max() < 0.3
    assert ((b["low"] <= truth) & (truth <= b["high"])).mean() > 0.7
    kind = explanation.effects.query("factor == 'kind'").set_index("value")["effect"]
    assert kind["Q"] - kind["P"] == pytest.approx(2, abs=0.3)


def test_explain_finds_no_interaction_in_additive_target():
    assert explain_first_rows(
        X["a"] + X["b"] + np.random.default_rng(1).normal(0, 0.2, 500), 40
    ).interaction.empty


def test_explain_rarely_flags_pure_noise():
    is_significant = [
        explain_first_rows(np.random.default_rng(seed).normal(size=30), 30).factors["matters"]
        for seed in range(10)
    ]
    assert np.mean(is_significant) < 0.06


def test_explain_lists_targets_with_too_few_labels():
    explanation = explain_first_rows(y, 6)
    assert explanation.too_few == [None]
    assert explanation.factors.empty


def test_explain_decodes_factor_values():
    days = pd.to_datetime(["2024-01-01", "2024-03-05"])
    table = pd.DataFrame(
        {"dose": [0.1, 0.3, np.nan] * 10, "day": days.repeat(15), "same": 7, "tag": X["tag"][:30]}
    )
    values = explain_first_rows(y, 20, table).effects.groupby("factor")["value"].agg(set).to_dict()
    assert values == {"dose": {0.1, 0.3, None}, "day": set(days), "same": {7}, "tag": {"no", "yes"}}
