"""The initial set, label noise and setting columns of `compare`."""

import numpy as np
import pandas as pd
import pytest

from fewfit import compare, load_dataset
from fewfit._validation import to_seed
from fewfit.active.registry import PAPER_STRATEGIES
from fewfit.active.ridge import PaperRidge
from fewfit.active.strategies import Strategy
from fewfit.active.strategies.greedy import IGS
from fewfit.report import Report
from fewfit.studies.metrics import list_metrics, normalised_auc, run_aucs
from fewfit.studies.protocol import Problem, add_label_noise
from fewfit.studies.significance import SIGNIFICANCE_LEVEL, dunn

OPTIONS = {"n_jobs": 1, "progress": False}


def score_randomly(pool):
    return pool.rng.random(len(pool.X))


class RandomScores(Strategy):
    def score(self, pool):
        return score_randomly(pool)


class EagerIGS(IGS):
    def active(self, pool):
        return len(pool.labelled) > 0


def get_initial_rmse(curves):
    return curves[curves["k"] == curves["k"].min()].pivot(index="run", columns="strategy", values="rmse")


@pytest.mark.slow
def test_compare_null_strategy_ties_with_random():
    datasets = ["concrete_cs", "auto_mpg", "concrete", "wine_red"]
    per_run = run_aucs(compare(datasets, ["random", score_randomly], 50, **OPTIONS), "rmse")
    assert per_run["score_randomly"].mean() == pytest.approx(1, abs=0.02)
    assert dunn(per_run).loc["random", "score_randomly"] > SIGNIFICANCE_LEVEL


@pytest.mark.parametrize("strategy", [score_randomly, RandomScores, EagerIGS()])
@pytest.mark.parametrize("batch", [1, 4])
def test_compare_starts_custom_strategy_from_rows_of_random(strategy, batch):
    curves = compare("yacht", {"random": "random", "custom": strategy}, 3, budget=9, batch=batch, **OPTIONS)
    rmse = get_initial_rmse(curves)
    assert rmse["custom"].tolist() == rmse["random"].tolist()


def test_compare_with_goal_starts_custom_strategy_from_rows_of_random():
    options = {"goal": "max", "model": "ridge", "budget": 9, "n_initial": 5, **OPTIONS}
    curves = compare("yacht", ["random", score_randomly], 4, **options).query("k <= 5")
    regret = curves.pivot(index=["run", "k"], columns="strategy", values="regret")
    assert regret["score_randomly"].tolist() == regret["random"].tolist()


def test_compare_keeps_initial_set_of_built_in_instance():
    rmse = get_initial_rmse(compare("yacht", {"name": "gsx", "instance": IGS()}, 2, budget=7, **OPTIONS))
    assert rmse["instance"].tolist() == rmse["name"].tolist()


@pytest.mark.parametrize("initial", ["random", "gsx"])
@pytest.mark.parametrize("n_initial", [1, 10])
def test_compare_shares_initial_set(initial, n_initial):
    options = {"budget": 12, "n_initial": n_initial, **OPTIONS}
    strategies = [*PAPER_STRATEGIES, "lcmd", score_randomly]
    curves = compare("yacht", strategies, 2, initial=initial, batch=3, **options)
    expected = get_initial_rmse(compare("yacht", initial, 2, **options))[initial]
    assert curves["k"].min() == n_initial
    assert get_initial_rmse(curves).eq(expected, axis=0).all(axis=None)


def test_compare_own_initial_set_starts_score_function_from_gsx():
    curves = compare("yacht", {"gsx": "gsx", "far": lambda pool: pool.distance}, 2, initial="own", **OPTIONS)
    assert (
        curves.query("strategy == 'far'")["rmse"].tolist()
        == curves.query("strategy == 'gsx'")["rmse"].tolist()
    )


