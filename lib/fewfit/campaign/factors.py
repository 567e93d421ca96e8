"""Parsing of factor sheets, which have one row per factor."""

import math
import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import pint

from fewfit.tables.exceptions import Unsettled
from fewfit.tables.layout import read_table
from fewfit.tables.schema import FactorType
from fewfit.tables.summary_rows import drop_total_row
from fewfit.tables.table import Column, Table

FACTOR_COLUMNS = ("factor", "low", "high", "step", "levels")
MAX_LEVELS = 1_000_000  # per factor

_AMOUNT = r"(?i:0|none)|-?(?!0\d)[\d.,]*\d ?(?![a-f]$)[^\d\s.,:+-][^\d.,:]{0,11}[123]?"

type Factors = dict[str, np.ndarray]  # float or text levels, by factor name


class FactorSheetError(ValueError):
    """A factor sheet was passed where a table of experiments is required."""


def is_factor_sheet(table: Table) -> bool:
    has_factor, has_low, has_high, _, has_levels = map(table.match_name, FACTOR_COLUMNS)
    return bool(has_factor and (has_levels or (has_low and has_high)))


def get_factor_rows(table: Table) -> list[tuple[str, ...]]:
    """Return each row's cells in the order of FACTOR_COLUMNS, with "" for absent columns."""
    empty, headers = [""] * len(table.row_numbers), map(table.match_name, FACTOR_COLUMNS)
    columns = [table.cells[header].to_pylist() if header else empty for header in headers]
    return list(zip(*columns, strict=True))


def _parse_quantity(row: Table, name: str, text: str) -> tuple[float, str]:
    """Return the number, or NaN, and the unit of `text` in the notation of `row`. "5%" gives 5 and "%"."""
    column = Column(row, name, pa.array([text], pa.string()))
    number = float(column.numbers[0]) if column.is_uncensored[0] else np.nan
    return round(number * 100, 13) if column.unit == "%" else number, "h:min" if ":" in text else column.unit


def _convert_unit(number: float, unit: str, target_unit: str, is_difference: bool = False) -> float:
    if unit == target_unit or not unit:
        return number
    try:
        quantity = pint.Quantity(np.array([number, 0.0]), unit.removesuffix(":min"))
        value, origin = quantity.to(target_unit.removesuffix(":min")).magnitude
    except Exception as error:  # pint's parser raises many types
        raise ValueError(f"{number:g} {unit} cannot be converted to {target_unit}; use one unit") from error
    return float(f"{value - origin * is_difference:.12g}")


def _expand_range(low: float, high: float, step: float, is_log: bool) -> np.ndarray:
    if high < low:
        raise ValueError(f"low must be <= high; got {low:g} and {high:g}")
    if is_log and (low <= 0 or step <= 1):
        raise ValueError(f"log steps require low > 0 and a multiplier > 1; got {low:g} and {step:g}")
    if step <= 0:
        raise ValueError(f"step must be > 0; got {step:g}")
    step_count = math.log(high / low, step) if is_log else (high - low) / step
    if step_count >= MAX_LEVELS:
        raise ValueError(f"the range has {step_count:,.0f} steps; the limit is {MAX_LEVELS:,}")
    start, stride = Decimal(repr(low)), Decimal(repr(step))  # so that 0.1 + 0.2 is 0.3
    indices = range(math.floor(step_count + 1e-9) + 1)
    return np.array([float(f"{low * step**k:.6g}" if is_log else start + k * stride) for k in indices])


def _parse_levels(row: Table, levels: str) -> tuple[np.ndarray, bool]:
    """Return the levels, and whether they are numeric. Amounts with a unit stay text, in the first's unit."""
    texts = list(dict.fromkeys(level.strip() for level in levels.split("|") if level.strip()))
    if all(re.fullmatch(r"-?(?!0\d)[\d.,]*\d([eE][+-]?\d+)?", text) for text in texts):
        column = Column(
            replace(row, row_numbers=row.row_numbers.repeat(len(texts))),
            "levels",
            pa.array(texts, pa.string()),
        )
        if np.isnan(column.numbers).any() or not texts:
            raise ValueError(f"separate the levels {levels!r} with |")
        return pd.unique(column.numbers), True
    if len(texts) == 1 and re.search(";|, ", levels) and "|" not in levels:
        raise ValueError(f"separate the levels {levels!r} with |, or end a single level with it")
    if not all(re.fullmatch(_AMOUNT, text) for text in texts):
        return np.array(texts, object), False
    amounts = {
        text: _parse_quantity(row, "levels", text) for text in texts if text.lower() not in ("0", "none")
    }
    unit = next((unit for _, unit in amounts.values()), "")
    try:
        converted = {
            text: f"{_convert_unit(number, typed_unit, unit):.12g} {unit}"
            for text, (number, typed_unit) in amounts.items()
            if typed_unit != unit
        }
    except ValueError:  # names such as 1a and 2b
        return np.array(texts, object), False
    return pd.unique(np.array([converted.get(text, text) for text in texts], object)), bool(unit)


