"""Built-in data sets, by name. Sources and credits are in data/README.md."""

import gzip
import hashlib
import io
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
lazy from astropy.io import fits
lazy from sklearn import datasets as sklearn_datasets

from fewfit._files import get_resource_directory
from fewfit._validation import make_unknown_value_error
from fewfit.data.download import (
    MANUAL_DOWNLOAD_HINT,
    DataUnavailableError,
    RemoteFile,
    fetch,
    make_github_file,
)

Dataset = tuple[pd.DataFrame, pd.Series]

PHOTOMETRY = [f"psfMag{suffix}_{band}" for band in "ugriz" for suffix in ("", "Err")]
QUASAR_ROWS, STAR_ROWS = 105_783, 327_260


def _read_numeric_table(path: Path, columns: list[str], digest: str) -> pd.DataFrame:
    """Read the publisher's text file or OpenML's Parquet copy. The bytes differ, so hash the values."""
    is_parquet = path.read_bytes().startswith(b"PAR1")
    table = pd.read_parquet(path) if is_parquet else pd.read_csv(path, sep=r"\s+", header=None)
    values = table.to_numpy(dtype=float)
    if hashlib.sha256(values.astype("<f4").tobytes()).hexdigest() != digest:
        raise ValueError("value checksum mismatch")
    return pd.DataFrame(values, columns=columns)


def _read_photometry(path: Path) -> pd.DataFrame:
    """Skip the redshift and spectral class columns, which would leak the label."""
    return pd.read_csv(path, usecols=PHOTOMETRY)[PHOTOMETRY]


def _read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def _validate_catalogue(values: np.ndarray, row_count: int) -> pd.DataFrame:
    if len(values) != row_count:
        raise ValueError(f"expected {row_count:,} rows; got {len(values):,}")
    return pd.DataFrame(values, columns=PHOTOMETRY)


