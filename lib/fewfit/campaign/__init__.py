"""Measurement campaigns on a user's table, for the commands and the labelling widget."""

from fewfit.campaign.campaign import Campaign, example_sheet
from fewfit.campaign.candidates import design
from fewfit.tables.entries import Entry
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.layout import list_worksheets

__all__ = ["Campaign", "Entry", "Unsettled", "design", "example_sheet", "list_worksheets"]
