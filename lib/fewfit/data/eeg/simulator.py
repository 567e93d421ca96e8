"""Simulated drivers: raw signals and events in the layout of the public recordings.

They exercise the pipeline and are no evidence about real EEG. The constants come from textbook amplitudes
and from the public recordings' response times; none was chosen by looking at a strategy's result.
"""

import mne
import numpy as np
from mne.io import BaseRaw
from scipy import fft, signal, special

from fewfit._arrays import FloatArray

RATE = 500
# fmt: off
ELECTRODE_ROWS = [
    ["FP1", "FP2"], ["F7", "F3", "FZ", "F4", "F8"], ["FT7", "FC3", "FCZ", "FC4", "FT8"],
    ["T3", "C3", "CZ", "C4", "T4"], ["TP7", "CP3", "CPZ", "CP4", "TP8"],
    ["A1", "T5", "P3", "PZ", "P4", "T6", "A2"], ["O1", "OZ", "O2"],
]
# fmt: on
CHANNELS = [name for row in ELECTRODE_ROWS for name in row]
_COORDINATES = np.array(  # left to right, and front to back
    [
        ((i - (len(row) - 1) / 2) / 2, r / 3 - 1)
        for r, row in enumerate(ELECTRODE_ROWS)
        for i in range(len(row))
    ]
)


def _sample_drift(rng: np.random.Generator, seconds: int, time_constant: float) -> FloatArray:
    """Sample a unit-variance AR(1) process at 1 Hz."""
    decay = np.exp(-1 / time_constant)
    steps = rng.standard_normal(seconds) * np.sqrt(1 - decay**2)
    return signal.lfilter([1], [1, -decay], steps, zi=[decay * rng.standard_normal()])[0]


def _sample_noise(rng: np.random.Generator, density: FloatArray, n: int) -> FloatArray:
    """Draw `n` samples with the one-sided spectral `density` (µV²/Hz), given for the lowest bins."""
    spectrum = rng.standard_normal(2 * len(density), np.float32).view(np.complex64)
    return fft.irfft(spectrum * np.sqrt(density * n * RATE / 4), n)


def _compute_gains(x: float, y: float, width: float) -> FloatArray:
    """Compute each electrode's gain for a source at (x, y). The earlobe gains are attenuated."""
    gain = np.exp(-((_COORDINATES - (x, y)) ** 2).sum(axis=1) / (2 * width**2))
    return gain * np.where(np.isin(CHANNELS, ["A1", "A2"]), 0.1, 1)


def _simulate_events(rng: np.random.Generator, state: FloatArray) -> tuple[list[float], list[str]]:
    """Simulate trials with log-normal response times: median 0.65 s when alert, longer when drowsy."""
    onsets, codes, time = [], [], rng.uniform(5, 10)
    while time < len(state):
        level = state[int(time)]
        rt = np.exp(np.log(0.65) + 2.0 * level + (0.2 + 0.7 * level) * rng.standard_normal())
        end_time = time + rt + rng.uniform(0.5, 1.5)
        onsets += [time, time + rt, end_time]
        codes += [str(rng.choice(["251", "252"])), "253", "254"]
        time = end_time + rng.uniform(5, 10)
    count = np.searchsorted(onsets, len(state) - 0.01)
    return onsets[:count], codes[:count]


def simulate(seed: int, seconds: int = 3600) -> BaseRaw:
    """Simulate one recording: 32 electrodes and `vehicle position`, at 500 Hz.

    Parameters
    ----------
    seed : int
        Random seed; each gives a different driver.
    seconds : int, default=3600
        Duration of the recording.

    Returns
    -------
    mne.io.Raw
    """
    rng, n = np.random.default_rng(seed), seconds * RATE
    hours = np.arange(seconds) / 3600
    state = special.expit(
        rng.normal(-1.7, 0.4) + hours + 1.5 * _sample_drift(rng, seconds, 400)
    )  # 0 is alert
    onsets, codes = _simulate_events(rng, state)
    f = fft.rfftfreq(n, 1 / RATE)[: 100 * seconds].astype(np.float32)
    background = 1 / np.maximum(f, np.float32(0.5)) ** np.float32(rng.uniform(1.0, 1.4))

    def simulate_rhythm(centre: float, density: float, gain_db: float) -> FloatArray:
        """Simulate a rhythm that gains `gain_db` from alert to asleep, with 1.5 dB of independent drift."""
        decibels = gain_db * state + 1.5 * _sample_drift(rng, seconds, 120)
        peak = density * np.exp(-0.5 * (f[: 20 * seconds] - centre) ** 2)
        return _sample_noise(rng, peak, n) * np.repeat(10 ** (decibels / 20), RATE).astype(np.float32)

    blinks = np.zeros(n, np.float32)
    for start in rng.integers(n - 150, size=seconds // 5):
        blinks[start : start + 150] += rng.uniform(60, 140) * np.hanning(150)
    line_noise = np.tile(np.float32(5 * np.sin(np.arange(RATE) * 120 * np.pi / RATE)), seconds)
    sources = [
        # Frontal theta, then left and right posterior theta.
        (_compute_gains(0, -0.4, 0.6), simulate_rhythm(rng.uniform(5.5, 6.5), 2.5, rng.uniform(3, 7))),
        (_compute_gains(-0.5, 0.7, 0.6), simulate_rhythm(rng.uniform(5, 6.5), 1.5, rng.uniform(3, 8))),
        (_compute_gains(0.5, 0.7, 0.6), simulate_rhythm(rng.uniform(5, 6.5), 1.5, rng.uniform(3, 8))),
        (_compute_gains(0, 1, 0.6), simulate_rhythm(rng.uniform(9, 11), 15, 3)),  # alpha
        (_compute_gains(0, -1.2, 0.4), blinks),
        (rng.uniform(0.5, 1.5, 32), line_noise),
        (np.ones(32), _sample_noise(rng, 20 * background, n)),  # common-mode noise
    ]
    for _ in range(4):
        gain = _compute_gains(rng.uniform(-1, 1), rng.uniform(-1, 1), 0.7)
        sources.append((gain, _sample_noise(rng, 8 * background, n)))
    gains, waveforms = (np.array(part, np.float32) for part in zip(*sources, strict=True))

    data = np.zeros((33, n))
    bad_channel = rng.choice([i for i, name in enumerate(CHANNELS) if name not in ("A1", "A2")])
    for channel in range(32):
        microvolts = gains[:, channel] @ waveforms + _sample_noise(rng, 6 * background, n)
        if channel == bad_channel:  # an electrode that loses contact intermittently
            artefact = _sample_noise(rng, 2e4 * background, n)
            microvolts += artefact * np.repeat(_sample_drift(rng, seconds, 30) > 0.5, RATE)
        np.multiply(microvolts, 1e-6, out=data[channel])
    data[32] = np.repeat(1e-4 * _sample_drift(rng, seconds, 5), RATE)
    info = mne.create_info([*CHANNELS, "vehicle position"], RATE, "eeg")
    raw = mne.io.RawArray(data, info, verbose="error")
    raw.info["description"] = "simulated"
    return raw.set_annotations(mne.Annotations(onsets, 0, codes))
