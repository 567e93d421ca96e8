"""Report sections on the campaign's progress: the best rows, the history, and whether to stop."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from fewfit.active.explanation import MIN_LABEL_COUNT
from fewfit.campaign import summary
from fewfit.campaign.history import compute_incumbent_history
from fewfit.campaign.model import LearnerAdapter
from fewfit.campaign.report.components import Section, Variable, join_phrases
from fewfit.campaign.storage import ObservationStore
from fewfit.plots.browser import campaign_charts
from fewfit.plots.browser.plot import Plot
from fewfit.plots.names import BLUE
from fewfit.tables.entries import FAILED, MEASURED, OPEN, PENDING

MAX_PARETO_ROWS, MAX_PARETO_PLOTS = 30, 3
MIN_LISTED_PROBABILITY = 0.01  # of improvement; the order of less promising rows is arbitrary
MIN_ERROR_REDUCTION = 0.15  # relative, from doubling the observation count
TREND_POINT_COUNT = 4  # each costs a fit


def _get_values(storage: ObservationStore, target: str) -> pd.Series:
    """Return a target's values by id. Replicates are averaged, and censoring is ignored."""
    if target in storage.config.known_targets:
        return storage.features.X[target].set_axis(storage.ids)
    measurements = storage.get_measurements(target)
    means = [np.array([entry.value for entry in entries], float).mean() for entries in measurements.values()]
    return pd.Series(means, storage.ids[list(measurements)], float)


def _join_features(
    storage: ObservationStore, ids: Sequence[str], columns: dict[str, list[str]]
) -> pd.DataFrame:
    rows, known = storage.get_rows(ids), storage.config.known_targets
    features = rows.iloc[:, 1:].drop(columns=known)
    return pd.concat([rows.iloc[:, :1], pd.DataFrame(columns), rows[known], features], axis=1)


def _add_measured_rows(section: Section, model: LearnerAdapter, rows: pd.DataFrame) -> None:
    """Tabulate the observations of `rows`, and their estimates if they come from `ActiveLearner.best`."""
    ids, columns = list(rows.index), {}
    for name in model.config.targets:
        columns[name] = [summary.format_measurement(model, name, id) for id in ids]
        if "status" in rows and name in model.config.goal.keys() - model.config.classes:
            columns[f"true {name}"] = [summary.format_estimate(model, name, rows.loc[id]) for id in ids]
    if "status" in rows and model.config.goal.keys() - model.config.classes:
        section.add_paragraph(
            "Rows are ranked by their true values: the model's estimates without measurement noise, shown",
            "with 90% intervals.",
            *(["An outlier that may be real is listed first."] if rows["suspect"].any() else []),
            *summary.describe_censoring(model),
        )
    section.add_table(_join_features(model.storage, ids, columns))


def build_best_section(model: LearnerAdapter, best: pd.DataFrame | None) -> Section:
    """`best` is the output of `ActiveLearner.best`, or None without a goal or a model."""
    storage, config = model.storage, model.config
    title = "The Pareto front" if len(config.objectives) > 1 else "The best conditions"
    section = Section("best", title if config.goal else "The highest and lowest results")
    if best is None and (config.goal or MEASURED not in storage.status):
        section.add_conclusion("There are too few results to name the best conditions.")
    elif best is None:
        _add_extremes(section, model)
    elif (rows := best[best["status"] == MEASURED]).empty or model.learner.assess_stopping().is_noise:
        section.add_conclusion(*summary.describe_incumbent(model, rows))
    elif len(config.objectives) > 1:
        _add_pareto_front(section, model, rows)
    else:
        first, *others = summary.describe_incumbent(model, rows)
        features = storage.get_rows(list(rows.index)).iloc[0, 1:]
        cells = [f"{name} {cell or 'blank'}" for name, cell in features.items()]
        conditions = [f"Its conditions are {join_phrases(cells)}."] if len(cells) <= 8 else []
        section.add_conclusion(first, *conditions, *others)
        _add_measured_rows(section, model, rows)
    return section


