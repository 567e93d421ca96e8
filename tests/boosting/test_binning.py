import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fewfit.boosting._trees.binning import BinMapper


@given(
    st.lists(st.floats(width=32) | st.sampled_from([0.0, 1.0]), min_size=1, max_size=80), st.integers(2, 90)
)
def test_bin_mapper_preserves_order_for_dense_and_sparse_input(values, max_bins):
    X = np.array(values)[:, None]
    mapper = BinMapper(X, max_bins, np.random.default_rng(0))
    codes, known = mapper.transform(X, 1).codes[0], ~np.isnan(X[:, 0])
    assert ((codes > 0) == known).all()
    assert codes.max() <= max_bins
    assert (np.diff(codes[known][X[known, 0].argsort()].astype(int)) >= 0).all()
    if len(distinct := np.unique(X[known])) <= max_bins:
        assert len(np.unique(codes[known])) == len(distinct)
    stored = (
        BinMapper(sparse.csc_array(X), max_bins, np.random.default_rng(0))
        .transform(sparse.csc_array(X), 1)
        .sparse
    )
    dense = np.full(len(X), stored.zero_codes[0])
    dense[stored.rows] = stored.codes
    assert (dense == codes).all()
