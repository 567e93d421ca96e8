"""Numerical checks of the claims in notebook 04's text and solutions."""

import re

import nbformat
import numpy as np
import pytest
from sklearn.datasets import make_hastie_10_2

from fewfit import ConcurrentAdaBoostClassifier, load_dataset
from fewfit._files import get_resource_directory
from fewfit.studies import boosting
from fewfit.studies.replay import Replay, moons

CELLS = nbformat.read(get_resource_directory("notebooks") / "04_concurrent_adaboost.ipynb", 4).cells
CODE = [cell.source for cell in CELLS if cell.cell_type == "code"]


def compute_accuracies(dataset, shares, runs):
    variants = {s: boosting.variant(7, s, 50) for s in shares}
    scores = boosting.evaluate({"data": dataset}, variants, runs, n_jobs=1, progress=False)
    return scores.groupby("variant")["accuracy"].mean()


@pytest.mark.parametrize("seed", range(3))
def test_notebook_04_round_matches_library_and_reweights_error_to_half(seed, tmp_path, capsys):
    scope = {}
    exec(CODE[0], scope)
    scope |= {"random_state": seed, "out": tmp_path}
    markers = ("import numpy", "def member", "def boosting_round", "assert np.allclose")
    for marker in markers:
        exec(next(source for source in CODE if marker in source), scope)
    stump, boosted = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert boosted > 90
    assert boosted > stump + 5

    exec(re.search(r"```python\n(.*?)```", CELLS[-1].source, re.DOTALL)[1], scope)
    assert float(capsys.readouterr().out) == pytest.approx(0.5)


def test_default_variant_selects_round_count_and_depth():
    settings = boosting.paper_variants(7, [0.1], 5)[boosting.REAL]
    model = ConcurrentAdaBoostClassifier(**settings, random_state=0).fit(*moons())
    assert model.n_estimators_ > 5
    assert model.depths_.max() > 1


def test_vote_stalls_on_hastie_problem():
    parts = boosting.split(*make_hastie_10_2(60_000, random_state=0), seed=0)
    vote = ConcurrentAdaBoostClassifier(**boosting.variant(7, 0.1, 1), random_state=0).fit(parts[0], parts[2])
    is_positive = vote.member_outputs(parts[1], 0) > 0
    assert (is_positive.mean(axis=1) < 0.15).all()
    assert is_positive.any(axis=0).mean() > 0.25
    assert (vote.predict(parts[1]) > 0).mean() < 0.01

    variants = {
        "classic": boosting.variant(1, 1.0, 50),
        "vote": boosting.variant(7, 0.1, 50),
        "newton": {"n_estimators": 50, "max_depth": 1},
    }
    final = boosting.staged_errors(parts, variants).groupby("variant")["error"].last()
    assert final["newton"] < final["classic"] < 0.25
    assert final["vote"] > 1.5 * final["classic"]


@pytest.mark.slow
def test_three_row_resamples_reduce_accuracy(get_external_path):
    get_external_path("data/downloads/QSO.csv"), get_external_path("data/downloads/test_text.txt")
    tweets, quasars = load_dataset("tweets"), load_dataset("quasar_sample")
    sizes = [round(0.8 * s * len(y)) for s, (_, y) in ((0.01, tweets), (0.01, quasars), (0.00006, quasars))]
    assert sizes == [3, 480, 3]
    on_tweets, on_quasars = (
        compute_accuracies(tweets, [0.01, 1.0], 6),
        compute_accuracies(quasars, [0.00006, 0.01, 1.0], 2),
    )
    assert on_tweets[0.01] < on_tweets[1.0] - 0.05
    assert on_quasars[0.01] >= on_quasars[1.0]
    assert on_quasars[0.00006] < on_quasars[0.01] - 0.05


def test_small_resamples_diversify_stumps():
    def measure_first_round(s, seed):
        grid_predictions = Replay(*moons(), s=s, rounds=1, seed=seed).at(1).grid_predictions
        disagreement = ((grid_predictions["members"] > 0) != grid_predictions["vote"]).mean()
        return disagreement, all(np.diff(grid_predictions["vote"], axis=axis).any() for axis in (0, 1))

    small, large = (np.mean([measure_first_round(s, seed) for seed in range(6)], axis=0) for s in (0.01, 1.0))
    assert large[0] < 0.08
    assert small[0] > 3 * large[0]
    assert large[1] == 0
    assert small[1] >= 0.5
