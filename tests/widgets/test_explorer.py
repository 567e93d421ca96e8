import json
import os
import threading

import numpy as np
import pandas as pd
import pytest

from fewfit import compare, load_dataset
from fewfit._files import get_resource_directory
from fewfit.plots.style import format_model_label
from fewfit.report import Report
from fewfit.studies.metrics import normalised_auc
from fewfit.widgets import ResultsExplorer

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_small_comparison(datasets, strategies=("random", "igs"), **options):
    return compare(datasets, strategies, runs=2, budget=15, progress=False, n_jobs=1, **options)


def make_custom_dataset():
    X = np.random.default_rng(0).normal(size=(60, 2))
    return X, 1000 * X[:, 0] ** 2


def run_recompute(explorer, runs=1):
    explorer.recompute_controls.runs.value = runs
    explorer.recompute_controls.start_button.click()
    if thread := explorer.recompute_controls.thread:
        thread.join()


def find_result_set(explorer, *substrings):
    return next(name for name in explorer.result_sets if all(substring in name for substring in substrings))


@pytest.mark.slow
def test_explorer_tables_follow_controls(change_control):
    explorer = ResultsExplorer()
    assert explorer.status.startswith(
        "Shipped (notebook 02): 12 data sets, ridge (λ = 0.01), pool evaluation"
    )
    change_control(explorer, explorer.K, 25)
    change_control(explorer, explorer.toggles.buttons["random"], False)
    curves = pd.read_parquet(get_resource_directory("figures") / "greedy_curves.parquet")
    expected = normalised_auc(curves.query("k <= 25")).drop(columns="random")
    np.testing.assert_allclose(explorer.auc, expected, rtol=1e-5)
    assert explorer.p.shape == (5, 5)
    assert explorer.ranks.max().max() == 5
    change_control(explorer, explorer.K, explorer.K.min)
    change_control(explorer, explorer.dataset, "cps")
    assert explorer.K.value == 19
    change_control(explorer, explorer.metric, "cc")
    for name in list(explorer.result_sets)[1:]:
        change_control(explorer, explorer.overlay, name)
        change_control(explorer, explorer.study, name)
    for name in explorer.toggles.selected:
        explorer.toggles.buttons[name].value = False
    assert explorer.auc.empty
    assert explorer.error is None


def test_explorer_separates_models():
    crossed = run_small_comparison(["yacht"], model={"ridge": "ridge", "auto": "auto"})
    explorer = ResultsExplorer(crossed)
    assert [results.models for results in explorer.result_sets.values()] == [["ridge"], ["auto"]]
    np.testing.assert_allclose(explorer.auc, normalised_auc(crossed.query("model == 'ridge'")))
    mixed = ResultsExplorer(run_small_comparison(["yacht"], ["random", "auto"]))
    assert list(mixed.auc) == ["random + ridge", "auto + auto"]
    run_recompute(mixed)
    assert "Choose a model" in mixed.status


def test_explorer_lists_newest_results_first(tmp_path):
    for mtime, name in enumerate(["older", "newer"]):
        Report("out").data(run_small_comparison({name: make_custom_dataset()}), f"{name}_curves")
        os.utime(f"out/figures/{name}_curves.parquet", (mtime, mtime))
    (tmp_path / "out/figures/broken.parquet").write_text("not Parquet")
    explorer = ResultsExplorer(out="out")
    assert [name.split(":")[0] for name in explorer.result_sets][:3] == [
        "Your newer_curves",
        "Your older_curves",
        "Shipped (notebook 02)",
    ]
    assert list(ResultsExplorer("out/figures/older_curves.parquet").auc.index) == ["older"]
    with pytest.raises(ValueError, match="There is no file"):
        ResultsExplorer("absent.parquet")
    with pytest.raises(ValueError, match="no column 'dataset'"):
        ResultsExplorer(pd.DataFrame({"a": [1]}))


def test_recompute_does_not_resolve_custom_dataset_by_name():
    curves = run_small_comparison({"concrete": make_custom_dataset()})
    explorer = ResultsExplorer(curves)
    run_recompute(explorer)
    assert "do not say what data concrete was" in explorer.status
    assert len(explorer.result_sets) == 1
    explorer = ResultsExplorer(curves, {"concrete": make_custom_dataset()})
    run_recompute(explorer)
    assert explorer.status.startswith("Recomputed")
    assert explorer.results.curves["rmse"].min() > 100


@pytest.mark.slow
def test_recompute_preserves_selection_and_skips_unavailable_datasets(monkeypatch):
    monkeypatch.delenv("FEWFIT_DATA", raising=False)
    explorer = ResultsExplorer()
    explorer.dataset.value, explorer.K.value = "concrete", 40
    for name in ("qbc", "emcm", "gsy"):
        explorer.toggles.buttons[name].value = False
    explorer.study.value = find_result_set(explorer, "simulated")
    assert explorer.recompute_controls.runs.value == 100
    explorer.study.value = find_result_set(explorer, "12 data sets", "100 runs")
    explorer.recompute_controls.penalty.value = 3
    run_recompute(explorer)
    assert explorer.study.value == "Recomputed: concrete, ridge (λ = 3), pool evaluation, 1 run"
    explorer.recompute_controls.scope.value = "all data sets"
    run_recompute(explorer)
    assert "wine_red" in explorer.auc.index
    assert "no2" not in explorer.auc.index
    assert "is unavailable" in explorer.status
    assert "no2" in explorer.status
    assert (explorer.dataset.value, explorer.K.value) == ("concrete", 40)
    assert explorer.toggles.selected == ["random", "gsx", "igs"]
    explorer.study.value = find_result_set(explorer, "notebook 05", format_model_label("auto"))
    assert explorer.recompute_controls.model.value == "auto"
    assert explorer.recompute_controls.penalty.disabled


