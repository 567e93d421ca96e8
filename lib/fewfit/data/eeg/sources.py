"""Load drivers from the public recordings, a directory, or the simulator."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import mne
import numpy as np
import pandas as pd

from fewfit._cache import DiskCache, compute_fingerprint
from fewfit._compiled import CORE_COUNT, limit_blas_threads
from fewfit._files import get_resource_directory
from fewfit._progress import create_progress_bar
from fewfit._validation import validate_integer
from fewfit.data.download import DataUnavailableError, RemoteFile, fetch, get_cache_directory
from fewfit.data.eeg.pipeline import Driver, process
from fewfit.data.eeg.settings import Settings, UnusableRecordingError
from fewfit.data.eeg.simulator import simulate

SOURCE_URLS = ("https://ndownloader.figshare.com/files", "https://api.figshare.com/v2/file/download")
DIRECTORY_SUFFIXES = (".mff", ".ds")  # formats that store a recording as a directory
IGNORED_SUFFIXES = {
    ".fdt",
    ".vmrk",
    ".csv",
    ".tsv",
    ".txt",
    ".json",
    ".md",
    ".pdf",
    ".xlsx",
    ".ipynb",
    ".png",
}

type Outcome = Driver | str  # a string is the reason for rejection


def _try_process(source: Path | int, settings: Settings) -> Outcome:
    """Process a file, or the simulated recording with the seed `source`."""
    try:
        if isinstance(source, Path):
            return process(_read_recording(source, settings.duration + 10), settings)
        return process(simulate(source, settings.duration), settings)
    except UnusableRecordingError as error:
        return str(error)


def _read_recording(path: Path, seconds: float) -> mne.io.BaseRaw:
    """Read the first `seconds` of a recording."""
    if path.suffix.lower() == ".mat":
        raise UnusableRecordingError("FieldTrip .mat files are not supported; export as .set, .vhdr or .edf")
    try:
        raw = mne.io.read_raw(path, verbose="error")
        return raw.crop(tmax=min(seconds, raw.times[-1])).load_data(verbose="error")
    except MemoryError:
        raise
    except Exception as error:  # MNE's readers raise arbitrary exception types
        cause = f"MNE cannot read the file ({type(error).__name__}: {' '.join(str(error).split())})"
        if isinstance(error, NotImplementedError) and "v7.3" in str(error):  # SciPy's h5py hint is incomplete
            cause = "MATLAB 7.3 files require `pip install pymatreader`"
        raise UnusableRecordingError(cause) from error


def _compute_cached(name: str, settings: Settings, compute: Callable[[], Outcome]) -> Outcome:
    """Cache a successful `compute()` under `name`, `settings` and this package's source code."""
    cache = DiskCache(get_cache_directory() / "eeg-features")
    key = compute_fingerprint(name, repr(settings), code=Path(__file__).parent)
    if (outcome := cache.get(key)) is None and isinstance(outcome := compute(), Driver):
        with suppress(OSError):  # the cache is optional
            cache.put(key, outcome)
    return outcome


def list_public_recordings() -> pd.DataFrame:
    """List the 15 recordings of Cao and others (2019) that replace the paper's: name, file_id, size, md5."""
    return pd.read_csv(get_resource_directory("data") / "eeg_recordings.csv")


def _iter_public(settings: Settings, count: int | None, keep: bool) -> Iterator[tuple[str, Outcome]]:
    def download(remote: RemoteFile[Outcome]) -> Outcome:
        try:
            return fetch(remote, keep)
        except (DataUnavailableError, ValueError) as error:
            return " ".join(str(error).split()).rstrip(".")

    for name, file_id, _, md5 in list_public_recordings()[:count].itertuples(index=False):
        urls = [f"{base_url}/{file_id}" for base_url in SOURCE_URLS]
        remote = RemoteFile(name, urls, partial(_try_process, settings=settings), f"md5:{md5}")
        yield name, _compute_cached(md5, settings, partial(download, remote))


