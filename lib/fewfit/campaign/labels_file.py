"""Reading and writing the labels file, whose format is in docs/labels.md."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fewfit._files import write_atomically
from fewfit.campaign.config import SavedSettings
from fewfit.observations import Observation, split_censoring
from fewfit.tables.entries import Entry
from fewfit.tables.export import to_csv_text, unescape_formula
from fewfit.tables.formats import decode_text, split_cells
from fewfit.tables.layout import WHITESPACE

LABELS_SUFFIX, VERSION = ".labels.csv", "3"
COLUMNS = ["sheet", "id_column", "id", "result_column", "value", "status", "replicate", "shown_in"]
COLUMNS += ["batch", "time", "row", "version", "corrections", "overrides", "source", "kind"]
CLASS_KIND = "class"
OPTIONS, MIGRATED, RENAMED = "choices", "migrated", "renamed"  # the status values of metadata lines
HEADER_PATTERN = re.compile(r"(?im)^(?=.*\bstatus\b).*?(?P<delimiter>[,;|\t])")

type Fields = dict[str, str]


class EntryKey(NamedTuple):
    """The key of an entry in the labels file. Replicates are numbered from 1."""

    sheet: str
    id: str
    target: str
    replicate: int = 1


@dataclass
class LabelRecord:
    """An entry in the labels file, with its conditions and metadata."""

    key: EntryKey
    entry: Entry
    id_column: str = ""
    time: str = ""  # UTC; empty if unknown
    batch: int = 0  # 0 if in no batch
    saved_conditions: Fields = field(default_factory=dict)  # never rewritten; empty in version 1
    corrections: dict[str, str | None] = field(default_factory=dict)  # None removes a column
    overrides: str = ""  # the table's entry that the user rejected in favour of this one
    source: str = ""  # "NUMBER FILENAME" of the recording that saved it, if it came from a run sheet
    fields: Fields = field(default_factory=dict)  # as read, including columns that the user added

    @property
    def conditions(self) -> Fields:
        """The saved conditions with the corrections applied."""
        cells = self.saved_conditions | self.corrections
        return {name: text for name, text in cells.items() if text is not None}


@contextmanager
def add_error_context(path: Path, line_number: int | None = None) -> Iterator[None]:
    """Prefix parse errors with the file name and line number."""
    try:
        yield
    except (ValueError, KeyError) as error:
        cause = f"The column {error} is missing." if isinstance(error, KeyError) else error
        raise ValueError(f"{path.name}{f', row {line_number}' if line_number else ''}: {cause}") from error


def read_fields(path: Path) -> tuple[dict[int, Fields], str]:
    """Return the fields by line number, and the delimiter, which only the header determines."""
    with add_error_context(path):
        text = decode_text(path.read_bytes())
        if not (header := HEADER_PATTERN.search(text)):
            raise KeyError("status")
        columns = [column.to_pylist() for column in split_cells(text, header["delimiter"]).columns]
        rows = [
            [unescape_formula(cell.strip(WHITESPACE)) for cell in row] for row in zip(*columns, strict=True)
        ]
        header_index = next((index for index, row in enumerate(rows) if "status" in map(str.lower, row)), 0)
        names = [name.lower() if name.lower() in COLUMNS else name for name in rows[header_index]]
        names = [name or f"column {number}" for number, name in enumerate(names, 1)]
        if len(set(names)) < len(names):
            raise ValueError(f"Duplicate column name {max(names, key=names.count)!r}. Rename one.")
    lines = enumerate(rows[header_index + 1 :], header_index + 2)
    return {number: dict(zip(names, row, strict=True)) for number, row in lines if any(row)}, header[1]


def deserialize_entry(fields: Fields, delimiter: str) -> Entry:
    """Parse a line's entry. Thousands are never grouped, so a comma from a spreadsheet is a decimal mark."""
    if fields.get("kind") == CLASS_KIND and fields["value"]:
        return Entry(Observation(fields["value"]), fields["status"].lower())
    censoring, number = split_censoring(fields["value"].replace(",", "," if delimiter == "," else "."))
    observation = Observation(float(number), censoring) if fields["value"] else None
    return Entry(observation, fields["status"].lower(), fields.get("shown_in", ""))


def _parse_object(text: str) -> dict[str, Any]:
    if not isinstance(content := json.loads(text or "{}"), dict):
        raise ValueError(f"Expected a JSON object; got {text!r}.")
    return content


