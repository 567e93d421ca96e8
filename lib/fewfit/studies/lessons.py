"""Support for notebooks 05 and 08: simulated pools, and the library's versions of their formulas."""

import numpy as np
import pandas as pd

from fewfit._arrays import FloatArray
from fewfit._files import get_resource_directory
from fewfit.active.learner import ActiveLearner
from fewfit.active.pareto import ParetoFront
from fewfit.active.strategies.improvement import compute_expected_improvement
from fewfit.active.strategies.variance import VarianceReduction
from fewfit.gp import kernel
from fewfit.gp.exact import ExactPosterior, Sites
from fewfit.gp.hyperparameters import Prior
from fewfit.gp.predictive import IdentityWarp, JointPosterior, PredictiveDistribution
from fewfit.observations import Goal


def hills(seed: int) -> tuple[FloatArray, FloatArray]:
    """Simulate a pool with one feature, whose target has a local and a global maximum.

    Parameters
    ----------
    seed : int
        Seeds the noise and a small shift of the maxima.

    Returns
    -------
    x, y : arrays of shape (101,)
    """
    rng, x = np.random.default_rng(seed), np.linspace(0, 10, 101)
    return x, np.sin(1.1 * (x + rng.uniform(-0.3, 0.3))) + 0.1 * x + rng.normal(0, 0.02, len(x))


def oven(seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Simulate a pool of samples that are cured in an oven.

    Parameters
    ----------
    seed : int
        Seeds the features and the noise.

    Returns
    -------
    X : DataFrame with the columns temperature and minutes
    strength : Series
    """
    rng = np.random.default_rng(seed)
    heat, time = rng.uniform(0, 1, (2, 400))
    strength = 30 + 20 * heat + 12 * np.sin(5 * time) + 8 * np.sin(6 * heat) * time + rng.normal(0, 1, 400)
    X = pd.DataFrame({"temperature": 100 + 100 * heat, "minutes": 10 + 50 * time})
    return X, pd.Series(strength, name="strength")


def package_process(
    x: FloatArray, known: list[int], y: FloatArray, length: float, noise: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fit the library's Gaussian process with a single kernel term and fixed hyperparameters.

    Parameters
    ----------
    x : array of shape (N,)
        The feature.
    known : list of int
        The indices of the measured rows.
    y : array of shape (N,)
        The target.
    length, noise : float
        The kernel's length scale, and the noise variance.

    Returns
    -------
    mean, variance, score : arrays of shape (N,)
        The posterior mean and variance, and the integrated variance reduction.
    """
    theta = np.zeros(Prior(1).size)
    theta[[kernel.JOINT, kernel.JOINT_RATE, kernel.NOISE, kernel.SHARED]] = 1, length**-2, noise, 1
    rows, measured = x[None].astype(np.float32), x[None, known].astype(np.float32)
    posterior = ExactPosterior(measured, y[known], theta, Sites(np.zeros(len(known), int)))
    joint = JointPosterior(
        posterior.predict_variance(rows),
        noise,
        added=np.full((1, len(x)), np.sqrt(kernel.LEVEL)),
        removed=posterior.compute_whitened_covariance(rows),
        kernel=lambda row_slice: kernel.compute_covariance(rows, rows, theta)[row_slice],
    )
    score = VarianceReduction(
        joint, np.ones(len(x)), reference_count=len(x), rows_per_reference=1
    ).compute_gains()
    return posterior.predict_mean(rows), joint.variance, score


def package_improvement(mean: FloatArray, std: FloatArray, best: float) -> FloatArray:
    """Return each row's expected improvement, as the strategy estimates it from samples.

    Parameters
    ----------
    mean, std : arrays of shape (N,)
        The parameters of each row's normal distribution.
    best : float
        The highest observed value.
    """
    front = ParetoFront({"y": Goal.parse("max")}, {"y": np.array([best])})
    return compute_expected_improvement({"y": PredictiveDistribution(mean, std, IdentityWarp())}, front)


def line_view(x: FloatArray, y: FloatArray, learner: ActiveLearner) -> pd.DataFrame:
    """Tabulate a learner's predictions for a pool with one feature, for `plots.lessons.bands`.

    Parameters
    ----------
    x, y : arrays of shape (N,)
        The feature and the true target.
    learner : ActiveLearner
        A learner whose pool is `x`.

    Returns
    -------
    DataFrame with the columns x, y, measured, prediction, low and high.
    """
    low, high = learner.predict_interval(x[:, None])
    view = pd.DataFrame({"x": x, "y": y, "prediction": learner.predict(x[:, None]), "low": low, "high": high})
    return view.assign(measured=view.index.isin(learner.labelled))


def best_so_far(curves: pd.DataFrame, y: pd.Series, goal: str) -> pd.DataFrame:
    """Convert regret to the best target value that each run has observed.

    Parameters
    ----------
    curves : DataFrame from `compare`
        The curves of one data set, with `pool_share=1`.
    y : Series
        That data set's target.
    goal : "max" or "min"
        The goal that was passed to `compare`.

    Returns
    -------
    DataFrame
        `curves` with the further column `best`.
    """
    if goal not in ("max", "min"):
        raise ValueError(f'goal must be "max" or "min"; got {goal!r}.')
    optimum, worst = (y.max(), y.min()) if goal == "max" else (y.min(), y.max())
    scale = (optimum - y.median()) or (optimum - worst)  # as in `optimization.compute_progress`
    return curves.assign(best=optimum - scale * curves["regret"])


def published_arylation() -> pd.DataFrame:
    """Load the mean `best` yield after `k` experiments, by `who` (Shields and others 2021)."""
    return pd.read_csv(get_resource_directory("data") / "published" / "direct_arylation.csv")
