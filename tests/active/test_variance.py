"""Integrated variance reduction, and the error forecast."""

import numpy as np
import pandas as pd
import pytest

from fewfit import ActiveLearner, load_dataset
from fewfit.gp import kernel


def compute_rmse(learner, y):
    return np.sqrt(np.mean(np.delete(np.asarray(learner.predict() - y), learner.pool.labelled) ** 2))


def compute_reference_scores(learner):
    """Cohn's criterion from dense matrices, conditioned on the pending rows."""
    pool = learner.pool
    ensemble = pool.fits[0].acquisition_posterior.ensemble
    member, V = ensemble._fit_design_member(1.0), ensemble.input_transform(pool.X)
    means = np.array([sample.predict_mean(V) for sample in ensemble.members])
    K, labelled, noise = (
        kernel.compute_covariance(V, V, member.theta) + np.float64(kernel.LEVEL),
        pool.labelled,
        member.noise,
    )
    C = K - K[:, labelled] @ np.linalg.solve(
        K[np.ix_(labelled, labelled)] + noise * np.eye(len(labelled)), K[labelled]
    )
    C, noise = member.amplitude * C + 2 * np.cov(means.T, bias=True), member.amplitude * noise

    z, w = np.polynomial.hermite_e.hermegauss(5)
    deviation = np.sqrt(C.diagonal() + noise)
    outcomes = ensemble.warp.inverse_transform(means.mean(axis=0) + deviation * z[:, None])
    weight = ((w * z / w.sum()) @ outcomes / deviation / pool.y.std()) ** 2

    if pending := list(pool.pending):
        C = C - C[:, pending] @ np.linalg.solve(
            C[np.ix_(pending, pending)] + noise * np.eye(len(pending)), C[pending]
        )
    scores = np.full(len(K), np.nan)
    for n in np.flatnonzero(pool.available):
        others = [j for j in range(len(K)) if j != n and j not in labelled]
        removed = C[others, n] ** 2 / (C[n, n] + noise + noise * np.mean(V[:, n] ** 2))
        scores[n] = weight[others] @ removed + weight[n] * (C[n, n] + noise)
    return scores


@pytest.mark.parametrize("pending", [0, 3])
def test_score_matches_cohn_criterion(pending):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3))
    learner = ActiveLearner(X)
    learner.run(np.exp(X[:, 0] / 2) + X[:, 1] + rng.normal(0, 0.2, 80), 12)
    learner.ask(pending)
    np.testing.assert_allclose(learner.scores, compute_reference_scores(learner), rtol=0.01)


def test_auto_learns_rare_group_in_large_pool():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(100_000, 4)), np.arange(100_000) < 30]
    y = np.sin(X[:, 0]) + X[:, 1] + 100 * X[:, 4] + rng.normal(0, 0.3, len(X))
    learner = ActiveLearner(X)
    for _ in range(5):
        learner.tell(ids := learner.ask(8), y[ids])
    assert learner.predict()[:30].min() > 80
    assert learner.suspects == []
    assert 0.5 < learner.estimated_error() / compute_rmse(learner, y) < 2


@pytest.mark.slow
def test_forecast_matches_error_after_doubling():
    X, y = load_dataset("concrete")
    forecast_ratios, true_ratios = [], []
    for seed in range(5):
        learner = ActiveLearner(X, random_state=seed)
        learner.run(y, 20)
        errors = [learner.forecast(n) for n in (0, 8, 20, 500)]
        assert errors[0] == pytest.approx(learner.estimated_error())
        assert errors[0] > errors[1] > errors[2] > errors[3] > learner.estimated_noise() > 0
        before = compute_rmse(learner, y)
        learner.run(y, 40)
        forecast_ratios.append(errors[2] / errors[0])
        true_ratios.append(compute_rmse(learner, y) / before)
    assert np.mean(forecast_ratios) == pytest.approx(np.mean(true_ratios), abs=0.12)


@pytest.mark.parametrize("model", ["auto", "ridge"])
def test_estimated_noise_matches_true_noise(model):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(600, 3))
    learner = ActiveLearner(X, "gsx", model)
    learner.run(5 * X.sum(axis=1) + rng.normal(0, 2, 600), 80)
    assert learner.estimated_noise() == pytest.approx(2, rel=0.25)
    assert learner.forecast(80) > 0.9 * learner.estimated_error()


def test_estimated_error_is_nan_without_variance_or_rows():
    learner = ActiveLearner(np.arange(12))
    learner.tell(range(8), np.zeros(8))
    assert np.isnan([learner.estimated_error(), learner.forecast(2), learner.estimated_noise()]).all()
    learner.tell(8, 3)
    assert learner.forecast(2) > 0
    assert np.isnan(learner.forecast(3))
    learner.tell([9, 10, 11], [4, 5, 6])
    assert np.isnan(learner.estimated_error())


def test_estimated_error_is_calibrated_for_log_normal_target():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    y, ratios = np.exp(X[:, 0] + X[:, 1] + rng.normal(size=1500)), []
    for start in range(0, 600, 60):
        learner = ActiveLearner(X)
        learner.tell(rows := range(start, start + 60), y[rows])
        ratios.append(learner.estimated_error() / compute_rmse(learner, y))
    assert 0.7 < np.median(ratios) < 2


def test_learner_handles_partially_observed_targets():
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (150, 2)), columns=["u", "v"]).rename(index=str)
    Y = pd.DataFrame({"small": X["u"] ** 2 / 1000, "large": 1000 * np.sin(3 * X["v"])})
    learner = ActiveLearner(X, targets=["small", "large"])
    learner.tell("0", Y.loc[["0"], ["small"]])
    learner.tell("1", {"small": np.nan, "large": Y["large"]["1"]})
    assert learner.run(Y, 25)[:2] == ["0", "1"]
    mean, std = learner.predict(return_std=True)
    assert ((mean - Y).std() < 0.1 * Y.std()).all()
    assert (std.loc["0"] > 0).tolist() == [False, True]
    learner.tell("0", {"large": 5.0})
    assert learner.predict().loc["0"].tolist() == [Y["small"]["0"], 5]
    assert learner.estimated_error().index.tolist() == ["small", "large"]
