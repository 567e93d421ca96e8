import hashlib
import json
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import oracles
from fewfit.data.eeg import Settings, UnusableRecordingError, load_drivers, process, simulate, sources
from fewfit.data.eeg.drowsiness import compute_response_times, compute_smoothed_index
from fewfit.data.eeg.pipeline import compute_channel_power

SHORT_SETTINGS = Settings(duration=200)
pytestmark = pytest.mark.filterwarnings("ignore:.*is left out")


@pytest.fixture(scope="module")
def raw():
    raw = simulate(1, 210)
    onsets = np.arange(2, 200, 10.0)
    times = np.c_[onsets, onsets + 0.5 + onsets / 60, onsets + 5].ravel()
    return raw.set_annotations(mne.Annotations(times, 0, ["251.0", "253", "255", "252", "253", "254"] * 10))


def test_response_times_match_real_trials(get_external_path):
    events, expected = (
        pd.read_csv(get_external_path(f"data/eeg/{name}.csv.gz")) for name in ("events", "trials")
    )
    usable, reasons = [], []
    for name, recording_events in events.groupby("recording"):
        trials = compute_response_times(
            recording_events["sample"].to_numpy() / 500, recording_events["code"].astype(float), Settings()
        )
        np.testing.assert_allclose(
            trials, expected.loc[expected["recording"] == name, ["onset_s", "rt_s"]], atol=1e-9
        )
        try:
            assert compute_smoothed_index(trials, Settings()).between(0, 1).all()
            usable.append(f"{name}.set")
        except UnusableRecordingError as error:
            reasons.append(str(error))
    assert len(usable) + len(reasons) == 62
    assert sum("nearly constant" in reason for reason in reasons) == 5
    assert set(sources.list_public_recordings()["name"]) <= set(usable)


def test_public_recordings_match_publisher_metadata(get_external_path):
    files = json.loads(get_external_path("data/eeg/figshare_article.json").read_text())["files"]
    recordings = sources.list_public_recordings()
    listed = {(f["name"], f["download_url"], f["computed_md5"]) for f in files}
    assert {
        (r.name, f"{sources.SOURCE_URLS[0]}/{r.file_id}", r.md5) for r in recordings.itertuples()
    } <= listed
    assert recordings["name"].str[:3].nunique() == 15
    events = (
        pd.read_csv(get_external_path("data/eeg/events.csv.gz")).groupby("recording")["sample"].agg(tuple)
    )
    assert events[recordings["name"].str.removesuffix(".set")].nunique() == 15


def test_smoothed_index_averages_equation_13():
    trials = pd.DataFrame({"onset": [5, 25, 100, 150], "rt": [3, 0.4, 2, 5]})
    y = (1 - np.exp(1 - trials["rt"])) / (1 + np.exp(1 - trials["rt"]))
    assert compute_smoothed_index(trials, SHORT_SETTINGS)[[30, 100, 200]].tolist() == pytest.approx(
        [y[0] / 2, y[2] / 2, y[3]]
    )


def test_band_power_matches_scipy_on_real_data(get_external_path):
    real = mne.io.read_raw(get_external_path("data/eeg/eeglab_data.set"), verbose="error")
    power = compute_channel_power(real, Settings(reference=(), duration=230))
    epochs = np.array(
        [real.get_data()[:, 128 * start : 128 * (start + 30)] * 1e6 for start in range(0, 201, 10)]
    )
    f, density = signal.welch(epochs, 128, "hamming", 256)
    np.testing.assert_allclose(
        power, 10 * np.log10(density[..., (f >= 4) & (f <= 7.5)].mean(axis=2)), atol=0.1
    )


@pytest.mark.parametrize("rate", [128, 500, 1024, 600.615])
def test_band_power_of_sinusoid_matches_theory(rate):
    t = np.arange(int(205 * rate)) / rate
    common = 1e-4 * np.sin(2 * np.pi * 5 * t) + 0.02
    data = [10e-6 * np.sin(2 * np.pi * 6 * t) + common, 0.5 * common, 1.5 * common]
    sine = mne.io.RawArray(data, mne.create_info(["Cz", "a1", "a2"], rate, "eeg"), verbose="error")
    np.testing.assert_allclose(
        compute_channel_power(sine, SHORT_SETTINGS), 10 * np.log10(10**2 / 2 / (8 * 0.5)), atol=0.05
    )


def test_process_matches_mne_reference(raw):
    original_data = raw.get_data()
    driver = process(raw, SHORT_SETTINGS)
    np.testing.assert_allclose(driver.power, oracles.compute_mne_band_power(raw, duration=200), atol=0.01)
    assert driver.features.shape == (18, 10)
    assert driver.power.shape[1] == 30
    np.testing.assert_allclose(driver.features.agg(["min", "max"]).T, [[0, 1]] * 10, atol=1e-12)
    assert driver.dropped == list(driver.power.columns[driver.power.max() > 20])
    assert (raw.get_data() == original_data).all()


