"""The best-so-far line of the history plots."""

from collections.abc import Sequence

import numpy as np

from fewfit._arrays import FloatArray
from fewfit.campaign.model import LearnerAdapter
from fewfit.tables.entries import MEASURED


def compute_incumbent_history(model: LearnerAdapter, target: str, ids: Sequence[str]) -> FloatArray:
    """Return, after each of `ids`, the estimated true value of the best feasible row among those so far.

    The current posterior ranks the rows, except unconfirmed outliers. Values are NaN before the
    first feasible row, and throughout unless `target` is the only objective and can be told from noise.
    """
    has_incumbent = model.config.objectives == [target] and model.can_predict and len(ids)
    if not has_incumbent or model.learner.assess_stopping().is_noise:
        return np.full(len(ids), np.nan)
    best = model.learner.best(len(ids))
    best = best[(best["status"] == MEASURED) & ~best["suspect"]]
    estimates = best[target if model.has_named_targets else "prediction"]
    ranks = estimates.index.get_indexer(list(ids)) % (len(estimates) + 1)  # an infeasible row ranks last
    return np.append(estimates, np.nan)[np.minimum.accumulate(ranks)]
