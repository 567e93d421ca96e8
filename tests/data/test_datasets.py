import dataclasses
import gzip

import numpy as np
import pandas as pd
import pytest
lazy from astropy.table import Table

from fewfit import load_dataset
from fewfit.data import datasets
from fewfit.data.download import DataUnavailableError, fetch
from fewfit.preprocessing import Encoder


def test_greedy_datasets_match_reference(get_external_path):
    for name, *expected in pd.read_csv(get_external_path("reference/datasets.csv")).itertuples(index=False):
        X, y = load_dataset(name)
        actual = [*Encoder().fit_transform(X).shape, y.mean(), y.std(), y.iloc[0], y.iloc[-1]]
        assert actual == pytest.approx(expected, abs=1e-5), name


def test_load_available_offline_loads_bundled_and_warns_once(monkeypatch, tmp_path):
    monkeypatch.delenv("FEWFIT_DATA", raising=False)
    monkeypatch.setenv("FEWFIT_CACHE", str(tmp_path))
    with pytest.warns(UserWarning, match="set FEWFIT_DATA") as caught:
        actual = datasets.load_available_datasets(datasets.GREEDY_DATASETS)
    assert len(caught) == 1
    assert set(datasets.GREEDY_DATASETS) - set(actual) == {"no2", "pm10", "housing"}
    assert [len(y) for _, y in actual.values()] == list(
        datasets.load_published_table(1).set_index("dataset")["rows"][list(actual)]
    )


def test_substitute_datasets_have_expected_shapes(get_external_path):
    get_external_path("data/downloads/QSO.csv")
    X, y = load_dataset("quasar_sample")
    assert X.shape == (60_000, 10)
    assert y.sum() == 30_000
    assert all(name.startswith("psfMag") for name in X)
    X, y = load_dataset("tweets")
    assert X.shape == (400, 1)
    assert y.sum() == 200


def test_optimization_datasets_match_reference(get_external_path):
    for name, file in [
        ("crossed_barrel", "pools/crossed_barrel"),
        ("direct_arylation_cost", "multi/direct_arylation_cost"),
    ]:
        X, y = load_dataset(name)
        expected = pd.read_csv(get_external_path(f"data/{file}.csv"))
        keys = [column for column in X if column != "cost"]
        actual, expected = (
            t.sort_values(keys, ignore_index=True) for t in (X.join(y)[list(expected)], expected)
        )
        pd.testing.assert_frame_equal(actual, expected)
    assert list(load_dataset("direct_arylation")[0]) == keys


def test_parquet_mirror_is_verified_by_value(get_external_path, request):
    table = pd.read_csv(get_external_path("data/downloads/NO2.dat"), sep=r"\s+", names=list("abcdefgh"))
    server = request.getfixturevalue("server")
    table[:-1].to_csv(server.directory / "short", sep=" ", header=False, index=False)
    table.to_parquet(server.directory / "mirror")
    remote = dataclasses.replace(
        datasets.REMOTES["no2"], urls=[f"{server.url}/short", f"{server.url}/mirror"]
    )
    assert (fetch(remote).to_numpy() == table.to_numpy()).all()
    assert server.requests == ["/short", "/mirror"]


@pytest.mark.parametrize("encoding", ["gzip file", "decompressed", "Content-Encoding"])
def test_quasar_loader_parses_catalogue_formats(encoding, server, monkeypatch):
    values = np.arange(30.0).reshape(3, 10)
    lines = ["header"] * 80 + [
        f"J0000{i} 1.5 -0.2 2.1 {' '.join(map(str, row))} 0.1 text" for i, row in enumerate(values)
    ]
    (server.directory / "dr7qso.dat.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    names = [band + part for band in "ugriz" for part in ("psf", "Err")]
    Table({"ra": [0, 0]} | dict(zip(names[::-1], -values[:2].T[::-1], strict=True))).write(
        server.directory / "SDSSssppDR9_rerun122.fit.gz"
    )
    for constant in ("QUASARS", "STARS"):
        remote = getattr(datasets, constant)
        monkeypatch.setattr(
            datasets, constant, dataclasses.replace(remote, urls=[f"{server.url}/{remote.name}"])
        )
    with pytest.raises(DataUnavailableError, match="expected 105,783 rows; got 3"):
        load_dataset("quasar")

    for file in (server.directory / datasets.QUASARS.name, server.directory / datasets.STARS.name):
        if encoding == "decompressed":
            file.write_bytes(gzip.decompress(file.read_bytes()))
        elif encoding == "Content-Encoding":
            server.fault_handlers.append(
                lambda handler, file=file: handler.respond(
                    200, file.read_bytes(), {"Content-Encoding": "gzip"}
                )
            )
    monkeypatch.setattr(datasets, "QUASAR_ROWS", 3)
    monkeypatch.setattr(datasets, "STAR_ROWS", 2)
    X, y = load_dataset("quasar")
    assert (X.to_numpy() == np.vstack([values, -values[:2]])).all()
    assert y.tolist() == [1, 1, 1, 0, 0]
