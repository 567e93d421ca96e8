"""The best rows, the probabilities of improvement and the stopping rule, from one set of joint samples."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain
from numbers import Real
from typing import Any, Literal

import numpy as np

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import limit_blas_threads
from fewfit.active.diagnostics import summarize_marginals
from fewfit.active.ids import RowIds
from fewfit.active.incumbent import LEADER_COUNT, Incumbent, TrueValues, get_goal_fits
from fewfit.active.pool import Pool
from fewfit.active.strategies.improvement import rank_unmeasured_rows

SAMPLE_COUNT, CHUNK_SIZE = 512, 256
MEDIAN_SAMPLE_SIZE = 256  # rows whose predictions give the pool's median
INTERVAL_LEVEL = 0.9
MIN_GAIN_FRACTION = 0.1  # of an objective's scale
STOP_PROBABILITY = 0.1
TIE_PROBABILITY = 0.2  # of being at least as good as the best row
REPLICATE_PROBABILITY = 0.5  # that another measured row beats the best row by a gain that matters
MAX_REPLICATES = 4
NEGLIGIBLE_REGRET = 0.01  # of min_gain
MAX_PLAUSIBLE_LEAD = 3.0  # in ranges of the objective
MIN_STOP_LABELS, MIN_NOISE_LABELS = 10, 20
PURE_NOISE_FRACTION = 0.8  # of the variance of the observations


@dataclass(frozen=True)
class StoppingVerdict:
    """Whether further measurements are worthwhile. All comparisons are of true values.

    Attributes
    ----------
    action : {"continue", "stop", "replicate"}
        "replicate" if the choice of the best row depends on an unconfirmed outlier, or on noise once no new
        row is likely to matter.
    probability : float
        The probability that some unmeasured row is feasible and beats every measured row by `min_gain`.
    expected_gain : float
        The expected lead of the best unmeasured row over the measured rows, counting no lead as 0.
    min_gain : float
        The smallest gain that matters. Both gains are in the units of a single objective, or fractions of
        each objective's scale. They are NaN without an objective or a feasible measured row.
    replicates : list of ids
        The rows to measure again: outliers that affect the choice, then leaders that cannot be told apart.
    is_noise : bool
        Whether the observations of the objectives cannot be told from noise, so that no row is best.
    """

    action: Literal["continue", "stop", "replicate"]
    probability: float
    expected_gain: float
    min_gain: float
    replicates: list[Any]
    is_noise: bool


class Comparison:
    """Joint samples of the true values of the leaders and of `rows`, by default the most promising.

    `margins` has one row per sample, with the lead of each of `rows` over the leaders in units of `scales`,
    or -inf if it fails or is infeasible. `regrets` has the largest lead of a leader over the estimated front.
    """

    @limit_blas_threads()
    def __init__(self, pool: Pool, rows: IntArray | None = None) -> None:
        incumbent, rng = pool.get_analysis(Incumbent), np.random.default_rng(0)
        self.rows = rows = pool.get_analysis(rank_unmeasured_rows)[:CHUNK_SIZE] if rows is None else rows
        leaders, front = incumbent.leaders[incumbent.is_eligible[incumbent.leaders]], incumbent.front
        self.leader_rows = incumbent.rows[leaders]
        all_rows, indices = np.unique(np.append(self.leader_rows, rows), return_inverse=True)
        samples = {name: np.tile(y[all_rows], (SAMPLE_COUNT, 1)) for name, y in pool.targets.known.items()}
        self.scales = dict(pool.get_analysis(_estimate_gaps))
        is_noise = False
        for name, fit in get_goal_fits(pool).items():
            values = TrueValues(pool, fit, all_rows)
            samples[name] = values.draw_samples(SAMPLE_COUNT, rng)
            if name in self.scales and len(leaders):
                is_noise = values.noise_fraction > PURE_NOISE_FRACTION and len(fit.rows) >= MIN_NOISE_LABELS
                noise_std = values.compute_noise_std()[indices[0]]
                self.scales[name] = max(self.scales[name], noise_std / MIN_GAIN_FRACTION)
        rivals, outcomes = (
            {name: y[:, part] for name, y in samples.items()} for part in np.split(indices, [len(leaders)])
        )
        fails = rng.random((SAMPLE_COUNT, len(rows))) < pool.failure_model.predict_probability(pool.X[rows])
        is_valid = front.is_feasible(outcomes) & ~fails
        self.margins = np.where(is_valid, front.compute_margin(outcomes, rivals, self.scales), -np.inf)
        best_count = len(front.indices) if len(front.objectives) > 1 else 1
        best = {name: y[:, :best_count] for name, y in rivals.items()}
        leader_margins = front.compute_margin(rivals, best, self.scales)
        self.regrets = leader_margins[:, ~incumbent.is_suspect[leaders]].max(axis=1, initial=0)

        # The rows of a Pareto front are not rivals of each other, so only a single objective has ties.
        is_tied = (leader_margins >= 0).mean(axis=0) >= TIE_PROBABILITY
        is_tied &= ~incumbent.is_suspect[leaders]
        has_ties = len(front.objectives) == 1 and is_tied.sum() > 1
        self.tied_rows: IntArray = self.leader_rows[is_tied & has_ties]
        self.is_noise = bool(has_ties and is_noise)


def _estimate_gaps(pool: Pool) -> dict[Hashable, float]:
    """Each objective's gap in utility from the pool's median row to the best measured row."""
    incumbent, gaps = pool.get_analysis(Incumbent), {}
    rows = np.random.default_rng(0).choice(len(pool.X), min(MEDIAN_SAMPLE_SIZE, len(pool.X)), replace=False)
    fits, known = get_goal_fits(pool), pool.targets.known
    for name in incumbent.front.objectives:
        y = fits[name].acquisition_posterior.predict_mean(pool.X[rows]) if name in fits else known[name][rows]
        compute_utility = pool.targets.goals[name].compute_utility
        utilities = compute_utility(incumbent.outcomes[name])
        gap = utilities.max(initial=-np.inf) - np.median(compute_utility(y))
        gaps[name] = max(float(gap), 1e-9 * np.abs(y).max(), 1e-100)
    return gaps


def estimate_improvement_probability(pool: Pool, rows: IntArray) -> FloatArray:
    """The probability that each row succeeds, is feasible, and is dominated by no measured row."""
    shared = pool.get_analysis(Comparison)
    others = np.setdiff1d(rows, shared.rows)
    chunks = (Comparison(pool, others[i : i + CHUNK_SIZE]) for i in range(0, len(others), CHUNK_SIZE))
    probabilities = np.zeros(len(pool.X))
    for comparison in chain([shared], chunks):
        probabilities[comparison.rows] = (comparison.margins > 0).mean(axis=0)
    return probabilities[rows]


def assess_stopping(pool: Pool, ids: RowIds, min_gain: float | None) -> StoppingVerdict:
    """See `ActiveLearner.assess_stopping`."""
    if min_gain is not None and not (isinstance(min_gain, Real) and 0 <= float(min_gain) < np.inf):
        raise ValueError(f"min_gain must be a finite number of at least 0; got {min_gain!r}.")
    comparison = pool.get_analysis(Comparison)
    scales = list(comparison.scales.values())
    unit = scales[0] if len(scales) == 1 else 1.0
    threshold = MIN_GAIN_FRACTION if min_gain is None else min_gain / unit
    margins = comparison.margins.max(axis=1, initial=-np.inf)
    probability, gains = float((margins > threshold).mean()), (np.nan, np.nan)
    tied_rows, is_ambiguous = comparison.tied_rows[:0], False
    if scales and len(comparison.leader_rows):
        gains = float(np.maximum(margins, 0).mean() * unit), float(threshold * unit)
        is_ambiguous = bool((comparison.regrets > threshold).mean() > REPLICATE_PROBABILITY)
        if comparison.regrets.mean() > NEGLIGIBLE_REGRET * threshold:  # exact ties need no replicate
            tied_rows = comparison.tied_rows[:MAX_REPLICATES]
    # An outlier decides if its row is on the front when it is right, or when it is wrong.
    incumbent = pool.get_analysis(Incumbent)
    is_decisive = (
        np.maximum(_compute_suspect_margins(incumbent, 0), _compute_suspect_margins(incumbent, 1)) >= 0
    )
    replicates = [*incumbent.rows[is_decisive], *tied_rows]
    is_noise, fits = comparison.is_noise, get_goal_fits(pool).values()
    is_satisfied = not scales and incumbent.is_eligible.any()  # with no objective, one feasible row suffices
    can_extrapolate = len(pool.labelled) >= MIN_STOP_LABELS and any(fit.has_variance for fit in fits)
    is_unpromising = (can_extrapolate and probability < STOP_PROBABILITY) or not len(comparison.rows)
    action: Any = "stop" if is_satisfied or is_unpromising else "continue"
    if is_decisive.any() or (replicates and (is_noise or (action == "stop" and is_ambiguous))):
        action = "replicate"
    return StoppingVerdict(action, probability, *gains, ids.to_ids(replicates), is_noise)


def _compute_suspect_margins(incumbent: Incumbent, weight: float) -> FloatArray:
    """Each suspect row's lead over the front if its outlier has `weight` against the estimate; else -inf."""
    front, outcomes = incumbent.front, dict(incumbent.outcomes)
    for name, observed in incumbent.observed.items():
        outliers = np.where(observed.is_suspect, observed.min, outcomes[name])
        outcomes[name] = outcomes[name] + weight * (outliers - outcomes[name])
    is_candidate = front.is_feasible(outcomes) & incumbent.is_suspect
    return np.where(is_candidate, front.compute_margin(outcomes), -np.inf)


