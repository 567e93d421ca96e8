"""The setup forms: factor ranges for `design`, and column roles and goals for `Campaign`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ipywidgets as w
import pandas as pd

from fewfit.campaign import Campaign, design
from fewfit.campaign.config import GoalOption, NumberLike, RangeOption, parse_classify, resolve_sources
from fewfit.campaign.factors import FACTOR_COLUMNS, get_factor_rows
from fewfit.campaign.widget.components import (
    CheckboxList,
    TextField,
    create_button,
    format_paragraphs,
    set_visible,
)
from fewfit.tables.entries import format_value
from fewfit.tables.layout import read_table
from fewfit.widgets.controls import create_control, create_row

type Options = dict[str, Any]  # keyword arguments of `Campaign`

DECIMAL_LABELS = {"point": "point: 1,234.5", "comma": "comma: 1.234,5"}
DATE_LABELS = {"dmy": "day first", "mdy": "month first"}
_GOAL_KINDS = {"predict it well": "", "maximize": "max", "minimize": "min", "hit a value": "match"}
_GOAL_KINDS |= {"keep it in a range": "within", "predict its class": "classify", "be in a class": "class"}
_FACTOR_PLACEHOLDERS = [
    ("temp", "20", "100", "10, or x10", ""),
    ("solvent", "", "", "", "water | THF | toluene"),
]
_FACTOR_LAYOUTS = [{"flex": f"{grow} 1 0", "width": "0", "min_width": "0"} for grow in (3, 2, 2, 2, 5)]
_EMPTY_FACTOR = ("",) * len(FACTOR_COLUMNS)


def _split_names(field: w.Text) -> list[str]:
    return [name.strip() for name in field.value.split("|") if name.strip()]


def _set_choices(
    dropdown: w.Dropdown, empty_label: str, labels: Mapping[str, str], value: str | None
) -> None:
    dropdown.options = [(empty_label, ""), *((label, name) for name, label in labels.items())]
    dropdown.value = value if value in labels else ""


class FactorsForm(w.VBox):
    """The arguments of `design`, with one row of fields per factor."""

    def __init__(self) -> None:
        labels = zip(("Factor", "Low", "High", "Step", "or levels"), _FACTOR_LAYOUTS, strict=True)
        header = w.HBox([w.Label(label, layout=layout) for label, layout in labels])
        self.factors = w.VBox()
        self.exclude = create_control(
            TextField, "Leave out", 390, placeholder="temp > 60 and solvent == 'THF'"
        )
        self.mixture = create_control(TextField, "Mixture of", 220, placeholder="a | b | c")
        self.total = create_control(w.FloatText, "adds up to", 140, value=100)
        self.targets = create_control(TextField, "Results to measure", 300, placeholder="yield | purity")
        self.output_path = create_control(TextField, "Save as", 230, value="candidates.xlsx")
        self.create_button = create_button("Make the table", primary=True)
        constraints = create_row(self.exclude, self.mixture, self.total)
        output = create_row(self.targets, self.output_path, self.create_button)
        super().__init__([header, self.factors, constraints, output])
        for _ in _FACTOR_PLACEHOLDERS:
            self._add_row()

    def _add_row(self, cells: Sequence[str] = _EMPTY_FACTOR) -> None:
        index = len(self.factors.children)
        placeholders = _FACTOR_PLACEHOLDERS[index] if index < len(_FACTOR_PLACEHOLDERS) else _EMPTY_FACTOR
        fields = [
            TextField(cell, placeholder=placeholder, layout=layout)
            for cell, placeholder, layout in zip(cells, placeholders, _FACTOR_LAYOUTS, strict=True)
        ]
        fields[0].observe(self._ensure_empty_row, "value")
        self.factors.children += (w.HBox(fields).add_class("fewfit-factor"),)

    def _ensure_empty_row(self, _change: object) -> None:
        if self.factors.children[-1].children[0].value:
            self._add_row()

    def load_factor_sheet(self, path: Path) -> None:
        rows = get_factor_rows(read_table(path, "factor"))
        self.factors.children = ()
        for cells in [*rows, _EMPTY_FACTOR]:
            self._add_row(cells)

    def write_candidates(self, decimal: str | None = None) -> tuple[Path, list[str], list[str]]:
        """Run `design`, and return the new file's path, its target columns and the notes."""
        rows = [[field.value.strip() for field in fields.children] for fields in self.factors.children]
        factors = pd.DataFrame([cells for cells in rows if any(cells)], columns=FACTOR_COLUMNS)
        targets, components = _split_names(self.targets), _split_names(self.mixture)
        if factors.empty or not targets:
            raise ValueError("Name at least one factor, and one result to measure.")
        path = Path(self.output_path.value.strip() or "candidates.xlsx").expanduser()
        mixtures = [(components, self.total.value)] if components else []
        rule = self.exclude.value.strip() or ()
        table = design(factors, targets, mixtures=mixtures, exclude=rule, decimal=decimal, out=path)
        return path, targets, table.attrs["notes"]


