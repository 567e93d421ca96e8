"""Expected improvement (Jones, Schonlau and Welch 1998), the default strategy with a goal."""

from collections.abc import Hashable, Iterator, Mapping
from copy import copy
from dataclasses import replace

import numpy as np

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit._compiled import limit_blas_threads, map_row_slices
from fewfit.active.cache import Cache
from fewfit.active.incumbent import Incumbent, get_goal_fits
from fewfit.active.pareto import Outcomes, ParetoFront, sample_normal_hypercube
from fewfit.active.pool import Pool
from fewfit.active.strategies.variance import (
    CandidateSet,
    IntegratedVarianceReduction,
    find_duplicates,
    get_attempted_rows,
    get_candidate_set,
)
from fewfit.active.surrogates import JointPosterior, PredictiveDistribution

type Marginals = Mapping[Hashable, PredictiveDistribution]  # by the name of each target that has a goal

SAMPLE_COUNT, SCREENING_SAMPLE_COUNT = 128, 16
SHORTLIST_SIZE, PRIOR_BASELINE_SIZE = 512, 8
CHUNK_SIZE = 2048  # rows that are sampled at a time, which bounds memory
MIN_DISCOUNT = 0.1  # reached at about 3/4 of the highest success probability
EXPLORATION = 1.7  # the optimum is often a narrow peak; see Posterior.predict_joint
STD_FACTORS = (1, 2, 4, 8, 16)  # tried in order until some row has a positive expected improvement


def compute_expected_improvement(
    marginals: Marginals, front: ParetoFront, std_factor: float = 1.0
) -> FloatArray:
    """EI(x) = E[max(0, gain(f(x)))], estimated from SAMPLE_COUNT outcomes f(x) of each row.

    With one objective, gain(y) is y - y_best in units of the observed range. With several, it is the
    hypervolume that y adds to `front`. It is negative if y violates a constraint.
    """
    outcomes = sample_outcomes(marginals, SAMPLE_COUNT, std_factor)
    return np.maximum(front.compute_gain(outcomes), 0).mean(axis=0)


def sample_outcomes(marginals: Marginals, size: int, std_factor: float = 1.0) -> Outcomes:
    """Sample the targets independently, in arrays of shape (size, rows)."""
    normals = sample_normal_hypercube(size, len(marginals))
    return {
        name: marginals[name].compute_value_at(std_factor * z)
        for name, z in zip(marginals, normals, strict=True)
    }


def _predict_marginals(pool: Pool, rows: IntArray) -> Marginals:
    X = pool.X[rows]
    return _get_known_marginals(pool, rows) | {
        name: fit.acquisition_posterior.predict_marginals(X) for name, fit in get_goal_fits(pool).items()
    }


def _predict_joints(pool: Pool, rows: tuple[int, ...]) -> tuple[Marginals, dict[Hashable, JointPosterior]]:
    """The marginals of `rows`, and their covariance under EXPLORATION for each modelled target."""
    indices = np.array(rows, np.intp)
    marginals, joints = _get_known_marginals(pool, indices), {}
    for name, fit in get_goal_fits(pool).items():
        marginals[name], joints[name] = fit.acquisition_posterior.predict_joint(pool.X[indices], EXPLORATION)
    return marginals, joints


def _get_known_marginals(pool: Pool, rows: IntArray) -> dict[Hashable, PredictiveDistribution]:
    return {
        name: PredictiveDistribution.from_constant(values[rows])
        for name, values in pool.targets.known.items()
    }


def _iter_outcome_chunks(marginals: Marginals, rows: slice, size: int) -> Iterator[Outcomes]:
    """Yield `sample_outcomes` for consecutive chunks of `rows`."""
    for start in range(rows.start, rows.stop, CHUNK_SIZE):
        chunk = slice(start, min(start + CHUNK_SIZE, rows.stop))
        yield sample_outcomes({name: marginal[chunk] for name, marginal in marginals.items()}, size)


def _get_baseline(pool: Pool) -> tuple[Outcomes, BoolArray, ParetoFront]:
    """The incumbent's outcomes, eligibility and front. Until it exists, random rows' predictions stand in."""
    if len(pool.labelled):
        incumbent = pool.get_analysis(Incumbent)
        return incumbent.outcomes, incumbent.is_eligible, incumbent.front
    marginals = _predict_marginals(pool, np.argsort(pool.random_scores)[:PRIOR_BASELINE_SIZE])
    outcomes = {name: marginal.compute_value_at(0) for name, marginal in marginals.items()}
    front = ParetoFront(pool.targets.goals, outcomes)
    return outcomes, front.is_feasible(outcomes), front


