"""The content of the entry grids: rows serialized for grid.js, predictions, and row search."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fewfit._arrays import BoolArray
from fewfit.campaign import Campaign
from fewfit.campaign.campaign import IMPROVEMENT_COLUMN
from fewfit.campaign.storage import EntryKey
from fewfit.campaign.summary import format_class_predictions
from fewfit.campaign.widget.controller import LabellerController, RejectedInput
from fewfit.tables.entries import PENDING, format_value

type Predictions = Mapping[str, Mapping[str, str]]  # formatted cells, by column header and then by id

FAILURE_COLUMN = "chance of failing"


def format_predictions(campaign: Campaign, ids: Sequence[str]) -> Predictions:
    """Format the predictions and probabilities for `ids`. There are none for a campaign without a goal."""
    table = campaign.predict_rows(ids).iloc[:, 1 + campaign.features.X.shape[1] :]
    columns = {}
    for target in campaign.config.targets if len(table.columns) else []:
        if target in campaign.config.classes:
            columns[f"predicted {target}"] = format_class_predictions(campaign.model, target, ids)
            continue
        unit = campaign.storage.units[target] or ""
        columns[f"expected {target} (90% range)"] = [
            f"{format_value(mean, unit)} ({format_value(low, unit)} to {format_value(high, unit)})"
            if low < high
            else ""
            for mean, low, high in table[campaign.config.get_prediction_columns(target)].to_numpy()
        ]
    for name in table.columns.intersection([FAILURE_COLUMN, IMPROVEMENT_COLUMN]):
        columns[name] = [f"{probability:.0%}" if pd.notna(probability) else "" for probability in table[name]]
    return {header: dict(zip(ids, cells, strict=True)) for header, cells in columns.items()}


def _serialize_input(controller: LabellerController, key: EntryKey, rejected: RejectedInput | None) -> dict:
    entry, is_empty = controller.storage.get_entry(key), controller.is_empty(key)
    text, error = rejected[:2] if rejected else ("" if is_empty else str(entry), "")
    return {
        "target": key.target,
        "text": text,
        "error": error,
        "placeholder": PENDING if entry else "",
        "locked": not is_empty and key not in controller.storage.effective_keys,  # it is a cell of the table
    }


def serialize_grid(controller: LabellerController, ids: Sequence[str], predictions: Predictions) -> dict:
    """Return the header and one row per replicate: id, target inputs, enabled actions and remaining cells."""
    campaign, storage = controller.campaign, controller.storage
    rejected, pending_ids = controller.rejected, set(controller.pending_ids)
    rejected_keys = [(storage.get_row_index(key.id), key.target, key.replicate) for key in rejected]
    replicates_by_row: dict[int, set[int]] = {}
    for row_index, _, replicate in [*storage.entries, *rejected_keys]:
        replicates_by_row.setdefault(row_index, {1}).add(replicate)
    table, rows = storage.get_rows(ids), []
    for id, *features in table.to_numpy().tolist():
        replicates = sorted(replicates_by_row.get(storage.get_row_index(id), {1}))
        for replicate in replicates:
            keys = controller.make_keys(id, replicate)
            is_open = any(map(controller.is_empty, keys))
            inputs = [_serialize_input(controller, key, rejected.get(key)) for key in keys]
            enabled = {
                "fail": is_open,
                "repeat": not is_open and replicate == replicates[-1],
                "dismiss": is_open and id in pending_ids,
            }
            cells = [*features, *(column.get(id, "") if is_open else "" for column in predictions.values())]
            rows.append(
                {"id": id, "replicate": replicate, "inputs": inputs, "enabled": enabled, "cells": cells}
            )
    labels = [f"{t} ({unit})" if (unit := storage.units[t]) else t for t in campaign.config.targets]
    return {"header": [table.columns[0], *labels, "", *table.columns[1:], *predictions], "rows": rows}


class RowSearch:
    """Text search over the ids, features and entries of a campaign."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign, self._indexed_ids = campaign, pd.Index([])

    def _join_cells(self) -> pa.Array:
        """Return the lowercase cells of each row, joined and surrounded by spaces."""
        table = self._campaign.storage.get_rows()
        columns = [pa.array(cells, pa.large_string()) for _, cells in table.items()]
        empty, space = pa.scalar("", pa.large_string()), pa.scalar(" ", pa.large_string())
        return pc.utf8_lower(pc.binary_join_element_wise(empty, *columns, empty, space))

    def find_ids(self, query: str) -> pd.Index:
        """Return the rows that contain every word of `query`, or all rows with entries if it is empty.

        An exact id ranks first, then whole words, then substrings. Ties rank by most recent entry.
        """
        campaign, entries, query = self._campaign, self._campaign.entries[::-1], query.strip()
        if not query:
            return pd.Index(entries["id"].unique())
        if self._indexed_ids is not campaign.ids:  # a save can add a row
            self._indexed_ids, self._row_texts = campaign.ids, self._join_cells()
        entry_rows = np.array([campaign.storage.get_row_index(id) for id in entries["id"]], int)
        entry_texts = pa.array([f" {text.lower()} " for text in entries["text"]], pa.string())

        def match_rows(substring: str) -> BoolArray:
            mask = np.array(pc.match_substring(self._row_texts, substring))
            mask[entry_rows[np.array(pc.match_substring(entry_texts, substring), bool)]] = True
            return mask

        ranked = [np.array([campaign.storage.get_row_index(query)] if query in campaign.ids else [], int)]
        for padding in (" ", ""):
            mask = np.all([match_rows(padding + word + padding) for word in query.lower().split()], axis=0)
            ranked += [entry_rows[mask[entry_rows]], np.flatnonzero(mask)]
        return campaign.ids[pd.unique(np.concatenate(ranked))]
