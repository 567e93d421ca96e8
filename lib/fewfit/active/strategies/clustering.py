"""Cluster-based strategies from the later literature, as further baselines."""

import numpy as np
lazy from scipy.spatial.distance import cdist

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import compile_exact
from fewfit.active._kernels import FastPaths, compute_distances
from fewfit.active._kernels.k_means import KMeans
from fewfit.active._kernels.searches import compute_squared_distance, find_argmax
from fewfit.active.cache import Cache
from fewfit.active.pool import Pool
from fewfit.active.strategies import Strategy
from fewfit.active.strategies.greedy import IGS, select_max_product

MAX_ITERATIONS = 100  # of Lloyd's algorithm
WARM_START_ITERATIONS = 4  # after one centre is added to a fitted solution
RESTART_INTERVAL = 64  # clusters; it bounds the warm starts that a restored learner must repeat
MAX_SWEEPS = 10  # of iRDM over its clusters, because the updates can cycle
MAX_CLUSTER_SIZE = 1000  # iRDM samples a larger cluster, because it compares all pairs of members


class LCMD(Strategy):
    """Holzmüller and others (2023): the farthest row of the cluster with the largest sum of squares.

    Each row belongs to the cluster of its nearest selected row.
    """

    passive = True

    def score(self, pool: Pool) -> FloatArray:
        squared_distances, clusters = pool.fast_paths.find_nearest(pool.selected)
        largest_cluster = np.bincount(clusters, squared_distances).argmax()
        return np.sqrt(squared_distances) * (clusters == largest_cluster)

    def active(self, pool: Pool) -> bool:
        return len(pool.selected) > 0


class RDiGS(Strategy):
    """After Wu (2019): with m rows selected, query in the largest of m + 1 k-means clusters that has none.

    Until there are K0 labels, there are at least K0 clusters and the query is the row nearest the centre.
    After that it is the row with the highest iGS score.
    """

    def __init__(self) -> None:
        self._k_means: Cache[KMeans] = Cache()

    def score(self, pool: Pool) -> FloatArray:
        scores = np.zeros(len(pool.X))
        for rows in _find_uncovered_clusters(pool, self._fit_clusters(pool), 1):
            scores[rows] = IGS().score(pool)[rows] if pool.ready else 0
            if not scores.any():
                distances = _compute_centroid_distances(pool.X[rows])
                scores[rows] = 1 / (1 + distances / (distances.max() or 1))
        return scores

    def active(self, pool: Pool) -> bool:
        return True

    def select(self, pool: Pool, n: int) -> list[int]:
        if pool.ready and len(pool.fits) == 1:
            for rows in _find_uncovered_clusters(pool, self._fit_clusters(pool), 1):
                in_cluster = np.bincount(rows, minlength=len(pool.X)) > 0
                if query := select_max_product(pool, FastPaths(pool.X, in_cluster)):
                    return query
        return super().select(pool, n)

    def _fit_clusters(self, pool: Pool) -> IntArray:
        """Each row's cluster. It depends on the seed and the number of clusters, not on earlier calls."""
        count = max(len(pool.selected) + 1, min(pool.n_initial, len(pool.X)))
        first_count = max(count - count % RESTART_INTERVAL, min(pool.n_initial, count))
        k_means = self._k_means.get((pool.epoch, first_count), lambda: _fit_k_means(pool, first_count))
        while len(k_means.centres) < count:
            k_means.grow(len(k_means.centres) + 1, WARM_START_ITERATIONS)
        return k_means.get_clusters()


class IRDM(Strategy):
    """Iterative representativeness-diversity maximisation (Liu and others 2021): one row per k-means cluster.

    A batch of n rows is one design. With m rows selected, it uses the n largest of m + n clusters that have
    none, and the selected rows count towards the diversity.
    """

    passive, nested = True, False

    def score(self, pool: Pool) -> FloatArray:
        """The score in a design of one row."""
        scores = np.full(len(pool.X), -np.inf)
        for rows in self._find_clusters(pool, 1):
            scores[rows] = _compute_diversity(pool.X, rows, pool.selected) - _compute_mean_distance(
                pool.X[rows]
            )
        return scores

    def active(self, pool: Pool) -> bool:
        return True

    def select(self, pool: Pool, n: int) -> list[int]:
        if not (clusters := self._find_clusters(pool, n)):
            return []
        initial = [_select_member(rows, -_compute_centroid_distances(pool.X[rows])) for rows in clusters]
        R = np.concatenate([_compute_mean_distance(pool.X[rows]) for rows in clusters])
        design, offsets = np.append(initial, pool.selected), np.cumsum([0, *map(len, clusters)])
        _optimise_design(pool.X, np.concatenate(clusters), offsets, R, design)
        return design[: len(clusters)].tolist()

    def _find_clusters(self, pool: Pool, n: int) -> list[IntArray]:
        clusters = _fit_k_means(pool, len(pool.selected) + n).get_clusters()
        return [
            np.sort(rows[pool.random_scores[rows].argsort()[:MAX_CLUSTER_SIZE]])
            for rows in _find_uncovered_clusters(pool, clusters, n)
        ]


def _fit_k_means(pool: Pool, cluster_count: int) -> KMeans:
    k_means = KMeans(pool.X, pool.seed)
    k_means.grow(cluster_count, MAX_ITERATIONS)
    return k_means


def _find_uncovered_clusters(pool: Pool, clusters: IntArray, n: int) -> list[IntArray]:
    """The available rows of up to `n` clusters that have no selected row, in descending order of size."""
    sizes = np.bincount(clusters, pool.available)
    sizes[clusters[pool.selected]] = 0
    largest = np.argsort(-sizes, kind="stable")[:n]
    return [np.flatnonzero(pool.available & (clusters == cluster)) for cluster in largest if sizes[cluster]]


@compile_exact
def _optimise_design(
    X: FloatArray, members: IntArray, offsets: IntArray, R: FloatArray, design: IntArray
) -> None:
    """Set design[c] to the member of cluster c that maximises D - R, for each c, until nothing changes."""
    for _ in range(MAX_SWEEPS):
        has_changed = False
        for c in range(len(offsets) - 1):
            rows, previous = members[offsets[c] : offsets[c + 1]], design[c]
            design[c] = -1
            scores = _compute_diversity(X, rows, design) - R[offsets[c] : offsets[c + 1]]
            design[c] = _select_member(rows, scores)
            has_changed |= design[c] != previous
        if not has_changed:
            break


@compile_exact
def _select_member(rows: IntArray, scores: FloatArray) -> int:
    return rows[find_argmax(scores, rows >= 0)[0]]


def _compute_centroid_distances(X: FloatArray) -> FloatArray:
    return compute_distances(X, X.mean(axis=0))


def _compute_mean_distance(X: FloatArray) -> FloatArray:
    """R: each row's mean distance to the other rows."""
    return cdist(X, X).sum(axis=1) / max(len(X) - 1, 1)


@compile_exact
def _compute_diversity(X: FloatArray, rows: IntArray, selected: IntArray) -> FloatArray:
    """D: the distance from `rows` to the nearest of `selected` other than -1, or 0 if there is none."""
    D = np.empty(len(rows))
    for i, n in enumerate(rows):
        nearest = np.inf
        for m in selected:
            if m >= 0:
                nearest = min(nearest, compute_squared_distance(X[n], X[m]))
        D[i] = np.sqrt(nearest) if nearest < np.inf else 0
    return D