@pytest.mark.parametrize("evaluate", ["pool", "holdout"])
def test_compare_label_noise_corrupts_queried_labels_only(evaluate):
    problem, seed = Problem.from_data(*load_dataset("yacht")), to_seed(0)
    learner, y_pool = problem.start_run(seed, 0, "igs", None)
    noisy = add_label_noise(y_pool, 0.5, seed, 0)
    learner.run(noisy, 15)
    X, y = problem.get_holdout(seed, 0) if evaluate == "holdout" else (None, y_pool)
    actual = compare("yacht", "igs", 1, budget=15, label_noise=0.5, evaluate=evaluate, **OPTIONS)
    assert np.std(noisy - y_pool) == pytest.approx(0.5 * y_pool.std(), rel=0.15)
    assert actual["rmse"].iloc[-1] == pytest.approx(np.sqrt(np.mean((learner.predict(X) - y) ** 2)))


def test_compare_label_noise_leaves_regret_of_random_unchanged():
    options = {"goal": "max", "model": "ridge", "budget": 20, **OPTIONS}
    strategies = {"random": "random", "greedy": lambda pool: pool.predictions}
    clean, noisy = (compare("concrete", strategies, 3, label_noise=level, **options) for level in (0, 3))
    is_equal = (clean["regret"] == noisy["regret"]).groupby(clean["strategy"]).all()
    assert is_equal.to_dict() == {"greedy": False, "random": True}


def test_saved_curves_keep_exact_settings(tmp_path):
    settings = {"initial": "gsx", "n_initial": 4, "evaluate": "holdout", "batch": np.int64(2)}
    settings |= {"label_noise": 0.1, "budget": 8, "pool_share": 0.7, "random_state": 5}
    curves = compare("yacht", "random", 1, model=PaperRidge(0.3), **settings, **OPTIONS)
    Report(tmp_path).data(curves, "a")
    saved = pd.read_parquet(tmp_path / "figures/a.parquet")
    assert saved[[*settings, "penalty"]].iloc[-1].to_dict() == settings | {"penalty": 0.3}
    assert list_metrics(saved) == ["rmse", "cc"]


def test_concatenated_curves_are_normalised_per_setting():
    parts = [compare("yacht", ["random", "igs"], 2, budget=9, label_noise=s, **OPTIONS) for s in (0, 0.5)]
    expected = pd.concat(map(normalised_auc, parts), axis=1)
    np.testing.assert_allclose(normalised_auc(pd.concat(parts)), expected)


def test_compare_records_128_bit_seed():
    assert compare("yacht", "random", 1, 2**127, budget=7, **OPTIONS)["random_state"][0] == str(2**127)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"initial": "rnadom"}, "Did you mean 'random'"),
        ({"n_initial": 0}, "n_initial must be an integer >= 1"),
        ({"n_initial": 61}, "'yacht': n_initial must be <= the budget of 60"),
        ({"label_noise": -1}, "label_noise must be"),
        ({"label_noise": np.nan}, "label_noise must be"),
        ({"label_noise": "0.1"}, "label_noise must be"),
        ({"metrics": {"batch": lambda y, f: 0}}, "reserved column name"),
    ],
)
def test_compare_rejects_invalid_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        compare("yacht", "random", 1, **settings)


@pytest.mark.parametrize("initial", ["own", "random"])
def test_compare_redesigns_non_nested_strategy_at_each_k(initial):
    problem, expected = Problem.from_data(*load_dataset("yacht")), []
    for k in range(6, 10):
        learner, y = problem.start_run(to_seed(0), 0, "irdm", None)
        if initial == "random":
            rows = problem.start_run(to_seed(0), 0, "random", None)[0].ask(6)
            learner.tell(rows, y[rows])
        learner.ask(k - len(learner.labelled))
        learner.run(y, k)
        expected.append(np.sqrt(np.mean((learner.predict() - y) ** 2)))
    np.testing.assert_allclose(compare("yacht", "irdm", 1, budget=9, initial=initial)["rmse"], expected)


def test_compare_with_goal_scores_non_nested_strategy_once_per_k():
    curves = compare("yacht", "irdm", 2, goal="max", model="ridge", budget=4, **OPTIONS)
    assert curves["k"].tolist() == [1, 2, 3, 4] * 2
