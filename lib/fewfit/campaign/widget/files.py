"""Storage of uploaded tables, and of the path of the most recently opened table."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from fewfit._files import write_atomically
from fewfit.campaign.storage import LABELS_SUFFIX
from fewfit.tables.layout import read_tables

STATE_PATH = Path(".fewfit-labeller.json")  # relative to the working directory


def last_table() -> Path | None:
    """Return the table most recently opened with the controls of a `Labeller` in the working directory.

    Returns
    -------
    Path or None
        None if no table has been opened, or if the file no longer exists.
    """
    with suppress(OSError, ValueError, KeyError):
        if (path := Path(json.loads(STATE_PATH.read_bytes())["table"])).is_file():
            return path
    return None


def save_last_table(path: Path) -> None:
    with suppress(OSError):  # the working directory may be read-only
        write_atomically(STATE_PATH, json.dumps({"table": str(path)}).encode())


def find_unused_path(path: Path, template: str) -> Path:
    """Return the first unused sibling of `path` with the stem `template.format(path.stem, number)`."""
    candidates = (path.with_stem(template.format(path.stem, number)) for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


@contextmanager
def create_temporary_file(name: str, content: bytes) -> Iterator[Path]:
    with TemporaryDirectory() as directory:
        (path := Path(directory, name)).write_bytes(content)
        yield path


def store_upload(path: Path, content: bytes) -> Path | None:
    """Write an uploaded table to `path`. If that replaces different content, return the backup's path."""
    if path.name.endswith(LABELS_SUFFIX):
        raise ValueError(f"{path.name} is a labels file. Upload the table that it belongs to.")
    with create_temporary_file(path.name, content) as temporary_path:
        read_tables(temporary_path)  # raises for an invalid table before anything is overwritten
    previous, backup_path = path.read_bytes() if path.exists() else None, None
    if previous == content:
        return None
    if previous is not None:
        write_atomically(backup_path := find_unused_path(path, "{} (version {})"), previous)
    write_atomically(path, content)
    return backup_path


def restore_backup(path: Path, backup_path: Path) -> Path:
    """Move the upload at `path` to a new path, which is returned, and restore the backup."""
    write_atomically(upload_path := find_unused_path(path, "{} (upload {})"), path.read_bytes())
    write_atomically(path, backup_path.read_bytes())
    backup_path.unlink()
    return upload_path