def build_best_table(pool: Pool, n: int) -> tuple[IntArray, dict[Hashable, Any]]:
    """The rows and columns of `ActiveLearner.best`."""
    incumbent = pool.get_analysis(Incumbent) if n <= LEADER_COUNT else Incumbent(pool, n)
    # A plausible outlier is as likely right as wrong, and its row comes first if the mean of both leads.
    margins = _compute_suspect_margins(incumbent, 0.5)
    suspects = np.flatnonzero((margins >= 0) & (margins < MAX_PLAUSIBLE_LEAD) & incumbent.is_feasible)
    order = np.append(suspects, incumbent.leaders[~np.isin(incumbent.leaders, suspects)])
    is_multi_objective = len(incumbent.front.objectives) > 1
    measured = incumbent.rows[
        order[: len(np.union1d(suspects, incumbent.front.indices)) if is_multi_objective else n]
    ]
    promising = pool.get_analysis(rank_unmeasured_rows)[:n]
    rows = np.append(measured, promising)
    columns: dict[Hashable, Any] = {"status": np.where(np.isin(rows, measured), "measured", "promising")}
    for fit in pool.fits:
        marginals = fit.posterior.predict_marginals(pool.inputs.take(rows, axis=0))
        summary = summarize_marginals(fit.posterior, marginals, INTERVAL_LEVEL)
        if (target := fit.column.target).is_class:
            labels = fit.column.values[rows]
            predictions = fit.posterior.predict_mean(pool.inputs.take(rows, axis=0))
            extra = {"probability": np.where(np.isnan(labels), 1 - summary["prediction"], labels == 0)}
            summary = {"prediction": target.decode(np.where(np.isnan(labels), predictions, labels))}
            summary |= dict.fromkeys(["low", "high"], np.full(len(rows), np.nan)) | (
                extra if target.goal else {}
            )
        elif len(measured):
            estimates = TrueValues(pool, fit, measured).summarize(INTERVAL_LEVEL)
            for (key, values), head in zip(summary.items(), estimates, strict=True):
                summary[key] = np.append(head, values[len(measured) :])
        summary["measured"] = target.decode(fit.column.values[rows])
        for key, values in summary.items():
            name = fit.name if key == "prediction" else f"{fit.name} {key}"
            columns[name if pool.targets.is_named else key] = values
    columns |= {name: values[rows] for name, values in pool.targets.known.items()}
    probabilities = estimate_improvement_probability(pool, promising)
    columns["chance"] = np.append(np.full(len(measured), np.nan), probabilities)
    columns["suspect"] = np.isin(rows, incumbent.rows[incumbent.is_suspect])
    columns["tied"] = np.isin(rows, pool.get_analysis(Comparison).tied_rows)
    return rows, columns
