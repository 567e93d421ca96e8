"""Worksheets and columns that the labels file names and the table lacks: renamed, or removed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property, partial
from pathlib import Path
from typing import Any

lazy from python_calamine import CalamineError, CalamineWorkbook

from fewfit.campaign.config import CampaignConfig, CampaignOptions, load_config
from fewfit.campaign.labels_file import OPTIONS, RENAMED, LabelsFile
from fewfit.campaign.matching import build_table, count_shared_values
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.layout import read_tables
from fewfit.tables.table import Table

NEW_TABLE_HINT = "If the table holds other experiments, save it under a new name."
WORKSHEET = ""  # among the names of columns, the key of the worksheet itself


class Renames:
    """Settles the renames with `answers` of the form "OLD=NEW" or "OLD=", and edits labels files."""

    def __init__(self, path: Path, answers: Sequence[str]) -> None:
        self.path, self._answers, self._labels = path, answers, LabelsFile(path)
        self._edits: list[Callable[[LabelsFile], None]] = []
        self.notes: list[str] = []

    def apply_edits(self, labels: LabelsFile) -> None:
        for edit in self._edits:
            edit(labels)

    def load_config(self, targets: list[str], options: CampaignOptions, remembered: bool) -> CampaignConfig:
        """Like `config.load_config`, after the saved names have been brought up to date with the table."""
        labels, sheet = self._labels, options.get("sheet")
        self._resolve_worksheets()
        if sheet and (new := self._get_new_names(sheet).get(WORKSHEET)) and sheet not in self._sheet_names:
            options = options | {"sheet": (sheet := new)}
        try:
            config = load_config(self.path, targets, options, labels.settings, remembered)
        except ValueError:  # the arguments or the saved options may name a column that was renamed
            sheet = sheet or next(reversed(labels.get_metadata(OPTIONS)), None)
            if sheet is None or (table := self._read_tables().get(sheet.strip())) is None:
                raise
            self._resolve_columns(table)
            for old, new in self._get_new_names(sheet.strip()).items():
                if new and old not in table.cells:
                    targets, options = _rename_items(targets, old, new), _rename_options(options, old, new)
        else:
            if not self._resolve_columns(config.sheet.table):
                return config
        return load_config(self.path, targets, options, labels.settings, remembered)

    @cached_property
    def _sheet_names(self) -> set[str]:
        """The names of all worksheets, hidden ones too, read without their cells; {""} for other formats."""
        with suppress(CalamineError, OSError):
            return {name.strip() for name in CalamineWorkbook.from_path(self.path).sheet_names}
        return {""}

    def _get_new_names(self, sheet: str) -> dict[str, str | None]:
        """Return the settled names by old column name, or by WORKSHEET. None means removed."""
        return self._labels.get_metadata(RENAMED).get(sheet, {})

    def _read_tables(self) -> dict[str, Table]:
        with suppress(ValueError, OSError):  # `load_config` reports it
            return {name.strip(): table for name, table in read_tables(self.path).items()}
        return {}

    def _add_edit(self, edit: Callable[[LabelsFile], None]) -> None:
        edit(self._labels)
        self._edits.append(edit)

    def _select_name(self, old: str, candidates: list[str], cause: str) -> str | None:
        """Return the answer for `old`, which is None if it was removed. Raise Unsettled if there is none."""
        ranked = sorted(candidates, key=lambda name: -SequenceMatcher(None, old, name).ratio())
        options = {f"{old}={name or ''}": name for name in [*ranked, None]}
        for answer in self._answers:
            if answer in options:
                return options[answer]
        raise Unsettled(f"{self._labels.path.name} {cause}", "renamed", options)

    def _resolve_worksheets(self) -> None:
        labels = self._labels
        used = {record.key.sheet for record in labels.records}
        saved = {*used, *labels.get_metadata(OPTIONS)}
        missing = sorted(name for name in saved if name not in self._sheet_names)
        missing = [name for name in missing if self._get_new_names(name).get(WORKSHEET, "") is not None]
        tables = self._read_tables() if missing else {}
        for old in missing if tables else ():
            factors = {
                name for record in labels.records if record.key.sheet == old for name in record.conditions
            }
            fitting = [name for name, table in tables.items() if any(map(table.match_name, factors))]
            candidates = fitting or list(tables)
            unused = [name for name in candidates if name not in saved]
            new: str | None = unused[0] if len(unused) == len(missing) == 1 else None
            if new is None and old in used:
                cause = f"has entries for the worksheet {old!r}, which is missing. Was it renamed or removed?"
                new = self._select_name(old, candidates, cause)
            if new is not None:
                self._add_edit(partial(LabelsFile.rename_worksheet, old=old, new=new))
                self.notes.append(
                    f"The entries of the worksheet {old!r} now belong to {new or self.path.name!r}."
                )
            self._add_edit(partial(_save_new_name, old, WORKSHEET, new))

    def _resolve_columns(self, table: Table) -> bool:
        """Settle each saved factor or target that `table` lacks, and return whether there was one."""
        sheet, labels = table.sheet.strip(), self._labels
        records = [record for record in labels.records if record.key.sheet == sheet]
        rows, options = [record.conditions for record in records], labels.get_metadata(OPTIONS).get(sheet, {})
        factors = dict.fromkeys(name for row in rows for name in row)
        targets = [record.key.target for record in records]
        saved = dict.fromkeys([*factors, *targets, *options.get("target", ()), *options.get("goal", ())])
        removed = {name for name, new in self._get_new_names(sheet).items() if new is None} - factors.keys()
        if not (missing := [name for name in saved if name not in table.cells and name not in removed]):
            return False
        known = {*factors, *targets, options.get("id"), *(record.id_column for record in records)}
        unknown, source = [name for name in table.cells if name not in known], build_table(rows, table)
        candidates = {old: unknown for old in missing if old not in factors} | {
            old: [
                name
                for name in unknown
                if count_shared_values(table.columns[name], source.columns[old]) >= len(rows) / 2
            ]
            for old in missing
            if old in factors
        }
        if factors and not any(table.match_name(name) or candidates[name] for name in factors):
            raise ValueError(
                f"The entries of {labels.path.name} are for the factors {', '.join(factors)}, "
                f"which {self.path.name} lacks, so nothing was changed. {NEW_TABLE_HINT}"
            )
        for old in missing:
            cause = f"has the column {old!r}, which the table lacks. {NEW_TABLE_HINT} "
            cause += "Otherwise, was the column renamed or removed?"
            new = table.match_name(old) or self._select_name(old, candidates[old], cause)
            self._add_edit(partial(_rename_column, sheet, old, new))
        return True


def _save_new_name(sheet: str, old: str, new: str | None, labels: LabelsFile) -> None:
    labels.set_metadata(RENAMED, sheet, labels.get_metadata(RENAMED).get(sheet, {}) | {old: new})


def _rename_column(sheet: str, old: str, new: str | None, labels: LabelsFile) -> None:
    for record in (record for record in labels.records if record.key.sheet == sheet):
        if old in (conditions := record.conditions):
            record.corrections = record.corrections | {old: None} | ({new: conditions[old]} if new else {})
        if new and record.key.target == old:
            record.key = record.key._replace(target=new)
    _save_new_name(sheet, old, new, labels)
    if options := labels.get_metadata(OPTIONS).get(sheet):
        labels.set_metadata(OPTIONS, sheet, _rename_options(options, old, new))


def _rename_options(options: Any, old: str, new: str | None) -> Any:
    return {name: _rename_items(option, old, new) for name, option in options.items()}


def _rename_items(option: Any, old: str, new: str | None) -> Any:
    """Rename or delete `old` in a list of columns or a dict by column."""
    if not isinstance(option, list | dict):
        return option
    names = {name: new if name == old else name for name in option if new or name != old}
    return {names[name]: option[name] for name in names} if isinstance(option, dict) else list(names.values())
