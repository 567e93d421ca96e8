"""A campaign's configuration: its arguments, completed from the saved options and resolved on the table."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from fewfit._validation import make_unknown_value_error
from fewfit.campaign.factors import FactorSheetError, is_factor_sheet
from fewfit.campaign.limits import LimitParser, is_plausible_fraction
from fewfit.observations import TargetSpec, parse_range
from fewfit.tables.entries import Entry, format_value
from fewfit.tables.exceptions import Unsettled
from fewfit.tables.layout import read_table, read_tables
from fewfit.tables.schema import apply_schema
from fewfit.tables.sheet import Sheet
from fewfit.tables.summary_rows import format_list
from fewfit.tables.table import Column, Table

type NumberLike = float | str  # a string is parsed like a target cell, so "80%" is 0.8
type RangeOption = tuple[NumberLike | None, NumberLike | None]
type GoalOption = NumberLike | RangeOption | tuple[NumberLike, NumberLike | None, NumberLike | None]

NOTATIONS = {"decimal": ("point", "comma"), "dates": ("dmy", "mdy")}
MAX_FACTOR_SHEET_BYTES = 200_000
PREDICTION_COLUMNS = ("prediction", "low", "high")


class CampaignOptions(TypedDict, total=False):
    """The keyword arguments of `Campaign` that are saved in the labels file."""

    goal: GoalOption | Mapping[str, GoalOption] | None
    bounds: RangeOption | Mapping[str, RangeOption] | None
    classify: str | Sequence[str] | Mapping[str, Sequence[str]] | None
    sources: str | Path | Sequence[str | Path] | None
    id: str | None
    features: Sequence[str] | None
    ignore: Sequence[str] | None
    sheet: str | None
    decimal: str | None
    dates: str | None


class SavedSettings(NamedTuple):
    """The part of a labels file that affects the configuration."""

    options: dict[str, dict[str, Any]]  # by worksheet, most recent last
    id_columns: list[tuple[str, str]]  # (worksheet, id column) of the records
    units: dict[tuple[str, str], str]  # by (worksheet, target)
    class_columns: set[tuple[str, str]]  # (worksheet, target) of the records that hold a class

    def get_unit(self, column: Column) -> str | None:
        """Return the unit of a target's observations, or None if there is no observation yet."""
        if column.unit or column.is_class or column.is_number.any():
            return column.unit
        return self.units.get((column.table.sheet.strip(), column.name))


