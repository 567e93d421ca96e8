"""Concurrent boosting with subsampling, as a scikit-learn regressor."""

from collections.abc import Iterator
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array

from fewfit._arrays import FloatArray
from fewfit._validation import RandomState, make_unknown_value_error
from fewfit.boosting._inputs import Features, validate_sample_weight
from fewfit.boosting.base import BaseBoosting
from fewfit.boosting.losses import Loss, PinballLoss, SquaredLoss

LOSSES = ["squared_error", "absolute_error", "quantile"]


class ConcurrentAdaBoostRegressor(RegressorMixin, BaseBoosting):
    """The default algorithm of `ConcurrentAdaBoostClassifier`, with a regression loss.

    It accepts the same inputs, and has the same attributes except `classes_`.

    Parameters
    ----------
    n_estimators, n_learners, subsample, max_depth, learning_rate, n_jobs, random_state, early_stopping
        As in `ConcurrentAdaBoostClassifier`.
    estimator : regressor, optional
        A scikit-learn regressor to use instead of the built-in trees.
    loss : {"squared_error", "absolute_error", "quantile"}, default="squared_error"
        Selects whether `predict` estimates the mean, the median or a quantile.
    quantile : float, optional
        The quantile in (0, 1). Required for `loss="quantile"`, and invalid otherwise.

    Examples
    --------
    >>> X = np.arange(200.0)[:, None]
    >>> model = ConcurrentAdaBoostRegressor(random_state=0).fit(X, 10 * (X[:, 0] >= 100))
    >>> abs(model.predict([[20], [180]])).round().tolist()
    [0.0, 10.0]
    """

    def __init__(
        self,
        n_estimators: int | None = None,
        n_learners: int = 7,
        subsample: float | str = "auto",
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        max_depth: int | str = "auto",
        learning_rate: float | None = None,
        estimator: BaseEstimator | None = None,
        n_jobs: int | None = -1,
        random_state: RandomState = None,
        early_stopping: bool | str = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.n_learners = n_learners
        self.subsample = subsample
        self.loss = loss
        self.quantile = quantile
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping

    def _encode_target(
        self, y: np.ndarray, sample_weight: ArrayLike | None, reset: bool
    ) -> tuple[FloatArray, FloatArray]:
        """Map the target into [-1, 1], where float32 suffices and the limits on a step do not bind."""
        y = check_array(y, ensure_2d=False, dtype=float, input_name="y" if reset else "y_val")
        weights = validate_sample_weight(sample_weight, np.ones(len(y)), reset)
        if reset:
            values = np.unique(y[weights > 0])
            self._center = values[len(values) // 2]
            self._scale = abs(values - self._center).max() or 1.0
        return (np.where(weights > 0, y - self._center, 0) / self._scale).astype(np.float32), weights

    def _create_loss(self) -> Loss:
        if self.loss not in LOSSES:
            raise make_unknown_value_error("loss", self.loss, LOSSES)
        if self.loss == "quantile":
            if not (isinstance(self.quantile, Real) and 0 < self.quantile < 1):
                raise ValueError(f"loss='quantile' requires quantile in (0, 1); got {self.quantile!r}.")
            return PinballLoss(float(self.quantile))
        if self.quantile is not None:
            raise ValueError(f"quantile requires loss='quantile'; got loss={self.loss!r}.")
        return SquaredLoss() if self.loss == "squared_error" else PinballLoss(0.5)

    def _decode_target(self, F: FloatArray) -> FloatArray:
        return self._center + self._scale * F

    def predict(self, X: Features) -> FloatArray:
        """Return each row's estimated mean, median or quantile, according to `loss`.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        """
        return self._predict(X, self._decode_target)

    def staged_predict(self, X: Features) -> Iterator[FloatArray]:
        """Yield `predict` after each round.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        """
        return map(self._decode_target, self._predict_stages(X))

    def staged_score(
        self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """Yield R² after each round.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        y, sample_weight : arrays of shape (n_rows,)
            The true targets, and optionally each row's weight in R².
        """
        return (r2_score(y, y_pred, sample_weight=sample_weight) for y_pred in self.staged_predict(X))
