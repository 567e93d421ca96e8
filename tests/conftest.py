import os
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ["FEWFIT_OFFLINE"] = "1"


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Keep tests from reading or writing the user's cache."""
    os.environ["FEWFIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def get_external_path():
    """Resolve a path against FEWFIT_DATA's grandparent directory, and skip the test if it is missing."""

    def resolve_path(relative):
        directory = os.environ.get("FEWFIT_DATA")
        path = Path(directory).resolve().parent.parent / relative if directory else None
        if path is None or not path.exists():
            pytest.skip(f"{relative} is not part of the project and was not found near FEWFIT_DATA")
        return path

    return resolve_path


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server for `directory` at `url`, with downloads enabled and an empty `cache`.

    Point every RemoteFile under test at `url`, or at `closed_url`, which refuses connections. `requests`
    lists the requested paths, and `ranges` their Range headers. Each function in `fault_handlers` takes the
    request handler and overrides one response.
    """
    directory, requests, ranges, fault_handlers = tmp_path / "served", [], [], []
    directory.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            ranges.append(self.headers["Range"])
            if fault_handlers:
                return fault_handlers.pop(0)(self)
            if not self.headers["Range"]:
                return super().do_GET()
            content = Path(self.translate_path(self.path)).read_bytes()
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            content_range = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
            return (
                self.respond(206, content[start:], content_range)
                if start < len(content)
                else self.respond(416)
            )

        def respond(self, status, body=b"", headers=()):
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    httpd = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory))
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("FEWFIT_OFFLINE", "0")
    monkeypatch.setenv("FEWFIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("fewfit.data.download.MAX_RETRIES", 2)
    monkeypatch.setattr("fewfit.data.download.BACKOFF_FACTOR", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("FEWFIT_DATA", raising=False)
    closed_socket = socket.socket()  # bound, but not listening
    closed_socket.bind(("127.0.0.1", 0))
    yield SimpleNamespace(
        directory=directory,
        url=f"http://127.0.0.1:{httpd.server_port}",
        closed_url=f"http://127.0.0.1:{closed_socket.getsockname()[1]}",
        cache=tmp_path / "cache",
        requests=requests,
        ranges=ranges,
        fault_handlers=fault_handlers,
    )
    closed_socket.close()
    httpd.shutdown()
    httpd.server_close()
