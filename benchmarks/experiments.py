"""Tables of real experiments, their development/held-out split, and the peers' recorded runs."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

BATCH_SIZE = 4
OPTIMIZATION_BUDGET, PARETO_BUDGET, REGRESSION_BUDGET = 40, 32, 60
RECORD_DIRECTORY = Path(__file__).parent / "recorded"

# Chosen before any tuning. Tables from the same source are in the same split.
HELD_OUT = {
    "aryl_amination_a",
    "aryl_amination_b",
    "baumgartner_aniline",
    "colors_bob",
    "p3ht",
    "perovskite_stability",
    "photo_wf3",
    "suzuki_miyaura",
    "energy_efficiency",
    "reizman_suzuki_1",
    "suzuki_conversion_selectivity",
}


@dataclass
class Experiment:
    """A fully labelled table, on which a campaign can be simulated."""

    name: str
    X: pd.DataFrame
    Y: pd.DataFrame
    goals: dict[str, str]

    @property
    def split(self) -> str:
        return "held out" if self.name in HELD_OUT else "developed on"

    @property
    def utilities(self) -> np.ndarray:
        """The targets, negated where the goal is "min"."""
        return self.Y.to_numpy() * [1 if goal == "max" else -1 for goal in self.goals.values()]

    def sample_rows(self, seed: int, fraction: float = 1.0) -> Self:
        """Return a random `fraction` of the rows, shuffled."""
        rows = np.random.default_rng(seed).permutation(len(self.X))[: round(fraction * len(self.X))]
        X, Y = (table.take(rows).reset_index(drop=True) for table in (self.X, self.Y))
        return replace(self, X=X, Y=Y)


def get_data_root() -> Path:
    """Return the parent directory of FEWFIT_DATA, which holds the benchmark tables."""
    return Path(os.environ.get("FEWFIT_DATA", ".")).resolve().parent


def load_experiments(subdirectory: str) -> list[Experiment]:
    """Load the tables that experiments.csv lists in `subdirectory` ("pools" or "multi")."""
    root, experiments = get_data_root(), []
    for entry in pd.read_csv(root / "experiments.csv").to_dict("records"):
        if entry["file"].startswith(subdirectory):
            table = pd.read_csv(root / entry["file"], keep_default_na=False)
            goals = dict(zip(entry["results"].split(";"), entry["goals"].split(";"), strict=True))
            X, Y = table.drop(columns=list(goals)), table[list(goals)]
            experiments.append(Experiment(Path(entry["file"]).stem, X, Y, goals))
    return experiments


def load_records(peer: str) -> list[dict[str, Any]]:
    """Read recorded/PEER.jsonl: one run per line, with its table, seed, version, CPU seconds and outcome."""
    path = RECORD_DIRECTORY / f"{peer}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
