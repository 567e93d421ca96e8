"""Fitted rounds, and their predictions for new rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from fewfit._arrays import FloatArray
from fewfit.boosting import _kernels
from fewfit.boosting._inputs import Matrix, TrainingData
from fewfit.boosting._parameters import Schedule
from fewfit.boosting._weak_learners import Members, Trainer
from fewfit.boosting.losses import Calibrations

MEMBER_CHUNK_SIZE = 1_000  # members whose leaf indices are in memory during prediction


class Step(NamedTuple):
    """p members, with their weight (α) and error (ε) in the ensemble."""

    members: Members
    weight: float
    error: float


class Round(NamedTuple):
    """One boosting iteration: a single vote, or a Newton step for each output."""

    schedule: Schedule
    steps: list[Step]

    @property
    def error(self) -> float:
        return sum(step.error for step in self.steps) / len(self.steps)

    def scale(self, factor: float) -> Round:
        steps = [
            Step(members._replace(values=members.values * np.float32(factor)), factor * weight, error)
            for members, weight, error in self.steps
        ]
        return Round(self.schedule, steps)


class Booster(ABC):
    """The state of one run of `base.boost`. Subclasses define a round."""

    def __init__(self, trainer: Trainer, data: TrainingData) -> None:
        self.trainer, self.data = trainer, data
        self.rounds: list[Round] = []

    @property
    def schedules(self) -> list[Schedule]:
        return [round_.schedule for round_ in self.rounds]

    @abstractmethod
    def fit_round(self, draw_count: int, schedule: Schedule) -> list[Step]:
        """Fit the next round's steps, and reweight the rows. Return no steps if boosting cannot continue."""

    @abstractmethod
    def build_ensemble(self) -> Ensemble:
        """Return the model that consists of `rounds`."""


class _Stack(NamedTuple):
    """Consecutive rounds of equal depth, as contiguous arrays for the kernels."""

    models: np.ndarray  # axes: round, member (concatenated over the steps)
    values: np.ndarray  # axes: round, step, member
    weights: FloatArray  # axes: round, step


class Ensemble:
    """An initial prediction plus the members' outputs or, if `votes`, plus twice their weighted votes."""

    def __init__(
        self,
        trainer: Trainer,
        rounds: Sequence[Round],
        initial_prediction: FloatArray,
        calibrations: Calibrations = (),
        votes: bool = False,
    ) -> None:
        self.learner, self.initial_prediction = trainer.learner, initial_prediction.astype(np.float32)
        self.calibrations, self.votes = calibrations, votes
        self.depths = np.array([schedule.depth for schedule, _ in rounds], int)
        self.weights = np.array([sum(step.weight for step in steps) / len(steps) for _, steps in rounds])
        self.errors = np.array([round_.error for round_ in rounds])
        gains = np.zeros(trainer.feature_count)
        for members, weight, _ in (step for _, steps in rounds for step in steps):
            np.add.at(gains, members.features, members.gains * (weight / (members.gains.sum() or 1)))
        self.importances = gains / (gains.sum() or 1)
        groups = groupby((steps for _, steps in rounds), lambda steps: steps[0].members.values.shape)
        self.stacks = [_stack_rounds(list(group)) for _, group in groups]
        self.member_count = sum(len(step.members.models) for _, steps in rounds for step in steps)

    def predict(self, X: Matrix) -> FloatArray:
        """Return calibrated predictions of shape (n_rows, n_outputs), or (n_rows,) for one output."""
        *_, F = self._accumulate(X, MEMBER_CHUNK_SIZE)
        return self._calibrate(F)

    def predict_stages(self, X: Matrix) -> Iterator[FloatArray]:
        """Yield `predict` after each round."""
        return map(self._calibrate, islice(self._accumulate(X, member_chunk_size=0), 1, None))

    def predict_members(self, X: Matrix, stage: int) -> FloatArray:
        """Return each member's term of the sum or vote of round `stage`. Requires a single output."""
        models, values, _ = [arrays for stack in self.stacks for arrays in zip(*stack, strict=True)][stage]
        leaves = self.learner.find_leaves(self.learner.prepare(X, 1), models, 0, X.shape[0])
        return np.take_along_axis(values.reshape(len(models), -1), leaves, axis=1)

    def _accumulate(self, X: Matrix, member_chunk_size: int) -> Iterator[FloatArray]:
        """Yield one array of raw predictions: initially, and after each chunk of at least one round."""
        table, F = self.learner.prepare(X, 1), np.repeat(self.initial_prediction[:, None], X.shape[0], axis=1)
        yield F
        for stack in self.stacks:
            size = member_chunk_size // stack.models.shape[1] + 1
            for t in range(0, len(stack.models), size):
                models, values, weights = (a[t : t + size].reshape(-1, *a.shape[2:]) for a in stack)
                for start in range(0, F.shape[1], self.learner.row_chunk_size):
                    stop = min(start + self.learner.row_chunk_size, F.shape[1])
                    leaves = self.learner.find_leaves(table, models, start, stop)
                    chunk = F[:, start:stop].copy()
                    if self.votes:
                        _kernels.add_votes(leaves, values, (2 * weights).astype(np.float32), chunk)
                    else:
                        _kernels.add_outputs(leaves, values, chunk, 0, stop - start)
                    F[:, start:stop] = chunk
                yield F

    def _calibrate(self, F: FloatArray) -> FloatArray:
        if self.calibrations:
            F = np.array([calibrate(output) for calibrate, output in zip(self.calibrations, F, strict=True)])
        return (F[0] if len(F) == 1 else F.T).astype(float, order="C")


def _stack_rounds(rounds: list[list[Step]]) -> _Stack:
    return _Stack(
        np.array([np.concatenate([step.members.models for step in steps]) for steps in rounds]),
        np.array([[step.members.values for step in steps] for steps in rounds]),
        np.array([[step.weight for step in steps] for steps in rounds]),
    )
