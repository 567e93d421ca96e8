"""Validation of the estimators' parameters, and the defaults behind "auto" and None."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from fewfit._validation import make_unknown_value_error, validate_integer
from fewfit.boosting._inputs import MIN_ROWS_TO_SPLIT, TrainingData
from fewfit.boosting._trees import MAX_DEPTH, TreeLearner
from fewfit.boosting._trees.binning import MAX_BINS, BinMapper
from fewfit.boosting._weak_learners import EstimatorLearner, WeakLearner

LARGE_ROW_COUNT = 20_000
MIN_VALIDATION_ROWS = 60  # a table whose fifth is smaller has several folds
MIN_DRAWS = 32
MIN_BINS = 32


class Schedule(NamedTuple):
    """The settings for rounds of one depth. No round depends on how many rounds follow it."""

    depth: int
    round_count: int  # without early stopping
    learning_rate: float
    draw_factor: float  # a resample has about draw_factor * sqrt(row_count) draws
    ramp_rounds: int  # later rounds fit smaller effects, so resamples triple over this many rounds
    max_draws_per_residual: float = 1e12  # see `limit_draw_count`
    tolerance: float = 0.005  # for early stopping: the relative decrease in loss, over the learning rate
    fixed_draw_count: int | None = None  # from a numeric `subsample`

    def compute_draw_count(self, t: int, row_count: int) -> int:
        """Return the size of round t's resamples."""
        growth = 0.5 + min((t + 0.5) / self.ramp_rounds, 1)
        draw_count = min(self.draw_factor * np.sqrt(row_count) * growth, 2 * row_count)
        return self.fixed_draw_count or int(max(draw_count, MIN_DRAWS))

    def limit_draw_count(self, draw_count: int, total_residual: float) -> int:
        """Reduce the resamples of an output in which most rows are fitted already."""
        limit = max(self.max_draws_per_residual * total_residual, MIN_DRAWS)
        return self.fixed_draw_count or int(min(draw_count, limit))


