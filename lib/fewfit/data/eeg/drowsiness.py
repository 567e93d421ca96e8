"""Compute the drowsiness index from a recording's events."""

import re
from collections.abc import Sequence

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from fewfit._arrays import FloatArray
from fewfit.data.eeg.settings import Settings, UnusableRecordingError

MIN_INDEX_STD = 0.02  # below this, the index is treated as constant
MAX_EMPTY_FRACTION = 0.2  # of sample times without a trial


def _normalize_code(description: object) -> str:
    """Map equivalent codes, such as 251, "251.0" and "Stimulus/S251", to one string."""
    text = str(description).strip()
    number = re.fullmatch(r"(?:\w+/[A-Z]? *)?0*(\d+)(?:\.0*)?", text)
    return number[1] if number else text.casefold()


def extract_events(raw: BaseRaw) -> tuple[FloatArray, list[object]]:
    """Return onsets (seconds from the first sample) and codes, from annotations and stimulus channels."""
    onsets, codes = raw.annotations.onset - raw.first_time, list(raw.annotations.description)
    if "stim" in raw.get_channel_types():
        events = mne.find_events(raw, consecutive=True, shortest_event=1, verbose="error")
        onsets = np.r_[onsets, (events[:, 0] - raw.first_samp) / raw.info["sfreq"]]
        codes += list(events[:, 2])
    return onsets, codes


def compute_response_times(onsets: FloatArray, codes: Sequence[object], settings: Settings) -> pd.DataFrame:
    """Return each trial's departure `onset`, and the response time `rt` if a response directly follows."""
    events = pd.DataFrame({"onset": onsets, "code": [_normalize_code(code) for code in codes]})
    departures, responses = (
        {*map(_normalize_code, c)} for c in (settings.departure_codes, settings.response_codes)
    )
    relevant = events[events["code"].isin(departures | responses)].sort_values("onset", kind="stable")
    has_response = relevant["code"].isin(departures) & relevant["code"].shift(-1).isin(responses)
    if not has_response.any():
        examples = ", ".join(events["code"].unique()[:10])
        raise UnusableRecordingError(
            f"no departure {sorted(departures)} is followed by a response {sorted(responses)}; "
            + (f"the event codes are {examples}" if examples else "the recording has no events")
        )
    trials = pd.DataFrame({"onset": relevant["onset"], "rt": -relevant["onset"].diff(-1)})
    return trials[has_response].reset_index(drop=True)


def compute_drowsiness(rt: FloatArray, alert_rt: float = 1.0) -> FloatArray:
    """Compute equation 13, written as a tanh. `alert_rt` is τ0.

    >>> compute_drowsiness(np.array([0.5, 1.0, 2.0])).round(3)
    array([0.   , 0.   , 0.462])
    """
    return np.maximum(0, np.tanh((rt - alert_rt) / 2))


def compute_smoothed_index(trials: pd.DataFrame, settings: Settings) -> pd.Series:
    """Average the index over the window before each sample time. Times with no trial are omitted."""
    ages = settings.times[:, None] - trials["onset"].to_numpy()
    in_window = (ages >= 0) & (ages < settings.smoothing)
    has_trial = in_window.any(axis=1)
    if 1 - has_trial.mean() > MAX_EMPTY_FRACTION:
        raise UnusableRecordingError(
            f"{np.sum(~has_trial)} of {len(has_trial)} sample times have no trial in the preceding "
            f"{settings.smoothing:g} s"
        )
    means = (
        in_window[has_trial] @ compute_drowsiness(trials["rt"].to_numpy()) / in_window[has_trial].sum(axis=1)
    )
    if means.std() < MIN_INDEX_STD:
        raise UnusableRecordingError(f"the drowsiness index is nearly constant (std {means.std():.3f})")
    return pd.Series(means, pd.Index(settings.times[has_trial], name="time"), name="drowsiness")
