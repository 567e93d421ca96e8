"""Diagnostics of a posterior: error estimates and cross-validation."""

from typing import Any

import numpy as np

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import limit_blas_threads
from fewfit.active.pool import FittedTarget, Pool
from fewfit.active.strategies.variance import VarianceReduction, compute_squared_slopes
from fewfit.active.surrogates import Inputs, Posterior, PredictiveDistribution
from fewfit.active.surrogates.classifier import ClassPosterior

ERROR_SAMPLE_SIZE, FORECAST_SAMPLE_SIZE, FORECAST_REFERENCE_COUNT = 5_000, 512, 256  # unmeasured rows
FORECAST_DAMPING = 0.75  # on real tables, the error falls more slowly than a Gaussian process predicts
MAX_SIMULATED_QUERIES = 128  # the effect of further queries is extrapolated


def summarize_marginals(
    posterior: Posterior, marginals: PredictiveDistribution, level: float
) -> dict[str, FloatArray]:
    """The point predictions and the ends of the central interval with probability `level`."""
    low, high = marginals.compute_interval(level)
    return {"prediction": posterior.compute_mean(marginals), "low": low, "high": high}


def cross_validate(fit: FittedTarget, level: float) -> dict[str, Any]:
    """Columns with each observed value, its leave-one-out prediction and its outlier flag."""
    posterior, values, target = fit.posterior, fit.observations.values, fit.column.target
    if target.is_class:
        labels = target.decode(posterior.codes[posterior.predict_out_of_fold().argmax(axis=1)])
        summary: dict = {"prediction": labels, "low": np.nan, "high": np.nan}
    else:
        summary = summarize_marginals(posterior, posterior.predict_leave_one_out(), level)
    is_outlier = np.isin(np.arange(len(values)), posterior.outlier_indices)
    return {"measured": target.decode(values), **summary, "suspect": is_outlier}


def compute_rmse(posterior: Posterior, X: Inputs, weights: FloatArray) -> float:
    """The root of the weighted mean predictive variance."""
    return float(np.sqrt(np.average(posterior.predict_std(X) ** 2, weights=weights)))


@limit_blas_threads()
def compute_mse_ratio(
    posterior: Posterior, X: Inputs, weights: FloatArray, label_count: int, query_count: float
) -> float:
    """The fraction of the MSE that remains after `query_count` queries. After infinitely many, the noise."""
    marginals, joint = posterior.predict_joint(X)
    weights = weights * compute_squared_slopes(marginals)
    before = after = np.average(joint.variance, weights=weights)

    # A Gaussian's variance does not depend on the observed values, so the queries can be simulated.
    simulated_count = int(min(query_count, MAX_SIMULATED_QUERIES, len(X) - 1)) if query_count < np.inf else 0
    reference_count, remaining = min(FORECAST_REFERENCE_COUNT, len(X)), np.ones(len(X), bool)
    reduction = VarianceReduction(joint, weights, reference_count, len(X) / reference_count)
    for _ in range(simulated_count):
        index = int(np.where(remaining, reduction.compute_gains(), -1).argmax())
        reduction.condition_on(index)
        remaining[index] = False
        after = min(after, np.average(joint.variance[remaining], weights=weights[remaining]))
    after *= np.sqrt((label_count + simulated_count) / (label_count + query_count))
    damped = before ** (1 - FORECAST_DAMPING) * after**FORECAST_DAMPING
    return float((damped + joint.noise) / (before + joint.noise))


def estimate_pool_error(pool: Pool, fit: FittedTarget, query_count: float = 0) -> float:
    """The RMSE or error rate on the unmeasured rows after `query_count` more queries, or NaN if unknown."""
    fit.require_observations()
    rows, X, weights = _sample_unmeasured_rows(pool, ERROR_SAMPLE_SIZE)
    if not len(X) or not fit.has_variance or (query_count and isinstance(fit.posterior, ClassPosterior)):
        return np.nan
    if fit.column.target.is_class:  # the default classifier judges any other, which may be uncalibrated
        judge: Any = fit.acquisition_posterior
        is_wrong = fit.posterior.predict_mean(X)[:, None] != judge.codes
        return float(np.average((judge.predict_proba(pool.X[rows]) * is_wrong).sum(axis=1), weights=weights))
    rmse = compute_rmse(fit.posterior, X, weights)
    if query_count and 0 < rmse < np.inf:
        _, X, weights = _sample_unmeasured_rows(pool, FORECAST_SAMPLE_SIZE)
        rmse *= compute_mse_ratio(fit.posterior, X, weights / fit.scale**2, len(fit.rows), query_count) ** 0.5
    return rmse


def _sample_unmeasured_rows(pool: Pool, size: int) -> tuple[IntArray, Inputs, FloatArray]:
    """Return rows, inputs and weights. A weight includes the success probability: a failure has no error."""
    rows, weights = pool.sampler.sample_rows(pool.unmeasured, size)
    success_probability = 1 - pool.failure_model.predict_probability(pool.X[rows])
    return rows, pool.inputs.take(rows, axis=0), weights * (success_probability + 1e-9)
