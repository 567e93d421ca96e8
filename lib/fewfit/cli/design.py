"""`fewfit design`."""

import argparse
from functools import partial
from pathlib import Path

from fewfit.cli.options import print_output
lazy from fewfit.campaign import design


def add_commands(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "design",
        help="make a table of candidates from the ranges of its factors",
        description="FACTORS has a row a factor, with the columns factor, low, high, step and levels. "
        "Levels are separated by |, and a step such as x10 multiplies.",
    )
    parser.set_defaults(run=_run_design)
    add = parser.add_argument
    add("factors", type=Path, metavar="FACTORS", help="a CSV or Excel file")
    add("--out", type=Path, metavar="FILE", help="write a new .csv or .xlsx file instead of printing")
    add_list = partial(add, action="append", default=[])
    add_list("--target", nargs="+", action="extend", metavar="COLUMN", help="empty result columns to add")
    add_list("--mixture", nargs=2, metavar=("A,B,C", "TOTAL"), help="factors that must add up to a total")
    add_list("--exclude", metavar="RULE", help="such as \"temp > 80 and base == 'KOH'\"")
    add("--max-rows", type=int, default=20_000, metavar="N", help="sample a larger grid (default: 20000)")
    add("--seed", type=int, default=0, help="for that sample (default: 0)")
    add("--decimal", choices=["point", "comma"], help="the decimal mark, if 1,234 could mean two things")


def _run_design(options: argparse.Namespace) -> None:
    try:
        mixtures = [([n.strip() for n in names.split(",")], float(total)) for names, total in options.mixture]
    except ValueError as error:
        raise ValueError("--mixture takes factors and a number, such as: --mixture a,b,c 100") from error
    table = design(
        options.factors,
        options.target,
        mixtures=mixtures,
        exclude=options.exclude,
        max_rows=options.max_rows,
        seed=options.seed,
        decimal=options.decimal,
        out=options.out,
    )
    print_output(table.attrs["notes"], options.out, table)
