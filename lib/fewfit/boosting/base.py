"""The boosting loop, and the part of the estimators that does not depend on the type of target."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, validation

from fewfit._arrays import FloatArray
from fewfit._compiled import CORE_COUNT, map_row_slices
from fewfit._validation import RandomState, to_seed
from fewfit.boosting import _inputs, stopping
from fewfit.boosting._categories import CategoryEncoder
from fewfit.boosting._ensemble import Booster, Ensemble, Round
from fewfit.boosting._inputs import ARRAY_CHECKS, Features, Matrix, TrainingData
from fewfit.boosting._parameters import Parameters, Schedule
from fewfit.boosting._weak_learners import Trainer
from fewfit.boosting.losses import Loss
from fewfit.boosting.newton import NewtonBooster


def boost[B: Booster](booster: B, schedules: Iterable[Schedule]) -> B:
    """The outer loop of Algorithm 1: add one round to `booster` for each item of `schedules`.

    A round trains p weak learners on resamples of `draw_count` = s·n rows, combines them, and reweights the
    rows for the next round. `DiscreteBooster` combines them by a vote, and `NewtonBooster` by a Newton step.
    """
    for schedule in schedules:
        t = len(booster.rounds)
        draw_count = schedule.compute_draw_count(t, booster.data.row_count)
        steps = booster.fit_round(draw_count, schedule)
        if not steps:
            message = (
                f"Stopped after {t} of {schedule.round_count} rounds: no vote was more accurate than random "
                "guessing. Try algorithm='real' or a smaller subsample."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
            break
        booster.rounds.append(Round(schedule, steps))
    return booster


class BaseBoosting(BaseEstimator, ABC):
    """Input handling, early stopping and raw predictions. A subclass defines its target and its loss."""

    estimator: BaseEstimator | None
    n_jobs: int | None
    random_state: RandomState

    @abstractmethod
    def _encode_target(
        self, y: np.ndarray, sample_weight: ArrayLike | None, reset: bool
    ) -> tuple[np.ndarray, FloatArray]:
        """Return the numeric target and the validated weights. `reset` is False for `y_val`."""

    @abstractmethod
    def _create_loss(self) -> Loss:
        """Return the loss that `NewtonBooster` minimises."""

    def _create_booster(self, trainer: Trainer, data: TrainingData) -> Booster:
        """Return the booster for a fit without validation rows."""
        return NewtonBooster(self._create_loss(), trainer, data, data.weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        if self.estimator is not None and hasattr(self.estimator, "__sklearn_tags__"):
            learner_tags = self.estimator.__sklearn_tags__().input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = learner_tags.sparse, learner_tags.allow_nan
        return tags

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Features | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train the ensemble, and return the estimator.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The training features.
        y : array of shape (n_rows,)
            The target. A classifier accepts at most 256 classes.
        sample_weight : array of shape (n_rows,), optional
            Integer weights with a mean of at most 100 count as repeated rows. Otherwise only ratios matter.
        X_val, y_val, sample_weight_val : optional
            Rows for early stopping and calibration, instead of a random split of X. No tree trains on them.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("A validation set requires both X_val and y_val.")
        y = validation.validate_data(self, y=y)
        validation.check_consistent_length(X, y)
        target, weights = self._encode_target(np.asarray(y), sample_weight, reset=True)
        values = {f.name: getattr(self, f.name) for f in fields(Parameters) if hasattr(self, f.name)}
        values |= {"class_count": len(getattr(self, "classes_", [])), "has_validation_set": X_val is not None}
        parameters = Parameters(**values, input_row_count=int(np.count_nonzero(weights)))

        rng = np.random.default_rng(to_seed(self.random_state))
        data = self._prepare_training_data(X, target, weights, sample_weight, parameters, rng)
        learner = parameters.create_weak_learner(data, rng)
        if X_val is not None:
            data = self._append_validation_set(data, X_val, y_val, sample_weight_val)
        max_features = parameters.compute_max_features(self.n_features_in_)
        trainer = Trainer(learner, data.X, parameters.n_learners, max_features, rng, self._thread_count)

        self._ensemble = self._fit_ensemble(trainer, data, parameters)
        self.n_estimators_, self.depths_ = len(self._ensemble.depths), self._ensemble.depths
        self.estimator_weights_, self.estimator_errors_ = self._ensemble.weights, self._ensemble.errors
        self.feature_importances_ = self._ensemble.importances
        return self

    def _fit_ensemble(self, trainer: Trainer, data: TrainingData, parameters: Parameters) -> Ensemble:
        """Boost, and select on the validation rows the depth and round count that are not specified."""
        is_constant = not np.ptp(data.y[data.weights > 0])
        if is_constant or not data.folds.size:
            schedule = parameters.resolve_schedule(data.row_count)
            schedules = [] if is_constant else [schedule] * schedule.round_count
            return boost(self._create_booster(trainer, data), schedules).build_ensemble()

        def create_booster(weights: FloatArray) -> NewtonBooster:
            return NewtonBooster(self._create_loss(), trainer, data, weights)

        if not parameters.stops_early:
            candidates = [[schedule] * schedule.round_count for schedule in parameters.auto_schedules]
            trials = [boost(create_booster(data.trial_weights), schedules) for schedules in candidates]
            best = min(trials, key=NewtonBooster.compute_validation_loss)
            refitted = boost(create_booster(data.weights), best.schedules)
            return stopping.blend_boosters([(1.0, refitted)], best.validation_predictions)

        max_rounds = parameters.n_estimators or min(stopping.MAX_ROUNDS, 3 * data.row_count)
        candidates = parameters.resolve_trial_schedules(data.row_count)[:max_rounds]
        max_rounds //= len(candidates)
        trials = [create_booster(data.trial_weights) for _ in candidates]
        for trial, schedules in zip(trials, candidates, strict=True):
            boost(trial, stopping.iter_schedules(trial, schedules, max_rounds))

        def refit(trial: NewtonBooster) -> NewtonBooster:
            """Train on the validation rows too, unless they came from `X_val` or calibrate a quantile."""
            if parameters.has_validation_set or (parameters.quantile and len(data.folds) == 1):
                return trial
            if parameters.refits(data.row_count):
                return boost(create_booster(data.weights), stopping.get_refit_schedules(trial, max_rounds))
            trial.weights[:] = data.weights
            return boost(trial, stopping.get_extra_schedules(trial, max_rounds))

        shares, predictions = stopping.select_blend(trials)
        blend = [(share, refit(trial)) for share, trial in zip(shares, trials, strict=True) if share]
        return stopping.blend_boosters(blend, predictions)

    def _prepare_training_data(
        self,
        X: Features,
        y: np.ndarray,
        weights: FloatArray,
        sample_weight: ArrayLike | None,
        parameters: Parameters,
        rng: np.random.Generator,
    ) -> TrainingData:
        """Encode the rows of positive weight, and select validation rows among them if required."""
        is_frame, splits_rows = isinstance(X, pd.DataFrame), parameters.splits_rows
        table = validation.validate_data(self, X, skip_check_array=is_frame, **ARRAY_CHECKS)
        self._encoder = CategoryEncoder(parameters.min_rows_per_level)
        if is_frame:
            table = validation.check_array(self._encoder.fit_levels(table), **ARRAY_CHECKS)
        if sparse.issparse(table):
            table = sparse.csr_array(table)
        elif sample_weight is not None and (splits_rows or is_frame):  # CategoryEncoder splits into folds
            table, y, weights = _inputs.expand_counts(table, y, weights, np.asarray(sample_weight, float))
        if not weights.all():
            table, y, weights = table[weights > 0], y[weights > 0], weights[weights > 0]
        if splits_rows and _inputs.has_copies(table, y, weights):
            table, y, weights = _inputs.merge_duplicate_rows(table, y, weights)
            weights /= weights.mean()  # a copy is no further evidence

        folds = stopping.select_folds(y, rng) if splits_rows else np.empty((1, 0), int)
        self._encoder.fit_values(table, y, weights, folds, rng)
        if splits_rows:
            return TrainingData(table, y, weights, folds, stopping.weight_folds(y, weights, folds))
        if len(y) <= _inputs.MAX_ROWS_TO_MERGE:
            table, y, weights = _inputs.merge_duplicate_rows(table, y, weights)
        return TrainingData(table, y, weights, folds, np.empty(0))

    def _append_validation_set(
        self, data: TrainingData, X: Features, y: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> TrainingData:
        matrix, labels = self._encode_features(X), validation.column_or_1d(y)
        if len(labels) != matrix.shape[0]:
            raise ValueError(f"X_val has {matrix.shape[0]} rows, but y_val has {len(labels)}.")
        return data.append_validation_set(matrix, *self._encode_target(labels, sample_weight, reset=False))

    @property
    def _thread_count(self) -> int:
        n_jobs = 1 if self.n_jobs is None else self.n_jobs
        return n_jobs if n_jobs > 0 else max(CORE_COUNT + 1 + n_jobs, 1)

    def _encode_features(self, X: Features) -> Matrix:
        """Check that X has the training columns, and encode its categorical columns."""
        validation.check_is_fitted(self, "_encoder")
        if self._encoder.levels or isinstance(X, pd.DataFrame):
            validation.validate_data(self, X, reset=False, skip_check_array=True)
            return validation.check_array(self._encoder.transform(pd.DataFrame(X)), **ARRAY_CHECKS)
        shape = None if hasattr(self, "feature_names_in_") else (self.n_features_in_,)
        if type(X) is np.ndarray and X.dtype in (np.float64, np.float32) and X.size and X.shape[1:] == shape:
            return X  # scikit-learn's checks would pass, and take longer than predicting one row
        return validation.validate_data(self, X, reset=False, **ARRAY_CHECKS)

    def _predict(self, X: Features, transform: Callable[[FloatArray], np.ndarray]) -> np.ndarray:
        """Return `transform` of the ensemble's predictions. Both run in one thread for each slice of rows."""
        matrix = self._encode_features(X)

        def predict_rows(rows: slice) -> np.ndarray:
            return transform(self._ensemble.predict(_inputs.slice_rows(matrix, rows)))

        cost = matrix.shape[0] * self._ensemble.member_count // 4
        return np.concatenate(map_row_slices(predict_rows, matrix.shape[0], cost, self._thread_count))

    def _predict_stages(self, X: Features) -> Iterator[FloatArray]:
        matrix = self._encode_features(X)
        return self._ensemble.predict_stages(matrix)
