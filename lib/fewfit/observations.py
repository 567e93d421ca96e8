"""Observations, targets and goals: the typed values that pass from a user's input to a surrogate."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
lazy import pandas as pd

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit._validation import make_unknown_value_error

type Bounds = tuple[float, float]
type Range = tuple[float | None, float | None]  # None is an open end
type GoalLike = str | float | Range | tuple[str | float, float | None, float | None]

UNBOUNDED: Bounds = (-np.inf, np.inf)
MAX_MAGNITUDE = 1e90
CENSORING_PREFIX = re.compile(r"\s*(?:(?P<left>[<≤])|[>≥])=?\s*")


class Censoring(IntEnum):
    """Where the true value lies relative to the recorded one: below (LEFT), at (NONE) or above (RIGHT)."""

    LEFT = -1
    NONE = 0
    RIGHT = 1

    @property
    def symbol(self) -> str:
        """The prefix of a value with this censoring: "<", "" or ">"."""
        return ("<", "", ">")[self + 1]


@dataclass(frozen=True)
class Observation:
    """One measurement of one target.

    Parameters
    ----------
    value : float or label
        The measured value, the censoring limit, or a class.
    censoring : Censoring, default=Censoring.NONE
        LEFT if the true value is below `value`, and RIGHT if it is above.
    """

    value: Any
    censoring: Censoring = Censoring.NONE


@dataclass(frozen=True)
class Goal:
    """The interval that a target should be in, or nearest to. Both ends are +inf for "max".

    A value outside `limits` is infeasible.
    """

    low: float
    high: float
    limits: Bounds = UNBOUNDED

    @classmethod
    def parse(cls, goal: GoalLike) -> Self:
        """Parse "max", "min", a number, (low, high), or (objective, low, high)."""
        if isinstance(goal, tuple | list) and len(goal) == 3 and isinstance(goal[0], str | Real):
            return replace(cls.parse(goal[0]), limits=parse_range(goal[1:], "The range after an objective"))
        if isinstance(goal, str):
            if goal not in ("max", "min"):
                raise make_unknown_value_error("goal", goal, ["max", "min"])
            return cls(np.inf, np.inf) if goal == "max" else cls(-np.inf, -np.inf)
        if isinstance(goal, Real):
            if isinstance(goal, bool) or not np.isfinite(float(goal)):
                raise ValueError(f"A numeric goal must be a finite number; got {goal!r}.")
            return cls(float(goal), float(goal))
        limits = parse_range(goal, "A range goal")
        return cls(*limits, limits)

    @property
    def is_objective(self) -> bool:
        return self.low == self.high

    @property
    def is_constraint(self) -> bool:
        return self.limits != UNBOUNDED or not self.is_objective

    @property
    def direction(self) -> int:
        """1 to maximise, -1 to minimise, and otherwise 0."""
        return 1 if self.low == np.inf else -1 if self.high == -np.inf else 0

    def compute_utility(self, y: FloatArray) -> FloatArray:
        """Higher is better. For an interval, the distance to the nearer end, which is negative outside."""
        return self.direction * y if self.direction else np.minimum(y - self.low, self.high - y)

    def compute_slack(self, y: FloatArray) -> FloatArray:
        """The distance to the nearer of `limits`, which is negative outside them."""
        return np.minimum(y - self.limits[0], self.limits[1] - y)

    def is_met(self, y: FloatArray) -> BoolArray:
        return (self.limits[0] <= y) & (y <= self.limits[1])


@dataclass(frozen=True)
class TargetSpec:
    """What is known of a target before it is observed. `name` is None for a single unnamed target.

    A class target has `codes`, which grows to map each parsed label to the value that stands for it.
    """

    name: Hashable = None
    bounds: Bounds = UNBOUNDED
    goal: Goal | None = None
    codes: dict[Hashable, int] | None = field(default=None, compare=False)

    @property
    def is_class(self) -> bool:
        return self.codes is not None

    def decode(self, values: FloatArray) -> np.ndarray:
        """Convert the codes of a class target to its labels. Numbers and NaN are unchanged."""
        return (
            values if self.codes is None else pd.Series(list(self.codes)).reindex(values).to_numpy(copy=True)
        )

    def sort_codes(self, values: FloatArray) -> FloatArray:
        """The distinct `values` in the order of their labels, or of their text if the types are mixed."""
        codes, labels = np.unique(values), list(self.codes or range(2))
        with suppress(TypeError):
            return np.array(sorted(codes, key=lambda code: labels[int(code)]))  # type: ignore[arg-type,return-value]
        return np.array(sorted(codes, key=lambda code: repr(labels[int(code)])))

    @property
    def direction(self) -> int:
        """1 if the target is maximised, -1 if it is minimised, and otherwise 0."""
        return self.goal.direction if self.goal else 0

    @property
    def description(self) -> str:
        """The target as an error message refers to it."""
        return "the target" if self.name is None else f"the target {self.name!r}"

    def is_out_of_bounds(self, values: FloatArray) -> BoolArray:
        return (values < self.bounds[0]) | (values > self.bounds[1])


class ObservationArray(NamedTuple):
    """The observations of one target, as a surrogate receives them.

    Attributes
    ----------
    values : array of shape (k,)
        The measured values and censoring limits.
    censoring : array of shape (k,)
        The `Censoring` of each value, as an integer.
    target : TargetSpec
        The target's name, bounds and goal.
    """

    values: FloatArray
    censoring: IntArray
    target: TargetSpec = TargetSpec()

    @classmethod
    def from_values(cls, values: FloatArray) -> Self:
        """Create uncensored observations."""
        return cls(values, np.zeros(len(values), np.int8))

    def select(self, indices: IntArray | BoolArray | slice) -> Self:
        return self._replace(values=self.values[indices], censoring=self.censoring[indices])


def split_censoring(text: str) -> tuple[Censoring, str]:
    """Split text such as "<1", "≤1" or ">=2" into its censoring and the unparsed remainder."""
    if (prefix := CENSORING_PREFIX.match(text)) is None:
        return Censoring.NONE, text
    return Censoring.LEFT if prefix["left"] else Censoring.RIGHT, text[prefix.end() :]


def parse_range(ends: object, parameter: str) -> Bounds:
    """Convert (low, high) to floats, with infinity for an open end."""
    if isinstance(ends, Sequence | np.ndarray) and len(ends) == 2:
        low, high = (default if end is None else end for end, default in zip(ends, UNBOUNDED, strict=True))
        if isinstance(low, Real) and isinstance(high, Real) and low < high:
            return float(low), float(high)
    raise ValueError(
        f"{parameter} must be (low, high), with low below high and None for an open end; got {ends!r}."
    )


def to_float_vector(values: Any) -> FloatArray:
    """Convert one target's values to a 1-D float array, with NaN for missing values."""
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.to_numpy(float, na_value=np.nan)
        numbers = np.array(values, dtype=float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Target values must be numbers: {error}") from error
    if numbers.size != len(numbers):
        raise ValueError(f"Target values must have one value per row; got shape {numbers.shape}.")
    if (is_too_large := np.abs(numbers) > MAX_MAGNITUDE).any():
        raise ValueError(
            f"Target values must be finite and below {MAX_MAGNITUDE:g}; got {numbers[is_too_large][0]}."
        )
    return numbers.reshape(-1)


def parse_observations(values: Any, target: TargetSpec) -> ObservationArray:
    """Parse numbers, `Observation` objects and text such as "<1", or classes. A missing value becomes NaN."""
    if (codes := target.codes) is not None:
        is_array = isinstance(values, np.ndarray | pd.DataFrame)
        indices, labels = pd.factorize(pd.Series(np.ravel(values) if is_array else values, dtype=object))
        classes = (label.value if isinstance(label, Observation) else label for label in labels)
        values = np.array([*(codes.setdefault(label, len(codes)) for label in classes), np.nan])[indices]
    if np.asarray(values).dtype.kind not in "OU":
        numbers = to_float_vector(values)
        return ObservationArray(numbers, np.zeros(len(numbers), np.int8), target)
    cells = np.array(values, dtype=object, ndmin=1)
    cells[pd.isna(cells)] = np.nan
    censoring = np.zeros(cells.size, np.int8)
    for index, cell in enumerate(cells.flat):
        if isinstance(cell, str):
            censoring[index], cells.flat[index] = split_censoring(cell)
        elif isinstance(cell, Observation):
            censoring[index], cells.flat[index] = cell.censoring, cell.value
    return ObservationArray(to_float_vector(cells), censoring, target)
