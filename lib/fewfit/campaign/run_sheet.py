"""Run sheets: making one, and reading its filled cells back."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fewfit.campaign.labels_file import EntryKey
from fewfit.campaign.matching import Match, Query, find_ids, match_rows, translate_cells
from fewfit.campaign.reconciliation import EXTRA_ROW_SUFFIX
from fewfit.campaign.storage import Changes, ObservationStore
from fewfit.tables.entries import FAILED, OPEN, PENDING, Entry, convert_unit, read_entries
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.export import unescape_formula
from fewfit.tables.layout import read_table, read_tables
from fewfit.tables.summary_rows import drop_summary_rows, format_list
from fewfit.tables.table import Table

REPLICATE_COLUMN = "replicate"  # present only if the run sheet repeats a row
OUTPUT_HEADER = r"(^| )(prediction|low|high|(chance|probability) of .*)$"


class Run(NamedTuple):
    """A row of a run sheet."""

    id: str
    conditions: dict[str, str]  # the features that it states, in the table's notation
    replicate: int  # the lowest replicate number that its entries can have
    entries: dict[str, Entry]  # by target
    location: str


def make_run_sheet(storage: ObservationStore, rows: pd.DataFrame) -> pd.DataFrame:
    """Insert empty target columns after the features of `rows`, and replicate numbers if any exceeds 1."""
    sheet, column_index = rows.copy(), 1 + len(storage.features.descriptions)
    for target in reversed(storage.config.targets):
        sheet.insert(column_index, target, np.nan)
    replicates = [storage.get_next_keys(id)[0].replicate for id in rows.iloc[:, 0]]
    if max(replicates, default=1) > 1 and REPLICATE_COLUMN not in sheet:
        sheet.insert(column_index, REPLICATE_COLUMN, replicates)
    return sheet


def read_run_sheet(
    storage: ObservationStore, path: Path, repeats: str | None, conditions: str | None
) -> Changes:
    """Return the entries of a run sheet that are not saved yet. See `Campaign.record_sheet`."""
    config = storage.config
    names = [storage.sheet.id_column] if storage.sheet.id_column else []
    table = _read_worksheet(path, [*names, *config.targets], config.worksheet)
    runs = [run for run in parse_runs(storage, table, path.name) if run.entries]
    if conditions != "table":
        _validate_columns(storage, table, path.name)
    ids = _identify_runs(storage, runs, path.name, conditions)
    changes = find_new_entries(storage, runs, ids, path.name, repeats)
    changed_ids, pending_keys = {key.id for key in changes}, storage.pending_keys
    new_runs = [(run, id) for run, id in zip(runs, ids, strict=True) if id in changed_ids]
    # A run at other conditions replaces the planned one, unless it is a pending row under another id.
    pending_ids = {key.id for key in pending_keys}
    replaced_ids = {run.id for run, id in new_runs if id not in pending_ids} - set(ids)
    changes |= {key: None for key in pending_keys if key.id in replaced_ids}
    if repeats != "replicate":
        changes |= _find_moved_entries(storage, [run for run, _ in new_runs], set(ids), repeats)
    return changes


def _find_moved_entries(
    storage: ObservationStore, runs: list[Run], ids: set[str], repeats: str | None
) -> dict[EntryKey, None]:
    """Return the deletions of entries that were recorded before their run's conditions were edited."""
    runs_by_id, deletions = {run.id: run for run in runs}, dict[EntryKey, None]()
    for key, record in storage.records.items():
        run = runs_by_id.get(key.id.rstrip(EXTRA_ROW_SUFFIX))
        entry = run.entries.get(key.target) if run and key.id not in ids else None
        if run and entry and entry.observation and entry.is_close(record.entry):
            if repeats is None:
                cause = f"{run.location} has {entry}, which is saved for {key.id!r} at other conditions."
                raise Unsettled(cause, "repeats", ["replicate", "replace"])
            deletions[key] = None
    return deletions