def _parse_range(row: Table, low: str, high: str, step: str, default_unit: str) -> tuple[np.ndarray, str]:
    """Return the levels and their unit: `default_unit`, or else that of `low` or `high`."""
    if not (low and high and (step or low == high)):
        raise ValueError("give low, high and step, or levels separated by |")
    cells = {"low": low, "high": high, "step": step.lstrip("xX×* ") or "1"}
    quantities = {name: _parse_quantity(row, name, text) for name, text in cells.items()}
    for text, (number, _) in zip((low, high, step), quantities.values(), strict=True):
        if np.isnan(number):
            raise ValueError(f"{text!r} is not a number (a log step is like x10)")
    is_log = bool(step) and cells["step"] != step
    if is_log and quantities["step"][1]:
        raise ValueError(f"a log step is a multiplier without a unit, like x10; got {step!r}")
    multiplier = quantities.pop("step")[0] if is_log or not step else None
    units = [unit for _, unit in quantities.values() if unit]
    unit = default_unit or quantities["low"][1] or quantities["high"][1]
    has_bare_number = any(number and not typed_unit for number, typed_unit in quantities.values())
    if not default_unit and has_bare_number and set(units) - {unit}:
        raise ValueError(f"write a unit in each of low, high and step; got {low!r}, {high!r} and {step!r}")
    if len(set(units)) == 1 and not has_bare_number:
        try:
            _convert_unit(1.0, units[0], unit)
        except ValueError:  # the brackets of a name such as "load (Pd)" hold no unit
            unit = units[0]
    values = {name: _convert_unit(*pair, unit, name == "step") for name, pair in quantities.items()}
    levels = _expand_range(values["low"], values["high"], values.get("step", multiplier or 0), is_log)
    return levels, unit.removesuffix(":min")


def read_factors(
    source: str | Path | pd.DataFrame, decimal: str | None = None
) -> tuple[Factors, dict[str, FactorType], Table]:
    """Return the factors' levels, their types, and the table from which they were parsed."""
    if isinstance(source, pd.DataFrame):
        texts = source.astype(object).where(source.notna(), "")
        cells = {str(name): pa.array([str(x).strip() for x in texts[name]], pa.string()) for name in texts}
        table = Table(cells, np.arange(len(source)) + 1)
    else:
        table = read_table(Path(source).expanduser(), "factor")
    if not is_factor_sheet(table) or not len(table.row_numbers):
        raise ValueError(f"A factor sheet requires one row per factor, with the columns {FACTOR_COLUMNS}.")
    if len(marks := replace(table, decimal=decimal).decimal_marks) == 1:
        table = replace(table, decimal=min(marks))
    table = drop_total_row(table, table.resolve_name("factor"))
    number_formats = dict.fromkeys(table.number_formats, "")
    unit_column = table.match_name("unit") or table.match_name("units")
    factors: Factors = {}
    types: dict[str, FactorType] = {}
    for index, (name, low, high, step, levels) in enumerate(get_factor_rows(table)):
        number = table.row_numbers[index]
        if not name or name.casefold() in map(str.casefold, factors):
            raise ValueError(f"Row {number}: factor names must be non-empty and unique; got {name!r}.")
        row = replace(table, row_numbers=np.array([number]), number_formats=number_formats)
        unit = table.cells[unit_column][index].as_py().strip("-") if unit_column else ""
        try:
            if levels and (low or high or step):
                raise ValueError("give either levels or a range, not both")
            if levels:
                factors[name], is_numeric = _parse_levels(row, levels)
                types[name] = FactorType(unit, None if is_numeric else factors[name].tolist())
            else:
                in_name = "".join(re.findall(r"[(\[]([^()]+)[)\]]$", name))
                factors[name], unit = _parse_range(row, low, high, step, unit or in_name)
                types[name] = FactorType("" if unit == in_name else unit)
        except Unsettled:
            raise
        except ValueError as error:
            raise ValueError(f"Row {number}, factor {name!r}: {error}.") from error
    return factors, types, table
