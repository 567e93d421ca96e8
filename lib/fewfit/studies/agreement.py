"""Compare reproduced results with the greedy-sampling paper's published tables and claims."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from fewfit.active.registry import PAPER_STRATEGIES
from fewfit.data.datasets import GREEDY_DATASETS, load_published_table
from fewfit.plots.names import format_metric_label, is_lower_better
from fewfit.plots.style import label
from fewfit.preprocessing import Encoder
from fewfit.studies.comparison import LabelledData
from fewfit.studies.metrics import (
    BASELINE,
    METRICS,
    list_metrics,
    list_varying_settings,
    mean_curves,
    normalised_auc,
    ranks,
    run_aucs,
)
from fewfit.studies.significance import SIGNIFICANCE_LEVEL, describe_friedman, dunn, friedman

ACTIVE_STRATEGIES = list(PAPER_STRATEGIES[1:])
_COMMITTEES = ["qbc", "emcm"]
# Claims of significance, as (better strategies, worse strategies, metric).
_SHARED_SIGNIFICANCE_CLAIMS = [
    *((ACTIVE_STRATEGIES, [BASELINE], metric) for metric in METRICS),
    *((["gsx"], _COMMITTEES, metric) for metric in METRICS),
    (["igs"], [*_COMMITTEES, "gsy"], "cc"),
]
# The remaining constants are keyed by the paper's section.
_SIGNIFICANCE_CLAIMS = {
    3: [
        (["gsy"], [*_COMMITTEES, "gsx"], "rmse"),
        (["gsy"], _COMMITTEES, "cc"),
        (["igs"], [*_COMMITTEES, "gsx"], "rmse"),
    ],
    4: [(["gsy"], _COMMITTEES, "rmse"), (["igs"], [*_COMMITTEES, "gsx", "gsy"], "rmse")],
}
_CLAIMED_TIERS = {  # best first
    3: [["igs"], ["gsy"], ["gsx"], _COMMITTEES, [BASELINE]],
    4: [["igs"], ["gsy", "gsx"], ["emcm"], ["qbc"], [BASELINE]],
}
_MAX_CC_LOSSES = {3: 2, 4: 1}  # the data sets on which a strategy may have a lower CC than the baseline

type _Verdict = tuple[str, str, bool]  # the columns of `claims`


def describe_datasets(datasets: Mapping[str, LabelledData]) -> pd.DataFrame:
    """Table 1: each data set's row and feature counts, under "ours" and "paper", and whether they agree.

    Parameters
    ----------
    datasets : {name: (X, y)}
        The data sets to describe.
    """
    rows = {}
    for name, (X, _) in datasets.items():
        encoder = Encoder()
        row_count, encoded_count = encoder.fit_transform(X).shape
        raw_count, categorical_count = len(encoder.columns), len(encoder.levels)
        rows[name] = row_count, raw_count, raw_count - categorical_count, categorical_count, encoded_count
    paper = load_published_table(1).set_index("dataset").drop(columns="source")
    ours = pd.DataFrame.from_dict(rows, orient="index", columns=paper.columns).rename_axis("dataset")
    paper = paper.reindex(ours.index).astype("Int64")
    table = pd.concat({"ours": ours, "paper": paper}, axis=1)
    table["agreement", "equal"] = (ours == paper).all(axis=1).where(paper.notna().all(axis=1))
    return table


def _is_comparable(curves: pd.DataFrame, number: int) -> bool:
    """Whether `curves` uses only the paper's data sets. Tables 4 and 5 share its task, never its subjects."""
    return number in (4, 5) or set(curves["dataset"].unique()) <= set(GREEDY_DATASETS)


def _compute_rank_agreement(ours: pd.DataFrame, paper: pd.DataFrame) -> pd.DataFrame:
    """For each published row, count the ranks that are equal or within one, and compute Spearman's rho."""
    paper = paper.dropna().astype(float)
    ours = ours.loc[paper.index]
    differences = (ours - paper).abs()
    counts = pd.DataFrame(
        {"equal": (differences == 0).sum(axis=1), "within_one": (differences <= 1).sum(axis=1)}
    )
    return counts.astype("Int64").assign(spearman=ours.corrwith(paper, axis=1).round(2))


