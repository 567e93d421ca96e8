"""Unoptimised reference implementations of both boosting algorithms."""

from itertools import pairwise

import numpy as np


def predict_stump(X, y, rows, features):
    """Fit a Gini stump to the resample `rows`, with its threshold in the middle of a gap, and predict X."""

    def compute_impurity(labels):
        return len(labels) - (np.bincount(labels) ** 2).sum() / len(labels)

    def find_majority(labels):
        return np.bincount(labels).argmax()

    best, predicted = compute_impurity(y[rows]), np.full(len(X), find_majority(y[rows]))
    for f in features:
        values, drawn = np.unique(X[:, f]), np.unique(X[rows, f])
        for below, above in pairwise(drawn):
            left = X[rows, f] <= below
            if (score := compute_impurity(y[rows][left]) + compute_impurity(y[rows][~left])) < best - 1e-9:
                threshold = values[(np.searchsorted(values, below) + np.searchsorted(values, above) - 1) // 2]
                best, predicted = (
                    score,
                    np.where(
                        X[:, f] <= threshold, find_majority(y[rows][left]), find_majority(y[rows][~left])
                    ),
                )
    return predicted


def run_concurrent_adaboost(X, y, round_count, draw):
    """Return each round's ε and α, and the votes by class. `draw(D)` lists the members' (rows, features)."""
    class_count, D = y.max() + 1, np.full(len(y), 1 / len(y))
    errors, alphas, total = [], [], np.zeros((len(y), class_count))
    while len(alphas) < round_count:
        votes = np.zeros((len(y), class_count))
        for rows, features in draw(D):
            h = predict_stump(X, y, rows, features)
            votes[np.arange(len(y)), h] += np.mean(h[rows] == y[rows])  # φ
        E = votes.round(9).argmax(axis=1)
        if (error := D[y != E].sum()) >= 1 - 1 / class_count - 1e-12:
            continue
        alpha = 0.5 * np.log((1 - error) / error * (class_count - 1))
        D = D * np.exp(np.where(y != E, alpha, -alpha))
        D /= D.sum()
        total[np.arange(len(y)), E] += alpha
        errors.append(error)
        alphas.append(alpha)
    return errors, alphas, total


def grow_newton_tree(X, gradient, hessian, rows, features, branch, depth, penalty, mask):
    """Grow a tree on the resample `rows`. Return its outputs for the rows in `mask`, and its leaf values.

    The root splits on one of `features`, and the other nodes on one of `branch`.
    """

    def compute_score(subset):
        return gradient[subset].sum() ** 2 / (hessian[subset].sum() + penalty)

    best, split = compute_score(rows), None
    for f in features if depth else []:
        values = np.unique(X[:, f])
        for below, above in pairwise(np.unique(X[rows, f])):
            left = X[rows, f] <= below
            if (score := compute_score(rows[left]) + compute_score(rows[~left])) > best * (1 + 1e-9):
                midpoint = (np.searchsorted(values, below) + np.searchsorted(values, above) - 1) // 2
                best, split = score, X[:, f] <= values[midpoint]
    if split is None:
        value = np.clip(gradient[rows].sum() / (hessian[rows].sum() + penalty), -4, 4)
        return value * mask, [value]
    (left, left_values), (right, right_values) = (
        grow_newton_tree(
            X, gradient, hessian, rows[side[rows]], branch, branch, depth - 1, penalty, mask & side
        )
        for side in (split, ~split)
    )
    return left + right, left_values + right_values


def run_newton_boosting(X, positive, round_count, depth, learning_rate, draw):
    """Return each round's F. `draw(weights)` lists the members' (rows, root features, branch features)."""
    y, all_rows = np.where(positive, 1, -1), np.ones(len(X), bool)
    F, margins = np.full(len(y), np.log(positive.sum() / (~positive).sum())), []
    for _ in range(round_count):
        residual = 1 / (1 + np.exp(y * F))
        outputs, leaves = [], []
        for rows, root, branch in draw(residual):
            penalty = 3 + 2 * len(rows) / residual.sum()
            output, values = grow_newton_tree(
                X, y, 1 - residual, rows, root, branch, depth, penalty, all_rows
            )
            outputs.append(output)
            leaves.append(np.array(values))
        outputs = np.array(outputs)
        gradient = outputs @ (y * residual)
        hessian = (outputs * residual * (1 - residual)) @ outputs.T
        hessian += np.diag(0.001 * np.diag(hessian) + [2 * values @ values + 1e-30 for values in leaves])
        step = np.linalg.solve(hessian, gradient)
        max_change = sum(abs(c) * abs(values).max() for c, values in zip(step, leaves, strict=True))
        F = F + learning_rate * min(1, 6 / max_change) * step @ outputs
        margins.append(F)
    return margins
