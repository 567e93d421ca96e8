import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

from fewfit import ConcurrentAdaBoostClassifier as Classifier
from fewfit.boosting.losses import Calibration
from fewfit.boosting.stopping import select_folds

parametrize_row_count = pytest.mark.parametrize("row_count", [1000, 25_000])


def make_xor(row_count, seed=0):
    X = np.random.default_rng(seed).normal(size=(row_count, 6))
    return X, X[:, 0] * X[:, 1] > 0


def make_additive(row_count, seed=0):
    """Return X, y and the true probabilities of a noisy additive model."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 20))
    probabilities = expit(0.5 * X[:, :4].sum(axis=1))
    return X, rng.random(row_count) < probabilities, probabilities


@parametrize_row_count
@pytest.mark.parametrize("options", [{}, {"n_estimators": 30}, {"early_stopping": False}])
def test_auto_depth_fits_interaction(row_count, options):
    model = Classifier(random_state=0, **options).fit(*make_xor(row_count))
    assert model.score(*make_xor(2000, seed=1)) > 0.95
    assert model.depths_.max() > 1


@parametrize_row_count
def test_early_stopping_prevents_overfitting(row_count):
    X, y, probabilities = make_additive(20_000, seed=1)
    train = make_additive(row_count)[:2]
    loss = log_loss(y, Classifier(random_state=0).fit(*train).predict_proba(X))
    assert loss < 1.06 * log_loss(y, probabilities)
    assert loss < log_loss(y, Classifier(max_depth=5, random_state=0).fit(*train).predict_proba(X))


@parametrize_row_count
def test_early_stopping_predicts_prior_without_signal(row_count):
    X, y = make_additive(row_count)[0], np.arange(row_count) % 4 == 0
    model = Classifier(random_state=0).fit(X, y)
    assert model.n_estimators_ < 20
    assert abs(model.predict_proba(make_additive(1000, seed=1)[0])[:, 1] - 0.25).mean() < 0.06


@parametrize_row_count
@pytest.mark.parametrize("n", [1, 2, 9])
def test_n_estimators_is_exact_or_upper_bound(row_count, n):
    assert Classifier(n, random_state=0).fit(*make_xor(row_count)).n_estimators_ == n
    assert 0 < Classifier(n, early_stopping=True, random_state=0).fit(*make_xor(row_count)).n_estimators_ <= n


@pytest.mark.parametrize("options", [{"max_depth": 4}, {"estimator": DecisionTreeClassifier(max_depth=4)}])
def test_early_stopping_keeps_specified_learner(options):
    model = Classifier(500, early_stopping=True, random_state=0, **options).fit(*make_additive(600)[:2])
    assert model.n_estimators_ < 30
    assert len(set(model.depths_)) == 1


@parametrize_row_count
def test_staged_predictions_span_depths(row_count):
    X, y, _ = make_additive(row_count)
    model = Classifier(random_state=3).fit(X, y ^ (X[:, 4] * X[:, 5] > 1.5))
    stages = list(model.staged_decision_function(X))
    assert len(set(model.depths_)) == 2
    assert len(stages) == len(model.depths_) == len(model.estimator_errors_) == model.n_estimators_
    np.testing.assert_array_equal(stages[-1], model.decision_function(X))
    last = model.member_outputs(X, model.n_estimators_ - 1).sum(axis=0)
    assert np.corrcoef(last, stages[-1] - stages[-2])[0, 1] > 0.9


@parametrize_row_count
def test_refit_includes_validation_rows(row_count, monkeypatch):
    X, y, _ = make_additive(row_count)
    held_out = np.arange(row_count // 10)
    X[:, -1] = 0
    X[held_out[y[held_out]], -1] = 1  # this feature is constant outside the validation rows
    monkeypatch.setattr("fewfit.boosting.stopping.select_folds", lambda *_: held_out[None])
    assert Classifier(random_state=0).fit(X, y).feature_importances_[-1] > 0.01


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csc_array])
def test_validation_set_selects_round_count_without_training(container):
    (X, y), (X_val, y_val) = make_xor(1000), make_xor(500, seed=1)
    X[:, -1], X_val[:, -1] = 0, y_val
    agreeing, opposed = (
        Classifier(random_state=0).fit(container(X), y, X_val=container(X_val), y_val=labels)
        for labels in (y_val, ~y_val)
    )
    assert agreeing.n_estimators_ > 2 * opposed.n_estimators_
    assert agreeing.feature_importances_[-1] == 0
    assert agreeing.score(container(X_val), y_val) > 0.95


@pytest.mark.parametrize(
    ("options", "validation", "message"),
    [
        ({}, {"X_val": [[0]]}, "both X_val and y_val"),
        ({}, {"X_val": [[0]], "y_val": ["c"]}, "class 'c'"),
        ({}, {"X_val": [[0]], "y_val": ["a", "b"]}, "1 rows, but y_val has 2"),
        ({}, {"X_val": [[0, 1]], "y_val": ["a"]}, "2 features"),
        ({}, {"X_val": [[0]], "y_val": ["a"], "sample_weight_val": [0]}, "sample_weight_val"),
        ({"early_stopping": False}, {"X_val": [[0]], "y_val": ["a"]}, "early_stopping is False"),
        ({"algorithm": "discrete"}, {"X_val": [[0]], "y_val": ["a"]}, "algorithm='real'"),
    ],
)
def test_fit_rejects_invalid_validation_set(options, validation, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**options).fit([[0], [1]], ["a", "b"], **validation)


def test_select_folds_stratifies():
    y = np.repeat([0, 1, 2], [700, 250, 50])
    assert np.bincount(y[select_folds(y, np.random.default_rng(0))[0]]).tolist() == [140, 50, 10]


@pytest.mark.parametrize(
    "distort", [lambda z: z, lambda z: 1.6 * z, lambda z: z / 2, lambda z: np.cbrt(4 * z)]
)
def test_calibration_inverts_monotonic_distortion(distort):
    rng = np.random.default_rng(0)
    log_odds = np.sort(rng.normal(0, 2, 10_000))
    positive = rng.random(10_000) < expit(log_odds)
    restored = Calibration.fit(distort(log_odds), positive, np.ones(10_000))(distort(log_odds))
    assert abs(expit(restored) - expit(log_odds)).mean() < 0.02
    assert (np.diff(restored) > 0).all()


@pytest.mark.parametrize("row_count", [10, 13, 49, 120, 299])
def test_select_folds_returns_disjoint_folds_for_small_table(row_count):
    folds = select_folds(np.arange(row_count) % 2, np.random.default_rng(0))
    assert len(folds) > 1
    assert len(np.unique(folds)) == folds.size


@pytest.mark.parametrize("row_count", [10, 20, 49, 150])
@pytest.mark.parametrize("dtype", [int, "category"])
def test_classifier_stays_near_prior_on_small_noise_table(row_count, dtype):
    confidences = []
    for seed in range(6):
        X = pd.DataFrame(np.random.default_rng(seed).integers(6, size=(row_count + 200, 5))).astype(dtype)
        model = Classifier(random_state=seed).fit(X[:row_count], np.arange(row_count) % 2)
        confidences.append(model.predict_proba(X[row_count:]).max(axis=1).mean())
    assert np.mean(confidences) < (0.62 if row_count == 10 else 0.6)


def test_classifier_is_confident_on_small_separable_table():
    X = np.random.default_rng(0).normal(size=(540, 3))
    proba = Classifier(random_state=0).fit(X[:40], X[:40, 0] > 0).predict_proba(X[40:])
    assert log_loss(X[40:, 0] > 0, proba) < 0.25


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("max_repeats", [3, 6])
def test_classifier_loss_is_unaffected_by_copied_rows(container, max_repeats):
    (X, y, _), (X_test, y_test, _) = make_additive(300), make_additive(3000, seed=1)
    rows = np.repeat(np.arange(300), np.random.default_rng(0).integers(3, max_repeats + 1, 300))
    single, copied = (
        log_loss(y_test, Classifier(random_state=0).fit(container(X[r]), y[r]).predict_proba(X_test))
        for r in (slice(None), rows)
    )
    assert copied < 1.05 * single
