"""Pairs of a source task and a target task, their split by family, and the sources' labelled rows."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from benchmarks import ROOT
from benchmarks.experiments import Experiment, load_experiments, load_records

SOURCE_SIZE, TRANSFER_BUDGET, WINE_POOL_SIZE = 60, 24, 1000
SOURCE_DESIGNS = ("random", "campaign")

# A table is split into one task for each level of a column, and a task is named by the level's sorted index.
SPLIT_COLUMNS = {
    "amination_a": ("aryl_amination_a", "aryl_halide"),  # Br, Cl, I
    "amination_b": ("aryl_amination_b", "aryl_halide"),  # Br, Cl, I
    "suzuki": ("suzuki_miyaura", "electrophile"),  # Br, Cl, I, OTf
    "arylation_temperature": ("direct_arylation", "temperature"),
    "arylation_solvent": ("direct_arylation", "solvent"),
}
# The (source, target) indices, chosen before any tuning. Chlorides give the weakly related pairs.
HELD_OUT_PAIRS = {
    "amination_a": [(0, 2), (2, 0), (1, 0), (2, 1)],
    "amination_b": [(0, 2), (2, 0), (1, 0), (2, 1)],
    "suzuki": [(0, 2), (2, 0), (2, 3), (3, 2), (0, 3), (3, 0), (1, 0), (2, 1)],
    "wine": [(0, 1), (1, 0)],
}
DEVELOPMENT_PAIRS = {
    "arylation_temperature": [(0, 1), (1, 2), (2, 0)],
    "arylation_solvent": [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)],
    "oer": [(0, 1), (1, 0)],
}


@dataclass
class Pair:
    """Two related tasks. `design` is how the source's rows are chosen, and is one of SOURCE_DESIGNS."""

    source: Experiment
    target: Experiment
    design: str
    split: str

    @property
    def name(self) -> str:
        return f"{self.source.name} to {self.target.name}, {self.design}"

    @property
    def correlation(self) -> float:
        """The correlation of the tasks over their common rows, or NaN if their pools differ."""
        if not self.source.X.equals(self.target.X):
            return np.nan
        return self.source.Y.iloc[:, 0].corr(self.target.Y.iloc[:, 0])

    def sample_source(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the features and targets of the source's SOURCE_SIZE labelled rows."""
        if self.design == "campaign":
            rows = _load_source_campaigns()[self.source.name, seed]
        else:
            rows = np.random.default_rng([seed, 1]).permutation(len(self.source.X))[:SOURCE_SIZE].tolist()
        return self.source.X.take(rows), self.source.Y.take(rows)


@cache
def _load_source_campaigns() -> dict[tuple[str, int], list[int]]:
    return {(run["table"], run["seed"]): run["outcome"] for run in load_records("source_campaigns")}


@cache
def load_tasks() -> dict[str, Experiment]:
    """Load every task, by its name: the family and an index."""
    tables = {experiment.name: experiment for experiment in load_experiments("pools")}
    families = {"oer": [(task.X, task.Y, task.goals) for task in (tables["oer_3851"], tables["oer_4098"])]}
    for family, (name, column) in SPLIT_COLUMNS.items():
        table = tables[name]
        groups = [X.drop(columns=column) for _, X in table.X.groupby(column)]
        groups = [X.sort_values(list(X)) for X in groups]
        families[family] = [(X, table.Y.loc[X.index], table.goals) for X in groups]
    for colour in ("red", "white"):
        wine = pd.read_csv(ROOT / "data" / f"wine_{colour}.csv").drop_duplicates()
        wine = wine.sample(WINE_POOL_SIZE, random_state=0).astype(float)
        task = wine.drop(columns="quality"), wine[["quality"]], {"quality": "max"}
        families.setdefault("wine", []).append(task)
    tasks = [
        Experiment(f"{family} {index}", X.reset_index(drop=True), Y.reset_index(drop=True), goals)
        for family, members in families.items()
        for index, (X, Y, goals) in enumerate(members)
    ]
    return {task.name: task for task in tasks}


def load_pairs(split: str) -> list[Pair]:
    """Load the "held out" or the "developed on" pairs, once for each source design."""
    tasks, families = load_tasks(), HELD_OUT_PAIRS if split == "held out" else DEVELOPMENT_PAIRS
    return [
        Pair(tasks[f"{family} {source}"], tasks[f"{family} {target}"], design, split)
        for family, indices in families.items()
        for source, target in indices
        for design in SOURCE_DESIGNS
    ]
