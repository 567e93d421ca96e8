"""Execute every notebook with small parameters, and check its outputs."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pypdf
import pytest

from fewfit import compare
from fewfit._files import get_resource_directory
from fewfit.cli import main
from latex_helpers import assert_tables_compile

NOTEBOOKS = sorted(get_resource_directory("notebooks").glob("*.ipynb"))
YACHT_PATH = get_resource_directory("data") / "yacht.csv"


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch, pytestconfig):
    """Work in `tmp_path`, and pass pytest's warning filters to kernels and their joblib workers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONWARNINGS", ",".join(pytestconfig.getini("filterwarnings")))


def format_options(parameters):
    return [argument for name, value in parameters.items() for argument in ("-p", name, str(value))]


def run_notebook(number, **parameters):
    """Execute a notebook with `fewfit reproduce`, and return the executed notebook's JSON text."""
    assert main(["reproduce", number, "--runs", "2", *format_options(parameters)]) == 0
    return next(Path("results/notebooks").iterdir()).read_text(encoding="utf-8")


def run_papermill(path, **parameters):
    command = [sys.executable, "-m", "papermill", path, "out.ipynb", *format_options(parameters)]
    subprocess.run(command, check=True)


def read_table(name, **options):
    return pd.read_csv(f"results/figures/{name}.csv", **options)


def read_pdf_text(name):
    return pypdf.PdfReader(f"results/figures/{name}.pdf").pages[0].extract_text()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_has_execution_test(path):
    prefix = f"test_notebook_{path.stem[:2]}_"
    assert any(name.startswith(prefix) for name in globals()), (
        f"No test named {prefix}* executes {path.name}."
    )


@pytest.mark.slow
@pytest.mark.parametrize("category", ["DeprecationWarning", "FutureWarning"])
@pytest.mark.parametrize("n_jobs", [1, 2], ids=["kernel", "worker"])
def test_reproduce_fails_on_deprecation_warning(category, n_jobs, capsys):
    source = (
        "import joblib, warnings\n"
        f"def warn(): warnings.warn('obsolete', {category})\n"
        f"joblib.Parallel({n_jobs})([joblib.delayed(warn)()])"
    )
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), "warns.ipynb")
    assert main(["reproduce", "warns.ipynb"]) == 1
    assert f"{category}: obsolete" in capsys.readouterr().err


@pytest.mark.slow
def test_notebook_00_separates_model_and_strategy_effects():
    text = run_notebook("0", budget=25)
    estimated, true = (
        float(re.search(rf"{prefix} (\d+\.\d)", text)[1]) for prefix in ("error at", "true error is")
    )
    assert 0.5 < estimated / true < 2
    default_model, same_model = (
        list(map(float, match)) for match in re.findall(r"random (\S+), igs (\S+), auto (\d+\.\d)", text)
    )
    assert default_model[2] == same_model[2]
    assert default_model[0] > same_model[0]
    assert default_model[1] > same_model[1]


def test_tour_links_all_notebooks_and_existing_figures():
    text = nbformat.read(get_resource_directory("notebooks") / "00_start_here.ipynb", 4).cells[-1].source
    file_names = re.findall(r"`((?:greedy|adaboost)_\w+\.\w+)`", text)
    assert len(file_names) == 14
    assert all((get_resource_directory("figures") / name).exists() for name in file_names)
    expected = {path.name for path in NOTEBOOKS} - {"00_start_here.ipynb"}
    assert expected <= set(re.findall(r"\((\w+\.ipynb)\)", text))


@pytest.mark.slow
def test_notebook_01_runs_exercise_solution_with_papermill(tmp_path):
    notebook = nbformat.read(get_resource_directory("notebooks") / "01_greedy_algorithms.ipynb", 4)
    solution = re.search(r"```python\n(.*?)```", notebook.cells[-2].source, re.DOTALL)[1]
    notebook.cells[-1].source = solution + "normalised_auc(curves).to_csv('auc.csv')"
    nbformat.write(notebook, tmp_path / "in.ipynb")
    run_papermill("in.ipynb")
    assert (tmp_path / "results/figures/greedy_figure1_sensitivity.png").read_bytes().startswith(b"\x89PNG")
    assert pd.read_csv(tmp_path / "auc.csv")["mine"].lt(1).all()


