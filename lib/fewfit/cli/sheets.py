"""`fewfit suggest`, `fewfit record`, `fewfit predict` and `fewfit report`."""

import argparse
from collections.abc import Callable
from pathlib import Path

lazy import pandas as pd

from fewfit.cli.options import add_table_options, open_campaign, parse_goals, print_output
lazy from fewfit.campaign import Campaign, Unsettled
lazy from fewfit.campaign.output import validate_output_path
lazy from fewfit.campaign.run_sheet import find_filled_columns
lazy from fewfit.campaign.summary import describe_counts

DESCRIPTION = (
    "In a result column, a number or a limit such as <1 is measured, an empty cell is not, "
    "and failed and pending mean just that."
)


def add_commands(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    def add_command(name: str, run: Callable[[argparse.Namespace], None], text: str) -> Callable[..., object]:
        parser = commands.add_parser(name, help=text, description=DESCRIPTION)
        add_table_options(parser)
        parser.set_defaults(run=run)
        return parser.add_argument

    def add_output_options(add: Callable[..., object], text: str) -> None:
        add("--out", type=Path, metavar="FILE", help=text)
        add("--existing", choices=["backup"], help="if FILE holds typed cells, keep it under a new name")

    add = add_command("suggest", _run_suggest, "print the rows of a table to measure next")
    add("-n", type=int, default=8, help="how many rows (default: 8)")
    add_output_options(add, "write a run sheet, .csv or .xlsx, instead of printing")
    add("--again", nargs="+", action="extend", default=[], metavar="ID", help="add these rows, as replicates")
    add("--shared", nargs="+", action="extend", default=[], metavar="COLUMN", help="equal in the whole batch")
    add("--hold", action="store_true", help="save the rows as pending, so that they are not offered again")
    add("--dismiss", action="store_true", help="first give up the rows that were saved as pending")
    add("--seed", type=int, default=0, help="default: 0")
    add("--strategy", default="auto", metavar="NAME", help="default: auto")
    add = add_command("record", _run_record, "save the results of a filled run sheet")
    add("run_sheet", type=Path, metavar="RUN_SHEET", help="the id and the result columns, filled in")
    add("--repeats", choices=["replicate", "replace"], help="what to do where a row has a result already")
    add("--conditions", choices=["run_sheet", "table"], help="whose conditions count if many of them differ")
    add = add_command("predict", _run_predict, "print every row's prediction and 90%% interval")
    add_output_options(add, "write a .csv or .xlsx file instead of printing")
    add = add_command(
        "report", _run_report, "write a page on what is best, what matters and whether to go on"
    )
    add("--out", type=Path, metavar="FILE", help="an .html file (default: TABLE.report.html)")


def _open_for_export(options: argparse.Namespace) -> Campaign:
    campaign = open_campaign(options)
    if options.out:
        validate_output_path(campaign.storage, options.out, options.existing)
    return campaign


def _export_table(campaign: Campaign, table: pd.DataFrame, options: argparse.Namespace) -> list[str]:
    backup_path = campaign.export(table, options.out, options.existing)
    return [f"The earlier file is kept as {backup_path}."] if backup_path else []


def _run_suggest(options: argparse.Namespace) -> None:
    if options.n < (0 if options.again else 1):
        raise ValueError(f"-n must be at least 1; got {options.n}.")
    campaign = _open_for_export(options)
    if options.dismiss:
        campaign.dismiss()
    table = campaign.suggest(options.n, options.shared)
    if options.again:
        table = campaign.predict_rows(list(dict.fromkeys([*table.iloc[:, 0], *options.again])))
    lines = campaign.describe_progress() + (["No row is left to measure."] if table.empty else [])
    if options.out:
        lines += _export_table(campaign, campaign.run_sheet(table), options)
    if options.hold:
        campaign.hold(table.iloc[:, 0])
        lines.append(f"These {len(table)} rows are now pending.")
    print_output(campaign.describe_columns() + lines, options.out, table)


def _open_for_run_sheet(options: argparse.Namespace) -> Campaign:
    """Without target options, the targets are the saved ones and the run sheet's other filled columns."""
    if options.target or parse_goals(options):
        return open_campaign(options)
    try:
        campaign = open_campaign(options)
        targets, features = campaign.config.targets, list(campaign.features.descriptions)
        options.id, options.sheet = campaign.sheet.id_column, campaign.sheet.table.sheet
    except Unsettled as error:
        if error.choice not in ("target", "sheet"):
            raise
        targets, features = [], []
    filled = find_filled_columns(options.table, options.run_sheet, options.id, options.sheet, not targets)
    inferred = [name for name in filled if name not in targets + features]
    if inferred or not targets:
        options.target = [[name] for name in targets + inferred]
        campaign = open_campaign(options)
        campaign.storage.saves_options = False  # the user has not chosen these targets
    return campaign


def _run_record(options: argparse.Namespace) -> None:
    campaign = _open_for_run_sheet(options)
    changes = campaign.record_sheet(options.run_sheet, options.repeats, options.conditions)
    keys = [key for key in changes if key in campaign.storage.records]
    replicate_count = sum(key.replicate > 1 for key in keys)
    message = (
        f"Recorded {len(keys)} new entries for {', '.join(campaign.config.targets)}"
        + (f", {replicate_count} of them replicates," if replicate_count else "")
        + f" in {campaign.storage.labels.path.name}."
    )
    if not keys and options.repeats != "replicate":
        message += " To add an equal value as a replicate, use --repeats replicate."
    print_output([message, *describe_counts(campaign.storage)], None)


def _run_predict(options: argparse.Namespace) -> None:
    campaign = _open_for_export(options)
    table = campaign.predictions()
    lines = campaign.describe_progress() + (_export_table(campaign, table, options) if options.out else [])
    print_output(campaign.describe_columns() + lines, options.out, table)


def _run_report(options: argparse.Namespace) -> None:
    campaign = open_campaign(options)
    path = options.out or campaign.path.with_name(f"{campaign.path.name}.report.html")
    conclusions = campaign.report(path)
    print_output(campaign.describe_columns() + describe_counts(campaign.storage) + conclusions, path)
