from pathlib import Path

import nbformat
import pandas as pd
import pytest

from fewfit import compare
from fewfit.active.ridge import PaperRidge
from fewfit.cli import main
from fewfit.cli.sweep import format_combination, write_merged_curves
from fewfit.studies.metrics import list_metrics, normalised_auc
from fewfit.studies.result_store import find_results

STUDY_SOURCE = """
import pathlib
from fewfit import compare
from fewfit.report import Report

def score_distance(pool):
    with open("calls.txt", "a") as file:
        file.write(str(batch))
    return pool.distance

if batch == 2 and pathlib.Path("interrupt").exists():
    raise RuntimeError("interrupted")
Report(out).data(compare("yacht", ["random", score_distance], 1, budget=8, batch=batch, n_jobs=1), "a_curves")
"""


def merge_curves(directory, frames, combinations):
    sweep = {directory / format_combination(swept): swept for swept in combinations}
    for path, frame in zip(sweep, frames, strict=True):
        path.mkdir()
        frame.to_parquet(path / "a_curves.parquet")
    write_merged_curves(sweep, directory)
    return pd.read_parquet(directory / "a_curves_sweep.parquet")


def compare_on_yacht(strategies=("random", "igs"), runs=2, **settings):
    return compare("yacht", strategies, runs, budget=8, n_jobs=1, progress=False, **settings)


@pytest.mark.slow
def test_sweep_resumes_without_repeating_finished_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = [nbformat.v4.new_code_cell(source) for source in ("batch = 1\nout = ''", STUDY_SOURCE)]
    cells[0].metadata.tags = ["parameters"]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), "a.ipynb")
    command = ["reproduce", "a.ipynb", "--sweep", "batch", "1,2"]
    Path("interrupt").touch()
    assert main(command) == 1
    Path("interrupt").unlink()
    assert main(command) == 0
    assert Path("calls.txt").read_text() == "1122"
    assert pd.read_parquet("results/figures/a_curves_sweep.parquet")["batch"].unique().tolist() == [1, 2]
    assert Path("results/sweep/batch=2/notebooks/a.ipynb").is_file()


def test_merged_curves_open_as_distinct_result_sets(tmp_path):
    combinations = [{"penalty": penalty, "batch": batch} for penalty in (0.01, 1.0) for batch in (1, 4)]
    frames = [compare_on_yacht(model=PaperRidge(c["penalty"]), batch=c["batch"]) for c in combinations]
    merged = merge_curves(tmp_path, frames, combinations)
    result_sets = [results for results in find_results(tmp_path) if results.file.parent == tmp_path]
    assert merged[["penalty", "batch"]].drop_duplicates().to_dict("records") == combinations
    assert len({results.name for results in result_sets}) == 4
    assert "batch" not in merged.attrs["settings"]


def test_merged_curves_gain_setting_column_for_other_parameter(tmp_path):
    merged = merge_curves(tmp_path, [compare_on_yacht(runs=n) for n in (1, 2)], [{"runs": 1}, {"runs": 2}])
    assert merged.groupby("runs")["run"].nunique().to_dict() == {1: 1, 2: 2}
    assert list_metrics(merged) == ["rmse", "cc"]


def test_merged_curves_keep_column_that_shares_parameter_name(tmp_path):
    frames = [compare_on_yacht(["random", name]) for name in ("gsx", "gsy")]
    merged = merge_curves(tmp_path, frames, [{"strategy": "a/b:gsx"}, {"strategy": "a/b:gsy"}])
    assert merged["strategy"].unique().tolist() == ["random", "gsx", "gsy"]
    assert merged["swept_strategy"].unique().tolist() == ["a/b:gsx", "a/b:gsy"]
    assert normalised_auc(merged).shape == (1, 4)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("2 --sweep bacth 1,4", "Did you mean 'batch'"),
        ("2 --sweep batch 1,many", "got 'many'"),
        ("2 --sweep batch ,", "0 combinations"),
        ("2 --sweep penalty 1,1.0", "duplicate values"),
        ("2 --sweep batch 1,4 -p batch 2", "set twice"),
        ("2 --sweep batch 1 --sweep batch 2", "set twice"),
        ("2 9 --sweep batch 1,4", "one notebook"),
        ("7 --sweep runs 1,4", "one notebook with the parameters"),
    ],
)
def test_sweep_rejects_invalid_arguments_before_execution(arguments, expected, tmp_path, capsys):
    assert main(["reproduce", *arguments.split(), "--out", str(tmp_path / "out")]) == 1
    assert expected in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