@pytest.mark.slow
def test_recompute_adds_strategy_to_simulated_results():
    explorer = ResultsExplorer()
    explorer.study.value = find_result_set(explorer, "simulated")
    explorer.toggles.buttons["lcmd"].value = True
    assert "Not in these results: LCMD" in explorer.status
    run_recompute(explorer)
    assert "simulated" in explorer.study.value
    assert explorer.auc.shape == (1, 7)


def test_recompute_reports_progress_deduplicates_and_cancels():
    started, released = threading.Event(), threading.Event()

    def score_after_release(pool):
        started.set()
        released.wait(30)
        return pool.distance

    explorer = ResultsExplorer(
        run_small_comparison({"mine": make_custom_dataset()}),
        {"mine": make_custom_dataset()},
        {"blocking": score_after_release},
    )
    controls = explorer.recompute_controls
    explorer.toggles.buttons["blocking"].value = True
    controls.start_button.click()
    thread = controls.thread
    controls.start_button.click()
    assert started.wait(30)
    assert controls.thread is thread
    assert controls.start_button.disabled
    assert "4 of 6 runs" in explorer.status
    assert controls.progress.value == 66
    controls.cancel_button.click()
    released.set()
    thread.join()
    assert "Cancelled" in explorer.status
    assert len(explorer.result_sets) == 1
    assert not controls.start_button.disabled
    run_recompute(explorer)
    run_recompute(explorer)
    assert len(explorer.result_sets) == 2


@pytest.mark.slow
def test_save_writes_view_and_recomputed_results(tmp_path):
    explorer = ResultsExplorer(run_small_comparison(["yacht"]), ["yacht"])
    original_name = explorer.study.value
    explorer.K.value, explorer.recompute_controls.penalty.value = 11, 3
    run_recompute(explorer)
    explorer.overlay.value = original_name
    explorer.save_button.click()
    figure_directory = tmp_path / "results/figures"
    assert (figure_directory / "explorer_1_view.pdf").read_bytes().startswith(b"%PDF")
    saved = pd.read_csv(figure_directory / "explorer_1_A_auc.csv", index_col=["settings", "dataset"])
    np.testing.assert_allclose(saved, explorer.auc, rtol=1e-4)
    settings = json.loads((figure_directory / "explorer_1_record.json").read_text(encoding="utf-8"))[
        "settings"
    ]
    assert settings["K"] == 11
    assert settings["results"]["B"]["name"] == original_name
    assert explorer.save() == "explorer_2"
    assert len(list(figure_directory.glob("*.parquet"))) == 2

    reopened = ResultsExplorer()
    reopened.study.value, reopened.K.value = find_result_set(reopened, "Your", "λ = 3"), 11
    np.testing.assert_allclose(reopened.auc, explorer.auc)


def test_explorer_compares_custom_strategy_and_dataset():
    explorer = ResultsExplorer(
        datasets={"slump": load_dataset("concrete_cs")}, strategies={"mine": lambda pool: pool.distance}
    )
    first_errors = explorer.results.curves.groupby(["strategy", "run"])["rmse"].first()
    assert list(explorer.auc.index) == ["slump"]
    assert first_errors["mine"].equals(first_errors["random"])


def test_explorer_plots_curves_when_auc_is_undefined():
    x = np.linspace(0, 1, 40)
    explorer = ResultsExplorer(run_small_comparison({"line": (x, x**2)}).assign(cc=0.0))
    explorer.metric.value = "cc"
    assert explorer.error is None
    assert explorer.auc.empty
    assert "is 0 throughout" in explorer.status
    assert set(explorer.chart.tiles[0].tables["rows"]["strategy"]) == {"random", "igs"}


def test_recompute_reuses_recorded_goal():
    explorer = ResultsExplorer(run_small_comparison(["yacht"], goal="max", model="ridge"), ["yacht"])
    explorer.metric.value = "regret"
    run_recompute(explorer)
    assert explorer.error is None
    assert explorer.status.startswith("Recomputed: yacht")
    assert explorer.results.protocol["goal"] == "max"
    assert explorer.metric.value == "regret"
    assert ["regret" in results.metrics for results in explorer.result_sets.values()] == [True, True]


def test_recompute_rejects_regret_curves_without_recorded_goal():
    curves = run_small_comparison(["yacht"], goal="max", model="ridge")
    del curves.attrs["settings"]["goal"], curves["goal"]
    explorer = ResultsExplorer(curves, ["yacht"])
    explorer.metric.value = "regret"
    run_recompute(explorer)
    assert isinstance(explorer.error, ValueError)
    assert "goal" in explorer.status
    assert ["regret" in results.metrics for results in explorer.result_sets.values()] == [True]
