"""Bayesian optimisation against the peers: regret, Pareto hypervolume, and probability calibration."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import noisy_optimization as noisy
from benchmarks.experiments import (
    BATCH_SIZE,
    OPTIMIZATION_BUDGET,
    PARETO_BUDGET,
    Experiment,
    load_experiments,
    load_records,
)
from benchmarks.measure import compute_geometric_mean, format_markdown_table
from fewfit import ActiveLearner
from fewfit.active.pareto import compute_hypervolume

SEED_COUNT = 20
UNREACHED_QUERY_COUNT = 80  # the query count assigned to a campaign that finds no top-1% row
PEERS = {"baybe": "BayBE", "physbo": "PHYSBO", "baybe_front": "BayBE"}
SPLITS = ("held out", "developed on")


def _check_stop(experiment: Experiment, probabilities: list, learner: ActiveLearner, ids: list[int]) -> bool:
    """Return whether the verdict is to stop, and append each stated probability and its true outcome."""
    utility, verdict = experiment.utilities[:, 0], learner.assess_stopping()
    best = utility[learner.labelled].max()
    for row, probability in zip(ids, learner.chance_of_improving(ids), strict=True):
        probabilities.append(("suggestion", experiment.split, probability, utility[row] > best))
    probabilities.append(
        ("remains", experiment.split, verdict.probability, utility.max() > best + verdict.min_gain)
    )
    return verdict.action == "stop"


def _simulate_campaign(experiment: Experiment, seed: int, probabilities: list) -> dict[str, Any]:
    """Return a record in the peers' format. With one target, also append to `probabilities`."""
    order = np.random.default_rng(seed).permutation(len(experiment.X))
    X, Y, single = experiment.X.take(order), experiment.Y, len(experiment.goals) == 1
    seconds = 0.0
    learner = ActiveLearner(X, goal=experiment.goals, random_state=seed)  # type: ignore[arg-type]
    for k in range(0, OPTIMIZATION_BUDGET if single else PARETO_BUDGET, BATCH_SIZE):
        start = time.process_time()
        ids = learner.ask(BATCH_SIZE)
        seconds += time.process_time() - start
        if single and k >= 8:
            _check_stop(experiment, probabilities, learner, ids)
        learner.tell(ids, Y.loc[ids])
    return {"table": experiment.name, "seconds": seconds, "outcome": learner.labelled}


def _compute_scores(experiment: Experiment, queries: list[int]) -> dict[str, float]:
    U = experiment.utilities
    if U.shape[1] > 1:
        max_hypervolume = compute_hypervolume(U, U.min(axis=0))
        return {
            f"missing{k}": 1 - compute_hypervolume(U[queries[:k]], U.min(axis=0)) / max_hypervolume
            for k in (20, 32)
        }
    u, best = U[:, 0], np.maximum.accumulate(U[queries, 0])
    reached = np.flatnonzero(best >= np.sort(u)[-int(np.ceil(len(u) / 100))])
    regret = (u.max() - best[-1]) / (u.max() - np.median(u))
    return {
        "first": reached[0] + 1 if len(reached) else UNREACHED_QUERY_COUNT,
        "regret": regret,
        "best20": best[19],
        "best30": best[29],
    }


def _compute_mean_scores(directory: str, peers: list[str], probabilities: list) -> pd.DataFrame:
    """Return the mean scores by split, table and library."""
    tables = {experiment.name: experiment for experiment in load_experiments(directory)}
    campaigns = {PEERS[name]: load_records(name) for name in peers}
    campaigns["fewfit"] = [
        _simulate_campaign(experiment, seed, probabilities)
        for experiment in tables.values()
        for seed in range(SEED_COUNT)
    ]
    rows = [
        {"split": (table := tables[record["table"]]).split, "table": table.name, "library": library}
        | {"seconds": record["seconds"], **_compute_scores(table, record["outcome"])}
        for library, records in campaigns.items()
        for record in records
    ]
    return pd.DataFrame(rows).groupby(["split", "table", "library"]).mean()


