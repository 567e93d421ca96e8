"""The wall time of whole processes: imports, first calls, commands and notebooks."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.file_io import generate_sheet
from benchmarks.measure import Timing, compare_timings, format_timings, measure_seconds, measure_subprocess

SETUP_CODE = "import numpy as np, fewfit; X = np.random.default_rng(0).normal(size=(1000, 8)); y = X[:, 0]\n"
FIRST_CALLS = {
    "`ask(8)`": "fewfit.ActiveLearner(X).ask(8)",
    "`ask(8)` with 20 labels": "a = fewfit.ActiveLearner(X); a.tell(range(20), y[:20]); a.ask(8)",
    "iGS `run`": "fewfit.ActiveLearner(X, 'igs').run(y, 20)",
    "booster `fit` and `predict`": "fewfit.ConcurrentAdaBoostClassifier().fit(X, y > 0).predict(X)",
}


def run_cli(*arguments: object) -> str:
    command = [sys.executable, "-m", "fewfit", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stderr


def _measure_processes(directory: Path) -> Iterator[Timing]:
    imports = [
        partial(measure_subprocess, code)
        for code in ("from fewfit import ActiveLearner", "import skactiveml.pool")
    ]
    yield Timing("`import fewfit`", measure_seconds(partial(measure_subprocess, "import fewfit")))
    yield compare_timings("`from fewfit import ActiveLearner`", imports[0], {"scikit-activeml": imports[1]})
    for index, (name, code) in enumerate(FIRST_CALLS.items()):
        cold, warm = (
            measure_subprocess(SETUP_CODE + code, NUMBA_CACHE_DIR=str(directory / str(index)))[0]
            for _ in range(2)
        )
        yield Timing(f"the first {name} after installing", cold, note=f"{warm:.1f} s in later processes")
    yield Timing("`fewfit --help`", measure_seconds(partial(run_cli, "--help")))
    for rows in (1000, 10**6):
        generate_sheet(rows).to_csv(directory / "sheet.csv", index=False)
        for command in ("suggest", "predict"):
            seconds = measure_seconds(
                partial(run_cli, command, directory / "sheet.csv", "--target", "y"), time_budget=5
            )
            yield Timing(
                f"`fewfit {command}`, {rows:,} generated rows, 100 measured",
                seconds,
            )
    start = time.perf_counter()
    log = run_cli("reproduce", "--out", directory)
    yield Timing("`fewfit reproduce`, all notebooks", time.perf_counter() - start)
    for name, seconds in re.findall(r"Running (\w+).*?done in (\d+)", log, re.DOTALL):
        yield Timing(f"of which `{name}`", float(seconds))


def run_section() -> str:
    with tempfile.TemporaryDirectory() as directory:
        return format_timings(_measure_processes(Path(directory)))
