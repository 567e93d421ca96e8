"""`auto` with a ridge regression as the model."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge

from fewfit import ActiveLearner
from fewfit.active.strategies.linear import MIN_PENALTY, RidgeErrorReduction
from fewfit.active.surrogates import JointPosterior

X = np.random.default_rng(0).normal(size=(200, 3))
y = X @ [1, 2, 0] + 2 * X[:, 0] ** 2


@pytest.mark.parametrize("pending", [[], [2, 11]])
def test_gains_equal_decrease_in_expected_error_after_refit(pending):
    rng = np.random.default_rng(1)
    factors, slopes, bias = rng.normal(size=(5, 14)), rng.uniform(1, 2, 14), rng.normal(size=14)
    weights, features = rng.uniform(1, 3, 9), X[:20]
    joint = JointPosterior((factors**2).sum(axis=0), 0.3, factors)
    reduction = RidgeErrorReduction(features, 0.5, joint, slopes, bias, weights)
    for index in pending:
        reduction.condition_on(index)

    Z = np.column_stack([np.ones(20), (features - features.mean(axis=0)) / features.std(axis=0, ddof=1)])
    moments = (factors.T @ factors + 0.3 * np.eye(14)) * np.outer(slopes, slopes) + np.outer(bias, bias)

    def compute_errors(rows):
        design = Z[[*range(14, 20), *rows]]
        precision = design.T @ design + np.diag([MIN_PENALTY, 0.5, 0.5, 0.5])
        residual_map = np.eye(14)
        residual_map[:, rows] -= Z[:14] @ np.linalg.solve(precision, Z[rows].T)
        return np.diag(residual_map @ moments @ residual_map.T)

    before, candidates = compute_errors(pending), np.setdiff1d(range(14), pending)
    expected = np.array(
        [
            (weights * (np.arange(9) != n)) @ (before - compute_errors([*pending, n]))[:9] + before[n]
            for n in candidates
        ]
    )
    gains = reduction.compute_gains()[candidates]
    is_positive = gains > 0
    assert is_positive.sum() >= 5
    np.testing.assert_allclose(
        gains[is_positive] - gains.max(), expected[is_positive] - expected.max(), atol=1e-3
    )


def test_auto_approaches_best_linear_fit_of_curved_target():
    learner = ActiveLearner(X, "auto", "ridge")
    learner.run(y, 20)
    best_rmse = np.std(LinearRegression().fit(X, y).predict(X) - y)
    assert np.sqrt(np.mean((learner.predict(X) - y) ** 2)) < 1.05 * best_rmse


@pytest.mark.parametrize(("model", "goal"), [(Ridge(), None), ("ridge", "max")])
def test_auto_designs_for_gaussian_process_otherwise(model, goal):
    assert ActiveLearner(X, model=model, goal=goal).run(y, 7) == ActiveLearner(X, goal=goal).run(y, 7)


def test_auto_with_ridge_fills_first_batch_without_labels():
    rows = ActiveLearner(X, model="ridge").ask(6)
    assert np.linalg.svd(X[rows] - X[rows].mean(axis=0))[1].min() > 1
