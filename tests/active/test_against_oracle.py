import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracles
from fewfit import ActiveLearner, load_dataset
from fewfit.active.ridge import PaperRidge
from fewfit.active.strategies import Strategy
from fewfit.active.strategies.committee import Random
from fewfit.active.strategies.greedy import IGS, GSx, GSy
from fewfit.active.surrogates.bootstrap import draw_bootstrap_samples


@st.composite
def generate_pools(draw, offsets=(0, 1e9)):
    """Small grids, with many duplicates and ties, or Gaussian rows; sorted or not; far from 0 or not."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(st.sampled_from([2, 5, 30, 400])), draw(st.integers(1, 6))
    X = rng.integers(0, draw(st.integers(1, 5)), (n, d)) if draw(st.booleans()) else rng.normal(size=(n, d))
    X = X[np.argsort(X[:, 0])] if draw(st.booleans()) else X
    return X + draw(st.sampled_from(offsets)), rng.integers(0, draw(st.sampled_from([1, 3, 1000])), n) / 4


class ExactModel:
    """A model without rounding error, so that ties are exact for both implementations."""

    def fit(self, X, y):
        self.shift = y.sum() % 3
        return self

    def predict(self, X):
        return np.floor(X % 7).sum(axis=1) + self.shift


@pytest.mark.parametrize("name", ["gsx", "gsy", "igs"])
@given(generate_pools())
def test_greedy_queries_match_oracle(name, pool):
    X, y = pool
    K, first = min(len(y), 25), ActiveLearner(X, name, scale=False).ask()
    distances = np.linalg.norm(X - X[0] - (X - X[0]).mean(axis=0), axis=1)
    assert distances[first[0]] == pytest.approx(distances.min(), abs=1e-5)
    expected = oracles.select(name, X, y, K, fit=lambda X, y: ExactModel().fit(X, y).predict)
    learner = ActiveLearner(X, name, ExactModel(), scale=False)
    learner.tell(expected[0], y[expected[0]])  # at 1e9, the centroid itself is only good to 1e-7
    assert learner.run(y, K) == expected


@given(generate_pools())
def test_gsx_batch_equals_sequential_queries(pool):
    X, y = pool
    batch, sequential = (ActiveLearner(X, "gsx", scale=False) for _ in range(2))
    for learner in (batch, sequential):
        learner.tell(0, 1.0)
        learner.skip(1)
    n = max(len(y) - 10, 0)  # with 400 rows, enough to use the spatial index
    assert batch.ask(n) + batch.ask(8) == [row for _ in y for row in sequential.ask()]


def test_gsx_spatial_index_matches_oracle():
    X = np.random.default_rng(3).normal(size=(12_345, 3))
    assert ActiveLearner(X, "gsx", scale=False).ask(200) == oracles.select("gsx", X, X[:, 0], 200)


@pytest.mark.parametrize("name", ["gsx", "gsy", "igs"])
@given(generate_pools())
def test_greedy_scores_match_equations(name, pool):
    X, y = pool
    learner = ActiveLearner(X, name, ExactModel(), scale=False, n_initial=1)
    queries = learner.run(y, len(y) // 2 if len(y) < 30 else 12)
    dx = np.linalg.norm(X - X[queries][:, None], axis=2)
    expected = oracles.compute_greedy_scores(
        name, dx, ExactModel().fit(X[queries], y[queries]).predict(X), y[queries]
    )
    expected = dx.min(axis=0) if oracles.select_argmax(expected, queries)[1] else expected
    expected[queries] = np.nan
    np.testing.assert_allclose(learner.scores, expected, rtol=1e-9)


@pytest.mark.parametrize("strategy", [GSx, GSy, IGS, Random])
@given(generate_pools(), st.integers(1, 12), st.integers(0, 3))
def test_fast_path_returns_argmax_of_score(strategy, pool, labels, pending):
    X, y = pool
    learner = ActiveLearner(X, strategy, ExactModel(), scale=False, n_initial=1)
    learner.run(y, min(labels, len(y) - 1))
    learner.ask(min(pending, learner.pool.n_available - 1))
    top = oracles.select_argmax(learner.scores, learner.pool.selected)[0]
    assert learner.ask() == [top]


@pytest.mark.parametrize("strategy", [GSx(), GSy(), IGS()], ids=["gsx", "gsy", "igs"])
@given(generate_pools(), st.lists(st.sampled_from(["tell", "ask", "skip", "release"]), max_size=12))
def test_fast_path_matches_definition_after_state_changes(strategy, pool, actions):
    X, y = pool
    learner = ActiveLearner(X, strategy, ExactModel(), scale=False, n_initial=1)
    learner.tell(0, y[0])
    for action in actions:
        if learner.pool.n_available < 2:
            break
        expected = Strategy.select(strategy, learner.pool, 1)
        expected = expected or Strategy.select(GSx(), learner.pool, 1) or [learner.pool.available.argmax()]
        assert learner.ask() == expected
        if action == "tell":
            learner.tell(expected, y[expected])
        elif action == "skip":
            learner.skip(expected)
        elif action == "release":
            learner.release(learner.pending + learner.skipped + learner.labelled[2:])


@given(generate_pools(), st.integers(1, 12))
def test_pool_distance_matches_equation_2(pool, query_count):
    learner = ActiveLearner(pool[0], "gsx", scale=False)
    for _ in range(min(query_count, len(pool[0]) - 1)):
        learner.ask()
        available = learner.pool.available
        np.testing.assert_allclose(learner.pool.distance[available], GSx().score(learner.pool)[available])


@pytest.mark.parametrize("name", ["gsy", "igs"])
def test_output_distances_multiply_across_targets(name):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(60, 2)), rng.normal(size=(60, 3))
    learner = ActiveLearner(X, name, scale=False, targets=["a", "b", "c"])
    queries = learner.run(Y, 9)
    f = np.column_stack([oracles.fit_ridge(X[queries], y[queries])(X) for y in Y.T])
    dy = np.abs(f - Y[queries][:, None]).prod(axis=2)
    dx = np.linalg.norm(X - X[queries][:, None], axis=2) if name == "igs" else 1
    expected = (dx * dy).min(axis=0)
    expected[queries] = np.nan
    np.testing.assert_allclose(learner.scores, expected)


@given(generate_pools(offsets=(0, 1e6)), st.integers(1, 40), st.sampled_from([0.01, 3]))
def test_ridge_matches_oracle(pool, k, penalty):
    X, y = pool
    expected = oracles.fit_ridge(X[:k], y[:k], penalty)(X)
    np.testing.assert_allclose(
        PaperRidge(penalty).fit(X[:k], y[:k]).predict(X), expected, rtol=1e-5, atol=1e-4
    )


def test_unpenalised_ridge_handles_collinear_columns():
    x = np.arange(6.0)
    X = np.c_[x, 2 * x]
    np.testing.assert_allclose(PaperRidge(0).fit(X, 3 * x).predict(X), 3 * x, atol=1e-9)


@pytest.mark.parametrize("name", ["qbc", "emcm"])
def test_committee_scores_match_oracle(name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 3)), rng.normal(size=80)
    learner = ActiveLearner(X, name, scale=False)
    queries = np.array(learner.run(y, 10))
    members = np.array(
        [
            oracles.fit_ridge(X[rows], y[rows])(X)
            for rows in queries[draw_bootstrap_samples(4, 10, learner.pool.seed)]
        ]
    )
    expected = oracles.compute_committee_scores(
        name, X, oracles.fit_ridge(X[queries], y[queries])(X), members
    )
    expected[queries] = np.nan
    assert len(np.unique(members, axis=0)) == 4
    np.testing.assert_allclose(learner.scores, expected)
    assert queries[:3].tolist() == ActiveLearner(X, "random").ask(3)


@pytest.mark.parametrize("name", ["gsx", "igs"])
def test_threaded_queries_match_oracle(name):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(110_000, 10)) + 5 * rng.integers(0, 2, (110_000, 1))
    y = np.sin(X[:, 0]) + X[:, 1]
    assert ActiveLearner(X, name, scale=False).run(y, 20) == oracles.select(name, X, y, 20)


def test_lcmd_matches_oracle():
    X = np.random.default_rng(2).normal(size=(300, 3))
    assert ActiveLearner(X, "lcmd", scale=False).ask(30) == oracles.select_lcmd(X, 30)


def test_rd_igs_queries_largest_unlabelled_cluster():
    blob = np.array([[0, 0], [0.1, 0], [-0.1, 0], [0, 0.1], [0, -0.1]])
    X = np.vstack([np.tile(blob, (3, 1)), blob + 10, blob[:3] + np.array([0, 12])])
    learner = ActiveLearner(X[:20], "rd_igs", scale=False)
    assert learner.ask(2) == [0, 15]
    learner = ActiveLearner(X, "rd_igs", scale=False)
    learner.tell([0, 15], [0.0, 1.0])
    assert np.flatnonzero(learner.scores > 0).tolist() == [20, 21, 22]


@pytest.mark.parametrize("dataset", ["concrete_cs", "auto_mpg", "no2", "housing"])
def test_queries_and_errors_match_reference(dataset, get_external_path):
    reference = json.loads(get_external_path("reference/picks.json").read_text())[dataset]
    X, y = load_dataset(dataset)
    for name, expected in reference.items():
        learner = ActiveLearner(X, name)
        assert learner.run(y, 30) == expected["picks"]
        assert np.sqrt(np.mean((learner.predict() - y) ** 2)) == pytest.approx(expected["rmse"], abs=1e-6)
        assert learner.predict().corr(y) == pytest.approx(expected["cc"], abs=1e-6)
