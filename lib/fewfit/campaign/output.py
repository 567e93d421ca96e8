"""Writing run sheets and predictions without destroying anything that a person has typed.

A hidden file beside each output holds two checksums: of its bytes, and of the cells that the campaign's data
cannot confirm. Only a file that they identify, and whose edits are all recorded, is overwritten.
"""

import hashlib
import io
import re
from contextlib import suppress
from itertools import count
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pandas as pd

from fewfit._files import write_atomically
from fewfit.campaign.labels_file import LABELS_SUFFIX
from fewfit.campaign.run_sheet import find_new_entries, match_runs, parse_runs
from fewfit.campaign.storage import ObservationStore
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.export import validate_output_format, write_table
from fewfit.tables.formats import read_delimited
from fewfit.tables.layout import read_table
lazy from fewfit.tables.workbook import read_workbook

MAX_EDITED_ROWS = 5_000  # a larger output is recognised only while its bytes are unchanged
# The parts of an xlsx file with one worksheet, and no picture, chart, comment or embedded object.
PLAIN_WORKBOOK_PART = re.compile(
    r"\[Content_Types].xml|(.*/)?_rels/.*|.*/|(docProps|docMetadata|customXml|xl/(theme|printerSettings|persons))/.*"
    r"|xl/(workbook|styles|sharedStrings|calcChain|metadata|worksheets/sheet1)\.xml"
)


def _get_checksum_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _hash_bytes(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_columns(path: Path) -> list[list[str]]:
    """Return the non-empty columns verbatim, header first. Raise ValueError if the file holds more."""
    content = path.read_bytes()
    if path.suffix.lower() == ".csv":
        grid = read_delimited(content)
    else:
        if not all(map(PLAIN_WORKBOOK_PART.fullmatch, ZipFile(io.BytesIO(content)).namelist())):
            raise ValueError("The workbook holds more than one plain worksheet.")
        (grid,) = read_workbook(content, None)
        if grid.notes:
            raise ValueError("Some cells were not read.")
    columns = ([cell.strip() for cell in column.to_pylist()] for column in grid.columns)
    return [column for column in columns if any(column)]


def _normalize_cell(text: str) -> str:
    """Remove the differences that a spreadsheet makes when it saves a number."""
    with suppress(ValueError):
        return f"{float(text.removesuffix('%').replace(',', '.')):.9g}"
    return text


def _hash_cells(storage: ObservationStore, columns: list[list[str]]) -> str:
    """Hash the headers, and the cells that are not ids, features or targets, in any order."""
    confirmed = {storage.ids.name, *storage.features.descriptions, *storage.config.targets}
    content = [
        (header, [] if header in confirmed else sorted(map(_normalize_cell, filter(None, cells))))
        for header, *cells in columns
    ]
    return hashlib.sha256(repr(sorted(content)).encode()).hexdigest()


def _is_replaceable(storage: ObservationStore, path: Path) -> bool:
    """Return whether everything in the file was either written by `export_table` or has been recorded."""
    with suppress(ValueError, FileNotFoundError, BadZipFile):
        byte_hash, *cell_hashes = _get_checksum_path(path).read_text().split()
        if _hash_bytes(path) == byte_hash:
            return True
        if not cell_hashes or _hash_cells(storage, columns := _read_columns(path)) not in cell_hashes:
            return False
        runs = parse_runs(storage, read_table(path, storage.ids.name), path.name)
        matches = match_runs(storage, runs)
        target_cells = [
            cell for header, *cells in columns if header in storage.config.targets for cell in cells
        ]
        is_all_parsed = len(runs) == sum(map(any, zip(*columns, strict=True))) - 1
        is_all_parsed &= sum(len(run.entries) for run in runs) == sum(map(bool, target_cells))
        # An edited row is confirmed by its recorded entries, and any other by its id.
        pairs = zip(runs, matches, strict=True)
        if is_all_parsed and all(m.index >= 0 and (run.entries or not m.candidates) for run, m in pairs):
            ids = storage.ids[[match.index for match in matches]].tolist()
            return not find_new_entries(storage, runs, ids, path.name, None)
    return False


def validate_output_path(storage: ObservationStore, path: Path, existing: str | None) -> bool:
    """Reject an unknown format, and a file whose replacement would lose data. Return True to back it up."""
    validate_output_format(path)
    is_table = path.exists() and (
        path.samefile(storage.config.path) or Path(f"{path}{LABELS_SUFFIX}").exists()
    )
    if is_table or path.resolve().name.endswith(LABELS_SUFFIX):
        raise ValueError(f"{path.name} holds your data, so it is not overwritten. Choose another name.")
    if not path.exists() or not path.stat().st_size or _is_replaceable(storage, path):
        return False
    if existing != "backup":
        raise Unsettled(
            f"{path.name} holds results that are not recorded, or something else that fewfit did not write, "
            "so it is not overwritten. Record it, choose another name, or keep it under a new name.",
            "existing",
            ["backup"],
        )
    return True


def export_table(
    storage: ObservationStore, table: pd.DataFrame, path: Path, existing: str | None
) -> Path | None:
    """Write `table` in the notation of the campaign's table. Return the path of the backup, if any."""
    backup_path = None
    if validate_output_path(storage, path, existing):
        paths = (path.with_stem(f"{path.stem} ({number})") for number in count(1))
        write_atomically(backup_path := next(p for p in paths if not p.exists()), path.read_bytes())
    percent_columns = [
        name
        for target in storage.config.targets
        if storage.units[target] == "%"
        for name in (target, *storage.config.get_prediction_columns(target))
        if name in table
    ]
    write_table(table, path, storage.sheet.table, percent_columns)
    hashes = [_hash_bytes(path)]
    with suppress(ValueError):
        hashes += [_hash_cells(storage, _read_columns(path))] if len(table) <= MAX_EDITED_ROWS else []
    write_atomically(_get_checksum_path(path), "\n".join(hashes).encode())
    return backup_path
