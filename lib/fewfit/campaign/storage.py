"""The entries of the labels file, merged with the table's."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from fewfit._files import lock_file
from fewfit.campaign.config import CampaignConfig
from fewfit.campaign.labels_file import LABELS_SUFFIX as LABELS_SUFFIX
from fewfit.campaign.labels_file import OPTIONS as OPTIONS
from fewfit.campaign.labels_file import EntryKey as EntryKey
from fewfit.campaign.labels_file import Fields, LabelRecord, describe_unused_files
from fewfit.campaign.labels_file import LabelsFile as LabelsFile
from fewfit.campaign.matching import append_rows
from fewfit.campaign.reconciliation import assign_records, make_extra_id
from fewfit.observations import Observation
from fewfit.tables.classes import normalize_class, resolve_classes
from fewfit.tables.entries import FAILED, MEASURED, OPEN, PENDING, Entry, parse_entry, read_entries
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.roles import TARGET_LIKE, parse_feature
from fewfit.tables.sheet import Features, Sheet
from fewfit.tables.summary_rows import format_list

LOCK_TIMEOUT = 20  # seconds

type Changes = Mapping[EntryKey, Entry | None]  # None deletes the entry
type Entries = Mapping[tuple[int, str, int], Entry]  # by (row index, target, replicate)


class ObservationStore:
    """The entries of a table and of its labels file. Only the labels file is ever written.

    Entries whose conditions are in no row of the table get extra rows, after the first `table_row_count`.
    `config`, `sheet`, `ids` and `features` include them, and so may be replaced by any save or refresh.
    `migrate` brings a `LabelsFile` up to date and returns notes for the user. For the answers `changed_rows`
    and `conflicts`, see `Campaign`; they apply until the first save.
    """

    def __init__(
        self,
        config: CampaignConfig,
        migrate: Callable[[LabelsFile], list[str]],
        changed_rows: str | None = None,
        conflicts: str | None = None,
    ) -> None:
        self.config = self._table_config = config
        self.sheet, self.ids, self.table_row_count = config.sheet, config.sheet.ids, len(config.sheet.ids)
        self.saves_options = True
        self._migrate, self._changed_rows, self._conflicts = migrate, changed_rows, conflicts
        self._table_entries = {name: read_entries(self.sheet.table.columns[name]) for name in config.targets}
        self._table_features: Features | None = None
        self._extra_rows: dict[str, Fields] | None = None
        self._extra_conditions: dict[str, Fields] = {}  # also of new and deleted extra rows, for saving them
        self._initial_notes: list[str] = []  # kept across saves, which could otherwise remove them unseen
        self._initial_notes = self.refresh() + list(self._describe_excluded_columns())
        self.notes: list[str] = list(dict.fromkeys([*self.notes, *self._initial_notes]))

    def refresh(self) -> list[str]:
        """Reload the labels file, which another process may have changed. Return notes on how it was read."""
        labels = LabelsFile(self.config.path)
        updated = copy(self)
        notes = updated._merge_labels(labels, self._migrate(labels))
        vars(self).update(vars(updated))  # only now, so that an error leaves this object intact
        return notes

    def save(
        self, changes: Changes, batch: Iterable[EntryKey] = (), source: str = ""
    ) -> dict[EntryKey, Entry | None]:
        """Save `changes` and the options atomically, and return the changes that undo it.

        The keys in `batch` start a new batch. `source` is the name of the run sheet that holds the entries.
        """
        for key, entry in changes.items():
            self._validate_change(key, entry)
        previous = {key: self.records[key].entry if key in self.records else None for key in changes}
        with lock_file(self.labels.path, LOCK_TIMEOUT):
            self.refresh()
            updated, labels = copy(self), copy(self.labels)
            labels.records = self._apply_changes(changes, previous, set(batch), source)
            if self.saves_options:
                saved = labels.get_metadata(OPTIONS).get(self.config.worksheet, {})
                labels.set_metadata(OPTIONS, self.config.worksheet, self.config.merge_options(saved))
            updated._changed_rows = updated._conflicts = None
            updated._merge_labels(labels, [])  # before the write, so that an unusable file is never saved
            labels.write()
        vars(self).update(vars(updated))
        return previous

    def _apply_changes(
        self, changes: Changes, expected: Changes, batch: set[EntryKey], source: str
    ) -> list[LabelRecord]:
        """Return changed copies of all records. Raise if another writer has changed an `expected` entry."""
        records = {record.key: copy(record) for record in self.labels.records}
        batch_number = 1 + max((record.batch for record in records.values()), default=0)
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        source = source and f"{now} {uuid.uuid4().hex[:4]} {source}"
        for key, entry in changes.items():
            record = records.get(key)
            if (current := record.entry if record else None) not in (expected[key], entry):
                raise ValueError(
                    f"{key.id!r} was set to {current or 'nothing'} elsewhere, so it was not changed."
                )
            if not (record and entry and record.entry.status == entry.status):  # a correction keeps its time
                records.pop(key, None)
                if entry:
                    record = record or LabelRecord(key, entry, self.sheet.id_column or "")
                    records[key] = replace(record, time=now)
            if entry:
                records[key].entry, records[key].source = entry, source
        for key in batch:
            records[key].batch = batch_number
        new_keys = [key for key, record in records.items() if not record.saved_conditions]
        new_keys = [key for key in new_keys if key in changes or key in self.records]
        for key, cells in zip(new_keys, self.get_conditions([key.id for key in new_keys]), strict=True):
            records[key].saved_conditions = cells
        return list(records.values())

    def get_conditions(self, ids: Sequence[str]) -> list[Fields]:
        """Return the cells that define each experiment: its features, and the constant settings."""
        config, table = self._table_config, self._table_config.sheet.table
        constants = [
            name
            for name in (self.features.exclusion_reasons if ids else ())
            if name not in config.options["ignore"] and not config.options["features"]
            if table.columns[name].unique_count == 1 and not table.columns[name].is_missing[0]
        ]
        table_ids = [id for id in ids if id not in self._extra_conditions]
        indices = np.array([self.get_row_index(id) for id in table_ids], int)
        cells = {name: table.cells[name].take(indices) for name in [*self.features.descriptions, *constants]}
        rows = self._extra_conditions | dict(zip(table_ids, pa.table(cells).to_pylist(), strict=True))
        return [rows[id] for id in ids]

    def reserve_extra_id(self, id: str, conditions: Fields) -> str:
        """Return an id under which entries with `conditions`, which are in no row, can be saved."""
        new_id = make_extra_id(id, self.ids, self._extra_conditions)
        self._extra_conditions[new_id] = conditions
        return new_id

    def get_row_index(self, id: str) -> int:
        if id not in self.ids:
            raise ValueError(f"No row has the id {id!r}.")
        return self.ids.get_loc(id)

    def get_rows(self, ids: Sequence[str] | None = None) -> pd.DataFrame:
        """Return the id and feature cells of `ids`, or of all rows, as text."""
        cells = {
            name: self.sheet.table.cells[name].cast("large_string") for name in self.features.descriptions
        }
        rows = pd.DataFrame({name: pd.arrays.ArrowStringArray(column) for name, column in cells.items()})
        rows.insert(0, self.ids.name, self.ids.array, allow_duplicates=True)
        return rows if ids is None else rows.take(list(map(self.get_row_index, ids))).reset_index(drop=True)

    def make_key(self, id: str, target: str | None = None, replicate: int | None = 1) -> EntryKey:
        """Build a key. `target` may be omitted if there is one; `replicate=None` is the next free number."""
        targets = self.config.targets
        name = self.sheet.table.resolve_name(target) if target else targets[0]
        if name not in targets or (target is None and len(targets) > 1):
            raise Unsettled("An entry needs one of the result columns.", "result", targets)
        if replicate is None:
            replicates = self.get_replicates(id, name).items()
            replicate = 1 + max((number for number, e in replicates if e.status != PENDING), default=0)
        return EntryKey(self.config.worksheet, id, name, replicate)

    def get_next_keys(self, id: str) -> list[EntryKey]:
        """Return the keys of a row's missing targets, or else those of its next replicate."""
        keys = [self.make_key(id, target, None) for target in self.config.targets]
        return [key for key in keys if key.replicate == min(key.replicate for key in keys)]

    def get_entry(self, key: EntryKey) -> Entry | None:
        return self.entries.get((self.get_row_index(key.id), key.target, key.replicate))

    def get_replicates(self, id: str, target: str) -> dict[int, Entry]:
        return self._replicates.get((self.get_row_index(id), target), {})

    def get_measurements(self, target: str) -> dict[int, list[Entry]]:
        """Return a target's measured entries, replicates included, by row index."""
        measurements: dict[int, list[Entry]] = {}
        for (index, name, _), entry in sorted(self.entries.items()):
            if name == target and entry.status == MEASURED:
                measurements.setdefault(index, []).append(entry)
        return measurements

    def parse_entry(self, key: EntryKey, text: str) -> Entry | None:
        """Parse `text` in the notation and unit of the key's target. Only empty text gives None."""
        column = self.sheet.table.columns[key.target]
        return parse_entry(column, self.get_row_index(key.id), text, self.units[key.target])

    @property
    def pending_keys(self) -> list[EntryKey]:
        """The keys of the labels file that await an observation."""
        return [key for key in self.records if (entry := self.get_entry(key)) and entry.status == PENDING]

    @property
    def batch_ids(self) -> list[str]:
        """The ids of the pending rows and of the completed rows in their batches, in table order."""
        batches = {self.records[key].batch for key in self.pending_keys} - {0}
        indices = {self.get_row_index(key.id) for key, r in self.records.items() if r.batch in batches}
        indices |= {index for (index, _, _), entry in self.entries.items() if entry.status == PENDING}
        return list(self.ids[sorted(indices)])

    def to_frame(self) -> pd.DataFrame:
        """Return `Campaign.entries`."""
        items = [
            (key, self.entries[index, target, 1], "", 0, True)
            for target, entries in self._table_entries.items()
            for index in entries
            if (key := self.make_key(self.ids[index], target)) not in self.records
        ]
        for key, record in self.records.items():
            entry = self.entries[self.get_row_index(key.id), key.target, key.replicate]
            items.append((key, entry, record.time, record.batch, key not in self.effective_keys))
        rows = [
            (*key[1:], str(entry), entry.value, entry.censoring.symbol, entry.status, *metadata)
            for key, entry, *metadata in items
        ]
        columns = [
            "id",
            "result",
            "replicate",
            "text",
            "value",
            "limit",
            "status",
            "time",
            "batch",
            "in_table",
        ]
        return pd.DataFrame(rows, columns=columns).astype({"value": float})

    def _validate_change(self, key: EntryKey, entry: Entry | None) -> None:
        if key.id in self._extra_conditions or (key in self.records and self.records[key].overrides):
            return
        index = self.get_row_index(key.id)
        table_entry = self._table_entries[key.target].get(index)
        if entry and key.replicate == 1 and table_entry and table_entry.status != PENDING:
            cell = self.sheet.table.columns[key.target].describe_cell(index)
            raise ValueError(f"{cell} is in the table. Change it there.")

    def _merge_labels(self, labels: LabelsFile, notes: list[str]) -> list[str]:
        """Replace the state, and return `notes` with those on corrections. An error leaves it invalid."""
        config = self._table_config
        indices, extra_rows, new_notes = assign_records(config, labels, self._changed_rows)
        self._extra_conditions = self._extra_conditions | extra_rows
        labels.records = _renumber_duplicates(labels.records)
        records = [
            r for r in labels.records if r.key.sheet == config.worksheet and r.key.target in config.targets
        ]
        used_ids = {record.key.id for record in records}
        extra_rows = {id: conditions for id, conditions in extra_rows.items() if id in used_ids}
        indices |= {id: index for index, id in enumerate(extra_rows, self.table_row_count)}
        self.labels, self.records = labels, {r.key: r for r in records if r.key.id in indices}
        entries = self._merge_entries(indices)
        self.effective_keys = {  # of the records that no cell of the table takes precedence over
            key for key, r in self.records.items() if entries[indices[key.id], *key[2:]] is r.entry
        }
        self.classes: dict[str, list[str]] = {}  # the sorted labels, by class target
        self.entries: Entries = self._unify_classes(dict(entries))
        self._replicates: dict[tuple[int, str], dict[int, Entry]] = {}
        self.status = np.full(self.table_row_count + len(extra_rows), OPEN, "U9")
        for status in (PENDING, FAILED, MEASURED):  # in increasing precedence among a row's entries
            self.status[[key[0] for key, entry in self.entries.items() if entry.status == status]] = status
        if extra_rows != self._extra_rows or list(extra_rows) != list(self._extra_rows):
            self._set_extra_rows(extra_rows)
        for (index, target, replicate), entry in self.entries.items():
            self.config.validate_bounds(index, target, entry)
            self._replicates.setdefault((index, target), {})[replicate] = entry
        settings, table = labels.settings, config.sheet.table
        self.units = {name: settings.get_unit(table.columns[name]) for name in config.all_targets}
        all_notes = [*table.notes, *self._initial_notes, *notes, *new_notes, *self._describe_records()]
        self.notes = list(dict.fromkeys([*all_notes, *describe_unused_files(config.path)]))
        return notes + new_notes

    def _merge_entries(self, indices: Mapping[str, int]) -> Entries:
        """Overlay the records on the table's entries. Two different values for one cell need an answer."""
        entries = {
            (index, target, 1): entry
            for target, by_index in self._table_entries.items()
            for index, entry in by_index.items()
        }
        conflicts = []
        for key, record in self.records.items():
            existing = entries.get(cell := (indices[key.id], key.target, key.replicate))
            is_filled = existing is not None and existing.status != PENDING
            if (
                existing
                and is_filled
                and record.entry.status != PENDING
                and not existing.is_close(record.entry)
            ):
                if self._conflicts == "table" and record.overrides != str(existing):
                    record.entry, record.overrides = existing, ""
                elif self._conflicts == "saved" or record.overrides == str(existing):
                    record.overrides, is_filled = str(existing), False
                else:
                    location = self.sheet.table.columns[key.target].describe_cell(cell[0])
                    conflicts.append(
                        f"{location}, but {self.labels.path.name} says {record.entry} for the id {key.id!r}"
                    )
            if not is_filled:
                entries[cell] = record.entry
        if conflicts:
            more = f", and {len(conflicts) - 3:,} more values differ" if len(conflicts) > 3 else ""
            raise Unsettled(
                f"{'; '.join(conflicts[:3])}{more}. Which is right?", "conflicts", ["table", "saved"]
            )
        return entries

    def _unify_classes(self, entries: dict[tuple[int, str, int], Entry]) -> Entries:
        """Give each class one spelling. "failed" is a class if it is declared, or if "passed" is one."""
        for target, declared in self.config.classes.items():
            texts = {key: str(entry) for key, entry in entries.items() if key[1] == target}
            classes = resolve_classes(target, (texts[k] for k in texts if entries[k].observation), declared)
            classes = ({FAILED: FAILED} if "passed" in classes else {}) | classes
            for key, text in texts.items():
                if entries[key].status != PENDING and (label := classes.get(normalize_class(text))):
                    entries[key] = Entry(Observation(label))
            self.classes[target] = sorted(classes.values())
        return entries

    def _set_extra_rows(self, extra_rows: dict[str, Fields]) -> None:
        """Append `extra_rows` to the table. They do not affect which columns are features."""
        config, status = self._table_config, self.status[: self.table_row_count]
        sheet, features = config.sheet, self._table_features
        features = features or sheet.build_features(status == MEASURED, status != OPEN, config.known_targets)
        self._table_features, self._extra_rows = features, extra_rows
        if extra_rows:
            sheet = copy(sheet)
            sheet.table = append_rows(sheet.table, list(extra_rows.values()))
            sheet.ids = sheet.ids.append(pd.Index(list(extra_rows), sheet.ids.dtype, name=sheet.ids.name))
            X = {name: _parse_extended_feature(sheet, name, features.X[name]) for name in features.X}
            features, config = features._replace(X=pd.DataFrame(X, copy=False)), replace(config, sheet=sheet)
        self.config, self.sheet, self.ids, self.features = config, sheet, sheet.ids, features

    def _describe_records(self) -> Iterator[str]:
        """Yield notes on the extra rows, and on the records that are not used."""
        filename, worksheet, table = self.labels.path.name, self.config.worksheet, self.sheet.table
        if self._extra_rows:
            rows = [
                f"{id} ({', '.join(f'{name} {text}' for name, text in list(cells.items())[:6])})"
                for id, cells in self._extra_rows.items()
            ]
            yield f"In no row of the table, so used but never suggested: {format_list(rows)}."
        keys = [record.key for record in self.labels.records]
        for name, count in Counter(key.sheet for key in keys if key.sheet != worksheet).items():
            yield f"{filename} also has {count} entries for the worksheet {name!r}, which are not used here."
        for target, count in Counter(key.target for key in keys if key.sheet == worksheet).items():
            if target not in table.cells:
                yield f"{filename} has {count} entries for {target!r}, which the table lacks."

    def _describe_excluded_columns(self) -> Iterator[str]:
        """Yield notes on columns excluded as targets that were features, or are blank in measured rows."""
        saved_features = {name for record in self.records.values() for name in record.conditions}
        reasons, columns = self.features.exclusion_reasons, self.sheet.table.columns
        for name in (name for name, reason in reasons.items() if reason == TARGET_LIKE):
            if name in saved_features or columns[name].is_missing[self.status == MEASURED].any():
                yield (
                    f"{name!r} is {'no longer' if name in saved_features else 'not'} used, since the untried "
                    "rows leave it blank. If it is a setting, fill it in there (0 or None will do), or name "
                    "it among the features. If it is a result, ignore it."
                )


def _parse_extended_feature(sheet: Sheet, name: str, table_values: pd.Series) -> pd.Series:
    """Parse a feature of a table with extra rows as the type that it has without them."""
    column = sheet.table.columns[name]
    if table_values.dtype == "category":
        return pd.Series(column.to_categorical())
    with suppress(Unsettled):
        if (values := parse_feature(column)[0]).dtype.kind == table_values.dtype.kind:
            return values
    rows = range(len(table_values), len(sheet.ids))
    cells = format_list([f"{sheet.ids[row]} has {column.cells[row].as_py()!r}" for row in rows])
    raise ValueError(f"The values of {name!r} must be written as those of the table are, but {cells}.")


def _renumber_duplicates(records: list[LabelRecord]) -> list[LabelRecord]:
    """Where records of different ids have come to one row, make the later ones replicates."""
    by_key: dict[EntryKey, LabelRecord] = {}
    for record in records:
        while (other := by_key.get(record.key)) and PENDING not in (other.entry.status, record.entry.status):
            record.key = record.key._replace(replicate=record.key.replicate + 1)
        if not other or other.entry.status == PENDING:
            by_key[record.key] = record
    return list(by_key.values())