def _read_worksheet(path: Path, names: list[str], preferred_sheet: str | None) -> Table:
    """Read the worksheet that has the first of the columns `names` that any worksheet has."""
    tables = read_tables(path, next(iter(names), None)).values()
    name = next((name for name in names if any(table.match_name(name) for table in tables)), None)
    return read_table(path, name, preferred_sheet=preferred_sheet)


def parse_runs(storage: ObservationStore, table: Table, filename: str) -> list[Run]:
    """Parse the rows of a run sheet, without those that are summaries."""
    config, pool, id_name = storage.config, storage.sheet.table, storage.ids.name
    targets = {target: name for target in config.targets if (name := table.match_name(target))}
    features = {
        feature: name for feature in storage.features.descriptions if (name := table.match_name(feature))
    }
    if not targets:
        raise ValueError(f"{filename} has no column {' or '.join(map(repr, config.targets))}.")
    id_column = None if id_name in features else table.match_name(id_name)
    if id_column is None and len(features) < len(storage.features.descriptions):
        raise ValueError(f"{filename} needs the column {id_name!r}, or else all of the features.")
    cells = {
        name: pa.array(map(unescape_formula, x.to_pylist()), pa.string()) for name, x in table.cells.items()
    }
    table = replace(table, cells=cells, decimal=config.options["decimal"], date_order=config.options["dates"])
    table = replace(
        table, classes={targets[t]: labels for t, labels in storage.classes.items() if t in targets}
    )
    ids = np.array(cells[id_column].to_pylist() if id_column else [""] * len(table.row_numbers), object)
    is_run = np.isin(table.row_numbers, drop_summary_rows(table, list(targets.values())).row_numbers)
    is_run |= np.array([id in storage.ids for id in ids], bool)
    table, ids = table.filter_rows(is_run), ids[is_run]
    texts = {
        feature: translate_cells(table.columns[name], pool.columns[feature])
        for feature, name in features.items()
    }
    optional = {name for name in features if pool.columns[name].is_missing.any()}
    numbers = None if REPLICATE_COLUMN in pool.cells else table.cells.get(REPLICATE_COLUMN)
    runs = []
    for index, id in enumerate(ids):
        number = numbers[index].as_py() if numbers else ""
        stated = {name: column[index] for name, column in texts.items() if column[index] or name in optional}
        location = f"{filename}, row {table.row_numbers[index]}"
        runs.append(Run(id, stated, max(1, int(number)) if number.isdecimal() else 1, {}, location))
    for target, name in targets.items():
        for index, entry in read_entries(table.columns[name]).items():
            location = table.columns[name].describe_cell(index)
            runs[index].entries[target] = convert_unit(
                entry, storage.units[target], pool.columns[target], location
            )
    return runs


def _validate_columns(storage: ObservationStore, table: Table, filename: str) -> None:
    """Reject a run sheet that seems to have other factors in place of the table's."""
    missing = [name for name in storage.features.descriptions if not table.match_name(name)]
    names, targets = list(table.cells), set(map(table.match_name, storage.config.targets))
    first_target = next(index for index, name in enumerate(names) if name in targets)
    foreign = [
        name
        for index, name in enumerate(names)
        if not storage.sheet.table.match_name(name) and name not in (REPLICATE_COLUMN, storage.ids.name)
        if not table.columns[name].is_empty.all() and not re.search(OUTPUT_HEADER, name)
        if index < first_target or table.columns[name].is_mostly_numeric
    ]
    if missing and foreign:
        raise Unsettled(
            f"{filename} has {format_list(foreign)} where the table has {format_list(missing)}, so it seems "
            "to belong to another table, and nothing was recorded. If not, use the table's conditions.",
            "conditions",
            ["table"],
        )


