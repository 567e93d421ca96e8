"""The Gaussian process surrogate as a scikit-learn regressor."""

from typing import Any, Self

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from fewfit._arrays import FloatArray
from fewfit.gp.process import GaussianProcess
from fewfit.observations import ObservationArray
from fewfit.preprocessing import Encoder, TableLike


class TableEstimator(BaseEstimator):
    """The base of the default models, which encode their own features."""

    surrogate_name = "auto"  # ActiveLearner substitutes its surrogate, to scale inputs by its whole pool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit_encoder(self, X: TableLike, y: ArrayLike) -> FloatArray:
        X = self._validate_features(X, reset=True)
        check_consistent_length(X, y)
        self.encoder_ = Encoder()
        return self.encoder_.fit_transform(X)

    def _encode_features(self, X: TableLike) -> FloatArray:
        check_is_fitted(self)
        return self.encoder_.transform(self._validate_features(X, reset=False))

    def _validate_features(self, X: TableLike, reset: bool) -> Any:
        is_frame = isinstance(X, pd.DataFrame)
        return validate_data(self, X, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan")


class AutoRegressor(RegressorMixin, TableEstimator):
    """The Gaussian process ensemble behind `strategy="auto"`, for up to a few thousand rows.

    It has no parameters. It infers feature relevances, length scales, the noise variance and an output warp,
    and averages over their posterior. Categorical columns and missing feature values are supported.

    Attributes
    ----------
    suspects_ : array of int
        Indices of the outliers in `y`, such as typos, which are excluded from the fit.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 3, 20)[:, None]
    >>> mean, std = AutoRegressor().fit(X, np.sin(X[:, 0])).predict([[1.5]], return_std=True)
    >>> bool(abs(mean[0] - np.sin(1.5)) < 2 * std[0] < 0.1)
    True
    """

    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        """Sample the hyperparameters and condition on the training data, excluding outliers.

        Parameters
        ----------
        X : DataFrame or array of shape (k, d)
            Training features.
        y : array of shape (k,)
            Target values.

        Returns
        -------
        self
        """
        targets = check_array(validate_data(self, y=y), ensure_2d=False, dtype=float, input_name="y")
        Z = self._fit_encoder(X, targets)
        self.process_ = GaussianProcess(Z).fit_posterior(Z, ObservationArray.from_values(targets))
        self.suspects_ = self.process_.outlier_indices
        return self

    def predict(self, X: TableLike, return_std: bool = False) -> FloatArray | tuple[FloatArray, FloatArray]:
        """Predict the mean of the target for each row.

        Parameters
        ----------
        X : DataFrame or array of shape (n, d)
            Features, with the columns passed to `fit`.
        return_std : bool, default=False
            Whether to also return the predictive standard deviation.

        Returns
        -------
        mean : array of shape (n,)
        std : array of shape (n,), only with `return_std`
            Standard deviation of a new observation, including noise.
        """
        Z = self._encode_features(X)
        mean = self.process_.predict_mean(Z)
        return (mean, self.process_.predict_std(Z)) if return_std else mean

    def predict_interval(self, X: TableLike, level: float = 0.9) -> tuple[FloatArray, FloatArray]:
        """Predict an equal-tailed interval for a new observation of each row.

        Parameters
        ----------
        X : DataFrame or array of shape (n, d)
            Features, with the columns passed to `fit`.
        level : float, default=0.9
            Coverage probability, between 0 and 1.

        Returns
        -------
        low, high : arrays of shape (n,)
        """
        Z = self._encode_features(X)
        return self.process_.predict_marginals(Z).compute_interval(level)
