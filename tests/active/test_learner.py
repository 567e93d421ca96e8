import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fewfit import ActiveLearner, load_dataset
from fewfit.active.learner import get_default_initial_size
from fewfit.active.strategies import Strategy
from fewfit.active.strategies.greedy import IGS


def test_gsx_starts_nearest_centroid():
    assert ActiveLearner([0, 1, 2, 3, 14], "gsx").ask(3) == [3, 4, 0]


def test_gsx_batch_updates_scores():
    learner = ActiveLearner([0, 5, 10, 10.01], "gsx")
    learner.tell(0, 1)
    assert learner.ask(2) == [3, 1]


def test_tied_scores_fall_back_to_gsx():
    learner = ActiveLearner([0, 1, 2, 10], "igs")
    learner.tell([0, 1], [5, 5])
    assert learner.ask() == [3]


def test_series_values_are_aligned_by_id():
    table, y = pd.DataFrame({"x": [0, 1, 9]}, [30, 10, 20]), pd.Series({10: 1.0, 20: 2.0, 30: 3.0})
    learner = ActiveLearner(table, "gsx")
    assert learner.run(y, 3) == [10, 20, 30]
    learner.tell([30, 20], y[[20, 30]] * 2)
    assert learner.predict().to_dict() == {30: 6, 10: 1, 20: 4}


def test_run_resumes_after_oracle_failure_and_interrupt():
    calls = []

    def measure(row):
        calls.append(row)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return None if row == 4 else row

    learner = ActiveLearner([0, 1, 2, 3, 14], "gsx")
    with pytest.raises(KeyboardInterrupt):
        learner.run(measure, 3)
    assert (learner.labelled, learner.skipped, learner.pending) == ([3], [4], [0])
    assert learner.run(measure, 3) == [3, 0, 1]


def test_ask_propagates_model_exception():
    class Broken:
        def fit(self, X, y):
            raise RuntimeError("out of reagent")

        def predict(self, X):
            return X[:, 0]

    learner = ActiveLearner(np.arange(9), "igs", Broken())
    learner.tell([0, 1], [0, 1])
    with pytest.raises(RuntimeError, match="out of reagent"):
        learner.ask(3)


def test_ask_releases_rows_after_interrupt():
    def score_until_interrupted(pool):
        if len(pool.pending) == 2:
            raise KeyboardInterrupt
        return pool.X[:, 0]

    learner = ActiveLearner(np.arange(9), score_until_interrupted)
    learner.tell(0, 0)
    with pytest.raises(KeyboardInterrupt):
        learner.ask(3)
    assert learner.pending == []
    assert learner.pool.n_available == 8


@pytest.mark.parametrize("strategy", [lambda pool: pool.predictions, "qbc", "emcm", "gsy", "igs", "auto"])
def test_batch_is_invariant_to_target_offset(strategy):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X[:, 0] + X[:, 1] ** 2
    batches = []
    for origin in (50, 323.15):
        learner = ActiveLearner(X, strategy)
        learner.tell(range(10), y[:10] + origin)
        batches.append(learner.ask(8))
    assert batches[0] == batches[1]


def test_strategy_subclass_reads_pool_std():
    class MostUncertain(Strategy):
        def score(self, pool):
            return pool.std

    X, shared = np.random.default_rng(0).normal(size=(50, 2)), MostUncertain()
    for model in ("ridge", "auto", BayesianRidge()):
        learner = ActiveLearner(X, shared, model)
        learner.run(X[:, 0] ** 2, 8)
        assert learner.ask() == [learner.predict(return_std=True)[1].argmax()]
    with pytest.raises(TypeError, match="score"):
        Strategy()


def test_strategy_instance_serves_two_learners():
    rng, shared = np.random.default_rng(0), IGS()
    pools = rng.normal(size=(2, 40, 2))
    learners = [ActiveLearner(X, shared) for X in pools]
    for k in range(1, 10):
        queries = [learner.run(X[:, 0] ** 2, k) for learner, X in zip(learners, pools, strict=True)]
    assert queries == [ActiveLearner(X, "igs").run(X[:, 0] ** 2, 9) for X in pools]


