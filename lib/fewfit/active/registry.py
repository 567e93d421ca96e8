"""Strategies by name."""

from collections.abc import Set
from typing import Any

from fewfit._validation import make_unknown_value_error
from fewfit.active.strategies import CallableStrategy, ScoreFunction, Strategy
from fewfit.active.strategies.clustering import IRDM, LCMD, RDiGS
from fewfit.active.strategies.committee import EMCM, QBC, Random
from fewfit.active.strategies.greedy import IGS, FeatureWeightedIGS, GSx, GSy
from fewfit.active.strategies.improvement import ExpectedImprovement
from fewfit.active.strategies.linear import BAIT
from fewfit.active.strategies.uncertainty import Entropy, Margin, UncertaintyCoverage
from fewfit.active.strategies.variance import IntegratedVarianceReduction
lazy from fewfit.active.strategies.activeml import ActiveMLStrategy

type StrategyLike = str | Strategy | ScoreFunction | type[Any]

_PAPER = {"random": Random, "qbc": QBC, "emcm": EMCM, "gsx": GSx, "gsy": GSy, "igs": IGS}
_BUILT_IN: dict[str, type[Any]] = _PAPER | {
    "rd_igs": RDiGS,
    "lcmd": LCMD,
    "irdm": IRDM,
    "fw_igs": FeatureWeightedIGS,
    "bait": BAIT,
    "auto": IntegratedVarianceReduction,
}
_CLASSIFICATION_ONLY = {"margin": Margin, "entropy": Entropy}

PAPER_STRATEGIES = tuple(_PAPER)
STRATEGIES = tuple(_BUILT_IN)
CLASSIFICATION_STRATEGIES = (
    "random",
    "qbc",
    "gsx",
    "gsy",
    "igs",
    "margin",
    "entropy",
    "lcmd",
    "irdm",
    "auto",
)


def resolve_strategy(
    strategy: StrategyLike, has_goal: bool = False, tasks: Set[str] = frozenset()
) -> Strategy:
    """Create a Strategy from a name, a function, a class or a scikit-activeml strategy, for all `tasks`."""
    types = _BUILT_IN | _CLASSIFICATION_ONLY
    if has_goal or tasks == {"classification"}:
        types["auto"] = ExpectedImprovement if has_goal else UncertaintyCoverage
    if isinstance(strategy, str):
        if strategy.lower() not in types:
            raise make_unknown_value_error("strategy", strategy, types)
        strategy = types[strategy.lower()]
    instance: Any = strategy() if isinstance(strategy, type) else strategy
    for task in tasks:
        names = STRATEGIES if task == "regression" else CLASSIFICATION_STRATEGIES
        if refused := [name for name in types if name not in names and type(instance) is types[name]]:
            raise ValueError(
                f"The strategy {refused[0]!r} does not support {task}. Use one of {', '.join(names)}."
            )
    if isinstance(instance, Strategy):
        return instance
    if any(base.__module__.startswith("skactiveml.") for base in type(instance).__mro__):
        return ActiveMLStrategy(instance)
    if callable(instance):
        return CallableStrategy(instance)
    raise TypeError(f"strategy must be a name, a Strategy or a score function; got {strategy!r}.")


def get_strategy_name(strategy: StrategyLike) -> str:
    if isinstance(strategy, str):
        return strategy.lower()
    return getattr(strategy, "__name__", type(strategy).__name__)
