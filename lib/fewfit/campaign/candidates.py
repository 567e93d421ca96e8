"""Generation of a candidate pool from factor levels, by full factorial enumeration or Sobol sampling."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
lazy from scipy.stats.qmc import Sobol

from fewfit._arrays import BoolArray, FloatArray
from fewfit._validation import make_unknown_value_error, validate_integer
from fewfit.campaign.factors import Factors, read_factors
from fewfit.campaign.rules import evaluate_rule
from fewfit.preprocessing import validate_table_size
from fewfit.tables.export import validate_output_format, write_table
from fewfit.tables.schema import write_schema

MAX_ROWS = 20_000
MAX_COMBINATIONS = 2_000_000  # enumerated or sampled before exclusion rules are applied
MAX_MIXTURE_UNITS = 20_000  # a mixture's total divided by the greatest common divisor of its levels
BLOCK_SIZE = 2**16
_RULE_ERRORS = (TypeError, ValueError, KeyError, AttributeError, RecursionError, OverflowError)

type Rule = str | Callable[[pd.DataFrame], pd.Series]


def generate_ids(count: int) -> list[str]:
    """Return zero-padded ids, with a prefix so that spreadsheets keep them as text."""
    width = max(3, len(str(count)))
    return [f"R{number:0{width}}" for number in range(1, count + 1)]


class _FactorAxis:
    def __init__(self, name: str, levels: np.ndarray) -> None:
        self.name, self.levels, self.size = name, levels, len(levels)

    def get_levels(self, ranks: FloatArray) -> Factors:
        return {self.name: self.levels[ranks.astype(int)]}


class _MixtureAxis:
    """Factors that sum to `total`, as one grid axis. Compositions are unranked without enumerating them."""

    def __init__(self, factors: Factors, total: float) -> None:
        names, levels = ", ".join(factors), list(factors.values())
        if len(levels) < 2 or any(x.dtype == object or x.min() < 0 for x in levels) or total <= 0:
            raise ValueError(f"The mixture of {names} requires 2 or more non-negative amounts and total > 0.")
        amounts = [Fraction(str(x)) for x in (total, *np.concatenate(levels))]
        denominator = math.lcm(*(amount.denominator for amount in amounts))
        unit = Fraction(math.gcd(*(amount.numerator for amount in amounts)), denominator)
        self.factors, self.total = factors, int(amounts[0] / unit)
        if self.total > MAX_MIXTURE_UNITS:
            raise ValueError(f"Levels of {names} must be multiples of a step >= total/{MAX_MIXTURE_UNITS:,}.")
        self.units = [np.rint(x / float(unit)).astype(int) for x in levels]
        # counts[j][t] is the number of compositions of t units from factors j, j + 1, ...
        self.counts = [np.r_[1.0, np.zeros(self.total)]]
        for units in reversed(self.units):
            histogram = np.bincount(units[units <= self.total], minlength=1)
            self.counts.insert(0, np.convolve(self.counts[0], histogram)[: self.total + 1])
        self.size = int(self.counts[0][-1])
        if not self.size:
            raise ValueError(f"No levels of {names} add up to {total:g}.")

    def get_levels(self, ranks: FloatArray) -> Factors:
        """Return the compositions at `ranks`. Each factor's levels partition the remaining ranks."""
        ranks, remaining, columns = ranks.copy(), np.full(len(ranks), self.total), {}
        for name, units, counts in zip(self.factors, self.units, self.counts[1:], strict=True):
            indices = np.empty(len(ranks), int)
            for amount, rows in pd.Series(remaining).groupby(remaining).indices.items():
                sizes = np.where(units <= amount, counts[np.maximum(amount - units, 0)], 0)
                stops = np.cumsum(sizes)
                level = np.minimum(np.searchsorted(stops, ranks[rows], "right"), np.flatnonzero(sizes)[-1])
                indices[rows], ranks[rows] = level, np.maximum(ranks[rows] - (stops - sizes)[level], 0)
            columns[name], remaining = self.factors[name][indices], remaining - units[indices]
        return columns


