"""The public import path of the campaign widget, which `fewfit.campaign.widget` implements."""

from fewfit.campaign.widget import Labeller, last_table

__all__ = ["Labeller", "last_table"]
