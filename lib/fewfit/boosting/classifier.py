"""Concurrent AdaBoost with subsampling, as a scikit-learn classifier."""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from fewfit._arrays import FloatArray, IntArray
from fewfit._validation import RandomState
from fewfit.boosting._ensemble import Booster
from fewfit.boosting._inputs import Features, TrainingData, validate_sample_weight
from fewfit.boosting._weak_learners import Trainer
from fewfit.boosting.base import BaseBoosting
from fewfit.boosting.discrete import DiscreteBooster
from fewfit.boosting.losses import ExponentialLoss, LogisticLoss

MAX_CLASSES = 256


class ConcurrentAdaBoostClassifier(ClassifierMixin, BaseBoosting):
    """Boosting with several weak learners a round, each trained on a small weight-proportional resample.

    It accepts arrays, DataFrames with categorical columns, NaN, and sparse matrices, which stay sparse. By
    default it selects the tree depth and the number of rounds on a validation split.

    Parameters
    ----------
    n_estimators : int, optional
        The number of rounds, or the maximum if `early_stopping=True`. Without early stopping, the default is
        50 for "discrete"; for "real", 100 with stumps (60 up to 10,000 rows) and 30 otherwise.
    n_learners : int, default=7
        p, the number of weak learners (members) in a round.
    subsample : float or "auto", default="auto"
        s, each resample's size as a fraction of the rows. With "auto", the size is proportional to the
        square root of the row count, and grows over the rounds.
    algorithm : {"real", "discrete"}, default="real"
        "discrete" is the paper's: the members vote, and the vote is one AdaBoost step. "real" gives
        members real-valued leaves and combines them by a Newton step on the logistic loss.
    max_depth : int or "auto", default="auto"
        The built-in trees' depth, from 1 (a stump) to 8. "auto" means 1 for "discrete" and below 5 rows.
    learning_rate : float, optional
        Scales each round. The default is 1 for "discrete". For "real" it is 0.7 with stumps and 0.4 with
        deeper trees, or 0.5 and 0.3 (0.4 from 20,000 rows) if `max_depth` is "auto".
    estimator : classifier, optional
        A scikit-learn classifier to use instead of the built-in trees.
    n_jobs : int, default=-1
        The number of threads, or -1 for all cores. The fitted model does not depend on it.
    random_state : int, Generator, RandomState or None
        Seeds the resamples, the feature order and the validation split.
    early_stopping : bool or "auto", default="auto"
        Whether "real" stops when the validation loss plateaus. "auto" enables it if `fit` receives `X_val`,
        or if neither `max_depth` nor `n_estimators` is specified.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows. "balanced" gives every class the same total.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The sorted class labels.
    n_estimators_ : int
        The number of fitted rounds.
    depths_ : array of shape (n_estimators_,)
        The depth of each round's built-in trees.
    estimator_weights_ : array of shape (n_estimators_,)
        Each round's α, or for "real" its first-order decrease in mean loss.
    estimator_errors_ : array of shape (n_estimators_,)
        Each round's ε, or for "real" the mean probability of the incorrect label before the round.
    feature_importances_ : array of shape (n_features_in_,)
        Each feature's share of the split gains, with rounds weighted by `estimator_weights_`.

    Examples
    --------
    >>> model = ConcurrentAdaBoostClassifier(random_state=0)
    >>> model.fit([[0], [1], [np.nan], [np.nan]], ["a", "a", "b", "b"]).predict([[0.5], [np.nan]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        n_estimators: int | None = None,
        n_learners: int = 7,
        subsample: float | str = "auto",
        algorithm: str = "real",
        max_depth: int | str = "auto",
        learning_rate: float | None = None,
        estimator: BaseEstimator | None = None,
        n_jobs: int | None = -1,
        random_state: RandomState = None,
        early_stopping: bool | str = "auto",
        class_weight: Mapping[Hashable, float] | str | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_learners = n_learners
        self.subsample = subsample
        self.algorithm = algorithm
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.class_weight = class_weight

    def _encode_target(
        self, y: np.ndarray, sample_weight: ArrayLike | None, reset: bool
    ) -> tuple[IntArray, FloatArray]:
        if reset:
            indices, classes = pd.factorize(y, sort=True)
            check_classification_targets(np.repeat(classes, 3))  # equivalent to checking y, and much faster
            if (count := len(classes)) > MAX_CLASSES or (indices < 0).any():
                raise ValueError(f"y must have no missing label and <= {MAX_CLASSES} classes; got {count}.")
            self.classes_ = np.asarray(classes, dtype=y.dtype)
            self._class_weights = self._compute_class_weights(indices)
            self._loss = ExponentialLoss(count) if self.algorithm == "discrete" else self._create_loss()
        elif ((indices := pd.Index(self.classes_).get_indexer(y.astype(object))) < 0).any():
            raise ValueError(f"y_val contains the class {y[indices < 0].tolist()[0]!r}, which is not in y.")
        return indices.astype(np.uint8), validate_sample_weight(
            sample_weight, self._class_weights[indices], reset
        )

    def _compute_class_weights(self, y: IntArray) -> FloatArray:
        if (class_weight := self.class_weight) is None:
            return np.ones(len(self.classes_))
        if isinstance(class_weight, Mapping):  # rekey by index, because scikit-learn reads the label "1" as 1
            indices = {label: index for index, label in enumerate(self.classes_.tolist())}
            unknown = [label for label in class_weight if label not in indices]
            if unknown and not class_weight.keys() >= indices.keys():  # a fold may lack a listed class
                raise ValueError(f"class_weight contains the class {unknown[0]!r}, which is not in y.")
            class_weight = {indices[label]: w for label, w in class_weight.items() if label in indices}
        weights = compute_class_weight(class_weight, classes=np.arange(len(self.classes_)), y=y)
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError(f"class_weight must be finite, non-negative and not all zero; got {weights}.")
        return weights

    def _create_loss(self) -> LogisticLoss:
        return LogisticLoss(len(self.classes_))

    def _create_booster(self, trainer: Trainer, data: TrainingData) -> Booster:
        if isinstance(self._loss, ExponentialLoss):
            return DiscreteBooster(self._loss, trainer, data)
        return super()._create_booster(trainer, data)

    def _to_probabilities(self, scores: FloatArray) -> FloatArray:
        is_constant = len(self.classes_) == 1
        return np.ones((len(scores), 1)) if is_constant else self._loss.compute_probabilities(scores)

    def _to_labels(self, scores: FloatArray) -> np.ndarray:
        indices = scores > 1e-15 if len(self.classes_) == 2 else self._to_probabilities(scores).argmax(axis=1)
        return self.classes_[indices.astype(np.intp)]

    def predict(self, X: Features) -> np.ndarray:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        """
        return self._predict(X, self._to_labels)

    def predict_proba(self, X: Features) -> FloatArray:
        """Return probabilities of shape (n_rows, n_classes), with columns in the order of `classes_`.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        """
        return self._predict(X, self._to_probabilities)

    def predict_log_proba(self, X: Features) -> FloatArray:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Features) -> FloatArray:
        """Return the log-odds of the second of two classes, or scores of shape (n_rows, n_classes).

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        """
        return self._predict(X, lambda scores: scores)

    def staged_decision_function(self, X: Features) -> Iterator[FloatArray]:
        """Yield `decision_function` after each round. Every stage uses the final calibration.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        """
        return self._predict_stages(X)

    def staged_predict_proba(self, X: Features) -> Iterator[FloatArray]:
        """Yield `predict_proba` after each round.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        """
        return map(self._to_probabilities, self._predict_stages(X))

    def staged_predict(self, X: Features) -> Iterator[np.ndarray]:
        """Yield `predict` after each round.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        """
        return map(self._to_labels, self._predict_stages(X))

    def staged_score(
        self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """Yield the accuracy after each round.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        y, sample_weight : arrays of shape (n_rows,)
            The true labels, and optionally each row's weight in the accuracy.
        """
        y_true, weights = np.ravel(y), None if sample_weight is None else np.asarray(sample_weight, float)
        return (float(np.average(y_pred == y_true, weights=weights)) for y_pred in self.staged_predict(X))

    def member_outputs(self, X: Features, stage: int) -> FloatArray:
        """Return one round's outputs for the second of two classes, with shape (n_learners, n_rows).

        For "discrete", an output is ±1 times the member's count of correctly classified draws, which is
        proportional to φ h(x). For "real", it is the member's term of the uncalibrated log-odds.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        stage : int
            The round's index, from 0.
        """
        matrix = self._encode_features(X)
        if len(self.classes_) > 2 or not 0 <= stage < self.n_estimators_:
            raise ValueError(
                f"member_outputs requires 2 classes and 0 <= stage < {self.n_estimators_}; "
                f"got {len(self.classes_)} classes and stage={stage}."
            )
        return self._ensemble.predict_members(matrix, stage)
