"""Summaries of the learning curves from `compare`. The measures are defined in `fewfit.metrics`."""

from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from fewfit._validation import make_unknown_value_error
from fewfit.metrics import compute_auc, compute_average_ranks, normalise_auc, rank_strategies
from fewfit.plots.names import MODEL_SEPARATOR, SETTING_LABELS, format_settings, is_lower_better, split_name

BASELINE = "random"
KEY_COLUMNS = ("dataset", "strategy", "run", "k")
METRICS = ("rmse", "cc")  # the paper's
CLASS_METRICS = ("error_rate", "balanced_accuracy", "log_loss")
_SHARE_BASELINE = ("model", "sources")  # series that differ only in these settings have one baseline
# A setting does not distinguish two series if the column named here determines it.
_DETERMINED_BY = {"penalty": "model"} | dict.fromkeys(
    ["n_initial", "budget", "goal", "random_state"], "dataset"
)


def list_settings(curves: pd.DataFrame) -> list[str]:
    """Return the setting columns: those of `compare`, and a sweep's, which are between strategy and run."""
    following = curves.columns[list(curves).index("strategy") + 1 :]
    swept = takewhile(lambda name: name not in (*KEY_COLUMNS, *METRICS), following)
    return [name for name in dict.fromkeys([*SETTING_LABELS, *swept]) if name in curves]


def list_metrics(curves: pd.DataFrame) -> list[str]:
    """Return the metric columns of `curves`, such as ["rmse", "cc"]: all other numeric columns."""
    excluded = [*KEY_COLUMNS, *list_settings(curves)]
    return [name for name in curves.select_dtypes("number") if name not in excluded]


def list_varying_settings(curves: pd.DataFrame) -> list[str]:
    """Return the setting columns that have several values."""
    return [name for name in list_settings(curves) if curves[name].nunique(dropna=False) > 1]


def list_unique_rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Return the distinct rows as dicts of Python values. Whole floats become int, and NaN becomes None."""
    return table.drop_duplicates().convert_dtypes().to_dict("records")


def split_by_settings(curves: pd.DataFrame, settings: list[str] | None = None) -> list[pd.DataFrame]:
    """Return one DataFrame per combination of the columns `settings`, by default of all settings."""
    keys = list_varying_settings(curves) if settings is None else settings
    return [group for _, group in curves.groupby(keys, sort=False, dropna=False)] if keys else [curves]


def _drop_determined_settings(curves: pd.DataFrame) -> pd.DataFrame:
    determined = [
        name
        for name in list_varying_settings(curves)
        if (key := _DETERMINED_BY.get(name)) in curves
        and curves.groupby(key)[name].nunique(dropna=False).max() == 1
    ]
    return curves.drop(columns=determined)


def qualify_strategy_names(curves: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Drop the setting columns, and append those that vary to each strategy: "igs + ridge, batch = 4".

    Also return {qualified name: the text of its varying settings, except the model and the sources}.
    """
    curves = _drop_determined_settings(curves)
    settings, protocols = list_varying_settings(curves), {}
    if settings:
        names, keys = [], ["strategy", *settings]
        for row in list_unique_rows(curves[keys]):
            names.append(f"{row.pop('strategy')}{MODEL_SEPARATOR}{format_settings(row)}")
            protocols[names[-1]] = format_settings(
                {key: row[key] for key in row if key not in _SHARE_BASELINE}
            )
        indices = curves.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
        curves = curves.assign(strategy=pd.Series(names).array.take(indices))
    return curves.drop(columns=list_settings(curves)), protocols


def _find_baseline(name: str, strategies: pd.Index, protocols: dict[str, str]) -> str:
    for other in strategies:
        if split_name(other)[0] == BASELINE and protocols.get(other) == protocols.get(name):
            return str(other)
    scope = f" with {protocols[name]}" if protocols.get(name) else ""
    raise ValueError(f"AUCs are normalised by the strategy 'random', so include it in the comparison{scope}.")