@dataclass(frozen=True)
class CampaignConfig:
    """A table and the roles of its columns."""

    path: Path
    sheet: Sheet
    options: dict[str, Any]  # resolved, in the form in which they are saved: numbers keep their typed unit
    goal: dict[str, Any]  # by target, with numbers on the scale of its observations
    bounds: dict[str, Any]  # likewise, for `targets`
    targets: list[str]  # the columns to measure
    known_targets: list[str]  # columns with a goal and a value in every row, such as a cost
    keeps_saved_goal: bool  # the saved options are in use, and no goal argument overrides them
    unitless_targets: list[str]  # whose goal or bounds are numbers that were not read as percentages

    @property
    def classes(self) -> dict[str, list[str]]:
        """By class target, the labels that need no confirmation."""
        return self.sheet.table.classes

    @property
    def worksheet(self) -> str:
        return self.sheet.table.sheet.strip()

    @property
    def all_targets(self) -> list[str]:
        return [*self.targets, *self.known_targets]

    @property
    def objectives(self) -> list[str]:
        """The targets whose goal is not only a range or a class."""
        goals = ((name, goal) for name, goal in self.goal.items() if name not in self.classes)
        return [name for name, goal in goals if not isinstance(goal, tuple) or len(goal) == 3]

    def get_prediction_columns(self, target: str) -> list[str]:
        """Return the names of the output columns for a target's prediction and interval."""
        names = PREDICTION_COLUMNS[: 1 if target in self.classes else None]
        return [f"{target} {name}" if len(self.targets) > 1 else name for name in names]

    def validate_bounds(self, row_index: int, target: str, entry: Entry) -> None:
        """Reject an entry outside its target's bounds, or on another scale than they or the table's."""
        if entry.value:
            self._validate_unit(row_index, self.sheet.table.columns[target], entry)
        if entry.value is None or target not in self.bounds:
            return
        spec = TargetSpec(target, parse_range(self.bounds[target], "bounds"))
        if spec.is_out_of_bounds(np.array(entry.value)):
            bound = float(np.clip(entry.value, *spec.bounds))
            direction = "below" if entry.value < bound else "above"
            raise ValueError(
                f"The result {entry} of {self.sheet.ids[row_index]!r}, "
                f"in row {self.sheet.table.row_numbers[row_index]}, is {direction} "
                f"the bound of {format_value(bound, entry.unit, 15)} for {target!r}."
            )

    def _validate_unit(self, row_index: int, column: Column, entry: Entry) -> None:
        if entry.unit == "%" and column.name in self.unitless_targets:
            cause = f"the goal or bounds of {column.name!r} are not percentages. Write them with %, as in 80%"
        elif entry.unit != column.unit and column.is_number.any() and not _has_same_scale(entry, column):
            cell = column.describe_cell(column.is_number.argmax())
            cause = f"the table has another unit ({cell}). Write both in one unit"
        else:
            return
        raise ValueError(f"The result of {self.sheet.ids[row_index]!r} is {entry}, but {cause}.")

    def merge_options(self, saved: dict[str, Any]) -> dict[str, Any]:
        """Return the options to save. Opening a subset of the `saved` targets keeps them and their goals."""
        previous = {name: saved.get(name, ()) for name in ("target", "goal")}
        is_subset = self.keeps_saved_goal and set(self.targets) < {*previous["target"], *previous["goal"]}
        return self.options | {"id": self.sheet.id_column} | (previous if is_subset else {})


def _has_same_scale(entry: Entry, column: Column) -> bool:
    """Return whether an entry is comparable with the numbers of `column`, which has another unit."""
    if entry.unit and column.unit:
        return False
    if entry.unit == "%":
        return bool(np.nanmax(np.abs(column.numbers)) <= max(1, 2 * abs(entry.value or 0)))
    return column.unit != "%" or is_plausible_fraction(entry.value or 0, column)


def load_config(
    path: Path, targets: list[str], arguments: CampaignOptions, saved: SavedSettings, remembered: bool
) -> CampaignConfig:
    """Read the table and assign roles to its columns. `arguments` override the saved options."""
    saved = saved if remembered else saved._replace(options={})
    table = apply_schema(_read_worksheet(path, targets, arguments, saved), path)
    worksheet = table.sheet.strip()
    options = _resolve_options(table, targets, arguments, saved.options.get(worksheet, {}))
    options["sources"] = resolve_sources(path, options["sources"])
    id_columns = (name for sheet, name in saved.id_columns if sheet == worksheet and name in table.cells)
    options["id"] = options["id"] or next(id_columns, None)
    targets = list(dict.fromkeys([*options["target"], *options["goal"]]))
    if not targets:
        raise Unsettled("No result column is named.", "target", list(table.cells)[::-1])
    classes = _find_class_targets(table, targets, options, saved)
    table = replace(table, decimal=options["decimal"], date_order=options["dates"], classes=classes)
    sheet = Sheet(table, targets, options["id"], options["features"], options["ignore"])
    numbers: dict[str, dict[str, Any]] = {"goal": dict(options["goal"]), "bounds": {}}
    unitless_targets, limit_units = [], {}
    for name in (name for name in targets if name not in classes):
        column = sheet.table.columns[name]
        typed = {option: options[option][name] for option in numbers if name in options[option]}
        parser = LimitParser(column, saved.get_unit(column), typed.values())
        for option, value in typed.items():
            options[option][name], numbers[option][name] = parser.parse(value)
        if parser.has_numbers and parser.unit != "%":
            unitless_targets.append(name)
        if not column.is_number.any() and parser.limits and (parser.unit or parser.exceeds_one):
            limit_units[name] = parser.unit or ""
    if limit_units:  # later entries are read in the unit of the limits
        table = replace(table, limit_units=limit_units)
        sheet = Sheet(table, targets, options["id"], options["features"], options["ignore"])
    known_targets = _find_known_targets(sheet.table, targets, list(options["goal"]))
    targets = [name for name in targets if name not in known_targets]
    bounds = {name: pair for name, pair in numbers["bounds"].items() if name in targets}
    keeps_saved_goal = remembered and arguments.get("goal") is None
    goal = numbers["goal"]
    return CampaignConfig(
        path, sheet, options, goal, bounds, targets, known_targets, keeps_saved_goal, unitless_targets
    )


