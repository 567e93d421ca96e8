"""Report sections on the model: cross-validated accuracy, feature effects, outliers and failures."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from fewfit._arrays import BoolArray
from fewfit.active.explanation import MIN_LABEL_COUNT
from fewfit.campaign import summary
from fewfit.campaign.model import MIN_OBSERVATIONS_FOR_ERROR, LearnerAdapter
from fewfit.campaign.report.components import Section, Variable, join_phrases
from fewfit.campaign.storage import ObservationStore
from fewfit.plots.browser import campaign_charts
from fewfit.plots.browser.plot import compute_axis_domain
from fewfit.plots.names import RED
from fewfit.tables.entries import FAILED, MEASURED
from fewfit.tables.summary_rows import format_list

GRADES = {0.8: "well", 0.5: "fairly well", 0.0: "poorly"}  # by minimum R²
MIN_LIKELIHOOD_RATIO = 50
MIN_UNATTRIBUTED_SHARE = 0.2  # of the variance, for it to be mentioned
MIN_REGION_FAILURES, MAX_REGION_CONDITIONS = 3, 2


class CrossValidation:
    """One target's leave-one-out predictions. The statistics exclude outliers."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.rows, self.inliers = rows, rows[~rows["suspect"]]
        self.rmse = float(np.sqrt(((self.inliers["measured"] - self.inliers["prediction"]) ** 2).mean()))
        self.std = float(self.inliers["measured"].std(ddof=0))

    @property
    def is_significant(self) -> bool:
        """Whether the model beats the mean; their Gaussian likelihood ratio is (std / rmse) ** n."""
        return self.rmse * MIN_LIKELIHOOD_RATIO ** (1 / len(self.inliers)) < self.std


def run_cross_validation(model: LearnerAdapter) -> dict[str, CrossValidation]:
    """Cross-validate each target that has enough distinct uncensored values."""
    if not model.can_predict:
        return {}
    table, validations = model.learner.cross_validate(), {}
    for name in (name for name in model.config.targets if name not in model.config.classes):
        measurements = model.storage.get_measurements(name).items()
        censored = model.storage.ids[[i for i, entries in measurements if any(e.censoring for e in entries)]]
        validation = CrossValidation(
            table[(table["result"].fillna(name) == name) & ~table.index.isin(censored)].infer_objects()
        )
        if len(validation.inliers) >= MIN_OBSERVATIONS_FOR_ERROR and np.ptp(validation.inliers["measured"]):
            validations[name] = validation
    return validations


def _add_confusion_matrix(section: Section, model: LearnerAdapter, name: str) -> None:
    rows = model.learner.cross_validate().loc[lambda table: table["result"].fillna(name) == name]
    counts = pd.crosstab(rows["measured"].to_numpy(), rows["prediction"].to_numpy())
    section.add_conclusion(
        f"In cross-validation, the model predicts {name} correctly for",
        f"{np.sum(rows['measured'] == rows['prediction']):,} of {len(rows):,} results, where always",
        f"predicting the most frequent class would be correct for {counts.sum(axis=1).max():,}.",
    )
    counts = counts.reindex(columns=counts.index.union(counts.columns), fill_value=0).add_prefix("predicted ")
    section.add_table(counts.reset_index(names=f"measured {name}"))


def build_accuracy_section(model: LearnerAdapter, validations: dict[str, CrossValidation]) -> Section:
    section, storage, plots = Section("accuracy", "How far to trust the model"), model.storage, []
    for line in summary.describe_sources(model):
        section.add_conclusion(line)
    if validations:
        section.add_paragraph(
            "Each result is predicted from the others (leave-one-out cross-validation). The RMSE is the",
            "root mean square error of these predictions. Outliers and censored values are left out of it.",
        )
    for name in storage.config.targets:
        count = len(storage.get_measurements(name))
        if name in storage.classes and model.can_predict and count >= MIN_OBSERVATIONS_FOR_ERROR:
            _add_confusion_matrix(section, model, name)
            continue
        if not (validation := validations.get(name)):
            section.add_paragraph(f"There are too few different results to check the predictions of {name}.")
            continue
        target, rows, inliers = Variable(storage, name), validation.rows, validation.inliers
        r2, grade = (
            1 - (validation.rmse / validation.std) ** 2,
            "no better than its average does, within sampling error",
        )
        if validation.is_significant:
            grade = next(text for min_r2, text in GRADES.items() if r2 >= min_r2)
        covered_count = inliers["measured"].between(inliers["low"], inliers["high"]).sum()
        section.add_conclusion(
            f"The model predicts {name} {grade}: its RMSE is {target.format(validation.rmse)}, where the",
            f"results' standard deviation is {target.format(validation.std)} (R²\N{NO-BREAK SPACE}{r2:.2f}).",
            detail=f"Of {len(inliers):,} results, {covered_count:,} lie in their 90% intervals.",
        )
        points = rows[["measured", "prediction", "low", "high"]].apply(target.to_axis)
        points = points.assign(id=rows.index, marked=rows["suspect"].to_numpy())
        title = target.title + (", with outliers as diamonds" if rows["suspect"].any() else "")
        plots.append(campaign_charts.plot_parity(title, points))
    section.add_charts(plots, height=300)
    return section


