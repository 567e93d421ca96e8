"""The state after each round of classic AdaBoost, the paper's vote and the default algorithm, for plots."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.datasets import make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from fewfit._arrays import FloatArray, IntArray
from fewfit.boosting.classifier import ConcurrentAdaBoostClassifier
from fewfit.plots.boosting import BoostingRound
from fewfit.preprocessing import Encoder, project_to_2d

CLASSIC, VOTE, NEWTON = "classic AdaBoost", "the paper's vote", "our default, on stumps"
GRID_SIZE = 90  # cells along each axis


def moons(seed: int = 0) -> tuple[FloatArray, IntArray]:
    """Generate (X, y) for two interleaved half circles.

    Parameters
    ----------
    seed : int, default=0
        The random seed.
    """
    return make_moons(600, noise=0.25, random_state=seed)


def generate_rings(seed: int = 0) -> tuple[FloatArray, IntArray]:
    """Generate (X, y) for two concentric circles."""
    return make_circles(600, noise=0.12, factor=0.5, random_state=seed)


def generate_ten_faults(seed: int = 0) -> tuple[FloatArray, IntArray]:
    """Generate (X, y) with y = 1 if any of ten features is high. A stump detects one, and is outvoted."""
    X, y = np.random.default_rng(seed).normal(0, 0.15, (4000, 10)), np.arange(4000) % 2
    X[np.flatnonzero(y), np.arange(y.sum()) % 10] += 1
    return X, y


class Replay:
    """Fits the three algorithms to half of the rows, and tests them on the other half.

    Parameters
    ----------
    X, y : array or DataFrame
        At least two features, and labels of two classes.
    p : int, default=7
        The number of weak learners in a round, for the vote and the default algorithm.
    s : float, default=0.05
        The size of the vote's resamples, as a fraction of the rows.
    rounds, seed : int
        The number of rounds, and the random seed.

    Attributes
    ----------
    models : dict
        The fitted classifiers, by algorithm.
    errors : DataFrame
        The test error of each variant after each round.
    is_projected : bool
        Whether rows are plotted at two principal components. The models use every feature.
    """

    def __init__(
        self, X: ArrayLike, y: ArrayLike, p: int = 7, s: float = 0.05, rounds: int = 30, seed: int = 0
    ) -> None:
        Z = Encoder().fit_transform(X)
        labels, self.classes = pd.factorize(np.ravel(y), sort=True)
        if Z.shape[1] < 2 or set(labels) != {0, 1}:
            raise ValueError("X must have at least two features, and y exactly two classes.")
        xy, self.is_projected = project_to_2d(Z)
        train, test = train_test_split(np.arange(len(Z)), test_size=0.5, stratify=labels, random_state=seed)
        self.X, self.y = Z[train], labels[train]
        ids = X.index.to_flat_index()[train] if isinstance(X, pd.DataFrame) else train
        self._points = {"id": ids, "across": xy[train, 0], "up": xy[train, 1], "label": self.y}
        (left, bottom), (right, top) = xy.min(axis=0) - 0.2, xy.max(axis=0) + 0.2
        self.extent = float(left), float(right), float(bottom), float(top)
        centers = (np.arange(GRID_SIZE) + 0.5) / GRID_SIZE
        grid = np.dstack(np.meshgrid(left + centers * (right - left), bottom + centers * (top - bottom)))
        self._rows_and_grid = self.X if self.is_projected else np.vstack([self.X, grid.reshape(-1, 2)])
        self._scores: dict[str, list[FloatArray]] = {}  # staged decision functions on _rows_and_grid

        self.models = {
            CLASSIC: ConcurrentAdaBoostClassifier(rounds, 1, 1.0, "discrete"),
            VOTE: ConcurrentAdaBoostClassifier(rounds, p, s, "discrete"),
            NEWTON: ConcurrentAdaBoostClassifier(rounds, p),
        }
        errors = []
        for name, model in self.models.items():
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # `at` reports it
                model.set_params(max_depth=1, n_jobs=1, random_state=seed).fit(self.X, self.y)
            for t, scores in enumerate(model.staged_decision_function(Z[test]), 1):
                errors.append((name, t, np.mean((scores > 0) != labels[test])))
        self.errors = pd.DataFrame(errors, columns=["variant", "round", "error"])

    def _compute_weights(self, algorithm: str, t: int) -> FloatArray:
        """Return the distribution from which round t draws its rows."""
        if t == 1:
            return np.full(len(self.y), 1 / len(self.y))
        margins = (2 * self.y - 1) * self._scores[algorithm][t - 2][: len(self.y)]
        if algorithm == NEWTON:
            return expit(-margins) / expit(-margins).sum()  # the probability of the incorrect label
        return softmax(-margins / 2)  # D is proportional to exp(-y H(x)), and a margin is 2 y H(x)

    def at(self, t: int, algorithm: str = VOTE) -> BoostingRound:
        """Return the state of round `t`.

        Parameters
        ----------
        t : int
            The round's number, from 1. If boosting stopped earlier, its last round is returned.
        algorithm : str, default=VOTE
            `CLASSIC`, `VOTE` or `NEWTON`.
        """
        model, n = self.models[algorithm], len(self.y)
        if not model.n_estimators_:
            raise ValueError(f"With {algorithm}, the first round was no more accurate than random guessing.")
        if algorithm not in self._scores:
            self._scores[algorithm] = list(model.staged_decision_function(self._rows_and_grid))
        t = min(t, model.n_estimators_)
        members = model.member_outputs(self._rows_and_grid, t - 1)
        vote, ensemble = members.sum(axis=0) > 0, self._scores[algorithm][t - 1] > 0
        columns = {"weight": self._compute_weights(algorithm, t), "vote": vote[:n], "ensemble": ensemble[:n]}
        grid_predictions = (
            {}
            if self.is_projected
            else {"members": members[:, n:], "vote": vote[n:], "ensemble": ensemble[n:]}
        )
        return BoostingRound(
            points=pd.DataFrame(self._points | columns),
            classes=(str(self.classes[0]), str(self.classes[1])),
            grid_predictions={
                name: cells.reshape(*cells.shape[:-1], GRID_SIZE, -1)
                for name, cells in grid_predictions.items()
            },
            extent=self.extent,
            errors=self.errors,
            round=t,
            voting=algorithm != NEWTON,
            epsilon=float(model.estimator_errors_[t - 1]),
            alpha=float(model.estimator_weights_[t - 1]),
        )
