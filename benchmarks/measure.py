"""Timing and Markdown helpers shared by the benchmark sections."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.experiments import get_data_root


@dataclass
class Timing:
    """One row of a timing table in docs/benchmarks.md."""

    workload: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    note: str = ""

    def format_cells(self) -> list[str]:
        if self.peer_seconds is None:
            return [self.workload, format_duration(self.seconds), "", "", self.note]
        ratio = self.peer_seconds / self.seconds
        speedup = f"{ratio:,.{int(ratio < 20)}f}x" if ratio >= 0.95 else f"**{1 / ratio:.1f}x slower**"
        peer = f"{self.peer}, {format_duration(self.peer_seconds)}"
        return [self.workload, format_duration(self.seconds), peer, speedup, self.note]


def format_duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = []
    for cells in chain([header, ["---"] * len(header)], rows):
        lines.append("| " + " | ".join(map(str, cells)) + " |")
        print(lines[-1], file=sys.stderr)
    return "\n".join(lines)


def format_timings(rows: Iterable[Timing]) -> str:
    return format_markdown_table(
        ["Work", "fewfit", "Fastest peer", "Lead", "Note"], (row.format_cells() for row in rows)
    )


def compare_timings(
    workload: str, ours: Callable[[], object], peers: Mapping[str, Callable[[], object]]
) -> Timing:
    times = {name: measure_seconds(peer) for name, peer in peers.items()}
    fastest = min(times, key=times.__getitem__)
    return Timing(workload, measure_seconds(ours), fastest, times[fastest])


def compute_geometric_mean(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios).mean()))


def load_uci_datasets(subdirectory: str) -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    """Load the CSV files in `subdirectory` of the data root, if any. Each has a column `target`."""
    paths = sorted((get_data_root() / subdirectory).glob("*.csv"))
    tables = {path.stem: pd.read_csv(path) for path in paths}
    return {name: (table.drop(columns="target"), table["target"]) for name, table in tables.items()}


def measure_seconds(function: Callable[[], object], repeats: int = 5, time_budget: float = 2.0) -> float:
    """Return the median time after one warm-up call, repeating until `time_budget` seconds are spent.

    If the warm-up takes over twice `time_budget`, its time is returned.
    """
    times: list[float] = []
    while len(times) <= repeats and sum(times[1:]) < time_budget and sum(times[:1]) < 2 * time_budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return median(times[1:] or times)


def measure_subprocess(code: str, **environment: str) -> tuple[float, float]:
    """Return the wall seconds and peak megabytes of a Python process that runs `code`. Linux only."""
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    start = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", f"{code}\n{peak}"],
        env=os.environ | environment,
        check=True,
        capture_output=True,
        text=True,
    )
    return time.perf_counter() - start, int(process.stdout.split()[-1]) / 1024
