"""The options and output functions that the campaign commands share."""

import argparse
import sys
from pathlib import Path
from typing import Any

lazy import pandas as pd

lazy from fewfit.campaign import Campaign
lazy from fewfit.tables.export import to_csv_bytes

UNBOUNDED = ("none", "-", "", "inf", "-inf")
FORWARDED_OPTIONS = (
    "classify id features ignore sheet decimal dates old_labels changed_rows conflicts renamed strategy seed"
)


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `open_campaign` reads."""
    parser.add_argument(
        "table", type=Path, metavar="TABLE", help="a CSV, TSV, Excel or Parquet file; it is never changed"
    )
    parser.set_defaults(seed=0, strategy="auto")
    add = parser.add_argument_group("results (each may be repeated; none is an open end)").add_argument
    for flag, values, text in (
        ("--target", ("COLUMN",), "a result to model"),
        ("--maximize", ("COLUMN",), "a result that should be high"),
        ("--minimize", ("COLUMN",), "a result that should be low"),
        ("--match", ("COLUMN", "VALUE"), "a result that should hit a value, or be in a class"),
        (
            "--within",
            ("COLUMN", "LOW", "HIGH"),
            "a result that should lie in a range; may be an objective too",
        ),
        ("--bounds", ("COLUMN", "LOW", "HIGH"), "what a result cannot lie outside"),
    ):
        add(flag, nargs=len(values), action="append", default=[], metavar=values, help=text)
    add("--classify", action="append", metavar="COLUMN[=A|B]", help="a result that holds class labels")
    add("--source", action="append", metavar="TABLE", help="a related campaign to learn from, or none")

    add = parser.add_argument_group("reading the table").add_argument
    add("--id", metavar="COLUMN", help="the column that names the rows (default: the one that looks so)")
    for flag, text in (("--features", "use exactly these columns"), ("--ignore", "leave these columns out")):
        add(flag, nargs="+", action="extend", metavar="COLUMN", help=f"{text}: a b or a,b")
    add("--sheet", metavar="NAME", help="the worksheet of a workbook")
    add("--decimal", choices=["point", "comma"], help="the decimal mark, if 1,234 could mean two things")
    add("--dates", choices=["dmy", "mdy"], help="the order of dates, if 01/02/2024 could mean two things")

    add = parser.add_argument_group("the labels file").add_argument
    add("--remember", action="store_true", help="save these options, so that they need not be repeated")
    add("--forget", action="store_true", help="do not use the saved options")
    add("--changed-rows", choices=["keep", "separate"], help="whether changed rows keep their results")
    add("--conflicts", choices=["table", "saved"], help="which result counts where the two files differ")
    add("--renamed", action="append", metavar="OLD=NEW", help="a worksheet or column; OLD= if it was removed")
    add("--old-labels", metavar="NAME", help="the worksheet or column that an earlier labels file is about")


def _map_columns(pairs: list[tuple[str, Any]], description: str) -> dict[str, Any] | None:
    names = [name.casefold() for name, _ in pairs]
    for name, _ in pairs:
        if names.count(name.casefold()) > 1:
            raise ValueError(f"Column {name!r} has more than one {description}. Give it one.")
    return dict(pairs) or None


def _parse_bound(text: str) -> str | None:
    return None if text.strip().lower() in UNBOUNDED else text


def _parse_ranges(triples: list[list[str]]) -> list[tuple[str, Any]]:
    return [(name, tuple(map(_parse_bound, bounds))) for name, *bounds in triples]


def parse_goals(options: argparse.Namespace) -> dict[str, Any] | None:
    pairs: list[tuple[str, Any]] = [(name, "max") for (name,) in options.maximize]
    pairs += [(name, "min") for (name,) in options.minimize]
    for name, value in options.match:
        if value in ("max", "min"):
            raise ValueError(f"{value!r} is not a number for column {name!r}. Use --maximize or --minimize.")
    goals = _map_columns([*pairs, *map(tuple, options.match)], "goal") or {}
    objectives = {name.casefold(): name for name in goals}
    for name, limits in (_map_columns(_parse_ranges(options.within), "range") or {}).items():
        name = objectives.get(name.casefold(), name)
        goals[name] = (goals[name], *limits) if name in goals else limits
    return goals or None


def open_campaign(options: argparse.Namespace) -> Campaign:
    campaign = Campaign(
        options.table,
        [name for (name,) in options.target],
        goal=parse_goals(options),
        bounds=_map_columns(_parse_ranges(options.bounds), "pair of bounds"),
        sources=options.source and [path for path in options.source if path != "none"],
        remembered=not options.forget,
        **{name: getattr(options, name) for name in FORWARDED_OPTIONS.split()},
    )
    if options.remember:
        campaign.storage.save({})
    return campaign


def print_output(lines: list[str], output_path: Path | None, table: pd.DataFrame | None = None) -> None:
    """Print `lines` to stderr, and `table` to stdout unless it was written to `output_path`."""
    print(*lines, *([f"Wrote {output_path}."] if output_path else []), sep="\n", file=sys.stderr)
    if table is not None and not output_path:
        sys.stdout.flush()
        sys.stdout.buffer.write(to_csv_bytes(table))
        sys.stdout.flush()
