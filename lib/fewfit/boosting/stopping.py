"""Selection of the depth and the round count by the loss on validation rows.

A trial boosts until that loss plateaus, rolls back to its best round, and may continue with deeper trees.

- A large table has one trial, from stumps to deep trees, and then a few more rounds on all rows.
- On a small table, stumps can absorb the signal that deep trees need, and every row matters. So stumps and
  deep trees have a trial each, both are refitted on all rows, and their predictions are blended.
- With very few rows, a trial boosts up to five folds in step, and their validation rows are pooled.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil

import numpy as np

from fewfit._arrays import FloatArray, IntArray
from fewfit.boosting._ensemble import Ensemble
from fewfit.boosting._parameters import MIN_VALIDATION_ROWS, Schedule
from fewfit.boosting.newton import NewtonBooster

MAX_ROUNDS = 1_000
MIN_ROUNDS = 3  # always kept, because a small validation set is unreliable about them
N_ITER_NO_CHANGE = 4  # rounds over which the decrease in loss is averaged


def select_folds(y: np.ndarray, rng: np.random.Generator) -> IntArray:
    """Sample stratified, disjoint folds: a fifth of a small table, a tenth of a large one, at most 10,000."""
    size = min(max(min(len(y) // 5, 2_000), len(y) // 10), 10_000)
    fold_count, shuffled = min(ceil(MIN_VALIDATION_ROWS / size), 5), rng.permutation(len(y))
    strata = (127 * y).astype(np.int8) if y.dtype.kind == "f" else y  # |y| <= 1, and bytes sort faster
    by_target, count = shuffled[strata[shuffled].argsort(kind="stable")], size * fold_count
    return np.sort(by_target[((np.arange(count) + 0.5) * len(y) / count).astype(int)].reshape(size, -1).T)


def weight_folds(y: np.ndarray, weights: FloatArray, folds: IntArray) -> FloatArray:
    """Return the validation weights. Among many classes, one with a single row cannot be validated."""
    if y.dtype.kind != "f" and y.max() > 1:
        weights = weights * np.where(np.bincount(y) > 1, 1, 1e-6)[y]
    return weights[folds].ravel() / weights[folds].mean()


def iter_schedules(trial: NewtonBooster, schedules: list[Schedule], max_rounds: int) -> Iterator[Schedule]:
    """Yield each schedule to `boost` until the loss plateaus, then roll `trial` back to its best round."""
    has_plateaued = partial(_has_plateaued, trial.compute_validation_loss(), trial.loss.floor)
    for schedule in schedules:
        best_losses = [trial.compute_validation_loss()]  # the best round's loss, after each round
        checkpoint = len(trial.rounds), trial.predictions.copy()
        while len(trial.rounds) < max_rounds and not has_plateaued(best_losses, schedule):
            yield schedule
            loss = trial.compute_validation_loss()
            if is_best := loss < best_losses[-1] or len(trial.rounds) <= MIN_ROUNDS:
                checkpoint = len(trial.rounds), trial.predictions.copy()
            best_losses.append(loss if is_best else best_losses[-1])
        trial.restore(*checkpoint)


def _has_plateaued(initial_loss: float, floor: float, best_losses: list[float], schedule: Schedule) -> bool:
    """The tolerance is relative to the remaining loss or, if that is smaller, to the total decrease."""
    if len(best_losses) <= N_ITER_NO_CHANGE:
        return False
    decrease = (best_losses[-1 - N_ITER_NO_CHANGE] - best_losses[-1]) / N_ITER_NO_CHANGE
    remaining, total_decrease = max(best_losses[-1], floor), max(initial_loss - best_losses[-1], 0)
    return decrease <= schedule.tolerance * schedule.learning_rate * min(remaining, total_decrease)


def get_refit_schedules(trial: NewtonBooster, max_rounds: int) -> list[Schedule]:
    """Return the trial's schedules and 10% more, because a refit has more rows."""
    return (trial.schedules + trial.schedules[-1:] * round(len(trial.rounds) / 10))[:max_rounds]


def get_extra_schedules(trial: NewtonBooster, max_rounds: int) -> list[Schedule]:
    """Return the schedules that extend the trial by 20%."""
    return trial.schedules[-1:] * min(ceil(0.2 * len(trial.rounds)), max_rounds - len(trial.rounds))


def select_blend(trials: Sequence[NewtonBooster]) -> tuple[FloatArray, FloatArray]:
    """Return the shares of one or two trials, in quarters, and their blended validation predictions."""
    F = np.array([trial.validation_predictions for trial in trials])
    second_share, loss, target = 0.0, trials[0].loss, trials[0].data.validation_target
    if len(trials) == 2:
        grid = np.linspace(0, 1, 5)
        losses = np.array([loss.compute_loss(np.tensordot([1 - s, s], F, 1), *target) for s in grid])
        prior = 4 * max(losses.min(), loss.floor) * (grid - 0.5) ** 2  # favours equal shares
        second_share = grid[np.argmin(F.shape[-1] * losses + prior)]
    shares = np.array([1 - second_share, second_share])[: len(trials)]
    return shares, np.tensordot(shares, F, 1)


def blend_boosters(blend: Sequence[tuple[float, NewtonBooster]], predictions: FloatArray) -> Ensemble:
    """Sum (share, booster) pairs, and calibrate the sum on the trials' validation `predictions`."""
    rounds = [round_.scale(share) for share, booster in blend for round_ in booster.rounds]
    first = blend[0][1]
    calibrations = first.loss.fit_calibrations(predictions, *first.data.validation_target)
    return Ensemble(first.trainer, rounds, first.initial_prediction, calibrations)