@pytest.mark.slow
def test_notebook_02_reports_missing_datasets(monkeypatch, tmp_path, capsys):
    monkeypatch.delenv("FEWFIT_DATA", raising=False)
    monkeypatch.setenv("FEWFIT_CACHE", str(tmp_path))
    text = run_notebook("2", datasets="concrete_cs,concrete,wine_red,no2")
    assert "no2 is left out" in text
    assert "no2 is left out" in capsys.readouterr().err
    assert read_table("greedy_table1_datasets")["agreement_equal"].tolist() == [True] * 3
    ranks = read_table("greedy_table2_ranks", index_col=[0, 1])
    assert (ranks.filter(like="ours").sum(axis=1).drop("average", level=1) == 21).all()
    assert ranks.loc[("rmse", "concrete_cs"), "paper_gsx"] == 1
    p = read_table("greedy_table3_dunn")
    assert len(p) == 30
    assert p["p"].between(0, 0.5).all()
    assert p["p_paper"].notna().all()
    assert read_table("greedy_figure3_auc")["igs"].mean() < 1
    assert len(read_table("greedy_claims")) == 18
    assert_tables_compile(Path("results/figures"))


@pytest.mark.slow
def test_notebook_02_accepts_custom_strategy_model_and_table_with_papermill(tmp_path):
    (tmp_path / "custom.py").write_text("def far(pool): return pool.distance")
    run_papermill(
        get_resource_directory("notebooks") / "02_greedy_study.ipynb",
        datasets="concrete_cs,yacht",
        strategies="gsx",
        strategy="custom:far",
        model="sklearn.linear_model:LinearRegression",
        table=YACHT_PATH,
        target="resistance",
        initial="gsx",
        runs=1,
    )
    auc = read_table("greedy_figure3_auc", index_col="dataset")
    assert list(auc.index) == ["concrete_cs", "yacht", "yacht.csv"]
    assert auc["far"].equals(auc["gsx"])
    assert read_table("greedy_table3_dunn")["p_paper"].isna().all()
    assert "get the paper's verdict" not in (tmp_path / "out.ipynb").read_text(encoding="utf-8")
    record = json.loads((tmp_path / "results/figures/greedy_record.json").read_text(encoding="utf-8"))
    assert record["settings"]["model"]["class"].endswith("LinearRegression")
    assert list(record["data"]) == list(auc.index)
    assert list(record["source"]) == ["custom"]


@pytest.mark.slow
def test_notebook_03_marks_outputs_as_simulated(tmp_path):
    assert "RawArray" not in run_notebook("3", drivers=2)
    files = list((tmp_path / "results/figures").iterdir())
    assert len(files) == 21
    assert all(file.stem.endswith("_simulated") for file in files)
    assert all(
        (read_table(file.stem)["data"] == "simulated").all() for file in files if file.suffix == ".csv"
    )
    ranks = read_table("greedy_table4_ranks_simulated")
    assert ranks.notna().all().all()
    assert list(ranks["dataset"][:3]) == ["simulated 1", "simulated 2", "average"]
    assert ranks["paper_igs"][:3].tolist() == [2, 1, 1]
    assert len(read_table("greedy_table5_dunn_simulated")) == 30
    assert_tables_compile(Path("results/figures"))


@pytest.mark.slow
def test_notebook_04_accepts_custom_table():
    run_notebook(
        "4",
        table=get_resource_directory("data") / "auto_mpg.csv",
        target="origin",
        rounds=10,
        generated_rows=2000,
        shares="0.1,1",
    )
    scores = read_table("adaboost_table1_scores", index_col="variant")
    assert list(scores.index) == ["classic AdaBoost", "s = 10%", "s = 100%", "real (our default)"]
    assert (scores["roc_auc_mean"] > 0.8).all()
    assert (scores["dataset"] == "auto_mpg.csv").all()
    assert (read_table("adaboost_table2_time")["seconds_mean"] > 0).all()
    assert len(read_table("adaboost_claims")) == 3
    assert_tables_compile(Path("results/figures"))


