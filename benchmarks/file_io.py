"""The speed of reading tables, of the commands on them, and of EEG processing."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import oracles
from benchmarks.measure import Timing, compare_timings, format_timings, measure_subprocess
from fewfit.campaign import Campaign
from fewfit.data.eeg import process, simulate


def generate_sheet(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame(rng.uniform(0, 500, (rows, 8)).round(2), columns=list("abcdefgh"))
    sheet.insert(0, "id", [f"{row:07}" for row in range(rows)])
    kinds = np.array(["clay", "wax", "resin", None])
    return sheet.assign(kind=rng.choice(kinds, rows), y=(sheet["a"] + sheet["b"])[:100])


def _measure_table_reading(directory: Path) -> Iterator[Timing]:
    for suffix, rows in (("csv", 1000), ("csv", 10**5), ("csv", 10**6), ("xlsx", 20_000), ("parquet", 10**6)):
        path, kind = directory / f"sheet.{suffix}", "excel" if suffix == "xlsx" else suffix
        getattr(generate_sheet(rows), f"to_{kind}")(path, index=False)
        row = compare_timings(
            f"read and check a generated sheet, {suffix}, {rows:,} x 11",
            partial(Campaign, path, "y"),
            {"pandas": partial(getattr(pd, f"read_{kind}"), path)},
        )
        row.note = "pandas parses, and checks nothing"
        yield row


def _measure_commands(directory: Path) -> Iterator[Timing]:
    small, large, factors = (directory / f"{name}.csv" for name in ("small", "large", "factors"))
    generate_sheet(1000).eval("z = y * c").to_csv(small, index=False)
    generate_sheet(10**6).to_csv(large, index=False)
    pd.DataFrame({"factor": list("abcdefghi"), "low": 0, "high": 100, "step": 1}).to_csv(factors, index=False)
    goals = "--maximize y --minimize z"
    for workload, command, path, output_name in (
        ("`fewfit suggest`, 1,000 rows, two goals", f"suggest {goals}", small, "next.csv"),
        ("`fewfit report`, 1,000 rows, two goals", f"report {goals}", small, "report.html"),
        ("`fewfit predict`, 1,000,000 rows", "predict --target y", large, "all.csv"),
        ("`fewfit design`, 20,000 of 10^18 combinations", "design", factors, "candidates.xlsx"),
    ):
        arguments = [*command.split(), str(path), "--out", str(directory / output_name)]
        code = f"from fewfit.cli import main; assert main({arguments!r}) == 0"
        measure_subprocess(code)  # fills the caches
        (directory / output_name).unlink()
        seconds, peak = measure_subprocess(code)
        yield Timing(f"{workload}, whole process", seconds, note=f"generated data; peak {peak:,.0f} MB")


def _measure_eeg(directory: Path) -> Iterator[Timing]:
    raw = simulate(1)
    row = compare_timings(
        "EEG to features, a simulated hour of 33 channels",
        partial(process, raw),
        {"the plain MNE recipe": partial(oracles.compute_mne_band_power, raw)},
    )
    max_difference = np.abs(process(raw).power - oracles.compute_mne_band_power(raw)).max().max()
    row.note = f"band power differs by at most {max_difference:.1g} dB"
    yield row
    (directory := directory / "eeg").mkdir()
    raw.export(directory / "hour.set", verbose="error")
    seconds, peak = measure_subprocess(
        f"from fewfit.data.eeg import load_drivers; load_drivers({str(directory)!r})"
    )
    yield Timing(
        "the same from a `.set` file, whole process",
        seconds,
        note=f"peak {peak:,.0f} MB",
    )


def run_section() -> str:
    with tempfile.TemporaryDirectory() as directory:
        return format_timings(
            row
            for measure in (_measure_table_reading, _measure_commands, _measure_eeg)
            for row in measure(Path(directory))
        )
