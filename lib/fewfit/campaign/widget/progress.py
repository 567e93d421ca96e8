"""The widget's progress summary and plots."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fewfit.campaign import Campaign, summary
from fewfit.campaign.report.progress import plot_history
from fewfit.plots.browser.campaign_charts import plot_pool_map
from fewfit.plots.browser.plot import Plot
from fewfit.plots.picks import MAX_MARKERS

ERROR_HISTORY_POINTS = 5  # each requires a model fit
MAX_TOOLTIP_FEATURES = 8


def summarize_progress(campaign: Campaign) -> list[str]:
    """Describe the row counts, the outliers, and the incumbent or, without a goal, the error."""
    model = campaign.model
    errors = [line for target in campaign.config.targets for line in summary.describe_accuracy(model, target)]
    counts, outliers = summary.describe_counts(campaign.storage), summary.describe_outliers(model)
    return [*counts, *outliers, *(summary.describe_best(model) or errors), *summary.describe_sources(model)]


def _sample_pool(campaign: Campaign, batch_ids: Sequence[str]) -> pd.DataFrame:
    """Return up to MAX_MARKERS evenly spaced rows of each status, with their ids and features."""
    pool = campaign.overview(batch_ids)
    groups = pool.groupby("status").indices.values()
    indices = np.concatenate([rows[:: -(-len(rows) // MAX_MARKERS)] for rows in groups])
    cells = campaign.storage.get_rows().iloc[indices, : 1 + MAX_TOOLTIP_FEATURES]
    records = cells.iloc[:, 1:].to_dict("records")
    features = [", ".join(f"{name} {cell}" for name, cell in record.items()) for record in records]
    return pool.iloc[indices].assign(id=cells.iloc[:, 0].to_numpy(), features=features)


def plot_progress(campaign: Campaign, target: str, batch_ids: Sequence[str]) -> list[Plot]:
    plots = plot_history(campaign.model, target, ERROR_HISTORY_POINTS)
    return [*plots, plot_pool_map(_sample_pool(campaign, batch_ids))]
