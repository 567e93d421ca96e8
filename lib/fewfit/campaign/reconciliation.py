"""The assignment of saved records to the rows of a table that may have been edited since they were saved."""

from collections.abc import Container
from typing import NamedTuple

import pyarrow.compute as pc

from fewfit.campaign.config import CampaignConfig
from fewfit.campaign.labels_file import Fields, LabelRecord, LabelsFile
from fewfit.campaign.matching import Match, Query, build_table, count_shared_values, match_rows
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.summary_rows import format_list

EXTRA_ROW_SUFFIX = "*"


class Assignment(NamedTuple):
    indices: dict[str, int]  # by id, of the table's rows that have records
    extra_rows: dict[str, Fields]  # by id, the conditions that are in no row of the table
    notes: list[str]


def make_extra_id(id: str, *used_ids: Container[str]) -> str:
    """Return an unused id for a row that is not in the table."""
    id = id if id.endswith(EXTRA_ROW_SUFFIX) else id + EXTRA_ROW_SUFFIX
    while any(id in ids for ids in used_ids):
        id += EXTRA_ROW_SUFFIX
    return id


def assign_records(config: CampaignConfig, labels: LabelsFile, changed_rows: str | None) -> Assignment:
    """Give the worksheet's records the current ids and corrections of their rows. See docs/labels.md."""
    sheet, table, filename = config.sheet, config.sheet.table, labels.path.name
    groups: dict[tuple[object, ...], list[LabelRecord]] = {}
    for record in labels.records:
        if record.key.sheet == config.worksheet:
            groups.setdefault((record.key.id, *record.conditions.items()), []).append(record)
    queries = [_build_query(config, records[0], filename) for records in groups.values()]
    factors = set(config.options["features"] or table.cells) - {*config.options["ignore"], *config.targets}
    matches = match_rows(sheet, queries, factors)
    notes = _resolve_changed_rows(config, queries, matches, changed_rows, filename)
    indices, extra_rows, unknown_ids = {}, dict[str, Fields](), []
    ids = sheet.ids.take([match.index for match in matches]).tolist()
    starred_ids = set(sheet.ids[sheet.ids.str.endswith(EXTRA_ROW_SUFFIX)]) if groups else set()
    saved_ids = {records[0].key.id for records in groups.values()} | starred_ids
    for records, match, id in zip(groups.values(), matches, ids, strict=True):
        old_id, conditions = records[0].key.id, records[0].conditions
        if match.index >= 0:
            indices[id] = match.index
        elif conditions:
            is_extra = old_id.endswith(EXTRA_ROW_SUFFIX)  # already, so it keeps its id
            id = make_extra_id(old_id, extra_rows, starred_ids if is_extra else saved_ids)
            extra_rows[id] = conditions
        else:
            unknown_ids.append(repr(old_id))
            continue
        changed = match.changed if match.index == match.id_index else []
        corrections = {name: table.cells[name][match.index].as_py() for name in changed}
        for record in records:
            record.key, record.id_column = record.key._replace(id=id), sheet.id_column or ""
            record.corrections = record.corrections | corrections
    if unknown_ids:
        notes.append(f"{filename} has the id {format_list(unknown_ids)}, which the table lacks.")
    return Assignment(indices, extra_rows, notes)


def _build_query(config: CampaignConfig, record: LabelRecord, filename: str) -> Query:
    sheet, id_column = config.sheet, record.id_column
    reserved, cells = config.all_targets, sheet.table.cells
    conditions = {name: x for name, x in record.conditions.items() if name in cells and name not in reserved}
    has_other_id_column = id_column != sheet.id_column and id_column in cells
    if has_other_id_column and not conditions:
        raise Unsettled(f"{filename} holds results by the id column {id_column!r}.", "id", [id_column])
    is_id_obsolete = has_other_id_column or bool(id_column) != bool(sheet.id_column)
    return Query(f"\0{record.key.id}" if is_id_obsolete else record.key.id, conditions)  # fits no row


def _resolve_changed_rows(
    config: CampaignConfig, queries: list[Query], matches: list[Match], answer: str | None, filename: str
) -> list[str]:
    """Decide whether the ids whose conditions are in no row are corrected rows, and if so match them."""
    table, pairs = config.sheet.table, list(zip(queries, matches, strict=True))
    is_renumbered = any(match.changed and match.index >= 0 for match in matches)
    changed = [
        (q, m) for q, m in pairs if m.changed and m.index < 0 and (m.ambiguous_column or not is_renumbered)
    ]
    if not changed:
        return []
    if answer == "separate":
        new_factors = {match.ambiguous_column for _, match in changed} - {None}
        for query, match in pairs:  # the ids are new, so one that agrees in the old factors does so by chance
            match.index = -1 if new_factors - query.conditions.keys() else match.index
        return []
    query, match = changed[0]
    name, cells = match.changed[0], table.cells[match.changed[0]]
    example = (
        f"{query.id!r} had {name} {query.conditions[name]!r}, and now has {cells[match.id_index].as_py()!r}"
    )
    agreeing_count = len({match.index for match in matches} - {-1})
    changed_count = len({match.id_index for _, match in changed})
    is_rare = changed_count <= max(min(2, agreeing_count), agreeing_count / 3)
    if answer != "keep" and not (is_rare and all(_is_correction(config, *pair) for pair in changed)):
        raise Unsettled(
            f"{changed_count} of the {changed_count + agreeing_count} rows in {filename} are "
            f"different in the table: {example}. If they are the same experiments, corrected, keep their "
            "results. If they are other experiments, separate the results, with their saved conditions.",
            "changed_rows",
            ["keep", "separate"],
        )
    for _, match in changed:
        match.index = match.id_index
    return [
        f"Taken as corrections, {changed_count} of the rows in {filename} differ from the table: {example}."
    ]


def _is_correction(config: CampaignConfig, query: Query, match: Match) -> bool:
    """Return whether one cell has changed, and not because a level of its factor was replaced by another."""
    if len(match.changed) > 1 or match.ambiguous_column or config.sheet.id_column is None:
        return False
    table, (name,) = config.sheet.table, match.changed
    column, old_value = table.columns[name], build_table([query.conditions], table).columns[name]
    is_level = count_shared_values(column, old_value) > 0
    return is_level or pc.equal(column.cells, column.cells[match.id_index]).true_count == 1
