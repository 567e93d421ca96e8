import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import check_estimator

from fewfit import ActiveLearner, AutoRegressor, compare, load_dataset
from fewfit.gp import hyperparameters, kernel
from fewfit.studies import extension


def compute_reference_covariance(F, z):
    d, (mean, std) = len(F), np.transpose(list(hyperparameters.LOG_PRIOR.values()))
    linear, quadratic, joint, joint_rate, additive, rate, noise, warp, sparsity = np.exp(mean + std * z[:9])
    w, b = np.exp(sparsity * z[9 : 9 + d]), np.exp(hyperparameters.CURVATURE_STD * z[9 + d :])
    w, squared_distances = w / w.sum(), (F.T[:, None] - F.T).astype(float) ** 2
    s = F.T * w @ F
    K = (
        linear * s
        + quadratic * s**2
        + joint / (1 + joint_rate * squared_distances @ w)
        + additive * (1 / (1 + rate * squared_distances)) @ (w * b)
    )
    return K, noise, warp


def compute_reference_likelihood(F, y, z):
    (K, noise, warp), k = compute_reference_covariance(F, z), len(y)
    K, t = K + kernel.LEVEL + noise * np.eye(k), np.log1p(warp * y) / warp
    fit = (t - t.mean()) @ np.linalg.solve(K, t - t.mean())
    return -np.linalg.slogdet(K)[1] / 2 - (k - 1) / 2 * np.log(fit) - (k - 1) * np.log1p(warp * y).mean()


@given(st.integers(0, 10**6), st.integers(3, 40), st.integers(1, 5))
def test_covariance_and_gradient_match_reference(seed, k, d):
    rng = np.random.default_rng(seed)
    F, y, z = rng.normal(size=(d, k)).astype(np.float32), rng.uniform(0, 2, k), rng.uniform(-1, 1, 9 + 2 * d)
    theta = hyperparameters.Prior(d).to_theta(z)
    np.testing.assert_allclose(
        kernel.compute_covariance(F, F, theta), compute_reference_covariance(F, z)[0], atol=1e-4, rtol=1e-4
    )
    likelihood = hyperparameters.MarginalLikelihood(F, y, np.zeros(k, int))
    gradient = hyperparameters.Prior(d).transform_gradient(z, theta, likelihood.compute_gradient(theta))
    steps = 1e-5 * np.eye(len(z))
    expected = [
        (compute_reference_likelihood(F, y, z + h) - compute_reference_likelihood(F, y, z - h)) / 2e-5
        for h in steps
    ]
    np.testing.assert_allclose(gradient, expected, atol=0.02, rtol=0.02)


@pytest.mark.slow
def test_regressor_passes_estimator_checks():
    checks = check_estimator(AutoRegressor(), on_fail=None, on_skip=None)
    assert [check for check in checks if check["status"] == "failed"] == []


def test_predict_interval_rejects_invalid_level():
    with pytest.raises(ValueError, match="between 0 and 1"):
        AutoRegressor().fit([[0], [1], [2]], [0, 1, 4]).predict_interval([[1]], level=90)


def test_regressor_reports_outlier():
    X = np.linspace(0, 1, 20)[:, None]
    y = np.where(np.arange(20) == 7, -999, np.sin(3 * X[:, 0]))
    assert AutoRegressor().fit(X, y).suspects_.tolist() == [7]


def test_queries_are_invariant_to_units_and_column_order():
    X, y = load_dataset("auto_mpg")
    rescaled = X.assign(weight=X["weight"] / 2.2 + 100)[X.columns[::-1]]
    assert ActiveLearner(X).run(y, 20) == ActiveLearner(rescaled).run(y * 1000, 20)


@pytest.mark.parametrize("shift", [-50, 0, 1e9])
def test_regressor_fits_nonlinear_effect_with_irrelevant_features(shift):
    X = np.random.default_rng(0).uniform(-2, 2, (600, 6))
    y = np.sin(2 * X[:, 0]) + shift
    assert AutoRegressor().fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.95


@pytest.mark.slow
def test_learner_selects_and_estimates_error_with_many_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 4))
    y = X[:, 0] * X[:, 1] + rng.normal(0, 0.1, 1200)
    learner = ActiveLearner(X)
    learner.tell(range(600), y[:600])
    assert len(set(learner.ask(300))) == 300
    assert learner.estimated_error() == pytest.approx(np.std((learner.predict() - y)[600:]), rel=0.4)


@pytest.mark.slow
def test_auto_is_label_efficient_and_calibrated_on_real_data():
    names = ["auto_mpg", "concrete"]
    gains = extension.gains(
        compare(names, ["random", "igs", "auto"], model={"ridge": "ridge", "auto": "auto"}, runs=4, n_jobs=1)
    )
    assert (gains["labels_needed"] < 0.5).all()
    assert (gains["over_random_picks"] < 1).all()
    checks = extension.calibration(names, 4, n_jobs=1)
    assert 0.85 < checks["coverage"].mean() < 0.95
    assert 0.8 < (checks["estimated"] / checks["true"]).median() < 1.25


def test_zero_inflated_target_has_unbiased_predictions_and_error_estimate():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 6))
        y = np.maximum(X[:, 0] + rng.normal(size=400), 0)
        learner = ActiveLearner(X, random_state=seed)
        for k in (20, 40):
            learner.run(y, k)
            true_error = np.sqrt(np.mean(np.delete(learner.predict() - y, learner.labelled) ** 2))
            assert 0.5 < learner.estimated_error() / true_error < 2
        assert learner.predict().mean() == pytest.approx(y.mean(), abs=0.25)
        assert true_error < y.std()
