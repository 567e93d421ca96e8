"""Text summaries of a campaign, shared by the commands, the widget and the report."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from fewfit.campaign.config import PREDICTION_COLUMNS
from fewfit.campaign.model import MIN_OBSERVATIONS_FOR_ERROR, LearnerAdapter
from fewfit.campaign.storage import ObservationStore
from fewfit.observations import Goal
from fewfit.tables.entries import FAILED, MEASURED, OPEN, PENDING, format_value
from fewfit.tables.summary_rows import format_list

FORECAST_HORIZON = 8  # observations
MIN_SOURCE_WEIGHT, MIN_OBSERVATIONS_FOR_WEIGHT = 0.2, 8  # for a source to be reported as helping
MAX_PARETO_ROWS, BEST_ROW_COUNT = 8, 5
NO_ROWS_LEFT = "Every row of the table has been tried, so going on needs new rows."


def format_probability(probability: float) -> str:
    """Format as a percentage that is never 0% or 100%."""
    return "under 1%" if probability < 0.01 else "over 99%" if probability > 0.99 else f"{probability:.0%}"


def _format_range(bounds: tuple[float | None, float | None], unit: str) -> str:
    low, high = (None if end is None or np.isinf(end) else format_value(end, unit, 15) for end in bounds)
    return f"from {low} to {high}" if low and high else f"at least {low}" if low else f"at most {high}"


def format_class_counts(storage: ObservationStore, target: str) -> str:
    counts = Counter(entry.label for key, entry in storage.entries.items() if key[1] == target)
    return ", ".join(f"{label} ({counts[label]:,})" for label in storage.classes[target]) or "none yet"


def _format_target(storage: ObservationStore, target: str) -> str:
    config, unit, parts = storage.config, storage.units[target] or "", []
    if target in config.classes:
        constraint = f"; must be {config.goal[target]}" if target in config.goal else ""
        return f"{target} (classes: {format_class_counts(storage, target)}{constraint})"
    goal = Goal.parse(config.goal[target]) if target in config.goal else None
    if goal and goal.is_objective:
        phrases = {1: "as high as possible", -1: "as low as possible"}
        parts.append(
            phrases.get(goal.direction) or f"as near as possible to {format_value(goal.low, unit, 15)}"
        )
    if goal and goal.is_constraint:
        parts.append(f"must be {_format_range(goal.limits, unit)}")
    if target in config.bounds:
        parts.append(f"always {_format_range(config.bounds[target], unit)}")
    if target in config.known_targets:
        parts.append("known for every row")
    if unit:
        parts.append("percentages, so 45% is 0.45" if unit == "%" else f"in {unit}")
    return f"{target} ({'; '.join(parts)})" if parts else target


def format_targets(storage: ObservationStore) -> str:
    """List the targets with their goals, bounds and units."""
    return ", ".join(_format_target(storage, target) for target in storage.config.all_targets)


def _find_outliers(model: LearnerAdapter) -> pd.DataFrame:
    """Return the outliers' rows of `cross_validate`, with the target's name in `result`."""
    if not model.can_predict or not model.learner.suspects:
        return pd.DataFrame(columns=["result"])
    validation = model.learner.cross_validate()
    return validation[validation["suspect"]].fillna({"result": model.config.targets[0]})


def format_measurement(model: LearnerAdapter, target: str, id: str) -> str:
    """Format a row's observations, or "" if it has none. Ordinary replicates are averaged."""
    storage = model.storage
    index, unit = storage.get_row_index(id), storage.units[target] or ""
    if target in storage.config.known_targets:
        return format_value(storage.features.X[target].iloc[index], unit, 6)
    entries, outliers = storage.get_measurements(target).get(index, []), _find_outliers(model)
    if id in (outliers := outliers[outliers["result"] == target]).index:
        values = list(outliers.loc[[id], "measured"])
        return " and ".join(f"{entry}{' (outlier)' * (entry.value in values)}" for entry in entries)
    if len(entries) < 2 or any(entry.censoring or entry.label for entry in entries):
        return " and ".join(map(str, entries))
    mean = np.array([entry.value for entry in entries], float).mean()
    return f"{format_value(mean, unit, 6)} (the mean of {len(entries)})"


def format_measured_row(model: LearnerAdapter, id: str) -> str:
    texts = {target: format_measurement(model, target, id) for target in model.config.all_targets}
    return f"{id}, with {', '.join(f'{target} {text}' for target, text in texts.items() if text)}"


def format_class_predictions(model: LearnerAdapter, target: str, ids: Sequence[str]) -> list[str]:
    """Format each row's likeliest class with its probability, or "" if that is unknown."""
    rows = model.predict_classes(target).loc[list(ids)].iterrows()
    return [f"{p.idxmax()} ({format_probability(p.max())})" if p.any() else "" for _, p in rows]