type _Axis = _FactorAxis | _MixtureAxis


def _build_axes(factors: Factors, mixtures: Sequence[tuple[Sequence[str], float]]) -> list[_Axis]:
    free, axes = dict(factors), []
    for names, total in mixtures:
        for name in set(names) - set(free):
            raise make_unknown_value_error("factor for this mixture", name, free)
        axes.append(_MixtureAxis({name: free.pop(name) for name in dict.fromkeys(names)}, float(total)))
    return [*(_FactorAxis(name, levels) for name, levels in free.items()), *axes]


def _enumerate_ranks(sizes: list[int]) -> Iterator[FloatArray]:
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    for start in range(0, math.prod(sizes), BLOCK_SIZE):
        flat_indices = np.arange(start, min(start + BLOCK_SIZE, math.prod(sizes)))
        yield (flat_indices[:, None] // strides % sizes).astype(float)


def _sample_ranks(sizes: list[int], seed: int) -> Iterator[FloatArray]:
    """Yield blocks of a Sobol sequence, every prefix of which covers the grid evenly."""
    sequence = Sobol(len(sizes), bits=52, seed=seed)
    for _ in range(MAX_COMBINATIONS // BLOCK_SIZE):
        yield np.floor(sequence.random(BLOCK_SIZE) * np.array(sizes, float))


def _apply_rule(rule: Rule, table: pd.DataFrame, levels: Factors) -> BoolArray:
    try:
        mask = np.asarray(rule(table) if callable(rule) else evaluate_rule(rule, table, levels))
    except _RULE_ERRORS as error:
        raise ValueError(
            f"The rule {rule!r} cannot be applied. {error} "
            "Example: `bath temp` > 80 and solvent == 'THF', with backticks around a name with spaces."
        ) from error
    if mask.dtype != bool or mask.shape != (len(table),):
        raise ValueError(f"The rule {rule!r} must be true or false for each row. To compare, write ==.")
    return mask


def _collect_rows(
    axes: list[_Axis], blocks: Iterator[FloatArray], rules: list[Rule], levels: Factors, min_rows: int
) -> tuple[pd.DataFrame, FloatArray]:
    """Return unique allowed rows, stopping after `min_rows`, and the fraction that each rule excluded."""
    tables, excluded_counts, row_count = [], np.zeros(len(rules)), 0
    for ranks in blocks:
        columns = [axis.get_levels(ranks[:, index]) for index, axis in enumerate(axes)]
        table = pd.DataFrame({name: values for part in columns for name, values in part.items()})
        masks = np.array([_apply_rule(rule, table, levels) for rule in rules], bool).reshape(-1, len(table))
        excluded_counts, row_count = excluded_counts + masks.sum(axis=1), row_count + len(table)
        tables.append(table[~masks.any(axis=0)])
        if sum(map(len, tables)) >= min_rows:  # deduplication is slow, so it is deferred until here
            tables = [pd.concat(tables).drop_duplicates()]
            if len(tables[0]) >= min_rows:
                return tables[0], excluded_counts / row_count
    return pd.concat(tables).drop_duplicates(), excluded_counts / row_count


def _describe_levels(levels: np.ndarray) -> str:
    displayed = levels if len(levels) <= 7 else [*levels[:3], "...", levels[-1]]
    texts = " | ".join(str(level).removesuffix(".0") for level in displayed)
    return f"{len(levels):,} level{'s' * (len(levels) > 1)} ({texts})"


def design(
    factors: str | Path | pd.DataFrame,
    results: Sequence[str] = (),
    *,
    mixtures: Sequence[tuple[Sequence[str], float]] = (),
    exclude: Rule | Sequence[Rule] = (),
    max_rows: int = MAX_ROWS,
    seed: int = 0,
    decimal: str | None = None,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Generate every combination of the factors' levels, or a Sobol sample if there are over `max_rows`.

    Parameters
    ----------
    factors : str, Path or DataFrame
        One row per factor, with the column `factor` and either `low`, `high` and `step`, or `levels`
        separated by "|". A step such as "x10" is multiplicative.
    results : sequence of str
        Names of empty target columns to append.
    mixtures : sequence of (names, total)
        Groups of factors whose amounts must sum to `total`.
    exclude : str, callable or a sequence of them
        Rules for combinations to exclude: conditions on the factors, such as "a + b > 0.3", which are
        evaluated in decimal arithmetic, or functions from table to mask.
    max_rows : int, default=20,000
        Maximum number of rows to return.
    seed : int, default=0
        Seed of the Sobol sequence.
    decimal : {"point", "comma"}, optional
        Decimal mark of `factors`. Required only if it cannot be inferred.
    out : str or Path, optional
        A .csv or .xlsx file to create. It must not exist. The factors' types and units are saved beside
        it, in `NAME.schema.json`.

    Returns
    -------
    DataFrame
        An id column, the factors and the targets. `attrs["notes"]` describes the levels, rules and sampling.

    Examples
    --------
    >>> factors = pd.DataFrame({"factor": ["temp", "solvent"], "levels": ["20|40|60", "THF|water"]})
    >>> design(factors, ["yield"], exclude="temp > 50 and solvent == 'THF'").tail(2)
         id  temp solvent  yield
    3  R004  40.0   water    NaN
    4  R005  60.0   water    NaN
    """
    if path := Path(out).expanduser() if out else None:
        validate_output_format(path)
        if path.exists():
            raise ValueError(f"{path.name} exists and may hold results, so it is not overwritten.")
    levels, types, source = read_factors(factors, decimal)
    names, targets = list(levels), [results] if isinstance(results, str) else list(results)
    id_column = "row id" if "id" in map(str.casefold, names) else "id"
    header = pd.Index([name.casefold() for name in (id_column, *names, *targets)])
    if not header.is_unique:
        raise ValueError(f"Two columns would be called {header[header.duplicated()][0]!r}.")
    axes = _build_axes(levels, mixtures)
    rules = [exclude] if isinstance(exclude, str) or callable(exclude) else [*exclude]
    sizes = [axis.size for axis in axes]
    total = math.prod(sizes)
    validate_table_size(min(total, validate_integer("max_rows", max_rows, 1)), len(header))

    is_sampled = total > max(max_rows, MAX_COMBINATIONS if rules else 0)
    if not is_sampled:
        table, fractions = _collect_rows(axes, _enumerate_ranks(sizes), rules, levels, max_rows + 1)
    if is_sampled := is_sampled or len(table) > max_rows:
        table, fractions = _collect_rows(axes, _sample_ranks(sizes, seed), rules, levels, max_rows)
        table = table[:max_rows].sort_values(names)
    if table.empty and is_sampled:
        raise ValueError(
            f"Sampling found no allowed row in about {MAX_COMBINATIONS:,} draws, though some may exist. "
            "Use fewer factors or levels, a mixture, or your own table of the allowed rows."
        )
    if table.empty:
        raise ValueError("The rules exclude every combination.")
    table = table.reset_index(drop=True).reindex(columns=[*names, *targets])
    table.insert(0, id_column, generate_ids(len(table)))

    notes = [*source.notes]
    for name, values in levels.items():
        notes.append(f"{name}: {_describe_levels(values)}{types[name].unit and ' in '}{types[name].unit}.")
    for rule, fraction in zip(rules, fractions, strict=True):
        effect = f"{100 * fraction:.3g}% of the combinations." if fraction else "nothing. Check its spelling."
        notes.append(f"The rule {getattr(rule, '__name__', rule)!r} excludes {effect}")
    if is_sampled:
        size = f"{total:,}" if total < 10**15 else f"about 10^{len(str(total)) - 1}"
        coverage = (
            f"There are {size} combinations, too many to list: these {len(table):,} rows are an even sample."
        )
    else:
        coverage = f"{len(table):,} rows: every {'allowed ' * bool(rules)}combination."
    table.attrs["notes"] = [*notes, coverage]
    if path:
        write_schema(path, types)
        write_table(table, path, source if source.delimiter in (",", ";") else None)
    return table
