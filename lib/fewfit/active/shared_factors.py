"""Batches whose rows share the level of some factors."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from fewfit._arrays import BoolArray, FloatArray
from fewfit._validation import make_unknown_value_error
from fewfit.active.pool import Pool
from fewfit.preprocessing import Encoder


def resolve_shared_columns(encoder: Encoder, shared: Hashable | Iterable[Hashable] | None) -> list[int]:
    """The indices of the encoded columns that derive from the `shared` columns of X."""
    names: Any = () if shared is None else shared if pd.api.types.is_list_like(shared) else [shared]
    columns = []
    for name in names:
        if name not in encoder.sources:
            raise make_unknown_value_error("shared factor", name, map(str, dict.fromkeys(encoder.sources)))
        columns += encoder.get_column_indices(name)
    return columns


def select_shared_level(pool: Pool, columns: list[int], scores: FloatArray, n: int) -> tuple[BoolArray, int]:
    """The mask of the level whose `n` best rows score highest, and `n` capped at the largest level's size."""
    rows = np.flatnonzero(pool.targets.filter_feasible(pool.available))
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    groups = pd.DataFrame(pool.X[np.ix_(rows, columns)]).groupby(list(range(len(columns))), sort=False)
    levels, ranks = groups.ngroup().to_numpy(), groups.cumcount().to_numpy()
    sizes = np.bincount(levels)
    n = min(n, int(sizes.max()))
    totals = np.bincount(levels[ranks < n], scores[rows[ranks < n]])
    full_levels = np.flatnonzero(sizes >= n)
    mask = np.zeros(len(pool.X), bool)
    mask[rows[levels == full_levels[totals[full_levels].argmax()]]] = True
    return mask, n
