"""The default round: p weak learners with real-valued leaves, combined by one Newton step on a `Loss`.

Members are summed, so unlike in the paper's vote, a split that only one member finds still contributes.
"""

from functools import partial

import numpy as np

from fewfit._arrays import FloatArray, IntArray
from fewfit.boosting import _kernels
from fewfit.boosting._ensemble import Booster, Ensemble, Step
from fewfit.boosting._inputs import TrainingData
from fewfit.boosting._kernels import Derivatives
from fewfit.boosting._parameters import Schedule
from fewfit.boosting._weak_learners import FeatureSubsets, Trainer
from fewfit.boosting.losses import Loss

LEAF_PENALTY = 2.0  # L2 regularisation, in rows
DRAW_PENALTY = 3.0  # L2 regularisation, in draws
MAX_STEP = 6.0  # a trust region: with a rare class, a full Newton step can overshoot and diverge


class NewtonBooster(Booster):
    """Minimises `loss` over the rows with positive `weights`, and tracks raw predictions for all rows.

    `weights` has axes (fold, row), and `predictions` (fold, output, row): each fold has a separate model.
    """

    def __init__(self, loss: Loss, trainer: Trainer, data: TrainingData, weights: FloatArray) -> None:
        super().__init__(trainer, data)
        self.loss, self.weights = loss, np.atleast_2d(weights).astype(np.float32)
        self.initial_prediction = loss.compute_prior(data.y, data.weights).astype(np.float32)
        fold_count, row_count = self.weights.shape
        self.predictions = np.tile(self.initial_prediction[:, None], (fold_count, 1, row_count))
        self._derivatives = Derivatives(*np.empty((3, row_count), np.float32))
        self._cumulative = np.empty(row_count)  # the cumulative sum of the resampling weights
        self._subsets = _assign_features(trainer.stored_counts, row_count, trainer.p, trainer.max_features)

    def fit_round(self, draw_count: int, schedule: Schedule) -> list[Step]:
        return [
            self._fit_step(weights, F, output, draw_count, schedule)
            for weights, predictions in zip(self.weights, self.predictions, strict=True)
            for output, F in enumerate(predictions)
        ]

    def _fit_step(self, w: FloatArray, F: FloatArray, output: int, draws: int, schedule: Schedule) -> Step:
        """Add to F the p members, whose leaf values are Newton steps on resamples by the row weights `w`."""
        self.loss.update_derivatives(self.data.y, F, output, self._derivatives)
        _kernels.accumulate_products(w, self._derivatives.sampling_weight, self._cumulative)
        mean_residual = self._cumulative[-1] / (total := float(w.sum()))
        draw_count = schedule.limit_draw_count(draws, mean_residual * self.data.row_count)
        penalty = DRAW_PENALTY + LEAF_PENALTY * draw_count / self._cumulative[-1]
        resample = partial(_kernels.draw_rows, self._cumulative, stratified=True)
        fit = partial(self.trainer.learner.fit_gradients, derivatives=self._derivatives, penalty=penalty)
        members = self.trainer.fit_members(fit, resample, draw_count, schedule.depth, self._subsets)

        coefficients, decrease = self._solve_newton_step(w, members.values, schedule.learning_rate)
        values = members.values * coefficients[:, None]
        self.trainer.map_blocks(partial(_kernels.add_outputs, self.trainer.leaves, values[None], F[None]))
        return Step(members._replace(values=values), decrease / total, mean_residual)

    def _solve_newton_step(
        self, weights: FloatArray, values: FloatArray, learning_rate: float
    ) -> tuple[FloatArray, float]:
        """Return the members' coefficients, from all rows, and the first-order decrease in the loss."""
        p, leaf_count = values.shape
        hessian, gradient = self.trainer.sum_derivatives(values, self._derivatives, weights)
        diagonal = hessian.reshape(-1)[:: p + 1]
        diagonal *= 1.001  # two members may be identical
        diagonal += LEAF_PENALTY * min(32 / leaf_count, 1) * np.vecdot(values, values, dtype=float) + 1e-30
        step = np.linalg.solve(hessian, gradient)

        max_change = float(abs(step) @ abs(values).max(axis=1))
        coefficients = step * (learning_rate * MAX_STEP / max(max_change, MAX_STEP))
        return coefficients.astype(np.float32), float(coefficients @ gradient)

    def restore(self, round_count: int, predictions: FloatArray) -> None:
        """Roll back to the first `round_count` rounds, whose raw predictions were `predictions`."""
        del self.rounds[round_count:]
        self.predictions = predictions

    @property
    def validation_predictions(self) -> FloatArray:
        """Each fold's predictions for its validation rows, with axes (output, row)."""
        folds = zip(self.predictions, self.data.folds, strict=True)
        return np.concatenate([F.take(rows, axis=1) for F, rows in folds], axis=1)

    def compute_validation_loss(self) -> float:
        return self.loss.compute_loss(self.validation_predictions, *self.data.validation_target)

    def build_ensemble(self) -> Ensemble:
        return Ensemble(self.trainer, self.rounds, self.initial_prediction)


def _assign_features(stored_counts: IntArray, row_count: int, p: int, max_features: int) -> FeatureSubsets:
    """Partition the features among the members' root splits, so that a round moves in p directions.

    Deeper splits search half of the features, up to `max_features`. A sparse feature that is stored in very
    few rows is excluded, because its splits do not generalise.
    """
    features = np.flatnonzero(stored_counts > np.clip(row_count // 2000, row_count > 20, 9))
    d = len(features)
    root_counts = np.diff(np.arange(p + 1) * d // p).clip(min(d, 1))
    branch_counts = np.maximum(root_counts, max(min((d + 1) // 2, max_features), min(d, 6)))
    return FeatureSubsets.create(features, p, root_counts, branch_counts)
