"""Compute band-power features from a recording, one channel at a time to limit memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw
from scipy import fft, signal
lazy from sklearn.decomposition import PCA
lazy from sklearn.preprocessing import minmax_scale, scale

from fewfit._arrays import FloatArray
from fewfit._compiled import limit_blas_threads, map_row_slices
from fewfit.data.eeg.drowsiness import compute_response_times, compute_smoothed_index, extract_events
from fewfit.data.eeg.settings import Settings, UnusableRecordingError

SEGMENT_SECONDS = 2  # Welch's method, with Hamming windows and 50% overlap


@dataclass(frozen=True)
class Driver:
    """A processed recording. `features`, `drowsiness` (the target) and `power` are indexed by time."""

    features: pd.DataFrame
    drowsiness: pd.Series
    power: pd.DataFrame  # band power of every scalp channel, in dB
    dropped: list[str]  # flat channels, and those above max_db
    trials: pd.DataFrame  # onset and response time of each lane departure
    trace: pd.DataFrame  # the first epoch of a few channels, raw and preprocessed, in µV


def select_channels(raw: BaseRaw, settings: Settings) -> tuple[list[str], list[str]]:
    """Return the scalp channels and the reference channels, as named in `raw`."""
    names = {name.casefold().strip(): name for name in raw.ch_names}

    def find_channels(requested: Sequence[str], role: str) -> list[str]:
        if missing := [name for name in requested if name.casefold() not in names]:
            raise UnusableRecordingError(f"no {role} {missing[0]} among {', '.join(raw.ch_names)}")
        return [names[name.casefold()] for name in requested]

    reference = find_channels(settings.reference, "reference channel")
    excluded = {*reference, *raw.info["bads"], *(names.get(name.casefold()) for name in settings.exclude)}
    eeg = [name for name, kind in zip(raw.ch_names, raw.get_channel_types(), strict=True) if kind == "eeg"]
    scalp = find_channels(settings.channels, "channel") or [name for name in eeg if name not in excluded]
    return scalp, reference


def make_preprocessor(raw: BaseRaw, reference: list[str], settings: Settings) -> Callable[[str], FloatArray]:
    """Make a function that references, FIR-filters and resamples a channel with one FFT, returning µV."""
    sfreq, (low, high) = raw.info["sfreq"], settings.passband
    if sfreq <= 2 * settings.band[1]:
        raise UnusableRecordingError(f"sampling rate {sfreq:g} Hz is too low for band={settings.band}")
    taps = mne.filter.create_filter(None, sfreq, low, high if high < sfreq / 2 else None, verbose="error")
    up, down = Fraction(settings.rate / sfreq).limit_denominator(10_000).as_integer_ratio()
    n, pad = raw.n_times, -(-len(taps) // down) * down
    length = fft.next_fast_len(-(-(n + 2 * pad) // down), real=True) * down
    centred = np.roll(np.pad(taps, (0, length - len(taps))), -(len(taps) // 2))
    response = fft.fft(centred).real.astype(np.float32)
    baseline = raw.get_data(reference).mean(axis=0) if reference else 0.0
    if not np.isfinite(baseline).all():
        raise UnusableRecordingError("the reference channels contain NaN or infinity")

    def preprocess(name: str) -> FloatArray:
        volts = raw.get_data([name])[0]
        if not 0 < np.ptp(volts) < np.inf:  # referencing would give a flat channel a signal
            return np.zeros(settings.duration * settings.rate, np.float32)
        volts -= baseline
        volts -= volts.mean()  # before the cast to float32
        padded = np.pad(volts.astype(np.float32), (pad, length - n - pad), "reflect", reflect_type="odd")
        resampled = signal.resample(padded, length // down * up, window=response)
        return resampled[pad // down * up :][: settings.duration * settings.rate] * np.float32(1e6)

    return preprocess


def compute_band_power(microvolts: FloatArray, settings: Settings) -> FloatArray:
    """Compute each epoch's mean Welch density in dB re 1 µV²/Hz. Overlapping epochs share segment DFTs."""
    size = SEGMENT_SECONDS * settings.rate
    window, bins = signal.get_window("hamming", size), fft.rfftfreq(size, 1 / settings.rate)
    bins = bins[(bins > settings.band[0] - 1e-9) & (bins < settings.band[1] + 1e-9)]
    basis = window[:, None] * np.exp(-2j * np.pi * np.outer(np.arange(size) / settings.rate, bins))
    basis -= basis.mean(axis=0)  # equivalent to removing each segment's mean
    segments = np.lib.stride_tricks.sliding_window_view(microvolts, size)[:: settings.rate]
    coefficients = np.ascontiguousarray(segments) @ basis.view(float).astype(np.float32)
    density = (
        np.square(coefficients, dtype=float).sum(axis=1) / len(bins) * 2 / (settings.rate * window @ window)
    )
    epochs = np.lib.stride_tricks.sliding_window_view(density, settings.epoch - SEGMENT_SECONDS + 1)[
        :: settings.step
    ]
    with np.errstate(divide="ignore"):
        return 10 * np.log10(epochs.mean(axis=1))