@pytest.mark.slow
def test_notebook_05_accepts_custom_table():
    run_notebook("5", table=YACHT_PATH, target="resistance", strategies="lcmd")
    gains = read_table("extension_gains")
    checks = read_table("extension_calibration")
    assert list(gains["dataset"]) == ["yacht.csv"]
    assert gains["labels_needed"][0] < 0.5
    assert len(read_table("extension_auc")) == 8
    assert checks["coverage"].between(0.7, 1).all()
    assert_tables_compile(Path("results/figures"))


@pytest.mark.slow
def test_notebook_06_exports_selected_view():
    assert "Run this notebook in JupyterLab" in run_notebook("6", dataset="yacht", K=12)
    figure_text = read_pdf_text("explorer_view")
    ticks = [int(tick) for tick in re.findall(r"\d+", figure_text.partition("labels")[0])]
    assert "yacht" in figure_text
    assert 10 <= max(ticks) <= 12


@pytest.mark.slow
def test_notebook_07_summarises_example_sheet():
    assert "Rows: 1,030, of which 24 measured" in run_notebook("7")


@pytest.mark.slow
def test_notebook_08_replays_custom_table_and_finds_pareto_front(monkeypatch, tmp_path):
    monkeypatch.delenv("FEWFIT_DATA", raising=False)
    monkeypatch.setenv("FEWFIT_CACHE", str(tmp_path))
    text = run_notebook("8", table=YACHT_PATH, target="resistance", budget=20, batch=4)

    curves = pd.read_parquet("results/figures/best_curves.parquet")
    assert set(curves["strategy"]) == {"random", "auto"}
    assert curves["run"].nunique() == 2
    best_values = read_table("best_found", index_col="k")
    maximum = pd.read_csv(YACHT_PATH)["resistance"].max()
    assert best_values.index[-1] == 20
    assert best_values["auto"].is_monotonic_increasing
    assert best_values.loc[20, "random"] < best_values.loc[20, "auto"] <= maximum + 0.05  # rounded to 0.1
    assert "yacht.csv: 2 runs in batches of 4" in read_pdf_text("best_replay")

    assert "The concrete mixes stand in for the reactions" in text
    assert "concrete: one search of 20 experiments" in read_pdf_text("best_front")
    front = read_table("best_front").query("status == 'measured'").sort_values("cement")
    assert len(front) >= 2
    assert front["strength"].is_monotonic_increasing
    record = json.loads(Path("results/figures/best_record.json").read_text(encoding="utf-8"))
    assert list(record["data"]) == ["yacht.csv", "concrete"]
    assert record["settings"]["front"]["goal"] == {"strength": "max", "cement": "min"}
    assert_tables_compile(Path("results/figures"))


@pytest.mark.slow
def test_notebook_09_compares_custom_strategy_on_one_table():
    text = run_notebook("9", table=YACHT_PATH, target="resistance", baselines="gsx")
    auc = read_table("own_auc", index_col="dataset")
    assert list(auc) == ["random", "gsx", "disputed_and_far"]
    wins = int(auc["disputed_and_far"].iloc[0] < auc["gsx"].iloc[0])
    assert f"against GSx: wins {wins}, ties 0, losses {1 - wins}; no test" in text
    assert "disputed_and_far" in read_pdf_text("own_critical_difference")
    assert_tables_compile(Path("results/figures"))


@pytest.mark.slow
def test_notebook_09_tests_renamed_function_and_reports_tie_on_two_datasets():
    notebook = nbformat.read(get_resource_directory("notebooks") / "09_your_own_strategy.ipynb", 4)
    index = next(i for i, cell in enumerate(notebook.cells) if "def disputed_and_far" in cell.source)
    source = notebook.cells[index].source.replace("disputed_and_far", "far").replace("disagreement * ", "")
    notebook.cells.insert(index + 1, nbformat.v4.new_code_cell(source))  # the old function stays defined
    nbformat.write(notebook, "renamed.ipynb")
    text = run_notebook("renamed.ipynb", datasets="yacht,concrete_cs", baselines="gsx", budget=12)
    record = json.loads(Path("results/figures/own_record.json").read_text(encoding="utf-8"))
    assert list(read_table("own_auc", index_col="dataset")) == ["random", "gsx", "far"]
    assert "far ties with GSx on every data set" in text
    assert "No Friedman test" in text
    assert "__main__:far" in record["source"]


