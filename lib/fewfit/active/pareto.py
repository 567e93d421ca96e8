"""Pareto fronts and hypervolumes. A point is a row of utilities, each of which is maximised."""

from collections.abc import Hashable, Mapping
from functools import cache, reduce
from statistics import NormalDist

import numpy as np

from fewfit._arrays import BoolArray, FloatArray
from fewfit.observations import Goal

type Outcomes = Mapping[Hashable, FloatArray]  # values by target name; all arrays have one shape

REFERENCE_MARGIN = 0.3  # the reference point is this fraction of each range below the worst outcome


def on_front(points: FloatArray) -> BoolArray:
    """Return a mask of the points that no other point dominates.

    Parameters
    ----------
    points : array of shape (N, objectives)
        Higher is better. A point dominates another if it is no lower in any column, and higher in one.
    """
    mask, remaining = np.zeros(len(points), bool), np.lexsort(points.T)[::-1]
    while len(remaining):
        top_point, candidates = points[remaining[0]], points[remaining]
        mask[remaining[(candidates == top_point).all(axis=1)]] = True
        remaining = remaining[(candidates > top_point).any(axis=1)]
    return mask


def compute_hypervolume(points: FloatArray, reference: FloatArray) -> float:
    """The volume above `reference` that `points` dominate, summed over slices of the last objective."""
    points = points[(points > reference).all(axis=1)]
    if not len(points):
        return 0.0
    points = points[on_front(points)]
    if points.shape[1] == 1:
        return float(points[0, 0] - reference[0])
    points = points[np.argsort(-points[:, -1])]
    thicknesses = -np.diff(points[:, -1], append=reference[-1])
    if points.shape[1] == 2:
        return float(thicknesses @ (points[:, 0] - reference[0]))
    areas = [compute_hypervolume(points[: i + 1, :-1], reference[:-1]) for i in range(len(points))]
    return float(thicknesses @ areas)


@cache
def sample_normal_hypercube(size: int, dimensions: int) -> FloatArray:
    """A fixed Latin hypercube of standard normal values, of shape (dimensions, size, 1)."""
    quantiles = [NormalDist().inv_cdf((i + 0.5) / size) for i in range(size)]
    return np.random.default_rng(0).permuted(np.tile(quantiles, (dimensions, 1)), axis=1)[..., None]


class ParetoFront:
    """The feasible, non-dominated `outcomes`; `indices` holds their positions.

    With one objective this is the incumbent. With none, every feasible outcome is an improvement. If
    `is_eligible` is given, it decides which outcomes are feasible.
    """

    def __init__(
        self, goals: Mapping[Hashable, Goal], outcomes: Outcomes, is_eligible: BoolArray | None = None
    ) -> None:
        self._goals = goals
        self.objectives = [name for name, goal in goals.items() if goal.is_objective]
        self.constraints = [name for name, goal in goals.items() if goal.is_constraint]
        utilities = self._compute_utilities(outcomes)
        self._minima = {name: values.min(initial=np.inf) for name, values in utilities.items()}
        self._ranges = {name: _compute_range(values) for name, values in utilities.items()}
        self.indices = np.flatnonzero(self.is_feasible(outcomes) if is_eligible is None else is_eligible)
        self._points: FloatArray = np.empty((0, 0))
        if self.objectives:
            points = np.column_stack([utilities[name][self.indices] for name in self.objectives])
            mask = on_front(points)
            self.indices, self._points = self.indices[mask], points[mask]

    def is_feasible(self, outcomes: Outcomes) -> BoolArray:
        masks = (self._goals[name].is_met(outcomes[name]) for name in self.constraints)
        return reduce(np.logical_and, masks, np.ones(np.shape(next(iter(outcomes.values()))), bool))

    def compute_margin(
        self,
        outcomes: Outcomes,
        rivals: Outcomes | None = None,
        scales: Mapping[Hashable, float] | None = None,
    ) -> FloatArray:
        """The additive epsilon indicator: the least, over rivals, of an outcome's best lead in an objective.

        It is positive if no rival is as good in every objective, and infinite if there is no rival or no
        objective. `rivals` has one column per rival and by default is the front; it broadcasts with
        `outcomes`. Leads are in units of `scales`, by default the objectives' ranges.
        """
        margin, scales = np.full(np.shape(next(iter(outcomes.values()))), np.inf), scales or self._ranges
        utilities = [self._goals[name].compute_utility(outcomes[name]) for name in self.objectives]
        points = self._points.T
        if rivals is not None:
            points = np.array([self._goals[name].compute_utility(rivals[name]) for name in self.objectives])
        for index in range(points.shape[-1]):
            triples = zip(self.objectives, utilities, points[..., index, None], strict=True)
            leads = ((utility - point) / scales[name] for name, utility, point in triples)
            margin = np.minimum(margin, reduce(np.maximum, leads))
        return margin

    def compute_gain(self, outcomes: Outcomes) -> FloatArray:
        """The hypervolume added by each outcome of shape (samples, rows); negative if it is no improvement.

        A hypervolume is the mean, over directions, of the front's extent in that direction to the power of
        the number of objectives (Zhang and Golovin 2020). Each sample uses one direction.
        """
        utilities, dimensions = self._compute_utilities(outcomes), len(self.objectives)
        if len(self._points):
            directions = _sample_directions(len(utilities[self.objectives[0]]), dimensions)
            extent = self._compute_extent([utilities[name] for name in self.objectives], directions)
            front_extent = self._compute_extent(list(self._points.T), directions).max(axis=1, keepdims=True)
            gain = extent * np.abs(extent) ** (dimensions - 1) - front_extent**dimensions
        else:
            gain = np.ones_like(next(iter(utilities.values())))
        for name in self.constraints:
            slack = self._goals[name].compute_slack(outcomes[name]) / self._ranges[name]
            gain = np.where(slack >= 0, gain, np.minimum(gain, 0) + slack)
        return gain

    def _compute_extent(self, utilities: list[FloatArray], directions: FloatArray) -> FloatArray:
        """The distance from the reference point, along each direction, that each point dominates."""
        lengths = (
            ((utility - self._minima[name]) / self._ranges[name] + REFERENCE_MARGIN) / component
            for name, utility, component in zip(self.objectives, utilities, directions, strict=True)
        )
        return reduce(np.minimum, lengths)

    def _compute_utilities(self, outcomes: Outcomes) -> Outcomes:
        return {name: goal.compute_utility(outcomes[name]) for name, goal in self._goals.items()}


def _compute_range(values: FloatArray) -> float:
    return float(np.ptp(values)) or 1.0 if len(values) else 1.0


def _sample_directions(size: int, dimensions: int) -> FloatArray:
    """Positive unit vectors of shape (dimensions, size, 1), independent of the outcome samples."""
    components = np.abs(np.random.default_rng(1).permuted(sample_normal_hypercube(size, dimensions), axis=1))
    return components / np.linalg.norm(components, axis=0)
