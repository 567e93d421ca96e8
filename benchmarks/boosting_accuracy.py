"""The default booster's accuracy against LightGBM's and CatBoost's, on development and held-out tables.

LightGBM's scores are cached on disk. CatBoost's are read from recorded/catboost.jsonl (see peers.py), and
cover each table's first split only.
"""

import lightgbm
import numpy as np
import pandas as pd
import platformdirs
from joblib import Memory
from scipy.stats import gmean

from benchmarks.classification_tables import DEVELOPMENT, HELD_OUT, Table, compute_scores, make_splits
from benchmarks.experiments import load_records
from benchmarks.measure import format_markdown_table
from fewfit import ConcurrentAdaBoostClassifier

HEADER = [
    "Table",
    "Rows x columns, classes",
    "ROC-AUC",
    "LightGBM's",
    "Log loss",
    "LightGBM's",
    "ROC-AUC less CatBoost's",
    "Log loss over CatBoost's",
]

cache_on_disk = Memory(platformdirs.user_cache_path("fewfit") / "benchmarks", verbose=0).cache


@cache_on_disk
def _score_lightgbm(table: Table, version: str) -> list[tuple[float, float]]:
    """Return the scores of LightGBM's defaults on each split. `version` is only a cache key."""
    model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1)
    return [
        compute_scores(y_test, np.asarray(model.fit(train, y_train).predict_proba(test)))
        for train, test, y_train, y_test in make_splits(table)
    ]


def _compare_on_table(table: Table) -> dict[str, object]:
    scores = []
    for seed, (train, test, y_train, y_test) in enumerate(make_splits(table)):
        model = ConcurrentAdaBoostClassifier(random_state=seed).fit(train, y_train)
        scores.append(compute_scores(y_test, model.predict_proba(test)))
    auc, loss = np.mean(scores, axis=0)
    lightgbm_auc, lightgbm_loss = np.mean(_score_lightgbm(table, lightgbm.__version__), axis=0)
    catboost_scores = {record["table"]: record["outcome"] for record in load_records("catboost")}
    catboost_auc, catboost_loss = catboost_scores.get(table.name, (np.nan, np.nan))
    return {
        "name": table.name,
        "shape": f"{len(train) + len(test):,} x {train.shape[1]}, {len(model.classes_)}",
        "auc": auc,
        "lightgbm_auc": lightgbm_auc,
        "loss": loss,
        "lightgbm_loss": lightgbm_loss,
        "catboost_auc_difference": scores[0][0] - catboost_auc,
        "catboost_loss_ratio": scores[0][1] / catboost_loss,
    }


def _format_catboost_cells(auc_difference: float, loss_ratio: float) -> list[str]:
    return ["not run"] * 2 if np.isnan(auc_difference) else [f"{auc_difference:+.4f}", f"{loss_ratio:.3f}"]


def _report_tables(title: str, tables: list[Table]) -> str:
    results = pd.DataFrame(map(_compare_on_table, tables)).set_index("name")
    auc_gain, ratio = results.auc - results.lightgbm_auc, results.loss / results.lightgbm_loss
    catboost_ratio = results.catboost_loss_ratio.dropna()
    catboost_version = load_records("catboost")[0]["version"]
    summary = (
        f"**{title}.** Against LightGBM, the log loss is {gmean(ratio):.3f} times as large (geometric mean) "
        f"and lower on {(ratio < 1).sum()} of {len(results)} tables; the worst is {ratio.max():.3f}, on "
        f"{ratio.idxmax()}. ROC-AUC differs by {auc_gain.mean():+.4f} on average and is higher on "
        f"{(auc_gain > 0).sum()}; the worst is {auc_gain.min():+.4f}, on {auc_gain.idxmin()}. "
        f"Against CatBoost {catboost_version}, on {len(catboost_ratio)} tables, the log loss is "
        f"{gmean(catboost_ratio):.3f} times as large and ROC-AUC differs by "
        f"{results.catboost_auc_difference.mean():+.4f}."
    )
    rows = [
        [name, shape, *(f"{score:.4f}" for score in scores), *_format_catboost_cells(difference, loss_ratio)]
        for name, shape, *scores, difference, loss_ratio in results.itertuples()
    ]
    return f"{summary}\n\n{format_markdown_table(HEADER, rows)}"


def run_section() -> str:
    groups = {"Held-out tables": HELD_OUT, "Development tables": DEVELOPMENT}
    return "\n\n".join(_report_tables(title, tables) for title, tables in groups.items())
