"""The default classifier's log loss against a default random forest's, with 10 to 200 training rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import sklearn
from scipy.stats import gmean
from sklearn.ensemble import RandomForestClassifier

from benchmarks.boosting_accuracy import cache_on_disk
from benchmarks.classification_tables import HELD_OUT, Split, Table, make_splits
from benchmarks.measure import format_markdown_table
from fewfit import ConcurrentAdaBoostClassifier

ROW_COUNTS = [10, 20, 50, 100, 200]
SAMPLE_COUNT = 3  # for each table and row count
MAX_TEST_ROWS = 1_000
MIN_PROBABILITY = 0.001  # a forest can predict exactly 0, which would dominate its loss


def sample_splits(table: Table) -> Iterator[tuple[int, Split]]:
    """Yield random training samples of at least two classes, with the test rows of those classes."""
    train, test, y_train, y_test = make_splits(table)[0]
    rng = np.random.default_rng(0)
    for row_count in np.repeat(ROW_COUNTS, SAMPLE_COUNT):
        rows = rng.permutation(len(train))[:row_count]
        while not np.ptp(y_train[rows]):
            rows = rng.permutation(len(train))[:row_count]
        test_rows = np.flatnonzero(np.isin(y_test, y_train[rows]))[:MAX_TEST_ROWS]
        yield row_count, (train.iloc[rows], test.iloc[test_rows], y_train[rows], y_test[test_rows])


def compute_log_loss(model: sklearn.base.BaseEstimator, split: Split) -> float:
    train, test, y_train, y_test = split
    proba = model.fit(train, y_train).predict_proba(test)
    true_class_proba = proba[np.arange(len(test)), np.searchsorted(model.classes_, y_test)]
    return float(-np.log(true_class_proba.clip(MIN_PROBABILITY)).mean())


@cache_on_disk
def score_forest(table: Table, version: str) -> list[float]:
    """Return the forest's loss on each sample, with one-hot categories. `version` is only a cache key."""
    losses = []
    for seed, (_, (train, test, y_train, y_test)) in enumerate(sample_splits(table)):
        encoded = pd.get_dummies(train.apply(_remove_unused_levels))
        encoded_test = pd.get_dummies(test.apply(_remove_unused_levels)).reindex(
            columns=encoded.columns, fill_value=False
        )
        split = encoded.to_numpy(float), encoded_test.to_numpy(float), y_train, y_test
        losses.append(compute_log_loss(RandomForestClassifier(random_state=seed), split))
    return losses


def _remove_unused_levels(column: pd.Series) -> pd.Series:
    return column.cat.remove_unused_categories() if column.dtype == "category" else column


def _summarize_tables(tables: list[Table]) -> Iterator[list[object]]:
    records = []
    for table in tables:
        samples = zip(sample_splits(table), score_forest(table, sklearn.__version__), strict=True)
        for seed, ((row_count, split), forest_loss) in enumerate(samples):
            loss = compute_log_loss(ConcurrentAdaBoostClassifier(random_state=seed), split)
            records.append({"table": table.name, "row_count": row_count, "loss": loss, "forest": forest_loss})
    means = pd.DataFrame(records).groupby(["row_count", "table"]).mean()
    for label, group in [*means.groupby("row_count"), ("all", means)]:
        ratio = group.loss / group.forest
        losses = f"{group.loss.mean():.3f}", f"{group.forest.mean():.3f}"
        yield [label, *losses, f"{gmean(ratio):.3f}", f"{(ratio < 1).sum()} of {len(ratio)}"]


def run_section() -> str:
    header = ["Training rows", "Mean log loss", "The forest's", "Ratio (geometric mean)", "Lower on"]
    return format_markdown_table(header, _summarize_tables(HELD_OUT))
