"""The adapter between a campaign's storage and its learner."""

from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fewfit._arrays import FloatArray, IntArray
from fewfit.campaign.sources import convert_source
from fewfit.campaign.storage import Entries, ObservationStore
from fewfit.observations import Observation
from fewfit.preprocessing import project_to_2d
from fewfit.tables.entries import FAILED, MEASURED, PENDING
lazy from fewfit.active.learner import ActiveLearner

MIN_OBSERVATIONS_FOR_ERROR = 5


class RowState(NamedTuple):
    """What the learner is told about one row."""

    id: str
    status: str
    observations: dict[str, list[Observation]]  # by target, in replicate order


class LearnerAdapter:
    """Creates the learner on first use, and keeps it consistent with `storage`.

    A fit depends on the order of its observations, so the learner always holds its rows sorted by id. Neither
    the order of the table nor the order of entry then affects a result.
    """

    def __init__(
        self, storage: ObservationStore, sources: dict[str, ObservationStore], strategy: str, seed: int
    ) -> None:
        self.storage, self.config, self.strategy, self.seed = storage, storage.config, strategy, seed
        self.ids, self.sources = storage.ids, sources
        self.has_named_targets = len(self.config.all_targets) > 1
        self._synced_entries: Entries | None = None
        self._synced_rows: list[RowState] = []
        self._error_cache: dict[frozenset[object], dict[str, float]] = {}

    @property
    def learner(self) -> ActiveLearner:
        return self.sync_learner(self.storage.entries)

    @property
    def can_predict(self) -> bool:
        """Whether every target has two measured rows."""
        return all(len(self.storage.get_measurements(target)) >= 2 for target in self.config.targets)

    @property
    def errors(self) -> dict[str, float]:
        return self._estimate_errors(self.storage.entries)

    @cached_property
    def learner_indices(self) -> IntArray:
        """The index in the learner of each table row."""
        return np.argsort(self._table_indices)

    @cached_property
    def projection(self) -> FloatArray:
        """The coordinates of each table row in at most two dimensions."""
        return project_to_2d(self.learner.pool.X)[0][self.learner_indices]

    @cached_property
    def _table_indices(self) -> IntArray:
        ids = pa.array(self.storage.ids.array)
        keys = pa.table({"length": pc.utf8_length(ids), "id": ids})
        return np.array(pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]), np.intp)

    @cached_property
    def _learner(self) -> ActiveLearner:
        X, targets = self.storage.features.X.set_axis(self.storage.ids), self.config.targets
        X = X if (np.diff(self._table_indices) == 1).all() else X.take(self._table_indices)
        arguments: dict[str, Any] = {"targets": targets} if self.has_named_targets else {}
        tasks = dict.fromkeys(self.config.classes, "classification")
        for name, by_target in (("goal", self.config.goal), ("bounds", self.config.bounds), ("task", tasks)):
            if by_target:
                arguments[name] = by_target if self.has_named_targets else by_target[targets[0]]
        if self.sources:
            arguments["sources"] = {name: convert_source(s, self.storage) for name, s in self.sources.items()}
        return ActiveLearner(X, self.strategy, "auto", random_state=self.seed, **arguments)

    def sync_learner(self, entries: Entries) -> ActiveLearner:
        """Return the learner, holding exactly `entries`.

        The learner can only append, so it keeps the rows before the first change and is told the rest.
        """
        learner = self._learner
        if entries == self._synced_entries:
            return learner
        rows, current_ids = (
            self._get_row_states(entries),
            [*learner.labelled, *learner.skipped, *learner.pending],
        )
        comparisons = zip(rows, self._synced_rows, current_ids, strict=False)
        kept_count = sum(takewhile(bool, (new == old and new.id == id for new, old, id in comparisons)))
        self._synced_entries, self._synced_rows = None, rows[:kept_count]  # valid even after an interruption
        learner.release(current_ids[kept_count:])
        self._tell_rows(rows[kept_count:])
        self._synced_entries, self._synced_rows = entries, rows
        return learner

    def _get_row_states(self, entries: Entries) -> list[RowState]:
        """Return the measured, then the failed, then the pending rows, each group in the learner's order."""
        statuses: dict[int, set[str]] = {}
        observations: dict[int, dict[str, list[Observation]]] = {}
        for key in sorted(entries, key=lambda key: (self.learner_indices[key[0]], key)):
            statuses.setdefault(key[0], set()).add(entries[key].status)
            if observation := entries[key].observation:
                observations.setdefault(key[0], {}).setdefault(key[1], []).append(observation)
        precedence = (MEASURED, FAILED, PENDING).index
        rows = [
            RowState(id, min(statuses[index], key=precedence), observations.get(index, {}))
            for index, id in zip(statuses, self.storage.ids[list(statuses)], strict=True)
        ]
        return sorted(rows, key=lambda row: precedence(row.status))

    def _tell_rows(self, rows: list[RowState]) -> None:
        replicates: dict[int, dict[str, dict[str, Observation]]] = {}  # by replicate index, id and target
        for row in rows:
            for target, observations in row.observations.items():
                for index, observation in enumerate(observations):
                    replicates.setdefault(index, {}).setdefault(row.id, {})[target] = observation
        for index, by_id in replicates.items():
            columns = {name: [row.get(name) for row in by_id.values()] for name in self.config.targets}
            values = columns if self.has_named_targets else columns[self.config.targets[0]]
            self._learner.tell(list(by_id), values, replicate=index > 0)
        self._learner.skip([row.id for row in rows if row.status == FAILED])
        self._learner.hold([row.id for row in rows if row.status == PENDING])

    def select_target(self, output: Any, target: str) -> Any:
        """Return one target's part of a learner's `output`, which is keyed only if targets are named."""
        return output[target] if self.has_named_targets else output

    def compute_std(self, target: str) -> float:
        """Return the sample standard deviation of a target's first replicates."""
        values = [entries[0].value for entries in self.storage.get_measurements(target).values()]
        return float(np.array(values, float).std(ddof=1))

    def round_values(self, values: pd.Series, target: str) -> FloatArray:
        """Round estimates of a target as `predict` does. Classes are unchanged."""
        if target in self.config.classes:
            return values.to_numpy()
        return _round_predictions(values.to_numpy(float), self.compute_std(target) if self.can_predict else 0)

    def predict_classes(self, target: str) -> pd.DataFrame:
        """Return the learner's class probabilities, which are NaN until two classes have been observed."""
        table = self.learner.predict_proba(target=target if self.has_named_targets else None)
        return table if table.shape[1] > 1 else table * np.nan

    def predict(self, row_indices: IntArray | slice) -> pd.DataFrame:
        """Return the rounded predictions and intervals of table rows, and their failure probabilities."""
        learner, indices, columns = self.learner, self.learner_indices[row_indices], {}
        low, high = learner.predict_interval()  # first, because `predict` then reuses the distribution
        outputs = learner.predict(), low, high
        for target in self.config.targets:
            if target in self.config.classes:
                (name,) = self.config.get_prediction_columns(target)
                columns[name] = np.asarray(self.select_target(outputs[0], target))[indices]
                probabilities = self.predict_classes(target).iloc[indices].round(3)
                for label, values in probabilities.items():
                    columns[f"{name.removesuffix('prediction')}probability of {label}"] = np.asarray(values)
                continue
            measurements = self.storage.get_measurements(target).items()
            exact_rows = [index for index, e in measurements if len(e) == 1 and not e[0].censoring]
            is_exact, std = np.isin(indices, self.learner_indices[exact_rows]), self.compute_std(target)
            for name, output in zip(self.config.get_prediction_columns(target), outputs, strict=True):
                values = np.asarray(self.select_target(output, target), float)[indices]
                columns[name] = np.where(is_exact, values, _round_predictions(values, std))
        if FAILED in self.storage.status:
            columns["chance of failing"] = np.asarray(learner.predict_failure())[indices].round(3)
        return pd.DataFrame(columns)

    def _estimate_errors(self, entries: Entries) -> dict[str, float]:
        """Return each target's estimated RMSE: NaN if its values are few or constant, or no row is left."""
        cache_key: frozenset[object] = frozenset(
            item for item in entries.items() if item[1].status != PENDING
        )
        if cache_key not in self._error_cache:
            values = {
                target: [
                    e.observation.value for key, e in entries.items() if key[1] == target and e.observation
                ]
                for target in self.config.targets
            }
            ready = [t for t, y in values.items() if len(y) >= MIN_OBSERVATIONS_FOR_ERROR and len(set(y)) > 1]
            errors = dict.fromkeys(values, np.nan)
            if ready and min(map(len, values.values())) >= 2:
                estimates = self.sync_learner(entries).estimated_error()
                errors |= {target: float(self.select_target(estimates, target)) or np.nan for target in ready}
            self._error_cache[cache_key] = errors
        return self._error_cache[cache_key]

    def compute_error_trend(self, point_count: int, target: str) -> dict[int, float]:
        """Return `Campaign.error_trend`."""
        storage, entries = self.storage, self.storage.entries
        history = [
            (storage.get_row_index(key.id), key.target, key.replicate)
            for key in storage.records
            if key in storage.effective_keys
        ]
        measured = {key for key, entry in entries.items() if key[1] == target and entry.status == MEASURED}
        # By observation count: the length of the history just before the next observation.
        lengths = [*(index for index, key in enumerate(history) if key in measured), len(history)]
        length_by_count = dict(enumerate(lengths, len(measured - set(history))))
        counts = [count for count in length_by_count if count >= MIN_OBSERVATIONS_FOR_ERROR]
        trend = {}
        for count in sorted(
            {counts[round(i)] for i in np.linspace(len(counts) - 1, 0, point_count) if counts}
        ):
            later = set(history[length_by_count[count] :])
            trend[count] = self._estimate_errors({k: e for k, e in entries.items() if k not in later})[target]
        return {count: error for count, error in trend.items() if not np.isnan(error)}


def _round_predictions(values: FloatArray, std: float) -> FloatArray:
    """Round to five significant digits of the value, or of `std` if that is smaller."""
    magnitudes = np.minimum(np.abs(values), std or np.inf)
    decimals = 4 - np.floor(np.log10(np.where(magnitudes > 1e-290, magnitudes, 1.0)))
    scale = (10.0 ** np.arange(300))[np.abs(decimals).astype(int)]
    return np.where(decimals >= 0, np.round(values * scale) / scale, np.round(values / scale) * scale)
