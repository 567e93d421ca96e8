"""Notebook input and output: parse parameters, load data sets, and save figures and tables."""

import io
import json
import pkgutil
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import HTML, Image, display
from matplotlib.figure import Figure

from fewfit._cache import hash_sources
from fewfit._files import write_atomically
from fewfit._notebooks import MISSING_DATASETS_KEY, as_list
from fewfit.active.registry import get_strategy_name
from fewfit.active.ridge import PaperRidge
from fewfit.data.datasets import DATASETS, GREEDY_DATASETS, Dataset, format_missing_summary, try_load_datasets
from fewfit.plots.names import format_metric_label
from fewfit.plots.style import label, render_journal_pdf, render_png
from fewfit.studies.comparison import compute_checksum, get_model_name, resolve_strategies
from fewfit.studies.metrics import BASELINE, list_settings
from fewfit.tables.export import to_csv_text
from fewfit.tables.sheet import load_table
from fewfit.tables.typeset import BestRule, Groups, TypesetTable

__all__ = ["Report", "as_list", "gather", "import_metrics", "model_from", "strategies_from"]

LIBRARIES = ("fewfit", "numpy", "scipy", "numba", "pandas", "scikit-learn", "scikit-posthocs", "mne")


def _import_reference(reference: Any) -> Any:
    """Import the object that a "module:name" string refers to. Return any other value unchanged."""
    if not (isinstance(reference, str) and ":" in reference):
        return reference
    module, _, name = reference.rpartition(":")
    try:
        return pkgutil.resolve_name(f"{module.removesuffix('.py')}:{name}")
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"{reference!r} cannot be imported: {error}. Write module:name, for a file module.py in "
            f"{Path.cwd()} or an installed module."
        ) from error


def strategies_from(*parameters: Any) -> dict[str, Any]:
    """Resolve notebook parameters to {name: strategy} for `compare`, always including "random".

    Parameters
    ----------
    *parameters : list, str or callable
        Built-in strategy names, score functions, and "module:name" references to user strategies.
    """
    strategies: dict[str, Any] = {BASELINE: BASELINE}
    for parameter in parameters:
        for entry in [parameter] if callable(parameter) else as_list(parameter):
            is_reference = isinstance(entry, str) and ":" in entry
            name = entry.rpartition(":")[2] if is_reference else get_strategy_name(entry)
            strategy = _import_reference(entry)
            if strategies.get(name, strategy) != strategy:  # a name collision, as of "igs" and "module:igs"
                name = entry if isinstance(entry, str) else f"{entry.__module__}:{name}"
            strategies[name] = strategy
    return resolve_strategies(strategies)


def import_metrics(parameter: Any) -> dict[str, Any]:
    """Resolve a notebook parameter to {name: metric} for `compare`.

    Parameters
    ----------
    parameter : list or str
        Functions of (y_true, y_pred), or "module:name" references such as "sklearn.metrics:r2_score".
    """
    return {get_strategy_name(metric): metric for metric in map(_import_reference, as_list(parameter))}


def model_from(parameter: Any, default: object = None) -> Any:
    """Resolve a notebook parameter to a model for `compare`.

    Parameters
    ----------
    parameter : str or estimator
        "ridge", "auto", or a "module:name" reference to an estimator, its class or a factory function.
    default : object, optional
        The model to return if `parameter` is None or empty. A `PaperRidge` also serves for "ridge".
    """
    default_names = ("", "ridge") if isinstance(default, PaperRidge) else ("",)
    if parameter is None or (isinstance(parameter, str) and parameter in default_names):
        return default
    model = _import_reference(parameter)
    is_factory = isinstance(model, type) or (callable(model) and not hasattr(model, "fit"))
    return model() if is_factory else model


class _PlainText(str):
    """A string that IPython displays without quotes."""

    def __repr__(self) -> str:
        return str(self)


