import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from fewfit import ActiveLearner
from fewfit import ConcurrentAdaBoostRegressor as Regressor

LOSSES = [{}, {"loss": "absolute_error"}, {"loss": "quantile", "quantile": 0.6}]
parametrize_loss = pytest.mark.parametrize("options", LOSSES)


def make_table(row_count, seed=0, noise=1.0):
    return make_friedman1(row_count, 6, noise=noise, random_state=seed)


@pytest.mark.slow
@pytest.mark.parametrize("options", LOSSES[:2])
def test_regressor_passes_sklearn_checks(options):
    results = check_estimator(Regressor(**options), on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@parametrize_loss
@pytest.mark.parametrize(("row_count", "min_r2"), [(45, 0.3), (1000, 0.85), (25_000, 0.97)])
def test_regressor_fits_nonlinear_function(options, row_count, min_r2):
    model = Regressor(random_state=0, **options).fit(*make_table(row_count))
    assert model.score(*make_table(1000, seed=1, noise=0)) > min_r2


@parametrize_loss
def test_staged_methods_end_at_final_model(options):
    X, y = make_table(500)
    model = Regressor(random_state=0, **options).fit(X, y)
    scores = list(model.staged_score(X, y))
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    assert len(scores) == model.n_estimators_
    assert scores[0] < scores[-1] == model.score(X, y)


@parametrize_loss
@pytest.mark.parametrize(("offset", "scale"), [(2.0**30, 1), (0, 2.0**-100), (0, 2.0**100)])
def test_predictions_follow_target_units(options, offset, scale):
    X, y = make_table(400)
    y = np.round(64 * y)  # so that the change of units is exact
    expected = Regressor(random_state=0, **options).fit(X, y).predict(X)
    predictions = Regressor(random_state=0, **options).fit(X, offset + scale * y).predict(X)
    np.testing.assert_allclose((predictions - offset) / scale, expected, atol=1e-4)


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.95])
def test_quantile_loss_tracks_heteroscedastic_noise(quantile):
    rng = np.random.default_rng(0)
    X = rng.random((8000, 3))
    y = 3 * X[:, 0] + (0.2 + 2 * X[:, 1]) * rng.normal(size=8000)
    model = Regressor(loss="quantile", quantile=quantile, random_state=0).fit(X[:4000], y[:4000])
    is_below, is_noisy = y[4000:] < model.predict(X[4000:]), X[4000:, 1] > 0.5
    assert is_below[is_noisy].mean() == pytest.approx(quantile, abs=0.035)
    assert is_below[~is_noisy].mean() == pytest.approx(quantile, abs=0.035)


def test_absolute_error_resists_outliers():
    X, y = make_table(1000)
    y[::20] = 1e9
    model = Regressor(loss="absolute_error", random_state=0).fit(X, y)
    assert model.score(*make_table(1000, seed=1, noise=0)) > 0.8


def test_absolute_error_fits_target_with_mostly_zeros():
    X = np.random.default_rng(0).random((2000, 3))
    y = np.maximum(X[:, 0] + X[:, 1] - 1.3, 0)
    assert Regressor(loss="absolute_error", random_state=0).fit(X, y).score(X, y) > 0.9


@parametrize_loss
@pytest.mark.parametrize("row_count", [1, 60])
def test_regressor_predicts_constant_target(options, row_count):
    X = make_table(row_count)[0]
    assert (Regressor(**options).fit(X, np.full(row_count, 0.1)).predict(X) == 0.1).all()


def test_regressor_error_is_unaffected_by_copied_rows():
    (X, y), test = make_table(300, noise=5), make_table(2000, seed=1, noise=0)
    single, copied = (Regressor(random_state=0).fit(X.repeat(k, axis=0), y.repeat(k)) for k in (1, 3))
    assert copied.score(*test) > single.score(*test) - 0.1


@parametrize_loss
def test_fit_is_independent_of_n_jobs(options):
    X, y = make_table(20_000)
    first, second = (Regressor(4, n_jobs=n, random_state=0, **options).fit(X, y).predict(X) for n in (1, 3))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_single_row_prediction_equals_batch_prediction(container):
    X, y = make_table(600)
    X[::7, 0] = np.nan
    model = Regressor(random_state=0).fit(container(X), y)
    predictions = [model.predict(container(X[i : i + 1]))[0] for i in range(40)]
    np.testing.assert_array_equal(predictions, model.predict(container(X))[:40])


def test_validation_set_selects_round_count():
    (X, y), (X_val, y_val) = make_table(600), make_table(300, seed=1)
    agreeing, opposed = (
        Regressor(random_state=0).fit(X, y, X_val=X_val, y_val=v) for v in (y_val, y_val[::-1])
    )
    assert agreeing.n_estimators_ > 2 * opposed.n_estimators_


@pytest.mark.parametrize("estimator", [Ridge(), DecisionTreeRegressor(max_depth=3)])
def test_regressor_accepts_sklearn_weak_learner(estimator):
    model = Regressor(10, 3, estimator=estimator, random_state=0).fit(*make_table(500))
    assert model.score(*make_table(500, seed=1, noise=0)) > 0.65


@pytest.mark.parametrize("strategy", ["igs", "qbc"])
def test_regressor_serves_as_learner_model(strategy):
    X, y = make_table(200)
    learner = ActiveLearner(X, strategy=strategy, model=Regressor(), random_state=0)
    for _ in range(3):
        learner.tell(rows := learner.ask(15), y[rows])
    assert np.corrcoef(np.asarray(learner.predict()).ravel(), y)[0, 1] > 0.6


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"loss": "squared"}, [0, 1], "Did you mean 'squared_error'"),
        ({"loss": "quantile"}, [0, 1], "requires quantile"),
        ({"loss": "quantile", "quantile": 95}, [0, 1], "got 95"),
        ({"quantile": 0.9}, [0, 1], "requires loss='quantile'"),
        ({"estimator": LogisticRegression()}, [0, 1], "scikit-learn regressor"),
        ({}, [0, np.nan], "NaN"),
        ({}, ["1", "<0.1"], "<0.1"),
    ],
)
def test_fit_rejects_invalid_input(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**parameters).fit([[0], [1]], y)