def match_runs(storage: ObservationStore, runs: list[Run]) -> list[Match]:
    """Match `runs` to rows. A run that was recorded before its row was corrected still matches that row."""
    corrected = {key.id: record for key, record in storage.records.items() if record.corrections}
    queries = []
    for run in runs:
        conditions = run.conditions
        if (record := corrected.get(run.id)) and conditions.items() <= record.saved_conditions.items():
            conditions = {name: record.conditions.get(name, text) for name, text in conditions.items()}
        queries.append(Query(run.id, conditions))
    matches = match_rows(storage.sheet, queries, storage.features.descriptions)
    _select_candidates(storage, runs, matches)
    return matches


def _identify_runs(
    storage: ObservationStore, runs: list[Run], filename: str, answer: str | None
) -> list[str]:
    """Return the id of each run's row. A run whose conditions are in no row gets a new extra row."""
    matches, feature_count = match_runs(storage, runs), len(storage.features.descriptions)
    unmatched = [(run, match) for run, match in zip(runs, matches, strict=True) if match.index < 0]
    for run, match in unmatched:
        is_partial = len(run.conditions) < feature_count
        if match.id_index < 0 and is_partial:
            raise ValueError(f"{run.location} is for the id {run.id!r}, which the table lacks.")
        is_ambiguous = match.ambiguous_column or len(match.changed) > max(1, feature_count / 2)
        if match.changed and not answer and (is_ambiguous or len(unmatched) > max(2, len(runs) / 2)):
            name = match.changed[0]
            raise Unsettled(
                f"{len(unmatched)} of the {len(runs)} rows of {filename} fit no single row of the table. "
                f"{run.location} has {name} {run.conditions[name]!r}, but the table has "
                f"{storage.sheet.table.cells[name][match.id_index].as_py()!r} for {run.id!r}. "
                "If the run sheet belongs to this table, which conditions were used?",
                "conditions",
                ["run_sheet", "table"],
            )
    ids, extra_ids = [], dict[tuple[object, ...], str]()
    for run, match in zip(runs, matches, strict=True):
        index = match.id_index if match.index < 0 and answer == "table" else match.index
        if index >= 0:
            ids.append(storage.ids[index])
            continue
        if (key := (run.id, *run.conditions.items())) not in extra_ids:
            planned = storage.get_conditions([storage.ids[match.id_index]])[0] if match.id_index >= 0 else {}
            extra_ids[key] = storage.reserve_extra_id(run.id or "extra", planned | run.conditions)
        ids.append(extra_ids[key])
    return ids


def _select_candidates(storage: ObservationStore, runs: list[Run], matches: list[Match]) -> None:
    """Among rows with equal conditions, prefer one that has the run's entries, then one that awaits them."""
    owners = {match.index: run.id for run, match in zip(runs, matches, strict=True) if not match.candidates}
    for run, match in zip(runs, matches, strict=True):
        if not match.candidates:
            continue
        ranks = {}
        for index in match.candidates:
            is_free, status = owners.get(index, run.id) == run.id, storage.status[index]
            has_entries = status != OPEN and all(
                any(map(entry.is_close, storage.get_replicates(storage.ids[index], target).values()))
                for target, entry in run.entries.items()
            )
            if has_entries or not match.ambiguous_column:
                ranks[index] = is_free, has_entries, index in owners, status == PENDING, status == OPEN
        match.index = max(ranks, key=ranks.__getitem__, default=-1)
        owners.setdefault(match.index, run.id)


