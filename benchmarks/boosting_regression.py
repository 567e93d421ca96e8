"""The default regressor's RMSE against LightGBM's, and the coverage of its 5% and 95% quantiles."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import root_mean_squared_error

from benchmarks.boosting_accuracy import cache_on_disk
from benchmarks.classification_tables import Table
from benchmarks.measure import format_markdown_table
from benchmarks.regression_tables import DEVELOPMENT, HELD_OUT, make_splits
from fewfit import ConcurrentAdaBoostRegressor

HEADER = ["Table", "Rows x columns", "RMSE", "LightGBM's", "Ratio", "Coverage of the 90% interval"]


@cache_on_disk
def _score_lightgbm(table: Table, version: str) -> list[float]:
    """Return the RMSE of LightGBM's defaults on each split. `version` is only a cache key."""
    model = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1)
    return [
        root_mean_squared_error(y_test, model.fit(train, y_train).predict(test))
        for train, test, y_train, y_test in make_splits(table)
    ]


def _compare_on_table(table: Table) -> tuple[str, str, float, float, float, float]:
    scores = []
    for seed, (train, test, y_train, y_test) in enumerate(make_splits(table)):
        make_model = partial(ConcurrentAdaBoostRegressor, random_state=seed)
        models = [make_model(), *(make_model(loss="quantile", quantile=q) for q in (0.05, 0.95))]
        mean, low, high = (model.fit(train, y_train).predict(test) for model in models)
        scores.append([root_mean_squared_error(y_test, mean), np.mean((low <= y_test) & (y_test <= high))])
    (rmse, coverage), peer_rmse = (
        np.mean(scores, axis=0),
        np.mean(_score_lightgbm(table, lightgbm.__version__)),
    )
    shape = f"{len(train) + len(test):,} x {train.shape[1]}"
    return table.name, shape, rmse, float(peer_rmse), rmse / peer_rmse, coverage


def _report_tables(title: str, tables: list[Table]) -> str:
    results = list(map(_compare_on_table, tables))
    columns = pd.DataFrame(results, columns=HEADER).set_index("Table")
    ratio, coverage = columns["Ratio"], columns[HEADER[-1]]
    summary = (
        f"**{title}.** The RMSE is {gmean(ratio):.3f} times LightGBM's (geometric mean) and lower on "
        f"{(ratio < 1).sum()} of {len(ratio)} tables; the worst is {ratio.max():.3f}, on {ratio.idxmax()}. "
        f"Coverage ranges from {coverage.min():.1%} to {coverage.max():.1%}."
    )
    rows = [
        [name, shape, f"{rmse:.5g}", f"{peer_rmse:.5g}", f"{ratio:.3f}", f"{coverage:.1%}"]
        for name, shape, rmse, peer_rmse, ratio, coverage in results
    ]
    return f"{summary}\n\n{format_markdown_table(HEADER, rows)}"


def run_section() -> str:
    groups = {"Held-out tables": HELD_OUT, "Development tables": DEVELOPMENT}
    return "\n\n".join(_report_tables(title, tables) for title, tables in groups.items())
