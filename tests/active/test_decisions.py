"""The incumbent, the stopping verdict, thresholds and shared factors."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest

from fewfit import ActiveLearner
from fewfit.gp.process import ProcessPosterior

GRID = pd.DataFrame(product(np.linspace(0, 1, 11), repeat=2), columns=["a", "b"])
PEAK = 70 - 60 * ((GRID - 0.6) ** 2).sum(axis=1)
PLATES = pd.DataFrame(
    product([20, 40, 60, 80], ["THF", "DMF", "water"], np.linspace(0, 1, 10)),
    columns=["temperature", "solvent", "loading"],
)
PLATE_YIELD = 90 - (PLATES["temperature"] - 60) ** 2 / 25 - 10 * (PLATES["loading"] - 0.5) ** 2


def make_grid_learner(seed, noise, count=60, truth=PEAK):
    rng, learner = np.random.default_rng(seed), ActiveLearner(GRID, goal="max")
    rows = rng.choice(len(GRID), count, replace=False)
    learner.tell(rows, truth[rows] + noise * rng.standard_normal(count))
    return learner


def get_measured(learner, n=5):
    return learner.best(n).query("status == 'measured'")


def tell_line(values, **options):
    learner = ActiveLearner(np.arange(12), **options)
    learner.tell(range(len(next(iter(values.values())) if isinstance(values, dict) else values)), values)
    return learner


def test_best_estimates_true_values_under_noise():
    learners = [make_grid_learner(seed, noise=8) for seed in range(12)]
    best = pd.concat([learner.best(1)[:1] for learner in learners])
    truth = PEAK[best.index].to_numpy()
    assert np.mean([PEAK[learner.labelled].max() for learner in learners] - truth) < 1
    assert abs((best["prediction"] - truth).mean()) < 2
    assert ((best["low"] < truth) & (truth < best["high"])).mean() >= 0.75


def test_best_is_best_measurement_without_noise():
    learner = make_grid_learner(0, noise=0, count=25)
    best = learner.best(1).iloc[0]
    assert best["measured"] == PEAK[learner.labelled].max()
    assert best["prediction"] == pytest.approx(best["measured"], abs=0.05)


def test_tied_leaders_are_proposed_as_replicates():
    learner = make_grid_learner(0, noise=8)
    best, replicates = get_measured(learner), learner.assess_stopping().replicates
    assert best["tied"].iloc[0]
    assert len(replicates) > 1
    assert replicates[0] == best.index[0]


def test_clear_leader_has_no_ties():
    learner = tell_line([1.0, 2, 3, 4, 5, 6, 7, 8], goal="max")
    assert not learner.best()["tied"].any()
    assert learner.assess_stopping().replicates == []


def test_exact_ties_need_no_replicate():
    learner = tell_line(np.arange(12.0), goal=3.5)
    assert get_measured(learner, 2)["tied"].all()
    assert learner.assess_stopping().replicates == []


def test_best_exceeds_leader_count():
    assert len(get_measured(make_grid_learner(0, noise=1, count=100), 90)) == 90


@pytest.mark.parametrize(
    ("values", "goal", "expected"),
    [
        ([">10", 12, ">10", 15, 30], "min", 1),
        (["<50", 40, "<50", 35, 10], "max", 1),
        (["<1", 12, 14, 15, 30], "min", 0),
        (["<20", 5, 14, 15, 30], "min", 1),
    ],
)
def test_best_ranks_censored_rows_by_worst_case(values, goal, expected):
    assert tell_line(values, goal=goal).best(1).index[0] == expected


def test_best_clips_censored_interval():
    assert get_measured(tell_line([">10", 12, ">10", 15, 30], goal="min")).loc[0, "low"] >= 10


@pytest.mark.parametrize(
    ("impurity", "is_feasible"), [(">2", False), (">1.5", False), ("<3", False), ("<2", True)]
)
def test_feasibility_requires_whole_censored_interval(impurity, is_feasible):
    values = {"yield": [90, 50, 40, 30], "impurity": [impurity, 1, 1.5, 0.5]}
    learner = tell_line(values, goal={"yield": "max", "impurity": (None, 2)})
    assert (0 in get_measured(learner).index) == is_feasible


def test_feasibility_includes_censored_replicates():
    learner = tell_line([1.0, 5, 6, 7], goal=(None, 2))
    learner.tell(0, ">1.5", replicate=True)
    assert get_measured(learner).empty


def test_verdict_stops_when_constraints_are_met():
    verdict = tell_line([1.0, 5, 6, 7], goal=(None, 2)).assess_stopping()
    assert verdict.action == "stop"
    assert np.isnan(verdict.expected_gain)


def test_outlier_that_would_be_best_is_flagged_until_replicated():
    learner = make_grid_learner(0, noise=1, count=40)
    row = PEAK[learner.labelled].idxmin()
    learner.tell(row, 10 * PEAK[row] + 300)
    verdict, best = learner.assess_stopping(), get_measured(learner, 40)
    assert verdict.action == "replicate"
    assert verdict.replicates[0] == row
    assert best.index[best["suspect"]].tolist() == [row]
    assert not best.loc[row, "tied"]
    assert best.index[0] != row
    learner.tell(row, PEAK[row], replicate=True)
    assert row not in learner.assess_stopping().replicates
    assert learner.best(1).index[0] != row


def test_feasibility_includes_outliers():
    Y = pd.DataFrame({"yield": PEAK, "impurity": 1 + 0.5 * GRID["a"]})[::2]
    Y.loc[row := Y["yield"].idxmax(), "impurity"] = 40
    learner = ActiveLearner(GRID, goal={"yield": "max", "impurity": (None, 2)})
    learner.tell(Y.index, Y)
    assert row in learner.suspects
    assert row not in get_measured(learner).index


@pytest.mark.slow
def test_verdict_stops_at_noisy_optimum():
    actions = []
    for seed in range(6):
        learner, y = (
            ActiveLearner(GRID, goal="max"),
            PEAK + np.random.default_rng(seed).normal(0, 5, len(GRID)),
        )
        while len(learner.labelled) < 64:
            learner.tell(ids := learner.ask(8), y[ids])
        actions.append(learner.assess_stopping().action)
    assert actions.count("stop") >= 5


def test_verdict_reports_gain_in_objective_units():
    learner = tell_line(10.0 * np.arange(10), goal="max")
    verdict = learner.assess_stopping()
    assert verdict.action == "continue"
    assert verdict.expected_gain == pytest.approx(20, rel=0.3)
    assert verdict.probability == learner.chance_better_remains()
    assert learner.assess_stopping(min_gain=200).action == "stop"


@pytest.mark.parametrize("values", [[9.0, 5, 1], [0.0] * 11])
def test_verdict_continues_without_evidence(values):
    assert tell_line(values, goal="max").assess_stopping().action == "continue"


def test_ask_accepts_unobserved_constraint():
    learner = tell_line({"yield": [1.0, 4, 2, 5, 3]}, goal={"yield": "max", "impurity": (None, 2)})
    assert len(learner.ask(3)) == 3


@pytest.mark.parametrize("min_gain", [-1, np.nan, "5"])
def test_assess_stopping_rejects_invalid_min_gain(min_gain):
    with pytest.raises(ValueError, match="min_gain"):
        tell_line([1.0, 2, 3], goal="max").assess_stopping(min_gain)


def test_verdict_detects_pure_noise():
    verdicts = [make_grid_learner(seed, 8, 40, 0 * PEAK + 50).assess_stopping() for seed in range(10)]
    assert sum(verdict.is_noise for verdict in verdicts) >= 8
    assert not any(verdict.is_noise and verdict.action == "continue" for verdict in verdicts)
    assert not make_grid_learner(0, 8, 40).assess_stopping().is_noise


def test_pool_is_screened_once_per_fit(monkeypatch):
    X = np.random.default_rng(0).uniform(size=(3000, 2))
    learner, sizes, predict = ActiveLearner(X, goal="max"), [], ProcessPosterior.predict_marginals
    learner.tell(range(12), X[:12].sum(axis=1))
    monkeypatch.setattr(
        ProcessPosterior, "predict_marginals", lambda self, X: sizes.append(len(X)) or predict(self, X)
    )
    learner.chance_of_improving(learner.ask(4))
    learner.best()
    learner.assess_stopping()
    assert sum(size > 1000 for size in sizes) == 1


def test_improvement_probability_is_defined_for_every_row():
    learner = make_grid_learner(0, noise=8)
    probabilities = learner.chance_of_improving(GRID.index)
    assert probabilities.between(0, 1).all()
    assert (probabilities[learner.labelled] == 0).all()


def test_threshold_restricts_pareto_front():
    Y = pd.DataFrame({"grip": GRID["a"], "wear": GRID["a"] ** 2 + GRID["b"]})
    learner = ActiveLearner(GRID, goal={"grip": ("max", 0.55, None), "wear": "min"})
    rows = learner.run(Y, 16)
    assert (Y["grip"][rows[8:]] >= 0.55).mean() > 0.7
    assert get_measured(learner)["grip measured"].min() >= 0.55
    assert len(get_measured(learner)) >= 3


def test_threshold_excludes_infeasible_rows():
    assert get_measured(tell_line([1.0, 2, 3], goal=["max", 5, None])).empty
    assert tell_line([1.0, 2, 3, 6, 7], goal=("max", 5, None)).best(1).index[0] == 4


@pytest.mark.parametrize("goal", [("most", 1, None), ("max", 2, 1), ("max", 1)])
def test_learner_rejects_invalid_threshold(goal):
    with pytest.raises(ValueError, match=r"goal|range"):
        ActiveLearner(GRID, goal=goal)


@pytest.mark.parametrize("strategy", ["auto", "random", "gsx", "igs"])
@pytest.mark.parametrize("shared", ["temperature", ["temperature", "solvent"]])
def test_ask_shares_factors(strategy, shared):
    learner = ActiveLearner(PLATES, strategy)
    for _ in range(3):
        ids = learner.ask(8, shared=shared)
        assert len(set(ids)) == 8
        assert len(PLATES.loc[ids, shared].drop_duplicates()) == 1
        learner.tell(ids, PLATE_YIELD[ids])
    assert len(pickle.loads(pickle.dumps(learner)).ask(200)) == len(PLATES) - 24


def test_ask_selects_best_shared_level():
    learner = ActiveLearner(PLATES, goal="max")
    learner.tell(PLATES.index[::7], PLATE_YIELD[::7])
    assert set(PLATES["temperature"][learner.ask(8, shared=["temperature"])]) == {60}


def test_ask_caps_shared_batch_size():
    assert len(ActiveLearner(PLATES.drop(columns="solvent").to_numpy()).ask(50, shared=[0])) == 30


def test_ask_rejects_unknown_shared_factor():
    with pytest.raises(ValueError, match="Did you mean 'temperature'"):
        ActiveLearner(PLATES).ask(8, shared=["temprature"])
