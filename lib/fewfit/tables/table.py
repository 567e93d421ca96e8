"""A table of text cells, and the parsing of its columns as numbers, dates or categories."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fewfit._arrays import BoolArray, FloatArray, IntArray, Integer
from fewfit._validation import make_unknown_value_error
from fewfit.observations import CENSORING_PREFIX, Censoring
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.formats import map_in_threads

MISSING_LEVEL = "(blank)"
SAMPLE_SIZE = 1_000  # cells used to infer a column's type
_BOOLEANS = dict.fromkeys(["yes", "y", "true", "1"], "yes") | dict.fromkeys(["no", "n", "false", "0"], "no")

NONE_PATTERN = "^(none|nil)$"
_MISSING = r"^(n/?a|n\.a\.?|nan|<na>|null|missing|\\n|-{1,3}|[–—?.]|#(n/?a|[a-z/0]+[!?]))$"
_NUMBER = r"^[+-]?((\d+|[1-9]\d{0,2}(GROUP\d{2,3})*GROUP\d{3})(MARK\d*)?|MARK\d+)([eE][+-]?\d+)?$"
_THOUSANDS_SEPARATORS = {"[.]": "[, ']", ",": "[. ']"}  # by decimal mark
_QUANTITY = (
    rf"^(?:(?P<prefix>{CENSORING_PREFIX.pattern})|=? ?)(?P<sign>[+-]?)(?P<currency>[$€£¥₹]? ?)"
    r"(?P<digits>[+-]?[\d.,](?:[\d.,' ]*\d)?(?:[eE][+-]?\d+)?\.?) ?"
    r"(?P<suffix>(?:[^\d.,:+-][^\d.,]{0,11}[123]?)?)$"
)
_REPLACEMENTS = {"[\u00a0\u202f\u2009]": " ", "’": "'", "[−–]": "-", "^'": ""}
_REPLACEMENTS[r"^\((.*\d.*)\)$"] = r"-\1"  # accounting notation for negative numbers
_FULLWIDTH = {chr(ord(character) + 0xFEE0): character for character in "0123456789.,-%"}
_TIME = r"^[+-]?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?$"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DAY_MONTH = r"^(\d{1,2})([-/.])(\d{1,2})[-/.]"
DATE_PATTERN = (
    rf"^(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})(?:[ ,t]+\d\d?:.*)?$"
)


def normalize_name(name: str) -> str:
    """Casefold `name` and collapse its whitespace."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def match_regex(texts: pa.Array, pattern: str) -> BoolArray:
    return np.array(pc.match_substring_regex(texts, pattern, ignore_case=True), dtype=bool)


class ParsedCells(NamedTuple):
    point: FloatArray  # values if the decimal mark is a point; NaN where invalid
    comma: FloatArray  # values if it is a comma
    units: np.ndarray | str = ""
    censoring: np.ndarray | str = ""  # "<", ">" or ""


def _parse_floats(cells: pa.Array, is_empty: BoolArray) -> ParsedCells | None:
    """Fast path for a column of float literals and empty cells. Return None for any other column."""
    nullable = pc.if_else(is_empty, None, cells) if is_empty.any() else cells
    try:
        for part in (nullable[:50], nullable):  # casting a prefix first fails fast on text
            point = np.array(part.cast(pa.float64()), dtype=float)
    except pa.ArrowInvalid:
        return None
    point[np.isinf(point)] = np.nan
    comma = np.floor(point)
    comma[comma != point] = np.nan
    thousands = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
    if match_regex(cells[:SAMPLE_SIZE], thousands + r"|^[^.]*$").all():  # every point may group thousands
        comma = np.where(match_regex(cells, thousands), np.round(point * 1000), comma)
    return ParsedCells(point, comma)


def _parse_hours(times: pa.Array) -> FloatArray:
    parts = pd.Series(times.to_pylist(), dtype=object).str.lower().str.extract(_TIME)
    hours, minutes, seconds = parts[[0, 1, 2]].astype(float).fillna(0).to_numpy().T
    hours = np.where(parts[3].notna(), hours % 12 + 12 * parts[3].isin(["pm"]), hours)
    return np.where(match_regex(times, "^-"), -1, 1) * (hours + minutes / 60 + seconds / 3600)


