"""k-means that can add a cluster to a fitted solution, which is far cheaper than fitting again."""

import numpy as np

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import compile_fastmath, limit_blas_threads
from fewfit.active._kernels import compute_distances

MAX_FITTED_ROWS = 20_000  # the centres of a larger pool are fitted to a sample
BLOCK_SIZE = 1024  # rows


@compile_fastmath
def _find_nearest_centres(products: FloatArray, offsets: FloatArray, clusters: IntArray) -> None:
    """Minimise |c|²/2 - c·x over the centres c. `products` has one row per centre."""
    minima = np.full(len(clusters), np.inf)
    for cluster in range(len(products)):
        row, offset = products[cluster], offsets[cluster]
        for n in range(len(clusters)):
            value = offset - row[n]
            clusters[n] = cluster if value < minima[n] else clusters[n]
            minima[n] = value if value < minima[n] else minima[n]


@compile_fastmath
def _update_centres(X: FloatArray, clusters: IntArray, centres: FloatArray) -> None:
    """Move the centre of each non-empty cluster to its mean."""
    sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
    for n in range(len(X)):
        cluster = np.uint64(clusters[n])
        sizes[cluster] += 1
        for j in range(X.shape[1]):
            sums[cluster, j] += X[n, j]
    for index in range(len(centres)):
        for j in range(X.shape[1] if sizes[index] else 0):
            centres[index, j] = sums[index, j] / sizes[index]


def _assign_clusters(X: FloatArray, centres: FloatArray) -> IntArray:
    clusters, offsets = np.zeros(len(X), np.intp), np.einsum("cj,cj->c", centres, centres) / 2
    for start in range(0, len(X), BLOCK_SIZE):
        block = slice(start, start + BLOCK_SIZE)
        _find_nearest_centres(centres @ X[block].T, offsets, clusters[block])
    return clusters


class KMeans:
    """Lloyd's algorithm with k-means++ seeding (Arthur and Vassilvitskii 2007). Initially one cluster."""

    def __init__(self, X: FloatArray, seed: int) -> None:
        self._rng, self._X = np.random.default_rng(seed), X - X.mean(axis=0)
        is_sampled = len(X) > MAX_FITTED_ROWS
        self._sample = self._rng.choice(self._X, MAX_FITTED_ROWS, replace=False) if is_sampled else self._X
        self.centres = np.zeros((1, X.shape[1]))
        self._clusters: IntArray = np.zeros(len(self._sample), np.intp)

    @limit_blas_threads()
    def grow(self, cluster_count: int, max_iterations: int) -> None:
        """Add centres until there are `cluster_count`, then iterate. Surplus clusters stay empty."""
        X, new_centres = self._sample, []
        residuals = X - self.centres.take(self._clusters, axis=0)
        squares = np.einsum("nj,nj->n", residuals, residuals)
        for _ in range(cluster_count - len(self.centres)):
            cumulative = squares.cumsum()
            new_centres.append(X[cumulative.searchsorted(self._rng.random() * cumulative[-1])])
            squares = np.minimum(squares, compute_distances(X, new_centres[-1]) ** 2)
        self.centres = np.vstack([self.centres, *new_centres])
        for _ in range(max_iterations):
            previous, self._clusters = self._clusters, _assign_clusters(X, self.centres)
            _update_centres(X, self._clusters, self.centres)
            if np.array_equal(previous, self._clusters):
                break

    def get_clusters(self) -> IntArray:
        """Each row's cluster."""
        return self._clusters if self._sample is self._X else _assign_clusters(self._X, self.centres)
