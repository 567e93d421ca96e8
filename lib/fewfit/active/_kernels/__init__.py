"""Fast paths that find a score's argmax without computing every score. `strategies` defines the scores."""

import numpy as np

from fewfit._arrays import BoolArray, FloatArray, IntArray
from fewfit._compiled import map_row_slices
from fewfit.active._kernels import searches, spatial_index

type _NearestState = tuple[FloatArray, IntArray, IntArray, FloatArray]


def select_argmax(scores: FloatArray, available: BoolArray) -> list[int]:
    """The available row with the highest score, or no row if all scores tie."""
    row, all_tied = searches.find_argmax(scores, available)
    return [] if all_tied else [row]


def select_top_rows(scores: FloatArray, available: BoolArray, n: int) -> list[int]:
    """The `n` available rows with the highest scores, in descending order, even if all scores tie."""
    if n == 1:
        return [searches.find_argmax(scores, available)[0]]
    top = np.argpartition(np.where(available, scores, -np.inf), -n)[-n:]
    return top[np.argsort(-scores[top])].tolist()


def compute_distances(X: FloatArray, point: FloatArray) -> FloatArray:
    """`np.linalg.norm(X - point, axis=1)`, without its temporary copy of X."""
    out = np.empty(len(X))
    map_row_slices(lambda rows: searches.fill_squared_distances(X[rows], point, out[rows]), len(X), X.size)
    return np.sqrt(out, out=out)


class FastPaths:
    """One pool's incremental searches. Their caches are valid until a row becomes available again."""

    def __init__(self, X: FloatArray, available: BoolArray) -> None:
        self._X, self._available = X, available
        self._nearest: _NearestState | None = None
        self._product_caches: dict[bool, tuple[IntArray, FloatArray]] = {}

    def __reduce__(self) -> tuple[type, tuple[FloatArray, BoolArray]]:
        return FastPaths, (self._X, self._available)

    def remove_row(self, row: int) -> None:
        """Record that `row` is no longer available."""
        if self._nearest:
            self._nearest[0][row] = -1.0

    def find_nearest(self, selected: IntArray) -> tuple[FloatArray, IntArray]:
        """Each row's squared distance to its nearest selected row (0 if unavailable), and that index."""
        X, (bounds, counts, nearest, _) = self._X, self._get_nearest_state()

        def refine_slice(rows: slice) -> None:
            searches.refine_bounds(X, selected, bounds, counts, nearest, rows.start, rows.stop, -1.0)

        map_row_slices(refine_slice, len(X), X.size)
        return np.maximum(bounds, 0), nearest

    def select_farthest(self, selected: IntArray, n: int) -> list[int]:
        """The next `n` queries of GSx. The caller must then select them."""
        k = len(selected)
        extended = np.empty(k + n, np.intp)
        extended[:k] = selected
        if spatial_index.is_faster(self._X.shape[1], k, n):
            spatial_index.select_farthest(self._X, self._available, extended, k)
        else:
            searches.select_farthest(self._X, extended, k, *self._get_nearest_state())
        return extended[k:].tolist()

    def select_max_product(
        self, selected: IntArray, y: FloatArray, predictions: FloatArray, resolution: float, use_dx: bool
    ) -> list[int]:
        """The next query of iGS, or of GSy if `use_dx` is false. `y` holds the labels of `selected`."""
        X = self._X if use_dx else np.empty((len(self._X), 0))
        if use_dx not in self._product_caches:
            self._product_caches[use_dx] = np.zeros(len(X), np.int32), np.full(len(X), np.inf)
        minimisers, minimiser_dx = self._product_caches[use_dx]
        labelled, bounds = (X.take(selected, axis=0), y, y.argsort()), np.zeros(len(X))

        def search_slice(rows: slice) -> None:
            candidates = X[rows], predictions[rows], self._available[rows]
            cached = minimisers[rows], minimiser_dx[rows]
            searches.fill_product_bounds(candidates, labelled, cached, resolution, bounds[rows])

        map_row_slices(search_slice, len(X), len(X) * 10)
        return select_argmax(bounds, self._available)

    def _get_nearest_state(self) -> _NearestState:
        if self._nearest is None:
            counts, nearest = np.zeros(len(self._X), np.int32), np.zeros(len(self._X), np.int32)
            block_maxima = np.full(-(-len(self._X) // searches.BLOCK_SIZE), np.inf)
            self._nearest = np.where(self._available, np.inf, -1.0), counts, nearest, block_maxima
        return self._nearest
