"""The default strategy on real experiments: RMSE against BoTorch, calibration and robustness."""

import time
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.experiments import BATCH_SIZE, REGRESSION_BUDGET, Experiment, load_experiments, load_records
from benchmarks.measure import compute_geometric_mean, format_markdown_table
from fewfit import ActiveLearner, load_dataset

SEED_COUNT = 20


def _iter_batches(learner: ActiveLearner, Y: pd.Series | pd.DataFrame) -> Iterator[int]:
    while len(learner.labelled) < REGRESSION_BUDGET:
        learner.tell(ids := learner.ask(BATCH_SIZE), Y.loc[ids])
        yield len(learner.labelled)


def _compute_rmse(residuals: Any) -> Any:
    return np.sqrt((residuals**2).mean(axis=0))


def _simulate_campaign(experiment: Experiment, seed: int) -> dict[str, float]:
    """Simulate a campaign on the pool that BoTorch was recorded on with this `seed`."""
    pool = experiment.sample_rows(seed, 0.8)
    y, learner = pool.Y.iloc[:, 0], ActiveLearner(pool.X, random_state=seed)
    results, unlabelled_rmse = {"auc": 0.0, "seconds": 0.0, "flagged": 0.0}, {}
    start = time.process_time()
    for k in _iter_batches(learner, y):
        residuals = learner.predict() - y
        results["seconds"] += time.process_time() - start
        results["auc"] += _compute_rmse(residuals)
        results["flagged"] = max(results["flagged"], bool(learner.suspects))
        unlabelled_rmse[k] = _compute_rmse(residuals.drop(learner.labelled))
        if k in (20, 60):
            results[f"cover{k}"] = y.between(*learner.predict_interval()).drop(learner.labelled).mean()
        if k == 20:
            results["forecast"] = learner.forecast(20) / learner.estimated_error()
        start = time.process_time()
    return results | {"at20": unlabelled_rmse[20], "at40": unlabelled_rmse[40]}


def _compare_with_botorch() -> str:
    peer = pd.DataFrame(load_records("botorch"))
    peer = peer.assign(auc=peer["outcome"].map(sum)).set_index(["table", "seed"])
    rows = {}
    for experiment in load_experiments("pools"):
        peer_runs = peer.loc[experiment.name]
        ours = pd.DataFrame([_simulate_campaign(experiment, seed) for seed in range(SEED_COUNT)])
        mean, paired = ours.mean(), ours.loc[peer_runs.index]
        rows[experiment.split, experiment.name] = {
            "auc": paired["auc"].sum() / peer_runs["auc"].sum(),
            **mean[["cover20", "cover60", "flagged", "forecast"]],
            "true": mean["at40"] / mean["at20"],
            "speedup": peer_runs["seconds"].sum() / paired["seconds"].sum(),
        }
    per_table = pd.DataFrame(rows).T.sort_index(ascending=[False, True])
    summary = pd.DataFrame(
        {split.capitalize(): _summarise(group) for split, group in per_table.groupby(level=0, sort=False)}
    )
    formatted = per_table.drop(columns="speedup").map("{:.2f}".format)
    header = [
        "Table",
        "AUC over BoTorch's",
        "Coverage at 20",
        "at 60",
        "Flagged",
        "Forecast ratio",
        "True ratio",
    ]
    lines = [
        (name + " *" * (split != "held out"), *cells) for (split, name), *cells in formatted.itertuples()
    ]
    runs = f"BoTorch {peer['version'].iloc[0]}, {peer.groupby('table').size().min()} seeds a table."
    return "\n\n".join(
        [
            runs,
            format_markdown_table(["Measure", *summary], summary.itertuples()),
            format_markdown_table(header, lines),
        ]
    )


