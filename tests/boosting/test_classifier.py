import threading
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, make_classification, make_hastie_10_2
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import compute_sample_weight
from sklearn.utils.estimator_checks import check_estimator

from fewfit import ConcurrentAdaBoostClassifier as Classifier
from fewfit import load_dataset
from fewfit.studies.boosting import split

parametrize_algorithm = pytest.mark.parametrize("algorithm", ["real", "discrete"])
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@parametrize_algorithm
@pytest.mark.slow
def test_classifier_passes_sklearn_checks(algorithm):
    results = check_estimator(Classifier(algorithm=algorithm), on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_classifier_supports_grid_search_in_pipeline():
    grid = {"concurrentadaboostclassifier__max_depth": [1, 2]}
    search = GridSearchCV(make_pipeline(StandardScaler(), Classifier(random_state=0)), grid)
    assert search.fit(*load_iris(return_X_y=True)).best_score_ > 0.9


@parametrize_algorithm
def test_fit_stays_finite_with_large_learning_rate(algorithm):
    model = Classifier(algorithm=algorithm, learning_rate=23, random_state=0).fit([[0], [1], [2]], [0, 1, 0])
    assert np.isfinite(model.decision_function([[0], [1], [2]])).all()
    assert np.isfinite(model.estimator_weights_).all()
    assert np.isfinite(model.feature_importances_).all()


@parametrize_algorithm
def test_round_attributes_match_ensemble_length(algorithm):
    model = Classifier(3, algorithm=algorithm, random_state=0).fit([[0], [1]], [0, 1])
    assert model.predict([[0], [1]]).tolist() == [0, 1]
    assert len(model.estimator_weights_) == 3
    assert len(model.estimator_errors_) == 3
    assert len(list(model.staged_predict([[0]]))) == 3


@parametrize_algorithm
def test_classifier_predicts_prior_without_signal(algorithm):
    for y in ([0, 1], [0, 0, 0, 1]):
        proba = (
            Classifier(algorithm=algorithm, random_state=0).fit(np.zeros((len(y), 1)), y).predict_proba([[0]])
        )
        assert proba[0, 1] == pytest.approx(np.mean(y), abs=0.01)


def test_fit_warns_on_early_termination():
    with pytest.warns(ConvergenceWarning, match="Stopped after 0 of 50") as caught:
        Classifier(algorithm="discrete").fit([[0], [0]], [0, 1])
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = Classifier(algorithm="discrete", subsample=0.01, random_state=0).fit(
            *load_dataset("breast_cancer")
        )
    assert model.n_estimators_ == 50


@parametrize_algorithm
@pytest.mark.parametrize("y", [[0, 0, 1, 1], [1, 0, 1, 1], [0, 1, 1, 1]])
def test_trees_route_missing_values_to_either_child(algorithm, y):
    X = [[0], [1], [np.nan], [np.nan]]
    assert Classifier(algorithm=algorithm, random_state=0).fit(X, y).predict(X).tolist() == y


@parametrize_algorithm
@pytest.mark.parametrize("classes", [2, 10])
def test_predictions_probabilities_and_stages_agree(algorithm, classes):
    X, y = load_digits(n_class=classes, return_X_y=True)
    train, test, y_train, y_test = split(X, np.array(list("jihgfedcba"))[y], 0)
    model = Classifier(algorithm=algorithm, max_depth=3, random_state=0).fit(train, y_train)
    proba = model.predict_proba(test)
    assert (model.classes_[proba.argmax(axis=1)] == model.predict(test)).all()
    assert proba.min() < 0.01
    assert proba.max() > 0.99
    np.testing.assert_array_equal(list(model.staged_predict_proba(test))[-1], proba)
    assert list(model.staged_score(test, y_test))[-1] == model.score(test, y_test) > 0.93


@parametrize_algorithm
@pytest.mark.parametrize(
    "options", [{}, {"max_depth": 4}, {"estimator": DecisionTreeClassifier(max_features=1, max_depth=2)}]
)
def test_fit_is_independent_of_n_jobs_and_members_differ(algorithm, options):
    X, y = make_classification(60_000 if not options else 20_000, 8, random_state=0)
    models = [
        Classifier(4, algorithm=algorithm, n_jobs=n, random_state=1, **options).fit(X, y) for n in (1, 2, 7)
    ]
    for model in models[1:]:
        np.testing.assert_array_equal(model.decision_function(X), models[0].decision_function(X))
    assert len(np.unique(np.sign(models[0].member_outputs(X, 3)), axis=0)) > 3


def test_members_train_concurrently():
    barrier = threading.Barrier(3, timeout=20)

    class BarrierTree(DecisionTreeClassifier):
        def fit(self, X, y):
            barrier.wait()
            return super().fit(X, y)

    model = Classifier(2, 3, estimator=BarrierTree(), n_jobs=3).fit(*make_classification(200, random_state=0))
    assert model.n_estimators_ == 2


@parametrize_algorithm
@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
@pytest.mark.slow
def test_classifier_accepts_sklearn_weak_learner(algorithm, estimator):
    X, y = load_iris(return_X_y=True)
    assert (
        Classifier(8, 3, algorithm=algorithm, estimator=estimator, random_state=0).fit(X, y).score(X, y) > 0.8
    )


@parametrize_algorithm
def test_sparse_input_stays_sparse(algorithm):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(
        (np.ones(40_000), (rng.integers(2000, size=40_000), rng.integers(59_794, size=40_000)))
    )
    y = rng.integers(2, size=2000)
    X = sparse.hstack([X, sparse.csr_array(y[:, None] * 1.0)], format="csr")
    Classifier(1, algorithm=algorithm).fit(X, y).predict(X)
    tracemalloc.start()
    model = Classifier(5, algorithm=algorithm, max_depth=2, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert model.feature_importances_.argmax() == X.shape[1] - 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.shape[0] * X.shape[1] / 8


def test_fractional_sample_weights_are_scale_invariant():
    X, y = make_classification(1500, random_state=0)
    weights = np.where(y == 1, 0.75, 0.125)
    first, second = (
        Classifier(random_state=0).fit(X, y, w).predict_proba(X) for w in (weights, weights / 1024)
    )
    np.testing.assert_allclose(first, second)
    assert first[:, 1].mean() > Classifier(random_state=0).fit(X, y).predict_proba(X)[:, 1].mean() + 0.03


@parametrize_algorithm
@pytest.mark.parametrize("class_weight", ["balanced", {"yes": 2.5}])
def test_class_weight_equals_sample_weight(algorithm, class_weight):
    X, y = make_classification(1500, weights=[0.85], random_state=0)
    y = np.where(y, "yes", "no")
    unweighted = Classifier(algorithm=algorithm, random_state=0)
    weighted = clone(unweighted).set_params(class_weight=class_weight).fit(X, y).predict_proba(X)
    assert weighted[:, 1].mean() > unweighted.fit(X, y).predict_proba(X)[:, 1].mean()
    by_row = compute_sample_weight(class_weight, y)
    np.testing.assert_array_equal(weighted, unweighted.fit(X, y, by_row).predict_proba(X))


@parametrize_algorithm
@pytest.mark.parametrize("depth", [1, 3])
def test_short_fit_is_prefix_of_long_fit(algorithm, depth):
    X, y = make_classification(3000, n_classes=3, n_informative=5, random_state=0)
    short, long = (
        Classifier(n, algorithm=algorithm, max_depth=depth, random_state=0).fit(X, y) for n in (5, 40)
    )
    np.testing.assert_array_equal(list(long.staged_predict_proba(X))[4], short.predict_proba(X))


def test_class_weight_accepts_digit_strings():
    model = Classifier(class_weight={"1": 3}).fit([[0]] * 4, ["1", "1", "2", "2"])
    assert model.predict_proba([[0]])[0, 0] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("count", [30, 3000])
@pytest.mark.parametrize("dtype", [str, float])
def test_fit_learns_from_frequency_table(count, dtype):
    expected = np.random.default_rng(0).uniform(0.1, 0.9, 40)
    X, y = pd.DataFrame({"site": np.repeat(np.arange(40), 2).astype(dtype)}), np.tile([0, 1], 40)
    counts = np.round(count * np.column_stack([1 - expected, expected])).ravel()
    proba = Classifier(random_state=0).fit(X, y, counts).predict_proba(X[::2])[:, 1]
    assert np.corrcoef(proba, expected)[0, 1] > 0.9


def test_fit_converges_with_rare_class():
    X, y = make_classification(
        30_000, 10, n_informative=6, weights=[0.998], flip_y=0, class_sep=2, random_state=0
    )
    assert roc_auc_score(y, Classifier(learning_rate=1, random_state=0).fit(X, y).decision_function(X)) > 0.99


@pytest.mark.parametrize(
    "name", ["hastie", "breast_cancer", "quasar_sample", "magic", "spambase", "htru2", "adult"]
)
@pytest.mark.slow
def test_default_classifier_matches_adaboost_and_is_calibrated(name, get_external_path):
    if name == "hastie":
        X, y = make_hastie_10_2(30_000, random_state=0)
    elif name in ("breast_cancer", "quasar_sample"):
        if name == "quasar_sample":
            get_external_path("data/downloads/QSO.csv")
        X, y = load_dataset(name)
    else:
        y = (X := pd.read_csv(get_external_path(f"data/binary/{name}.csv"))).pop("target")
    scores, adaboost_scores, proba, y_true = [], [], [], []
    for seed in range(6 if len(y) < 1000 else 1):
        train, test, y_train, y_test = split(X, y, seed)
        model = Classifier(random_state=seed).fit(train, y_train)
        encoded = split(pd.get_dummies(X) if name == "adult" else X, y, seed)
        adaboost_scores.append(
            AdaBoostClassifier(random_state=0).fit(encoded[0], y_train).score(encoded[1], y_test)
        )
        scores.append(model.score(test, y_test))
        proba += list(model.predict_proba(test)[:, 1])
        y_true += list(y_test == 1)
    assert np.mean(scores) >= np.mean(adaboost_scores)
    bin_errors = np.bincount((np.array(proba) * 9.99).astype(int), np.subtract(proba, y_true))
    assert np.abs(bin_errors).sum() / len(y_true) < 0.03  # the expected calibration error


@pytest.mark.parametrize(
    "parameters",
    [
        {"algorithm": "SAMME"},
        {"subsample": 5},
        {"subsample": "all"},
        {"n_learners": 0},
        {"max_depth": 9},
        {"learning_rate": 0},
        {"n_estimators": 0},
        {"n_jobs": 0},
        {"max_depth": "deep"},
        {"early_stopping": "yes"},
        {"early_stopping": True},
        {"early_stopping": True, "algorithm": "discrete"},
        {"class_weight": "even"},
        {"class_weight": {"1": 2}},
        {"class_weight": {0: -1, 1: 1}},
        {"estimator": StandardScaler()},
    ],
)
def test_fit_rejects_invalid_parameter(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        Classifier(**parameters).fit([[0], [1]], [0, 1])
