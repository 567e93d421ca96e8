"""The performance measures of the greedy-sampling paper (sections 3.4 and 3.5), in plain NumPy.

After each query, a strategy is scored on the whole pool by RMSE and by the correlation coefficient (CC). The
scores form a learning curve. The area under it (AUC), divided by that of random sampling, ranks strategies.
"""

import numpy as np

from fewfit._arrays import FloatArray, IntArray


def estimate_pool_labels(predictions: FloatArray, labels: FloatArray) -> FloatArray:
    """Section 3.4: use the true label of a labelled sample, and the prediction where `labels` is NaN."""
    return np.where(np.isnan(labels), predictions, labels)


def compute_rmse(y: FloatArray, estimates: FloatArray) -> float:
    """Section 3.4: the root mean squared error of `estimates` against `y`. It is the primary measure."""
    return float(np.sqrt(np.mean((estimates - y) ** 2)))


def compute_cc(y: FloatArray, estimates: FloatArray) -> float:
    """Section 3.4: Pearson's correlation of `estimates` with `y`, defined as 0 if either is constant."""
    if np.ptp(y) == 0 or np.ptp(estimates) == 0:
        return 0.0
    covariance = np.mean((y - y.mean()) * (estimates - estimates.mean()))
    return float(covariance / (y.std() * estimates.std()))


def compute_error_rate(y: IntArray, predictions: IntArray) -> float:
    """For classes, which the paper leaves open: the fraction of samples whose predicted class is wrong."""
    return float(np.mean(predictions != y))


def compute_balanced_accuracy(y: IntArray, predictions: IntArray) -> float:
    """The mean over classes of the recall: the fraction of a class's samples that are predicted correctly."""
    return float(np.mean([np.mean(predictions[y == label] == label) for label in np.unique(y)]))


def compute_log_loss(y: IntArray, probabilities: FloatArray) -> float:
    """The mean of -ln p(true class). As in scikit-learn, p is at least the machine epsilon."""
    return float(np.mean(-np.log(probabilities[np.arange(len(y)), y].clip(np.finfo(float).eps))))


def compute_auc(curves: FloatArray) -> FloatArray:
    """Section 3.5: the area under each learning curve, whose last axis is the label count k.

    k grows in steps of 1, so the area is a sum. NaN marks a k outside the curve's range.
    """
    return np.nansum(curves, axis=-1)


def normalise_auc(auc: FloatArray, baseline_auc: FloatArray) -> FloatArray:
    """Figure 3: divide `auc` by `baseline_auc`, the AUC of random sampling, which becomes 1.

    A negative baseline (possible with R²) would reverse the order, so the ratio is then reflected about 1.
    """
    ratio = auc / baseline_auc
    return np.where(baseline_auc < 0, 2 - ratio, ratio)


def rank_strategies(auc: FloatArray, lower_is_better: bool = True) -> IntArray:
    """Table 2: rank the strategies on the last axis of `auc`. A rank is 1 + the number of better strategies.

    AUCs that are equal to 12 decimals share a rank, and NaN ranks last.
    """
    loss = np.nan_to_num(np.round(auc if lower_is_better else -auc, 12), nan=np.inf)
    is_better = loss[..., None, :] < loss[..., :, None]  # [..., i, j]: strategy j is better than strategy i
    return 1 + is_better.sum(axis=-1)


def compute_average_ranks(ranks: IntArray) -> IntArray:
    """Table 2, row "Average": rank the strategies (columns) by their mean rank over the data sets (rows)."""
    return rank_strategies(ranks.mean(axis=0))
