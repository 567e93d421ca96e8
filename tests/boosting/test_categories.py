import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from fewfit import ConcurrentAdaBoostClassifier, ConcurrentAdaBoostRegressor
from fewfit.boosting._categories import CategoryEncoder

parametrize_estimator = pytest.mark.parametrize(
    "estimator", [ConcurrentAdaBoostClassifier, ConcurrentAdaBoostRegressor]
)


def make_text_column(rng, levels, rows):
    return pd.Series(rng.integers(levels, size=rows)).map("level {}".format)


def test_classifier_handles_missing_unseen_and_unique_levels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"colour": rng.choice(["red", "green", "blue", None], 400), "id": map("id {}".format, range(400))}
    )
    y = (X["colour"] == "green") ^ (rng.random(400) < 0.1)
    model = ConcurrentAdaBoostClassifier(random_state=0).fit(X, y)
    new = pd.DataFrame({"colour": ["green", "red", "pink", None], "id": "new"})
    assert model.predict(new).tolist() == [True, False, False, False]
    assert model.feature_importances_.tolist() == [1, 0]


@pytest.mark.parametrize("options", [{}, {"max_depth": 1}, {"max_depth": 5}, {"algorithm": "discrete"}])
@pytest.mark.parametrize("class_count", [2, 4])
def test_classifier_ignores_high_cardinality_noise(options, class_count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    y = pd.qcut(X.sum(axis=1) + rng.normal(0, 2, 3000), class_count, labels=False)
    noisy = X.assign(**{f"noise {k}": make_text_column(rng, 200, 3000) for k in range(5)})
    assert (
        ConcurrentAdaBoostClassifier(random_state=0, **options).fit(noisy, y).feature_importances_[3:].sum()
        < 0.01
    )


def test_classifier_approaches_bayes_loss_with_high_cardinality():
    rng = np.random.default_rng(0)
    level, effects = rng.integers(400, size=8000), rng.normal(0, 1.5, 400)
    X, y = pd.DataFrame({"shop": level.astype(str)}), rng.random(8000) < expit(effects[level])
    proba = ConcurrentAdaBoostClassifier(random_state=0).fit(X[:4000], y[:4000]).predict_proba(X[4000:])[:, 1]
    positives, rows = np.bincount(level[:4000], y[:4000], 400), np.bincount(level[:4000], minlength=400)
    bayes = ((positives + 1.2) / (rows + 2.4))[level[4000:]]  # Beta(1.2, 1.2) is close to the true prior
    assert log_loss(y[4000:], proba) < 1.03 * log_loss(y[4000:], bayes)


@pytest.mark.parametrize("levels", [5, 100])
def test_encoder_ignores_validation_labels(levels):
    X = pd.DataFrame({"text": make_text_column(np.random.default_rng(0), levels, 1000)})
    y, held_out = (X["text"] < "level 3").to_numpy(np.uint8), np.arange(0, 1000, 3)
    flipped = y.copy()
    flipped[held_out] ^= 1
    first, second = (encoder := CategoryEncoder()).fit_levels(X), encoder.fit_levels(X)
    for matrix, labels in ((first, y), (second, flipped)):
        encoder.fit_values(matrix, labels, np.ones(1000), held_out[None], np.random.default_rng(0))
    np.testing.assert_array_equal(first, second)
    assert roc_auc_score(y[held_out], first[held_out, 0]) > 0.95


def test_encoder_separates_middle_class():
    """The mean class is 1 in every level."""
    rng = np.random.default_rng(0)
    level = rng.integers(200, size=3000)
    y = np.where(level % 2, 1, rng.choice([0, 2], 3000))
    X = pd.DataFrame({"text": level.astype(str)})
    assert (
        np.mean((ConcurrentAdaBoostClassifier(random_state=0).fit(X, y).predict(X) == 1) == (y == 1)) > 0.99
    )


@pytest.mark.parametrize("dtype", ["category", object, float])
def test_encoder_equates_integer_and_float_levels(dtype):
    codes = pd.Series(np.tile([1, 2, 3], 40))
    model = ConcurrentAdaBoostClassifier(random_state=0).fit(
        pd.DataFrame({"code": codes.astype("category")}), codes == 2
    )
    assert model.score(pd.DataFrame({"code": codes.astype(float).astype(dtype)}), codes == 2) == 1


def test_regressor_uses_informative_levels_and_ignores_noise_levels():
    rng = np.random.default_rng(0)
    level, effects = rng.integers(400, size=6000), rng.normal(size=400)
    X = pd.DataFrame({"shop": pd.Categorical(level), "noise": make_text_column(rng, 400, 6000)})
    y = effects[level] + rng.normal(size=6000)
    model = ConcurrentAdaBoostRegressor(random_state=0).fit(X[:4000], y[:4000])
    assert model.score(X[4000:], effects[level[4000:]]) > 0.85
    assert model.feature_importances_[1] == 0


@parametrize_estimator
@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("text_row", [7, 507])
def test_encoder_reads_text_cell_in_numeric_column_as_missing(estimator, dtype, text_row):
    """A CSV reader gives the whole column as text, whether the cell is in a training row or a test row."""
    numbers = pd.DataFrame({"dose": np.random.default_rng(0).uniform(0, 1000, 600).astype(dtype)})
    y, text = (numbers["dose"] > 500).astype(int), numbers.astype(str)
    numbers, text.loc[text_row] = numbers.drop(text_row).reindex(text.index), "<0.1"
    with pytest.warns(UserWarning, match=f"'dose'.*'<0.1' at index {text_row}") as caught:
        predictions = estimator(random_state=0).fit(text[:400], y[:400]).predict(text[400:])
    np.testing.assert_array_equal(
        predictions, estimator(random_state=0).fit(numbers[:400], y[:400]).predict(numbers[400:])
    )
    assert caught[0].filename == __file__


@pytest.mark.parametrize("levels", [["1", "2", "3", "A", "B"], [str(10_000 + k) for k in range(30)]])
def test_encoder_keeps_integer_codes_as_levels(levels):
    (encoder := CategoryEncoder()).fit_levels(pd.DataFrame({"code": levels * 20}))
    assert encoder.levels[0].tolist() == levels


def test_encoder_rejects_text_column_that_was_numeric():
    model = ConcurrentAdaBoostRegressor().fit(pd.DataFrame({"dose": [0.5, 1.5]}), [0, 1])
    with pytest.raises(ValueError, match=r"'dose'.*'high' at index 0"):
        model.predict(pd.DataFrame({"dose": ["high", "low"]}))


@parametrize_estimator
def test_predict_warns_if_all_levels_are_unseen(estimator):
    codes = np.arange(90) % 3
    model = estimator(random_state=0).fit(pd.DataFrame({"solvent": np.array(["a", "b", "c"])[codes]}), codes)
    with pytest.warns(UserWarning, match="No level of column 'solvent'") as caught:
        model.predict(pd.DataFrame({"solvent": codes}))
    assert caught[0].filename == __file__
