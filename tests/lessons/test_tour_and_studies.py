"""Check the claims in the text and the exercise solutions of notebooks 02, 03 and 09."""

import numpy as np
import pandas as pd
import pytest

from fewfit import compare, load_dataset
from fewfit._files import get_resource_directory
from fewfit.active.ridge import PaperRidge
from fewfit.data.datasets import GREEDY_DATASETS, try_load_datasets
from fewfit.data.eeg import load_drivers
from fewfit.data.eeg.drowsiness import compute_drowsiness
from fewfit.studies import agreement
from fewfit.studies.metrics import mean_curves, normalised_auc
from fewfit.studies.protocol import Problem
from fewfit.studies.significance import SIGNIFICANCE_LEVEL


@pytest.fixture(scope="module")
def curves():
    return pd.read_parquet(get_resource_directory("figures") / "greedy_curves.parquet")


@pytest.fixture(scope="module")
def driver():
    return load_drivers("simulated", count=1)[0]["simulated 1"]


def test_cps_has_one_raw_feature_fewer_than_published():
    row = agreement.describe_datasets({"cps": load_dataset("cps")}).loc["cps"]
    assert row["ours"][["raw", "categorical", "encoded"]].tolist() == [10, 7, 19]
    assert row["paper"][["raw", "encoded"]].tolist() == [11, 19]


def test_rmse_peaks_near_k0_where_ridge_interpolates(curves):
    for _, curve in mean_curves(curves).groupby(["dataset", "strategy"]):
        assert curve["rmse"].to_numpy().argmax() <= 3
    wine = Problem.from_data(*load_dataset("wine_white"))
    learner, y_pool = wine.start_run(0, 0, "igs", None)
    rows = learner.run(y_pool, wine.initial_size)
    residuals = (
        PaperRidge().fit(learner.pool.X[rows], y_pool[rows]).predict(learner.pool.X[rows]) - y_pool[rows]
    )
    assert residuals.std() < 0.2 * y_pool.std()


@pytest.mark.slow
def test_holdout_evaluation_reduces_igs_advantage():
    data = try_load_datasets(GREEDY_DATASETS)[0]
    pool, holdout = (
        normalised_auc(compare(data, ["random", "igs"], 10, n_jobs=1, evaluate=evaluation))["igs"].mean()
        for evaluation in ("pool", "holdout")
    )
    assert pool < holdout < 1


def test_igs_queries_rows_with_large_residuals():
    ratios = []
    for X, y in try_load_datasets(GREEDY_DATASETS)[0].values():
        problem = Problem.from_data(X, y)
        (greedy, y_pool), (random, _) = (problem.start_run(0, 0, name, None) for name in ("igs", "random"))
        igs_queries, random_queries = greedy.run(y_pool, problem.budget), random.run(y_pool, problem.budget)
        errors = (random.pool.predictions - y_pool) ** 2
        ratios.append(
            errors[np.setdiff1d(igs_queries, random_queries)].mean()
            / np.delete(errors, random_queries).mean()
        )
    assert np.median(ratios) > 1.2


def test_fewer_runs_weaken_dunns_test_but_not_friedmans(curves):
    ten_runs = curves[curves["run"] < 10]
    significant = [
        (agreement.p_table(subset, 3)["p"] < SIGNIFICANCE_LEVEL).sum() for subset in (ten_runs, curves)
    ]
    assert significant[0] < significant[1]
    assert (agreement.friedman_table(ten_runs)["p"] < 0.01).all()


@pytest.mark.slow
def test_drowsiness_index_saturates_unlike_response_times(driver):
    assert compute_drowsiness(np.array([0.7, 2, 10])).round(2).tolist() == [0, 0.46, 1]
    squares = ((driver.trials["rt"] - driver.trials["rt"].mean()) ** 2).sort_values(ascending=False)
    assert squares[: len(squares) // 20].sum() > squares.sum() / 2


@pytest.mark.slow
def test_20_db_rule_drops_outlier_channel(driver):
    peaks = driver.power.max().sort_values()
    assert driver.dropped == [peaks.index[-1]]
    assert peaks.iloc[-1] > peaks.iloc[-2] + 10


def test_distance_score_equals_gsx():
    strategies = {"random": "random", "gsx": "gsx", "mine": lambda pool: pool.distance}
    curves = compare(["yacht", "cps"], strategies, 2, initial="random")
    auc = normalised_auc(curves)
    assert auc["mine"].equals(auc["gsx"])
