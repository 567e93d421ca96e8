"""Parameters of the EEG pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewfit._arrays import FloatArray


class UnusableRecordingError(ValueError):
    """Features or a drowsiness index cannot be computed from a recording."""


@dataclass(frozen=True)
class Settings:
    """Parameters of the EEG pipeline. Times are in seconds, and channel names are case-insensitive.

    The defaults are the paper's, with the channel names and event codes of the public recordings.

    Parameters
    ----------
    reference : sequence of str
        Channels whose mean is the reference. If empty, the recording's reference is kept.
    channels, exclude : sequence of str
        Scalp channels. If `channels` is empty, all other EEG channels that are not bad or in `exclude`.
    departure_codes, response_codes : sequence of int or str
        Event codes of a lane departure and of the driver's response.
    band, passband : (low, high)
        Frequency ranges, in Hz, of the band power and of the band-pass filter.
    rate : int
        Sampling rate after resampling, in Hz.
    duration, epoch, step, smoothing : number
        Lengths of the analysed recording, an epoch, the epoch stride and the index's moving average.
    max_db : float
        Channels whose band power exceeds this, in dB re 1 µV²/Hz, are dropped.
    components : int
        Number of principal components.
    """

    reference: Sequence[str] = ("A1", "A2")
    channels: Sequence[str] = ()
    exclude: Sequence[str] = ("vehicle position",)
    departure_codes: Sequence[int | str] = (251, 252)
    response_codes: Sequence[int | str] = (253,)
    band: Sequence[float] = (4.0, 7.5)
    passband: Sequence[float] = (1.0, 50.0)
    rate: int = 250
    duration: int = 3600
    epoch: int = 30
    step: int = 10
    smoothing: float = 90.0
    max_db: float = 20.0
    components: int = 10

    def __post_init__(self) -> None:
        for name in ("band", "passband"):
            edges = getattr(self, name)
            if len(edges) != 2 or not 0 < edges[0] < edges[1] < self.rate / 2:
                raise ValueError(f"{name} must be (low, high) between 0 and {self.rate / 2} Hz; got {edges}.")
        if self.band[0] < self.passband[0] or self.band[1] > self.passband[1]:
            raise ValueError(f"band {self.band} must lie within passband {self.passband}.")
        if np.ceil(2 * self.band[0]) > 2 * self.band[1]:
            raise ValueError(f"band {self.band} must contain a multiple of 0.5 Hz, the spectral resolution.")
        if not 2 <= self.epoch < self.duration or self.step < 1 or self.epoch % 1 or self.step % 1:
            raise ValueError("epoch and step must be integers with 2 <= epoch < duration and step >= 1.")
        for name in ("reference", "channels", "exclude", "departure_codes", "response_codes"):
            if isinstance(value := getattr(self, name), str | int):
                object.__setattr__(self, name, (value,))

    @property
    def times(self) -> FloatArray:
        """The sample times: the end of each epoch."""
        return np.arange(self.epoch, self.duration + 1, self.step, dtype=float)
