"""The source tables of a campaign, converted to its column names and levels."""

import pandas as pd

from fewfit.campaign.storage import ObservationStore
from fewfit.observations import Observation
from fewfit.tables.classes import normalize_class
from fewfit.tables.entries import OPEN


def convert_source(source: ObservationStore, storage: ObservationStore) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the features and observations of `source`, with one row per replicate, as `storage` has them."""
    table, X = storage.sheet.table, {}
    observations: dict[tuple[int, int], dict[str | None, Observation]] = {}
    for (index, target, replicate), entry in source.entries.items():
        if entry.observation:
            observations.setdefault((index, replicate), {})[table.match_name(target)] = entry.observation
    keys = sorted(observations)
    for source_name, values in source.features.X.items():
        column, name = source.sheet.table.columns[source_name], table.match_name(source_name) or source_name
        if name not in storage.features.X:
            if OPEN not in source.status:  # an extra column cannot then be told from another target
                continue
        elif storage.features.X[name].dtype == "category":
            levels = {normalize_class(level): level for level in storage.features.X[name].cat.categories}
            texts = pd.Series(column.to_categorical(), dtype=object)
            values = texts.map(normalize_class).map(levels).fillna(texts)
        elif len(units := {column.unit, table.columns[name].unit}) > 1 and ("%" in units or "" not in units):
            raise ValueError(f"The source {source.config.path.name} has {name!r} in another unit.")
        X[name] = values.take([index for index, _ in keys]).reset_index(drop=True)
    return pd.DataFrame(X), pd.DataFrame([observations[key] for key in keys])
