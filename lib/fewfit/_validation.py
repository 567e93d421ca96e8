"""Argument validation."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np

type RandomState = int | np.random.Generator | np.random.RandomState | None


def validate_integer(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer >= {minimum}; got {value!r}.")
    return int(value)


def make_unknown_value_error(kind: str, name: object, valid_names: Iterable[str]) -> ValueError:
    """Make the error for a `name` outside `valid_names`, listing close matches or else the choices."""
    choices = {choice.casefold(): choice for choice in valid_names}
    matches = [choices[match] for match in get_close_matches(str(name).casefold(), choices)]
    if matches:
        return ValueError(f"Unknown {kind} {name!r}. Did you mean {' or '.join(map(repr, matches))}?")
    choice_list = ", ".join(list(choices.values())[:30]) + (", ..." if len(choices) > 30 else "")
    return ValueError(f"Unknown {kind} {name!r}. Choose from: {choice_list}.")


def to_seed(random_state: RandomState) -> int:
    """Derive a 63-bit seed from an integer, a NumPy Generator or RandomState, or None."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8)) >> 1
    if random_state is not None:
        validate_integer("random_state", random_state, 0)
    return int(np.random.SeedSequence(random_state).generate_state(1, np.uint64)[0]) >> 1
