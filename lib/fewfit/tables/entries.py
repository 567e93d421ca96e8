"""The entry of a target cell, and its parsing and formatting."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from fewfit.observations import Censoring, Observation
from fewfit.tables.classes import normalize_class
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.table import NONE_PATTERN, Column, Table

MEASURED, FAILED, PENDING, OPEN = "measured", "failed", "pending", ""
CENSORING_BY_SYMBOL = {censoring.symbol: censoring for censoring in Censoring}


@dataclass(frozen=True)
class Entry:
    """The state of one target in one row: an observation, a failure, or a pending measurement.

    Parameters
    ----------
    observation : Observation or None
        Present exactly if `status` is "measured". The value of 45% is 0.45, and that of a class is text.
    status : {"measured", "failed", "pending"}, default="measured"
        The outcome of the experiment.
    unit : str, default=""
        The unit in which the value is displayed. Comparisons ignore it.
    """

    observation: Observation | None
    status: str = MEASURED
    unit: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        allowed = (FAILED, PENDING) if self.observation is None else (MEASURED,)
        if self.status not in allowed:
            raise ValueError(f"status must be in {allowed} for {self.observation=}; got {self.status!r}.")
        if self.value is not None and not abs(self.value) < 1e90:
            raise ValueError(f"A result must be a finite number below 1e90; got {self.value}.")
        if not isinstance(self.censoring, Censoring):
            raise ValueError(f"censoring must be a member of Censoring; got {self.censoring!r}.")

    def __str__(self) -> str:
        if self.value is None:
            return self.label or self.status
        return self.censoring.symbol + format_value(self.value, self.unit, 15)

    @property
    def value(self) -> float | None:
        """The number, or None for a class or another status."""
        value = self.observation.value if self.observation else None
        return None if isinstance(value, str) else value

    @property
    def label(self) -> str:
        """The class, or "" for a number or another status."""
        return str(self.observation.value) if self.observation and self.value is None else ""

    @property
    def censoring(self) -> Censoring:
        return self.observation.censoring if self.observation else Censoring.NONE

    def is_close(self, other: Entry) -> bool:
        """Return whether `other` is equal, up to the rounding of a number or the spelling of a class."""
        if self.value is None or other.value is None:
            return normalize_class(str(self)) == normalize_class(str(other))
        return bool(np.isclose(self.value, other.value, 1e-12, 0)) and self.censoring == other.censoring


def format_value(value: float, unit: str, digits: int = 3) -> str:
    """Format `value` with `digits` significant digits and its unit."""
    number = float(f"{value * 100 if unit == '%' else value:.{digits}g}")
    return f"{number:.15g}{unit if unit in ('', '%') else ' ' + unit}"


def read_entries(column: Column) -> dict[int, Entry]:
    """Return the entries of a target column by row index."""
    entries, symbols = {}, np.broadcast_to(column.parsed.censoring, len(column.cells))
    for index in np.flatnonzero(
        ~column.is_missing & (column.is_class | ~column.match_words(NONE_PATTERN))
    ).tolist():
        if column.is_number[index]:
            observation = Observation(float(column.numbers[index]), CENSORING_BY_SYMBOL[symbols[index]])
            entries[index] = Entry(observation, MEASURED, column.unit)
        elif (status := column.cells[index].as_py().lower()) in (FAILED, PENDING):
            entries[index] = Entry(None, status)
        elif column.is_class:
            entries[index] = Entry(Observation(column.cells[index].as_py()))
        else:
            unit = column.unit and f" in {column.unit}"
            cause = (
                f"{column.describe_cell(index)} is not a result. Write a number{unit}, "
                f"a limit such as <1, {FAILED} or {PENDING}, or leave the cell empty."
            )
            if column.is_mostly_numeric or len(column.cells) == 1:
                raise ValueError(cause)
            raise Unsettled(f"{cause} Or does the column hold classes?", "classify", [column.name])
    return entries


def convert_unit(entry: Entry, unit: str | None, column: Column, location: str) -> Entry:
    """Express `entry` in `unit`, that of the observations of `column`, or None if it has none yet."""
    if entry.value is None:
        return entry
    header = f"{column.name} {column.table.units.get(column.name, '')}"
    if column.table.limit_units.get(column.name) == "":  # 19% beside a limit of 2 or 100 is 19
        header += " %"
    if not unit and entry.unit in re.findall(r"%|[^\s()\[\],_%]+", header):  # 52.1 % in "Yield (%)" is 52.1
        value = float(f"{entry.value * (100 if entry.unit == '%' else 1):.15g}")
        return Entry(Observation(value, entry.censoring))
    if unit is None:
        return entry
    if entry.unit == unit or entry.value == 0 or (not entry.unit and unit != "%"):
        return replace(entry, unit=unit)
    expected = f"in {unit}" if unit else "as a bare number"
    raise ValueError(f"{location} must be written as the other results are: {expected}.")


def parse_entry(column: Column, row_index: int, text: str, unit: str | None) -> Entry | None:
    """Parse `text` as if it were a cell of `column`. Only empty text gives None."""
    table, text = column.table, text.strip()
    marks = column.decimal_marks if len(column.decimal_marks) == 1 else table.decimal_marks
    mark = min(marks) if len(marks) == 1 else None
    cells = {column.name: pa.array([text])}
    row = Table(
        cells, table.row_numbers[[row_index]], "", table.delimiter, decimal=mark, classes=table.classes
    )
    cell = row.columns[column.name]
    entry = read_entries(cell).get(0)
    if text and entry is None:
        raise ValueError(f"{cell.describe_cell(0)} is not a result. To remove a result, empty its box.")
    small, large = sorted(abs(reading[0]) for reading in cell.parsed[:2])
    if small < large and not cell.is_class and (mark == "comma") != ("," in text):
        raise ValueError(
            f"{cell.describe_cell(0)} could be {small:.15g} or {large:.15g}. Write it as one of those."
        )
    return entry and convert_unit(entry, unit, column, cell.describe_cell(0))
