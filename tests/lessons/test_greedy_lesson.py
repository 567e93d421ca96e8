"""Check the claims of notebook 01 and of the WatchItPick presets. Both display seed 0."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fewfit import ActiveLearner
from fewfit.studies.toys import Walk, toy


def run_walks(preset, strategy, seed_count, model=None):
    pools = [toy(preset, seed) for seed in range(seed_count)]
    walks = [Walk(pool, strategy, model or pool.model, seed) for seed, pool in enumerate(pools)]
    for walk in walks:
        walk.picks(15 if preset == "outliers" else 12)
    return walks


def get_errors(walks, k):
    return np.array([walk.errors[k] for walk in walks])


def is_robust(by_seed):
    """Whether a claim is_robust for seed 0 and for at least 80% of the seeds."""
    return by_seed[0] and np.mean(by_seed) >= 0.8


@pytest.mark.parametrize("k", [10, 12])
def test_gsy_spreads_queries_along_sensitive_feature(k):
    gsx, gsy = (
        np.array(
            [
                np.diff(np.sort(walk.places[walk.picks(k), 0])).max()
                for walk in run_walks("sensitive feature", name, 20)
            ]
        )
        for name in ("gsx", "gsy")
    )
    assert is_robust(gsy < gsx)


def test_gsx_queries_outliers_and_underperforms_random():
    gsx, random = run_walks("outliers", "gsx", 20), run_walks("outliers", "random", 20)
    for walk in gsx:
        assert sorted(walk.picks(7)[1:]) == list(range(240, 246))
        assert walk.at(7)["prediction"].std() < 0.2 * walk.y.std()  # the outliers flatten the fit
    assert is_robust(np.all([get_errors(random, k) < get_errors(gsx, k) for k in range(6, 16)], axis=0))


def test_irrelevant_feature_degrades_gsx_more_than_igs():
    gsx, igs = run_walks("irrelevant feature", "gsx", 10), run_walks("irrelevant feature", "igs", 10)
    by_gsx, by_igs = (
        np.array([sum(row >= 130 for row in walk.picks(12)) for walk in walks]) for walks in (gsx, igs)
    )
    assert (abs(by_gsx - 6) <= 1).all()  # about half are on the vertical arm
    assert is_robust(by_igs < by_gsx)
    assert is_robust(get_errors(igs, 12) < get_errors(gsx, 12))


def test_gaussian_process_fits_curve_that_ridge_underfits():
    for ridge, gaussian_process in zip(
        run_walks("curve", "igs", 5), run_walks("curve", "igs", 5, "auto"), strict=True
    ):
        x = ridge.places[:, 0]
        linear_fit_rmse = np.std(ridge.y - np.polyval(np.polyfit(x, ridge.y, 1), x))
        assert gaussian_process.errors[12] < linear_fit_rmse / 2 < ridge.errors[12]


def test_igs_minimum_of_products_differs_from_product_of_minima():
    """Exercise 1: row 2 lies near row 1, but is predicted like row 0 at the far end of the pool."""
    X = np.array([[0.0, 0.0], [1.0, 9.0], [0.05, 9.0], [0.5, 0.0]])
    learner = ActiveLearner(X, "igs", FirstFeatureRegressor(), scale=False)
    learner.tell([0, 1], X[:2, 0])
    dx, dy = cdist(X, X[:2]), cdist(X[:, :1], X[:2, :1])
    assert learner.ask() == [2]
    assert (dx.min(axis=1) * dy.min(axis=1)).argmax() == 3


class FirstFeatureRegressor:
    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0]