def _to_wide_curves(curves: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Reshape to one row per (dataset, run, strategy), in order of appearance, and one column per k."""
    by_curve = curves.groupby(["dataset", "run", "strategy"], sort=False, observed=True)
    k = curves["k"].to_numpy(int)
    values = np.full((by_curve.ngroups, k.max(initial=0) + 1), np.nan)
    flat_indices = by_curve.ngroup().to_numpy() * values.shape[1] + k
    if (np.bincount(flat_indices) > 1).any():
        keys = curves[["dataset", "strategy", "run", "k"]]
        duplicate = tuple(keys[keys.duplicated()].to_numpy()[0])
        raise ValueError(
            f"curves has duplicate (dataset, strategy, run, k) rows: {duplicate}. "
            "Give each strategy, model and data set a unique name."
        )
    values.reshape(-1)[flat_indices] = curves[metric].to_numpy(float)
    return pd.DataFrame(values, by_curve.size().index, copy=False)


def run_aucs(curves: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Compute each run's area under the curve (AUC), divided by the data set's mean AUC for "random".

    Parameters
    ----------
    curves : DataFrame
        The result of `compare`. It must include "random". The baseline of a curve is "random" with the same
        settings and, if the model or the sources vary, the first of those in `curves`.
    metric : str
        A metric column of `curves`, such as "rmse".

    Returns
    -------
    DataFrame
        One row per data set and run, and one column per strategy and combination of settings.
        `attrs["baselines"]` maps each column to its baseline.
    """
    if metric not in list_metrics(curves):
        raise make_unknown_value_error("metric", metric, list_metrics(curves))
    curves, protocols = qualify_strategy_names(curves)
    wide = _to_wide_curves(curves, metric)
    strategies = pd.Index(list(wide.index.unique("strategy")), name="strategy")
    auc = pd.Series(compute_auc(wide.to_numpy()), wide.index).unstack()
    auc = auc.reindex(wide.index.droplevel("strategy").unique())[list(strategies)]
    baselines = {name: _find_baseline(name, strategies, protocols) for name in strategies}
    baseline = auc.groupby("dataset").transform("mean")[list(baselines.values())].to_numpy()
    if (is_zero := (baseline == 0).any(axis=1)).any():
        dataset = auc.index[is_zero][0][0]
        raise ValueError(f"Cannot normalise AUCs: the {metric} of 'random' is 0 throughout on {dataset}.")
    per_run = pd.DataFrame(normalise_auc(auc.to_numpy(), baseline), auc.index, strategies)
    per_run.attrs = {"baselines": baselines}
    return per_run


def aggregate_runs(per_run: pd.DataFrame) -> pd.DataFrame:
    """Average the result of `run_aucs` over runs, giving one row per data set."""
    means = per_run.groupby("dataset", sort=False, observed=True).mean()
    return means.set_axis(pd.Index(list(means.index), name="dataset"))


def normalised_auc(curves: pd.DataFrame, metric: str | None = None) -> pd.DataFrame:
    """Figure 3: the mean area under the curve per data set (row) and strategy (column), divided by random's.

    Parameters
    ----------
    curves : DataFrame
        The result of `compare`. It must include "random".
    metric : str, optional
        A metric column. The default is the first: "rmse", "error_rate" for classes, "regret" with a goal.
    """
    metric = metric or list_metrics(curves)[0]
    auc = aggregate_runs(run_aucs(curves, metric))
    auc.attrs = {"metric": metric}
    return auc


def ranks(auc: pd.DataFrame, metric: str | None = None) -> pd.DataFrame:
    """Table 2: the rank of each strategy on each data set, where 1 is best.

    Parameters
    ----------
    auc : DataFrame
        The result of `normalised_auc`.
    metric : str, optional
        Determines whether lower or higher is better. The default is `auc.attrs["metric"]`, or "rmse".

    Returns
    -------
    DataFrame
        `auc` as ranks. As in the paper, a last row "average" ranks the strategies' mean ranks.
    """
    metric = metric or auc.attrs.get("metric", "rmse")
    by_dataset = rank_strategies(auc.to_numpy(float, na_value=np.nan), is_lower_better(metric))
    index = pd.Index([*auc.index, "average"], name=auc.index.name)
    return pd.DataFrame(np.vstack([by_dataset, compute_average_ranks(by_dataset)]), index, auc.columns)


def mean_curves(curves: pd.DataFrame) -> pd.DataFrame:
    """Figure 2: the curves averaged over runs.

    Parameters
    ----------
    curves : DataFrame
        The result of `compare`.

    Returns
    -------
    DataFrame
        For each dataset, strategy and k: each metric's mean and its standard error (`rmse`, `rmse_se`).
    """
    grouped = qualify_strategy_names(curves)[0].groupby(
        ["dataset", "strategy", "k"], sort=False, observed=True
    )
    values = grouped[list_metrics(curves)]
    return values.mean().join(values.sem().fillna(0).add_suffix("_se")).reset_index()


def over_datasets(curves: pd.DataFrame, name: str) -> pd.DataFrame:
    """Figure 5: the curves averaged over data sets within each run, at each k that all data sets have.

    Parameters
    ----------
    curves : DataFrame
        The result of `compare`.
    name : str
        The value of the `dataset` column in the result.
    """
    curves = _drop_determined_settings(curves)
    keys = ["strategy", *list_settings(curves), "run", "k"]
    values = curves.groupby(keys, sort=False, dropna=False)[list_metrics(curves)]
    is_shared = values.size() == curves["dataset"].nunique()
    return values.mean()[is_shared].reset_index().assign(dataset=name)
