"""The incumbent: the measured rows that are best by their true values, not by their noisy observations."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit.active.pareto import ParetoFront
from fewfit.active.pool import FittedTarget, Pool
from fewfit.observations import Censoring

LEADER_COUNT = 64  # measured rows that get a joint posterior; a larger Pareto front is kept whole
NUGGET_STD = 0.15  # in standard deviations of the observations
SPARSE_LEVERAGE, SPARSE_NUGGET_FRACTION = 0.3, 0.7  # see _estimate_sparse_fraction
# Rows are selected for their high predictions, which on real tables are too high and too certain. So an
# unmeasured row's distribution is shifted back by a fraction of its standard deviation, and widened.
SELECTION_SHIFT, SELECTION_SCALE = 0.2, 1.15


class RowObservations:
    """One target's observations of distinct `rows`, as intervals.

    `low` and `high` bound the mean of a row's `count` observations that are not outliers, and are infinite if
    it has none. `min` and `max` also cover its outliers.
    """

    def __init__(self, fit: FittedTarget, rows: IntArray) -> None:
        values, censoring, target = fit.observations
        ends = np.array(
            [
                np.where(censoring == Censoring.LEFT, target.bounds[0], values),
                np.where(censoring == Censoring.RIGHT, target.bounds[1], values),
            ]
        )
        indices = pd.Index(rows).get_indexer(pd.Index(fit.rows))
        is_outlier = np.isin(np.arange(len(values)), fit.acquisition_posterior.outlier_indices)
        inliers, outliers = (indices >= 0) & ~is_outlier, (indices >= 0) & is_outlier
        self.count = np.bincount(indices[inliers], minlength=len(rows))
        sums = np.array([np.bincount(indices[inliers], end[inliers], len(rows)) for end in ends])
        means = sums / np.maximum(self.count, 1)
        self.low, self.high = np.where(self.count > 0, means, [[-np.inf], [np.inf]])
        self.min, self.max = np.where(self.count > 0, means, [[np.inf], [-np.inf]])
        np.minimum.at(self.min, indices[outliers], values[outliers])
        np.maximum.at(self.max, indices[outliers], values[outliers])
        self.is_suspect: BoolArray = (self.count == 0) & (self.min <= self.max)

    def clip_censored(self, values: FloatArray) -> FloatArray:
        """Clip the values of censored rows to their intervals."""
        return np.where(self.low < self.high, np.clip(values, self.low, self.high), values)


class TrueValues:
    """The posterior of one target's true values at distinct `rows`, measured or not.

    A true value is the surrogate's latent value plus a nugget: the part of the fitted noise that belongs to
    the row and recurs in its replicates. A fitted noise far below NUGGET_STD is all nugget, so a nearly exact
    observation is its own estimate. `noise_fraction` is the fitted noise over the observations' variance.
    """

    def __init__(self, pool: Pool, fit: FittedTarget, rows: IntArray) -> None:
        marginals, self._joint = fit.acquisition_posterior.predict_joint(pool.X[rows])
        self.observed = observed = RowObservations(fit, rows)
        warp, noise = marginals.warp, max(self._joint.noise, 1e-100)
        inliers = np.delete(fit.observations.values, fit.acquisition_posterior.outlier_indices)
        variance = warp.transform(inliers).var()
        self.noise_fraction = noise / max(variance, noise + marginals.loc.var()) if variance > 0 else 0.0

        # `shrinkage` is the weight of the latent value against the row's observations.
        uncertain_fraction = noise / (noise + NUGGET_STD**2 * variance)
        error_fraction = uncertain_fraction * (1 - pool.get_analysis(_estimate_sparse_fraction, fit))
        shrinkage = error_fraction / (error_fraction + observed.count * (1 - error_fraction))
        nearest = warp.transform(np.clip(marginals.compute_value_at(0), observed.low, observed.high))
        # The sparse fraction is a guess, so it moves the estimate but does not narrow the latent posterior.
        self._latent_weights = np.where(observed.count > 0, uncertain_fraction, 1.0)
        self._error_std = np.sqrt(noise * error_fraction)
        self._nugget_std = np.sqrt(noise * (1 - error_fraction) * shrinkage)
        scale = np.hypot(self._latent_weights * np.sqrt(self._joint.variance), self._nugget_std)
        loc = nearest + shrinkage * (marginals.loc - nearest)

        is_unmeasured = pool.unmeasured[rows]
        loc -= SELECTION_SHIFT * warp.direction * fit.column.target.direction * scale * is_unmeasured
        for factors in (scale, self._latent_weights, self._nugget_std):
            factors[is_unmeasured] *= SELECTION_SCALE
        self.marginals = replace(marginals, loc=loc, scale=scale)

    @property
    def median(self) -> FloatArray:
        return self.observed.clip_censored(self.marginals.compute_value_at(0))

    def summarize(self, level: float) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The median and the central interval, which is widened to include an unconfirmed outlier."""
        observed = self.observed
        low, high = map(observed.clip_censored, self.marginals.compute_interval(level))
        outliers = np.where(observed.is_suspect, observed.min, np.nan)
        return self.median, np.fmin(low, outliers), np.fmax(high, outliers)

    def compute_noise_std(self) -> FloatArray:
        """The standard deviation of each row's measurement error, in the target's units."""
        offsets = np.array([[-1], [1]]) * self._error_std
        return np.ptp(self.marginals.warp.inverse_transform(self.marginals.loc + offsets), axis=0) / 2

    def draw_samples(self, size: int, rng: np.random.Generator) -> FloatArray:
        """Joint samples of shape (size, rows)."""
        offsets = self._latent_weights * self._joint.draw_samples(size, rng, noisy=False)
        offsets += self._nugget_std * rng.standard_normal(offsets.shape)
        return self.observed.clip_censored(self.marginals.compute_value_at_offset(offsets))


