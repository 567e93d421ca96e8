"""Features and a drowsiness index from EEG recordings of a driving task (section 4.2 of the paper)."""

from fewfit.data.eeg.pipeline import Driver, process
from fewfit.data.eeg.settings import Settings, UnusableRecordingError
from fewfit.data.eeg.simulator import simulate
from fewfit.data.eeg.sources import load_drivers

__all__ = ["Driver", "Settings", "UnusableRecordingError", "load_drivers", "process", "simulate"]
