"""Feature importance and effects by partial dependence (Friedman 2001).

A factor is a column of the raw table. Its effect is the mean prediction over background rows in which that
factor alone is set to each grid value. Joint posterior samples give the intervals and the significance test.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from fewfit._arrays import FloatArray
from fewfit._compiled import limit_blas_threads
from fewfit.active.pool import Pool
from fewfit.active.surrogates import Posterior
from fewfit.observations import ObservationArray
from fewfit.preprocessing import Encoder

type _Grid = dict[Hashable, FloatArray]  # by factor, encoded rows that hold its grid values

MIN_LABEL_COUNT = 10
BACKGROUND_ROW_COUNT = 24
MAX_NUMERIC_VALUES, MAX_LEVELS, MAX_PAIR_VALUES = 9, 24, 4  # grid sizes
MAX_FACTORS, MAX_PAIRED_FACTORS = 16, 4
SAMPLE_COUNT = 200
MIN_SHARE = 0.005  # of the total variance; a smaller effect is not reported as significant


@dataclass(frozen=True)
class Explanation:
    """The model's partial dependence. Each table starts with `result`, the target's name or None.

    A class target is explained by the probability of its goal's class, or else of its last sorted class.

    Attributes
    ----------
    factors : DataFrame
        factor; share, its fraction of the predictions' variance, including interactions; and matters,
        whether its effect is significant. At most 16 rows per target, in descending order of share.
    effects : DataFrame
        factor, value, effect (the mean prediction at that value), and low and high, the 90% interval of the
        differences between the values.
    interaction : DataFrame
        For the pair with the largest interaction: factor, value, other, other_value, effect and share. It is
        empty if no interaction is significant.
    too_few : list
        The targets with fewer than 10 observations or only equal ones. They are in no table.
    """

    factors: pd.DataFrame
    effects: pd.DataFrame
    interaction: pd.DataFrame
    too_few: list[Hashable]


class _PartialDependence:
    """Predictions for the background rows, with the factors of a grid overwritten."""

    def __init__(self, pool: Pool, encoder: Encoder, posterior: Posterior) -> None:
        self.encoder, self._posterior, self._rng = encoder, posterior, np.random.default_rng(0)
        self._sample = pool.X[np.union1d(self._rng.integers(len(pool.X), size=4000), pool.labelled)]
        self._background = pool.X[self._rng.permutation(len(pool.X))[:BACKGROUND_ROW_COUNT]]

    def select_grid_rows(self, factor: Hashable, max_count: int = MAX_LEVELS) -> FloatArray:
        """Encoded rows that hold the factor's most frequent levels, or quantiles of its values."""
        values = self._sample[:, self.encoder.get_column_indices(factor)]
        _, indices, counts = np.unique(values, axis=0, return_index=True, return_counts=True)
        if factor in self.encoder.levels:
            return self._sample[indices[np.argsort(-counts, kind="stable")[:max_count]]]
        if len(indices) > (max_count := min(max_count, MAX_NUMERIC_VALUES)):
            ranks = np.linspace(0.01, 0.99, max_count) * len(values)
            indices = indices[np.unique(np.searchsorted(counts.cumsum(), ranks))]
        return self._sample[indices]

    def predict_mean(self, grid: _Grid) -> FloatArray:
        """An array with one axis per factor, and a last axis of background rows."""
        rows = self._build_rows(grid)
        return self._posterior.predict_mean(rows.reshape(-1, rows.shape[-1])).reshape(rows.shape[:-1])

    def sample_latent(self, grid: _Grid) -> FloatArray:
        """Noise-free posterior samples, with a new first axis before those of `predict_mean`."""
        rows = self._build_rows(grid)
        marginals, joint = self._posterior.predict_joint(rows.reshape(-1, rows.shape[-1]))
        offsets = joint.draw_samples(SAMPLE_COUNT, self._rng, noisy=False)
        return marginals.warp.inverse_transform(marginals.loc + offsets).reshape(
            SAMPLE_COUNT, *rows.shape[:-1]
        )

    def _build_rows(self, grid: _Grid) -> FloatArray:
        rows = np.tile(self._background, (*map(len, grid.values()), 1, 1))
        for axis, (factor, grid_rows) in enumerate(grid.items()):
            columns = self.encoder.get_column_indices(factor)
            np.moveaxis(rows, axis, -2)[..., columns] = grid_rows[:, columns]
        return rows


def _remove_means(values: FloatArray, *axes: int) -> FloatArray:
    for axis in axes:
        values = values - values.mean(axis=axis, keepdims=True)
    return values


