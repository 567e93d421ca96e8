"""Bounds, censoring, output warping, replicates and outliers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import truncnorm

from fewfit import ActiveLearner, load_dataset
from fewfit.gp.exact import Sites
from fewfit.gp.predictive import IdentityWarp, PredictiveDistribution

X = np.random.default_rng(0).uniform(-1, 1, (400, 3))
Y = 40 + 70 * X[:, 0] + 40 * X[:, 1] * X[:, 2] + np.random.default_rng(1).normal(0, 3, 400)
Y_CLIPPED = Y.clip(0, 100)


def make_learner(values, features=X, **options):
    learner = ActiveLearner(features, **options)
    learner.tell(range(len(values)), values)
    return learner


def compute_rmse(learner, y):
    return np.sqrt(np.mean(np.delete(np.asarray(learner.predict() - y), learner.labelled) ** 2))


@pytest.mark.parametrize("model", ["auto", "ridge"])
def test_predictions_and_intervals_respect_bounds(model):
    learner = make_learner(Y_CLIPPED[:30], model=model, bounds=(0, 100))
    outputs = np.array([learner.predict(3 * X), *learner.predict_interval(3 * X, 0.999)])
    assert outputs.min() == 0
    assert outputs.max() == 100
    with pytest.raises(ValueError, match="id 41 is 104, outside the bounds 0 to 100"):
        learner.tell([40, 41], [5, 104])
    assert len(learner.labelled) == 30


def test_gp_infers_zero_bound_from_tied_labels():
    zeros, near_zeros = make_learner(Y_CLIPPED[:40]), make_learner(np.maximum(Y_CLIPPED[:40], 0.01))
    assert zeros.predict_interval(level=0.999)[0].min() == 0
    assert near_zeros.predict_interval(level=0.999)[0].min().round(1) == 0
    np.testing.assert_allclose(zeros.predict(), near_zeros.predict(), atol=0.05)
    assert make_learner(-Y_CLIPPED[:40]).predict_interval()[1].max() == 0
    assert make_learner(Y[:40]).predict().min() < 0


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([np.exp, np.sin, np.round, np.abs]))
def test_queries_are_invariant_to_target_sign(seed, nonlinearity):
    y = nonlinearity(2 * X[:60, 0] + np.random.default_rng(seed).normal(0, 0.3, 60))
    assert ActiveLearner(X[:60]).run(y, 12) == ActiveLearner(X[:60]).run(-y, 12)


def test_warp_handles_reflected_and_shifted_targets():
    features, y = load_dataset("yacht")
    errors = []
    for targets in (y, 100 - y, y + 1000):
        learner = ActiveLearner(features)
        learner.run(targets, 30)
        errors.append(compute_rmse(learner, targets))
    assert max(errors) < 1.25 * errors[0] < 1.5


def test_site_matches_truncated_normal_moments():
    sites, mean, variance = Sites(np.array([1])), -0.4, 2.0  # the cavity, relative to the limit
    for _ in range(40):
        precision = 1 / (variance + sites.noise)
        sites.update((sites.shift - mean) * precision, precision, 1.0)
    gain = variance / (variance + sites.noise[0])
    expected = truncnorm(-mean / variance**0.5, np.inf, mean, variance**0.5)
    assert (mean + gain * (sites.shift[0] - mean), variance * (1 - gain)) == pytest.approx(expected.stats())


def test_censored_labels_outperform_clipped_labels():
    censored = ["<20" if y < 20 else "> 80" if y > 80 else y for y in Y[:50]]
    assert compute_rmse(make_learner(censored), Y) < 0.4 * compute_rmse(make_learner(Y[:50].clip(20, 80)), Y)
    assert np.isfinite(make_learner(["<1"] * 5 + [">9"]).predict()).all()


def test_replicates_are_appended_and_reduce_noise_estimate():
    learner = make_learner(Y[:8])
    initial_noise = learner.estimated_noise()
    learner.tell(range(8), Y[:8] + 0.1, replicate=True)
    assert learner.predict()[:8] == pytest.approx(Y[:8] + 0.05)
    assert len(learner.cross_validate()) == 16
    assert learner.estimated_noise() < initial_noise / 3
    learner.tell(0, 5.0)
    assert learner.predict()[0] == 5
    assert len(learner.cross_validate()) == 15


@pytest.fixture(scope="module")
def concrete_fit():
    features, y = load_dataset("concrete")
    learner = ActiveLearner(features)
    learner.run(y, 40)
    assert learner.suspects == []
    return learner, y, compute_rmse(learner, y)


@pytest.mark.parametrize("corrupt", [lambda y: 10 * y, lambda y: 100 * y, lambda y: 0 * y - 999])
@pytest.mark.parametrize("indices", [[7], [3, 25]])
def test_outliers_are_reported_and_excluded(concrete_fit, corrupt, indices):
    learner, y, baseline_error = concrete_fit
    rows = [learner.labelled[index] for index in indices]
    learner.tell(rows, corrupt(y[rows]))
    outliers, error, validation = (
        learner.suspects,
        compute_rmse(learner, y),
        learner.cross_validate().loc[rows],
    )
    learner.tell(rows, y[rows])
    assert outliers == rows
    assert error < 1.15 * baseline_error
    assert validation["suspect"].all()
    assert (validation["prediction"] - y[rows]).abs().max() < 30


def test_outlier_is_accepted_after_similar_neighbour():
    x = np.linspace(0, 1, 41)
    y = np.sin(5 * x) + np.random.default_rng(0).normal(0, 0.05, 41) + 20 * np.isin(range(41), [20, 21])
    learner = ActiveLearner(x)
    learner.tell(range(0, 41, 2), y[::2])
    assert learner.suspects == [20]
    learner.tell(21, y[21])
    assert learner.suspects == []


@pytest.mark.parametrize("sign", [1, -1])
def test_outlier_that_would_be_best_is_flagged(sign):
    y = 50 + 25 * X[:30, 0] + 8 * X[:30, 1] + np.random.default_rng(2).normal(0, 4, 30)
    row = np.abs(y - 25).argmin()
    y[row] = 91.1
    learner = make_learner(sign * y, goal="max" if sign > 0 else "min")
    assert learner.suspects == [row]
    assert sign * learner.predict(X[[row]]) < 40


def test_outlier_is_accepted_after_similar_replicate():
    learner = make_learner(np.r_[Y[:29], 300], goal="max")
    assert learner.suspects == [29]
    learner.tell(29, 305, replicate=True)
    assert learner.suspects == []
    assert learner.predict(X[:30]).argmax() == 29


def test_optimization_climbs_narrow_peak_next_to_outlier():
    x = np.linspace(0, 1, 201)
    y = np.sin(3 * x) + 12 * np.exp(-(((x - 0.81) / 0.012) ** 2))
    learner = ActiveLearner(x, goal="max")
    learner.tell(range(0, 201, 10), y[::10])
    assert learner.suspects == [160]
    learner.run(y, 29)
    assert y[learner.best(1).index[0]] > 1.5 * y[160]
    assert learner.suspects == []


def make_learner_with_outlier(value, **options):
    """Return a learner on [0, 1] with values near 1, and `value` at row 50."""
    x = np.linspace(0, 1, 101)
    y = 1 + 0.3 * x + np.random.default_rng(0).normal(0, 0.02, 101)
    y[50] = value
    learner = ActiveLearner(x, **options)
    learner.tell(range(0, 101, 5), y[::5])
    return learner


@pytest.mark.parametrize("sign", [1, -1])
def test_outlier_widens_nearby_intervals_on_one_side(sign):
    learner = make_learner_with_outlier(sign * 9)
    ends = np.abs(np.array(learner.predict_interval()) - learner.predict())[::sign]
    assert ends[1, 51] > 5 * ends[0, 51]
    assert ends[1, 21] < 1.5 * ends[0, 21]


@pytest.mark.parametrize("limit", [2, 6])
def test_outlier_keeps_constraint_violation_possible_nearby(limit):
    high = make_learner_with_outlier(9, goal=(None, limit)).predict_interval()[1]
    assert high[51] > limit
    assert high[21] < 1.5


def test_outlier_extends_to_other_categories_until_confirmed():
    pool = pd.MultiIndex.from_product([range(10), list("abc")]).to_frame(index=False, name=["x", "kind"])
    y = 1 + pool["x"] / 30 + np.random.default_rng(0).normal(0, 0.02, 30)
    learner = ActiveLearner(pool, goal=(None, 2))
    learner.tell([*range(27), 29], [*y[:27], 9])
    assert learner.predict_interval()[1][27] > 2
    learner.tell(27, 8.5)
    assert learner.suspects == []


def test_kink_in_noise_free_target_is_no_outlier():
    x = np.linspace(-1, 1, 21)
    assert make_learner(-np.abs(x), x, goal="max").suspects == []


def test_outlier_widens_nothing_after_ordinary_replicate():
    learner = make_learner_with_outlier(9)
    learner.tell(50, 1.15, replicate=True)
    assert learner.suspects == [50]
    assert learner.predict_interval()[1][51] < 1.25


def test_tail_scales_apply_to_offsets_and_probabilities():
    distribution = PredictiveDistribution(np.zeros(1), np.ones(1), IdentityWarp(), 1e6, np.array([[0], [2]]))
    assert distribution.compute_value_at_offset(np.array([[-1.0], [1.0]])).tolist() == [[-1], [3]]
    assert distribution[:1].compute_exceedance_probability(3) == pytest.approx(0.1587, abs=1e-4)
