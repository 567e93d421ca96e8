"""Migration of version 1 labels files, one for each target. They are never modified or deleted."""

import hashlib
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from fewfit.campaign.config import CampaignConfig
from fewfit.campaign.labels_file import (
    LABELS_SUFFIX,
    MIGRATED,
    EntryKey,
    LabelRecord,
    LabelsFile,
    add_error_context,
    deserialize_entry,
    read_fields,
)
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.layout import read_tables
from fewfit.tables.table import Table, normalize_name


class Owner(NamedTuple):
    """The worksheet and columns that a version 1 file belongs to."""

    sheet: str
    target: str
    id_column: str


class V1LabelsMigrator:
    """Copies version 1 records into a `LabelsFile`. `old_labels` selects the first ambiguous file's owner."""

    def __init__(self, config: CampaignConfig, old_labels: str | None) -> None:
        self.config, self.path, self.table = config, config.path, config.sheet.table
        self.old_labels = old_labels
        self._owners: dict[Path, Owner | None] = {}

    def migrate_labels(self, labels: LabelsFile) -> list[str]:
        """Add the records of the files that `labels` does not list as migrated. Return notes for the user."""
        digests, notes = labels.get_metadata(MIGRATED).get("", {}), []
        for file in sorted(self.path.parent.iterdir()):
            slugs = file.name.removeprefix(f"{self.path.name}.").removesuffix(LABELS_SUFFIX).split(".")
            if len(slugs) != 2 or file.name != ".".join([self.path.name, *slugs]) + LABELS_SUFFIX:
                continue
            digest = hashlib.sha256(file.read_bytes()).hexdigest()[:16]
            if file.name in digests:
                if digests[file.name] != digest:
                    notes.append(f"{file.name} has changed since it was carried over, and is no longer read.")
                continue
            if not (records := _read_records(file)):
                continue
            if file not in self._owners:
                self._owners[file] = self._resolve_owner(file, slugs, set(records))
            if not (owner := self._owners[file]):
                notes.append(
                    f"{file.name} is not used: its name does not fit one result column and id column."
                )
                continue
            entries = {record.key: record.entry for record in labels.records}
            for id, record in records.items():
                record.key, record.id_column = EntryKey(owner.sheet, id, owner.target), owner.id_column
                if (current := entries.get(record.key)) is None:
                    labels.records.append(record)
                elif not current.is_close(record.entry):
                    notes.append(f"{file.name} says {record.entry} for {id!r}; the later {current} counts.")
            digests[file.name] = digest
            labels.set_metadata(MIGRATED, "", digests)
            notes.append(self._format_warning(file, owner, records))
        return notes

    def _resolve_owner(self, file: Path, slugs: list[str], ids: set[str]) -> Owner | None:
        tables = {self.table.sheet: self.table}
        if self.table.sheet:
            target = next((name for name in self.table.cells if _to_slug(name) == slugs[0]), None)
            tables |= read_tables(self.path, target)
        owners = _find_owners(list(tables.values()), slugs, ids)
        if len(owners) == 1:
            return next(iter(owners.values()))
        if not any(
            o.sheet == self.config.worksheet and o.target in self.config.targets for o in owners.values()
        ):
            return None
        selected, self.old_labels = self.old_labels, None
        if selected not in owners:
            cause = f"{file.name} does not say to which worksheet or column its {len(ids)} entries belong."
            raise Unsettled(cause, "old_labels", owners)
        return owners[selected]

    def _format_warning(self, file: Path, owner: Owner, records: dict[str, LabelRecord]) -> str:
        """Version 1 stores no features, so only the user can verify that its ids denote the same rows."""
        warning = (
            f"Warning: the {len(records)} entries of {file.name} are matched by id alone, since its earlier "
            "format cannot tell if an id now means another experiment."
        )
        if self.path.stat().st_mtime > file.stat().st_mtime:
            warning += f" {self.path.name} was saved after the last of them."
        (id, record), columns = next(iter(records.items())), self.table.cells
        if (
            owner.sheet == self.config.worksheet
            and (index := columns[owner.id_column].index(id).as_py()) >= 0
        ):
            cells = [f"{name} {text}" for name, column in columns.items() if (text := column[index].as_py())]
            warning += f" Is {record.entry} the result of the row with {', '.join(cells[:6])}?"
        return f"{warning} If the table was made afresh, save it under a new name."


def _to_slug(column: str) -> str:
    """Encode a column name as in TABLE.TARGET.ID.labels.csv."""
    return quote(normalize_name(column).replace(" ", "_"), safe="()").replace(".", "%2E")[:70]


def _read_records(path: Path) -> dict[str, LabelRecord]:
    lines, delimiter = read_fields(path)
    records = {}
    for line_number, fields in lines.items():
        with add_error_context(path, line_number):
            if fields["id"] in records:
                raise ValueError(f"Duplicate id {fields['id']!r}.")
            entry = deserialize_entry(fields, delimiter)
            records[fields["id"]] = LabelRecord(EntryKey("", fields["id"], ""), entry, fields=fields)
    return records


def _find_owners(tables: list[Table], slugs: list[str], ids: set[str]) -> dict[str, Owner]:
    """Return the possible owners of a file, keyed by the parts of their names that differ."""
    id_cells = {
        Owner(table.sheet.strip(), target, id_column): table.cells[id_column]
        for table in tables
        for target in table.cells
        if _to_slug(target) == slugs[0]
        for id_column in table.cells
        if _to_slug(id_column) == slugs[1] and id_column != target
    }
    owners = [o for o, cells in id_cells.items() if not ids.isdisjoint(cells.to_pylist())] or list(id_cells)
    distinct_fields = [index for index in range(3) if len({owner[index] for owner in owners}) > 1]
    return {": ".join(owner[index] for index in distinct_fields): owner for owner in owners}
