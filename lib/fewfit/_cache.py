"""Hashes of objects and their source code, and a disk cache keyed by them."""

import hashlib
import inspect
import io
import marshal
import pickle
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from fewfit._files import write_atomically

NUMERICAL_PACKAGES = ("numpy", "scipy", "numba", "pandas", "scikit-learn", "mne")


@cache
def _hash_source(directory: Path) -> bytes:
    """Hash the Python files in `directory` and the versions of NUMERICAL_PACKAGES."""
    sources = [path.read_bytes() for path in sorted(directory.rglob("*.py"))]
    versions = [version(name).encode() for name in NUMERICAL_PACKAGES]
    return hashlib.sha256(b"\0".join(sources + versions)).digest()


class _SourceTrackingPickler(cloudpickle.Pickler):
    """Records each function and class, whose source a pickle may only reference by name."""

    def __init__(self) -> None:
        self.buffer = io.BytesIO()
        self.definitions: list[type | FunctionType] = []
        super().__init__(self.buffer)

    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, type | FunctionType):
            self.definitions.append(obj)
        if isinstance(obj, CodeType) and obj.co_filename:
            # A notebook cell's file name differs between kernels. This pickle is hashed and never loaded.
            return tuple, ([obj.replace(co_filename="")],)
        return super().reducer_override(obj)


def _find_source_file(definition: type | FunctionType) -> Path | None:
    file = Path(getattr(sys.modules.get(definition.__module__), "__file__", None) or "")
    return file if file.suffix == ".py" and file.is_file() else None


def compute_fingerprint(*objects: object, code: Path = Path(__file__).parent) -> str:
    """Hash `objects`, the source files that define them, and the source in the directory `code`."""
    pickler = _SourceTrackingPickler()
    pickler.dump(objects)
    digest = hashlib.sha256(_hash_source(code) + pickler.buffer.getvalue())
    for file in sorted(set(filter(None, map(_find_source_file, pickler.definitions)))):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def hash_sources(value: object, excluded_packages: Collection[str]) -> dict[str, str]:
    """Return the SHA-256 of each module that defines a part of `value`, or of each function in a notebook."""
    pickler, sources = _SourceTrackingPickler(), {}
    with suppress(TypeError, pickle.PicklingError):  # the definitions visited before the error are kept
        pickler.dump(value)
    for definition in pickler.definitions:
        module = definition.__module__ or ""
        if module.partition(".")[0] in {*excluded_packages, *sys.stdlib_module_names, "cloudpickle"}:
            continue
        if file := _find_source_file(definition):
            sources[module] = file.read_bytes()
        elif isinstance(definition, FunctionType):
            try:
                source = inspect.getsource(definition).encode()
            except OSError:  # defined by exec or `python -c`
                source = marshal.dumps(definition.__code__, 2)
            name = f"{module}:{definition.__qualname__}"
            sources[name] = sources.get(name, b"") + source  # lambdas share a name
    return {name: hashlib.sha256(source).hexdigest() for name, source in sorted(sources.items())}


class DiskCache:
    """A cache that is safe to delete. Entries are pickles, so `directory` must be trusted."""

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory).expanduser()

    def get(self, key: str) -> Any:
        """Return the value stored under `key`, or None."""
        try:
            return pickle.loads((self.directory / f"{key}.pickle").read_bytes())
        except OSError, EOFError, pickle.UnpicklingError:
            return None

    def put(self, key: str, result: object) -> None:
        write_atomically(self.directory / f"{key}.pickle", pickle.dumps(result))
