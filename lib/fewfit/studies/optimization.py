"""The study protocol for Bayesian optimisation: regret and hypervolume after each measurement."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit._validation import make_unknown_value_error
from fewfit.active.learner import ActiveLearner
from fewfit.active.pareto import compute_hypervolume, on_front
from fewfit.active.registry import StrategyLike
from fewfit.active.sources import SourcesLike
from fewfit.active.surrogates.resolution import ModelLike
from fewfit.active.targets import GoalsByTarget
from fewfit.observations import Goal, GoalLike
from fewfit.preprocessing import TableLike, to_table
from fewfit.studies.protocol import (
    add_label_noise,
    encode_labels,
    iter_label_counts,
    resolve_pool_size_and_budget,
    split_label_counts,
)
from fewfit.studies.settings import POOL_SHARE, RunSettings

TOP_FRACTION = 0.01


@dataclass(frozen=True)
class OptimizationProblem:
    """A fully labelled table and its goals. `values` has one column per goal, and `budget` is K."""

    X: pd.DataFrame
    values: pd.DataFrame
    goals: GoalsByTarget
    pool_size: int
    budget: int
    sources: SourcesLike | None = None

    @classmethod
    def from_data(
        cls,
        X: TableLike,
        y: TableLike,
        goal: GoalLike | GoalsByTarget,
        budget: int | None = None,
        pool_share: float = POOL_SHARE,
        n_initial: int | None = None,
        sources: SourcesLike | None = None,
    ) -> OptimizationProblem:
        """Validate and prepare one data set. `compare` describes the parameters."""
        table = pd.DataFrame(to_table(X)).reset_index(drop=True)
        values: dict[Hashable, FloatArray] = {}
        if isinstance(goal, Mapping):
            targets = pd.DataFrame(y)
            for name in goal:
                if name not in table and name not in targets:
                    raise make_unknown_value_error("target", name, map(str, [*targets, *table]))
                features, column = (table, table[name]) if name in table else (X, targets[name])
                values[name] = encode_labels(features, column)[0]
        else:
            goal, values = {None: goal}, {None: encode_labels(X, y)[0]}
        if not values:
            raise ValueError("goal must contain at least one target; got an empty mapping.")
        pool_size, budget = resolve_pool_size_and_budget(len(table), budget, pool_share, n_initial)
        return cls(table, pd.DataFrame(values), goal, pool_size, budget, sources)


def compute_utilities(values: FloatArray, goals: list[Goal]) -> tuple[FloatArray, BoolArray]:
    """Return the utilities of shape (N, objectives), and a mask of the feasible rows.

    `values` has one column per goal. If every goal is a range, the objective is the negated total violation.
    """
    points = np.column_stack(
        [goal.compute_utility(column) for goal, column in zip(goals, values.T, strict=True)]
    )
    is_range = np.array([not goal.is_objective for goal in goals])
    if is_range.all():
        std = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)
        return (np.minimum(points, 0) / std).sum(axis=1, keepdims=True), np.ones(len(points), bool)
    is_met = [goal.is_met(column) for goal, column in zip(goals, values.T, strict=True)]
    return points[:, ~is_range], np.asarray(np.all(is_met, axis=0))


def compute_progress(points: FloatArray, feasible: BoolArray, order: IntArray) -> dict[str, FloatArray]:
    """Compute the metrics after each row of `order`, from `compute_utilities`. Infeasible rows add nothing.

    regret: the gap between the incumbent and the pool's optimum, divided by the median row's gap. With
    several objectives, 1 - hypervolume.
    top_found: the number of measured rows in the top 1%; with several objectives, on the Pareto front.
    hypervolume: the fraction of the pool's hypervolume, measured from each objective's worst value.
    """
    if not feasible.any():
        raise ValueError("No row of a run's pool meets the constraints in goal, so regret is undefined.")
    worst, candidates = points.min(axis=0), points[feasible]
    measured = np.where(feasible[order, None], points[order], worst)

    pool_volume = compute_hypervolume(candidates, worst)
    volumes = np.array([compute_hypervolume(measured[:k], worst) for k in range(1, len(order) + 1)])
    volume_fraction = (
        volumes / pool_volume if pool_volume > 0 else np.maximum.accumulate(feasible[order]).astype(float)
    )

    is_top = feasible.copy()
    if points.shape[1] > 1:
        is_top[feasible], regret = on_front(candidates), 1 - volume_fraction
    else:
        ranked = np.sort(candidates[:, 0])[::-1]
        is_top &= points[:, 0] >= ranked[math.ceil(TOP_FRACTION * len(ranked)) - 1]
        scale = (ranked[0] - np.median(ranked)) or (ranked[0] - worst[0]) or 1.0  # most rows may tie for best
        regret = (ranked[0] - np.maximum.accumulate(measured[:, 0])) / scale
    return {
        "regret": regret,
        "top_found": np.cumsum(is_top[order]).astype(float),
        "hypervolume": volume_fraction,
    }


def compute_optimization_curves(
    problem: OptimizationProblem,
    strategy: StrategyLike,
    model: ModelLike | None,
    settings: RunSettings,
    seed: int,
    runs: range,
) -> pd.DataFrame:
    """Return the columns run, k, regret, top_found and hypervolume. `compare` describes the parameters."""
    goals, curves = [Goal.parse(goal) for goal in problem.goals.values()], []
    options: dict[str, Any] = {"n_initial": settings.n_initial, "sources": problem.sources}
    for run, ks in product(runs, split_label_counts(strategy, 1, problem.budget)):
        rng = np.random.default_rng([seed, run])
        rows = rng.permutation(len(problem.X))[: problem.pool_size]
        X, values = (table.take(rows).reset_index(drop=True) for table in (problem.X, problem.values))
        goal = problem.goals.get(None, problem.goals)
        oracle = (
            values.iloc[:, 0] if None in problem.goals else values.drop(columns=X.columns, errors="ignore")
        )
        learner = ActiveLearner(X, strategy, model, random_state=rng, goal=goal, **options)
        oracle = add_label_noise(oracle, settings.label_noise, seed, run)
        label_counts = list(iter_label_counts(learner, oracle, ks, settings))
        scores = compute_progress(*compute_utilities(values.to_numpy(), goals), learner.pool.labelled)
        scores = {metric: curve[ks.start - 1 :] for metric, curve in scores.items()}
        curves.append(pd.DataFrame({"run": run, "k": label_counts, **scores}))
    return pd.concat(curves)
