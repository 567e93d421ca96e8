"""Package resource paths, file locks and atomic file writes."""

import os
import stat
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

lazy from filelock import BaseFileLock, FileLock

RETRY_DELAYS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.5)  # seconds


def get_resource_directory(name: str) -> Path:
    """Locate `data` or `notebooks`: inside the package if installed, otherwise in the checkout."""
    package = Path(__file__).resolve().parent
    installed = package / "_shipped" / name
    return installed if installed.is_dir() else package.parents[1] / name


def replace_with_retry(source: Path, path: Path) -> None:
    """Rename `source` to `path`. Windows denies this while Excel or another process has either open."""
    for delay in (0, *RETRY_DELAYS):
        time.sleep(delay)
        try:
            source.replace(path)
            return
        except PermissionError as error:
            last_error = error
    raise PermissionError(
        f"{path.name} could not be saved. If another program has it open, close it there and try again."
    ) from last_error


def lock_file(path: Path, timeout: float) -> BaseFileLock:
    """Return a lock on `path` that is shared by its symlinks, and by every account that can reach it."""
    path = path.resolve()
    return FileLock(path.with_name(f".{path.name}.write-lock"), timeout=timeout, mode=0o666)


def _copy_permissions(source: os.stat_result, descriptor: int) -> None:
    """Copy the group, owner and mode, as far as the account and the file system allow."""
    for owner, group in ((-1, source.st_gid), (source.st_uid, -1)) if os.name == "posix" else ():
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(source.st_mode))


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` so that a crash leaves `path` with either the old or the complete new content.

    Permissions and symlinks are kept. Temporary files of killed writers of `path` are deleted.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{zlib.crc32(os.fsencode(path.name)):08x}-"
    temporary_path = path.with_name(f"{prefix}{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("xb") as file:
            with suppress(FileNotFoundError):
                _copy_permissions(path.stat(), file.fileno())
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        try:
            replace_with_retry(temporary_path, path)
        except FileNotFoundError:  # a concurrent writer finished first, and deleted `temporary_path`
            write_atomically(path, content)
    finally:
        temporary_path.unlink(missing_ok=True)
    for stale_path in path.parent.glob(f"{prefix}*.tmp"):
        with suppress(OSError):
            stale_path.unlink()
