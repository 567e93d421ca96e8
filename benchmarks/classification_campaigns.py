"""Active classification on real tables, against the recorded runs of scikit-activeml."""

import os
import time
from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks.classification_protocol import (
    BATCH_SIZE,
    DEVELOPMENT,
    HELD_OUT,
    LABEL_COUNTS,
    PEER_CONFIGURATIONS,
    make_split,
)
from benchmarks.classification_tables import Table
from benchmarks.experiments import load_records
from benchmarks.measure import compute_geometric_mean, format_markdown_table, measure_subprocess
from fewfit import ActiveLearner

SEED_COUNT = 2
CALIBRATION_LABELS = 40
LARGE_POOL = """
import numpy as np
from fewfit import ActiveLearner
X = np.random.default_rng(0).normal(size=(1_000_000, 10))
learner = ActiveLearner(X, task="classification")
learner.tell(range(40), X[:40, :3].argmax(axis=1))
learner.ask(8)
"""


def run_campaign(table: Table, seed: int, strategy: str) -> dict[str, float]:
    """Return the mean test error over the batches, the CPU time, and the measures of calibration."""
    X, X_test, y, y_test = make_split(table, seed)
    start, errors = time.process_time(), []
    learner = ActiveLearner(X, strategy, random_state=seed, task="classification")
    for label_count in LABEL_COUNTS:
        rows = learner.ask(BATCH_SIZE)
        learner.tell(rows, y[rows])
        errors.append(np.mean(learner.predict(X_test) != y_test))
        if label_count == CALIBRATION_LABELS:
            estimated, true = (
                learner.estimated_error(),
                np.mean((learner.predict() != y)[learner.pool.unmeasured]),
            )
    seconds = time.process_time() - start
    return {"error": float(np.mean(errors)), "seconds": seconds, "estimated": estimated, "true": float(true)}


def measure_tables(tables: Sequence[Table]) -> pd.DataFrame:
    """One row per table, with the means over the seeds of our measures and of the peers' errors."""
    run_campaign(DEVELOPMENT[0], 0, "auto")  # loads the compiled code
    runs = {
        (table.name, seed): run_campaign(table, seed, "auto")
        | {"random": run_campaign(table, seed, "random")["error"]}
        for table in tables
        for seed in range(SEED_COUNT)
    }
    for peer in PEER_CONFIGURATIONS:
        for record in load_records(peer):
            if run := runs.get((record["table"], record["seed"])):
                run |= {peer: np.mean(record["outcome"]), f"{peer} seconds": record["seconds"]}
    return pd.DataFrame(runs).T.groupby(level=0, sort=False).mean()


def summarize_tables(results: pd.DataFrame) -> dict[str, str]:
    peers = {peer.replace("_", " + "): results[peer] for peer in PEER_CONFIGURATIONS}
    peers["the better margin model of each table"] = results[["margin_logistic", "margin_forest"]].min(axis=1)
    peers["our model with random queries"] = results["random"]
    ratios = {name: compute_geometric_mean(results["error"] / errors) for name, errors in peers.items()}
    time_ratio = compute_geometric_mean(results["seconds"] / results["margin_forest seconds"])
    win_count = (results["error"] < results["random"]).sum()
    calibration = (results["estimated"] / results["true"]).median()
    return {f"Error AUC over that of {name}": f"{ratio:.3f}" for name, ratio in ratios.items()} | {
        "Tables on which our queries beat random ones": f"{win_count} of {len(results)}",
        "Estimated over true error at 40 labels, median table": f"{calibration:.2f}",
        "CPU time over that of margin + forest": f"{time_ratio:.2f}",
    }


def run_section() -> str:
    halves = {"Held out": measure_tables(HELD_OUT), "Developed on": measure_tables(DEVELOPMENT)}
    summary = pd.DataFrame({name: summarize_tables(results) for name, results in halves.items()})
    errors = pd.concat([halves["Held out"], halves["Developed on"].rename("{}*".format)])
    errors = errors[["error", "random", *PEER_CONFIGURATIONS]].map("{:.3f}".format)
    header = ["Table", "auto", "random", *(peer.replace("_", " + ") for peer in PEER_CONFIGURATIONS)]
    start, (_, megabytes), end = os.times(), measure_subprocess(LARGE_POOL), os.times()
    seconds = end.children_user + end.children_system - start.children_user - start.children_system
    return "\n\n".join(
        [
            f"scikit-activeml {load_records('margin_forest')[0]['version']}. Ratios are geometric means.",
            format_markdown_table(["Measure", *summary], summary.itertuples()),
            "A process that calls `ask(8)` on 1,000,000 rows with 10 features and 3 classes takes "
            f"{seconds:.1f} s of CPU time and {megabytes:.0f} MB, imports included.",
            format_markdown_table(header, errors.itertuples()),
        ]
    )
