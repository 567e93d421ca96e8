"""Summaries, significance tests and the explorer on curves with several settings."""

import json

import numpy as np
import pandas as pd
import pytest

from fewfit import compare
from fewfit.plots.curves import auc_bars
from fewfit.plots.extension import critical_difference
from fewfit.studies import agreement, metrics
from fewfit.studies.result_store import read_results
from fewfit.studies.significance import describe_friedman, describe_pair, dunn, friedman, nemenyi


def make_curves(errors, datasets="ab", metric="log_loss", **settings):
    """Five runs of flat curves, at the level of `errors`, a dict by strategy."""
    rows = [
        {
            "dataset": dataset,
            "strategy": name,
            **settings,
            "run": run,
            "k": k,
            metric: error * (1 + run / 100),
        }
        for dataset in datasets
        for name, error in errors.items()
        for run in range(5)
        for k in (2, 3)
    ]
    return pd.DataFrame(rows)


def make_sweep(name, first, second):
    parts = [({"random": 2, "igs": 1}, first), ({"random": 8, "igs": 6}, second)]
    return pd.concat(make_curves(errors, model="ridge", **{name: value}) for errors, value in parts)


@pytest.mark.parametrize(
    ("name", "values", "suffixes"),
    [
        ("batch", (1, 4), ("batch = 1", "batch = 4")),
        ("budget", (None, 20), ("default budget", "budget = 20")),
        ("evaluate", ("pool", "holdout"), ("pool evaluation", "holdout evaluation")),
        ("duration", (60, 90), ("duration = 60", "duration = 90")),
    ],
)
def test_normalised_auc_uses_baseline_with_same_settings(name, values, suffixes):
    auc = metrics.normalised_auc(make_sweep(name, *values))
    names = [f"{strategy} + {suffix}" for suffix in suffixes for strategy in ("random", "igs")]
    assert auc.loc["a"].to_dict() == pytest.approx(dict(zip(names, [1, 0.5, 1, 0.75], strict=True)))


def test_over_datasets_keeps_settings_apart():
    means = metrics.mean_curves(metrics.over_datasets(make_sweep("budget", None, 20), "all"))
    assert list(means.query("k == 2")["log_loss"]) == pytest.approx(1.02 * np.array([2, 1, 8, 6]))


def test_auc_bars_omit_each_baseline():
    figure = auc_bars({"log_loss": metrics.run_aucs(make_sweep("batch", 1, 4), "log_loss")})
    assert [text.get_text() for text in figure.legends[0].texts] == ["iGS + batch = 1", "iGS + batch = 4"]


def test_normalised_auc_rejects_settings_without_baseline():
    with pytest.raises(ValueError, match=r"'random'.* with batch = 4"):
        metrics.normalised_auc(make_sweep("batch", 1, 4).query("batch == 1 or strategy == 'igs'"))


def test_normalised_auc_accepts_budget_per_dataset():
    parts = [make_curves({"random": 2, "igs": 1}, name, budget=K) for name, K in (("a", 20), ("b", 30))]
    assert list(metrics.normalised_auc(pd.concat(parts))) == ["random", "igs"]


def test_significance_reports_no_test_on_two_datasets():
    curves = make_curves({"random": 3, "gsx": 2, "igs": 1})
    auc = metrics.normalised_auc(curves)
    assert nemenyi(auc).isna().all(axis=None)
    assert describe_friedman(auc).startswith("No Friedman test")
    assert "wins 2, ties 0, losses 0; no test" in describe_pair(auc, "igs", "gsx")
    assert agreement.friedman_table(curves)["note"]["log_loss"].startswith("No Friedman test")
    assert "no significance test" in critical_difference(auc, nemenyi(auc), "Ranks").get_suptitle()


def test_dunn_reports_no_test_on_one_run():
    assert dunn(pd.DataFrame({"a": [1.0], "b": [2.0]})).isna().all(axis=None)


def test_dunn_ignores_missing_runs():
    assert dunn(pd.DataFrame({"a": np.arange(9.0), "b": [*range(10, 18), np.nan]}))["a"]["b"] < 0.001


def test_significance_reports_tie_despite_rounding_error():
    curves = make_curves({"random": 0.3, "gsx": 0.3, "mine": 0.1 + 0.2}, "abcd")
    auc = metrics.normalised_auc(curves)
    assert friedman(auc) == 1
    assert describe_pair(auc, "mine", "gsx") == "mine ties with GSx on every data set."
    assert "Random = GSx = mine 1.00" in agreement.order_in_words(auc)
    assert set(agreement.p_table(curves, 3)["better"]) == {"tie"}


def test_describe_pair_follows_metric_direction():
    auc = metrics.normalised_auc(make_curves({"random": 1, "igs": 2}, "abcdefgh", "accuracy_score"))
    assert "wins 8, ties 0, losses 0; significant" in describe_pair(auc, "igs", "random")


@pytest.mark.parametrize(("gsy_error", "expected"), [(2, True), (2.5, False)])
def test_claims_test_claimed_tie(gsy_error, expected):
    errors = {"random": 5, "qbc": 4, "emcm": 3, "gsx": 2, "gsy": gsy_error, "igs": 1}
    curves = make_curves(errors, "abcdefghijklmno", "rmse").assign(cc=lambda table: 1 / table["rmse"])
    assert agreement.claims(curves, 4).set_index("claim")["held"].filter(like="gsy ≈ gsx").item() == expected


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_read_results_splits_sweep_and_recomputes_with_same_settings(suffix, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2))
    data, options = {"mine": (X, X[:, 0] ** 2)}, {"evaluate": "holdout", "label_noise": 0.5, "budget": 9}
    parts = [compare(data, ["random", "igs"], 2, 7, batch=batch, **options) for batch in (1, 4)]
    getattr(pd.concat(parts), f"to_{suffix}")(tmp_path / f"sweep.{suffix}", index=False)
    first, second = read_results(tmp_path / f"sweep.{suffix}", {"mine": lambda: data["mine"]})
    assert "holdout evaluation, batch = 1" in first.name
    assert "holdout evaluation, batch = 4" in second.name
    pd.testing.assert_frame_equal(second.recompute(["mine"], {"igs": "igs"}, "ridge", 2).curves, parts[1])


def test_read_results_takes_missing_settings_from_record(tmp_path):
    make_curves({"random": 2, "mine": 1}).to_parquet(tmp_path / "own_curves.parquet")
    (unrecorded,) = read_results(tmp_path / "own_curves.parquet")
    record = {"settings": {"model": "ridge", "evaluate": "holdout", "random_state": 3, "runs": 5}}
    (tmp_path / "own_record.json").write_text(json.dumps(record))
    (recorded,) = read_results(tmp_path / "own_curves.parquet")
    assert "model not recorded, evaluation not recorded" in unrecorded.name
    assert recorded.models == ["ridge"]
    assert recorded.protocol == {"evaluate": "holdout", "random_state": 3, "initial": "own"}
