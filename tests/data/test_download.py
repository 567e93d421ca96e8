import errno
import hashlib
from pathlib import Path
from types import SimpleNamespace

import pytest

from fewfit.data import download
from fewfit.data.download import DataUnavailableError, RemoteFile, fetch

CHUNK_SIZE = 1 << 16
CONTENT = bytes(range(251)) * 2000


def make_remote(*urls, content=b"good"):
    return RemoteFile(
        "a.txt", urls, lambda path: path.read_bytes(), f"sha256:{hashlib.sha256(content).hexdigest()}"
    )


def test_fetch_falls_back_to_next_source_and_caches(server):
    (server.directory / "bad").write_bytes(b"<html>")
    (server.directory / "good").write_bytes(b"good")
    remote = make_remote(f"{server.url}/absent", f"{server.url}/bad", f"{server.url}/good")
    assert fetch(remote) == fetch(remote) == b"good"
    assert server.requests == ["/absent", "/bad", "/good"]
    (server.cache / "a.txt").write_bytes(b"corrupt")
    assert fetch(remote) == b"good"


def test_fetch_offline_sends_no_request_and_rejects_invalid_local_file(server, monkeypatch):
    monkeypatch.setenv("FEWFIT_OFFLINE", "1")
    with pytest.raises(DataUnavailableError, match="FEWFIT_OFFLINE"):
        fetch(make_remote(f"{server.url}/good"))
    (server.directory / "a.txt").write_bytes(b"other")
    monkeypatch.setenv("FEWFIT_DATA", str(server.directory))
    with pytest.raises(ValueError, match="checksum mismatch"):
        fetch(make_remote(f"{server.url}/good"))
    assert server.requests == []


@pytest.fixture
def large_file(server):
    (server.directory / "long").write_bytes(CONTENT)
    return make_remote(f"{server.url}/long", content=CONTENT)


def drop_after_one_chunk(handler):
    start = int((handler.headers["Range"] or "0").removeprefix("bytes=").rstrip("-"))
    headers = {
        "Content-Length": len(CONTENT) - start,
        "Content-Range": f"bytes {start}-{len(CONTENT) - 1}/{len(CONTENT)}",
    }
    handler.respond(206 if start else 200, CONTENT[start : start + CHUNK_SIZE], headers)


def test_fetch_resumes_while_making_progress(server, large_file):
    server.fault_handlers += [drop_after_one_chunk] * 5
    assert fetch(large_file) == CONTENT
    assert server.ranges == [None, *(f"bytes={n * CHUNK_SIZE}-" for n in range(1, 6))]


def test_fetch_resumes_partial_file_on_next_call(server, large_file):
    server.fault_handlers += [drop_after_one_chunk, lambda handler: None, lambda handler: None]
    with pytest.raises(DataUnavailableError, match="connection dropped"):
        fetch(large_file)
    assert not (server.cache / "a.txt").exists()
    assert fetch(large_file) == CONTENT
    assert server.ranges[-1] == f"bytes={CHUNK_SIZE}-"


@pytest.mark.parametrize(
    "response",
    [(200, CONTENT), (416,), (206, CONTENT, {"Content-Range": "bytes 0-9/10"})],
    ids=lambda a: a[0],
)
def test_fetch_restarts_without_range_support(response, server, large_file):
    server.fault_handlers += [drop_after_one_chunk, lambda handler: handler.respond(*response)]
    assert fetch(large_file) == CONTENT


@pytest.fixture
def delays(server, monkeypatch):
    """Record Retry's delays instead of sleeping, with the clock fixed at the Unix epoch."""
    recorded = []
    monkeypatch.setattr(download, "BACKOFF_FACTOR", 1)
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=recorded.append, time=lambda: 0))
    return recorded


@pytest.mark.parametrize(
    ("retry_after", "expected"), [(7, [7, 2]), ("Thu, 01 Jan 1970 00:00:09 GMT", [9, 2]), ("soon", [2])]
)
def test_fetch_respects_retry_after(retry_after, expected, server, large_file, delays):
    server.fault_handlers += [
        lambda handler: handler.respond(429, headers={"Retry-After": retry_after}),
        lambda handler: handler.respond(503),
    ]
    assert fetch(large_file) == CONTENT
    assert delays == expected


@pytest.mark.parametrize("retry_after", [61, "Fri, 02 Jan 1970 00:00:00 GMT"])
def test_fetch_fails_if_retry_after_exceeds_limit(retry_after, server, large_file, delays):
    server.fault_handlers.append(lambda handler: handler.respond(503, headers={"Retry-After": retry_after}))
    with pytest.raises(DataUnavailableError, match=r"503.*try again later"):
        fetch(large_file)
    assert delays == []


def test_fetch_stops_resuming_without_progress(server, large_file, delays):
    server.fault_handlers += [lambda handler: handler.respond(200, headers={"Content-Length": 9})] * 9
    with pytest.raises(DataUnavailableError, match="connection dropped"):
        fetch(large_file)
    assert len(server.requests) == 3
    assert delays == [2]


@pytest.mark.parametrize(
    ("status", "cause", "request_count"), [(404, "404 Not Found", 1), (429, "429.*try again later", 3)]
)
def test_fetch_reports_http_status(status, cause, request_count, server, large_file):
    server.fault_handlers += [lambda handler: handler.respond(status)] * 9
    with pytest.raises(DataUnavailableError, match=cause):
        fetch(large_file)
    assert len(server.requests) == request_count


def test_fetch_does_not_retry_unreachable_host(server, delays):
    with pytest.raises(DataUnavailableError, match="host unreachable"):
        fetch(make_remote(f"{server.closed_url}/a"))
    assert delays == []


def test_fetch_reports_full_disk(server, large_file, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with (
        monkeypatch.context() as patch,
        pytest.raises(OSError, match=r"No space left.*FEWFIT_CACHE") as caught,
    ):
        patch.setattr(Path, "open", raise_disk_full)
        fetch(large_file)
    assert not isinstance(caught.value, DataUnavailableError)
    assert len(server.requests) == 1