class LabelsFile:
    """The content of the labels file beside `table_path`; empty if the file does not exist."""

    def __init__(self, table_path: Path) -> None:
        self.path = table_path.with_name(table_path.name + LABELS_SUFFIX)
        self.records: list[LabelRecord] = []  # oldest first
        self._metadata: list[Fields] = []
        lines, delimiter = read_fields(self.path) if self.path.exists() else ({}, ",")
        identities = set()
        for line_number, fields in lines.items():
            with add_error_context(self.path, line_number):
                if record := self._parse_line(fields, delimiter):
                    if (identity := (record.key, fields["row"])) in identities:
                        raise ValueError(
                            f"Duplicate id {record.key.id!r}. Delete one line, or number it as a replicate."
                        )
                    identities.add(identity)
                    self.records.append(record)
        self.records.sort(key=lambda record: record.time)

    def _parse_line(self, fields: Fields, delimiter: str) -> LabelRecord | None:
        if fields["version"] not in ("", "2", VERSION):
            raise ValueError(f"Unsupported format version {fields['version']}. Upgrade fewfit to read it.")
        if (kind := fields.get("kind", "")) not in ("", CLASS_KIND):
            raise ValueError(f"Unsupported kind of value {kind!r}. Upgrade fewfit to read it.")
        content = _parse_object(fields["row"])
        if fields["status"] in (OPTIONS, MIGRATED, RENAMED):
            self._metadata.append(fields)
            return None
        return LabelRecord(
            EntryKey(fields["sheet"], fields["id"], fields["result_column"], int(fields["replicate"] or 1)),
            deserialize_entry(fields, delimiter),
            fields["id_column"],
            fields["time"],
            int(fields["batch"] or 0),
            {name: str(text) for name, text in content.items()},
            _parse_object(fields.get("corrections", "")),
            fields.get("overrides", ""),
            fields.get("source", ""),
            fields,
        )

    @property
    def settings(self) -> SavedSettings:
        id_columns = [(record.key.sheet, record.id_column) for record in self.records]
        units = {(r.key.sheet, r.key.target): r.entry.unit for r in reversed(self.records) if r.entry.value}
        class_columns = {(r.key.sheet, r.key.target) for r in self.records if r.entry.label}
        return SavedSettings(self.get_metadata(OPTIONS), id_columns, units, class_columns)

    def get_metadata(self, status: str) -> dict[str, dict[str, Any]]:
        """Return the JSON content of the lines with `status`, by worksheet, most recent last."""
        return {
            line["sheet"]: _parse_object(line["row"]) for line in self._metadata if line["status"] == status
        }

    def set_metadata(self, status: str, sheet: str, content: dict[str, Any]) -> None:
        old = [line for line in self._metadata if (line["status"], line["sheet"]) == (status, sheet)]
        new = {"status": status, "sheet": sheet, "row": json.dumps(content, ensure_ascii=False)}
        self._metadata = [
            *(line for line in self._metadata if line not in old),
            (old[0] if old else {}) | new,
        ]

    def rename_worksheet(self, old: str, new: str) -> None:
        self._metadata = [
            line | {"sheet": new} if line["sheet"] == old and line["status"] != MIGRATED else line
            for line in self._metadata
        ]
        for record in self.records:
            if record.key.sheet == old:
                record.key = record.key._replace(sheet=new)

    def write(self) -> None:
        """Replace the file atomically. The caller holds the lock from before the file was read."""
        rows = list(self._metadata)
        for record in self.records:
            key, entry, corrections = record.key, record.entry, record.corrections
            fields = {
                "sheet": key.sheet,
                "id_column": record.id_column,
                "id": key.id,
                "result_column": key.target,
                "value": entry.label
                if entry.value is None
                else f"{entry.censoring.symbol}{float(entry.value)!r}",
                "status": entry.status,
                "replicate": str(key.replicate),
                "shown_in": entry.unit,
                "batch": str(record.batch or ""),
                "time": record.time,
                "row": json.dumps(record.saved_conditions, ensure_ascii=False),
                "corrections": json.dumps(corrections, ensure_ascii=False) if corrections else "",
                "overrides": record.overrides,
                "source": record.source,
                "kind": CLASS_KIND if entry.label else "",
            }
            rows.append(record.fields | fields)
        columns = list(dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)]))
        text = to_csv_text(pd.DataFrame(rows, columns=columns).assign(version=VERSION))
        write_atomically(self.path, text.encode("utf-8-sig"))


def describe_unused_files(path: Path) -> Iterator[str]:
    """Yield notes on conflict copies of the table's labels file, and on labels files without a table."""
    names = {file.name for file in path.parent.iterdir()}
    for name in sorted(names):
        if not re.search(r"(?i)\.(csv|tsv|txt|xls.?|ods|parquet)\b.*\.labels.*\.csv$", name):
            continue
        prefix = name[: name.lower().rindex(".labels")]
        tables = {prefix, prefix.rsplit(".", 2)[0]} & names
        if not tables:
            yield f"{name} belongs to no table here. If it is this one's, start its name with {path.name}."
        elif path.name in tables and not name.endswith(LABELS_SUFFIX):
            yield f"{name} looks like a conflict copy, and is not read. Copy over the lines that you need."
