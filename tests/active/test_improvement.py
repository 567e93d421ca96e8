"""Bayesian optimisation."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from fewfit import ActiveLearner
from fewfit.active.pareto import ParetoFront, compute_hypervolume, on_front
from fewfit.active.strategies.improvement import sample_outcomes
from fewfit.gp.predictive import IdentityWarp, PredictiveDistribution
from fewfit.observations import Goal

X = pd.DataFrame(np.random.default_rng(0).uniform(size=(2000, 3)), columns=["a", "b", "c"])
OBJECTIVE = 10 - 20 * (X["a"] - 0.3) ** 2 - 10 * (X["b"] - 0.7) ** 2
points = st.integers(1, 3).flatmap(
    lambda d: st.lists(st.tuples(*[st.integers(0, 4)] * d), min_size=1, max_size=8)
)


def run_batches(oracle, budget=24, table=X, **options):
    learner = ActiveLearner(table, **options)
    while len(learner.labelled) < budget:
        learner.tell(ids := learner.ask(4), oracle.loc[ids])
    return learner


@given(points)
def test_pareto_front_and_hypervolume_match_brute_force(points):
    P = np.array(points, float)
    dominated = [((p <= P).all(axis=1) & (p < P).any(axis=1)).any() for p in P]
    cells = [(np.array(cell) < P).all(axis=1).any() for cell in product(range(4), repeat=P.shape[1])]
    assert (on_front(P) != dominated).all()
    assert compute_hypervolume(P, np.zeros(P.shape[1])) == sum(cells)


def test_mean_gain_matches_analytic_expected_improvement():
    mean, sd = np.array([0.0, 0.8, 1.5]), np.array([1.0, 0.3, 0.5])
    front = ParetoFront({"y": Goal.parse("max")}, {"y": np.array([0.0, 1.0])})
    gains = np.maximum(
        front.compute_gain(sample_outcomes({"y": PredictiveDistribution(mean, sd, IdentityWarp())}, 512)), 0
    ).mean(axis=0)
    z = (mean - 1) / sd
    np.testing.assert_allclose(gains, sd * (z * norm.cdf(z) + norm.pdf(z)), rtol=0.02)


def test_mean_gain_matches_added_hypervolume():
    old, new = np.array([[0.0, 1.0], [1.0, 0.0]]), np.array([[0.5, 0.5], [0.9, 0.9], [0.2, 1.3], [-1, 0.5]])
    front = ParetoFront({0: Goal.parse("max"), 1: Goal.parse("max")}, dict(enumerate(old.T)))
    marginals = {j: PredictiveDistribution.from_constant(new[:, j]) for j in (0, 1)}
    gains = np.maximum(front.compute_gain(sample_outcomes(marginals, 4096)), 0).mean(axis=0) * np.pi / 4
    added = [compute_hypervolume(np.vstack([old, p]), np.full(2, -0.3)) - 0.69 for p in new]
    np.testing.assert_allclose(gains, added, rtol=0.1, atol=1e-9)


def test_goal_max_finds_optimum_and_mirrors_min():
    learner = run_batches(OBJECTIVE, goal="max")
    assert OBJECTIVE[learner.labelled].max() >= OBJECTIVE.nlargest(5).iloc[-1]
    assert learner.labelled[:12] == run_batches(-OBJECTIVE, 12, goal="min").labelled
    best = learner.best(3)
    assert best["status"].tolist() == ["measured"] * 3 + ["promising"] * 3
    assert best.index[:3].tolist() == OBJECTIVE[learner.labelled].nlargest(3).index.tolist()
    assert (best["low"] <= best["prediction"]).all()
    assert (best["prediction"] <= best["high"]).all()
    assert learner.chance_of_improving(best.index[3:]).tolist() == pytest.approx(best["chance"][3:].tolist())
    assert learner.chance_of_improving([OBJECTIVE.idxmin()]).iloc[0] < 0.01


def test_goal_value_and_range_are_reached():
    assert (OBJECTIVE[run_batches(OBJECTIVE, 20, goal=4.2).labelled] - 4.2).abs().min() < 0.05
    learner = run_batches(OBJECTIVE, 20, goal=(3.0, 3.3))
    hits = learner.best(20).query("status == 'measured'")["prediction"]
    assert len(hits) >= 3
    assert hits.between(3.0, 3.3).all()


def test_constraint_is_found_and_satisfied():
    Y = pd.DataFrame({"yield": OBJECTIVE, "impurity": 10 * (1 - X["a"]) + X["c"]})
    goal = {"yield": "max", "impurity": (None, 0.8)}
    learner = ActiveLearner(X, goal=goal)
    learner.tell(start := X.index[X["a"] < 0.6][:8], Y.loc[start])
    assert set(learner.best()["status"]) == {"promising"}
    learner.run(Y, 24)
    feasible = Y[Y["impurity"] <= 0.8]
    assert learner.best(1).index[0] in feasible["yield"].nlargest(3).index


def test_known_target_is_read_from_features():
    table = X.assign(cost=5 * X["b"] + X["c"])
    capped = run_batches(OBJECTIVE.to_frame("yield"), 16, table, goal={"yield": "max", "cost": (None, 1)})
    assert table["cost"][capped.labelled].max() <= 1
    learner = run_batches(OBJECTIVE.to_frame("yield"), 32, table, goal={"yield": "max", "cost": "min"})
    assert (learner.predict()["cost"] == table["cost"]).all()
    U = np.c_[OBJECTIVE, -table["cost"]]
    front = learner.best().query("status == 'measured'").index
    assert sorted(front) == sorted(np.array(learner.labelled)[on_front(U[learner.labelled])])
    assert compute_hypervolume(U[front], U.min(axis=0)) > 0.98 * compute_hypervolume(U, U.min(axis=0))


def test_shortlist_screens_every_row():
    large_pool = np.random.default_rng(0).uniform(size=(50_000, 2))
    large_pool[31_234] = 1.3
    learner = ActiveLearner(large_pool, goal="max")
    learner.tell(range(10), large_pool[:10].sum(axis=1))
    assert learner.ask() == [31_234]


def test_batch_is_diverse_picklable_and_reversible():
    duplicated = pd.concat([X[:300], X[:300] + 1e-6], ignore_index=True)
    learner = ActiveLearner(duplicated, goal="max")
    learner.tell(range(12), OBJECTIVE[:12])
    top = learner.scores.idxmax()
    batch = learner.ask(3) + pickle.loads(pickle.dumps(learner)).ask(3)
    assert batch[0] == top
    assert len({row % 300 for row in batch}) == 6
    learner.release(batch)
    assert learner.ask(6) == batch


def test_chance_better_remains_falls_at_optimum():
    line = np.linspace(0, 1, 40)
    learner = ActiveLearner(line, goal="max")
    learner.tell(rows := [0, 3, 6, 9, 12, 15, 18, 21], line[rows])
    assert learner.chance_better_remains() > 0.9
    learner.run(line, 14)
    assert learner.best(1).index[0] == 39
    assert learner.chance_better_remains() < 0.1
    learner.run(line, 40)
    assert learner.chance_better_remains() == 0
    assert learner.best(1)["status"].tolist() == ["measured"]


def test_chance_better_remains_is_zero_at_bound():
    learner = run_batches(OBJECTIVE.clip(0, 9), 16, goal="max", bounds=(0, 9))
    assert learner.chance_better_remains() == 0
    assert len(learner.ask(4)) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": "maximum"}, "Did you mean 'max'|Choose from: max, min"),
        ({"goal": (3, 1)}, "low below high"),
        ({"goal": np.nan}, "finite"),
        ({"goal": "max", "targets": ["p", "q"]}, "goal is a dict"),
        ({"targets": ["p", "p"]}, "twice"),
        ({"targets": ["p", "a"]}, "also a column of X"),
        ({"goal": {"a": "min"}}, "none is left to measure"),
        ({"targets": ["yield"], "bounds": {"yeild": (0, 1)}}, "Did you mean 'yield'"),
        ({"bounds": 100}, r"\(low, high\)"),
    ],
)
def test_learner_rejects_invalid_goals(options, message):
    with pytest.raises(ValueError, match=message):
        ActiveLearner(X, **options)


def test_tell_rejects_unknown_target():
    learner = ActiveLearner(X, targets=["yield", "purity"])
    with pytest.raises(ValueError, match="Did you mean 'purity'"):
        learner.tell(0, {"yield": 1, "purtiy": 2})
    assert learner.labelled == []


@pytest.mark.parametrize("row_count", [300, 2000])
@pytest.mark.parametrize(
    "goal", ["max", 4.2, (3.0, 3.3), {"y": "max", "z": "min"}, {"y": "max", "z": (None, 0.5), "a": "min"}]
)
def test_top_promising_row_is_next_query(goal, row_count):
    oracle = pd.DataFrame({"y": OBJECTIVE, "z": X["b"] * X["c"]}) if isinstance(goal, dict) else OBJECTIVE
    learner = ActiveLearner(X[:row_count], goal=goal)
    learner.run(oracle, 6)
    for step in range(4):
        promising, scores = learner.best(3).query("status == 'promising'").index, learner.scores
        assert scores[promising].tolist() == scores.nlargest(3).tolist()
        assert learner.ask(1) == [promising[0]]
        if step == 1:
            learner.skip(promising[0])
        else:
            learner.run(oracle, len(learner.labelled) + 1)


def test_best_lists_pending_rows_as_promising():
    learner = run_batches(OBJECTIVE, 8, X[:300], goal="max")
    expected = learner.best()
    learner.ask(3)
    pd.testing.assert_frame_equal(learner.best(), expected)
