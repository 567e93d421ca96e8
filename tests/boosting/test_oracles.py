from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

import boosting_oracles
from fewfit import ConcurrentAdaBoostClassifier
from fewfit.boosting import _inputs, _kernels
from fewfit.boosting._trees import TreeLearner

SEEDS = st.integers(0, 10**6)


def make_noisy_table(seed, class_count):
    rng = np.random.default_rng(seed)
    X = rng.integers(-3, 6, (120, 8)).astype(float)
    return X, np.digitize(X[:, :3].sum(axis=1) + rng.normal(0, 4, 120), [3, 6][: class_count - 1])


@contextmanager
def record_resamples(expect_stratified):
    """Record each round's sampling weights, and each member's (rows, root features, branch features)."""
    weights, members, draw_rows, grow = [], [], _kernels.draw_rows, TreeLearner._grow

    def record_weights(cumulative, seeds, draw_count, stratified):
        assert stratified == expect_stratified
        weights.append(np.diff(cumulative, prepend=0))
        return draw_rows(cumulative, seeds, draw_count, stratified)

    def record_batch(self, table, batch, *arguments):
        features, *all_spans = batch.subsets
        root, branch = ([features[start:stop] for start, stop in spans] for spans in all_spans)
        members.append(list(zip(batch.rows, root, branch, strict=True)))
        return grow(self, table, batch, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_inputs, "MAX_ROWS_TO_MERGE", 0)
        patch.setattr(_kernels, "draw_rows", record_weights)
        patch.setattr(TreeLearner, "_grow", record_batch)
        yield weights, members


@settings(max_examples=25)
@given(
    SEEDS, st.sampled_from([2, 3]), st.sampled_from([1, 4, 7]), st.sampled_from([0.05, 0.5]), st.booleans()
)
def test_discrete_booster_matches_oracle(seed, class_count, p, s, as_sparse):
    """The oracle receives the same resamples, and its D must equal the weights that they were drawn from."""
    X, y = make_noisy_table(seed, class_count)
    with record_resamples(expect_stratified=False) as (weights, members):
        model = ConcurrentAdaBoostClassifier(6, p, s, "discrete", random_state=seed)
        model.fit(sparse.csr_array(X) if as_sparse else X, y)

    def draw(D):
        np.testing.assert_allclose(weights.pop(0), D, atol=1e-12)
        assert [(len(rows), len(root)) for rows, root, _ in members[0]] == [(round(s * 120), 8)] * p
        return [(rows, root) for rows, root, _ in members.pop(0)]

    errors, alphas, votes = boosting_oracles.run_concurrent_adaboost(X, y, 6, draw)
    np.testing.assert_allclose(model.estimator_errors_, errors)
    np.testing.assert_allclose(model.estimator_weights_, alphas, atol=1e-12)
    expected = 2 * (votes[:, 1] - votes[:, 0] if class_count == 2 else votes)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)


@settings(max_examples=20)
@given(SEEDS, st.sampled_from([1, 3]), st.sampled_from([1, 4]), st.booleans())
def test_newton_booster_matches_oracle(seed, depth, p, as_sparse):
    X, y = make_noisy_table(seed, 2)
    with record_resamples(expect_stratified=True) as (weights, members):
        model = ConcurrentAdaBoostClassifier(4, p, 0.6, max_depth=depth, learning_rate=0.5, random_state=seed)
        model.fit(sparse.csr_array(X) if as_sparse else X, y)

    def draw(residual):
        np.testing.assert_allclose(weights.pop(0), residual, atol=1e-5)
        assert sorted(np.concatenate([root for _, root, _ in members[0]])) == list(range(8))
        return members.pop(0)

    margins = boosting_oracles.run_newton_boosting(X, y == 1, 4, depth, 0.5, draw)
    np.testing.assert_allclose(list(model.staged_decision_function(X)), margins, atol=1e-4)
    np.testing.assert_allclose(model.member_outputs(X, 3).sum(axis=0), margins[3] - margins[2], atol=1e-4)


@pytest.mark.parametrize("stratified", [False, True])
def test_draw_rows_follows_weights(stratified):
    weights = np.array([0, 1, 5, 0, 2, 2, 0.0])
    rows = _kernels.draw_rows(weights.cumsum(), np.arange(4000) * 7919, 70, stratified)
    counts = np.bincount(rows.ravel(), minlength=7)
    assert not counts[weights == 0].any()
    assert stats.chisquare(counts[weights > 0], weights[weights > 0] / 10 * rows.size).pvalue > 0.001
    expected_variance = 0 if stratified else 70 / 4
    assert (rows == 2).sum(axis=1).var() == pytest.approx(expected_variance, rel=0.1)
