"""The baselines from the later literature, and plain top-k batches."""

import numpy as np
import pytest
from sklearn.cluster import KMeans as ReferenceKMeans

import oracles
from fewfit import ActiveLearner
from fewfit.active._kernels.k_means import KMeans
from fewfit.active.ridge import PaperRidge
from fewfit.active.strategies import Strategy, TopK


def generate_data(seed, row_count=80):
    X = np.random.default_rng(seed).normal(size=(row_count, 4)) * [1, 3, 0.5, 1] + 2
    return X, X @ [3, 0.1, 0, -1] + np.sin(3 * X[:, 0])


def fit_clusters(X, cluster_count, seed=0):
    k_means = KMeans(X, seed)
    k_means.grow(cluster_count, 100)
    return k_means


@pytest.mark.parametrize("seed", range(3))
def test_fw_igs_matches_oracle(seed):
    X, y = generate_data(seed)
    assert ActiveLearner(X, "fw_igs", scale=False).run(y, 25) == oracles.select_fw_igs(X, y, 25)


def test_fw_igs_uses_penalty_of_model():
    X, y = generate_data(0)

    class PenalisedRidge:
        fit, predict, penalty = PaperRidge.fit, PaperRidge.predict, 50.0

    queries = ActiveLearner(X, "fw_igs", PaperRidge(50)).run(y, 20)
    assert queries != ActiveLearner(X, "fw_igs", PenalisedRidge()).run(y, 20)


@pytest.mark.parametrize("seed", range(3))
def test_bait_matches_oracle(seed):
    X, _ = generate_data(seed, 50)
    assert ActiveLearner(X, "bait", scale=False).ask(14) == oracles.select_bait(X, 14)


def test_bait_matches_oracle_on_wide_pool():
    X = np.random.default_rng(0).normal(size=(12, 20))
    assert ActiveLearner(X, "bait").ask(8) == oracles.select_bait(X, 8)


@pytest.mark.parametrize("k", [2, 5, 12, 40])
def test_irdm_matches_oracle(k):
    X, _ = generate_data(k)
    learner = ActiveLearner(X, "irdm", scale=False)
    labels = fit_clusters(X, k, learner.pool.seed).get_clusters()
    clusters = sorted((np.flatnonzero(labels == c) for c in range(k)), key=len, reverse=True)
    assert learner.ask(k) == oracles.select_irdm(X, clusters)


def test_irdm_run_designs_whole_budget_with_function_oracle():
    X, y = generate_data(0)
    assert ActiveLearner(X, "irdm").run(y.__getitem__, 9) == ActiveLearner(X, "irdm").ask(9)


def test_irdm_extends_design_into_uncovered_clusters():
    X = np.repeat(100 * np.eye(4), 10, axis=0) + generate_data(0, 40)[0]
    learner = ActiveLearner(X, "irdm")
    learner.tell([0, 25], [1.0, 2.0])
    assert sorted(row // 10 for row in learner.ask(2)) == [1, 3]


def test_k_means_converges_to_fixed_point_of_scikit_learn():
    X, _ = generate_data(0, 3000)
    k_means = fit_clusters(X + 1e9, 7)
    reference = ReferenceKMeans(7, init=k_means.centres + X.mean(axis=0), n_init=1).fit(X)
    np.testing.assert_array_equal(k_means.get_clusters(), reference.labels_)


@pytest.mark.parametrize("name", ["rd_igs", "fw_igs"])
def test_fast_path_returns_argmax_of_score(name):
    X, y = generate_data(0, 300)
    learner = ActiveLearner(X.round(), name)
    for k in learner.steps(y, 70):
        if k >= 4:
            assert learner.strategy.select(learner.pool, 1) == Strategy.select(
                learner.strategy, learner.pool, 1
            )


def test_rd_igs_is_independent_of_earlier_calls():
    X, y = generate_data(0, 300)
    queries, restored = ActiveLearner(X, "rd_igs").run(y, 70), ActiveLearner(X, "rd_igs")
    restored.tell(queries[:60], y[queries[:60]])
    assert restored.run(y, 70) == queries


def test_top_k_returns_highest_scores_of_one_call():
    learner = ActiveLearner([0, 1, 2, 9, 10, 10, 5], TopK(lambda pool: pool.distance))
    learner.tell(0, 1.0)
    assert learner.ask(4) == [4, 5, 3, 6]


def test_top_k_never_returns_unavailable_rows():
    learner = ActiveLearner([0, 1, 2, 3], TopK(lambda pool: [5, -np.inf, 1, -np.inf]))
    learner.tell(0, 1.0)
    assert learner.ask(3) == [2, 1, 3]
