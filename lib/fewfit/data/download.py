"""Fetch a data file from `FEWFIT_DATA`, the cache, or its source URLs."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

lazy import requests
lazy import urllib3
lazy from filelock import FileLock
lazy from platformdirs import user_cache_dir

from fewfit._progress import create_progress_bar

MAX_RETRIES = 4  # consecutive attempts that receive no new bytes
BACKOFF_FACTOR = 1.0  # delays of 0, 2, 4 and 8 seconds
MAX_RETRY_AFTER = 60  # seconds
TIMEOUTS = (10, 30)  # connect and read, in seconds
RETRY_STATUSES = (408, 429, 500, 502, 503, 504)
MANUAL_DOWNLOAD_HINT = "Save the files in one directory, and set FEWFIT_DATA to that directory."


class DataUnavailableError(OSError):
    """A file is not available locally and cannot be downloaded."""


class _SourceError(Exception):
    """One source URL failed; another may succeed."""


@dataclass(frozen=True)
class RemoteFile[T]:
    """A file that is downloaded on first use."""

    name: str  # in the cache and in FEWFIT_DATA
    urls: Sequence[str]  # tried in order
    read: Callable[[Path], T]  # raises ValueError for invalid content
    checksum: str | None = None  # "sha256:..." or "md5:..."

    def read_verified(self, path: Path) -> T:
        if self.checksum:
            algorithm, expected = self.checksum.split(":")
            with path.open("rb") as file:
                if hashlib.file_digest(file, algorithm).hexdigest() != expected:
                    raise ValueError(f"{algorithm} checksum mismatch")
        return self.read(path)


def make_github_file[T](
    repository: str, commit: str, path: str, read: Callable[[Path], T], sha256: str
) -> RemoteFile[T]:
    """Describe a file at a pinned commit, with jsDelivr as its mirror."""
    urls = (
        f"https://raw.githubusercontent.com/{repository}/{commit}/{quote(path)}",
        f"https://cdn.jsdelivr.net/gh/{repository}@{commit}/{quote(path)}",
    )
    return RemoteFile(path.rpartition("/")[2], urls, read, f"sha256:{sha256}")


def get_cache_directory() -> Path:
    return Path(os.environ.get("FEWFIT_CACHE") or user_cache_dir("fewfit")).expanduser()


def fetch[T](remote: RemoteFile[T], keep: bool = True) -> T:
    """Read `remote`, downloading it if necessary. With `keep`, the download is cached."""
    if directory := os.environ.get("FEWFIT_DATA"):
        for name in (remote.name, remote.name.removesuffix(".gz")):  # a browser may have decompressed it
            if (path := Path(directory).expanduser() / name).is_file():
                try:
                    return remote.read_verified(path)
                except ValueError as error:
                    raise ValueError(f"{path} is not a valid copy of {remote.name}: {error}") from error
    cache_path = get_cache_directory() / remote.name
    if cache_path.is_file():
        try:
            return remote.read_verified(cache_path)
        except ValueError:
            cache_path.unlink()
    reason = "FEWFIT_OFFLINE disables downloads"
    if os.environ.get("FEWFIT_OFFLINE", "").lower() in ("", "0", "false", "no"):
        causes = []
        for url in remote.urls:
            try:
                return _download(remote, url, cache_path, keep)
            except (_SourceError, ValueError) as error:
                causes.append(f"{urlsplit(url).netloc}: {error}")
            except OSError as error:
                raise OSError(
                    f"Cannot write {remote.name} to {cache_path.parent}: {error.strerror or error}. "
                    "Free disk space, or set FEWFIT_CACHE to another directory."
                ) from error
        reason = f"every source failed ({'; '.join(causes)})"
    raise DataUnavailableError(
        f"{remote.name} is not cached and {reason}. Download it from {remote.urls[0]}\n{MANUAL_DOWNLOAD_HINT}"
    )


def _download[T](remote: RemoteFile[T], url: str, cache_path: Path, keep: bool) -> T:
    """Cache the file only after verification. A partial file is kept, so that a later call resumes it."""
    directory = cache_path.parent / "unfinished" / hashlib.sha256(url.encode()).hexdigest()[:16]
    directory.mkdir(parents=True, exist_ok=True)
    partial_path = directory / remote.name
    with FileLock(directory / ".lock"):
        if cache_path.is_file():  # another process downloaded it
            return remote.read_verified(cache_path)
        _download_with_resume(url, partial_path)
        try:
            content = remote.read_verified(partial_path)
        except ValueError:
            partial_path.unlink()
            raise
        if keep:
            partial_path.replace(cache_path)
        partial_path.unlink(missing_ok=True)
    return content


def _get_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _create_retry() -> urllib3.Retry:
    class BoundedRetry(urllib3.Retry):  # local, so that urllib3 is imported only for a download
        def get_retry_after(self, response: urllib3.BaseHTTPResponse) -> float | None:
            try:
                delay = super().get_retry_after(response)
            except urllib3.exceptions.InvalidHeader:
                return None
            if delay and delay > MAX_RETRY_AFTER:
                raise _SourceError(f"HTTP {response.status} {response.reason}; try again later")
            return delay

    retry = BoundedRetry(MAX_RETRIES, other=0, status_forcelist=RETRY_STATUSES, raise_on_status=False)
    return retry.new(backoff_factor=BACKOFF_FACTOR)


def _download_with_resume(url: str, path: Path) -> None:
    """Resume after errors in the response body, which Retry does not cover. Progress resets the count."""
    retry, max_size = _create_retry(), _get_size(path)
    while cause := _fetch_remaining_bytes(url, path, retry):
        if _get_size(path) > max_size:
            retry, max_size = _create_retry(), _get_size(path)
        if not retry.total:
            raise _SourceError(cause)
        retry = retry.increment()
        retry.sleep()


def _fetch_remaining_bytes(url: str, path: Path, retry: urllib3.Retry) -> str | None:
    """Append the missing bytes to `path`. Return None on success, or the cause of a resumable failure."""
    offset = _get_size(path)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    # An unreachable host is retried only if it has already sent bytes.
    adapter = requests.adapters.HTTPAdapter(max_retries=retry if offset else retry.new(connect=0))
    session = requests.Session()
    session.mount("http://", adapter)
    session.mount("https://", adapter)
    try:
        with session, session.get(url, headers=headers, stream=True, timeout=TIMEOUTS) as response:
            status, message = response.status_code, f"HTTP {response.status_code} {response.reason}"
            is_contiguous = response.headers.get("Content-Range", "").startswith(f"bytes {offset}-")
            is_encoded = response.headers.get("Content-Encoding", "identity") != "identity"
            if offset and (status == 416 or (status == 206 and (is_encoded or not is_contiguous))):
                path.unlink()  # restart from byte 0
                return message
            if status not in (200, 206):
                raise _SourceError(f"{message}; try again later" if status in RETRY_STATUSES else message)
            offset = offset if status == 206 else 0
            total = offset + int(response.headers.get("Content-Length", 0))
            bar = create_progress_bar(path.name, total=total, initial=offset, unit="B", unit_scale=True)
            with bar, path.open("ab" if offset else "wb") as file:
                for chunk in response.iter_content(1 << 16):
                    bar.update(file.write(chunk))
    except requests.exceptions.SSLError as error:
        raise _SourceError("TLS connection failed") from error
    except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError) as error:
        if not (error.args and isinstance(cause := error.args[0], urllib3.exceptions.MaxRetryError)):
            return "connection dropped"
        is_dropped = isinstance(cause.reason, urllib3.exceptions.ProtocolError)
        raise _SourceError("connection dropped" if is_dropped else "host unreachable or timed out") from error
    except requests.RequestException as error:
        raise _SourceError(type(error).__name__) from error
    return None