class _NumberField(TextField):
    """A number formatted in a target's unit. Edited text is passed on for `Campaign` to parse."""

    def set_number(self, number: NumberLike | None, unit: str) -> None:
        self.value = format_value(number, unit, 15) if isinstance(number, int | float) else number or ""
        self._initial_number, self._initial_text = number, self.value

    @property
    def number(self) -> NumberLike | None:
        return self._initial_number if self.value == self._initial_text else self.value.strip() or None


class _TargetRow(w.HBox):
    """A target selected from `columns`, with its goal and bounds."""

    def __init__(
        self,
        columns: Sequence[str],
        name: str = "",
        goal: GoalOption | None = None,
        bounds: RangeOption | None = None,
        unit: str = "",
        classes: Sequence[str] | None = None,
    ) -> None:
        self.column = create_control(w.Dropdown, "Result", 200)
        _set_choices(self.column, "", {column: column for column in columns}, name)
        parts = goal if isinstance(goal, list | tuple) else (goal, None, None)
        objective, low, high = parts if len(parts) == 3 else ("within", *parts)
        kind = objective if objective in ("max", "min", "within") else "match"
        self.goal_kind = create_control(w.Dropdown, "Goal", 185, options=_GOAL_KINDS)
        self.goal_kind.value = "" if goal is None else kind
        if classes is not None:
            self.goal_kind.value = "classify" if goal is None else "class"
        self.classes = create_control(TextField, "Classes", 300, placeholder="optional: pass | fail")
        self.classes.value = " | ".join(classes or ())
        self.goal_value = create_control(_NumberField, "Value", 110)
        self.goal_value.set_number(objective if self.goal_kind.value in ("match", "class") else None, unit)
        self.goal_range = [create_control(_NumberField, label, 115) for label in ("at least", "at most")]
        self.bounds = [
            create_control(_NumberField, "Possible from", 145),
            create_control(_NumberField, "up to", 100),
        ]
        numbers = (low, high, *(bounds or (None, None)))
        for field, number in zip([*self.goal_range, *self.bounds], numbers, strict=True):
            field.set_number(number, unit)
        fields = [self.goal_value, self.classes, *self.goal_range, w.HBox(self.bounds)]
        super().__init__([self.column, self.goal_kind, *fields])
        self.add_class("fewfit-target")
        for dropdown in (self.column, self.goal_kind):
            dropdown.observe(self._update_visibility, "value")
        self._update_visibility()

    def _update_visibility(self, _change: object = None) -> None:
        kind = self.column.value and self.goal_kind.value
        self.is_class = kind in ("classify", "class")
        set_visible(self.goal_kind, self.column.value)
        set_visible(self.classes, self.is_class)
        set_visible(self.goal_value, kind in ("match", "class"))
        for field in (*self.goal_range, *self.bounds):
            set_visible(field, not self.is_class and (self.column.value if field in self.bounds else kind))

    @property
    def goal(self) -> GoalOption | None:
        interval, kind = (self.goal_range[0].number, self.goal_range[1].number), self.goal_kind.value
        value = self.goal_value.number
        goal: Any = {"match": value, "class": value, "within": interval, "classify": ""}.get(kind, kind)
        if goal in (None, (None, None)):
            raise ValueError(f"The goal for {self.column.value!r} needs a value.")
        if kind in ("", "within") or self.is_class or interval == (None, None):
            return None if goal == "" else goal
        return (goal, *interval)


