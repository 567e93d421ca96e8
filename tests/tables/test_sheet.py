"""Format variants parse like the clean file, and invalid files raise errors that name the cause."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewfit.campaign import Campaign, Unsettled
from fewfit.tables import formats, sheet
from fewfit.tables.sheet import load_table
from sheets import make_clean_sheet

CLEAN, NUMERIC_COLUMNS = make_clean_sheet(), ["mass", "ratio", "yield"]


def to_csv(table=CLEAN, encoding="utf-8", before="", after="", **options):
    return (before + table.to_csv(index=False, **{"lineterminator": "\n"} | options) + after).encode(encoding)


def map_cells(columns, function):
    return CLEAN.assign(
        **{name: CLEAN[name].map(lambda c: function(c) if c[-1:].isdigit() else c) for name in columns}
    )


def replace_cell(row, column, text):
    table = CLEAN.copy()
    table.loc[row, column] = text
    return table


def make_typed_sheet():
    return map_cells(NUMERIC_COLUMNS, float).assign(made=pd.to_datetime(CLEAN["made"])).replace("", None)


def to_xlsx(table, notes_header="about", **options):
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as writer:
        pd.DataFrame({"on": ["today"], notes_header: ["this workbook"]}).to_excel(
            writer, sheet_name="read me"
        )
        table.to_excel(writer, sheet_name="data", index=False, **options)
    return file.getvalue()


GERMAN = map_cells(NUMERIC_COLUMNS, lambda c: f"{float(c):,}".translate(str.maketrans(",.", ".,")))
VARIANTS = {
    "tabs": lambda: to_csv(sep="\t"),
    "semicolons, decimal commas, thousands": lambda: to_csv(GERMAN, sep=";"),
    "quoted decimal commas": lambda: to_csv(GERMAN),
    "sep line": lambda: to_csv(sep=";", before="sep=;\n"),
    "thousands": lambda: to_csv(map_cells(NUMERIC_COLUMNS, lambda c: f"{float(c):,}")),
    "french spaces and a true minus": lambda: to_csv(
        map_cells(NUMERIC_COLUMNS, lambda c: f"{float(c):,}".translate(str.maketrans(",.-", "\u202f,−"))),
        sep=";",
    ),
    "units": lambda: to_csv(map_cells(["mass"], "{} mg".format)),
    "windows": lambda: to_csv(encoding="cp1252", lineterminator="\r\n"),
    "byte-order mark": lambda: to_csv(encoding="utf-8-sig"),
    "utf-16": lambda: to_csv(encoding="utf-16", sep="\t"),
    "title": lambda: to_csv(before="Yield\nOperator:,A. N.\n\n"),
    "totals and a remark": lambda: to_csv(after="\nTotal,99,9,,,200\nExported on Monday\n"),
    "empty rows and columns": lambda: b"\n".join(
        b"," + line + b",,\n,,,,,,,," for line in to_csv().splitlines()
    ),
    "short rows": lambda: to_csv().replace(b",\n", b"\n"),
    "spaces": lambda: to_csv().replace(b",", b" , "),
    "letter case": lambda: to_csv(
        CLEAN.assign(binder=CLEAN["binder"].mask(CLEAN.index % 2 == 0, CLEAN["binder"].str.upper()))
        .rename(columns=str.title)
        .replace("failed", "FAILED")
    ),
    "missing": lambda: to_csv(
        CLEAN.replace({"ratio": {"": "N/A"}, "binder": {"": "-"}, "yield": {"": "NaN"}})
    ),
    "day first": lambda: to_csv(map_cells(["made"], lambda c: f"{pd.Timestamp(c):%d/%m/%Y}")),
    "month first": lambda: to_csv(map_cells(["made"], lambda c: f"{pd.Timestamp(c):%m/%d/%y}")),
    "month names": lambda: to_csv(map_cells(["made"], lambda c: f"{pd.Timestamp(c):%d-%b-%Y}")),
    "sorted and moved": lambda: to_csv(CLEAN.sort_values("mass")[CLEAN.columns[::-1]]),
    "pandas index": lambda: CLEAN.to_csv().encode(),
    "xlsx": lambda: to_xlsx(make_typed_sheet(), startrow=3, startcol=2),
    "xlsx of text": lambda: to_xlsx(GERMAN),
    "parquet": lambda: (
        make_typed_sheet()
        .assign(**{"yield": CLEAN["yield"]})
        .astype({"ratio": float, "mass": float})
        .to_parquet()
    ),
}


@pytest.fixture
def save_bytes(tmp_path):
    def write(content):
        (tmp_path / "table").write_bytes(content)
        return tmp_path / "table"

    return write


@pytest.mark.parametrize("variant", VARIANTS)
def test_file_variant_matches_clean_file(variant, save_bytes):
    clean, other = Campaign(save_bytes(to_csv()), "yield"), Campaign(save_bytes(VARIANTS[variant]()), "yield")
    assert len(other.features.descriptions) == 4
    assert sorted(other.status) == sorted(clean.status)
    assert other.suggest().iloc[:, 0].tolist() == clean.suggest().iloc[:, 0].tolist()
    np.testing.assert_allclose(other.learner.predict(), clean.learner.predict(), rtol=1e-4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (to_csv(replace_cell(3, "yield", "<LOD")), r"Row 5, column 'yield': '<LOD' is not a result"),
        (to_csv(replace_cell(3, "yield", "12..3"), before="Title\n\n"), r"Row 7, column 'yield': '12..3'"),
        (to_csv(replace_cell(3, "yield", "12 mg")), "'12 mg' is not a result"),
        (to_csv(replace_cell(3, "yield", "inf")), "'inf' is not a result"),
        (to_csv(replace_cell(40, "mass", "1O24.5")), r"Row 42, column 'mass': '1O24.5' is not a number"),
        (to_csv(replace_cell(40, "made", "2026-13-45")), "Row 42.*is not a date"),
        (to_csv(replace_cell(9, "id", "007")), "'007' is repeated in column 'id', in rows 8, 11"),
        (to_csv(replace_cell(9, "id", "")), "empty in row 11"),
        (to_csv(CLEAN.assign(made=["01/02/2026", "03/04/2026"] * 30)), "day or the month first"),
        (b"id;x;yield\na;1;1.234\nb;2;\n", "could be 1.234 or 1234"),
        (to_csv(after="061,1,234.5,1,wax,2026-01-01,7\n"), "Row 62 has more cells than the header"),
        (to_csv().replace(b"\n020,", b'\n020,"'), "Row 21 has a quotation mark"),
        (b'id,x,kind,yield\na,1,wax,2\nb,2,",3\nc,3,",4\nd,4,oil,\n', "Row 3 has a quotation mark"),
        (to_csv(CLEAN.rename(columns={"ratio": "mass"})), "Two columns are called 'mass'"),
        (to_csv(CLEAN.rename(columns={"yield": "yeild"})), "Did you mean 'yeild'"),
        (to_csv(CLEAN[["id", "yield"]]), "No column can serve as a feature"),
        (to_xlsx(CLEAN, notes_header="yield"), "2 worksheets have a column 'yield'"),
        (to_csv(CLEAN[:0]), "no rows"),
        (b"", "empty"),
        (b"PK\x03\x04 and no more", "cannot be opened"),
        (b"\x89PNG\x00\x00", "not a CSV"),
        (b"yield" + b",x" * formats.MAX_COLUMNS, "the limit is 5,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_campaign_rejects_invalid_table(content, cause, save_bytes):
    with pytest.raises(ValueError, match=cause):
        Campaign(save_bytes(content), "yield")


def test_unsettled_options_resolve_ambiguity(save_bytes):
    path, arguments = save_bytes(b"id;x;day;yield\na;1;01/02/2026;1.234\nb;2;03/04/2026;\n"), {}
    for choice, options in (("decimal", ["point", "comma"]), ("dates", ["dmy", "mdy"])):
        with pytest.raises(Unsettled) as error:
            Campaign(path, "yield", **arguments)
        assert (error.value.choice, error.value.options) == (choice, options)
        arguments[choice] = options[1]
    campaign = Campaign(path, "yield", **arguments)
    assert campaign.entries["value"][0] == 1234
    assert campaign.features.X["day"][0].day == 2


def test_sheet_limits_encoded_column_count(save_bytes, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_ENCODED_COLUMNS", 50)
    with pytest.raises(ValueError, match="60 encoded columns"):
        Campaign(save_bytes(to_csv(CLEAN.assign(name="x" + CLEAN["id"]))), "yield", features=["name"])


def test_non_features_are_excluded_with_reason_unless_selected(save_bytes):
    is_attempted = CLEAN["yield"] != ""
    extras = {
        "Run no.": (range(60), "row number"),
        "Bemerkung": (["cloudy", *[""] * 29, "spilt", *[""] * 29], "free text"),
        "story": ([f"left overnight {i} times" for i in range(60)], "free text"),
        "purity": (np.where(is_attempted, "0.9", ""), "another result"),
        "stage": (np.where(is_attempted, "done", "to do"), "status"),
        "site": ("A", "same in every row"),
    }
    path = save_bytes(to_csv(CLEAN.assign(**{name: cells for name, (cells, _) in extras.items()})))
    features = Campaign(path, "yield").features
    assert list(features.descriptions) == ["mass", "ratio", "binder", "made"]
    for name, (_, reason) in extras.items():
        assert reason in features.exclusion_reasons[name]
    assert list(Campaign(path, "yield", features=["RUN NO.,mass"]).features.descriptions) == [
        "mass",
        "Run no.",
    ]
    assert list(Campaign(path, "yield", ignore=["made", "binder"]).features.descriptions) == ["mass", "ratio"]


def test_ids_default_to_file_row_numbers(save_bytes):
    assert Campaign(save_bytes(to_csv(CLEAN.drop(columns="id"), before="Title\n")), "yield").ids[0] == "3"


def test_load_table_returns_labelled_rows(save_bytes):
    X, y = load_table(save_bytes(to_csv()), "yield", ignore=["made"])
    assert X.shape == (12, 3)
    assert y.tolist() == CLEAN["yield"][:12].astype(float).tolist()
    X, y = load_table(save_bytes(to_csv(CLEAN.drop(columns="yield"))), "binder", classes=True)
    assert len(X) == 59
    assert set(y) == {"Résine", "clay", "wax"}


@pytest.mark.slow
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=2, max_size=8),
    st.sampled_from(["", ",", " ", "'"]),
    st.booleans(),
)
def test_number_notations_round_trip(tmp_path_factory, cents, grouping, comma):
    cells = [
        f"{c / 100:,.2f}".replace(",", grouping).translate(str.maketrans(",.", ".,") if comma else {})
        for c in cents
    ]
    path = tmp_path_factory.getbasetemp() / "notation.csv"
    path.write_bytes(to_csv(pd.DataFrame({"x": np.arange(len(cells)) / 4, "y": cells}), sep=";"))
    assert Campaign(path, "y").entries["value"].tolist() == [c / 100 for c in cents]
