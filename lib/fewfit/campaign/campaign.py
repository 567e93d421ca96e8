"""`Campaign`, the interface of the commands and the labelling widget to a user's experiments."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from fewfit._files import get_resource_directory, write_atomically
from fewfit._validation import make_unknown_value_error
from fewfit.campaign import summary
from fewfit.campaign.config import CampaignConfig, CampaignOptions
from fewfit.campaign.migration import V1LabelsMigrator
from fewfit.campaign.model import LearnerAdapter
from fewfit.campaign.output import export_table
from fewfit.campaign.renames import Renames
from fewfit.campaign.run_sheet import make_run_sheet, read_run_sheet
from fewfit.campaign.storage import Changes, LabelsFile, ObservationStore
from fewfit.observations import Observation
from fewfit.tables.entries import FAILED, MEASURED, OPEN, PENDING, Entry
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.layout import list_worksheets
from fewfit.tables.sheet import Features, Sheet
from fewfit.tables.table import normalize_name
lazy from fewfit.active.learner import ActiveLearner
lazy from fewfit.campaign.report import write_report

IMPROVEMENT_COLUMN = "chance of beating the best"
ANSWERS = {
    "changed_rows": ("keep", "separate"),
    "conflicts": ("table", "saved"),
    "repeats": ("replicate", "replace"),
    "conditions": ("run_sheet", "table"),
    "existing": ("backup",),
}


def _validate_answers(**answers: str | None) -> None:
    for name, answer in answers.items():
        if answer is not None and answer not in ANSWERS[name]:
            raise make_unknown_value_error(name, answer, ANSWERS[name])


def example_sheet(directory: str | Path) -> Path:
    """Copy the example table, made from the concrete data set, and return the copy's path.

    Parameters
    ----------
    directory : path
        The destination. An existing copy is kept.
    """
    path = Path(directory) / "example_sheet.csv"
    if not path.exists():
        write_atomically(path, (get_resource_directory("data") / path.name).read_bytes())
    return path


def _open_source(path: Path, config: CampaignConfig) -> ObservationStore:
    """Open the targets of `config` in another table. Its classes are added to those of `config`."""
    try:
        if path == config.path.resolve():
            raise ValueError("It is the campaign's own table.")
        columns = {normalize_name(name) for names in list_worksheets(path).values() for name in names}
        targets = [name for name in config.targets if normalize_name(name) in columns] or config.targets
        classes = {name: labels for name, labels in config.classes.items() if name in targets}
        source = Campaign(path, targets, goal={}, classify=classes, sources=()).storage
    except (ValueError, OSError) as error:
        cause = f"{error.cause} Settle that by opening it." if isinstance(error, Unsettled) else error
        raise ValueError(f"Correct or remove the source {path.name}. {cause}") from error
    for name, labels in classes.items():
        labels += source.classes[source.sheet.table.resolve_name(name)]
    return source


class Campaign:
    """A table of candidates, the entries saved beside it, and a learner. The table is never written.

    An omitted option is read from the labels file, which saves the options with every entry, or else is
    inferred from the table. An ambiguity raises `fewfit.campaign.Unsettled`.

    Parameters
    ----------
    path : path
        A CSV, TSV, Excel or Parquet file.
    target : str or list of str, optional
        The columns to model.
    goal : dict, optional
        By column: "max", "min", a value or class to match, or a range (low, high) with None for an open
        end; or an objective with a threshold, such as ("max", 1.2, None). Each of these columns is a target.
        With one target, the goal alone suffices. `{}` is no goal.
    bounds : dict or (low, high), optional
        By column, the range of possible values.
    classify : str, list of str or dict, optional
        The targets that hold class labels. "COLUMN=A|B" or {"COLUMN": ["A", "B"]} also declares classes.
    sources : path or list of paths, optional
        Tables of related campaigns, whose entries inform the model. `[]` is no source.
    id : str, optional
        The column that identifies the rows.
    features, ignore : list of str, optional
        The exact feature columns, or the columns to exclude.
    sheet : str, optional
        The worksheet of a workbook.
    decimal : {"point", "comma"}, optional
        The decimal mark, if the table is ambiguous.
    dates : {"dmy", "mdy"}, optional
        The order of day and month, if the table is ambiguous.
    remembered : bool, default=True
        Whether to use the options in the labels file.
    old_labels : str, optional
        The worksheet or column that a version 1 labels file belongs to. The answer is saved.
    changed_rows : {"keep", "separate"}, optional
        Whether rows whose features have changed keep their entries, or are other experiments. The answer
        is saved.
    conflicts : {"table", "saved"}, optional
        Which value counts where the table and the labels file differ. The answer is saved.
    renamed : list of str, optional
        "OLD=NEW" for each renamed worksheet or column, and "OLD=" for a removed one. The answers are saved.
    strategy : str, default="auto"
        The learner's query strategy.
    seed : int, default=0
        The learner's random seed.

    Attributes
    ----------
    storage : ObservationStore
        The entries of the table and of the labels file.

    Examples
    --------
    >>> campaign = Campaign(get_resource_directory("data") / "example_sheet.csv", "strength")
    >>> campaign.suggest(8).shape
    (8, 9)
    """

    def __init__(
        self,
        path: str | Path,
        target: str | Sequence[str] | None = None,
        *,
        remembered: bool = True,
        old_labels: str | None = None,
        changed_rows: str | None = None,
        conflicts: str | None = None,
        renamed: Sequence[str] | None = None,
        strategy: str = "auto",
        seed: int = 0,
        **options: Unpack[CampaignOptions],
    ) -> None:
        _validate_answers(changed_rows=changed_rows, conflicts=conflicts)
        self.path = Path(path).expanduser()
        targets = [target] if isinstance(target, str) else list(target or ())
        renames = Renames(self.path, [renamed] if isinstance(renamed, str) else renamed or ())
        config = renames.load_config(targets, options, remembered)
        migrator = V1LabelsMigrator(config, old_labels)

        def update_labels(labels: LabelsFile) -> list[str]:
            renames.apply_edits(labels)
            return renames.notes + migrator.migrate_labels(labels)

        sources = {name: _open_source(Path(p), config) for name, p in config.options["sources"].items()}
        self.storage = ObservationStore(config, update_labels, changed_rows, conflicts)
        self._create_model = partial(LearnerAdapter, self.storage, sources, strategy, seed)
        self._model = self._create_model()
        if options.get("sources"):
            self._model.sync_learner({})  # validates them before they can be saved
        if old_labels or changed_rows or conflicts or renamed:
            self.storage.save({})

    @property
    def config(self) -> CampaignConfig:
        """The table, its targets, and the resolved options."""
        return self.storage.config

    @property
    def sheet(self) -> Sheet:
        """The table's rows, followed by those of the entries whose conditions are in none of them."""
        return self.storage.sheet

    @property
    def ids(self) -> pd.Index:
        """The id of each row of `sheet`."""
        return self.storage.ids

    @property
    def features(self) -> Features:
        """The parsed features of each row of `sheet`, and why the other columns are excluded."""
        return self.storage.features

    @property
    def model(self) -> LearnerAdapter:
        """Keeps `learner` consistent with `storage`. It is replaced when the rows change."""
        if self._model.ids is not self.ids:
            self._model = self._create_model()
        return self._model

    @property
    def status(self) -> np.ndarray:
        """Each row's status: "measured", "failed", "pending" or ""."""
        return self.storage.status

    @property
    def notes(self) -> list[str]:
        """Warnings about the table and the labels file."""
        return self.storage.notes

    @property
    def entries(self) -> pd.DataFrame:
        """Every entry: the table's, which have no time or batch, then the saved ones, oldest first."""
        return self.storage.to_frame()

    @property
    def learner(self) -> ActiveLearner:
        """The learner, holding the current entries. Its ids are the table's, in sorted order."""
        return self.model.learner

    @property
    def errors(self) -> dict[str, float]:
        """The estimated RMSE or error rate on the unmeasured rows, by target; NaN if it is unknown."""
        return self.model.errors

    def suggest(self, n: int = 8, shared: str | Sequence[str] = ()) -> pd.DataFrame:
        """Return the next rows to measure, as `predict_rows` does. Nothing is saved, so a call repeats.

        Parameters
        ----------
        n : int, default=8
            The number of rows.
        shared : str or list of str, optional
            Features in which all of the rows are equal, such as a plate's temperature. The learner chooses
            the level, and returns fewer rows if no level has `n` left.
        """
        names = self.sheet.table.resolve_names([shared] if isinstance(shared, str) else shared)
        ids = self.learner.ask(n, shared=names)
        self.learner.release(ids)
        return self.predict_rows(ids)

    def next_batch(self, n: int = 8, shared: str | Sequence[str] = ()) -> pd.DataFrame:
        """Return the batch in progress, or else `suggest(n)`. Nothing is saved until `hold`.

        Parameters
        ----------
        n : int, default=8
            The number of rows of a new batch.
        shared : str or list of str, optional
            As in `suggest`.
        """
        return self.predict_rows(ids) if (ids := self.storage.batch_ids) else self.suggest(n, shared)

    def hold(self, ids: Iterable[str]) -> Changes:
        """Save rows as a pending batch, and return the changes that undo it.

        Parameters
        ----------
        ids : iterable of str
            The rows. One that is measured for every target is held for a replicate.
        """
        keys = [key for id in ids for key in self.storage.get_next_keys(id)]
        return self.storage.save(dict.fromkeys(keys, Entry(None, PENDING)), batch=keys)

    def dismiss(self, ids: Iterable[str] | None = None) -> Changes:
        """Delete pending entries, so that their rows can be suggested again. Return the changes that undo it.

        Parameters
        ----------
        ids : iterable of str, optional
            The rows; by default, all that are pending.
        """
        selected = self.ids if ids is None else set(ids)
        return self.storage.save({key: None for key in self.storage.pending_keys if key.id in selected})

    def record(
        self, id: str, entry: Entry | str | float | None, target: str | None = None, replicate: bool = False
    ) -> Entry | None:
        """Save one entry, and return the one that it replaced.

        Parameters
        ----------
        id : str
            The row.
        entry : float, str, Entry or None
            Text is a number, a censored value such as "<1", a class, "failed" or "pending". None deletes it.
        target : str, optional
            The column; required if there are several targets.
        replicate : bool, default=False
            Whether to add a further measurement instead of replacing the first.
        """
        key = self.storage.make_key(id, target, None if replicate else 1)
        if isinstance(entry, str) or (key.target in self.config.classes and np.isscalar(entry)):
            entry = self.storage.parse_entry(key, str(entry))
        elif entry is not None and not isinstance(entry, Entry):
            entry = Entry(Observation(float(entry)))
        if entry and entry.observation and not entry.unit:
            entry = replace(entry, unit=self.storage.units[key.target] or "")
        return self.storage.save({key: entry})[key]

    def run_sheet(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` with empty target columns, to be filled in and passed to `record_sheet`.

        Parameters
        ----------
        rows : DataFrame
            As from `suggest`. A row that is measured for every target gets a replicate number.
        """
        return make_run_sheet(self.storage, rows)

    def record_sheet(
        self, path: str | Path, repeats: str | None = None, conditions: str | None = None
    ) -> Changes:
        """Save the new entries of a filled run sheet atomically, and return the changes that undo it.

        Parameters
        ----------
        path : path
            The run sheet. Each row is recorded at the conditions that it states.
        repeats : {"replicate", "replace"}, optional
            How to handle a row that has a different entry already. By default, raise `Unsettled`.
        conditions : {"run_sheet", "table"}, optional
            Whose conditions to record if the run sheet differs from the table so much that it may belong to
            another. By default, raise `Unsettled`.
        """
        _validate_answers(repeats=repeats, conditions=conditions)
        path = Path(path).expanduser()
        self.storage.refresh()
        return self.storage.save(read_run_sheet(self.storage, path, repeats, conditions), source=path.name)

    def export(self, table: pd.DataFrame, path: str | Path, existing: str | None = None) -> Path | None:
        """Write a table in the notation of the campaign's, and return the path of the backup if one is made.

        Parameters
        ----------
        table : DataFrame
            As from `run_sheet` or `predictions`.
        path : path
            A .csv or .xlsx file. Only an earlier export whose edits are all recorded is overwritten.
        existing : {"backup"}, optional
            Keep any other file at `path` under a new name. By default, raise `Unsettled`.
        """
        _validate_answers(existing=existing)
        return export_table(self.storage, table, Path(path).expanduser(), existing)

    def predict_rows(self, ids: Sequence[str]) -> pd.DataFrame:
        """Return the id and features of rows.

        With a goal and two measured rows, further columns give each prediction, its 90% interval, the
        probability of failure once a row has failed, and the probability of improvement.

        Parameters
        ----------
        ids : sequence of str
            The rows.
        """
        rows = self.storage.get_rows(ids)
        if not (self.config.goal and self.model.can_predict and len(ids)):
            return rows
        indices = np.array([self.storage.get_row_index(id) for id in ids])
        table = pd.concat([rows, self.model.predict(indices)], axis=1)
        table[IMPROVEMENT_COLUMN] = np.round(np.asarray(self.learner.chance_of_improving(list(ids))), 3)
        return table

    def predictions(self) -> pd.DataFrame:
        """Return the prediction of every row, in table order.

        The columns are the id; `prediction` and its 90% interval `low` to `high`, prefixed with the target if
        there are several; `status`; `chance of failing` once a row has failed; and the features. A class
        target has "probability of CLASS" for each class in place of the interval.
        """
        for target in self.config.targets:
            if (count := len(self.storage.get_measurements(target))) < 2:
                raise ValueError(f"Predictions need at least 2 measured rows, and {target!r} has {count}.")
        table, rows = self.model.predict(slice(None)), self.storage.get_rows()
        names = pa.array(["predicted", PENDING, FAILED, MEASURED], pa.large_string())
        codes = sum(code * (self.status == name) for code, name in enumerate((PENDING, FAILED, MEASURED), 1))
        status_index = table.shape[1] - (FAILED in self.status)
        table.insert(status_index, "status", pd.arrays.ArrowStringArray(names.take(codes)))
        return pd.concat([rows.iloc[:, :1], table, rows.iloc[:, 1:]], axis=1)

    def best(self, n: int = 5) -> pd.DataFrame:
        """Return the best measured rows or the Pareto front, then the most promising rows. Requires a goal.

        The columns are those of `predict_rows`, with a `status` after the id: "measured" or "promising".
        A measured row has the estimate and interval of its true value. The last columns are its mean
        observation (`measured`, prefixed with the target if there are several), whether it is an unconfirmed
        outlier (`suspect`), and whether it cannot be told apart from the best row (`tied`).

        Parameters
        ----------
        n : int, default=5
            The maximum number of rows of each status.
        """
        best, model = self.learner.best(n), self.model
        columns, observations = dict[str, np.ndarray](), dict[str, pd.Series]()
        for target in self.config.targets:
            names = self.config.get_prediction_columns(target)
            prefix = f"{target} " if model.has_named_targets else ""
            keys = [target if prefix else "prediction", f"{prefix}low", f"{prefix}high"]
            columns |= {
                name: model.round_values(best[key], target) for name, key in zip(names, keys, strict=False)
            }
            observations[names[0].removesuffix("prediction") + "measured"] = best[f"{prefix}measured"]
        rows = self.storage.get_rows(list(best.index))
        outputs = self.predict_rows(list(best.index)).iloc[:, rows.shape[1] :]
        outputs = outputs.assign(**columns, **{IMPROVEMENT_COLUMN: best["chance"].to_numpy().round(3)})
        flags = pd.DataFrame(observations).join(best[["suspect", "tied"]]).reset_index(drop=True)
        table = pd.concat([rows, outputs, flags], axis=1)
        table.insert(1, "status", best["status"].to_numpy(), allow_duplicates=True)
        return table

    def error_trend(self, points: int = 4, target: str | None = None) -> dict[int, float]:
        """Return the estimated RMSE by observation count, replaying the entries in the order of entry.

        The table's entries have no order, so together they are the starting point.

        Parameters
        ----------
        points : int, default=4
            The maximum number of estimates, including the current one.
        target : str, optional
            By default, the first target.
        """
        return self.model.compute_error_trend(points, target or self.config.targets[0])

    def overview(self, batch: Iterable[str] = ()) -> pd.DataFrame:
        """Return each row's coordinates in a 2-D projection (`across`, `up`) and its `status`.

        Parameters
        ----------
        batch : iterable of str, optional
            The ids that get the status "next" if they have no entry.
        """
        status = np.where(self.ids.isin(list(batch)) & (self.status == OPEN), "next", self.status)
        points = self.model.projection
        y = points[:, 1] if points.shape[1] > 1 else 0.0
        return pd.DataFrame({"across": points[:, 0], "up": y, "status": status})

    def describe_columns(self) -> list[str]:
        """Return sentences on the role and type of each column."""
        return summary.describe_columns(self.storage)

    def describe_progress(self) -> list[str]:
        """Return sentences on the row counts, outliers, estimated errors and best rows."""
        return summary.describe_progress(self.model)

    def report(self, path: str | Path) -> list[str]:
        """Write a self-contained HTML report, and return the sentences of its summary.

        Parameters
        ----------
        path : path
            An .html file.
        """
        return write_report(self.model, Path(path).expanduser())