def build_effects_section(model: LearnerAdapter, validations: dict[str, CrossValidation]) -> Section:
    """Report a target's feature effects only if its cross-validation is significant."""
    storage, explanation = model.storage, model.learner.explain()
    section = Section("factors", "Which factors matter")
    if len(explanation.factors):
        section.add_paragraph(
            "An effect is the model's average prediction when one factor is changed and the others stay as",
            "they are in the table. Its band is a 90% interval for the differences. Factors that always",
            "change together cannot be told apart.",
        )
    for name in model.config.targets:
        key, target = name if model.has_named_targets else None, Variable(storage, name)
        if len(model.config.targets) > 1:
            section.add_heading(target.title)
        if key in explanation.too_few:
            section.add_conclusion(
                f"There are too few results to tell what matters for {name}: it takes {MIN_LABEL_COUNT},",
                f"not all alike ({len(storage.get_measurements(name)):,} so far).",
            )
            continue
        tables = explanation.factors, explanation.effects, explanation.interaction
        factors, effects, interaction = (t if key is None else t[t["result"] == key] for t in tables)
        if not (validations[name].is_significant if name in validations else factors["matters"].any()):
            section.add_conclusion(
                f"No factor has an effect on {name} that these results can tell from none."
            )
            continue
        if name in storage.classes:
            target = Variable(storage, name, model.config.goal.get(name, max(model.predict_classes(name))))
            effects = effects.assign(**effects[["effect", "low", "high"]].clip(0, 1))
        _add_importances(section, storage, f"the {target.name}" if name in storage.classes else name, factors)
        _add_effects(section, storage, target, factors, effects)
        if len(interaction):
            _add_interaction(section, storage, target, interaction)
        elif factors["matters"].sum() > 1:
            section.add_paragraph("No interaction between two of these factors can be told from none.")
    return section


def _add_importances(section: Section, storage: ObservationStore, target: str, factors: pd.DataFrame) -> None:
    significant, others = factors[factors["matters"]], list(factors["factor"][~factors["matters"]])
    shares = [f"{row.factor} ({row.share:.0%})" for row in significant.itertuples()]
    sentences = [f"What matters for {target}, by share of the variation: {join_phrases(shares)}."]
    if significant.empty:
        sentences = [
            f"The factors do affect {target}, but these results cannot yet single one out.",
            f"The model depends most on {others[0]}.",
        ]
    elif others and (rest := 1 - significant["share"].sum()) > MIN_UNATTRIBUTED_SHARE:
        sentences.append(f"The other {rest:.0%} cannot yet be attributed; {others[0]} has the largest part.")
    detail = f"No clear effect of its own: {join_phrases(others)}. More results could still show one."
    section.add_conclusion(*sentences, detail=detail if shares and others else "")
    if (omitted_count := len(storage.features.descriptions) - len(factors)) > 0:
        section.add_paragraph(f"Not shown, as they count for still less: {omitted_count:,} more factors.")
    section.add_charts([campaign_charts.plot_factor_importances(factors[["factor", "share", "matters"]])])


def _add_effects(
    section: Section,
    storage: ObservationStore,
    target: Variable,
    factors: pd.DataFrame,
    effects: pd.DataFrame,
) -> None:
    significant, others = (list(factors["factor"][factors["matters"] == flag]) for flag in (True, False))
    domain, plots, sentences = compute_axis_domain(target.to_axis(effects[["low", "high"]].stack())), {}, {}
    for name, rows in effects.groupby("factor", sort=False):
        factor = Variable(storage, name)
        points = (
            rows[["effect", "low", "high"]].apply(target.to_axis).assign(value=factor.to_axis(rows["value"]))
        )
        title = f"{target.title} by {factor.title}"
        plots[name] = campaign_charts.plot_partial_dependence(
            title, points.dropna(), domain, name in significant
        )
        extremes = rows.loc[rows["effect"].idxmin()], rows.loc[rows["effect"].idxmax()]
        low, high = (f"{factor.format(row['value'], 4)} ({target.format(row['effect'])})" for row in extremes)
        sentences[name] = f"{name}: the average {target.name} is highest at {high}, and lowest at {low}."
    section.add_list([sentences[name] for name in significant])
    section.add_charts([plots[name] for name in significant])
    section.add_charts([plots[name] for name in others], collapsed_title="The factors without a clear effect")