def rank_table(curves: pd.DataFrame, number: int) -> pd.DataFrame:
    """Table 2 or 4: the ranks of the strategies, next to the published ranks.

    Parameters
    ----------
    curves : DataFrame
        The result of `compare`.
    number : {2, 4}
        The table's number in the paper.

    Returns
    -------
    DataFrame
        Ranks by metric and data set, under "ours" and "paper". Table 2 with the paper's six strategies also
        has "agreement". Table 4 aligns the paper's subjects, who are different people, by position.
    """
    by_metric = {metric: ranks(normalised_auc(curves, metric)) for metric in list_metrics(curves)}
    ours = pd.concat(by_metric, names=["metric", "dataset"])
    paper = load_published_table(number).set_index(["metric", "dataset"])
    if number == 4:
        paper = paper.rename(index={str(i): name for i, name in enumerate(curves["dataset"].unique(), 1)})
    if not _is_comparable(curves, number):
        paper = paper.drop("average", level="dataset")
    paper = paper.reindex(ours.index).astype("Int64")
    parts = {"ours": ours, "paper": paper}
    if number == 2 and set(ours) == set(paper):
        parts["agreement"] = _compute_rank_agreement(ours, paper).reindex(ours.index)
    return pd.concat(parts, axis=1)


def in_words(table: pd.DataFrame) -> str:
    """Summarise the agreement with Table 2, in one sentence per metric.

    Parameters
    ----------
    table : DataFrame
        The result of `rank_table`.
    """
    rows = table["agreement"].drop("average", level="dataset").dropna() if "agreement" in table else table[:0]
    if rows.empty:
        return "The paper has no ranks of these strategies on these data sets to compare with."
    return "\n".join(
        f"{metric.upper()}: {group['equal'].sum()} of {6 * len(group)} ranks equal the paper's, "
        f"{group['within_one'].sum()} are within one, "
        f"and the mean correlation is {group['spearman'].mean():.2f}."
        for metric, group in rows.groupby("metric", sort=False)
    )


def verdicts_in_words(table: pd.DataFrame) -> str:
    """Summarise how many differences are significant, and how many verdicts match the paper's.

    Parameters
    ----------
    table : DataFrame
        The result of `p_table`.
    """
    if (p := table["p"].dropna()).empty:
        return "No Dunn's test: it needs at least two runs."
    summary = f"{(p < SIGNIFICANCE_LEVEL).sum()} of {len(p)} differences are significant over all runs."
    same = table["same_verdict"].dropna()
    return f"{summary} {same.sum()} of {len(same)} pairs get the paper's verdict." if len(same) else summary


def order_in_words(auc: pd.DataFrame) -> str:
    """List the strategies by mean AUC, best first, as a sentence. "=" joins a tie.

    Parameters
    ----------
    auc : DataFrame
        The result of `normalised_auc`.
    """
    metric = auc.attrs.get("metric", "rmse")
    means = auc.mean().round(12).sort_values(ascending=is_lower_better(metric), kind="stable")
    ties = means.groupby(means, sort=False)
    order = ", ".join(f"{' = '.join(map(label, tie.index))} {value:.2f}" for value, tie in ties)
    return f"Mean {format_metric_label(metric)} AUC over random's, best first: {order}."


def p_table(curves: pd.DataFrame, number: int) -> pd.DataFrame:
    """Table 3 or 5: the p-values of Dunn's test on the runs of all data sets, next to the published values.

    Parameters
    ----------
    curves : DataFrame
        The result of `compare`.
    number : {3, 5}
        The table's number in the paper.

    Returns
    -------
    DataFrame
        For each metric and pair of strategies: the `better` one or "tie", Dunn's `p`, `p_paper`, and whether
        both give the `same_verdict`. The last two are NaN if any data set is not the paper's.
    """
    rows = []
    for metric in list_metrics(curves):
        per_run = run_aucs(curves, metric).round(12)
        p = dunn(per_run)
        mean_rank = per_run.stack().rank(ascending=is_lower_better(metric)).unstack().mean()
        for against, strategy in combinations(per_run.columns, 2):
            pair = mean_rank[[strategy, against]]
            better = pair.idxmin() if pair.nunique() > 1 else "tie"
            rows.append((metric, strategy, against, better, p.loc[strategy, against]))
    keys = ["metric", "strategy", "against"]
    table = pd.DataFrame(rows, columns=[*keys, "better", "p"]).set_index(keys)
    published = load_published_table(number).set_index(keys)["p"]
    table["p_paper"] = published if _is_comparable(curves, number) else np.nan
    same = (table["p"] < SIGNIFICANCE_LEVEL) == (table["p_paper"] < SIGNIFICANCE_LEVEL)
    table["same_verdict"] = same.where(table["p"].notna() & table["p_paper"].notna())
    return table.round(4)


def friedman_table(curves: pd.DataFrame) -> pd.DataFrame:
    """Tabulate Friedman's p-value and the number of data sets, per metric. A `note` explains no test.

    Parameters
    ----------
    curves : DataFrame
        The result of `compare`.
    """
    aucs = {metric: normalised_auc(curves, metric) for metric in list_metrics(curves)}
    p = pd.Series({metric: friedman(auc) for metric, auc in aucs.items()})
    table = pd.DataFrame({"datasets": curves["dataset"].nunique(), "p": p}).rename_axis("metric")
    return table.assign(note=list(map(describe_friedman, aucs.values()))) if p.hasnans else table


