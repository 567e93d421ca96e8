"""The `fewfit` command. Its modules import heavy libraries only once a subcommand runs."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence

from fewfit.cli import design, reproduce, sheets
lazy from fewfit.campaign.factors import FactorSheetError
lazy from fewfit.tables.exceptions import Unsettled


def _format_error(error: Exception) -> str:
    """Format an error's message, with the command-line flags that resolve it."""
    if isinstance(error, FactorSheetError):
        return f"{error} Run: fewfit design FACTORS --out candidates.xlsx --target COLUMN"
    if not isinstance(error, Unsettled):
        return str(error)
    flag = "--" + error.choice.replace("_", "-")
    if error.choice == "target":
        return f"{error.cause} Name one with --target, --maximize, --minimize or --classify."
    alternatives = " or ".join(f"{flag} {_escape_argument(option)}" for option in error.options[:12])
    return f"{error.cause} Resolve it with {alternatives or flag + ' COLUMN'}."


def _escape_argument(text: str) -> str:
    """Quote with double quotes, which Windows also accepts, unless a POSIX shell would expand `text`."""
    return text if text.isalnum() else shlex.quote(text) if set(text) & set('"$`\\!') else f'"{text}"'


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    parser = argparse.ArgumentParser(prog="fewfit", description="Learn from few labels and few samples.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    design.add_commands(commands)
    sheets.add_commands(commands)
    reproduce.add_commands(commands)
    arguments = sys.argv[1:] if arguments is None else arguments
    # argparse reads -1e-3 and -5% as values, but -inf as an option unless a space precedes it.
    options = parser.parse_args([" -inf" if text == "-inf" else text for text in arguments])
    try:
        options.run(options)
    except BrokenPipeError:  # the reading process, such as `head`, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError) as error:
        print(f"fewfit: {_format_error(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fewfit: interrupted.", file=sys.stderr)
        return 130
    return 0