def select_shortlist(pool: Pool) -> IntArray:
    """Rank the unmeasured rows by an upper bound on their gain, and keep geometrically spaced ranks."""
    rows = np.flatnonzero(pool.targets.filter_feasible(pool.unmeasured))
    if len(rows) <= SHORTLIST_SIZE:
        return rows
    marginals, front = _predict_marginals(pool, rows), _get_baseline(pool)[-1]

    def compute_upper_bounds(row_slice: slice) -> FloatArray:
        chunks = _iter_outcome_chunks(marginals, row_slice, SCREENING_SAMPLE_COUNT)
        return np.concatenate([front.compute_gain(outcomes).max(axis=0) for outcomes in chunks])

    work = len(rows) * SCREENING_SAMPLE_COUNT
    upper_bounds = np.concatenate(map_row_slices(compute_upper_bounds, len(rows), work))
    if pool.skipped:
        discount = pool.failure_model.compute_discount(pool.X[rows])
        upper_bounds = np.where(upper_bounds > 0, upper_bounds * discount, upper_bounds / discount)
    offsets = np.geomspace(1, len(rows) - SHORTLIST_SIZE, SHORTLIST_SIZE).astype(int) - 1
    return rows[np.argsort(-upper_bounds, kind="stable")[np.arange(SHORTLIST_SIZE) + offsets]]


class _ImprovementCandidates(CandidateSet):
    """The shortlist and its posteriors for the current observations."""

    def __init__(self, pool: Pool) -> None:
        self._goals = pool.targets.goals
        self._outcomes, self._is_eligible, self._front = _get_baseline(pool)
        super().__init__(pool, pool.get_analysis(select_shortlist))
        self._marginals, joints = pool.get_analysis(_predict_joints, tuple(self.rows.tolist()))
        self._joints = {name: copy(joint) for name, joint in joints.items()}
        self._is_failed = np.isin(self.rows, list(pool.skipped))
        self._discount = pool.failure_model.compute_discount(pool.X[self.rows])
        # Failed rows give no observation, so the posterior variance of a failing region never decreases.
        self._is_viable = self._discount > MIN_DISCOUNT

    def condition_on(self, index: int) -> None:
        """Add the row's median to the outcomes, and discount the rows that are correlated with it."""
        if not self._is_failed[index]:
            self._outcomes = {
                name: np.append(values, self._marginals[name][index : index + 1].compute_value_at(0))
                for name, values in self._outcomes.items()
            }
            self._is_eligible = np.append(self._is_eligible, self._front.is_feasible(self._outcomes)[-1])
            self._front = ParetoFront(self._goals, self._outcomes, self._is_eligible)
        similarity = np.mean(
            [joint.compute_correlation(index) ** 2 for joint in self._joints.values()], axis=0
        )
        self._discount = self._discount * np.clip(1 - similarity, 1e-6, 1)
        for joint in self._joints.values():
            joint.condition_on(index)

    def compute_scores(self, is_eligible: BoolArray) -> FloatArray:
        """The discounted EI of the latent values. Noise is excluded, because it is not an improvement."""
        marginals, front = dict(self._marginals), self._front
        for name, joint in self._joints.items():
            marginals[name] = replace(marginals[name], scale=np.sqrt(joint.variance))
        for std_factor in STD_FACTORS:
            scores = compute_expected_improvement(marginals, front, std_factor) * (
                is_eligible & self._is_viable
            )
            if scores.any():
                break
        return scores * self._discount


class ExpectedImprovement(IntegratedVarianceReduction):
    """Expected improvement, with variance reduction for the initial design and when every EI is 0."""

    exploration, leverage_penalty = EXPLORATION, 0.0

    def __init__(self) -> None:
        super().__init__()
        self._improvement_cache: Cache[_ImprovementCandidates] = Cache()

    @limit_blas_threads()
    def score(self, pool: Pool) -> FloatArray:
        """A row that is likely to fail is discounted, and one that violates a known constraint scores 0."""
        initial_size = np.clip(pool.X.shape[1] // 2, 4, 8)
        has_design = len(pool.labelled) >= initial_size and any(fit.has_variance for fit in pool.fits)
        if has_design or any(fit.is_informed for fit in get_goal_fits(pool).values()):
            candidates = get_candidate_set(
                self._improvement_cache, pool, lambda: _ImprovementCandidates(pool)
            )
            rows, scores = candidates.rows, np.zeros(len(pool.X))
            is_duplicate = find_duplicates(pool.X, rows, pool.selected)
            scores[rows] = candidates.compute_scores(pool.available[rows] & ~is_duplicate)
            if scores.any():
                return scores
        return super().score(pool)


@limit_blas_threads()
def rank_unmeasured_rows(pool: Pool) -> IntArray:
    """The shortlist in descending order of the score that `ExpectedImprovement` gives with no row pending."""
    if not pool.unmeasured.any():
        return np.empty(0, np.intp)
    candidates = _ImprovementCandidates(pool)
    candidates.try_condition([row for row in get_attempted_rows(pool) if row in pool.skipped])
    rows, is_unmeasured = candidates.rows, pool.unmeasured[candidates.rows]
    scores = candidates.compute_scores(is_unmeasured & ~find_duplicates(pool.X, rows, pool.labelled))
    # As in `select_argmax`, the lowest row wins a tie. Rows that score 0 keep the shortlist's order.
    order = np.lexsort((np.where(scores > 0, rows, 0), -scores))
    return rows[order[is_unmeasured[order]]]