def _format_p(p: float) -> str:
    return "no test" if np.isnan(p) else "p < 0.0001" if p < 1e-4 else f"p = {p:.4f}"


def _check_curve_claims(curves: pd.DataFrame, section: int) -> Iterator[_Verdict]:
    """Check the claims about learning curves and AUCs (sections 3.5 and 4.4). Dunn's test checks a tie."""
    rmse, cc = (normalised_auc(curves, metric) for metric in METRICS)
    n = len(rmse)

    by_curve = mean_curves(curves).groupby(["dataset", "strategy"], observed=True)["rmse"]
    decreased = by_curve.last() < by_curve.first()
    evidence = f"in {decreased.sum()} of {len(decreased)} curves"
    yield "RMSE generally falls as K grows", evidence, decreased.mean() > 0.9

    for name in ACTIVE_STRATEGIES:
        losses = list(rmse.index[rmse[name] >= 1])
        evidence = f"on {n - len(losses)} of {n}" + (f"; not on {', '.join(losses)}" if losses else "")
        yield f"{name} has a lower RMSE than random on every set", evidence, not losses

    win_counts, max_losses = (cc[ACTIVE_STRATEGIES] > 1).sum(), _MAX_CC_LOSSES[section]
    claim = f"each has a higher CC than random on all but at most {max_losses}"
    yield claim, f"on {win_counts.min()} to {win_counts.max()} of {n}", win_counts.min() >= n - max_losses

    for metric, best in (("RMSE", ranks(rmse)), ("CC", ranks(cc))):
        wins = (best["igs"].eq(1) & best.eq(1).sum(axis=1).eq(1)).drop("average").sum()  # a tie is no win
        yield f"igs has the best {metric} on most sets", f"on {wins} of {n}", wins > n / 2

    tiers, mean = _CLAIMED_TIERS[section], rmse[list(PAPER_STRATEGIES)].mean()
    in_order = all(mean[better].max() < mean[worse].min() for better, worse in combinations(tiers, 2))
    evidence = ", ".join(f"{name} {value:.3f}" for name, value in mean.sort_values().items())
    p = dunn(run_aucs(curves, "rmse"))
    ties = {(a, b): p[a][b] for tier in tiers for a, b in combinations(tier, 2)}
    evidence += "".join(f"; {a} against {b}: {_format_p(value)}" for (a, b), value in ties.items())
    claim = "on average " + " > ".join(" ≈ ".join(tier) for tier in tiers)
    yield claim, f"mean RMSE AUC: {evidence}", in_order and min(ties.values()) >= SIGNIFICANCE_LEVEL


def _check_significance_claims(curves: pd.DataFrame, section: int) -> Iterator[_Verdict]:
    """Check the claims of significance (sections 3.6 and 4.4)."""
    pairs = p_table(curves, 3).reset_index()
    members = pairs[["strategy", "against"]]
    for better, worse, metric in _SHARED_SIGNIFICANCE_CLAIMS + _SIGNIFICANCE_CLAIMS[section]:
        is_claimed = members.isin(better).any(axis=1) & members.isin(worse).any(axis=1)
        group = pairs[is_claimed & (pairs["metric"] == metric)]
        direction_matches, max_p = group["better"].isin(better).all(), group["p"].max()
        better_names, worse_names = ", ".join(better), ", ".join(worse)
        claim = f"{metric.upper()} of {better_names} is significantly better than that of {worse_names}"
        evidence = (
            _format_p(max_p)
            + " (the largest)" * (max_p >= 0 and len(group) > 1)
            + ("" if direction_matches else "; not all in that direction")
        )
        yield claim, evidence, direction_matches and max_p < SIGNIFICANCE_LEVEL


def claims(curves: pd.DataFrame, section: int = 3) -> pd.DataFrame:
    """Check each of the paper's claims against reproduced curves.

    Parameters
    ----------
    curves : DataFrame
        The result of `compare`.
    section : {3, 4}, default=3
        The paper's section: 3 for the twelve data sets, 4 for EEG.

    Returns
    -------
    DataFrame
        Each `claim`, what was `found`, and whether it `held`. It is empty unless the curves include the
        paper's six strategies and two metrics, under one combination of settings. Others are ignored.
    """
    rows, curves = [], curves[curves["strategy"].isin(PAPER_STRATEGIES)]
    is_complete = set(PAPER_STRATEGIES) <= set(curves["strategy"].unique()) and set(METRICS) <= set(curves)
    if is_complete and not list_varying_settings(curves):
        rows = [*_check_curve_claims(curves, section), *_check_significance_claims(curves, section)]
    return pd.DataFrame(rows, columns=["claim", "found", "held"]).astype({"held": bool})