def _add_extremes(section: Section, model: LearnerAdapter) -> None:
    section.add_paragraph(
        "No goal was set, so no row is the best. These are the extremes that were measured."
    )
    for name in model.config.targets:
        if name in model.config.classes:
            section.add_conclusion(f"Classes of {name}: {summary.format_class_counts(model.storage, name)}.")
        elif ids := list(_get_values(model.storage, name).sort_values(ascending=False, kind="stable").index):
            low, high = (f"{summary.format_measurement(model, name, id)} ({id})" for id in (ids[-1], ids[0]))
            section.add_conclusion(f"The measured {name} runs from {low} to {high}.")
            _add_measured_rows(section, model, pd.DataFrame(index=ids[:3] + ids[3:][-3:]))


def _add_pareto_front(section: Section, model: LearnerAdapter, rows: pd.DataFrame) -> None:
    storage, ids = model.storage, list(rows.index)
    objectives, ranges, plots = [Variable(storage, name) for name in storage.config.objectives], [], []
    values = {objective: _get_values(storage, objective.name) for objective in objectives}
    for objective in objectives:
        low, high = (
            objective.format(value, 4) for value in values[objective].reindex(ids).agg(["min", "max"])
        )
        ranges.append(f"{objective.name} {low if low == high else f'from {low} to {high}'}")
    section.add_conclusion(
        f"The Pareto front has {len(ids)} of the measured rows, with {join_phrases(ranges)}.",
        "These are the rows that no other measured row beats in every objective.",
    )
    for x, y in list(combinations(objectives, 2))[:MAX_PARETO_PLOTS]:
        points = pd.DataFrame({"across": x.to_axis(values[x]), "up": y.to_axis(values[y])})
        points = points[points.index.isin(storage.ids[storage.status == MEASURED])].dropna()
        points = points.assign(id=points.index, marked=points.index.isin(ids))
        title = "Measured rows, with the Pareto front as diamonds"
        plots.append(campaign_charts.plot_marked_rows(title, points, (x.title, y.title), BLUE))
    section.add_charts(plots, height=280)
    if len(ids) > MAX_PARETO_ROWS:
        section.add_paragraph(
            f"The table gives {MAX_PARETO_ROWS} of them, from one end of the front to the other."
        )
        ids = [ids[round(index)] for index in np.linspace(0, len(ids) - 1, MAX_PARETO_ROWS)]
    _add_measured_rows(section, model, rows.loc[ids])


def build_stopping_section(model: LearnerAdapter, best: pd.DataFrame | None) -> Section:
    """`best` is as for `build_best_section`."""
    section, targets = Section("next", "Whether to go on"), model.config.targets
    values = [[str(e[0]) for e in model.storage.get_measurements(name).values()] for name in targets]
    if best is not None:
        section.add_conclusion(*summary.describe_stopping(model, MEASURED in best["status"].to_numpy()))
    elif not np.isin(model.storage.status, [OPEN, PENDING]).any():
        section.add_conclusion(summary.NO_ROWS_LEFT)
    elif min(map(len, values)) < MIN_LABEL_COUNT or all(len(set(y)) < 2 for y in values):
        section.add_conclusion("Go on: there are too few different results to tell whether more would help.")
    else:
        for name in targets:
            section.add_conclusion(_describe_accuracy_decision(model, name))
    for name in targets:
        section.add_paragraph(*summary.describe_accuracy(model, name))
    if best is not None and len(promising := best[best["chance"] >= MIN_LISTED_PROBABILITY]):
        _add_promising_rows(section, model, promising)
    return section


