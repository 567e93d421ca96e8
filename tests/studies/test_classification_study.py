"""`compare` on class labels, and the explorer on its curves."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sklearn_metrics
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from fewfit import compare
from fewfit._validation import to_seed
from fewfit.studies.metrics import CLASS_METRICS, list_metrics, normalised_auc, ranks
from fewfit.studies.protocol import Problem, flip_labels
from fewfit.studies.toys import toy
from fewfit.widgets import ResultsExplorer

X, Y = toy("rare class")[:2]
DATA = {"phases": (X, Y)}
OPTIONS = {"runs": 2, "budget": 9, "n_jobs": 1, "progress": False}


@pytest.fixture(scope="module")
def curves():
    return compare(["iris"], ["random", "margin"], **OPTIONS)


@pytest.mark.parametrize("evaluate", ["pool", "holdout"])
def test_compare_class_metrics_match_scikit_learn(evaluate):
    model, options = GaussianNB(var_smoothing=0.1), OPTIONS | {"budget": 30, "n_initial": 30}
    last = compare(DATA, ["gsx"], model=model, evaluate=evaluate, **options).iloc[0]

    problem = Problem.from_data(X, Y, task="classification")
    learner, codes = problem.start_run(to_seed(0), 0, "gsx", model)
    y = problem.classes.to_numpy()[codes.astype(int)]
    rows = learner.run(y, 30)
    model.fit(learner.pool.X[rows], y[rows])
    if evaluate == "pool":
        probabilities = model.predict_proba(learner.pool.X)
        probabilities[rows] = y[rows, None] == model.classes_
    else:
        X_holdout, codes = problem.get_holdout(to_seed(0), 0)
        y, probabilities = problem.classes.to_numpy()[codes.astype(int)], model.predict_proba(X_holdout)
    predictions = model.classes_[probabilities.argmax(axis=1)]
    assert last[list(CLASS_METRICS)].tolist() == pytest.approx(
        [
            sklearn_metrics.zero_one_loss(y, predictions),
            sklearn_metrics.balanced_accuracy_score(y, predictions),
            sklearn_metrics.log_loss(y, probabilities, labels=model.classes_),
        ]
    )


@pytest.mark.parametrize(
    ("datasets", "options"),
    [
        (["breast_cancer"], {}),
        (DATA, {}),
        ({"boolean": (X, Y == "gel")}, {}),
        ({"categorical": (X, pd.Series(pd.factorize(Y)[0], dtype="category"))}, {}),
        ({"codes": (X, pd.factorize(Y)[0])}, {"task": "classification"}),
        ({"codes": (X, pd.factorize(Y)[0])}, {"model": LogisticRegression()}),
    ],
)
def test_compare_gives_classes_no_rmse(datasets, options):
    assert list_metrics(compare(datasets, ["random"], **options, **OPTIONS)) == list(CLASS_METRICS)


def test_compare_scores_start_with_one_class():
    first = compare(DATA, ["random"], n_initial=1, **OPTIONS).query("k == 1")
    assert first["balanced_accuracy"].tolist() == pytest.approx([1 / 3] * 2)
    assert np.isfinite(first["log_loss"]).all()


def test_compare_aligns_class_labels_by_index():
    table, labels = pd.DataFrame(X), pd.Series(Y)
    expected = compare({"phases": (table, labels)}, ["gsx"], **OPTIONS)
    pd.testing.assert_frame_equal(compare({"phases": (table, labels[::-1])}, ["gsx"], **OPTIONS), expected)


def test_compare_passes_labels_to_custom_metric_and_score():
    def gel_score(y_true, y_pred):
        return sklearn_metrics.recall_score(y_true == "gel", y_pred == "gel")

    def score_uncertainty(pool):
        assert set(pool.y) <= set(Y)
        return -pool.probabilities.max(axis=1)

    metrics = [gel_score, sklearn_metrics.zero_one_loss]
    result = compare(DATA, [score_uncertainty], metrics=metrics, batch=2, **OPTIONS)
    assert result["gel_score"].max() > 0.5
    assert result["zero_one_loss"].tolist() == pytest.approx(result["error_rate"].tolist())


@pytest.mark.parametrize(
    ("datasets", "options", "message"),
    [
        (DATA, {"strategies": ["emcm"]}, "'emcm' does not support classification"),
        (["yacht"], {"strategies": ["margin"]}, "'margin' does not support regression"),
        (DATA, {"model": "ridge"}, "'ridge' does not support classification"),
        (["iris"], {"model": LogisticRegression(), "task": "regression"}, "must be numbers"),
        (["yacht"], {"model": LogisticRegression()}, "2 to 154 classes"),
        ({"one": (X, ["gel"] * len(X))}, {}, "classes .* got 1"),
        ({"gap": (X, [None, *Y[1:]])}, {}, "label for every row"),
        (["iris", "yacht"], {}, r"Only the data sets \['iris'\]"),
        (DATA, {"task": "classify"}, "classify"),
        (DATA, {"task": "classification", "goal": "gel"}, "goal excludes"),
        (DATA, {"label_noise": 2}, "must be <= 1"),
    ],
)
def test_compare_rejects_invalid_class_input(datasets, options, message):
    with pytest.raises(ValueError, match=message):
        compare(datasets, **options, **OPTIONS)


def test_flip_labels_replaces_fraction_with_other_classes():
    labels = pd.Series(flip_labels(np.zeros(10_000), pd.Index(list("abc")), 0.2, seed=0, run=0))
    assert labels.value_counts(normalize=True).to_dict() == pytest.approx({"a": 0.8, "b": 0.1, "c": 0.1}, 0.1)


def test_ranks_follow_direction_of_class_metric(curves):
    curves = curves.assign(**dict.fromkeys(CLASS_METRICS, 1.0 + (curves["strategy"] == "margin")))
    assert [ranks(normalised_auc(curves, name))["margin"]["iris"] for name in CLASS_METRICS] == [2, 1, 2]


def test_explorer_recomputes_saved_class_curves(curves, tmp_path):
    curves.to_parquet(tmp_path / "curves.parquet")
    explorer = ResultsExplorer(tmp_path / "curves.parquet")
    assert "AutoClassifier, pool evaluation, classification" in explorer.status
    assert explorer.toggles.buttons["emcm"].layout.display == "none"
    model = explorer.recompute_controls.create_model()
    recomputed = explorer.results.recompute(["iris"], {"margin": "margin"}, model, 2)
    pd.testing.assert_frame_equal(recomputed.curves, curves)
