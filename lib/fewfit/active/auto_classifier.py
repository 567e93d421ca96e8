"""The default classifier as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from fewfit._arrays import FloatArray
from fewfit.active.class_ensemble import ClassEnsemble, RankTransform
from fewfit.gp.regressor import TableEstimator
from fewfit.preprocessing import TableLike


class AutoClassifier(ClassifierMixin, TableEstimator):
    """The default model of `task="classification"`, for up to a few thousand rows.

    It has no parameters, and its probabilities are calibrated. Categorical columns and missing feature values
    are supported.

    Attributes
    ----------
    classes_ : array
        The sorted labels, which are the columns of `predict_proba`.
    """

    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        """Fit the ensemble of three models, and calibrate its probabilities.

        Parameters
        ----------
        X : DataFrame or array of shape (k, d)
            Training features.
        y : array of shape (k,)
            Class labels.
        """
        check_classification_targets(labels := validate_data(self, y=y))
        Z = self._fit_encoder(X, labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        self.ensemble_ = ClassEnsemble(RankTransform(Z), Z, codes)
        return self

    def predict_proba(self, X: TableLike) -> FloatArray:
        """Return the probability of each class for each row of `X`, which has the columns passed to `fit`."""
        Z = self._encode_features(X)
        return self.ensemble_.predict_proba(Z)

    def predict(self, X: TableLike) -> np.ndarray:
        """Return the most probable class of each row of `X`, which has the columns passed to `fit`."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]