def compute_channel_power(raw: BaseRaw, settings: Settings) -> pd.DataFrame:
    """Compute band power in dB, of shape (sample times, scalp channels)."""
    channels, reference = select_channels(raw, settings)
    if not raw.preload:
        raw = raw.copy().crop(tmax=min(settings.duration + 10, raw.times[-1])).load_data(verbose="error")
    preprocess = make_preprocessor(raw, reference, settings)

    def compute_powers(channel_slice: slice) -> list[FloatArray]:
        return [compute_band_power(preprocess(name), settings) for name in channels[channel_slice]]

    with limit_blas_threads():
        groups = map_row_slices(compute_powers, len(channels), len(channels) * raw.n_times)
    columns = dict(zip(channels, (power for group in groups for power in group), strict=True))
    return pd.DataFrame(columns, pd.Index(settings.times, name="time"))


def compute_pca_features(power: pd.DataFrame, settings: Settings) -> tuple[pd.DataFrame, list[str]]:
    """Return min-max scaled principal components of the valid channels, and the dropped channels."""
    is_valid = np.isfinite(power).all() & (power.max() <= settings.max_db) & (power.max() > power.min())
    if min(is_valid.sum(), len(power)) < settings.components:
        raise UnusableRecordingError(
            f"components={settings.components} needs as many channels and sample times; got {len(power)} "
            f"times, and {is_valid.sum()} of {len(is_valid)} channels within max_db={settings.max_db:g}"
        )
    components = PCA(settings.components, svd_solver="full").fit_transform(scale(power.loc[:, is_valid]))
    names = [f"pc{number + 1}" for number in range(settings.components)]
    return pd.DataFrame(minmax_scale(components, axis=0), power.index, names), list(is_valid.index[~is_valid])


def _extract_trace(raw: BaseRaw, settings: Settings, channels: list[str]) -> pd.DataFrame:
    """Return the first epoch of the raw `channels` and of the first one preprocessed, in long format."""
    reference, sfreq = select_channels(raw, settings)[1], raw.info["sfreq"]
    names = list(dict.fromkeys(channels + reference))
    data = raw.get_data(names, stop=round((settings.epoch + 1) * sfreq))
    excerpt = mne.io.RawArray(data, mne.create_info(names, sfreq, "eeg"), verbose="error")
    epoch_settings = replace(settings, duration=settings.epoch + 1)
    traces = [("raw", name, sfreq, volts * 1e6) for name, volts in zip(channels, data, strict=False)]
    traces.append(
        (
            "cleaned",
            channels[0],
            settings.rate,
            make_preprocessor(excerpt, reference, epoch_settings)(channels[0]),
        )
    )
    frames = [
        pd.DataFrame({"stage": stage, "channel": name, "time": np.arange(len(y)) / rate, "microvolts": y})
        for stage, name, rate, y in traces
    ]
    return pd.concat(frames, ignore_index=True)


def process(raw: BaseRaw, settings: Settings | None = None) -> Driver:
    """Compute the features and the drowsiness index of a recording.

    Parameters
    ----------
    raw : mne.io.Raw
        The recording. It is not modified.
    settings : Settings, optional
        Pipeline parameters; by default the paper's.

    Returns
    -------
    Driver

    Raises
    ------
    UnusableRecordingError
        For a missing channel, no trials, a short recording, a constant index or too few valid channels.
    """
    settings = settings or Settings()
    select_channels(raw, settings)  # validate before the expensive steps
    trials = compute_response_times(*extract_events(raw), settings)
    if (seconds := raw.n_times / raw.info["sfreq"]) < settings.duration:
        raise UnusableRecordingError(f"the recording lasts {seconds:.0f} s, but duration={settings.duration}")
    index = compute_smoothed_index(trials, settings)
    power = compute_channel_power(raw, settings).loc[index.index]
    features, dropped = compute_pca_features(power, settings)
    retained = [name for name in power if name not in dropped]
    channels = retained[:: -(-len(retained) // 4)] + dropped[:1]
    return Driver(features, index, power, dropped, trials, _extract_trace(raw, settings, channels))
