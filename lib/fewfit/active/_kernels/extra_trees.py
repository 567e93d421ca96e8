"""Extremely randomised trees (Geurts and others 2006), compiled because per-tree overhead would dominate."""

import numpy as np

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit._compiled import compile_exact, generate_uniform


@compile_exact
def _compute_purity(counts: FloatArray) -> float:
    """A node's size minus its weighted Gini impurity, from its class counts."""
    squares = size = 0.0
    for count in counts:
        squares, size = squares + count**2, size + count
    return squares / size


@compile_exact
def _find_split(
    X: FloatArray, y: IntArray, rows: IntArray, counts: FloatArray, trial_count: int, seed: int
) -> tuple[int, float]:
    """The feature and threshold of the best of `trial_count` random splits. The feature is -1 if none."""
    best, best_purity = (-1, 0.0), 0.0
    for attempt in range(20 * trial_count):  # a constant feature is no trial
        feature, low, high = int(generate_uniform(seed, 2 * attempt) * X.shape[1]), np.inf, -np.inf
        for row in rows:
            low, high = min(low, X[row, feature]), max(high, X[row, feature])
        threshold = low + generate_uniform(seed, 2 * attempt + 1) * (high - low)
        if threshold < high:
            counts.fill(0)
            for row in rows:
                counts[int(X[row, feature] > threshold), y[row]] += 1
            purity = _compute_purity(counts[0]) + _compute_purity(counts[1])
            if purity > best_purity:
                best, best_purity = (feature, threshold), purity
            if not (trial_count := trial_count - 1):
                break
    return best


@compile_exact
def grow_trees(
    X: FloatArray, y: IntArray, in_bag: BoolArray, trial_count: int
) -> tuple[IntArray, FloatArray]:
    """Grow one tree per row of `in_bag` until its leaves are pure; return the nodes and their thresholds.

    A node is (feature, left child), or (-1, class) for a leaf. The right child follows the left.
    """
    nodes, thresholds = np.zeros((len(in_bag), 2 * len(y), 2), np.int32), np.zeros((len(in_bag), 2 * len(y)))
    counts = np.zeros((2, y.max() + 1))
    for tree in range(len(in_bag)):
        queue = [np.flatnonzero(in_bag[tree])]
        for node, rows in enumerate(queue):
            seed, is_pure = int(generate_uniform(tree, node) * 2**53), True
            for row in rows:
                is_pure &= y[row] == y[rows[0]]
            feature, threshold = _find_split(X, y, rows, counts, 0 if is_pure else trial_count, seed)
            nodes[tree, node, 0], thresholds[tree, node] = feature, threshold
            nodes[tree, node, 1] = len(queue) if feature >= 0 else y[rows[seed % len(rows)]]
            if feature >= 0:
                left_count = 0
                for index, row in enumerate(rows):
                    if X[row, feature] <= threshold:
                        rows[index], rows[left_count] = rows[left_count], row
                        left_count += 1
                queue.append(rows[:left_count])
                queue.append(rows[left_count:])
    return nodes, thresholds


@compile_exact
def count_votes(
    X: FloatArray, nodes: IntArray, thresholds: FloatArray, is_voting: BoolArray, class_count: int
) -> FloatArray:
    """Each row's votes by class. `is_voting` has the shape (trees, rows)."""
    votes = np.zeros((len(X), class_count))
    for row in range(len(X)):
        for tree in range(len(nodes)):
            node = 0
            while nodes[tree, node, 0] >= 0:
                node = nodes[tree, node, 1] + int(X[row, nodes[tree, node, 0]] > thresholds[tree, node])
            votes[row, nodes[tree, node, 1]] += is_voting[tree, row]
    return votes