def _has_nonzero_mean(samples: FloatArray) -> bool:
    """Compare the squared mean with the variance. More degrees of freedom lower the threshold."""
    mean = samples.mean(axis=0)
    deviations = (samples - mean).reshape(len(samples), -1)
    covariance = deviations.T @ deviations / len(samples)
    degrees_of_freedom = covariance.trace() ** 2 / (np.sum(covariance**2) or 1)
    return bool(np.sum(mean**2) > (0.6 + 2 / np.sqrt(max(degrees_of_freedom, 1))) * covariance.trace())


def _is_significant(samples: FloatArray) -> bool:
    """Whether an effect is nonzero, either averaged over the background rows or row by row."""
    return _has_nonzero_mean(samples.mean(axis=-1)) or _has_nonzero_mean(samples)


def _compute_main_effects(dependence: _PartialDependence) -> tuple[list[tuple], list[tuple], float]:
    """Return records for `Explanation.factors` and `Explanation.effects`, and the total variance."""
    grids = {name: dependence.select_grid_rows(name) for name in dict.fromkeys(dependence.encoder.sources)}
    means = {factor: dependence.predict_mean({factor: rows}) for factor, rows in grids.items()}
    variances = pd.Series({factor: mean.var(axis=0).mean() for factor, mean in means.items()})
    total_variance = variances.sum() or 1.0
    factors, effects = [], []
    for factor, share in (variances / total_variance).nlargest(MAX_FACTORS).items():
        differences = _remove_means(dependence.sample_latent({factor: grids[factor]}), 1)
        factors.append((factor, share, bool(share > MIN_SHARE and _is_significant(differences))))
        effect = means[factor].mean(axis=-1)
        low, high = effect + np.quantile(_remove_means(differences.mean(axis=-1), 0), [0.05, 0.95], axis=0)
        values = dependence.encoder.decode(factor, grids[factor])
        effects += [(factor, *record) for record in zip(values, effect, low, high, strict=True)]
    return factors, effects, total_variance


def _compute_interaction(
    dependence: _PartialDependence, factors: list[Hashable], total_variance: float
) -> list[tuple]:
    """Return records for `Explanation.interaction`: a pair's effect after removing both main effects."""
    grids = [
        {factor: dependence.select_grid_rows(factor, MAX_PAIR_VALUES) for factor in pair}
        for pair in combinations(factors, 2)
    ]
    effects = [dependence.predict_mean(grid).mean(axis=-1) for grid in grids]
    shares = [np.mean(_remove_means(effect, 0, 1) ** 2) / total_variance for effect in effects]
    if max(shares, default=0) < MIN_SHARE:
        return []
    top = int(np.argmax(shares))
    if not _is_significant(_remove_means(dependence.sample_latent(grids[top]), 1, 2)):
        return []
    first, second = grids[top]
    value_pairs = product(*(dependence.encoder.decode(factor, rows) for factor, rows in grids[top].items()))
    return [
        (first, first_value, second, second_value, effect, shares[top])
        for (first_value, second_value), effect in zip(value_pairs, effects[top].flat, strict=True)
    ]


@limit_blas_threads()
def explain_targets(pool: Pool, encoder: Encoder) -> Explanation:
    factors, effects, interaction, too_few = [], [], [], []
    for fit in pool.fits:
        if len(fit.rows) < MIN_LABEL_COUNT or not fit.has_variance:
            too_few.append(fit.name)
            continue
        posterior: Any = fit.acquisition_posterior
        if fit.column.target.is_class:
            is_class = fit.observations.values == (0 if fit.column.target.goal else posterior.codes[-1])
            indicators = ObservationArray.from_values(is_class * 1.0)
            posterior = pool.surrogates.acquisition.fit_posterior(pool.X[fit.rows], indicators)
        dependence = _PartialDependence(pool, encoder, posterior)
        target_factors, target_effects, variance = _compute_main_effects(dependence)
        paired = [factor for factor, _, matters in target_factors if matters][:MAX_PAIRED_FACTORS]
        factors += [(fit.name, *record) for record in target_factors]
        effects += [(fit.name, *record) for record in target_effects]
        interaction += [(fit.name, *record) for record in _compute_interaction(dependence, paired, variance)]
    return Explanation(
        pd.DataFrame(factors, columns=["result", "factor", "share", "matters"]),
        pd.DataFrame(effects, columns=["result", "factor", "value", "effect", "low", "high"]),
        pd.DataFrame(
            interaction, columns=["result", "factor", "value", "other", "other_value", "effect", "share"]
        ),
        too_few,
    )