def test_tell_matches_unlabelled_series_by_position():
    learner = ActiveLearner(np.arange(5), "gsx")
    learner.tell([3, 1], pd.Series([30, 10]))
    learner.tell([4, 2], pd.Series([40, 20], ["a", "b"]))
    assert learner.predict()[1:].tolist() == [10, 20, 30, 40]


@pytest.mark.slow
def test_pipeline_receives_raw_or_encoded_features():
    X, y = load_dataset("auto_mpg")
    by_name = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["origin"]), (StandardScaler(), ["weight"])
    )
    for first in (by_name, StandardScaler(copy=False)):
        learner = ActiveLearner(X, "qbc", make_pipeline(first, LinearRegression()))
        before = learner.pool.X.copy()
        learner.run(y, 30)
        assert learner.predict(X[X.columns[::-1]]).corr(y) > 0.75
        assert (before == learner.pool.X).all()


def test_predict_uses_native_std():
    X = np.random.default_rng(0).normal(size=(40, 2))
    learner = ActiveLearner(X, "gsx", BayesianRidge(), scale=False)
    rows = learner.run(X[:, 0] ** 2, 15)
    expected = BayesianRidge().fit(X[rows], X[rows, 0] ** 2).predict(X + 1, return_std=True)
    np.testing.assert_allclose(learner.predict(X + 1, return_std=True), expected)


def test_estimated_error_of_ridge_matches_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    learner = ActiveLearner(X, "igs")
    learner.run(X.sum(axis=1) + rng.normal(0, 2, 500), 80)
    assert learner.estimated_error() == pytest.approx(2, rel=0.25)


def test_default_initial_size_is_capped_for_wide_tables():
    assert [get_default_initial_size(d) for d in (1, 7, 19, 20, 5000)] == [1, 7, 19, 10, 10]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda learner: learner.tell([1, 2], [1, np.nan]), "id 2 is missing"),
        (lambda learner: learner.tell([1, 2], [1]), "2 ids but 1 values"),
        (lambda learner: learner.tell([1, 1], [1, 2]), "given twice"),
        (lambda learner: learner.tell([1, -1], [1, 2]), "No row has the id -1"),
        (lambda learner: learner.tell([3, 4], pd.Series([10, 20], [4, 2])), "none with 3"),
        (lambda learner: learner.tell([1], ["<few"]), "must be numbers"),
        (lambda learner: learner.best(), "no goal"),
        (lambda learner: learner.tell([1], ["high"]), "must be numbers"),
        (lambda learner: learner.tell([1], [np.inf]), "finite"),
        (lambda learner: learner.tell([True, False], [1, 2]), "mask"),
        (lambda learner: learner.skip([1, 0]), "0 is measured"),
        (lambda learner: learner.ask(-1), "n must be"),
        (lambda learner: learner.run([1, 2], 3), "2 values, but X has 5 rows"),
        (lambda learner: learner.predict([[1, 2]]), "must have 1 column.*got 2"),
        (lambda learner: learner.predict_interval(level=90), "between 0 and 1"),
        (lambda _: ActiveLearner([1, 2], "isg"), "Did you mean 'igs'"),
        (lambda _: ActiveLearner([1, 2]).predict(), "No row is measured"),
        (lambda _: ActiveLearner(pd.DataFrame({"x": [1, 2]}, [7, 7])), "7 is repeated"),
    ],
)
def test_learner_rejects_invalid_input_atomically(action, message):
    learner = ActiveLearner(np.arange(5), "igs")
    learner.tell(0, 1)
    with pytest.raises(ValueError, match=message):
        action(learner)
    assert (learner.labelled, learner.pending, learner.skipped) == ([0], [], [])


@pytest.mark.parametrize(("scores", "message"), [([1.0], "all 5 rows"), ([np.nan] * 5, "NaN")])
def test_strategy_with_invalid_scores_is_rejected(scores, message):
    with pytest.raises(ValueError, match=message):
        ActiveLearner(np.arange(5), lambda pool: scores).run(np.arange(5), 3)
