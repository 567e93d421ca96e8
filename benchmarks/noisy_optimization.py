"""Decisions under added noise: the row named best, the stopping verdict, and the stated probabilities.

`python -m benchmarks.noisy_optimization` records the baseline. Run it with commit b29e38b of fewfit on the
path, which names the best measurement and stops when `chance_better_remains()` is below 0.1.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.experiments import (
    BATCH_SIZE,
    OPTIMIZATION_BUDGET,
    RECORD_DIRECTORY,
    Experiment,
    load_experiments,
    load_records,
)
from fewfit import ActiveLearner

type Step = Callable[[ActiveLearner, list[int]], bool]  # given the pending ids, returns whether to stop

BASELINE = "best_measurement"
NOISE_LEVELS = (0.25, 0.5)  # in standard deviations of the table's target
NOISY_SEED_COUNT = 3
STOP_WINDOW = 24  # labels after the optimum


def compute_remaining_gain(experiment: Experiment, rows: list[int]) -> float:
    """Return the true gain of the table's best row over the best of `rows`."""
    return float(experiment.utilities.max() - experiment.utilities[rows].max())


def compute_gap(experiment: Experiment) -> float:
    """Return the gap from the median row to the best, the unit of regret."""
    return float(experiment.utilities.max() - np.median(experiment.utilities))


def simulate_noisy_campaign(experiment: Experiment, noise: float, seed: int, step: Step) -> dict[str, Any]:
    """Run to OPTIMIZATION_BUDGET labels, and on if the optimum is among them, to a stop or STOP_WINDOW."""
    rng = np.random.default_rng(seed)
    X = experiment.X.take(rng.permutation(len(experiment.X)))
    Y = experiment.Y + noise * experiment.Y.std().iloc[0] * rng.standard_normal(experiment.Y.shape)
    learner = ActiveLearner(X, goal=experiment.goals, random_state=seed)  # type: ignore[arg-type]
    record: dict[str, Any] = {"table": experiment.name, "seed": seed, "noise": noise}
    optimum_count = None
    while True:
        ids, count = learner.ask(BATCH_SIZE), len(learner.labelled)
        if count >= 2 * BATCH_SIZE:
            gain = compute_remaining_gain(experiment, learner.labelled)
            if gain == 0 and optimum_count is None and count <= OPTIMIZATION_BUDGET:
                optimum_count, record["stopped"] = count, False
            is_open = optimum_count is not None and count <= optimum_count + STOP_WINDOW
            if step(learner, ids):
                record.setdefault("gain_at_stop", gain)
                if is_open:
                    record["stopped"] = True
            if count == OPTIMIZATION_BUDGET:
                record["best"] = int(learner.best(1).index[0])
            if count >= OPTIMIZATION_BUDGET and (not is_open or record["stopped"]):
                return record
        learner.tell(ids, Y.loc[ids])


def score_records(records: list[dict[str, Any]], experiments: list[Experiment]) -> pd.DataFrame:
    """Tabulate each campaign's regret, whether it stopped in time, and whether its first stop was early."""
    tables, rows = {experiment.name: experiment for experiment in experiments}, []
    for record in records:
        table = tables[record["table"]]
        min_gain = max(0.1 * compute_gap(table), record["noise"] * table.Y.std().iloc[0])
        rows.append(
            {
                "split": table.split,
                "regret": compute_remaining_gain(table, [record["best"]]) / compute_gap(table),
                "stopped": float(record.get("stopped", np.nan)),
                "early": float(record["gain_at_stop"] > min_gain) if "gain_at_stop" in record else np.nan,
            }
        )
    return pd.DataFrame(rows)


def iter_noisy_settings(experiments: list[Experiment]) -> Iterator[tuple[Experiment, float, int]]:
    return (
        (experiment, noise, seed)
        for seed, experiment, noise in product(range(NOISY_SEED_COUNT), experiments, NOISE_LEVELS)
    )


def _check_baseline_stop(experiment: Experiment, learner: ActiveLearner, _: list[int]) -> bool:
    """Apply the baseline's rule, only once the optimum is labelled: its early stops are not scored."""
    return compute_remaining_gain(experiment, learner.labelled) == 0 and learner.chance_better_remains() < 0.1


def record_baseline() -> None:
    """Append each missing campaign to the baseline's file."""
    completed = {(record["table"], record["noise"], record["seed"]) for record in load_records(BASELINE)}
    for experiment, noise, seed in iter_noisy_settings(load_experiments("pools")):
        if (experiment.name, noise, seed) not in completed:
            record = simulate_noisy_campaign(
                experiment, noise, seed, partial(_check_baseline_stop, experiment)
            )
            record.pop("gain_at_stop", None)
            with (RECORD_DIRECTORY / f"{BASELINE}.jsonl").open("a") as file:
                print(json.dumps(record, separators=(",", ":")), file=file)


if __name__ == "__main__":
    record_baseline()
