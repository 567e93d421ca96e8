"""The contract of every strategy, including a user-defined one."""

import pickle
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

from fewfit import ActiveLearner
from fewfit.active.registry import STRATEGIES
from fewfit.active.strategies.variance import IntegratedVarianceReduction


def score_by_prediction(pool):
    return pool.predictions


class AutoWithRidge(IntegratedVarianceReduction):
    model = "ridge"


pytestmark = pytest.mark.parametrize("strategy", [*STRATEGIES, AutoWithRidge, score_by_prediction])
X = np.random.default_rng(0).normal(size=(60, 3))
y = X @ [1, 2, 0] + np.sin(3 * X[:, 0])


def start_learner(strategy, **options):
    learner = ActiveLearner(X, strategy, **options)
    learner.run(y, 8)
    return learner


def test_ask_returns_each_unskipped_row_once(strategy):
    learner = start_learner(strategy)
    learner.skip(failed := learner.ask(2))
    rest = learner.ask(1000)
    assert sorted(learner.labelled + failed + rest) == list(range(60))
    assert learner.ask(3) == []
    assert np.isnan(learner.scores).all()


def test_ask_returns_top_score_and_inspection_is_pure(strategy):
    learner = ActiveLearner(X, strategy)
    for _ in range(10):
        top = np.nanargmax(learner.scores)
        assert learner.ask() == [top]
        learner.tell(top, y[top])
        learner.estimated_error()
    uninspected = ActiveLearner(X, strategy)
    for budget in [10] if learner.strategy.nested else range(1, 11):
        uninspected.run(y, budget)
    assert learner.labelled == uninspected.labelled


def test_run_is_deterministic_and_preserves_inputs(strategy):
    features, labels, forest = X.copy(), y.copy(), RandomForestRegressor(3)
    first, second = (ActiveLearner(features, strategy, forest, False, 5).run(labels, 7) for _ in range(2))
    assert first == second
    assert (features == X).all()
    assert features.flags.writeable
    assert (labels == y).all()
    assert not hasattr(forest, "estimators_")
    assert forest.random_state is None


def test_learner_pickles_with_pending_rows(strategy):
    learner = start_learner(strategy)
    learner.ask(2)
    assert pickle.loads(pickle.dumps(learner)).run(y, 14) == learner.run(y, 14)


def test_deleted_learner_frees_pool_immediately(strategy):
    learner = start_learner(strategy)
    learner.skip(learner.ask(2))
    learner.ask(2)
    pool = weakref.ref(learner.pool)
    del learner
    assert pool() is None


def test_consecutive_asks_equal_one_batch(strategy):
    learner = start_learner(strategy)
    batch = learner.ask(3) + learner.ask(3)
    assert batch == learner.pending
    learner.release(batch)
    assert learner.ask(6) == start_learner(strategy).ask(6)
    assert learner.pending == batch or not learner.strategy.nested


def test_ask_prefers_distinct_rows_to_duplicates(strategy):
    values = np.array([0, 3, 3, 7, 7])
    learner = ActiveLearner(values, strategy)
    learner.tell(0, 1.0)
    batch = learner.ask(4)
    assert sorted(batch) == [1, 2, 3, 4]
    assert strategy == "random" or set(values[batch[:2]]) == {3, 7}


def test_second_batch_avoids_first_batch(strategy):
    duplicated = np.vstack([X, X + 1e-4])
    learner = ActiveLearner(duplicated, strategy)
    learner.tell(range(8), y[:8])
    both = np.array(learner.ask(3) + learner.ask(3))
    assert len(set(both)) == 6
    assert strategy == "random" or len(set(both % 60)) == 6


def test_learner_handles_mixed_wide_table(strategy):
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(14, 30)), index=list("abcdefghijklmn"))
    table = table.mask(table > 2).assign(kind=["u", "v", None, "w"] * 3 + ["u", ""], same=1.5)
    labels = pd.Series(np.arange(14.0), table.index)
    learner = ActiveLearner(table, strategy)
    order = learner.run(labels, 12)
    mean, std = learner.predict(return_std=True)
    assert (mean[order] == labels[order]).all()
    assert np.isfinite(mean).all()
    assert (std[order] == 0).all()
    assert (std.drop(order) > 0).all()


def test_learner_handles_identical_rows_and_labels(strategy):
    learner = ActiveLearner(np.ones((6, 2)), strategy)
    assert len(set(learner.run(np.full(6, 0.1), 5))) == 5
    np.testing.assert_allclose(learner.predict(), 0.1)


@pytest.mark.slow
def test_memory_is_proportional_to_pool_size(strategy):
    big = np.random.default_rng(2).normal(size=(100_000, 10))
    start_learner(strategy)
    tracemalloc.start()
    ActiveLearner(big, strategy).run(big[:, 0], 12)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * big.nbytes