def _iter_directory(directory: Path, settings: Settings, count: int | None) -> Iterator[tuple[str, Outcome]]:
    if not directory.is_dir():
        raise ValueError(f"source must be 'simulated', 'public' or an existing directory; got {directory}.")
    paths = [
        path
        for path in sorted(directory.rglob("*"))
        if path.is_file() != (path.suffix in DIRECTORY_SUFFIXES)
        and path.suffix.lower() not in IGNORED_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
        and not any(parent.suffix in DIRECTORY_SUFFIXES for parent in path.parents)
        and not (path.suffix == ".eeg" and path.with_suffix(".vhdr").exists())
    ]
    for path in paths[:count]:
        yield path.relative_to(directory).as_posix(), _try_process(path, settings)


def _iter_simulated(settings: Settings, count: int) -> Iterator[tuple[str, Outcome]]:
    def load_driver(name: str) -> Outcome:
        return _compute_cached(name, settings, partial(_try_process, seeds[name], settings))

    seeds = {f"simulated {seed}": seed for seed in range(1, count + 1)}
    with limit_blas_threads(), mne.use_log_level("error"):  # MNE's log level is global, not per thread
        executor = ThreadPoolExecutor(min(CORE_COUNT, 2))  # each thread needs 0.6 GB
        try:
            yield from zip(seeds, executor.map(load_driver, seeds), strict=True)
        finally:
            executor.shutdown(cancel_futures=True)


def _find_duplicate(trials: pd.DataFrame, drivers: Mapping[str, Driver]) -> str | None:
    """Find a driver with the same `trials`, within the rounding error of a file format."""
    comparable = (name for name, driver in drivers.items() if driver.trials.shape == trials.shape)
    return next((name for name in comparable if np.allclose(drivers[name].trials, trials, 0, 0.01)), None)


def load_drivers(
    source: str | Path = "simulated",
    settings: Settings | None = None,
    count: int | None = None,
    keep_downloads: bool = False,
) -> tuple[dict[str, Driver], dict[str, str]]:
    """Load and process recordings. Unusable and duplicate ones are skipped with a warning.

    Parameters
    ----------
    source : "simulated", "public" or a directory
        "public" downloads 4.7 GB, one file at a time, and caches each file's features.
        A directory is searched recursively for EEGLAB, BrainVision, EDF, BDF, FIF and the other formats of
        `mne.io.read_raw`, but not FieldTrip's. MATLAB 7.3 files need pymatreader, and .mff needs mffpy.
    settings : Settings, optional
        Pipeline parameters; by default the paper's.
    count : int, optional
        Maximum number of recordings. By default all, or 15 simulated ones.
    keep_downloads : bool, default=False
        Keep the public recordings in the cache, so that other settings need no new download.

    Returns
    -------
    drivers : {name: Driver}
    rejected : {name: reason}
    """
    settings = settings or Settings()
    count = None if count is None else validate_integer("count", count, 1)
    if source == "simulated":
        outcomes = _iter_simulated(settings, count or 15)
    elif source == "public":
        outcomes = _iter_public(settings, count, keep_downloads)
    else:
        outcomes = _iter_directory(Path(source).expanduser(), settings, count)
    drivers: dict[str, Driver] = {}
    rejected: dict[str, str] = {}
    for name, outcome in create_progress_bar("Recordings", iterable=outcomes):
        if isinstance(outcome, Driver) and (original := _find_duplicate(outcome.trials, drivers)):
            outcome = f"duplicate recording, with the same trials as {original}"
        if isinstance(outcome, Driver):
            drivers[name] = outcome
        else:
            rejected[name] = outcome
            warnings.warn(f"{name} is left out: {outcome}.", stacklevel=2)
    if not drivers:
        causes = "".join(f"\n{name}: {cause}" for name, cause in rejected.items())
        raise ValueError(f"No usable recording in {source}.{causes}")
    return drivers, rejected
