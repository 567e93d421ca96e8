"""Transfer learning against campaigns without a source, and against BayBE with a TaskParameter."""

import time
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.experiments import BATCH_SIZE, Experiment, load_records
from benchmarks.measure import compute_geometric_mean, format_markdown_table
from benchmarks.transfer_pairs import TRANSFER_BUDGET, Pair, load_pairs, load_tasks
from fewfit import ActiveLearner

SEED_COUNT = 2  # recorded/source_campaigns.jsonl has 4
RELATED_CORRELATION = 0.7
SPLITS = ("held out", "developed on")


def compute_mean_regret(task: Experiment, queries: list[int]) -> float:
    """The mean over the batches of the best row's shortfall, relative to that of the median row."""
    u = task.utilities[:, 0]
    best = np.maximum.accumulate(u[queries])[BATCH_SIZE - 1 :: BATCH_SIZE]
    return float((u.max() - best.mean()) / (u.max() - np.median(u)))


def simulate_optimization(task: Experiment, seed: int, sources: Any) -> dict[str, float]:
    X, start = task.X.sample(frac=1, random_state=seed), time.process_time()
    learner = ActiveLearner(X, goal=task.goals, random_state=seed, sources=sources)  # type: ignore[arg-type]
    for _ in range(TRANSFER_BUDGET // BATCH_SIZE):
        ids = learner.ask(BATCH_SIZE)
        learner.tell(ids, task.Y.loc[ids])
    return {"seconds": time.process_time() - start, "regret": compute_mean_regret(task, learner.labelled)}


def simulate_regression(task: Experiment, seed: int, sources: Any) -> dict[str, float]:
    """Return the mean pool RMSE over the batches, and the intervals' coverage of the unmeasured rows."""
    X = task.X.sample(frac=1, random_state=seed)
    y, learner = task.Y.iloc[X.index, 0], ActiveLearner(X, random_state=seed, sources=sources)
    errors, scores = [], {}
    for k in range(BATCH_SIZE, TRANSFER_BUDGET + 1, BATCH_SIZE):
        ids = learner.ask(BATCH_SIZE)
        learner.tell(ids, y[ids])
        if k in (8, TRANSFER_BUDGET):
            scores[f"coverage{k}"] = y.between(*learner.predict_interval()).drop(learner.labelled).mean()
        errors.append(np.sqrt(np.mean((learner.predict() - y) ** 2)))
    return scores | {"rmse": np.mean(errors)}


@cache
def simulate_baseline(name: str, seed: int) -> dict[str, float]:
    task = load_tasks()[name]
    scores = simulate_optimization(task, seed, None) | simulate_regression(task, seed, None)
    return {f"baseline_{measure}": value for measure, value in scores.items()}


def simulate_pair(pair: Pair, seed: int) -> dict[str, Any]:
    X, Y = pair.sample_source(seed)
    shuffled = np.random.default_rng(seed).permutation(Y.to_numpy())
    scores = simulate_regression(pair.target, seed, [(X, shuffled)])
    return (
        {"table": pair.name, "seed": seed, "correlation": pair.correlation}
        | {f"shuffled_{measure}": value for measure, value in scores.items()}
        | simulate_optimization(pair.target, seed, [(X, Y)])
        | simulate_regression(pair.target, seed, [(X, Y)])
        | simulate_baseline(pair.target.name, seed)
    )


def _format_ratio(ratio: float, limit: float = 1.0) -> str:
    return ("{:.2f}" if ratio <= limit else "**{:.2f}**").format(ratio)


def summarise_runs(runs: pd.DataFrame) -> dict[tuple[str, str], str]:
    """Return the cells of one split, by measure and target."""
    means = runs.groupby("table").mean()
    is_related = means["correlation"] > RELATED_CORRELATION
    cells = {}
    for measure, title, limits in [
        ("regret", "Mean regret", (0.65, 0.35, 0)),
        ("rmse", "RMSE AUC", (0.8, 0, 0)),
    ]:
        groups = {f"{title} over ours without a source": means}
        groups[f"{title}, tasks that correlate above {RELATED_CORRELATION}"] = means[is_related]
        groups[f"{title}, the other tasks"] = means[~is_related]
        for (label, group), limit in zip(groups.items(), limits, strict=True):
            ours, baseline = group[measure], group[f"baseline_{measure}"]
            ratio = ours.mean() / baseline.mean() if measure == "regret" else (ours / baseline).mean()
            cells[label, f"{limit or ''}"] = _format_ratio(ratio, limit or 1)
    shuffled = (means["shuffled_rmse"] / means["baseline_rmse"]).mean()
    cells["RMSE AUC with a shuffled source", "1.03"] = _format_ratio(shuffled, 1.03)
    for prefix, label in [("", "the source"), ("shuffled_", "a shuffled source"), ("baseline_", "no source")]:
        early, late = means[[f"{prefix}coverage8", f"{prefix}coverage{TRANSFER_BUDGET}"]].mean()
        title = f"Coverage of 90% intervals at 8 and {TRANSFER_BUDGET} labels, {label}"
        cells[title, "85 to 95%"] = f"{early:.0%} and {late:.0%}"
    return cells


def compare_with_baybe(runs: pd.DataFrame) -> str:
    """Compare on the campaigns that BayBE ran, which have the same source rows as ours."""
    pairs, baybe = (
        {pair.name: pair for pair in load_pairs("held out")},
        pd.DataFrame(load_records("baybe_transfer")),
    )
    baybe["regret"] = [
        compute_mean_regret(pairs[a].target, b) for a, b in baybe[["table", "outcome"]].to_numpy()
    ]
    both = runs.merge(baybe, on=["table", "seed"], suffixes=("", "_baybe"))
    ours, theirs = both[["regret", "regret_baybe"]].mean()
    speedup = compute_geometric_mean(both["seconds_baybe"] / both["seconds"])
    return (
        f"On the {len(both)} held-out campaigns recorded with BayBE {baybe['version'][0]}, our mean regret "
        f"is {ours:.3f} and BayBE's {theirs:.3f}: {_format_ratio(ours / theirs, 0.85)} (target 0.85). "
        f"Its CPU time is {speedup:.0f} times ours (target 20)."
    )


def run_section() -> str:
    runs = [
        pd.DataFrame([simulate_pair(pair, seed) for pair in load_pairs(split) for seed in range(SEED_COUNT)])
        for split in SPLITS
    ]
    held_out, development = map(summarise_runs, runs)
    rows = [[*key, cell, development[key]] for key, cell in held_out.items()]
    table = format_markdown_table(["Measure", "Target", *map(str.capitalize, SPLITS)], rows)
    return f"{table}\n\n{compare_with_baybe(runs[0])}"
