"""What the explorer displays and saves, on small hand-made curves."""

import numpy as np
import pandas as pd
import pytest

from fewfit.widgets import ResultsExplorer
from latex_helpers import assert_tables_compile


def make_curves(errors, batch=1):
    """Twenty runs of decreasing curves. `errors` is {dataset: {strategy: level}}."""
    rows = [
        (dataset, strategy, "ridge", batch, run, k, level * (1 + run / 100) / k)
        for dataset, levels in errors.items()
        for strategy, level in levels.items()
        for run in range(20)
        for k in range(1, 9)
    ]
    return pd.DataFrame(rows, columns=["dataset", "strategy", "model", "batch", "run", "k", "log_loss"])


@pytest.fixture
def explorer(tmp_path):
    """Two result sets. GSx and iGS tie on the data set "tied", and only the second set has GSy."""
    first = {"tied": {"random": 3, "gsx": 2, "igs": 2}, "apart": {"random": 3, "gsx": 2, "igs": 1}}
    second = {name: {"random": 4, "gsx": 3, "gsy": 2, "igs": 1} for name in ("tied", "extra")}
    return ResultsExplorer(pd.concat([make_curves(first), make_curves(second, 4)]), out=tmp_path)


@pytest.mark.parametrize(("dataset", "expected"), [("tied", 0.5), ("apart", 0)])
def test_explorer_tests_selected_dataset(explorer, dataset, expected):
    explorer.dataset.value = dataset
    assert explorer.p["gsx"]["igs"] == pytest.approx(expected, abs=0.001)
    assert f"Dunn's p on {dataset}" in explorer.chart.tiles[2][0].title


def test_explorer_shows_new_strategies_and_keeps_hidden_ones_hidden(explorer):
    explorer.toggles.buttons["gsx"].value = False
    explorer.study.index = 1
    assert explorer.toggles.selected == ["random", "gsy", "igs"]


def test_select_results_finds_set_with_dataset(explorer):
    explorer.select_results("extra")
    assert explorer.selection.dataset == "extra"
    with pytest.raises(ValueError, match="Did you mean 'apart'"):
        explorer.select_results("appart")


def test_select_results_prefers_shipped_study(tmp_path):
    make_curves({"yacht": {"random": 1}}).to_parquet(tmp_path / "own_curves.parquet")
    explorer = ResultsExplorer(out=tmp_path)
    explorer.select_results(shipped=True)
    assert explorer.study.value.startswith("Shipped (notebook 02)")
    assert len(explorer.toggles.selected) == 6


def test_overlay_figure_has_scale_dashes_and_settings_of_screen(explorer):
    explorer.dataset.value, explorer.overlay.index = "tied", 2
    figure = explorer.figure
    axes = figure.axes[0]
    assert axes.get_yscale() == "log"
    np.testing.assert_allclose(axes.get_ylim(), explorer.chart.tiles[0].params["y_domain"])
    assert [line.get_linestyle() for line in axes.lines if len(line.get_xdata())] == ["-"] * 3 + ["--"] * 3
    assert "batch = 4" in figure.legends[0].texts[1].get_text()
    assert "A has batch = 1; B has batch = 4." in explorer.status


@pytest.mark.slow
def test_saved_tables_name_scope_and_compile(explorer, tmp_path):
    explorer.dataset.value, explorer.overlay.index = "tied", 2
    saved = pd.read_csv(tmp_path / f"figures/{explorer.save()}_B_dunn.csv")
    assert saved.loc[0, ["settings", "dataset"]].tolist() == ["batch = 4", "tied"]
    assert "batch = 4" in assert_tables_compile(tmp_path / "figures")


def test_progress_sends_one_update_per_percent(explorer, monkeypatch):
    messages = []
    monkeypatch.setattr(explorer, "set_status", messages.append)
    monkeypatch.setattr("fewfit.widgets.explorer.time", type("Clock", (), {"monotonic": lambda: 0}))
    for completed in range(6001):
        explorer._report_progress(completed, 6000)
    assert len(messages) == 101