def _are_ratios(texts: pa.Array) -> bool:
    """Return whether texts with colons are not all times, as 1:2 is not, or are all parts of 100."""
    if not match_regex(texts, _TIME).all():
        return True
    return len(texts) > 1 and all(
        text.replace(":", "").isdigit() and sum(map(int, text.split(":"))) == 100
        for text in texts.to_pylist()
    )


def _parse_quantities(texts: pa.Array) -> list[np.ndarray]:
    """Parse numbers with units, currencies, censoring or time notation into the fields of `ParsedCells`."""
    has_fullwidth = match_regex(texts, "[\uff10-\uff19]").any()
    for pattern, replacement in ((_FULLWIDTH if has_fullwidth else {}) | _REPLACEMENTS).items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    parts = pc.extract_regex(texts, _QUANTITY).flatten()
    prefix, left, sign, currency, digits, suffix = (pc.fill_null(part, "") for part in parts)
    symbols = pc.if_else(pc.equal(left, ""), Censoring.RIGHT.symbol, Censoring.LEFT.symbol)
    censoring = pc.if_else(pc.equal(prefix, ""), Censoring.NONE.symbol, symbols)
    signed, values = pc.binary_join_element_wise(sign, digits, ""), []
    for mark, separators in _THOUSANDS_SEPARATORS.items():
        pattern = _NUMBER.replace("GROUP", separators).replace("MARK", mark)
        valid = pc.if_else(match_regex(signed, pattern), signed, None)
        literals = pc.replace_substring(pc.replace_substring_regex(valid, separators, ""), ",", ".")
        numbers = np.array(literals.cast(pa.float64()), dtype=float)
        values.append(np.where(np.isfinite(numbers), numbers, np.nan))
    point, comma = values
    comma[match_regex(texts, r"^[$£¥₹] ?[1-9]\d{0,2},\d{3}$")] = np.nan  # currencies with a decimal point
    is_time = match_regex(texts, _TIME)
    if is_time.any() and not _are_ratios(texts.filter(match_regex(texts, ":"))):
        point[is_time] = comma[is_time] = _parse_hours(texts.filter(is_time))
    units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(currency, suffix, ""))
    return [point, comma, np.array(units, object), np.array(censoring, object)]


def is_case_insensitive(text: str) -> bool:
    """Return True for ordinary words, and False for formulas such as Co, CoS and c1ccccc1."""
    is_word = bool(re.fullmatch(r"[^\W\d]{3,}([ -]\w+)*", text))
    return is_word and text in (text.lower(), text.upper(), text.title(), text.capitalize())


@dataclass(frozen=True)
class Table:
    """Named columns of text cells, with the file's notation."""

    cells: dict[str, pa.Array]  # stripped of surrounding whitespace
    row_numbers: IntArray  # 1-based, as in the file
    sheet: str = ""
    delimiter: str = ""
    number_formats: dict[str, str] = field(default_factory=dict)  # "%" or "", of columns stored as numbers
    units: dict[str, str] = field(default_factory=dict)  # from a row under the header, or the schema file
    notes: tuple[str, ...] = ()
    decimal: str | None = None  # "point" or "comma"; None to infer
    date_order: str | None = None  # "dmy" or "mdy"; None to infer
    factors: dict[str, list[str] | None] = field(default_factory=dict)  # declared levels; None if numeric
    limit_units: dict[str, str] = field(default_factory=dict)  # of the goals and bounds of empty targets
    classes: dict[str, list[str]] = field(default_factory=dict)  # declared labels, by class target

    @cached_property
    def columns(self) -> dict[str, Column]:
        columns = map_in_threads(lambda name: Column(self, name, self.cells[name]), self.cells)
        return dict(zip(self.cells, columns, strict=True))

    @cached_property
    def decimal_marks(self) -> set[str]:
        """`decimal` if it is set, otherwise the marks inferred from the numeric columns."""
        if self.decimal:
            return {self.decimal}
        samples = [column.sample for name, column in self.columns.items() if not self.factors.get(name)]
        return {mark for sample in samples if sample.is_mostly_numeric for mark in sample.decimal_marks}

    def match_name(self, name: str) -> str | None:
        """Return the column name that matches `name` ignoring case, or None unless the match is unique."""
        if name in self.cells:
            return name
        matches = [other for other in self.cells if normalize_name(other) == normalize_name(name)]
        return matches[0] if len(matches) == 1 else None

    def resolve_name(self, name: str) -> str:
        """Like `match_name`, but raise ValueError if there is no unique match."""
        if (match := self.match_name(name)) is None:
            raise make_unknown_value_error("column", name, self.cells)
        return match

    def resolve_names(self, names: Sequence[str]) -> list[str]:
        """Resolve and deduplicate `names`. An item may be a comma-separated list."""
        parts = [part for name in names for part in ([name] if self.match_name(name) else name.split(","))]
        return list(dict.fromkeys(self.resolve_name(part) for part in parts if part.strip()))

    def filter_rows(self, mask: BoolArray, *notes: str) -> Table:
        """Return the rows in `mask`. `notes` are appended if any row is dropped."""
        if mask.all():
            return self
        cells = {name: column.filter(mask) for name, column in self.cells.items()}
        return replace(self, cells=cells, row_numbers=self.row_numbers[mask], notes=(*self.notes, *notes))


