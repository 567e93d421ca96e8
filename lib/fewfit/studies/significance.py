"""Significance tests for the differences between strategies (section 3.6)."""

import numpy as np
import pandas as pd
import scikit_posthocs
from scipy import stats

from fewfit.metrics import rank_strategies
from fewfit.plots.names import is_lower_better
from fewfit.plots.style import label

SIGNIFICANCE_LEVEL = 0.025  # the significance level for a one-sided p-value
MIN_GROUP_COUNT = 3  # of data sets for a test over data sets, and of strategies for Friedman's test


def _rank_by_dataset(auc: pd.DataFrame) -> np.ndarray:
    """Rank the strategies on each data set that has them all. Rounding errors do not break a tie."""
    return rank_strategies(auc.dropna().to_numpy(float), is_lower_better(auc.attrs.get("metric", "rmse")))


def dunn(per_run: pd.DataFrame) -> pd.DataFrame:
    """Table 3: Dunn's test on all rows of `per_run` together, with the Benjamini-Hochberg correction.

    Parameters
    ----------
    per_run : DataFrame
        The result of `run_aucs`.

    Returns
    -------
    DataFrame
        The one-sided p-value of each pair of strategies: 0.5 for a tie, and NaN (no test) with a single run.
    """
    tested = per_run.loc[:, per_run.count() > 1].round(12)
    p, names = np.ones((tested.shape[1],) * 2), list(tested)
    tidy = pd.DataFrame({"auc": tested.to_numpy().ravel(), "group": np.tile(range(len(names)), len(tested))})
    if len(names) > 1 and tidy["auc"].nunique() > 1:
        p = scikit_posthocs.posthoc_dunn(tidy.dropna(), "auc", "group", p_adjust="fdr_bh").to_numpy()
    one_sided = pd.DataFrame(np.where(np.eye(len(names)), np.nan, p / 2), names, names)
    return one_sided.reindex(index=list(per_run), columns=list(per_run))


def friedman(auc: pd.DataFrame) -> float:
    """Return the p-value of Friedman's test over data sets.

    It is NaN (no test) with under three strategies or data sets, and 1 if all strategies tie.

    Parameters
    ----------
    auc : DataFrame
        The result of `normalised_auc`.
    """
    ranks = _rank_by_dataset(auc)
    if min(ranks.shape) < MIN_GROUP_COUNT:
        return np.nan
    return float(stats.friedmanchisquare(*ranks.T).pvalue) if ranks.max() > 1 else 1.0


def nemenyi(auc: pd.DataFrame) -> pd.DataFrame:
    """Return the two-sided p-value of each pair of strategies by Nemenyi's post-hoc test over data sets.

    All are NaN (no test) with under three data sets.

    Parameters
    ----------
    auc : DataFrame
        The result of `normalised_auc`.
    """
    ranks = _rank_by_dataset(auc)
    p = (
        scikit_posthocs.posthoc_nemenyi_friedman(ranks).to_numpy()
        if len(ranks) >= MIN_GROUP_COUNT
        else np.nan
    )
    return pd.DataFrame(p, auc.columns, auc.columns)


def describe_friedman(auc: pd.DataFrame) -> str:
    """State the result of `friedman` on `auc`, or why there is no test."""
    if np.isnan(p := friedman(auc)):
        return f"No Friedman test: it needs at least {MIN_GROUP_COUNT} data sets and as many strategies."
    return f"Friedman's p over {len(auc.dropna())} data sets is {p:.2g}."


def describe_pair(auc: pd.DataFrame, strategy: str, other: str) -> str:
    """State the wins, ties and losses of `strategy` against `other` in `auc`, and Nemenyi's verdict."""
    lead, p = np.diff(_rank_by_dataset(auc[[strategy, other]])), nemenyi(auc)[strategy][other]
    if not lead.any():
        return f"{label(strategy)} ties with {label(other)} on every data set."
    counts = f"wins {(lead > 0).sum()}, ties {(lead == 0).sum()}, losses {(lead < 0).sum()}"
    verdict = f"{'' if p < 2 * SIGNIFICANCE_LEVEL else 'not '}significant (Nemenyi's p = {p:.2g})"
    verdict = f"no test, which needs at least {MIN_GROUP_COUNT} data sets" if np.isnan(p) else verdict
    return f"{label(strategy)} against {label(other)}: {counts}; {verdict}."
