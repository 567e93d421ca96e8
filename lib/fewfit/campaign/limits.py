"""The numbers in a target's goal and bounds. They are saved as typed, and parsed once its unit is known."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fewfit.tables.entries import Entry, format_value, parse_entry
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.table import Column


def is_plausible_fraction(value: float, column: Column) -> bool:
    """Return whether a bare `value` can be a fraction beside the percentages of `column`."""
    return abs(value) <= 2 * np.abs(column.numbers[column.is_number]).max(initial=0.5)


def _map_limits(function: Callable[[Any], Any], option: Any) -> Any:
    """Apply `function` to each number of a goal or a pair of bounds."""
    if isinstance(option, list | tuple):
        return tuple(_map_limits(function, item) for item in option)
    return option if option is None or option in ("max", "min") else function(option)


class LimitParser:
    """Parses the `options` of one target, whose observations are in `unit`, or None if it has none yet."""

    def __init__(self, column: Column, unit: str | None, options: Iterable[Any]) -> None:
        self.column = column
        self.limits: list[Any] = []
        _map_limits(self.limits.append, list(options))
        entries = [self._parse_text(limit, None) for limit in self.limits if isinstance(limit, str)]
        self.unit = next((entry.unit for entry in entries if entry.unit), None) if unit is None else unit
        numbers = [float(limit) for limit in self.limits if not isinstance(limit, str)]
        numbers = [number for number in numbers if np.isfinite(number)]
        self.has_numbers = any(numbers) or any(entry.value for entry in entries)
        bare_values = [entry.value or 0 for entry in entries if not entry.unit]
        # A limit of 2 or 100 is not a fraction, so beside percentages it is 2% or 100%.
        self.exceeds_one = any(abs(value) > 1 for value in bare_values + numbers * (self.unit != "%"))

    def _parse_text(self, text: str, unit: str | None) -> Entry:
        try:
            entry = parse_entry(self.column, 0, text, unit)
        except ValueError:
            entry = None
        if entry is None or entry.value is None or entry.censoring:
            hint = "" if unit is None else f", whose results are {f'in {unit}' if unit else 'bare numbers'}"
            cause = f"{text!r} is not a number for column {self.column.name!r}{hint}."
            if entry or self.column.is_number.any():
                raise ValueError(cause)
            raise Unsettled(f"{cause} Is it a class?", "classify", [self.column.name])
        return entry

    def _add_unit(self, limit: Any) -> Any:
        is_text = isinstance(limit, str)
        if (
            not is_text and self.unit is None and np.isfinite(limit)
        ):  # a saved float would later be taken for a fraction
            return re.sub(r"\.\d{3}$", r"\g<0>0", format_value(limit, "", 15))  # 1.125 may mean 1125
        if self.unit != "%" or (is_text and "%" in limit):
            return limit
        entry = self._parse_text(limit, None) if is_text else None
        if entry and (self.exceeds_one or not entry.value):
            return f"{limit}%"
        if not is_text and (np.isinf(limit) or is_plausible_fraction(limit, self.column)):
            return float(limit)
        value = entry.value or 0 if entry else limit
        raise ValueError(
            f"Column {self.column.name!r} holds percentages, so its goal or bound {limit} could be "
            f"{value:.15g}% or {format_value(value, '%', 15)}. Write it as one of those."
        )

    def _to_float(self, limit: Any) -> float | None:
        return self._parse_text(limit, self.unit).value if isinstance(limit, str) else float(limit)

    def parse(self, option: Any) -> tuple[Any, Any]:
        """Return a goal or a pair of bounds in the form to save, and with floats for its numbers."""
        saved = _map_limits(lambda x: self._add_unit(x if isinstance(x, str) else float(x)), option)
        parsed = _map_limits(self._to_float, saved)
        if isinstance(parsed, tuple):
            ends = parsed[1:] if len(parsed) == 3 else parsed  # a triple starts with its objective
            numbers = [end for end in ends if isinstance(end, float)]
            if len(ends) != 2 or not numbers or (None not in ends and not numbers[0] < numbers[-1]):
                name = self.column.name
                raise ValueError(f"A range for {name!r} must be (low, high) with low < high; got {option}.")
        return saved, parsed
