import json
import signal
import subprocess
import sys
import time

import nbformat
import pytest

from fewfit._files import get_resource_directory
from fewfit.cli import main


def write_notebook(path, *sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    cells[0].metadata.tags = ["parameters"]
    kernel = {"name": "python3", "display_name": "", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return str(path)


SETUP_SOURCE = (
    "import pathlib, sys\ndirectory = pathlib.Path(out, 'figures')\ndirectory.mkdir(exist_ok=True)\n"
)


@pytest.mark.slow
def test_reproduce_types_parameters_uses_current_interpreter_and_normalises_output(tmp_path, monkeypatch):
    (kernel_directory := tmp_path / "kernels" / "python3").mkdir(parents=True)
    (kernel_directory / "kernel.json").write_text(
        json.dumps({"argv": ["absent"], "display_name": "", "language": "python"})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    path = write_notebook(
        tmp_path / "a.ipynb",
        "runs = 9\nflag = True\nsizes = [0.5]\nname = ''\nout = 'results'",
        SETUP_SOURCE + "_ = (directory / 'a.txt').write_text(repr([runs, flag, sizes, name, sys.prefix]))",
    )
    options = ["-p", "flag", "false", "-p", "sizes", "[1,2]", "-p", "name", "007"]
    assert main(["reproduce", path, "--runs", "3", *options]) == 0
    assert (tmp_path / "results/figures/a.txt").read_text() == repr([3, False, [1.0, 2.0], "007", sys.prefix])
    saved = (tmp_path / "results/notebooks/a.ipynb").read_text()
    assert "runs = 3" in saved
    assert "papermill" not in saved
    assert saved.count("out = ") == 1


@pytest.mark.slow
def test_reproduce_accepts_parameter_lines_containing_equals_and_hash(tmp_path):
    path = write_notebook(
        tmp_path / "a.ipynb",
        "size = 5  # size=50 is slow\ncolour = '#000'\nout = ''",
        SETUP_SOURCE + "_ = (directory / 'a.txt').write_text(repr([size, colour]))",
    )
    assert main(["reproduce", path, "--out", str(tmp_path), "-p", "size", "7", "-p", "colour", "123"]) == 0
    assert (tmp_path / "figures/a.txt").read_text() == "[7, '123']"


@pytest.mark.parametrize(
    ("failing_source", "expected"),
    [
        ("1 / 0", "cell 3 (`1 / 0`): ZeroDivisionError"),
        ("import ipywidgets\nwith ipywidgets.Output():\n    1 / 0", "in a widget: ZeroDivisionError"),
    ],
)
@pytest.mark.slow
def test_reproduce_reports_error_and_keeps_existing_results(failing_source, expected, tmp_path, capsys):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/a.txt").write_text("earlier")
    path = write_notebook(
        tmp_path / "a.ipynb",
        "out = ''",
        SETUP_SOURCE + "(directory / 'a.txt').write_text('new')",
        failing_source,
    )
    assert main(["reproduce", path, "--out", str(tmp_path)]) == 1
    assert expected in capsys.readouterr().err
    assert (tmp_path / "figures/a.txt").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-p rnus 3", "Did you mean 'runs'"),
        ("--runs many", "a value like"),
        ("greedy_stdy", "02_greedy_study"),
    ],
)
def test_reproduce_rejects_invalid_arguments_before_execution(arguments, expected, tmp_path, capsys):
    assert main(["reproduce", *arguments.split(), "--out", str(tmp_path / "out")]) == 1
    assert expected in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_notebooks_command_keeps_existing_files(tmp_path):
    (tmp_path / "00_start_here.ipynb").write_text("mine")
    assert main(["notebooks", str(tmp_path)]) == 0
    assert (tmp_path / "00_start_here.ipynb").read_text() == "mine"
    assert len(list(tmp_path.glob("*.ipynb"))) == len(
        list(get_resource_directory("notebooks").glob("*.ipynb"))
    )


@pytest.mark.slow
def test_reproduce_redirects_incomplete_run_and_reports_missing_datasets_once(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("FEWFIT_DATA", raising=False)
    for directory in ("notebooks", "figures"):
        (tmp_path / directory).mkdir()
    (tmp_path / "figures/a.txt").write_text("complete")
    load_source = "from fewfit.report import gather\nnames = [*gather('yacht,no2'), *gather('no2,pm10')]"
    path = write_notebook(
        tmp_path / "notebooks/a.ipynb",
        "out = ''",
        load_source,
        SETUP_SOURCE + "(directory / 'a.txt').write_text(names[0])",
    )
    assert main(["reproduce", path, "--out", str(tmp_path)]) == 0
    assert (tmp_path / "figures/a.txt").read_text() == "complete"
    assert (tmp_path / "results/figures/a.txt").read_text() == "yacht"
    stderr = capsys.readouterr().err
    assert stderr.count("no2 is left out") == 1
    assert stderr.count("pm10 is left out") == 1
    assert stderr.count("FEWFIT_DATA") == 1


@pytest.mark.slow
def test_reproduce_exposes_existing_results_to_notebooks(tmp_path, capsys):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/a.parquet").write_text("earlier")
    path = write_notebook(
        tmp_path / "a.ipynb",
        "out = ''",
        SETUP_SOURCE + "(directory / 'b').write_text((directory / 'a.parquet').read_text())",
    )
    assert main(["reproduce", path, "--out", str(tmp_path)]) == 0
    assert (tmp_path / "figures/b").read_text() == "earlier"
    assert "Wrote 2 files" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.slow
def test_reproduce_prints_one_line_on_sigint(tmp_path):
    write_notebook(tmp_path / "a.ipynb", "import time\nopen('started', 'w').close()\ntime.sleep(60)")
    script = "import signal as s, runpy; s.signal(s.SIGINT, s.default_int_handler)\n"  # as in a terminal
    script += "runpy.run_module('fewfit', run_name='__main__')"
    with subprocess.Popen(
        [sys.executable, "-c", script, "reproduce", "a.ipynb"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while process.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().splitlines() == ["Running a.ipynb", "fewfit: interrupted."]
    assert process.returncode == 130
