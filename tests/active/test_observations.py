import numpy as np
import pandas as pd
import pytest

from fewfit import ActiveLearner
from fewfit.observations import Censoring, Observation, split_censoring

X = np.linspace(0, 10, 30)[:, None]
ROWS = [0, 5, 10, 15, 20, 29]


@pytest.mark.parametrize(
    ("text", "symbol", "remainder"),
    [("<1", "<", "1"), ("≤1", "<", "1"), (" >= 2 mM", ">", "2 mM"), ("≥2", ">", "2"), ("1<2", "", "1<2")],
)
def test_split_censoring_parses_prefix(text, symbol, remainder):
    censoring, actual_remainder = split_censoring(text)
    assert (censoring.symbol, actual_remainder) == (symbol, remainder)


@pytest.mark.parametrize("targets", [None, ["y"]])
@pytest.mark.parametrize(
    "container",
    [list, lambda values: pd.Series(values, name="y"), lambda values: pd.DataFrame({"y": values})],
)
def test_tell_accepts_observation_objects(targets, container):
    observations = [Observation(3, Censoring.LEFT), 2, Observation(4), 6, 8, Observation(9, Censoring.RIGHT)]
    from_text, from_objects = (ActiveLearner(X, targets=targets) for _ in range(2))
    from_text.tell(ROWS, ["<3", 2, 4, 6, 8, ">9"])
    from_objects.tell(ROWS[:-1], container(observations[:-1]))
    from_objects.tell(ROWS[-1], observations[-1])
    np.testing.assert_array_equal(from_objects.predict(), from_text.predict())


@pytest.mark.parametrize("model", ["auto", "ridge"])
def test_predict_clips_censored_rows_to_limit(model):
    learner = ActiveLearner(X, model=model)
    learner.tell(ROWS, ["<3", 2, "<4", 6, 8, ">9"])
    learner.tell(10, "<5", replicate=True)
    for in_pool, unclipped in zip(
        (learner.predict(), *learner.predict_interval()),
        (learner.predict(X), *learner.predict_interval(X)),
        strict=True,
    ):
        expected = [min(unclipped[0], 3), 2, 4.5, 6, 8, max(unclipped[29], 9)]
        np.testing.assert_allclose(in_pool[ROWS], expected)
    assert learner.predict()[0] < 3
