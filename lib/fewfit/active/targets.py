"""A learner's targets: which are modelled, which are columns of X, and their goals."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fewfit._arrays import BoolArray, FloatArray
from fewfit._validation import make_unknown_value_error
from fewfit.observations import (
    UNBOUNDED,
    Goal,
    GoalLike,
    ObservationArray,
    Range,
    TargetSpec,
    parse_observations,
    parse_range,
)
from fewfit.preprocessing import to_numeric

type GoalsByTarget = Mapping[Hashable, GoalLike]

TASKS = ("regression", "classification")
CLASS_GOAL = Goal.parse((None, 0))  # a goal's class has the code 0


@dataclass(frozen=True)
class Targets:
    """The modelled targets, the values of targets that are columns of X, and the goals of both."""

    modelled: list[TargetSpec]
    known: dict[Hashable, FloatArray]
    goals: dict[Hashable, Goal]

    @property
    def names(self) -> list[Hashable]:
        return [target.name for target in self.modelled]

    @property
    def is_named(self) -> bool:
        """Whether input and output are tables with a column per target, rather than vectors."""
        return self.modelled[0].name is not None

    @property
    def tasks(self) -> set[str]:
        return {TASKS[target.is_class] for target in self.modelled}

    def filter_feasible(self, mask: BoolArray) -> BoolArray:
        """Remove from `mask` the rows whose known values violate a constraint, unless no row would remain."""
        constraints = [name for name in self.known if self.goals[name].is_constraint]
        feasible = np.logical_and.reduce(
            [mask, *(self.goals[name].is_met(self.known[name]) for name in constraints)]
        )
        return feasible if feasible.any() else mask

    def parse_values(self, values: Any, feature_names: list[Any]) -> list[ObservationArray]:
        """Parse the values of each modelled target. Columns in `feature_names` are ignored."""
        if not self.is_named:
            return [parse_observations(values, self.modelled[0])]
        table = _to_frame(values, self.names)
        if not set(self.names) <= set(table.columns):
            for name in table.columns:
                if name not in self.names and name not in feature_names:
                    raise make_unknown_value_error("target", name, map(str, self.names))
        missing = np.full(len(table), np.nan)
        return [parse_observations(table.get(target.name, missing), target) for target in self.modelled]


def resolve_targets(
    table: pd.DataFrame | np.ndarray,
    goal: GoalLike | GoalsByTarget | None,
    targets: Iterable[Hashable] | None,
    bounds: Range | Mapping[Hashable, Range] | None,
    task: str | Mapping[Hashable, str] = "regression",
) -> Targets:
    """Validate and combine the `goal`, `targets`, `bounds` and `task` arguments of a learner."""
    names: list[Hashable] = (
        [targets] if isinstance(targets, str) else list(() if targets is None else targets)
    )
    if len(set(names)) < len(names):
        raise ValueError(f"targets contains {pd.Series(names).mode()[0]!r} twice.")
    for argument in (goal, task):
        names += [name for name in argument if name not in names] if isinstance(argument, Mapping) else []
    tasks = task if isinstance(task, Mapping) else dict.fromkeys(names or [None], task)
    if unknown := [value for value in tasks.values() if value not in TASKS]:
        raise make_unknown_value_error("task", unknown[0], TASKS)
    features = table.columns if isinstance(table, pd.DataFrame) else ()
    codes: dict = {name: {} for name in tasks if tasks[name] == "classification" and name not in features}
    goals = {}
    for name, value in _to_mapping(goal, names, "goal").items():
        goals[name] = CLASS_GOAL if name in codes else Goal.parse(value)
        if name in codes:
            if not pd.api.types.is_scalar(value) or value in ("max", "min"):
                raise ValueError(f"The goal of a class target must be one of its classes; got {value!r}.")
            codes[name][value] = 0
    ranges = {
        name: parse_range(ends, "bounds") for name, ends in _to_mapping(bounds, names, "bounds").items()
    }
    if codes.keys() & ranges.keys():
        raise ValueError(f"bounds applies only to numeric targets; got {bounds!r} with a class target.")

    known = {}
    if isinstance(table, pd.DataFrame):
        known = {name: _read_known_target(table[name], name in goals) for name in names if name in table}
    modelled = [
        TargetSpec(name, ranges.get(name, UNBOUNDED), goals.get(name), codes.get(name))
        for name in names or [None]
        if name not in known
    ]
    if not modelled:
        raise ValueError("Every target is a column of X, so none is left to measure. Remove them from X.")
    return Targets(modelled, known, goals)


def _to_mapping(argument: object, names: list[Hashable], parameter: str) -> Mapping:
    """Key an argument by target name."""
    if argument is None:
        return {}
    if not isinstance(argument, Mapping):
        if len(names) > 1:
            raise ValueError(f"With several targets, {parameter} is a dict by target name; got {argument!r}.")
        return {names[0] if names else None: argument}
    for name in argument:
        if not names:
            raise ValueError(f"{parameter} has the key {name!r}, which must also be listed in targets.")
        if name not in names:
            raise make_unknown_value_error("target", name, map(str, names))
    return argument


def _read_known_target(column: pd.Series, has_goal: bool) -> FloatArray:
    values = to_numeric(column)
    if values is None or np.isnan(values).any() or not has_goal:
        raise ValueError(
            f"The target {column.name!r} is also a column of X. That requires a goal for it and a number in "
            "every row, as for a cost. Remove a target that is to be measured from X."
        )
    return values


def _to_frame(values: Any, names: list[Hashable]) -> pd.DataFrame:
    """Convert a named Series, one row's mapping or an array to a table with a column per target."""
    if isinstance(values, pd.Series):
        values = values.to_frame() if values.name in names else values.to_dict()
    if isinstance(values, Mapping):
        return pd.DataFrame({name: np.array(cells, object, ndmin=1) for name, cells in values.items()})
    if isinstance(values, pd.DataFrame):
        return values
    cells = np.array(values, dtype=object, ndmin=2)
    cells = cells.T if len(names) == 1 and len(cells) == 1 else cells
    if cells.shape[1:] != (len(names),):
        raise ValueError(f"values must be a DataFrame with the columns {names}; got shape {cells.shape}.")
    return pd.DataFrame(cells, columns=names)
