import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr
from sklearn.metrics import root_mean_squared_error

from fewfit import metrics
from fewfit.studies.protocol import compute_rmse_and_cc


def test_rmse_and_cc_match_scikit_learn_and_scipy():
    y, estimates = np.random.default_rng(0).normal(size=(2, 50))
    assert metrics.compute_rmse(y, estimates) == pytest.approx(root_mean_squared_error(y, estimates))
    assert metrics.compute_cc(y, estimates) == pytest.approx(pearsonr(y, estimates).statistic)


def test_compiled_rmse_and_cc_match_numpy_definitions():
    rng = np.random.default_rng(0)
    for _ in range(300):
        row_count, scale = rng.integers(2, 200), 10.0 ** rng.integers(-6, 7)
        y = scale * (rng.normal(size=row_count) + rng.choice([0, 1e6]))
        predictions = y + scale * rng.choice([0.01, 1, 100]) * rng.normal(size=row_count)
        labels = np.where(rng.random(row_count) < rng.choice([0, 0.3, 1]), y, np.nan)
        estimates = metrics.estimate_pool_labels(predictions, labels)
        rmse, cc = compute_rmse_and_cc(y, predictions, labels)
        assert rmse == pytest.approx(metrics.compute_rmse(y, estimates), rel=1e-9, abs=0)
        assert cc == pytest.approx(metrics.compute_cc(y, estimates), abs=1e-9)


def test_cc_with_constant_series_is_zero():
    varying, constant, unlabelled = np.arange(7.0), np.full(7, 0.1), np.full(7, np.nan)
    for y, estimates in ((varying, constant), (constant, varying)):
        assert metrics.compute_cc(y, estimates) == 0
        assert compute_rmse_and_cc(y, estimates, unlabelled)[1] == 0


def test_compute_auc_ignores_nan_padding():
    assert metrics.compute_auc(np.array([[3, 2, 1], [np.nan, 5, 4]])).tolist() == [6, 9]


@pytest.mark.parametrize("baseline", [2, -2])
def test_normalise_auc_preserves_order(baseline):
    auc = baseline + np.array([-1.0, 0, 1])
    assert metrics.normalise_auc(auc, np.array(baseline)).tolist() == [0.5, 1, 1.5]


@pytest.mark.parametrize("lower_is_better", [True, False])
def test_rank_strategies_matches_pandas_with_ties_and_nan(lower_is_better):
    rng = np.random.default_rng(0)
    auc = rng.choice([-np.inf, -1, 0, 0.5, 2, np.inf, np.nan], size=(200, 6))
    expected = pd.DataFrame(auc).rank(axis=1, method="min", ascending=lower_is_better, na_option="bottom")
    rounding_error = rng.uniform(-1e-14, 1e-14, auc.shape)
    np.testing.assert_array_equal(metrics.rank_strategies(auc + rounding_error, lower_is_better), expected)
