"""The built-in weak learner: small trees, grown level by level from histograms of binned features."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import compile_exact
from fewfit.boosting._inputs import Matrix
from fewfit.boosting._kernels import Derivatives
from fewfit.boosting._trees import splitting
from fewfit.boosting._trees.binning import BinMapper, BinnedData
from fewfit.boosting._trees.splitting import FEATURE, Draws, Level, Nodes
from fewfit.boosting._weak_learners import Batch, Members

MAX_DEPTH = 8  # so that a leaf index fits a byte
MAX_LEAF_VALUE = 4.0


class TreeLearner:
    """A `WeakLearner` whose table is a `BinnedData`, and whose models are arrays of splits."""

    row_chunk_size = 4096

    def __init__(self, bins: BinMapper) -> None:
        self.bins = bins

    def prepare(self, X: Matrix, thread_count: int) -> BinnedData:
        return self.bins.transform(X, thread_count)

    def count_stored_values(self, table: BinnedData) -> IntArray:
        return np.diff(table.sparse.indptr) if table.sparse else np.full(len(table.codes), table.row_count)

    def estimate_cost(self, table: BinnedData, draw_count: int, depth: int) -> int:
        entry_count = len(table.sparse.rows) if table.sparse else draw_count * len(table.codes)
        histogram_cost = 2**depth * len(self.bins.thresholds)
        return 20 * draw_count + 2 * depth * (entry_count + table.row_count // 4) + histogram_cost

    def fit_classes(self, table: BinnedData, batch: Batch, y: IntArray, class_count: int) -> Members:
        labels, ones = y.take(batch.rows), np.ones(batch.rows.shape, np.float32)
        if class_count == 2:
            members = self._grow(table, batch, Draws(batch.rows, labels * np.float32(2) - 1, ones), 0.0)
            G, H = members.values.transpose(2, 0, 1)
            return members._replace(values=G > 0, correct_counts=((H + abs(G)) / 2).sum(axis=1))
        members = self._grow(table, batch, Draws(batch.rows, ones, ones), 0.0, labels, class_count)
        counts = members.values[..., :-1]
        return members._replace(values=counts.argmax(axis=2), correct_counts=counts.max(axis=2).sum(axis=1))

    def fit_gradients(
        self, table: BinnedData, batch: Batch, derivatives: Derivatives, penalty: float
    ) -> Members:
        draws = Draws(batch.rows, *np.empty((2, *batch.rows.shape), np.float32))
        _gather_derivatives(derivatives.gradient, derivatives.hessian, draws)
        members = self._grow(table, batch, draws, penalty)
        G, H = members.values.transpose(2, 0, 1)
        values = np.maximum(np.minimum(G / (H + penalty), MAX_LEAF_VALUE), -MAX_LEAF_VALUE)
        return members._replace(values=values.astype(np.float32))

    def find_leaves(self, table: BinnedData, models: np.ndarray, start: int, stop: int) -> IntArray:
        leaves = np.zeros((len(models), stop - start), np.uint8)
        splitting.route_rows(
            table.codes, table.sparse, models, (0, models.shape[1].bit_length()), start, leaves
        )
        return leaves

    def _grow(
        self,
        table: BinnedData,
        batch: Batch,
        draws: Draws,
        penalty: float,
        classes: IntArray | None = None,
        gradient_count: int = 1,
    ) -> Members:
        """Grow the trees, and fill `batch.leaves`. The returned values are the leaves' sums (G..., H)."""
        p, split_count, sum_count = len(batch.rows), 2**batch.depth - 1, gradient_count + 1
        splits = np.zeros((p, split_count, 3), np.int32)
        splits[..., FEATURE] = -1
        nodes = Nodes(splits, np.zeros((p, split_count)), np.zeros((p, 2 * split_count + 1, sum_count)))
        splitting.sum_roots(draws, classes, nodes.sums)
        batch.leaves.fill(0)

        split_level = _prepare_search(table, batch, draws, classes, sum_count)
        features, root_spans, branch_spans = batch.subsets
        for depth in range(batch.depth):
            is_open, spans = np.empty((p, 2**depth), np.uint8), branch_spans if depth else root_spans
            buffers = np.empty((2**depth, splitting.CODE_COUNT, sum_count)), np.empty(2**depth, np.int64)
            splitting.open_level(nodes, is_open)
            split_level(Level(features, spans, self.bins.max_codes, penalty, is_open, *buffers), nodes)
            splitting.route_rows(table.codes, table.sparse, splits, (depth, depth + 1), 0, batch.leaves)
        return Members(splits, nodes.sums[:, split_count:], splits[..., FEATURE].ravel(), nodes.gains.ravel())


def _prepare_search(
    table: BinnedData, batch: Batch, draws: Draws, classes: IntArray | None, sum_count: int
) -> Callable[[Level, Nodes], None]:
    """Gather the resamples' codes once, and return the function that splits one level of every tree."""
    features, root_spans, branch_spans = batch.subsets
    spans, sparse = branch_spans if batch.depth > 1 else root_spans, table.sparse
    if sparse is None:
        width = max(stop - start for start, stop in spans.tolist())
        codes = np.empty((len(spans), width, draws.rows.shape[1]), np.uint8)
        _gather_codes(table.codes, draws.rows, features, spans, codes)
        offsets = np.empty(draws.rows.shape[1], np.uint16)
        return partial(splitting.split_dense, codes, draws, classes, batch.leaves, offsets)
    resamples = [
        splitting.collect_entries(sparse, draws, classes, j, features[start:stop], table.row_count, sum_count)
        for j, (start, stop) in enumerate(spans.tolist())
    ]

    def split_level(level: Level, nodes: Nodes) -> None:
        for j, resample in enumerate(resamples):
            splitting.split_sparse(sparse, resample, classes, batch.leaves[j], j, level, nodes)

    return split_level


@compile_exact
def _gather_derivatives(gradient: FloatArray, hessian: FloatArray, draws: Draws) -> None:
    for j in range(len(draws.rows)):
        for i in range(draws.rows.shape[1]):
            row = draws.rows[j, i]
            draws.gradient[j, i], draws.hessian[j, i] = gradient[row], hessian[row]


@compile_exact
def _gather_codes(codes: IntArray, rows: IntArray, order: IntArray, spans: IntArray, out: IntArray) -> None:
    for j in range(len(rows)):
        resample = rows[j]
        for f in range(spans[j, 1] - spans[j, 0]):
            source, target = codes[order[spans[j, 0] + f]], out[j, f]
            for i in range(len(resample)):
                target[i] = source[resample[i]]
