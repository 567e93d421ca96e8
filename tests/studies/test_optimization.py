import numpy as np
import pandas as pd
import pytest

from fewfit import compare, load_dataset
from fewfit.observations import Goal
from fewfit.studies.metrics import normalised_auc, ranks
from fewfit.studies.optimization import compute_progress, compute_utilities


def compute_metrics(values, goals, order):
    points = compute_utilities(
        np.array(values, float).reshape(len(values), -1), [Goal.parse(goal) for goal in goals]
    )
    return {name: curve.tolist() for name, curve in compute_progress(*points, np.array(order)).items()}


def test_progress_matches_manual_single_objective():
    values = [0, 2, 6, 9, 10]
    assert compute_metrics(values, ["max"], [1, 3, 0, 4]) == {
        "regret": [2, 0.25, 0.25, 0],
        "top_found": [0, 0, 0, 1],
        "hypervolume": [0.2, 0.9, 0.9, 1],
    }
    assert compute_metrics(values, ["min"], [3, 1, 0])["regret"] == [1.5, 1 / 3, 0]
    assert compute_metrics(values, [8.5], [4, 3])["top_found"] == [0, 1]
    assert compute_metrics(values, [(5, 9.5)], [0, 2, 3])["top_found"] == [0, 1, 2]


def test_progress_ignores_infeasible_rows():
    metrics = compute_metrics([[10, 5], [8, 1], [4, 1], [0, 1]], ["max", (None, 2)], [0, 2, 1])
    assert metrics["regret"] == [2, 1, 0]
    assert metrics["top_found"] == [0, 0, 1]


def test_progress_matches_manual_two_objectives():
    metrics = compute_metrics(
        [[0, 4], [1, 3], [3, 2], [2, 0]], ["max", "min"], [1, 3, 2]
    )  # 1, 8 and 10 of 10
    assert metrics["hypervolume"] == [0.1, 0.8, 1]
    assert metrics["top_found"] == [0, 1, 2]
    assert metrics["regret"] == pytest.approx([0.9, 0.2, 0])


def test_compare_ranks_auto_above_random():
    curves = compare("yacht", runs=3, goal="max", budget=16, batch=4, pool_share=1)
    assert list(curves)[-4:] == ["k", "regret", "top_found", "hypervolume"]
    assert set(curves["k"]) == {*range(1, 17)}
    for metric in ("regret", "hypervolume"):
        assert ranks(normalised_auc(curves, metric), metric).loc["yacht", "auto"] == 1


def test_compare_aligns_multiple_targets_by_id():
    X, strength = load_dataset("concrete_cs")
    targets = pd.concat([strength, load_dataset("concrete_slump")[1]], axis=1)
    options = {"runs": 1, "budget": 8, "goal": {"strength": "max", "cement": "min", "slump": (10, None)}}
    curves = compare({"a": (X, targets)}, **options)
    pd.testing.assert_frame_equal(curves, compare({"a": (X, targets[::-1])}, **options))
    assert curves.attrs["settings"]["goal"] == {"strength": "max", "cement": "min", "slump": [10, None]}
    assert curves.query("k == 8")["hypervolume"].between(0.01, 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": {"resistence": "max"}}, "Did you mean 'resistance'"),
        ({"goal": "max", "evaluate": "holdout"}, "the rows found are scored"),
        ({"goal": {"resistance": "max", "froude": (5, None)}}, "meets the constraints"),
    ],
)
def test_compare_rejects_invalid_goal(options, message):
    X, y = load_dataset("yacht")
    with pytest.raises(ValueError, match=message):
        compare({"a": (X.set_axis([*X.columns[:-1], "froude"], axis=1), y)}, "random", 1, **options)


def test_compute_utilities_treats_thresholded_objective_as_objective_and_constraint():
    points, feasible = compute_utilities(np.array([[1.0], [2.0], [3.0]]), [Goal.parse(("max", 1.5, None))])
    assert points[:, 0].argsort().tolist() == [0, 1, 2]
    assert feasible.tolist() == [False, True, True]
