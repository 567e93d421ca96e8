"""Each compiled pass against its NumPy formula, on row counts that cross block boundaries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss

from fewfit.boosting import _kernels
from fewfit.boosting.losses import LogisticLoss

SEEDS, ROW_COUNTS = st.integers(0, 10**6), st.sampled_from([1, 7, 1024, 1025, 5001])


def make_members(rng, p, row_count):
    """Return leaf indices, leaf values and the outputs that they imply."""
    leaf_count = rng.choice([2, 8])
    leaves = rng.integers(leaf_count, size=(p, row_count), dtype=np.uint8)
    values = rng.normal(size=(p, leaf_count)).astype(np.float32)
    return leaves, values, np.take_along_axis(values, leaves, axis=1)


@settings(max_examples=20)
@given(SEEDS, ROW_COUNTS)
def test_add_outputs_cycles_through_outputs(seed, row_count):
    leaves, values, outputs = make_members(np.random.default_rng(seed), 12, row_count)
    F = np.zeros((2, row_count), np.float32)
    _kernels.add_outputs(leaves, values.reshape(4, 3, -1), F, 0, row_count)
    np.testing.assert_allclose(F, outputs.reshape(2, 2, 3, -1).sum(axis=(0, 2)), atol=1e-5)


@settings(max_examples=20)
@given(SEEDS, ROW_COUNTS)
def test_sum_derivatives_matches_matrix_products(seed, row_count):
    rng = np.random.default_rng(seed)
    leaves, values, outputs = make_members(rng, 3, row_count)
    weights, r, g, h = rng.random((4, row_count), np.float32)
    sums = np.empty((-(-row_count // _kernels.BLOCK_SIZE), 4, 3))
    _kernels.sum_derivatives(leaves, values, _kernels.Derivatives(r, g, h), weights, sums, 0, row_count)
    expected = np.vstack([(outputs * weights * r * h) @ outputs.T, outputs @ (weights * r * g)])
    np.testing.assert_allclose(sums.sum(axis=0), expected, atol=1e-5 * row_count)


@settings(max_examples=20)
@given(SEEDS, ROW_COUNTS, st.sampled_from([2, 4]))
def test_mark_misclassified_matches_argmax_of_votes(seed, row_count, class_count):
    rng = np.random.default_rng(seed)
    leaves, y = (
        rng.integers(2, size=(5, row_count), dtype=np.uint8),
        rng.integers(class_count, size=row_count),
    )
    votes = rng.integers(-2, 3, (5, 1 if class_count == 2 else class_count, 2)).astype(np.float32)
    totals = sum(votes[j][:, leaves[j]] for j in range(5))
    expected = (totals[0] > 0 if class_count == 2 else totals.argmax(axis=0)) != y
    weights, mask = rng.random(row_count), np.empty(row_count, np.uint8)
    sums = np.empty(-(-row_count // _kernels.BLOCK_SIZE))
    _kernels.mark_misclassified(leaves, votes, y.astype(np.uint8), weights, mask, sums, 0, row_count)
    np.testing.assert_array_equal(mask, expected)
    assert sums.sum() == pytest.approx(weights[expected].sum())


@settings(max_examples=20)
@given(SEEDS, ROW_COUNTS)
def test_distribution_reweight_updates_weights_and_total(seed, row_count):
    rng = np.random.default_rng(seed)
    weights, mask = rng.random(row_count), rng.integers(2, size=row_count, dtype=np.uint8)
    distribution = _kernels.Distribution(weights)
    distribution.reweight(mask, if_false=0.5, if_true=3.0)
    expected = weights / weights.sum() * np.where(mask, 3.0, 0.5)
    np.testing.assert_allclose(distribution.weights, expected)
    assert distribution.total == pytest.approx(expected.sum())


@settings(max_examples=20)
@given(SEEDS, ROW_COUNTS)
def test_logistic_derivatives_match_closed_form(seed, row_count):
    rng, loss = np.random.default_rng(seed), LogisticLoss(2)
    y, F = rng.integers(2, size=row_count), rng.uniform(-8, 8, row_count).astype(np.float32)
    derivatives = _kernels.Derivatives(*np.empty((3, row_count), np.float32))
    loss.update_derivatives(y.astype(np.uint8), F, 0, derivatives)
    r, g, h = derivatives
    np.testing.assert_allclose(r * g, y - expit(F), atol=1e-5)
    np.testing.assert_allclose(r * h, expit(F) * expit(-F), atol=1e-5)


@pytest.mark.parametrize("class_count", [2, 4])
def test_logistic_loss_matches_log_loss_of_link(class_count):
    rng, loss = np.random.default_rng(0), LogisticLoss(class_count)
    y, weights = rng.integers(class_count, size=200), rng.random(200)
    F = rng.normal(size=(1 if class_count == 2 else class_count, 200))
    expected = log_loss(y, loss.compute_probabilities(F.T.squeeze()), sample_weight=weights)
    assert loss.compute_loss(F, y, weights / weights.mean()) == pytest.approx(expected)