@dataclass(frozen=True)
class Parameters:
    """An estimator's parameters, and properties of the arguments to `fit`."""

    n_estimators: int | None
    n_learners: int
    subsample: float | str
    max_depth: int | str
    learning_rate: float | None
    estimator: BaseEstimator | None
    n_jobs: int | None
    early_stopping: bool | str
    input_row_count: int  # of positive weight, before duplicates are merged
    has_validation_set: bool
    class_count: int  # 0 for regression
    algorithm: str = "real"
    quantile: float | None = None

    def __post_init__(self) -> None:
        if self.algorithm not in ("real", "discrete"):
            raise make_unknown_value_error("algorithm", self.algorithm, ["real", "discrete"])
        validate_integer("n_learners", self.n_learners, 1)
        if self.n_estimators is not None:
            validate_integer("n_estimators", self.n_estimators, 1)
        if (depth := self.max_depth) != "auto" and validate_integer("max_depth", depth, 1) > MAX_DEPTH:
            raise ValueError(f"max_depth must be <= {MAX_DEPTH}; got {depth}. Use estimator for more.")
        if self.subsample != "auto" and not (isinstance(self.subsample, Real) and 0 < self.subsample <= 1):
            raise ValueError(f"subsample must be 'auto' or in (0, 1]; got {self.subsample!r}.")
        if (rate := self.learning_rate) is not None and not (isinstance(rate, Real) and 0 < rate <= 1000):
            raise ValueError(f"learning_rate must be in (0, 1000]; got {rate!r}.")
        if self.n_jobs is not None and (self.n_jobs == 0 or not isinstance(self.n_jobs, Integral)):
            raise ValueError(f"n_jobs must be a nonzero integer; got {self.n_jobs!r}.")
        if self.early_stopping not in ("auto", True, False):
            raise ValueError(f"early_stopping must be 'auto', True or False; got {self.early_stopping!r}.")
        kind, is_kind = ("classifier", is_classifier) if self.class_count else ("regressor", is_regressor)
        if self.estimator is not None and not (hasattr(self.estimator, "fit") and is_kind(self.estimator)):
            raise ValueError(f"estimator must be a scikit-learn {kind}; got {self.estimator!r}.")
        if self.algorithm == "discrete" and self.stops_early:
            raise ValueError("early_stopping and X_val require algorithm='real'; got 'discrete'.")
        if self.has_validation_set and not self.stops_early:
            raise ValueError("X_val requires early stopping, but early_stopping is False.")
        if self.early_stopping is True and not self.has_validation_set and not self.splits_rows:
            raise ValueError(f"early_stopping=True requires X_val, or at least {MIN_ROWS_TO_SPLIT} rows.")

    @property
    def selects_depth(self) -> bool:
        return self.max_depth == "auto" and self.algorithm == "real" and self.estimator is None

    @property
    def stops_early(self) -> bool:
        if self.early_stopping == "auto":
            return self.has_validation_set or (self.selects_depth and self.n_estimators is None)
        return bool(self.early_stopping)

    @property
    def splits_rows(self) -> bool:
        """Whether validation rows are split from the training rows."""
        needs_validation = (self.selects_depth or self.stops_early) and not self.has_validation_set
        return needs_validation and self.input_row_count >= MIN_ROWS_TO_SPLIT

    @property
    def min_rows_per_level(self) -> int:
        """For ranking a column's levels. Ranks leak the target, but let deep trees isolate a level."""
        return 20 if self.selects_depth and self.class_count != 2 else 100

    def refits(self, row_count: int) -> bool:
        """Whether the table is small enough for a trial at each depth, and a refit of the trials."""
        limits = {0: 5 * MIN_VALIDATION_ROWS, 2: LARGE_ROW_COUNT}  # by class count
        return row_count < limits.get(self.class_count, LARGE_ROW_COUNT // 4)

    def create_weak_learner(self, data: TrainingData, rng: np.random.Generator) -> WeakLearner:
        if self.estimator is not None:
            return EstimatorLearner(self.estimator)
        # On a small table, bins dominate a deep tree's cost.
        rows_per_bin = (40 if self.class_count else 25) if self.selects_depth else 4
        bin_count = min(max(data.row_count // rows_per_bin, MIN_BINS), MAX_BINS)
        return TreeLearner(BinMapper(data.X, MAX_BINS if self.algorithm == "discrete" else bin_count, rng))

    def compute_max_features(self, feature_count: int) -> int:
        """Limit the features searched below a tree's root, which dominate the cost on a wide table."""
        return int(2.5 * feature_count**0.5) if self.selects_depth else feature_count

    def resolve_schedule(self, row_count: int) -> Schedule:
        """Return the schedule for the specified depth, or for stumps if it is "auto"."""
        depth = 1 if self.max_depth == "auto" else int(self.max_depth)
        uses_stumps = depth == 1 and self.estimator is None
        if self.algorithm == "discrete":
            round_count, learning_rate = 50, 1.0
        elif self.selects_depth:  # too few rows to validate, so the length is the only regularisation
            round_count, learning_rate = row_count, 0.7
        elif uses_stumps:
            round_count, learning_rate = 100 if row_count > 10_000 else 60, 0.7
        else:
            round_count, learning_rate = 30, 0.4
        draw_factor = 10 if uses_stumps else 26
        return self._apply_overrides(Schedule(depth, round_count, learning_rate, draw_factor, round_count))

    def resolve_trial_schedules(self, row_count: int) -> list[list[Schedule]]:
        """Return the sequence of schedules for each early-stopping trial."""
        if not self.selects_depth:
            return [[self.resolve_schedule(row_count)]]
        stumps, deep = self.auto_schedules
        return [[stumps], [deep]] if self.refits(row_count) else [[stumps, deep]]

    @property
    def auto_schedules(self) -> list[Schedule]:
        """The schedules of max_depth="auto": for stumps, and for deep trees.

        Learning rates are lower than for a fixed depth, to stop closer to the optimum. On a large table,
        stumps are only a cheap initialisation, and rounds are costly, so the tolerances are higher.
        """
        stumps = Schedule(1, round_count=60, learning_rate=0.5, draw_factor=10, ramp_rounds=20)
        deep = Schedule(5, 30, learning_rate=0.3, draw_factor=26, ramp_rounds=20, max_draws_per_residual=8)
        if self.class_count == 0:
            stumps = stumps._replace(tolerance=0.1)
            deep = Schedule(6, 30, learning_rate=0.4, draw_factor=22, ramp_rounds=12, tolerance=0.025)
        elif self.input_row_count >= LARGE_ROW_COUNT:
            stumps = stumps._replace(tolerance=0.15)
            deep = deep._replace(depth=6, learning_rate=0.4, draw_factor=34, ramp_rounds=12, tolerance=0.014)
        elif not self.refits(self.input_row_count):  # many classes
            stumps, deep = stumps._replace(tolerance=0.4), deep._replace(depth=7, ramp_rounds=12)
        return [self._apply_overrides(stumps), self._apply_overrides(deep)]

    def _apply_overrides(self, default: Schedule) -> Schedule:
        if self.subsample != "auto":
            draw_count = max(round(float(self.subsample) * self.input_row_count), 1)
            default = default._replace(fixed_draw_count=draw_count)
        rate = float(self.learning_rate or default.learning_rate)
        return default._replace(round_count=self.n_estimators or default.round_count, learning_rate=rate)
