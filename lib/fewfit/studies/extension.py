"""The extension study: strategies crossed with models, the label efficiency of `auto`, and calibration."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from fewfit._validation import RandomState
from fewfit.metrics import compute_rmse
from fewfit.plots.names import split_name
from fewfit.studies.comparison import Datasets, prepare_problems
from fewfit.studies.metrics import mean_curves, normalised_auc
from fewfit.studies.protocol import Problem
from fewfit.studies.runner import Condition, RunOptions, run_study

UNREACHED_LABEL_RATIO = 2.0  # `labels_needed` when the reference RMSE is never reached


def crossed_auc(curves: pd.DataFrame) -> pd.DataFrame:
    """Return the columns dataset, strategy, model and auc (RMSE AUC divided by that of random with ridge).

    Parameters
    ----------
    curves : DataFrame
        The result of `compare` with several models, of which ridge is the first.
    """
    table = normalised_auc(curves).stack().rename("auc").reset_index()
    strategies, models = zip(*map(split_name, table["strategy"]), strict=True)
    return table.assign(strategy=strategies, model=models)


def gains(curves: pd.DataFrame) -> pd.DataFrame:
    """Compare `auto` with its default model against the other strategy-model pairs. Below 1 is better.

    Parameters
    ----------
    curves : DataFrame
        The result of `compare` for "random", "igs" and "auto", with the models "ridge" and "auto".

    Returns
    -------
    DataFrame
        Per data set: `labels_needed` is the first k at which auto's mean RMSE reaches that of iGS with ridge
        at K, divided by K. Each `over_*` is auto's AUC divided by that of another pair, and `best_other` is
        the name of the best other pair.
    """
    auc = normalised_auc(curves)
    means = mean_curves(curves).set_index(["dataset", "strategy", "k"])["rmse"]
    labels_needed = {}
    for name in auc.index:
        igs_curve, auto_curve = means[name]["igs + ridge"], means[name]["auto + auto"]
        reached = auto_curve.index[auto_curve <= igs_curve.iloc[-1]]
        labels_needed[name] = reached[0] / igs_curve.index[-1] if len(reached) else UNREACHED_LABEL_RATIO
    auto_auc, other_auc = auc["auto + auto"], auc.drop(columns="auto + auto")
    columns = {
        "labels_needed": labels_needed,
        "over_igs_ridge": auto_auc / auc["igs + ridge"],
        "over_random_ridge": auto_auc / auc["random + ridge"],
        "over_random_picks": auto_auc / auc["random + auto"],
        "over_best_other": auto_auc / other_auc.min(axis=1),
        "best_other": other_auc.idxmin(axis=1),
    }
    return pd.DataFrame(columns).rename_axis("dataset")


def _measure_calibration(problem: Problem, checks: Sequence[int], seed: int, runs: range) -> pd.DataFrame:
    rows = []
    for run in runs:
        learner, y = problem.start_run(seed, run, "auto", None)
        for k in [k for k in checks if k < problem.pool_size]:
            learner.run(y, k)
            unlabelled = learner.pool.available
            low, high = learner.predict_interval()
            covered = (low <= y) & (y <= high)
            true_error = compute_rmse(y[unlabelled], np.asarray(learner.predict())[unlabelled])
            rows.append((run, k, covered[unlabelled].mean(), learner.estimated_error(), true_error))
    return pd.DataFrame(rows, columns=["run", "k", "coverage", "estimated", "true"])


def calibration(
    datasets: Datasets,
    runs: int,
    random_state: RandomState = 0,
    checks: Sequence[int] = (20, 60),
    **options: Unpack[RunOptions],
) -> pd.DataFrame:
    """Check the 90% prediction intervals and the estimated RMSE of `auto` against the unlabelled rows.

    Parameters
    ----------
    datasets, runs, random_state
        As for `compare`.
    checks : list of int, default=(20, 60)
        The label counts k at which to evaluate.
    **options
        n_jobs, scheduler, checkpoints, progress and cancel, as for `compare`.

    Returns
    -------
    DataFrame
        For each dataset, run and k: the intervals' `coverage`, and the `estimated` and `true` RMSE.
    """
    problems = prepare_problems(datasets)
    conditions = [Condition({"dataset": name}, (problems[name], sorted(checks))) for name in problems]
    return run_study(
        _measure_calibration, conditions, runs, random_state, title="Checking intervals", **options
    )
