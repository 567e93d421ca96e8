"""The regressor's speed against LightGBM, XGBoost and scikit-learn, with default settings, on two cores."""

from functools import partial

from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from xgboost import XGBRegressor

from benchmarks.boosting_speed import measure_default_fits
from benchmarks.measure import compare_timings, format_timings
from benchmarks.regression_tables import DEVELOPMENT, HELD_OUT, make_splits
from fewfit import ConcurrentAdaBoostRegressor

make_booster = partial(ConcurrentAdaBoostRegressor, n_jobs=2, random_state=0)
PEERS = {
    "LightGBM": partial(LGBMRegressor, n_jobs=2, verbose=-1),
    "XGBoost": partial(XGBRegressor, n_jobs=2, enable_categorical=True),
    "HistGradientBoosting": partial(HistGradientBoostingRegressor, random_state=0),
}


def run_section() -> str:
    tables = {table.name: make_splits(table)[0] for table in DEVELOPMENT + HELD_OUT}
    timings = list(measure_default_fits(tables, make_booster, PEERS))
    train, test, y_train, _ = tables["ggplot2/diamonds"]
    for container, convert in (
        ("DataFrame", lambda X: X),
        ("array", lambda X: X.select_dtypes("number").values),
    ):
        ours, peer = (make().fit(convert(train), y_train) for make in (make_booster, PEERS["XGBoost"]))
        row, workload = convert(test[:1]), f"`predict`, ggplot2/diamonds, one row, {container}"
        timings.append(
            compare_timings(workload, partial(ours.predict, row), {"XGBoost": partial(peer.predict, row)})
        )
    return format_timings(timings)
