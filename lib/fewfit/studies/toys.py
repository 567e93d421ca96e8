"""Synthetic teaching problems, and a step-by-step trace of a strategy on a pool."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fewfit._arrays import FloatArray, IntArray
from fewfit.active.learner import ActiveLearner
from fewfit.active.registry import StrategyLike
from fewfit.active.surrogates.resolution import ModelLike
from fewfit.metrics import compute_error_rate, compute_rmse, estimate_pool_labels
from fewfit.preprocessing import Encoder, project_to_2d
from fewfit.studies.protocol import encode_labels


class Toy(NamedTuple):
    """A fully labelled pool."""

    X: ArrayLike
    y: ArrayLike
    description: str = ""  # describes the effect that the problem demonstrates
    start: tuple[int, ...] = ()  # the indices of the initially labelled rows
    model: str = "ridge"  # the model under which the effect occurs
    task: str = "regression"


def figure_one(slopes: tuple[float, float] = (3.0, 1.0)) -> Toy:
    """Equations 5 to 8: rows 0 and 1 are labelled; rows 2 and 3 are δ from row 0, one along each feature.

    Parameters
    ----------
    slopes : (float, float), default=(3.0, 1.0)
        The coefficient of each feature in y.
    """
    X = np.array([[1.0, 1.0], [3.0, 3.0], [1.6, 1.0], [1.0, 1.6]])
    return Toy(X, X @ slopes, start=(0, 1))


def _make_sensitive_feature(rng: np.random.Generator) -> Toy:
    X = rng.uniform(-1, 1, (170, 2))
    y = 5 * X[:, 0] + 0.5 * X[:, 1] + rng.normal(0, 0.1, len(X))
    return Toy(X, y, "y depends mostly on the horizontal feature, and GSy spaces its picks along it.")


def _make_outliers(rng: np.random.Generator) -> Toy:
    inliers = rng.uniform(-1.7, 1.7, (240, 2))
    angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, 6, endpoint=False)
    outliers = 4 * np.column_stack([np.cos(angles), np.sin(angles)])
    X = np.vstack([inliers, outliers])
    y = np.r_[inliers @ [2, 1], np.zeros(len(outliers))] + rng.normal(0, 0.2, len(X))
    return Toy(X, y, "Six remote rows do not follow the trend, and GSx goes straight for them.")


def _make_irrelevant_feature(rng: np.random.Generator) -> Toy:
    """Generate a cross-shaped pool, as from a one-factor-at-a-time design."""
    horizontal = np.column_stack([rng.uniform(-1, 1, 130), rng.normal(0, 0.03, 130)])
    vertical = np.column_stack([rng.normal(0, 0.02, 40), rng.uniform(-1, 1, 40)])
    X = np.vstack([horizontal, vertical])
    y = 3 * X[:, 0] + 0.5 * np.sin(6 * X[:, 0]) + rng.normal(0, 0.03, len(X))
    description = "y ignores the vertical feature, yet GSx spends about half of its picks along it."
    return Toy(X, y, description, model="auto")


def _make_curve(rng: np.random.Generator) -> Toy:
    x = np.sort(rng.uniform(-3, 3, 120))
    y = x + 1.5 * np.sin(1.5 * x) + rng.normal(0, 0.2, len(x))
    return Toy(x[:, None], y, "No choice of rows lets ridge follow the bend; the built-in model can.")


def _make_rare_class(rng: np.random.Generator) -> Toy:
    X = rng.uniform(-1, 1, (240, 2))
    y = np.where(X[:, 1] > 0.5 * np.sin(3 * X[:, 0]), "liquid", "gel")
    y = np.where(np.hypot(*(X - [0.9, -0.9]).T) < 0.45, "crystal", y)
    return Toy(X, y, "Two classes meet at a curve; a rare one is in a corner.", (), "auto", "classification")


CLASS_TOYS = {"rare class": _make_rare_class}
TOYS: dict[str, Callable[[np.random.Generator], Toy]] = {
    "sensitive feature": _make_sensitive_feature,
    "outliers": _make_outliers,
    "irrelevant feature": _make_irrelevant_feature,
    "curve": _make_curve,
}


def toy(name: str, seed: int = 0) -> Toy:
    """Generate a synthetic `Toy`.

    Parameters
    ----------
    name : str
        "sensitive feature", "outliers", "irrelevant feature", "curve", or "rare class" for classification.
    seed : int, default=0
        The random seed.
    """
    return (TOYS | CLASS_TOYS)[name](np.random.default_rng(seed))


class Walk:
    """The trace of one strategy on one problem. Steps are computed on demand and cached.

    Parameters
    ----------
    problem : Toy
        The pool and its labels.
    strategy, model
        As for `ActiveLearner`.
    seed : int, default=0
        The learner's `random_state`.

    Attributes
    ----------
    errors : {k: float}
        The pool's `metric` ("rmse" or "error_rate") with k labels, for the steps computed so far.
    classes : Index or None
        For classification, the labels into which `y` and the predictions are indices.
    places : array of shape (N, 1) or (N, 2)
        The plot coordinates of the rows. `is_projected` is True if they are principal components.
    K0 : int
        The number of labels before a strategy uses the model.
    """

    def __init__(
        self, problem: Toy, strategy: StrategyLike, model: ModelLike | None = None, seed: int = 0
    ) -> None:
        index = problem.X.index if isinstance(problem.X, pd.DataFrame) else None
        Z = Encoder().fit_transform(problem.X)
        self.y, self.classes = encode_labels(problem.X, problem.y, problem.task)
        self.metric = "rmse" if self.classes is None else "error_rate"
        self.ids = np.arange(len(Z)) if index is None else index.to_flat_index().to_numpy()
        self.learner = ActiveLearner(Z, strategy, model, scale=False, random_state=seed, task=problem.task)
        self.learner.tell(list(problem.start), self.y[list(problem.start)])
        self.places, self.is_projected = project_to_2d(Z)
        self.K0 = self.learner.pool.n_initial
        self.errors: dict[int, float] = {}
        self._states: dict[int, tuple[FloatArray, FloatArray]] = {}
        self._posteriors: dict[int, Any] = {}
        self._record_state()

    def _record_state(self) -> None:
        pool, predictions = self.learner.pool, np.full(len(self.y), np.nan)
        if k := len(pool.labelled):
            predictions = pool.predictions.copy()
            compute_error: Callable = compute_rmse if self.classes is None else compute_error_rate
            labels = np.where(np.isnan(pool.values), np.nan, self.y)
            self.errors[k] = compute_error(self.y, estimate_pool_labels(predictions, labels))
            self._posteriors[k] = pool.fits[0].posterior
        self._states[k] = self.learner.scores, predictions

    def label_row(self, row: int) -> None:
        """Label the row with index `row` next, overriding the strategy."""
        self.learner.tell(row, self.y[row])
        self._record_state()

    def picks(self, k: int) -> list[int]:
        """Return the row indices of the first queries, in query order.

        Parameters
        ----------
        k : int
            The number of queries.
        """
        for _ in self.learner.steps(self.y, k):
            self._record_state()
        return list(self.learner.pool.labelled[:k])

    def predict_grid(self, k: int, extent: Sequence[float], size: int = 50) -> IntArray:
        """Predict class indices at `k` labels, on a grid over `extent` (left, right, bottom, top)."""
        posterior, pool = self._posteriors[len(self.picks(k))], self.learner.pool
        centres = (np.linspace(low, high, 2 * size + 1)[1::2] for low, high in (extent[:2], extent[2:]))
        points = np.dstack(np.meshgrid(*centres)).reshape(-1, 2)[:, : self.places.shape[1]]
        codes = posterior.predict_mean(points @ np.linalg.lstsq(self.places, pool.X)[0])
        return pool.columns[0].target.decode(codes).astype(int).reshape(size, size)

    def at(self, k: int) -> pd.DataFrame:
        """Return the state of the pool at one step.

        Parameters
        ----------
        k : int
            The number of labelled rows.

        Returns
        -------
        DataFrame
            Per row: id, the plot coordinates `across` and `up` (the latter with two or more features), y,
            prediction, score, and `pick`, the 1-based query order (0 if unlabelled). For classification,
            `class` is the label.
        """
        queries = self.picks(max(k, min(self._states)))
        order = np.zeros(len(self.y), int)
        order[queries] = np.arange(1, len(queries) + 1)
        score, prediction = self._states[len(queries)]
        columns = {"id": self.ids} | dict(zip(["across", "up"], self.places.T, strict=False))
        columns |= {} if self.classes is None else {"class": self.classes[self.y.astype(int)].astype(str)}
        return pd.DataFrame(columns | {"y": self.y, "prediction": prediction, "score": score, "pick": order})


def error_curves(walks: Mapping[str, Walk], k: int) -> pd.DataFrame:
    """Return the learning curves of several traces, with the columns strategy, k and their `metric`.

    Parameters
    ----------
    walks : {str: Walk}
        The trace of each strategy, by name.
    k : int
        The final label count.
    """
    rows, metric = [], "rmse"
    for name, walk in walks.items():
        walk.picks(k)
        rows += [(name, label_count, error) for label_count, error in walk.errors.items() if label_count <= k]
        metric = walk.metric
    return pd.DataFrame(rows, columns=["strategy", "k", metric])