def find_new_entries(
    storage: ObservationStore, runs: list[Run], ids: list[str], filename: str, repeats: str | None
) -> dict[EntryKey, Entry | None]:
    """Compare the entries of each cell with its saved ones as multisets, so that row order has no effect."""
    cells: dict[EntryKey, list[tuple[int, Entry]]] = {}
    for run, id in zip(runs, ids, strict=True):
        for target, entry in run.entries.items():
            cells.setdefault(storage.make_key(id, target), []).append((run.replicate, entry))
    other_sources = _find_other_sources(storage, cells, filename) if repeats == "replicate" else set()
    changes: dict[EntryKey, Entry | None] = {}
    for key, items in cells.items():
        replicates = storage.get_replicates(key.id, key.target) if key.id in storage.ids else {}
        saved = {number: entry for number, entry in sorted(replicates.items()) if entry.status != PENDING}
        next_number, new_items = 1 + max(saved, default=0), []
        saved = {n: e for n, e in saved.items() if _get_source(storage, key, n) not in other_sources}
        for first, entry in sorted(items, key=lambda item: -item[0]):
            number = next((n for n, other in saved.items() if n >= first and entry.is_close(other)), None)
            if number:
                del saved[number]
            elif entry.status != PENDING or max(replicates, default=0) < first:
                new_items.append((first, entry))
        for first, entry in sorted(new_items, key=lambda item: (item[0], item[1].status == PENDING)):
            number = next((number for number in saved if number >= first), None)
            if number and repeats is None:
                cause = (
                    f"{filename} has {entry} for {key.id!r}, whose {key.target} is {saved[number]} already."
                )
                raise Unsettled(cause, "repeats", ["replicate", "replace"])
            if number and repeats == "replace":
                del saved[number]
            else:
                number = max(first, next_number)
                next_number = number + 1
            changes[key._replace(replicate=number)] = entry
    return changes


def _get_source(storage: ObservationStore, key: EntryKey, replicate: int) -> str:
    """Return the recording that saved an entry. Entries from before version 3 share only their time."""
    record = storage.records.get(key._replace(replicate=replicate))
    return (record.source or record.time) if record else ""


def _find_other_sources(
    storage: ObservationStore, cells: dict[EntryKey, list[tuple[int, Entry]]], filename: str
) -> set[str]:
    """Return the recordings that were not of this run sheet, whose equal values are therefore replicates.

    A recording was of this run sheet if all its entries are still there, or if the file has the same name,
    most of its cells, and at least half of its entries.
    """
    counts, present, equal = Counter[str](), Counter[str](), Counter[str]()
    for (index, target, replicate), entry in storage.entries.items():
        if entry.status != PENDING:
            key = EntryKey(storage.config.worksheet, storage.ids[index], target)
            counts[source := _get_source(storage, key, replicate)] += 1
            present[source] += key in cells
            equal[source] += any(entry.is_close(other) for _, other in cells.get(key, ()))
    return {
        source
        for source, count in counts.items()
        if equal[source] < count
        and not (source.endswith(f" {filename}") and 2 * present[source] > count <= 2 * equal[source])
    }


def find_filled_columns(
    table_path: Path, run_sheet_path: Path, id: str | None, sheet: str | None, include_text: bool
) -> list[str]:
    """Return the columns that have entries in a run sheet and are blank in those rows of the table."""
    run_sheet = _read_worksheet(run_sheet_path, [id] if id else [], sheet)
    first_name = id or next(iter(run_sheet.cells))
    table = read_table(table_path, id, sheet) if sheet else _read_worksheet(table_path, [first_name], None)
    id_column = table.match_name(first_name)
    ids = table.cells[id_column] if id_column else pa.array(table.row_numbers.astype(str))
    indices = find_ids(ids, run_sheet.cells[run_sheet.match_name(first_name) or next(iter(run_sheet.cells))])
    filled = []
    for name in (name for name in table.cells if name in run_sheet.cells):
        has_entry = run_sheet.columns[name].is_number | run_sheet.columns[name].match_cells(f"^{FAILED}$")
        if include_text and (is_filled := ~run_sheet.columns[name].is_missing).mean() > 0.5:
            has_entry = is_filled
        is_blank = table.columns[name].is_missing
        if (has_entry & np.where(indices < 0, is_blank.mean() > 0.5, is_blank[indices])).any():
            filled.append(name)
    return filled