def gather(
    names: Sequence[str] | str,
    table: str = "",
    target: str = "",
    ignore: Sequence[str] | str = (),
    classes: bool = False,
    stand_ins: Mapping[str, str] | None = None,
    beside: bool = False,
) -> dict[str, Dataset]:
    """Load a notebook's data as {name: (X, y)}. Print the unavailable sets, and how `table` was parsed.

    Parameters
    ----------
    names : list or str
        Names of built-in data sets. "all" is the greedy-sampling paper's twelve.
    table, target, ignore : optional
        The path of a user's labelled table, its target column, and the columns to exclude. The table's key is
        the file's stem, or the full file name if a built-in data set has that stem.
    classes : bool, default=False
        Whether the target holds class labels.
    stand_ins : {name: name}, optional
        The fallback for each data set that may be unavailable.
    beside : bool, default=False
        Whether `table` is loaded in addition to `names`, rather than instead of them.
    """
    requested = [*(GREEDY_DATASETS if name == "all" else [name]) for name in as_list(names)]
    datasets: dict[str, Dataset] = {}
    missing: dict[str, str] = {}
    for name in dict.fromkeys(requested if beside or not table else []):
        loaded, unavailable = try_load_datasets([name])
        if unavailable and stand_ins and name in stand_ins:
            loaded, unavailable = try_load_datasets([stand_ins[name]])
            if loaded:
                print(f"{stand_ins[name]} stands in for {name}.")
        datasets |= loaded
        missing |= unavailable
    if missing:
        display(_PlainText(format_missing_summary(missing)), metadata={MISSING_DATASETS_KEY: missing})
    if table:
        path = Path(table)
        X, y = load_table(path, str(target), as_list(ignore), classes)
        print(
            *(f"{column}: {description}" for column, description in X.attrs.pop("columns").items()), sep="\n"
        )
        datasets[path.name if path.stem in DATASETS else path.stem] = X, y
    return datasets


def _serialize_setting(setting: object) -> object:
    """Convert a setting that `json.dumps` cannot serialise."""
    if isinstance(setting, np.ndarray | np.generic):
        return setting.tolist()
    if hasattr(setting, "__qualname__"):
        return f"{setting.__module__}:{setting.__qualname__}"
    if hasattr(setting, "get_params"):
        return {"class": _serialize_setting(type(setting)), **setting.get_params(deep=False)}
    return str(setting) if isinstance(setting, Path) else get_model_name(setting)


