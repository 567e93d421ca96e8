"""Find the best splits on one level of a tree from histograms, and route rows through splits.

A tree is an array of splits in heap order: node k has the children 2k + 1 and 2k + 2. A node's `slot` is its
index within its level. A split is (feature, code, shift): a row goes right if its code minus `shift`, as a
byte, exceeds `code`, so a shift of 1 wraps missing values to the right. Feature -1 sends every row left.

A split's score is the sum of G² / (H + penalty) over its children, where G sums gradients and H sums
Hessians. With gradients of ±1 and Hessians of 1, that ranks splits as the Gini impurity does. For a vote
among more than two classes, `classes` holds each draw's class, and each class has a G that counts its draws.
Sums are stored as (G..., H). numba removes the branches for `classes` when it is None.
"""

from typing import NamedTuple

import numpy as np

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import compile_exact, compile_inline
from fewfit.boosting._trees.binning import SparseCodes

FEATURE, CODE, SHIFT = range(3)
CODE_COUNT = 256
MIN_HESSIAN = 1e-9  # a smaller H is rounding error
MIN_VECTORIZED_ROWS = 32
CHUNK_SIZE = 8192  # rows that are routed together


class Draws(NamedTuple):
    """Resamples, with axes (member, draw)."""

    rows: IntArray
    gradient: FloatArray
    hessian: FloatArray


class Nodes(NamedTuple):
    """Trees under construction, with axes (member, node)."""

    splits: IntArray
    gains: FloatArray  # the split's score minus the unsplit node's
    sums: FloatArray  # over the node's draws, for leaves too


class Level(NamedTuple):
    """The search on one level. Member j searches features[spans[j, 0]:spans[j, 1]]."""

    features: IntArray
    spans: IntArray
    max_codes: IntArray  # by feature
    penalty: float
    is_open: IntArray  # by member and slot: whether the node may split
    histograms: FloatArray  # buffer for one feature's sums, by slot and code
    slots: IntArray  # buffer for the slots to search


class SparseResample(NamedTuple):
    sums: FloatArray  # over the draws of each row
    entries: IntArray  # indices of the drawn rows' stored values, grouped by feature
    indptr: IntArray  # of each feature's entries


@compile_exact
def sum_roots(draws: Draws, classes: IntArray | None, sums: FloatArray) -> None:
    for j in range(len(sums)):
        G = H = 0.0
        for i in range(draws.rows.shape[1]):
            G += draws.gradient[j, i]
            H += draws.hessian[j, i]
            if classes is not None:
                sums[j, 0, classes[j, i]] += draws.gradient[j, i]
        sums[j, 0, -1] = H
        if classes is None:
            sums[j, 0, 0] = G


@compile_inline
def _find_best_threshold(
    bins: FloatArray, slot: int, sums: FloatArray, k: int, top: int, penalty: float, classes: IntArray | None
) -> tuple[float, int, int]:
    """Return the score, code and shift of node k's best split, from its histogram bins[slot, :top + 1]."""
    last = 1 if classes is None else sums.shape[1] - 1
    G_total, H_total, has_missing = sums[k, 0], sums[k, last], bins[slot, 0, last] > 0
    first = 1
    while first < top and bins[slot, first, last] == 0:  # a deep node leaves many bins empty
        first += 1
    best, best_code, best_shift = 0.0, np.uint8(0), 0
    for shift in range(2 if has_missing else 1):  # missing values go left, and then right
        G = H = 0.0
        if classes is not None:
            class_G = np.zeros(last)
        for code in range(np.uint8(0 if has_missing and not shift else first), np.uint8(top)):
            G += bins[slot, code, 0]
            H += bins[slot, code, last]
            if H_total - MIN_HESSIAN <= H:
                break
            square_left, square_right = G * G, (G_total - G) * (G_total - G)
            if classes is not None:
                for c in range(1, last):
                    class_G[c] += bins[slot, code, c]
                    square_left += class_G[c] ** 2
                    square_right += (sums[k, c] - class_G[c]) ** 2
            H_left, H_right = H + penalty, H_total - H + penalty
            score = (square_left * H_right + square_right * H_left) / (H_left * H_right)
            score = score if H > MIN_HESSIAN else 0.0  # conditional expressions avoid branch mispredictions
            is_better = score > best * (1 + 1e-12)
            best_code = np.uint8(code) if is_better else best_code
            best_shift = shift if is_better else best_shift
            best = score if score > best else best
    return best, np.int64(best_code), best_shift  # type: ignore[return-value]