def _summarise(per_table: pd.DataFrame) -> dict[str, str]:
    auc, forecast_errors = per_table["auc"], (per_table["forecast"] - per_table["true"]).abs()
    mean_auc, speedup = compute_geometric_mean(auc), compute_geometric_mean(per_table["speedup"])
    rows = {
        "RMSE AUC over BoTorch's: geometric mean, worst table": f"{mean_auc:.3f}, {auc.max():.3f}",
        "BoTorch's CPU time over ours, geometric mean": f"{speedup:.0f}x",
        "Campaigns that flag an outlier after any batch": f"{per_table['flagged'].mean():.0%}",
        "Gap between the forecast and the true ratio, median table": f"{forecast_errors.median():.2f}",
    }
    for k in (20, 60):
        coverage = per_table[f"cover{k}"]
        rows[f"90% intervals at {k} labels: mean, least"] = f"{coverage.mean():.0%}, {coverage.min():.0%}"
    return rows


def _compare_multi_target() -> str:
    rows = []
    for experiment in load_experiments("multi"):
        areas = {"auto": 0, "igs": 0}
        for strategy in areas:
            for seed in range(SEED_COUNT // 2):
                pool = experiment.sample_rows(seed, 0.8)
                learner = ActiveLearner(pool.X, strategy, "auto", random_state=seed, targets=list(pool.Y))
                areas[strategy] += sum(
                    _compute_rmse(learner.predict() - pool.Y) for _ in _iter_batches(learner, pool.Y)
                )
        ratio = compute_geometric_mean(areas["auto"] / areas["igs"])
        rows.append((experiment.name + " *" * (experiment.split != "held out"), f"{ratio:.2f}"))
    return format_markdown_table(
        ["Table with several results", "RMSE AUC over multi-task iGS's, same model"], rows
    )


def _simulate_failures() -> Iterator[tuple[str, str]]:
    """Simulate failed experiments on a generated 1,000 x 3 pool, until 30 rows are labelled."""
    for name in ("a corner fails", "as many fail at random", "none fails"):
        failure_counts, errors = [], []
        for seed in range(100, 100 + SEED_COUNT):
            rng = np.random.default_rng(seed)
            X = rng.uniform(size=(1000, 3))
            y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + X[:, 0] * X[:, 2] + rng.normal(0, 0.05, 1000)
            corner = X[:, 0] + X[:, 2] > 1.3
            is_failure = corner if "corner" in name else rng.permutation(corner) & ("random" in name)
            learners = [
                ActiveLearner(X, strategy, "auto", random_state=seed) for strategy in ("auto", "random")
            ]
            for learner in learners:
                learner.run(np.where(is_failure, np.nan, y), 30)
            failure_counts.append([len(learner.skipped) for learner in learners])
            errors.append([_compute_rmse((learner.predict() - y)[~is_failure]) for learner in learners])
        template = "{:.1f} failures and RMSE {:.3f}; random picks {:.1f} and {:.3f}"
        yield (
            f"Generated pool, 30 results, {name}",
            template.format(*np.array([np.mean(failure_counts, 0), np.mean(errors, 0)]).T.flat),
        )


def _simulate_typos() -> Iterator[tuple[str, str]]:
    X, y = load_dataset("concrete")
    typos = {"times 10": lambda v: 10 * v, "times 100": lambda v: 100 * v, "typed as -999": lambda v: -999}
    results = []
    for seed in range(100, 100 + SEED_COUNT):
        learner = ActiveLearner(X, random_state=seed)
        row = np.random.default_rng(seed).choice(learner.run(y, 40))
        clean_rmse = _compute_rmse((learner.predict() - y).drop(learner.labelled))
        for name, typo in typos.items():
            learner.tell(row, typo(y[row]))
            results.append(
                (
                    name,
                    learner.suspects == [row],
                    _compute_rmse((learner.predict() - y).drop(learner.labelled)) / clean_rmse,
                )
            )
    for name, group in pd.DataFrame(results, columns=["typo", "detected", "ratio"]).groupby("typo"):
        change = f"RMSE {group['ratio'].mean() - 1:+.0%} on average, {group['ratio'].max() - 1:+.0%} at worst"
        yield (
            f"`concrete`, one of 40 results {name}",
            f"named in {group['detected'].sum()} of {len(group)}; {change}",
        )


def _simulate_log_scale() -> Iterator[tuple[str, str]]:
    """Simulate 24 labels with a factor from 0.0001 to 10, given raw or on the scale that fits."""
    for name in ("a peak at 0.001", "that and a zero level", "a linear response"):
        levels = np.append([0.0] * ("zero" in name), 10.0 ** np.arange(-4, 2))
        grid, results = np.array(list(product(levels, range(7), range(5)))), []
        for seed in range(100, 100 + SEED_COUNT):
            rng = np.random.default_rng(seed)
            X = rng.permutation(grid)[: round(0.9 * len(grid))]
            log_X = np.c_[np.log10(X[:, 0].clip(1e-5)), X[:, 1:]]
            others = np.exp(-(((X[:, 1:] - rng.uniform(1, [5, 3])) / 4) ** 2).sum(axis=1))
            peak = 90 * np.exp(-((log_X[:, 0] + 3) ** 2) / 1.28) * others
            truth = 8 * X[:, 0] + 20 * others if "linear" in name else peak
            y = truth + rng.normal(0, 1, len(X))
            for pool in (X, log_X):
                (learner := ActiveLearner(pool, random_state=seed)).run(y, 24)
                found = truth[ActiveLearner(pool, goal="max", random_state=seed).run(y, 24)].max()
                results.append([_compute_rmse(learner.predict(pool) - truth), found / truth.max()])
        template = "RMSE {:.2f}, and {:.0%} of the maximum found; given as log10, {:.2f} and {:.0%}"
        means = np.reshape(results, (SEED_COUNT, 4)).mean(axis=0)
        yield f"Generated pool, 24 results, a factor from 0.0001 to 10, {name}", template.format(*means)


def _simulate_transposed_digits() -> Iterator[tuple[str, str]]:
    """Replace the yield nearest to 19.1 by 91.1, which would be the best."""
    X = np.array(list(product(np.linspace(0, 1, 7), repeat=3)))
    for strategy, label_count in product(("random", "auto"), (24, 40)):
        flags = []
        for seed in range(100, 100 + SEED_COUNT):
            rng = np.random.default_rng(seed)
            peak = np.exp(-2 * ((X - rng.uniform(0.4, 0.9, 3)) ** 2).sum(axis=1))
            y = 10 + 72 * peak + rng.normal(0, 3.5, len(X))
            learner = ActiveLearner(X, strategy, "auto", random_state=seed, goal="max")
            rows = learner.run(y, label_count)
            row = rows[np.abs(y[rows] - 19.1).argmin()]
            was_flagged = bool(learner.suspects)
            learner.tell(row, 91.1)
            flags.append([row in learner.suspects, was_flagged])
        yield (
            f"Generated pool, {label_count} results by `{strategy}` with a goal, about 19.1 typed as 91.1",
            "flagged in {} of {count}; without the typo, a flag in {}".format(
                *np.sum(flags, 0), count=SEED_COUNT
            ),
        )


def _simulate_single_failure() -> tuple[str, str]:
    maxima = []
    for seed in range(100, 100 + 5 * SEED_COUNT):
        learner = ActiveLearner(X := np.random.default_rng(seed).uniform(size=(300, 3)))
        learner.tell(range(5), X[:5, 0])
        learner.skip(5)
        maxima.append(learner.predict_failure()[6:].max())
    outcome = f"highest failure probability of an untried row: median {np.median(maxima):.2f}"
    return "Generated pool, one random failure in 6 attempts", f"{outcome}, at worst {max(maxima):.2f}"


def run_section() -> str:
    rows = [*_simulate_log_scale(), *_simulate_failures(), _simulate_single_failure()]
    rows += [*_simulate_typos(), *_simulate_transposed_digits()]
    robustness = format_markdown_table(["Campaign", "Outcome"], rows)
    return "\n\n".join([_compare_with_botorch(), _compare_multi_target(), robustness])
