"""JupyterLab widgets. Each is created by one call, on preset data or the user's."""

from fewfit.widgets.boost import WatchItBoost
from fewfit.widgets.explorer import ResultsExplorer
from fewfit.widgets.game import BeatTheAlgorithm
from fewfit.widgets.pick import WatchItPick
lazy from fewfit.widgets.labeller import Labeller

__all__ = ["BeatTheAlgorithm", "Labeller", "ResultsExplorer", "WatchItBoost", "WatchItPick"]