@compile_inline
def _try_feature(
    feature: int, j: int, slots: IntArray, classes: IntArray | None, level: Level, nodes: Nodes
) -> None:
    """In member j's nodes at `slots`, split on `feature` where that improves the gain."""
    histograms, sums, gains, splits = level.histograms, nodes.sums[j], nodes.gains[j], nodes.splits[j]
    top, penalty = level.max_codes[feature], level.penalty
    for i in range(len(slots)):
        slot, k = slots[i], len(histograms) - 1 + slots[i]
        score, code, shift = _find_best_threshold(histograms, slot, sums, k, top, penalty, classes)
        gain = score
        for c in range(sums.shape[1] - 1):
            gain -= sums[k, c] * sums[k, c] / (sums[k, -1] + penalty)
        if gain > gains[k] + 1e-9 * score:  # a tie goes to the earlier feature
            gains[k], splits[k, FEATURE] = gain, feature
            for c in range(sums.shape[1]):
                left = 0.0
                for left_code in range(shift, code + 1):
                    left += histograms[slot, left_code, c]
                sums[2 * k + 1, c], sums[2 * k + 2, c] = left, sums[k, c] - left
            if not histograms[slot, 0, -1] > 0:  # unseen missing values follow the child with the larger H
                shift = 1 if 2 * sums[2 * k + 1, -1] < sums[k, -1] else 0
            next_code = code + 1  # the threshold is stored midway between the adjacent nonempty bins
            while next_code < top and histograms[slot, next_code, -1] < MIN_HESSIAN:
                next_code += 1
            midpoint = (code + next_code - 1) // 2  # with code 0, only missing values go left
            splits[k, CODE], splits[k, SHIFT] = (midpoint - shift, shift) if code else (0, 0)


