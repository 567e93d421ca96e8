"""Class labels in the learner, its strategies and its default classifier."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from fewfit import ActiveLearner, ConcurrentAdaBoostClassifier
from fewfit.active.auto_classifier import AutoClassifier
from fewfit.active.registry import CLASSIFICATION_STRATEGIES
from fewfit.observations import Observation

X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (200, 2)), columns=["a", "b"])
y = pd.Series(np.where(X["a"] > 0.3, "pass", np.where(X["b"] > 0, "fail", "crack")))


def make_learner(strategy="auto", label_count=20, **options):
    learner = ActiveLearner(X, strategy, task="classification", **options)
    learner.tell(range(label_count), y[:label_count])
    return learner


@pytest.mark.parametrize("strategy", CLASSIFICATION_STRATEGIES)
def test_strategy_learns_classes(strategy):
    learner = ActiveLearner(X, strategy, task="classification")
    for _ in range(6):
        learner.tell(ids := learner.ask(5), y[ids])
    assert (learner.predict() != y).mean() < 0.15


@pytest.mark.parametrize("strategy", sorted(set(CLASSIFICATION_STRATEGIES) - {"irdm"}))
def test_strategy_queries_argmax_of_scores(strategy):
    learner = make_learner(strategy)
    learner.ask(2)
    assert [learner.scores.idxmax()] == learner.ask()


@pytest.mark.parametrize("strategy", ["auto", "igs", "qbc", "margin"])
def test_queries_ignore_unobserved_labels_of_oracle(strategy):
    simulated, interactive = (ActiveLearner(X, strategy, task="classification") for _ in range(2))
    assert simulated.run(y, 12) == interactive.run(y.get, 12)


@pytest.mark.parametrize(
    "labels", [["b", "a"], [7, -2], [True, False], [0.5, 1.5], ["<1", ">1"], [(1, 2), (0, 1)], ["a", 3]]
)
def test_predict_returns_labels_of_any_type(labels):
    learner = ActiveLearner([0, 1, 9, 10], task="classification")
    learner.tell([0, 3], labels)
    assert learner.predict().tolist() == [labels[0], labels[0], labels[1], labels[1]]


def test_predict_proba_has_sorted_observed_classes():
    learner = make_learner()
    learner.tell(50, "typo")
    learner.release(50)
    probabilities = learner.predict_proba()
    assert list(probabilities) == ["crack", "fail", "pass"]
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert probabilities.idxmax(axis=1).tolist() == learner.predict().tolist()
    assert probabilities.loc[0, y[0]] == 1


def test_tell_unwraps_observation():
    learner = make_learner()
    learner.tell([100, 101], [Observation("bent"), "bent"])
    assert learner.predict()[[100, 101]].tolist() == ["bent", "bent"]


def test_replicates_take_majority_label():
    learner = make_learner()
    for label in ["crack", "pass", "pass"]:
        learner.tell(100, label, replicate=True)
    assert learner.predict()[100] == "pass"


@pytest.mark.parametrize("strategy", ["auto", "igs", "qbc", "entropy"])
@pytest.mark.parametrize(
    "model",
    [
        AutoClassifier(),
        SVC(),
        make_pipeline(make_column_transformer((StandardScaler(), ["a", "b"])), LogisticRegression()),
        pytest.param(ConcurrentAdaBoostClassifier(n_estimators=3), marks=pytest.mark.slow),
    ],
)
def test_classifier_starts_with_one_class(strategy, model):
    learner = ActiveLearner(X, strategy, model)
    learner.tell(y.index[y == "pass"][:6], ["pass"] * 6)
    assert set(learner.predict()) == {"pass"}
    assert np.isnan(learner.estimated_error())
    learner.run(y, 14)
    assert learner.predict_proba(X[:3]).shape == (3, 3)


def test_auto_finds_rare_class():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(size=(990, 3)), rng.normal([0, 5, 5], 0.3, (10, 3))])
    labels = np.append(points[:990, 0] > 0, [2] * 10)
    assert 2 in labels[ActiveLearner(points, task="classification").run(labels, 30)]


def test_auto_finds_rare_class_far_from_boundary():
    labels = np.where(X["a"] + X["b"] > 1.25, "rare", X["a"] > -0.3)
    assert "rare" in labels[ActiveLearner(X, task="classification").run(labels, 25)]


def test_igs_score_is_distance_times_probability_of_other_class():
    learner = make_learner("igs")
    pool, probabilities = learner.pool, learner.predict_proba(X)
    products = [np.linalg.norm(pool.X - pool.X[m], axis=1) * (1 - probabilities[y[m]]) for m in range(20)]
    assert np.allclose(learner.scores[20:], np.min(products, axis=0)[20:])


def test_custom_score_reads_probabilities():
    learner = make_learner(lambda pool: pool.probabilities[:, -1])
    assert y[learner.ask()[0]] == "pass"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "emcm"}, "'emcm' does not support classification"),
        ({"strategy": "margin", "task": None}, "'margin' does not support regression"),
        ({"model": Ridge()}, r"Ridge\(\) does not support classification"),
        ({"model": SVC(), "task": "regression"}, r"SVC\(\) does not support regression"),
        ({"goal": "max"}, "one of its classes"),
        ({"bounds": (0, 1)}, "only to numeric targets"),
        ({"task": "classify"}, "classification"),
    ],
)
def test_learner_rejects_unsupported_combination(options, message):
    with pytest.raises(ValueError, match=message):
        ActiveLearner(X, **{"task": "classification"} | options)


@pytest.mark.parametrize("name", ["Badge", "TypiClust", "UncertaintySampling", "QueryByCommittee", "CoreSet"])
@pytest.mark.parametrize("label_count", [5, 20])
def test_activeml_strategy_queries_batch(name, label_count):
    learner = ActiveLearner(X, getattr(pytest.importorskip("skactiveml.pool"), name)(), task="classification")
    labels = y.sort_values()[:label_count] if label_count == 5 else y[:label_count]
    learner.tell(labels.index, labels)
    assert len(set(learner.ask(3) + learner.ask(2)) - set(labels.index)) == 5


def test_estimated_error_tracks_error_rate():
    noisy = y.where(np.random.default_rng(1).random(len(y)) > 0.3, "pass")
    learner = ActiveLearner(X, task="classification")
    learner.run(noisy, 40)
    true_error = (learner.predict() != noisy).drop(learner.labelled).mean()
    assert 0.6 < learner.estimated_error() / true_error < 1.6


def test_cross_validate_returns_labels():
    table = make_learner(label_count=40).cross_validate()
    assert (table["measured"] == table["prediction"]).mean() > 0.7


def test_explain_gives_probability_of_goal_class():
    effects = make_learner(label_count=60, goal="pass").explain().effects.query("factor == 'a'")
    assert effects["effect"].iloc[0] < 0.3 < 0.7 < effects["effect"].iloc[-1]


def test_pickled_learner_makes_same_queries():
    learner = make_learner()
    learner.ask(2)
    assert pickle.loads(pickle.dumps(learner)).ask(3) == learner.ask(3)


def test_class_goal_queries_that_class():
    learner = make_learner(goal="crack")
    assert (y[learner.ask(5)] == "crack").all()


def test_class_constraint_limits_numeric_objective():
    Y = pd.DataFrame({"yield": X["b"] - X["a"], "outcome": y})
    learner = ActiveLearner(X, goal={"yield": "max", "outcome": "pass"}, task={"outcome": "classification"})
    learner.run(Y, 25)
    best = learner.best().query("status == 'measured'")
    assert (best["outcome"] == "pass").all()
    assert best["yield"].iloc[0] > Y.loc[y == "pass", "yield"].nlargest(3).min() - 0.02


def test_mixed_targets_are_learnt_without_goal():
    Y = pd.DataFrame({"yield": X["b"] - X["a"], "outcome": y})
    learner = ActiveLearner(X, targets=["yield", "outcome"], task={"outcome": "classification"})
    learner.run(Y, 30)
    assert (learner.predict()["outcome"] != y).mean() < 0.15


@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_binary_numeric_target_has_calibrated_rmse(bounds):
    noisy = (X["a"] + np.random.default_rng(1).normal(size=len(X)) > 0) * 1.0
    learner = ActiveLearner(X, bounds=bounds)
    learner.run(noisy, 24)
    true_rmse = np.sqrt(((learner.predict() - noisy).drop(learner.labelled) ** 2).mean())
    assert 0.7 < learner.estimated_error() / true_rmse < 1.3


def test_auto_classifier_is_less_confident_on_noise():
    noise = np.random.default_rng(1).permutation(y)
    signal_confidence, noise_confidence = (
        AutoClassifier().fit(X[:100], labels[:100]).predict_proba(X[100:]).max(axis=1).mean()
        for labels in (y, noise)
    )
    assert noise_confidence < 0.55 < 0.85 < signal_confidence


@pytest.mark.slow
def test_auto_classifier_passes_estimator_checks():
    check_estimator(AutoClassifier(), on_skip=None)
