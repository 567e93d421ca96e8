"""Synthetic campaign sheets, and a runner for the command-line interface."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd

from fewfit.cli import main


def make_clean_sheet(n=60):
    """Return a sheet in which every cell is text."""
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame(
        {
            "id": [f"{i:03}" for i in range(1, n + 1)],
            "mass": rng.uniform(900, 2500, n).round(1),
            "ratio": rng.uniform(-1, 3, n).round(3),
            "binder": rng.choice(["Résine", "clay", "wax"], n),
            "made": (pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(0, 99, n), "D")).strftime(
                "%Y-%m-%d"
            ),
        }
    )
    sheet["yield"] = (sheet["mass"] / 100 + sheet["ratio"] ** 2).round(2)
    sheet = sheet.astype(str).astype(object)
    sheet.loc[12:, "yield"] = ""
    sheet.loc[[12, 13], "yield"] = "failed", "pending"
    sheet.loc[[5, 30], "ratio"] = sheet.loc[[31], "binder"] = ""
    return sheet


def make_small_sheet(n=24, measured=10, **columns):
    """Return ids, two features and a target with `measured` values. Values in `columns` are cycled."""
    rng = np.random.default_rng(1)
    sheet = pd.DataFrame(
        {
            "id": [f"S{i:02}" for i in range(n)],
            "temp": rng.integers(4, 18, n) * 5,
            "conc": rng.uniform(0.1, 5, n).round(2),
        }
    )
    sheet = sheet.assign(
        **{name: [cells[i % len(cells)] for i in range(n)] for name, cells in columns.items()}
    )
    if "yield" not in columns:
        sheet["yield"] = (sheet["temp"] / 2 + 6 * sheet["conc"]).round(1)
    sheet["yield"] = sheet["yield"].astype(object).where(sheet.index < measured, None)
    return sheet


def make_reactions(measured=60, n=300):
    """Return a sheet whose yield peaks at temp=60, rises with conc only in oil, and ignores `noise`."""
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame(
        {
            "id": [f"R{i:03}" for i in range(n)],
            "noise": rng.uniform(0, 1, n).round(3),
            "temp": rng.integers(2, 11, n) * 10,
            "conc": rng.integers(0, 11, n),
            "solvent": rng.choice(["oil", "water"], n),
        }
    )
    truth = 50 - (sheet["temp"] - 60) ** 2 / 50 + 4 * sheet["conc"] * (sheet["solvent"] == "oil")
    targets = {"yield": truth + rng.normal(0, 1, n), "waste": 2 * sheet["conc"] + rng.normal(0, 0.3, n)}
    for name, values in targets.items():
        sheet[name] = values.round(1).astype(object).where(sheet.index < measured, None)
    return sheet


def save_sheet(directory, sheet, name="t.csv", after="", **options):
    """Write a CSV file with the text `after` appended, or a workbook from a sheet or a dict of sheets."""
    path = directory / name
    if path.suffix == ".csv":
        path.write_text(sheet.to_csv(index=False, lineterminator="\n", **options) + after, encoding="utf-8")
        return path
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        for title, table in (sheet if isinstance(sheet, dict) else {"Sheet1": sheet}).items():
            table.to_excel(writer, sheet_name=title, index=False, **options)
    return path


def run_command(capsys, *arguments):
    code = main([str(argument) for argument in arguments])
    out, err = capsys.readouterr()
    table = pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False) if out else None
    return SimpleNamespace(
        code=code, table=table, err=err, ids=None if table is None else list(table.iloc[:, 0])
    )
