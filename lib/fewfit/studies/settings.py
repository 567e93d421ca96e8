"""The settings of `compare` that define a run, and the columns that record them in its curves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd

from fewfit._validation import make_unknown_value_error, validate_integer
from fewfit.active import registry
from fewfit.active.registry import PAPER_STRATEGIES, STRATEGIES, StrategyLike, resolve_strategy
from fewfit.data.datasets import CLASS_DATASETS, is_unmodified_dataset

type Evaluation = Literal["pool", "holdout"]
type InitialSet = Literal["default", "random", "gsx", "own"]

POOL_SHARE = 0.8
DEFAULT_STRATEGIES = {"regression": PAPER_STRATEGIES, "classification": ("random", "margin", "igs", "auto")}
STRATEGIES_BY_TASK = {"regression": STRATEGIES, "classification": registry.CLASSIFICATION_STRATEGIES}
BUILT_IN_STRATEGIES = tuple(dict.fromkeys([*STRATEGIES[:-1], *registry.CLASSIFICATION_STRATEGIES]))


@dataclass(frozen=True)
class RunSettings:
    """The settings that all strategies of a comparison share. `compare` describes each."""

    initial: InitialSet = "default"
    n_initial: int | None = None
    evaluate: Evaluation = "pool"
    batch: int = 1
    label_noise: float = 0.0
    budget: int | None = None
    pool_share: float = POOL_SHARE

    def __post_init__(self) -> None:
        if self.initial not in get_args(InitialSet.__value__):
            raise make_unknown_value_error("initial set", self.initial, get_args(InitialSet.__value__))
        if self.evaluate not in get_args(Evaluation.__value__):
            raise make_unknown_value_error("evaluation", self.evaluate, get_args(Evaluation.__value__))
        if not (isinstance(self.label_noise, Real) and 0 <= self.label_noise < math.inf):
            raise ValueError(f"label_noise must be a finite number >= 0; got {self.label_noise!r}.")
        if not (isinstance(self.pool_share, Real) and 0 < self.pool_share <= 1):
            raise ValueError(f"pool_share must be in (0, 1]; got {self.pool_share!r}.")
        # NumPy scalars are converted, because the settings are saved as JSON.
        for name in ("n_initial", "batch", "budget"):
            if name == "batch" or getattr(self, name) is not None:
                object.__setattr__(self, name, validate_integer(name, getattr(self, name), 1))
        for name in ("label_noise", "pool_share"):
            object.__setattr__(self, name, float(getattr(self, name)))

    def resolve_initial_set(self, strategy: StrategyLike) -> Self:
        """Replace `initial="default"` with "own" for a built-in strategy, and with "random" for any other."""
        if self.initial != "default":
            return self
        types = {type(resolve_strategy(name)) for name in BUILT_IN_STRATEGIES}
        return replace(self, initial="own" if type(resolve_strategy(strategy)) in types else "random")


def resolve_task(task: str | None, data: Mapping[str, tuple[Any, Any]]) -> str:
    """Validate `task`. By default it is "classification" if the labels of `data` are known to be classes."""
    names = [name for name, (X, y) in data.items() if _has_classes(name, X, y)]
    if task is None and 0 < len(names) < len(data):
        raise ValueError(f"Only the data sets {names} have class labels. Pass task, or compare them apart.")
    if (task := task or ("classification" if names else "regression")) not in STRATEGIES_BY_TASK:
        raise make_unknown_value_error("task", task, STRATEGIES_BY_TASK)
    return task


def _has_classes(name: str, X: object, y: Any) -> bool:
    labels = (y if isinstance(y, pd.Series) else pd.Series(np.ravel(y))).dropna()
    is_text = len(labels) > 0 and pd.to_numeric(labels, errors="coerce").isna().all()
    is_built_in = name in CLASS_DATASETS and is_unmodified_dataset(name, X, y)
    return bool(is_text or is_built_in or labels.dtype.name in ("category", "bool", "boolean"))


def insert_setting_columns(curves: pd.DataFrame, settings: Mapping[str, object]) -> None:
    """Insert a constant column per setting before `run`, where no summary mistakes it for a metric."""
    for name, value in settings.items():
        dtype = None
        if value is None or type(value) is int:
            dtype = "Int64" if (value or 0) < 2**63 else "str"  # a seed can have 128 bits
        curves.insert(list(curves).index("run"), name, pd.Series(value, curves.index, dtype))