def _find_class_targets(
    table: Table, targets: list[str], options: dict[str, Any], saved: SavedSettings
) -> dict[str, list[str]]:
    """Return the declared labels of each class target. A goal that is one of its words implies one."""
    classes = {}
    for name in targets:
        goal, column = options["goal"].get(name), table.columns[name]
        is_word = isinstance(goal, str) and goal.casefold() in (x.casefold() for x in column.sample.levels)
        is_word = is_word and not column.is_mostly_numeric
        if is_word or name in options["classify"] or (table.sheet.strip(), name) in saved.class_columns:
            if name in options["bounds"] or goal in ("max", "min", "") or isinstance(goal, tuple | list):
                raise ValueError(f"Column {name!r} holds classes, so it has no bounds, range or optimum.")
            if goal is not None:
                options["goal"][name] = goal = str(goal).strip()
            classes[name] = [*([goal] if goal else []), *options["classify"].setdefault(name, [])]
    return classes


def resolve_sources(path: Path, argument: Any) -> dict[str, str]:
    """Return absolute paths by path from the table's directory. Either finds a saved source after a move."""
    directory = path.absolute().parent
    if argument is None or isinstance(argument, Mapping):  # as saved
        pairs = (argument or {}).items()
        argument = [directory / name if (directory / name).exists() else other for name, other in pairs]
    argument = [argument] if isinstance(argument, str | Path) else argument
    paths = [Path(source).expanduser().resolve() for source in argument]
    names = (os.path.relpath(p, directory.resolve()) if p.drive == directory.drive else p for p in paths)
    return {Path(name).as_posix(): str(p) for name, p in zip(names, paths, strict=True)}


def _read_worksheet(
    path: Path, targets: list[str], arguments: CampaignOptions, saved: SavedSettings
) -> Table:
    last_worksheet, goal = next(reversed(saved.options), None), arguments.get("goal")
    options = saved.options.get(arguments.get("sheet") or last_worksheet or "", {})
    names = [*targets, *(goal if isinstance(goal, Mapping) else ())]
    names += [name for name, _ in parse_classify(arguments.get("classify"))]
    names += [*options.get("target", ()), *options.get("goal", ())]
    try:
        table = read_table(path, next(iter(names), None), arguments.get("sheet"), last_worksheet)
    except ValueError:
        _reject_factor_sheet(path)
        raise
    if is_factor_sheet(table):
        _reject_factor_sheet(path)
    return table


def _reject_factor_sheet(path: Path) -> None:
    tables = read_tables(path).values() if path.stat().st_size < MAX_FACTOR_SHEET_BYTES else []
    if tables and all(map(is_factor_sheet, tables)):
        raise FactorSheetError(
            f"{path.name} lists factors, not experiments: design the candidates from it first."
        )


def parse_classify(argument: Any) -> list[tuple[str, list[str]]]:
    """Return (column, labels) for a dict, or for texts of the form "COLUMN" or "COLUMN=LABEL|LABEL"."""
    if isinstance(argument, Mapping):
        return [(name, list(map(str, labels))) for name, labels in argument.items()]
    parts = (text.partition("=") for text in ([argument] if isinstance(argument, str) else argument or ()))
    return [(name, [x.strip() for x in labels.split("|") if x.strip()]) for name, _, labels in parts]