def _estimate_sparse_fraction(pool: Pool, fit: FittedTarget) -> float:
    """The fraction of the fitted noise that is nugget because the measured rows are too sparse to resolve it.

    Their leverage, the latent variance over the noise, is low if neighbours or replicates determine each row.
    """
    rows = fit.rows[:: (len(fit.rows) - 1) // LEADER_COUNT + 1]
    _, joint = fit.acquisition_posterior.predict_joint(pool.X[rows])
    odds = min(float(joint.variance.mean()) / max(joint.noise, 1e-100) / SPARSE_LEVERAGE, 10) ** 6
    return float(SPARSE_NUGGET_FRACTION * odds / (1 + odds))


class Incumbent:
    """The estimated outcomes of the fully measured rows, and the `leader_count` best that are feasible.

    Attributes
    ----------
    rows, outcomes, is_eligible
        The rows with a value for every target with a goal, their estimates by target, and which of them can
        be on `front`.
    leaders : array of int
        Indices into `rows`, best first. With several objectives the front precedes the others.
    """

    def __init__(self, pool: Pool, leader_count: int = LEADER_COUNT) -> None:
        goals, fits = pool.targets.goals, get_goal_fits(pool)
        is_missing = [np.isnan(fit.column.values[pool.labelled]) for fit in fits.values()]
        self.rows = rows = pool.labelled[~np.any(is_missing, axis=0)] if fits else pool.labelled.copy()
        self.outcomes = {name: values[rows] for name, values in pool.targets.known.items()}
        self.observed = {name: RowObservations(fit, rows) for name, fit in fits.items()}
        self.is_feasible = is_feasible = np.ones(len(rows), bool)
        self.is_suspect = np.zeros(len(rows), bool)
        for name, goal in goals.items():
            if name in fits:
                is_feasible &= goal.is_met(self.observed[name].min) & goal.is_met(self.observed[name].max)
                self.is_suspect |= self.observed[name].is_suspect
                self.outcomes[name] = fits[name].acquisition_posterior.predict_mean(pool.X[rows])
            else:
                is_feasible &= goal.is_met(self.outcomes[name])

        # Means cost O(k) a row and variances O(k²), so the means select the rows that get a variance.
        screening = ParetoFront(goals, self.outcomes, is_feasible)
        margins = np.where(is_feasible, screening.compute_margin(self.outcomes), -np.inf)
        count = min(max(leader_count, len(screening.indices) * bool(screening.objectives)), is_feasible.sum())
        leaders = np.argsort(-margins, kind="stable")[:count]
        is_bounded = np.ones(len(leaders), bool)
        for name, fit in fits.items() if len(leaders) else ():
            values, goal = TrueValues(pool, fit, rows[leaders]), goals[name]
            estimates, observed = values.median, values.observed
            # An estimate does not overrule an observation that meets a constraint.
            estimates = np.clip(estimates, *goal.limits)
            if goal.is_objective:  # a censored row competes with the worst value of its interval
                ends = np.array([observed.low, observed.high])
                worst = np.choose(goal.compute_utility(ends).argmin(axis=0), ends)
                is_censored = (observed.low < observed.high) & ~observed.is_suspect
                is_bounded &= ~is_censored | np.isfinite(worst)
                estimates = np.where(is_censored & np.isfinite(worst), worst, estimates)
            self.outcomes[name][leaders] = estimates

        self.is_eligible = np.isin(np.arange(len(rows)), leaders[is_bounded] if is_bounded.any() else leaders)
        self.front = ParetoFront(goals, self.outcomes, self.is_eligible)
        name = (self.front.objectives or self.front.constraints)[0]
        utilities = goals[name].compute_utility(self.outcomes[name][leaders])
        keys = -utilities, ~np.isin(leaders, self.front.indices), ~self.is_eligible[leaders]
        self.leaders: IntArray = leaders[np.lexsort((leaders, *keys))]


def get_goal_fits(pool: Pool) -> dict[Hashable, FittedTarget]:
    """The fits of the modelled targets that have a goal, by name."""
    return {fit.name: fit for fit in pool.fits if fit.name in pool.targets.goals}