def format_estimate(model: LearnerAdapter, target: str, row: pd.Series) -> str:
    """Format a row of `ActiveLearner.best` as "value (low to high)", resolving the interval."""
    if target in model.config.classes:
        return format_class_predictions(model, target, [row.name])[0]
    names = [target, f"{target} low", f"{target} high"] if model.has_named_targets else PREDICTION_COLUMNS
    values = row[list(names)].to_numpy(float)
    digits = int(np.clip(np.log10(np.abs(values).max() / (np.ptp(values) or 1) + 1) + 2, 3, 6))
    return "{} ({} to {})".format(
        *(format_value(v, model.storage.units[target] or "", digits) for v in values)
    )


def describe_columns(storage: ObservationStore) -> list[str]:
    config, features = storage.config, storage.features
    worksheet = f"Worksheet: {config.worksheet}. " if config.worksheet else ""
    return [
        f"{worksheet}Result{'s' * (len(config.all_targets) > 1)}: {format_targets(storage)}. "
        f"Id: {config.sheet.id_column or 'no such column, so row numbers are shown'}.",
        "Features: " + ", ".join(f"{name} ({kind})" for name, kind in features.descriptions.items()) + ".",
        *(f"Left out: {name} ({reason})." for name, reason in features.exclusion_reasons.items()),
    ]


def describe_counts(storage: ObservationStore) -> list[str]:
    """Return the storage's notes, then the number of rows that have an entry of each status."""
    pairs = {(key[0], entry.status) for key, entry in storage.entries.items()}
    by_status = Counter(status for _, status in pairs)
    counts = ", ".join(f"{by_status[name]:,} {name}" for name in (MEASURED, FAILED, PENDING))
    source = f" ({len(storage.records):,} entries in the labels file)" if storage.records else ""
    extra_count = len(storage.ids) - storage.table_row_count
    extra = f" and {extra_count:,} outside the table" if extra_count else ""
    line = f"Rows: {storage.table_row_count:,}{extra}, of which {counts}{source}."
    if len(pairs) > np.sum(storage.status != OPEN):
        line += " A row with several results or replicates can count more than once."
    return [*storage.notes, line]


def describe_outliers(model: LearnerAdapter) -> list[str]:
    storage, lines = model.storage, []
    for id, row in _find_outliers(model).iterrows():
        target, unit = row["result"], storage.units[row["result"]] or ""
        has_replicate = len(storage.get_measurements(target)[storage.get_row_index(str(id))]) > 1
        lines.append(
            f"Outlier: the {target} of {id} is {format_value(row['measured'], unit, 6)}, but the other "
            f"results predict {format_value(row['low'], unit)} to {format_value(row['high'], unit)}. "
            + ("A replicate contradicts it." if has_replicate else "Check it, or measure it again.")
        )
    return lines


def describe_failures(model: LearnerAdapter) -> list[str]:
    """Count the open rows whose failure probability exceeds 0.5."""
    if FAILED not in model.storage.status:
        return []
    probabilities = np.asarray(model.learner.predict_failure())[model.learner_indices]
    count = np.sum(probabilities[model.storage.status == OPEN] > 0.5)
    return [f"{count:,} of the untried rows are more likely to fail than not."] if count else []


def _describe_forecast(model: LearnerAdapter, target: str) -> list[str]:
    count, unit, forecasts = (
        len(model.storage.get_measurements(target)),
        model.storage.units[target] or "",
        [],
    )
    for horizon in sorted({FORECAST_HORIZON, count}):
        if not np.isnan(error := model.select_target(model.learner.forecast(horizon), target)):
            doubling = " (twice as many in all)" if horizon == count else ""
            forecasts.append(f"about {format_value(error, unit)} after {horizon:,} more results{doubling}")
    noise = model.select_target(model.learner.estimated_noise(), target)
    floor = f"No amount of measuring brings it below about {format_value(noise, unit, 2)}, which is noise."
    return [(f"Expect {', and '.join(forecasts)}. " if forecasts else "") + floor] if noise > 0 else []


def describe_accuracy(model: LearnerAdapter, target: str) -> list[str]:
    """Describe a target's estimated RMSE and, if there is no goal, its forecast."""
    storage = model.storage
    count, unit = len(storage.get_measurements(target)), storage.units[target] or ""
    subject = f"Estimated error of {target}" if len(model.config.targets) > 1 else "Estimated error"
    if count + np.sum(storage.status == FAILED) == len(storage.ids):
        return [f"{subject}: none, since no row is left to predict."]
    if count >= MIN_OBSERVATIONS_FOR_ERROR and not model.can_predict:
        return [f"{subject}: none until every result column has two measurements."]
    if np.isnan(error := model.errors[target]):
        return [f"{subject}: none until {MIN_OBSERVATIONS_FOR_ERROR} results are in, not all alike."]
    caveat = " With fewer than 20 results this is rough." if count < 20 else ""
    if target in storage.classes:
        return [f"{subject} on the unmeasured rows (error rate): {format_probability(error)}.{caveat}"]
    estimate = (
        f"{subject} on the unmeasured rows (RMSE): {format_value(error, unit)}; "
        f"the standard deviation of the results is {format_value(model.compute_std(target), unit)}."
    )
    return [estimate + caveat, *([] if model.config.goal else _describe_forecast(model, target))]