def _resolve_options(
    table: Table, targets: list[str], arguments: CampaignOptions, saved: dict[str, Any]
) -> dict[str, Any]:
    """Complete `arguments` with the `saved` options that still apply, using the table's column names."""
    for name in arguments.keys() - CampaignOptions.__annotations__.keys():
        raise make_unknown_value_error("option", name, CampaignOptions.__annotations__)
    explicit: dict[str, Any] = {name: value for name, value in arguments.items() if value is not None}
    for name, allowed in NOTATIONS.items():
        if explicit.get(name, allowed[0]) not in allowed:
            raise make_unknown_value_error(name, explicit[name], allowed)

    targets = list(dict.fromkeys(map(table.resolve_name, targets)))
    declared = [
        (table.resolve_name(name), labels) for name, labels in parse_classify(explicit.get("classify"))
    ]
    classify = {name: labels for name, labels in saved.get("classify", {}).items() if name in table.cells}
    for name, labels in declared:
        classify[name] = list(dict.fromkeys([*classify.get(name, ()), *labels]))
    has_same_targets = {*targets, *dict(declared)} == {*saved.get("target", ()), *saved.get("goal", ())}
    if "goal" not in explicit and (not targets or has_same_targets):
        targets = list(map(table.resolve_name, saved.get("target", ())))
        explicit["goal"] = saved.get("goal", {})
    targets = list(dict.fromkeys([*targets, *dict(declared)]))
    goal = _map_to_columns(table, explicit.get("goal", {}), targets, "goal")
    all_targets = list(dict.fromkeys([*targets, *goal]))
    bounds = {name: pair for name, pair in saved.get("bounds", {}).items() if name in table.cells}
    if "bounds" in explicit:
        bounds = _map_to_columns(table, explicit["bounds"], all_targets, "bounds")
        for name in bounds.keys() - set(all_targets):
            raise ValueError(f"Column {name!r} has bounds, but is not a target; targets are {all_targets}.")

    selections = {
        role: table.resolve_names([names] if isinstance(names, str) else names)
        for role in ("features", "ignore")
        if (names := explicit.get(role)) is not None
    }
    assigned = {table.match_name(explicit.get("id", ""))}.union(all_targets, *selections.values())
    unassigned = table.cells.keys() - assigned
    for role in {"features", "ignore"} - selections.keys():
        selections[role] = [name for name in saved.get(role, ()) if name in unassigned]
    saved_id = saved.get("id") if saved.get("id") in unassigned else None
    return {
        "target": targets,
        "goal": goal,
        "bounds": bounds,
        "classify": classify,
        "id": table.resolve_name(explicit["id"]) if explicit.get("id") else saved_id,
        "features": selections["features"],
        "ignore": selections["ignore"],
        **{name: explicit.get(name, saved.get(name)) for name in (*NOTATIONS, "sources")},
    }


def _map_to_columns(table: Table, argument: Any, targets: list[str], parameter: str) -> dict[str, Any]:
    if isinstance(argument, Mapping):
        return {table.resolve_name(name): value for name, value in argument.items()}
    if len(targets) != 1:
        raise ValueError(f"{parameter} must be a dict by column unless there is one target; got {targets}.")
    return {targets[0]: argument}


def _find_known_targets(table: Table, targets: list[str], goal_targets: list[str]) -> list[str]:
    """Return the `goal_targets` that have an exact value in every row, unless all `targets` do."""
    filled = [name for name in targets if not table.columns[name].is_missing.any()]
    for name in table.classes.keys() & filled if len(filled) < len(targets) else ():
        raise ValueError(f"Column {name!r} has a class in every row, so it is a factor, not a result.")
    exact = {name: table.columns[name].is_uncensored for name in targets}
    known_targets = [name for name in goal_targets if exact[name].all()]
    for name in set(goal_targets) - set(known_targets):
        if exact[name].mean() > 0.9 and min(mask.mean() for mask in exact.values()) < 0.5:
            rows = format_list(table.row_numbers[~exact[name]])
            raise ValueError(f"Column {name!r} is known in advance, except in row {rows}. Fill it in there.")
    return known_targets if len(known_targets) < len(targets) else []