def _read_gzip(path: Path) -> io.BytesIO:
    """Read a .gz file, which a server or browser may already have decompressed."""
    content = path.read_bytes()
    try:
        return io.BytesIO(gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError("truncated or corrupt gzip data") from error


def _read_quasars(path: Path) -> pd.DataFrame:
    return _validate_catalogue(
        np.loadtxt(_read_gzip(path), skiprows=80, usecols=range(4, 14), ndmin=2), QUASAR_ROWS
    )


def _read_stars(path: Path) -> pd.DataFrame:
    try:
        table = fits.getdata(_read_gzip(path), 1)
        columns = [table[band + suffix].astype(float) for band in "ugriz" for suffix in ("psf", "Err")]
    except (OSError, IndexError, KeyError, TypeError) as error:
        raise ValueError(f"invalid FITS table ({error})") from error
    return _validate_catalogue(np.column_stack(columns), STAR_ROWS)


def _make_openml_file(url: str, openml_id: int, columns: str, digest: str) -> RemoteFile[pd.DataFrame]:
    mirror = f"https://data.openml.org/datasets/0000/{openml_id:04}/dataset_{openml_id}.pq"
    read = partial(_read_numeric_table, columns=columns.split(), digest=digest)
    return RemoteFile(url.rpartition("/")[2], (url, mirror), read)


_AIR_QUALITY_COLUMNS = "log_cars temperature wind_speed temperature_difference wind_direction hour day"
REMOTES = {
    "no2": _make_openml_file(
        "https://lib.stat.cmu.edu/datasets/NO2.dat",
        547,
        f"log_no2 {_AIR_QUALITY_COLUMNS}",
        "ff7e8b39360b29fccdefaba856b7936ddd8dc60beab080ab4bd8d567315f7bd3",
    ),
    "pm10": _make_openml_file(
        "https://lib.stat.cmu.edu/datasets/PM10.dat",
        522,
        f"log_pm10 {_AIR_QUALITY_COLUMNS}",
        "22bef010c8ce33913cd199cfadcbdb8994ecd3a087f0c8d3132e0d0209f5b288",
    ),
    "housing": _make_openml_file(
        "https://archive.ics.uci.edu/ml/machine-learning-databases/housing/housing.data",
        531,
        "CRIM ZN INDUS CHAS NOX RM AGE DIS RAD TAX PTRATIO B LSTAT MEDV",
        "65bbbf24d6f69a662a9a05ef752ea93ca07fc3bdc63bb658f5a0fed3ea97ad9b",
    ),
}
ARYLATION = make_github_file(
    "doyle-lab-ucla/edboplus",
    "f5d1687e834d33c77598767c5383a919f9a58034",
    "examples/publication/BMS_yield_cost/data/experiments_yield_and_cost.csv",
    pd.read_csv,
    "3bfdeeb6a55ed316efbc95a8158f9476bb851f37eda48330f1d0ae820d6cf0cd",
)
BARRELS = make_github_file(
    "PV-Lab/Benchmarking",
    "7585c517ad88e676c42c6bf24a8ad278e01ddb21",
    "datasets/Crossed barrel_dataset.csv",
    pd.read_csv,
    "2c01f875f3c210e986ca6142bf20f417884c2ad7d6f008c2fc574b44a3d5f606",
)
_SAMPLE = "angelajburden/QSO_neural_network", "170ebf5504cf80063901280626eab125f45048b2"
_TWEETEVAL = "cardiffnlp/tweeteval", "4fbd22cd78421f05b1ecdb4fc5725bc7a7bd8f66"
_ASTROML = "https://github.com/astroML/astroML-data/raw/869ca28294159d4c6302c1e63b9402bd54abf29f/datasets"

SAMPLE_QUASARS = make_github_file(
    *_SAMPLE, "QSO.csv", _read_photometry, "9e568301b540d35404418a277b194727abe74082596be7eb3fed796b764f1195"
)
SAMPLE_STARS = make_github_file(
    *_SAMPLE,
    "BG_STAR.csv",
    _read_photometry,
    "2d30d7c616a47230b7ca1b211f41fcdae074fc730e8aa8c36f93a783765049bd",
)
TWEET_TEXTS = make_github_file(
    *_TWEETEVAL,
    "datasets/sentiment/test_text.txt",
    _read_lines,
    "09a93a55c63fd93f97485ef7302889d7edb4091cd49733aa37da094f0bfa0675",
)
TWEET_LABELS = make_github_file(
    *_TWEETEVAL,
    "datasets/sentiment/test_labels.txt",
    _read_lines,
    "6afb4afe9374d1f983bcf9a7c79b108d0f37fdf020a83f30488309bed215db9d",
)
QUASARS = RemoteFile("dr7qso.dat.gz", ["http://das.sdss.org/va/qsocat/dr7qso.dat.gz"], _read_quasars)
STARS = RemoteFile("SDSSssppDR9_rerun122.fit.gz", [f"{_ASTROML}/SDSSssppDR9_rerun122.fit.gz"], _read_stars)


def _load_bundled(stem: str, *targets: str) -> Dataset:
    """Load a bundled CSV file. `targets[0]` is the target, and all `targets` are excluded from X."""
    table = pd.read_csv(get_resource_directory("data") / f"{stem}.csv")
    return table.drop(columns=list(targets)), table[targets[0]].astype(float)


def _load_remote(name: str, target: str) -> Dataset:
    table = fetch(REMOTES[name])
    return table.drop(columns=target), table[target]


def _load_arylation(*excluded_columns: str) -> Dataset:
    """Load 1,728 reactions with their reagent cost; the target is the yield in percent."""
    table = fetch(ARYLATION)
    return table.drop(columns=["new_index", "yield", *excluded_columns]), table["yield"]


def _load_crossed_barrel() -> Dataset:
    """Load 600 printed structures; the target is the mean toughness of three replicates."""
    table = fetch(BARRELS).groupby(["n", "theta", "r", "t"], as_index=False, sort=False).mean()
    return table.drop(columns="toughness"), table["toughness"]


def _concatenate_classes(quasars: pd.DataFrame, stars: pd.DataFrame) -> Dataset:
    is_quasar = pd.Series(np.repeat([1, 0], [len(quasars), len(stars)]), name="is_quasar")
    return pd.concat([quasars, stars], ignore_index=True), is_quasar


def _load_quasar() -> Dataset:
    """Load the paper's 433,043 quasars and stars."""
    if find_spec("astropy") is None:
        raise DataUnavailableError("Reading the FITS star catalogue requires astropy: pip install astropy")
    return _concatenate_classes(fetch(QUASARS), fetch(STARS))


def _load_quasar_sample() -> Dataset:
    """Load 30,000 quasars and 30,000 stars from the same survey; not a subset of the paper's data."""
    return _concatenate_classes(fetch(SAMPLE_QUASARS), fetch(SAMPLE_STARS))


def _load_wisconsin() -> Dataset:
    """Load the breast cancer data with malignant as the positive class, unlike scikit-learn."""
    X, benign = sklearn_datasets.load_breast_cancer(return_X_y=True, as_frame=True)
    return X, (1 - benign).rename("malignant")


def _load_multiclass(name: str) -> Dataset:
    """Load one of scikit-learn's bundled sets, with its class names as labels."""
    bunch = getattr(sklearn_datasets, f"load_{name}")(as_frame=True)
    return bunch.data, pd.Series(pd.Categorical.from_codes(bunch.target, bunch.target_names), name="class")


def _load_tweets() -> Dataset:
    """Load a substitute for the paper's private tweets: TweetEval's first 200 positive and 200 negative."""
    table = pd.DataFrame({"text": fetch(TWEET_TEXTS), "label": fetch(TWEET_LABELS)})
    table = table[table["label"] != "1"].groupby("label").head(200).reset_index(drop=True)
    return table[["text"]], (table["label"] == "2").astype(int).rename("positive")


_GREEDY_LOADERS: dict[str, Callable[[], Dataset]] = {
    "concrete_cs": partial(_load_bundled, "concrete_slump", "strength", "flow", "slump"),
    "concrete_flow": partial(_load_bundled, "concrete_slump", "flow", "strength", "slump"),
    "concrete_slump": partial(_load_bundled, "concrete_slump", "slump", "strength", "flow"),
    "yacht": partial(_load_bundled, "yacht", "resistance"),
    "auto_mpg": partial(_load_bundled, "auto_mpg", "mpg"),
    "no2": partial(_load_remote, "no2", "log_no2"),
    "pm10": partial(_load_remote, "pm10", "log_pm10"),
    "housing": partial(_load_remote, "housing", "MEDV"),
    "cps": partial(_load_bundled, "cps", "wage"),
    "concrete": partial(_load_bundled, "concrete", "strength"),
    "wine_red": partial(_load_bundled, "wine_red", "quality"),
    "wine_white": partial(_load_bundled, "wine_white", "quality"),
}
GREEDY_DATASETS = tuple(_GREEDY_LOADERS)

_LOADERS: dict[str, Callable[[], Dataset]] = _GREEDY_LOADERS | {
    "breast_cancer": _load_wisconsin,
    "iris": partial(_load_multiclass, "iris"),
    "wine_cultivar": partial(_load_multiclass, "wine"),
    "digits": partial(_load_multiclass, "digits"),
    "quasar": _load_quasar,
    "quasar_sample": _load_quasar_sample,
    "tweets": _load_tweets,
    "direct_arylation": partial(_load_arylation, "cost"),
    "direct_arylation_cost": _load_arylation,
    "crossed_barrel": _load_crossed_barrel,
}
DATASETS = tuple(_LOADERS)
CLASS_DATASETS = ("breast_cancer", "iris", "wine_cultivar", "digits", "quasar", "quasar_sample", "tweets")
_digests: dict[str, bytes] = {}  # of the data sets loaded by this process


def load_dataset(name: str) -> Dataset:
    """Load the raw features and the target of a built-in data set.

    Parameters
    ----------
    name : str
        One of `GREEDY_DATASETS`, one of `CLASS_DATASETS` (such as "breast_cancer" or "iris"), or
        "direct_arylation", "direct_arylation_cost" or "crossed_barrel" for Bayesian optimisation.

    Returns
    -------
    X : DataFrame
    y : Series

    Raises
    ------
    DataUnavailableError
        If a required download fails. The message explains how to download the file manually.

    Examples
    --------
    >>> X, y = load_dataset("yacht")
    >>> X.shape, y.name
    ((308, 6), 'resistance')
    """
    if name not in _LOADERS:
        raise make_unknown_value_error("data set", name, _LOADERS)
    X, y = _LOADERS[name]()
    _digests[name] = _compute_digest(X, y)
    return X, y


def _compute_digest(X: pd.DataFrame, y: pd.Series) -> bytes:
    row_hashes = [pd.util.hash_pandas_object(part).to_numpy() for part in (X, y)]
    return hashlib.sha256(np.concatenate(row_hashes)).digest()


def is_unmodified_dataset(name: str, X: object, y: object) -> bool:
    """Return whether `X` and `y` equal an earlier result of `load_dataset(name)`, without downloading."""
    is_pandas = isinstance(X, pd.DataFrame) and isinstance(y, pd.Series)
    return name in _digests and is_pandas and _compute_digest(X, y) == _digests[name]


def try_load_datasets(names: Iterable[str]) -> tuple[dict[str, Dataset], dict[str, str]]:
    """Return the available data sets, and an error message for each unavailable one, both by name."""
    loaded, missing = {}, {}
    for name in names:
        try:
            loaded[name] = load_dataset(name)
        except DataUnavailableError as error:
            missing[name] = str(error).removesuffix(MANUAL_DOWNLOAD_HINT).strip()
    return loaded, missing


def format_missing_summary(missing: Mapping[str, str]) -> str:
    """Combine the error messages from `try_load_datasets`."""
    return "\n".join(
        [*(f"{name} is left out: {cause}" for name, cause in missing.items()), MANUAL_DOWNLOAD_HINT]
    )


def load_available_datasets(names: Iterable[str]) -> dict[str, Dataset]:
    """Load the available data sets, with one warning for all unavailable ones."""
    loaded, missing = try_load_datasets(names)
    if missing:
        warnings.warn(format_missing_summary(missing), stacklevel=2)
    return loaded


def load_published_table(table: int) -> pd.DataFrame:
    """Load the published values of table 1 to 5 of the greedy-sampling paper."""
    return pd.read_csv(get_resource_directory("data") / "published" / f"greedy_table{table}.csv")
