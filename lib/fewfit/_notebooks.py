"""Conventions shared by the notebooks and `fewfit reproduce`."""

from collections.abc import Iterable
from typing import Any

MISSING_DATASETS_KEY = "fewfit_missing"  # output metadata key that lists unavailable data sets


def as_list(value: object, kind: type = str) -> list[Any]:
    """Parse a list parameter, which papermill passes as a string or a single number.

    Parameters
    ----------
    value : iterable, str, number or None
        A string is split at commas, and may be enclosed in brackets.
    kind : type, default=str
        Converts the items of a string or number.

    Examples
    --------
    >>> as_list("yacht, concrete"), as_list("[4, 7.5]", float), as_list(251)
    (['yacht', 'concrete'], [4.0, 7.5], ['251'])
    """
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    text = "" if value is None else str(value).strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    items = [item.strip().strip("'\"") for item in text.split(",")]
    return [kind(item) for item in items if item]
