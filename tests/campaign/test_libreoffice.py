"""A campaign survives LibreOffice opening and saving its table, its run sheet and its labels file."""

import itertools
import shutil
import subprocess

import pandas as pd
import pytest

from fewfit.campaign import Campaign
from sheets import save_sheet

SOFFICE = shutil.which("soffice")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not SOFFICE, reason="LibreOffice's soffice is not on PATH"),
]
# UTF-8, without "detect special numbers". Without this filter, headless LibreOffice assumes Latin-1.
UTF8_IMPORT = "--infilter=CSV:44,34,76,1,,0,false,false"
SOURCES, FORMATS = ["csv", "xlsx"], ["xlsx", "xls", "ods", "csv"]
FACTORS = ["conc (µM)", "dose", "ratio", "binder", "made"]
FIRST_RESULTS, SECOND_RESULTS = ["12.50", "<1", "failed", "0.000012"], ["7", "1234.5678", ">90"]


def make_table():
    """Return cells that a spreadsheet is apt to convert: padded ids, dates, exponents and long decimals."""
    grid = itertools.product(["0.10", "0.333333333333333", "1e-05"], ["5%", "12.5%"], ["70:30", "50:50"])
    table = pd.DataFrame(grid, columns=FACTORS[:3])
    table["binder"] = ["Résine", "None", "wax, soft", "-OH"] * 3
    table["made"] = ["2026-01-02", "2026-02-01", "2026-03-15"] * 4
    table.insert(0, "id", [f"{number:04}" for number in range(1, 13)])
    return table.assign(**{"yield": ""})


def convert_files(paths, format, directory, *options):
    """Open and save all `paths` in one process, with a profile of its own."""
    command = [SOFFICE, f"-env:UserInstallation={(directory / 'profile').as_uri()}", "--headless"]
    command += [*options, "--convert-to", format, "--outdir", directory / format, *paths]
    subprocess.run(command, check=True, capture_output=True, timeout=600)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """The files of a campaign for each of SOURCES, and their conversions in a subdirectory by format."""
    directory, paths = tmp_path_factory.mktemp("libreoffice"), []
    for source in SOURCES:
        table_path = save_sheet(directory, make_table(), f"table_{source}.{source}")
        campaign = Campaign(table_path, "yield", goal="max", bounds=(0, None))
        runs = campaign.run_sheet(campaign.predict_rows(["0002", "0007", "0012"]))
        campaign.export(runs.assign(**{"yield": SECOND_RESULTS}), directory / f"runs_{source}.{source}")
        for id, text in zip(["0001", "0005", "0008", "0010"], FIRST_RESULTS, strict=True):
            campaign.record(id, text)
        campaign.record("0001", "12.5", replicate=True)
        campaign.hold(runs["id"])
        labels_path = shutil.copy(campaign.storage.labels.path, directory / f"labels_{source}.csv")
        paths += [table_path, directory / f"runs_{source}.{source}", labels_path]
    for format in FORMATS[:-1]:
        convert_files([path for path in paths if path.suffix == ".xlsx"], format, directory)
        convert_files([path for path in paths if path.suffix == ".csv"], format, directory, UTF8_IMPORT)
    for source, format in itertools.product(SOURCES, FORMATS[:-1]):  # a labels file is read only as CSV
        path = directory / format / f"labels_{source}.{format}"
        paths.append(path.rename(path.with_stem(f"labels_{source}_from_{format}")))
    convert_files(paths, "csv", directory)
    return directory


@pytest.mark.parametrize("converted", ["table", "runs", "labels", "table runs labels"])
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("source", SOURCES)
def test_campaign_survives_libreoffice(directory, tmp_path, source, format, converted):
    paths = {name: directory / f"{name}_{source}.{source}" for name in ("table", "runs")}
    paths["labels"] = directory / f"labels_{source}.csv"
    for name in converted.split():
        paths[name] = directory / format / f"{name}_{source}.{format}"
    if "labels" in converted and format != "csv":
        paths["labels"] = directory / "csv" / f"labels_{source}_from_{format}.csv"
    table_path = shutil.copy(paths["table"], tmp_path)
    shutil.copy(paths["labels"], f"{table_path}.labels.csv")

    campaign = Campaign(table_path)
    assert campaign.config.goal == {"yield": "max"}
    assert [int(id) for id in campaign.storage.batch_ids] == [2, 7, 12]
    assert len(campaign.record_sheet(paths["runs"])) == 3
    assert not Campaign(table_path).record_sheet(paths["runs"])
    campaign = Campaign(table_path)
    assert len(campaign.ids) == 12
    assert list(campaign.features.X) == FACTORS
    entries = campaign.entries.fillna({"value": -1})
    assert sorted(zip(entries["id"].astype(int), entries["limit"], entries["value"], strict=True)) == [
        (1, "", 12.5),
        (1, "", 12.5),
        (2, "", 7),
        (5, "<", 1),
        (7, "", 1234.5678),
        (8, "", -1),
        (10, "", 0.000012),
        (12, ">", 90),
    ]