class ColumnsForm(w.VBox):
    """The worksheet, targets, goals, bounds, id column, features and notation of a campaign."""

    def __init__(self) -> None:
        self.sheet = create_control(w.Dropdown, "Worksheet", 260)
        self.targets = w.VBox()
        self.id = create_control(w.Dropdown, "Id column", 220)
        self.decimal, self.dates = (
            create_control(w.Dropdown, "Decimal mark", 220),
            create_control(w.Dropdown, "Dates", 160),
        )
        placeholder = "optional: tables of related campaigns, as in old.xlsx | other.csv"
        self.sources = create_control(TextField, "Sources", 520, placeholder=placeholder)
        self.features = CheckboxList()
        tooltip = "Use these choices, and remember them with the campaign"
        self.apply_button = create_button("Apply", tooltip, primary=True)
        self.summary = w.HTML().add_class("fewfit-scroll")
        features = self.features.add_label("Features")
        notation = create_row(self.id, self.decimal, self.dates)
        actions = create_row(self.sources, self.apply_button)
        super().__init__([self.sheet, self.targets, notation, features, actions, self.summary])

    def set_options(
        self, path: Path, sheets: Mapping[str, list[str]], options: Options, campaign: Campaign | None
    ) -> None:
        """Display `options`. `sheets` has the columns by worksheet; `campaign` is None if opening failed."""
        self.sheet.options = list(sheets)
        self.sheet.value = options["sheet"] if options.get("sheet") in sheets else next(iter(sheets))
        set_visible(self.sheet, self.sheet.value)
        self._columns = columns = sheets[self.sheet.value]
        goal = options["goal"] if isinstance(options.get("goal"), Mapping) else {}
        bounds = options["bounds"] if isinstance(options.get("bounds"), Mapping) else {}
        units = campaign.storage.units if campaign else {}
        classes = dict(parse_classify(options.get("classify")))
        self.sources.value = " | ".join(resolve_sources(path, options.get("sources")).values())
        self.targets.children = ()
        for name in dict.fromkeys([*(options.get("target") or ()), *goal]):
            if name in columns:
                unit, labels = units.get(name) or "", classes.get(name)
                self._add_row(_TargetRow(columns, name, goal.get(name), bounds.get(name), unit, labels))
        self._add_row(_TargetRow(columns))
        _set_choices(self.id, "work it out", {name: name for name in columns}, options.get("id"))
        _set_choices(self.decimal, "work it out", DECIMAL_LABELS, options.get("decimal"))
        _set_choices(self.dates, "work it out", DATE_LABELS, options.get("dates"))
        self._is_explicit, self._ignored = bool(options.get("features")), set(options.get("ignore") or ())
        features = campaign.features.X.columns if campaign else options.get("features") or columns
        self._initially_checked = set(features).intersection(columns) - self._ignored
        self.features.value = [name for name in columns if name in self._initially_checked]
        self.summary.value = format_paragraphs(campaign.describe_columns() if campaign else [])
        self._sync_targets()

    def _add_row(self, target_row: _TargetRow) -> None:
        target_row.column.description = "And" if self.targets.children else "Result"
        self.targets.children += (target_row,)
        target_row.column.observe(self._sync_targets, "value")

    def _sync_targets(self, _change: object = None) -> None:
        """Keep an empty target row at the end, and remove the targets from the feature options."""
        names = [target_row.column.value for target_row in self.targets.children]
        if names[-1]:
            self._add_row(_TargetRow(self._columns))
        self.features.options = [name for name in self._columns if name not in names]

    def get_options(self) -> Options:
        """Unchecked columns go into `ignore`. `features` is listed once an excluded column is checked."""
        filled_rows = [target_row for target_row in self.targets.children if target_row.column.value]
        targets = {target_row.column.value: target_row for target_row in filled_rows}
        if not targets or len(targets) < len(filled_rows):
            raise ValueError("Choose each result column once.")
        bounds = {n: tuple(f.number for f in row.bounds) for n, row in targets.items() if not row.is_class}
        classes = {name: _split_names(target.classes) for name, target in targets.items() if target.is_class}
        candidates = [name for name in self.features.options if name != self.id.value]
        if not (checked := set(self.features.value).intersection(candidates)):
            raise ValueError("Tick at least one feature.")
        inferred = self._initially_checked | self._ignored
        is_explicit = self._is_explicit or bool(checked - inferred)
        return {
            "remembered": False,
            "sheet": self.sheet.value or None,
            "target": list(targets),
            "goal": {name: target.goal for name, target in targets.items() if target.goal is not None},
            "bounds": {name: pair for name, pair in bounds.items() if pair != (None, None)},
            "classify": classes,
            "sources": [text.strip('"') for text in _split_names(self.sources)],
            "features": [name for name in candidates if is_explicit and name in checked],
            "ignore": [name for name in candidates if name in inferred and name not in checked],
            **{name: getattr(self, name).value or None for name in ("id", "decimal", "dates")},
        }
