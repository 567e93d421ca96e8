"""Weighted row samples that represent a large pool, including its rare groups."""

import numpy as np

from fewfit._arrays import BoolArray, FloatArray, IntArray

BLOCK_SIZE = 1024  # rows
LEVERAGE_THRESHOLD = 4.0  # times the mean leverage; only rows above it are oversampled


class PrioritySampler:
    """Priority sampling (Duffield, Lund and Thorup 2007) by leverage, the sum of a row's squared z-scores.

    A feature that only a few rows have gives them as much leverage as a common feature gives the whole pool.
    """

    def __init__(self, X: FloatArray, seed: int) -> None:
        self._seed = seed
        mean = np.einsum("ij->j", X) / len(X)
        blocks = [X[start : start + BLOCK_SIZE] for start in range(0, len(X), BLOCK_SIZE)]
        variance = sum(np.einsum("ij,ij->j", Z := block - mean, Z) for block in blocks) / len(X)
        precision = 1 / np.where(variance > 0, variance, np.inf)
        leverage = np.concatenate([np.einsum("ij,j->i", (block - mean) ** 2, precision) for block in blocks])
        self._importance = np.maximum(leverage / (LEVERAGE_THRESHOLD * leverage.mean() or 1), 1)

    def sample_rows(self, mask: BoolArray, size: int, step: int = 0) -> tuple[IntArray, FloatArray]:
        """Return at most `size` rows of `mask`, and the number of rows that each represents.

        The rows are in priority order, so any prefix is a sample too. Each `step` gives another sample.
        """
        rows = np.flatnonzero(mask)
        priorities = self._importance[rows] / np.random.default_rng([self._seed, step]).random(len(rows))
        top = np.argpartition(-priorities, size)[: size + 1] if len(rows) > size else np.arange(len(rows))
        top = top[np.argsort(-priorities[top])]
        threshold = priorities[top[size]] if len(rows) > size else 0  # the highest excluded priority
        sampled = rows[top[:size]]
        return sampled, np.maximum(1, threshold / self._importance[sampled])