def test_process_drops_flat_channel_and_reads_stimulus_channel(raw):
    data, stimulus = raw.get_data(), np.zeros(raw.n_times)
    stimulus[raw.time_as_index(raw.annotations.onset)] = np.array(list(raw.annotations.description), float)
    data[3], data[32] = 0, stimulus
    other = mne.io.RawArray(
        data, mne.create_info(raw.ch_names, 500, ["eeg"] * 32 + ["stim"]), 700, verbose="error"
    )
    driver = process(other, SHORT_SETTINGS)
    assert raw.ch_names[3] in driver.dropped
    np.testing.assert_allclose(driver.trials, process(raw, SHORT_SETTINGS).trials, atol=0.003)


@pytest.mark.slow
def test_load_drivers_skips_unusable_recordings_with_reasons(raw, tmp_path):
    alert = mne.Annotations(np.arange(0, 200, 0.5), 0, ["251", "253"] * 200)
    cases = {
        "no reference channel A2": raw.copy().drop_channels("A2"),
        "has no events": raw.copy().set_annotations(None),
        "lasts 100 s": raw.copy().crop(tmax=100),
        "nearly constant": raw.copy().set_annotations(alert),
        "of 9 channels within max_db": raw.copy().pick(["A1", "A2", *raw.ch_names[:9]]),
        "good": raw,
    }
    for cause, recording in cases.items():
        recording.save(tmp_path / f"{cause}_raw.fif", verbose="error")
    (tmp_path / "MNE cannot read_raw.fif").write_bytes(b"junk")
    raw.export(tmp_path / "same trials as good_raw.fif.set", verbose="error")
    (tmp_path / "pip install pymatreader.set").write_bytes(
        b"MATLAB 7.3".ljust(124) + b"\x00\x02IM" + bytes(400)
    )
    (tmp_path / "FieldTrip.mat").write_bytes(b"")
    (tmp_path / "notes.txt").write_text("not a recording")
    drivers, rejected = load_drivers(tmp_path, SHORT_SETTINGS)
    assert list(drivers) == ["good_raw.fif"]
    assert len(rejected) == 9
    assert all(Path(name).stem.removesuffix("_raw") in cause for name, cause in rejected.items())


@pytest.mark.slow
def test_load_drivers_downloads_resumes_and_caches(raw, server, monkeypatch):
    raw.export(server.directory / "a.set", verbose="error")
    first = (server.directory / "a.set").rename(server.directory / "1").read_bytes()
    raw.copy().crop(tmin=3).export(server.directory / "a.set", verbose="error")
    second = (server.directory / "a.set").read_bytes()
    checksums = [hashlib.md5(content).hexdigest() for content in (first, second)]
    listed = pd.DataFrame({"name": ["s1.set", "s2.set"], "file_id": [1, 2], "size": 0, "md5": checksums})
    monkeypatch.setattr(sources, "SOURCE_URLS", [server.url, f"{server.url}/api"])
    monkeypatch.setattr(sources, "list_public_recordings", lambda: listed)
    (server.directory / "2").write_bytes(second[:-100])
    server.fault_handlers.append(
        lambda handler: handler.respond(200, first[:100_000], {"Content-Length": len(first)})
    )
    drivers, rejected = load_drivers("public", SHORT_SETTINGS)
    np.testing.assert_allclose(drivers["s1.set"].features, process(raw, SHORT_SETTINGS).features, atol=0.01)
    assert "checksum mismatch" in rejected["s2.set"]
    assert server.requests == ["/1", "/1", "/2", "/api/2"]

    (server.directory / "api").mkdir()
    (server.directory / "api/2").write_bytes(second)
    assert len(load_drivers("public", SHORT_SETTINGS)[0]) == 2
    assert server.requests[4:] == ["/2", "/api/2"]
    assert not list(server.cache.rglob("*.set"))
    load_drivers("public", Settings(duration=200, band=(8, 12)), count=1)
    assert server.requests[6:] == ["/1"]


@pytest.mark.slow
def test_simulated_driver_correlates_with_drowsiness_and_is_cached(monkeypatch):
    drivers, _ = load_drivers("simulated", count=1)
    driver = drivers["simulated 1"]
    assert len(driver.dropped) == 1
    assert driver.power.drop(columns=driver.dropped).mean(axis=1).corr(driver.drowsiness) > 0.5
    monkeypatch.setattr(sources, "simulate", pytest.fail)
    assert load_drivers("simulated", count=1)[0]["simulated 1"].features.equals(driver.features)