def _summarise(means: pd.DataFrame, measures: dict[str, tuple[str, str]]) -> Iterator[list[str]]:
    for column, (title, format_spec) in measures.items():
        cells = []
        for split in SPLITS:
            mean = means.loc[split, column].groupby("library").mean()
            peers = ", ".join(
                f"{library} {value:{format_spec}}" for library, value in mean.drop("fewfit").items()
            )
            ratio = mean["fewfit"] / mean.drop("fewfit").min()
            cells.append(
                f"{mean['fewfit']:{format_spec}} ({peers}): "
                + ("{:.2f}" if ratio < 1 else "**{:.2f}**").format(ratio)
            )
        yield [title, *cells]
    seconds = [means.loc[split, "seconds"].unstack() for split in SPLITS]
    speedups = [f"{compute_geometric_mean(group['BayBE'] / group['fewfit']):.0f}x" for group in seconds]
    yield ["BayBE's CPU time over ours, geometric mean", *speedups]


def _summarise_noisy(probabilities: list) -> Iterator[list[str]]:
    experiments = load_experiments("pools")
    records = [
        noisy.simulate_noisy_campaign(
            experiment, noise, seed, partial(_check_stop, experiment, probabilities)
        )
        for experiment, noise, seed in noisy.iter_noisy_settings(experiments)
    ]
    ours, baseline = (
        noisy.score_records(campaigns, experiments).groupby("split").agg(["mean", "count"]).loc[list(SPLITS)]
        for campaigns in (records, load_records(noisy.BASELINE))
    )
    regrets = zip(ours["regret", "mean"], baseline["regret", "mean"], strict=True)
    yield ["Regret of the row named best after 40", *(f"{a:.3f} ({b:.3f}): {a / b:.2f}" for a, b in regrets)]
    stops = zip(ours["stopped"].to_numpy(), baseline["stopped", "mean"], strict=True)
    yield ["Stops within 24 labels of the optimum", *(f"{a:.0%} of {n:.0f} ({b:.0%})" for (a, n), b in stops)]
    yield [
        "First stops that leave a gain that matters",
        *(f"{a:.0%} of {n:.0f}" for a, n in ours["early"].to_numpy()),
    ]


def _format_calibration(probabilities: list) -> str:
    table = pd.DataFrame(probabilities, columns=["kind", "split", "predicted", "observed"])
    table["bin"] = pd.cut(table["predicted"], [0, 0.05, 0.15, 0.3, 0.6, 0.9, 1], include_lowest=True)
    groups = table.groupby(["bin", "kind", "split"], observed=True)
    cells = groups.apply(
        lambda group: f"{group['predicted'].mean():.0%}: {group['observed'].mean():.0%} of {len(group):,}"
    )
    cells = cells.unstack(["kind", "split"]).reindex(
        columns=pd.MultiIndex.from_product([["suggestion", "remains"], SPLITS])
    )
    header = [
        "A suggestion beats the best, held out",
        "developed on",
        "A better row remains, held out",
        "developed on",
    ]
    return format_markdown_table(header, cells.fillna("").itertuples(index=False))


def _describe_peer(peer: str) -> str:
    campaigns = pd.DataFrame(load_records(peer))
    scope = " on fronts" if "front" in peer else ""
    return f"{PEERS[peer]} {campaigns['version'][0]}{scope}, {campaigns['seed'].nunique()} seeds"


def run_section() -> str:
    probabilities: list = []
    single, multi_target = (
        _compute_mean_scores("pools", ["baybe", "physbo"], probabilities),
        _compute_mean_scores("multi", ["baybe_front"], probabilities),
    )
    rows = [
        *_summarise(
            single,
            {"first": ("Experiments to the first top-1% row", ".1f"), "regret": ("Regret after 40", ".3f")},
        ),
        *_summarise(
            multi_target, {f"missing{k}": (f"Hypervolume missing after {k}", ".3f") for k in (20, 32)}
        ),
    ]
    seeds = "; ".join(map(_describe_peer, PEERS))
    arylation = single.xs("direct_arylation", level="table").droplevel("split")
    yields = "; ".join(
        f"{library} {group['best20']:.1f} and {group['best30']:.1f}"
        for library, group in arylation.iterrows()
    )
    return "\n\n".join(
        [
            f"Each cell has our mean, the peers', and ours over the better peer's. {seeds}.",
            format_markdown_table(["Measure", *map(str.capitalize, SPLITS)], rows),
            f"The best yield on direct arylation after 20 and 30 experiments: {yields}.",
            f"With added noise, over {noisy.NOISY_SEED_COUNT} seeds; the baseline is in brackets.",
            format_markdown_table(["Measure", *map(str.capitalize, SPLITS)], _summarise_noisy(probabilities)),
            "Each cell below has the mean stated probability and the event's rate, at all noise levels.",
            _format_calibration(probabilities),
        ]
    )