@pytest.mark.parametrize(
    ("name", "excluded"),
    [("02_greedy_study", set()), ("09_your_own_strategy", set()), ("11_classification", {"goal"})],
)
def test_study_notebook_has_parameter_for_every_task_setting(name, excluded):
    parameters = papermill.inspect_notebook(get_resource_directory("notebooks") / f"{name}.ipynb")
    settings = set(inspect.signature(compare).parameters) - {"strategies", "progress", "cancel"}
    assert settings - set(parameters) == {"task", "sources", *excluded}


@pytest.mark.slow
@pytest.mark.parametrize(("number", "name"), [("2", "greedy_curves"), ("9", "own_curves")])
def test_study_notebook_passes_settings_to_compare(number, name):
    settings = {"initial": "gsx", "n_initial": 4, "budget": 9, "batch": 2, "label_noise": 0.1}
    settings |= {"pool_share": 0.7, "penalty": 0.3, "random_state": 5}
    run_notebook(number, datasets="yacht", goal="max", **settings)
    curves = pd.read_parquet(f"results/figures/{name}.parquet")
    assert curves[list(settings)].drop_duplicates().to_dict("records") == [settings]
    assert "regret" in curves


@pytest.mark.slow
def test_notebook_10_ranks_strategies_under_each_protocol():
    text = run_notebook("10", datasets="yacht,concrete_cs", seeds="0,1", paper_runs=2)
    auc = read_table("sensitivity_auc", index_col="protocol")
    starts = read_table("sensitivity_initial_set")
    assert len(auc.drop_duplicates()) == 9
    assert (auc["random"] == 1).all()
    assert "FW-iGS" in read_pdf_text("sensitivity_ranks")
    assert f"alone gives {starts['share'].mean():.0%} " in text
    assert read_table("sensitivity_budget")["of"].tolist() == [12] * 4
    assert_tables_compile(Path("results/figures"))


@pytest.mark.slow
def test_notebook_11_compares_strategies_on_custom_class_labels():
    table = get_resource_directory("data") / "auto_mpg.csv"
    text = run_notebook("11", table=table, target="origin", strategies="igs", budget=8, batch=2)
    curves = pd.read_parquet("results/figures/classification_curves_booster.parquet")
    assert curves[["model", "task", "batch"]].drop_duplicates().values.tolist() == [
        ["booster", "classification", 2]
    ]
    assert list(read_table("classification_ranks")["metric"]) == list(curves)[-3:]
    assert "Model: booster. Data: auto_mpg.csv" in text
    assert "generated" in read_pdf_text("classification_boundaries_generated")
    assert_tables_compile(Path("results/figures"))


@pytest.mark.slow
def test_notebook_12_compares_runs_with_and_without_sources():
    text = run_notebook("12", budget=6, drivers=2, source_rows=20)
    curves = pd.read_parquet("results/figures/transfer_curves_eeg_simulated.parquet")
    rmse = curves.query("strategy == 'igs'").fillna({"sources": ""}).groupby(["dataset", "sources"])["rmse"]
    ratios = rmse.sum().xs("other drivers", level="sources") / rmse.sum().xs("", level="sources")
    change = re.search(r"2 simulated drivers, iGS: sources change the RMSE AUC by (\S+)%", text)[1]
    assert ratios.min() - 0.02 < 1 + float(change) / 100 < ratios.max() + 0.02
    assert "Run this notebook in JupyterLab" in text
    assert "simulated" in read_pdf_text("transfer_eeg_simulated")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_committed_notebook_is_small_and_executed_with_defaults(path):
    text, cells = path.read_text(encoding="utf-8"), nbformat.read(path, 4).cells
    assert len(text) < 10**6
    assert "injected-parameters" not in text
    assert not re.search(r"/(tmp|home|Users)/\w", re.sub(r'"image/png": ".*"', "", text))
    assert all(cell.execution_count for cell in cells if cell.cell_type == "code")
    assert not any("docs/" in cell.source for cell in cells)
