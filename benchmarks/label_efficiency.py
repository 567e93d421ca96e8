"""The label efficiency of `auto`, and the calibration of its uncertainty."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measure import compute_geometric_mean, format_markdown_table, load_uci_datasets
from fewfit import compare
from fewfit.active.registry import STRATEGIES
from fewfit.data.datasets import GREEDY_DATASETS, load_available_datasets
from fewfit.studies import extension
from fewfit.studies.metrics import normalised_auc

RUNS, ALTERNATIVE_RUNS, SEED = 30, 10, 2
DEVELOPMENT_DATASETS = (
    "concrete_cs concrete_slump yacht pm10 housing wine_red abalone airfoil bike_hourly protein qsar_fish"
    " forest_fires"
)


def _measure_datasets(data: dict[str, Any]) -> tuple[pd.DataFrame, pd.Series]:
    options: dict[str, Any] = {"random_state": SEED, "n_jobs": -1, "progress": False}
    ridge = compare(data, ["random", "igs"], RUNS, **options)
    gp_curves = compare(data, ["random", "auto"], RUNS, model="auto", **options)
    scores = extension.gains(pd.concat([ridge, gp_curves], ignore_index=True)).iloc[:, :4]
    batches = compare(data, ["auto"], RUNS, batch=8, **options)
    scores["batch"] = (
        batches.groupby("dataset")["rmse"].sum()
        / gp_curves.query("strategy == 'auto'").groupby("dataset")["rmse"].sum()
    )
    calibration = extension.calibration(data, RUNS, **options)
    calibration["ratio"] = np.log(calibration["estimated"] / calibration["true"])
    calibration["close"] = calibration["ratio"].abs() < np.log(1.5)
    for k, group in calibration.groupby("k"):
        means = group.groupby("dataset")[["coverage", "ratio", "close"]].mean()
        scores[[f"cover{k}", f"ratio{k}", f"close{k}"]] = means.assign(ratio=np.exp(means["ratio"]))
    alternatives = compare(data, STRATEGIES[1:-1], ALTERNATIVE_RUNS, model="auto", **options)
    return scores, normalised_auc(
        pd.concat([gp_curves[gp_curves["run"] < ALTERNATIVE_RUNS], alternatives], ignore_index=True)
    ).mean()


def _summarise(scores: pd.DataFrame, alternatives: pd.Series) -> dict[str, str]:
    other_auc, label_ratio = (
        alternatives.drop(["auto", "random"]),
        compute_geometric_mean(scores["labels_needed"]),
    )
    rows = {
        "Labels to match iGS with ridge at K, geometric mean": f"{label_ratio:.3f}",
        "RMSE AUC over that of iGS with ridge": f"{scores['over_igs_ridge'].mean():.3f}",
        "Its picks over random picks, same model": f"{scores['over_random_picks'].mean():.3f}",
        "Worst set, over random with ridge": f"{scores['over_random_ridge'].max():.3f}",
        "Batches of 8 over one at a time": f"{scores['batch'].mean():.3f}",
        f"Best other strategy over random picks, same model, {ALTERNATIVE_RUNS} runs": (
            f"`{other_auc.idxmin()}` {other_auc.min():.3f}, `auto` {alternatives['auto']:.3f}"
        ),
    }
    for k in (20, 60):
        coverage = scores[f"cover{k}"]
        rows[f"90% intervals at {k} labels: mean, least"] = f"{coverage.mean():.0%}, {coverage.min():.0%}"
        ratio = scores[f"ratio{k}"]
        rows[f"Estimated over true error at {k} labels: median set, range; runs within 1.5x"] = (
            f"{ratio.median():.2f}, {ratio.min():.2f} to {ratio.max():.2f}; {scores[f'close{k}'].mean():.0%}"
        )
    return rows


def run_section() -> str:
    groups = {
        "The paper's sets": load_available_datasets(GREEDY_DATASETS),
        "Other UCI sets": load_uci_datasets("regression"),
    }
    results = {name: _measure_datasets(data) for name, data in groups.items() if data}
    summary = pd.DataFrame({name: _summarise(*result) for name, result in results.items()})
    per_dataset = pd.concat(scores for scores, *_ in results.values())
    per_dataset = per_dataset[
        ["labels_needed", "over_igs_ridge", "over_random_picks", "batch", "cover20", "cover60"]
    ].map("{:.2f}".format)
    per_dataset = per_dataset.rename(index=lambda name: name + " *" * (name in DEVELOPMENT_DATASETS.split()))
    header = [
        "Data set",
        "Labels needed",
        "AUC over iGS's",
        "Over random picks",
        "Batches of 8",
        "Coverage at 20",
        "at 60",
    ]
    return "\n\n".join(
        [
            format_markdown_table(["Measure", *summary], summary.itertuples()),
            format_markdown_table(header, per_dataset.itertuples()),
        ]
    )
