import os
import signal
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fewfit import _files

posix_only = pytest.mark.skipif(os.name != "posix", reason="requires POSIX permissions and signals")


def deny_replace(monkeypatch, failure_count):
    replace, failures = os.replace, iter(range(failure_count))

    def replace_or_fail(source, path):
        if next(failures, None) is not None:
            raise PermissionError(13, "Access is denied")
        replace(source, path)

    monkeypatch.setattr(_files.Path, "replace", replace_or_fail)
    monkeypatch.setattr(_files, "RETRY_DELAYS", (0, 0, 0))


def test_write_atomically_retries_permission_error(tmp_path, monkeypatch):
    deny_replace(monkeypatch, failure_count=3)
    _files.write_atomically(tmp_path / "a.csv", b"new")
    assert (tmp_path / "a.csv").read_bytes() == b"new"


def test_write_atomically_keeps_old_content_on_persistent_error(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_bytes(b"old")
    deny_replace(monkeypatch, failure_count=4)
    with pytest.raises(PermissionError, match=r"a\.csv could not be saved"):
        _files.write_atomically(path, b"new")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def run_child(source, path):
    """Run `source` in a process that has `path`, `os` and `_files`, and return its exit code."""
    imports = "import os, sys, pathlib\nfrom fewfit import _files\npath = pathlib.Path(sys.argv[1])"
    return subprocess.run([sys.executable, "-c", f"{imports}\n{source}", path], check=False).returncode


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o660, 0o644])
def test_write_atomically_keeps_mode(tmp_path, mode):
    (path := tmp_path / "a.csv").touch()
    path.chmod(mode)
    _files.write_atomically(path, b"new")
    assert stat.S_IMODE(path.stat().st_mode) == mode


@posix_only
def test_write_atomically_follows_symlink(tmp_path):
    (link := tmp_path / "link.csv").symlink_to("shared/a.csv")
    for content in (b"created", b"replaced"):
        _files.write_atomically(link, content)
        assert link.is_symlink()
        assert (tmp_path / "shared/a.csv").read_bytes() == content


@posix_only
def test_lock_file_is_shared_with_symlink(tmp_path):
    (link := tmp_path / "link.csv").symlink_to("a.csv")
    with _files.lock_file(tmp_path / "a.csv", 0), pytest.raises(TimeoutError):
        _files.lock_file(link, 0).acquire()


@posix_only
def test_write_atomically_deletes_temporary_file_of_killed_writer(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(b"old")
    source = "os.fsync = lambda _: os.kill(os.getpid(), 9)\n_files.write_atomically(path, b'lost')"
    assert run_child(source, path) == -signal.SIGKILL
    assert path.read_bytes() == b"old"
    assert len(list(tmp_path.iterdir())) == 2
    _files.write_atomically(path, b"new")
    assert list(tmp_path.iterdir()) == [path]


def test_write_atomically_allows_concurrent_writers(tmp_path):
    contents = [bytes([index]) * 10_000 for index in range(40)]
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(lambda content: _files.write_atomically(tmp_path / "a", content), contents))
    assert (tmp_path / "a").read_bytes() in contents
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can switch accounts")
def test_save_works_for_second_account_in_group():
    group = 54320
    with tempfile.TemporaryDirectory() as directory:  # other accounts cannot enter tmp_path
        (path := Path(directory, "a.csv")).touch()
        for shared_path, mode in ((path.parent, 0o770), (path, 0o660)):
            os.chown(shared_path, -1, group)
            shared_path.chmod(mode)
        for account in (54321, 54322):
            source = (  # the first save resolves lazy imports, which the account may be unable to read
                "with _files.lock_file(other := path.with_name('b'), 1):\n"
                "    _files.write_atomically(other, b'')\n"
                f"os.setgroups([{group}]); os.setgid({account}); os.setuid({account}); os.umask(0o077)\n"
                "with _files.lock_file(path, 1): _files.write_atomically(path, path.read_bytes() + b'x')"
            )
            assert run_child(source, path) == 0
        assert path.read_bytes() == b"xx"
        assert (path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) == (group, 0o660)
