"""Random ordinary edits of a table and its run sheets never change what was observed."""

import io
import itertools
import random
from contextlib import redirect_stderr
from dataclasses import dataclass, field

import pandas as pd
import pytest

from fewfit.campaign import Campaign, Unsettled
from fewfit.cli import main
from sheets import save_sheet

FACTORS = ["temp", "conc", "solvent"]
GRID = list(itertools.product(["20", "40", "60"], ["0.10", "0.50", "2.25"], ["THF", "water"]))
NEW_NAMES = {"conc": "concentration", "yield": "product"}


@dataclass
class Document:
    """A spreadsheet of text cells. `names` has the headers that were edited."""

    cells: pd.DataFrame
    filename: str
    worksheet: str = "Sheet1"
    separator: str = ","
    names: dict = field(default_factory=dict)

    def save(self, directory):
        cells = self.cells.rename(columns=self.names)
        if self.filename.endswith(".xlsx"):
            return save_sheet(directory, {self.worksheet: cells}, self.filename)
        cells = cells.replace(r"\.", ",", regex=True) if self.separator == ";" else cells
        return save_sheet(directory, cells, self.filename, sep=self.separator)


def sort_rows(document, rng):
    document.cells = document.cells.sample(frac=1, random_state=rng.randrange(1000))


def reorder_columns(document, rng):
    document.cells = document.cells[rng.sample(list(document.cells), document.cells.shape[1])]


def add_notes_column(document, rng):
    document.cells["notes"] = ["cloudy, then clear", *[""] * (len(document.cells) - 1)]


def strip_zeros(document, rng):
    document.cells = document.cells.replace([r"^0+(?=\d)", r"(?<=\.\d)0+$"], "", regex=True)


def change_separator(document, rng):
    document.separator = rng.choice([";", "\t"])


def rename_worksheet(document, rng):
    document.worksheet = "Screen 2"


def rename_column(document, rng):
    name = rng.choice(list(NEW_NAMES))
    document.names[name] = NEW_NAMES[name]


def add_rows(document, rng):
    rows = pd.DataFrame({"id": ["901", "902", "903"], "temp": "80", "conc": ["0.10", "0.50", "2.25"]})
    rows = rows.assign(solvent="THF").reindex(columns=document.cells.columns, fill_value="")
    document.cells = pd.concat([rows, document.cells], ignore_index=True)


def renumber_ids(document, rng):
    if "id" in document.cells:
        document.cells["id"] = rng.sample(list(document.cells["id"]), len(document.cells))


def delete_first_row(document, rng):
    document.cells = document.cells[1:]


RUN_SHEET_EDITS = [
    sort_rows,
    reorder_columns,
    add_notes_column,
    strip_zeros,
    change_separator,
    rename_worksheet,
    rename_column,
]
TABLE_EDITS = [*RUN_SHEET_EDITS, add_rows, renumber_ids, delete_first_row]


def apply_edits(document, edits, rng):
    for edit in rng.sample(edits, rng.randint(1, 4)):
        print(document.filename, edit.__name__)  # shown if the test fails
        edit(document, rng)


def record_run_sheet(table_path, run_sheet_path, *options):
    """Return whether `fewfit record` succeeds, after checking that a refusal changes no file."""

    def read_files():
        return {path: path.read_bytes() for path in table_path.parent.glob("[!.]*")}

    before = read_files()
    with redirect_stderr(io.StringIO()) as messages:
        code = main(["record", str(table_path), str(run_sheet_path), *options])
    print(messages.getvalue())
    assert code == 0 or read_files() == before
    return code == 0


def open_with_renames(path, names):
    try:
        return Campaign(path)
    except Unsettled:
        return Campaign(path, renamed=[f"{old}={new}" for old, new in names.items()])


def make_run_sheet(campaign, ids, values, filename):
    cells = campaign.run_sheet(campaign.predict_rows(ids)).astype(str).fillna("")
    return Document(cells.assign(**{"yield": values}), filename)


def list_runs(*documents):
    rows = pd.concat([document.cells for document in documents])[[*FACTORS, "yield"]].to_numpy()
    return sorted((float(temp), float(conc), solvent, float(y)) for temp, conc, solvent, y in rows)


def list_observations(campaign, factors):
    entries = campaign.entries
    rows = campaign.features.X[factors].iloc[campaign.ids.get_indexer(entries["id"])].to_numpy()
    return sorted((*row, value) for row, value in zip(rows, entries["value"], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_record_keeps_observations_after_random_edits(seed, tmp_path):
    rng, id_format = random.Random(seed), ["R{:03}", "{:04}", None][seed % 3]
    table = Document(pd.DataFrame(GRID, columns=FACTORS), f"table.{rng.choice(['csv', 'xlsx'])}")
    table.cells["yield"] = ""
    if id_format:
        table.cells.insert(0, "id", [id_format.format(number + 1) for number in range(len(GRID))])
    campaign = Campaign(path := table.save(tmp_path), "yield")
    ids, suffix = rng.sample(list(campaign.ids), 7), rng.choice(["csv", "xlsx"])
    # The first run sheet has one pair of equal replicates, and one of unequal replicates.
    first = make_run_sheet(campaign, ids[:4] + ids[:2], ["50", "4.50", "7", "0", "50", "44"], f"a.{suffix}")
    second = make_run_sheet(campaign, ids[4:], ["12.5", "50", "3.10"], f"b.{suffix}")
    expected_before, expected_after = list_runs(first), list_runs(first, second)
    assert record_run_sheet(path, first.save(tmp_path), "--target", "yield", "--repeats", "replicate")

    apply_edits(table, TABLE_EDITS, rng)
    table.save(tmp_path)
    for run_sheet, expected in ((first, expected_before), (second, expected_after), (second, expected_after)):
        if not run_sheet.names:
            apply_edits(run_sheet, RUN_SHEET_EDITS, rng)
        sort_rows(run_sheet, rng)
        factors = [table.names.get(name, name) for name in FACTORS]
        if record_run_sheet(path, run_sheet.save(tmp_path)):
            expected_before = expected
        else:
            assert table.names or run_sheet.names  # only a renamed column is ambiguous
        assert list_observations(open_with_renames(path, table.names), factors) == expected_before
