"""Detection of rows that are not experiments: units under the header, totals and comments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fewfit._arrays import BoolArray
from fewfit.tables.table import NONE_PATTERN, SAMPLE_SIZE, Column, Table, match_regex

MAX_FOOTER_ROWS = 8
_STATISTICS = (np.sum, np.mean, np.median, np.min, np.max, np.std, lambda x: np.std(x, ddof=1))
_SUMMARY_WORD = (  # identifies summary rows whose values match none of _STATISTICS
    r"^((grand |sub-?)?totale?s?|s[ou]mm?[ae]?|mean|average|avg|m[eé]di(a|ane?)|(m[ií]n|m[aá]x)(imum|imo)?|sd"
    r"|st\.? ?d(ev)?|count|gesamt|mittel(wert)?|moyenne|promedio|итого|среднее|合[計计]|平均值?)"
)
_SUMMARY_LABEL = _SUMMARY_WORD + "([ .:(].*)?$"
_RANGE_LABEL = r"^(units?|type|start|stop|end|step( size)?|min(imum)?|max(imum)?|(lower|upper)( bound)?):?$"


def format_list(items: Sequence[object] | np.ndarray) -> str:
    return ", ".join(map(str, items[:8])) + (f" and {len(items) - 8:,} more" if len(items) > 8 else "")


def _extract_units_row(table: Table) -> Table:
    """Move the first row to `units` if it has no numbers, and a unique word in most numeric columns."""
    first_row = {name: cells[0].as_py() for name, cells in table.cells.items()}
    if any(text[:1].isdigit() and not text.startswith("1/") for text in first_row.values()):
        return table
    heads = [Column(table, name, cells[:50]) for name, cells in table.cells.items()]
    has_unit = [
        not (head.is_missing | head.is_number | head.match_words(f"{NONE_PATTERN}|^failed$|^pending$"))[0]
        and head.cells.to_pylist().count(first_row[head.name]) == 1
        for head in heads
        if head.is_mostly_numeric
    ]
    if not any(has_unit) or np.mean(has_unit) < 0.5 or any(head.is_number[0] for head in heads):
        return table
    units = {name: text.strip("()[]") for name, text in first_row.items()}
    note = f"Row {table.row_numbers[0]} gives the units."
    return replace(table, units=units).filter_rows(table.row_numbers > table.row_numbers[0], note)


def _drop_range_rows(table: Table, targets: list[str]) -> Table:
    """Drop the first rows if they describe the columns, under labels such as start, stop and step."""
    is_labelled = match_regex(labels := next(iter(table.cells.values()))[:SAMPLE_SIZE], _RANGE_LABEL)
    count = int(is_labelled.argmin())
    if not 2 <= count == is_labelled.sum() == len(labels[:count].unique()):
        return table
    has_target = any(table.columns[name].is_number[:count].any() for name in targets)
    if has_target and not match_regex(labels[:count], "^step").any():  # experiments named Min and Max
        return table
    note = f"Rows left out, as descriptions of the columns: {format_list(table.row_numbers[:count])}."
    return table.filter_rows(np.arange(len(table.row_numbers)) >= count, note)


def _is_statistic(table: Table, row: int, sum_only: bool, min_row_count: int = 4) -> bool:
    """Return whether one statistic of the preceding rows reproduces every number in `row`, to rounding."""
    statistics, compared_count = list(_STATISTICS[: 1 if sum_only else None]), 0
    for column in table.columns.values():
        if column.is_empty[row] or not column.sample.is_mostly_numeric or not column.is_number[row]:
            continue
        values = np.fmin(column.parsed.point, column.parsed.comma)
        value, preceding = values[row], values[:row][column.is_number[:row]]
        tolerance = 0.51 * 10.0 ** -len(f"{value:.12g}".partition(".")[2])
        if len(preceding) < min_row_count:
            return False
        statistics = [f for f in statistics if abs(f(preceding) - value) <= tolerance]
        compared_count += 1
        if not statistics:
            return False
    return compared_count >= 2


def _find_summary_rows(table: Table, targets: list[str]) -> BoolArray:
    label, *features = [column for name, column in table.columns.items() if name not in targets]
    has_target = np.any([~table.columns[name].is_empty for name in targets], axis=0)
    if is_numbered := match_regex(label.sample.cells, r"\d").mean() > 0.6:
        atypical_label = ~match_regex(label.cells, r"\d")
    else:
        atypical_label = label.is_empty | ~label.cells.to_pandas().duplicated(keep=False).to_numpy()
    # A row without features is an experiment only if it has a typical id and a target, as a control may.
    featureless = np.all([column.is_empty for column in features] or [label.is_empty], axis=0)
    is_summary = featureless & (atypical_label | ~has_target) & any(c.is_empty.mean() < 0.5 for c in features)
    if (all_missing := np.all([column.is_missing for column in features], axis=0)).any():
        is_summary |= all_missing & label.is_missing
    if is_numbered:
        is_summary[atypical_label] |= match_regex(label.cells.filter(atypical_label), _SUMMARY_LABEL)

    # The footer starts at the first summary row below which every row is atypical.
    lacks_text = np.all([c.is_empty for c in features if not c.sample.is_mostly_numeric], axis=0)
    atypical, end = featureless | (atypical_label & (is_numbered | lacks_text)), len(featureless)
    footer = [row for row in range(max(end - MAX_FOOTER_ROWS, 2), end) if atypical[row:].all()]
    pattern = _SUMMARY_LABEL if is_numbered else _SUMMARY_WORD + "$"
    for row in footer or [end - 1]:
        texts = pa.array([column.cells[row].as_py() for column in (label, *features)])
        has_keyword = atypical[row] and match_regex(texts, pattern).any()
        sum_only = not (atypical[row] and has_target[row])
        if is_summary[row] or has_keyword or _is_statistic(table, row, sum_only):
            is_summary[row:] |= is_numbered | featureless[row:]
            is_summary[row] = True
    return is_summary


def drop_total_row(table: Table, label_column: str) -> Table:
    """Drop a last row that is labelled as a total or not at all, if its numbers are the columns' sums."""
    row, labels = len(table.row_numbers) - 1, table.cells[label_column]
    if not match_regex(labels[row:], f"^$|{_SUMMARY_LABEL}").any() or not _is_statistic(table, row, True, 2):
        return table
    note = f"Row {table.row_numbers[row]} is left out, as the total of the rows above."
    return table.filter_rows(np.arange(row + 1) < row, note)


def drop_summary_rows(table: Table, targets: list[str]) -> Table:
    """Drop the units, summary and comment rows, and list them in the table's notes."""
    if len(table.row_numbers) < 3 or len(table.cells) == len(targets):
        return table
    table = _drop_range_rows(_extract_units_row(table), targets)
    is_summary = _find_summary_rows(table, targets)
    note = f"Rows left out, as summaries or remarks: {format_list(table.row_numbers[is_summary])}."
    return table.filter_rows(~is_summary, note)
