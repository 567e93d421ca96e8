"""The spellings of class labels: which are one class, and which may be misspelt."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import combinations

from fewfit.tables.exceptions import Unsettled
from fewfit.tables.table import is_case_insensitive

MAX_CLASSES = 100
_SHORT_WORDS = {"y": "yes", "n": "no", "no": "no", "ok": "ok"}
_QUALIFIER = r"\d+|(?<![a-z])[a-z]{1,2}(?![a-z])"  # as in "type 2" and "form II"


def normalize_class(text: str) -> str:
    """Return a key that is equal for Pass and pass, and for 1 and 1.0, but differs for Aa and AA."""
    text = re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", " ".join(unicodedata.normalize("NFKC", text).split()))
    return _SHORT_WORDS.get(text.lower()) or (text.casefold() if is_case_insensitive(text) else text)


def _are_similar(*texts: str) -> bool:
    """Return whether two labels differ only in case, in the suffix "ed", or in one letter of a word."""
    a, b = (text.casefold().removesuffix("ed") for text in texts)
    if max(len(a), len(b)) < 4 or re.findall(_QUALIFIER, a) != re.findall(_QUALIFIER, b):
        return a == b
    match_count = sum(block.size for block in SequenceMatcher(None, a, b).get_matching_blocks())
    return match_count >= max(len(a), len(b)) - 1


def resolve_classes(column: str, labels: Iterable[str], declared: Sequence[str]) -> dict[str, str]:
    """Return each class's declared or most frequent spelling, by its `normalize_class` key."""
    spellings = [*declared, *(label for label, _ in Counter(sorted(labels)).most_common())]
    classes = {normalize_class(label): label for label in reversed(spellings)}
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"Column {column!r} has {len(classes):,} classes; the limit is {MAX_CLASSES}.")
    for a, b in combinations(sorted(classes.values()), 2):
        if not (a in declared and b in declared) and _are_similar(a, b):
            cause = f"In column {column!r}, {a!r} and {b!r} may be one class. Correct the misspelt one, "
            raise Unsettled(f"{cause}or list both as classes.", "classify", [f"{column}={a}|{b}"])
    return classes
