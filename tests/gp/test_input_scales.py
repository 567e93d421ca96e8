"""The selection of a log or linear scale for features that span decades."""

import numpy as np
import pytest

from fewfit import ActiveLearner, AutoRegressor
from fewfit.gp.transforms import InputTransform

LEVELS = 10.0 ** np.arange(-4, 2)


def make_pool(levels):
    """Return a pool, the pool with log10 of its first feature, and a target that peaks at 0.001."""
    X = np.stack(np.meshgrid(levels, np.linspace(0, 1, 20)), axis=-1).reshape(-1, 2)
    log_X = np.c_[np.log10(X[:, 0].clip(1e-5)), X[:, 1]]
    return X, log_X, 90 * np.exp(-((log_X[:, 0] + 3) ** 2) - (X[:, 1] - 0.6) ** 2)


def compute_rmse(predictions, y):
    return np.sqrt(np.mean((predictions - y) ** 2))


@pytest.mark.parametrize("levels", [LEVELS, np.r_[0, LEVELS], LEVELS + 5, 1 - LEVELS, [1, 10, 100]])
def test_input_transform_spaces_geometric_levels_evenly(levels):
    X = np.array(levels, float)[:, None]
    steps = np.abs(np.diff(InputTransform(X)(X)[0]))
    assert steps.max() < 1.2 * steps.min()


@pytest.mark.parametrize("levels", [[1, 2, 4, 8], [0, 0, 0, 1], np.arange(1, 1001), [5, 5]])
def test_input_transform_finds_no_decades_in_other_features(levels):
    assert len(InputTransform(np.array(levels, float)[:, None]).log_feature_indices) == 0


@pytest.mark.parametrize("levels", [LEVELS, np.r_[0, LEVELS]])
def test_learner_matches_manual_log_transform(levels):
    *pools, y = make_pool(levels)
    errors = []
    for X in pools:
        learner = ActiveLearner(X)
        learner.run(y, 24)
        errors.append(compute_rmse(learner.predict(), y))
    assert errors[0] < 1.3 * errors[1]


def test_optimization_finds_optimum_in_low_decade():
    X, _, y = make_pool(LEVELS)
    assert y[ActiveLearner(X, goal="max").run(y, 16)].max() > 0.98 * y.max()


def test_regressor_matches_manual_log_transform():
    *pools, y = make_pool(LEVELS)
    error, expected = (compute_rmse(AutoRegressor().fit(X[::5], y[::5]).predict(X), y) for X in pools)
    assert error < 1.2 * expected


def test_regressor_selects_scale_for_each_feature():
    X = 10 ** np.random.default_rng(0).uniform(-4, 1, (400, 2))
    y = X[:, 0] + np.log10(X[:, 1])
    assert compute_rmse(AutoRegressor().fit(X[:40], y[:40]).predict(X), y) < 0.05 * y.std()