class Column:
    """One column of a `Table`. Cells are dictionary-encoded, so each unique text is parsed once."""

    def __init__(self, table: Table, name: str, cells: pa.Array) -> None:
        self.table, self.name, self.cells = table, name, cells
        self.is_empty: BoolArray = pc.binary_length(cells).to_numpy() == 0
        self.is_class = name in table.classes  # then no cell is a number
        self._floats = None if self.is_class else _parse_floats(cells, self.is_empty)

    def describe_cell(self, index: Integer) -> str:
        return f"Row {self.table.row_numbers[index]}, column {self.name!r}: {self.cells[index].as_py()!r}"

    @cached_property
    def sample(self) -> Column:
        """The column itself or, above SAMPLE_SIZE rows, evenly spaced non-empty cells."""
        if len(self.cells) <= SAMPLE_SIZE:
            return self
        indices = np.flatnonzero(~self.is_empty)
        return Column(self.table, self.name, self.cells.take(indices[:: len(indices) // SAMPLE_SIZE + 1]))

    @cached_property
    def _encoded(self) -> tuple[IntArray, pa.Array]:
        """Each cell's code, and the unique texts."""
        encoded = self.cells.dictionary_encode()
        return encoded.indices.to_numpy(), encoded.dictionary

    @property
    def unique_count(self) -> int:
        return len(self._encoded[1])

    def match_cells(self, pattern: str) -> BoolArray:
        codes, texts = self._encoded
        return match_regex(texts, pattern)[codes]

    def match_words(self, pattern: str) -> BoolArray:
        """Like `match_cells` for a `pattern` that matches no number: a column of numbers is not searched."""
        is_text = ~(self._has_number | self.is_empty)
        return self.match_cells(pattern) if is_text.any() else is_text

    @cached_property
    def parsed(self) -> ParsedCells:
        if self._floats:
            return self._floats
        codes, texts = self._encoded
        return ParsedCells(*(part[codes] for part in _parse_quantities(texts)))

    @cached_property
    def _has_number(self) -> BoolArray:
        return ~(np.isnan(self.parsed.point) & np.isnan(self.parsed.comma)) & (not self.is_class)

    @cached_property
    def is_missing(self) -> BoolArray:
        labels = ["Na", *self.table.classes.get(self.name, ())]  # Na is sodium
        if self.is_class and ("+" in labels or self.match_cells(r"^'?\++$").any()):
            labels += ["-", "--", "–"]
        is_word = self.match_words(_MISSING)
        is_word[is_word] = ~np.array(pc.is_in(self.cells.filter(is_word), pa.array(labels)), bool)
        return self.is_empty | is_word

    @cached_property
    def unit(self) -> str:
        """The most frequent unit or currency among the numbers, or ""."""
        if isinstance(units := self.parsed.units, str) or not self._has_number.any():
            return self.table.number_formats.get(self.name) or self.table.limit_units.get(self.name, "")
        counts = pd.Series(units[self._has_number & (self.parsed.point != 0)]).value_counts()
        return str(counts.index[0] if len(counts) else units[self._has_number][0])

    @cached_property
    def is_number(self) -> BoolArray:
        """Mask of the numbers in `unit`. A cell may omit the unit, unless it is a percent sign."""
        if self._floats and not self.unit:
            return self._has_number
        omits_unit = (self.parsed.units == "") & ((self.unit != "%") | (self.parsed.point == 0))
        return self._has_number & ((self.parsed.units == self.unit) | omits_unit)

    @property
    def is_uncensored(self) -> BoolArray:
        return self.is_number & (self.parsed.censoring == "")

    @cached_property
    def is_mostly_numeric(self) -> bool:
        """Whether at least half of the cells that are neither missing nor "None" are numbers."""
        value_count = np.sum(~self.is_missing & ~self.match_words(NONE_PATTERN))
        return bool(self.is_number.any() and 2 * self.is_number.sum() >= value_count)

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks for which some cell is invalid under the other mark."""
        alternatives = {"point": self.parsed.comma, "comma": self.parsed.point}
        return {mark for mark, values in alternatives.items() if (self.is_number & np.isnan(values)).any()}

    @cached_property
    def numbers(self) -> FloatArray:
        """Float values, NaN elsewhere. A cell like 1,234 takes the column's decimal mark, or the table's."""
        point, comma, *_ = self.parsed
        if self._floats and not self.unit and self.name in self.table.number_formats:
            return point  # stored numbers are formatted with a decimal point
        values = np.where(np.isnan(point), comma, point)
        ambiguous = self.is_number & ((point < comma) | (point > comma))
        if self.name in self.table.number_formats:
            ambiguous &= np.abs(point) > np.abs(comma)
        if ambiguous.any():
            marks = self.decimal_marks if len(self.decimal_marks) == 1 else self.table.decimal_marks
            if not marks and self.table.delimiter != ";" and (abs(point) < abs(comma))[ambiguous].all():
                marks = {"point"}
            if len(marks) != 1:
                index = ambiguous.argmax()
                cause = f"{self.describe_cell(index)} could be {point[index]:.15g} or {comma[index]:.15g}."
                raise Unsettled(cause, "decimal", ["point", "comma"])
            values = np.where(ambiguous & (marks == {"comma"}), comma, values)
        values[~self.is_number] = np.nan
        return np.round(values / 100, 15) if self.unit == "%" else values

    def parse_dates(self) -> pd.Series:
        """Return datetimes, NaT elsewhere. One unambiguous date sets the day/month order of the column."""
        codes, dictionary = self._encoded
        texts = pd.Series(dictionary.to_pylist(), dtype=object).where(match_regex(dictionary, DATE_PATTERN))
        parts = texts.str.extract(_DAY_MONTH).dropna()
        first, second = parts[0].astype(int), parts[2].astype(int)
        requires = {"dmy": first > 12, "mdy": second > 12}
        order = self.table.date_order or next((name for name, mask in requires.items() if mask.any()), None)
        order = order or ("dmy" if (parts[1] == ".").any() else None)
        if not order and (first != second).any():
            cell = self.describe_cell(np.argmax(codes == (first != second).idxmax()))
            raise Unsettled(f"{cell} could have the day or the month first.", "dates", ["dmy", "mdy"])
        texts[parts.index[requires["mdy" if order == "dmy" else "dmy"]]] = None  # invalid in this order
        month_first = texts.str.replace(_DAY_MONTH, r"\3/\1/" if order == "dmy" else r"\1/\3/", regex=True)
        dates = pd.to_datetime(month_first, format="mixed", errors="coerce", utc=True)
        return dates.take(codes).reset_index(drop=True)

    @cached_property
    def levels(self) -> dict[str, str]:
        """Map from each unique text to its most frequent spelling, or to MISSING_LEVEL."""
        codes, texts = self._encoded
        missing_codes, spellings = set(np.unique(codes[self.is_missing])), defaultdict(list)
        for code in np.argsort(-np.bincount(codes), kind="stable"):
            text = texts[code].as_py()
            key = MISSING_LEVEL if code in missing_codes else normalize_name(text).removesuffix(".")
            spellings[key].append(text)
        levels: dict[str, str] = {}
        is_boolean = set(spellings) <= {*_BOOLEANS, MISSING_LEVEL}
        for key, group in spellings.items():
            names = [" ".join(unicodedata.normalize("NFC", text).split()).removesuffix(".") for text in group]
            if key == MISSING_LEVEL or is_boolean:
                names = [_BOOLEANS.get(key, key)] * len(group)
            elif all(map(is_case_insensitive, names)):
                names = names[:1] * len(group)
            levels |= dict(zip(group, names, strict=True))
        return levels | {text: text for text in self.table.factors.get(self.name) or () if text in levels}

    def to_categorical(self) -> pd.Categorical:
        codes, texts = self._encoded
        names = np.array([self.levels[text] for text in texts.to_pylist()], object)
        levels, level_codes = np.unique(names, return_inverse=True)
        return pd.Categorical.from_codes(level_codes[codes], levels)