@compile_exact
def open_level(nodes: Nodes, is_open: IntArray) -> None:
    """Mark the nodes whose parent split as open. Until a node splits, all its draws go to its left child."""
    p, width = is_open.shape
    for j in range(p):
        for slot in range(width):
            k = width - 1 + slot
            is_open[j, slot] = k == 0 or nodes.splits[j, (k - 1) // 2, FEATURE] >= 0
            for c in range(nodes.sums.shape[2]):
                nodes.sums[j, 2 * k + 1, c] = nodes.sums[j, k, c]


@compile_exact
def split_dense(
    drawn_codes: IntArray,
    draws: Draws,
    classes: IntArray | None,
    row_slots: IntArray,
    offsets: IntArray,
    level: Level,
    nodes: Nodes,
) -> None:
    """Split one level of each member's tree. `drawn_codes` has axes (member, feature, draw)."""
    width, cells = len(level.histograms), level.histograms.reshape(-1)
    stride = np.uint64(2 if classes is None else level.histograms.shape[2])
    for j in range(len(drawn_codes)):
        gradient, hessian = draws.gradient[j], draws.hessian[j]
        for i in range(len(offsets)):  # the start of the histogram of each draw's node
            offsets[i] = row_slots[j, draws.rows[j, i]] * CODE_COUNT if width > 1 else 0
        count = 0
        for slot in range(width):
            level.slots[count] = slot
            count += level.is_open[j, slot]
        for f in range(level.spans[j, 1] - level.spans[j, 0]):
            feature, codes = level.features[level.spans[j, 0] + f], drawn_codes[j, f]
            for i in range(count):
                first = np.uint64(level.slots[i] * CODE_COUNT) * stride
                for cell in range(first, first + np.uint64(level.max_codes[feature] + 1) * stride):
                    cells[cell] = 0.0
            for i in range(len(offsets)):
                index = np.uint64(offsets[i] + codes[i]) * stride
                G, H = gradient[i], hessian[i]
                cells[index if classes is None else index + classes[j, i]] += G
                cells[index + stride - np.uint64(1)] += H
            _try_feature(feature, j, level.slots[:count], classes, level, nodes)


@compile_exact
def split_sparse(
    table: SparseCodes,
    resample: SparseResample,
    classes: IntArray | None,
    row_slots: IntArray,
    j: int,
    level: Level,
    nodes: Nodes,
) -> None:
    """Split one level of member j's tree, searching only open nodes in which a feature has stored values.

    A histogram starts with all of its node's draws in zero's bin, and each stored value is moved from there.
    """
    histograms, width = level.histograms, len(level.histograms)
    last_feature = np.full(width, -1)
    for f in range(level.spans[j, 1] - level.spans[j, 0]):
        feature, count = level.features[level.spans[j, 0] + f], 0
        zero = table.zero_codes[feature]
        for i in range(resample.indptr[f], resample.indptr[f + 1]):
            row, code = table.rows[resample.entries[i]], table.codes[resample.entries[i]]
            slot = row_slots[row]
            if last_feature[slot] != feature and level.is_open[j, slot]:
                last_feature[slot], level.slots[count] = feature, slot
                count += 1
                for c in range(histograms.shape[2]):
                    for other_code in range(level.max_codes[feature] + 1):
                        histograms[slot, other_code, c] = 0.0
                    histograms[slot, zero, c] = nodes.sums[j, width - 1 + slot, c]
            for c in range(2 if classes is None else histograms.shape[2]):
                histograms[slot, code, c] += resample.sums[row, c]
                histograms[slot, zero, c] -= resample.sums[row, c]
        if count:
            _try_feature(feature, j, level.slots[:count], classes, level, nodes)


@compile_exact
def collect_entries(
    table: SparseCodes, draws: Draws, classes: IntArray | None, j: int, features: IntArray, n: int, width: int
) -> SparseResample:
    """Return member j's resample of `features`, for a table of `n` rows with `width` sums for each."""
    sums = np.zeros((n, width))
    for i, row in enumerate(draws.rows[j]):
        sums[row, 0 if classes is None else classes[j, i]] += draws.gradient[j, i]
        sums[row, -1] += draws.hessian[j, i]
    entries, indptr = np.empty(len(table.rows) + 1, np.uint32), np.zeros(len(features) + 1, np.int64)
    count = 0
    for f, feature in enumerate(features):
        for entry in range(table.indptr[feature], table.indptr[feature + 1]):
            entries[count] = entry
            count += sums[table.rows[entry], -1] > 0
        indptr[f + 1] = count
    return SparseResample(sums, entries, indptr)


@compile_exact
def route_rows(
    codes: IntArray, sparse: SparseCodes | None, trees: IntArray, levels: tuple, start: int, out: IntArray
) -> None:
    """Move rows through range(*levels). out[t, i] is the slot of row start + i in tree t.

    Each split is evaluated on all rows, because that vectorises and a traversal by row does not.
    Only a few dense rows are traversed.
    """
    if sparse is None and out.shape[1] < MIN_VECTORIZED_ROWS:
        for t in range(len(trees)):
            for i in range(out.shape[1]):
                for level in range(levels[0], levels[1]):
                    k = (1 << level) - 1 + out[t, i]
                    shifted = np.uint8(codes[max(trees[t, k, FEATURE], 0), start + i] - trees[t, k, SHIFT])
                    out[t, i] = 2 * out[t, i] + ((trees[t, k, FEATURE] >= 0) & (shifted > trees[t, k, CODE]))
        return
    goes_right, buffer = np.empty(CHUNK_SIZE, np.uint8), np.empty(CHUNK_SIZE, np.uint8)
    for t in range(len(trees)):
        for low in range(0, out.shape[1], CHUNK_SIZE):
            slots = out[t, low : low + CHUNK_SIZE]
            for level in range(levels[0], levels[1]):
                width = 1 << level
                for i in range(len(slots)):
                    goes_right[i] = 0
                for slot in range(width):
                    split = trees[t, width - 1 + slot]
                    if split[FEATURE] < 0:
                        continue
                    if sparse is None:
                        column = codes[split[FEATURE], start + low :]
                    else:
                        column = _unpack_column(sparse, split[FEATURE], start + low, buffer[: len(slots)])
                    node, code, shift = np.uint8(slot), np.uint8(split[CODE]), np.uint8(split[SHIFT])
                    for i in range(len(slots)):
                        goes_right[i] |= np.uint8((slots[i] == node) & (np.uint8(column[i] - shift) > code))
                for i in range(len(slots)):
                    slots[i] = 2 * slots[i] + goes_right[i]


@compile_inline
def _unpack_column(table: SparseCodes, feature: int, start: int, out: IntArray) -> IntArray:
    """Fill `out` with a sparse feature's codes in the rows from `start`."""
    out[:] = table.zero_codes[feature]
    entry, stop = table.indptr[feature], table.indptr[feature + 1]
    entry += np.searchsorted(table.rows[entry:stop], start)
    while entry < stop and table.rows[entry] < start + len(out):
        out[table.rows[entry] - start] = table.codes[entry]
        entry += 1
    return out
