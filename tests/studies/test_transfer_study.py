"""`compare` with sources."""

import numpy as np
import pandas as pd
import pytest

from fewfit import compare
from fewfit.studies.metrics import normalised_auc
from fewfit.widgets import ResultsExplorer

OPTIONS = {"runs": 2, "budget": 6, "n_jobs": 1, "progress": False}


def make_table(seed, row_count):
    X = pd.DataFrame(np.random.default_rng(seed).uniform(-1, 1, (row_count, 3)), columns=["a", "b", "c"])
    return X, np.sin(3 * X["a"]) + X["b"] ** 2


X, Y = make_table(0, 80)
X_OLD, Y_OLD = make_table(1, 40)
DATA, SOURCE = {"new": (X, Y)}, (X_OLD[["c", "b", "a"]], 5 + 2 * Y_OLD)


@pytest.fixture(scope="module")
def curves():
    calls = [compare(DATA, ["random", "igs"], sources=s, **OPTIONS) for s in (None, {"new": {"old": SOURCE}})]
    return pd.concat(calls)


def test_normalised_auc_compares_runs_with_and_without_source(curves):
    auc = normalised_auc(curves).loc["new"]
    assert list(auc.index[::2]) == ["random + no source", "random + sources = old"]
    assert auc["random + no source"] == pytest.approx(1)
    assert auc["random + sources = old"] < 0.7


def test_compare_covers_same_label_counts_with_source(curves):
    assert curves.groupby("sources", dropna=False)["k"].agg(set).tolist() == [{3, 4, 5, 6}] * 2


def test_compare_tells_unnamed_sources_apart():
    sources = [SOURCE, (SOURCE[0].copy(), SOURCE[1].copy()), (X_OLD, -Y_OLD)]
    names = [compare(DATA, ["random"], sources={"new": [s]}, **OPTIONS)["sources"][0] for s in sources]
    assert names[0] == names[1] != names[2]


def test_compare_scopes_sources_by_dataset():
    expected = compare(DATA, ["igs"], **OPTIONS)["rmse"]
    both = compare(DATA | {"other": (X, Y)}, ["igs"], sources={"new": [], "other": [SOURCE]}, **OPTIONS)
    assert both.query("dataset == 'new'")["rmse"].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("convert", "options", "metric"),
    [
        (lambda X, y: (X, y), {"goal": "max"}, "regret"),
        (lambda X, y: (X, y), {"evaluate": "holdout", "batch": 2, "initial": "random"}, "rmse"),
        (lambda X, y: (100 * X.to_numpy(), y.to_numpy()), {"model": "ridge"}, "rmse"),
        (lambda X, y: (X, np.where(y > 0.3, "pass", "fail")), {}, "error_rate"),
    ],
    ids=["goal", "holdout", "arrays", "classes"],
)
def test_compare_gains_from_related_source(convert, options, metric):
    data, sources = {"new": convert(X, Y)}, {"new": [convert(X_OLD, Y_OLD)]}
    without, transferred = (compare(data, ["auto"], sources=s, **options, **OPTIONS) for s in (None, sources))
    assert transferred[metric].mean() < 0.8 * without[metric].mean()


@pytest.mark.parametrize(
    ("sources", "error", "message"),
    [
        ([SOURCE], TypeError, "data set name"),
        ({"nwe": [SOURCE]}, ValueError, "nwe"),
        ({"new": SOURCE}, TypeError, "pair"),
        ({"new": [(X_OLD.add_prefix("x"), Y_OLD)]}, ValueError, "None of its columns"),
    ],
)
def test_compare_rejects_invalid_sources(sources, error, message):
    with pytest.raises(error, match=message):
        compare(DATA, ["random"], sources=sources, **OPTIONS)


def test_explorer_overlays_sources_and_rejects_recompute(curves):
    explorer = ResultsExplorer(curves, DATA)
    explorer.overlay.index = 2
    assert "A has no source; B has sources = old." in explorer.status
    with pytest.raises(ValueError, match="do not hold their sources"):
        explorer.result_sets[explorer.overlay.value].recompute(["new"], {}, "ridge", 1)