def _add_interaction(
    section: Section, storage: ObservationStore, target: Variable, rows: pd.DataFrame
) -> None:
    factor, other = (Variable(storage, rows[column].iloc[0]) for column in ("factor", "other"))
    values, levels = rows["value"], rows["other_value"]
    if other.is_numeric and not factor.is_numeric:  # put the numeric feature on the x axis
        factor, other, values, levels = other, factor, levels, values
    levels = pd.Series([other.format(level, 4) for level in levels], rows.index)
    labels = values.map(lambda value: factor.format(value, 4))
    grid = rows["effect"].groupby([levels, labels], sort=False).mean().unstack(sort=False)
    sentence = f"The strongest interaction is between {factor.name} and {other.name}."
    if steps := {(start, end): grid[end] - grid[start] for start, end in combinations(grid, 2)}:
        # The step of `factor` whose effect depends most on `other`.
        (start, end), change = max(steps.items(), key=lambda step: step[1].max() - step[1].min())
        cases = ", but ".join(
            f"by {'+' * int(change[level] > 0)}{target.format(change[level])} where {other.name} is {level}"
            for level in (change.idxmax(), change.idxmin())
        )
        sentence += f" Taking {factor.name} from {start} to {end} changes {target.name} {cases}."
    section.add_paragraph(sentence)
    points = {"value": factor.to_axis(values), "line": levels, "effect": target.to_axis(rows["effect"])}
    title = f"{target.title} by {factor.title}, with a line for each {other.name}"
    section.add_charts([campaign_charts.plot_interaction(title, pd.DataFrame(points).dropna())], height=260)


def build_problems_section(model: LearnerAdapter) -> Section:
    section = Section("problems", "Outliers and failures")
    if not model.can_predict or np.sum(model.storage.status == MEASURED) < 2 * MIN_OBSERVATIONS_FOR_ERROR:
        section.add_paragraph("There are too few results to tell whether one is an outlier.")
    elif lines := summary.describe_outliers(model):
        ids = format_list(model.learner.suspects)
        section.add_conclusion(
            f"Check the results of {ids}: the others make them implausible (outliers).",
            detail="Until a replicate or a neighbouring row confirms one, it widens the intervals around it "
            "and does not change the predictions.",
        )
        section.add_list(lines)
    else:
        section.add_paragraph("No result is an outlier: none is implausible given the others.")
    storage = model.storage
    failures = [key for key, entry in storage.entries.items() if entry.status == FAILED]
    if partial := [f"{name} of {storage.ids[i]}" for i, name, _ in failures if storage.status[i] != FAILED]:
        section.add_paragraph(f"Failed in rows that have other results: {format_list(partial)}.")
    if FAILED in storage.status:
        _add_failures(section, model)
    elif not failures:
        section.add_paragraph("No experiment has failed.")
    return section


def _add_failures(section: Section, model: LearnerAdapter) -> None:
    storage = model.storage
    attempted = np.isin(storage.status, [MEASURED, FAILED])
    X, ids, failed = (
        storage.features.X[attempted],
        storage.ids[attempted],
        storage.status[attempted] == FAILED,
    )
    counts = f"Of {len(X):,} rows tried, {failed.sum():,} failed"
    section.add_paragraph(f"Failed: {format_list(list(ids[failed]))}.")
    if min(failed.sum(), np.sum(~failed)) < MIN_REGION_FAILURES:
        section.add_conclusion(f"{counts}. There are too few of one kind to tell where rows fail.")
        return
    probabilities = np.asarray(model.learner.predict_failure(X))
    conditions, inside = _find_failure_region(storage, X, failed)
    if probabilities[failed].mean() < probabilities[~failed].mean() + 0.25 or not conditions:
        section.add_conclusion(f"{counts}, in no region that these results can show.")
        return
    names, texts = zip(*conditions, strict=True)
    section.add_conclusion(
        f"{counts}. Failures gather where {join_phrases(texts)}:",
        f"{failed[inside].sum():,} of {inside.sum():,} failed there,",
        f"and {failed[~inside].sum():,} of {np.sum(~inside):,} elsewhere.",
    )
    section.add_paragraph(*summary.describe_failures(model))
    x, y = (Variable(storage, name) for name in [*dict.fromkeys([*names, *X]), names[0]][:2])
    points = pd.DataFrame({"across": x.to_axis(X[x.name]), "up": y.to_axis(X[y.name])})
    points = points.assign(id=ids, marked=failed).dropna()
    title = "Rows tried, with the failures as diamonds"
    section.add_charts([campaign_charts.plot_marked_rows(title, points, (x.title, y.title), RED)], height=280)


def _find_failure_region(
    storage: ObservationStore, X: pd.DataFrame, failed: BoolArray
) -> tuple[list[tuple[str, str]], BoolArray]:
    """Return the (feature, text) conditions that greedily maximise excess failures, and their mask."""
    excess = failed - failed.mean()
    conditions, inside = [], np.ones(len(X), bool)
    candidates = [
        (name, text, mask.to_numpy())
        for name in X
        for text, mask in _generate_conditions(Variable(storage, name), X[name])
    ]
    for _ in range(MAX_REGION_CONDITIONS):
        name, text, mask = max(candidates, key=lambda candidate: excess[inside & candidate[2]].sum())
        if excess[inside & mask].sum() > excess[inside].sum() + failed.mean():
            conditions.append((name, text))
            inside &= mask
    return conditions, inside


def _generate_conditions(feature: Variable, values: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    for value in values.dropna().unique():
        text = feature.format(value, 6)
        if values.dtype == "category":
            yield f"{feature.name} is {text}", values == value
        else:
            yield f"{feature.name} is at least {text}", values >= value
            yield f"{feature.name} is at most {text}", values <= value
