"""Check the solutions to the exercises of notebook 06."""

import pandas as pd
import pytest

from fewfit import compare
from fewfit._files import get_resource_directory
from fewfit.active.ridge import PaperRidge
from fewfit.studies.metrics import mean_curves, normalised_auc


@pytest.fixture(scope="module")
def curves():
    return pd.read_parquet(get_resource_directory("figures") / "greedy_curves.parquet")


def test_greedy_strategies_tie_at_k0(curves):
    auc = normalised_auc(curves[curves["k"] == curves.groupby("dataset")["k"].transform("min")])
    assert len(auc) == 12
    assert (auc[["gsx", "gsy", "igs"]].nunique(axis=1) == 1).all()


@pytest.mark.parametrize("seed", range(3))
def test_larger_penalty_halves_peak_rmse_and_reduces_igs_advantage(curves, seed):
    before = curves.query("dataset == 'wine_red' and strategy in ['random', 'igs']")
    after = compare(["wine_red"], ["random", "igs"], 20, seed, 1, model=PaperRidge(3), progress=False)
    assert mean_curves(after)["rmse"].max() < mean_curves(before)["rmse"].max() / 2
    for K in (20, 30, 60):
        old, new = (normalised_auc(results[results["k"] <= K])["igs"].item() for results in (before, after))
        assert old < new < 1


def test_gsx_rank_on_yacht_depends_on_budget(curves):
    early, late = (normalised_auc(curves[curves["k"] <= K]).loc["yacht", "gsx"] for K in (12, 60))
    assert early < 1 < late
