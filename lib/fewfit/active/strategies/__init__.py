"""Query strategies. Each defines a score, and the available row with the highest score is queried.

In a batch, a pending row is treated as if it were observed at its prediction. Scores built from distances or
from a posterior do that directly, and any other score uses `apply_distance_penalty`. Neither method depends
on the origin of y.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fewfit._arrays import FloatArray
from fewfit.active._kernels import select_argmax
from fewfit.active.pool import Pool

__all__ = ["Strategy", "TopK"]

type ScoreFunction = Callable[[Pool], ArrayLike]


class Strategy(ABC):
    """Queries the available row with the highest score, and the lowest position among ties.

    A subclass must implement `score`. GSx queries instead until it is `active`, and when all scores tie.

    Attributes
    ----------
    model : str
        The model that `model=None` selects with this strategy.
    passive : bool
        Whether the queries are independent of the labels, so that many can precede any measurement.
    nested : bool
        Whether the queries for a budget k are the first k for a larger budget. If not, `run` requests its
        whole budget as one batch, and `compare` draws a new design for each k.
    """

    model = "ridge"
    passive = False
    nested = True

    @abstractmethod
    def score(self, pool: Pool) -> FloatArray:
        """Return one score per row. The scores of unavailable rows are ignored.

        Parameters
        ----------
        pool : Pool
            The current state of the rows.
        """

    def active(self, pool: Pool) -> bool:
        """Return whether `score` can be called yet. By default that requires K0 labels.

        Parameters
        ----------
        pool : Pool
            The current state of the rows.
        """
        return pool.ready

    def select(self, pool: Pool, n: int) -> list[int]:
        """Return the argmax of `score`, or no row if all scores tie. Override it only for speed.

        Parameters
        ----------
        pool : Pool
            The current state of the rows.
        n : int
            The maximum number of rows to return. They become pending before the next call.
        """
        return select_argmax(self.score(pool), pool.available)


class CallableStrategy(Strategy):
    """Adapts a score function, and spreads its batches."""

    def __init__(self, function: ScoreFunction) -> None:
        self.function = function

    def score(self, pool: Pool) -> FloatArray:
        scores = self._call_function(pool)
        return apply_distance_penalty(_shift_to_nonnegative(scores, pool), pool) if pool.pending else scores

    def _call_function(self, pool: Pool) -> FloatArray:
        scores = np.array(self.function(pool), dtype=float)
        if scores.shape != pool.available.shape:
            raise ValueError(f"A strategy must score all {len(pool.X)} rows; got shape {scores.shape}.")
        if np.isnan(scores[pool.available]).any():
            raise ValueError("The strategy returned NaN as the score of an available row.")
        return scores


class TopK(CallableStrategy):
    """A strategy whose batch is the rows with the highest scores, from one call and without spreading.

    Parameters
    ----------
    function : callable
        Takes a `Pool` and returns one score per row.
    """

    def __init__(self, function: ScoreFunction) -> None:
        super().__init__(function)
        self.__name__ = getattr(function, "__name__", type(function).__name__) + "_top_k"

    def score(self, pool: Pool) -> FloatArray:
        return self._call_function(pool)

    def select(self, pool: Pool, n: int) -> list[int]:
        scores, remaining = self.score(pool), pool.available.copy()
        if not (rows := select_argmax(scores, remaining)):
            return []
        remaining[rows] = False
        candidates = np.flatnonzero(remaining)
        return rows + candidates[np.argsort(-scores[candidates], kind="stable")[: n - 1]].tolist()


def apply_distance_penalty(scores: FloatArray, pool: Pool) -> FloatArray:
    """Multiply non-negative scores by the distance to the nearest selected row, while any row is pending."""
    return scores * pool.distance if pool.pending else scores


def _shift_to_nonnegative(scores: FloatArray, pool: Pool) -> FloatArray:
    """Subtract the lowest finite score, and clip infinite scores."""
    finite = scores[pool.available & np.isfinite(scores)]
    minimum, maximum = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    return np.clip(scores - minimum, 0, 2 * (maximum - minimum) or 1)