class Report:
    """Saves a notebook's figures, tables and data.

    Parameters
    ----------
    out : path
        The output directory. Files are written to its subdirectory figures/, which is `folder`.
    origin : str, optional
        A provenance tag such as "simulated", shown in each file and appended to each file name.
    """

    def __init__(self, out: str | Path, origin: str = "") -> None:
        self.folder, self.origin = Path(out) / "figures", origin
        self.suffix = origin and f"_{origin}"
        pd.set_option("display.max_colwidth", 120, "display.max_columns", 30)

    def figure(self, figure: Figure, name: str) -> Image:
        """Save a figure as PNG and as a PDF of journal column or page width, and return the PNG.

        Parameters
        ----------
        figure : matplotlib.figure.Figure
            The figure to save.
        name : str
            The file name, without an extension.
        """
        if self.origin in ("generated", "simulated"):
            figure.text(0.002, 0.002, self.origin, va="bottom", size=8)
        png = render_png(figure)
        self._write(name, "png", png)
        layout = figure.get_layout_engine()
        figure.set_layout_engine("none")  # reusing the PNG's layout halves the time
        self._write(name, "pdf", render_journal_pdf(figure))
        figure.set_layout_engine(layout or "none")
        return Image(png)

    def table(
        self,
        table: pd.DataFrame,
        name: str,
        best: BestRule = None,
        among: Sequence[str] | None = None,
        groups: Groups = None,
    ) -> pd.DataFrame:
        """Save a table as CSV and booktabs LaTeX, and return it, with a column `data` if `origin` is set.

        Parameters
        ----------
        table : DataFrame
            A named index is saved as columns. In the CSV, two-level column names are joined with "_".
        name : str
            The file name, without an extension.
        best : "min", "max" or {column: "min" or "max"}, optional
            Set in bold the extreme of each row, or of each named column within each block of rows.
        among : list of str, optional
            The columns, or groups of columns, that `best` compares in a row. The default is all numeric ones.
        groups : {heading: columns}, optional
            Spanning headers for a table with single-level columns.
        """
        if self.origin:
            table = table.copy()
            table[("data", "") if table.columns.nlevels > 1 else "data"] = self.origin
        flat = table.copy()
        flat.columns = ["_".join(filter(None, c)) if isinstance(c, tuple) else c for c in table.columns]
        flat = flat.reset_index(drop=not any(table.index.names))
        self._write(name, "csv", to_csv_text(flat, digits=5).encode())
        self._write(
            name, "tex", _apply_display_labels(TypesetTable(table, best, among, groups)).to_latex().encode()
        )
        return table

    def show(
        self,
        table: pd.DataFrame,
        name: str,
        best: BestRule = None,
        among: Sequence[str] | None = None,
        groups: Groups = None,
    ) -> HTML:
        """Save a table as `table` does, and return it as HTML with the layout of the LaTeX.

        Parameters
        ----------
        table, name, best, among, groups
            As for `table`.
        """
        table = self.table(table, name, best, among, groups)
        return HTML(_apply_display_labels(TypesetTable(table, best, among, groups)).to_html())

    def data(self, table: pd.DataFrame, name: str, bits: int = 9) -> None:
        """Save a long tidy table as Parquet.

        Parameters
        ----------
        table : DataFrame
            The table to save, without its index.
        name : str
            The file name, without an extension.
        bits : int, default=9
            The number of significant bits to which floats other than settings are rounded, to save space.
        """
        rounded, buffer = table.reset_index(drop=True), io.BytesIO()
        settings = list_settings(table) if "strategy" in table else []
        for column, values in rounded.drop(columns=settings).select_dtypes(float).items():
            fraction, exponent = np.frexp(values.to_numpy(np.float32))
            rounded[column] = np.ldexp(np.round(fraction * 2**bits), exponent - bits)
        integer_columns = list(rounded.select_dtypes(int))
        rounded.to_parquet(
            buffer,
            compression="brotli",
            use_dictionary=[column for column in rounded if column not in integer_columns],
            column_encoding=dict.fromkeys(integer_columns, "DELTA_BINARY_PACKED"),
        )
        self._write(name, "parquet", buffer.getvalue())

    def record(self, name: str, data: Mapping[str, tuple[Any, Any]], **settings: object) -> None:
        """Save the settings, the checksums of the data and the user's source, and the library versions.

        Parameters
        ----------
        name : str
            The prefix of the file name `name`_record.json.
        data : {name: (X, y)}
            The data sets whose row counts and checksums are recorded.
        **settings
            The settings of the run, including `random_state`.
        """
        datasets = {key: {"rows": len(y), "sha256": compute_checksum(X, y)} for key, (X, y) in data.items()}
        versions = {"python": platform.python_version()} | {key: version(key) for key in LIBRARIES}
        source = hash_sources(settings, excluded_packages=(*LIBRARIES, "sklearn"))
        record = {"settings": settings, "data": datasets, "source": source, "versions": versions}
        text = json.dumps(record, indent=1, ensure_ascii=False, default=_serialize_setting)
        self._write(f"{name}_record", "json", f"{text}\n".encode())

    def _write(self, name: str, extension: str, content: bytes) -> None:
        write_atomically(self.folder / f"{name}{self.suffix}.{extension}", content)


def _apply_display_labels(typeset: TypesetTable) -> TypesetTable:
    """Replace strategy and metric names in `typeset` with their display labels."""
    strategy_headers = ["strategy", "against", "better", "best_other"]
    formatters = dict.fromkeys(strategy_headers, label) | {"metric": format_metric_label}
    for index, header in enumerate(typeset.headers):
        for row in typeset.rows if header in formatters else []:
            row[index] = formatters[header](row[index])
    typeset.headers = [format_metric_label(label(header)) for header in typeset.headers]
    return typeset