def describe_incumbent(model: LearnerAdapter, best: pd.DataFrame) -> list[str]:
    """Describe the best row or the Pareto front, given the measured rows of `ActiveLearner.best`."""
    if best.empty:
        return ["No measured row meets the constraints.", *describe_censoring(model)]
    if model.learner.assess_stopping().is_noise:
        return ["No row can be told from the others: the results differ no more than noise would."]
    if len(model.config.objectives) > 1:
        rows = "; ".join(format_measured_row(model, id) for id in best.index[:MAX_PARETO_ROWS])
        omitted = f"; and {len(best) - MAX_PARETO_ROWS} more" if len(best) > MAX_PARETO_ROWS else ""
        return [f"Pareto front so far: {rows}{omitted}."]
    lines, heading = [], "Best so far"
    if best["suspect"].iloc[0]:
        lines.append(f"{heading}, if its outlier is confirmed: {format_measured_row(model, best.index[0])}.")
        if (best := best[~best["suspect"]]).empty:
            return lines
        heading = "Otherwise the best"
    lines.append(f"{heading}: {format_measured_row(model, best.index[0])}.")
    for name in set(model.config.objectives) & set(model.config.targets):
        lines.append(
            f"Its estimated true {name}, with a 90% interval: {format_estimate(model, name, best.iloc[0])}."
        )
    if tied := list(best.index[1:][best["tied"].iloc[1:]]):
        lines.append(f"It cannot be told apart from {format_list(tied)}.")
    return lines


def describe_censoring(model: LearnerAdapter) -> list[str]:
    """Explain how censored values are compared, if a target with a goal has one."""
    entries = (e for key, e in model.storage.entries.items() if key[1] in model.config.goal and e.censoring)
    if (entry := next(entries, None)) is None:
        return []
    return [
        f"A censored value such as {entry} is an interval: it meets a constraint, or beats another result, "
        "only if the whole interval does."
    ]


def describe_stopping(model: LearnerAdapter, has_feasible_row: bool) -> list[str]:
    """State `ActiveLearner.assess_stopping`: the action, then its evidence."""
    verdict, objectives = model.learner.assess_stopping(), model.config.objectives
    has_rows_left, replicates = (
        np.isin(model.storage.status, [OPEN, PENDING]).any(),
        format_list(verdict.replicates),
    )
    if verdict.action == "replicate":
        action = f"Measure {replicates} again before you decide."
    elif not has_rows_left:
        action = NO_ROWS_LEFT
    elif verdict.action == "continue":
        action = "Go on."
    elif has_feasible_row:
        action = "You can stop." if objectives else "You can stop: a measured row meets every constraint."
    else:
        action = "Add other rows, or loosen the constraints."
    if replicates and verdict.action != "replicate":
        action += f" Replicates of {replicates} would show which is best."
    if not has_rows_left or (has_feasible_row and not objectives):
        return [action]
    probability = format_probability(verdict.probability)
    if not has_feasible_row:
        return [action, f"The probability that an unmeasured row meets the constraints is {probability}."]
    unit = model.storage.units[objectives[0]] or "" if len(objectives) == 1 else "%"
    min_gain, gain = (format_value(value, unit, 2) for value in (verdict.min_gain, verdict.expected_gain))
    scale = f"in {objectives[0]}" if len(objectives) == 1 else "of each objective's gap from median to best"
    return [
        action,
        f"The probability that a better row remains, by more than {min_gain} {scale}, is {probability}. "
        f"The expected gain from going on is {gain}.",
    ]


def describe_best(model: LearnerAdapter) -> list[str]:
    """Describe the incumbent and the stopping verdict, if there is a goal."""
    if not (model.config.goal and model.can_predict):
        return []
    best = model.learner.best(BEST_ROW_COUNT)
    best = best[best["status"] == MEASURED]
    return [*describe_incumbent(model, best), *describe_stopping(model, not best.empty)]


def describe_sources(model: LearnerAdapter) -> list[str]:
    """State for each source and target whether the source helps."""
    lines = []
    for (name, source), target in product(model.sources.items(), model.config.targets):
        weight = model.select_target(model.learner.source_weights, target)[name]
        verdict = "helps" if abs(weight) >= MIN_SOURCE_WEIGHT / len(model.sources) else "does not help"
        verdict += f" with {target}: its weight is {weight:.2f}"
        if len(model.storage.get_measurements(target)) < MIN_OBSERVATIONS_FOR_WEIGHT:
            verdict = f"is used for {target}; it takes {MIN_OBSERVATIONS_FOR_WEIGHT} results to judge it"
        if not np.isnan(weight):
            lines.append(f"The source {name} ({np.sum(source.status == MEASURED):,} measured) {verdict}.")
    return lines


def describe_progress(model: LearnerAdapter) -> list[str]:
    lines = [*describe_counts(model.storage), *describe_outliers(model), *describe_failures(model)]
    lines += [line for target in model.config.targets for line in describe_accuracy(model, target)]
    return lines + describe_best(model) + describe_sources(model)