def _describe_accuracy_decision(model: LearnerAdapter, name: str) -> str:
    storage, error, target = model.storage, model.errors[name], Variable(model.storage, name)
    if name in storage.classes and not np.isnan(error):
        return f"Go on if an error rate of about {error:.0%} is too high for the predictions of {name}."
    horizon = min(
        len(storage.get_measurements(name)), int(np.isin(storage.status, [OPEN, PENDING]).sum()) - 1
    )
    forecast = model.select_target(model.learner.forecast(horizon), name)
    if not horizon or np.isnan(forecast / error):
        return f"It cannot be told what more results would do for the predictions of {name}."
    should_continue = forecast < (1 - MIN_ERROR_REDUCTION) * error
    decision = "Go on if you need better" if should_continue else "Going on would do little for the"
    return (
        f"{decision} predictions of {name}: {horizon:,} more results should take their RMSE "
        f"from {target.format(error)} to about {target.format(forecast)}."
    )


def _add_promising_rows(section: Section, model: LearnerAdapter, rows: pd.DataFrame) -> None:
    columns = {"probability of improvement": list(map(summary.format_probability, rows["chance"]))}
    if FAILED in model.storage.status:
        probabilities = pd.Series(model.learner.predict_failure())[rows.index]
        columns["probability of failure"] = list(map(summary.format_probability, probabilities))
    for name in model.config.targets:
        columns[f"predicted {name}"] = [
            summary.format_estimate(model, name, row) for _, row in rows.iterrows()
        ]
    section.add_paragraph(
        "These unmeasured rows have the highest expected improvement. Predictions have their 90% intervals."
    )
    section.add_table(_join_features(model.storage, list(rows.index), columns))


def build_history_section(model: LearnerAdapter) -> Section:
    section, plots = Section("history", "How the campaign went"), []
    entries = model.storage.to_frame().loc[lambda table: table["status"] == MEASURED]
    recorded = entries[~entries["in_table"]]
    if recorded.empty:
        section.add_paragraph(
            "There is no history to show. It comes from results that are recorded as they come in:",
            "a table does not say in which order its own results were measured.",
        )
        return section
    days = sorted({time[:10] for time in recorded["time"]} - {""})
    period = f" from {days[0]} to {days[-1]}" if len(days) > 1 else "".join(f" on {day}" for day in days)
    section.add_paragraph(
        f"Results recorded{period}: {len(recorded):,}. They are shown in the order of entry."
    )
    if len(recorded) < len(entries):
        section.add_paragraph("Those in the table itself have no order, and stand in grey at the start.")
    for name in model.config.targets:
        plots += plot_history(model, name, 0 if model.config.goal else TREND_POINT_COUNT)
    section.add_charts(plots)
    return section


def plot_history(model: LearnerAdapter, name: str, trend_point_count: int) -> list[Plot]:
    """Plot a target's observations and its estimated error. The table's entries share the first x value."""
    target, entries = Variable(model.storage, name), model.storage.to_frame()
    entries = entries[(entries["result"] == name) & (entries["status"] == MEASURED)]
    if entries.empty:
        return []
    entries = entries.sort_values("in_table", ascending=False, kind="stable")
    title, table_count = f"{target.title} as entered", entries["in_table"].sum()
    best = compute_incumbent_history(model, name, list(entries["id"]))
    best[: max(table_count - 1, 0)] = np.nan
    if not np.isnan(best).all():
        title += ", and the estimated best so far"
    points = entries[["id", "text"]].assign(
        value=target.to_axis(entries["value" if target.is_numeric else "text"]),
        best=target.to_axis(pd.Series(best, entries.index)),
        count=np.maximum(np.arange(len(entries)) + 1, table_count),
        entered=entries["time"].str.replace("T", " ").str.replace("Z", " UTC"),
        marked=~entries["in_table"],
    )
    plots = [campaign_charts.plot_observation_history(title, points)]
    if trend := model.compute_error_trend(trend_point_count, name):
        errors = target.to_axis(pd.Series(trend)) if target.is_numeric else pd.Series(trend)
        title = f"Estimated {'RMSE' if target.is_numeric else 'error rate'} of {target.title}"
        points = errors.rename_axis("results").reset_index(name="error")
        plots.append(campaign_charts.plot_error_history(title, points))
    return plots
