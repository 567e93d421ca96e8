"""The labelling widget, which runs a campaign from factor ranges to the report."""

from fewfit.campaign.widget.files import last_table
from fewfit.campaign.widget.labeller import Labeller

__all__ = ["Labeller", "last_table"]
