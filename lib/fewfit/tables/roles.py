"""Inference of column roles: the id column, the features, and the reasons for excluding the rest."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy from scipy.stats import hypergeom

from fewfit._arrays import BoolArray, IntArray
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.table import DATE_PATTERN, MISSING_LEVEL, NONE_PATTERN, SAMPLE_SIZE, Column, normalize_name

MAX_LEVELS = 100  # ten times as many if every level repeats; no limit for declared or selected features
TARGET_LIKE = (
    "filled in only as rows are measured, as another result would be; a setting needs a value in untried rows"
)
INDICATOR = "it only marks which rows are measured"
MAYBE_TARGET = "partly filled in, so it may be another result"
MAYBE_INDICATOR = "it tells the measured rows from the others, so it may only mark them"
_ID_WORDS = (
    "sample|specimen|run|row|line|exp|experiment|trial|test|plot|well|serial|s/n|order|index|idx|name|code"
    r"|key|ref|num|number|column \d+"
)
_ID_HEADER = rf"(^|[^a-z])(u?u?id|identifier|barcode|no|nr|#)\.?$|^(({_ID_WORDS}|unnamed.*)[ _.]*)+$"
_STATUS_CELL = "^(failed|pending|measured|predicted|done|to ?do)$"
_FLAG_CELL = r"^(-?1(\.0)?|0(\.0)?|y(es)?|no?|true|false|x|)$"
_PROGRESS_HEADER = "^(priority|measured|tested|done|observed|round|iteration|batch)$"
_OUTPUT_HEADER = r"(^| )(prediction|low|high|status|(chance|probability) of .*)$"


def _is_id_like(column: Column, is_first: bool = False) -> bool:
    """Return whether the values are nearly unique, and are names or serial numbers."""
    sample, count = column.sample, len(column.sample.cells)
    header = normalize_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name))  # splits camelCase
    has_id_header = bool(re.search(_ID_HEADER, header))
    if column.is_empty.mean() > 0.1 or sample.unique_count < (0.9 if has_id_header else 1) * count:
        return False
    if normalize_name(column.name) == "id":
        return True
    if not sample.is_mostly_numeric or sample.unit:
        is_candidate = has_id_header or (is_first and not sample.is_mostly_numeric)
        return is_candidate and bool(sample.match_cells(DATE_PATTERN).mean() < 0.5)
    if not (sample.match_cells(r"^\d+(\.0+)?$") | ~sample.is_number).all():
        return False
    if has_id_header or sample.match_cells(r"^0\d").any():
        return True
    is_candidate = is_first and "(" not in column.name and count >= 5
    return is_candidate and np.array_equal(np.sort(column.numbers), np.arange(len(column.cells)) + 1)


def find_id_column(columns: list[Column]) -> Column | None:
    """Return the id-like column named "id", or else the first id-like column."""
    matches = [column for i, column in enumerate(columns) if _is_id_like(column, i == 0 and len(columns) > 1)]
    return min(matches, key=lambda column: normalize_name(column.name) != "id", default=None)


def _count_values(column: Column) -> IntArray:
    return column.cells.value_counts().field("counts").to_numpy()


def _is_target_like(column: Column, is_measured: BoolArray, is_attempted: BoolArray) -> bool:
    """Return whether the column is missing where the target is, and so is unknown before an experiment."""
    is_missing, is_open = column.is_missing, ~is_attempted
    if not is_missing.any() or is_measured.all():
        return False
    if is_open.any() and is_missing[is_open].all() and 2 * is_open.sum() >= is_missing.sum():
        return True
    return bool(is_measured.any() and np.corrcoef(~is_missing, is_measured)[0, 1] > 0.75)


def get_exclusion_reason(column: Column, is_measured: BoolArray, is_attempted: BoolArray) -> str | None:
    """Return why `column` is not a feature, or None. `is_attempted` includes failed and pending rows."""
    if column.is_missing.all():
        return "empty"
    if re.fullmatch(r"column \d+", column.name):
        return "it has no header"
    if _is_id_like(column):
        return "it looks like an id or a row number"
    if re.search(_OUTPUT_HEADER, column.name) and any(c.endswith("prediction") for c in column.table.cells):
        return "part of an earlier prediction"
    if not column.sample.is_mostly_numeric and column.sample.match_cells(DATE_PATTERN).mean() < 0.5:
        if (count := column.unique_count) < 10 * MAX_LEVELS:
            count = len(set(column.levels.values()) - {MISSING_LEVEL})
        rarely_repeats = count > np.sum(~column.is_empty) / 2 and (count > 10 or column.is_empty.mean() > 0.5)
        max_levels = MAX_LEVELS * (10 if _count_values(column).min() > 1 else 1)
        if count > max_levels or rarely_repeats:
            return f"free text, with {count:,} different values"
    if _is_target_like(column, is_measured, is_attempted):
        return TARGET_LIKE
    if column.match_words(_STATUS_CELL).any():
        return "it says how far a row has come, as a status or another result would"
    return None


def _is_crossed(column: Column, others: list[Column]) -> bool:
    """Return whether some rows differ only in `column`, as the rows of a design do in each factor."""
    table = pa.table({c.name: c.cells for c in (column, *others)})
    names = table.column_names
    return not others or len(table.group_by(names).aggregate([])) > len(
        table.group_by(names[1:]).aggregate([])
    )


def _is_mask_indicator(column: Column, mask: BoolArray, min_row_count: int) -> bool:
    """Return whether the rows of `mask` share one value, which no other row has."""
    if np.count_nonzero(mask) < min_row_count or mask.all():
        return False
    value = column.cells[int(mask.argmax())]
    parts = (slice(SAMPLE_SIZE), slice(None))  # comparing a prefix first fails fast
    return all(np.array_equal(pc.equal(column.cells[part], value), mask[part]) for part in parts)


def _is_partly_filled(column: Column) -> bool:
    return column.sample.is_mostly_numeric and bool(column.is_missing.mean() >= 0.1)


def get_leakage_reason(
    column: Column, candidates: list[Column], measured_masks: list[BoolArray]
) -> str | None:
    """Return why `column` seems to be written after an experiment, or None.

    `candidates` are the possible features. Each of `measured_masks` is a set of rows that were measured
    at some time, and the first is the current one. The result may be MAYBE_TARGET or MAYBE_INDICATOR.
    """
    others = [other for other in candidates if other is not column and not _is_partly_filled(other)]
    has_progress_header = bool(re.match(_PROGRESS_HEADER, normalize_name(column.name)))
    masks = [rows for mask in measured_masks if mask.any() for rows in (mask, ~mask)]
    if any(_is_mask_indicator(column, rows, 1 if has_progress_header else 3) for rows in masks):
        if has_progress_header:
            return INDICATOR
        if not _is_crossed(column, others):
            if column.match_cells(_FLAG_CELL).all():
                return INDICATOR
            if np.ptp(_count_values(column)):  # equal counts are those of a design's blocks
                return MAYBE_INDICATOR
    if not _is_partly_filled(column):
        return None
    is_filled, is_measured = ~column.is_missing, measured_masks[0]
    overlap = np.sum(is_filled & is_measured)
    follows_target = (
        overlap >= 0.9 * is_measured.sum() > 0
        and hypergeom.sf(overlap - 1, len(is_filled), is_filled.sum(), is_measured.sum()) < 0.01
    )
    # The settings of a grid repeat, whereas measurements are nearly all different.
    is_continuous = column.unique_count - 1 > max(2, 0.6 * is_filled.sum())
    is_grid = bool(others) and all(2 * other.unique_count <= len(is_filled) for other in others)
    if is_continuous and is_grid:
        return TARGET_LIKE if follows_target else MAYBE_TARGET
    return MAYBE_TARGET if follows_target and (is_continuous or not _is_crossed(column, others)) else None


def _has_text_levels(column: Column, is_text: BoolArray) -> bool:
    """Return whether there are few levels and each non-numeric one is frequent, as in 1, 2, 3, "control"."""
    if not is_text.any() or column.unique_count > 20:
        return False
    counts = np.bincount(column.to_categorical().codes[is_text])
    return bool(counts[counts > 0].min() >= max(3, len(is_text) // 50))


def parse_feature(column: Column) -> tuple[pd.Series, str]:
    """Return the values and a description of their type. Text among numbers or dates raises Unsettled."""
    is_filled, is_none = ~column.is_missing, column.match_words(NONE_PATTERN)
    details = f", {np.sum(~is_filled):,} blank" if not is_filled.all() else ""
    is_text = is_filled & ~column.is_uncensored & ~is_none
    is_category = bool(column.table.factors.get(column.name))
    if not is_category and column.is_mostly_numeric and not _has_text_levels(column, is_text):
        values, kind = pd.Series(np.where(column.is_uncensored, column.numbers, np.nan), copy=False), "number"
        values[is_none] = 0.0
        unit = column.unit or column.table.units.get(column.name, "").strip("-")
        time_note = ", with 1:30 as 1.5" if column.sample.match_cells(":").any() else ""
        details = (unit and f" in {unit}") + time_note + (", None as 0" if is_none.any() else "") + details
    elif not is_category and is_filled.any() and column.match_cells(DATE_PATTERN)[is_filled].mean() >= 0.5:
        values, kind = column.parse_dates(), "date"
    else:
        values = pd.Series(column.to_categorical())
        levels = column.levels.items()
        merged = [f"{text!r} as {level!r}" for text, level in levels if level not in (text, MISSING_LEVEL)]
        return values, ", ".join([f"category, {len(values.cat.categories)} levels{details}", *merged[:8]])
    if (is_invalid := is_filled & values.isna().to_numpy()).any():
        more = f" (and {is_invalid.sum() - 1:,} more)" if is_invalid.sum() > 1 else ""
        cell = column.describe_cell(is_invalid.argmax())
        cause = f"{cell} is not a {kind} like the rest of the column{more}."
        raise Unsettled(f"{cause} Correct it, empty the cell, or ignore the column.", "ignore", [column.name])
    return values, kind + details
