import datetime

import numpy as np
import pandas as pd
import pytest

from fewfit import preprocessing
from fewfit.preprocessing import Encoder


def test_encoder_handles_each_dtype():
    table = pd.DataFrame(
        {
            "two": ["no", "yes", None],
            "three": pd.Categorical([3, 1, 2]),
            "blank": pd.array([1, None, 5], dtype="Int64"),
            "boxed": np.array([1.5, "", 2], dtype=object),
            "day": [datetime.date(1970, 1, day) for day in (1, 2, 4)],
            "flag": [True, False, True],
        }
    )
    encoder = Encoder(scale=False)
    expected = [
        [0, 0, 0, 1, 1, 1.5, 0, 1, 0, 0],
        [1, 1, 0, 0, 3, 1.75, 1, 0, 1, 1],
        [0.5, 0, 1, 0, 5, 2, 3, 1, 0, 0],
    ]
    assert encoder.fit_transform(table).tolist() == expected
    assert encoder.names[-2:] == ["blank is blank", "boxed is blank"]
    assert encoder.transform(table[table.columns[::-1]][1:].assign(three=9, extra=0)).tolist() == [
        [1, 0, 0, 0, 3, 1.75, 1, 0, 1, 1],
        [0.5, 0, 0, 0, 5, 2, 3, 1, 0, 0],
    ]


def test_encoder_standardises_constant_and_offset_columns():
    X = np.c_[[1e9, 1e9 + 1, 1e9 + 2], [0.1] * 3]
    encoder = Encoder()
    assert encoder.fit_transform(X).tolist() == [[-1, 0], [0, 0], [1, 0]]
    assert encoder.transform([[1e9 + 3, 7]]).tolist() == [[2, 0]]


@pytest.mark.parametrize("dtype", [float, np.float32, object, "Int64"])
def test_encoder_matches_levels_across_numeric_dtypes(dtype):
    encoder = Encoder()
    expected = encoder.fit_transform(pd.DataFrame({"x": pd.Categorical([1, 2, 3])}))
    assert (encoder.transform(pd.DataFrame({"x": [1.0, 2.0, 3.0]}).astype(dtype)) == expected).all()


def test_encoder_drops_unique_text_column():
    with pytest.warns(UserWarning, match="'name' is left out"):
        assert Encoder().fit_transform(
            pd.DataFrame({"x": range(30), "name": [f"n{i}" for i in range(30)]})
        ).shape == (30, 1)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"x": [1, np.inf]}), "'x' contains inf at row index 1"),
        (pd.DataFrame({"x": [*range(40), "1..2"]}), "the text '1..2'"),
        (pd.DataFrame({"x": [f"t{i // 2}" for i in range(2100)]}), "1,050 categories"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "duplicate column name 'a'"),
        (np.empty((0, 3)), "at least one row"),
        (np.broadcast_to(0.0, (preprocessing.MAX_ROWS + 1, 1)), "the limit is"),
        (np.broadcast_to(0.0, (10**6, 10**3)), "the limit is"),
    ],
)
def test_encoder_rejects_invalid_input(X, message):
    with pytest.raises(ValueError, match=message):
        Encoder().fit_transform(X)
