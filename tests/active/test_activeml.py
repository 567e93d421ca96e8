"""The adapter for scikit-activeml, against direct calls of its strategies."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from fewfit import ActiveLearner, compare

pytest.importorskip("skactiveml")

from skactiveml import pool as activeml
from skactiveml.classifier import SklearnClassifier
from skactiveml.regressor import SklearnRegressor

from fewfit.active.strategies.activeml import ActiveMLStrategy

X = np.random.default_rng(0).normal(size=(30, 2))
y = X @ [1, 2] + np.sin(3 * X[:, 0])
INITIAL_LABELS = np.where(np.arange(30) < 6, y, np.nan)


def start_learner(strategy, model=None, labels=y):
    learner = ActiveLearner(X, strategy, model, scale=False)
    learner.tell(range(6), labels[:6])
    return learner


def test_adapter_queries_with_model_of_learner():
    strategy = activeml.GreedySamplingTarget(random_state=0)
    expected = strategy.query(X, INITIAL_LABELS, SklearnRegressor(Ridge(3)), batch_size=4)
    assert start_learner(strategy, Ridge(3)).ask(4) == expected.tolist()


def test_adapter_passes_query_arguments():
    classes, strategy = (X[:, 0] > 0.2) * 1.0, activeml.Badge(random_state=0)
    classifier = SklearnClassifier(LogisticRegression(), classes=[0, 1])
    expected = strategy.query(
        X, np.where(np.isnan(INITIAL_LABELS), np.nan, classes), classifier, batch_size=3
    )
    assert start_learner(ActiveMLStrategy(strategy, clf=classifier), labels=classes).ask(3) == list(expected)


@pytest.mark.parametrize(
    "strategy",
    [
        activeml.RandomSampling(),
        activeml.CoreSet(),
        activeml.TypiClust(),
        activeml.QueryByCommittee(),
        activeml.ExpectedModelChangeMaximization(),
        activeml.ExpectedModelVarianceReduction(),
        activeml.SubSamplingWrapper(activeml.GreedySamplingTarget(), max_candidates=0.5),
    ],
    ids=lambda strategy: type(strategy).__name__,
)
def test_adapter_returns_reproducible_available_rows(strategy):
    learner = start_learner(strategy)
    learner.skip(range(6, 20))
    copy, top = pickle.loads(pickle.dumps(learner)), np.nanargmax(learner.scores)
    rows = learner.ask() + learner.ask(2)
    assert rows[0] == top
    assert len(set(rows) & set(range(20, 30))) == 3
    assert copy.ask() + copy.ask(2) == rows


def test_adapter_names_missing_argument():
    with pytest.raises(ValueError, match=r"ActiveMLStrategy\(strategy, clf=\.\.\.\)"):
        start_learner(activeml.Badge()).ask()


def test_compare_uses_adapted_class_name():
    curves = compare({"generated": (X, y)}, ["random", activeml.CoreSet()], runs=1, budget=5, progress=False)
    assert set(curves["strategy"]) == {"random", "CoreSet"}
